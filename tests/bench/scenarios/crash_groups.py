"""Logs of five bugs from two builds, each from a run of its own. The peer only names their frames,
with one llvm-symbolizer for all, and groups nothing."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from bench import measure
from bench.subject import Service, Subject
from bench.table import Cell, Target, duration, scenario, share
from harness.bugs import MEMORY_BUGS, build_releases, crash

LOGS = 1000


def write_logs(subject: Subject) -> Path:
    programs = build_releases(subject.scratch, "-fsanitize=address", compiler="clang-19")
    folder, bugs = subject.scratch / "logs", list(MEMORY_BUGS)
    folder.mkdir()

    def write(number: int) -> None:
        bug = bugs[number % len(bugs)]
        (folder / f"{bug}-{number}").write_text(crash(programs[number % 2], bug))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, range(LOGS)))
    return folder


def group(subject: Subject, folder: Path, logs: int) -> float:
    """With a daemon that has nothing."""
    result = subject.scratch / "groups.json"
    with ExitStack() as cleanup:
        seconds = Service(cleanup).seconds("crashes", "--format", "json", folder, stdout=result)
    groups = json.loads(result.read_text())["groups"]
    found = sorted((*{Path(name).name.split("-")[0] for name in each["examples"]}, each["count"],
                    each["builds"]) for each in groups)
    assert found == [(bug, logs // len(MEMORY_BUGS), 2) for bug in sorted(MEMORY_BUGS)], found
    return seconds


@scenario(f"Grouping {LOGS:,} ASan logs of five bugs from two builds, upload and indexing "
          "included: groups found (our time, and llvm-symbolizer's for the names alone)",
          Target("5", least=5, most=5), only="python")
def crash_groups(subject: Subject) -> Cell:
    folder = subject.shared(write_logs)
    ours = subject.median(lambda: group(subject, folder, LOGS))
    questions = subject.scratch / "questions"
    questions.write_text("".join(
        f"{path} {address}\n" for log in folder.iterdir()
        for path, address in re.findall(r"#\d+ \w+ +\((.*?)\+(\w+)\)", log.read_text())))
    theirs = subject.median(lambda: measure.seconds(["llvm-symbolizer-19"], questions))
    groups = len(json.loads((subject.scratch / "groups.json").read_text())["groups"])
    return Cell(groups, f"**{groups}** ({duration(ours)}, {duration(theirs)})")


@scenario("The same with ten times as many logs: time relative to `crash-groups`",
          Target("≤ 12×", most=12), only="python")
def crash_groups_tenfold(subject: Subject) -> Cell:
    folder, larger = subject.shared(write_logs), subject.scratch / "larger"
    larger.mkdir()
    for log in folder.iterdir():
        for copy in range(10):
            (larger / f"{log.name}-{copy}").write_text(f"run {copy}\n{log.read_text()}")
    return share(group(subject, larger, 10 * LOGS), group(subject, folder, LOGS), duration)
