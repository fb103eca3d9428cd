"""A program of two units whose frames are known by construction, for the client's tests."""

import hashlib
import re
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from harness.toolchain import run, symbol_addresses

_HEADER = """\
struct basket { long count, weight, price; const char *owner, *note; };
static inline __attribute__((always_inline)) void weigh(struct basket *basket)
{ __asm__ volatile(".globl in_" UNIT "\\nin_" UNIT ": nop" : : "r"(basket)); }
"""
_UNIT = """\
#define UNIT "{name}"
#include "shop.h"
void {name}(struct basket *basket)
{{
    weigh(basket);
}}
{rest}
"""


@dataclass
class Shop:
    program: Path
    addresses: dict[str, int]

    def at(self, symbol: str) -> str:
        return hex(self.addresses[symbol])

    @property
    def inlined(self) -> list[str]:
        """One address in each unit, at which `FRAMES` holds."""
        return [self.at("in_buy"), self.at("in_sell")]


FRAMES = [("weigh", "shop.h", 3), ("buy", "buy.c", 5),
          ("weigh", "shop.h", 3), ("sell", "sell.c", 5)]


def build_shop(folder: Path, *flags: str, compiler: str = "gcc", main: str = "return 0;") -> Shop:
    """Build folder/shop from obj/buy.o and obj/sell.o."""
    (folder / "obj").mkdir(parents=True, exist_ok=True)
    (folder / "shop.h").write_text(_HEADER)
    for name, rest in ("buy", f"int main(void) {{ {main} }}"), ("sell", ""):
        (folder / f"{name}.c").write_text(_UNIT.format(name=name, rest=rest))
        run(compiler, "-g", *flags, "-c", f"{name}.c", "-o", f"obj/{name}.o", cwd=folder)
    link_flags = [flag for flag in flags if flag.startswith("-Wl,")]
    run("gcc", "-Wl,--build-id", *link_flags, "obj/buy.o", "obj/sell.o", "-o", "shop", cwd=folder)
    shop = Shop(folder / "shop", symbol_addresses(folder / "shop"))
    run("objcopy", "--strip-symbol=in_buy", "--strip-symbol=in_sell", shop.program)
    return shop


def frames(output: str) -> list[tuple[str, str, int]]:
    """Function, base name of the file, and line, of all the frames in llvm-symbolizer's style."""
    return [(function, Path(file).name, int(line))
            for function, file, line in re.findall(r"(.+)\n(.+):(\d+):\d+\n", output)]


def ask(process: "subprocess.Popen[str]", line: str) -> str:
    """Send one line to a co-process and read its answer, which ends with an empty line."""
    assert process.stdin and process.stdout
    process.stdin.write(line + "\n")
    answer = ""
    while not answer.endswith("\n\n"):
        more = process.stdout.readline()
        assert more, "the co-process has ended"
        answer += more
    return answer


def split_debug_file(program: Path, debug_file: Path, link: bool = True) -> None:
    debug_file.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", program, debug_file)
    run("objcopy", "--strip-all", *([f"--add-gnu-debuglink={debug_file}"] if link else []), program)


def digest(file: Path) -> str:
    return "sha256-" + hashlib.sha256(file.read_bytes()).hexdigest()


def settle(file: Path) -> None:
    """Wait until `file` is old enough for the client to trust its times."""
    changed = file.stat().st_ctime_ns
    time.sleep(max(0, changed / 1e9 + (0.03 if changed % 10**9 else 2.1) - time.time()))
