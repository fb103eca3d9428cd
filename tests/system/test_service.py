"""The daemon as a service: TLS, reloading, and its side of systemd's protocols."""

import os
import resource
import signal
import socket
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from harness.access import caller, secret, token_flags, write_tokens
from harness.daemon import wait_until
from harness.http import Http
from harness.metrics import metric
from harness.ports import reserved_port
from harness.programs import (BUILD, TIMEOUT_SECONDS, assert_no_sanitizer_report,
                              clean_environment)
from harness.tiny import build_tiny
from harness.toolchain import run


def issue(folder):
    """Makes ca.pem, and cert.pem and key.pem for 127.0.0.1 under that authority."""
    folder.mkdir(exist_ok=True)
    new = "openssl req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256".split()
    run(*new, "-subj", f"/CN={folder.name}", "-addext", "keyUsage=keyCertSign",
        "-keyout", folder / "ca.key", "-out", folder / "ca.pem")
    run(*new, "-subj", "/CN=symbols", "-CA", folder / "ca.pem", "-CAkey", folder / "ca.key",
        "-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE",
        "-keyout", folder / "key.pem", "-out", folder / "cert.pem")
    return "--tls-cert", folder / "cert.pem", "--tls-key", folder / "key.pem"


def secure(daemon, folder):
    return Http(daemon.tcp.address, secret("alice"), folder / "ca.pem")


def reload(daemon, words):
    before = daemon.log.count(words)
    os.kill(daemon.pid, signal.SIGHUP)
    daemon.wait_for_log(words, before + 1)


def status_on(connection, name):
    connection.request("GET", "/v1/status", headers={"Authorization": f"Bearer {secret(name)}"})
    response = connection.getresponse()
    response.read()
    return response.status


def test_the_client_over_tls_with_a_private_authority(start_daemon, make_client, tmp_path):
    daemon = start_daemon(*token_flags(tmp_path), *issue(tmp_path))
    tiny = build_tiny(tmp_path / "app")
    client = make_client(daemon.tcp.address)
    client.env |= {"TRACESYM_TOKEN": secret("alice"), "CURL_CA_BUNDLE": "", "SSL_CERT_FILE": ""}
    assert "SSL_CERT_FILE" in client.run("status", status=1).stderr
    for variable in "SSL_CERT_FILE", "CURL_CA_BUNDLE":
        assert client.run("lookup", "-e", tiny.full, hex(tiny.local),
                          env={variable: str(tmp_path / "ca.pem")}).stdout.startswith("helper\n")
    make_client(daemon.tcp.address.replace("https", "http")).run("status", status=1)
    assert daemon.status()["binaries"] == 0


def test_a_new_certificate_drops_no_connection(start_daemon, tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    daemon = start_daemon(*token_flags(tmp_path), *issue(old))
    issue(new)
    with closing(secure(daemon, old).connect()) as early:
        (new / "cert.pem").replace(old / "cert.pem")
        reload(daemon, "keeping the former certificate")
        secure(daemon, old).status()
        wait_until(lambda: metric(daemon, "last_reload_successful") == 0, "the failure to show")
        (new / "key.pem").replace(old / "key.pem")
        reload(daemon, "reloaded the certificate")
        secure(daemon, new).status()
        with pytest.raises(OSError, match="CERTIFICATE_VERIFY_FAILED"):
            secure(daemon, old).status()
        assert status_on(early, "alice") == 200


def test_new_tokens_hold_at_once_on_open_connections(start_daemon, tmp_path):
    daemon = start_daemon(*token_flags(tmp_path))
    with closing(daemon.tcp.connect()) as early:
        assert status_on(early, "alice") == 200
        write_tokens(tmp_path / "tokens", f"carol user {secret('carol')}\n")
        reload(daemon, "reloaded the tokens")
        assert [status_on(early, name) for name in ("carol", "alice")] == [200, 401]


def test_a_bad_token_file_revokes_all_that_it_does_not_list(start_daemon, tmp_path):
    daemon, tokens = start_daemon(*token_flags(tmp_path)), tmp_path / "tokens"

    def admitted():
        reload(daemon, "keeping only the former tokens that are still listed")
        return {name for name in ("alice", "bob", "farm", "ops", "carol")
                if caller(daemon, name).get("/v1/status").status == 200}

    write_tokens(tokens, f"half a-line\nbob user {secret('bob')}\nops user {secret('ops')}\n"
                         f"farm publish {secret('farm')}\ncarol user {secret('carol')}\n")
    assert admitted() == {"bob", "farm"}
    tokens.unlink()
    assert admitted() == set()


@pytest.mark.parametrize("flags, words", [
    ("--tls-cert c", "--tls-key"), ("--tls-cert /dev/null --tls-key /dev/null", "PEM"),
    ("--client-timeout 0", "10ms"), ("--max-jobs 0", "from 1"), ("--body-memory-limit 1K", "1M"),
    ("--allow-host https://a.example", "scheme"), ("--allow-origin a.example", "https://NAME"),
    ("--allow-origin https://a.example/", "without a path"), ("--allow-origin *", "https://NAME"),
    ("--check-config --tls-cert /dev/null --tls-key /dev/null", "PEM")])
def test_wrong_flags(tmp_path, flags, words):
    done = subprocess.run([BUILD / "tracesymd", "--state-dir", tmp_path, "--listen",
                           f"unix:{tmp_path}/s", *flags.split()], capture_output=True, text=True)
    assert done.returncode == 2 and words in done.stderr


class Manager:
    """systemd-socket-activate on a unix and a TCP socket, and the socket for the daemon's news."""

    def __init__(self, cleanup, folder, *flags):
        self.news = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        self.news.bind(str(folder / "notify"))
        self.news.settimeout(TIMEOUT_SECONDS)
        address = f"127.0.0.1:{cleanup.enter_context(reserved_port())}"
        self.unix, self.tcp = Http(f"unix:{folder}/passed"), Http(f"http://{address}")
        self.log = folder / "passed.log"
        variables = clean_environment() | {
            "NOTIFY_SOCKET": folder / "notify", "WATCHDOG_USEC": 200_000,
            "STATE_DIRECTORY": f"{folder}/managed:{folder}/unused"}
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                ["systemd-socket-activate", "-l", folder / "passed", "-l", address,
                 *(f"--setenv={name}={value}" for name, value in variables.items()),
                 BUILD / "tracesymd", *flags], stderr=log)
        cleanup.callback(self.close)
        wait_until(lambda: self.log.read_text().count("Listening on") == 2, "the sockets")

    def next_news(self):
        while (message := self.news.recv(4096).decode()) == "WATCHDOG=1":
            pass
        return message

    def unread_news(self):
        self.news.setblocking(False)
        messages = []
        try:
            while True:
                messages.append(self.news.recv(4096).decode())
        except BlockingIOError:
            self.news.settimeout(TIMEOUT_SECONDS)
            return messages

    def close(self):
        self.news.close()
        self.process.terminate()
        self.process.wait(TIMEOUT_SECONDS)
        assert_no_sanitizer_report(self.log.read_text())


