"""A replica copes with a store that fails in each of the ways in which S3 may."""

import gzip
import os
import random
from contextlib import suppress
from pathlib import Path

import pytest

from harness import s3
from harness.client import Client
from harness.daemon import Daemon, wait_until
from harness.metrics import metric
from harness.replicas import LOCATION, PATIENT, PREFIX, Farm, trace
from harness.s3 import Gate, Reply, cut_short, failing, flip_a_bit, garbled, lost_reply
from harness.shop import digest
from harness.tiny import ask, build_tiny
from harness.xray import basic_log, basic_record, recorded, yaml_map


@pytest.fixture
def farm(cleanup):
    return Farm(cleanup)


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
    for pattern in r"^PUT .*\.copy\.", r"^PUT .*/keys/", r"^PUT .*\.record\.", "^LIST .*/files/":
        for fault in failing(503, "SlowDown"), lost_reply, failing(400, "RequestTimeout"):
            farm.s3.inject(pattern, fault)
    farm.s3.inject("^LIST .*/keys/", cut_short)
    farm.s3.inject("^LIST .*/keys/", lambda serve: Reply(200, b"<html>a proxy's page</html>"))
    a.upload(tiny.full, index=False)
    for pattern in r"^GET .*\.record\.", r"^GET .*\.copy\.", r"^GET .*\.index\.":
        for fault in failing(500, "InternalError"), cut_short, cut_short, garbled:
            farm.s3.inject(pattern, fault)
    for replica, runs in (b, 1), (a, 0):
        assert ask(replica, tiny.build_id, tiny.local) == ("helper", 1)
        assert replica.status()["indexer"]["runs"] == runs
    assert farm.s3.heal() == farm.s3.refusals == []
    assert metric(b, "object_store_failures_total") == b.status()["object_store"]["failures"] == 6


def test_a_listing_that_ends_early_is_no_miss(farm, tiny):
    farm.replica().upload(tiny.full)
    new = farm.replica()
    farm.s3.inject("^LIST .*/keys/",
                   lambda serve: s3.document("ListBucketResult", s3.fields(IsTruncated="true")))
    new.get(f"/v1/binaries/{tiny.build_id}").problem(503, "unavailable")
    new.get(f"/v1/binaries/{tiny.build_id}").ok()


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


@pytest.mark.parametrize("refused", [r"\.copy\.", "/keys/", r"\.record\."])
def test_an_upload_that_the_store_lacks_is_not_acknowledged(farm, tiny, refused):
    replica = farm.replica()
    farm.s3.inject(f"^PUT .*{refused}", failing(403, "AccessDenied"))
    assert "AccessDenied" in replica.post("/v1/binaries", tiny.full).problem(
        503, "unavailable")["detail"]
    replica.get(f"/v1/binaries/{tiny.build_id}").problem(404, "missing")
    assert replica.get("/v1/binaries").json["binaries"] == []


def test_damage_in_the_bucket_is_never_an_answer(farm, tmp_path):
    tiny = build_tiny(tmp_path / "build/tiny", "-g")
    farm.replica().upload(tiny.full)
    for name in farm.s3.names(r"\.(index|copy)\."):
        farm.s3.put(name, flip_a_bit(farm.s3.objects[name]))
    replica = farm.replica()
    module = replica.lookup(tiny.build_id, [tiny.local])
    assert module["status"] == "unavailable" and "checksum" in str(module)
    with Client(replica.address) as client:
        client.run("upload", tiny.full.parent)
    assert tiny.full.read_bytes() in farm.s3.objects.values()
    new = farm.replica()
    assert ask(new, tiny.build_id, tiny.local) == ("helper", 1)
    assert new.status()["indexer"]["runs"] == 0


