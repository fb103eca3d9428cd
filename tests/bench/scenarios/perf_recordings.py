"""Recordings of CPython and the JVM with `--call-graph dwarf`, against perf and samply."""

import json
import os
import re
import resource
import shutil
import statistics
import subprocess
import time
import urllib.parse
import urllib.request
from typing import Any, Callable, NamedTuple

from bench import measure, recordings
from bench.recordings import SECONDS, Recorded
from bench.subject import Service, Subject
from bench.table import Cell, Target, duration, scenario, share, size, speedup, times
from harness.perf import perf_environment, stacks_of
from harness.ports import reserved_port
from harness.toolchain import run

PROGRAMS = ("python", "libjvm")


class Timing(NamedTuple):
    seconds: float
    processor_seconds: float


def timed(work: Callable[[], float], server: int | None = None) -> Timing:
    """`work` gives its wall time. The processor's is that of its children, and of the server."""
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        own = usage.ru_utime + usage.ru_stime
        return own + (measure.processor_seconds(server) if server else 0)
    before = used()
    return Timing(work(), used() - before)


def median(subject: Subject, once: Callable[[], Timing]) -> Timing:
    timings = measure.repeat(subject.session.runs, once)
    return Timing(statistics.median(each.seconds for each in timings),
                  statistics.median(each.processor_seconds for each in timings))


def compared(ours: Timing, theirs: Timing) -> Cell:
    cell = speedup(ours.seconds, theirs.seconds)
    return Cell(cell.value, f"{cell.text}; by processor time "
                f"{times(theirs.processor_seconds / ours.processor_seconds)} "
                f"({duration(ours.processor_seconds)}, {duration(theirs.processor_seconds)})")


def recording(subject: Subject) -> Recorded:
    return recordings.record_long(subject.binary, subject.scratch)


def symbolize(service: Service, recorded: Recorded, *flags: str) -> float:
    debug = [] if recorded.debug == recorded.main else [
        "--debug-file-directory", str(recorded.debug.parents[2]), "--debug-file-directory",
        "/usr/lib/debug"]
    return service.seconds("symbolize", *debug, *flags, recorded.data,
                           stdout=recorded.data.with_name("output"))


def prepared_service(subject: Subject) -> Service:
    """It has the binaries' indexes, and has started anew since it made them."""
    service = Service(subject.cleanup)
    service.client.env["PERF_BUILDID_DIR"] = str(subject.scratch / ".debug")
    symbolize(service, subject.shared(recording))
    service.daemon.restart()
    return service


def fold(subject: Subject, recorded: Recorded) -> tuple[Timing, int]:
    """And the peak memory of the daemon with its unwinder."""
    service = subject.shared(prepared_service)
    symbolize(service, recorded)
    service.daemon.restart()

    def once() -> Timing:
        with recorded.data.open("ab") as file:  # So that neither it nor its result is stored.
            file.write(os.urandom(8))
        return timed(lambda: symbolize(service, recorded, "--format", "folded"), service.daemon.pid)
    timing = median(subject, once)
    service.daemon.restart()
    with measure.FamilyPeak(service.daemon.pid) as peak:
        once()
    assert stacks_of(recorded.data.with_name("output").read_text()).total() > 900 * SECONDS
    return timing, peak.bytes


def our_cost(subject: Subject) -> tuple[Timing, int]:
    return fold(subject, subject.shared(recording))


