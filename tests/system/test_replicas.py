"""Daemons that share a bucket answer as one."""

import re
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.access import caller, token_flags
from harness.client import Client
from harness.daemon import wait_until
from harness.replicas import LOCATION, PATIENT, PREFIX, Farm, trace
from harness.s3 import Gate, failing
from harness.scripted_server import ScriptedServer, reply
from harness.shop import build_shop, digest
from harness.store import execute
from harness.tiny import ask, build_tiny, place
from harness.toolchain import run

HOUR = 3600


@pytest.fixture
def farm(cleanup):
    started = Farm(cleanup)
    yield started
    assert started.s3.refusals == []


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return build_tiny(tmp_path_factory.mktemp("tiny") / "tiny", "-g")


@pytest.fixture(scope="module")
def rivals(tmp_path_factory):
    """Other code and other names under one build-id."""
    folder = tmp_path_factory.mktemp("rivals")
    return {name: build_tiny(folder / name, "-g", "-Wl,--build-id=0xabcd1234", name=name,
                             value=value) for value, name in enumerate(["first", "second"], 2)}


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


def test_a_new_replica_fetches_the_index_and_not_the_binary(farm, tiny):
    farm.replica().upload(tiny.full)
    new = farm.replica()
    assert ask(new, tiny.build_id, tiny.local) == ("helper", 1)
    assert new.status()["indexer"]["runs"] == 0
    assert farm.s3.seen(r"^GET .*\.index\.") and not farm.s3.seen(r"^GET .*\.copy\.")
    assert new.get(f"/v1/binaries/{digest(tiny.full)}").json["name"] == "tiny"
    assert all(name.startswith(f"{PREFIX}/") for name in farm.s3.names())


def test_a_finished_index_waits_for_no_indexer(farm, tiny, rivals):
    first, unindexed = farm.replica(), rivals["first"]
    first.upload(tiny.full)
    first.upload(unindexed.full, index=False)
    busy, gate = farm.replica("--max-indexers", "1"), Gate()
    farm.s3.inject(r"^GET .*\.copy\.", gate)
    busy.post("/v1/lookup", json={"modules": [{"id": unindexed.build_id, "addresses": []}]}, wait=0)
    gate.wait()
    assert ask(busy, tiny.build_id, tiny.local) == ("helper", 1)
    assert busy.status()["indexer"]["running"] >= 1
    gate.open()


def test_other_protocols_on_a_replica_that_has_just_missed(farm, tiny):
    a, b = farm.replica(), farm.replica(delay=HOUR)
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
    farm.s3.stop()
    assert function() == "helper"
    b.get("/buildid/00ff/debuginfo").problem(503, "unavailable")


def test_each_step_may_go_to_another_replica_at_once(farm, tiny):
    a, b, c = (farm.replica(delay=HOUR) for _ in range(3))
    stripped = tiny.stripped(link=True)
    binary = digest(stripped)
    assert [status_of(replica, binary) for replica in (a, b, c)] == ["missing"] * 3
    a.upload(stripped, keep=False, index=False)
    assert ask(c, binary, tiny.local) != ("helper", 1)
    b.post(f"/v1/binaries/{binary}", parts=[("file", tiny.debug())], keep=False, index=False).ok()
    assert ask(c, binary, tiny.local) == ("helper", 1)

    trace_id = a.post("/v1/traces", trace(1), keep=False).ok().json["trace_id"]
    assert b.get(f"/v1/traces/{trace_id}").ok().json["size"] == len(trace(1))
    c.post(f"/v1/traces/{trace_id}/keep").ok()
    assert a.get(f"/v1/traces/{trace_id}").json["keep"]
    assert not b.get(f"/v1/binaries/{binary}").json["keep"]
    c.upload(stripped)
    assert farm.replica().get(f"/v1/binaries/{binary}").json["keep"]
    assert farm.s3.names(rf"{digest(tiny.debug())}\.record\..*\.data\.")


