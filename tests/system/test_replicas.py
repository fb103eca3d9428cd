"""Daemons that share a database and a bucket answer as one."""

import re
import time
import uuid
from collections import Counter

import pytest

from harness.access import caller, token_flags
from harness.client import Client
from harness.daemon import wait_until
from harness.replicas import PREFIX, Farm, trace, within
from harness.s3 import Gate
from harness.scripted_server import ScriptedServer, reply
from harness.shop import build_shop, digest
from harness.store import Fleet
from harness.tiny import ask, build_tiny
from harness.toolchain import run

FRESH = {"Cache-Control": "max-age=0"}


@pytest.fixture
def farm(cleanup):
    started = Farm(cleanup)
    yield started
    assert started.s3.refusals == []


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return build_tiny(tmp_path_factory.mktemp("tiny") / "tiny", "-g")


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    return Fleet(tmp_path_factory.mktemp("fleet"))


@pytest.fixture(scope="module")
def split(tmp_path_factory):
    """Two builds with split DWARF, which have one unit in common."""
    folder = tmp_path_factory.mktemp("split")
    builds = []
    for number in range(2):
        shop = build_shop(folder, "-gsplit-dwarf", main=f"int v{number} = 0; return v{number};")
        builds.append((shop, [("binary", (path.name, path.read_bytes()))
                              for path in [shop.program, *sorted(folder.glob("obj/*.dwo"))]]))
    assert builds[0][1][2] == builds[1][1][2]
    return builds


def status_of(server, binary_id):
    return server.lookup(binary_id, [0])["status"]


def functions(server, binary_id, address):
    return [frame["function"]
            for frame in server.lookup(binary_id, [address])["results"][0]["frames"]]


def listed(server, kind, **options):
    found, after = [], ""
    while after is not None:
        page = server.get(f"/v1/{kind}", after=after, **options).ok().json
        found += [file.get("digest") or file["trace_id"] for file in page[kind]]
        after = page["next"]
    return found


def lagging_replica(farm):
    """It gets no notifications, so it learns of a change up to half a second late unless it
    asks."""
    replica = farm.replica()
    farm.database.execute("ALTER TABLE changes DISABLE TRIGGER announce")
    return replica


def kinds_of_requests(farm):
    """Those about files, since the last call."""
    lines, farm.s3.log = farm.s3.seen("/files/sha256-"), []
    return Counter((line.split()[0], re.search(r"\.(copy|index)\.", line)[1]) for line in lines)


def test_a_new_replica_fetches_the_index_and_not_the_binary(farm, tiny):
    first = farm.replica()
    first.upload(tiny.full)
    assert kinds_of_requests(farm) == {("PUT", "copy"): 1, ("PUT", "index"): 1}
    first.upload(tiny.full)
    assert kinds_of_requests(farm) == {("LIST", "copy"): 1}
    new = farm.replica()
    assert ask(new, tiny.build_id, tiny.local) == ("helper", 1)
    assert new.status()["indexer"]["runs"] == 0
    assert kinds_of_requests(farm) == {("GET", "index"): 1}
    assert new.get(f"/v1/binaries/{digest(tiny.full)}").json["name"] == "tiny"
    assert all(name.startswith(f"{PREFIX}/") for name in farm.s3.names())


def test_a_finished_index_waits_for_no_indexer(farm, tiny, fleet):
    first = farm.replica()
    first.upload(tiny.full)
    first.post("/v1/binaries", fleet.binary(1), index=False).ok()
    busy, gate = farm.replica("--max-indexers", "1"), Gate()
    farm.s3.inject(r"^GET .*\.copy\.", gate)
    busy.post("/v1/lookup", json=fleet.query(1, []), wait=0)
    gate.wait()
    assert ask(busy, tiny.build_id, tiny.local) == ("helper", 1)
    assert busy.status()["indexer"]["running"] >= 1
    gate.open()


