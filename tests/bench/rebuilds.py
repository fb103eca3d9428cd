"""Read traces of real programs, without build-ids, with the build that ran and with edited ones,
and print a Markdown table of the outcomes. Exits with 1 if a right build is refused."""

import argparse
import bisect
import random
import re
import shutil
import struct
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Iterator

from bench import corpus
from bench.subject import Service
from harness import profilers
from harness.programs import clean_environment
from harness.toolchain import function_ranges, run

EDITS = 12
SHORT_TREES = 10
ARBITRARY_TREES = 400
PROFILES = 10  # Of each kind. Some of these runs last only for a few samples.
MAX_STACKS = 50  # Of each kind.
LUA = """
    local words = {}
    for i = 1, COUNT do words[i] = ("%d:%s"):format(i * 7919 % 1009, tostring(i / 3)) end
    table.sort(words)
    local each = coroutine.wrap(function() for _, w in ipairs(words) do coroutine.yield(w) end end)
    for _ = 1, #words do pcall(error, each():gsub("%d", "x"):upper()) end
    collectgarbage()
"""
XRAY = ("-fxray-instrument", "-fxray-instruction-threshold=1")
HOOKS = "-finstrument-functions"

TREE, SHORT_TREE, ARBITRARY, FIRST_CALLS, ASAN, GLIBC, XRAY_LOG, CPU, HEAP = KINDS = (
    "Call tree of a whole run", "Call tree of 10 addresses", "Call tree of arbitrary addresses",
    "First-call log", "One ASan stack", "One glibc backtrace", "XRay log",
    "gperftools CPU profile", "jemalloc profile")
OUTCOMES = "verified", "unverified", "mismatch"


@dataclass
class Recipe:
    package: str
    compiler: tuple[str, ...]

    def __str__(self) -> str:
        return "".join((self.package, "-", *self.compiler[:3]))

    @property
    def is_xray(self) -> bool:
        return XRAY[0] in self.compiler

    @property
    def is_profiled(self) -> bool:
        return not self.is_xray and HOOKS not in self.compiler

    def sources(self) -> list[Path]:
        tree = corpus.source_tree(self.package)
        if self.package == "zlib":
            return [*sorted(tree.glob("*.c")), tree / "test/minigzip.c"]
        if self.package == "tinyxml2":
            return [tree / "tinyxml2.cpp", tree / "xmltest.cpp"]
        return [path for path in sorted(tree.glob("src/*.c")) if path.name != "luac.c"]

    def arguments(self) -> list[str]:
        if self.package == "zlib":
            return ["-c", *([sys.executable] if self.is_profiled else map(str, self.sources()))]
        if self.package == "tinyxml2":
            return [str(corpus.source_tree(self.package) / "resources/dream.xml")]
        return ["-e", LUA.replace("COUNT", "200" if self.is_xray else "40000")]


RECIPES = [Recipe("lua5.4", ("gcc", "-O2", HOOKS)), Recipe("lua5.4", ("clang-19", "-O0", HOOKS)),
           Recipe("zlib", ("gcc", "-O0", HOOKS)), Recipe("zlib", ("clang-19", "-O2", HOOKS)),
           Recipe("tinyxml2", ("g++", "-O1", HOOKS)),
           Recipe("lua5.4", ("clang-19", "-O1", *XRAY)), Recipe("zlib", ("clang-19", "-O2", *XRAY)),
           Recipe("tinyxml2", ("clang++-19", "-O0", *XRAY)),
           Recipe("lua5.4", ("gcc", "-O2")), Recipe("zlib", ("clang-19", "-O2")),
           Recipe("tinyxml2", ("g++", "-O1"))]


def edited(source: str, rng: random.Random) -> str:
    """With a function or a statement added, a statement deleted, or two functions swapped. The
    result need not build."""
    ends = [found.end() for found in re.finditer(r"^}$", source, re.M)]
    statements = list(re.finditer(r"^ +[\w>.-]+\(.*\);\n", source, re.M))
    if len(ends) < 3 or not statements:
        return "#error too short"
    first = rng.randrange(len(ends) - 2)
    before, middle, end = ends[first:first + 3]
    work = "{ static volatile int n; " + "n = n * 3 + 1; " * rng.randint(1, 6) + "}"
    last_line, statement = source.rfind("\n  ", 0, end), rng.choice(statements)
    return rng.choice([
        f"{source[:end]}\nvoid added(void) {work}{source[end:]}",
        f"{source[:last_line]}\n{work}{source[last_line:]}",
        f"{source[:statement.start()]};\n{source[statement.end():]}",
        source[:before] + source[middle:end] + source[before:middle] + source[end:]])


