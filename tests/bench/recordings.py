"""Long recordings of CPython and the JVM with saved stacks, and what perf and LLVM make of them."""

import json
import os
import re
import subprocess
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from bench import corpus
from harness.perf import DWARF, perf_environment, record_command
from harness.profilers import pprof
from harness.toolchain import build_id, run

SECONDS = 12

PYTHON_WORK = """
import ast, json, pathlib, re, sys, time, typing
source = pathlib.Path(typing.__file__).read_text()
while time.process_time() < float(sys.argv[1]):
    tree = ast.parse(source)
    compile(tree, "typing", "exec")
    words = sorted(re.findall(r"\\w+", ast.dump(tree)))
    json.loads(json.dumps([{word: len(word)} for word in words], indent=1))
"""
JAVA_WORK = """
import java.lang.management.ManagementFactory;
import javax.tools.ToolProvider;
import com.sun.management.OperatingSystemMXBean;
public class Work {
    public static void main(String[] arguments) {
        var system = ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);
        while (system.getProcessCpuTime() < Double.parseDouble(arguments[0]) * 1e9)
            ToolProvider.getSystemJavaCompiler().run(null, null, null, "Work.java");
    }
}
"""

# A module and an address, at link time unless it is JIT code. A caller's is in its call.
Frame = tuple[str, int]
Stack = tuple[Frame, ...]  # Innermost first, and only the user's part.
Locations = tuple[Counter[Stack], dict[Frame, list[tuple[str, int]]]]


@dataclass
class Recorded:
    data: Path
    main: Path  # The module that has the most samples.
    debug: Path


def java(debug: Path) -> tuple[Path, Path]:
    """The launcher and the libjvm that go with `debug`, unpacked."""
    library = corpus.largest_file("openjdk-17-jre-headless", "libjvm.so")
    assert build_id(library) == build_id(debug), "fetch openjdk-17-dbg again"
    home = library.parents[2]
    for link in filter(Path.is_symlink, home.rglob("*")):
        inside = home.parents[3] / os.readlink(link).lstrip("/")
        if os.readlink(link).startswith("/etc/") and inside.exists():
            link.unlink()
            link.symlink_to(inside)
    return home / "bin/java", library


def record_long(binary: corpus.Binary, folder: Path, seconds: int = SECONDS,
                frequency: int = 999) -> Recorded:
    command: list[str | Path]
    if binary.name == "python":
        main, command = binary.path, [binary.path, "-I", "-c", PYTHON_WORK]
    else:
        (folder / "Work.java").write_text(JAVA_WORK)
        launcher, main = java(binary.path)
        command = [launcher, "-XX:-UsePerfData", "Work.java"]
    data = folder / f"perf-{seconds}.data"
    subprocess.run([*record_command(data, "-e", "cpu-clock", "-F", str(frequency), *DWARF),
                    *command, str(seconds)], env=perf_environment(folder), cwd=folder, check=True)
    if main != binary.path:  # So perf has the debug file too.
        cached = folder / ".debug/.build-id" / binary.path.relative_to(binary.path.parents[1])
        (cached.with_suffix("") / "debug").unlink(missing_ok=True)
        (cached.with_suffix("") / "debug").symlink_to(binary.path)
    return Recorded(data, main, binary.path)


def perf_stacks(data: Path) -> Counter[Stack]:
    """perf ends an unfinished stack with -1, or with what it took for an address."""
    text = run("perf", "script", "--no-inline", "--max-stack", "10000", "-F", "tid,ip,dso", "-i",
               data, env={"HOME": str(data.parent)})
    stacks: Counter[Stack] = Counter()
    for sample in text.strip().split("\n\n"):
        frames = [(module, int(address, 16) + code_bias(module))
                  for address, module in re.findall(r"\t *(\w+) \((.*)\)", sample)]
        frames = [frame for frame in frames if frame[1] < 2**63]
        while frames and frames[-1][0] == "[unknown]":
            frames.pop()
        stacks[tuple(frames)] += 1
    return stacks


def is_file(module: str) -> bool:
    return module.startswith("/") and not module.endswith(".map")


@cache
def code_bias(module: str) -> int:
    """What turns an offset in its file into an address."""
    if not is_file(module):
        return 0
    found = re.search(r"LOAD +(\w+) (\w+) .* R E", run("readelf", "-lW", module))
    assert found, f"{module} has no code"
    return int(found[2], 16) - int(found[1], 16)


def pair_up(ours: Counter[Stack], theirs: Counter[Stack]) -> tuple[int, int, set[Frame]]:
    """How many of their stacks equal one of ours, how many more are the start of one, and the
    frames by which those are longer."""
    left, unmatched = ours - theirs, theirs - ours
    by_leaf = defaultdict(list)
    for stack in left:
        by_leaf[stack[:1]].append(stack)
    extended, added = 0, set[Frame]()
    for stack in sorted(unmatched, key=len, reverse=True):
        for longer in by_leaf[stack[:1]]:
            count = min(unmatched[stack], left[longer]) * (longer[:len(stack)] == stack)
            unmatched[stack] -= count
            left[longer] -= count
            extended += count
            added.update(longer[len(stack):] if count else ())
    return (ours & theirs).total(), extended, added


def is_in_call(frame: Frame) -> bool:
    """Whether objdump finds a call that ends with this byte. Generated code is gone."""
    module, end = frame[0], frame[1] + 1
    return not is_file(module) or any("\tcall" in run(
        "objdump", "-dw", f"--start-address={end - size}", f"--stop-address={end}",
        module).splitlines()[-1] for size in (5, 2, 3, 6, 7, 4))


def read_locations(profile: Path) -> Locations:
    """The stacks of a pprof file, and the linkage name and line of each function at each frame."""
    text = pprof("-raw", profile).partition("Samples:\n")[2]
    samples, locations, mappings = re.split(r"(?m)^(?:Locations|Mappings)\n", text)
    modules = dict(re.findall(r"(?m)^(\d+): \S+ (\S+)", mappings))
    frames, functions = {}, {}
    for number, address, mapping, lines in re.findall(
            r"(?m)^ *(\d+): (0x\w+) (?:M=(\d+) )?(.*\n(?: {8}.*\n)*)", locations):
        frame = frames[number] = modules.get(mapping, "[unknown]"), int(address, 16)
        functions[frame] = [(linkage or name, int(line)) for name, line, linkage in re.findall(
            r"(?m)^ *(.*) \S*:(\d+) s=\d+(?:\((.*)\))?$", lines)]
    stacks: Counter[Stack] = Counter()
    for count, numbers in re.findall(r"(?m)^ *(\d+)[ \d]*:([ \d]*)$", samples):
        stack = (frames[number] for number in numbers.split())
        stacks[tuple(frame for frame in stack if 0 < frame[1] < 2**63)] += int(count)
    return stacks, functions


def llvm_frames(debug: Path, addresses: list[int]) -> list[list[tuple[str, int]]]:
    """The linkage name and line of each function at each address, innermost first."""
    printed = run("llvm-symbolizer-19", "--output-style=JSON", "--no-demangle", "-e", debug,
                  input="".join(f"{address:#x}\n" for address in addresses))
    return [[(frame["FunctionName"], frame["Line"]) for frame in json.loads(line)["Symbol"]]
            for line in printed.splitlines()]