@pytest.mark.parametrize("lacking", ["debug", "dwo"])
def test_a_missing_companion_is_not_looked_for_at_each_request(farm, tiny, split, lacking):
    program, companions = (("binary", tiny.stripped(link=True)), [("binary", tiny.debug())])
    if lacking == "dwo":
        program, *companions = split[0][1]
    first = farm.replica()
    binary = first.post("/v1/binaries", parts=[program]).ok().json
    first.stop()
    farm.backdate(2 * HOUR)
    a, b = farm.replica(delay=HOUR), farm.replica(delay=HOUR)

    def wants(**options):
        return [len(a.get(f"/v1/binaries/{binary[key]}", **options).ok().json["wants"])
                for key in ("digest", "build_id")]
    assert wants() == [len(companions)] * 2
    # Any upload makes a replica work its plans out anew.
    a.post("/v1/binaries", parts=[split[1][1][0]], index=False).ok()
    looks = len(farm.s3.seen("^LIST "))
    assert wants() == wants() == [len(companions)] * 2
    assert len(farm.s3.seen("^LIST ")) == looks

    b.post(f"/v1/binaries/{binary['digest']}", parts=companions).ok()
    assert wants(headers={"Cache-Control": "max-age=1800"}) == [len(companions)] * 2
    assert wants(headers={"Cache-Control": "no-transform,Max-Age=0"}) == [0, 0]


def test_debuginfod_finds_a_debug_file_at_once(farm, tiny):
    first = farm.replica()
    first.upload(tiny.stripped(link=True))
    first.stop()
    farm.backdate(2 * HOUR)
    a, b = farm.replica(delay=HOUR), farm.replica(delay=HOUR)
    path = f"/buildid/{tiny.build_id}/debuginfo"
    assert a.get(path).status == 404
    b.upload(tiny.debug())
    assert a.get(path).ok().body == tiny.debug().read_bytes()


def test_a_missing_companion_is_found_within_the_delay(farm, tiny):
    stripped = tiny.stripped(link=True)
    farm.replica().upload(stripped)
    farm.backdate(HOUR)
    replica = farm.replica()
    assert ask(replica, tiny.build_id, tiny.local) != ("helper", 1)
    farm.replica().upload(tiny.debug())
    wait_until(lambda: ask(replica, tiny.build_id, tiny.local) == ("helper", 1), "the debug file")


def test_a_run_gets_its_own_companion_from_a_replica_that_has_missed_it(farm, tiny):
    stripped = tiny.stripped(link=True)
    farm.replica().upload(stripped)
    farm.backdate(2 * HOUR)
    stale, other = farm.replica(delay=HOUR), farm.replica(delay=HOUR)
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
    other, stale = farm.replica(), farm.replica(delay=HOUR)
    with Client(stale.address) as client:
        client.run("upload", tiny.full.parent)
        other.delete(f"/v1/binaries/{tiny.build_id}").ok()
        client.run("upload", tiny.full.parent)
        assert ask(other, tiny.build_id, tiny.local) == ("helper", 1)
        farm.s3.inject("^LIST ", failing(403, "AccessDenied"), times=100)
        refused = client.run("upload", "--retries", "0", tiny.full.parent, status=None)
        assert refused.status and "object store" in refused.stderr


def test_a_hot_binary_never_waits_for_the_store(farm, tiny):
    replica = farm.replica(delay=2)
    replica.upload(tiny.full)
    gate = Gate()
    farm.s3.inject("^LIST .*/keys/", gate)

    def answers():
        assert ask(replica, digest(tiny.full), tiny.local) == ("helper", 1)
        return True
    wait_until(lambda: answers() and gate.reached.is_set(), "a look at the bucket")
    # That look never times out, and these neither wait for it nor start another.
    looks = len(farm.s3.seen("^LIST .*/(keys|files)/"))
    assert all(answers() for _ in range(5))
    assert len(farm.s3.seen("^LIST .*/(keys|files)/")) == looks
    gate.open()


