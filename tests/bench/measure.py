"""Time and memory of whole processes."""

import os
import re
import statistics
import subprocess
import threading
import time
from pathlib import Path
from typing import Callable, Mapping, Sequence, TypeVar

from harness.programs import clean_environment

Command = Sequence[str | Path]
T = TypeVar("T")

PATIENCE_SECONDS = 15
POLL_SECONDS = 0.01


def seconds(command: Command, stdin: Path | None = None, stdout: Path | None = None,
            env: Mapping[str, str] | None = None, cwd: Path | None = None,
            timeout: float = 600) -> float:
    """The wall time of a command that must succeed. Its output is dropped unless it has a file."""
    with open(stdin or os.devnull, "rb") as source, open(stdout or os.devnull, "wb") as sink:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdin=source, stdout=sink, stderr=subprocess.PIPE,
                                   cwd=cwd, env=env or clean_environment())
        # Not communicate()'s own timeout, which waits in sleeps of growing length.
        watchdog = threading.Timer(timeout, process.kill)
        watchdog.start()
        try:
            errors = process.communicate()[1]
        finally:
            watchdog.cancel()
        elapsed = time.perf_counter() - start
    if elapsed >= timeout:
        raise TimeoutError(f"{command[0]} took more than {timeout} s")
    assert process.returncode == 0, f"{command[0]} failed: {errors[-2000:].decode('latin-1')}"
    return elapsed


def repeat(runs: int, measure: Callable[[], T]) -> list[T]:
    """Measure `runs` times, or fewer once PATIENCE_SECONDS have gone by."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    results = [measure()]
    while len(results) < runs and time.monotonic() < deadline:
        results.append(measure())
    return results


def median(runs: int, measure: Callable[[], float]) -> float:
    return statistics.median(repeat(runs, measure))


def peak_bytes(pid: int) -> int:
    """The most memory that a live process has had resident; 0 once it has gone."""
    try:
        found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    except OSError:
        return 0
    return int(found[1]) * 1024 if found else 0


def processor_seconds(pid: int) -> float:
    """Of a live process, and of the children that it has waited for."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def children(pid: int) -> list[int]:
    try:
        return [int(child) for listing in Path(f"/proc/{pid}/task").glob("*/children")
                for child in listing.read_text().split()]
    except OSError:  # A thread ended meanwhile.
        return []


class FamilyPeak:
    """Within `with`, watches a process and its children. `bytes` is its own peak plus the highest
    sum of the peaks of children that ran together."""

    def __init__(self, pid: int) -> None:
        self.bytes = 0
        self._pid = pid
        self._done = threading.Event()
        self._watcher = threading.Thread(target=self._watch)

    def _watch(self) -> None:
        while not self._done.wait(POLL_SECONDS):
            self.bytes = max(self.bytes, sum(map(peak_bytes, children(self._pid))))

    def __enter__(self) -> "FamilyPeak":
        self._watcher.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()
        self._watcher.join()
        self.bytes += peak_bytes(self._pid)