@pytest.mark.parametrize("kind", ["binaries", "traces"])
def test_an_upload_mends_a_damaged_record(farm, tmp_path, kind):
    tiny = build_tiny(tmp_path / "build/tiny", "-g")
    body = tiny.full.read_bytes() if kind == "binaries" else trace(1)
    stored = farm.replica().post(f"/v1/{kind}", body).ok().json
    path = f"/v1/{kind}/{stored.get('build_id') or stored['trace_id']}"
    (name,) = farm.s3.names(r"\.record\.")
    farm.s3.put(name, flip_a_bit(farm.s3.objects[name]))
    replica = farm.replica()
    assert "upload that file again" in replica.get(path).problem(500, "damaged_store")["detail"]
    if kind == "binaries":
        assert replica.lookup(tiny.build_id, [0])["status"] == "unavailable"
        with Client(replica.address) as client:
            client.run("upload", tiny.full.parent)
    else:
        replica.post("/v1/traces", body).ok()
    new = farm.replica()
    assert new.get(path).ok().json["size"] == len(body)
    assert len(new.get(f"/v1/{kind}").ok().json[kind]) == 1


def test_commands_get_by_on_cached_binaries(farm, tiny, tmp_path):
    replica = farm.replica()
    replica.upload(tiny.full)
    bare = build_tiny(tmp_path / "bare", "-g", value=3)
    replica.upload(bare.stripped(link=True))
    xray = recorded("basic-single")
    replica.upload(xray.program)
    calls, more, log = tmp_path / "calls", tmp_path / 'more".gz', tmp_path / "xray"
    calls.write_text(f"{tiny.local:#x} ({tiny.full})\n")
    more.write_bytes(gzip.compress(f"{tiny.addresses['work']:#x} ({tiny.full})\n".encode()))
    log.write_bytes(basic_log([basic_record(0, 1, 10), basic_record(1, 1, 20)]))
    # Unlike a closed port, a refusal is not tried again, which saves seconds.
    farm.s3.inject("", failing(403, "AccessDenied"), times=1_000_000)
    wait_until(lambda: not replica.status()["object_store"]["up"], "the store to count as down")
    with Client(replica.address) as client:
        assert client.run("symbolize", calls).stdout.startswith("helper ")
        assert client.run("symbolize", input=calls.read_text()).stdout.startswith("helper ")
        order = client.run("orderfile", "--target", tiny.full, "-e", tiny.full, calls, more).stdout
        assert {"helper", "work"} <= set(order.split())
        client.run("check", calls)
        assert "helper" in client.run("symbols", tiny.full).stdout
        assert "fib" in client.run("xray", "-e", xray.program, xray.log).stdout
        assert "mapped" in client.run("xray", "--map", "-", log, input=yaml_map("mapped")).stdout
        poorer = client.run("lookup", "-e", bare.stripped(link=True), hex(bare.local))
        assert poorer.stdout.startswith("??") and "without the debug files" in poorer.stderr
        more.write_text(f"{bare.local:#x} ({bare.full})\n" + calls.read_text())
        partial = client.run("symbolize", more)
        assert [line.split()[0] for line in partial.stdout.splitlines()] == ["??", "helper"]
        assert f"{bare.full}: the object store" in partial.stderr
        client.run("symbolize", "--on-missing", "fail", more, status=1)
        assert "bucket    down\n" in client.run("status").stdout
        assert "object store" in client.run("open", "--no-browser", calls, status=1).stderr


