"""Real profiles by gperftools, jemalloc and Go, of programs whose shares are known by construction.
The real pprof judges what is written in its format."""

import atexit
import re
import shutil
import tempfile
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness.toolchain import compile_program, run

# It spends its processor time 3 to 1, however busy the machine is. The comments mark lines.
MILL = """\
#include <stdlib.h>
#include <time.h>
#define KEEP __attribute__((noipa))
volatile long sink;
void *volatile block;
static inline __attribute__((always_inline)) void turn(void)
{ for (int i = 0; i < 400000; i++) sink += i; } /* 7 */
KEEP void grind(long us) { for (long end = clock() + us; clock() < end;) turn(); } /* 8 */
/* EDIT */
KEEP void wheat(long us) { grind(3 * us); sink++; }
KEEP void rye(long us) { grind(us); sink++; }
KEEP void sacks(void) { for (int i = 0; i < 48; i++) block = malloc(1 << 20); } /* 12 */
KEEP void grains(void) { for (int i = 0; i < 100000; i++) block = malloc(160); }
KEEP void chaff(void) { for (int i = 0; i < 20; i++) free(block = malloc(1 << 20)); }
int main(int count, char **words)
{
    if (count > 1) { wheat(atol(words[1])); rye(atol(words[1])); }
    else { sacks(); grains(); chaff(); }
    return 0;
}
"""
LIVE_BYTES = {"sacks": 48 << 20, "grains": 16_000_000}
ALL_BYTES = LIVE_BYTES | {"chaff": 20 << 20}
ALL_OBJECTS = {"sacks": 48, "grains": 100_000, "chaff": 20}
QUARTER_MICROSECONDS = 200_000

# Go names its own code, and leaves what cgo's traceback gives it as addresses.
GO_MILL = """\
package main

/*
#define _GNU_SOURCE
#include <stdint.h>
#include <time.h>
#include <ucontext.h>
volatile long sink;
__attribute__((noipa)) void grind(long us) {
    for (long end = clock() + us; clock() < end;) for (int i = 0; i < 400000; i++) sink += i;
}
struct request { uintptr_t context, signal, *buffer, size; };
void trace(struct request *request) {
    ucontext_t *signal = (ucontext_t *)request->signal;
#ifdef __x86_64__
    request->buffer[0] = signal ? signal->uc_mcontext.gregs[REG_RIP] : 0;
#else
    request->buffer[0] = signal ? signal->uc_mcontext.pc : 0;
#endif
    request->buffer[1] = 0;
}
*/
import "C"
import ("context"; "os"; "runtime"; "runtime/debug"; "runtime/pprof"; "unsafe")

var kept [][]byte

//go:noinline
func sacks() { for i := range kept { kept[i] = make([]byte, 1<<20) } }
func wheat(context.Context) { C.grind(600000) }
func rye(context.Context) { C.grind(200000) }

func main() {
    debug.SetGCPercent(-1) // A collection allocates too, in the name of whoever starts it.
    runtime.MemProfileRate = 1
    kept = make([][]byte, 48)
    sacks()
    runtime.GC()
    heap, _ := os.Create("heap.pb.gz")
    pprof.WriteHeapProfile(heap)
    runtime.MemProfileRate = 0
    runtime.SetCgoTraceback(0, unsafe.Pointer(C.trace), nil, nil)
    cpu, _ := os.Create("cpu.pb.gz")
    pprof.StartCPUProfile(cpu)
    pprof.Do(context.Background(), pprof.Labels("crop", "wheat"), wheat)
    pprof.Do(context.Background(), pprof.Labels("crop", "rye"), rye)
    pprof.StopCPUProfile()
}
"""
PPROF = """
    package main
    import "github.com/google/pprof/driver"
    func main() {
        if err := driver.PProf(&driver.Options{}); err != nil { panic(err) }
    }
"""


@cache
def folder() -> Path:
    made = Path(tempfile.mkdtemp(prefix="tracesym-mill-"))
    atexit.register(shutil.rmtree, made)
    return made


@cache
def mill() -> Path:
    """No test may change it, nor the profiles below."""
    return compile_program(folder() / "mill", MILL, "-O1")


def record_cpu(output: Path, *command: str | Path) -> Path:
    run(*command, env={"LD_PRELOAD": "libprofiler.so.0", "CPUPROFILE": str(output),
                       "CPUPROFILE_FREQUENCY": "1000"})
    return output


def record_heap(prefix: Path, *command: str | Path) -> Path:
    run(*command, env={"LD_PRELOAD": "libtcmalloc.so.4", "HEAPPROFILE": str(prefix)})
    return max(prefix.parent.glob(f"{prefix.name}.*.heap"))


