"""The daemon as an HTTP server: bodies, refusals, flags, and what openapi.json promises."""

import gzip
import re
import socket
import subprocess
from contextlib import closing

import pytest

from harness import openapi
from harness.daemon import wait_until
from harness.programs import BUILD, SOURCE
from harness.tiny import ask, build_tiny
from harness.toolchain import run

TCP = ("--listen", "127.0.0.1:0", "--anonymous")


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return build_tiny(tmp_path_factory.mktemp("http") / "app")


def zstd(data):
    return subprocess.run(["zstd", "-c"], input=data, capture_output=True, check=True).stdout


def test_the_schema_lists_every_route_code_and_reason(shared_daemon):
    document = shared_daemon.get("/openapi.json").json
    assert document == openapi.document()
    routes = re.findall(r'{ "(\w+)", "(/[^"]*)"', (SOURCE / "daemon/http/routes.c").read_text())
    assert set(routes) == {(method.upper(), path) for path, item in document["paths"].items()
                           for method in item if method != "parameters"}
    for schema, header in ("Code", "error.h"), ("Reason", "reason.h"):
        listed = [item["const"] for item in document["components"]["schemas"][schema]["oneOf"]]
        assert listed == re.findall(r'X\(\w+, "(\w+)"', (SOURCE / "common" / header).read_text())


def test_wrong_routes_methods_and_options(shared_daemon):
    shared_daemon.get("/v1/nothing").problem(404, "not_found")
    shared_daemon.post("/v1/nothing", bytes(1 << 20)).problem(404, "not_found")
    reply = shared_daemon.request("PUT", "/v1/binaries", b"x")
    reply.problem(405, "bad_method")
    assert reply.headers["Allow"] == "GET, POST"
    shared_daemon.get("/v1/binaries/..%2Fcatalog.db").problem(404, "not_found")
    shared_daemon.get("/v1/binaries/xyz").problem(400, "bad_option")
    assert "limit" in shared_daemon.get("/v1/binaries", size=3).problem(400, "bad_option")["detail"]
    shared_daemon.get("/v1/binaries", limit="many").problem(400, "bad_option")
    assert shared_daemon.get("/healthz").text == "ok\n"


def test_a_nul_does_not_end_a_path(daemon, tiny):
    path = f"/v1/binaries/{daemon.upload(tiny.full, index=False)['digest']}"
    refusal = daemon.delete(f"{path}%00/keep", validate=False).problem(400, "bad_request")
    assert "%00" in refusal["detail"]
    daemon.get("/v1/binaries?after=%00").problem(400, "bad_option")
    with closing(daemon.connect()) as connection:
        for target, status in ("/healthz%00x", 400), (path, 200), ("/healthz%2500", 404):
            connection.request("GET", target)
            with connection.getresponse() as response:
                assert response.read() and response.status == status


def test_bad_binaries_are_refused_and_leave_nothing(daemon, tiny):
    whole = tiny.full.read_bytes()
    for body, code in (b"", "not_elf"), (b"#!/bin/sh\n", "not_elf"), (whole[:999], "bad_binary"):
        daemon.post("/v1/binaries", body).problem(422, code)
    daemon.post("/v1/binaries", json={}).problem(400, "bad_request")
    wait_until(lambda: not list((daemon.state / "tmp").iterdir()), "the spools to go")
    assert not list((daemon.state / "files").iterdir())


@pytest.mark.parametrize("encoding, compress", [("gzip", gzip.compress), ("zstd", zstd)])
def test_compressed_bodies(start_daemon, tiny, encoding, compress):
    daemon = start_daemon("--max-upload", "1M")
    headers, whole = {"Content-Encoding": encoding}, tiny.full.read_bytes()
    packed = compress(whole[:5000]) + compress(whole[5000:])
    chunks = iter([packed[:1], packed[1:3], packed[3:]])
    assert daemon.post("/v1/binaries", chunks, headers=headers).ok().json["size"] == len(whole)
    daemon.post("/v1/binaries", packed[:-9], headers=headers).problem(400, "bad_request")
    bomb = compress(bytes(2 << 20))
    daemon.post("/v1/binaries", bomb, headers=headers).problem(413, "too_large")
    daemon.post("/v1/binaries", parts=[("binary", ("a", bomb))]).problem(413, "too_large")


def test_bodies_that_cannot_be_read(start_daemon):
    daemon = start_daemon("--max-upload", "1M")
    daemon.post("/v1/traces", b"x", headers={"Content-Encoding": "br"}).problem(415, "bad_encoding")
    daemon.post("/v1/traces", b"", headers={"Content-Length": str(1 << 40)}).problem(
        413, "too_large")
    cut = b'--b\r\nContent-Disposition: form-data; name="trace"; filename="t"\r\n\r\n0x1 (a)\n'
    for content_type in "multipart/form-data; boundary=b", "multipart/form-data":
        daemon.post("/v1/symbolize", cut, headers={"Content-Type": content_type}).problem(
            400, "bad_request")


