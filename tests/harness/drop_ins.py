"""The drop-ins for llvm-symbolizer and addr2line, and a program to ask them about."""

from pathlib import Path

from harness.programs import BUILD
from harness.toolchain import function_ranges, run

FOLDER = BUILD / "symbolizer"
LLVM_SYMBOLIZER = FOLDER / "llvm-symbolizer"
ADDR2LINE = FOLDER / "addr2line"

_SOURCES = {
    "include/parts.h": """\
extern int table[4];
inline __attribute__((always_inline)) int get(int i) { return table[i & 3]; }
template <typename T> struct Box {
    T value;
    __attribute__((always_inline)) T twice(int i) const { return value * 2 + get(i); }
};
""",
    "src/work.cc": """\
#include "parts.h"
int table[4] = {1};
static volatile int hidden[3];
namespace space { struct Type { static int member; int method(int); }; int Type::member = 2; }
__attribute__((noinline)) int space::Type::method(int k) { return Box<int>{member}.twice(k); }
__attribute__((noinline)) int work(int k) {
    static volatile int calls;
    for (int i = 0; i < k; i++) calls = calls + get(i) + hidden[i % 3];
    return space::Type().method(k) + Box<long>{k}.twice(calls);
}
""",
    "main.cc": "int work(int);\nint main(int count, char **) { return work(count) > 99; }\n",
}


def build_sample(folder: Path, compiler: str, *flags: str) -> Path:
    """Two units with inlined calls, a template and variables, in folders below `folder`."""
    for name, text in _SOURCES.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    run(compiler, "-g", "-O1", "-Iinclude", "-Wl,--build-id", *flags, "src/work.cc", "main.cc",
        "-o", "sample", cwd=folder)
    return folder / "sample"


def code_addresses(binary: Path) -> list[str]:
    """Every byte of every function, and one address outside them."""
    return [hex(address) for function in function_ranges(binary) for address in function] + ["0x1"]
