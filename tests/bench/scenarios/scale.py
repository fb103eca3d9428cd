"""Ten times the work, against the time that an address takes in an ordinary batch."""

import os
import statistics
from itertools import cycle
from pathlib import Path
from typing import NamedTuple, Sequence

from bench import measure
from bench.scenarios.indexing import index_bytes
from bench.scenarios.lookup import batch_seconds
from bench.subject import BATCH, Service, Subject, rebrand
from bench.table import Cell, Target, duration, scenario, share, size
from harness.toolchain import compile_program

CROWD = 1000
ROTATION = 4
STEADY = Target("≤ 1.5×", most=1.5)
WITHIN_LIMIT = Target("≤ 1× except CPython", most=1, exempt=("python",))


def per_address(subject: Subject, seconds: float, count: int = BATCH) -> Cell:
    return share(seconds / count, subject.shared(batch_seconds) / BATCH,
                 lambda each: f"{each * 1e6:.2f} µs")


@scenario(f"Time for each address in a lookup of {10 * BATCH:,}, relative to a lookup of "
          f"{BATCH:,}", STEADY)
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


@scenario(f"Time for each address with {CROWD:,} other binaries stored, relative to none", STEADY)
def crowd(subject: Subject) -> Cell:
    service = subject.shared_by_all(crowded_service)
    service.client.run("upload", subject.binary.path)
    os.sync()  # Or the kernel would still be writing the uploads out.
    return per_address(subject, subject.median(lambda: subject.lookup_seconds(BATCH, service)))


class Squeezed(NamedTuple):
    seconds: float
    limit: int
    growth: int


def squeeze(subject: Subject, limit: int, binaries: Sequence[Path]) -> Squeezed:
    """Batches on the `binaries` in turn, in a daemon that is restarted with that limit."""
    daemon, turns = subject.service.daemon, cycle(binaries)
    daemon.restart("--memory-limit", str(limit))
    try:
        idle = measure.peak_bytes(daemon.pid)
        seconds = statistics.median(
            subject.service.seconds("lookup", "-e", next(turns), stdin=subject.fresh(BATCH))
            for _ in range(subject.session.runs * len(binaries)))
        return Squeezed(seconds, limit, measure.peak_bytes(daemon.pid) - idle)
    finally:
        daemon.flags = ()
        daemon.restart()


def loaded_bytes(subject: Subject) -> int:
    """The memory that the index takes after a batch."""
    subject.shared(index_bytes)  # Before other indexes are stored.
    subject.service.daemon.restart()
    subject.lookup_seconds(BATCH)
    return int(subject.service.daemon.status()["memory"]["bytes"])


def rotation(subject: Subject) -> Squeezed:
    limit = subject.shared(loaded_bytes) * (ROTATION - 1)
    copies = [subject.scratch / f"copy-{number}" for number in range(ROTATION - 1)]
    rebrand(subject.binary.path, copies)
    for copy in copies:
        subject.service.seconds("lookup", "-e", copy, "0")
    os.sync()
    return squeeze(subject, limit, [subject.binary.path, *copies])


def reloading_seconds(subject: Subject) -> float:
    def once() -> float:
        subject.service.daemon.restart()
        return subject.lookup_seconds(BATCH)
    return subject.median(once)


def oversize(subject: Subject) -> Squeezed:
    return squeeze(subject, subject.shared(loaded_bytes) // 2, [subject.binary.path])


@scenario("Time for a lookup when the index must be loaded again, relative to the first lookup "
          "after a restart", STEADY)
def over_limit(subject: Subject) -> Cell:
    return share(subject.shared(rotation).seconds, subject.shared(reloading_seconds), duration)


@scenario("Growth of the daemon's memory during `over-limit`, relative to `--memory-limit`",
          WITHIN_LIMIT)
def over_limit_memory(subject: Subject) -> Cell:
    return share(subject.shared(rotation).growth, subject.shared(rotation).limit, size)


@scenario("Growth of the daemon's memory when `--memory-limit` is half of the index, relative "
          "to that limit", WITHIN_LIMIT)
def oversize_memory(subject: Subject) -> Cell:
    return share(subject.shared(oversize).growth, subject.shared(oversize).limit, size)


@scenario("Time for a lookup when `--memory-limit` is half of the index, relative to the first "
          "lookup after a restart")
def oversize_time(subject: Subject) -> Cell:
    return share(subject.shared(oversize).seconds, subject.shared(reloading_seconds), duration)
