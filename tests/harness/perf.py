"""Real recordings of tests/cases/workload.c, and their stacks."""

import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from harness.programs import SOURCE, TIMEOUT_SECONDS, clean_environment
from harness.toolchain import build_id, run

FAULTS = ("-e", "page-faults", "-c", "1")
CLOCK = ("-e", "cpu-clock:u", "-F", "2000")
DWARF = ("--call-graph", "dwarf")
# The stacks of the default work under FAULTS, from `main` on.
TOUCHES = {"main;heavy;helper;touch;poke": 60, "main;light;touch;poke": 20}


@dataclass
class Workload:
    """`program` is stripped. `debug` is in a folder where no client looks for it."""

    program: Path
    debug: Path
    build_id: str


def build_workload(folder: Path, *flags: str, name: str = "app") -> Workload:
    """It has frame pointers unless the flags say -fomit-frame-pointer."""
    program, debug = folder / name, folder / "hidden" / f"{name}.debug"
    debug.parent.mkdir(parents=True, exist_ok=True)
    run("gcc", "-g", "-O1", "-fno-omit-frame-pointer", "-pthread", "-Wl,--build-id,-z,now", *flags,
        SOURCE / "tests/cases/workload.c", "-o", program)
    run("objcopy", "--only-keep-debug", program, debug)
    run("strip", program)
    return Workload(program, debug, build_id(program))


def perf_environment(home: Path) -> dict[str, str]:
    return clean_environment() | {"HOME": str(home), "PERF_CONFIG_NOSYSTEM": "1"}


def record_command(output: Path | str, *flags: str) -> list[str | Path]:
    return ["perf", "record", "--quiet", "--no-bpf-event", "-m", "8M", *flags, "-o", output, "--"]


def record(output: Path, *command: str | Path, flags: tuple[str, ...] = (*FAULTS, "-g"),
           home: Path | None = None) -> str:
    """Returns what the command printed. perf keeps copies of binaries only under `home`."""
    done = subprocess.run([*record_command(output, *flags, *([] if home else ["-N"])), *command],
                          env=perf_environment(home or output.parent), capture_output=True,
                          text=True, timeout=TIMEOUT_SECONDS)
    assert done.returncode == 0, done.stderr
    return done.stdout


def stacks_of(folded: str) -> Counter[str]:
    stacks: Counter[str] = Counter()
    for line in folded.splitlines():
        stack, weight = line.rsplit(" ", 1)
        stacks[stack] += int(weight)
    return stacks


def touches(folded: str, root: str = "main") -> dict[str, int]:
    """The stacks that end in the workload's `poke`, from `root` on if they have it."""
    found: Counter[str] = Counter()
    for stack, weight in stacks_of(folded).items():
        frames = stack.split(";")
        if frames[-1] == "poke":
            found[";".join(frames[frames.index(root) if root in frames else 0:])] += weight
    return dict(found)
