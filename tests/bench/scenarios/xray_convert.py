"""XRay logs of 10 million records, in both modes, as OpTrack files and as trace events."""

import filecmp
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bench import measure
from bench.subject import Cost, Service, Subject
from bench.table import Cell, Target, duration, scenario, share, size, speedup
from bench.xray_logs import CALLS, long_log
from harness.xray import Recording


class Outcome(NamedTuple):
    ours: Cost
    their_seconds: float | None


def convert(case: Recording, format: str, output: str | Path = "-") -> Cost:
    """With a new daemon, so the log and the program are uploaded too."""
    with ExitStack() as cleanup:
        service = Service(cleanup)
        seconds = service.seconds("xray", "--format", format, "-e", case.program, "-o", output,
                                  case.log)
        peak = measure.peak_bytes(service.daemon.pid)
    return Cost(seconds, peak)


def check_files(ours: Path, theirs: Path, mode: str) -> None:
    """The original shuffles the buffers of an FDR log, which leaves only the sizes to compare."""
    def sizes(folder: Path) -> dict[str, int]:
        return {path.name: path.stat().st_size for path in folder.iterdir()}
    assert sizes(ours) == sizes(theirs)
    assert mode == "fdr" or all(filecmp.cmp(ours / name, theirs / name, shallow=False)
                                for name in sizes(ours))


def optrack(mode: str, subject: Subject) -> Outcome:
    original = subject.session.xray_to_optrack
    with (long_log(subject, mode) as case, tempfile.TemporaryDirectory() as ours,
          tempfile.TemporaryDirectory() as theirs):
        cost = convert(case, "optrack", ours)
        if not original:
            return Outcome(cost, None)
        seconds = measure.seconds([original.resolve(), case.program, case.log], cwd=Path(theirs))
        check_files(Path(ours), Path(theirs), mode)
        return Outcome(cost, seconds)


def trace_events(mode: str, subject: Subject) -> Outcome:
    with long_log(subject, mode) as case:
        return Outcome(convert(case, "trace-event"), measure.seconds(
            ["llvm-xray-19", "convert", "-f", "trace_event", "--symbolize", "-m", case.program,
             case.log]))


OPTRACK = {mode: partial(optrack, mode) for mode in ("basic", "fdr")}
TRACE_EVENTS = {mode: partial(trace_events, mode) for mode in ("basic", "fdr")}


def speed(outcome: Outcome) -> Cell:
    if outcome.their_seconds is None:
        return Cell(None, f"{duration(outcome.ours.seconds)} (no `--xray-to-optrack`)")
    return speedup(outcome.ours.seconds, outcome.their_seconds)


@scenario(f"OpTrack files from a basic-mode log of {2 * CALLS:,} records: speed against "
          "xray_to_optrack", Target("≥ 3×", least=3), only="python")
def xray_optrack_basic(subject: Subject) -> Cell:
    return speed(subject.shared(OPTRACK["basic"]))


@scenario("OpTrack files from an FDR log of that size: speed against xray_to_optrack",
          Target("≥ 3×", least=3), only="python")
def xray_optrack_fdr(subject: Subject) -> Cell:
    return speed(subject.shared(OPTRACK["fdr"]))


@scenario("Trace events from the basic-mode log: speed against `llvm-xray convert`",
          Target("≥ 10×", least=10), only="python")
def xray_events_basic(subject: Subject) -> Cell:
    return speed(subject.shared(TRACE_EVENTS["basic"]))


@scenario("Trace events from the FDR log: speed against `llvm-xray convert`",
          Target("≥ 10×", least=10), only="python")
def xray_events_fdr(subject: Subject) -> Cell:
    return speed(subject.shared(TRACE_EVENTS["fdr"]))


@scenario("The daemon's peak memory in those four conversions", Target("≤ 128 MB", most=128e6),
          only="python")
def xray_convert_memory(subject: Subject) -> Cell:
    peak = max(subject.shared(run).ours.bytes
               for run in (*OPTRACK.values(), *TRACE_EVENTS.values()))
    return Cell(peak, f"**{size(peak)}**")


def short_and_long(subject: Subject) -> list[Cost]:
    costs = []
    for calls in CALLS, 10 * CALLS:
        with long_log(subject, "fdr", calls) as case:
            costs.append(convert(case, "optrack"))
    return costs


@scenario(f"Time for an OpTrack archive from {20 * CALLS:,} FDR records, relative to a tenth as "
          "many", Target("≤ 12×", most=12), only="python")
def xray_long_time(subject: Subject) -> Cell:
    short, long = subject.shared(short_and_long)
    return share(long.seconds, short.seconds, duration)


@scenario("The daemon's peak memory for that long log, relative to a tenth as many records",
          Target("≤ 1.25×", most=1.25), only="python")
def xray_long_memory(subject: Subject) -> Cell:
    short, long = subject.shared(short_and_long)
    return share(long.bytes, short.bytes, size)
