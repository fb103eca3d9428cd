"""One binary under test: its sources, its build commands and its right answers.

In a source, `MARK(name)` becomes inline assembly that plants a unique string in the code, and names
its line; `//@ name` only names a line. An address is where such a string lies in the linked file,
and a test writes down its frames from the source.
"""

import lzma
import os
import random
import re
import shlex
from pathlib import Path
from textwrap import dedent
from typing import Any, Mapping, Sequence

from cases.elf import SHF_EXECINSTR, Elf
from harness import toolchain
from harness.answers import UNKNOWN, Frame, parse_answers
from harness.client import Client, Result

# A function, and the name of its line or None.
Call = tuple[str, str | None]
Stack = list[Frame]

_SHORTHANDS = {
    "INLINE": "inline __attribute__((always_inline))",
    "NOINLINE": "__attribute__((noinline, used))",
}


def _marker(name: str) -> str:
    """Sixteen bytes, so that the instructions after it stay aligned."""
    assert len(name) <= 14
    return f"<{name:.<14}>"


def _marker_statement(name: str, suffix: str) -> str:
    if suffix == ".s":
        return f'nop; .ascii "{_marker(name)}"; nop'
    code = f'nop\\n.ascii \\"{_marker(name)}\\"\\nnop'
    if suffix == ".rs":
        return f'unsafe {{ core::arch::asm!("{code}") }}'
    return f'__asm__ volatile("{code}")'


def _comparable(stack: Stack) -> Stack:
    """Columns are the compiler's choice, and so is a file name that comes without a line."""
    return [Frame(frame.function, frame.file if frame.line else "??", frame.line)
            for frame in stack]


