"""Just enough of ELF, in any class and byte order, to find marks and symbols."""

import re
import struct
from pathlib import Path
from typing import Any, Iterator, NamedTuple

SHT_SYMTAB = 2
SHF_ALLOC = 0x2
SHF_EXECINSTR = 0x4
SHF_TLS = 0x400
SHF_COMPRESSED = 0x800
STT_FUNC = 2
EM_ARM = 40
ET_REL = 1


class Section(NamedTuple):
    name: str
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int


class Symbol(NamedTuple):
    start: int
    end: int


class Elf:
    def __init__(self, path: Path) -> None:
        self.data = path.read_bytes()
        self._wide = self.data[4] == 2
        self._order = "<" if self.data[5] == 1 else ">"
        self._headers = list(self._read_sections())
        self.sections = {section.name: section for section in self._headers}
        self.symbols = dict(self._read_symbols())

    def _unpack(self, layout: str, offset: int) -> tuple[Any, ...]:
        return struct.unpack_from(self._order + layout, self.data, offset)

    def _string(self, offset: int) -> str:
        return self.data[offset:self.data.index(0, offset)].decode(errors="surrogateescape")

    def _read_sections(self) -> Iterator[Section]:
        (table,) = self._unpack("Q", 40) if self._wide else self._unpack("I", 32)
        step, count, names = self._unpack("HHH", 58 if self._wide else 46)
        layout = "IIQQQQI" if self._wide else "7I"
        rows = [self._unpack(layout, table + i * step) for i in range(count)]
        for name, *fields in rows:
            yield Section(self._string(rows[names][4] + name), *fields)

    def _read_symbols(self) -> Iterator[tuple[str, Symbol]]:
        (machine,) = self._unpack("H", 18)
        for table in (section for section in self._headers if section.type == SHT_SYMTAB):
            for at in range(table.offset, table.offset + table.size, 24 if self._wide else 16):
                if self._wide:
                    name, info, _, _, value, size = self._unpack("IBBHQQ", at)
                else:
                    name, value, size, info = self._unpack("IIIB", at)
                if machine == EM_ARM and info & 15 == STT_FUNC:
                    value &= ~1  # The low bit selects Thumb; it is no part of the address.
                yield (self._string(self._headers[table.link].offset + name),
                       Symbol(value, value + size))

    def contents(self, section: Section) -> bytes:
        return self.data[section.offset:section.offset + section.size]

    def find_in_code(self, needle: bytes) -> list[int]:
        return [section.address + hit.start()
                for section in self._headers if section.flags & SHF_EXECINSTR
                for hit in re.finditer(re.escape(needle), self.contents(section))]

    def needs_whole_index(self) -> bool:
        """An object file, Go, or a program with overlays or with code at 0."""
        loaded = sorted((section.address, section.size) for section in self._headers
                        if section.flags & (SHF_ALLOC | SHF_TLS) == SHF_ALLOC and section.size)
        return (self._unpack("H", 16)[0] == ET_REL or ".gopclntab" in self.sections
                or b"\xff Go buildinf:" in self.data
                or any(start == 0 for start, _ in loaded)
                or any(sum(first) > second[0] for first, second in zip(loaded, loaded[1:])))

    def name_like(self, pattern: str) -> str:
        """The one string in the file that matches: for names that hold a hash."""
        (name,) = set(re.findall(rb"(?<=\0)" + pattern.encode() + rb"(?=\0)", self.data))
        return str(name.decode())

    def is_compressed(self) -> bool:
        return (".zdebug_info" in self.sections
                or bool(self.sections[".debug_info"].flags & SHF_COMPRESSED))
