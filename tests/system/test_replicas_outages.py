"""While the database or the bucket is down, a replica answers what it can, and calls nothing
missing."""

import gzip
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from harness.client import Client
from harness.daemon import suspend, wait_until
from harness.metrics import metric
from harness.replicas import trace, within
from harness.s3 import Gate, failing
from harness.shop import digest
from harness.store import Fleet, digest_of
from harness.tiny import ask, build_tiny
from harness.xray import basic_log, basic_record, recorded, yaml_map

SERVERS = ["database", "object_store"]
DEFAULT_TIMEOUT = 5


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return build_tiny(tmp_path_factory.mktemp("tiny") / "tiny", "-g")


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    return Fleet(tmp_path_factory.mktemp("fleet"))


@pytest.fixture
def relay(farm):
    return farm.relay()


@contextmanager
def outage(farm, relay, server, how="stopped"):
    gate = Gate()
    if server == "database":
        relay.freeze() if how == "frozen" else relay.cut()
    elif how == "stopped":
        farm.s3.stop()
    else:
        farm.s3.inject("", gate if how == "frozen" else failing(403, "AccessDenied"), 1_000_000)
    try:
        yield
    finally:
        relay.mend()
        farm.s3.heal()
        gate.open()
        if (server, how) == ("object_store", "stopped"):
            farm.s3.start()


def is_up(replica, server):
    return metric(replica, f"{server}_up") == 1


def wait_until_down(replica, server):
    wait_until(lambda: not is_up(replica, server), f"the {server} to count as down")


def wait_until_up(replica):
    wait_until(lambda: all(is_up(replica, server) for server in SERVERS), "both to count as up")


@pytest.mark.parametrize("how", ["stopped", "frozen"])
@pytest.mark.parametrize("server", SERVERS)
def test_what_is_cached_answers_and_the_rest_is_unavailable(farm, relay, tiny, fleet, server, how):
    farm.replica().post("/v1/binaries", fleet.binary(1)).ok()
    replica = farm.replica(via=relay, timeouts=())
    replica.post("/v1/binaries", fleet.binary(2)).ok()
    stripped = replica.upload(tiny.stripped(link=True))["digest"]
    assert fleet.ask(replica, 2) == "ok" and fleet.ask(replica, 3) == "missing"
    assert replica.lookup(stripped, [])["status"] == "ok"

    with outage(farm, relay, server, how), ThreadPoolExecutor(8) as pool:
        # The bucket is asked once a second, and the database twice.
        within(DEFAULT_TIMEOUT + 2, lambda: fleet.ask(replica, 2) == "ok"
               and not is_up(replica, server))
        statuses = pool.map(lambda number: fleet.ask(replica, number), [1, 2, 3, 4])
        requests = [lambda: replica.get("/v1/binaries/00ff"),
                    lambda: replica.get("/buildid/00ff/debuginfo"),
                    lambda: replica.get(f"/v1/traces/sha256-{'0' * 64}"),
                    lambda: replica.post("/v1/binaries", fleet.binary(5))]
        if server == "database":
            requests += [lambda: replica.get("/v1/binaries"),
                         lambda: replica.delete(f"/v1/binaries/{fleet.build_id(2)}")]
        for reply in pool.map(lambda request: request(), requests):
            reply.problem(503, "unavailable")
        assert list(statuses) == ["unavailable", "ok", "unavailable", "unavailable"]
        incomplete = replica.post("/v1/lookup",
                                  json={"modules": [{"id": stripped, "addresses": []}]})
        assert incomplete.json["modules"][0]["status"] == "ok"
        assert "may have more files" in incomplete.text
        state = replica.status()[server]
        assert not state["up"] and state["problem"] and state["failures"]
        replica.get("/healthz").ok()

    wait_until_up(replica)
    assert [fleet.ask(replica, number) for number in (1, 2, 3)] == ["ok", "ok", "missing"]
    replica.post("/v1/binaries", fleet.binary(5)).ok()
    farm.assert_sound()


