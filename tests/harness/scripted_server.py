"""An HTTP server on loopback that stands between the client and a real daemon, and misbehaves."""

import http.server
import json
import ssl
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable
from urllib.parse import urlsplit

from harness.http import Http


@dataclass
class Request:
    method: str
    target: str
    headers: dict[str, str]
    body: bytes

    @property
    def path(self) -> str:
        return urlsplit(self.target).path


def reply(status: int, body: bytes, *headers: str) -> bytes:
    lines = [f"HTTP/1.1 {status} Scripted", f"Content-Length: {len(body)}", *headers]
    return "\r\n".join(lines).encode() + b"\r\n\r\n" + body


def problem(status: int, code: str, *headers: str) -> bytes:
    return reply(status, json.dumps({"code": code, "detail": f"scripted {code}"}).encode(),
                 *headers)


class ScriptedServer:
    """Passes requests on to `daemon`, also as a proxy, and lists them in `requests`.

    `intercept` may return the bytes to answer with instead, after which the connection is closed.
    `rewrite` may change the JSON of the daemon's answer in place."""

    def __init__(self, daemon: Http, certificate: Path | None = None) -> None:
        self.requests: list[Request] = []
        self.intercept: Callable[[Request], bytes | None] = lambda request: None
        self.rewrite: Callable[[Request, Any], None] | None = None
        self._daemon = daemon
        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        self._server.socket.listen(128)  # Python's own backlog is too short for a crowd.
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        scheme = "https" if certificate else "http"
        self.address = f"{scheme}://127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> "ScriptedServer":
        threading.Thread(target=self._server.serve_forever, args=[0.005]).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def times_sent(self, file: Path) -> int:
        contents = file.read_bytes()
        return sum(contents in request.body for request in self.requests)

    def _forward(self, request: Request) -> bytes:
        connection = self._daemon.connect()
        target = urlsplit(request.target)
        connection.request(request.method, f"{target.path}?{target.query}", request.body,
                           {"Content-Type": request.headers.get("Content-Type", "")})
        answer = connection.getresponse()
        body = answer.read()
        connection.close()
        if self.rewrite and answer.getheader("Content-Type", "").startswith("application/json"):
            document = json.loads(body)
            self.rewrite(request, document)
            body = json.dumps(document).encode()
        return reply(answer.status, body, *(f"{name}: {value}" for name, value
                                            in answer.getheaders() if name.startswith("Tracesym")))

    def _handler(self) -> type[http.server.BaseHTTPRequestHandler]:
        owner = self

        class Handler(http.server.BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                request = Request(self.command, self.path, dict(self.headers), body)
                owner.requests.append(request)
                scripted = owner.intercept(request)
                self.close_connection = scripted is not None
                self.wfile.write(owner._forward(request) if scripted is None else scripted)

            do_GET = do_POST

            def log_message(self, format: str, *arguments: Any) -> None:
                pass

        return Handler
