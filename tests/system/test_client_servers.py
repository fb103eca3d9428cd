"""The client against servers that are remote, slow, broken or hostile."""

import os
import pty
import re
import shutil
import socket
import threading

import pytest

from harness.programs import TIMEOUT_SECONDS
from harness.scripted_server import ScriptedServer, problem, reply
from harness.shop import FRAMES, build_shop, digest, frames, settle, split_debug_file
from harness.toolchain import build_id, run

CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


@pytest.fixture
def server(daemon, cleanup):
    return cleanup.enter_context(ScriptedServer(daemon))


@pytest.fixture
def client(make_client, server):
    return make_client(server.address)


def look_up(client, shop, **options):
    return frames(client.run("lookup", "-e", shop.program, *shop.inlined, **options).stdout)


def answer_in_turn(server, path, *answers):
    waiting = list(answers)
    server.intercept = lambda request: waiting.pop(0) if waiting and request.path == path else None
    return waiting


def test_tcp(start_daemon, make_client, shop):
    daemon = start_daemon("--listen", "127.0.0.1:0", "--anonymous")
    assert look_up(make_client(daemon.tcp.address + "/"), shop) == FRAMES


def test_a_refused_connection_names_the_address(make_client):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{unused.getsockname()[1]}"
        result = make_client(address).run("status", status=1)
    assert f"no daemon answers at {address} (Connection refused)" in result.stderr


def test_a_file_is_sent_once(client, server, shop):
    settle(shop.program)
    assert look_up(client, shop) == look_up(client, shop) == FRAMES
    assert server.times_sent(shop.program) == 1


def test_a_damaged_or_unwritable_table_of_digests_does_no_harm(client, shop):
    settle(shop.program)
    look_up(client, shop)
    other = client.folder / "other"
    shutil.copy(client.program, other)
    client.run("lookup", "-e", other, "0")
    table = client.cache / "tracesym/digests"
    table.write_bytes(table.read_bytes().replace(digest(shop.program).encode(),
                                                 digest(other).encode()))
    assert look_up(client, shop) == FRAMES
    assert look_up(client, shop, env={"XDG_CACHE_HOME": "/dev/null"}) == FRAMES


def test_behind_a_proxy_a_stored_file_is_hashed_and_not_sent(make_client, server, daemon, tmp_path):
    shop = build_shop(tmp_path, "-gsplit-dwarf")
    daemon.upload(shop.program)
    client = make_client("http://symbols.invalid")
    assert look_up(client, shop, env={"http_proxy": server.address}) == FRAMES
    assert server.requests[0].target.startswith(
        f"http://symbols.invalid/v1/binaries/{digest(shop.program)}?wait=")
    assert [server.times_sent(tmp_path / name) for name in ["shop", "obj/buy.dwo"]] == [0, 1]


def test_tls_is_verified(make_client, daemon, shop, tmp_path):
    certificate = tmp_path / "server.pem"
    run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test", "-addext",
        "subjectAltName=IP:127.0.0.1", "-keyout", certificate, "-out", certificate)
    with ScriptedServer(daemon, certificate) as server:
        client = make_client(server.address)
        for trusted in {}, {"CURL_CA_BUNDLE": str(tmp_path / "absent.pem")}:
            assert "SSL_CERT_FILE" in client.run("status", env=trusted, status=1).stderr
        environment = {"CURL_CA_BUNDLE": str(certificate), "TRACESYM_TOKEN": "s3cret"}
        assert look_up(client, shop, env=environment) == FRAMES
    assert {request.headers["Authorization"] for request in server.requests} == {"Bearer s3cret"}


def test_token_and_path_prefix(make_client, server):
    server.intercept = lambda request: problem(403, "forbidden")
    client = make_client(server.address + "/symbols/")
    result = client.run("status", env={"TRACESYM_TOKEN": "s3cret"}, status=1)
    assert result.stderr == "tracesymc: scripted forbidden\n"
    client.run("status", env={"TRACESYM_TOKEN": "a\r\nX-Injected: b"}, status=2)
    (request,) = server.requests
    assert (request.path, request.headers["Authorization"]) == ("/symbols/v1/status",
                                                                "Bearer s3cret")


def test_pending_and_busy_are_waited_out(client, server, shop):
    waiting = answer_in_turn(server, "/v1/lookup", *[problem(503, "pending", "Retry-After: 0")] * 6,
                             problem(429, "busy", "Retry-After: 0"))
    assert look_up(client, shop) == FRAMES and not waiting


@pytest.mark.parametrize("times, status", [(1, 0), (2, 1)])
@pytest.mark.parametrize("command, code", [("lookup", "missing"), ("symbolize", "missing"),
                                           ("symbolize", "not_found")])
def test_what_was_evicted_is_sent_again_once(client, server, shop, command, code, times, status):
    waiting = answer_in_turn(server, f"/v1/{command}", *[problem(404, code)] * times)
    line = shop.at("buy") + (" (shop)" if command == "symbolize" else "")
    result = client.run(command, "-e", shop.program, "-", input=line, status=status)
    assert result.stdout.startswith("buy") == (status == 0) and not waiting


def test_interim_replies_chunk_extensions_and_trailers(client, server):
    server.intercept = lambda request: (b"HTTP/1.1 103 Early Hints\r\nLink: </>\r\n\r\n" + CHUNKED
                                        + b"2;x=y\r\nab\r\nA\r\n0123456789\r\n0\r\nEnd: 1\r\n\r\n")
    assert client.run("lookup", "--build-id", "abcd", "1").stdout == "ab0123456789"


