"""Only a deliberate upload publishes, and nobody without a token can spoil what is published."""

import shutil
import sqlite3
from contextlib import closing
from zipfile import ZipFile

import pytest

from cases.release import ARCHIVES, fill_bucket, trace_of
from harness.access import caller, secret, token_flags
from harness.catalogs import CATALOGS, lose
from harness.disk import MIB, SmallDisk
from harness.shop import build_shop
from harness.store import Fleet, assert_sound, digest_of
from harness.tiny import ask, build_tiny
from harness.toolchain import build_id, run

ID = "-Wl,--build-id=0x" + "ab" * 20
MISSING = "module_missing"


@pytest.fixture(params=CATALOGS)
def catalog(request):
    return request.param


@pytest.fixture
def team(start_daemon, tmp_path):
    return start_daemon(*token_flags(tmp_path), "--anonymous")


def session(daemon, name):
    server = daemon.tcp
    server.credentials = {"Tracesym-Session": secret(name)}
    return server


def sender(daemon, name):
    return session(daemon, "mine") if name == "anonymous" else caller(daemon, name)


def client_of(make_client, daemon, name):
    client = make_client(daemon.tcp.address)
    client.env["TRACESYM_TOKEN"] = "" if name == "anonymous" else secret(name)
    return client


def others(daemon):
    return daemon.tcp, session(daemon, "other"), caller(daemon, "bob"), caller(daemon, "ops")


def listed(server, kind="binaries"):
    return sorted(file["name"] for file in server.get(f"/v1/{kind}", keep="any").ok().json[kind])


def digest(path):
    return digest_of(path.read_bytes())


def assert_hidden(daemon, tiny, *ids):
    for other in others(daemon):
        assert listed(other) == listed(other, "traces") == []
        assert [other.status()[kind] for kind in ("binaries", "traces")] == [0, 0]
        for each in tiny.build_id, *ids:
            assert ask(other, each, tiny.local) == MISSING
            for path in f"/v1/traces/{each}", f"/buildid/{each}/executable":
                assert other.get(path).status == 404


@pytest.mark.parametrize("name", ["farm", "anonymous"])
def test_the_client_publishes_only_what_it_uploads(team, make_client, tiny, name):
    client, stripped = client_of(make_client, team, name), tiny.stripped(link=True)
    assert "helper" in client.run("symbolize", "-e", stripped, input=trace_of(tiny)).stdout
    assert_hidden(team, tiny, digest(stripped), digest(tiny.debug()), digest_of(trace_of(tiny)))
    assert "helper" in client.run("lookup", "--build-id", tiny.build_id, hex(tiny.local)).stdout
    stranger = client_of(make_client, team, "anonymous")
    assert "helper" not in stranger.run("lookup", "--build-id", tiny.build_id, hex(tiny.local),
                                        status=None).stdout

    client.run("upload", stripped)
    for other in others(team):
        assert ask(other, tiny.build_id, tiny.local) == ("helper", 1)
        assert listed(other, "traces") == []


def test_a_job_with_its_own_files_publishes_none(team, tiny):
    parts = [("trace", ("t", trace_of(tiny))), ("binary", tiny.stripped(link=True)),
             ("binary", tiny.debug())]
    for server in caller(team, "farm"), session(team, "mine"), team.tcp:
        assert "helper" in server.post("/v1/symbolize", parts=parts, format="text").ok().text
    assert_hidden(team, tiny, digest(tiny.debug()), digest_of(trace_of(tiny)))


def test_without_a_session_cache_answers_by_its_digest_alone(team, tiny):
    stored = team.tcp.upload(tiny.full, keep=False)["digest"]
    trace = team.tcp.post("/v1/traces", trace_of(tiny), keep=False).ok().json["trace_id"]
    assert ask(team.tcp, stored, tiny.local) == ("helper", 1)
    assert "helper" in team.tcp.post("/v1/symbolize", format="text", parts=[
        ("trace", trace), ("binary", tiny.full)]).ok().text
    assert team.tcp.get(f"/buildid/{stored}/executable").status == 404
    team.tcp.post(f"/v1/binaries/{stored}/keep").problem(404, "missing")
    team.tcp.post(f"/v1/traces/{trace}/keep").problem(403, "forbidden")
    team.tcp.post(f"/v1/binaries/{stored}", tiny.debug(), keep=False).problem(403, "forbidden")
    team.tcp.get("/v1/status", headers={"Tracesym-Session": "short"}).problem(400, "bad_request")
    assert_hidden(team, tiny)


def test_an_upload_leaves_an_earlier_jobs_debug_file_private(team, tiny):
    farm = caller(team, "farm")
    farm.upload(tiny.debug(), keep=False)
    assert [want["role"] for want in farm.upload(tiny.stripped(link=True))["wants"]] == ["debug"]
    assert listed(caller(team, "bob")) == ["app.linked"]


