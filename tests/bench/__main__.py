"""Run tracesym beside its peers on real binaries, and print a Markdown table of ratios.

Exits with 1 if a scenario fails, as when the answers disagree; a missed target only shows in the
table.
"""

import argparse
import os
import sys
import traceback
from contextlib import ExitStack
from pathlib import Path

import bench.scenarios  # noqa: F401
from bench import corpus, measure, table
from bench.subject import Session, Subject

FAILED = table.Cell(None, "**failed**")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench BENCH_FLAGS=", description=__doc__)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO",
                        help="default: all of " + ", ".join(table.SCENARIOS))
    parser.add_argument("--binary", action="append", metavar="NAME",
                        help=f"{', '.join(corpus.SOURCES)} (default: all four) or a -dbg package")
    parser.add_argument("--runs", type=int, default=3, help="runs for each median (default: 3)")
    parser.add_argument("--ftrace", type=Path, default=os.environ.get("TRACESYM_BENCH_FTRACE"),
                        help="the original ftrace.py, the peer for call trees "
                             "(default: $TRACESYM_BENCH_FTRACE)")
    parser.add_argument("--xray-to-optrack", type=Path,
                        default=os.environ.get("TRACESYM_BENCH_XRAY_TO_OPTRACK"),
                        help="the original xray_to_optrack, the peer for OpTrack files "
                             "(default: $TRACESYM_BENCH_XRAY_TO_OPTRACK)")
    arguments = parser.parse_args()
    for name in arguments.scenarios:
        if name not in table.SCENARIOS:
            parser.error(f"no scenario is named {name}; see --help")
    for name in arguments.binary or []:
        if name not in corpus.SOURCES and not name.endswith("-dbg"):
            parser.error(f"no binary is named {name}; see --help")
    return arguments


def run_scenario(name: str, subject: Subject) -> table.Cell:
    try:
        return table.SCENARIOS[name].measure(subject)
    except (AssertionError, OSError):
        traceback.print_exc()
        return FAILED


def main() -> int:
    arguments = parse_arguments()
    binaries = [corpus.Binary(name) for name in arguments.binary or corpus.SOURCES]
    results: dict[str, dict[str, table.Cell]] = {
        name: {} for name in arguments.scenarios or table.SCENARIOS}
    with ExitStack() as session_cleanup:
        session = Session(binaries, arguments.runs, arguments.ftrace, arguments.xray_to_optrack,
                          session_cleanup)
        for binary in binaries:
            with ExitStack() as cleanup:
                subject = Subject(session, binary, cleanup)
                for name, cells in results.items():
                    if binary.name in (table.SCENARIOS[name].only or [binary.name]):
                        cell = cells[binary.name] = run_scenario(name, subject)
                        print(f"{binary.name} {name}: {cell.text}", file=sys.stderr)

    print(table.render([binary.name for binary in binaries], results))
    print(f"\n{table.hardware()}. In brackets: tracesym's figure, then the one that it is compared "
          f"with. Times are medians of {arguments.runs} runs (fewer past "
          f"{measure.PATIENCE_SECONDS} s) of whole processes, each on new random addresses, with "
          "the output discarded and the files in the page cache.")
    return any(FAILED in cells.values() for cells in results.values())


if __name__ == "__main__":
    sys.exit(main())
