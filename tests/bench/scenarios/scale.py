"""Ten times the work, against the time that an address takes in an ordinary batch."""

import os
from typing import NamedTuple

from bench import measure
from bench.scenarios.indexing import index_bytes
from bench.scenarios.lookup import batch_seconds
from bench.subject import BATCH, Service, Subject, rebrand
from bench.table import Cell, Target, scenario, share, size
from harness.toolchain import compile_program

CROWD = 1000
STEADY = Target("≤ 1.5×", most=1.5)


def per_address(subject: Subject, seconds: float, count: int = BATCH) -> Cell:
    return share(seconds / count, subject.shared(batch_seconds) / BATCH,
                 lambda each: f"{each * 1e6:.2f} µs")


@scenario(f"{10 * BATCH:,} addresses: time for each, against a batch of {BATCH:,}", STEADY)
def million(subject: Subject) -> Cell:
    return per_address(subject, subject.median(lambda: subject.lookup_seconds(10 * BATCH)),
                       10 * BATCH)


def crowded_service(subject: Subject) -> Service:
    service = Service(subject.session.cleanup)
    folder = subject.scratch / "crowd"
    folder.mkdir()
    rebrand(compile_program(subject.scratch / "small", "int main(void) { return 0; }"),
            (folder / str(number) for number in range(CROWD)))
    service.seconds("upload", folder)
    assert service.daemon.status()["binaries"] == CROWD
    return service


@scenario(f"the same for a batch, with {CROWD:,} other binaries stored", STEADY)
def crowd(subject: Subject) -> Cell:
    service = subject.shared_by_all(crowded_service)
    service.client.run("upload", subject.binary.path)
    os.sync()  # Or the kernel would still be writing the uploads out.
    return per_address(subject, subject.median(lambda: subject.lookup_seconds(BATCH, service)))


class Squeezed(NamedTuple):
    seconds: float
    limit: int
    growth: int


def squeeze(subject: Subject) -> Squeezed:
    limit, daemon = subject.shared(index_bytes) // 2, subject.service.daemon
    daemon.restart("--memory-limit", str(limit))
    try:
        idle = measure.peak_bytes(daemon.pid)
        seconds = subject.median(lambda: subject.lookup_seconds(BATCH))
        return Squeezed(seconds, limit, measure.peak_bytes(daemon.pid) - idle)
    finally:
        daemon.flags = ()
        daemon.restart()


@scenario("the same with `--memory-limit` at half the stored index",
          Target("≤ 1.5×, but for reloads", most=1.5))
def over_limit(subject: Subject) -> Cell:
    return per_address(subject, subject.shared(squeeze).seconds)


@scenario("the daemon's peak memory then, above its idle size, against the limit",
          Target("≤ 1× on the large three", most=1, exempt=("python",)))
def over_limit_memory(subject: Subject) -> Cell:
    squeezed = subject.shared(squeeze)
    return share(squeezed.growth, squeezed.limit, size)
