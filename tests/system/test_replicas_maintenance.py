"""What an administrator does to replicas: check, back up, restore and migrate."""

import re
import subprocess
from zipfile import ZipFile

import pytest

from cases.release import ARCHIVES, fill_bucket
from harness.access import caller, token_flags
from harness.programs import clean_environment
from harness.replicas import PREFIX, trace, within
from harness.s3 import Gate, failing
from harness.shop import build_shop, digest
from harness.store import Fleet, execute, maintain
from harness.tiny import ask, build_tiny

ROWS = "SELECT digest, space, type, size, since, kept_at FROM files"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    return Fleet(tmp_path_factory.mktemp("fleet"))


@pytest.fixture
def old_bucket(farm, tmp_path):
    """The farm's bucket, as release 0.1.0 left it. Gives the rows that its names stand for."""
    with ZipFile(ARCHIVES / "0.1.0.zip") as archive:
        archive.extractall(tmp_path / "released")
    fill_bucket(farm, tmp_path / "released/bucket")
    records = [name.rpartition("/")[2].split(".") for name in farm.s3.names(r"\.record\.")]
    assert len(records) == 4
    return sorted((file, space, kind, int(size), int(time), int(time))
                  for file, _, space, kind, _, time, _, size, _ in records)


def check(farm):
    done = farm.maintain("--check")
    return done.returncode, done.stdout + done.stderr


def kill_migration_at(farm, state, pattern):
    """Kill it once the bucket has served such a request."""
    gate = Gate()
    farm.s3.inject(pattern, gate.after)
    with subprocess.Popen(farm.command(state, *farm.flags(), "--migrate"),
                          env=clean_environment() | farm.environment) as process:
        try:
            gate.wait()
        finally:
            process.kill()
    gate.open()


def test_the_check_compares_the_catalog_with_the_bucket_and_changes_neither(farm):
    farm.s3.page_size = 2
    replica = farm.replica()
    ids = [replica.post("/v1/traces", trace(number), name=f"run{number}").ok().json["trace_id"]
           for number in range(5)]
    for foreign in "\x01<", "a b+c%41":
        farm.s3.put(f"{PREFIX}/files/{foreign}", b"")
    status, report = check(farm)
    assert status == 0 and "is sound; files: 5, objects that no row names: 2" in report
    assert "\x01" not in report and farm.s3.refusals == []

    del farm.s3.objects[farm.s3.names(ids[1])[0]]
    farm.s3.put(farm.s3.names(ids[3])[0], b"short")
    objects = dict(farm.s3.objects)
    status, report = check(farm)
    assert status == 1 and "is sound" not in report
    assert sorted(re.findall(r"trace (run\d) of uid:\d+: the bucket lacks (sha256-\w+)",
                             report)) == [("run1", ids[1]), ("run3", ids[3])]
    assert farm.s3.objects == objects and replica.status()["lost_files"] == 0
    assert not farm.s3.seen(r"^GET .*/files/")


def test_the_check_adds_the_quotas_up(farm):
    farm.replica().post("/v1/traces", trace(1)).ok()
    farm.database.execute("UPDATE spaces SET data_bytes = data_bytes + 1")
    assert check(farm)[0] == 1


def test_the_check_blames_no_change_that_happens_meanwhile(farm):
    replica, gate = farm.replica(), Gate()
    gone = replica.post("/v1/traces", trace(1)).ok().json["trace_id"]
    farm.s3.inject("^LIST .*/files/$", gate)
    with subprocess.Popen(farm.command(replica.state, *farm.flags(), "--check"),
                          env=clean_environment() | farm.environment) as process:
        gate.wait()
        replica.delete(f"/v1/traces/{gone}").ok()
        replica.post("/v1/traces", trace(2)).ok()
        within(60, lambda: gone not in farm.copies())
        gate.open()
    assert process.returncode == 0


