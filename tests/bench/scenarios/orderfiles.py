"""Orderfiles for a generated program. Pages are counted with nm, for the functions that the
program is known to run, so no figure rests on `tracesymc check`."""

import random
import statistics
from pathlib import Path
from typing import NamedTuple, Sequence

from bench import measure
from bench.subject import Service, Subject
from bench.table import Cell, Target, duration, scenario, size, times
from harness.ordering import FORMATS, Function, functions, least_pages, link, pages
from harness.startup import Program, made_from
from harness.toolchain import run

BINARY = "python"
FUNCTIONS = 6000
TRACES = 10
CALLS = 1_000_000


class Build(NamedTuple):
    program: Program
    service: Service
    traced: Path
    objects: list[Path]
    traces: dict[Path, list[str]]


def build(subject: Subject) -> Build:
    folder = subject.scratch / "startup"
    folder.mkdir()
    program, service = Program(folder, FUNCTIONS, random.getrandbits(32)), Service(subject.cleanup)
    traced = link(folder / "traced", program.compile("traced", "-finstrument-functions"), "bfd")
    traces = {}
    for number in range(TRACES):
        trace, argument = folder / f"{number}.log", program.new_argument()
        service.client.run("record", "--kind", "cygprofile", "-o", trace, "--", traced,
                           str(argument))
        traces[trace] = program.calls(argument)
    return Build(program, service, traced,
                 program.compile("release", "-O2", "-ffunction-sections"), traces)


def relink(built: Build, linker: str, traces: Sequence[Path]) -> Path:
    binary, order = built.program.folder / linker, built.program.folder / "order"
    link(binary, built.objects, linker)
    built.service.client.run("orderfile", "-e", built.traced, "--target", binary,
                             "--format", FORMATS[linker], "-o", order, *traces)
    return link(binary, built.objects, linker, order)


@scenario(f"Pages that the start-up of a program of {FUNCTIONS:,} functions touches with the "
          "worst of the linkers, relative to the least possible", Target("≤ 1.15×", most=1.15),
          only=BINARY)
def orderfile_pages(subject: Subject) -> Cell:
    built = subject.shared(build)
    trace, calls = next(iter(built.traces.items()))
    before = made_from(link(built.program.folder / "unordered", built.objects, "lld"), calls)
    after = {linker: pages(made_from(relink(built, linker, [trace]), calls)) for linker in FORMATS}
    worst = max(after.values()) / least_pages(before)
    each = ", ".join(f"{linker} {count}" for linker, count in after.items())
    return Cell(worst, f"**{times(worst)}** ({each}; least {least_pages(before)}; "
                       f"unordered {pages(before)})")


def temporal_profile(traces: Sequence[Sequence[Function]]) -> str:
    """The traces in llvm-profdata's text format, each with a weight of 1."""
    names = [[each.name for each in trace] for trace in traces]
    return (f":ir\n:temporal_prof_traces\n{len(names)}\n{len(names)}\n"
            + "".join(f"1\n{','.join(trace)}\n" for trace in names)
            + "".join(f"\n{name}\n0\n1\n1\n" for name in sorted(set().union(*names))))


def relink_with_peer(built: Build) -> Path:
    """The peer is given the release build's own names, so only the two orders differ."""
    folder = built.program.folder
    unordered = link(folder / "unordered", built.objects, "lld")
    (folder / "profile.txt").write_text(
        temporal_profile([made_from(unordered, calls) for calls in built.traces.values()]))
    run("llvm-profdata-19", "merge", "profile.txt", "-o", "profile", cwd=folder)
    run("llvm-profdata-19", "order", "profile", "--output", "peer.order", cwd=folder)
    return link(folder / "peer", built.objects, "lld", folder / "peer.order")


@scenario(f"Mean pages that {TRACES} different start-ups touch under one orderfile, relative to "
          "`llvm-profdata order`", Target("≤ 1×", most=1), only=BINARY)
def orderfile_merged(subject: Subject) -> Cell:
    built = subject.shared(build)
    ours, theirs = (statistics.mean(pages(made_from(binary, calls))
                                    for calls in built.traces.values())
                    for binary in [relink(built, "lld", list(built.traces)),
                                   relink_with_peer(built)])
    return Cell(ours / theirs, f"**{times(ours / theirs)}** ({ours:.1f}, {theirs:.1f})")


@scenario(f"The daemon's peak memory (and time) for an orderfile from {CALLS:,} calls",
          Target("< 100 MB", most=100e6), only=BINARY)
def orderfile_memory(subject: Subject) -> Cell:
    starts = random.choices([function.start for function in subject.binary.functions], k=CALLS)
    trace, order = subject.listing(starts, " (app)"), subject.scratch / "order"
    subject.service.daemon.restart()
    seconds = subject.service.seconds("orderfile", "-e", subject.binary.path, trace, stdout=order)
    called = set(starts)
    assert set(order.read_text().split()) >= {
        each.name for each in functions(subject.binary.path) if each.address in called}
    peak = measure.peak_bytes(subject.service.daemon.pid)
    return Cell(peak, f"**{size(peak)}** ({duration(seconds)})")