@pytest.mark.parametrize("name", ["farm", "anonymous"])
def test_keeping_publishes_a_binary_with_its_companions(team, tmp_path, name):
    shop, server = build_shop(tmp_path, "-gsplit-dwarf"), sender(team, name)
    units = sorted(tmp_path.rglob("*.dwo"))
    run("objcopy", "--only-keep-debug", shop.program, tmp_path / "shop.debug")
    run("objcopy", "--strip-all", shop.program)
    files = [shop.program, tmp_path / "shop.debug", *units]
    stored = server.post("/v1/binaries", parts=[("binary", file) for file in files],
                         keep=False).ok().json["digest"]
    trace = server.post("/v1/traces", "0x1 (a)\n", keep=False, name="t").ok().json["trace_id"]
    assert server.post(f"/v1/binaries/{stored}/keep").ok().json["wants"] == []
    server.post(f"/v1/traces/{trace}/keep").ok()
    assert all(file["keep"] for file in server.get("/v1/binaries").json["binaries"])
    bob = caller(team, "bob")
    assert (listed(bob), listed(bob, "traces")) == (sorted(file.name for file in files), ["t"])
    (result,) = bob.lookup(build_id(shop.program), [shop.addresses["in_sell"]])["results"]
    assert [frame["function"] for frame in result["frames"]] == ["weigh", "sell"]


def test_a_users_upload_outlives_the_farms_copy(team, make_client, tiny):
    stripped, alice = tiny.stripped(link=True), client_of(make_client, team, "alice")
    client_of(make_client, team, "farm").run("upload", stripped)
    folder = stripped.parent / "build"
    folder.mkdir()
    shutil.copy(stripped, folder)
    assert "1 already stored" in alice.run("upload", folder).stderr
    caller(team, "farm").delete(f"/v1/binaries/{tiny.build_id}").ok()
    assert ask(caller(team, "alice"), tiny.build_id, tiny.local) == ("helper", 1)
    assert ask(caller(team, "bob"), tiny.build_id, tiny.local) == MISSING


def test_anonymous_callers_neither_delete_rename_nor_replace(team, tmp_path):
    real, forged = (build_tiny(tmp_path / name, ID, name=name) for name in ("real", "forged"))
    for publisher in caller(team, "farm"), team.tcp:
        publisher.upload(real.full)
        trace = publisher.post("/v1/traces", "0x1 (a)\n", name="first").ok().json["trace_id"]
        for stranger in team.tcp, session(team, "other"):
            for path in (f"binaries/{real.build_id}", f"binaries/{digest(real.full)}",
                         f"traces/{trace}"):
                stranger.delete(f"/v1/{path}").problem(403, "forbidden")
            assert "only a publish token can replace" in str(stranger.upload(forged.full))
            stranger.post("/v1/binaries", real.full, name="renamed").ok()
            stranger.post("/v1/traces", "0x1 (a)\n", name="renamed").ok()
        for reader in others(team):
            assert ask(reader, real.build_id, real.local) == ("real", 1)
            assert (listed(reader), listed(reader, "traces")) == (["forged", "real"], ["first"])
        caller(team, "ops").delete(f"/v1/binaries/{real.build_id}").ok()


def test_an_anonymous_upload_of_a_lost_file_only_mends_it(team, tmp_path):
    farm, binary = caller(team, "farm"), Fleet(tmp_path).binary(1)
    stored = farm.post("/v1/binaries", binary, name="release", index=False).ok().json
    lose(team, stored["digest"])
    farm.get(f"/buildid/{stored['build_id']}/executable").problem(404, "missing")
    assert farm.status()["lost_files"] == 1
    team.tcp.post("/v1/binaries", binary, name="renamed").ok()
    assert listed(farm) == ["release"] and farm.status()["lost_files"] == 0
    assert farm.get(f"/buildid/{stored['build_id']}/executable").ok().body == binary
    # Only a file that a token has published refuses an anonymous companion.
    team.tcp.post(f"/v1/binaries/{stored['digest']}", Fleet(tmp_path).binary(1) + b"\0").problem(
        403, "forbidden")


def test_anonymous_files_give_way_to_the_farms_and_never_add_to_them(team, tmp_path):
    real = build_tiny(tmp_path / "real", ID)
    squatter = build_tiny(tmp_path / "other", ID, name="squatter", value=77)
    team.tcp.upload(squatter.full)
    team.tcp.upload(real.debug())
    stored = caller(team, "farm").upload(real.stripped(link=True))["digest"]
    team.tcp.post(f"/v1/binaries/{stored}", real.debug()).problem(403, "forbidden")
    team.tcp.post("/v1/binaries", squatter.full).problem(409, "build_id_conflict")
    for reader in others(team):
        for each in real.build_id, stored:
            assert not reader.lookup(each, [real.local])["results"][0]["frames"]
    caller(team, "farm").upload(real.debug())
    assert ask(caller(team, "farm"), real.build_id, real.local) == ("helper", 1)


@pytest.mark.parametrize("name, reader, is_stripped", [
    ("farm", "bob", False), ("farm", "bob", True), ("alice", "alice", False)])
