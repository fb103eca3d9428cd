"""A small HTTP client. Every JSON reply is checked against the API's schema."""

import http.client
import json as jsonlib
import socket
import ssl
import uuid
from dataclasses import dataclass
from email.message import Message
from functools import cached_property
from pathlib import Path
from typing import Any, Iterable, Mapping, Sequence
from urllib.parse import unquote, urlencode

from harness import openapi
from harness.programs import TIMEOUT_SECONDS

Body = bytes | str | Path | Iterable[bytes]
# A field's text, a file, or a file's name and contents.
Part = str | bytes | Path | tuple[str, bytes]


@dataclass
class Reply:
    status: int
    headers: Message
    body: bytes

    def __repr__(self) -> str:
        return f"<{self.status} {self.body[:500]!r}>"

    @property
    def text(self) -> str:
        return self.body.decode()

    @cached_property
    def json(self) -> Any:
        return jsonlib.loads(self.body)

    @property
    def warnings(self) -> list[str]:
        """The Tracesym-Warning headers, decoded."""
        return [unquote(value) for value in self.headers.get_all("Tracesym-Warning") or []]

    def ok(self) -> "Reply":
        assert 200 <= self.status < 300, self
        return self

    def problem(self, status: int, code: str) -> Any:
        """Assert that this is that error, and return its members."""
        assert self.headers.get_content_type() == "application/problem+json", self
        assert (self.status, self.json["code"]) == (status, code), self
        return self.json


class _UnixConnection(http.client.HTTPConnection):
    def __init__(self, path: str) -> None:
        super().__init__("localhost")
        self.path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(TIMEOUT_SECONDS)
        self.sock.connect(self.path)


def _multipart(parts: Sequence[tuple[str, Part]]) -> tuple[bytes, str]:
    boundary = uuid.uuid4().hex
    body = bytearray()
    for name, part in parts:
        if isinstance(part, Path):
            part = (part.name, part.read_bytes())
        disposition = f'form-data; name="{name}"'
        if isinstance(part, tuple):
            disposition += f'; filename="{part[0]}"'
            part = part[1]
        body += f"--{boundary}\r\nContent-Disposition: {disposition}\r\n\r\n".encode()
        body += (part.encode() if isinstance(part, str) else part) + b"\r\n"
    body += f"--{boundary}--\r\n".encode()
    return bytes(body), f"multipart/form-data; boundary={boundary}"


def _query(options: Mapping[str, Any]) -> str:
    spelled = {name: str(value).lower() if isinstance(value, bool) else value
               for name, value in options.items()}
    return urlencode(spelled, doseq=True)


class Http:
    """Talks to `unix:PATH` or `http[s]://HOST:PORT`, on a new connection for each request."""

    def __init__(self, address: str, token: str | None = None,
                 authority: Path | None = None) -> None:
        self.address = address
        self.authority = authority
        self.credentials = {"Authorization": f"Bearer {token}"} if token else {}

    def bearing(self, token: str) -> "Http":
        """The same server, called with that token."""
        return Http(self.address, token, self.authority)

    def connect(self) -> http.client.HTTPConnection:
        """An open connection, for what request() cannot say. Its `sock` takes raw bytes."""
        connection: http.client.HTTPConnection
        if self.address.startswith("unix:"):
            connection = _UnixConnection(self.address.removeprefix("unix:"))
        elif self.address.startswith("https://"):
            connection = http.client.HTTPSConnection(
                self.address.removeprefix("https://"), timeout=TIMEOUT_SECONDS,
                context=ssl.create_default_context(cafile=self.authority))
        else:
            host = self.address.removeprefix("http://")
            connection = http.client.HTTPConnection(host, timeout=TIMEOUT_SECONDS)
        connection.connect()
        return connection

    def request(self, method: str, path: str, body: Body | None = None, *, json: Any = None,
                parts: Sequence[tuple[str, Part]] | None = None,
                headers: Mapping[str, str] | None = None, validate: bool = True,
                **options: Any) -> Reply:
        """Send a raw `body` (chunked if it is an iterator), `json`, or multipart `parts`.

        Other keywords make the query; a list repeats its option. Validation is slow, so bulk
        replies turn it off.
        """
        sent = dict(self.credentials)
        if json is not None:
            body, sent["Content-Type"] = jsonlib.dumps(json), "application/json"
        elif parts is not None:
            body, sent["Content-Type"] = _multipart(parts)
        if isinstance(body, Path):
            body = body.read_bytes()
        elif isinstance(body, str):
            body = body.encode()
        if options:
            path += ("&" if "?" in path else "?") + _query(options)
        reply = self._exchange(method, path, body, sent | dict(headers or {}))
        media_type = reply.headers.get_content_type()
        if validate and method != "HEAD" and media_type.endswith("json"):
            openapi.validate(method, path.partition("?")[0], reply.status, media_type, reply.json)
        return reply

    def _exchange(self, method: str, path: str, body: bytes | Iterable[bytes] | None,
                  headers: Mapping[str, str]) -> Reply:
        connection = self.connect()
        try:
            try:
                connection.request(method, path, body, headers)
            except (BrokenPipeError, ConnectionResetError):
                pass  # Refused from the headers alone; the refusal is still there to read.
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            connection.close()

    def get(self, path: str, **arguments: Any) -> Reply:
        return self.request("GET", path, **arguments)

    def post(self, path: str, body: Body | None = None, **arguments: Any) -> Reply:
        return self.request("POST", path, body, **arguments)

    def delete(self, path: str, **arguments: Any) -> Reply:
        return self.request("DELETE", path, **arguments)

    def upload(self, binary: Path, **options: Any) -> Any:
        """Store a binary and return its description."""
        return self.post("/v1/binaries", binary, name=binary.name, **options).ok().json

    def lookup(self, binary_id: str, addresses: Iterable[int], **module: Any) -> Any:
        """Look addresses up in one module and return that module's part of the reply."""
        module |= {"id": binary_id, "addresses": [hex(address) for address in addresses]}
        return self.post("/v1/lookup", json={"modules": [module]}).ok().json["modules"][0]

    def status(self) -> Any:
        return self.get("/v1/status").ok().json
