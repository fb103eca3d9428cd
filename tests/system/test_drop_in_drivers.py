"""Real sanitizer runtimes, perf and pprof get the same frames from us as from their usual tools.
The recipes are run as docs/drop-ins.md gives them."""

import hashlib
import os
import re
import shutil
import struct
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from harness.drop_ins import ADDR2LINE, FOLDER, LLVM_SYMBOLIZER
from harness.profilers import PPROF, build_pprof
from harness.programs import SOURCE, TIMEOUT_SECONDS
from harness.toolchain import compile_program, function_ranges, run

FAULTS = """
    #include <pthread.h>
    #include <stdlib.h>
    int shared;
    template <typename T> inline __attribute__((always_inline)) T add(T *cell, T step) {
        return *cell += step;
    }
    __attribute__((noinline)) int fault(int *cell, int step) { return add(cell, step) > 5; }
    void *race(void *) { fault(&shared, 1); return nullptr; }
    int main(int count, char **) {
    #if __has_feature(thread_sanitizer)
        static int turn;
        pthread_t thread;
        // The thread outlives the race: the runtime may miss one with a thread that is ending.
        pthread_create(&thread, nullptr, [](void *) {
            while (__atomic_load_n(&turn, __ATOMIC_ACQUIRE) != 1) {}
            race(nullptr);
            __atomic_store_n(&turn, 2, __ATOMIC_RELAXED);
            while (__atomic_load_n(&turn, __ATOMIC_RELAXED) != 3) {}
            return (void *)nullptr;
        }, nullptr);
        __atomic_store_n(&turn, 1, __ATOMIC_RELEASE);
        while (__atomic_load_n(&turn, __ATOMIC_RELAXED) != 2) {}
        race(nullptr);
        __atomic_store_n(&turn, 3, __ATOMIC_RELAXED);
        return pthread_join(thread, nullptr);
    #elif __has_feature(address_sanitizer)
        return fault((int *)malloc(4) + count, 1) + 1;
    #else
        shared = 0x7fffffff;
        return fault(&shared, count) + 1;
    #endif
    }
"""
BUSY = """
    static volatile unsigned cell;
    static inline __attribute__((always_inline)) void stir(unsigned i) { cell = cell * 3 + i; }
    __attribute__((noinline)) void spin(void) {
        for (unsigned i = 0; i < 10000000; i++)
            stir(i);
    }
    int main(void) { spin(); return 0; }
"""


def recipe(heading):
    text = (SOURCE / "docs/drop-ins.md").read_text()
    return re.search(rf"## {heading}\n.*?```sh\n(.*?)```", text, re.DOTALL)[1]


def shell(client, script, folder, drop_ins=FOLDER, **env):
    """Without the client's own sanitizer options, which would send reports to files."""
    inherited = {name: value for name, value in client.env.items() if "SAN_OPTIONS" not in name}
    return subprocess.run(["/bin/sh", "-c", script], cwd=folder, capture_output=True, text=True,
                          env=inherited | {"DROP_INS": str(drop_ins), **env},
                          timeout=TIMEOUT_SECONDS)


def frames(report):
    """Those with a line in our source, and the variables that the report names."""
    return (re.findall(r"#\d+ (?:0x\w+ in )?(.* \S*app\.cc:[\d:]+)", report)
            + re.findall(r"global '.*' of size \d+", report))


