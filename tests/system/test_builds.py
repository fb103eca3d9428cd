"""Builds: uploads with labels, found, exempted and deleted, on one daemon and on replicas."""

import shutil
import time
from datetime import datetime, timezone

import pytest

from harness import catalogs
from harness.catalogs import CATALOGS
from harness.daemon import wait_until
from harness.replicas import Farm, trace
from harness.shop import build_shop, digest
from harness.store import Fleet, digest_of, maintain
from harness.team import Team
from harness.tiny import ask, build_tiny

on_both = pytest.mark.parametrize("catalog", CATALOGS)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    return Fleet(tmp_path_factory.mktemp("fleet"))


@pytest.fixture
def team(cleanup, tmp_path, catalog):
    return Team(cleanup, tmp_path, catalog)


def write_build(folder, fleet, **numbers):
    folder.mkdir()
    for name, number in numbers.items():
        (folder / name).write_bytes(fleet.binary(number))
    return folder


def labels_of(row):
    return [build["labels"] for build in row["builds"]]


@on_both
def test_two_builds_share_a_file_and_one_is_deleted(team, fleet, tmp_path):
    first = write_build(tmp_path / "1", fleet, lua=1, liblua=9)
    second = write_build(tmp_path / "2", fleet, lua=2, liblua=9)
    began = int(time.time())
    for folder in first, second:
        team.run("ci", "upload", "--label", f"build={folder.name}", "--label", "branch=main",
                 folder)
    one, two = ({"branch": "main", "build": number} for number in "12")

    found = team.run("alice", "list", "--label", "build=1", "--format", "json").json["binaries"]
    assert {row["digest"]: labels_of(row) for row in found} == {
        digest(first / "lua"): [one], digest(first / "liblua"): [two, one]}
    assert all(row["owner"] == "token:ci" and began <= row["uploaded_at"] <= time.time()
               and row["can"] == [] for row in found)
    fields = team.run("alice", "list", "--id", fleet.build_id(2).upper()).stdout.split("\t")
    assert fields[:4] + fields[6:] == [fleet.build_id(2), digest(second / "lua"), "lua", "program",
                                       "token:ci", "branch=main,build=2\n"]
    size = len(fleet.binary(1))
    assert [(row["labels"], row["files"], row["bytes"], row["can"])
            for row in team.rows("farm", "builds")] == [
        (labels, 2, 2 * size, ["delete", "exempt"]) for labels in (two, one)]

    alice = team.http("alice")
    assert labels_of(alice.lookup(fleet.build_id(1), [0])) == [one]
    job = alice.post("/v1/symbolize", fleet.trace(2, [0])).ok().json
    assert labels_of(job["modules"][0]) == [two]
    cached = alice.post("/v1/binaries", fleet.binary(2), keep=False).ok().json
    assert labels_of(cached) == [two]

    for name in "alice", "ci":
        assert "only a publish token" in team.run(name, "delete", "--label", "build=1",
                                                  status=1).stderr
        team.http(name).delete(f"/v1/binaries/{fleet.build_id(1)}").problem(403, "forbidden")
    # The output of the first upload names a file of the second build too.
    refusal = team.run("farm", "delete", digest(first / "lua"), digest(first / "liblua"), status=1)
    assert "is in 2 builds" in refusal.stderr
    dry = team.run("farm", "delete", "--dry-run", "--label", "build=1", "--format", "json").json
    assert (dry["builds"], dry["deleted_files"], dry["freed_bytes"], dry["kept_files"]) == (
        1, 1, size, 1)
    assert team.names("bob") == ["liblua", "lua", "lua"]

    before = team.http("farm").status()["quota"]["bytes"]
    lines = team.run("farm", "delete", "--label", "build=1").stdout.splitlines()
    assert sorted(lines[:2]) == [f"delete\t{digest(first / 'lua')}\tlua",
                                 f"keep\t{digest(first / 'liblua')}\tliblua"]
    assert lines[2].startswith("deleted 1 build and 1 file, and freed")
    assert before - team.http("farm").status()["quota"]["bytes"] == size
    assert [fleet.ask(alice, number) for number in (1, 2, 9)] == ["missing", "ok", "ok"]
    assert labels_of(alice.lookup(fleet.build_id(9), [0])) == [two]
    team.http("farm").delete("/v1/builds", label="build=1").problem(404, "not_found")
    team.http("farm").delete("/v1/builds").problem(400, "bad_option")

    team.run("farm", "delete", "--label", "branch=main")
    assert team.rows("bob") == team.rows("bob", "builds") == []
    catalogs.assert_holds(team.daemon, digest(second / "lua"))  # In alice's cache.
    catalogs.assert_sound(team.daemon)


