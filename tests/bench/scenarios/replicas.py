"""Replicas over a real SeaweedFS on the same machine: what one gains, and what sizing needs."""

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
from harness.seaweedfs import SeaweedFS
from harness.toolchain import build_id, compile_program

SMALL_UPLOADS = 50


def object_store(subject: Subject) -> SeaweedFS:
    return subject.session.cleanup.enter_context(SeaweedFS())


def start_replica(subject: Subject, location: str, cleanup: ExitStack) -> tuple[Daemon, Client]:
    daemon = cleanup.enter_context(Daemon("--object-store", location,
                                          env=subject.shared_by_all(object_store).environment))
    return daemon, cleanup.enter_context(Client(daemon.address))


class Upload(NamedTuple):
    location: str
    seconds: float
    processor_seconds: float
    sent_bytes: float


def upload(subject: Subject) -> Upload:
    location = SeaweedFS.new_location()
    with ExitStack() as cleanup:
        daemon, client = start_replica(subject, location, cleanup)
        seconds = measure.seconds([client.program, "upload", subject.binary.path], env=client.env)
        processor_seconds = measure.processor_seconds(daemon.pid)
        sent = metric(daemon, "object_store_sent_bytes_total")
    return Upload(location, seconds, processor_seconds, sent)


@scenario(f"{STACK} addresses, first answer of a replica with an empty disk: speed against a "
          "single daemon's for a new file",
          Target("≥ 5× on ceph-osd", least=5, exempt=("python", "vmlinux", "libjvm")))
def replica_first_answer(subject: Subject) -> Cell:
    location, binary_id = subject.shared(upload).location, build_id(subject.binary.path)

    def once() -> float:
        with ExitStack() as cleanup:
            daemon, client = start_replica(subject, location, cleanup)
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


@scenario("an upload of a small program to a replica: requests to the bucket, and wall time",
          only="python")
def replica_requests(subject: Subject) -> Cell:
    copies = [subject.scratch / f"small-{number}" for number in range(SMALL_UPLOADS)]
    rebrand(compile_program(subject.scratch / "small", "int main(void) { return 0; }"), copies)
    with ExitStack() as cleanup:
        daemon, _ = start_replica(subject, SeaweedFS.new_location(), cleanup)
        times = []
        for copy in copies:
            start = time.perf_counter()
            daemon.post("/v1/binaries", copy, validate=False).ok()
            times.append(time.perf_counter() - start)
        requests = metric(daemon, "object_store_requests_total") / SMALL_UPLOADS
    return Cell(None, f"{requests:.0f}, {duration(statistics.median(times))}")
