"""A small, strict S3 on loopback, written from Amazon's reference. It checks every signature and
body hash by itself, refuses what Amazon would, and injects faults on demand."""

import base64
import hashlib
import hmac
import re
import socket
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Callable
from urllib.parse import parse_qsl, quote, quote_plus, unquote
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from harness.programs import TIMEOUT_SECONDS

BUCKET = "symbols"
REGION = "test-1"
ACCESS_KEY = "TESTACCESSKEY"
SECRET_KEY = "test/Secret+Key:0123456789"
SESSION_TOKEN = "test+Session/Token=="
LEAST_PART_SIZE = 5 << 20


class Refusal(Exception):
    def __init__(self, status: int, code: str) -> None:
        self.status, self.code = status, code


@dataclass
class Request:
    method: str
    key: str
    query: dict[str, str]
    headers: dict[str, str]
    body: bytes

    @property
    def line(self) -> str:
        """What faults are matched against: `GET KEY`, `LIST PREFIX` or `POST KEY?uploadId`."""
        if "list-type" in self.query:
            return f"LIST {self.query.get('prefix', '')}"
        return f"{self.method} {self.key}" + "".join(f"?{name}" for name in sorted(self.query))


@dataclass
class Reply:
    status: int = 200
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)
    cut_after: int | None = None  # The connection breaks after this much of the body.


Serve = Callable[[], Reply]
Fault = Callable[[Serve], Reply]


def element(name: str, *children: object) -> str:
    return f"<{name}>{''.join(map(str, children))}</{name}>"


def fields(**values: object) -> str:
    return "".join(element(name, escape(str(value)))
                   for name, value in values.items() if value is not None)


def document(root: str, *children: str, status: int = 200) -> Reply:
    namespace = "" if root == "Error" else ' xmlns="http://s3.amazonaws.com/doc/2006-03-01/"'
    return Reply(status, f'<?xml version="1.0" encoding="UTF-8"?>\n<{root}{namespace}>'
                         f'{"".join(children)}</{root}>'.encode())


def error(status: int, code: str) -> Reply:
    # Amazon's messages can quote the credentials too.
    return document("Error", fields(Code=code, Message=f"{ACCESS_KEY} {SESSION_TOKEN}"),
                    status=status)


def timestamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(seconds))


def etag(body: bytes) -> str:
    return f'"{hashlib.md5(body).hexdigest()}"'


def signature(secret: str, region: str, method: str, path: str, query: dict[str, str],
              headers: dict[str, str]) -> str:
    """Signature Version 4 over the decoded `path` and `query` and the signed `headers`."""
    names = sorted(headers)
    canonical = "\n".join([
        method, quote(path),
        "&".join(f"{quote(name, safe='')}={quote(query[name], safe='')}" for name in sorted(query)),
        *(f"{name}:{' '.join(headers[name].split())}" for name in names), "", ";".join(names),
        headers["x-amz-content-sha256"]])
    scope = [headers["x-amz-date"][:8], region, "s3", "aws4_request"]
    key = f"AWS4{secret}".encode()
    for part in scope:
        key = hmac.digest(key, part.encode(), "sha256")
    text = "\n".join(["AWS4-HMAC-SHA256", headers["x-amz-date"], "/".join(scope),
                      hashlib.sha256(canonical.encode()).hexdigest()])
    return hmac.digest(key, text.encode(), "sha256").hex()


