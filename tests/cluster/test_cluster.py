"""Three replicas behind HAProxy, over PostgreSQL and SeaweedFS, under load and through failures.
One story is played once, with the default time-outs, and each test judges a side of it."""

import shutil
import signal
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial

import pytest

from cluster import quota
from cluster.load import LARGE_SIZE, Load
from harness.access import caller, secret, write_tokens
from harness.client import Client
from harness.daemon import Daemon, wait_until
from harness.http import Http
from harness.metrics import metric
from harness.postgres import Postgres
from harness.programs import BUILD, SOURCE, clean_environment
from harness.replicas import within
from harness.seaweedfs import SeaweedFS, free_ports
from harness.shop import digest
from harness.tiny import ask

DATA_LIMIT = 100 << 20
RUNS_BETWEEN_EVENTS = 15


@dataclass
class Story:
    store: SeaweedFS
    location: str
    flags: tuple
    environment: dict[str, str]
    replicas: list[Daemon]
    load: Load
    race: quota.QuotaRace
    # It goes through the balancer as it is shipped.
    client: Client
    outages: list[tuple[float, float]] = field(default_factory=list)
    cached_runs: list = field(default_factory=list)
    uncached_statuses: list[str] = field(default_factory=list)

    def met_an_outage(self, run):
        return any(run.began < end and start < run.ended for start, end in self.outages)


def answers(server):
    with suppress(OSError):
        return server.get("/healthz", validate=False).status == 200


@contextmanager
def haproxy(configuration, port, replica_ports):
    addresses = {f"TRACESYM_REPLICA_{number}": f"127.0.0.1:{replica_port}"
                 for number, replica_port in enumerate(replica_ports, 1)}
    process = subprocess.Popen(
        [shutil.which("haproxy") or "/usr/sbin/haproxy", "-f", configuration],
        env=clean_environment() | addresses | {"TRACESYM_FRONTEND": f"127.0.0.1:{port}"})
    try:
        front = Http(f"http://127.0.0.1:{port}")
        wait_until(lambda: process.poll() is not None or answers(front), "HAProxy")
        assert process.poll() is None
        yield front
    finally:
        process.kill()
        process.wait()


def start_balancers(cleanup, folder, ports, replica_ports):
    """The one that is shipped, and one that sends each request of a run to another replica."""
    shipped, scattering = SOURCE / "packaging/haproxy.cfg", folder / "haproxy.cfg"
    scattering.write_text(shipped.read_text() + "\tbalance roundrobin\n")
    return [cleanup.enter_context(haproxy(configuration, port, replica_ports))
            for configuration, port in zip([shipped, scattering], ports)]


def fill_quota(server, build):
    """But for the room that the race is about."""
    ballast = build.path.read_bytes().ljust(DATA_LIMIT - quota.ROOM * quota.SIZE, b"\0")
    server.post("/v1/binaries", ballast, index=False).ok()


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


def live_through_outage(story, server, begin, end):
    cached = story.load.acknowledged[0]
    for replica in story.replicas:
        assert ask(caller(replica, "farm"), cached.build_id, cached.address) == (cached.name, 1)
    assert story.load.symbolize_build(cached, client=story.client).succeeded

    def is_down_for_all():
        story.cached_runs.append(story.load.lookup(cached))
        time.sleep(0.2)
        return not any(metric(replica, f"{server}_up") for replica in story.replicas)
    began = time.monotonic()
    begin()
    try:
        wait_until(is_down_for_all, f"the replicas to miss the {server}")
        lines = 10 + len(story.outages)
        story.cached_runs.append(story.load.symbolize_build(cached, lines, story.client))
        story.uncached_statuses.append(story.replicas[0].lookup("0123abcd", [0])["status"])
    finally:
        end()
    for replica in story.replicas:
        wait_until(lambda: metric(replica, f"{server}_up"), f"the replica to find the {server}")
    story.outages.append((began, time.monotonic()))
    let_run(story.load)


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    tokens = write_tokens(folder / "tokens")
    with ExitStack() as cleanup:
        store = cleanup.enter_context(SeaweedFS())
        database_port, *ports = free_ports(6)
        postgres = cleanup.enter_context(Postgres(database_port))
        database, location = postgres.new_database(), store.new_location()
        flags = "--object-store", location, "--database", database.url
        environment = store.environment | database.environment
        replicas = [cleanup.enter_context(
            Daemon("--listen", f"127.0.0.1:{port}", "--token-file", tokens, *flags,
                   "--data-limit", str(DATA_LIMIT), env=environment)) for port in ports[2:]]
        shipped, scattering = start_balancers(cleanup, folder, ports[:2], ports[2:])
        clients = [cleanup.enter_context(Client(front.address))
                   for front in [shipped, scattering] * 3]
        for client in clients:
            client.env["TRACESYM_TOKEN"] = secret("farm")
        load, race = Load(clients, folder), quota.QuotaRace(shipped.bearing(secret("alice")))
        fill_quota(caller(replicas[0], "alice"), load.build())
        told = Story(store, location, flags, environment, replicas, load, race, clients[0])
        with load, race:
            let_run(load)
            for replica in replicas:
                kill_and_wipe(told, replica)
            for how in signal.SIGINT, signal.SIGQUIT:
                live_through_outage(told, "database", partial(postgres.stop, how), postgres.start)
            live_through_outage(told, "object_store", store.freeze, store.thaw)
            live_through_outage(told, "object_store", store.stop, store.start)
        yield told


def test_no_run_fails_while_both_servers_are_up(story):
    runs = [run for run in story.load.runs if not story.met_an_outage(run)]
    assert [run for run in runs if not run.succeeded] == []
    assert {run.kind for run in runs} == {"upload", "lookup", "symbolize"}


def test_no_answer_is_wrong_while_one_is_down(story):
    assert [run for run in story.load.runs if not run.succeeded and not run.blamed_a_server] == []
    assert story.uncached_statuses == ["unavailable"] * 4


def test_cached_binaries_answer_while_one_is_down(story):
    assert story.cached_runs and [run for run in story.cached_runs if not run.succeeded] == []


def test_no_quota_is_exceeded(story):
    rounds = story.race.rounds
    assert max(len(each.listed) for each in rounds) == quota.ROOM
    assert all(each.acknowledged <= each.listed for each in rounds)
    assert sum(each.refused for each in rounds) >= 10


def test_no_acknowledged_upload_is_lost(story):
    """Asked of a replica that has nothing but the two servers."""
    with Daemon(*story.flags, env=story.environment) as new:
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


def test_the_catalog_agrees_with_the_bucket(story):
    done = subprocess.run([BUILD / "tracesymd", *story.flags, "--check"], capture_output=True,
                          env=clean_environment() | story.environment, text=True)
    assert done.returncode == 0, done


def test_a_deletion_reaches_every_replica_within_a_second_and_then_the_bucket(story):
    build = story.load.build(LARGE_SIZE)
    assert story.load.upload(build).succeeded
    story.load.acknowledged.remove(build)
    callers = [caller(replica, "farm") for replica in story.replicas]
    for server in callers:
        assert ask(server, build.build_id, build.address) == (build.name, 1)
    objects = partial(story.store.names, story.location, f"files/{digest(build.path)}")
    assert objects()
    callers[0].delete(f"/v1/binaries/{build.build_id}").ok()
    within(1, lambda: all(server.lookup(build.build_id, [0])["status"] == "missing"
                          for server in callers))
    wait_until(lambda: not objects(), "the objects to go")
