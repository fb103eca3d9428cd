"""What recording adds to a call, against the C library's hooks, which do nothing."""

from pathlib import Path

from bench import measure
from bench.subject import Subject
from bench.table import Cell, Target, duration, scenario, share
from harness.programs import BUILD
from harness.toolchain import run

ONCE = "python"  # No binary of the corpus plays a part, so the rows stand in one column.
SOURCE = Path(__file__).with_suffix(".c")
CALLS_A_ROUND = 4
TREE_CALLS = 4_000_000
REPEATED_CALLS = 40_000_000


def build_program(subject: Subject) -> Path:
    library, program = subject.scratch / "librounds.so", subject.scratch / "rounds"
    flags = "-O2", "-finstrument-functions"
    run("gcc", *flags, "-DLIBRARY", "-shared", "-fPIC", SOURCE, "-o", library)
    run("gcc", *flags, SOURCE, library, "-o", program)
    return program


def commands(subject: Subject, kind: str, calls: int,
             place: str) -> tuple[measure.Command, measure.Command]:
    """The program under the recorder, and alone."""
    alone: measure.Command = [subject.shared(build_program), str(calls // CALLS_A_ROUND), place]
    return [BUILD / "tracesymc", "record", "--kind", kind, "-o", "/dev/null", "--", *alone], alone


def cost(subject: Subject, kind: str, calls: int, place: str = "own") -> Cell:
    recorded, alone = commands(subject, kind, calls, place)
    return share(subject.median(lambda: float(run(*recorded))),
                 subject.median(lambda: float(run(*alone))), lambda value: f"{value:.1f} ns")


@scenario("Time for a repeated call under `--kind cygprofile`, relative to not recording",
          only=ONCE)
def record_repeat(subject: Subject) -> Cell:
    return cost(subject, "cygprofile", REPEATED_CALLS)


@scenario("Time for such a call into a shared library, relative to not recording", only=ONCE)
def record_repeat_library(subject: Subject) -> Cell:
    return cost(subject, "cygprofile", REPEATED_CALLS, "library")


@scenario("Time for a call under `--kind calltree`, relative to not recording", only=ONCE)
def record_tree(subject: Subject) -> Cell:
    return cost(subject, "calltree", TREE_CALLS)


@scenario(f"Time to record a tree of {TREE_CALLS:,} calls and write it as text", only=ONCE)
def record_whole(subject: Subject) -> Cell:
    recorded, _ = commands(subject, "calltree", TREE_CALLS, "own")
    seconds = subject.median(lambda: measure.seconds(recorded))
    return Cell(seconds, duration(seconds))


def under_uftrace(subject: Subject, alone: measure.Command) -> measure.Command:
    return ["uftrace", "record", "--no-libcall", "--no-event", "-d", subject.scratch / "uftrace",
            *alone]


def against_uftrace(subject: Subject, place: str) -> Cell:
    recorded, alone = commands(subject, "timed", TREE_CALLS, place)
    return share(subject.median(lambda: float(run(*recorded))),
                 subject.median(lambda: float(run(*under_uftrace(subject, alone)))),
                 lambda value: f"{value:.1f} ns")


@scenario("Time for a call under `--kind timed`, relative to `uftrace record`",
          Target("≤ 1×", most=1), only=ONCE)
def record_timed(subject: Subject) -> Cell:
    return against_uftrace(subject, "own")


@scenario("Time for such a call into a shared library, relative to uftrace", Target("≤ 1×", most=1),
          only=ONCE)
def record_timed_library(subject: Subject) -> Cell:
    return against_uftrace(subject, "library")


@scenario(f"Time to record {TREE_CALLS:,} timed calls to a file, relative to uftrace",
          Target("≤ 1×", most=1), only=ONCE)
def record_timed_whole(subject: Subject) -> Cell:
    _, alone = commands(subject, "timed", TREE_CALLS, "own")
    trace = subject.scratch / "trace"
    ours: measure.Command = [BUILD / "tracesymc", "record", "--kind", "timed", "-o", trace, "--",
                             *alone]
    return share(subject.median(lambda: measure.seconds(ours)),
                 subject.median(lambda: measure.seconds(under_uftrace(subject, alone))), duration)