def test_listings_and_deletions_need_no_bucket(farm, relay):
    replica = farm.replica()
    trace_id = replica.post("/v1/traces", trace(1)).ok().json["trace_id"]
    with outage(farm, relay, "object_store", "refusing"):
        wait_until_down(replica, "object_store")
        assert len(replica.get("/v1/traces").ok().json["traces"]) == 1
        replica.delete(f"/v1/traces/{trace_id}").ok()
        assert replica.get("/v1/traces").ok().json["traces"] == []


@pytest.mark.parametrize("server", SERVERS)
def test_a_replica_starts_in_an_outage(farm, relay, fleet, server):
    old = farm.replica(via=relay)
    old.post("/v1/binaries", fleet.binary(1)).ok()
    assert fleet.ask(old, 1) == "ok"
    old.stop()
    with outage(farm, relay, server):
        old.start()
        new = farm.replica(via=relay)
        assert fleet.ask(old, 1) == "ok"
        assert [fleet.ask(new, number) for number in (1, 2)] == ["unavailable"] * 2
    wait_until_up(new)
    assert fleet.ask(new, 1) == "ok"


def test_the_first_replica_sets_the_database_up_once_it_is_there(farm, relay):
    relay.cut()
    replica = farm.replica("--data-limit", "1M", via=relay)
    replica.post("/v1/traces", trace(1)).problem(503, "unavailable")
    relay.mend()
    wait_until_up(replica)
    replica.post("/v1/traces", trace(1)).ok()
    assert farm.replica().status()["quota"]["limit"] == 1 << 20


@pytest.mark.parametrize("away", ["cut off", "stopped", "for longer than the log"])
def test_a_replica_catches_up_on_what_it_missed(farm, relay, tiny, fleet, away):
    other, replica = farm.replica(), farm.replica(via=relay, timeouts=())
    other.upload(tiny.stripped(link=True))
    for number in 1, 2:
        other.post("/v1/binaries", fleet.binary(number)).ok()
        assert fleet.ask(replica, number) == "ok"
    assert ask(replica, tiny.build_id, tiny.local) != ("helper", 1)
    replica.stop() if away == "stopped" else relay.cut()
    other.delete(f"/v1/binaries/{fleet.build_id(1)}").ok()
    other.upload(tiny.debug())
    if away == "for longer than the log":
        other.post("/v1/traces", trace(1)).ok()
        farm.database.execute("DELETE FROM changes WHERE time < (SELECT max(time) FROM changes)")
    replica.start() if away == "stopped" else relay.mend()
    within(1, lambda: fleet.ask(replica, 1) == "missing"
           and ask(replica, tiny.build_id, tiny.local) == ("helper", 1))
    assert fleet.ask(replica, 2) == "ok"


def test_connections_that_broke_while_idle_fail_no_request(farm, relay):
    replica = farm.replica(via=relay)
    with ThreadPoolExecutor(4) as pool:
        def upload(numbers):
            return list(pool.map(lambda n: replica.post("/v1/traces", trace(n)).status, numbers))
        assert upload(range(8)) == [200] * 8
        relay.cut()
        relay.messages = []
        relay.mend()
        wait_until(lambda: b"LISTEN" in b"".join(relay.messages), "a new connection")
        wait_until_up(replica)
        assert upload(range(8, 16)) == [200] * 8


def test_a_commit_whose_reply_is_lost_loses_no_bytes(farm, relay):
    """The replica cannot know whether the row is there, and so must not remove the object."""
    replica = farm.replica(via=relay)
    relay.lose_commit_of(b"INSERT INTO files")
    replica.post("/v1/traces", trace(1)).problem(503, "unavailable")
    wait_until_up(replica)
    assert farm.database.rows("SELECT state FROM objects") == [("live",)]
    assert farm.copies() == [digest_of(trace(1))]
    replica.post("/v1/traces", trace(1)).ok()
    assert replica.status()["traces"] == 1


def test_a_frozen_replica_holds_no_other_up(farm):
    frozen, other = farm.replica(timeouts=()), farm.replica(timeouts=())
    with ThreadPoolExecutor() as pool:
        with farm.database.transaction("LOCK store IN EXCLUSIVE MODE"):
            pool.submit(frozen.post, "/v1/traces", trace(1))
            farm.wait_for_writers(1)
            suspend(frozen.pid)
        try:
            other.post("/v1/traces", trace(2)).ok()
        finally:
            os.kill(frozen.pid, signal.SIGCONT)
    wait_until_up(frozen)
    frozen.post("/v1/traces", trace(1)).ok()
    farm.assert_sound()


