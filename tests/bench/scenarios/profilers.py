"""Profiles of CPython by gperftools and jemalloc, and the first of them as pprof converts it."""

import gzip
from functools import partial
from pathlib import Path
from typing import Callable

from bench import measure
from bench.subject import Cost, Service, Subject
from bench.table import Cell, Target, duration, scenario, share, size, speedup
from harness import profilers
from harness.toolchain import search_path

WORK = """
import ast, pathlib
for path in sorted(pathlib.Path(ast.__file__).parent.glob("*.py"))[:%d]:
    compile(ast.unparse(ast.parse(path.read_bytes())), path, "exec")
"""
BY_LINE = "symbolize", "--format", "top", "--lines"


def cpu_profile(subject: Subject) -> Path:
    return profilers.record_cpu(subject.scratch / "cpu.prof", subject.binary.path, "-c", WORK % 200)


def heap_profile(subject: Subject) -> Path:
    return profilers.record_jemalloc(subject.scratch / "heap", "env", "PYTHONMALLOC=malloc",
                                     subject.binary.path, "-c", WORK % 20,
                                     settings="prof_accum:true,lg_prof_sample:16")


def converted_profile(subject: Subject) -> Path:
    path = subject.scratch / "cpu.pb.gz"
    profilers.pprof("-proto", "-output", path, subject.shared(cpu_profile))
    return path


def pprof_program(subject: Subject) -> Path:
    (subject.scratch / "pprof").mkdir()
    return profilers.build_pprof(subject.scratch / "pprof")


def our_seconds(subject: Subject, *arguments: str | Path) -> float:
    """Each time with a daemon that has the binaries' indexes, and not the result."""
    def once() -> float:
        service = Service(subject.cleanup)
        service.seconds("symbolize", "--depth", "1", arguments[-1])
        return service.seconds(*arguments)
    return subject.median(once)


def pprof_seconds(subject: Subject, *arguments: str | Path) -> float:
    command: measure.Command = [subject.shared(pprof_program), *arguments]
    return subject.median(lambda: measure.seconds(command, env={"PATH": search_path(),
                                                                "HOME": str(subject.scratch)}))


@scenario("The top lines of a gperftools CPU profile, indexes stored: speed against pprof with "
          "llvm-symbolizer", Target("> 1×", least=1), only="python")
def gperftools_top(subject: Subject) -> Cell:
    profile = subject.shared(cpu_profile)
    return speedup(our_seconds(subject, *BY_LINE, profile),
                   pprof_seconds(subject, "-top", "-lines", profile))


@scenario("Adding lines to that profile in pprof's format, indexes stored: speed against pprof",
          Target("> 1×", least=1), only="python")
def pprof_symbolize(subject: Subject) -> Cell:
    profile = subject.shared(converted_profile)
    return speedup(our_seconds(subject, "symbolize", "--format", "pprof", profile),
                   pprof_seconds(subject, "-proto", "-output", "/dev/null", profile))


@scenario("The top lines of a jemalloc profile, upload and indexing included: speed against jeprof",
          Target("> 1×", least=1), only="python")
def jemalloc_top(subject: Subject) -> Cell:
    profile = subject.shared(heap_profile)
    ours = subject.median(
        lambda: Service(subject.cleanup).seconds(*BY_LINE, "--value", "alloc_space", profile))
    return speedup(ours, subject.median(lambda: measure.seconds(
        ["jeprof", "--text", "--lines", "--alloc_space", subject.binary.path, profile])))


def repeated_heap(subject: Subject, times: int) -> bytes:
    head, at, rest = subject.shared(heap_profile).read_bytes().partition(b"@")
    stacks, mark, memory_map = rest.partition(b"MAPPED")
    return head + (at + stacks) * times + mark + memory_map


def repeated_pprof(subject: Subject, times: int) -> bytes:
    """pprof writes the samples together, as the field 2 after its sample types."""
    data, at = gzip.decompress(subject.shared(converted_profile).read_bytes()), 0
    starts: dict[int, int] = {}
    while data[at] <= 0x12:
        starts.setdefault(data[at], at)
        is_long = data[at + 1] >= 0x80
        at += 2 + is_long + (data[at + 1] & 0x7f) + (data[at + 2] << 7 if is_long else 0)
    return data + data[starts[0x12]:at] * (times - 1)


def long_costs(repeated: Callable[[Subject, int], bytes], subject: Subject) -> list[Cost]:
    """Of the samples ten times and a hundred times, each after a job that has made the indexes."""
    costs, path = [], subject.scratch / "repeated"
    for times in 10, 100:
        service = Service(subject.cleanup)
        for count in 1, times:
            path.write_bytes(repeated(subject, count))
            seconds = service.seconds("symbolize", "--format", "pprof", path)
        costs.append(Cost(seconds, measure.peak_bytes(service.daemon.pid)))
    return costs


LONG = partial(long_costs, repeated_heap), partial(long_costs, repeated_pprof)


def worse(subject: Subject, figure: Callable[[Cost], float], unit: Callable[[float], str]) -> Cell:
    pairs = [[figure(cost) for cost in subject.shared(costs)] for costs in LONG]
    short, long = max(pairs, key=lambda pair: pair[1] / pair[0])
    return share(long, short, unit)


@scenario("A jemalloc or a pprof profile with 100 times those samples, to pprof: the worse time "
          "against a tenth as many", Target("≤ 12×", most=12), only="python")
def pprof_long_time(subject: Subject) -> Cell:
    return worse(subject, lambda cost: cost.seconds, duration)


@scenario("The daemon's peak memory for those, against a tenth as many samples",
          Target("≤ 1.25×", most=1.25), only="python")
def pprof_long_memory(subject: Subject) -> Cell:
    return worse(subject, lambda cost: cost.bytes, size)
