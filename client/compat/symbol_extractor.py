#!/usr/bin/env python3
"""tracesym's drop-in for Chromium's symbol_extractor module. It needs tracesymc and no LLVM."""

from __future__ import annotations

import json
import logging
import os
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Callable, Iterable, NamedTuple, TypeVar

START_OF_TEXT_SYMBOL = "linker_script_start_of_text"

_REPEATED_NAMES_SHOWN = 10
_REPEATED_OFFSETS_SHOWN = 5
_AMBIGUOUS_NAMES_SHOWN = 200

_Key = TypeVar("_Key")


class SymbolInfo(NamedTuple):
    name: str
    offset: int  # The symbol's address, not a position in the file.
    size: int
    section: str


class SymbolExtractorError(RuntimeError):
    """A file could not be listed. The message is one line that names it."""


def _find_client() -> str:
    """The tracesymc of this build folder or installation, else the one on PATH."""
    home = Path(__file__).resolve().parent.parent
    folders = [str(home), str(home.parent.parent / "bin"), *os.get_exec_path()]
    client = shutil.which("tracesymc", path=os.pathsep.join(folders))
    if client is None:
        raise SymbolExtractorError("cannot find tracesymc; put its folder on PATH")
    return client


def _list(filename: str | os.PathLike[str], *flags: str) -> Any:
    command = [_find_client(), "symbols", "--format", "json", *flags, "--", os.fspath(filename)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().removeprefix("tracesymc: ")
        raise SymbolExtractorError(reason or f"{filename}: tracesymc ended with {done.returncode}")
    return json.loads(done.stdout)


def _infos_of(listing: Any, filename: str | os.PathLike[str]) -> list[SymbolInfo]:
    if listing["kind"] == "bitcode":
        raise SymbolExtractorError(
            f"{filename} is LLVM bitcode; use SymbolNamesFromLlvmBitcodeFile")
    for warning in listing["warnings"]:
        logging.warning("%s: %s", filename, warning)
    if repeated := listing["repeated"]:
        lines = []
        for group in repeated[:_REPEATED_NAMES_SHOWN]:
            shown = group["symbols"][:_REPEATED_OFFSETS_SHOWN]
            lines.append(" ".join([group["name"], *(str(int(s["address"], 16)) for s in shown)]))
        logging.warning("%d symbols repeated with multiple offsets:\n %s", len(repeated),
                        "\n ".join(lines))
    return [SymbolInfo(symbol["name"], int(symbol["address"], 16), symbol["size"],
                       symbol["section"]) for symbol in listing["symbols"]]


def _names_of(listing: Any, filename: str | os.PathLike[str]) -> list[str]:
    names = sorted(symbol["name"] for symbol in listing["symbols"])
    if not names:
        logging.warning("No symbols for %s (size %d)", filename, os.path.getsize(filename))
    return names


def SymbolInfosFromBinary(binary_filename: str | os.PathLike[str]) -> list[SymbolInfo]:
    """The functions and objects in an ELF file's .text, in the order of its symbol table."""
    return _infos_of(_list(binary_filename), binary_filename)


def SymbolNamesFromLlvmBitcodeFile(filename: str | os.PathLike[str]) -> list[str]:
    """The sorted names of the code, and of the weak data, that the file defines."""
    listing = _list(filename)
    if listing["kind"] != "bitcode":  # An ELF object among the bitcode, often with many sections.
        listing = _list(filename, "--select", "code")
    return _names_of(listing, filename)


def CheckLlvmNmExists() -> None:
    """Raises unless bitcode can be read, which here takes tracesymc and not llvm-nm."""
    _find_client()


def _group(infos: Iterable[SymbolInfo],
           key: Callable[[SymbolInfo], _Key]) -> dict[_Key, list[SymbolInfo]]:
    groups: dict[_Key, list[SymbolInfo]] = {}
    for info in infos:
        groups.setdefault(key(info), []).append(info)
    return groups


def GroupSymbolInfosByOffset(symbol_infos: Iterable[SymbolInfo]) -> dict[int, list[SymbolInfo]]:
    return _group(symbol_infos, lambda info: info.offset)


def GroupSymbolInfosByName(symbol_infos: Iterable[SymbolInfo]) -> dict[str, list[SymbolInfo]]:
    return _group(symbol_infos, lambda info: info.name)


def CreateNameToSymbolInfo(symbol_infos: Iterable[SymbolInfo]) -> dict[str, SymbolInfo]:
    """For each name, its symbol with the lowest offset. Warns of the names that have several."""
    groups = GroupSymbolInfosByName(symbol_infos)
    ambiguous = [group for group in groups.values() if len(group) > 1]
    for group in ambiguous[:_AMBIGUOUS_NAMES_SHOWN]:
        logging.warning("Symbol %s appears at %d offsets: %s", group[0].name, len(group),
                        ",".join(hex(info.offset) for info in group))
    if len(ambiguous) > _AMBIGUOUS_NAMES_SHOWN:
        logging.warning("%d more symbols are at multiple offsets",
                        len(ambiguous) - _AMBIGUOUS_NAMES_SHOWN)
    return {name: min(group, key=lambda info: info.offset) for name, group in groups.items()}


def _object_defining(name: bytes) -> bytes:
    """The smallest ELF object with one absolute symbol."""
    header, section, symbol = (struct.Struct(layout) for layout in
                               ("<16sHHIQQQIHHHHHH", "<IIQQQQIIQQ", "<IBBHQQ"))
    relocatable, symbol_table, string_table, global_function, absolute = 1, 2, 3, 0x12, 0xFFF1
    symbols = bytes(symbol.size) + symbol.pack(1, global_function, 0, absolute, 0, 0)
    strings = b"\0" + name + b"\0"
    start = header.size + 3 * section.size
    return b"".join([
        header.pack(b"\x7fELF\2\1\1", relocatable, 0, 1, 0, 0, header.size, 0, header.size, 0, 0,
                    section.size, 3, 2),
        bytes(section.size),
        section.pack(0, symbol_table, 0, 0, start, len(symbols), 2, 1, 8, symbol.size),
        section.pack(0, string_table, 0, 0, start + len(symbols), len(strings), 0, 0, 1, 0),
        symbols, strings])


def DemangleSymbol(mangled_symbol: str) -> str:
    """The readable form of a C++ or Rust name. Any other name is returned as it is."""
    if not mangled_symbol.startswith(("_Z", "_R")):
        return mangled_symbol
    # The daemon demangles only what it indexes, so the name travels in a binary of its own.
    with tempfile.NamedTemporaryFile(suffix=".o") as file:
        file.write(_object_defining(os.fsencode(mangled_symbol)))
        file.flush()
        (symbol,) = _list(file.name, "--select", "defined", "--demangle")["symbols"]
    return str(symbol["demangled"])


def main() -> int:
    """Prints the symbols of an ELF file, or the names in a bitcode file."""
    if len(sys.argv) != 2:
        print("usage: symbol_extractor.py FILE", file=sys.stderr)
        return 2
    filename = sys.argv[1]
    try:
        listing = _list(filename)
    except SymbolExtractorError as error:
        print(f"symbol_extractor.py: {error}", file=sys.stderr)
        return 1
    if listing["kind"] == "bitcode":
        lines = _names_of(listing, filename)
    else:
        lines = [f"{info.offset:#x}\t{info.size}\t{info.section}\t{info.name}"
                 for info in _infos_of(listing, filename)]
    sys.stdout.buffer.write("".join(f"{line}\n" for line in lines).encode())
    return 0


if __name__ == "__main__":
    sys.exit(main())
