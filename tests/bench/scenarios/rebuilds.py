"""Traces of real programs without build-ids, read with the build that ran and with edited ones."""

import bisect
import random
import re
import shutil
import subprocess
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterator

from bench import corpus
from bench.subject import Service, Subject
from bench.table import Cell, Target, scenario
from harness.programs import clean_environment
from harness.toolchain import run

EDITS = 12
MAX_STACKS = 100
LUA = """
    local words = {}
    for i = 1, COUNT do words[i] = ("%d:%s"):format(i * 7919 % 1009, tostring(i / 3)) end
    table.sort(words)
    local each = coroutine.wrap(function() for _, w in ipairs(words) do coroutine.yield(w) end end)
    for _ = 1, #words do pcall(error, each():gsub("%d", "x"):upper()) end
    collectgarbage()
"""
XRAY = ("-fxray-instrument", "-fxray-instruction-threshold=1")
HOOKS = ("-finstrument-functions",)


@dataclass
class Recipe:
    package: str
    compiler: tuple[str, ...]

    def sources(self) -> list[Path]:
        tree = corpus.source_tree(self.package)
        if self.package == "zlib":
            return [*sorted(tree.glob("*.c")), tree / "test/minigzip.c"]
        return [path for path in sorted(tree.glob("src/*.c")) if path.name != "luac.c"]

    def arguments(self) -> list[str]:
        if self.package == "zlib":
            return ["-c", *map(str, self.sources())]
        return ["-e", LUA.replace("COUNT", "200" if self.is_xray else "40000")]

    @property
    def is_xray(self) -> bool:
        return XRAY[0] in self.compiler


RECIPES = [Recipe("lua5.4", ("gcc", "-O2", *HOOKS)), Recipe("zlib", ("gcc", "-O0", *HOOKS)),
           Recipe("zlib", ("clang-19", "-O2", *HOOKS)),
           Recipe("lua5.4", ("clang-19", "-O1", *XRAY)), Recipe("zlib", ("clang-19", "-O2", *XRAY))]


def edited(source: str, rng: random.Random) -> str | None:
    """With a new function after one of the file's, or a new statement at the end of one."""
    ends = [found.start() for found in re.finditer(r"^}$", source, re.M)]
    if not ends:
        return None
    end = rng.choice(ends)
    work = "{ static volatile int n; " + "n = n * 3 + 1; " * rng.randint(1, 6) + "}"
    if rng.random() < 0.5:
        return f"{source[:end + 1]}\nvoid added(void) {work}{source[end + 1:]}"
    last_line = source.rfind("\n  ", 0, end)
    return f"{source[:last_line]}\n{work}{source[last_line:]}"


def builds(recipe: Recipe, folder: Path, rng: random.Random) -> Iterator[Path]:
    """The program as it is, and then with one edit each."""
    sources = recipe.sources()
    (folder / "lua5.4-deb-multiarch.h").write_text('#define DEB_HOST_MULTIARCH ""\n')
    compiler = [*recipe.compiler, "-w", "-DHAVE_UNISTD_H", "-I.", f"-I{sources[0].parent}", "-c"]
    run(*compiler, *sources, cwd=folder)
    linker = [*recipe.compiler]
    if not recipe.is_xray:
        run("gcc", "-O1", "-c", Path(__file__).with_suffix(".c"), cwd=folder)
        linker = ["gcc", "-fsanitize=address", "rebuilds.o"]

    def link(name: str, replaced: Path | None) -> Path:
        objects = ["edited.o" if path == replaced else f"{path.stem}.o" for path in sources]
        run(*linker, *objects, "-lm", "-o", name, cwd=folder)
        return folder / name

    yield link("app", None)
    count = 0
    while count < EDITS:
        path = rng.choice(sources)
        (folder / "edited.c").write_text(edited(path.read_text(), rng) or "#error")
        if not subprocess.run([*compiler, "edited.c"], cwd=folder, capture_output=True).returncode:
            count += 1
            yield link(f"rebuilt{count}", path)


@dataclass
class Sample:
    kind: str
    trace: bytes
    locations: list[int]


