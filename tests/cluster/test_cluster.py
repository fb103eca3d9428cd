"""Three replicas behind HAProxy, over SeaweedFS, under load and through failures. One story is
played once, and each test judges a side of it."""

import shutil
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field

import pytest

from cluster.load import Load
from harness.access import caller, secret, write_tokens
from harness.client import Client
from harness.daemon import Daemon, wait_until
from harness.http import Http
from harness.metrics import metric
from harness.programs import SOURCE, clean_environment
from harness.replicas import PATIENT
from harness.seaweedfs import SeaweedFS, free_ports
from harness.shop import digest
from harness.tiny import ask

OUTAGE_SECONDS = 6
RUNS_BETWEEN_EVENTS = 20


@dataclass
class Story:
    store: SeaweedFS
    location: str
    replicas: list[Daemon]
    load: Load
    outages: list[tuple[float, float]] = field(default_factory=list)
    cached_runs: list = field(default_factory=list)
    uncached_statuses: list[str] = field(default_factory=list)

    def met_an_outage(self, run):
        return any(run.began < end and start < run.ended for start, end in self.outages)


def answers(server):
    with suppress(OSError):
        return server.get("/healthz", validate=False).status == 200


@contextmanager
def haproxy(port, replica_ports):
    addresses = {f"TRACESYM_REPLICA_{number}": f"127.0.0.1:{replica_port}"
                 for number, replica_port in enumerate(replica_ports, 1)}
    process = subprocess.Popen(
        [shutil.which("haproxy") or "/usr/sbin/haproxy", "-f", SOURCE / "packaging/haproxy.cfg"],
        env=clean_environment() | addresses | {"TRACESYM_FRONTEND": f"127.0.0.1:{port}"})
    try:
        front = Http(f"http://127.0.0.1:{port}")
        wait_until(lambda: process.poll() is not None or answers(front), "HAProxy")
        assert process.poll() is None
        yield front
    finally:
        process.kill()
        process.wait()


def let_run(load):
    goal = len(load.runs) + RUNS_BETWEEN_EVENTS
    wait_until(lambda: len(load.runs) >= goal, "more runs")


def kill_and_wipe(story, replica):
    """It is killed while it has a request besides the one that asks."""
    wait_until(lambda: metric(replica, "requests_in_flight") > 1, "a request to break")
    replica.kill()
    shutil.rmtree(replica.state)
    let_run(story.load)
    replica.start()
    let_run(story.load)


def live_through_outage(story, begin, end):
    cached = story.load.acknowledged[0]
    for replica in story.replicas:
        assert ask(caller(replica, "farm"), cached.build_id, cached.address) == (cached.name, 1)
    began = time.monotonic()
    begin()
    try:
        until = time.monotonic() + OUTAGE_SECONDS
        while time.monotonic() < until:
            story.cached_runs.append(story.load.lookup(cached))
            time.sleep(0.2)
        story.cached_runs.append(story.load.symbolize_build(cached))
        story.uncached_statuses.append(story.replicas[0].lookup("0123abcd", [0])["status"])
    finally:
        end()
    for replica in story.replicas:
        wait_until(lambda: metric(replica, "object_store_up"), "the replica to find the store")
    story.outages.append((began, time.monotonic()))
    let_run(story.load)


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    tokens = write_tokens(folder / "tokens")
    with ExitStack() as cleanup:
        store = cleanup.enter_context(SeaweedFS())
        location = store.new_location()
        port, *replica_ports = free_ports(4)
        replicas = [cleanup.enter_context(
            Daemon("--listen", f"127.0.0.1:{replica_port}", "--token-file", tokens,
                   "--object-store", location, "--object-store-timeout", "10s",
                   env=store.environment))
            for replica_port in replica_ports]
        front = cleanup.enter_context(haproxy(port, replica_ports))
        client = cleanup.enter_context(Client(front.address))
        client.env["TRACESYM_TOKEN"] = secret("farm")
        with Load(client, folder) as load:
            told = Story(store, location, replicas, load)
            let_run(load)
            for replica in replicas:
                kill_and_wipe(told, replica)
            live_through_outage(told, store.freeze, store.thaw)
            live_through_outage(told, store.stop, store.start)
        yield told


def test_no_run_fails_while_the_store_is_up(story):
    runs = [run for run in story.load.runs if not story.met_an_outage(run)]
    assert [run for run in runs if not run.succeeded] == []
    assert {run.kind for run in runs} == {"upload", "lookup", "symbolize"}


def test_no_answer_is_wrong_while_it_is_down(story):
    assert [run for run in story.load.runs if not run.succeeded and not run.blamed_the_store] == []
    assert story.uncached_statuses == ["unavailable", "unavailable"]


def test_cached_binaries_answer_while_it_is_down(story):
    assert story.cached_runs and [run for run in story.cached_runs if not run.succeeded] == []


def test_no_acknowledged_upload_is_lost(story):
    """Asked of a replica that has nothing but the bucket."""
    with Daemon("--object-store", story.location, *PATIENT, env=story.store.environment) as new:
        for build in story.load.acknowledged:
            assert ask(new, build.build_id, build.address) == (build.name, 1)
            download = new.get(f"/buildid/{build.build_id}/executable").ok()
            assert download.body == build.path.read_bytes()
        listed, after = set(), ""
        while after is not None:
            page = new.get("/v1/binaries", after=after, limit=20).ok().json
            listed |= {binary["digest"] for binary in page["binaries"] if binary["keep"]}
            after = page["next"]
        assert listed >= {digest(build.path) for build in story.load.acknowledged}


def test_a_deletion_reaches_every_replica(story):
    build = story.load.build(17 << 20)
    assert story.load.upload(build).succeeded
    story.load.acknowledged.remove(build)
    callers = [caller(replica, "farm") for replica in story.replicas]
    for server in callers:
        assert ask(server, build.build_id, build.address) == (build.name, 1)
    callers[0].delete(f"/v1/binaries/{build.build_id}").ok()
    for server in callers:
        wait_until(lambda: server.lookup(build.build_id, [0])["status"] == "missing", "deletion")


def test_the_sweep_empties_a_real_bucket(story):
    flags = "--object-store", story.store.new_location(), *PATIENT
    with Daemon(*flags, env=story.store.environment) as replica:
        replica.upload(story.load.build().path)
        assert story.store.names(flags[1], "files")
        replica.restart(*flags, "--retention", "1s")
        wait_until(lambda: not story.store.names(flags[1], "files"), "the sweep")
        assert "cannot sweep" not in replica.log
