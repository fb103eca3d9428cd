"""Reads what `tracesymc record` writes, and names the calls of its text with nm and readelf."""

import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from harness.programs import SOURCE
from harness.toolchain import compile_program, run

HEADER_FLAG = f"-I{SOURCE}/client/recorder"


class Call(NamedTuple):
    name: str
    module: str
    pid: int
    tid: int
    depth: int = 0
    microseconds: int = 0


class Mapping(NamedTuple):
    start: int
    end: int
    offset: int
    path: str


def instrumented(output: Path, source: str, *flags: str | Path, compiler: str = "gcc") -> Path:
    return compile_program(output, source, "-finstrument-functions", "-pthread", HEADER_FLAG,
                           *flags, compiler=compiler)


def built_for(kind: str, output: Path, source: str, *flags: str | Path) -> Path:
    if kind != "xray":
        return instrumented(output, source, "-Wno-attributes", *flags)
    return compile_program(output, source, "-fxray-instrument", "-fxray-instruction-threshold=1",
                           "-pthread", *flags, compiler="clang-19")


@cache
def _names(module: str) -> dict[int, str]:
    rows = (line.split() for line in run("nm", "--defined-only", "-P", module).splitlines())
    return {int(row[2], 16): row[0] for row in rows}


@cache
def _code_shift(module: str) -> int:
    """What turns a file offset in the code into a link-time address."""
    found = re.search(r"LOAD +(\w+) (\w+) \w+ \w+ \w+ R E", run("readelf", "-lW", module))
    assert found
    return int(found[2], 16) - int(found[1], 16)


def tree_calls(text: str) -> list[Call]:
    calls, thread = [], None
    for line in text.splitlines():
        if found := re.fullmatch(r"# thread (\d+):(\d+)", line):
            thread = int(found[1]), int(found[2])
        elif not line.startswith(("# build-id ", "# entries ")):
            found = re.fullmatch(r"((?:  )*)(0x[0-9a-f]+) \((.+)\)", line)
            assert found and thread, line
            calls.append(Call(_names(found[3])[int(found[2], 16)], found[3], *thread,
                              depth=len(found[1]) // 2))
    return calls


def log_calls(text: str) -> list[Call]:
    first, title, *rest = text.splitlines()
    assert " r-xp " in first and title.split() == ["secs", "usecs", "pid:threadid", "func"]
    calls = []
    mappings: list[Mapping] = []
    for line in first, *rest:
        if found := re.fullmatch(r"(\w+)-(\w+) r-xp (\w+) \w+:\w+ \d+ (.+)", line):
            mappings.append(Mapping(int(found[1], 16), int(found[2], 16), int(found[3], 16),
                                    found[4]))
        elif not line.startswith(("# build-id ", "# entries ", "# breakpoints ")):
            found = re.fullmatch(r"(\d+) (\d{6})\t(\d+):(\d+)\t(0x[0-9a-f]+)", line)
            assert found, line
            address = int(found[5], 16)
            last = next(each for each in reversed(mappings) if each.start <= address < each.end)
            name = _names(last.path)[address - last.start + last.offset + _code_shift(last.path)]
            calls.append(Call(name, last.path, int(found[3]), int(found[4]),
                              microseconds=int(found[1] + found[2])))
    return calls


def timed_calls(records: list[dict[str, Any]]) -> list[Call]:
    """From `tracesymc xray --format json`. Each exit must end the innermost call."""
    calls = []
    stacks: dict[tuple[int, int], list[str]] = {}
    for record in records:
        stack = stacks.setdefault((record["pid"], record["tid"]), [])
        if record["kind"].startswith("function-enter"):
            calls.append(Call(record["function"], "", record["pid"], record["tid"], len(stack)))
            stack.append(record["function"])
        elif record["kind"].endswith("exit"):
            assert stack.pop() == record["function"]
    return calls


def calls_of(kind: str, text: str) -> list[Call]:
    return tree_calls(text) if kind == "calltree" else log_calls(text)


def names(calls: list[Call]) -> list[str]:
    return [call.name for call in calls]


def outline(calls: list[Call]) -> str:
    """A tree on one line, with a dot for each level: `main .a ..b .c`."""
    return " ".join("." * call.depth + call.name for call in calls)


def build_ids(text: str) -> dict[str, str]:
    return {path: id for id, path in re.findall(r"^# build-id (\w+) \((.+)\)$", text, re.M)}
