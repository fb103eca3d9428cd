"""What stays serial, and what that predicts for more cores than this machine has."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import NamedTuple

from bench import measure
from bench.subject import BATCH, STACK, Service, Subject
from bench.table import Cell, duration, scenario

CORES = 16
LOOKUP_RUNS = 9
POLL_SECONDS = 0.003


class Phases(NamedTuple):
    upload: float
    inflating: float
    units: float
    rest: float


def indexer_threads(daemon: int) -> frozenset[str]:
    try:
        return frozenset(thread for child in measure.children(daemon)
                         for thread in os.listdir(f"/proc/{child}/task"))
    except OSError:  # It ended meanwhile.
        return frozenset()


def watch_first_answer(subject: Subject) -> Phases | None:
    """The indexer starts new threads for each step. The last full team of them shares out the
    units, and a thread ends when none is left; that is all that counts as parallel. None
    if the polling missed that team."""
    team = len(os.sched_getaffinity(0)) + 1
    seen: list[tuple[float, frozenset[str]]] = []
    with ExitStack() as cleanup:
        service = Service(cleanup)
        command = cleanup.enter_context(ThreadPoolExecutor()).submit(
            service.seconds, "lookup", "-e", subject.binary.path, stdin=subject.fresh(STACK))
        start = time.perf_counter()
        while not command.done():
            seen.append((time.perf_counter() - start, indexer_threads(service.daemon.pid)))
            time.sleep(POLL_SECONDS)
    finished = command.result()
    teams = [threads for _, threads in seen if len(threads) == team]
    if not teams:
        return None
    last_team = teams[-1]
    times = [at for at, threads in seen if threads == last_team]
    first, last = times[0], times[-1]
    uploaded = next(at for at, threads in seen if threads & last_team)
    return Phases(uploaded, first - uploaded, last - first, finished - last)


@scenario(f"Indexing a new binary: serial share (three serial phases); predicted time on {CORES} "
          "cores")
def serial_indexing(subject: Subject) -> Cell:
    cores = len(os.sched_getaffinity(0))
    if cores == 1:
        return Cell(None, "needs 2 cores")
    watched = measure.repeat(subject.session.runs, lambda: watch_first_answer(subject))
    runs = [run for run in watched if run]
    if not runs:
        return Cell(None, "too quick to watch")
    phases = sorted(runs, key=sum)[len(runs) // 2]
    serial = (phases.upload, phases.inflating, phases.rest)
    return Cell(None, f"**{sum(serial) / (sum(serial) + phases.units * cores):.0%}** "
                      f"({'; '.join(map(duration, serial))}); "
                      f"{duration(sum(serial) + phases.units * cores / CORES)}")


def warm_batch_seconds(subject: Subject, cores: set[int]) -> float:
    """Children inherit the cores."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        subject.service.daemon.restart()
        subject.lookup_seconds(BATCH)
        return measure.median(LOOKUP_RUNS, lambda: subject.lookup_seconds(BATCH))
    finally:
        os.sched_setaffinity(0, before)


@scenario(f"Looking up {BATCH:,} addresses: serial share (time on one core, time on all); "
          f"predicted time on {CORES} cores")
def serial_lookup(subject: Subject) -> Cell:
    cores = os.sched_getaffinity(0)
    if len(cores) == 1:
        return Cell(None, "needs 2 cores")
    on_one, on_all = warm_batch_seconds(subject, {min(cores)}), warm_batch_seconds(subject, cores)
    serial = min(max((len(cores) * on_all / on_one - 1) / (len(cores) - 1), 0), 1)
    return Cell(None, f"**{serial:.0%}** ({duration(on_one)}, {duration(on_all)}); "
                      f"{duration(on_one * (serial + (1 - serial) / CORES))}")
