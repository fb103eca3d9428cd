"""The JVM's core against eu-stack, and a minidump against Breakpad's own tools."""

import json
import re
import shutil
import statistics
from pathlib import Path
from typing import Any, NamedTuple

from bench import corpus, measure
from bench.subject import Service, Subject
from bench.table import Cell, Target, scenario, speedup
from harness.access import secret, token_flags
from harness.client import Client
from harness.daemon import Daemon
from harness.dumps import PROGRAM, Dumped, crash
from harness.relay import Relay
from harness.toolchain import run

COMPARED_FRAMES = 1000
HOG = """class Hog { public static void main(String[] arguments) {
    var kept = new java.util.ArrayList<String>();
    for (int i = 0;; i++) kept.add(("secret " + i).repeat(1000)); } }"""


class JvmCore(NamedTuple):
    path: Path
    debug_folder: Path


def jvm_core(subject: Subject) -> JvmCore:
    (subject.scratch / "Hog.java").write_text(HOG)
    core = crash(subject.scratch / "jvm",
                 corpus.largest_file("openjdk-17-jre-headless", "bin/java"),
                 "-Xmx200m", "-XX:+CrashOnOutOfMemoryError", subject.scratch / "Hog.java",
                 stack=8 << 20)
    return JvmCore(core, subject.binary.path.parents[2])


def eu_stack(core: JvmCore, stdout: Path | None = None) -> float:
    # It exits with 1 if any stack ends early, as those in generated code may.
    return measure.seconds(["sh", "-c", '"$@" || [ $? = 1 ]', "sh", "eu-stack", "-i", "-s",
                            f"--debuginfo-path={core.debug_folder}:/usr/lib/debug", "--core",
                            core.path], stdout=stdout)


def check_against_eu_stack(subject: Subject, service: Service, core: JvmCore) -> None:
    eu_stack(core, subject.scratch / "eu-stack")
    theirs = (subject.scratch / "eu-stack").read_text()
    reply = service.client.run("symbolize", "--format", "json", "--debug-file-directory",
                               core.debug_folder, core.path).json
    ours = {thread["tid"]: [int(entry["pc"], 16) for entry in thread["entries"]
                            for _ in entry["frames"] or [None]] for thread in reply["threads"]}
    assert ours == {int(tid): [int(pc, 16) for pc in re.findall(r"^#\d+ +(\w+)", frames, re.M)]
                    for tid, frames in re.findall(r"^TID (\d+):\n((?:[# ].*\n)*)", theirs, re.M)}
    assert all(len(re.findall(r"share/\w+/\w+\.cpp", text)) > 50
               for text in (theirs, json.dumps(reply)))


@scenario("Printing all stacks of the JVM's core with inlined frames and lines, its binaries "
          "indexed: speed against `eu-stack -i -s`", Target("≥ 20×", least=20), only="libjvm")
def core_stacks(subject: Subject) -> Cell:
    core, service = subject.shared(jvm_core), subject.service
    check_against_eu_stack(subject, service, core)
    # A new option for each run keeps the stored result out of it.
    times = [service.seconds("symbolize", "--debug-file-directory", core.debug_folder,
                             f"--depth={1000 + number}", core.path)
             for number in range(3 * subject.session.runs)]
    return speedup(statistics.median(times), subject.median(lambda: eu_stack(core)))


@scenario("Bytes that the client sends for that core, beside the core's size",
          Target("< 5 MB", most=5e6), only="libjvm")
def core_bytes(subject: Subject) -> Cell:
    core = subject.shared(jvm_core)
    command = "symbolize", "--debug-file-directory", core.debug_folder, core.path
    with (Daemon(*token_flags(subject.scratch)) as daemon, Relay(daemon.socket) as relay,
          Client(f"http://127.0.0.1:{relay.port}") as client):
        client.env["TRACESYM_TOKEN"] = secret("alice")
        client.run(*command)
        relay.messages.clear()
        client.run(*command)
        sent = sum(map(len, relay.messages))
    return Cell(sent, f"**{sent / 1e3:,.0f} kB** ({core.path.stat().st_size / 1e6:,.0f} MB)")


def breakpad_tools() -> Path:
    """Debian has none. Electron publishes a build of them."""
    found = shutil.which("minidump_stackwalk")
    return Path(found).parent if found else corpus.npm_package("minidump@0.26.0") / "bin/linux-x64"


Place = tuple[int, str, int]


def our_places(entry: Any) -> Place:
    """As the stackwalker has it: the function that holds the code, and the innermost line."""
    frames = entry["frames"]
    is_own = frames and frames[0].get("file", "").endswith(PROGRAM.name) and frames[0]["line"]
    return (int(entry["pc"], 16), frames[-1]["function"] if is_own else "",
            frames[0]["line"] if is_own else 0)


def their_places(thread: str) -> list[Place]:
    """It goes one step past the outermost frame, to an address in no module."""
    rows = re.findall(r"^ *\d+  (0x)?(?:\S+!(\S+) \[dumped.c : (\d+))?(?s:.*?)rip = (\w+)", thread,
                      re.M)
    return [(int(pc, 16), function, int(line or 0))
            for _, function, line, pc in (rows[:-1] if rows[-1][0] else rows)]


@scenario("Printing all stacks of Crashpad's minidump of a small program, its binaries prepared: "
          "speed against `minidump_stackwalk`, whose stacks must be the same", only="python")
def minidump_stacks(subject: Subject) -> Cell:
    tools, symbols = breakpad_tools(), subject.scratch / "symbols"
    app = Dumped.build(subject.scratch / "dumped")
    for binary in app.path, Path(run("gcc", "-print-file-name=libc.so.6").strip()):
        text = run(tools / "dump_syms", "-d", binary)
        *_, identity, name = text.partition("\n")[0].split()
        (symbols / name / identity).mkdir(parents=True)
        (symbols / name / identity / f"{name}.sym").write_text(text)
    for way in "overflow", "thread", "fault":
        dump = app.minidump(way)[0]
        reply = subject.service.client.run("symbolize", "--format", "json", dump).json
        threads = run(tools / "minidump_stackwalk", dump, symbols).split("\nThread ")[1:]
        for ours, theirs in zip(reply["threads"], threads, strict=True):
            assert [*map(our_places, ours["entries"][:COMPARED_FRAMES])] == their_places(
                theirs)[:COMPARED_FRAMES], (way, ours, theirs)
    return speedup(subject.median(lambda: subject.service.seconds("symbolize", dump)),
                   subject.median(lambda: measure.seconds([tools / "minidump_stackwalk", dump,
                                                           symbols])))