class Case:
    def __init__(self, folder: Path, client: Client, lender: Client | None = None) -> None:
        """The daemon of `lender` takes no upload, so it answers early or not at all."""
        self.folder = folder
        self.client = client
        self.lender = lender
        self.program = folder / "program"
        self.recorded_folder = str(folder)
        self.lines: dict[str, tuple[str, int]] = {}
        # For each address, the stacks that are equally right.
        self.answers: dict[int, list[Stack]] = {}

    def write(self, sources: Mapping[str, str]) -> None:
        for name, text in sources.items():
            path = self.folder / name
            text = dedent(text).removeprefix("\n") + "\n"
            for number, line in enumerate(text.split("\n"), 1):
                for tag in re.findall(r"(?:MARK\(|//@ )(\w+)", line):
                    self.lines[tag] = (name, number)
            text = re.sub(r"MARK\((\w+)\)", lambda m: _marker_statement(m[1], path.suffix), text)
            text = re.sub(r"\b(NO)?INLINE\b", lambda m: _SHORTHANDS[m[0]], text)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, errors="surrogateescape")

    def run(self, command: str) -> str:
        """Run a command in the folder. A word with * in it names files there."""
        words: list[str] = []
        for word in shlex.split(command):
            matches = sorted(self.folder.glob(word)) if "*" in word else []
            words += [str(path.relative_to(self.folder)) for path in matches] or [word]
        environment = {"PATH": toolchain.search_path(), "PWD": str(self.folder)}
        return toolchain.run(*words, cwd=self.folder, env=environment)

    def remove(self, pattern: str) -> None:
        paths = list(self.folder.glob(pattern))
        assert paths, f"no file like {pattern}"
        for path in paths:
            path.unlink()

    def record_folder_as(self, name: str) -> str:
        """The compiler's flag that records the build's folder under another name."""
        self.recorded_folder = name
        return shlex.quote(f"-fdebug-prefix-map={self.folder}={name}")

    def move_debug_info(self, to: str = "program.debug", objcopy: str = "objcopy") -> None:
        (self.folder / to).parent.mkdir(parents=True, exist_ok=True)
        self.run(f"{objcopy} --only-keep-debug program {to}")
        self.run(f"{objcopy} --strip-all --add-gnu-debuglink={to} program")

    def embed_symbols(self, *keep: str, objcopy: str = "objcopy") -> None:
        """Strip the program, leaving the named symbols in .gnu_debugdata."""
        self.run(f"{objcopy} --only-keep-debug program mini")
        self.run(f"{objcopy} --strip-all {' '.join('-K ' + name for name in keep)} mini")
        mini = self.folder / "mini"
        mini.write_bytes(lzma.compress(mini.read_bytes()))
        self.run(f"{objcopy} --strip-all program")
        self.run(f"{objcopy} --add-section .gnu_debugdata=mini program")
        mini.unlink()

    def elf(self) -> Elf:
        return Elf(self.program)

    def address_of(self, mark: str, inside: str | None = None) -> int:
        elf = self.elf()
        hits = elf.find_in_code(_marker(mark).encode())
        if inside:
            start, end = elf.symbols[inside]
            hits = [address for address in hits if start <= address < end]
        assert len(hits) == 1, f"{len(hits)} copies of the mark {mark}"
        return hits[0]

    def stack(self, *calls: Call) -> Stack:
        frames = []
        for function, tag in calls:
            if tag is None:
                frames.append(Frame(function, "??", 0))
            else:
                name, line = self.lines[tag]
                path = os.path.normpath(f"{self.recorded_folder}/{name}")
                frames.append(Frame(function, path, line))
        return frames or [UNKNOWN]

    def expect_at(self, address: int, *calls: Call) -> None:
        """Innermost first; none means unknown. Another call for that address adds a choice."""
        self.answers.setdefault(address, []).append(self.stack(*calls))

    def expect(self, *calls: Call, lines: bool = True) -> None:
        """Expect these at the mark that the first one names, within the symbol of the last one.
        Call it before stripping. Without `lines`, only that symbol's name is expected."""
        mark, symbol = calls[0][1], calls[-1][0]
        assert mark
        self.expect_at(self.address_of(mark, symbol), *(calls if lines else [(symbol, None)]))

    def expect_edges(self, function: str) -> None:
        """The first and last byte of a function that has no line table."""
        start, end = self.elf().symbols[function]
        self.expect_at(start, (function, None))
        self.expect_at(end - 1, (function, None))

    def lookup(self, *arguments: str | Path) -> Result:
        return self.client.run("lookup", "-e", self.program, *arguments)

    def name_at(self, address: int) -> str:
        """The innermost function, demangled."""
        return parse_answers(self.lookup(hex(address)).stdout)[0][0].function

    def describe(self, address: int) -> Any:
        """The result for one address, as JSON."""
        return self.lookup("--format", "json", hex(address)).json["modules"][0]["results"][0]

    def check(self, *flags: str | Path) -> str:
        """Assert every answer, from a new index and from the stored one. Returns the warnings."""
        assert self.answers
        arguments = ["--no-demangle", *flags, *map(hex, self.answers)]
        first = self.lookup(*arguments)
        printed = parse_answers(first.stdout)
        for (address, choices), stack in zip(self.answers.items(), printed, strict=True):
            assert _comparable(stack) in choices, f"at {address:#x}\n{first.stderr}"
        assert self.lookup(*arguments) == first
        self.check_early(flags, is_complete="warning" not in first.stderr)
        return first.stderr

    def check_early(self, flags: Sequence[str | Path], is_complete: bool) -> None:
        """Early answers equal the whole index's: for one of the known addresses, and for some at
        random. There must be such answers, unless the binary is of a kind that has none."""
        if not self.lender or {"--mapping", "--address-kind"} & set(flags):
            return
        elf, chance = self.elf(), random.Random(len(self.answers))
        code = [range(section.address, section.address + section.size + 1)
                for section in elf.sections.values() if section.flags & SHF_EXECINSTR]
        anywhere = [chance.choice(chance.choice(code)) for _ in range(20)] if code else []
        questions = [[chance.choice(list(self.answers))], [*self.answers, *anywhere][:500]]
        environment = {"TRACESYM_EARLY_SIZE": "1", "XDG_CACHE_HOME": str(self.folder / "lender")}
        for addresses in questions:
            arguments = ["--verbose", *flags, *map(hex, addresses)]
            early = self.lender.run("lookup", "-e", self.program, *arguments, env=environment,
                                    status=None)
            if early.status:
                assert "--max-upload" in early.stderr
                assert not is_complete or elf.needs_whole_index(), f"no early answer: {addresses}"
                return
            assert early.stdout == self.lookup(*arguments).stdout, addresses
