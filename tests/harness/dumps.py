"""Real cores and minidumps of tests/cases/dumped.c, and gdb's reading of them."""

import json
import resource
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from harness import gdb_cores
from harness.programs import SOURCE, TIMEOUT_SECONDS, clean_environment
from harness.toolchain import run, search_path

PROGRAM = SOURCE / "tests/cases/dumped.c"
AARCH64_ROOT = Path("/usr/aarch64-linux-gnu")
CRASHPAD = Path("/usr/lib/chromium/chrome_crashpad_handler")
# The program spreads it over its memory. It is in its environment and arguments too.
SECRET = b"SECRET!!"
STACK_LIMIT = 192 << 10

# Tail calls leave no frame, though gdb may infer one.
_LIST_STACKS = """
import json
stacks = {}
for thread in gdb.selected_inferior().threads():
    thread.switch()
    frame, rows = gdb.newest_frame(), stacks.setdefault(thread.ptid[1], [])
    while frame:
        place = frame.find_sal()
        if frame.type() != gdb.TAILCALL_FRAME:
            rows.append((frame.pc(), *((frame.name(), place.line) if place.symtab else (None, 0))))
        frame = frame.older()
print("STACKS", json.dumps(stacks))
"""


class Frame(NamedTuple):
    """Only those in the program's own source have a function and a line."""

    pc: int
    function: str | None
    line: int


Stacks = dict[int, list[Frame]]


def stacks_of(reply: Any) -> Stacks:
    """By thread, from the JSON of `symbolize`."""
    def frames_of(entry: Any) -> list[Frame]:
        pc = int(entry["pc"], 16)
        return [Frame(pc, frame["function"], frame["line"]) for frame in entry["frames"]
                if frame.get("file", "").endswith(PROGRAM.name) and frame["line"]
                ] or [Frame(pc, None, 0)]

    return {thread["tid"]: [frame for entry in thread["entries"] for frame in frames_of(entry)]
            for thread in reply["threads"]}


def functions_of(thread: Any) -> list[str]:
    """The program's own in one of those threads, innermost first."""
    return [frame.function for frame in stacks_of({"threads": [thread]})[thread["tid"]]
            if frame.function]


def _find_core(folder: Path, pattern: str) -> Path:
    found = list(folder.glob(pattern))
    assert len(found) == 1, f"no core was written into {folder}"
    return found[0]


def _limited(limit: int, memory: int, stack: int) -> list[str]:
    """Before a command. `memory` is the bits of coredump_filter."""
    return ["prlimit", f"--core={limit}", f"--stack={stack}", "sh", "-c",
            f'echo {memory} >/proc/self/coredump_filter; exec "$@"', "sh"]


def _run_in(folder: Path, *command: str | Path) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(command, cwd=folder, capture_output=True, timeout=TIMEOUT_SECONDS,
                          env=clean_environment() | {"PASSWORD": SECRET.decode()})


def crash(folder: Path, *command: str | Path, limit: int = resource.RLIM_INFINITY,
          memory: int = 0x33, stack: int = STACK_LIMIT) -> Path:
    """The kernel's core, or one like it."""
    folder.mkdir()
    if not gdb_cores.is_needed():
        done = _run_in(folder, *_limited(limit, memory, stack), *command)
        assert done.returncode < 0, done
        return _find_core(folder, "core*")
    # Crashpad's handler can trace the process only once gdb has let go.
    done = _run_in(folder, *gdb_cores.wrapper(folder, at_first=CRASHPAD in command),
                   *_limited(0, memory, stack), *command)
    assert (folder / "core").exists(), done
    gdb_cores.lay_out_as_kernel(folder / "core", limit)
    return folder / "core"


@dataclass
class Dumped:
    """A build of the program. Each dump is made once, in a folder beside it."""

    path: Path
    is_aarch64: bool = False
    # With newer ones, gdb 13 never gets past qemu's signal frames.
    processor: str = "cortex-a57"

    @staticmethod
    def build(path: Path, *flags: str, is_aarch64: bool = False) -> "Dumped":
        compiler = "clang --target=aarch64-linux-gnu -fuse-ld=lld" if is_aarch64 else "gcc"
        run(*compiler.split(), "-g", "-O2", "-Wl,--build-id", *flags, PROGRAM, "-o", path,
            env={"PATH": search_path()})
        return Dumped(path, is_aarch64)

    def _folder(self, *words: object) -> Path:
        return self.path.with_name("-".join(map(str, (self.path.name, *words))))

    def core(self, way: str, **options: int) -> Path:
        folder = self._folder(way, *options.values())
        if self.is_aarch64 and not folder.exists():
            # The kernel dumps the emulator too, though none of its memory.
            folder.mkdir()
            _run_in(folder, *_limited(resource.RLIM_INFINITY, 0, 8 << 20), "qemu-aarch64", "-cpu",
                    self.processor, "-L", AARCH64_ROOT, self.path, way)
        elif not folder.exists():
            crash(folder, self.path, f"{way} {SECRET.decode()}", **options)
        return _find_core(folder, "qemu_*" if self.is_aarch64 else "core*")

    def gdb_core(self, way: str) -> Path:
        core = self._folder(way, "gdb")
        if not core.exists():
            run("gdb", "-nx", "-batch", "-readnever", "-ex", "run", "-ex", f"gcore {core}",
                "--args", self.path, f"{way} {SECRET.decode()}", env={"PASSWORD": SECRET.decode()})
        return core

    def minidump(self, way: str) -> tuple[Path, Path]:
        """Crashpad's, and the kernel's core of the same fault."""
        folder = self._folder(way, "crashpad")
        if not folder.exists():
            crash(folder, self.path, f"{way} {SECRET.decode()}", CRASHPAD, folder)
        (dump,) = folder.glob("pending/*.dmp")
        return dump, _find_core(folder, "core*")

    def gdb_stacks(self, core: Path) -> Stacks:
        script = self.path.with_name("stacks.py")
        script.write_text(_LIST_STACKS)
        settings = ["debug-file-directory", "backtrace past-main on", "debuginfod enabled off",
                    *([f"sysroot {AARCH64_ROOT}"] if self.is_aarch64 else [])]
        printed = run("timeout", "-sKILL", "15",
                      "gdb-multiarch" if self.is_aarch64 else "gdb", "-nx", "-batch",
                      *(f"-iex=set {setting}" for setting in settings), "-x", script, self.path,
                      core)
        return {int(tid): [Frame(*row) for row in rows]
                for tid, rows in json.loads(printed.partition("STACKS")[2]).items()}
