"""Replicas over a real PostgreSQL and SeaweedFS: what one gains, and what sizing needs."""

import statistics
import time
from contextlib import ExitStack
from typing import NamedTuple

from bench import measure
from bench.scenarios.indexing import first_answer_cost
from bench.subject import STACK, Subject, rebrand
from bench.table import Cell, Target, duration, scenario, share, size, speedup
from harness.client import Client
from harness.daemon import Daemon
from harness.metrics import metric
from harness.postgres import Database, Postgres
from harness.seaweedfs import SeaweedFS, free_ports
from harness.toolchain import build_id, compile_program

SMALL_UPLOADS = 100
REST_SECONDS = 60


def object_store(subject: Subject) -> SeaweedFS:
    return subject.session.cleanup.enter_context(SeaweedFS())


def postgres(subject: Subject) -> Postgres:
    return subject.session.cleanup.enter_context(Postgres(*free_ports(1)))


class Store(NamedTuple):
    bucket: str
    database: Database


def new_store(subject: Subject) -> Store:
    return Store(SeaweedFS.new_location(), subject.shared_by_all(postgres).new_database())


def start_replica(subject: Subject, store: Store, cleanup: ExitStack) -> tuple[Daemon, Client]:
    daemon = cleanup.enter_context(Daemon(
        "--object-store", store.bucket, "--database", store.database.url,
        env=subject.shared_by_all(object_store).environment | store.database.environment))
    return daemon, cleanup.enter_context(Client(daemon.address))


class Upload(NamedTuple):
    store: Store
    seconds: float
    processor_seconds: float
    sent_bytes: float


def upload(subject: Subject) -> Upload:
    store = new_store(subject)
    with ExitStack() as cleanup:
        daemon, client = start_replica(subject, store, cleanup)
        seconds = measure.seconds([client.program, "upload", subject.binary.path], env=client.env)
        processor_seconds = measure.processor_seconds(daemon.pid)
        sent = metric(daemon, "object_store_sent_bytes_total")
    return Upload(store, seconds, processor_seconds, sent)


@scenario(f"{STACK} addresses, first answer of a replica with an empty disk: speed against a "
          "single daemon's for a new file",
          Target("≥ 5× on ceph-osd", least=5, exempt=("python", "vmlinux", "libjvm")))
def replica_first_answer(subject: Subject) -> Cell:
    store, binary_id = subject.shared(upload).store, build_id(subject.binary.path)

    def once() -> float:
        with ExitStack() as cleanup:
            daemon, client = start_replica(subject, store, cleanup)
            seconds = measure.seconds([client.program, "lookup", "--build-id", binary_id],
                                      subject.fresh(STACK), env=client.env)
            assert "fetched the index" in daemon.log and not daemon.status()["indexer"]["runs"]
        return seconds
    return speedup(subject.median(once), subject.shared(first_answer_cost).seconds)


@scenario("an upload to a replica, run once: processor time of daemon and indexer, and wall time")
def replica_upload(subject: Subject) -> Cell:
    done = subject.shared(upload)
    return Cell(None, f"{duration(done.processor_seconds)}, {duration(done.seconds)}")


@scenario("what that adds to the bucket, against the file's size")
def replica_bucket_size(subject: Subject) -> Cell:
    return share(subject.shared(upload).sent_bytes, subject.binary.path.stat().st_size, size)


class Traffic(NamedTuple):
    requests: float
    statements: float

    @staticmethod
    def of(daemon: Daemon) -> "Traffic":
        return Traffic(metric(daemon, "object_store_requests_total"),
                       metric(daemon, "database_requests_total"))

    def growth(self, daemon: Daemon, divisor: float) -> str:
        return ", ".join(f"{(now - then) / divisor:.1f}"
                         for now, then in zip(Traffic.of(daemon), self))


class SmallUploads(NamedTuple):
    store: Store
    build_ids: list[str]
    cell: Cell


def small_uploads(subject: Subject) -> SmallUploads:
    copies = [subject.scratch / f"small-{number}" for number in range(SMALL_UPLOADS)]
    rebrand(compile_program(subject.scratch / "small", "int main(void) { return 0; }"), copies)
    store = new_store(subject)
    with ExitStack() as cleanup:
        daemon, _ = start_replica(subject, store, cleanup)
        before, times = Traffic.of(daemon), []
        for copy in copies:
            start = time.perf_counter()
            daemon.post("/v1/binaries", copy, validate=False).ok()
            times.append(time.perf_counter() - start)
        text = f"{before.growth(daemon, len(copies))}, {duration(statistics.median(times))}"
    return SmallUploads(store, [build_id(copy) for copy in copies], Cell(None, text))


def use_all(daemon: Daemon, build_ids: list[str]) -> None:
    for each in build_ids:
        reply = daemon.post("/v1/lookup", json={"modules": [{"id": each, "addresses": ["0x1"]}]},
                            validate=False)
        assert reply.json["modules"][0]["status"] == "ok"


@scenario("an upload of a small program to a replica: requests to the bucket, statements to the "
          "database, and wall time", only="python")
def replica_requests(subject: Subject) -> Cell:
    return subject.shared(small_uploads).cell


@scenario("another replica's first lookup in it: requests and statements", only="python")
def replica_first_use(subject: Subject) -> Cell:
    uploads = subject.shared(small_uploads)
    with ExitStack() as cleanup:
        daemon, _ = start_replica(subject, uploads.store, cleanup)
        before = Traffic.of(daemon)
        use_all(daemon, uploads.build_ids)
        text = before.growth(daemon, SMALL_UPLOADS)
    return Cell(None, text)


@scenario("requests and statements a second of an idle replica; of one that looks up in "
          f"{SMALL_UPLOADS} binaries each second", only="python")
def replica_at_rest(subject: Subject) -> Cell:
    uploads = subject.shared(small_uploads)
    with ExitStack() as cleanup:
        daemons = [start_replica(subject, uploads.store, cleanup)[0] for _ in range(2)]
        busy = daemons[1]
        use_all(busy, uploads.build_ids)
        before, start = [Traffic.of(daemon) for daemon in daemons], time.monotonic()
        while (seconds := time.monotonic() - start) < REST_SECONDS:
            use_all(busy, uploads.build_ids)
            time.sleep(1 - (time.monotonic() - start) % 1)
        text = "; ".join(traffic.growth(daemon, seconds)
                         for traffic, daemon in zip(before, daemons))
    return Cell(None, text)
