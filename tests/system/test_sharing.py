"""Stored traces: their titles and bindings, their ids in place of files, and sharing them."""

import pytest

from harness import catalogs
from harness.catalogs import CATALOGS
from harness.shop import digest
from harness.team import Team
from harness.tiny import ask, build_tiny
from harness.xray import recorded, yaml_map

on_both = pytest.mark.parametrize("catalog", CATALOGS)
PATTERN = r"hit (?<offset>\w+) in (?<module>\w+)"


@pytest.fixture
def team(cleanup, tmp_path, catalog):
    return Team(cleanup, tmp_path, catalog)


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    """Two programs with the same code and build-id, of which one has a false name."""
    folder = tmp_path_factory.mktemp("builds")
    return [build_tiny(folder / name, "-Wl,--build-id=0x" + "ab" * 20, name=name)
            for name in ("honest", "forged")]


@pytest.fixture
def calls(builds, tmp_path):
    """One call, in a module of which the trace gives only a name."""
    path = tmp_path / "calls.trace"
    path.write_text(f"{builds[0].local:#x} (app)\n")
    return path


def name_in(server, trace_id):
    """By the route that the page uses, which has a cache of its own."""
    reply = server.post("/v1/tree", json={"traces": [trace_id]}).ok().json
    return reply["children"][0].get("function")


def edit(server, trace_id, **members):
    return server.request("PATCH", f"/v1/traces/{trace_id}", json=members)


@on_both
def test_a_shared_log_has_names_until_it_is_taken_back(team):
    xray = recorded("basic-single")
    alice, bob = team.http("alice"), team.http("bob")
    trace_id = digest(xray.log)
    expected = team.run("alice", "xray", "-e", xray.program, xray.log).stdout
    assert "main" in expected
    assert team.rows("alice") == team.rows("alice", "traces") == []
    bob.get(f"/v1/traces/{trace_id}").problem(404, "not_found")

    share = team.run("alice", "share", "-e", xray.program, "--title", "Slow <start>", "--format",
                     "json", xray.log).json
    link_id = share["url"].removeprefix(f"{team.daemon.tcp.address}/#/trace/")
    assert share["trace_id"] == trace_id
    for given in trace_id, share["url"]:
        assert team.run("bob", "xray", given).stdout == expected
    assert name_in(bob, link_id) == name_in(alice, trace_id) == "main"
    seen = bob.get(f"/v1/traces/{link_id}").ok().json
    assert (seen["title"], seen["shared_by"], seen["can"]) == (
        "Slow <start>", "token:alice", ["download"])
    assert bob.get(f"/v1/traces/{link_id}/bytes").ok().body == xray.log.read_bytes()
    (row,) = team.rows("alice", "traces", name="slow <")
    assert (row["shared"], row["link_id"], "revoke" in row["can"]) == (True, link_id, True)

    # It grants nothing else.
    assert team.rows("bob", keep="any") == team.rows("bob", "traces", keep="any") == []
    program = seen["modules"][0]["binary"]
    assert program == digest(xray.program)
    build_id = alice.get(f"/v1/binaries/{program}").ok().json["build_id"]
    for binary in program, build_id:
        assert ask(bob, binary, 0) == "module_missing"
        bob.post("/v1/xray", trace=link_id, build_id=binary).problem(404, "missing")
    for path in f"/v1/binaries/{program}/symbols", f"/buildid/{build_id}/executable":
        bob.get(path).problem(404, "missing")
    for reply in (bob.post("/v1/xray", trace=link_id, parts=[("map", ("map", yaml_map("f")))]),
                  bob.post("/v1/symbolize", trace=link_id, kind="crashlog"),
                  edit(bob, link_id, title="Mine"), bob.post(f"/v1/traces/{link_id}/keep"),
                  bob.post(f"/v1/traces/{link_id}/share"), bob.delete(f"/v1/traces/{trace_id}"),
                  bob.delete(f"/v1/traces/{link_id}/share")):
        reply.problem(403, "forbidden")
    team.http(None).get(f"/v1/traces/{link_id}").problem(404, "not_found")

    team.run("alice", "share", "--revoke", trace_id)
    for given in trace_id, link_id:
        for reply in (bob.get(f"/v1/traces/{given}"), bob.get(f"/v1/traces/{given}/bytes"),
                      bob.post("/v1/tree", json={"traces": [given]}),
                      bob.post("/v1/xray", trace=given, format="account")):
            reply.problem(404, "not_found")
    assert team.run("alice", "xray", trace_id).stdout == expected
    assert team.run("alice", "share", trace_id).stdout == share["url"] + "\n"
    assert name_in(bob, link_id) == "main"

    team.run("alice", "delete", trace_id)
    bob.get(f"/v1/traces/{link_id}").problem(404, "not_found")
    catalogs.assert_holds(team.daemon)


