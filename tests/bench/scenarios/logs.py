"""Cygprofile logs over a binary's functions."""

import random
from pathlib import Path

from bench import measure
from bench.subject import Subject
from bench.table import Cell, Target, scenario, speedup
from harness.logs import Mapping

CALLS = 20_000


def draw_entries(subject: Subject) -> list[int]:
    """New first calls: a function comes twice only when all have come."""
    starts = [function.start for function in subject.binary.functions]
    return random.sample(starts, CALLS, counts=[-(CALLS // -len(starts))] * len(starts))


def our_seconds(subject: Subject, entries: list[int], stdout: Path | None = None) -> float:
    log = subject.scratch / "app.log"
    log.write_text(Mapping.of(subject.binary.path, bias=0).log(entries))
    return subject.service.seconds("symbolize", "--inlines", "-e", subject.binary.path, log,
                                   stdout=stdout)


def addr2line_seconds(subject: Subject, entries: list[int], stdout: Path | None = None) -> float:
    return measure.seconds(["addr2line", "-f", "-e", subject.binary.path],
                           subject.listing(entries), stdout)


def check_lines(subject: Subject) -> None:
    entries, ours, theirs = draw_entries(subject), subject.scratch / "a", subject.scratch / "b"
    our_seconds(subject, entries, ours)
    addr2line_seconds(subject, entries, theirs)
    pairs = zip(ours.read_text().splitlines(), theirs.read_text().splitlines()[1::2], strict=True)
    differing = [(call, place) for call, place in pairs
                 if f":{place.split()[0].rpartition(':')[2]}:" not in call]
    assert len(differing) <= CALLS / 1000, f"{len(differing)} lines differ: {differing[0]}"


@scenario(f"Symbolizing a cygprofile log of {CALLS:,} calls with source lines: speed against one "
          "addr2line process", Target("> 1×", least=1), only="python")
def log_lines(subject: Subject) -> Cell:
    check_lines(subject)
    return speedup(subject.median(lambda: our_seconds(subject, draw_entries(subject))),
                   subject.median(lambda: addr2line_seconds(subject, draw_entries(subject))))