def test_backup_and_restore_as_the_manual_says(farm, fleet):
    replica = farm.replica("--data-limit", "1M")

    def upload(number):
        replica.post("/v1/binaries", fleet.binary(number)).ok()

    def answers(server):
        return [fleet.ask(server, number) for number in (1, 2, 3, 4)]
    upload(1)
    upload(2)
    dump = farm.database.dump()
    upload(3)
    objects = dict(farm.s3.objects)
    upload(4)
    replica.delete(f"/v1/binaries/{fleet.build_id(2)}").ok()
    assert answers(replica) == ["ok", "missing", "ok", "ok"]

    replica.stop()
    farm.database.restore(dump)
    farm.s3.objects = {}
    for name, body in objects.items():
        farm.s3.put(name, body)
    status, report = check(farm)
    assert status == 0 and "files: 2, objects that no row names: 2" in report
    # The log of changes grows past the place at which the old replica left it.
    new = farm.replica()
    for number in range(8):
        new.post("/v1/traces", trace(number)).ok()
    replica.start()
    assert answers(replica) == answers(new) == ["ok", "ok", "missing", "missing"]
    assert new.status()["quota"]["limit"] == 1 << 20
    upload(4)
    assert fleet.ask(new, 4) == "ok"


@pytest.mark.parametrize("flag", ["--backup", "--repair"])
def test_a_replicas_folder_has_no_backup(farm, daemon, tmp_path, flag):
    assert maintain(daemon.state, "--backup", tmp_path / "backup").returncode == 0
    replica = farm.replica()
    replica.stop()
    done = maintain(replica.state, flag, tmp_path / "backup")
    assert done.returncode and "replica" in done.stderr


def test_a_restore_makes_a_replicas_folder_a_single_daemons_again(farm, daemon, fleet, tmp_path):
    daemon.post("/v1/binaries", fleet.binary(1)).ok()
    daemon.stop()
    assert maintain(daemon.state, "--backup", tmp_path / "backup").returncode == 0
    assert farm.maintain("--migrate", state=daemon.state).returncode == 0
    assert maintain(daemon.state, "--restore", tmp_path / "backup").returncode == 0
    daemon.start()
    assert fleet.ask(daemon, 1) == "ok"


def test_a_store_that_denies_the_format_does_not_get_a_new_one(farm, old_bucket):
    objects = dict(farm.s3.objects)
    farm.s3.inject("^GET .*/format", failing(404, "NoSuchKey"), 1000)
    replica = farm.replica()
    replica.post("/v1/traces", trace(1)).problem(503, "unavailable")
    replica.stop()
    assert farm.s3.objects == objects


def test_a_record_that_the_store_denies_is_not_left_out(farm, old_bucket):
    farm.s3.inject(r"^GET .*\.record\.", failing(404, "NoSuchKey"), 1000)
    assert "goes on when run again" in farm.maintain("--migrate").stderr
    farm.s3.heal()
    assert farm.maintain("--migrate").returncode == 0
    assert sorted(farm.database.rows(ROWS)) == old_bucket


def test_an_interrupted_migration_goes_on_with_a_new_database(farm, old_bucket):
    farm.s3.put(f"{PREFIX}/format", b"tracesym bucket 1 to 2\nstore 123\n")
    assert farm.maintain("--migrate").returncode == 0
    assert sorted(farm.database.rows(ROWS)) == old_bucket


@pytest.mark.parametrize("killed_at", [None, "^PUT .*/format", r"^GET .*sha256-5.*\.record\.",
                                       r"^DELETE .*\.record\.", "^DELETE .*/spaces/"])
def test_a_bucket_of_the_first_release_migrates_whole(farm, old_bucket, tmp_path, killed_at):
    farm.s3.page_size = 3
    contents = {name: farm.s3.objects[name] for name in farm.s3.names(r"\.(copy|index)\.")}
    if killed_at:
        kill_migration_at(farm, tmp_path / "state", killed_at)
    if "DELETE" not in str(killed_at):
        refused = farm.tracesymd(tmp_path / "early", *farm.flags())
        assert refused.returncode == 1 and "--migrate" in refused.stderr
    for _ in range(2):
        done = farm.maintain("--migrate")
        assert done.returncode == 0, done
        assert sorted(farm.database.rows(ROWS)) == old_bucket
    assert "already" in done.stderr
    assert farm.s3.objects.pop(f"{PREFIX}/format").startswith(b"tracesym bucket 2\n")
    assert farm.s3.objects == contents and not farm.s3.seen(r"\.copy\.")