@pytest.mark.parametrize("piece", [1, 7, 1000])
@pytest.mark.parametrize("parameters, disposition", [
    ("boundary=b", 'Content-Disposition: form-data; name="trace"; filename="a;\\"b"'),
    ('boundary="b"; charset=utf-8', "content-disposition:form-data;filename=t;name=trace"),
    ("charset=utf-8;BOUNDARY=b", "A: b\r\nContent-Disposition: form-data; name=trace; filename=t")])
def test_multipart_as_clients_write_it(shared_daemon, parameters, disposition, piece):
    body = (f"preamble\r\n--b \r\n{disposition}\r\n\r\n0x1 (--b)\r\n\r\n  0x2 (--b)\r\n"
            '--b\r\nContent-Disposition: form-data; name="binary"; filename=""\r\n\r\n\r\n'
            '--b\r\nContent-Disposition: form-data; name="format"\r\n\r\nfolded\r\n'
            "--b--\r\nepilogue").encode()
    reply = shared_daemon.post("/v1/symbolize",
                               (body[i:i + piece] for i in range(0, len(body), piece)),
                               headers={"Content-Type": f"multipart/form-data; {parameters}"})
    assert reply.text == "?? 1\n??;?? 1\n"


def test_curl_uploads_and_the_answer_outlives_file_and_daemon(start_daemon, tmp_path):
    daemon, tiny = start_daemon(*TCP), build_tiny(tmp_path / "app")
    name = tiny.build_id
    run("curl", "-fsS", "--noproxy", "*", "-X", "POST", "-T", tiny.full,
        daemon.tcp.address + "/v1/binaries")
    tiny.full.unlink()
    daemon.kill()
    daemon.restart()
    assert ask(daemon.tcp, name, tiny.local) == ("helper", 1)
    assert daemon.status()["indexer"]["runs"] == 0


def test_warnings_stay_inside_their_headers(shared_daemon):
    trace = "Calls\n" + "".join(f"0x1 (lib{i})\n" for i in range(29))
    stored = shared_daemon.post("/v1/traces", trace, name="é%\rX-Forged: 0").ok().json
    reply = shared_daemon.post("/v1/symbolize", trace=stored["trace_id"], format="text").ok()
    assert "X-Forged" not in reply.headers
    assert reply.warnings[0].startswith("é%\rX-Forged: 0: ")
    assert len(reply.warnings) == 20 and reply.warnings[-1].startswith("11 more")


def test_a_client_that_leaves_ends_its_job(daemon):
    connection = daemon.connect()
    connection.request("POST", "/v1/symbolize", b"0x1 (app)\n" * 500_000)
    assert connection.getresponse().read(1) == b"{"
    connection.sock.shutdown(socket.SHUT_RDWR)
    connection.close()
    wait_until(lambda: not list((daemon.state / "tmp").iterdir()), "the job to end")


def test_a_stop_finishes_the_request_in_flight(daemon, tiny):
    whole = tiny.full.read_bytes()
    connection = daemon.connect()
    connection.request("POST", "/v1/binaries", whole[:100], {"Content-Length": str(len(whole))})
    wait_until(lambda: list((daemon.state / "tmp").iterdir()), "the upload to begin")
    run("kill", str(daemon.pid))
    wait_until(lambda: not daemon.socket.exists(), "the daemon to stop listening")
    connection.send(whole[100:])
    assert connection.getresponse().status == 200
    connection.close()
    assert daemon.wait() == 0


def test_a_web_page_cannot_drive_the_daemon(start_daemon):
    tcp = start_daemon(*TCP, "--allow-host", "symbols.example").tcp
    for headers in {"Host": "rebound.example"}, {"Origin": "http://a.example"}, {"Origin": "null"}:
        tcp.get("/v1/status", headers=headers).problem(403, "forbidden")
    for headers in {"Host": "symbols.example:80"}, {"Host": "[::1]:80"}, {"Origin": tcp.address}:
        assert tcp.get("/v1/status", headers=headers).json["caller"] == "anonymous"


@pytest.mark.parametrize("flags, words", [
    ("--listen 127.0.0.1:0", "--anonymous"), ("--listen nowhere --anonymous", "HOST:PORT"),
    ("--memory-limit lots", "512M"), ("--colour", "colour"), ("--state-dir", "DIR"),
    ("--debuginfod file:///srv", "http://")])
def test_wrong_flags(tmp_path, flags, words):
    done = subprocess.run([BUILD / "tracesymd", "--state-dir", tmp_path, "--listen",
                           f"unix:{tmp_path}/s", *flags.split()], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert words in done.stderr


def test_flags_win_over_the_configuration_file(start_daemon, tmp_path):
    file = tmp_path / "tracesymd.conf"
    file.write_text("\ufeff# Limits\r\nmemory-limit = 3M\r\n\r\n\tcache-limit 5M\r\n")
    status = start_daemon("--config", file, "--cache-limit=7M").status()
    assert (status["memory"]["limit"], status["cache"]["limit"]) == (3 << 20, 7 << 20)


def test_an_idle_daemon_exits(start_daemon):
    daemon = start_daemon("--idle-exit", "300ms")
    assert daemon.wait() == 0
    assert not daemon.socket.exists()