@on_both
def test_the_status_counts_what_a_caller_sees(team, fleet):
    farm, alice, size = team.http("farm"), team.http("alice"), len(fleet.binary(1))

    def counts(caller):
        status = caller.status()
        return status["binaries"], status["traces"], status["data_bytes"]

    for number in 1, 2, 2:
        farm.post("/v1/binaries", fleet.binary(number), label="build=1", index=False).ok()
    alice.post("/v1/binaries", fleet.binary(3), keep=False).ok()
    assert (counts(farm), counts(alice)) == ((2, 0, 2 * size), (3, 0, 2 * size))
    alice.post(f"/v1/binaries/{fleet.build_id(3)}/keep").ok()
    text = fleet.trace(3, [0])
    alice.post("/v1/traces", text).ok()
    assert counts(alice) == (3, 1, 3 * size + len(text))
    farm.delete("/v1/builds", label="build=1").ok()
    assert (counts(farm), counts(alice)) == ((0, 0, 0), (1, 1, size + len(text)))


@on_both
def test_what_else_holds_a_file(team, fleet):
    farm, alice = team.http("farm"), team.http("alice")
    for number in 1, 2, 3:
        farm.post("/v1/binaries", fleet.binary(number), label="build=1", index=False).ok()
    farm.post("/v1/binaries", fleet.binary(1), index=False).ok()
    team.run("alice", "upload", "--label", "build=1", fleet.build_id(2))
    team.http(None).post("/v1/binaries", fleet.binary(3)).ok()
    team.http(None).post(f"/v1/binaries/{fleet.build_id(3)}/keep").ok()
    team.http(None).post("/v1/binaries", fleet.binary(4), label="a=b").problem(403, "forbidden")

    assert farm.delete("/v1/builds", label="build=1").ok().json["deleted_files"] == 2
    assert [fleet.ask(alice, number) for number in (1, 2, 3)] == ["ok", "ok", "missing"]
    assert fleet.ask(team.http("bob"), 2) == "missing"
    assert team.rows("bob", "builds") == []

    alice.post(f"/v1/binaries/{fleet.build_id(2)}/keep", label=["build=1", "os=arm"]).ok()
    assert alice.delete("/v1/builds", label="build=1", exact=True).ok().json["kept_files"] == 1
    team.run("alice", "upload", "--label", "build=2", fleet.build_id(2))
    alice.delete(f"/v1/binaries/{fleet.build_id(2)}").problem(409, "in_use")
    report = team.run("alice", "delete", "--force", "--format", "json", fleet.build_id(2),
                      digest_of(fleet.binary(2))).json
    assert (report["deleted_files"], report["freed_bytes"]) == (1, len(fleet.binary(2)))
    assert team.rows("alice", "builds") == []


@on_both
def test_an_upload_takes_the_same_work_whoever_else_has_the_file(team, fleet, catalog):
    """Or its time would tell that somebody has."""
    def work():
        sent = team.daemon.farm.s3.seen(r"^PUT .*\.copy\.") if catalog == "postgres" else []
        return team.http("eve").status()["indexer"]["runs"], len(sent)

    def upload(name):
        before = work()
        team.http(name).post("/v1/binaries", fleet.binary(1)).ok()
        return [new - old for old, new in zip(before, work())]

    first = upload("alice")
    assert first[0] and upload("bob") == upload("ci") == first
    assert upload("eve") == [0, 0]  # Everybody may know what is published.
    catalogs.assert_holds(team.daemon, digest_of(fleet.binary(1)))