@pytest.fixture(scope="module", params=["address", "thread", "undefined"])
def faulty(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    # setarch: ThreadSanitizer cannot run under the address randomization of some kernels.
    prefix = "setarch -R " if request.param == "thread" else ""
    (folder / "Makefile").write_text(f"check:\n\t{prefix}./app\n")
    compile_program(folder / "app", FAULTS, "-O1", "-gdwarf-4", f"-fsanitize={request.param}",
                    compiler="clang++-19")
    return folder


@pytest.fixture(scope="module")
def usual_tools():
    return Path(run("llvm-config-19", "--bindir").strip())


def test_a_sanitizer_report_is_that_of_llvm_symbolizer(client, daemon, faulty, usual_tools):
    script = recipe("A sanitizer test suite")
    expected = frames(shell(client, script, faulty, usual_tools).stderr)
    assert expected[0].startswith("int add<int>(int*, int) ") and "fault(int*, int)" in expected[1]
    assert not daemon.status()["indexer"]["runs"]
    report = shell(client, script, faulty).stderr
    assert frames(report) == expected
    assert daemon.status()["indexer"]["runs"] and "llvm-symbolizer:" not in report


def test_a_sanitizer_report_through_addr2line(shared_client, faulty):
    """GNU addr2line itself misreads clang's inlined calls, so LLVM's is the judge."""
    def report(tool):
        script = recipe("A sanitizer test suite").replace("$DROP_INS/llvm-symbolizer", str(tool))
        found = frames(shell(shared_client, script, faulty).stderr)
        return [re.sub(r"(:\d+):\d+$", r"\1", frame) for frame in found if "app.cc" in frame]
    expected = report(run("which", "llvm-symbolizer-19").strip())
    assert len(expected) >= 3 and report(ADDR2LINE) == expected


def test_an_installed_drop_in_works_through_a_link(installed, make_client, tmp_path):
    program = compile_program(tmp_path / "app", BUSY)
    link = tmp_path / "llvm-symbolizer-tracesym"
    link.symlink_to(installed / "libexec/tracesym/symbolizer" / LLVM_SYMBOLIZER.name)
    client = make_client("private", bindir=installed / "bin")
    expected = run("llvm-symbolizer-19", "-e", program, "main")
    assert client.run("-e", program, "main", program=link).stdout == expected


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("busy") / "app", BUSY, "-O1", "-no-pie")


def test_perf_reports_the_same_lines(client, daemon, busy):
    configure, record, report = recipe("perf").splitlines()
    done = shell(client, f"{configure} && {record}", busy.parent)
    assert done.returncode == 0, done.stderr

    def lines(drop_ins):
        done = shell(client, f"{report} --dsos app", busy.parent, drop_ins)
        return [line.split() for line in done.stdout.splitlines() if "app.c:" in line]
    expected = lines("/usr/bin")
    assert any(line[-1] == "app.c:2" for line in expected)
    assert lines(FOLDER) == expected
    assert daemon.status()["indexer"]["runs"]


def write_cpu_profile(path, binary):
    """In gperftools' format: one sample at each byte of code, and then the mappings."""
    words = [0, 3, 0, 10000, 0]
    for function in function_ranges(binary):
        for address in function:
            words += [1, 1, address]
    maps = f"00401000-00402000 r-xp 00001000 00:00 1 {binary}\n"
    path.write_bytes(struct.pack(f"<{len(words) + 3}Q", *words, 0, 1, 0) + maps.encode())


@pytest.fixture(scope="module")
def pprof(tmp_path_factory):
    """It is built once for each version of Go."""
    key = hashlib.sha256((run("go", "version") + PPROF).encode()).hexdigest()[:16]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cached = cache / f"tracesym-pprof/pprof-{key}"
    if cached.exists():
        return cached
    folder = tmp_path_factory.mktemp("pprof")
    build_pprof(folder, "-gcflags=github.com/...=-N -l")
    with suppress(OSError):  # A package's build has no home.
        cached.parent.mkdir(parents=True, exist_ok=True)
        os.replace(shutil.copy(folder / "pprof", f"{cached}.{os.getpid()}"), cached)
    return folder / "pprof"


@pytest.mark.parametrize("tool", ["llvm-symbolizer", "addr2line"])
def test_pprof_reports_the_same_frames(client, daemon, busy, pprof, usual_tools, tmp_path, tool):
    write_cpu_profile(busy.parent / "app.prof", busy)
    script = recipe("pprof")

    def traces(folder):
        # With nothing else on PATH, it must use the one tool that it is given.
        only = tmp_path / f"only-{folder.name}"
        only.mkdir()
        (only / tool).symlink_to(folder / tool)
        (only / "pprof").symlink_to(pprof)
        return shell(client, script, busy.parent, only, PATH=str(only)).stdout
    expected = traces(usual_tools if tool == "llvm-symbolizer" else Path("/usr/bin"))
    assert re.search(r"stir \S*app.c:2 \(inline\)\s+spin \S*app.c:5", expected)
    assert traces(FOLDER) == expected
    assert daemon.status()["indexer"]["runs"]
