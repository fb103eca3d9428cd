"""Long XRay logs: four threads that call 256 functions."""

from contextlib import contextmanager
from typing import Iterator

from bench.subject import Subject
from harness.xray import Recipe, Recording, record

CALLS = 5_000_000


@contextmanager
def long_log(subject: Subject, mode: str, calls: int = CALLS) -> Iterator[Recording]:
    """A new log of two records a call, which is removed afterwards."""
    options = f"buffer_size=65536 buffer_max={calls // 3000 + 64}" if mode == "fdr" else ""
    recording = record(subject.scratch / mode, Recipe(mode, "big.c", "", options, str(calls)))
    try:
        yield recording
    finally:
        recording.log.unlink()
