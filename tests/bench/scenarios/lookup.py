"""Addresses in a binary that is indexed already."""

import sys

from bench import peers
from bench.subject import BATCH, STACK, Subject
from bench.table import Cell, Target, duration, scenario, speedup, times
from harness.answers import compare

LEAST_AGREEMENT = 99.9
# GNU addr2line takes minutes for a whole batch on the large binaries.
ADDR2LINE_SAMPLE = 10_000
ADDR2LINE_SECONDS = 15


def batch_seconds(subject: Subject) -> float:
    return subject.median(lambda: subject.lookup_seconds(BATCH))


def llvm_stack_seconds(subject: Subject) -> float:
    return subject.median(lambda: peers.llvm_symbolizer(subject, subject.fresh(STACK)))


@scenario(f"Share of {BATCH:,} answers that equal llvm-symbolizer's",
          Target(f"≥ {LEAST_AGREEMENT}%", least=LEAST_AGREEMENT))
def agreement(subject: Subject) -> Cell:
    addresses = subject.binary.sample(BATCH)
    listing = subject.listing(addresses)
    theirs, ours = subject.scratch / "theirs", subject.scratch / "ours"
    peers.llvm_symbolizer(subject, listing, theirs)
    subject.service.seconds("lookup", "-e", subject.binary.path, stdin=listing, stdout=ours)
    found = compare(addresses, theirs.read_text("latin-1"), ours.read_text("latin-1"))
    theirs.unlink()
    ours.unlink()
    for example in found.examples:
        print(example, file=sys.stderr)
    summary = "".join([f"**{found.percent:.3f}%**",
                       *(f", {count} by {kind}" for kind, count in found.differences.items())])
    assert found.percent >= LEAST_AGREEMENT, f"the answers disagree: {summary}"
    return Cell(found.percent, summary)


@scenario(f"Looking up {BATCH:,} addresses: speed against llvm-symbolizer",
          Target("≥ 10×", least=10))
def lookup(subject: Subject) -> Cell:
    return speedup(subject.shared(batch_seconds),
                   subject.median(lambda: peers.llvm_symbolizer(subject, subject.fresh(BATCH))))


@scenario(f"Looking up {BATCH:,} addresses: speed against llvm-gsymutil with a GSYM file made "
          "beforehand", Target("mean ≥ 10×", mean=10))
def lookup_gsym(subject: Subject) -> Cell:
    subject.shared(peers.gsym_conversion)
    return speedup(subject.shared(batch_seconds),
                   subject.median(lambda: peers.gsym_lookup(subject, BATCH)))


@scenario(f"Looking up {ADDR2LINE_SAMPLE:,} addresses: speed against GNU addr2line, timed once "
          f"and stopped at {ADDR2LINE_SECONDS} s")
def lookup_addr2line(subject: Subject) -> Cell:
    ours = subject.median(lambda: subject.lookup_seconds(ADDR2LINE_SAMPLE))
    try:
        theirs = peers.addr2line(subject, subject.fresh(ADDR2LINE_SAMPLE), ADDR2LINE_SECONDS)
    except TimeoutError:
        return Cell(None, f"**> {times(ADDR2LINE_SECONDS / ours)}** ({duration(ours)}, stopped)")
    return speedup(ours, theirs)


@scenario(f"Looking up {STACK} addresses right after a restart of the daemon: speed against "
          "llvm-symbolizer",
          Target("≥ 100× on Ceph", least=100, exempt=("python", "vmlinux", "libjvm")))
def restart(subject: Subject) -> Cell:
    def first_request() -> float:
        subject.service.daemon.restart()
        return subject.lookup_seconds(STACK)
    return speedup(subject.median(first_request), subject.shared(llvm_stack_seconds))