def record(recipe: Recipe, program: Path, rng: random.Random) -> Iterator[Sample]:
    options = {"ASAN_OPTIONS": "symbolize=0",
               "XRAY_OPTIONS": "patch_premain=true xray_mode=xray-basic xray_logfile_base=log.",
               "XRAY_BASIC_OPTIONS": "func_duration_threshold_us=0"}
    text = subprocess.run(["setarch", "-R", program, *recipe.arguments()], cwd=program.parent,
                          env=clean_environment() | options, stdout=subprocess.DEVNULL,
                          stderr=subprocess.PIPE, text=True).stderr
    if recipe.is_xray:
        log = next(program.parent.glob("log.*")).read_bytes()
        for records in 100, 300, 1000, 10_000, 100_000:
            head = log[:32 * (1 + records)]
            yield Sample("xray", head, list({int.from_bytes(head[at + 4:at + 8], "little")
                                             for at in range(32, len(head), 32)}))
        return
    calls = re.findall(r"^call (\w+) (\w+)$", text, re.M)
    assert calls, text
    for column in 0, 1:
        addresses = [int(call[column], 16) for call in calls]
        for kind, part in [("trees", addresses),
                           *(("short", rng.sample(addresses, 10)) for _ in range(10))]:
            yield Sample(kind, "".join(f"{at:#x} ({program})\n" for at in part).encode(), part)
    frame = re.escape(str(program)) + r"\(?\+(0x\w+)\)"
    stacks = [block for block in text.split("\n\n") if re.search(frame, block)]
    for block in rng.sample(stacks, min(len(stacks), MAX_STACKS)):
        yield Sample("stacks", f"{block}\n".encode(),
                     [int(at, 16) - ("[0x" in block) for at in re.findall(frame, block)])


def namer(recipe: Recipe, program: Path) -> Callable[[int], str | None]:
    """What binutils or llvm-xray call a location."""
    if recipe.is_xray:
        listing = run("llvm-xray-19", "extract", "--symbolize", program)
        return {int(number): str(name) for number, name in
                re.findall(r"id: (\d+),.*function-name: ([^,]*)", listing)}.get
    rows = [row for line in run("nm", "-nS", program).splitlines()
            if len(row := line.split()) == 4 and row[2] in "tT"]
    starts = [int(row[0], 16) for row in rows]

    def name(address: int) -> str | None:
        start, size, _, found = rows[bisect.bisect_right(starts, address) - 1]
        return found if 0 <= address - int(start, 16) < int(size, 16) else None
    return name


def verification(service: Service, sample: Sample, module: str, digest: str) -> str:
    reply = service.http.post("/v1/symbolize", sample.trace, module=f"{module}={digest}", depth=1)
    if reply.status == 422 and reply.json["code"] == "mismatch":
        return "mismatch"
    return str(next(each["verification"] for each in reply.ok().json["modules"]
                    if each["name"] == module))


def outcomes(subject: Subject) -> dict[str, Counter[str]]:
    """Under "right" for the build that ran; by kind of trace for the rebuilds that would give it a
    wrong name."""
    rng, service = random.Random(1), Service(subject.cleanup)
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for recipe in RECIPES:
        folder = subject.scratch / "rebuilds"
        folder.mkdir()
        programs = builds(recipe, folder, rng)
        traced = next(programs)
        samples, right_name = list(record(recipe, traced, rng)), namer(recipe, traced)
        module = "program" if recipe.is_xray else str(traced)
        for program in traced, *programs:
            digest, name = service.http.upload(program)["digest"], namer(recipe, program)
            for sample in samples:
                if program == traced or any(name(at) not in (None, right_name(at))
                                            for at in sample.locations):
                    counts["right" if program == traced else sample.kind][
                        verification(service, sample, module, digest)] += 1
        shutil.rmtree(folder)
    return counts


def cell(subject: Subject, kind: str, error: str) -> Cell:
    counts = subject.shared_by_all(outcomes)[kind]
    return Cell(counts[error] / counts.total(), f"of {counts.total():,}: " + ", ".join(
        ("**{:,} {}**" if each == error else "{:,} {}").format(counts[each], each)
        for each in ("mismatch", "unverified", "verified")))


RARELY = Target("≤ 1% verified", most=0.01)


@scenario("traces of Lua and zlib, with the build that ran", Target("no mismatch", most=0),
          only="python")
def verify_right(subject: Subject) -> Cell:
    return cell(subject, "right", "mismatch")


@scenario("all first calls of a run, with a rebuild", RARELY, only="python")
def verify_trees(subject: Subject) -> Cell:
    return cell(subject, "trees", "verified")


@scenario("ten of those calls, with a rebuild", RARELY, only="python")
def verify_short_trees(subject: Subject) -> Cell:
    return cell(subject, "short", "verified")


@scenario("one stack of glibc's or ASan's, with a rebuild", RARELY, only="python")
def verify_stacks(subject: Subject) -> Cell:
    return cell(subject, "stacks", "verified")


@scenario("100 to 100,000 XRay records, with a rebuild", RARELY, only="python")
def verify_xray(subject: Subject) -> Cell:
    return cell(subject, "xray", "verified")