def test_a_cached_copy_can_be_taken_back_alone(team, fleet):
    farm = team.http("farm")
    farm.post("/v1/binaries", fleet.binary(1), index=False).ok()
    for number in 1, 2:
        farm.post("/v1/binaries", fleet.binary(number), keep=False, index=False).ok()
    for number in 1, 2, 3:
        farm.delete(f"/v1/binaries/{digest_of(fleet.binary(number))}", keep=False).ok()
    assert [(row["build_id"], row["keep"]) for row in team.rows("farm", keep="any")] == [
        (fleet.build_id(1), True)]


def test_companions_come_and_go_with_their_build(team, tiny, tmp_path):
    shop = build_shop(tmp_path / "shop", "-gsplit-dwarf")
    other = build_tiny(tmp_path / "other", value=2)
    for number in 1, 2:
        team.run("ci", "upload", "--label", f"build={number}", shop.program)
    stripped = team.http("ci").upload(tiny.stripped(), label="build=1")
    team.http("ci").post(f"/v1/binaries/{stripped['digest']}", tiny.debug()).ok()
    assert team.names("bob", label="build=1") == ["", "app.stripped", "buy.dwo", "sell.dwo", "shop"]
    team.run("alice", "upload", "--label", "build=3", other.stripped(link=True))
    assert team.names("alice", label="build=3") == ["other.debug", "other.linked"]
    team.run("alice", "delete", "--label", "build=3")
    team.run("farm", "delete", "--label", "build=1")
    assert team.http("bob").get(f"/v1/binaries/{digest(shop.program)}").ok().json["wants"] == []
    assert ask(team.http("bob"), tiny.build_id, tiny.local) == "module_missing"
    team.run("farm", "delete", "--label", "build=2")
    catalogs.assert_holds(team.daemon)


@on_both
def test_a_release_outlives_the_retention(cleanup, tmp_path, catalog, fleet):
    team = Team(cleanup, tmp_path, catalog, "--retention", "1d")
    ci, farm = team.http("ci"), team.http("farm")

    def upload(number, label, **options):
        ci.post("/v1/binaries", fleet.binary(number), label=label, index=False, name=number,
                **options).ok()

    def pass_two_days():
        for table in "uploads", "files":
            catalogs.execute(team.daemon, f"UPDATE {table} SET kept_at = kept_at - 172800000000")

    def assert_left(names, builds):
        farm.delete("/v1/builds", label="wake=up").problem(404, "not_found")
        wait_until(lambda: (team.names("bob"), [row["labels"]["v"] for row in team.rows(
            "bob", "builds")]) == (names, builds), f"the retention to leave {names}")

    upload(1, "v=release", exempt=True)
    upload(2, "v=promoted")
    for number in 1, 3, 4:
        upload(number, "v=nightly")
    team.run("ci", "exempt", "--label", "v=promoted")
    team.run("alice", "exempt", "--label", "v=nightly", status=1)
    pass_two_days()
    upload(4, "v=today")
    assert_left(["1", "2", "4"], ["today", "promoted", "release"])

    team.run("ci", "exempt", "--revoke", "--label", "v=release", status=1)
    team.run("farm", "exempt", "--revoke", "--label", "v=release")
    assert [row["exempt"] for row in team.rows("bob", "builds")] == [False, True, False]
    pass_two_days()
    assert_left(["2"], ["promoted"])