def test_an_upload_counts_even_if_a_stranger_sent_the_file_first(team, make_client, tmp_path, name,
                                                                 reader, is_stripped):
    real, forged = (build_tiny(tmp_path / name, ID, name=name) for name in ("real", "forged"))
    program = real.stripped(link=True) if is_stripped else real.full
    team.tcp.upload(forged.full)
    team.tcp.upload(program)
    assert ask(caller(team, reader), real.build_id, real.local) == ("forged", 1)
    # The client asks first only about a file in a folder, or on a daemon of another machine.
    (tmp_path / "build").mkdir()
    for file in {program, real.debug() if is_stripped else program}:
        shutil.copy(file, tmp_path / "build")
    client_of(make_client, team, name).run("upload", tmp_path / "build")
    assert ask(caller(team, reader), real.build_id, real.local) == ("real", 1)


@pytest.mark.parametrize("was_fetched", [False, True])
@pytest.mark.parametrize("value, status", [(1, 200), (77, 409)])
def test_anonymous_files_do_not_replace_those_of_a_symbol_path(start_daemon, tmp_path, was_fetched,
                                                               value, status):
    real = build_tiny(tmp_path / "symbols/app", ID)
    forged = build_tiny(tmp_path / "forged", ID, name="forged", value=value)
    daemon = start_daemon(*token_flags(tmp_path), "--anonymous", "--symbol-path", real.full.parent)
    if was_fetched:
        assert ask(daemon.tcp, real.build_id, real.local) == ("helper", 1)
    assert daemon.tcp.post("/v1/binaries", forged.full).status == status
    for reader in others(daemon):
        assert ask(reader, real.build_id, real.local) == ("helper", 1)
    assert daemon.tcp.upload(real.full)["keep"]


def test_anonymous_callers_leave_the_farm_half_of_the_quota(start_daemon, tmp_path):
    daemon = start_daemon(*token_flags(tmp_path), "--anonymous", "--data-limit", "100K")
    traces = [f"{number:#x} (app)\n" * 3000 for number in range(1, 4)]
    daemon.tcp.post("/v1/traces", traces[0]).ok()
    assert "publish tokens" in daemon.tcp.post("/v1/traces", traces[1]).json["detail"]
    for trace in traces:
        caller(daemon, "farm").post("/v1/traces", trace).ok()


@pytest.mark.parametrize("flags", [(), ("--data-limit", "1T", "--total-data-limit", "1T")])
def test_users_and_anonymous_callers_together_leave_the_farm_room(tmp_path, flags):
    fleet = Fleet(tmp_path)
    with SmallDisk(32 * MIB, *flags, *token_flags(tmp_path), "--anonymous") as daemon:
        for first, server, least in ((0, caller(daemon, "alice"), 11), (100, daemon.tcp, 5),
                                     (200, caller(daemon, "farm"), 5)):
            stored = 0
            while server.post("/v1/binaries", fleet.binary(first + stored, MIB), index=False,
                              validate=False).status == 200:
                stored += 1
            assert stored >= least


@pytest.fixture
def released(tmp_path):
    with ZipFile(ARCHIVES / "0.1.0.zip") as archive:
        archive.extractall(tmp_path / "released")
    return tmp_path / "released"


@pytest.mark.parametrize("catalog", ["sqlite"])
def test_what_the_first_release_cached_for_all_is_gone(daemon, released, tmp_path):
    with closing(sqlite3.connect(released / "state/catalog.db")) as catalog, catalog:
        (cached,), = catalog.execute("UPDATE files SET keep = 0 WHERE space = 'shared' AND "
                                     "name = 'split.debug' RETURNING digest").fetchall()
    daemon.stop()
    shutil.rmtree(daemon.state)
    shutil.move(released / "state", daemon.state).chmod(0o700)
    daemon.restart(*token_flags(tmp_path))
    assert listed(caller(daemon, "bob")) == ["split.linked"]
    caller(daemon, "bob").get(f"/v1/binaries/{cached}").problem(404, "missing")
    assert_sound(daemon.state)


def test_a_bucket_of_the_first_release_loses_it_too(farm, released, tmp_path):
    fill_bucket(farm, released / "bucket", lambda name: name.replace(".data.", ".cache."))
    assert farm.maintain("--migrate").returncode == 0
    replica = farm.replica(*token_flags(tmp_path), "--object-store-cache-age", "36500d")
    assert listed(caller(replica, "bob")) == [] and listed(caller(replica, "alice")) == ["whole"]


def test_replicas_share_what_one_has_fetched(farm, tmp_path):
    tiny = build_tiny(tmp_path / "symbols/app")
    first = farm.replica(*token_flags(tmp_path), "--symbol-path", tiny.full.parent)
    for replica in first, farm.replica(*token_flags(tmp_path)):
        assert ask(caller(replica, "bob"), tiny.build_id, tiny.local) == ("helper", 1)
