"""A program with one inlined call, whose frames are known from its source, in every log's style."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness.programs import TIMEOUT_SECONDS, clean_environment
from harness.toolchain import build_id, compile_program, run, symbol_addresses

BASE = 0x55550000_0000

# The return address of the call is in the next line, and outside the inlined function.
SOURCE = """\
    int table[4];
    __attribute__((noinline)) void leaf(void) { table[0] = %d; }
    static inline __attribute__((always_inline)) void inner(void) { leaf(); }
    void outer(void) { inner();
        table[1] = 2; }
    int main(void) { outer(); }
"""


def stderr_of(*command: str | Path, cwd: Path | None = None, **env: str) -> str:
    """What a program that may crash writes. Sanitizers need a layout that is not randomized."""
    return subprocess.run(["setarch", "-R", *command], capture_output=True, text=True, cwd=cwd,
                          env=clean_environment() | env, timeout=TIMEOUT_SECONDS).stderr


def without_columns(text: str) -> str:
    return re.sub(r"(\.cc?:\d+):\d+", r"\1", text)


@dataclass
class Crasher:
    path: Path
    build_id: str
    symbols: dict[str, int]
    returned: int  # The address after the call of leaf().

    @classmethod
    def build(cls, path: Path, variant: int = 1, prefix: str = "") -> "Crasher":
        """Each `variant` is another build, with the same addresses. NAME.so is a library."""
        library = ["-shared", "-fPIC", "-Wl,-Bsymbolic"] if path.suffix == ".so" else []
        compile_program(path, SOURCE % variant, "-O1", "-fno-inline", "-fno-ipa-modref",
                        "-fno-ipa-reference", "-fno-ipa-pure-const", "-rdynamic",
                        f"-Dinner={prefix}inner", *library)
        code = run("objdump", "--disassemble=outer", "--no-show-raw-insn", path)
        after_call = re.search(r"<leaf>\n +(\w+):", code)
        assert after_call
        return cls(path, build_id(path), symbol_addresses(path), int(after_call[1], 16))

    def place(self, line: int) -> str:
        return f"{self.path.with_suffix('.c')}:{line}"

    def sanitizer(self, number: int = 0, address: int | None = None, path: str = "") -> str:
        address = self.returned - 1 if address is None else address
        return (f"    #{number} {BASE + address:#x}  ({path or self.path}+{address:#x}) "
                f"(BuildId: {self.build_id})\n")

    def named(self, number: int = 0, prefix: str = "") -> str:
        """What a sanitizer prints for the frame that sanitizer() gives by default."""
        pc = BASE + self.returned - 1
        return (f"    #{number} {pc:#x} in {prefix}inner {self.place(3)}\n"
                f"    #{number + 1} {pc:#x} in outer {self.place(4)}\n")

    def markup_context(self) -> str:
        return ("{{{reset}}}\n{{{module:7:%s:elf:%s}}}\n{{{mmap:%#x:0x9000:load:7:rx:0x1000}}}\n"
                % (self.path, self.build_id, BASE + 0x1000))
