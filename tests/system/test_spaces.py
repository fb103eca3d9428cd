"""Nothing that one caller stores, or makes the daemon remember, reaches another."""

import hashlib
import os
import subprocess
import time
import uuid
from contextlib import ExitStack
from email.utils import parsedate_to_datetime

import pytest

from harness.access import caller, secret, token_flags
from harness.catalogs import CATALOGS
from harness.daemon import Daemon, wait_until
from harness.replicas import Farm
from harness.store import digest_of
from harness.tiny import ask, build_tiny


@pytest.fixture(scope="module", params=CATALOGS)
def catalog(request):
    return request.param


@pytest.fixture(scope="module")
def team(tmp_path_factory, catalog):
    flags = token_flags(tmp_path_factory.mktemp("team"))
    with ExitStack() as cleanup:
        yield (Farm(cleanup).replica(*flags) if catalog == "postgres"
               else cleanup.enter_context(Daemon(*flags)))


@pytest.fixture
def callers(team):
    return [caller(team, name) for name in ("alice", "bob", "farm", "ops")]


@pytest.fixture
def build(tmp_path, request):
    """Builds programs that differ in one name, and share a build-id that no other test has."""
    build_id = hashlib.sha1(request.node.name.encode()).hexdigest()
    return lambda name: build_tiny(tmp_path / name, f"-Wl,--build-id=0x{build_id}", name=name)


def everything_about(server, binary_id, address, trace_id):
    """What each way of asking says, less what differs from one request to the next."""
    module = {"id": binary_id, "addresses": [hex(address)]}
    replies = [server.get(f"/v1/binaries/{binary_id}"),
               server.get(f"/v1/binaries/{binary_id}/symbols"),
               server.post(f"/v1/binaries/{binary_id}", parts=[("binary", ("a", b"\x7fELF"))]),
               server.post("/v1/lookup", json={"modules": [module]}),
               server.post("/v1/symbolize", f"{address:#x} (app)\n", build_id=binary_id),
               server.post("/v1/symbolize", json={"traces": [trace_id]}),
               *(server.post(f"/v1/{job}", json={"traces": [trace_id]}, build_id=binary_id)
                 for job in ("tree", "tree/flame", "latencies", "xray", "orderfile",
                             "orderfile/pages")),
               *(server.get(f"/buildid/{binary_id}/{part}")
                 for part in ("debuginfo", "executable", "section/.text")),
               server.get(f"/v1/traces/{trace_id}"), server.get("/v1/binaries", keep="any"),
               server.get("/v1/traces", keep="any"),
               server.delete(f"/v1/binaries/{binary_id}"), server.delete(f"/v1/traces/{trace_id}")]
    status = server.status()
    return ([(reply.status, reply.json | {"request_id": None}) for reply in replies],
            [status[key] for key in ("binaries", "traces", "data_bytes", "quota")])


@pytest.mark.parametrize("keep", [True, False])
def test_others_get_the_same_replies_as_if_nothing_were_stored(team, callers, build, keep):
    alice, *others = callers
    tiny = build("hidden")
    trace = f"{tiny.local:#x} (app-{keep})\n".encode()
    ids = tiny.build_id, digest_of(tiny.full.read_bytes())

    def views():
        return [everything_about(other, each, tiny.local, digest_of(trace))
                for other in (*others, team) for each in ids]

    before = views()
    alice.upload(tiny.full, keep=keep)
    alice.post("/v1/traces", trace, keep=keep).ok()
    assert [ask(alice, each, tiny.local) for each in ids] == [("hidden", 1)] * 2
    assert "hidden" in alice.post("/v1/tree", json={"traces": [digest_of(trace)]},
                                  build_id=tiny.build_id).ok().text
    assert views() == before
    debug_id = uuid.UUID(bytes_le=bytes.fromhex(tiny.build_id)[:16]).hex.upper() + "0"
    job = {"jobs": [{"memoryMap": [["app", debug_id]], "stacks": [[[0, 0]]]}]}
    assert [server.post("/symbolicate/v5", json=job).ok().json["results"][0]["found_modules"]
            for server in callers] == [{f"app/{debug_id}": each is alice} for each in callers]
    assert "hidden" in alice.post("/v1/symbolize", json={"traces": [digest_of(trace)]},
                                  build_id=tiny.build_id).ok().text


