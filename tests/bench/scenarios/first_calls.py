"""Ordering without instrumentation: what the recording costs, and what a cold start gains."""

import os
import random
import statistics
import time
from pathlib import Path
from typing import NamedTuple

from bench import measure
from bench.subject import Service, Subject
from bench.table import Cell, Target, duration, scenario, size, times
from harness.ordering import link
from harness.programs import BUILD, clean_environment
from harness.recording import log_calls, names
from harness.toolchain import compile_program, run

ONCE = "python"  # No binary of the corpus plays a part, so the rows stand in one column.
FUNCTIONS = 200_000
CALLED = 10_000
COLD_STARTS = 15
# With TARGETS it optimizes a function and makes machine code of it. Without, it only reads and
# prints the function, and so links a small part of LLVM.
COMPILER = r"""
#include <llvm-c/Core.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>

static const char source[] = "define i32 @twice(i32 %n) {\n"
        "  %sum = add i32 %n, %n\n"
        "  ret i32 %sum\n"
        "}\n";

int main(void)
{
    LLVMModuleRef module;
    char *error;
    LLVMMemoryBufferRef text =
        LLVMCreateMemoryBufferWithMemoryRange(source, sizeof(source) - 1, "source", 1);
    if (LLVMParseIRInContext(LLVMContextCreate(), text, &module, &error))
        return 1;
#ifdef TARGETS
    LLVMInitializeAllTargetInfos();
    LLVMInitializeAllTargets();
    LLVMInitializeAllTargetMCs();
    LLVMInitializeAllAsmPrinters();
    LLVMTargetRef target;
    const char *triple = "x86_64-linux-gnu";
    if (LLVMGetTargetFromTriple(triple, &target, &error))
        return 1;
    LLVMTargetMachineRef machine =
        LLVMCreateTargetMachine(target, triple, "", "", LLVMCodeGenLevelDefault,
        LLVMRelocDefault, LLVMCodeModelDefault);
    if (LLVMRunPasses(module, "default<O2>", machine, LLVMCreatePassBuilderOptions()) ||
        LLVMTargetMachineEmitToMemoryBuffer(machine, module, LLVMObjectFile, &error, &text))
        return 1;
#endif
    return !LLVMPrintModuleToString(module);
}
"""


@scenario(f"Time added to a start-up that runs {CALLED:,} of {FUNCTIONS:,} functions by recording "
          "it without instrumentation", Target("< 1 s", most=1), only=ONCE)
def record_breakpoints(subject: Subject) -> Cell:
    called = [f"f{number}" for number in random.sample(range(FUNCTIONS), CALLED)]
    program, trace = subject.scratch / "many", subject.scratch / "many.log"
    source = "".join(f".type f{n},@function\nf{n}: ret\n.skip 127,0x90\n.size f{n},128\n"
                     for n in range(FUNCTIONS))
    source += (".globl main\nmain:\n" + "".join(f"call {name}\n" for name in called)
               + 'xor %eax,%eax\nret\n.section .note.GNU-stack,""\n')
    run("gcc", "-xassembler", "-", "-o", program, input=source)
    alone = subject.median(lambda: measure.seconds([program]))
    recorded = subject.median(lambda: measure.seconds(
        [BUILD / "tracesymc", "record", "--kind", "cygprofile", "-o", trace, "--", program]))
    assert [name for name in names(log_calls(trace.read_text())) if name[1].isdigit()] == called
    return Cell(recorded - alone,
                f"**{duration(recorded - alone)}** ({duration(recorded)}, {duration(alone)})")


class Start(NamedTuple):
    bytes: float
    faults: float
    seconds: float


def cold_start(program: Path) -> Start:
    """Only this file leaves the page cache."""
    with program.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    began = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(program, (program,), clean_environment()), 0)
    seconds = time.perf_counter() - began
    assert status == 0, f"{program} failed"
    assert usage.ru_inblock, f"{program} stays in memory; set TMPDIR to a folder on a disk"
    return Start(usage.ru_inblock * 512, usage.ru_majflt, seconds)


def compare(subject: Subject, name: str, *flags: str) -> Cell:
    """Of one object and LLVM's archives, linked before and after the README's recipe."""
    folder = subject.scratch / name
    folder.mkdir()
    main, trace, order = folder / "main.o", folder / "start.log", folder / "order"
    compile_program(main, COMPILER, "-c", "-O2", *flags, *run("llvm-config-19", "--cflags").split())
    libraries = run("llvm-config-19", "--link-static", "--ldflags", "--libs", "all-targets",
                    "passes", "irreader").split()
    libraries += "-lz", "-lzstd", "-no-pie", "-Wl,--gc-sections,--no-warn-symbol-ordering"
    before = link(folder / "before", [main], "lld", None, *libraries, driver="g++")
    client = Service(subject.cleanup).client
    client.run("record", "--kind", "cygprofile", "-o", trace, "--", before)
    client.run("orderfile", "-o", order, trace)
    after = link(folder / "after", [main], "lld", order, *libraries, driver="g++")
    for program in before, after:
        run("strip", program)
    starts = [(cold_start(before), cold_start(after)) for _ in range(COLD_STARTS)]
    old, new = (Start(*[statistics.median(map(float, values)) for values in zip(*each)])
                for each in zip(*starts))
    device = Path(f"/sys/class/bdi/{os.major(folder.stat().st_dev)}:"
                  f"{os.minor(folder.stat().st_dev)}/read_ahead_kb")
    ahead = f"; read-ahead {device.read_text().strip()} KiB" if device.exists() else ""
    return Cell(new.seconds / old.seconds,
                f"**{times(new.seconds / old.seconds)}** ({duration(new.seconds)}, "
                f"{duration(old.seconds)}); read {size(new.bytes)}, {size(old.bytes)} of "
                f"{size(after.stat().st_size)}; major faults {new.faults:.0f}, {old.faults:.0f}"
                + ahead)


@scenario("Cold start of a compiler with all of LLVM's targets after ordering, relative to before",
          only=ONCE)
def cold_start_large(subject: Subject) -> Cell:
    return compare(subject, "large", "-DTARGETS")


@scenario("The same for a program with only LLVM's parser and printer", only=ONCE)
def cold_start_small(subject: Subject) -> Cell:
    return compare(subject, "small")
