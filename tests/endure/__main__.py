"""Runs one part for scripts/endure, which documents the flags, and prints its figures."""

import argparse
import tempfile
from pathlib import Path

from endure.faults import run_faults
from endure.kills import run_kills
from endure.load import Sizes, run_load
from harness.store import Fleet


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/endure")
    parser.add_argument("part", choices=["kills", "load", "faults"])
    for name, default in (("kills", 200), ("seconds", Sizes.seconds), ("faults", None),
                          ("connections", Sizes.connections), ("binaries", Sizes.binaries),
                          ("seed", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if flags.part == "kills":
            figures = run_kills(Fleet(Path(folder)), flags.kills, flags.seed)
        elif flags.part == "faults":
            figures = run_faults(Fleet(Path(folder)), flags.faults, flags.seed)
        else:
            figures = run_load(Fleet(Path(folder), 500),
                               Sizes(flags.seconds, flags.connections, flags.binaries))
    for name, figure in figures.items():
        print(f"| {flags.part} | {name} | {str(figure).strip('[]')} |")


if __name__ == "__main__":
    main()
