"""Latencies by function from XRay logs of 10 million records, in both modes."""

import re
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bench import measure
from bench.subject import Cost, Service, Subject
from bench.table import Cell, Target, scenario, size, speedup
from bench.xray_logs import CALLS, long_log
from harness.xray import Recording, basic_log


class Outcome(NamedTuple):
    ours: Cost
    llvm_seconds: float


def check_counts(table: Path) -> None:
    counts = re.findall(r"^ *(\d+) .* btree_page_operation_", table.read_text(), re.M)
    assert sum(map(int, counts)) == CALLS


def llvm_seconds(big: Recording) -> float:
    """On a sorted copy, whose making is not timed. On a long FDR log itself, whose buffers it
    shuffles, LLVM takes many minutes."""
    copy = big.log.with_name("sorted")
    measure.seconds(["llvm-xray-19", "convert", "-f", "raw", "-o", copy, big.log])
    with copy.open("r+b") as file:
        file.write(basic_log([]))
    seconds = measure.seconds(["llvm-xray-19", "account", "-d", "-k", "-m", big.program, copy])
    copy.unlink()
    return seconds


def account(mode: str, subject: Subject) -> Outcome:
    service, table = Service(subject.cleanup), subject.scratch / "account"
    with long_log(subject, mode) as big:
        seconds = service.seconds("xray", "--format", "account", "-e", big.program, big.log,
                                  stdout=table)
        theirs = llvm_seconds(big)
    check_counts(table)
    return Outcome(Cost(seconds, measure.peak_bytes(service.daemon.pid)), theirs)


BASIC, FDR = partial(account, "basic"), partial(account, "fdr")


@scenario(f"Latencies from a basic-mode log of {2 * CALLS:,} records: speed against `llvm-xray "
          "account` on a sorted copy", Target("≥ 3×", least=3), only="python")
def xray_account_basic(subject: Subject) -> Cell:
    ours, theirs = subject.shared(BASIC)
    return speedup(ours.seconds, theirs)


@scenario("Latencies from an FDR log of that size: speed against `llvm-xray account` on a "
          "sorted copy", Target("≥ 3×", least=3), only="python")
def xray_account_fdr(subject: Subject) -> Cell:
    ours, theirs = subject.shared(FDR)
    return speedup(ours.seconds, theirs)


@scenario("The daemon's peak memory for those latencies", Target("≤ 128 MB", most=128e6),
          only="python")
def xray_account_memory(subject: Subject) -> Cell:
    peak = max(subject.shared(mode).ours.bytes for mode in (BASIC, FDR))
    return Cell(peak, f"**{size(peak)}**")
