"""Quotas, the ownership of a build-id and deletion hold when replicas act at the same moment."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from harness.access import caller, token_flags
from harness.daemon import wait_until
from harness.replicas import trace, within
from harness.s3 import Gate
from harness.shop import digest
from harness.store import digest_of
from harness.tiny import ask, build_tiny

SIZE = len(trace(0, 10000))


@pytest.fixture(scope="module")
def rivals(tmp_path_factory):
    """Other code and other names under one build-id."""
    folder = tmp_path_factory.mktemp("rivals")
    return [build_tiny(folder / name, "-g", "-Wl,--build-id=0xabcd1234", name=name, value=value)
            for value, name in enumerate(["first", "second"], 2)]


def race(farm, uploads):
    """Their replies. All are held at the bucket, past any early check, and then at the door of
    the database until at least two wait there."""
    gate = Gate()
    farm.s3.inject(r"^PUT .*\.copy\.", gate, times=len(uploads))
    before = len(farm.s3.seen(r"^PUT .*\.copy\."))
    with ThreadPoolExecutor(len(uploads)) as pool:
        pending = [pool.submit(upload) for upload in uploads]
        wait_until(lambda: len(farm.s3.seen(r"^PUT .*\.copy\.")) - before
                   + sum(each.done() for each in pending) == len(uploads), "all to be under way")
        with farm.database.transaction("LOCK store IN EXCLUSIVE MODE"):
            gate.open()
            farm.wait_for_writers(2)
        return [each.result() for each in pending]


def test_of_two_uploads_under_one_build_id_exactly_one_is_acknowledged(farm, rivals):
    replicas = farm.replica(), farm.replica()
    replies = race(farm, [partial(replica.post, "/v1/binaries", rival.full)
                          for replica, rival in zip(replicas, rivals)])
    assert sorted(reply.status for reply in replies) == [200, 409]
    winner, loser = rivals if replies[0].status == 200 else reversed(rivals)
    for replica in *replicas, farm.replica():
        assert ask(replica, "abcd1234", winner.local) == (winner.full.name, 1)
        assert ask(replica, digest(loser.full), loser.local) == (loser.full.name, 1)
        replica.post("/v1/binaries", loser.full).problem(409, "build_id_conflict")


def test_a_long_upload_does_not_take_an_id_that_was_given_meanwhile(farm, rivals):
    a, b = farm.replica(), farm.replica()
    gate = Gate()
    farm.s3.inject(r"^PUT .*\.copy\.", gate)
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(a.post, "/v1/binaries", rivals[0].full)
        gate.wait()
        b.post("/v1/binaries", rivals[1].full).ok()
        gate.open()
        slow.result().problem(409, "build_id_conflict")


@pytest.mark.parametrize("flag, names, keep, code", [
    ("--data-limit", ["alice"], True, "quota_exceeded"),
    ("--total-data-limit", ["farm", "ops"], True, "quota_exceeded"),
    ("--object-store-cache-limit", ["alice"], False, "no_space")])
def test_racing_uploads_pass_no_limit(farm, tmp_path, flag, names, keep, code):
    replicas = [farm.replica(*token_flags(tmp_path), flag, str(3 * SIZE)) for _ in range(2)]
    replies = race(farm, [partial(caller(replicas[number % 2], names[number % len(names)]).post,
                                  "/v1/traces", trace(number, 10000), keep=keep)
                          for number in range(6)])
    taken = sorted(reply.json["trace_id"] for reply in replies if reply.status == 200)
    assert len(taken) == 3
    for reply in replies:
        assert reply.status == 200 or flag in reply.problem(507, code)["detail"]
    wait_until(lambda: farm.copies() == taken, "the bytes of the refused files to go")
    farm.assert_sound()


def test_racing_uploads_of_one_file_leave_one_copy_and_count_once(farm):
    replicas = farm.replica(), farm.replica()
    replies = race(farm, [partial(replica.post, "/v1/traces", trace(1, 10000))
                          for replica in replicas * 2])
    assert [reply.status for reply in replies] == [200] * 4
    assert replicas[0].status()["quota"]["bytes"] == SIZE
    wait_until(lambda: len(farm.copies()) == 1, "the spare copies to go")
    farm.assert_sound()


@pytest.mark.parametrize("uploader", ["alice", "bob"])
@pytest.mark.parametrize("held", ["the removal of the copy", "the upload's question",
                                  "the bucket's answer"])
def test_an_upload_survives_the_deletion_of_the_same_bytes(farm, tmp_path, held, uploader):
    a, b = (farm.replica(*token_flags(tmp_path)) for _ in range(2))
    trace_id = caller(a, "alice").post("/v1/traces", trace(1)).ok().json["trace_id"]
    (old_copy,), gate = farm.s3.names(r"\.copy\."), Gate()
    delete = partial(caller(a, "alice").delete, f"/v1/traces/{trace_id}")
    upload = partial(caller(b, uploader).post, "/v1/traces", trace(1))

    def wait_for_removal():
        wait_until(lambda: old_copy not in farm.s3.names(), "the old copy to go")
    if held == "the removal of the copy":
        farm.s3.inject(r"^DELETE .*\.copy\.", gate)
        delete().ok()
        gate.wait()
        upload().ok()
        gate.open()
        wait_for_removal()
    else:
        farm.s3.inject(r"^LIST .*\.copy\.", gate.after if held == "the bucket's answer" else gate)
        with ThreadPoolExecutor() as pool:
            pending = pool.submit(upload)
            gate.wait()
            delete().ok()
            wait_for_removal()
            gate.open()
            pending.result().ok()
    assert [farm.s3.objects[name] for name in farm.s3.names(r"\.copy\.")] == [trace(1)]
    caller(a, uploader).get(f"/v1/traces/{trace_id}").ok()
    assert caller(b, "ops").status()["lost_files"] == 0
    farm.assert_sound()


def test_keeping_is_not_acknowledged_for_bytes_that_were_deleted_meanwhile(farm):
    a, b = farm.replica(), farm.replica()
    trace_id, gate = a.post("/v1/traces", trace(1), keep=False).ok().json["trace_id"], Gate()
    farm.s3.inject(r"^LIST .*\.copy\.", gate.after)
    with ThreadPoolExecutor() as pool:
        keeping = pool.submit(b.post, f"/v1/traces/{trace_id}/keep")
        gate.wait()
        a.delete(f"/v1/traces/{trace_id}").ok()
        wait_until(lambda: not farm.copies(), "the copy to go")
        gate.open()
        assert (keeping.result().status, farm.copies()) in [(404, []), (200, [trace_id])]
    farm.assert_sound()


def test_an_upload_that_outlasts_its_day_is_not_acknowledged_without_its_bytes(farm):
    slow, gate = farm.replica(), Gate()
    farm.s3.inject(r"^PUT .*\.copy\.", gate.after)
    with ThreadPoolExecutor() as pool:
        upload = pool.submit(slow.post, "/v1/traces", trace(1))
        gate.wait()
        farm.database.execute("UPDATE objects SET due_at = 0")
        farm.replica()
        wait_until(lambda: not farm.copies(), "the upkeep")
        gate.open()
        assert (upload.result().status, farm.copies()) in [(503, []), (200, [digest_of(trace(1))])]
    farm.assert_sound()


def test_a_download_that_meets_a_deletion_reports_no_loss(farm, rivals):
    a, b, gate = farm.replica(), farm.replica(), Gate()
    program = rivals[0]
    a.upload(program.full, index=False)
    farm.s3.inject(r"^GET .*\.copy\.", gate)
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(ask, b, program.build_id, program.local)
        gate.wait()
        a.delete(f"/v1/binaries/{program.build_id}").ok()
        wait_until(lambda: not farm.copies(), "the copy to go")
        a.upload(program.full, index=False)
        gate.open()
        assert answer.result() in ("module_missing", ("first", 1))
    assert a.status()["lost_files"] == 0
    within(1, lambda: ask(b, program.build_id, program.local) == ("first", 1))