@pytest.mark.parametrize("server", SERVERS)
def test_the_clients_commands_work_all_the_same(farm, relay, tiny, tmp_path, server):
    replica = farm.replica(via=relay)
    replica.upload(tiny.full)
    bare, new = (build_tiny(tmp_path / name, "-g", name=name) for name in ("bare", "new"))
    replica.upload(bare.stripped(link=True))
    xray = recorded("basic-single")
    calls, more, log = tmp_path / "calls", tmp_path / 'more".gz', tmp_path / "xray"
    calls.write_text(f"{tiny.local:#x} ({tiny.full})\n")
    more.write_bytes(gzip.compress(f"{tiny.addresses['work']:#x} ({tiny.full})\n".encode()))
    log.write_bytes(basic_log([basic_record(0, 1, 10), basic_record(1, 1, 20)]))
    # Unlike a closed port, a refusal is not tried again, which saves seconds.
    with outage(farm, relay, server, "refusing"), Client(replica.address) as client:
        wait_until_down(replica, server)
        assert client.run("symbolize", calls).stdout.startswith("helper ")
        assert client.run("symbolize", input=calls.read_text()).stdout.startswith("helper ")
        order = client.run("orderfile", "--target", tiny.full, "-e", tiny.full, calls, more).stdout
        assert {"helper", "work"} <= set(order.split())
        client.run("check", calls)
        assert "helper" in client.run("symbols", tiny.full).stdout
        assert "fib" in client.run("xray", "-e", xray.program, xray.log).stdout
        assert "mapped" in client.run("xray", "--map", "-", log, input=yaml_map("mapped")).stdout
        for program, name in (bare, "bare"), (new, "new"):
            assert client.run("lookup", "-e", program.stripped(link=True),
                              hex(program.local)).stdout.startswith(f"{name}\n")
        label = "database" if server == "database" else "bucket  "
        assert f"{label}  down\n" in client.run("status").stdout
        refused = client.run("upload", "--retries", "0", new.full, status=None)
        assert refused.status and server.replace("_", " ") in refused.stderr
        assert client.run("upload", "--retries", "0", tiny.full, status=None).status

    wait_until_up(replica)
    with Client(replica.address) as client:
        client.run("upload", new.stripped(link=True))
    assert ask(farm.replica(), new.build_id, new.local) == ("new", 1)
    farm.assert_sound()


def test_a_replicas_folder_may_be_wiped(farm, tiny):
    replica = farm.replica()
    replica.upload(tiny.full)
    replica.kill()
    shutil.rmtree(replica.state)
    replica.start()
    assert ask(replica, digest(tiny.full), tiny.local) == ("helper", 1)


def test_a_file_from_an_outage_does_not_outlive_its_deletion(farm, relay, fleet):
    replica, other = farm.replica(via=relay), farm.replica()
    with outage(farm, relay, "database"):
        wait_until_down(replica, "database")
        replica.post("/v1/binaries", fleet.binary(1), keep=False).ok()
    wait_until_up(replica)
    other.post("/v1/binaries", fleet.binary(1)).ok()
    other.delete(f"/v1/binaries/{fleet.build_id(1)}").ok()
    within(1, lambda: fleet.ask(replica, 1) == "missing")


def test_lookups_that_wait_for_a_slow_database_share_one_failure(farm, fleet):
    replica, numbers = farm.replica(timeouts=("--database-timeout", "1s")), range(12)
    assert {fleet.ask(replica, number) for number in numbers} == {"missing"}
    with farm.database.transaction("LOCK store"), ThreadPoolExecutor(len(numbers)) as pool:
        before = metric(replica, "database_failures_total")
        assert set(pool.map(lambda number: fleet.ask(replica, number), numbers)) == {"unavailable"}
        assert metric(replica, "database_failures_total") - before < len(numbers)


def test_a_failed_statement_is_no_outage(farm):
    replica = farm.replica()
    farm.database.execute("ALTER TABLE files ADD CHECK (size < 0)")
    replica.post("/v1/traces", trace(1), keep=False).problem(503, "unavailable")
