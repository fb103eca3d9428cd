"""What each release stored opens whole: its state folder, its backup and its bucket."""

import json
import shutil
import time
from zipfile import ZipFile

import pytest

from cases.release import ARCHIVES, fill_bucket
from harness.access import caller, token_flags
from harness.store import assert_sound, maintain, stored_files
from harness.tiny import ask


@pytest.fixture(params=sorted(ARCHIVES.iterdir()), ids=lambda path: path.stem)
def stored(request, tmp_path):
    with ZipFile(request.param) as archive:
        archive.extractall(tmp_path / "stored")
    return tmp_path / "stored"


def assert_whole(daemon, stored):
    facts = json.loads((stored / "facts.json").read_text())
    alice, bob = caller(daemon, "alice"), caller(daemon, "bob")
    assert ask(alice, *facts["whole"]) == ("whole", 1)
    assert ask(bob, *facts["whole"]) == "module_missing"
    assert ask(bob, *facts["split"]) == ("split", 1)
    listed = alice.get("/v1/binaries").ok().json["binaries"]
    assert {file["digest"]: file["name"] for file in listed} == facts["names"]
    assert (alice.status()["binaries"], alice.status()["traces"]) == (len(facts["names"]), 1)
    job = {"traces": [facts["trace"]], "format": "folded"}
    assert alice.post("/v1/symbolize", json=job).ok().text == "whole 1\n"
    assert bob.get(f"/v1/traces/{facts['trace']}").status == 404

    (whole,) = alice.get("/v1/binaries", name="HOL", owner="token:alice").ok().json["binaries"]
    assert whole["name"] == "whole" and 1_700_000_000 < whole["uploaded_at"] <= time.time()
    # Its first upload still holds it when a build that it has joined is deleted.
    alice.post(f"/v1/binaries/{whole['digest']}/keep", label="build=1").ok()
    assert alice.delete("/v1/builds", label="build=1").ok().json["kept_files"] == 1


@pytest.mark.parametrize("source", ["state", "backup"])
def test_a_folder_opens(daemon, stored, tmp_path, source):
    daemon.stop()
    shutil.rmtree(daemon.state)
    if source == "state":
        (stored / "state").chmod(0o700)
        shutil.move(stored / "state", daemon.state)
    else:
        assert maintain(daemon.state, "--restore", stored / "backup").returncode == 0
    daemon.restart(*token_flags(tmp_path))
    assert_whole(daemon, stored)
    assert_sound(daemon.state)


def test_a_backup_repairs_and_is_brought_up_to_date(daemon, stored, tmp_path):
    daemon.stop()
    daemon.state, backup = stored / "state", stored / "backup"
    daemon.state.chmod(0o700)
    digests = stored_files(backup)
    shutil.rmtree(daemon.state / "files")
    assert maintain(daemon.state, "--repair", backup).returncode == 0
    daemon.restart(*token_flags(tmp_path))
    assert_whole(daemon, stored)

    trace = json.loads((stored / "facts.json").read_text())["trace"]
    caller(daemon, "alice").delete(f"/v1/traces/{trace}").ok()
    assert maintain(daemon.state, "--backup", backup).returncode == 0
    assert stored_files(backup) == digests - {trace}
    assert_sound(backup)


def test_a_bucket_opens(farm, stored, tmp_path):
    fill_bucket(farm, stored / "bucket")
    if (stored / "database.sql").exists():
        farm.database.restore((stored / "database.sql").read_text())
    else:
        assert farm.maintain("--migrate").returncode == 0
    assert_whole(farm.replica(*token_flags(tmp_path)), stored)
    farm.assert_sound()


def test_a_folder_moves_to_replicas(farm, stored, tmp_path):
    (stored / "state").chmod(0o700)
    assert farm.maintain("--migrate", state=stored / "state").returncode == 0
    assert_whole(farm.replica(*token_flags(tmp_path)), stored)
    farm.assert_sound()
