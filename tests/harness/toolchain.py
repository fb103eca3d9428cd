"""Real compilers and binutils, for making binaries and for learning the truth about them."""

import os
import re
import shlex
import subprocess
from functools import cache
from pathlib import Path
from textwrap import dedent
from typing import Mapping

from harness.programs import clean_environment

TIMEOUT_SECONDS = 600


def run(*command: str | Path, cwd: Path | None = None, input: str = "",
        env: Mapping[str, str] | None = None) -> str:
    """Run a tool that must succeed, and return its output."""
    done = subprocess.run(command, cwd=cwd, input=input, capture_output=True, encoding="utf-8",
                          errors="surrogateescape", timeout=TIMEOUT_SECONDS,
                          env=clean_environment() | dict(env or {}))
    assert done.returncode == 0, f"{shlex.join(map(str, command))} failed:\n{done.stderr}"
    return done.stdout


@cache
def search_path() -> str:
    """A PATH on which `clang` and `ld.lld` are LLVM 19's, and other compilers the system's."""
    llvm = run("llvm-config-19", "--bindir").strip()
    return os.pathsep.join([llvm, "/usr/bin", os.environ["PATH"]])


def compile_program(output: Path, source: str, *flags: str | Path, compiler: str = "gcc") -> Path:
    """Build `output` with -g and a build-id from `source`, which is saved beside it as NAME.c, or
    NAME.cc for a C++ compiler. Its indentation and a first empty line are dropped."""
    path = output.with_suffix(".cc" if "++" in compiler else ".c")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(dedent(source).removeprefix("\n"))
    run(compiler, "-g", "-Wl,--build-id", path.name, *flags, "-o", output.name, cwd=path.parent)
    return output


def symbol_addresses(binary: Path) -> dict[str, int]:
    """The value of each defined symbol, by its mangled name."""
    rows = (line.split() for line in run("nm", "--defined-only", "-P", binary).splitlines())
    return {row[0]: int(row[2], 16) for row in rows}


def build_id(binary: Path) -> str:
    found = re.search(r"Build ID: (\w+)", run("readelf", "--notes", binary))
    assert found, f"{binary} has no build-id"
    return found[1]


def function_ranges(binary: Path) -> list[range]:
    """The bytes of each function symbol that has a size."""
    rows = (line.split() for line in run("readelf", "--syms", "--wide", binary).splitlines())
    found = {(int(row[1], 16), int(row[2], 0)) for row in rows
             if len(row) >= 8 and row[3] == "FUNC" and row[6] != "UND"}
    return [range(start, start + size) for start, size in sorted(found) if start and size]
