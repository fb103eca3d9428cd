"""A file that neither the daemon nor the client has seen."""

from contextlib import ExitStack

from bench import peers
from bench.measure import FamilyPeak
from bench.scenarios.lookup import llvm_stack_seconds
from bench.subject import STACK, Cost, Service, Subject, median_cost
from bench.table import Cell, Target, scenario, share, size, speedup


def first_answer_cost(subject: Subject) -> Cost:
    def once() -> Cost:
        with ExitStack() as cleanup:
            service = Service(cleanup)
            with FamilyPeak(service.daemon.pid) as peak:
                seconds = subject.lookup_seconds(STACK, service)
        return Cost(seconds, peak.bytes)
    return median_cost(subject.session.runs, once)


@scenario("Time to the first answer for a new binary: speed against `llvm-gsymutil --convert`",
          Target("mean ≥ 2×, each ≥ 1×", least=1, mean=2))
def first_answer(subject: Subject) -> Cell:
    return speedup(subject.shared(first_answer_cost).seconds,
                   subject.shared(peers.gsym_conversion).seconds)


@scenario("Peak memory of daemon and indexer for a new binary, relative to `llvm-gsymutil "
          "--convert`", Target("≤ 0.5× except CPython", most=0.5, exempt=("python",)))
def first_answer_memory(subject: Subject) -> Cell:
    return share(subject.shared(first_answer_cost).bytes,
                 subject.shared(peers.gsym_conversion).bytes, size)


@scenario(f"Looking up {STACK} addresses in a new binary, indexing included: speed against "
          "llvm-symbolizer")
def rebuilt(subject: Subject) -> Cell:
    return speedup(subject.shared(first_answer_cost).seconds, subject.shared(llvm_stack_seconds))


def index_bytes(subject: Subject) -> int:
    """An uploaded file is data, so until a trace job runs, the cache holds only its index."""
    status = subject.service.daemon.status()
    assert not status["results"]["stored"], "name this scenario before those of call trees"
    return int(status["cache"]["bytes"])


@scenario("Size of the stored index, relative to the GSYM file", Target("≤ 2×", most=2))
def stored_size(subject: Subject) -> Cell:
    return share(subject.shared(index_bytes), peers.gsym_file(subject).stat().st_size, size)
