"""Traces for the aggregating routes and the page, with contents that are known by construction."""

import atexit
import shutil
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness.toolchain import build_id, run, symbol_addresses
from harness.xray import ENTER, EXIT, basic_log, basic_record

MARKUP = "<img src=x onerror=alert(1)></script>"
FILLERS = 300

_SOURCE = """\
#define KEEP __attribute__((noinline, used))
static inline __attribute__((always_inline)) void weigh()
{ __asm__ volatile(".globl in_weigh\\nin_weigh: nop"); }
struct price { int cents; };
KEEP bool operator<(price a, price b) { return a.cents < b.cents; }
extern "C" KEEP void checkout() { weigh(); }
extern "C" KEEP void refund() { __asm__ volatile("nop"); }
int main() { checkout(); }
__asm__(".text\\n.type markup, @function\\nmarkup: nop; ret\\n.size markup, 2");
""" + "".join(f'extern "C" KEEP void filler{number}() {{ __asm__(".skip 1000, 0x90"); }}\n'
              for number in range(FILLERS))


@dataclass(frozen=True)
class Till:
    """A program, and its functions' addresses. `in_weigh` is inlined into `checkout`."""

    program: Path
    addresses: dict[str, int]

    def tree(self, outline: str, module: str = "till") -> bytes:
        """A call tree from indented names of symbols."""
        return "".join(f"{line[:len(line) - len(line.lstrip())]}"
                       f"{self.addresses[line.strip()]:#x} ({module})\n"
                       for line in outline.splitlines()).encode()


# main calls: refund once, checkout thrice (with a comparison in each), and the markup once.
OUTLINE = "main\n  refund\n" + "  in_weigh\n    _Zlt5priceS_\n" * 3 + "  markup\n"


@cache
def till() -> Till:
    """Built on first use. No test may change it."""
    folder = Path(tempfile.mkdtemp(prefix="tracesym-till-"))
    atexit.register(shutil.rmtree, folder)
    (folder / "till.cc").write_text(_SOURCE)
    run("g++", "-g", "-Wl,--build-id", "till.cc", "-o", "till", cwd=folder)
    addresses = symbol_addresses(folder / "till")
    run("objcopy", "--strip-symbol=in_weigh", f"--redefine-sym=markup={MARKUP}", folder / "till")
    return Till(folder / "till", addresses)


def crash_log(*backtraces: list[str]) -> bytes:
    """As a sanitizer prints them, from names of symbols in `till`, the innermost first."""
    identity, at = build_id(till().program), till().addresses
    return "".join(f"    #{number} {at[name]:#x}  (/opt/till+{at[name]:#x}) (BuildId: {identity})\n"
                   for names in backtraces for number, name in enumerate(names)).encode()


def timed_log(durations: list[int], outer: int = 1, inner: int = 2) -> bytes:
    """One call of `outer` for each duration, in ns. It spends that in `inner`, and 20 itself."""
    records, now = [], 1000
    for duration in durations:
        records += [basic_record(ENTER, outer, now), basic_record(ENTER, inner, now + 10),
                    basic_record(EXIT, inner, now + 10 + duration),
                    basic_record(EXIT, outer, now + 20 + duration)]
        now += duration + 100
    return basic_log(records)
