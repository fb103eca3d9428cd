"""Which files answer for a build-id or a digest, whatever the order in which they came."""

import hashlib
import random
from itertools import permutations

import pytest

from harness.catalogs import CATALOGS, assert_holds
from harness.daemon import wait_until
from harness.tiny import ask, build_tiny
from harness.toolchain import run

SAME_ID = "-Wl,--build-id=0x" + "5a" * 20

pytestmark = pytest.mark.parametrize("catalog", CATALOGS)


@pytest.mark.parametrize("padding", [0, 1 << 20, 9_999_999])
def test_an_upload_is_named_by_build_id_and_digest(daemon, tiny, padding):
    tiny.full.write_bytes(tiny.full.read_bytes() + random.Random(1).randbytes(padding))
    stored = daemon.upload(tiny.full)
    assert stored["build_id"] == tiny.build_id
    assert stored["digest"] == "sha256-" + hashlib.sha256(tiny.full.read_bytes()).hexdigest()
    assert (stored["has"], stored["wants"]) == (["symbols", "lines"], [])
    for name in stored["digest"], tiny.build_id, tiny.build_id.upper():
        assert ask(daemon, name, tiny.local) == ("helper", 1)
    assert daemon.lookup(tiny.build_id[:16], [tiny.local])["status"] == "missing"


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_files_add_up_in_any_order(daemon, tiny, order):
    files = [tiny.stripped(), tiny.stripped(link=True), tiny.debug()]
    digests = [daemon.upload(files[i])["digest"] for i in order]
    for name in [tiny.build_id, *digests]:
        assert ask(daemon, name, tiny.local) == ("helper", 1)
        assert ask(daemon, name, tiny.local, address_kind="file_offset") == ("helper", 1)
        assert daemon.get(f"/v1/binaries/{name}").json["wants"] == []


@pytest.mark.parametrize("debug_first", [False, True])
def test_without_a_build_id_the_checksum_joins_them(daemon, tmp_path, debug_first):
    tiny = build_tiny(tmp_path / "app", "-Wl,--build-id=none")
    program, debug = tiny.stripped(link=True), tiny.debug()
    stored = {file: daemon.upload(file) for file in ([debug, program] if debug_first
                                                     else [program, debug])}
    assert stored[program]["build_id"] is None
    assert ask(daemon, stored[program]["digest"], tiny.local) == ("helper", 1)


def test_a_stripped_file_wants_its_debug_file_and_says_so(daemon, tiny):
    (want,) = daemon.upload(tiny.stripped(link=True))["wants"]
    assert (want["role"], want["name"], want["id"]) == ("debug", "app.debug", tiny.build_id)
    reply = daemon.post("/v1/lookup", hex(tiny.local), build_id=tiny.build_id, format="text")
    assert reply.text == "??\n??:0:0\n\n"
    assert "app.debug" in reply.warnings[0]

    added = daemon.post(f"/v1/binaries/{tiny.build_id}", parts=[("file", tiny.debug())]).ok()
    assert added.json["wants"] == []
    assert ask(daemon, tiny.build_id, tiny.local) == ("helper", 1)


def test_a_stripped_upload_never_hides_a_full_one(daemon, tiny):
    daemon.upload(tiny.full)
    assert "lines" in daemon.upload(tiny.stripped())["has"]
    assert ask(daemon, tiny.build_id, tiny.local) == ("helper", 1)


def test_a_miss_is_forgotten_at_the_upload(daemon, tiny):
    assert ask(daemon, tiny.build_id, tiny.local) == "module_missing"
    daemon.upload(tiny.full)
    assert ask(daemon, tiny.build_id, tiny.local) == ("helper", 1)


def test_a_rebuild_that_keeps_its_build_id_gets_its_own_names(daemon, tmp_path):
    old = build_tiny(tmp_path / "old", SAME_ID, name="before")
    new = build_tiny(tmp_path / "new", SAME_ID, name="after")
    old_digest, new_digest = (daemon.upload(tiny.full)["digest"] for tiny in (old, new))
    assert ask(daemon, old_digest, old.local) == ("before", 1)
    assert ask(daemon, new_digest, new.local) == ("after", 1)
    assert ask(daemon, new.build_id, new.local) == ("after", 1)


def test_a_rebuild_does_not_borrow_the_old_debug_file(daemon, tmp_path):
    old = build_tiny(tmp_path / "old", SAME_ID, name="before")
    new = build_tiny(tmp_path / "new", SAME_ID, name="after")
    daemon.upload(old.debug())
    linked = daemon.upload(new.stripped(link=True))["digest"]
    assert ask(daemon, linked, new.local) in ("no_symbols", "not_covered")

    run("strip", "--strip-debug", new.full)
    with_symbols = daemon.upload(new.full)["digest"]
    assert ask(daemon, with_symbols, new.local) == ("after", None)
    daemon.post(f"/v1/binaries/{with_symbols}", old.debug()).problem(422, "mismatch")


