"""A program whose functions burn known amounts of processor time, as perf records it."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from harness.toolchain import run

PERIOD = 500_000
FILLERS = 40

_BURN = """#define _GNU_SOURCE
#include <time.h>
static inline __attribute__((always_inline)) void burn(long ms) {
  struct timespec start, now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
  do {
    for (volatile int i = 0; i < 200000; i++) {}
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  } while ((now.tv_sec - start.tv_sec) * 1000000000 + now.tv_nsec - start.tv_nsec < ms * 1000000);
}
#define KEPT __attribute__((noipa))
"""
LOOP_LINE = 7

_MAIN = """#include "burn.h"
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
void sift(void);
KEPT void warm_up(void) { burn(20); }
%s
KEPT static void stir(void) { burn(20); }
KEPT void grind(void) { burn(GRIND); }
%s
KEPT void *carry(void *none) { burn(30); return none; }
KEPT void sweep(void) { burn(20); }
KEPT void bakery(void) { grind(); stir(); }
int main(void) {
  pthread_t thread;
  warm_up();
  if (!fork()) { prctl(PR_SET_NAME, "sweeper"); sweep(); _exit(0); }
  pthread_create(&thread, 0, carry, 0);
  pthread_setname_np(thread, "carrier");
  pthread_join(thread, 0);
  wait(0);
  bakery();
  sift();
}
"""
_SIFT = """#include "burn.h"
KEPT static void stir(void) { burn(40); }
KEPT void sift(void) { stir(); }
"""


class Sample(NamedTuple):
    comm: str
    pid: int
    tid: int
    time: int
    frames: list[tuple[str, int, str]]
    """The function, the offset in it and the module; innermost first."""


@dataclass
class Bakery:
    program: Path
    objects: list[Path]
    data: Path

    @cached_property
    def samples(self) -> list[Sample]:
        """As perf itself reads them."""
        text = run("perf", "script", "-i", self.data, "--no-inline", "--ns", "-F",
                   "comm,pid,tid,time,ip,sym,symoff,dso", env={"HOME": str(self.data.parent)})
        found = []
        for block in text.strip().split("\n\n"):
            head = re.match(r"\s*(\S+) +(\d+)/(\d+) +(\d+)\.(\d{9}):", block)
            assert head, block
            frames = re.findall(r"^\s+\w+ (\S+?)(?:\+0x(\w+))? \((.*)\)$", block, re.M)
            found.append(Sample(head[1], int(head[2]), int(head[3]), int(head[4] + head[5]),
                                [(name, int(at or "0", 16), path) for name, at, path in frames]))
        return found


def record_bakery(folder: Path, grind_ms: int = 60) -> Bakery:
    """Builds and records it. Cold functions lie between the hot ones."""
    fillers = [f'KEPT void cold_{n}(void) {{ __asm__(".fill 500, 1, 0x90"); }}'
               for n in range(FILLERS)]
    (folder / "burn.h").write_text(_BURN)
    (folder / "main.c").write_text(_MAIN % (" ".join(fillers[::2]), " ".join(fillers[1::2])))
    (folder / "sift.c").write_text(_SIFT)
    run("gcc", "-g", "-O1", "-fno-omit-frame-pointer", "-ffunction-sections",
        f"-DGRIND={grind_ms}", "-c", "main.c", "sift.c", cwd=folder)
    bakery = Bakery(folder / "bakery", [folder / "main.o", folder / "sift.o"], folder / "perf.data")
    run("gcc", "-pthread", "-Wl,--build-id,--emit-relocs", *bakery.objects, "-o", bakery.program)
    run("perf", "record", "-q", "-N", "--no-bpf-event", "-e", "cpu-clock:u", "-c", str(PERIOD),
        "-g", "-o", bakery.data, bakery.program, env={"HOME": str(folder)})
    return bakery