def record_jemalloc(prefix: Path, *command: str | Path, settings: str = "prof_accum:true",
                    preload: str = "libjemalloc.so.2") -> Path:
    """A sample is taken every 4 KiB."""
    run(*command, env={"LD_PRELOAD": preload, "MALLOC_CONF":
                       f"prof:true,prof_final:true,lg_prof_sample:12,prof_prefix:{prefix},"
                       + settings})
    (output,) = prefix.parent.glob(f"{prefix.name}.*.f.heap")
    return output


@cache
def cpu_profile() -> Path:
    return record_cpu(folder() / "cpu.prof", mill(), str(QUARTER_MICROSECONDS))


@cache
def heap_profile() -> Path:
    return record_heap(folder() / "tcmalloc", mill())


@cache
def jemalloc_profile() -> Path:
    return record_jemalloc(folder() / "jemalloc", mill())


@cache
def go_profiles() -> Path:
    """A folder with cpu.pb.gz, heap.pb.gz and `unstripped`. The program that ran is gone."""
    home = folder() / "go"
    home.mkdir()
    (home / "mill.go").write_text(GO_MILL)
    run("go", "build", "-ldflags=-extldflags=-Wl,--build-id", "-o", "unstripped", "mill.go",
        cwd=home, env={"GOCACHE": str(home / "cache"), "GOFLAGS": "", "CGO_ENABLED": "1"})
    run("strip", "-o", "mill", "unstripped", cwd=home)
    run("./mill", cwd=home)
    (home / "mill").unlink()
    return home


def pprof(*arguments: str | Path) -> str:
    """Go comes with a pprof that is built. Its own symbolizer stays out, so all names are ours."""
    return run("go", "tool", "pprof", "-symbolize=none", *arguments,
               env={"HOME": str(folder()), "PPROF_BINARY_PATH": str(folder() / "none")})


def build_pprof(home: Path, *flags: str) -> Path:
    """Go carries pprof's sources. `go tool pprof` swaps their symbolizer for a reader of its own,
    so the stand-alone command is built from them."""
    shutil.copytree(Path(run("go", "env", "GOROOT").strip()) / "src/cmd/vendor/github.com",
                    home / "src/github.com")
    (home / "pprof.go").write_text(PPROF)
    run("go", "build", *flags, "-ldflags=-w", "pprof.go", cwd=home,
        env={"GO111MODULE": "off", "GOPATH": str(home), "GOCACHE": str(home / "cache")})
    return home / "pprof"


@dataclass
class Sample:
    values: dict[str, int]
    labels: str
    frames: list[str]
    """Innermost first, as `FUNCTION FILE:LINE`. A location without lines is empty."""


@dataclass
class Profile:
    """What `pprof -raw` prints."""

    types: list[str]
    samples: list[Sample]
    mappings: list[str]

    def total(self, value: str) -> int:
        return sum(sample.values[value] for sample in self.samples)

    def stacks(self, value: str) -> Counter[str]:
        sums: Counter[str] = Counter()
        for sample in self.samples:
            names = [frame.rpartition(" ")[0] or "??" for frame in reversed(sample.frames)]
            sums[";".join(names)] += sample.values[value]
        return +sums


def read_pprof(path: Path) -> Profile:
    text = pprof("-raw", path).partition("Samples:\n")[2]
    samples, locations, mappings = re.split(r"(?m)^(?:Locations|Mappings)\n", text)
    types, _, samples = samples.partition("\n")
    frames = {number: re.findall(r"(?m)^ *(.* [^\s:]*:\d+)(?::\d+)? s=", lines) or [""]
              for number, lines in re.findall(
                  r"(?m)^ *(\d+): 0x\w+ (?:M=\d+ )?(.*\n(?: {8}.*\n)*)", locations)}
    names = [each.partition("/")[0] for each in types.split()]
    return Profile(types.split(), [
        Sample(dict(zip(names, map(int, values.split()))), " ".join(labels.split()),
               [frame for number in numbers.split() for frame in frames[number]])
        for values, numbers, labels in re.findall(r"(?m)^([ \d-]+):([ \d]*)\n((?: +[a-z].*\n)*)",
                                                  samples)], mappings.splitlines())


def folded(text: str) -> Counter[str]:
    return Counter({line.rpartition(" ")[0]: int(line.rpartition(" ")[2])
                    for line in text.splitlines()})


def under(stacks: Counter[str], function: str) -> int:
    """The weight of the stacks that `function` is in."""
    return sum(weight for stack, weight in stacks.items() if function in stack.split(";"))
