"""A replica finds its bucket and credentials as Amazon's tools do, and tells what it may not do."""

import pytest

from harness import s3
from harness.client import Client
from harness.daemon import Daemon, wait_until
from harness.metrics import metric
from harness.replicas import LOCATION, PATIENT, PREFIX, Farm, trace
from harness.s3 import failing

DENIED = failing(403, "AccessDenied")
ALWAYS = 1_000_000
NO_KEYS = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": "", "AWS_SESSION_TOKEN": ""}


@pytest.fixture
def farm(cleanup):
    return Farm(cleanup)


def problem(replica):
    state = replica.status()["object_store"]
    assert not (state["up"] and "problem" in state)
    return state.get("problem", "")


def wait_until_up(replica):
    wait_until(lambda: replica.status()["object_store"]["up"], "the bucket to count as up")


def credentials(token, profile="default"):
    return (f"# Renewed every hour\r\n[other]\naws_access_key_id = wrong\n\n[{profile}]\r\n"
            f"; aws_access_key_id = old\naws_access_key_id={s3.ACCESS_KEY}\r\nregion = x\n"
            f"AWS_Secret_Access_Key : {s3.SECRET_KEY}\naws_session_token = {token}\n"
            "[last]\naws_session_token = wrong")


@pytest.mark.parametrize("used", [False, True])
@pytest.mark.parametrize("denied, permission", [
    ("^PUT", "s3:PutObject"), ("^LIST", "s3:ListBucket"), ("^DELETE", "s3:DeleteObject"),
    ("^GET", "s3:GetObject"), ("^(LIST|GET)", "s3:ListBucket")])
def test_a_missing_permission_is_named_at_the_start(farm, tmp_path, denied, permission, used):
    if used:
        farm.s3.put(f"{PREFIX}/format", b"tracesym bucket 1\n")
    farm.s3.inject(denied, DENIED, ALWAYS)
    done = farm.tracesymd(tmp_path / "state", "--object-store", LOCATION)
    assert done.returncode == 1 and done.stderr.endswith(f"{permission}\n"), done.stderr


def test_permissions_are_tried_once_the_bucket_answers(farm):
    farm.s3.stop()
    replica = farm.replica()
    farm.s3.inject("^DELETE", DENIED, ALWAYS)
    farm.s3.start()
    wait_until(lambda: "s3:DeleteObject" in problem(replica), "the status to tell")
    farm.s3.heal()
    wait_until_up(replica)
    assert farm.s3.names() == [f"{PREFIX}/format"]


@pytest.mark.parametrize("denied, permission", [("^PUT", "s3:PutObject"),
                                                ("^LIST", "s3:ListBucket")])
def test_a_permission_that_is_lost_shows_in_the_status(farm, denied, permission):
    replica = farm.replica()
    farm.s3.inject(denied, DENIED, ALWAYS)
    assert permission in replica.post("/v1/traces", trace(1)).problem(503, "unavailable")["detail"]
    assert permission in problem(replica) and metric(replica, "object_store_up") == 0
    with Client(replica.address) as client:
        shown = client.run("status").stdout
    assert "bucket    down\n" in shown and permission in shown
    farm.s3.heal()
    wait_until_up(replica)


@pytest.mark.parametrize("denied, words", [
    ("^LIST .*/spaces/$", "cannot count the files"), ("^LIST .*/keys/$", "cannot sweep"),
    (r"^GET .*\?uploads", "s3:ListBucketMultipartUploads")])
def test_failing_work_in_the_background_shows_in_the_status(farm, denied, words):
    sweeps_often = [] if "count" in words else ["--retention", "2s"]
    replica = farm.replica(*sweeps_often, delay=3600)
    farm.s3.inject(denied, DENIED, ALWAYS)
    replica.restart()
    # Without a pause, each status would start a count whose refusal hides the others.
    wait_until(lambda: words in replica.log or words in problem(replica), "the failure")
    assert problem(replica)
    farm.s3.heal()
    wait_until_up(replica)


