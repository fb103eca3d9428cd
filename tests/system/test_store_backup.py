"""Backup, restore and the integrity check."""

import fcntl
import itertools
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.daemon import wait_until
from harness.store import Fleet, assert_sound, digest_of, execute, maintain, stored_files


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    return Fleet(tmp_path_factory.mktemp("fleet"))


def store(daemon, fleet, number, **options):
    options = {"index": False, "validate": False} | options
    return daemon.post("/v1/binaries", fleet.binary(number), **options).ok().json["digest"]


def succeed(folder, *flags):
    done = maintain(folder, *flags)
    assert done.returncode == 0, done
    return done.stdout


def fail(folder, *flags):
    done = maintain(folder, *flags)
    assert done.returncode, done
    return done.stdout + done.stderr


def rot(path):
    path.write_bytes(path.read_bytes()[:-1] + b"!")


def test_a_restored_backup_has_the_data_and_no_cache(daemon, fleet, tmp_path):
    backup = tmp_path / "a b?c%d"
    first, second = store(daemon, fleet, 1, name="one"), store(daemon, fleet, 2, index=True)
    store(daemon, fleet, 3, keep=False)
    trace = daemon.post("/v1/traces", fleet.trace(1, [0])).ok().json["trace_id"]
    assert "files: 3, of which new: 3" in succeed(daemon.state, "--backup", backup)
    daemon.delete(f"/v1/binaries/{second}").ok()
    fourth = store(daemon, fleet, 4)
    rot(backup / "files" / first)
    assert "files: 3, of which new: 2" in succeed(daemon.state, "--backup", backup)
    assert stored_files(backup) == {first, fourth, trace}
    assert_sound(backup)
    assert sorted(os.listdir(backup)) == ["catalog.db", "files", "tracesym-backup"]

    assert "another tracesymd" in fail(daemon.state, "--restore", backup)
    daemon.stop()
    assert "holds data" in fail(daemon.state, "--restore", backup)
    shutil.rmtree(daemon.state)
    succeed(daemon.state, "--restore", backup)
    daemon.start()
    assert [fleet.ask(daemon, n) for n in (1, 2, 3, 4)] == ["ok", "missing", "missing", "ok"]
    assert daemon.get(f"/v1/binaries/{first}").json["name"] == "one"
    daemon.get(f"/v1/traces/{trace}").ok()
    assert_sound(daemon.state)
    assert "of which new: 0" in succeed(daemon.state, "--backup", backup)


def test_a_lost_catalog_costs_neither_the_backup_nor_newer_files(daemon, fleet, tmp_path):
    backup, older = tmp_path / "backup", store(daemon, fleet, 1)
    succeed(daemon.state, "--backup", backup)
    newer = store(daemon, fleet, 2)
    daemon.stop()
    (daemon.state / "catalog.db").unlink()
    assert "holds data" in fail(daemon.state, "--restore", backup)
    assert stored_files(daemon.state) == {older, newer}

    daemon.start()
    store(daemon, fleet, 3)
    assert "started anew" in fail(daemon.state, "--backup", backup)
    assert stored_files(backup) == {older}

    cut_short = tmp_path / "cut short"
    shutil.copytree(backup / "files", cut_short / "files")
    assert "files: 1, of which new: 0" in succeed(cut_short, "--restore", backup)


def test_a_backup_is_of_one_moment(daemon, fleet, tmp_path):
    """Each upload is followed by the deletion of the oldest, so there are always 8 or 9."""
    for number in range(8):
        store(daemon, fleet, number)
    stop, numbers = threading.Event(), itertools.count(8)

    def churn():
        while not stop.is_set():
            number = next(numbers)
            store(daemon, fleet, number)
            daemon.delete(f"/v1/binaries/{fleet.build_id(number - 8)}").ok()

    with ThreadPoolExecutor(1) as pool:
        churning = pool.submit(churn)
        try:
            for _ in range(5):
                succeed(daemon.state, "--backup", tmp_path)
                assert_sound(daemon.state)
                ids = [row[0] for row in execute(tmp_path / "catalog.db",
                                                 "SELECT build_id FROM files ORDER BY id")]
                held = range(int(ids[0][8:16], 16), 1 << 32)[:len(ids)]
                assert len(ids) in (8, 9) and ids == [fleet.build_id(n) for n in held]
                assert stored_files(tmp_path) == {digest_of(fleet.binary(n)) for n in held}
        finally:
            stop.set()
    churning.result()


def test_a_file_deleted_during_a_backup_goes_after_it(daemon, fleet):
    digest = store(daemon, fleet, 1)
    folder = os.open(daemon.state / "files", os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_SH)
    daemon.delete(f"/v1/binaries/{digest}").ok()
    assert stored_files(daemon.state) == {digest} and fleet.ask(daemon, 1) == "missing"
    os.close(folder)
    wait_until(lambda: not stored_files(daemon.state), "the sweep")


def test_a_backup_takes_no_folder_that_has_another_use(daemon, fleet, tmp_path):
    digest = store(daemon, fleet, 1)
    (tmp_path / "letter").touch()
    assert "is no backup" in fail(daemon.state, "--backup", tmp_path)
    assert "no state folder" in fail(tmp_path, "--check")
    assert "no state folder" in fail(tmp_path / "new", "--restore", tmp_path)
    assert "only one" in fail(daemon.state, "--check", "--backup", tmp_path)
    assert os.listdir(tmp_path) == ["letter"]
    daemon.stop()
    assert "is no backup" in fail(daemon.state, "--backup", daemon.state)
    assert stored_files(daemon.state) == {digest}


def test_damaged_files_are_named_and_not_copied(daemon, fleet, tmp_path):
    rotten, gone, sound = (store(daemon, fleet, number) for number in range(3))
    rot(daemon.state / "files" / rotten)
    (daemon.state / "files" / gone).unlink()
    for flags in ["--check"], ["--backup", tmp_path]:
        report = fail(daemon.state, *flags)
        assert f"{rotten} does not have its digest" in report and f"{gone} is gone" in report
        assert sound not in report
    assert stored_files(tmp_path) == {sound}
    assert_sound(tmp_path)
    for number in range(2):
        store(daemon, fleet, number)
    assert_sound(daemon.state)


@pytest.mark.parametrize("name, damage, words", [
    ("cache.db", "UPDATE index_blocks SET bytes = zeroblob(50)", "delete cache.db"),
    ("catalog.db", "UPDATE spaces SET data_bytes = 1", "restore a backup"),
    ("catalog.db", "UPDATE file_keys SET file = 99", "restore a backup"),
    ("catalog.db", None, "restore a backup")])
def test_the_check_finds_a_damaged_database(daemon, fleet, name, damage, words):
    store(daemon, fleet, 1, index=True)
    daemon.stop()
    if damage:
        execute(daemon.state / name, damage)
    else:
        os.truncate(daemon.state / name, 40000)
    assert words in fail(daemon.state, "--check")
