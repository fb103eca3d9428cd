"""Call trees over CPython's functions, and the cache of finished replies."""

import os
import random
import statistics
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

from bench import measure
from bench.subject import Cost, Subject, median_cost
from bench.table import Cell, Target, duration, scenario, share, size, speedup
from harness.daemon import wait_until
from harness.programs import BUILD, clean_environment
from harness.toolchain import build_id, search_path

BINARY = "python"
LINES = 1_000_000
DEEPEST = 12


def write_tree(subject: Subject, distinct_lines: int = LINES) -> Path:
    """A new tree of LINES calls, which repeats itself after `distinct_lines` as a loop does."""
    calls = [f"{function.start:#x} (app)\n" for function in subject.binary.functions]
    lines, depth = [], 0
    for call in random.choices(calls, k=distinct_lines):
        lines.append("  " * depth + call)
        depth = min(max(depth + random.choice((1, 1, 0, -1, -2)), 0), DEEPEST)
    path = subject.scratch / "app.trace"
    path.write_text("".join(lines) * (LINES // distinct_lines))
    return path


def symbolize(subject: Subject, tree: Path, stdout: Path | None = None) -> float:
    return subject.service.seconds("symbolize", "--module", f"app={subject.binary.path}", tree,
                                   stdout=stdout)


def tree_cost(subject: Subject) -> Cost:
    def once() -> Cost:
        subject.service.daemon.restart()
        seconds = symbolize(subject, write_tree(subject))
        return Cost(seconds, measure.peak_bytes(subject.service.daemon.pid))
    return median_cost(subject.session.runs, once)


def ftrace_seconds(subject: Subject, script: Path) -> float:
    """Also checks that it prints the same calls, after its two lines of heading."""
    tree, theirs, ours = write_tree(subject), subject.scratch / "theirs", subject.scratch / "ours"
    (subject.scratch / "app").symlink_to(subject.binary.path)
    seconds = measure.seconds([sys.executable, script.resolve(), "--input", tree], stdout=theirs,
                              cwd=subject.scratch,
                              env=clean_environment() | {"PATH": search_path()})
    symbolize(subject, tree, ours)
    pairs = zip(theirs.read_text().splitlines()[2:], ours.read_text().splitlines(), strict=True)
    differing = [(one, other) for one, other in pairs
                 if os.path.normpath(one) != os.path.normpath(other)]
    assert len(differing) <= LINES / 1000, f"{len(differing)} lines differ: {differing[0]}"
    return seconds


@scenario(f"Symbolizing a call tree of {LINES:,} lines: speed against ftrace.py, timed once",
          Target("≥ 10×", least=10), only=BINARY)
def call_tree(subject: Subject) -> Cell:
    ours = subject.shared(tree_cost).seconds
    if not subject.session.ftrace:
        return Cell(None, f"{duration(ours)} (no `--ftrace`)")
    return speedup(ours, ftrace_seconds(subject, subject.session.ftrace))


@scenario("The daemon's peak memory in `call-tree`", Target("< 100 MB", most=100e6), only=BINARY)
def call_tree_memory(subject: Subject) -> Cell:
    peak = subject.shared(tree_cost).bytes
    return Cell(peak, f"**{size(peak)}**")


@scenario("The daemon's peak memory when the ftrace.py drop-in does that work",
          Target("< 100 MB", most=100e6), only=BINARY)
def drop_in_memory(subject: Subject) -> Cell:
    folder = subject.scratch / "drop-in"
    folder.mkdir()
    (folder / "app").symlink_to(subject.binary.path)
    subject.service.daemon.restart()
    measure.seconds([BUILD / "compat/ftrace.py", "--input", write_tree(subject)], cwd=folder,
                    env=subject.service.client.env)
    peak = measure.peak_bytes(subject.service.daemon.pid)
    return Cell(peak, f"**{size(peak)}**")


class ResultTimes(NamedTuple):
    new: float
    writing: float
    repeated: float


def result_times(subject: Subject) -> ResultTimes:
    daemon, binary_id = subject.service.daemon, build_id(subject.binary.path)

    def counts() -> Any:
        return daemon.get("/v1/status", validate=False).json["results"]

    def once() -> ResultTimes:
        trace = daemon.post("/v1/traces", write_tree(subject, 1000)).ok().json["trace_id"]
        job = {"traces": [trace], "build_id": binary_id, "format": "folded"}
        before = counts()
        start = time.perf_counter()
        first = daemon.post("/v1/symbolize", json=job).ok()
        answered = time.perf_counter()
        wait_until(lambda: counts()["stored"] > before["stored"], "the result to be stored")
        stored = time.perf_counter()
        second = daemon.post("/v1/symbolize", json=job).ok()
        repeated = time.perf_counter()
        assert counts()["hits"] == before["hits"] + 1 and first.body == second.body
        return ResultTimes(answered - start, stored - answered, repeated - stored)

    runs = measure.repeat(subject.session.runs, once)
    return ResultTimes(statistics.median(run.new for run in runs),
                       statistics.median(run.writing for run in runs),
                       statistics.median(run.repeated for run in runs))


@scenario("Repeating `format=folded` on a stored call tree, from the cached reply: speed "
          "against the first request", Target("> 1×", least=1), only=BINARY)
def results_repeated(subject: Subject) -> Cell:
    seconds = subject.shared(result_times)
    return speedup(seconds.repeated, seconds.new)


@scenario("Time to save that reply in the cache after it was sent, relative to the time to "
          "compute it", Target("≤ 0.05×", most=0.05), only=BINARY)
def results_new(subject: Subject) -> Cell:
    seconds = subject.shared(result_times)
    return share(seconds.writing, seconds.new, duration)