def build(recipe: Recipe, folder: Path, programs: list[Path], rng: random.Random) -> None:
    """The first of `programs` as it is, and the others with one edit each."""
    sources = recipe.sources()
    (folder / "lua5.4-deb-multiarch.h").write_text('#define DEB_HOST_MULTIARCH ""\n')
    compiler = [*recipe.compiler, "-w", "-DHAVE_UNISTD_H", "-I.", f"-I{sources[0].parent}", "-c"]
    run(*compiler, *sources, cwd=folder)
    linker = [*recipe.compiler]
    if HOOKS in recipe.compiler:
        run("gcc", "-O1", "-c", Path(__file__).with_suffix(".c"), cwd=folder)
        linker = ["g++", "-fsanitize=address", "rebuilds.o"]

    def link(program: Path, replaced: Path | None) -> list[str | Path]:
        objects = ["edited.o" if path == replaced else f"{path.stem}.o" for path in sources]
        return [*linker, *objects, "-lm", "-o", program]

    def builds_with_edit(program: Path) -> bool:
        path = rng.choice([each for each in sources if each.stem != "xmltest"])
        copy = folder / f"edited{path.suffix}"
        copy.write_text(edited(path.read_text(), rng))
        steps: list[list[str | Path]] = [[*compiler, copy], link(program, path)]
        return not any(subprocess.run(step, cwd=folder, capture_output=True).returncode
                       for step in steps)

    run(*link(programs[0], None), cwd=folder)
    for program in programs[1:]:
        while not builds_with_edit(program):
            continue


def record(recipe: Recipe, program: Path, trace: Path) -> None:
    if recipe.is_profiled:
        trace.mkdir()
        for number in range(PROFILES):
            command = [str(program), *recipe.arguments()]
            profilers.record_cpu(trace / f"{number}.prof", *command)
            profilers.record_jemalloc(trace / str(number), *command, settings="prof_accum:true,"
                                      f"lg_prof_sample:{10 + number}")
        return
    options = {"ASAN_OPTIONS": "symbolize=0",
               "XRAY_OPTIONS": "patch_premain=true xray_mode=xray-basic xray_logfile_base=log.",
               "XRAY_BASIC_OPTIONS": "func_duration_threshold_us=0"}
    with trace.open("wb") as stderr:
        subprocess.run(["setarch", "-R", program, *recipe.arguments()], cwd=program.parent,
                       env=clean_environment() | options, stdout=subprocess.DEVNULL, stderr=stderr)
    if recipe.is_xray:
        next(program.parent.glob("log.*")).replace(trace)


@dataclass
class Sample:
    kind: str
    trace: bytes
    locations: list[int]


def xray_samples(trace: Path) -> Iterator[Sample]:
    """Beginnings of a basic log, whose header and records have 32 bytes each."""
    for records in 30, 100, 300, 1000, 3000, 10_000, 30_000:
        with trace.open("rb") as log:
            head = log.read(32 * (1 + records))
        yield Sample(XRAY_LOG, head, list({int.from_bytes(head[at + 4:at + 8], "little")
                                           for at in range(32, len(head), 32)}))
        if len(head) == trace.stat().st_size:
            return


def tree(kind: str, program: Path, addresses: list[int]) -> Sample:
    return Sample(kind, "".join(f"{at:#x} ({program})\n" for at in addresses).encode(), addresses)


def arbitrary_samples(program: Path, rng: random.Random) -> Iterator[Sample]:
    """A tree may hold any address in a function, and chance must not make that a mismatch."""
    functions = function_ranges(program)
    for _ in range(ARBITRARY_TREES):
        share_of_starts = rng.choice([0, 0.2, 0.5, 0.9])
        yield tree(ARBITRARY, program, [
            function.start if rng.random() < share_of_starts else rng.choice(function)
            for function in rng.choices(functions, k=rng.choice([3, 5, 10, 30]))])


def text_samples(text: str, program: Path, rng: random.Random) -> Iterator[Sample]:
    """Of what rebuilds.c has printed."""
    calls = re.findall(r"^call (\w+) (\w+)$", text, re.M)
    assert calls, text
    mappings = re.findall(rf"^\w+-\w+ .* {re.escape(str(program))}\n", text, re.M)
    base = int(mappings[0].partition("-")[0], 16)
    for column in 0, 1:
        addresses = [int(call[column], 16) for call in calls]
        yield Sample(FIRST_CALLS, "".join(
            [*mappings, *(f"1 {n} 1:1 {base + at:#x}\n" for n, at in enumerate(addresses))]
        ).encode(), addresses)
        yield tree(TREE, program, addresses)
        for _ in range(SHORT_TREES):
            yield tree(SHORT_TREE, program, rng.sample(addresses, 10))
    for kind, frame, step in (ASAN, r"\+(0x\w+)\)", 0), (GLIBC, r"\(\+(0x\w+)\)", 1):
        pattern = re.compile(re.escape(str(program)) + frame)
        stacks = [block for block in text.split("\n\n") if pattern.search(block)]
        for block in rng.sample(stacks, min(len(stacks), MAX_STACKS)):
            yield Sample(kind, f"{block}\n".encode(),
                         [int(at, 16) - step for at in pattern.findall(block)])