def test_changes_reach_every_replica_within_the_delay(farm, tmp_path):
    old, new = (build_tiny(tmp_path / name, "-g", "-Wl,--build-id=0x1234abcd", name=name)
                for name in ("before", "after"))
    a, b = farm.replica(), farm.replica()
    a.upload(old.full)
    assert ask(b, old.build_id, old.local) == ("before", 1)
    a.upload(new.full)
    a.upload(new.stripped())
    wait_until(lambda: ask(b, old.build_id, old.local) == ("after", 1), "the newer names")
    assert ask(b, digest(old.full), old.local) == ("before", 1)

    farm.replica().delete(f"/v1/binaries/{old.build_id}").ok()
    assert farm.s3.names("/(files|spaces)/") == []
    for replica in a, b:
        wait_until(lambda: status_of(replica, old.build_id) == "missing", "the deletion")
        wait_until(lambda: status_of(replica, digest(old.full)) == "missing", "the deletion")
    b.delete(f"/v1/binaries/{old.build_id}").problem(404, "missing")
    b.upload(old.full)
    assert ask(a, old.build_id, old.local) == ("before", 1)


def test_two_uploads_under_one_id_at_once_have_one_owner(farm, rivals):
    a, b = farm.replica(), farm.replica()
    gate = Gate()
    farm.s3.inject(rf"^PUT .*{digest(rivals['first'].full)}\.record\.", gate)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(a.post, "/v1/binaries", rivals["first"].full)
        gate.wait()
        b.post("/v1/binaries", rivals["second"].full).ok()
        gate.open()
        first.result().ok()
    for replica in a, b, farm.replica():
        wait_until(lambda: ask(replica, "abcd1234", rivals["first"].local) == ("first", 1),
                   "the earlier upload to own the id")
        assert ask(replica, digest(rivals["second"].full), rivals["second"].local) == ("second", 1)
    a.post("/v1/binaries", rivals["second"].full).problem(409, "build_id_conflict")


def test_a_long_upload_does_not_take_an_id_that_was_given_meanwhile(farm, rivals):
    a, b = farm.replica(), farm.replica()
    gate = Gate()
    farm.s3.inject(r"^PUT .*\.copy\.", gate)
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(a.post, "/v1/binaries", rivals["first"].full)
        gate.wait()
        b.post("/v1/binaries", rivals["second"].full).ok()
        gate.open()
        slow.result().problem(409, "build_id_conflict")


@pytest.mark.parametrize("held", [r"^PUT .*\.condemned\.", r"^DELETE .*\.copy\.",
                                  r"^PUT .*\.record\."])
def test_an_upload_survives_the_deletion_of_the_same_bytes(farm, tmp_path, held):
    a, b = (farm.replica(*token_flags(tmp_path)) for _ in range(2))
    trace_id = caller(a, "alice").post("/v1/traces", trace(1)).ok().json["trace_id"]
    steps = [lambda: caller(a, "alice").delete(f"/v1/traces/{trace_id}").ok(),
             lambda: caller(b, "bob").post("/v1/traces", trace(1)).ok()]
    interrupted, meanwhile = reversed(steps) if "record" in held else steps
    gate = Gate()
    farm.s3.inject(held, gate)
    with ThreadPoolExecutor() as pool:
        pending = pool.submit(interrupted)
        gate.wait()
        meanwhile()
        gate.open()
        pending.result()
    assert [farm.s3.objects[name] for name in farm.s3.names(r"\.copy\.")] == [trace(1)]
    caller(a, "bob").get(f"/v1/traces/{trace_id}").ok()
    caller(b, "alice").get(f"/v1/traces/{trace_id}").problem(404, "not_found")


@pytest.mark.parametrize("pages_before", [0, 1])
def test_an_upload_survives_a_deletion_that_ends_amid_its_listing(farm, tmp_path, pages_before):
    """The deletion has missed the record, and takes the copy and its mark away between pages."""
    farm.s3.page_size = 1
    a, b = (farm.replica(*token_flags(tmp_path)) for _ in range(2))
    trace_id = caller(a, "alice").post("/v1/traces", trace(1)).ok().json["trace_id"]
    record, copy, page = Gate(), Gate(), Gate()
    farm.s3.inject(r"^PUT .*\.record\.", record)
    farm.s3.inject(r"^DELETE .*\.copy\.", copy)
    with ThreadPoolExecutor() as pool:
        upload = pool.submit(caller(b, "bob").post, "/v1/traces", trace(1))
        record.wait()
        deletion = pool.submit(caller(a, "alice").delete, f"/v1/traces/{trace_id}")
        copy.wait()
        farm.s3.inject("^LIST .*/files/", lambda serve: serve(), times=pages_before)
        farm.s3.inject("^LIST .*/files/", page)
        record.open()
        page.wait()
        copy.open()
        deletion.result().ok()
        page.open()
        upload.result().ok()
    assert [farm.s3.objects[name] for name in farm.s3.names(r"\.copy\.")] == [trace(1)]


