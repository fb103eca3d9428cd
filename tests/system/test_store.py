"""What the state folder keeps, refuses, evicts and mends."""

import os
import sqlite3
import subprocess
from contextlib import closing

import pytest

from harness.daemon import wait_until
from harness.tiny import ask, build_tiny


def execute(database, sql):
    with closing(sqlite3.connect(database, isolation_level=None)) as connection:
        return connection.execute(sql).fetchall()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["catalog.db", "cache.db"])
def test_a_newer_store_is_refused_untouched(daemon, tiny, name):
    daemon.upload(tiny.full)
    daemon.stop()
    assert execute(daemon.state / name, "PRAGMA journal_mode") == [("wal",)]
    execute(daemon.state / name, "PRAGMA user_version = 999")
    (daemon.state / "tmp" / "left-over").touch()
    before = contents(daemon.state)
    done = subprocess.run(daemon.command(), capture_output=True, text=True)
    assert done.returncode == 1 and "newer" in done.stderr
    assert contents(daemon.state) == before


def test_a_second_daemon_is_refused(daemon):
    done = subprocess.run(daemon.command(), capture_output=True, text=True)
    assert done.returncode == 1 and "another tracesymd" in done.stderr
    assert daemon.get("/healthz").status == 200


@pytest.mark.parametrize("lose", [os.unlink, lambda path: os.truncate(path, 40000),
                                  lambda path: path.write_text("junk" * 9999)])
def test_the_cache_can_be_lost(daemon, tiny, lose):
    daemon.upload(tiny.full)
    daemon.stop()
    lose(daemon.state / "cache.db")
    (daemon.state / "tmp" / "left-over").touch()
    daemon.start()
    assert ask(daemon, tiny.build_id, tiny.local) == ("helper", 1)
    assert not (daemon.state / "tmp" / "left-over").exists()


@pytest.mark.parametrize("damage", ["UPDATE index_blocks SET bytes = zeroblob(50)",
                                    "DELETE FROM index_blocks", "UPDATE indexes SET summary = ''"])
def test_a_damaged_index_is_made_anew(daemon, tiny, damage):
    daemon.upload(tiny.full)
    daemon.stop()
    execute(daemon.state / "cache.db", damage)
    daemon.start()
    assert ask(daemon, tiny.build_id, tiny.local) == ("helper", 1)


def test_eviction_takes_cache_and_spares_data(daemon, tiny, tmp_path):
    cached = build_tiny(tmp_path / "cached", value=2)
    promoted = build_tiny(tmp_path / "promoted", value=3)
    daemon.upload(tiny.full)
    assert daemon.upload(tiny.full, keep=False)["keep"]
    assert not daemon.upload(cached.full, keep=False)["keep"]
    daemon.upload(promoted.full, keep=False)
    daemon.upload(promoted.full)
    daemon.stop()
    execute(daemon.state / "catalog.db", "UPDATE files SET used_at = 0")
    execute(daemon.state / "cache.db", "UPDATE indexes SET used_at = 0")

    daemon.restart("--cache-limit", "1")
    wait_until(lambda: daemon.status()["cache"]["bytes"] == 0, "the eviction")
    wait_until(lambda: len(list((daemon.state / "files").iterdir())) == 2, "the file to go")
    assert ask(daemon, cached.build_id, cached.local) == "module_missing"
    for kept in tiny, promoted:
        assert ask(daemon, kept.build_id, kept.local) == ("helper", 1)


def test_a_file_that_has_gone_is_missing_until_it_is_sent_again(daemon, tiny):
    digest = daemon.upload(tiny.full, index=False)["digest"]
    (daemon.state / "files" / digest).unlink()
    assert ask(daemon, digest, tiny.local) == "module_missing"
    daemon.get(f"/v1/binaries/{digest}").problem(404, "missing")
    daemon.upload(tiny.full)
    assert ask(daemon, digest, tiny.local) == ("helper", 1)


def test_indexes_leave_memory_at_its_limit_and_are_not_made_again(start_daemon, tiny):
    daemon = start_daemon("--memory-limit", "1")
    daemon.upload(tiny.full)
    for _ in range(2):
        assert ask(daemon, tiny.build_id, tiny.local) == ("helper", 1)
    wait_until(lambda: daemon.status()["memory"]["bytes"] == 0, "the index to leave memory")
    assert daemon.status()["indexer"]["runs"] == 1
