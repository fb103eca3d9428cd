"""Who may call the daemon: tokens, roles, links, and what a web page can do."""

import json
import os
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException

import pytest

from harness import openapi
from harness.access import ROLES, caller, secret, token_flags, write_tokens
from harness.daemon import Daemon, wait_until
from harness.http import Http
from harness.programs import BUILD, TIMEOUT_SECONDS
from harness.scripted_server import ScriptedServer
from harness.tiny import ask, build_tiny


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    with Daemon(*token_flags(tmp_path_factory.mktemp("team")),
                "--allow-host", "symbols.example", "--allow-host", "proxy.example:8443") as daemon:
        yield daemon
        daemon.stop()
        assert "long-secret" not in daemon.log


def test_every_route_that_the_schema_does_not_call_public_needs_a_token(team):
    for path, item in openapi.document()["paths"].items():
        for method in set(item) - {"parameters"}:
            reply = team.tcp.request(method.upper(), re.sub(r"\{\w+\}", "abcd", path))
            if item[method].get("security") == []:
                assert method == "get" and not path.startswith("/v1/") and reply.status != 401
            else:
                reply.problem(401, "unauthorized")
                assert reply.headers["WWW-Authenticate"].startswith("Bearer ")
    team.tcp.get("/v1/nothing").problem(401, "unauthorized")


def test_only_the_whole_secret_passes(start_daemon, tmp_path):
    team = start_daemon(*token_flags(tmp_path))
    good = secret("alice")
    for value in good, "Bearer", f"Bearer {good[:-1]}", f"Bearer {good}x", f"Basic {good}", \
            f"Bearer {good.upper()}", f"Bearer {good} {good}", "Bearer alice":
        for server in team, team.tcp:
            reply = server.get("/v1/status", headers={"Authorization": value})
            assert "secret-of" not in reply.problem(401, "unauthorized")["detail"].lower()
    for server in team, team.tcp:
        reply = server.get("/v1/status", headers={"authorization": f"bearer   {good}"})
        assert reply.json["caller"] == "token:alice"
    assert team.status()["caller"] == f"uid:{os.getuid()}"


def test_guesses_are_slowed_and_right_tokens_from_that_address_pass(start_daemon, tmp_path):
    daemon = start_daemon(*token_flags(tmp_path), "--max-connections", "16")

    def guess(number):
        with suppress(OSError, HTTPException):
            return caller(daemon, f"guess-{number}").get("/v1/status", validate=False).status

    began = time.monotonic()
    assert {guess(number) for number in range(12)} == {401}
    assert time.monotonic() - began >= 2
    with ThreadPoolExecutor(24) as pool:
        guesses = [pool.submit(guess, number) for number in range(96)]
        while not all(each.done() for each in guesses):
            assert caller(daemon, "alice").status()["caller"] == "token:alice"
    assert 429 in {each.result() for each in guesses} <= {401, 429, None}


