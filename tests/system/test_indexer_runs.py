"""How the daemon bears an indexer that is slow, hangs or dies."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.access import caller, token_flags
from harness.daemon import wait_until
from harness.store import stored_files
from harness.tiny import ask, build_tiny
from harness.toolchain import run


def test_a_crash_fails_one_upload_and_is_remembered(start_with_prelude, tiny, tmp_path):
    daemon = start_with_prelude("kill -SEGV $$")
    assert "crashed" in daemon.post("/v1/binaries", tiny.full).problem(
        422, "indexer_failed")["detail"]
    assert daemon.status()["binaries"] == 0
    (tmp_path / "trouble").unlink()
    daemon.restart()
    daemon.post("/v1/binaries", tiny.full).problem(422, "indexer_failed")
    other = build_tiny(tmp_path / "other", value=2)
    assert ask(daemon, daemon.upload(other.full)["digest"], other.local) == ("helper", 1)


@pytest.mark.parametrize("prelude, words", [
    ("exec sleep 60", "timed out"), ("kill -KILL $$", "killed"), ("echo junk; exit", "incomplete")])
def test_other_failures_are_tried_again(start_with_prelude, tiny, tmp_path, prelude, words):
    daemon = start_with_prelude(prelude, "--index-timeout", "2s" if words == "timed out" else "1h")
    assert words in daemon.post("/v1/binaries", tiny.full).problem(422, "indexer_failed")["detail"]
    (tmp_path / "trouble").unlink()
    wait_until(lambda: daemon.post("/v1/binaries", tiny.full).status == 200, "a run in time")
    assert ask(daemon, tiny.build_id, tiny.local) == ("helper", 1)


def test_requests_share_one_run_and_need_not_wait_for_it(start_with_prelude, tiny, tmp_path):
    daemon = start_with_prelude("while [ -e trouble ]; do sleep 0.02; done")
    reply = daemon.post("/v1/binaries", tiny.full, wait=0)
    assert (reply.status, reply.json["status"]) == (202, "pending")
    module = {"build_id": tiny.build_id, "addresses": [hex(tiny.local)]}
    replied = daemon.post("/v1/lookup", json={"modules": [module], "wait": 0.01}).json
    assert replied["modules"][0]["status"] == "pending"
    reply = daemon.post("/v1/symbolize", "0x1 (app)", build_id=tiny.build_id, wait=0)
    reply.problem(503, "pending")
    assert reply.headers["Retry-After"]

    with ThreadPoolExecutor() as pool:
        answers = [pool.submit(ask, daemon, tiny.build_id, tiny.local) for _ in range(4)]
        (tmp_path / "trouble").unlink()
    assert [answer.result() for answer in answers] == [("helper", 1)] * 4
    assert daemon.status()["indexer"]["runs"] == 1


def test_a_caller_who_polls_learns_of_a_failure(start_with_prelude, tiny):
    daemon = start_with_prelude("sleep 0.1; kill -KILL $$")
    daemon.upload(tiny.full, index=False)

    def poll():
        return daemon.post("/v1/lookup", "0x1", build_id=tiny.build_id, format="text", wait=0)

    wait_until(lambda: poll().json["code"] == "indexer_failed", "the failure")
    assert daemon.status()["indexer"]["runs"] == 1


def test_a_stop_ends_an_indexer_that_nobody_waits_for(start_with_prelude, tiny, tmp_path):
    daemon = start_with_prelude("touch started; exec sleep 600")
    daemon.upload(tiny.full, wait=0)
    wait_until((tmp_path / "started").exists, "the indexer to start")
    (tmp_path / "trouble").unlink()
    daemon.restart()
    assert ask(daemon, tiny.build_id, tiny.local) == ("helper", 1)


def test_the_indexer_inherits_nothing_and_yields_the_processor(start_with_prelude, tiny, tmp_path):
    daemon = start_with_prelude("echo $$ >new; mv new pid; exec sleep 600",
                                env={"AWS_SECRET_ACCESS_KEY": "hunter2"})
    daemon.upload(tiny.full, wait=0)
    wait_until((tmp_path / "pid").exists, "the indexer to start")
    pid = int((tmp_path / "pid").read_text())
    niceness = min(os.getpriority(os.PRIO_PROCESS, daemon.pid) + 10, 19)
    wait_until(lambda: os.getpriority(os.PRIO_PROCESS, pid) == niceness, "its priority to drop")
    wait_until(lambda: sorted(os.listdir(f"/proc/{pid}/fd")) == ["0", "1", "2"], "three files")
    assert b"hunter2" not in Path(f"/proc/{pid}/environ").read_bytes()
    limits = Path(f"/proc/{pid}/limits")
    wait_until(lambda: re.search(r"Max open files +32 +32 ", limits.read_text()), "its limits")


def test_one_callers_backlog_neither_blocks_nor_shuts_out_another(start_with_prelude, tmp_path):
    daemon = start_with_prelude("touch started.$$; while [ -e gate ]; do sleep 0.02; done",
                                "--max-indexers", "3", "--max-index-queue", "4",
                                *token_flags(tmp_path))
    alice, bob = caller(daemon, "alice"), caller(daemon, "bob")
    programs = [build_tiny(tmp_path / f"app{value}", value=value) for value in range(5)]
    (tmp_path / "gate").touch()
    for program in programs[:4]:
        assert alice.upload(program.full, wait=0)["status"] == "pending"
    wait_until(lambda: len(list(tmp_path.glob("started.*"))) == 2, "two indexers to hang")
    wait_until(lambda: alice.status()["indexer"] == {"runs": 2, "running": 2, "waiting": 2},
               "the other two to queue")
    refusal = alice.post("/v1/binaries", programs[4].full)
    assert "--max-index-queue" in refusal.problem(503, "unavailable")["detail"]
    assert refusal.headers["Retry-After"]

    (tmp_path / "trouble").unlink()
    # Even a binary that is waiting in her queue is indexed for him at once.
    for program in programs[3:]:
        assert ask(bob, bob.upload(program.full)["digest"], program.local) == ("helper", 1)
    assert alice.status()["indexer"]["runs"] == 4

    (tmp_path / "gate").unlink()
    for program in programs:
        assert ask(alice, program.build_id, program.local) == ("helper", 1)
    assert alice.status()["indexer"]["runs"] == 7  # His two indexes do not serve her.


def test_a_file_that_crashes_the_indexer_gives_up_its_build_id(start_with_prelude, tmp_path):
    daemon = start_with_prelude("kill -SEGV $$")
    bad, good = (build_tiny(tmp_path / name, "-Wl,--build-id=0xabcdef12", name=name, value=value)
                 for value, name in enumerate(["bad", "good"]))
    digest = daemon.upload(bad.full, index=False)["digest"]
    assert daemon.lookup("abcdef12", [bad.local])["status"] == "invalid"
    (tmp_path / "trouble").unlink()
    daemon.upload(good.full)
    assert ask(daemon, "abcdef12", good.local) == ("good", 1)
    assert daemon.lookup(digest, [bad.local])["status"] == "invalid"


def test_a_debug_file_that_crashes_it_leaves_the_program_usable(start_with_prelude, tiny, tmp_path):
    # Of the runs on both files, the program alone and the debug file alone, the second survives.
    daemon = start_with_prelude("echo >>runs; [ $(wc -l <runs) = 2 ] || kill -SEGV $$")
    program = tmp_path / "without-lines"
    run("objcopy", "--strip-debug", tiny.full, program)
    (tmp_path / "trouble").unlink()
    daemon.upload(program)
    (tmp_path / "trouble").touch()
    daemon.upload(tiny.debug(), index=False)
    assert ask(daemon, tiny.build_id, tiny.local) == ("helper", None)
    (tmp_path / "trouble").unlink()
    daemon.upload(tiny.full)
    assert ask(daemon, tiny.build_id, tiny.local) == ("helper", 1)


def test_the_output_counts_as_cache_and_the_input_is_not_evicted(start_with_prelude, tiny,
                                                                 tmp_path):
    daemon = start_with_prelude("head -c 5000000 /dev/zero >/proc/self/fd/1;"
                                "while [ -e trouble ]; do sleep 0.02; done", "--cache-limit", "1M")
    reply = daemon.post("/v1/binaries", tiny.full, keep=False, wait=0)
    wait_until(lambda: daemon.status()["cache"]["bytes"] > 5_000_000, "the output to be counted")
    for number in range(6):
        daemon.post("/v1/traces", f"{number:#x} (app)\n", keep=False).ok()
    assert reply.json["digest"] in stored_files(daemon.state)
    (tmp_path / "trouble").unlink()
    wait_until(lambda: daemon.status()["cache"]["bytes"] < 1 << 20, "its room to come back")
