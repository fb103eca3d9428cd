"""How the daemon bears an indexer that is slow, hangs or dies."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.daemon import wait_until
from harness.programs import BUILD
from harness.tiny import ask, build_tiny


@pytest.fixture
def tiny(tmp_path):
    return build_tiny(tmp_path / "app")


@pytest.fixture
def start_with_prelude(start_daemon, tmp_path):
    """Starts a daemon whose indexer runs shell code before it indexes, while `trouble` exists."""
    def start(prelude, *flags):
        shutil.copy(BUILD / "tracesymd", tmp_path)
        (tmp_path / "trouble").touch()
        wrapper = tmp_path / "tracesym-indexer"
        wrapper.write_text(f"#!/bin/sh\ncd '{tmp_path}'\n"
                           f'if [ "$1" = index ] && [ -e trouble ]; then {prelude}; fi\n'
                           f"exec '{BUILD}/tracesym-indexer' \"$1\"\n")
        wrapper.chmod(0o755)
        return start_daemon(*flags, bindir=tmp_path)
    return start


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
    daemon = start_with_prelude(prelude, "--index-timeout", "2s")
    assert words in daemon.post("/v1/binaries", tiny.full).problem(422, "indexer_failed")["detail"]
    (tmp_path / "trouble").unlink()
    assert ask(daemon, daemon.upload(tiny.full)["digest"], tiny.local) == ("helper", 1)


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
