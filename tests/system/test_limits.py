"""Limits that follow the machine, a disk that is shared out, and jobs larger than the cache."""

import re
from itertools import count

import pytest

from harness.access import caller, token_flags
from harness.daemon import Daemon, wait_until
from harness.disk import MIB, SmallDisk
from harness.store import Fleet, stored_files

UNLIMITED = "--data-limit", "1T", "--total-data-limit", "1T", "--cache-limit", "1T"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    return Fleet(tmp_path_factory.mktemp("fleet"), functions=1000)


def send(server, body, **options):
    return server.post("/v1/binaries", body, validate=False, **{"index": False} | options)


def fill(server, fleet, first, size):
    """Upload data until it is refused. Returns how many files went in, and the refusal."""
    for number in count():
        reply = send(server, fleet.binary(first + number, size))
        if reply.status != 200:
            return number, reply


def limits(daemon):
    daemon.wait_for_log("limits:", times=daemon.log.count("listening on unix"))
    return dict(re.findall(r"(\S+)=(\S+)", re.findall("limits:.*", daemon.log)[-1]))


class Container(Daemon):
    """It finds a limit of memory and of processor time at the top of its cgroups."""

    def command(self):
        return ["prlimit", "--nofile=100:400", "unshare", "-rm", "sh", "-ec",
                "mount -t tmpfs none /sys/fs/cgroup; cd /sys/fs/cgroup;"
                "for c in $(cut -d: -f2 /proc/self/cgroup) .; do mkdir -p $c;"
                "echo 1610612736 >$c/memory.max; echo 50000 100000 >$c/cpu.max; done;"
                'exec "$@"', "sh", *super().command()]


def test_defaults_follow_the_cgroup_and_a_flag_wins(fleet):
    with Container("--body-memory-limit", "1G") as daemon:
        assert limits(daemon).items() >= {
            "memory-limit": "192M", "body-memory-limit": "1G", "index-memory-limit": "1G",
            "max-indexers": "2", "max-jobs": "12", "max-connections": "50"}.items()
        status = daemon.status()
        assert (status["memory"]["limit"], status["connections"]["limit"]) == (192 * MIB, 50)
        send(daemon, fleet.binary(1)).ok()
        assert fleet.ask(daemon, 1) == "ok"


def test_data_past_a_lower_default_stays(fleet, tmp_path):
    with SmallDisk(64 * MIB, *UNLIMITED, *token_flags(tmp_path)) as daemon:
        for number in range(5):
            send(caller(daemon, "farm"), fleet.binary(number, 10 * MIB)).ok()
        daemon.restart(*token_flags(tmp_path))
        assert limits(daemon).items() >= {"cache-limit": "16M", "total-data-limit": "48M"}.items()
        send(caller(daemon, "farm"), fleet.binary(5)).problem(507, "quota_exceeded")
        assert [fleet.ask(daemon, number) for number in range(5)] == ["ok"] * 5


def test_users_past_the_total_do_not_lock_the_farm_out(start_daemon, fleet, tmp_path):
    daemon = start_daemon(*token_flags(tmp_path))
    send(caller(daemon, "alice"), fleet.binary(0, 5 * MIB)).ok()
    daemon.restart("--total-data-limit", "4M", *token_flags(tmp_path))
    assert fill(caller(daemon, "bob"), fleet, 100, MIB)[0] == 0
    assert fill(caller(daemon, "farm"), fleet, 200, MIB)[0] == 2


@pytest.mark.parametrize("flags, code", [((), "quota_exceeded"), (UNLIMITED, "no_space")])
def test_a_full_store_leaves_room_for_the_farm_for_jobs_and_for_others(fleet, tmp_path, flags,
                                                                       code):
    with SmallDisk(32 * MIB, *flags, *token_flags(tmp_path)) as daemon:
        for first, name in (0, "alice"), (100, "bob"), (200, "farm"):
            stored, refusal = fill(caller(daemon, name), fleet, first, MIB)
            refusal.problem(507, code)
            assert stored >= 11 or name == "bob"
        fill(caller(daemon, "farm"), fleet, 300, 0)
        wait_until(lambda: daemon.free() >= 4 * MIB, "the databases' logs to shrink")
        daemon.get("/healthz").ok()
        reply = daemon.post("/v1/symbolize", fleet.trace(200, [1]), format="text", lines=False)
        assert reply.ok().text == fleet.symbolized(200, [1])
        send(daemon, fleet.binary(999, MIB), keep=False).ok()
        assert fleet.ask(daemon, 999) == "ok"


def test_the_cache_makes_way_on_a_disk_that_others_have_mostly_filled(fleet):
    with SmallDisk(64 * MIB) as daemon:
        (daemon.disk / "filler").write_bytes(bytes(52 * MIB))
        for number in range(8):
            send(daemon, fleet.binary(number, 3 * MIB), keep=False).ok()
            assert fleet.ask(daemon, number) == "ok"
            assert daemon.free() >= 2 * MIB


def test_one_file_may_be_larger_than_the_default_cache(fleet):
    with SmallDisk(200 * MIB) as daemon:
        send(daemon, fleet.binary(1, 130 * MIB), keep=False).ok()
        assert fleet.ask(daemon, 1) == "ok"


def trace_of_modules(folder, fleet, count, size):
    for number in range(count):
        (folder / f"lib{number}.so").write_bytes(fleet.binary(number, size))
    trace = folder / "trace"
    trace.write_text("".join(f"{fleet.addresses[0]:#x} ({folder}/lib{number}.so)\n"
                             for number in range(count)))
    return trace


@pytest.mark.parametrize("size", [MIB, 9 * MIB], ids=["held when it fails", "held from the start"])
def test_a_job_may_be_larger_than_the_cache(start_daemon, make_client, fleet, tmp_path, size):
    daemon = start_daemon("--cache-limit", "2M")
    trace = trace_of_modules(tmp_path, fleet, 8, size)
    names = make_client(daemon.address).run("symbolize", trace).stdout
    assert re.findall(r"p\w+_f0", names) == [fleet.name(number, 0) for number in range(8)]
    daemon.wait_for_log("method=DELETE path=/v1/holds/")
    assert size == MIB or daemon.log.count("method=POST path=/v1/binaries ") == 8
    wait_until(lambda: len(stored_files(daemon.state)) <= 4, "the cache to shrink again")


def test_a_job_larger_than_the_disk_is_told_so(make_client, fleet, tmp_path):
    trace = trace_of_modules(tmp_path, fleet, 8, 9 * MIB)
    with SmallDisk(32 * MIB) as daemon:
        result = make_client(daemon.address).run("symbolize", trace, status=1)
        assert "disk of the state folder is full" in result.stderr
        assert daemon.log.count("method=POST path=/v1/binaries status=200") <= 3


def test_a_hold_does_not_keep_the_disk_from_others(fleet, tmp_path):
    with SmallDisk(32 * MIB, *token_flags(tmp_path)) as daemon:
        alice = caller(daemon, "alice")
        hold = alice.post("/v1/holds").ok().json["id"]
        replies = [send(alice, fleet.binary(number, 4 * MIB), keep=False) for number in range(8)]
        assert [reply.status for reply in replies[:6] + replies[-1:]] == [200] * 6 + [507]
        send(caller(daemon, "farm"), fleet.binary(9, 12 * MIB)).ok()
        alice.delete(f"/v1/holds/{hold}").ok()