def test_other_code_under_a_build_id_is_a_conflict_but_usable(daemon, tmp_path):
    first = build_tiny(tmp_path / "first", SAME_ID, name="one", value=1)
    second = build_tiny(tmp_path / "second", SAME_ID, name="two", value=2)
    daemon.upload(first.full)
    problem = daemon.post("/v1/binaries", second.full).problem(409, "build_id_conflict")
    assert ask(daemon, problem["digest"], second.local) == ("two", 1)
    assert ask(daemon, first.build_id, first.local) == ("one", 1)

    stripped = daemon.post("/v1/binaries", second.stripped()).problem(409, "build_id_conflict")
    assert ask(daemon, stripped["digest"], second.local) == ("two", 1)


def test_a_conflicting_builds_debug_file_does_not_take_the_first_over(daemon, tmp_path):
    first = build_tiny(tmp_path / "first", SAME_ID, name="one", value=1)
    second = build_tiny(tmp_path / "second", SAME_ID, name="two", value=2)
    first_digest = daemon.upload(first.stripped())["digest"]
    daemon.upload(first.debug())
    second_digest = daemon.post("/v1/binaries", second.stripped()).json["digest"]
    assert ask(daemon, second_digest, second.local) in ("no_symbols", "not_covered")
    daemon.post(f"/v1/binaries/{second_digest}", second.debug()).ok()
    assert ask(daemon, second_digest, second.local) == ("two", 1)
    for name in first_digest, first.build_id:
        assert ask(daemon, name, first.local) == ("one", 1)


def test_a_build_id_belongs_to_data_before_cache_and_passes_on(daemon, tmp_path):
    cached = build_tiny(tmp_path / "cached", SAME_ID, name="one", value=1)
    kept = build_tiny(tmp_path / "kept", SAME_ID, name="two", value=2)
    renamed = build_tiny(tmp_path / "renamed", SAME_ID, name="three", value=2)
    daemon.upload(cached.full, keep=False)
    kept_digest = daemon.upload(kept.full)["digest"]
    renamed_digest = daemon.upload(renamed.full, keep=False)["digest"]
    daemon.post("/v1/binaries", cached.full).problem(409, "build_id_conflict")
    assert ask(daemon, kept.build_id, kept.local) == ("two", 1)
    for digest in kept_digest, renamed_digest:
        daemon.delete(f"/v1/binaries/{digest}").ok()
    assert ask(daemon, kept.build_id, kept.local) == ("one", 1)


def test_an_older_richer_file_does_not_lend_a_rebuild_its_names(daemon, tmp_path):
    old = build_tiny(tmp_path / "old", SAME_ID, name="before")
    new = build_tiny(tmp_path / "new", SAME_ID, "-g0", name="after")
    daemon.upload(old.full)
    daemon.upload(new.debug())
    for name in daemon.upload(new.stripped(link=True))["digest"], new.build_id:
        assert ask(daemon, name, new.local) == ("after", 0)


def test_names_from_a_symbol_table_alone_are_lent_only_with_a_warning(daemon, tmp_path):
    old = build_tiny(tmp_path / "old", SAME_ID, "-g0", name="before")
    new = build_tiny(tmp_path / "new", SAME_ID, "-g0", name="after")
    daemon.upload(old.full)
    linked = daemon.upload(new.stripped(link=True))["digest"]
    assert ask(daemon, linked, new.local) in ("no_symbols", "not_covered")
    assert "renamed" in daemon.upload(new.stripped())["warnings"][0]


def test_the_client_replaces_a_stand_in_with_its_own_debug_file(client, daemon, tmp_path):
    daemon.upload(build_tiny(tmp_path / "old", SAME_ID, name="before").debug())
    new = build_tiny(tmp_path / "new", SAME_ID, name="after")
    tree = tmp_path / "debug" / ".build-id" / new.build_id[:2]
    tree.mkdir(parents=True)
    new.debug().rename(tree / f"{new.build_id[2:]}.debug")
    result = client.run("lookup", "-e", new.stripped(), "--debug-file-directory",
                        tmp_path / "debug", hex(new.local))
    assert result.stdout.startswith("after\n")


def test_split_units_are_deleted_with_their_binary(daemon, tmp_path):
    tiny = build_tiny(tmp_path / "app", "-gsplit-dwarf")
    (unit,) = tmp_path.glob("*.dwo")
    full, debug = (daemon.post("/v1/binaries", parts=[("a", file), ("b", unit)]).json["digest"]
                   for file in (tiny.full, tiny.debug()))
    daemon.delete(f"/v1/binaries/{full}").ok()
    assert daemon.get(f"/v1/binaries/{debug}").json["wants"] == []
    daemon.delete(f"/v1/binaries/{tiny.build_id}").ok()
    assert daemon.status()["binaries"] == 0