def test_a_stored_result_is_its_makers_alone(callers, build):
    alice, bob, *_ = callers
    mine, yours = build("alices"), build("bobs")
    alice.upload(mine.full)

    def folded(server):
        return server.post("/v1/symbolize", f"{mine.local:#x} (app)\n" * 300_000,
                           build_id=mine.build_id, format="folded").ok().text

    hits = alice.status()["results"]["hits"]
    wait_until(lambda: "alices" in folded(alice) and alice.status()["results"]["hits"] > hits,
               "the result to be reused")
    assert folded(bob).startswith("??")
    bob.upload(yours.full)
    assert folded(bob).startswith("bobs") and folded(alice).startswith("alices")


def test_a_user_cannot_plant_names_in_shared_or_delete_from_it(team, callers, build):
    alice, bob, farm, ops = callers
    real, forged = build("genuine"), build("forged")
    alice.upload(forged.full)
    assert ask(bob, real.build_id, real.local) == "module_missing"
    digest = farm.upload(real.full)["digest"]
    alice.post(f"/v1/binaries/{digest}", parts=[("binary", forged.debug())])
    alice.post("/v1/symbolize", parts=[("trace", ("t", b"0x1 (forged)\n")),
                                       ("binary", forged.full)])
    trace_id = farm.post("/v1/traces", "0x2 (published)\n").json["trace_id"]
    for user in bob, team:
        for path in f"binaries/{real.build_id}", f"binaries/{digest}", f"traces/{trace_id}":
            user.delete(f"/v1/{path}").problem(403, "forbidden")
    alice.delete(f"/v1/binaries/{real.build_id}").ok()
    for reader in (*callers, team):
        assert ask(reader, real.build_id, real.local) == ("genuine", 1)
    ops.delete(f"/v1/binaries/{real.build_id}").ok()
    assert ask(bob, real.build_id, real.local) == "module_missing"


def test_equal_files_keep_their_own_labels_companions_and_lifetimes(callers, build):
    alice, bob, *_ = callers
    tiny = build("inside")
    stripped = tiny.stripped()
    digest = alice.post("/v1/binaries", stripped, name="merger").ok().json["digest"]
    alice.upload(tiny.debug())
    assert ask(alice, digest, tiny.local) == ("inside", 1)
    described = bob.post("/v1/binaries", stripped, name="plain").ok()
    assert described.json["name"] == "plain" and "lines" not in described.json["has"]
    assert not bob.lookup(digest, [tiny.local])["results"][0]["frames"]
    bob.delete(f"/v1/binaries/{digest}").ok()
    assert ask(alice, digest, tiny.local) == ("inside", 1)


def test_a_files_date_does_not_tell_when_another_sent_the_same(team, callers, build):
    alice, tiny = callers[0], build("dated")
    before = int(time.time())
    digest = alice.upload(tiny.full)["digest"]
    after = time.time()
    os.utime(team.state / "files" / digest, (after + 3600,) * 2)  # As a later upload leaves it.
    date = alice.get(f"/buildid/{tiny.build_id}/executable").ok().headers["Last-Modified"]
    assert before <= parsedate_to_datetime(date).timestamp() <= after


def test_ones_bad_file_neither_fails_nor_conflicts_with_anothers(callers, build, tmp_path):
    alice, bob, *_ = callers
    tiny = build("sound")
    other = build_tiny(tmp_path / "other", f"-Wl,--build-id=0x{tiny.build_id}", value=77)
    alice.post("/v1/binaries", tiny.full.read_bytes()[:2000]).problem(422, "bad_binary")
    alice.upload(other.full)
    alice.post("/v1/binaries", tiny.full).problem(409, "build_id_conflict")
    assert "conflict" not in bob.upload(tiny.full)
    assert ask(bob, tiny.build_id, tiny.local) == ("sound", 1)


def test_a_uid_and_a_token_of_the_same_name_are_two_callers(start_daemon, tmp_path, build):
    tokens = tmp_path / "tokens"
    tokens.write_text(f"{os.getuid()} user {secret('one')}\nshared user {secret('two')}\n")
    daemon, tiny = start_daemon("--token-file", tokens), build("local")
    daemon.bearing(secret("two")).upload(tiny.full)
    assert ask(daemon, tiny.build_id, tiny.local) == "module_missing"
    daemon.upload(tiny.full)
    assert ask(daemon.bearing(secret("one")), tiny.build_id, tiny.local) == "module_missing"
    if os.getuid() == 0:  # Nobody else can call as a second user.
        daemon.folder.chmod(0o711)
        done = subprocess.run(["curl", "-sS", "--noproxy", "*", "--unix-socket", daemon.socket,
                               f"http://localhost/v1/binaries/{tiny.build_id}"],
                              user=65534, capture_output=True, text=True, cwd="/", check=True)
        assert '"code":"missing"' in done.stdout
