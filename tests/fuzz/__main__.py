"""Runs the targets that are built in $TRACESYM_BUILD; scripts/fuzz is the command."""

import argparse
import re
import resource
import subprocess
import sys
from pathlib import Path

from fuzz.seeds import MAKERS, seeds_of
from harness.programs import BUILD

FINDINGS = Path(__file__).parent / "findings"
SHORT_RUNS = 5000
FLAGS = ["-timeout=60", "-rss_limit_mb=3000", "-malloc_limit_mb=2100", "-max_len=20000",
         "-close_fd_mask=2", "-print_final_stats=1"]


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def plant(target: str, folder: Path) -> list[Path]:
    """The folders of inputs that a run starts from."""
    seeds = folder / "seeds"
    seeds.mkdir(parents=True, exist_ok=True)
    for name, data in seeds_of(target).items():
        (seeds / name).write_bytes(data)
    return [seeds, *FINDINGS.glob(target)]


def fuzz(target: str, minutes: float | None) -> bool:
    """Without `minutes`, a short run from a fixed seed, which keeps no corpus."""
    folder = BUILD / "fuzzing" / target
    inputs = plant(target, folder)
    corpus = folder / ("corpus" if minutes else "scratch")
    corpus.mkdir(exist_ok=True)
    for path in [] if minutes else corpus.iterdir():
        path.unlink()
    start, runs = children_seconds(), 0
    # The time is the processor's, so that a busy machine does not shorten a run.
    while True:
        left = (minutes or 0) * 60 - (children_seconds() - start)
        flags = ([f"-max_total_time={max(int(left), 20)}"] if minutes
                 else ["-seed=1", f"-runs={SHORT_RUNS}"])
        done = subprocess.run([BUILD / f"fuzz-{target}", *FLAGS, *flags,
                               f"-artifact_prefix={folder}/", corpus, *inputs], cwd=folder,
                              stderr=subprocess.PIPE, text=True, errors="replace")
        runs += sum(map(int, re.findall(r"number_of_executed_units: (\d+)", done.stderr)))
        seconds = children_seconds() - start
        if done.returncode or seconds >= (minutes or 0) * 60:
            break
    edges = ["0", *re.findall(r" cov: (\d+)", done.stderr)][-1]
    if done.returncode:
        print(re.sub(r"(?m)^(#\d+\t|INFO:|\tNEW_FUNC).*\n", "", done.stderr))
    print(f"{target}: {'FAILED' if done.returncode else 'passed'}, {seconds:.0f} s of CPU, "
          f"{runs} inputs, {edges} edges", flush=True)
    return not done.returncode


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/fuzz")
    parser.add_argument("--minutes", type=float)
    parser.add_argument("targets", nargs="*", metavar="TARGET")
    arguments = parser.parse_args()
    for target in set(arguments.targets) - set(MAKERS):
        parser.error(f"'{target}' is no target; choose from: {', '.join(MAKERS)}")
    results = [fuzz(target, arguments.minutes) for target in arguments.targets or MAKERS]
    print(f"{sum(results)} passed, {len(results) - sum(results)} failed")
    return 0 if all(results) else 1


sys.exit(main())
