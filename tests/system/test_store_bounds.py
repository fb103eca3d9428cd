"""The cache's limit, uploads in progress, and a disk that is full."""

import gzip
import os
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from harness.access import caller, token_flags
from harness.daemon import wait_until
from harness.disk import SmallDisk
from harness.store import Fleet, disk_use, execute, stored_files

MIB = 1 << 20


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    return Fleet(tmp_path_factory.mktemp("fleet"), functions=1000)


def send(server, body, **options):
    return server.post("/v1/binaries", body, validate=False, **{"index": False} | options)


def announce(server, path, size):
    """The status with which a body is refused, or asked for, before any of it is sent."""
    with closing(server.connect()) as connection:
        connection.request("POST", path, headers={"Content-Length": str(size),
                                                  "Expect": "100-continue"})
        return int(connection.sock.recv(1000).split()[1])


def test_what_cannot_fit_is_refused_from_its_length(start_daemon, fleet):
    daemon = start_daemon("--data-limit", "1M", "--cache-limit", "200M")
    binary = fleet.binary(1, MIB)
    send(daemon, binary).ok()
    for path in "/v1/binaries", "/v1/traces", "/v1/binaries/abcd", "/v1/binaries?keep=true":
        assert [announce(daemon, path, size) for size in (MIB, MIB + 1)] == [100, 507]
    for path in "/v1/binaries?keep=false", "/v1/symbolize":
        assert [announce(daemon, path, size) for size in (200 * MIB, 201 * MIB)] == [100, 507]
    send(daemon, gzip.compress(binary, 1)).ok()
    send(daemon, gzip.compress(fleet.binary(2, 2 * MIB), 1)).problem(507, "quota_exceeded")
    parts = [("binary", ("app", fleet.binary(2, 2 * MIB)))]
    send(daemon, None, parts=parts).problem(507, "quota_exceeded")
    send(daemon, None, parts=[*parts, ("keep", "false")]).ok()
    wait_until(lambda: not os.listdir(daemon.state / "tmp"), "the spools to go")


def test_uploads_in_progress_count_and_leave_others_a_share(start_daemon, fleet, tmp_path):
    daemon = start_daemon("--cache-limit", "128M", *token_flags(tmp_path))
    with closing(daemon.connect()) as stalled:
        stalled.request("POST", "/v1/symbolize", bytes(120 * MIB),
                        {"Content-Length": str(121 * MIB)})
        wait_until(lambda: daemon.status()["cache"]["bytes"] == 120 * MIB, "the body to arrive")
        large = fleet.binary(1, 10 * MIB)
        assert "--cache-limit" in send(daemon, large, keep=False).problem(503,
                                                                          "unavailable")["detail"]
        send(daemon, large).ok()
        send(caller(daemon, "alice"), large, keep=False).ok()
    # A spool counts until its disk is free, which is some time after its name has gone.
    wait_until(lambda: daemon.status()["cache"]["bytes"] < 100 * MIB, "its room to come back")
    send(daemon, fleet.binary(2, 10 * MIB), keep=False).ok()


def test_a_flood_stays_in_the_limit_and_displaces_only_itself(start_daemon, fleet, tmp_path):
    daemon = start_daemon("--cache-limit", "8M", *token_flags(tmp_path))
    alice = caller(daemon, "alice")
    for number in range(6):
        send(alice, fleet.binary(number), keep=False).ok()

    def flood(number):
        send(daemon, fleet.binary(number, MIB), keep=False).ok()
        return len(stored_files(daemon.state))

    with ThreadPoolExecutor(3) as pool:
        assert max(pool.map(flood, range(100, 140))) <= 6 + 8 + 3
    wait_until(lambda: disk_use(daemon.state / "files") <= 8 * MIB + 100_000, "the last eviction")
    assert [fleet.ask(alice, number) for number in range(6)] == ["ok"] * 6
    assert fleet.ask(daemon, 100) == "missing"


