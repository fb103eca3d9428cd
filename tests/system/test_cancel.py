"""A job whose client has gone ends, and gives its place back."""

import json
import socket
from contextlib import closing

import pytest

from harness.daemon import wait_until
from harness.http import Http
from harness.store import Fleet

CALLS = 400_000


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    return Fleet(tmp_path_factory.mktemp("fleet"))


@pytest.fixture
def silent_server():
    """A debuginfod server that never answers, so that a job which asks it waits for ever."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


def begin(server: Http, path, body, media_type="text/plain"):
    connection = server.connect()
    connection.request("POST", path, body, {"Content-Type": media_type})
    return closing(connection)


def long_jobs(daemon):
    return daemon.status()["jobs"]["count"]


@pytest.mark.parametrize("path, over_tcp", [
    ("/v1/symbolize", False), ("/v1/symbolize", True), ("/v1/orderfile", False),
    ("/v1/tree", False), ("/v1/lookup", False)])
def test_a_job_stops_waiting_for_a_binary(start_daemon, fleet, silent_server, path, over_tcp):
    daemon = start_daemon("--debuginfod", silent_server, "--debuginfod-timeout", "1h",
                          "--listen", "127.0.0.1:0", "--anonymous")
    body, media_type = fleet.trace(1, [0] * 30_000), "text/plain"
    if path == "/v1/lookup":
        body, media_type = json.dumps(fleet.query(1, [0] * 40_000)), "application/json"
    with begin(daemon.tcp if over_tcp else daemon, f"{path}?wait=1h", body, media_type):
        wait_until(lambda: long_jobs(daemon) == 1, "the job to begin")
    daemon.wait_for_log(f"path={path} status=499")
    assert long_jobs(daemon) == 0


def test_a_job_stops_reading_its_traces(daemon, fleet):
    def bytes_read():
        with open(f"/proc/{daemon.pid}/io") as counts:
            return int(counts.readline().split()[1])

    daemon.post("/v1/binaries", fleet.binary(1)).ok()
    trace = fleet.trace(1, [0] * CALLS)
    ids = [daemon.post("/v1/traces", trace).ok().json["trace_id"]] * 1000
    before = bytes_read()
    with begin(daemon, "/v1/orderfile", json.dumps({"traces": ids}), "application/json"):
        wait_until(lambda: bytes_read() > before + len(trace), "the job to begin")
    daemon.wait_for_log("path=/v1/orderfile status=499")
    assert bytes_read() - before < len(trace) * len(ids) / 2
    assert long_jobs(daemon) == 0


def test_a_job_leaves_the_queue(start_daemon, fleet, silent_server):
    def waiting():
        return "tracesym_jobs_waiting 1\n" in daemon.get("/metrics").ok().text

    daemon = start_daemon("--debuginfod", silent_server, "--debuginfod-timeout", "1h",
                          "--max-jobs", "1")
    trace = fleet.trace(1, [0] * 30_000)
    with begin(daemon, "/v1/symbolize?wait=1h", trace):
        wait_until(lambda: long_jobs(daemon) == 1, "the first job to begin")
        with begin(daemon, "/v1/tree", trace):
            wait_until(waiting, "the second job to wait")
        daemon.wait_for_log("path=/v1/tree status=499")
        assert not waiting()
