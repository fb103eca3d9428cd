"""A program of many units, each with a .dwo file of its own, made by copying one compiled unit."""

import hashlib
import os
from pathlib import Path

from harness.toolchain import run

_SOURCE = """\
static inline __attribute__((always_inline)) int in_u000000(int n) { return n * 7; }
int u000000(int n) { return in_u000000(n) ^ 5; }
"""
# A split unit's header, from its version up to its id.
_HEADER = b"\x05\0\x05\x08\0\0\0\0"


def write_units(folder: Path, count: int) -> None:
    folder.mkdir()
    (folder / "u000000.c").write_text(_SOURCE)
    run("gcc", "-O1", "-gdwarf-5", "-gsplit-dwarf", "-c", "u000000.c", cwd=folder)
    files = {suffix: (folder / f"u000000{suffix}").read_bytes() for suffix in [".o", ".dwo"]}
    unit_id = files[".dwo"].partition(_HEADER)[2][:8]
    names = [f"u{number:06}" for number in range(count)]
    for name in names:
        for suffix, contents in files.items():
            (folder / f"{name}{suffix}").write_bytes(
                contents.replace(unit_id, hashlib.sha256(name.encode()).digest()[:8])
                .replace(b"u000000", name.encode()))
    (folder / "objects").write_text("".join(f"{name}.o\n" for name in names))


def link(folder: Path) -> Path:
    """Each call gives the program a new build-id."""
    run("ld.lld-19", f"--build-id=0x{os.urandom(20).hex()}", "-e", "u000000", "@objects", "-o",
        "program", cwd=folder)
    return folder / "program"