@pytest.mark.parametrize("labels, words", [
    (["build"], "has no value"), (["build="], "has no value"), (["=1"], "bad key"),
    (["a b=1"], "bad key"), (["a=1\n2"], "bad value"), (["a=" + "x" * 256], "bad value"),
    ([b"a=\xff"], "bad value"), (["a=1", "a=2"], "two values"),
    ([f"k{i}=1" for i in range(17)], "too many"),
    ([f"k{i}=" + "x" * 250 for i in range(8)], "too many")])
def test_a_bad_label_is_refused(shared_daemon, labels, words):
    reply = shared_daemon.post("/v1/traces", trace(1), label=labels)
    assert words in reply.problem(400, "bad_option")["detail"]


@on_both
def test_labels_are_a_set_of_texts(team):
    odd = {"z": "a\"b\\c'; --", "url": "https://ci/?a=1&b=%41", "é".encode().hex(): "é <b>"}
    odd |= {f"k{i}": "x" * 140 for i in range(13)}
    labels = [f"{key}={value}" for key, value in odd.items()]
    alice = team.http("alice")
    alice.post("/v1/traces", trace(1), label=labels).ok()
    alice.post("/v1/traces", trace(2), label=[f" {text}\r" for text in reversed(labels)]).ok()
    assert [(row["labels"], row["files"]) for row in team.rows("alice", "builds")] == [(odd, 2)]
    rows = team.rows("alice", "traces", label=labels, owner="token:alice", since="1d", until="0s",
                     id="sha256-", sort="name", after=digest_of(b"").replace("e", "0") + ".")
    assert [labels_of(row) for row in rows] == [[odd], [odd]]
    alice.post("/v1/traces", trace(1), label="a=1", keep=False).problem(400, "bad_option")
    alice.post("/v1/traces", trace(1), exempt=True).problem(400, "bad_option")