def test_the_daemon_takes_no_token_in_the_clear_from_other_machines(start_daemon, tmp_path):
    flags = "--listen", "0.0.0.0:0", "--token-file", write_tokens(tmp_path / "tokens")
    done = subprocess.run([BUILD / "tracesymd", "--state-dir", tmp_path, *flags],
                          capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    assert done.returncode == 2 and "--tls-cert" in done.stderr
    address = start_daemon(*flags, "--allow-plain-http").tcp.address.replace("0.0.0.0", "127.0.0.1")
    assert Http(address, secret("bob")).status()["caller"] == "token:bob"


def test_the_client_sends_no_token_in_the_clear_to_other_machines(make_client, daemon):
    client = make_client("http://symbols.invalid")
    with ScriptedServer(daemon) as proxy:
        client.env |= {"http_proxy": proxy.address, "TRACESYM_TOKEN": secret("alice")}
        assert "use https://" in client.run("status", status=2).stderr
        client.run("status", "--server", daemon.address)
        with ScriptedServer(daemon) as local:
            client.run("status", "--server", local.address)
        assert not proxy.requests
        client.run("status", env={"TRACESYM_ALLOW_PLAIN_HTTP": "1"})
    assert proxy.requests[0].headers["Authorization"] == f"Bearer {secret('alice')}"


@pytest.mark.parametrize("headers", [
    {"X-Forwarded-For": "192.0.2.1"}, {"forwarded": "for=192.0.2.1"}, {"X-Real-IP": "192.0.2.1"},
    {"Via": "1.1 front"}, {"Host": "symbols.example"}, {"Host": "localhost:8080"},
    {"Origin": "http://localhost"}, {"Sec-Fetch-Site": "none"}])
def test_a_proxy_on_the_socket_lends_nobody_its_uid(team, headers):
    problem = team.get("/v1/status", headers=headers).problem(401, "unauthorized")
    assert "through a proxy" in problem["detail"]
    reply = team.bearing(secret("bob")).get("/v1/status", headers=headers)
    assert reply.json["caller"] == "token:bob"


def test_callers_behind_a_proxy_on_the_socket_are_anonymous(start_daemon):
    daemon = start_daemon("--anonymous")
    daemon.folder.chmod(0o711)

    def name(*flags, **options):
        return json.loads(subprocess.run(
            ["curl", "-sS", "--noproxy", "*", "--unix-socket", daemon.socket, *flags,
             "http://localhost/v1/status"], capture_output=True, cwd="/", check=True,
            **options).stdout).get("caller")

    assert name() == f"uid:{os.getuid()}"
    assert name("--http1.0") == name("-H", "Host: 127.0.0.1:8080") == "anonymous"
    assert name("-H", "Host: rebound.example") is None
    if os.getuid() == 0:  # Nobody else can call as a second user.
        assert name(user="www-data") == "anonymous"


def test_the_client_sends_its_token(team, make_client):
    client = make_client(team.tcp.address)
    assert "TRACESYM_TOKEN" in client.run("status", status=1).stderr
    for name in ROLES:
        shown = client.run("status", env={"TRACESYM_TOKEN": secret(name)}).stdout
        space = f"token:{name}" if ROLES[name] == "user" else "shared"
        admin = "yes" if ROLES[name] == "admin" else "no"
        assert f"caller    token:{name}\nspace     {space}\nadmin     {admin}\n" in shown


def test_tokens_beside_anonymous(start_daemon, tmp_path):
    daemon = start_daemon(*token_flags(tmp_path), "--anonymous")
    assert daemon.tcp.status()["caller"] == "anonymous"
    assert caller(daemon, "bob").status()["caller"] == "token:bob"
    caller(daemon, "nobody").get("/v1/status").problem(401, "unauthorized")


def test_an_empty_token_file_admits_nobody(start_daemon, tmp_path):
    daemon = start_daemon("--token-file", write_tokens(tmp_path / "tokens", ""))
    daemon.get("/v1/status", headers={"Authorization": "Bearer "}).problem(401, "unauthorized")
    daemon.wait_for_log("lists no token")


def test_a_token_file_as_editors_write_it(start_daemon, tmp_path):
    first, second = "first#half-and-more", "just-16-letters!"
    text = f"\ufeff# Callers\r\n\r\n\tann\tUSER  {first} # a note\r\n  ann user {second}"
    tokens = write_tokens(tmp_path / "tokens", text)
    tokens.chmod(0o644)
    daemon = start_daemon("--token-file", tokens)
    assert {daemon.bearing(word).status()["caller"] for word in (first, second)} == {"token:ann"}
    daemon.wait_for_log("every user can read")


@pytest.mark.parametrize("line, mode, words", [
    ("bob hush", 0o600, "line 2: give three"), ("bob hush user", 0o600, "line 2: the second"),
    ("bob user hush hush", 0o600, "line 2: give three"), ("bob user #hush", 0o600, "line 2"),
    ("uid:0 user hush", 0o600, "line 2: give a name"), ("bob user hushé", 0o600, "ASCII"),
    (f"bob user {secret('ann')}", 0o600, "same secret"),
    (f"ann admin {'hush' * 4}", 0o600, "another role"),
    ("bob user hush-15-letters", 0o600, "line 2: a secret of under 16"),
    ("", 0o666, "chmod")])
def test_a_bad_token_file_is_refused_and_not_quoted(tmp_path, line, mode, words):
    tokens = write_tokens(tmp_path / "tokens", f"ann user {secret('ann')}\n{line}\n")
    tokens.chmod(mode)
    done = subprocess.run([BUILD / "tracesymd", "--state-dir", tmp_path, "--token-file", tokens,
                           "--listen", "127.0.0.1:0"], capture_output=True, text=True)
    assert done.returncode == 2 and words in done.stderr
    assert "hush" not in done.stderr.replace(str(tokens), "") and secret("ann") not in done.stderr


@pytest.mark.parametrize("host, origin, status", [
    ("symbols.example", "https://symbols.example", 200),
    ("SYMBOLS.example.:80", None, 200),
    ("127.0.0.1:1", "https://symbols.example", 200),
    ("localhost", "https://proxy.example:8443", 200),
    ("127.0.0.1:1", "https://symbols.example:8443", 403),
    ("127.0.0.1:1", "http://127.0.0.1:2", 403),
    ("symbols.example", "https://symbols.example.other.example", 403),
    ("other.example", "http://other.example", 403)])
def test_host_and_origin_behind_a_proxy(team, host, origin, status):
    headers = {"Host": host} | ({"Origin": origin} if origin else {})
    for server in caller(team, "alice"), team.bearing(secret("alice")):
        assert server.get("/v1/status", headers=headers).status == status


def test_a_link_acts_as_its_maker_on_its_own_port(start_daemon, tmp_path):
    daemon = start_daemon(*token_flags(tmp_path), "--anonymous", "--links")
    tcp, tiny = daemon.tcp, build_tiny(tmp_path / "app")
    daemon.upload(tiny.full)
    assert daemon.log.count("listening on") == 2
    link = daemon.post("/v1/links").ok().json
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+", link["url"]) and link["expires_in"] == 8 * 3600
    port = Http(link["url"])
    browser = port.bearing(link["token"])
    assert ask(browser, tiny.build_id, tiny.local) == ("helper", 1)
    for stranger in port, port.bearing(secret("ops")), tcp.bearing(link["token"]):
        stranger.get("/v1/status").problem(401, "unauthorized")
    for other in browser, tcp, daemon.bearing(secret("ops")):
        other.post("/v1/links").problem(403, "forbidden")
    browser.get("/v1/status", headers={"Host": "rebound.example"}).problem(403, "forbidden")

    later = [daemon.post("/v1/links", validate=False).json for _ in range(32)]
    assert {each["url"] for each in later} == {link["url"]}
    browser.get("/v1/status").problem(401, "unauthorized")
    port.bearing(later[0]["token"]).status()
    daemon.stop()
    assert link["token"] not in daemon.log


def test_no_port_opens_without_the_flag(team):
    assert "--links" in team.post("/v1/links").problem(403, "forbidden")["detail"]


def test_an_idle_daemon_waits_for_a_new_link_to_be_opened(start_daemon):
    linked = start_daemon("--links", "--idle-exit", "1s")

    def gives_a_link():
        with suppress(OSError):
            reply = linked.post("/v1/links", validate=False)
            if reply.status == 200 and linked.get("/healthz").headers["Connection"] != "close":
                return True
        linked.restart()  # On a busy machine, it was idle for too long before the request came.
        return False

    wait_until(gives_a_link, "a link")
    assert start_daemon("--idle-exit", "1s").wait() == 0
    linked.status()