def authenticate(request: Request, path: str, session_token: str) -> None:
    headers = request.headers
    match = re.fullmatch(rf"AWS4-HMAC-SHA256 Credential={ACCESS_KEY}/\d{{8}}/{REGION}/s3/"
                         r"aws4_request, ?SignedHeaders=(\S+), ?Signature=(\w+)",
                         headers.get("authorization", ""))
    if not match:
        raise Refusal(403, "InvalidAccessKeyId")
    signed = set(match[1].split(";"))
    required = {"host", "x-amz-date", "x-amz-content-sha256"}
    if not required | {name for name in headers if name.startswith("x-amz-")} <= signed <= set(
            headers):
        raise Refusal(403, "AccessDenied")
    if match[2] != signature(SECRET_KEY, REGION, request.method, path, request.query,
                             {name: headers[name] for name in signed}):
        raise Refusal(403, "SignatureDoesNotMatch")
    if headers.get("x-amz-security-token") != session_token:
        raise Refusal(400, "InvalidToken")
    if headers["x-amz-content-sha256"] != hashlib.sha256(request.body).hexdigest():
        raise Refusal(400, "XAmzContentSHA256Mismatch")
    if request.method in ("PUT", "POST") and "content-length" not in headers:
        raise Refusal(411, "MissingContentLength")
    # As a bucket with Object Lock does.
    if request.method == "PUT" and "content-md5" not in headers:
        raise Refusal(400, "InvalidRequest")
    if "content-md5" in headers and (base64.b64decode(headers["content-md5"], validate=True)
                                     != hashlib.md5(request.body).digest()):
        raise Refusal(400, "BadDigest")


def listed_key(key: str, query: dict[str, str]) -> str:
    """Unless it is asked to encode keys, Amazon sends even those that XML cannot hold."""
    return quote_plus(key, safe="/") if query.get("encoding-type") == "url" else key


@dataclass
class Upload:
    key: str
    began: float
    parts: dict[int, bytes] = field(default_factory=dict)