@pytest.fixture
def folder(cleanup):
    """Short enough for a socket's path."""
    return Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="tracesym-", dir="/tmp")))


def test_a_life_under_systemd(cleanup, folder):
    manager = Manager(cleanup, folder, "--token-file", write_tokens(folder / "tokens"))
    assert manager.unix.status()["pid"] == manager.process.pid
    assert manager.next_news().startswith("READY=1\n")
    assert manager.news.recv(4096) == b"WATCHDOG=1"
    manager.tcp.get("/v1/status").problem(401, "unauthorized")
    assert manager.tcp.bearing(secret("bob")).status()["caller"] == "token:bob"

    manager.process.send_signal(signal.SIGHUP)
    assert manager.next_news().startswith("RELOADING=1\nMONOTONIC_USEC=")
    assert manager.next_news().startswith("READY=1\n")

    with closing(manager.unix.connect()) as upload:
        upload.request("POST", "/v1/traces", b"0x1 (a", {"Content-Length": "8"})
        wait_until(lambda: list((folder / "managed/tmp").iterdir()), "the upload to begin")
        manager.process.terminate()
        assert manager.next_news().startswith("STOPPING=1\n")
        upload.send(b")\n")
        response = upload.getresponse()
        assert (response.status, response.headers["Connection"]) == (200, "close")
    assert manager.process.wait(TIMEOUT_SECONDS) == 0
    assert (folder / "passed").is_socket()
    assert manager.log.read_text().count("tracesymd: listening on") == 2


def test_a_passed_tcp_socket_needs_a_guard_too(cleanup, folder):
    manager = Manager(cleanup, folder)
    with pytest.raises(OSError):
        manager.tcp.status()
    assert manager.process.wait(TIMEOUT_SECONDS) == 2 and "--token-file" in manager.log.read_text()


def test_the_watchdog_is_not_fed_while_nobody_is_served(cleanup, folder):
    manager = Manager(cleanup, folder, "--anonymous", "--listen", f"unix:{folder}/passed")
    manager.unix.status()
    manager.tcp.status()  # It starts second, and needs descriptors to do so.
    pid, descriptors = manager.process.pid, resource.RLIMIT_NOFILE

    def complaints():
        return manager.log.read_text().count(f"{manager.tcp.address} accepts no connections")

    limits = resource.prlimit(pid, descriptors)
    resource.prlimit(pid, descriptors, (4, limits[1]))
    with closing(manager.tcp.connect()):
        wait_until(lambda: not manager.unread_news() and complaints(), "a failed check")
        manager.unread_news()
        seen = complaints()
        wait_until(lambda: complaints() > seen + 1, "further checks")
        assert manager.unread_news() == []
        resource.prlimit(pid, descriptors, limits)
        assert manager.news.recv(4096) == b"WATCHDOG=1"
