"""A real SeaweedFS on loopback, with S3 authentication on and telemetry off."""

import hashlib
import http.client
import json
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import closing
from pathlib import Path
from typing import Callable
from urllib.parse import urlencode

from harness.daemon import suspend, wait_until
from harness.programs import clean_environment
from harness.s3 import ACCESS_KEY, BUCKET, REGION, SECRET_KEY, signature

SERVICES = ("master", "volume", "filer", "s3")


def find_weed() -> Path:
    """The one on PATH, or else conda-forge's, which micromamba installs once."""
    if found := shutil.which("weed"):
        return Path(found)
    prefix = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tracesym-seaweedfs")
    if not (prefix / "bin/weed").exists():
        assert shutil.which("micromamba"), "put SeaweedFS's `weed`, or micromamba, on PATH"
        subprocess.run(["micromamba", "create", "--yes", "--quiet", "--prefix", prefix,
                        "--override-channels", "--channel", "conda-forge", "seaweedfs"], check=True)
    return prefix / "bin/weed"


def free_ports(count: int) -> list[int]:
    """Below those that the kernel hands out, so that none is taken while its server is down."""
    ports = []
    for port in random.SystemRandom().sample(range(20000, 32000), 1000):
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        ports.append(port)
        if len(ports) == count:
            return ports
    raise AssertionError("too few ports are free")


class SeaweedFS:
    """As a context manager it runs, with one empty bucket."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="tracesym-", dir="/tmp"))
        names = [f"{service}.{kind}" for service in SERVICES for kind in ("port", "port.grpc")]
        self._ports = dict(zip(names, free_ports(len(names))))
        self._process: subprocess.Popen[bytes] | None = None
        (self.folder / "s3.json").write_text(json.dumps({"identities": [{
            "name": "tracesym", "actions": ["Admin", "Read", "Write", "List"],
            "credentials": [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]}]}))

    def __enter__(self) -> "SeaweedFS":
        try:
            self._spawn()
            self._wait_for(lambda: self.request("PUT", "")[0] in (200, 409))
            self._wait_for(lambda: self._takes("/first"))
            assert self.request("GET", "/first", secret="wrong")[0] == 403
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
        shutil.rmtree(self.folder)

    @property
    def environment(self) -> dict[str, str]:
        return {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._ports['s3.port']}",
                "AWS_REGION": REGION, "AWS_ACCESS_KEY_ID": ACCESS_KEY,
                "AWS_SECRET_ACCESS_KEY": SECRET_KEY, "AWS_SESSION_TOKEN": ""}

    @staticmethod
    def new_location() -> str:
        return f"s3://{BUCKET}/{uuid.uuid4().hex}"

    def request(self, method: str, path: str, body: bytes = b"", secret: str = SECRET_KEY,
                query: dict[str, str] | None = None) -> tuple[int, bytes]:
        """The status and body of a signed request within the bucket; 0 if there is no answer."""
        host, path = f"127.0.0.1:{self._ports['s3.port']}", f"/{BUCKET}{path}"
        now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        headers = {"host": host, "x-amz-content-sha256": hashlib.sha256(body).hexdigest(),
                   "x-amz-date": now}
        headers["Authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={ACCESS_KEY}/{now[:8]}/{REGION}/s3/aws4_request, "
            f"SignedHeaders={';'.join(headers)}, "
            f"Signature={signature(secret, REGION, method, path, query or {}, headers)}")
        try:
            with closing(http.client.HTTPConnection(host, timeout=30)) as connection:
                connection.request(method, f"{path}?{urlencode(query or {})}", body, headers)
                response = connection.getresponse()
                return response.status, response.read()
        except (OSError, http.client.HTTPException):
            return 0, b""

    def names(self, location: str, start: str) -> list[str]:
        """The first page of the objects of a location whose names have that start."""
        prefix = f"{location.rpartition('/')[2]}/{start}"
        status, body = self.request("GET", "", query={"list-type": "2", "prefix": prefix})
        assert status == 200
        return re.findall(r"<Key>(.*?)</Key>", body.decode())

    def _takes(self, path: str) -> bool:
        return self.request("PUT", path, bytes(4096))[0] == 200

    def _spawn(self) -> None:
        flags = {"dir": self.folder, "ip": "127.0.0.1", "ip.bind": "127.0.0.1", **self._ports,
                 "master.telemetry": "false", "master.peers": "none", "volume.max": 64,
                 "master.volumeSizeLimitMB": 1024, "volume.preStopSeconds": 0,
                 "volume.minFreeSpace": "64MiB", "filer.localSocket": self.folder / "filer.socket",
                 "s3": "true", "s3.config": self.folder / "s3.json", "s3.port.iceberg": 0,
                 "s3.localSocket": self.folder / "s3.socket"}
        with (self.folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                [find_weed(), "server", *(f"-{name}={value}" for name, value in flags.items())],
                stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=self.folder,
                env=clean_environment() | {"HOME": str(self.folder)})

    def _wait_for(self, condition: Callable[[], bool]) -> None:
        def is_met() -> bool:
            assert self._process and self._process.poll() is None, (
                (self.folder / "log").read_text(errors="replace")[-3000:])
            time.sleep(0.1)
            return condition()
        wait_until(is_met, "SeaweedFS")

    def stop(self) -> None:
        """As a crash would: an orderly stop takes most of a minute."""
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None
        for service in SERVICES:
            port = self._ports[f"{service}.port.grpc"]
            Path(f"/tmp/seaweedfs-{service}-grpc-{port}.sock").unlink(missing_ok=True)

    def start(self) -> None:
        """Start it again, and wait until it reads and writes."""
        self._spawn()
        self._wait_for(lambda: self.request("GET", "/first")[0] == 200 and self._takes("/second"))

    def freeze(self) -> None:
        assert self._process, "SeaweedFS is not running"
        suspend(self._process.pid)

    def thaw(self) -> None:
        assert self._process, "SeaweedFS is not running"
        self._process.send_signal(signal.SIGCONT)