def test_other_protocols_on_a_replica_that_has_just_missed(farm, tiny):
    a, b = farm.replica(), lagging_replica(farm)
    debug_id = uuid.UUID(bytes_le=bytes.fromhex(tiny.build_id)[:16]).hex.upper() + "0"
    base = int(re.search(r"LOAD +\w+ (\w+)", run("readelf", "-lW", tiny.full))[1], 16)
    job = {"memoryMap": [["tiny", debug_id]], "stacks": [[[0, tiny.local - base]]]}

    def function():
        result = b.post("/symbolicate/v5", json={"jobs": [job]}).ok().json["results"][0]
        return result["stacks"][0][0].get("function")
    assert function() is None and b.get(f"/buildid/{tiny.build_id}/debuginfo").status == 404
    a.upload(tiny.full)
    assert function() == "helper"
    assert b.get(f"/buildid/{tiny.build_id}/debuginfo").body == tiny.full.read_bytes()


def test_each_step_may_go_to_another_replica_at_once(farm, tiny):
    a, b, c = (lagging_replica(farm) for _ in range(3))
    stripped = tiny.stripped(link=True)
    binary = digest(stripped)
    assert [status_of(replica, binary) for replica in (a, b, c)] == ["missing"] * 3
    a.upload(stripped, keep=False, index=False)
    assert ask(c, binary, tiny.local) != ("helper", 1)
    b.post(f"/v1/binaries/{binary}", parts=[("file", tiny.debug())], keep=False, index=False).ok()
    assert c.get(f"/v1/binaries/{binary}", headers=FRESH).ok().json["wants"] == []
    assert ask(c, binary, tiny.local) == ("helper", 1)

    trace_id = a.post("/v1/traces", trace(1), keep=False).ok().json["trace_id"]
    assert b.get(f"/v1/traces/{trace_id}").ok().json["size"] == len(trace(1))
    c.post(f"/v1/traces/{trace_id}/keep").ok()
    assert a.get(f"/v1/traces/{trace_id}").json["keep"]
    assert not b.get(f"/v1/binaries/{binary}").json["keep"]
    c.upload(stripped)
    assert [file["keep"] for file in a.get("/v1/binaries").json["binaries"]] == [True, True]


@pytest.mark.parametrize("lacking", ["debug", "dwo"])
def test_a_missing_companion_is_found_at_once_on_request(farm, tiny, split, lacking):
    program, companions = (("binary", tiny.stripped(link=True)), [("binary", tiny.debug())])
    if lacking == "dwo":
        program, *companions = split[0][1]
    other = farm.replica()
    binary = other.post("/v1/binaries", parts=[program]).ok().json
    lagging = lagging_replica(farm)

    def wants(**options):
        return [len(lagging.get(f"/v1/binaries/{binary[key]}", **options).ok().json["wants"])
                for key in ("digest", "build_id")]
    assert wants() == [len(companions)] * 2
    other.post(f"/v1/binaries/{binary['digest']}", parts=companions).ok()
    assert wants(headers={"Cache-Control": "no-transform,Max-Age=0"}) == [0, 0]


def test_debuginfod_finds_a_debug_file_at_once(farm, tiny):
    other, lagging = farm.replica(), lagging_replica(farm)
    other.upload(tiny.stripped(link=True))
    path = f"/buildid/{tiny.build_id}/debuginfo"
    assert lagging.get(path).status == 404
    other.upload(tiny.debug())
    assert lagging.get(path).ok().body == tiny.debug().read_bytes()