def long_cost(subject: Subject) -> tuple[Timing, int]:
    recorded = recordings.record_long(subject.binary, subject.scratch, 5 * SECONDS // 2, 4 * 999)
    assert recorded.data.stat().st_size > 9 * subject.shared(recording).data.stat().st_size
    cost = fold(subject, recorded)
    recorded.data.unlink()
    return cost


@scenario(f"{SECONDS} s of saved stacks to folded stacks with inlined frames, indexes stored and "
          "upload included: speed against `perf script --no-inline`", Target("≥ 4×", least=4),
          only=PROGRAMS)
def perf_folded(subject: Subject) -> Cell:
    data = subject.shared(recording).data
    command: measure.Command = ["perf", "script", "--no-inline", "-i", data]
    return compared(subject.shared(our_cost)[0], median(subject, lambda: timed(
        lambda: measure.seconds(command, env=perf_environment(subject.scratch)))))


def samply_request(profile: Any) -> bytes:
    """For each distinct address, as the Firefox profiler asks."""
    frames = {(thread["resourceTable"]["lib"][resource], address) for thread in profile["threads"]
              for function, address in zip(thread["frameTable"]["func"],
                                           thread["frameTable"]["address"])
              if (resource := thread["funcTable"]["resource"][function]) >= 0 and address >= 0}
    libraries = [[library["debugName"], library["breakpadId"]] for library in profile["libs"]]
    return json.dumps({"memoryMap": libraries, "stacks": [sorted(frames)]}).encode()


def samply_timing(subject: Subject) -> Timing:
    """Its server's start, and the making of the request, are not timed."""
    recorded, profile = subject.shared(recording), subject.scratch / "samply.json"
    symbols, environment = subject.scratch / "symbols", perf_environment(subject.scratch)
    if not symbols.exists():
        symbols.mkdir()
        (symbols / recorded.main.name).symlink_to(recorded.debug)
    imported = timed(lambda: measure.seconds(
        ["samply", "import", "--save-only", "-o", profile, recorded.data], env=environment))
    request = samply_request(json.loads(profile.read_bytes()))
    with reserved_port() as port, subprocess.Popen(
            ["samply", "load", "--no-open", "--port", str(port), "--symbol-dir", symbols, profile],
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment) as server:
        try:
            assert server.stdout
            url = next(found[1] for line in server.stdout if (found := re.search(
                r"symbolServer=(http://127\.0\.0\.1:\S+)", urllib.parse.unquote(line))))

            def ask() -> float:
                start = time.perf_counter()
                opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                answer = opener.open(f"{url}/symbolicate/v5", request).read()
                elapsed = time.perf_counter() - start
                assert answer.count(b'"line"') > 1000, "samply has found no debug information"
                return elapsed
            named = timed(ask, server.pid)
        finally:
            server.kill()
    return Timing(imported.seconds + named.seconds,
                  imported.processor_seconds + named.processor_seconds)


@scenario("The same: speed against samply's import and its names for all addresses",
          Target("> 1×", least=1), only=PROGRAMS)
def perf_samply(subject: Subject) -> Cell:
    assert shutil.which("samply"), "samply is not on the PATH; conda-forge and crates.io have it"
    return compared(subject.shared(our_cost)[0], median(subject, lambda: samply_timing(subject)))


@scenario("The peak memory of the daemon and its unwinder for that",
          Target("≤ 200 MB", most=200e6), only=PROGRAMS)
def perf_memory(subject: Subject) -> Cell:
    peak = subject.shared(our_cost)[1]
    return Cell(peak, f"**{size(peak)}**")


@scenario("A recording with ten times the samples: processor time against that of the short one",
          Target("≤ 11×", most=11), only=PROGRAMS)
def perf_long(subject: Subject) -> Cell:
    return share(subject.shared(long_cost)[0].processor_seconds,
                 subject.shared(our_cost)[0].processor_seconds, duration)


@scenario("Its peak memory against that of the short one", Target("≤ 1.5×", most=1.5),
          only=PROGRAMS)
def perf_long_memory(subject: Subject) -> Cell:
    return share(subject.shared(long_cost)[1], subject.shared(our_cost)[1], size)


def locations(subject: Subject) -> recordings.Locations:
    recorded = subject.shared(recording)
    symbolize(subject.shared(prepared_service), recorded, "--format", "pprof")
    return recordings.read_locations(recorded.data.with_name("output"))


@scenario("The stacks of `perf script` that equal ours, or that ours extend by frames that follow "
          "calls", Target("≥ 99.5%", least=99.5), only=PROGRAMS)
def perf_stacks(subject: Subject) -> Cell:
    ours = subject.shared(locations)[0]
    theirs = recordings.perf_stacks(subject.shared(recording).data)
    assert ours.total() == theirs.total()
    equal, extended, added = recordings.pair_up(ours, theirs)
    assert all(map(recordings.is_in_call, added))
    percent = 100 * (equal + extended) / theirs.total()
    return Cell(percent, f"**{percent:.2f}%** ({equal:,} and {extended:,} of {theirs.total():,})")


@scenario("The main binary's addresses whose functions and lines, inlined ones too, equal "
          "llvm-symbolizer's, but for PLT stubs and aliases", Target("100%", least=100),
          only=PROGRAMS)
def perf_names(subject: Subject) -> Cell:
    recorded = subject.shared(recording)
    ours = {address: frames for (module, address), frames in subject.shared(locations)[1].items()
            if module == str(recorded.main) and not (frames and frames[0][0].endswith("@plt"))}
    starts = {tuple(row.split()[:3:2]) for row in run("nm", "-P", recorded.debug).splitlines()}
    places = dict[str, set[str]]()
    for symbol in starts:
        places.setdefault(symbol[0], set()).update(symbol[1:])

    def agree(one: tuple[str, int], other: tuple[str, int]) -> bool:
        return one[1] == other[1] and (
            one[0] == other[0] or bool(places.get(one[0], set()) & places.get(other[0], set())))
    equal = sum(len(frames) == len(theirs) and all(map(agree, frames, theirs)) for frames, theirs
                in zip(ours.values(), recordings.llvm_frames(recorded.debug, list(ours))))
    return Cell(100 * equal / len(ours), f"**{100 * equal / len(ours):.2f}%** of {len(ours):,}")