def test_a_job_larger_than_the_cache_is_still_answered(start_daemon, fleet):
    daemon = start_daemon("--cache-limit", "1")
    numbers = range(7)
    trace = b"".join(fleet.trace(n, [n]).replace(b"(app)", b"(app%d)" % n) for n in numbers)
    reply = daemon.post("/v1/symbolize", format="text", lines=False, parts=[
        ("trace", ("trace", trace)), *(("binary", (f"app{n}", fleet.binary(n))) for n in numbers)])
    assert reply.ok().text == "".join(fleet.symbolized(n, [n]) for n in numbers)


def test_eviction_gives_the_disk_back(daemon, fleet):
    def database_size():
        return sum(map(disk_use, daemon.state.glob("cache.db*")))

    for number in range(3):
        send(daemon, fleet.binary(number), index=True).ok()
    daemon.stop()
    cache = daemon.state / "cache.db"
    execute(cache, "INSERT INTO index_blocks SELECT generation, 999, zeroblob(8e6) FROM indexes")
    execute(cache, "UPDATE indexes SET used_at = 0, size = size + 8000000")
    assert database_size() > 20 * MIB
    daemon.restart("--cache-limit", "9M")
    wait_until(lambda: 7 * MIB < database_size() < 9 * MIB, "cache.db and its log to shrink")
    assert [fleet.ask(daemon, number) for number in range(3)] == ["ok"] * 3


def test_an_evicted_trace_is_not_kept_open(start_daemon, fleet):
    def is_open():
        return any(trace_id in path for path in daemon.open_files())

    daemon = start_daemon("--cache-limit", "1M")
    trace_id = daemon.post("/v1/traces", fleet.trace(1, [0]), keep=False).ok().json["trace_id"]
    assert is_open()
    for number in range(5):
        send(daemon, fleet.binary(number, MIB), keep=False).ok()
    wait_until(lambda: trace_id not in stored_files(daemon.state), "it to be evicted")
    wait_until(lambda: not is_open(), "it to be closed")


@pytest.mark.parametrize("junk", [random.Random(1).randbytes(5000), bytes(5000),
                                  "no frames\n".encode("utf-16-le") * 50],
                         ids=["random", "zeros", "utf-16"])
def test_what_is_not_text_is_not_stored_as_a_log(shared_daemon, junk):
    assert "not text" in shared_daemon.post("/v1/traces", junk).problem(422, "bad_trace")["detail"]
    shared_daemon.post("/v1/traces", junk, kind="crashlog", keep=False).ok()
    with_frame = junk * 2 + b"\n    #0 0x55f1c8  (/opt/demo+0x11c8)\n"
    assert shared_daemon.post("/v1/traces", with_frame, keep=False).ok().json["kind"] == "crashlog"


def test_a_full_disk_refuses_uploads_and_nothing_else(fleet):
    with SmallDisk(16 * MIB, "--data-limit", "1T", "--total-data-limit", "1T") as daemon:
        for number in range(3):
            send(daemon, fleet.binary(number, MIB), index=True).ok()
        send(daemon, fleet.binary(3, 14 * MIB)).problem(507, "no_space")
        for restarts in False, True:
            daemon.fill()
            if restarts:
                daemon.restart()
            send(daemon, fleet.binary(3)).problem(507, "no_space")
            assert "full" in daemon.get("/healthz").problem(507, "no_space")["detail"]
            assert fleet.ask(daemon, 0) == "ok"
            assert len(daemon.get("/v1/binaries").ok().json["binaries"]) == 3 - restarts
            daemon.delete(f"/v1/binaries/{fleet.build_id(1 + restarts)}").ok()
            (daemon.disk / "filler").unlink()
            wait_until((daemon.disk / "reserve").exists, "the reserve to be set aside again")
            daemon.get("/healthz").ok()
        send(daemon, fleet.binary(3, 3 * MIB)).ok()
        assert fleet.ask(daemon, 3) == "ok"


def test_on_a_small_disk_the_cache_makes_way(fleet):
    with SmallDisk(8 * MIB, "--cache-limit", "1T") as daemon:
        for number in range(20):
            send(daemon, fleet.binary(number, MIB // 2), keep=False).ok()
        send(daemon, fleet.binary(20, 2 * MIB)).ok()
        assert [fleet.ask(daemon, number) for number in (0, 19, 20)] == ["missing", "ok", "ok"]
