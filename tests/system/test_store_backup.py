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
    assert "started anew" in fail(daemon.state, "--backup", backup, "--prune")
    assert stored_files(backup) == {older}

    cut_short = tmp_path / "cut short"
    shutil.copytree(backup / "files", cut_short / "files")
    assert "files: 1, of which new: 0" in succeed(cut_short, "--restore", backup)

    daemon.stop()
    succeed(daemon.state, "--repair", backup)
    daemon.start()
    assert [fleet.ask(daemon, number) for number in (1, 3)] == ["ok", "ok"]
    assert "files: 2, of which new: 1" in succeed(daemon.state, "--backup", backup)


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


@pytest.mark.parametrize("size", [0, 40000])
def test_a_command_that_meets_a_damaged_catalog_names_the_remedy(daemon, fleet, tmp_path, size):
    sound, damaged, digest = tmp_path / "sound", tmp_path / "damaged", store(daemon, fleet, 1)
    daemon.stop()
    for backup in sound, damaged:
        succeed(daemon.state, "--backup", backup)
    os.truncate(damaged / "catalog.db", size)
    assert "give another backup" in fail(daemon.state, "--repair", damaged)
    assert "give another backup" in fail(tmp_path / "new", "--restore", damaged)
    os.truncate(daemon.state / "catalog.db", size)
    for flag in "--backup", "--repair":
        assert "away, and use --restore" in fail(daemon.state, flag, sound)
    assert stored_files(sound) == {digest}
    assert_sound(sound)


def lose(daemon, fleet, number, how):
    """And have the daemon notice."""
    how(daemon.state / "files" / digest_of(fleet.binary(number)))
    assert fleet.ask(daemon, number) == "missing"


@pytest.mark.parametrize("how", [rot, os.unlink])
@pytest.mark.parametrize("running", [True, False])
def test_a_backup_keeps_a_lost_file_and_repairs_the_store(daemon, fleet, tmp_path, how, running):
    lost, deleted, unnoticed = (store(daemon, fleet, n, name=f"app{n}") for n in range(3))
    succeed(daemon.state, "--backup", tmp_path)
    lose(daemon, fleet, 0, how)
    daemon.delete(f"/v1/binaries/{deleted}").ok()
    newer = store(daemon, fleet, 3)
    for _ in range(2):
        assert f"has lost {lost}" in fail(daemon.state, "--backup", tmp_path)
        assert stored_files(tmp_path) == {lost, unnoticed, newer}
    assert_sound(tmp_path)
    assert "binary app0 of uid:" in fail(daemon.state, "--check")

    rot(daemon.state / "files" / unnoticed)
    if not running:
        daemon.stop()
    assert "files put back: 2" in succeed(daemon.state, "--repair", tmp_path)
    if running:
        daemon.wait_for_log(f"{lost} is back")
    else:
        daemon.start()
    assert [fleet.ask(daemon, n) for n in range(4)] == ["ok", "missing", "ok", "ok"]
    assert daemon.get(f"/v1/binaries/{lost}").json["name"] == "app0"
    assert daemon.status()["lost_files"] == 0
    assert_sound(daemon.state)
    succeed(daemon.state, "--backup", tmp_path)


def test_a_lost_file_that_is_deleted_leaves_the_backup(daemon, fleet, tmp_path):
    lost, other = (store(daemon, fleet, number) for number in range(2))
    succeed(daemon.state, "--backup", tmp_path)
    lose(daemon, fleet, 0, rot)
    daemon.delete(f"/v1/binaries/{fleet.build_id(0)}").ok()
    assert daemon.status()["lost_files"] == 0
    assert "dropped: 1" in succeed(daemon.state, "--backup", tmp_path)
    assert stored_files(tmp_path) == {other}


def test_an_emptied_store_does_not_empty_its_backup(daemon, fleet, tmp_path):
    digest = store(daemon, fleet, 1)
    succeed(daemon.state, "--backup", tmp_path)
    daemon.stop()
    shutil.rmtree(daemon.state / "files")
    daemon.start()
    assert "--repair" in fail(daemon.state, "--backup", tmp_path)
    daemon.delete(f"/v1/binaries/{digest}").ok()
    assert "holds no data" in fail(daemon.state, "--backup", tmp_path)
    assert stored_files(tmp_path) == {digest}
    assert "files: 1" in succeed(tmp_path, "--check")
    assert "needs --backup" in fail(daemon.state, "--check", "--prune")
    succeed(daemon.state, "--backup", tmp_path, "--prune")
    assert not stored_files(tmp_path)


def test_a_store_that_went_back_in_time_costs_the_newer_backup_nothing(daemon, fleet, tmp_path):
    older, newer = tmp_path / "older", tmp_path / "newer"
    first, again = store(daemon, fleet, 1), store(daemon, fleet, 2)
    daemon.delete(f"/v1/binaries/{again}").ok()
    succeed(daemon.state, "--backup", older)
    store(daemon, fleet, 2)
    succeed(daemon.state, "--backup", newer)
    daemon.stop()
    shutil.rmtree(daemon.state)
    succeed(daemon.state, "--restore", older)
    daemon.start()
    latest = store(daemon, fleet, 3)
    store(daemon, fleet, 2, keep=False)
    for _ in range(2):
        assert f"has lost {again}" in fail(daemon.state, "--backup", newer)
        assert stored_files(newer) == {first, again, latest}
    assert "stop the daemon" in fail(daemon.state, "--repair", newer)
    daemon.stop()
    assert "added to the catalog: 1" in succeed(daemon.state, "--repair", newer)
    daemon.start()
    assert daemon.get(f"/v1/binaries/{fleet.build_id(2)}").ok().json["keep"]
    assert_sound(daemon.state)
    succeed(daemon.state, "--backup", newer)


def test_a_file_that_one_backup_lacks_comes_from_another(daemon, fleet, tmp_path):
    digest = store(daemon, fleet, 1)
    for name in "bad", "good":
        succeed(daemon.state, "--backup", tmp_path / name)
    rot(tmp_path / "bad" / "files" / digest)
    daemon.stop()
    shutil.rmtree(daemon.state)
    assert digest in fail(daemon.state, "--restore", tmp_path / "bad")
    assert "no sound copy" in fail(daemon.state, "--repair", tmp_path / "bad")
    assert not stored_files(daemon.state)
    succeed(daemon.state, "--repair", tmp_path / "good")
    daemon.start()
    assert fleet.ask(daemon, 1) == "ok"