def profile_samples(folder: Path, program: Path) -> Iterator[Sample]:
    for path in sorted(folder.iterdir()):
        data, kind = path.read_bytes(), CPU if path.suffix == ".prof" else HEAP
        words = ([word for word, in struct.iter_unpack("Q", data[:len(data) // 8 * 8])]
                 if kind == CPU else [int(word, 16) for word in re.findall(rb"0x\w+", data)])
        mappings = re.findall(rb"(\w{12})-(\w+) .* %b\n" % re.escape(bytes(program)), data)
        base, end = int(mappings[0][0], 16), int(mappings[-1][1], 16)
        if locations := [word - base - 1 for word in set(words) if base < word < end]:
            yield Sample(kind, data, locations)


def namer(recipe: Recipe, program: Path) -> Callable[[int], str | None]:
    """What binutils or llvm-xray call a location."""
    if recipe.is_xray:
        listing = run("llvm-xray-19", "extract", "--symbolize", "--no-demangle", program)
        return {int(number): str(name) for number, name in
                re.findall(r"id: (\d+),.*function-name: ([^,]*)", listing)}.get
    rows = [row for line in run("nm", "-nS", program).splitlines()
            if len(row := line.split()) == 4 and row[2] in "tTwW"]
    starts = [int(row[0], 16) for row in rows]

    def name(address: int) -> str | None:
        start, size, _, found = rows[bisect.bisect_right(starts, address) - 1]
        return found if 0 <= address - int(start, 16) < int(size, 16) else None
    return name


def verification(service: Service, sample: Sample, module: str, digest: str) -> str:
    options: dict[str, Any] = {"value": "alloc_space"} if sample.kind == HEAP else {}
    reply = service.http.post("/v1/symbolize", sample.trace, module=f"{module}={digest}", depth=1,
                              **options)
    if reply.status == 422 and reply.json["code"] == "mismatch":
        return "mismatch"
    return str(next(each["verification"] for each in reply.ok().json["modules"]
                    if each["name"] == module))


# By kind of trace, then by whether the build is the right one and by outcome.
Counts = dict[str, Counter[tuple[bool, str]]]


def measure(recipe: Recipe, folder: Path, seed: int, service: Service, counts: Counts) -> None:
    programs = [folder / f"build{number}" for number in range(1 + EDITS)]
    traced, trace = programs[0], folder / "trace"
    if not trace.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        build(recipe, folder, programs, random.Random(f"{seed} {recipe}"))
        record(recipe, traced, trace)
    samples = list(xray_samples(trace) if recipe.is_xray else
                   profile_samples(trace, traced) if recipe.is_profiled else
                   text_samples(trace.read_text(), traced, random.Random(seed)))
    arbitrary = (list(arbitrary_samples(traced, random.Random(seed)))
                 if HOOKS in recipe.compiler else [])
    module, right_name = "program" if recipe.is_xray else str(traced), namer(recipe, traced)
    for program in programs:
        digest, name = service.http.upload(program)["digest"], namer(recipe, program)
        is_right = program == traced
        for number, sample in enumerate(samples + arbitrary if is_right else samples):
            if not is_right and all(name(at) in (None, right_name(at)) for at in sample.locations):
                continue
            outcome = verification(service, sample, module, digest)
            counts[sample.kind][is_right, outcome] += 1
            if outcome == ("mismatch" if is_right else "verified"):
                (folder / f"sample{number}").write_bytes(sample.trace)
                print(f"{outcome}: {program}, sample{number} ({sample.kind})", file=sys.stderr)


def render(counts: Counts) -> str:
    columns = [(is_right, outcome) for is_right in (True, False) for outcome in OUTCOMES]
    rows = [["Trace", *(f"{'Right' if is_right else 'Wrong'}: `{outcome}`"
                        for is_right, outcome in columns)], ["---"] * (1 + len(columns))]
    rows += [[kind, *(f"{counts[kind][column]:,}" for column in columns)] for kind in KINDS]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> int:
    parser = argparse.ArgumentParser(prog="make bench-rebuilds BENCH_FLAGS=", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="of the edits and samples (default: 1)")
    parser.add_argument("--keep", type=Path, metavar="FOLDER",
                        help="for the builds, which a later run reuses, and the misjudged traces")
    arguments = parser.parse_args()
    counts: Counts = defaultdict(Counter)
    with ExitStack() as cleanup:
        folder = arguments.keep or Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        service = Service(cleanup)
        for recipe in RECIPES:
            measure(recipe, folder.resolve() / f"{arguments.seed}-{recipe}", arguments.seed,
                    service, counts)
    print(render(counts))
    return any(each[True, "mismatch"] for each in counts.values())


if __name__ == "__main__":
    sys.exit(main())
