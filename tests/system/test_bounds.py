"""What one caller can take of the daemon: connections, time, memory and jobs."""

import gzip
import select
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from http.client import IncompleteRead

import pytest

from harness.access import caller, secret, token_flags
from harness.daemon import wait_until
from harness.metrics import metric

# Its reply is far longer than a socket's buffers, so the job lasts until the reply is read.
LONG_TRACE = b"0x1 (app)\n" * 400_000


@pytest.fixture
def connect(cleanup):
    return lambda server: cleanup.enter_context(closing(server.connect()))


def status_on(connection, server, path="/v1/status"):
    connection.request("GET", path, headers=server.credentials)
    response = connection.getresponse()
    response.read()
    return response.status


def admitted(connect, server):
    connection = connect(server)
    wait_until(lambda: status_on(connection, server) == 200, "a refused one to close")
    return connection


def in_time(attempt):
    """What `attempt` returns once the daemon does not hang up on it. Under a short timeout, a busy
    machine can make any client look slow."""
    results = []

    def is_heard():
        with suppress(ConnectionError):
            results.append(attempt())
        return results
    wait_until(is_heard, "the daemon to listen to the end")
    return results[0]


def is_closed(connection, piece=b""):
    """Send a piece, and see for a moment whether the daemon hangs up."""
    try:
        connection.sock.sendall(piece)
        return bool(select.select([connection.sock], [], [], 0.02)[0]
                    and not connection.sock.recv(1))
    except ConnectionError:
        return True


def test_two_hundred_busy_connections_of_one_token(start_daemon, tmp_path, connect):
    alice = caller(start_daemon(*token_flags(tmp_path)), "alice")

    def work(connection):
        statuses = set()
        for body in b"0x1 (app)\n", b"0x1 (app)\n" + b" " * 300_000:
            connection.request("POST", "/v1/symbolize", body, alice.credentials)
            response = connection.getresponse()
            statuses.add((response.status, b'"0x1"' in response.read()))
        return statuses

    with ThreadPoolExecutor(200) as pool:
        outcomes = list(pool.map(work, [connect(alice) for _ in range(200)]))
    assert outcomes == [{(200, True)}] * 200


def test_each_caller_gets_half_of_the_connections_that_others_leave(start_daemon, tmp_path,
                                                                    connect):
    daemon = start_daemon(*token_flags(tmp_path), "--max-connections", "8")
    alice, bob, farm, ops = (caller(daemon, name) for name in ("alice", "bob", "farm", "ops"))
    held = []
    for server, share in (alice, 4), (bob, 2), (farm, 1), (ops, 1):
        for _ in range(share):
            held.append(in_time(lambda: admitted(connect, server)))
        reply = in_time(lambda: server.get("/v1/status"))
        reply.problem(429, "busy")
        assert reply.headers["Retry-After"] == "1"
    refusal = in_time(lambda: daemon.get("/v1/status")).problem(503, "overloaded")
    assert "--max-connections" in refusal["detail"]
    held[0].close()
    in_time(lambda: admitted(connect, daemon))


def test_busy_callers_leave_room_for_a_probe(start_daemon, tmp_path, connect):
    daemon = start_daemon(*token_flags(tmp_path), "--max-connections", "16")
    for name, share in ("alice", 8), ("bob", 4):
        for _ in range(share):
            in_time(lambda: admitted(connect, caller(daemon, name)))
    wait_until(lambda: in_time(lambda: daemon.tcp.get("/healthz")).status == 200, "a probe's place")


def test_a_crowd_of_silent_strangers_keeps_no_caller_out(start_daemon, tmp_path):
    daemon = start_daemon(*token_flags(tmp_path), "--max-connections", "16")
    port = int(daemon.tcp.address.rpartition(":")[2])

    def ask_amid_a_crowd():
        with ExitStack() as crowd:
            for number in range(16 + 64 + 16):
                crowd.enter_context(socket.create_connection(
                    ("127.0.0.1", port), source_address=(f"127.0.0.{2 + number % 12}", 0)))
            with closing(daemon.tcp.connect()) as connection:
                with_token = status_on(connection, caller(daemon, "alice"))
                return with_token, daemon.get("/v1/status").status

    assert in_time(ask_amid_a_crowd) == (200, 200)


@pytest.mark.parametrize("start, piece", [
    (b"", b""), (b"GET /healthz HTTP/1.1\r\nX-Slow: ", b"a"),
    (b"POST /v1/traces HTTP/1.1\r\nHost: x\r\nContent-Length: 9999999\r\n\r\n" + bytes(99999),
     b"a")], ids=["silence", "headers", "body"])
def test_a_client_that_trickles_is_dropped(start_daemon, connect, start, piece):
    daemon = start_daemon("--client-timeout", "300ms")
    connection = connect(daemon)
    is_closed(connection, start)
    wait_until(lambda: is_closed(connection, piece), "the daemon to hang up")
    wait_until(lambda: not list((daemon.state / "tmp").iterdir()), "the spool to go")
    wait_until(lambda: in_time(lambda: metric(daemon, "client_timeouts_total")), "its count")


def test_a_steady_upload_outlasts_the_timeout(start_daemon, connect):
    daemon = start_daemon("--client-timeout", "1s")

    def send_until_a_silent_client_is_dropped():
        upload = connect(daemon)
        upload.request("POST", "/v1/traces", b"", {"Transfer-Encoding": "chunked"})
        silent, lines = connect(daemon), b"0x1 (app)\n" * 100
        while not is_closed(silent):
            upload.send(b"%x\r\n%s\r\n" % (len(lines), lines))
        upload.send(b"0\r\n\r\n")
        return upload.getresponse().status

    assert in_time(send_until_a_silent_client_is_dropped) == 200


