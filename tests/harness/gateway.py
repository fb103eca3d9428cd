"""A proxy between a browser and a daemon, in which a test makes requests fail or wait."""

import http.client
import json
import re
import threading
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import ContextManager, Iterator

from harness.programs import TIMEOUT_SECONDS

_FRAMING = {"connection", "content-length", "transfer-encoding"}


@dataclass
class Rule:
    """`pattern` is a regular expression for "METHOD /path", without the query."""

    pattern: str
    problem: dict[str, object] | None = None
    met: threading.Event = field(default_factory=threading.Event)
    ended: threading.Event = field(default_factory=threading.Event)

    def wait(self) -> None:
        """Wait until such a request has come."""
        assert self.met.wait(TIMEOUT_SECONDS), f"no request {self.pattern}"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Gateway"

    def log_message(self, format: str, *arguments: object) -> None:
        pass

    def handle(self) -> None:
        # The browser hangs up on a request that the page no longer needs.
        with suppress(OSError, http.client.HTTPException):
            super().handle()

    def reply(self, status: int, headers: list[tuple[str, str]], body: bytes) -> None:
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in _FRAMING:
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def relay(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = f"{self.command} {self.path.partition('?')[0]}"
        self.server.requests.append(request)
        for rule in list(self.server.rules):
            if re.fullmatch(rule.pattern, request):
                rule.met.set()
                if rule.problem:
                    return self.reply(int(str(rule.problem["status"])),
                                      [("Content-Type", "application/problem+json")],
                                      json.dumps(rule.problem).encode())
                rule.ended.wait()
        with closing(http.client.HTTPConnection(self.server.target)) as daemon:
            daemon.request(self.command, self.path, body or None, dict(self.headers))
            response = daemon.getresponse()
            self.reply(response.status, response.getheaders(), response.read())

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay


class Gateway(ThreadingHTTPServer):
    """As a context manager it serves `address`. `requests` has all that came, as "METHOD /path"."""

    request_queue_size = 64

    def __init__(self, target: str) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.target = target.removeprefix("http://")
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.rules: list[Rule] = []
        self.requests: list[str] = []

    def __enter__(self) -> "Gateway":
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()

    @contextmanager
    def _applying(self, rule: Rule) -> Iterator[Rule]:
        self.rules.append(rule)
        try:
            yield rule
        finally:
            self.rules.remove(rule)
            rule.ended.set()

    def failing(self, pattern: str, status: int = 500, code: str = "internal",
                detail: str = "the disk is on fire") -> ContextManager[Rule]:
        """In here, such requests get that error and do not reach the daemon."""
        return self._applying(Rule(pattern, {"status": status, "code": code, "detail": detail}))

    def holding(self, pattern: str) -> ContextManager[Rule]:
        """Such requests wait until the block ends, and then go on."""
        return self._applying(Rule(pattern))