@on_both
def test_lists_agree_with_a_plain_filter_and_sort(team):
    """There are more rows than the first budget of a search, so that it takes each of its ways."""
    began = 1_700_000_000
    words = ["Lua", "libssl", "a-name-that-is-longer-than-32-characters", "Café", "100%_x"]
    stored = []
    for number in range(170):
        who = "alice" if number % 17 == 0 else "ci"
        row = {"name": f"{words[number % 5]}-{number // 10}", "who": who,
               "body": trace(number, number % 7 * 10), "labels": ["all=1", f"build={number // 4}"]}
        row["id"] = team.http(who).post("/v1/traces", row["body"], name=row["name"], validate=False,
                                        label=row["labels"]).ok().json["trace_id"]
        stored.append(row)
    team.http("bob").post("/v1/traces", trace(999), name="Lua", label="all=1").ok()
    team.http("alice").post("/v1/traces", trace(998), name="Lua", keep=False).ok()
    catalogs.execute(team.daemon, f"UPDATE files SET uploaded_at = ({began} + size * 3600) * "
                                  "CAST(1000000 AS bigint)")
    for row in stored:
        row["time"] = began + len(row["body"]) * 3600
    middle = sorted(row["time"] for row in stored)[85]
    day = datetime.fromtimestamp(middle, timezone.utc)
    keys = {"id": lambda row: "", "time": lambda row: row["time"],
            "name": lambda row: row["name"].encode().lower(), "size": lambda row: len(row["body"])}
    filters = [
        ({}, lambda row: True),
        ({"label": "all=1"}, lambda row: True),
        ({"label": ["all=1", "build=17"]}, lambda row: "build=17" in row["labels"]),
        ({"label": ["all=1", "other=1"]}, lambda row: False),
        ({"owner": "token:alice"}, lambda row: row["who"] == "alice"),
        ({"name": "-"}, lambda row: True),
        ({"name": "LU"}, lambda row: "Lua" in row["name"]),
        ({"name": "fé-1"}, lambda row: "fé-1" in row["name"]),
        ({"name": "%_"}, lambda row: "%_" in row["name"]),
        ({"name": words[2] + "-3"}, lambda row: row["name"] == words[2] + "-3"),
        ({"id": "A"}, lambda row: row["id"].startswith("sha256-a")),
        ({"id": stored[5]["id"]}, lambda row: row is stored[5]),
        ({"since": middle}, lambda row: row["time"] >= middle),
        ({"until": day.strftime("%F")}, lambda row: row["time"] // 86400 <= middle // 86400),
        ({"since": day.strftime("%FT%T-01:00"), "name": "ssl"},
         lambda row: row["time"] >= middle + 3600 and "ssl" in row["name"])]

    def listed(listed, **options):
        rows, after = [], ""
        while after is not None:
            page = team.http("alice").get(f"/v1/{listed}", after=after, validate=False,
                                          **options).ok().json
            rows += page[listed]
            after = page["next"]
        return rows

    for i, (options, passes) in enumerate(filters):
        for j, (sort, key) in enumerate(keys.items()):
            descends = (i + j) % 2 == 1
            expected = sorted(filter(passes, stored), key=lambda row: (key(row), row["id"]),
                              reverse=descends)
            rows = listed("traces", sort=sort, order="desc" if descends else "asc",
                          limit=5 + len(expected) // 5, **options)
            assert [row["trace_id"] for row in rows] == [row["id"] for row in expected], (
                options, sort)
    builds = dict.fromkeys((row["labels"][1], row["who"]) for row in reversed(stored))
    assert [(f"build={row['labels']['build']}", row["owner"].removeprefix("token:"))
            for row in listed("builds", label="all=1", limit=7)] == list(builds)
    assert team.names("alice", "traces", keep=False) == ["Lua"]
    assert len(team.run("alice", "list", "--traces", "--name", "lua").stdout.splitlines()) == 34
    for options in {"since": "2026-02-30"}, {"id": "xyz"}, {"sort": "time", "after": "x"}:
        team.http("alice").get("/v1/traces", **options).problem(400, "bad_option")


def test_a_file_in_two_spaces_is_listed_once_and_found_by_either_build(team, fleet):
    team.http("ci").post("/v1/binaries", fleet.binary(1), label="build=1", index=False).ok()
    team.run("alice", "upload", fleet.build_id(1))
    assert [row["space"] for row in team.rows("alice")] == ["token:alice"]
    assert [row["space"] for row in team.rows("alice", label="build=1")] == ["shared"]


@pytest.mark.parametrize("way", ["restore", "repair", "migrate"])
def test_builds_titles_and_shares_move_with_the_data(cleanup, team, fleet, tmp_path, way):
    team.http("ci").post("/v1/binaries", fleet.binary(1), label="v=1", exempt=True).ok()
    team.http("farm").post("/v1/binaries", fleet.binary(1), label="v=2", name="lua").ok()
    folder = write_build(tmp_path / "alice", fleet, app=2)
    (folder / "trace").write_bytes(fleet.trace(2, [3]))
    link = team.run("alice", "share", "--title", "Slow", folder / "trace").stdout.strip()

    def lists():
        return [team.rows("alice", listed) for listed in ("binaries", "traces", "builds")]

    before = lists()
    daemon = team.daemon
    daemon.stop()
    if way == "migrate":
        farm = Farm(cleanup)
        assert farm.maintain("--migrate", state=daemon.state).returncode == 0
        team.daemon = team.daemons[0] = farm.replica(*team.flags)
    else:
        assert maintain(daemon.state, "--backup", tmp_path / "backup").returncode == 0
        shutil.rmtree(daemon.state)
        if way == "repair":
            daemon.start()
            daemon.stop()
        assert maintain(daemon.state, f"--{way}", tmp_path / "backup").returncode == 0
        daemon.start()
    assert lists() == before
    assert team.names("alice", "traces") == ["trace"]
    assert team.run("bob", "symbolize", "--no-lines", link).stdout == fleet.symbolized(2, [3])
    team.run("alice", "delete", link)
    team.run("farm", "delete", "--label", "v=2")
    assert team.names("alice") == ["lua"]
