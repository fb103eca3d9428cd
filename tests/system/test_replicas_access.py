"""A replica finds its servers and credentials as their own tools do, and says what is wrong with
them."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import s3
from harness.client import Client
from harness.daemon import Daemon, wait_until
from harness.metrics import metric
from harness.postgres import PASSWORD, ROLE, shared_postgres
from harness.replicas import LOCATION, LONG_TIMEOUTS, PREFIX, Farm, trace
from harness.s3 import failing

DENIED = failing(403, "AccessDenied")
ALWAYS = 1_000_000
NO_KEYS = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": "", "AWS_SESSION_TOKEN": ""}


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


@pytest.mark.parametrize("denied, permission", [
    ("^PUT", "s3:PutObject"), ("^LIST", "s3:ListBucket"), ("^DELETE", "s3:DeleteObject"),
    ("^GET", "s3:GetObject"), ("^(LIST|GET)", "s3:ListBucket")])
def test_a_missing_permission_is_named_at_the_start(farm, tmp_path, denied, permission):
    farm.s3.inject(denied, DENIED, ALWAYS)
    done = farm.tracesymd(tmp_path / "state", *farm.flags())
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
    replica.post("/v1/traces", trace(1 if "LIST" in denied else 2)).ok()
    farm.s3.inject(denied, DENIED, ALWAYS)
    assert permission in replica.post("/v1/traces", trace(1)).problem(503, "unavailable")["detail"]
    assert permission in problem(replica) and metric(replica, "object_store_up") == 0
    with Client(replica.address) as client:
        shown = client.run("status").stdout
    assert "bucket    down\n" in shown and permission in shown
    farm.s3.heal()
    wait_until_up(replica)


@pytest.mark.parametrize("used, ignored", [
    ("AWS_DEFAULT_REGION", {"AWS_REGION": ""}), ("AWS_REGION", {"AWS_DEFAULT_REGION": "other-1"}),
    ("AWS_ENDPOINT_URL_S3", {"AWS_ENDPOINT_URL": "unusable"})])
def test_the_standard_variables(farm, used, ignored):
    value = s3.REGION if "REGION" in used else farm.s3.environment["AWS_ENDPOINT_URL"]
    farm.replica(env=ignored | {used: value}).post("/v1/traces", trace(1)).ok()


@pytest.mark.parametrize("named", [False, True])
def test_credentials_are_read_again_when_their_file_changes(farm, tmp_path, named):
    path, profile = tmp_path / ("keys" if named else ".aws/credentials"), "default"
    variables = NO_KEYS | {"HOME": str(tmp_path)}
    if named:
        profile = "farm"
        variables |= {"AWS_SHARED_CREDENTIALS_FILE": str(path), "AWS_PROFILE": profile}
    path.parent.mkdir(exist_ok=True)
    path.write_text(credentials(s3.SESSION_TOKEN, profile))
    with Daemon(*farm.flags(), *LONG_TIMEOUTS, env=farm.environment | variables) as replica:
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

    replica = farm.replica(env=NO_KEYS | {"AWS_SHARED_CREDENTIALS_FILE": str(path)})
    farm.s3.inject(r"^PUT .*\.copy\.", renew)
    replica.post("/v1/traces", trace(1)).ok()
    assert farm.s3.heal() == []


@pytest.mark.parametrize("text, words", [
    (None, "keys: cannot open it"), (credentials("x", "farm"), "no aws_access_key_id under"),
    (credentials("wrong secret"), "line 10: AWS_SESSION_TOKEN holds"),
    (credentials("x" * 20000), "longer than 16383")], ids=["none", "profile", "blank", "long"])
def test_an_unusable_credentials_file_is_refused(farm, tmp_path, text, words):
    if text:
        (tmp_path / "keys").write_text(text)
    done = farm.tracesymd(tmp_path / "state", *farm.flags(),
                          env=NO_KEYS | {"AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "keys")})
    assert done.returncode == 2 and words in done.stderr and "wrong secret" not in done.stderr


def test_a_bucket_in_the_hosts_name(farm):
    endpoint = {"AWS_ENDPOINT_URL": f"http://{s3.BUCKET}.localhost:{farm.s3.port}/"}
    trace_id = farm.replica(env=endpoint).post("/v1/traces", trace(1)).ok().json["trace_id"]
    assert farm.copies() == [trace_id]


@pytest.mark.parametrize("location, variables, status, words", [
    (LOCATION, {"AWS_SECRET_ACCESS_KEY": "wrong-secret"}, 1, "403 SignatureDoesNotMatch"),
    (LOCATION, {"AWS_SESSION_TOKEN": ""}, 1, "400 InvalidToken"),
    (LOCATION, {"AWS_ACCESS_KEY_ID": ""}, 2, "needs AWS_ACCESS_KEY_ID"),
    (LOCATION, {"AWS_SESSION_TOKEN": "wrong-secret\r\nX: y"}, 2, "AWS_SESSION_TOKEN holds"),
    ("s3://another/farm", {}, 1, "404 NoSuchBucket"),
    (f"s3://{s3.BUCKET}/newer", {}, 1, "does not know"),
    (s3.BUCKET, {}, 2, "give s3://BUCKET/PREFIX")])
def test_wrong_settings_are_refused_at_the_start(farm, tmp_path, location, variables, status,
                                                 words):
    farm.s3.put("newer/format", b"tracesym bucket 99\n")
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/credentials").write_text(f"[default]\naws_access_key_id={s3.ACCESS_KEY}\n")
    done = farm.tracesymd(tmp_path / "state", *farm.flags(), "--object-store", location,
                          env=variables | {"HOME": str(tmp_path)})
    assert (done.returncode, words in done.stderr) == (status, True), done.stderr
    for secret in "wrong-secret", s3.SECRET_KEY, s3.SESSION_TOKEN, s3.ACCESS_KEY:
        assert secret not in done.stderr
    assert farm.s3.names() == ["newer/format"]


@pytest.mark.parametrize("given, words", [("--object-store", "--migrate"),
                                          ("--database", "needs --object-store")])
def test_each_server_needs_the_other(farm, tmp_path, given, words):
    flags = farm.flags()
    done = farm.tracesymd(tmp_path / "state", given, flags[flags.index(given) + 1])
    assert done.returncode == 2 and words in done.stderr and "--database" in done.stderr
    assert farm.s3.log == [] and not (tmp_path / "state").exists()


@pytest.mark.parametrize("source", ["URI", "keywords", "PGPASSFILE", "PGSERVICE"])
def test_the_password_comes_from_where_libpq_looks_and_is_never_shown(farm, tmp_path, source):
    relay, secrets = farm.relay(), tmp_path / "secrets"
    keywords = f"host=127.0.0.1 port={relay.port} user={ROLE} dbname={farm.database.name}"
    conninfo, text = {
        "URI": (farm.flags(relay)[-1].replace("@", f":{PASSWORD}@"), ""),
        "keywords": (f"{keywords} password={PASSWORD}", ""),
        "PGPASSFILE": (keywords, f"*:*:*:{ROLE}:{PASSWORD}\n"),
        "PGSERVICE": ("service=symbols",
                      f"[symbols] {keywords} password={PASSWORD} ".replace(" ", "\n"))}[source]
    secrets.touch(mode=0o600)
    secrets.write_text(text)
    variable = "PGSERVICEFILE" if source == "PGSERVICE" else "PGPASSFILE"
    replica = farm.replica("--database", conninfo, env={"PGPASSWORD": "", variable: str(secrets)})
    replica.post("/v1/traces", trace(1)).ok()
    relay.cut()
    refusal = replica.post("/v1/traces", trace(2)).problem(503, "unavailable")
    shown = [str(refusal), replica.get("/metrics").text, replica.get("/v1/status").text]
    replica.stop()
    shown += [replica.log, *(path.read_bytes().decode("latin-1")
                             for path in replica.state.rglob("*") if path.is_file())]
    assert not any(PASSWORD in text for text in shown)


@pytest.mark.parametrize("conninfo, status, words", [
    ("{url}&password=wrong-secret", 1, "password authentication failed"),
    ("{url}&dbname=absent&password={password}", 1, '"absent" does not exist'),
    ("postgresql://me:wrong-secret%zz@/?host={folder}", 2, "--database"),
    ("postgresql://me:wrong-secret@[/?host={folder}", 2, "--database"),
    ("host={folder} password=one wrong-secret", 2, "--database")])
def test_a_wrong_connection_string_is_refused_and_not_quoted(farm, tmp_path, conninfo, status,
                                                             words):
    conninfo = conninfo.format(url=farm.database.url, password=PASSWORD,
                               folder=farm.database.server.folder)
    done = farm.tracesymd(tmp_path / "state", *farm.flags(), "--database", conninfo)
    assert (done.returncode, words in done.stderr) == (status, True), done.stderr
    assert "wrong-secret" not in done.stderr and PASSWORD not in done.stderr


def test_a_newer_database_is_refused_untouched(farm, tmp_path):
    farm.replica().stop()
    farm.database.execute("UPDATE store SET version = 999")
    done = farm.tracesymd(tmp_path / "state", *farm.flags())
    assert done.returncode == 1 and "newer" in done.stderr
    assert farm.database.rows("SELECT version FROM store") == [(999,)]


def test_a_database_and_a_bucket_belong_together(farm, cleanup, tmp_path):
    farm.replica().post("/v1/traces", trace(1)).ok()
    objects, other = dict(farm.s3.objects), Farm(cleanup)
    for flags, words in [(("--database", other.database.url), "belongs to another database"),
                         (("--object-store", f"{LOCATION}/typo"), "has no object `format`")]:
        done = farm.tracesymd(tmp_path / flags[0], *farm.flags(), *flags)
        assert done.returncode == 1 and words in done.stderr
    assert farm.s3.objects == objects


def test_replicas_may_start_at_once_on_an_empty_database(farm, cleanup):
    replicas = [Daemon(*farm.flags(), *LONG_TIMEOUTS, "--data-limit", f"{number}M",
                       env=farm.environment) for number in range(1, 5)]
    with ThreadPoolExecutor(len(replicas)) as pool:
        list(pool.map(cleanup.enter_context, replicas))
    for number, replica in enumerate(replicas):
        replica.post("/v1/traces", trace(number)).ok()
    assert len({replica.status()["quota"]["limit"] for replica in replicas}) == 1
    assert [replica.status()["traces"] for replica in replicas] == [4] * 4
    farm.assert_sound()


@pytest.mark.parametrize("url", ["postgresql://127.0.0.1:Secret/Tail@127.0.0.1/symbols",
                                 "postgresql://user:Secret@Tail@%2Fnonexistent/symbols"])
def test_a_password_that_libpq_would_misread_is_refused_and_not_shown(farm, tmp_path, url):
    done = farm.tracesymd(tmp_path, "--object-store", LOCATION, "--database", url)
    assert done.returncode == 2 and "PGPASSWORD" in done.stderr
    assert "Secret" not in done.stderr and "Tail" not in done.stderr


def test_a_database_that_cannot_hold_every_name_is_refused(farm, cleanup, tmp_path):
    latin = shared_postgres().new_database("ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
    cleanup.callback(latin.drop)
    done = farm.tracesymd(tmp_path, "--object-store", LOCATION, "--database", latin.url)
    assert done.returncode == 1 and "--encoding UTF8" in done.stderr


def test_a_server_with_few_connections_is_not_down(farm):
    farm.database.execute(f"ALTER DATABASE {farm.database.name} CONNECTION LIMIT 3")
    replica = farm.replica()
    with ThreadPoolExecutor(12) as pool:
        statuses = pool.map(lambda n: replica.post("/v1/traces", trace(n)).status, range(36))
        assert list(statuses) == [200] * 36