def test_listings_go_on_past_a_page_and_past_foreign_keys(farm):
    farm.s3.page_size = 1
    for foreign in "\x01<", "a b+c%41", "nul\0":
        farm.s3.put(f"{PREFIX}/spaces/{foreign}", b"")
    first = farm.replica()
    for number in range(3):
        first.post("/v1/traces", trace(number)).ok()
    second = farm.replica()
    assert second.status()["traces"] == 3
    assert farm.s3.refusals == [] and not problem(second)


@pytest.mark.parametrize("used, ignored", [
    ("AWS_DEFAULT_REGION", {"AWS_REGION": ""}), ("AWS_REGION", {"AWS_DEFAULT_REGION": "other-1"}),
    ("AWS_ENDPOINT_URL_S3", {"AWS_ENDPOINT_URL": "unusable"})])
def test_the_standard_variables(farm, used, ignored):
    value = s3.REGION if "REGION" in used else farm.s3.environment["AWS_ENDPOINT_URL"]
    with Daemon("--object-store", LOCATION, *PATIENT,
                env=farm.s3.environment | ignored | {used: value}) as replica:
        replica.post("/v1/traces", trace(1)).ok()


@pytest.mark.parametrize("named", [False, True])
def test_credentials_are_read_again_when_their_file_changes(farm, tmp_path, named):
    path, profile = tmp_path / ("keys" if named else ".aws/credentials"), "default"
    variables = NO_KEYS | {"HOME": str(tmp_path)}
    if named:
        profile = "farm"
        variables |= {"AWS_SHARED_CREDENTIALS_FILE": str(path), "AWS_PROFILE": profile}
    path.parent.mkdir(exist_ok=True)
    path.write_text(credentials(s3.SESSION_TOKEN, profile))
    with Daemon("--object-store", LOCATION, *PATIENT,
                env=farm.s3.environment | variables) as replica:
        replica.post("/v1/traces", trace(1)).ok()
        farm.s3.session_token = "long+/=" * 1000
        wait_until(lambda: "InvalidToken" in problem(replica), "the token to expire")
        path.write_text(credentials(farm.s3.session_token, profile))
        wait_until_up(replica)
        replica.post("/v1/traces", trace(2)).ok()
        path.unlink()
        replica.post("/v1/traces", trace(3)).ok()
        assert "keeping the former credentials" in replica.log
        assert s3.SECRET_KEY not in replica.log and "long+/=" not in replica.log


def test_a_request_that_meets_a_renewal_is_repeated(farm, tmp_path):
    path = tmp_path / "keys"
    path.write_text(credentials(s3.SESSION_TOKEN))

    def renew(serve):
        path.write_text(credentials("new"))
        farm.s3.session_token = "new"
        return s3.error(400, "ExpiredToken")

    with Daemon("--object-store", LOCATION, *PATIENT, env=farm.s3.environment | NO_KEYS | {
            "AWS_SHARED_CREDENTIALS_FILE": str(path)}) as replica:
        farm.s3.inject(r"^PUT .*\.record\.", renew)
        replica.post("/v1/traces", trace(1)).ok()
    assert farm.s3.heal() == []


@pytest.mark.parametrize("text, words", [
    (None, "keys: cannot open it"), (credentials("x", "farm"), "no aws_access_key_id under"),
    (credentials("wrong secret"), "line 10: AWS_SESSION_TOKEN holds"),
    (credentials("x" * 20000), "longer than 16383")], ids=["none", "profile", "blank", "long"])
def test_an_unusable_credentials_file_is_refused(farm, tmp_path, text, words):
    if text:
        (tmp_path / "keys").write_text(text)
    done = farm.tracesymd(tmp_path / "state", "--object-store", LOCATION,
                          env=NO_KEYS | {"AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "keys")})
    assert done.returncode == 2 and words in done.stderr and "wrong secret" not in done.stderr
