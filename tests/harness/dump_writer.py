"""Cores taken apart, and written again: smaller, or as the minidumps that Breakpad makes. Debian
has no Breakpad, and no writer of minidumps runs on AArch64 under qemu-user."""

import struct
from pathlib import Path
from typing import Iterator, NamedTuple, Sequence

from harness.toolchain import build_id

X86_64 = 62
LOAD, NOTE = 1, 4
STATUS, FILES = 1, 0x46494c45
HEADER = struct.Struct("<IIQQQQQQ")


class Segment(NamedTuple):
    type: int
    flags: int
    start: int
    end: int
    data: bytes


class Thread(NamedTuple):
    tid: int
    signal: int
    registers: tuple[int, ...]
    sp: int


class Core:
    def __init__(self, path: Path) -> None:
        data = path.read_bytes()
        self.head = data[:64]
        self.is_x86 = struct.unpack_from("<H", data, 18)[0] == X86_64
        table = data[64:64 + HEADER.size * struct.unpack_from("<H", data, 56)[0]]
        self.segments = [Segment(kind, flags, start, start + size, data[offset:offset + dumped])
                         for kind, flags, offset, start, _, dumped, size, _
                         in HEADER.iter_unpack(table)]
        self.threads = [self._thread(contents) for kind, contents, _ in self.notes()
                        if kind == STATUS]

    def _thread(self, status: bytes) -> Thread:
        registers = struct.unpack_from("<27Q" if self.is_x86 else "<33Q", status, 112)
        return Thread(struct.unpack_from("<I", status, 32)[0], status[12], registers,
                      registers[19 if self.is_x86 else 31])

    def notes(self) -> Iterator[tuple[int, bytes, bytes]]:
        """The type, the contents, and all the bytes of each."""
        rest = self.segments[0].data
        while rest:
            owner, size, kind = struct.unpack_from("<III", rest)
            start = 12 + owner + -owner % 4
            end = start + size + -size % 4
            yield kind, rest[start:start + size], rest[:end]
            rest = rest[end:]

    def memory(self, start: int, size: int) -> bytes:
        return next((segment.data[start - segment.start:][:size] for segment in self.segments
                     if segment.start <= start < segment.end), b"")

    def shrunk(self) -> bytes:
        """With only the headers of files and the tops of the stacks, as a seed for a fuzzer."""
        notes = b"".join(whole for kind, contents, whole in self.notes()
                         if len(contents) < 400 or kind == FILES)
        segments = [self.segments[0]._replace(data=notes)]
        for segment in self.segments[1:]:
            top = next((thread.sp for thread in self.threads
                        if segment.start <= thread.sp < segment.end), None)
            if top:
                size = 3000 if top == self.threads[0].sp else 300
                segments.append(segment._replace(start=top, data=self.memory(top, size)))
            else:
                segments.append(segment._replace(
                    data=segment.data[:1000] if segment.data.startswith(b"\x7fELF") else b""))
        table, offset = b"", 64 + HEADER.size * len(segments)
        for kind, flags, start, end, data in segments:
            table += HEADER.pack(kind, flags, offset, start, 0, len(data), end - start, 1)
            offset += len(data)
        return self.head + table + b"".join(segment.data for segment in segments)

    def _context(self, thread: Thread) -> bytes:
        if not self.is_x86:
            return struct.pack("<II33Q", 0x400007, 0, *thread.registers).ljust(912, b"\0")
        order = [10, 11, 12, 5, 19, 4, 13, 14, 9, 8, 7, 6, 3, 2, 1, 0, 16]
        return (struct.pack("<48xI68x17Q", 0x10000f, *(thread.registers[i] for i in order))
                .ljust(1232, b"\0"))

    def minidump(self, program: Path, base: int, size: int, stack: int = 32 << 10) -> bytes:
        """Of a static program that was loaded at `base`. lldb gives too small a `size`."""
        body = bytearray(32 + 12 * 6)

        def put(data: bytes) -> tuple[int, int]:
            body.extend(data + bytes(-len(data) % 4))
            return len(data), len(body) - len(data) - -len(data) % 4

        def listed(entries: Sequence[bytes]) -> bytes:
            return struct.pack("<I4x", len(entries)) + b"".join(entries)

        def entry(thread: Thread) -> bytes:
            start = thread.sp & -min(stack, 4096)
            return struct.pack("<I20xQ4I", thread.tid, start, *put(self.memory(start, stack)),
                               *put(self._context(thread)))

        crashed, name = self.threads[0], str(program).encode("utf-16-le")
        maps = "".join(f"{start:x}-{end:x} r-{'-x'[flags & 1]}p 0 0:0 0 "
                       f"{'/another/spelling' if 0 <= start - base < 1 << 20 else ''}\n"
                       for _, flags, start, end, _ in self.segments[1:])
        streams = {
            7: struct.pack("<H18xII28x", 9 if self.is_x86 else 12, 0x8201, put(bytes(6))[1]),
            3: listed([entry(thread) for thread in reversed(self.threads)]),
            4: listed([struct.pack("<QI8xI52xII24x", base, size,
                                   put(struct.pack("<I", len(name)) + name + b"\0\0")[1],
                                   *put(b"LEpB" + bytes.fromhex(build_id(program))))]),
            6: struct.pack("<I4xI148xII", crashed.tid, crashed.signal,
                           *put(self._context(crashed))),
            0x47670004: f"Name:\t{program.name}\nTgid:\t{crashed.tid}\n".encode(),
            0x47670009: maps.encode()}
        directory = b"".join(struct.pack("<III", kind, *put(data))
                             for kind, data in streams.items())
        body[:32 + len(directory)] = struct.pack("<4sIII16x", b"MDMP", 0xa793, 6, 32) + directory
        return bytes(body)