@pytest.mark.parametrize("how", ["stopped", "hung"])
def test_while_the_store_is_down(farm, tiny, tmp_path, how):
    other = build_tiny(tmp_path / "other", "-g", value=2)
    farm.replica().upload(other.full)
    replica = farm.replica()
    replica.upload(tiny.full)
    bare = build_tiny(tmp_path / "bare", value=3)
    replica.upload(bare.stripped())
    gate = Gate()
    if how == "stopped":
        farm.s3.stop()
        replica.restart()
    else:
        replica.restart(*replica.flags, "--object-store-timeout", "1s")
        farm.s3.inject("", gate, times=1_000_000)

    for known in tiny.build_id, digest(tiny.full):
        assert ask(replica, known, tiny.local) == ("helper", 1)
    incomplete = replica.post("/v1/lookup",
                              json={"modules": [{"id": bare.build_id, "addresses": []}]})
    assert incomplete.json["modules"][0]["status"] == "ok"
    assert "the bucket may have more files" in incomplete.text
    wait_until(lambda: not replica.status()["object_store"]["up"], "the store to count as down")
    assert metric(replica, "object_store_up") == 0
    assert replica.lookup(other.build_id, [0])["status"] == "unavailable"
    replica.get("/healthz").ok()
    if how == "stopped":
        with Client(replica.address) as client:
            assert "helper" in client.run("lookup", "-e", tiny.full, hex(tiny.local)).stdout
        trace_path = f"/v1/traces/sha256-{'0' * 64}"
        for reply in (replica.get("/v1/binaries/00ff"), replica.get("/v1/binaries"),
                      replica.get(trace_path), replica.post("/v1/traces", trace(1), keep=False),
                      replica.post("/v1/binaries", tiny.full),
                      replica.delete(f"/v1/binaries/{tiny.build_id}")):
            reply.problem(503, "unavailable")
        farm.s3.start()
    farm.s3.heal()
    gate.open()
    wait_until(lambda: replica.lookup(other.build_id, [0])["status"] == "ok", "the store's files")
    assert ask(replica, other.build_id, other.local) == ("helper", 1)
    wait_until(lambda: metric(replica, "object_store_up") == 1, "the store to count as up")


def test_a_bucket_in_the_hosts_name(farm, tiny):
    endpoint = {"AWS_ENDPOINT_URL": f"http://{s3.BUCKET}.localhost:{farm.s3.port}/"}
    with Daemon("--object-store", LOCATION, *PATIENT,
                env=farm.s3.environment | endpoint) as replica:
        replica.upload(tiny.full)
    assert ask(farm.replica(), tiny.build_id, tiny.local) == ("helper", 1)


@pytest.mark.parametrize("location, variables, status, words", [
    (LOCATION, {"AWS_SECRET_ACCESS_KEY": "wrong-secret"}, 1, "403 SignatureDoesNotMatch"),
    (LOCATION, {"AWS_SESSION_TOKEN": ""}, 1, "400 InvalidToken"),
    (LOCATION, {"AWS_ACCESS_KEY_ID": ""}, 2, "needs AWS_ACCESS_KEY_ID"),
    (LOCATION, {"AWS_SESSION_TOKEN": "wrong-secret\r\nX: y"}, 2, "AWS_SESSION_TOKEN holds"),
    ("s3://another/farm", {}, 1, "404 NoSuchBucket"),
    (f"s3://{s3.BUCKET}/newer", {}, 1, "layout that this tracesymd does not know"),
    (s3.BUCKET, {}, 2, "give s3://BUCKET/PREFIX")])
def test_wrong_settings_are_refused_at_the_start(farm, tmp_path, location, variables, status,
                                                 words):
    farm.s3.put("newer/format", b"tracesym bucket 2\n")
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/credentials").write_text(f"[default]\naws_access_key_id={s3.ACCESS_KEY}\n")
    done = farm.tracesymd(tmp_path / "state", "--object-store", location,
                          env=variables | {"HOME": str(tmp_path)})
    assert (done.returncode, words in done.stderr) == (status, True), done.stderr
    for secret in "wrong-secret", s3.SECRET_KEY, s3.SESSION_TOKEN, s3.ACCESS_KEY:
        assert secret not in done.stderr
    assert farm.s3.names() == ["newer/format"]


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
        assert b"AWS_" not in Path(f"/proc/{indexer}/environ").read_bytes()
    gate.open()
    assert ask(replica, tiny.build_id, tiny.local) == ("helper", 1)
    shown = replica.log + replica.get("/metrics").text + replica.get("/v1/status").text
    assert s3.SECRET_KEY not in shown and s3.SESSION_TOKEN not in shown
    assert farm.s3.objects[f"{PREFIX}/format"] == b"tracesym bucket 1\n"