def test_a_companion_of_another_build_is_refused(daemon, tiny, tmp_path):
    other = build_tiny(tmp_path / "other", value=2)
    daemon.upload(tiny.stripped())
    reply = daemon.post(f"/v1/binaries/{tiny.build_id}", parts=[("file", other.debug())])
    assert "other.debug" in reply.problem(422, "mismatch")["detail"]
    assert daemon.status()["binaries"] == 1


def test_a_binary_stays_when_a_companion_sent_with_it_is_refused(daemon, tiny, tmp_path):
    other = build_tiny(tmp_path / "other", value=2)
    reply = daemon.post("/v1/binaries", parts=[("a", tiny.full), ("b", other.debug())])
    assert ask(daemon, reply.problem(422, "mismatch")["digest"], tiny.local) == ("helper", 1)


def test_companions_may_come_in_the_upload_in_any_order(daemon, tmp_path):
    tiny = build_tiny(tmp_path / "app", "-gsplit-dwarf")
    (unit,) = tmp_path.glob("*.dwo")
    parts = [("binary", file) for file in (tiny.stripped(link=True), unit, tiny.debug())]
    stored = daemon.post("/v1/binaries", parts=parts).ok().json
    assert (stored["has"], stored["wants"]) == (["symbols", "lines"], [])


def test_a_missing_split_unit_is_named(daemon, tmp_path):
    tiny = build_tiny(tmp_path / "app", "-gsplit-dwarf")
    (unit,) = tmp_path.glob("*.dwo")
    stored = daemon.upload(tiny.full)
    assert [(want["role"], want["name"]) for want in stored["wants"]] == [("dwo", str(unit))]
    assert unit.name in stored["warnings"][0]
    unit_digest = daemon.upload(unit)["digest"]
    assert daemon.get(f"/v1/binaries/{tiny.build_id}").json["wants"] == []
    assert daemon.lookup(unit_digest, [0])["status"] == "invalid"


def test_a_split_unit_serves_only_the_binary_that_it_was_sent_for(daemon, tmp_path):
    first = build_tiny(tmp_path / "app", "-gsplit-dwarf")
    (unit,) = tmp_path.glob("*.dwo")
    daemon.post("/v1/binaries", parts=[("binary", first.full), ("binary", unit)]).ok()
    run("objcopy", "--remove-section=.comment", first.full, tmp_path / "other")
    other = daemon.upload(tmp_path / "other")
    assert [want["name"] for want in other["wants"]] == [str(unit)]
    assert daemon.get(f"/v1/binaries/{first.build_id}").json["wants"] == []

    daemon.upload(unit)
    described = daemon.get(f"/v1/binaries/{other['digest']}").json
    assert (described["wants"], described["unconfirmed"]) == ([], other["wants"])


def test_listing_pages_and_deleting(daemon, tiny):
    digests = sorted(daemon.upload(file)["digest"]
                     for file in (tiny.full, tiny.debug(), tiny.stripped()))
    first = daemon.get("/v1/binaries", limit=2).json
    second = daemon.get("/v1/binaries", limit=2, after=first["next"]).json
    assert [file["digest"] for file in first["binaries"] + second["binaries"]] == digests
    assert second["next"] is None

    assert daemon.delete(f"/v1/binaries/{digests[0]}").status == 204
    assert daemon.status()["binaries"] == 2
    assert daemon.delete(f"/v1/binaries/{tiny.build_id}").status == 204
    assert ask(daemon, tiny.build_id, tiny.local) == "module_missing"
    daemon.delete(f"/v1/binaries/{tiny.build_id}").problem(404, "missing")
    assert_holds(daemon)
    wait_until(lambda: daemon.status()["cache"]["bytes"] == 0, "the cache to empty")


def test_a_callers_space_is_read_before_the_shared_one(start_daemon, tmp_path):
    daemon = start_daemon("--listen", "127.0.0.1:0", "--anonymous")
    own = build_tiny(tmp_path / "own", SAME_ID, name="mine", value=1)
    public = build_tiny(tmp_path / "public", SAME_ID, name="ours", value=2)
    own_digest = daemon.upload(own.full)["digest"]
    assert ask(daemon.tcp, own.build_id, own.local) == "module_missing"
    daemon.tcp.get(f"/v1/binaries/{own_digest}").problem(404, "missing")

    public_digest = daemon.tcp.upload(public.full)["digest"]
    assert ask(daemon.tcp, own.build_id, own.local) == ("ours", 1)
    assert ask(daemon, own.build_id, own.local) == ("mine", 1)
    assert ask(daemon, public_digest, own.local) == ("ours", 1)
    daemon.delete(f"/v1/binaries/{public_digest}").problem(403, "forbidden")
