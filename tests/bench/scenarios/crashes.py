"""Fifty runs of an ASan program crash inside the JVM, as many at a time as there are cores.

Time is the wall time of all fifty, the programs' own included. Memory is a sum of peak resident
sizes: of all fifty symbolizers, and for us also of the daemon and its indexers. The crashing
programs are left out of it, and pages that processes share count once for each."""

import os
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Mapping, NamedTuple

from bench import corpus
from bench.measure import FamilyPeak, peak_bytes
from bench.subject import Cost, Service, Subject
from bench.table import Cell, Target, scenario, share, size, speedup
from harness.drop_ins import LLVM_SYMBOLIZER
from harness.programs import clean_environment
from harness.toolchain import build_id, run

CRASHES = 50
# The JVM complains of each from another place.
BAD_OPTIONS = ["-Xnonsense", "-XX:+Nonsense", "-Xmx1q", "-Xss1q", "-Xlog:nonsense", "-Xms1q"]


class Crashes(NamedTuple):
    cost: Cost
    places: list[list[str]]


class Setup(NamedTuple):
    program: Path
    library: Path
    debug_folder: Path


def setup(subject: Subject) -> Setup:
    library = corpus.largest_file("openjdk-17-jre-headless", "server/libjvm.so")
    assert build_id(library) == build_id(subject.binary.path), "empty the corpus: it mixes versions"
    program = subject.scratch / "crashes"
    run("clang++-19", "-g", "-O1", "-fsanitize=address", Path(__file__).with_suffix(".cc"),
        "-o", program)
    return Setup(program, library, subject.binary.path.parents[2])


def crash(made: Setup, number: int, env: Mapping[str, str]) -> tuple[int, list[str]]:
    """The peak memory of its symbolizer, and the report's places in the JVM's sources."""
    with subprocess.Popen(
            [made.program, made.library, BAD_OPTIONS[number % len(BAD_OPTIONS)]], env=env,
            stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        report = ""
        # After its report the program sleeps, so that its symbolizer can still be measured.
        for line in process.stderr:
            report += line
            if "ABORTING" in line:
                break
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        peak = sum(peak_bytes(int(child)) for child in children)
        process.kill()
    places = re.findall(r"#\d+ .*/(\w+\.[ch]pp:\d+:\d+)$", report, re.MULTILINE)
    assert peak and len(places) >= 3, report
    return peak, places


def crash_all(subject: Subject, symbolizer: str | Path, env: Mapping[str, str]) -> Crashes:
    made = subject.shared(setup)
    # ASan reads UBSAN_OPTIONS too, by which the harness would send the reports to files.
    env = {**env, "UBSAN_OPTIONS": "",
           "ASAN_SYMBOLIZER_PATH": str(symbolizer), "ASAN_OPTIONS": "sleep_before_dying=60",
           "LLVM_SYMBOLIZER_OPTS": f"--debug-file-directory={made.debug_folder}"}
    start = time.perf_counter()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda number: crash(made, number, env), range(CRASHES)))
    cost = Cost(time.perf_counter() - start, sum(peak for peak, _ in results))
    return Crashes(cost, [places for _, places in results])


def theirs(subject: Subject) -> Crashes:
    return crash_all(subject, run("which", "llvm-symbolizer-19").strip(), clean_environment())


def ours(subject: Subject) -> tuple[Cost, Cost]:
    """With a daemon that has nothing, and then again."""
    expected = subject.shared(theirs).places
    with ExitStack() as cleanup:
        service = Service(cleanup, early=True)
        with FamilyPeak(service.daemon.pid) as peak:
            cold = crash_all(subject, LLVM_SYMBOLIZER, service.client.env)
        warm = crash_all(subject, LLVM_SYMBOLIZER, service.client.env)
    assert cold.places == expected and warm.places == expected, "the reports differ"
    return Cost(cold.cost.seconds, cold.cost.bytes + peak.bytes), warm.cost


@scenario(f"{CRASHES} ASan crashes, upload and indexing included: speed against llvm-symbolizer",
          Target("≥ 10×", least=10), only="libjvm")
def crashes(subject: Subject) -> Cell:
    return speedup(subject.shared(ours)[0].seconds, subject.shared(theirs).cost.seconds)


@scenario(f"{CRASHES} ASan crashes with the index already stored: speed against llvm-symbolizer",
          Target("≥ 10×", least=10), only="libjvm")
def crashes_warm(subject: Subject) -> Cell:
    return speedup(subject.shared(ours)[1].seconds, subject.shared(theirs).cost.seconds)


@scenario("Sum of the peak memory of all symbolizing processes in `crashes`, relative to "
          "llvm-symbolizer", Target("≤ 0.1×", most=0.1), only="libjvm")
def crashes_memory(subject: Subject) -> Cell:
    return share(subject.shared(ours)[0].bytes, subject.shared(theirs).cost.bytes, size)
