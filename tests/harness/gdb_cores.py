"""Cores for a machine whose kernel hands them to Apport or systemd-coredump. Changing that needs
root and affects every program, so gdb dumps the process, and its core is laid out as the kernel's.
"""

import os
import struct
from pathlib import Path

# Stop at the signal that would end the process, or with `at_first` at the first fault.
_SCRIPT = """
import re
def is_caught(number):
    with open(f"/proc/{{gdb.selected_inferior().pid}}/status") as status:
        return int(re.search(r"SigCgt:\\s*(\\w+)", status.read())[1], 16) >> number - 1 & 1
gdb.execute("run")
while not {at_first} and is_caught(int(gdb.parse_and_eval("$_siginfo.si_signo"))):
    gdb.execute("continue")
gdb.execute("gcore core")
gdb.execute("detach" if {at_first} else "kill")
"""
_SEGMENT = struct.Struct("<IIQQQQQQ")
_PAGE = 4096
_PT_NOTE = 4


def is_needed() -> bool:
    pattern = Path("/proc/sys/kernel/core_pattern").read_text()
    return (not pattern.startswith("core") or "/" in pattern
            or "TRACESYM_TEST_GDB_CORES" in os.environ)


def wrapper(folder: Path, at_first: bool) -> list[str | Path]:
    """Before a command that runs in `folder`, it has the core written there."""
    (folder / "dump.py").write_text(_SCRIPT.format(at_first=at_first))
    return ["gdb", "-nx", "-batch", "-readnever", "-iex=set debuginfod enabled off",
            "-iex=set disable-randomization off", "-iex=set auto-load off", "-x", "dump.py",
            "--args"]


def lay_out_as_kernel(core: Path, limit: int) -> None:
    """Put the notes first, drop the sections, and cut it at `limit` unless that is negative."""
    data = core.read_bytes()
    (table,), (count,) = struct.unpack_from("<Q", data, 32), struct.unpack_from("<H", data, 56)
    segments = sorted(_SEGMENT.iter_unpack(data[table:table + count * _SEGMENT.size]),
                      key=lambda segment: (segment[0] != _PT_NOTE, segment[3]))
    result = bytearray(data[:64] + bytes(count * _SEGMENT.size))
    struct.pack_into("<QQ", result, 32, 64, 0)
    struct.pack_into("<HHH", result, 58, 0, 0, 0)
    for number, (kind, flags, offset, address, _, size, *rest) in enumerate(segments):
        _SEGMENT.pack_into(result, 64 + number * _SEGMENT.size, kind, flags, len(result), address,
                           0, size, *rest)
        result += data[offset:offset + size]
        result += bytes(-len(result) % _PAGE)
    core.write_bytes(result if limit < 0 else result[:limit])