def begin_long_reply(connection):
    connection.request("POST", "/v1/symbolize", LONG_TRACE)
    return connection.getresponse()


def test_a_reader_that_stalls_loses_its_job(start_daemon, connect):
    daemon = start_daemon("--client-timeout", "300ms")
    with in_time(lambda: begin_long_reply(connect(daemon))):
        wait_until(lambda: not in_time(lambda: metric(daemon, "jobs_running")), "the job to end")
        daemon.wait_for_log("path=/v1/symbolize status=499")


def test_a_reader_that_trickles_loses_its_job(start_daemon, connect):
    daemon = start_daemon("--client-timeout", "300ms")
    reply = in_time(lambda: begin_long_reply(connect(daemon)))
    with pytest.raises(IncompleteRead):
        while reply.read(32 << 10):
            time.sleep(0.05)  # A fifth of the least rate, yet never idle.
    wait_until(lambda: not in_time(lambda: metric(daemon, "jobs_running")), "the job to end")
    wait_until(lambda: in_time(lambda: metric(daemon, "client_timeouts_total")), "its count")


def test_long_jobs_take_turns_and_delay_nobody_else(start_daemon, tmp_path, connect):
    daemon = start_daemon(*token_flags(tmp_path), "--max-jobs", "2")
    alice, bob, farm = (caller(daemon, name) for name in ("alice", "bob", "farm"))
    stored = {"traces": [farm.post("/v1/traces", LONG_TRACE).ok().json["trace_id"]]}
    stalled = [connect(alice), connect(bob)]
    for count, (connection, server) in enumerate(zip(stalled, (alice, bob))):
        wait_until(lambda: metric(daemon, "jobs_running") == count, "earlier jobs to end")
        connection.request("POST", "/v1/symbolize", LONG_TRACE, server.credentials)
        wait_until(lambda: metric(daemon, "jobs_running") == count + 1, "the job to start")
        server.post("/v1/symbolize", json=stored, wait=0).problem(429, "busy")
    farm.post("/v1/lookup", b"{}" + b" " * 300_000, wait=0).problem(503, "overloaded")
    for server in alice, farm:
        server.post("/v1/symbolize", "0x1 (app)\n").ok()

    with ThreadPoolExecutor(1) as pool:
        queued = pool.submit(alice.post, "/v1/symbolize", json=stored, format="folded")
        wait_until(lambda: metric(daemon, "jobs_waiting") == 1, "the job to queue")
        stalled[0].close()
        assert queued.result().text == "?? 400000\n"


def test_bodies_share_a_limit_of_memory(start_daemon, tmp_path, connect):
    daemon = start_daemon(*token_flags(tmp_path), "--body-memory-limit", "4M")
    alice, bob = caller(daemon, "alice"), caller(daemon, "bob")

    def padded(size):
        return b'{"modules": []}'.ljust(size)

    unfinished = connect(alice)
    unfinished.request("POST", "/v1/lookup", b"{",
                       alice.credentials | {"Content-Length": "2000000"})
    wait_until(lambda: metric(daemon, "body_memory_bytes") == 2_000_000, "the body to be counted")
    for body in padded(500_000), iter([padded(500_000)]), gzip.compress(padded(500_000)):
        alice.post("/v1/lookup", body).problem(429, "busy")
    alice.post("/v1/lookup", padded(200_000)).ok()
    bob.post("/v1/lookup", padded(500_000)).ok()
    bob.post("/v1/lookup", padded(3_000_000)).problem(413, "too_large")
    wide_window = subprocess.run(["zstd", "--long=27"], input=b"0x1 (app)\n", check=True,
                                 capture_output=True).stdout
    refusal = bob.post("/v1/traces", wide_window).problem(413, "too_large")
    assert "--body-memory-limit" in refusal["detail"]
    unfinished.close()
    wait_until(lambda: metric(daemon, "body_memory_bytes") == 0, "the memory to come back")


@pytest.mark.parametrize("path", ["/v1/lookup", "/v1/symbolize", "/symbolicate/v5"])
def test_a_json_tree_counts_before_it_is_built(start_daemon, path):
    daemon = start_daemon("--body-memory-limit", "4M")
    # As a tree, these 60 KB take over 4 MB.
    refusal = daemon.post(path, json={"modules": [{}] * 20_000}, validate=False)
    assert refusal.status == 413 and "--body-memory-limit" in refusal.text
    wait_until(lambda: metric(daemon, "body_memory_bytes") == 0, "the memory to come back")


def test_a_strangers_endless_body_is_not_read(start_daemon, tmp_path, connect, make_client):
    daemon = start_daemon(*token_flags(tmp_path))
    with pytest.raises(ConnectionError):
        connect(daemon.tcp).request("POST", "/v1/traces", (bytes(1 << 20) for _ in range(200)))
    large = tmp_path / "large"
    large.write_bytes(LONG_TRACE * 5)
    result = make_client(daemon.tcp.address).run("symbolize", large, status=1,
                                                 env={"TRACESYM_TOKEN": secret("nobody")})
    assert "does not know this token" in result.stderr


def test_the_client_waits_for_a_place(start_daemon, connect, make_client):
    daemon = start_daemon("--max-connections", "1")
    holder = connect(daemon)
    assert status_on(holder, daemon) == 200
    with make_client(daemon.address).spawn("status") as waiting:
        daemon.wait_for_log("status=429")
        holder.close()
        assert "caller" in waiting.stdout.read() and waiting.wait() == 0
