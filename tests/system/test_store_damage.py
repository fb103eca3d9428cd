"""What is synced before a reply, and what the daemon does about damage and leftovers."""

import os
import re
import signal

import pytest

from harness.daemon import Daemon, wait_until
from harness.store import Fleet, digest_of, execute, stored_files


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    return Fleet(tmp_path_factory.mktemp("fleet"), functions=3000)


def store(daemon, fleet, number, **options):
    return daemon.post("/v1/binaries", fleet.binary(number), **options).ok().json["digest"]


class Traced(Daemon):
    def __init__(self, calls):
        # LeakSanitizer cannot work in a process that is traced.
        super().__init__(env={"ASAN_OPTIONS": "detect_leaks=0"})
        self.calls = calls

    def command(self):
        return ["strace", "-ff", "-y", "-o", self.calls, "-e",
                "trace=fsync,fdatasync,/^rename,/^send,writev", *super().command()]

    def stop(self):
        os.kill(self.status()["pid"], signal.SIGTERM)
        assert self.wait() == 0


def test_file_folder_and_catalog_are_synced_in_turn_before_the_reply(fleet, tmp_path):
    with Traced(tmp_path / "calls") as daemon:
        store(daemon, fleet, 1, index=False)
        daemon.post("/v1/traces", fleet.trace(1, [0])).ok()
        daemon.delete(f"/v1/binaries/{fleet.build_id(1)}").ok()
    steps = {r"fsync\(\d+<.*/tmp/\d+>\) += 0": "file", r"rename.*/files>.* = 0": "rename",
             r"fsync\(\d+<.*/files>\) += 0": "folder",
             r"sync\(\d+<.*/catalog.db-wal>\) += 0": "catalog", r"HTTP/1.1 20": "reply"}
    threads = [" ".join(step for line in path.read_text().splitlines()
                        for pattern, step in steps.items() if re.search(pattern, line))
               for path in tmp_path.iterdir()]
    # A log that starts anew is synced twice.
    requests = [steps.replace("catalog catalog", "catalog") for steps in threads
                if steps.endswith(" reply")]
    assert sorted(requests) == ["catalog reply"] + ["file rename folder catalog reply"] * 2


def test_a_block_found_damaged_amid_a_request_fails_none(daemon, fleet):
    functions = list(range(0, 3000, 50))
    trace = daemon.post("/v1/traces", fleet.trace(1, functions)).ok().json["trace_id"]
    store(daemon, fleet, 1)
    cache = daemon.state / "cache.db"
    numbers = [number for number, in execute(cache, "SELECT number FROM index_blocks")]
    assert len(numbers) > 2
    daemon.stop()

    def symbolize():
        reply = daemon.post("/v1/symbolize", json={"traces": [trace], "lines": False},
                            format="text")
        return reply.ok().text == fleet.symbolized(1, functions)

    def look_up():
        reply = daemon.post("/v1/lookup", json=fleet.query(1, functions), validate=False)
        return fleet.status_of(reply.ok().json, 1, functions) == "ok"

    for request in symbolize, look_up:
        repairs = daemon.log.count("of a stored index is damaged")
        for number in numbers:
            execute(cache, "DELETE FROM results")
            execute(cache, f"UPDATE index_blocks SET bytes = substr(bytes, 2) "
                           f"WHERE number = {number}")
            daemon.start()
            assert request()
            daemon.stop()
        assert daemon.log.count("of a stored index is damaged") >= repairs + 2


def test_a_damaged_result_is_made_anew(daemon, fleet):
    functions = list(range(3000))
    store(daemon, fleet, 1)

    def symbolize():
        reply = daemon.post("/v1/symbolize", fleet.trace(1, functions * 20), format="folded")
        assert sorted(reply.ok().text.splitlines()) == sorted(f"{fleet.name(1, function)} 20"
                                                              for function in functions)
        return daemon.status()["results"]

    wait_until(lambda: symbolize()["stored"], "a stored result")
    daemon.stop()
    execute(daemon.state / "cache.db", "UPDATE results SET bytes = "
            "CAST(substr(bytes, 1, 200) || 'rot' || substr(bytes, 204) AS BLOB)")
    daemon.start()
    assert symbolize()["hits"] == 0
    wait_until(lambda: symbolize()["hits"], "a sound result")


def overwrite(path):
    with open(path, "r+b") as file:
        file.write(b"junk" * (path.stat().st_size // 4))


@pytest.mark.parametrize("lose", [os.unlink, overwrite, lambda path: os.truncate(path, 0)])
def test_the_cache_can_be_lost_under_a_running_daemon(daemon, fleet, lose):
    for number in range(2):
        store(daemon, fleet, number)
    daemon.restart()
    # Loaded in part: the rest must not come from whichever index is made next.
    daemon.lookup(fleet.build_id(0), [0])
    lose(daemon.state / "cache.db")
    store(daemon, fleet, 2)
    assert [fleet.ask(daemon, number) for number in (1, 0, 2)] == ["ok"] * 3
    daemon.wait_for_log("empty cache")
    daemon.status()


@pytest.mark.parametrize("restarts", [False, True])
def test_rotten_bytes_give_no_names(daemon, fleet, restarts):
    path = daemon.state / "files" / store(daemon, fleet, 1, index=False)
    before = path.stat()
    path.write_bytes(fleet.binary(1).replace(b"_f0\0", b"_g0\0"))
    if restarts:
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        daemon.restart()
    assert fleet.ask(daemon, 1) == "missing"
    daemon.wait_for_log(f"{path.name} is damaged")
    store(daemon, fleet, 1, keep=False)
    assert fleet.ask(daemon, 1) == "ok"


def test_orphans_are_swept(daemon, fleet):
    digest = store(daemon, fleet, 1, index=False)
    daemon.kill()
    (daemon.state / "files" / digest_of(b"orphan")).write_bytes(b"orphan")
    daemon.start()
    wait_until(lambda: stored_files(daemon.state) == {digest}, "the sweep")


def test_files_outlive_a_lost_catalog(daemon, fleet):
    digest = store(daemon, fleet, 1, index=False)
    daemon.stop()
    (daemon.state / "catalog.db").unlink()
    daemon.start()
    (saved,) = daemon.state.glob(f"unclaimed-*/{digest}")
    assert saved.read_bytes() == fleet.binary(1)
    daemon.wait_for_log(str(saved.parent))