class Bucket:
    """The objects, and the operations on them."""

    def __init__(self) -> None:
        self.objects: dict[str, bytes] = {}
        self.modified: dict[str, float] = {}
        self.uploads: dict[str, Upload] = {}
        self.undated: set[str] = set()  # Uploads that are listed as SeaweedFS does.
        self.page_size = 1000
        self.lock = threading.RLock()

    def names(self, pattern: str = "") -> list[str]:
        with self.lock:
            return sorted(key for key in self.objects if re.search(pattern, key))

    def put(self, key: str, body: bytes) -> Reply:
        with self.lock:
            self.objects[key], self.modified[key] = body, time.time()
        return Reply(headers={"ETag": etag(body)})

    def begin_upload(self, key: str) -> str:
        name = base64.b64encode(b"\xfb\xff" + uuid.uuid4().bytes + b"?").decode()
        with self.lock:
            self.uploads[name] = Upload(key, time.time())
        return name

    def age(self, seconds: float) -> None:
        """Make all that is there look older."""
        with self.lock:
            self.modified = {key: when - seconds for key, when in self.modified.items()}
            for upload in self.uploads.values():
                upload.began -= seconds

    def serve(self, request: Request) -> Reply:
        key, query = request.key, request.query
        with self.lock:
            match request.method, bool(key), sorted(query):
                case "GET", False, names if "uploads" in names:
                    return self._list_uploads(query)
                case "GET", False, _ if query.get("list-type") == "2":
                    return self._list(query)
                case "GET", True, []:
                    return self._get(key, request.headers.get("range"))
                case "PUT", True, []:
                    return self.put(key, request.body)
                case "DELETE", True, []:
                    self.objects.pop(key, None)
                    return Reply(204)
                case "POST", True, ["uploads"]:
                    return document("InitiateMultipartUploadResult",
                                    fields(UploadId=self.begin_upload(key)))
                case _, True, names if "uploadId" in names:
                    return self._continue_upload(request)
        return error(501, "NotImplemented")

    def _get(self, key: str, byte_range: str | None) -> Reply:
        if key not in self.objects:
            return error(404, "NoSuchKey")
        body = self.objects[key]
        if not byte_range:
            return Reply(body=body)
        start = int(byte_range.removeprefix("bytes=").removesuffix("-"))
        if start >= len(body):
            return error(416, "InvalidRange")
        return Reply(206, body[start:],
                     {"Content-Range": f"bytes {start}-{len(body) - 1}/{len(body)}"})

    def _list(self, query: dict[str, str]) -> Reply:
        after = query.get("start-after", "")
        if "continuation-token" in query:
            after = base64.b64decode(query["continuation-token"][3:], validate=True).decode()
        keys = sorted(key for key in self.objects
                      if key.startswith(query.get("prefix", "")) and key > after)
        page = keys[:min(self.page_size, int(query.get("max-keys", 1000)))]
        more = len(page) < len(keys)
        # Like Amazon's, the token holds characters that must be encoded.
        token = "+/=" + base64.b64encode(page[-1].encode()).decode() if more else None
        return document(
            "ListBucketResult",
            fields(Name=BUCKET, IsTruncated=str(more).lower(), NextContinuationToken=token,
                   EncodingType=query.get("encoding-type")),
            *(element("Contents", fields(Key=listed_key(key, query),
                                         LastModified=timestamp(self.modified[key]),
                                         Size=len(self.objects[key]))) for key in page))

    def _list_uploads(self, query: dict[str, str]) -> Reply:
        after = (query.get("key-marker", ""), query.get("upload-id-marker", "~"))
        found = sorted((upload.key, name) for name, upload in self.uploads.items()
                       if upload.key.startswith(query.get("prefix", ""))
                       and (upload.key, name) > after)
        page = found[:self.page_size]
        last = page[-1] if page else ("", "")
        return document(
            "ListMultipartUploadsResult",
            fields(IsTruncated=str(page != found).lower(), NextKeyMarker=listed_key(last[0], query),
                   NextUploadIdMarker=last[1], EncodingType=query.get("encoding-type")),
            *(element("Upload", fields(Key=key if key in self.undated else listed_key(key, query),
                                       UploadId=name,
                                       Initiated=None if key in self.undated
                                       else timestamp(self.uploads[name].began)))
              for key, name in page))

    def _continue_upload(self, request: Request) -> Reply:
        upload = self.uploads.get(request.query["uploadId"])
        if not upload or upload.key != request.key:
            return error(404, "NoSuchUpload")
        if request.method == "GET":
            return document("ListPartsResult",
                            element("Part", fields(LastModified=timestamp(upload.began))))
        if request.method == "PUT":
            if not 1 <= (number := int(request.query["partNumber"])) <= 10000:
                return error(400, "InvalidArgument")
            upload.parts[number] = request.body
            return Reply(headers={"ETag": etag(request.body)})
        if request.method == "POST":
            self.put(upload.key, self._assemble(upload, request.body))
        del self.uploads[request.query["uploadId"]]
        if request.method == "DELETE":
            return Reply(204)
        reply = document("CompleteMultipartUploadResult", fields(Key=upload.key))
        return Reply(body=b" \n " + reply.body)

    @staticmethod
    def _assemble(upload: Upload, manifest: bytes) -> bytes:
        listed = [(int(part.findtext("{*}PartNumber", "")), part.findtext("{*}ETag"))
                  for part in ElementTree.fromstring(manifest)]
        if not listed or listed != sorted(set(listed)):
            raise Refusal(400, "InvalidPartOrder")
        parts = [upload.parts.get(number, b"") for number, _ in listed]
        if [etag(part) for part in parts] != [tag for _, tag in listed]:
            raise Refusal(400, "InvalidPart")
        if any(len(part) < LEAST_PART_SIZE for part in parts[:-1]):
            raise Refusal(400, "EntityTooSmall")
        return b"".join(parts)


