"""Real XRay logs, recorded on first use and once a run, and logs made by hand."""

import atexit
import re
import shutil
import struct
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Iterable

from harness.programs import SOURCE
from harness.toolchain import run

SOURCES = SOURCE / "tests/cases/xray"
ENTER, EXIT, TAIL_EXIT, ENTER_WITH_ARGUMENT = range(4)


@dataclass(frozen=True)
class Recipe:
    mode: str
    source: str
    flags: str = ""
    options: str = ""
    arguments: str = ""


RECIPES = {
    "basic-single": Recipe("basic", "single.c", "-fPIE -pie"),
    "basic-nopie": Recipe("basic", "single.c", "-fno-pie -no-pie"),
    "basic-lld": Recipe("basic", "single.c", "-fPIE -pie -fuse-ld=lld"),
    "basic-threads": Recipe("basic", "threads.c", arguments="200"),
    "basic-args": Recipe("basic", "events.c"),
    "tail-calls": Recipe("basic", "tail.c", "-foptimize-sibling-calls"),
    "cxx-names": Recipe("basic", "names.cpp"),
    "fork": Recipe("basic", "fork.c"),
    # LLVM keeps the order of up to 16 buffers a thread, and shuffles more.
    "fdr-threads": Recipe("fdr", "threads.c", "", "buffer_size=4096 buffer_max=256", "200"),
    "fdr-many-buffers": Recipe("fdr", "threads.c", "", "buffer_size=4096 buffer_max=1024", "4000"),
    "fdr-events": Recipe("fdr", "events.c", "-DCUSTOM"),
    # Optimized, the program crashes in the runtime's handler of typed events.
    "fdr-typed": Recipe("fdr", "events.c", "-O0 -DCUSTOM -DTYPED"),
}


@dataclass(frozen=True)
class Recording:
    program: Path
    log: Path


def build(folder: Path, recipe: Recipe) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    program = folder / "program"
    is_fdr = recipe.mode == "fdr"
    run("clang++-19" if recipe.source.endswith(".cpp") else "clang-19", "-g", "-O2",
        "-fno-optimize-sibling-calls", "-pthread", "-fxray-instrument", "-Wl,--build-id",
        f"-fxray-modes=xray-{recipe.mode}", "-DFDR" if is_fdr else "-UFDR",
        *recipe.flags.split(), SOURCES / recipe.source, "-o", program)
    return program


def record(folder: Path, recipe: Recipe) -> Recording:
    """Build `folder`/program, and run it to make `folder`/log."""
    program, is_fdr = build(folder, recipe), recipe.mode == "fdr"
    run(program, *recipe.arguments.split(), cwd=folder, env={
        "XRAY_OPTIONS": "" if is_fdr else "patch_premain=true xray_mode=xray-basic",
        f"XRAY_{recipe.mode.upper()}_OPTIONS": f"func_duration_threshold_us=0 {recipe.options}"})
    (log,) = folder.glob("xray-log.*")
    return Recording(program, log.rename(folder / "log"))


@cache
def recorded(name: str) -> Recording:
    """One of RECIPES, which no test may change."""
    folder = Path(tempfile.mkdtemp(prefix="tracesym-xray-"))
    atexit.register(shutil.rmtree, folder)
    return record(folder, RECIPES[name])


def basic_record(kind: int, function: int, ticks: int, tid: int = 1, pid: int = 1,
                 argument: int | None = None) -> bytes:
    """A function record, and after it the record of its `argument`."""
    data = struct.pack("<HBBiQII8x", 0, 0, kind, function, ticks, tid, pid)
    if argument is not None:
        data += struct.pack("<H2xiIIQ8x", 1, function, tid, pid, argument)
    return data


def basic_log(records: Iterable[bytes], ticks_per_second: int = 10**9) -> bytes:
    return struct.pack("<HHIQ16x", 3, 0, 3, ticks_per_second) + b"".join(records)


def yaml_map(*names: str) -> bytes:
    """A map with every kind of sled for each function. Ids count from 1, addresses from 0x1000."""
    sleds = (f"- {{ id: {number}, address: {number << 12:#x}, function: {number << 12:#x}, "
             f"kind: {kind}, always-instrument: true, function-name: '{quoted}', version: 2 }}\n"
             for number, quoted in enumerate((name.replace("'", "''") for name in names), 1)
             for kind in ("function-enter", "log-args-enter", "function-exit", "tail-exit"))
    return f"---\n{''.join(sleds)}...\n".encode()


def llvm_records(program: Path, log: Path) -> list[tuple[int, int, int, str, str, list[int]]]:
    """The pid, tid, ticks, kind, name and arguments of each function record, in LLVM's order."""
    text = run("llvm-xray-19", "convert", "-f", "yaml", "--sort=false", "--symbolize", "-m",
               program, log)
    pattern = (r"""function: ['"]?(.*?)['"]?, (?:args: \[ (.*?) \], )?cpu: \d+, thread: (\d+), """
               r"process: (\d+), kind: (function-[\w-]+), tsc: (\d+)")
    return [(int(pid), int(tid), int(ticks), kind, name,
             [int(value) for value in re.findall(r"\d+", arguments)])
            for name, arguments, tid, pid, kind, ticks in re.findall(pattern, text)]
