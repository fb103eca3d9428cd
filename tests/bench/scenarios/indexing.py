"""A file that neither the daemon nor the client has seen."""

import random
from contextlib import ExitStack
from pathlib import Path

from bench import measure, peers, split_units
from bench.measure import FamilyPeak
from bench.scenarios.lookup import llvm_stack_seconds
from bench.subject import STACK, Cost, Service, Subject, median_cost
from bench.table import Cell, Target, scenario, share, size, speedup
from harness.toolchain import function_ranges

UNITS = 30_000


def first_answer_cost(subject: Subject) -> Cost:
    """From the whole index, as over TCP."""
    def once() -> Cost:
        with ExitStack() as cleanup:
            service = Service(cleanup)
            with FamilyPeak(service.daemon.pid) as peak:
                seconds = subject.lookup_seconds(STACK, service)
        return Cost(seconds, peak.bytes)
    return median_cost(subject.session.runs, once)


@scenario("Time to send and index a new binary whole: speed against `llvm-gsymutil --convert`",
          Target("mean ≥ 2×, each ≥ 1×", least=1, mean=2))
def first_answer(subject: Subject) -> Cell:
    return speedup(subject.shared(first_answer_cost).seconds,
                   subject.shared(peers.gsym_conversion).seconds)


@scenario("Peak memory of daemon and indexer for a new binary, relative to `llvm-gsymutil "
          "--convert`", Target("≤ 0.5× except CPython", most=0.5, exempt=("python",)))
def first_answer_memory(subject: Subject) -> Cell:
    return share(subject.shared(first_answer_cost).bytes,
                 subject.shared(peers.gsym_conversion).bytes, size)


def early_seconds(subject: Subject, binary: Path, addresses: Path) -> float:
    """The answer is checked against llvm-symbolizer's lines. The link goes at once, so that nothing
    runs on in the background."""
    link, ours, theirs = binary.with_suffix(".new"), subject.scratch / "a", subject.scratch / "b"
    link.symlink_to(binary)
    with ExitStack() as cleanup:
        cleanup.callback(link.unlink)
        seconds = Service(cleanup, early=True).seconds("lookup", "-e", link, stdin=addresses,
                                                       stdout=ours)
    measure.seconds(["llvm-symbolizer-19", "-e", binary], addresses, theirs)
    same = sum(a == b for a, b in zip(*(path.read_text().split("\n\n") for path in (ours, theirs))))
    assert same >= STACK, "more than one answer differs"
    return seconds


@scenario(f"Looking up {STACK} addresses in a new local file: speed against llvm-symbolizer",
          Target("mean ≥ 2.5×, each ≥ 1.5×", least=1.5, mean=2.5))
def rebuilt(subject: Subject) -> Cell:
    return speedup(
        subject.median(lambda: early_seconds(subject, subject.binary.path, subject.fresh(STACK))),
        subject.shared(llvm_stack_seconds))


@scenario(f"The same in a program with {UNITS:,} .dwo files", Target("≥ 1×", least=1),
          only="python")
def rebuilt_split(subject: Subject) -> Cell:
    split_units.write_units(subject.scratch / "units", UNITS)
    program = split_units.link(subject.scratch / "units")
    starts = [function.start for function in function_ranges(program)]

    def stack() -> Path:
        return subject.listing(random.sample(starts, STACK))
    return speedup(
        subject.median(lambda: early_seconds(subject, program, stack())),
        subject.median(lambda: measure.seconds(["llvm-symbolizer-19", "-e", program], stack())))


def index_bytes(subject: Subject) -> int:
    """An uploaded file is data, so until a trace job runs, the cache holds only its index."""
    status = subject.service.daemon.status()
    assert not status["results"]["stored"], "name this scenario before those of call trees"
    return int(status["cache"]["bytes"])


@scenario("Size of the stored index, relative to the GSYM file", Target("≤ 2×", most=2))
def stored_size(subject: Subject) -> Cell:
    return share(subject.shared(index_bytes), peers.gsym_file(subject).stat().st_size, size)