def test_a_run_gets_its_own_companion_from_a_replica_that_has_missed_it(farm, tiny):
    stripped = tiny.stripped(link=True)
    stale, other = lagging_replica(farm), farm.replica()
    other.upload(stripped)
    assert ask(stale, digest(stripped), tiny.local) != ("helper", 1)

    def divert_lookups(request):
        if request.path != "/v1/lookup":
            return None
        headers = {name: value for name, value in request.headers.items() if name != "Host"}
        return reply(200, stale.post(request.target, request.body, headers=headers).ok().body)
    with ScriptedServer(other) as balancer, Client(balancer.address) as client:
        balancer.intercept = divert_lookups
        assert "helper" in client.run("lookup", "-e", stripped, hex(tiny.local)).stdout


def test_the_client_does_not_trust_a_stale_replica_with_an_upload(farm, tmp_path):
    tiny = build_tiny(tmp_path / "build/tiny", "-g")
    other, stale = farm.replica(), lagging_replica(farm)
    with Client(stale.address) as client:
        client.run("upload", tiny.full.parent)
        other.delete(f"/v1/binaries/{tiny.build_id}").ok()
        client.run("upload", tiny.full.parent)
        assert ask(other, tiny.build_id, tiny.local) == ("helper", 1)


def test_a_change_reaches_every_replica_within_a_second(farm, tmp_path):
    old, new = (build_tiny(tmp_path / name, "-g", "-Wl,--build-id=0x1234abcd", name=name)
                for name in ("before", "after"))
    replicas = a, b, c = [farm.replica(timeouts=()) for _ in range(3)]

    def all_answer(expected, binary_id=old.build_id):
        within(1, lambda: all(ask(each, binary_id, old.local) == expected for each in replicas))
    a.upload(old.stripped(link=True))
    assert all(ask(each, old.build_id, old.local) != ("before", 1) for each in replicas)
    b.upload(old.debug())
    all_answer(("before", 1))
    c.upload(new.full)
    c.upload(new.stripped())
    all_answer(("after", 1))
    all_answer(("before", 1), digest(old.stripped(link=True)))

    a.delete(f"/v1/binaries/{old.build_id}").ok()
    all_answer("module_missing")
    all_answer("module_missing", digest(old.stripped(link=True)))
    b.delete(f"/v1/binaries/{old.build_id}").problem(404, "missing")
    wait_until(lambda: not farm.s3.names("/files/"), "the objects to go")
    b.upload(old.full)
    assert ask(a, old.build_id, old.local) == ("before", 1)


def test_a_lost_notification_delays_a_change_by_less_than_a_second(farm, fleet):
    other, lagging = farm.replica(), lagging_replica(farm)
    for number in range(2):
        other.post("/v1/binaries", fleet.binary(number)).ok()
        assert fleet.ask(lagging, number) == "ok"
        other.delete(f"/v1/binaries/{fleet.build_id(number)}").ok()
        within(1, lambda: fleet.ask(lagging, number) == "missing")


def test_binaries_in_use_cost_no_requests_and_wait_for_neither_server(farm, fleet, tiny):
    relay, numbers = farm.relay(), range(12)
    replica = farm.replica(via=relay)
    for number in numbers:
        replica.post("/v1/binaries", fleet.binary(number)).ok()
    replica.upload(tiny.stripped(link=True))

    def use_all_for(seconds):
        deadline = time.monotonic() + seconds
        while True:
            assert {fleet.ask(replica, number) for number in numbers} == {"ok"}
            assert status_of(replica, tiny.build_id) == "ok"
            if time.monotonic() > deadline:
                return
    use_all_for(0)
    # The upkeep that follows the start ends by trimming the log. The next is a minute later.
    wait_until(lambda: b"COMMIT" in b"".join(relay.messages).partition(b"DELETE FROM changes")[2],
               "the first upkeep")
    began, farm.s3.log, relay.messages = time.monotonic(), [], []
    use_all_for(2)
    requests, statements = list(farm.s3.log), len(relay.messages)
    seconds = time.monotonic() - began
    assert set(requests) <= {f"GET {PREFIX}/format"} and len(requests) <= seconds + 1
    assert statements <= 2 * seconds + 3

    # With these time-outs, a lookup that asked either server would wait for an hour.
    gate = Gate()
    farm.s3.inject("", gate, times=1_000_000)
    relay.freeze()
    use_all_for(1.2)
    relay.mend()
    gate.open()


