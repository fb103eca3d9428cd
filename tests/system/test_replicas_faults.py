"""A replica copes with a bucket that fails in each of the ways in which S3 may, and with damage."""

import os
import random
from contextlib import suppress
from pathlib import Path

import pytest

from harness import s3
from harness.client import Client
from harness.daemon import wait_until
from harness.metrics import metric
from harness.postgres import PASSWORD
from harness.replicas import HOUR, PREFIX, trace, within
from harness.s3 import Gate, Reply, cut_short, failing, flip_a_bit, garbled, lost_reply
from harness.shop import digest
from harness.tiny import ask, build_tiny


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return build_tiny(tmp_path_factory.mktemp("tiny") / "tiny", "-g")


@pytest.fixture(scope="module")
def large(tiny):
    """A binary that takes two parts."""
    path = tiny.full.with_name("large")
    path.write_bytes(tiny.full.read_bytes() + random.Random(1).randbytes(17 << 20))
    return path


def test_the_mock_signs_as_in_amazons_worked_example():
    headers = {
        "host": "examplebucket.s3.amazonaws.com", "range": "bytes=0-9",
        "x-amz-content-sha256": "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
        "x-amz-date": "20130524T000000Z"}
    assert s3.signature("wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", "us-east-1", "GET", "/test.txt",
                        {}, headers) == (
        "f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41")


def test_passing_faults_are_tried_again(farm, tiny):
    a, b = farm.replica(), farm.replica()
    for pattern in r"^PUT .*\.copy\.", "^LIST .*/files/":
        for fault in failing(503, "SlowDown"), lost_reply, failing(400, "RequestTimeout"):
            farm.s3.inject(pattern, fault)
    farm.s3.inject("^LIST .*/files/", cut_short)
    farm.s3.inject("^LIST .*/files/", lambda serve: Reply(200, b"<html>a proxy's page</html>"))
    for _ in range(2):
        a.upload(tiny.full, index=False)
    for pattern in r"^GET .*\.copy\.", r"^GET .*\.index\.":
        for fault in failing(500, "InternalError"), cut_short, cut_short, garbled:
            farm.s3.inject(pattern, fault)
    assert ask(b, tiny.build_id, tiny.local) == ("helper", 1)
    assert ask(a, tiny.build_id, tiny.local) == ("helper", 1)
    assert [replica.status()["indexer"]["runs"] for replica in (a, b)] == [0, 1]
    assert farm.s3.heal() == farm.s3.refusals == []
    assert metric(b, "object_store_failures_total") == b.status()["object_store"]["failures"] == 3


def test_a_listing_that_ends_early_shows_no_loss(farm):
    replica = farm.replica()
    trace_id = replica.post("/v1/traces", trace(1)).ok().json["trace_id"]
    farm.s3.inject("^LIST .*/files/",
                   lambda serve: s3.document("ListBucketResult", s3.fields(IsTruncated="true")))
    replica.post(f"/v1/traces/{trace_id}/keep").problem(503, "unavailable")
    assert replica.status()["lost_files"] == 0
    replica.post(f"/v1/traces/{trace_id}/keep").ok()


def test_a_large_file_goes_in_parts(farm, tiny, large):
    replica = farm.replica()
    farm.s3.inject(r"\?partNumber", failing(403, "AccessDenied"))
    replica.post("/v1/binaries", large).problem(503, "unavailable")
    assert not farm.s3.uploads and not farm.s3.names("/files/")

    farm.s3.inject(r"\?partNumber", failing(500, "InternalError"))
    farm.s3.inject(r"^POST .*\?uploadId", failing(200, "InternalError"))
    farm.s3.inject(r"^POST .*\?uploadId", lost_reply)
    replica.upload(large, index=False)
    assert [farm.s3.objects[name] for name in farm.s3.names(r"\.copy\.")] == [large.read_bytes()]
    assert farm.s3.heal() == farm.s3.refusals == []
    assert ask(farm.replica(), digest(large), tiny.local) == ("helper", 1)


def test_an_upload_that_the_bucket_refuses_is_not_acknowledged(farm, tiny):
    replica = farm.replica()
    farm.s3.inject(r"^PUT .*\.copy\.", failing(403, "AccessDenied"))
    assert "AccessDenied" in replica.post("/v1/binaries", tiny.full).problem(
        503, "unavailable")["detail"]
    wait_until(lambda: replica.status()["object_store"]["up"], "the bucket to count as up")
    replica.get(f"/v1/binaries/{tiny.build_id}").problem(404, "missing")
    assert replica.get("/v1/binaries").json["binaries"] == []
    assert replica.status()["quota"]["bytes"] == 0


def test_what_a_killed_upload_left_goes_after_a_day_and_nothing_else(farm, large):
    foreign = [f"{PREFIX}/files/README", f"{PREFIX}/files/sha256-{'a' * 64}.copy.1"]
    replica, gates = farm.replica(), [Gate(), Gate()]
    for name in foreign:
        farm.s3.put(name, b"")
    farm.s3.inject(r"\?partNumber", gates[0])
    farm.s3.inject(r"^PUT .*\.copy\.\w+$", gates[1].after)
    for gate, path, body in zip(gates, ["binaries", "traces"], [large.read_bytes(), trace(1)]):
        connection = replica.connect()
        connection.request("POST", f"/v1/{path}", body)
        gate.wait()
        farm.cleanup.callback(connection.close)
    replica.kill()
    for gate in gates:
        gate.open()
    assert len(farm.s3.uploads) == 1 and len(farm.copies()) == 2
    farm.assert_sound()

    due = farm.database.rows("SELECT due_at / 1e6 - extract(epoch FROM now()) FROM objects")
    assert len(due) == 2 and all(23 * HOUR < seconds <= 24 * HOUR for seconds, in due)
    farm.database.execute("UPDATE objects SET due_at = 0")
    replica.start()
    wait_until(lambda: not farm.s3.uploads and farm.s3.names("/files/") == foreign, "the upkeep")


