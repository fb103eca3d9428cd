"""What the tests of the page have in common."""

import hashlib
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

from harness.browser import program
from harness.daemon import wait_until
from harness.toolchain import run
from harness.views import MARKUP

NAMES = ".rows code"
SELECTED = "[aria-selected=true]"
COMPARISON = "operator<(price, price)"
# The rows of the tree of views.OUTLINE.
ALL_OPEN = ["main", "checkout", "weigh", COMPARISON, "refund", MARKUP]


def sha256(content: bytes) -> str:
    return f"sha256-{hashlib.sha256(content).hexdigest()}"


def written(path: Path, content: bytes) -> Path:
    path.write_bytes(content)
    return path


@contextmanager
def tls_proxy(folder: Path, port: int, daemon: str) -> Iterator[None]:
    """HAProxy, which serves the daemon under https://localhost:PORT/symbols/. Like many proxies,
    it gives the daemon its own address as the Host. The certificate is `folder`/proxy.pem."""
    run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1",
        "-nodes", "-subj", "/CN=test", "-addext", "subjectAltName=DNS:localhost",
        "-keyout", "proxy.pem.key", "-out", "proxy.pem", cwd=folder)
    host = daemon.removeprefix("http://")
    (folder / "proxy.cfg").write_text(f"""global
        maxconn 50
        listen tracesym
        mode http
        timeout connect 1m
        timeout client 1m
        timeout server 1m
        bind 127.0.0.1:{port} ssl crt {folder}/proxy.pem
        http-request deny unless {{ path_beg /symbols/ }}
        http-request replace-path /symbols(/.*) \\1
        http-request set-header Host {host}
        server daemon {host}\n""")

    def listens() -> bool:
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", port))

    with subprocess.Popen([program("haproxy"), "-db", "-f", folder / "proxy.cfg"]) as proxy:
        try:
            wait_until(lambda: proxy.poll() is not None or listens(), "HAProxy to listen")
            assert proxy.poll() is None
            yield
        finally:
            proxy.kill()
