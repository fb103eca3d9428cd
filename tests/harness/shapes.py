"""A program whose stack is known from its source, and that stack as each writer would print it."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

from harness.toolchain import build_id, compile_program, run

# The call that ends refuse() returns into decoy(), and stop() begins right after another function.
SOURCE = """\
    #define APART __attribute__((noipa))
    #define INLINE static inline __attribute__((always_inline))
    __attribute__((noreturn)) void stop(void);
    volatile int total;
    FILLER
    #line 100
    APART void refuse(void) { stop(); }
    #line 200
    APART void decoy(void) { total = 0; }
    #line 300
    INLINE void check(int n) { if (n) refuse(); }
    #line 400
    APART int count(int n) { check(n);
        return total + 1; }
    #line 500
    int main(int argc, char **argv) { total = count(argc);
        return 0; }
    #line 600
    APART __attribute__((naked)) void stop(void) { asm("movl $0, 8"); }
"""
CALLERS = [("refuse", 100), ("check", 300), ("count", 400), ("main", 500)]
STACK = [("stop", 600), *CALLERS]

LIBC = 0x7F12_3450_0000
SIGNAL_RETURN = 0x3C050
PAGE = 0x1000


@dataclass
class Shop:
    path: Path
    build_id: str
    symbols: dict[str, tuple[int, int]]  # Each one's address and size.
    returns: list[int]  # In refuse(), count() and main().
    bias: int
    image: int  # The link-time address of its first page.
    code: tuple[int, int]  # The same of its code, and the size of that mapping.

    @classmethod
    def build(cls, path: Path, *flags: str, filler: int = 3000) -> "Shop":
        """`filler` calls come first, so that any page of the code could be the stack's."""
        calls = "".join(f"call decoy; .skip {n % 7}, 0x90; " for n in range(filler))
        compile_program(path, SOURCE.replace("FILLER", f'void fill(void) {{ asm("{calls}"); }}'),
                        "-O1", "-fno-toplevel-reorder", "-falign-functions=1", *flags)
        symbols = {row[0]: (int(row[2], 16), int(row[3], 16))
                   for row in map(str.split, run("nm", "-P", path).splitlines()) if len(row) == 4}
        returns = []
        for caller, callee in ("refuse", "stop"), ("count", "refuse"), ("main", "count"):
            code = run("objdump", f"--disassemble={caller}", "--no-show-raw-insn", path)
            returns.append(int(re.findall(rf"(\w+):\s+call +\w+ <{callee}>", code)[0], 16) + 5)
        assert returns[0] == symbols["decoy"][0]
        loads = re.findall(r"LOAD +\w+ (\w+) \w+ \w+ (\w+) (R.E)?", run("readelf", "-lW", path))
        start, size = next((int(at, 16), int(size, 16)) for at, size, is_code in loads if is_code)
        image = int(loads[0][0], 16)
        return cls(path, build_id(path), symbols, returns, 0 if image else 0x55D7_29C6_0000, image,
                   (start, -(size // -PAGE) * PAGE))

    @property
    def pc(self) -> int:
        return self.symbols["stop"][0]

    @property
    def linked(self) -> list[int]:
        return [self.pc, *self.returns]

    @property
    def running(self) -> list[int]:
        return [self.bias + at for at in self.linked]

    @property
    def offsets(self) -> list[int]:
        return [at - self.image for at in self.linked]

    @property
    def stepped(self) -> list[int]:
        """As an unwinder gives them that knows an interrupted frame from a call."""
        return [self.running[0], *(at - 1 for at in self.running[1:])]

    def in_symbols(self, form: str) -> list[str]:
        """`form` takes a function, the offset in it and its size."""
        return [form.format(name, at - self.symbols[name][0], self.symbols[name][1])
                for name, at in zip(["stop", "refuse", "count", "main"], self.linked)]


def each(form: str, *columns: list[int] | list[str], first: int = 0) -> list[str]:
    """`form` takes the columns' values, and the number `n`."""
    return [form.format(*values, n=n) for n, values in enumerate(zip(*columns), first)]


def systemd(shop: Shop) -> list[str]:
    return ["Process 41 (shop) of user 0 dumped core.", "", "Stack trace of thread 41:",
            *each("#{n:<2} {:#018x} n/a (shop + {:#x})", shop.running, shop.offsets)]


def systemd_after_handler(shop: Shop) -> list[str]:
    return [f"#8  {LIBC + SIGNAL_RETURN:#018x} n/a (libc.so.6 + {SIGNAL_RETURN:#x})",
            *each("#{n:<2} {:#018x} n/a (shop + {:#x})", shop.running, shop.offsets, first=9)]


def eu_stack_with_ids(shop: Shop) -> list[str]:
    start = shop.bias + shop.image
    return [line for n, (at, stepped) in enumerate(zip(shop.running, shop.stepped)) for line in
            (f"#{n:<2} {at:#018x}", f"    [{shop.build_id}]@{start:#x}+{stepped - start:#x}")]


def jvm(shop: Shop) -> list[str]:
    frames = each("C  [shop+{:#x}]", shop.offsets)
    return ["#  SIGSEGV (0xb) at pc=0x1, pid=7, tid=8", "Native frames: (J=compiled Java code)",
            frames[0], frames[1] + "  decoy+0x0", "j  Shop.open()V+0",
            "v  ~StubRoutines::call_stub", frames[2], frames[3] + "  main+0x9"]


def dmesg(shop: Shop, form: str) -> list[str]:
    start, size = shop.code
    return [form.format(ip=shop.running[0], offset=shop.offsets[0],
                        mapping=f"{shop.bias + start:x}+{size:x}")]


def x86_oops(shop: Shop) -> list[str]:
    pc, *callers = shop.in_symbols("{}+{:#x}/{:#x}")
    return ["BUG: kernel NULL pointer dereference, address: 0000000000000008",
            "CPU: 0 PID: 41 Comm: insmod Not tainted 6.1.0 #1", f"RIP: 0010:{pc}",
            "RSP: 0018:ffffb1 EFLAGS: 00010246", "Call Trace:", " <IRQ>", f" {callers[0]}",
            " ? elsewhere+0x10/0x20", " </IRQ>", " <TASK>", f" {callers[1]}", f" {callers[2]}"]


def glog(shop: Shop) -> list[str]:
    return ["*** SIGSEGV (@0x8) received by PID 41 (TID 0x7f) from PID 8; stack trace: ***",
            *each("    @ {:#18x} (unknown)", [LIBC + 0x9CFE, LIBC + SIGNAL_RETURN, *shop.running]),
            f"    @ {LIBC + 0x27305:#18x} __libc_start_main"]


def envoy(shop: Shop, has_mapping: bool) -> list[str]:
    start, size = shop.bias + shop.code[0], shop.code[1]
    return ["[7][critical][backtrace] [./source/server/backtrace.h:121] " + line for line in [
        "Caught Segmentation fault, suspect faulting address 0x8",
        "Backtrace (use tools/stack_decode.py to get line numbers):",
        *[f"Address mapping: {start:x}-{start + size:x} /opt/shop"] * has_mapping,
        f"#0: __restore_rt [{LIBC + SIGNAL_RETURN:#x}]",
        *each("#{n}: [{:#x}]", shop.running[1:], first=1)]]


def mongodb(shop: Shop, is_listed: bool) -> list[str]:
    base = shop.bias + shop.image
    frames = [{"a": f"{start + at:X}", "b": f"{start:X}", "o": f"{at:X}"}
              for start, at in [(LIBC, SIGNAL_RETURN), *((base, at) for at in shop.offsets)]]
    frames[0]["s"] = "funlockfile"
    modules = [{"b": f"{base:X}", "elfType": 3, "buildId": shop.build_id.upper()},
               {"b": f"{LIBC:X}", "path": "/gone/libc.so.6", "elfType": 3, "buildId": "AB" * 20}]
    listed: list[object] = [{"bt": {"backtrace": frames, "processInfo": {"somap": modules}}}]
    return [json.dumps({"msg": "Frame", "attr": record}, separators=(",", ":"))
            for record in (listed if is_listed else [{"frame": frame} for frame in frames])]


def seastar(shop: Shop) -> list[str]:
    return [f"/gone/libc.so.6+{SIGNAL_RETURN - 1:#x}", *(f"{at - 1:#x}" for at in shop.linked)]


def esp_idf(shop: Shop) -> list[str]:
    return ["Guru Meditation Error: Core  0 panic'ed (StoreProhibited). Exception was unhandled.",
            f"PC      : {shop.pc:#010x}  PS      : 0x00060330  A0      : 0x800d1234", "",
            "Backtrace:" + "".join(f" {at - 3:#010x}:0x3ffb5700" for at in shop.linked)]


@dataclass
class Writer:
    lines: Callable[[Shop], list[str]]
    stack: list[tuple[str, int]]
    style: str
    cause: str | None = None
    is_fixed: bool = False  # Its programs run at their link-time addresses.


TRAP = "traps: shop[41] general protection fault ip:{ip:x} sp:7ffc10 error:0 in shop[{mapping}]"
SEGFAULT = "shop[41]: segfault at 8 ip {ip:016x} sp 00007ffc10 error 6 in shop[%s{mapping}]"

WRITERS = {
    "systemd": Writer(systemd, STACK, "systemd"),
    "systemd-handler": Writer(systemd_after_handler, STACK, "systemd"),
    "systemd-old": Writer(lambda s: each("#{n:<2} {:#018x} n/a (shop)", s.running), STACK,
                          "systemd"),
    "eu-stack": Writer(lambda s: each("#{n:<2} {:#018x}", s.running), STACK, "eu-stack"),
    "eu-stack-m": Writer(lambda s: each("#{n:<2} {:#018x} - /opt/shop", s.running), STACK,
                         "eu-stack"),
    "eu-stack-b": Writer(eu_stack_with_ids, STACK, "eu-stack"),
    "gdb": Writer(lambda s: ["#7  <signal handler called>",
                             *each("#{n:<2} {:#018x} in ?? ()", s.running, first=8)], STACK, "gdb"),
    "gfortran": Writer(lambda s: ["Program received signal SIGSEGV: Segmentation fault", *each(
        "#{n}  {:#x} in ???", [LIBC + SIGNAL_RETURN - 1, *s.stepped])], STACK, "gfortran",
        "SIGSEGV"),
    "gfortran-old": Writer(lambda s: each("#{n}  0x{:X}", [LIBC + SIGNAL_RETURN, *s.running]),
                           STACK, "gfortran"),
    "numbered": Writer(lambda s: each("#{n} {:#x}", s.running[1:]), CALLERS, "gfortran"),
    "valgrind": Writer(lambda s: ["==41== Invalid write of size 4", *each(
        "==41==    {} 0x{:X}: ??? (in /opt/shop)", ["at", "by", "by", "by"],
        [at - s.bias + (0x4000000 if s.bias else 0) for at in s.stepped])], STACK, "valgrind",
        "invalid-write"),
    "jvm": Writer(jvm, STACK, "jvm", "SIGSEGV"),
    "segfault": Writer(lambda s: dmesg(s, SEGFAULT % ""), STACK[:1], "dmesg", "SIGSEGV"),
    "segfault-offset": Writer(lambda s: dmesg(s, SEGFAULT % "{offset:x}," + " likely on CPU 1"),
                              STACK[:1], "dmesg", "SIGSEGV"),
    "trap": Writer(lambda s: dmesg(s, TRAP), STACK[:1], "dmesg", "SIGSEGV"),
    "oops": Writer(x86_oops, STACK, "kernel", "NULL pointer dereference"),
    "oops-old": Writer(lambda s: s.in_symbols(" [<ffffffff81001234>] {}+{:#x}/{:#x}")[1:], CALLERS,
                       "kernel"),
    "oops-arm": Writer(lambda s: s.in_symbols("[<c01>] (f+0x1/0x8) from [<c02>] ({}+{:#x}/{:#x})")
                       [1:], CALLERS, "kernel"),
    "glog": Writer(glog, STACK, "glog", "SIGSEGV"),
    "abseil": Writer(lambda s: ["*** SIGSEGV received at time=1 on cpu 0 ***",
                                f"PC: @ {s.running[0]:#18x}  (unknown)  (unknown)",
                                f"    @ {LIBC + SIGNAL_RETURN:#18x}       1136  (unknown)",
                                *each("    @ {:#18x}         16  (unknown)", s.running[1:])],
                     STACK, "abseil", "SIGSEGV"),
    "envoy": Writer(lambda s: envoy(s, False), CALLERS, "envoy", "SIGSEGV"),
    "envoy-mapping": Writer(lambda s: envoy(s, True), CALLERS, "envoy", "SIGSEGV"),
    "boost": Writer(lambda s: each("{n:2}# 0x{:016X} in /opt/shop", s.running[1:]), CALLERS,
                    "boost"),
    "clickhouse": Writer(lambda s: ["<Fatal> BaseDaemon: Received signal Segmentation fault (11)",
                                    *each("<Fatal> BaseDaemon: {n}. ? @ {:#018x} in /opt/shop",
                                          s.linked, first=2)], STACK, "clickhouse", "SIGSEGV"),
    "clickhouse-exception": Writer(lambda s: each("{n}. ? @ {:#018x}", s.linked[1:]), CALLERS,
                                   "clickhouse"),
    "clickhouse-list": Writer(lambda s: ["<Fatal> BaseDaemon: Stack trace: " + " ".join(each(
        "{:#018x}", [LIBC + SIGNAL_RETURN, *s.running]))], STACK, "addresses"),
    "mongodb": Writer(lambda s: mongodb(s, True), STACK, "mongodb"),
    "mongodb-frames": Writer(lambda s: mongodb(s, False), STACK, "mongodb"),
    "seastar": Writer(lambda s: ["Segmentation fault on shard 0.", "Backtrace:",
                                 *each("  {}", seastar(s))], STACK, "addresses", "SIGSEGV"),
    "seastar-list": Writer(lambda s: ["Reactor stalled for 9 ms on shard 0. Backtrace: "
                                      + " ".join(seastar(s))], STACK, "addresses"),
    "seastar-library": Writer(lambda s: each("  /opt/shop+{:#x}", [at - 1 for at in s.returns]),
                              CALLERS, "addresses"),
    "bare-returns": Writer(lambda s: each("  {:#x}", s.running[1:]), CALLERS, "addresses"),
    "ceph": Writer(lambda s: [" 1: gsignal()", *each(" {n}: {} [{:#x}]", [
        "(()+0x1192)", *s.in_symbols("({}+{:#x})")[2:]], s.running[1:], first=2)],
        CALLERS, "glibc"),
    "ceph-module": Writer(lambda s: each(" {n}: /opt/shop (()+{:#x}) [{:#x}]", s.returns,
                                         s.running[1:], first=1), CALLERS, "glibc"),
    "static-glibc": Writer(lambda s: each("[{:#x}]", s.returns), CALLERS, "glibc", is_fixed=True),
    "esp-idf": Writer(esp_idf, STACK, "esp-idf", "StoreProhibited", True),
    "zephyr-riscv": Writer(lambda s: [
        "E:  mcause: 7, Store/AMO access fault", f"E:    mepc: {s.pc:08x}", "E: call trace:",
        *each("E:      {n:2}: fp: 80001230 ra: {:08x}", s.linked)], STACK, "zephyr", "fault", True),
    "zephyr-arm64": Writer(lambda s: [f"E: ELR_ELn: {s.pc:#018x}", *each(
        "E: backtrace {n:2}: fp: 0x0000000040021230 lr: {:#018x}", s.returns)], STACK, "zephyr",
        "fault", True),
    "zephyr-cortex-m": Writer(lambda s: [
        "<err> os: ***** BUS FAULT *****",
        f"<err> os: Faulting instruction address (r15/pc): {s.pc:#010x}"], STACK[:1], "zephyr",
        "fault", True),
}