def test_a_deletion_that_the_bucket_refuses_is_made_good(farm):
    first = farm.replica()
    trace_id = first.post("/v1/traces", trace(1)).ok().json["trace_id"]
    farm.s3.inject("^DELETE .*/files/", failing(403, "AccessDenied"), times=1_000_000)
    first.delete(f"/v1/traces/{trace_id}").ok()
    wait_until(lambda: farm.s3.seen("^DELETE .*/files/"), "the attempt")
    first.stop()
    farm.s3.heal()
    farm.database.execute("UPDATE objects SET due_at = 0")
    farm.replica()
    wait_until(lambda: not farm.copies(), "another replica's upkeep")


def test_a_damaged_index_is_made_anew(farm, tiny):
    farm.replica().upload(tiny.full)
    (name,) = farm.s3.names(r"\.index\.")
    farm.s3.put(name, flip_a_bit(farm.s3.objects[name]))
    for runs in 1, 0:
        replica = farm.replica()
        assert ask(replica, tiny.build_id, tiny.local) == ("helper", 1)
        assert replica.status()["indexer"]["runs"] == runs


@pytest.mark.parametrize("how", ["vanished", "damaged"])
def test_a_lost_file_is_told_of_until_an_upload_mends_it(farm, tmp_path, how):
    tiny = build_tiny(tmp_path / "build/tiny", "-g")
    first = farm.replica()
    first.upload(tiny.full, index=False)
    (name,) = farm.s3.names(r"\.copy\.")
    body = farm.s3.objects.pop(name)
    if how == "damaged":
        farm.s3.put(name, flip_a_bit(body))
    replica = farm.replica()
    assert ask(replica, tiny.build_id, tiny.local) == "module_missing"
    assert first.status()["lost_files"] == metric(replica, "lost_files") == 1
    done = farm.maintain("--check")
    assert done.returncode == 1 and "binary tiny of uid:" in done.stdout + done.stderr

    with Client(replica.address) as client:
        client.run("upload", tiny.full.parent)
    assert body in farm.s3.objects.values() and first.status()["lost_files"] == 0
    assert ask(farm.replica(), tiny.build_id, tiny.local) == ("helper", 1)
    farm.assert_sound()


@pytest.mark.parametrize("how", ["vanished", "truncated"])
def test_no_upload_is_acknowledged_on_the_strength_of_a_copy_that_is_gone(farm, tmp_path, how):
    """The replica still has the file on its disk, so only the bucket can tell."""
    tiny = build_tiny(tmp_path / "build/tiny", "-g")
    replica = farm.replica()
    with Client(replica.address) as client:
        for upload in lambda: replica.upload(tiny.full), lambda: client.run("upload", tiny.full):
            replica.upload(tiny.full)
            for name in farm.s3.names(r"\.copy\."):
                del farm.s3.objects[name]
                if how == "truncated":
                    farm.s3.put(name, b"\x7fELF")
            upload()
            assert tiny.full.read_bytes() in farm.s3.objects.values()
    farm.assert_sound()


def test_a_vanished_object_that_is_put_back_answers_within_ten_seconds(farm, tiny):
    farm.replica(timeouts=()).upload(tiny.full, index=False)
    (name,) = farm.s3.names(r"\.copy\.")
    body, replica = farm.s3.objects.pop(name), farm.replica(timeouts=())
    assert ask(replica, tiny.build_id, tiny.local) == "module_missing"
    farm.s3.put(name, body)
    within(10, lambda: replica.status()["lost_files"] == 0)
    assert ask(replica, tiny.build_id, tiny.local) == ("helper", 1)


def test_credentials_stay_in_the_daemon(farm, tiny):
    """The indexer is caught while it waits for a binary that is still being downloaded."""
    farm.replica().upload(tiny.full, index=False)
    replica = farm.replica()
    gate = Gate()
    farm.s3.inject(r"^GET .*\.copy\.", gate)
    replica.post("/v1/lookup", json={"modules": [{"id": tiny.build_id, "addresses": []}]}, wait=0)
    gate.wait()
    indexers = []
    for thread in os.listdir(f"/proc/{replica.pid}/task"):
        with suppress(FileNotFoundError, ProcessLookupError):  # It served a request, and has ended.
            indexers += Path(f"/proc/{replica.pid}/task/{thread}/children").read_text().split()
    (indexer,) = indexers
    if os.access(f"/proc/{indexer}/environ", os.R_OK):
        environment = Path(f"/proc/{indexer}/environ").read_bytes()
        assert b"AWS_" not in environment and b"PGPASSWORD" not in environment
    gate.open()
    assert ask(replica, tiny.build_id, tiny.local) == ("helper", 1)
    shown = replica.log + replica.get("/metrics").text + replica.get("/v1/status").text
    assert not any(secret in shown for secret in (s3.SECRET_KEY, s3.SESSION_TOKEN, PASSWORD))


def test_many_objects_that_are_put_back_answer_together(farm):
    replica = farm.replica()
    for number in range(50):
        replica.post("/v1/traces", trace(number)).ok()
    replica.stop()
    farm.database.execute("UPDATE objects SET state = 'lost', due_at = 0; "
                          "UPDATE files SET lost = TRUE")
    replica.start()
    within(10, lambda: replica.status()["lost_files"] == 0)
