"""Writes perf.data, for what perf cannot record on the machine that runs the tests."""

import struct
from dataclasses import dataclass, field
from typing import Sequence

KERNEL, USER = 1, 2
KERNEL_MARK, USER_MARK = 2**64 - 128, 2**64 - 512
FIELDS = 0b100100111  # The address, the ids, the time, the chain and the period.
SAVED_STACK = 0b11 << 12
AARCH64_REGISTERS = 2**33 - 1


def padded(text: str) -> bytes:
    return text.encode() + bytes(8 - len(text.encode()) % 8)


@dataclass
class Recording:
    """Of cpu-clock, in the byte order `order`. With `registers`, samples have a saved stack."""

    order: str = "<"
    registers: int = 0
    records: list[bytes] = field(default_factory=list)

    def pack(self, layout: str, *values: int | bytes) -> bytes:
        return struct.pack(self.order + layout, *values)

    def add(self, kind: int, misc: int, body: bytes) -> None:
        self.records.append(self.pack("IHH", kind, misc, 8 + len(body)) + body)

    def map(self, path: str, start: int, size: int, offset: int = 0, build_id: str = "",
            pid: int = 1, time: int = 0) -> None:
        """With the pid -1, in the kernel."""
        self.add(10, (KERNEL if pid < 0 else USER) | (0x4000 if build_id else 0), self.pack(
            "iiQQQB3x20sII", pid, pid, start, size, offset, len(build_id) // 2,
            bytes.fromhex(build_id), 5, 2) + padded(path) + self.pack("iiQ", pid, pid, time))

    def fork(self, pid: int, parent: int, time: int) -> None:
        self.add(7, 0, self.pack("4iQiiQ", pid, parent, pid, parent, time, pid, pid, time))

    def sample(self, chain: Sequence[int], pid: int = 1, time: int = 1, period: int = 1,
               registers: bytes = b"", stack: bytes = b"") -> None:
        """`chain` begins with a mark, unless there is a saved stack."""
        body = self.pack(f"QiiQQQ{len(chain)}Q", chain[1] if chain else 0, pid, pid, time, period,
                         len(chain), *chain)
        if self.registers:
            size = self.pack("Q", len(stack))
            body += self.pack("Q", 2) + registers + size + (stack + size if stack else b"")
        self.add(9, KERNEL if chain and chain[0] == KERNEL_MARK else USER, body)

    def attribute(self) -> bytes:
        sample_id_all = 1 << (18 if self.order == "<" else 63 - 18)
        fields = FIELDS | SAVED_STACK * bool(self.registers)
        return self.pack("IIQQQQQ32xQ40x", 1, 128, 0, 1, fields, 0, sample_id_all, self.registers)

    def file(self) -> bytes:
        data = b"".join(self.records)
        magic = int.from_bytes(b"PERFILE2", "little")
        return self.pack("7Q48x", magic, 104, 144, 104, 144, 248, len(data)) + (
            self.attribute() + bytes(16) + data)