def test_spaces_and_listings(farm, tmp_path, tiny, fleet):
    a, b = (farm.replica(*token_flags(tmp_path)) for _ in range(2))
    caller(a, "alice").post("/v1/binaries", fleet.binary(1)).ok()
    caller(a, "farm").upload(tiny.full)
    assert [fleet.ask(caller(b, name), 1) for name in ("bob", "alice", "bob")] == [
        "missing", "ok", "missing"]
    assert ask(caller(b, "bob"), tiny.build_id, tiny.local) == ("helper", 1)
    caller(b, "bob").delete(f"/v1/binaries/{tiny.build_id}").problem(403, "forbidden")
    assert listed(caller(b, "bob"), "binaries") == [digest(tiny.full)]

    ids = [caller(a, "farm" if number % 3 else "alice").post("/v1/traces", trace(number))
           .ok().json["trace_id"] for number in range(9)]
    assert listed(caller(b, "alice"), "traces", limit=2) == sorted(ids)
    caller(a, "alice").delete(f"/v1/traces/{ids.pop(0)}").ok()
    caller(a, "farm").delete(f"/v1/traces/{ids.pop(0)}").ok()
    for limit in 1, 3, 100:
        assert listed(caller(b, "alice"), "traces", limit=limit) == sorted(ids)
    assert [caller(b, name).status()["traces"] for name in ("alice", "bob")] == [7, 5]


def test_names_stay_text(farm):
    a, b = farm.replica(), farm.replica()
    names = ["'); DELETE FROM files; --", '$1 ?1 \\x00 "{a,b}" %s', "größe ✓"]
    for number, name in enumerate(names):
        a.post("/v1/traces", trace(number), name=name).ok()
    a.post("/v1/traces?name=latin%E9", trace(9)).ok()
    assert {file["name"] for file in b.get("/v1/traces").json["traces"]} == {*names, "latin\ufffd"}
    assert listed(b, "traces", limit=1) == sorted(listed(b, "traces"))


def test_split_units_go_with_the_last_binary_that_they_were_sent_for(farm, split):
    a, b = farm.replica(), farm.replica()
    ids = [a.post("/v1/binaries", parts=parts).ok().json["digest"] for _, parts in split]
    assert len(farm.copies()) == 5
    b.delete(f"/v1/binaries/{ids[0]}").ok()
    wait_until(lambda: len(farm.copies()) == 3, "the binary and its own unit to go")
    assert functions(farm.replica(), ids[1], split[1][0].addresses["in_sell"]) == ["weigh", "sell"]
    b.delete(f"/v1/binaries/{ids[1]}").ok()
    wait_until(lambda: not farm.s3.names("/files/"), "the rest to go")


def test_a_unit_that_came_alone_is_found_by_its_id(farm, split):
    a, b = farm.replica(), farm.replica()
    shop, (program, *units) = split[0]
    binary = a.post("/v1/binaries", parts=[program]).ok().json
    assert len(binary["wants"]) == 2
    for unit in units:
        b.post("/v1/binaries", parts=[unit]).ok()
    within(1, lambda: functions(a, binary["digest"], shop.addresses["in_buy"]) == ["weigh", "buy"])


def test_the_local_disk_is_only_a_cache(farm):
    replica = farm.replica("--cache-limit", "600K")
    ids = [replica.post("/v1/traces", trace(number, 100000)).ok().json["trace_id"]
           for number in range(12)]
    wait_until(lambda: len(list(replica.state.glob("files/*"))) <= 6
               and 0 < replica.status()["cache"]["bytes"] <= 600 << 10, "eviction")
    for trace_id in ids:
        replica.get(f"/v1/traces/{trace_id}").ok()
