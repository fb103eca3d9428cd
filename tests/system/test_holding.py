"""What builds and traces hold stays theirs, whatever is uploaded, deleted or merged beside them."""

import shutil

import pytest

from harness import catalogs
from harness.catalogs import CATALOGS
from harness.shop import digest
from harness.store import Fleet, maintain
from harness.team import Team
from harness.tiny import ask

on_both = pytest.mark.parametrize("catalog", CATALOGS)


@pytest.fixture
def team(cleanup, tmp_path, catalog):
    return Team(cleanup, tmp_path, catalog)


@pytest.fixture
def calls(tiny, tmp_path):
    path = tmp_path / "calls.trace"
    path.write_text(f"{tiny.local:#x} (app)\n")
    return path


@on_both
def test_a_debug_file_that_comes_later_joins_the_builds_of_its_program(team, tiny):
    team.run("ci", "upload", "--label", "release=1", "--exempt", tiny.stripped())
    team.run("ci", "upload", "--label", "job=symbols", tiny.debug())
    team.run("farm", "delete", "--label", "job=symbols")
    assert ask(team.http("bob"), tiny.build_id, tiny.local) == ("helper", 1)
    assert [[build["exempt"] for build in row["builds"]] for row in team.rows("bob")] == [
        [True], [True]]
    team.run("farm", "delete", "--label", "release=1")
    catalogs.assert_holds(team.daemon)


@on_both
def test_a_build_id_does_not_take_the_files_of_two_builds(team, tiny):
    farm = team.http("farm")
    for number in 1, 2:
        farm.post("/v1/binaries", tiny.full.read_bytes() + bytes(number), index=False,
                  label=f"build={number}").ok()
    farm.delete(f"/v1/binaries/{tiny.build_id}").problem(409, "in_use")
    farm.delete("/v1/builds", label="build=1").ok()
    farm.delete(f"/v1/binaries/{tiny.build_id}").ok()


@on_both
@pytest.mark.parametrize("owner", ["alice", "ci"])
def test_a_shared_trace_holds_a_binary_of_the_farm(team, tiny, calls, owner):
    team.run("farm", "upload", "--label", "build=1", tiny.full)
    link = team.run(owner, "share", "--build-id", tiny.build_id, calls).stdout.strip()
    team.run("farm", "delete", "--label", "build=1")
    assert team.run("bob", "symbolize", "--no-lines", link).stdout == "helper\n"
    assert ask(team.http("bob"), tiny.build_id, tiny.local) == "module_missing"
    team.run(owner, "delete", link)
    catalogs.assert_holds(team.daemon)


def test_no_browser_or_proxy_keeps_a_trace_that_can_be_taken_back(team, calls):
    team.run("alice", "share", calls)
    reply = team.http("bob").get(f"/v1/traces/{digest(calls)}/bytes").ok()
    assert reply.headers["Cache-Control"] == "no-store"


def test_an_upload_token_replaces_nothing_of_a_published_trace(team, tiny, calls):
    link = team.run("farm", "keep", "-e", tiny.full, "--title", "Nightly", calls).stdout.strip()
    ci = team.http("ci")
    ci.post("/v1/traces", calls, kind="crashlog", name="other").ok()
    other = ci.upload(tiny.stripped(), keep=False)["digest"]
    path = f"/v1/traces/{digest(calls)}"
    for change in {"title": "Mine"}, {"unbind": "app"}, {"modules": {"app": other}}:
        ci.request("PATCH", path, json=change).problem(403, "forbidden")
    ci.request("PATCH", path, json={"title": "Nightly", "build_id": digest(tiny.full)}).ok()
    assert team.run("bob", "symbolize", "--no-lines", link).stdout == "helper\n"
    assert team.names("bob", "traces") == ["calls.trace"]


def test_a_merged_backup_gives_its_builds_the_files_that_were_uploaded_again(team, tmp_path):
    fleet, daemon, backup = Fleet(tmp_path), team.daemon, tmp_path / "backup"

    def upload(label, *numbers):
        for number in numbers:
            team.http("ci").post("/v1/binaries", fleet.binary(number), label=label, name=number,
                                 index=False).ok()

    upload("release=1", 1, 2)
    upload("release=2", 3)
    assert maintain(daemon.state, "--backup", backup).returncode == 0
    daemon.stop()
    shutil.rmtree(daemon.state)
    daemon.start()
    upload("build=9", 1, 3, 4)
    daemon.stop()
    assert maintain(daemon.state, "--repair", backup).returncode == 0
    daemon.start()
    team.run("farm", "delete", "--label", "build=9")
    assert [team.names("bob", label=f"release={number}") for number in (1, 2)] == [
        ["1", "2"], ["3"]]
    assert team.names("bob") == ["1", "2", "3"]