def test_a_file_that_was_uploaded_twice_keeps_its_first_and_its_last_time(farm, old_bucket):
    (name,) = farm.s3.names(r"\.record\..*\.trace\.")
    ((*trace_row, time, _),) = [row for row in old_bucket if row[2] == "trace"]
    for other, kind in (time + 5, "data"), (time - 5, "cache"), (time + 9, "cache"):
        farm.s3.put(name.replace(f".{time}.data.", f".{other}.{kind}."), farm.s3.objects[name])
    assert farm.maintain("--migrate").returncode == 0
    assert farm.database.rows(f"{ROWS} WHERE type = 'trace' AND keep") == [
        (*trace_row, time, time + 5)]


def test_a_damaged_record_is_named_and_its_bytes_are_left(farm, old_bucket):
    (name,) = farm.s3.names(r"\.record\..*\.trace\.")
    farm.s3.put(name, b"{}")
    done = farm.maintain("--migrate")
    assert done.returncode == 1 and name.rpartition("/")[2].partition(".")[0] in done.stderr
    assert sorted(farm.database.rows(ROWS)) == [row for row in old_bucket if row[2] != "trace"]
    assert len(farm.copies()) == 4
    farm.replica()


def test_a_single_daemon_moves_whole(farm, start_daemon, tmp_path):
    first, second = (build_tiny(tmp_path / name, "-Wl,--build-id=0xabcd1234", name=name, value=n)
                     for n, name in enumerate(["first", "second"], 2))
    shop = build_shop(tmp_path / "shop", "-gsplit-dwarf")
    single = start_daemon(*token_flags(tmp_path), env=farm.environment)
    alice = caller(single, "alice")
    alice.upload(first.full)
    alice.post("/v1/binaries", second.full).problem(409, "build_id_conflict")
    alice.upload(first.full)
    caller(single, "farm").post("/v1/binaries", parts=[
        ("binary", path) for path in [shop.program, *tmp_path.rglob("*.dwo")]]).ok()
    kept, lost, cached = (alice.post("/v1/traces", trace(number), keep=number < 2).ok()
                          .json["trace_id"] for number in range(3))
    mistyped = farm.maintain("--migrate", state=tmp_path / "typo")
    assert mistyped.returncode == 2 and "no daemon's data" in mistyped.stderr
    assert "another tracesymd" in farm.maintain("--migrate", state=single.state).stderr
    single.stop()
    (single.state / "files" / lost).unlink()
    rows = "SELECT digest, space, name, kept_at - since, since FROM files WHERE keep ORDER BY since"
    before = execute(single.state / "catalog.db", rows)

    refused = farm.tracesymd(single.state, *farm.flags())
    assert refused.returncode == 2 and "--migrate" in refused.stderr
    farm.s3.inject(rf"^PUT .*{kept}\.copy", failing(403, "AccessDenied"))
    assert farm.maintain("--migrate", state=single.state).returncode == 1
    kill_migration_at(farm, single.state, rf"^PUT .*{digest(shop.program)}\.index")
    for _ in range(2):
        done = farm.maintain("--migrate", "--data-limit", "1", state=single.state)
        assert done.returncode == 0, done
    # The lost file was never sent, and the refused one twice.
    assert len(farm.s3.seen(r"^PUT .*\.copy\.")) == len(before)
    assert "replica" in farm.tracesymd(single.state).stderr
    after = farm.database.rows(rows)
    assert [row[:-1] for row in after] == [row[:-1] for row in before]
    # The times go from the daemon's clock to the database's.
    assert all(abs(new[-1] - old[-1]) < 5e6 for new, old in zip(after, before))

    single.restart(*single.flags, *farm.flags())
    for replica in single, farm.replica(*token_flags(tmp_path)):
        alice = caller(replica, "alice")
        assert ask(alice, "abcd1234", first.local) == ("first", 1)
        assert ask(caller(replica, "bob"), "abcd1234", first.local) == "module_missing"
        (result,) = alice.lookup(digest(shop.program), [shop.addresses["in_sell"]])["results"]
        assert [frame["function"] for frame in result["frames"]] == ["weigh", "sell"]
        assert [alice.get(f"/v1/traces/{each}").status for each in (kept, lost, cached)] == [
            200, 404, 404]
        assert replica.status()["indexer"]["runs"] == 0
        assert caller(replica, "ops").status()["lost_files"] == 1
        if replica is single:
            assert not farm.s3.seen("^GET .*/files/")
    caller(single, "farm").delete(f"/v1/binaries/{digest(shop.program)}").ok()
    assert caller(single, "farm").status()["binaries"] == 0
