"""What an operator sees: metrics and the log of requests."""

import os
import re
import shlex
import subprocess
from contextlib import closing
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from harness.access import caller, secret, token_flags
from harness.daemon import wait_until
from harness.http import Http
from harness.metrics import metric
from harness.programs import BUILD, SOURCE, TIMEOUT_SECONDS
from harness.tiny import ask, build_tiny


def logged(daemon, reply):
    """The fields of the reply's one line."""
    start = f"tracesymd: id={reply.headers['X-Request-Id']} "
    daemon.wait_for_log(start)
    (line,) = (line for line in daemon.log.split("\n") if line.startswith(start))
    return dict(word.split("=", 1) for word in shlex.split(line)[1:])


def repeat(server, path, times):
    with closing(server.connect()) as connection:
        for _ in range(times):
            connection.request("GET", path)
            connection.getresponse().read()


def test_metrics_count_what_happened_and_name_nobody(start_daemon, tmp_path):
    daemon, tiny = start_daemon(*token_flags(tmp_path)), build_tiny(tmp_path / "app")
    alice, bob = caller(daemon, "alice"), caller(daemon, "bob")
    alice.upload(tiny.full)
    for i in range(3):
        ask(alice, tiny.build_id, tiny.local)
        alice.request(f"ODD{i}", f"/odd/{i}", validate=False)
    bob.get(f"/v1/binaries/{tiny.build_id}")
    daemon.wait_for_log(" status=", 8)

    assert metric(bob, "requests_total", route="/v1/lookup", method="POST", status="200") == 3
    assert metric(bob, "requests_total", route="/v1/binaries/{id}", status="404") == 1
    assert metric(bob, "requests_total", route="other", method="other") == 3
    wait_until(lambda: metric(bob, "indexer_seconds_total") > 0, "the indexer's time")
    assert metric(bob, "indexer_runs_total") == 1
    assert metric(bob, "indexer_waiting") == 0 and metric(bob, "indexer_running") <= 1
    assert metric(bob, "index_hits_total") == 3 and metric(bob, "index_misses_total") == 1
    assert metric(bob, "received_bytes_total") > tiny.full.stat().st_size
    assert metric(caller(daemon, "ops"), "total_data_bytes") == tiny.full.stat().st_size

    reply = bob.get("/metrics")
    assert reply.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    assert not re.search(f"alice|odd|{tiny.build_id}|total_data_bytes", reply.text)
    families = {each.name: each for each in text_string_to_metric_families(reply.text)}
    *buckets, total, count = (sample for sample in
                              families["tracesym_request_duration_seconds"].samples
                              if sample.labels["route"] == "/v1/lookup")
    values = [bucket.value for bucket in buckets]
    assert values == sorted(values) and values[-1] == count.value == 3
    durations = re.findall(r"/v1/lookup .* duration_us=(\d+)", daemon.log)
    assert round(total.value * 1e6) == sum(map(int, durations))

    def counts_its_descriptors():
        counted = re.search(r"^process_open_fds (\d+)", bob.get("/metrics").text, re.M)[1]
        return abs(int(counted) - len(daemon.open_files())) <= 3
    wait_until(counts_its_descriptors, "earlier connections to close")


def test_the_manual_lists_every_metric(shared_daemon):
    manual = (SOURCE / "docs/monitoring.md").read_text()
    names = re.findall(r"^# TYPE (?:tracesym_)?(\w+)", shared_daemon.get("/metrics").text, re.M)
    assert len(names) == len(set(names)) > 30
    assert [name for name in names if f"`{name}`" not in manual] == []


def test_a_line_for_each_request_under_the_id_of_its_reply(start_daemon, tmp_path):
    daemon = start_daemon(*token_flags(tmp_path))
    fields = logged(daemon, caller(daemon, "bob").post("/v1/symbolize", "0x1 (app)\n", depth=2))
    assert fields | {"id": "", "duration_us": ""} == {
        "id": "", "caller": "token:bob", "peer": "127.0.0.1", "method": "POST", "status": "200",
        "path": "/v1/symbolize", "body_bytes": "10", "duration_us": ""}
    refused = caller(daemon, "eve").get("/a%0Atracesymd:%20%1B%22%C2%9B", token=secret("bob"))
    fields = logged(daemon, refused)
    assert refused.json["request_id"] == fields["id"]
    assert (fields["caller"], fields["code"], fields["path"]) == (
        "-", "unauthorized", r"/a\x0atracesymd: \x1b\x22\xc2\x9b")
    assert "long-secret" not in daemon.log


def test_quiet(start_daemon):
    daemon = start_daemon("--quiet")
    daemon.get("/v1/nothing")
    daemon.stop()
    assert "status=" not in daemon.log


def test_a_log_stays_under_its_limit(start_daemon):
    daemon = start_daemon("--log-limit", "32K")
    repeat(daemon, "/" + "x" * 180, 500)
    daemon.stop()
    assert "was emptied" in daemon.log and len(daemon.log) < 64 << 10 and "\0" not in daemon.log


def test_the_private_daemon_has_that_limit(private_client):
    pid = private_client.run("status", "--format", "json").json["pid"]
    assert b"\0--log-limit\0" in Path(f"/proc/{pid}/cmdline").read_bytes()


def test_a_log_that_nobody_reads_stalls_no_request(daemon):
    daemon.stop()
    with subprocess.Popen([BUILD / "tracesymd", *daemon.command()[1:]],
                          stderr=subprocess.PIPE) as process:
        try:
            assert b"listening on" in os.read(process.stderr.fileno(), 4096)
            repeat(Http(daemon.address), "/" + "\\" * 190, 5200)
            wait_until(lambda: metric(daemon, "log_dropped_lines_total"), "a dropped line")
        finally:
            process.terminate()
        assert process.wait(TIMEOUT_SECONDS) == 0