def test_spaces_and_listings(farm, tmp_path, tiny, rivals):
    farm.s3.page_size = 2
    a, b = (farm.replica(*token_flags(tmp_path)) for _ in range(2))
    caller(a, "alice").upload(rivals["first"].full)
    caller(a, "farm").upload(tiny.full)
    assert status_of(caller(b, "bob"), "abcd1234") == "missing"
    assert status_of(caller(b, "alice"), "abcd1234") == "ok"
    assert status_of(caller(b, "bob"), "abcd1234") == "missing"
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
    wait_until(lambda: [caller(b, name).status()["traces"] for name in ("alice", "bob")] == [7, 5],
               "the count")


def test_the_quota_counts_what_other_replicas_took(farm):
    a, b = (farm.replica("--data-limit", "25K") for _ in range(2))
    kept = a.post("/v1/traces", trace(1, 10000)).ok().json
    a.post("/v1/traces", trace(2, 10000)).ok()
    a.post("/v1/traces", trace(3, 10000)).problem(507, "quota_exceeded")
    wait_until(lambda: b.status()["quota"]["bytes"] == 2 * kept["size"], "the count")
    b.post("/v1/traces", trace(3, 10000)).problem(507, "quota_exceeded")
    b.post("/v1/traces", trace(1, 10000)).ok()
    b.post("/v1/traces", trace(3, 10000), keep=False).ok()
    b.delete(f"/v1/traces/{kept['trace_id']}").ok()
    b.post("/v1/traces", trace(3, 10000)).ok()


def test_split_units_go_with_the_last_binary_that_they_were_sent_for(farm, split):
    a, b = farm.replica(), farm.replica()
    ids = [a.post("/v1/binaries", parts=parts).ok().json["digest"] for _, parts in split]
    assert len(farm.s3.names(r"\.copy\.")) == 5
    b.delete(f"/v1/binaries/{ids[0]}").ok()
    assert len(farm.s3.names(r"\.copy\.")) == 3
    assert functions(farm.replica(), ids[1], split[1][0].addresses["in_sell"]) == ["weigh", "sell"]
    b.delete(f"/v1/binaries/{ids[1]}").ok()
    assert farm.s3.names("/files/") == []


@pytest.mark.parametrize("page_size", [1, 1000])
def test_a_unit_that_came_alone_is_found_by_its_id(farm, split, page_size):
    farm.s3.page_size = page_size
    a, b = farm.replica(delay=HOUR), farm.replica()
    shop, (program, *units) = split[0]
    binary = a.post("/v1/binaries", parts=[program]).ok().json
    assert len(binary["wants"]) == 2
    for unit in units:
        b.post("/v1/binaries", parts=[unit]).ok()
    assert functions(a, binary["digest"], shop.addresses["in_buy"]) == ["weigh", "buy"]