@pytest.mark.parametrize("answer, words", [
    (b"", "closed the connection"),
    (CHUNKED + b"5\r\nmain\n\r\n", "closed the connection"),
    (reply(200, b"main\n")[:-1], "closed the connection"),
    (CHUNKED + b"five\r\n", "malformed HTTP"),
    (b"HTTP/1.0 200 OK\r\n\r\nmain\n", "malformed HTTP"),
    (b"SSH-2.0-OpenSSH\r\n", "does not answer in HTTP"),
    (reply(502, b"<html>Bad Gateway</html>"), "HTTP status 502")], ids=range(7))
def test_a_broken_reply_is_a_failure_and_writes_no_file(client, server, answer, words):
    server.intercept = lambda request: answer
    result = client.run("lookup", "--build-id", "abcd", "1", "-o", "out", status=1)
    assert words in result.stderr and not (client.folder / "out").exists()
    assert len(server.requests) == (1 if "HTTP" in words and "502" not in words else 5)


@pytest.mark.parametrize("body", [b"<html>", b"{}", b'{"digest": "../../x"}'])
def test_some_other_web_server(client, server, shop, body):
    server.intercept = lambda request: reply(200, body)
    for arguments in ["status"], ["upload", shop.program], ["symbolize", "-"]:
        assert "does not answer as tracesymd" in client.run(*arguments, status=1).stderr


def test_wants_cannot_fetch_other_files(client, server, tmp_path):
    shop = build_shop(tmp_path / "public")
    split_debug_file(shop.program, tmp_path / "lost/shop.debug")
    secret = build_shop(tmp_path / "secret", "-gsplit-dwarf")
    files = [secret.program, tmp_path / "secret/obj/buy.dwo", tmp_path / "secret/buy.c"]
    wants = [{"role": role, "name": str(file), "id": claimed, "crc32": "00000000"}
             for file in files for role in ["debug", "dwz", "dwo", "other"]
             for claimed in [build_id(secret.program), "0" * 16, "", None, f"1{files.index(file)}"]]
    server.rewrite = lambda request, document: document.update(wants=wants)
    client.run("lookup", "-e", shop.program, "0")
    assert [request.body for request in server.requests] == [shop.program.read_bytes(), b"0\n"]


def test_a_want_that_is_never_satisfied_is_served_once(client, server, tmp_path):
    shop = build_shop(tmp_path)
    split_debug_file(shop.program, tmp_path / "shop.debug")
    server.rewrite = lambda request, document: document.update(
        wants=[{"role": "debug", "name": "shop.debug", "id": None}])
    assert look_up(client, shop) == FRAMES
    assert server.times_sent(tmp_path / "shop.debug") == 1


@pytest.mark.parametrize("module", ["other", "{}.so", "./copy{}"])
def test_a_server_cannot_name_a_module_that_the_trace_does_not(client, server, shop, module):
    def name_the_program(request, document):
        if request.path == "/v1/traces":
            document["modules"].append({"name": str(shop.program), "build_id": None})
    server.rewrite = name_the_program
    result = client.run("symbolize", "-", input=f"0x10 ({module.format(shop.program)})\n",
                        status=None)
    assert "so it is not sent" in result.stderr and server.times_sent(shop.program) == 0


def test_slow_steps_show_progress_on_a_terminal_only(client, server, shop):
    release = threading.Event()

    def stall_lookups(request):
        if request.path == "/v1/lookup":
            release.wait(TIMEOUT_SECONDS)
    server.intercept = stall_lookups
    screen, terminal = pty.openpty()
    arguments = ["lookup", "-e", shop.program, *shop.inlined]
    with (client.folder / "log").open("w") as log, \
            client.spawn(*arguments, stderr=log) as logged, \
            client.spawn(*arguments, stderr=terminal, env=client.env | {"TERM": "xterm"}) as shown:
        seen = b""
        while seen.count(b"indexing shop") < 2:
            seen += os.read(screen, 4096)
        release.set()
        assert frames(shown.stdout.read()) == frames(logged.stdout.read()) == FRAMES
    while not seen.endswith(b"\x1b[K"):
        seen += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    # On a busy machine, the other steps take long enough to be shown too.
    assert re.search(rb"\r\x1b\[Kindexing shop: [1-9]\d* s\r", seen)
    assert re.fullmatch(rb"(\r\x1b\[K(\w+ [^\r\n]+)?)+", seen)
    assert (client.folder / "log").read_text() == ""


def test_a_slow_upload_shows_its_share(make_client, shop, tmp_path):
    large = shutil.copy(shop.program, tmp_path / "large")
    os.truncate(large, 2 << 20)
    screen, terminal = pty.openpty()
    client = make_client("private")
    with socket.socket(socket.AF_UNIX) as deaf:
        deaf.bind(str(client.folder / "deaf"))
        deaf.listen()
        with client.spawn("--server", f"unix:{client.folder}/deaf", "upload", large,
                          stderr=terminal, env=client.env | {"TERM": "xterm"}) as process:
            seen = b""
            while not re.search(rb"uploading.*iB", seen):
                seen += os.read(screen, 4096)
            process.kill()
    os.close(screen)
    os.close(terminal)
    assert re.search(rb"\r\x1b\[Kuploading large: \d\d?% of 2\.0 MiB", seen)