@on_both
def test_a_share_plants_no_names(team, builds, calls):
    honest, forged = builds
    bob = team.http("bob")
    shares = [team.run(name, "share", "-e", build.full, "--format", "json", calls).json
              for name, build in (("eve", forged), ("ci", honest))]
    assert [name_in(bob, share["trace_id"]) for share in shares] == ["forged", "honest"]
    assert team.rows("bob") == team.rows("bob", "traces") == []
    assert ask(bob, forged.build_id, forged.local) == "module_missing"

    assert "forged" not in team.run("bob", "symbolize", calls).stdout
    assert name_in(bob, digest(calls)) not in ("forged", "honest")
    # His own copy of the bytes, which he now has, does not hide what an id or a link leads to.
    for share, name in zip(shares, ("forged", "honest")):
        for given in share.values():
            assert team.run("bob", "symbolize", "--no-lines", given).stdout == f"{name}\n"

    other = f"{honest.addresses['work']:#x} (app)\n"
    own = bob.post("/v1/traces", other).ok().json["trace_id"]
    both = {"traces": [shares[1]["trace_id"], own]}
    assert "work" not in bob.post("/v1/symbolize", json=both | {"format": "compare"}).ok().text
    bob.post("/v1/orderfile", json=both).problem(403, "forbidden")
    bob.post("/v1/orderfile", trace=[share["trace_id"] for share in shares]).problem(
        403, "forbidden")
    log = calls.with_name("log")
    log.write_text(f"    #0 0x1 (app+{honest.local:#x})\nhit {honest.addresses['work']:x} in app\n")
    link = team.run("alice", "share", "-e", honest.full, log).stdout.strip()
    assert "honest" in team.run("bob", "symbolize", link).stdout
    assert "only to be read" in team.run("bob", "symbolize", "--frame-pattern", PATTERN, link,
                                         status=1).stderr


@on_both
def test_a_binding_follows_its_build(team, tiny, tmp_path):
    alice = team.http("alice")
    trace_id = alice.post("/v1/traces", f"{tiny.local:#x} (app)\n").ok().json["trace_id"]

    def text():
        return alice.post("/v1/symbolize", trace=trace_id, format="text").ok().text

    stripped = alice.upload(tiny.stripped(), keep=False)["digest"]
    edit(alice, trace_id, modules={"app": stripped}, title="First").ok()
    assert "helper" not in text() and name_in(alice, trace_id) != "helper"
    alice.upload(tiny.debug(), keep=False)
    assert text().startswith("helper (") and name_in(alice, trace_id) == "helper"

    alice.delete(f"/v1/binaries/{tiny.build_id}").ok()
    assert "helper" not in text()
    team.http("ci").upload(tiny.full)
    assert text().startswith("helper (") and name_in(alice, trace_id) == "helper"

    edit(alice, trace_id, modules={"app": "ab" * 10}, title="Second").problem(404, "missing")
    edit(alice, trace_id, modules={"typo": tiny.build_id}).problem(422, "unbound_module")
    edit(alice, trace_id, title="a\nb").problem(400, "bad_option")
    assert alice.get(f"/v1/traces/{trace_id}").ok().json["title"] == "First"
    assert name_in(alice, trace_id) == "helper"
    edit(alice, trace_id, unbind="app").ok()
    assert name_in(alice, trace_id) != "helper"


def test_a_refused_binary_does_not_replace_a_working_one(team):
    right, wrong = recorded("cxx-names"), recorded("basic-single")
    link = team.run("alice", "share", "-e", right.program, right.log).stdout.strip()
    expected = team.run("bob", "xray", link).stdout
    refusal = team.run("alice", "share", "-e", wrong.program, "--title", "Wrong", link, status=1)
    assert "not the build that was traced" in refusal.stderr
    assert team.run("bob", "xray", link).stdout == expected
    assert [row["digest"] for row in team.rows("alice")] == [digest(right.program)]
    assert [row["title"] for row in team.rows("alice", "traces")] == [""]