def test_what_has_expired_or_was_abandoned_leaves_the_bucket(farm, tiny):
    lasting = farm.replica()
    lasting.upload(tiny.full)
    cached = lasting.post("/v1/traces", trace(1), keep=False).ok().json["trace_id"]
    for _ in range(4):
        lasting.upload(tiny.full)
    files = f"{PREFIX}/files"
    junk = [f"{files}/sha256-{'a' * 64}.copy.1", f"{files}/sha256-{'b' * 64}.condemned.1",
            f"{files}/{digest(tiny.full)}.index.0.sha256-{'c' * 64}.1",
            f"{PREFIX}/keys/build-id:aa.sha256-{'a' * 64}.shared.{1:016}"]
    for name in *junk, f"{files}/README":
        farm.s3.put(name, b"")
    for number in range(3):
        farm.s3.begin_upload(f"{files}/sha256-{'d' * 64}.copy.{number}")
    farm.s3.age(25 * HOUR)
    fresh = f"{files}/sha256-{'e' * 64}.copy.1"
    farm.s3.put(fresh, b"")
    farm.s3.begin_upload(fresh)
    farm.s3.undated = {fresh, f"{files}/sha256-{'d' * 64}.copy.1"}
    farm.s3.page_size = 2

    sweeper = farm.replica("--object-store-cache-age", "1s")
    wait_until(lambda: not farm.s3.names(cached) and not set(junk) & set(farm.s3.names())
               and len(farm.s3.uploads) == 1, "the sweep")
    assert {fresh, f"{files}/README"} < set(farm.s3.names())
    assert [len(farm.s3.names(pattern))
            for pattern in (r"\.record\.", "/spaces/", "/keys/", r"\.index\.")] == [2, 2, 2, 1]
    lasting.get(f"/v1/traces/{cached}").problem(404, "not_found")
    assert ask(sweeper, tiny.build_id, tiny.local) == ("helper", 1)

    sweeper.restart(*sweeper.flags, "--retention", "1s")
    wait_until(lambda: not farm.s3.names(digest(tiny.full)), "the retention")
    for replica in sweeper, lasting:
        wait_until(lambda: status_of(replica, tiny.build_id) == "missing", "the retention")


def test_the_local_disk_is_only_a_cache(farm):
    replica = farm.replica("--cache-limit", "600K")
    ids = [replica.post("/v1/traces", trace(number, 100000)).ok().json["trace_id"]
           for number in range(12)]
    wait_until(lambda: len(list(replica.state.glob("files/*"))) <= 6
               and 0 < replica.status()["cache"]["bytes"] <= 600 << 10, "eviction")
    for trace_id in ids:
        replica.get(f"/v1/traces/{trace_id}").ok()


def test_a_single_daemon_moves_into_the_bucket(farm, start_daemon, tmp_path, rivals, split):
    single = start_daemon(*token_flags(tmp_path), env=farm.s3.environment)
    alice = caller(single, "alice")
    alice.upload(rivals["first"].full)
    alice.post("/v1/binaries", rivals["second"].full).problem(409, "build_id_conflict")
    alice.upload(rivals["first"].full)
    ids = [caller(single, "farm").post("/v1/binaries", parts=parts).ok().json["digest"]
           for _, parts in split]
    trace_id = alice.post("/v1/traces", trace(1)).ok().json["trace_id"]
    single.stop()
    times = "SELECT digest, space, name, since, kept_at FROM files ORDER BY digest"
    before = execute(single.state / "catalog.db", times)

    flags = "--object-store", LOCATION
    refused = farm.tracesymd(single.state, *flags)
    assert refused.returncode == 2 and "--migrate" in refused.stderr
    mistyped = farm.tracesymd(tmp_path / "typo", *flags, "--migrate")
    assert mistyped.returncode == 2 and "no daemon's data" in mistyped.stderr
    farm.s3.inject(rf"^PUT .*{trace_id}\.record", failing(403, "AccessDenied"))
    assert "goes on when run again" in farm.tracesymd(single.state, *flags, "--migrate").stderr
    assert farm.tracesymd(single.state, *flags, "--migrate").returncode == 0
    assert len(farm.s3.seen(r"^PUT .*\.copy\.")) == len(before)
    assert "cache of a replica" in farm.tracesymd(single.state).stderr

    single.restart(*single.flags, *flags, *PATIENT)
    new = farm.replica(*token_flags(tmp_path))
    for replica in single, new:
        alice = caller(replica, "alice")
        assert place(alice.lookup("abcd1234", [rivals["first"].local])["results"][0]) == (
            "first", 1)
        assert status_of(caller(replica, "bob"), "abcd1234") == "missing"
        for binary, (shop, _) in zip(ids, split):
            assert functions(alice, binary, shop.addresses["in_sell"]) == ["weigh", "sell"]
        alice.get(f"/v1/traces/{trace_id}").ok()
        assert replica.status()["indexer"]["runs"] == 0
    assert execute(new.state / "catalog.db", times) == before
    caller(new, "farm").delete(f"/v1/binaries/{ids[0]}").ok()
    assert len(farm.s3.names(r"\.copy\.")) == len(before) - 2