class MockS3(Bucket):
    """As a context manager it listens. `log` has the line of each request, and `refusals` the
    codes of those that were malformed."""

    def __init__(self) -> None:
        super().__init__()
        self.log: list[str] = []
        self.refusals: list[str] = []
        self.session_token = SESSION_TOKEN
        # It holds the port while the store is stopped, so that no other test's server gets it.
        self._placeholder = socket.socket()
        self._placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self._placeholder.bind(("127.0.0.1", 0))
        self.port: int = self._placeholder.getsockname()[1]
        self._faults: list[tuple[str, Fault, list[int]]] = []
        self._connections: set[socket.socket] = set()
        self._server: ThreadingHTTPServer | None = None

    def __enter__(self) -> "MockS3":
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
        self._placeholder.close()

    @property
    def environment(self) -> dict[str, str]:
        return {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}", "AWS_REGION": REGION,
                "AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
                "AWS_SESSION_TOKEN": SESSION_TOKEN, "no_proxy": "*"}

    def inject(self, pattern: str, fault: Fault, times: int = 1) -> None:
        """Let `fault` answer the next requests whose line matches. It may call what it is given,
        to have the request served."""
        with self.lock:
            self._faults.append((pattern, fault, [times]))

    def heal(self) -> list[str]:
        """Drop the faults, and return the patterns of those that were not used up."""
        with self.lock:
            faults, self._faults = self._faults, []
        return [pattern for pattern, _, left in faults if left[0]]

    def seen(self, pattern: str) -> list[str]:
        return [line for line in list(self.log) if re.search(pattern, line)]

    def answer(self, method: str, target: str, headers: dict[str, str], body: bytes) -> Reply:
        if not self._server:
            raise ConnectionError  # It was accepted just as the store stopped.
        path, _, query = target.partition("?")
        path = unquote(path)
        bucket, _, key = path[1:].partition("/")
        if not headers["host"].startswith("127."):
            bucket, key = headers["host"].partition(".")[0], path[1:]
        request = Request(method, key, dict(parse_qsl(query, keep_blank_values=True)), headers,
                          body)
        try:
            authenticate(request, path, self.session_token)
            if bucket != BUCKET:
                raise Refusal(404, "NoSuchBucket")
            self.log.append(request.line)
            return self._fault_for(request)(lambda: self.serve(request))
        except Refusal as refusal:
            self.refusals.append(refusal.code)
            return error(refusal.status, refusal.code)

    def _fault_for(self, request: Request) -> Fault:
        with self.lock:
            for pattern, fault, left in self._faults:
                if left[0] and re.search(pattern, request.line):
                    left[0] -= 1
                    return fault
        return lambda serve: serve()

    def start(self) -> None:
        """After a stop, on the same port and with the same objects."""
        self._server = Server(("127.0.0.1", self.port), handler_for(self, self._connections))
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self) -> None:
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None
        for connection in list(self._connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class Server(ThreadingHTTPServer):
    allow_reuse_port = True
    request_queue_size = 128


def handler_for(store: MockS3, connections: set[socket.socket]) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self) -> None:
            connections.add(self.connection)
            with suppress(OSError):
                super().handle()
            connections.discard(self.connection)

        def do_GET(self) -> None:
            headers = {name.lower(): value for name, value in self.headers.items()}
            size = int(headers.get("content-length", 0))
            if len(body := self.rfile.read(size)) < size:
                raise ConnectionError
            reply = store.answer(self.command, self.path, headers, body)
            self.send_response_only(reply.status)
            for name, value in (reply.headers | {"Content-Length": str(len(reply.body))}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.body[:reply.cut_after])
            self.close_connection = reply.cut_after is not None

        do_PUT = do_POST = do_DELETE = do_GET

        def log_message(self, format: str, *arguments: Any) -> None:
            pass

    return Handler


def failing(status: int, code: str) -> Fault:
    return lambda serve: error(status, code)


def lost_reply(serve: Serve) -> Reply:
    """The request takes effect, but the connection breaks before the answer."""
    serve()
    raise ConnectionError


def cut_short(serve: Serve) -> Reply:
    reply = serve()
    reply.cut_after = len(reply.body) // 2
    return reply


def flip_a_bit(body: bytes) -> bytes:
    middle = len(body) // 2
    return body[:middle] + bytes([body[middle] ^ 1]) + body[middle + 1:]


def garbled(serve: Serve) -> Reply:
    reply = serve()
    reply.body = flip_a_bit(reply.body)
    return reply


class Gate:
    """A fault that holds requests until it is opened, and then has them served."""

    def __init__(self) -> None:
        self.reached, self._opened = threading.Event(), threading.Event()

    def __call__(self, serve: Serve) -> Reply:
        self.reached.set()
        # So that a test which fails before it opens the gate still ends.
        self._opened.wait(2 * TIMEOUT_SECONDS)
        return serve()

    def after(self, serve: Serve) -> Reply:
        """A fault that has requests served, and then holds their replies."""
        reply = serve()
        return self(lambda: reply)

    def wait(self) -> None:
        assert self.reached.wait(TIMEOUT_SECONDS), "no request reached the gate"

    def open(self) -> None:
        self._opened.set()