def test_a_trace_holds_just_its_present_binaries(team, builds, calls, tiny):
    for build in builds[0], tiny:
        team.run("alice", "keep", "-e", build.full, calls)
        assert [row["digest"] for row in team.rows("alice")] == [digest(build.full)]
    team.run("alice", "upload", "--label", "build=1", tiny.full)
    assert team.run("alice", "delete", "--label", "build=1", "--format",
                    "json").json["kept_files"] == 1
    assert team.run("alice", "delete", "--format", "json", digest(calls)).json["deleted_files"] == 2
    catalogs.assert_holds(team.daemon)


@on_both
def test_a_published_trace_has_its_names_for_everybody(team, builds, calls):
    honest, forged = builds
    link = team.run("ci", "keep", "-e", honest.full, "--title", "Nightly", "--label", "build=1",
                    calls).stdout.strip()
    trace_id = digest(calls)
    assert name_in(team.http(None), trace_id) == "honest"
    for name in "eve", None:
        server = team.http(name)
        planted = server.upload(forged.full, keep=False)["digest"]
        edit(server, trace_id, modules={"app": planted}).problem(403, "forbidden")
    team.http(None).post("/v1/traces", calls, title="Planted").ok()
    team.http(None).post(f"/v1/traces/{trace_id}/share").problem(403, "forbidden")
    team.run("bob", "symbolize", calls)
    assert team.run("bob", "symbolize", "--no-lines", link).stdout == "honest\n"
    assert [row["title"] for row in team.rows("bob", "traces")] == ["Nightly"]
    assert team.http("farm").delete("/v1/builds", label="build=1").ok().json["deleted_files"] == 2


def test_publishing_a_file_does_not_publish_what_was_bound_to_it_privately(team, builds, calls):
    team.run("ci", "share", "-e", builds[0].full, calls)
    team.http("ci").post("/v1/traces", calls).ok()
    assert team.rows("bob") == [] and name_in(team.http("bob"), digest(calls)) != "honest"


def test_every_command_takes_ids_in_place_of_files(client, daemon, tiny, bakery, tmp_path):
    calls, directives = tmp_path / "calls", tmp_path / "app.s"
    calls.write_text("".join(f"{tiny.addresses[name]:#x} (app)\n" for name in ("main", "work")))
    directives.write_text("# FDATA: 1 main 0 1 work 0 0 7\n")
    log = tmp_path / "log"
    log.write_text(f"    #0 0x1 (/gone/app+{tiny.local:#x})\n")
    ids = {path: daemon.post("/v1/traces", path, name=path.name, **options).ok().json["trace_id"]
           for path, options in ((calls, {}), (log, {}), (bakery.data, {}),
                                 (directives, {"kind": "fdata"}))}
    ids[bakery.program] = daemon.upload(bakery.program)["digest"]
    ids[tiny.full] = daemon.upload(tiny.full)["build_id"]
    for words, expected in [
            (("lookup", "-e", tiny.full, hex(tiny.local)), "helper"),
            (("symbols", tiny.full), "helper"),
            (("symbolize", "-e", tiny.full, calls), "work"),
            (("symbolize", "-e", tiny.full, log), "helper"),
            (("symbolize", "--baseline-exe", tiny.full, "-e", tiny.full, calls, calls), "work"),
            (("orderfile", "-e", tiny.full, "--target", tiny.full, calls), "work"),
            (("check", "-e", tiny.full, calls), "page"),
            (("fdata", "-e", tiny.full, directives), "work"),
            (("fdata", "-e", bakery.program, bakery.data), "no_lbr")]:
        by_files = client.run(*words).stdout
        assert expected in by_files
        assert client.run(*(ids.get(word, word) for word in words)).stdout == by_files, words
    own_frames = daemon.post("/v1/traces", f"hit {tiny.local:x} in app\n").ok().json["trace_id"]
    assert "helper" in client.run("symbolize", "--frame-pattern", PATTERN, "-e", tiny.build_id,
                                  own_frames).stdout
    assert "work" in client.run("symbolize", f"--module=app={tiny.build_id}", ids[calls]).stdout
    client.run("download", "-o", tmp_path / "copy", ids[bakery.data])
    assert (tmp_path / "copy").read_bytes() == bakery.data.read_bytes()

    assert "no trace is stored" in client.run("symbolize", digest(tiny.full), status=1).stderr
    assert "no binary is stored" in client.run("symbols", ids[calls], status=1).stderr
    (client.folder / ids[calls]).write_text("a file comes first\n")
    assert client.run("symbolize", ids[calls]).stdout == "a file comes first\n"
