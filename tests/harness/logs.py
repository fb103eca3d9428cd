"""Programs that log their own calls, and cygprofile logs made from a binary's headers."""

from dataclasses import dataclass
from pathlib import Path
from typing import Iterable

from harness.toolchain import compile_program, run, search_path

PAGE = 0x1000
TITLE = "secs       usecs      pid:threadid    func\n"

# The kernel's own line for the mapping, and then each entry. A function stands on the line that its
# position in CALLS gives, counted from FIRST_LINE.
_HOOKS = r"""
#include <stdio.h>
#include <string.h>
#define HOOK __attribute__((no_instrument_function))
HOOK void __cyg_profile_func_exit(void *function, void *caller) {}
HOOK void __cyg_profile_func_enter(void *function, void *caller)
{
    static int calls;
    char line[5000];
    FILE *maps = calls ? NULL : fopen("/proc/self/maps", "r");
    while (maps && fgets(line, sizeof(line), maps) && !strstr(line, " r-xp "))
        ;
    if (maps)
        printf("%ssecs usecs pid:threadid func\nSTART\n", line);
    printf("17 %06d     35:36 %p\n", calls++, function);
}
"""
CALLS = ["main", *(f"step_{number}" for number in range(12))]
FIRST_LINE = 100


def build_logger(output: Path, *flags: str, prologue: str = "") -> Path:
    """A program that prints its log. Its functions differ in size, and `prologue` precedes them."""
    steps = CALLS[1:]
    source = [_HOOKS, prologue, *(f"void {name}(void);" for name in steps),
              f'#line {FIRST_LINE} "/src/app.c"',
              "int main(void) { " + " ".join(f"{name}();" for name in steps) + " }",
              *(f'__attribute__((noinline)) void {name}(void) {{ asm(".skip {n * n + 5}, 0x90"); }}'
                for n, name in enumerate(steps))]
    # gcc looks for a linker along its own paths.
    linkers = [f"-B{folder}" for folder in search_path().split(":")[:1]]
    return compile_program(output, "\n".join(source) + "\n", "-finstrument-functions",
                           "-gno-column-info", *linkers, *flags)


@dataclass
class Mapping:
    """Where the kernel would put a binary's code, by what readelf says of it."""

    line: str
    bias: int
    start: int
    end: int

    @staticmethod
    def of(binary: Path, bias: int = 0x7F00_0000_0000, name: str | None = None) -> "Mapping":
        rows = (line.split() for line in run("readelf", "-lW", binary).splitlines())
        code = next(row for row in rows if row[:1] == ["LOAD"] and "E" in "".join(row[6:-1]))
        offset, address, size = int(code[1], 16), int(code[2], 16), int(code[5], 16)
        start, end = bias + address // PAGE * PAGE, bias - (address + size) // -PAGE * PAGE
        line = f"{start:x}-{end:x} r-xp {offset // PAGE * PAGE:08x} fe:00 77    {name or binary}\n"
        return Mapping(line, bias, start, end)

    def calls(self, addresses: Iterable[int]) -> str:
        """Lines for link-time addresses, at 17 seconds and as many microseconds as came before."""
        return "".join(f"17 {number:06}     35:36 {self.bias + address:#x}\n"
                       for number, address in enumerate(addresses))

    def log(self, addresses: Iterable[int]) -> str:
        return f"{self.line}{TITLE}START\n{self.calls(addresses)}END\n"
