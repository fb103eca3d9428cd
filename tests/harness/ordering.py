"""Links with an orderfile, and reads the resulting layout with binutils alone."""

import subprocess
from pathlib import Path
from typing import Iterable, NamedTuple, Sequence

from harness.programs import clean_environment
from harness.toolchain import run, search_path

PAGE = 4096
FORMATS = {"lld": "symbols", "gold": "sections", "bfd": "ld-script", "mold": "ld-script"}


class Function(NamedTuple):
    address: int
    size: int
    name: str


def _quietly(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace",
                          env=clean_environment() | {"PATH": search_path()})
    assert (done.returncode, done.stderr) == (0, ""), f"{command[0]} says: {done.stderr}"


def link(output: Path, objects: Sequence[Path], linker: str, order: Path | None = None,
         *flags: str, driver: str = "gcc") -> Path:
    """Link as docs/orderfiles.md says. A warning is a failure. A `.ld` file is a script."""
    if order and linker == "mold":
        joined = output.with_suffix(".joined.o")
        _quietly("ld", "-r", "--force-group-allocation", "-T", order, *objects, "-o", joined)
        objects = [joined]
    elif order and (linker == "bfd" or order.suffix == ".ld"):
        flags += (f"-Wl,-T,{order}",)
    elif order:
        flags += (f"-Wl,--{'symbol' if linker == 'lld' else 'section'}-ordering-file={order}",)
    _quietly(driver, f"-fuse-ld={linker}", "-Wl,--build-id", *objects, *flags, "-o", output)
    return output


def functions(binary: Path) -> list[Function]:
    """The symbols of code that have a size, by address."""
    rows = (line.split(" ", 3) for line in run("nm", "-nS", "--defined-only", binary).split("\n"))
    return [Function(int(row[0], 16), int(row[1], 16), row[3]) for row in rows
            if len(row) == 4 and row[2] in ("t", "T", "W")]


def pages(some: Iterable[Function]) -> int:
    return len({number for each in some
                for number in range(each.address // PAGE,
                                    (each.address + each.size - 1) // PAGE + 1)})


def least_pages(some: Iterable[Function]) -> int:
    """If they were packed with no padding at all."""
    return -(-sum(each.size for each in some) // PAGE)


def call_tree(binary: Path, names: Iterable[str], module: str = "app") -> str:
    """A trace of calls to these functions."""
    addresses = {each.name: each.address for each in functions(binary)}
    return "".join(f"{addresses[name]:#x} ({module})\n" for name in names)
