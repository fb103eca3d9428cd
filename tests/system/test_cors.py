"""What a page from another origin, such as a profiler's, can reach from a real browser."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness.access import caller, secret, token_flags
from harness.browser import Chromium
from harness.http import Http

FETCH = """const [url, options] = arguments;
return fetch(url, options).then(
    async (reply) => [reply.status, await reply.text(), reply.headers.get('Tracesym-Warning')],
    () => 'blocked');"""


class BlankPage(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def browser():
    with Chromium() as running:
        yield running


@pytest.fixture
def site(cleanup):
    """The port of a site on the loopback address."""
    server = cleanup.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), BlankPage))
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    cleanup.callback(server.shutdown)
    return server.server_port


@pytest.mark.parametrize("flag, scheme", [("--allow-origin", "http://"), ("--allow-host", "")])
def test_an_allowed_origin_gets_names_and_nothing_else(start_daemon, browser, site, tmp_path, tiny,
                                                       flag, scheme):
    daemon = start_daemon(*token_flags(tmp_path), "--anonymous", flag, f"{scheme}localhost:{site}")
    caller(daemon, "farm").upload(tiny.full)
    debug_id = uuid.UUID(bytes_le=bytes.fromhex(tiny.build_id)[:16]).hex.upper() + "0"
    job = json.dumps({"memoryMap": [["app", debug_id], ["other", "A" * 33]],
                      "stacks": [[[0, tiny.local], [1, 0]]]})

    def fetch(path, body=job, method="POST", **options):
        return browser.script(FETCH, daemon.tcp.address + path,
                              {"method": method, "body": body, **options})

    def bearing(name):
        return {"Content-Type": "application/json", "Authorization": f"Bearer {secret(name)}"}

    browser.driver.get(f"http://localhost:{site}/")
    for headers in {}, bearing("alice"):
        status, body, warning = fetch("/symbolicate/v5", headers=headers)
        assert json.loads(body)["results"][0]["stacks"][0][0]["function"] == "helper"
        assert status == 200 and "other" in warning
    assert fetch("/symbolicate/v5", "{")[0] == 400
    assert fetch("/symbolicate/v5", headers=bearing("nobody"))[0] == 401
    assert fetch("/symbolicate/v5", credentials="include") == "blocked"
    assert fetch("/v1/binaries", None, "GET") == "blocked"
    assert fetch("/v1/traces", "0x1 (planted)\n") == "blocked"
    assert fetch(f"/v1/binaries/{tiny.build_id}", None, "DELETE",
                 headers=bearing("farm")) == "blocked"
    assert [daemon.status()[kind] for kind in ("binaries", "traces")] == [1, 0]

    browser.driver.get(f"http://127.0.0.1:{site}/")
    assert fetch("/symbolicate/v5") == "blocked"


def test_a_preflight_needs_no_token_and_only_the_exact_origin_passes(start_daemon, tmp_path):
    allowed = "https://profiler.example"
    daemon = start_daemon(*token_flags(tmp_path), "--allow-origin", allowed, "--links")
    tcp, links = daemon.tcp, Http(daemon.post("/v1/links").ok().json["url"])

    def preflight(server, origin):
        reply = server.request("OPTIONS", "/symbolicate/v5", headers={"Origin": origin})
        return reply.status, reply.headers["Access-Control-Allow-Origin"]

    assert preflight(tcp, allowed) == (204, allowed)
    for other in "http://profiler.example", f"{allowed}:8443", f"{allowed}.example", "null":
        assert preflight(tcp, other) == (403, None)
    assert preflight(links, allowed) == (403, None)
    for server in tcp, daemon:
        server.post("/symbolicate/v5", "{}", headers={"Origin": allowed}).problem(401,
                                                                                  "unauthorized")
