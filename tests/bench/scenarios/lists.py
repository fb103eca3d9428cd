"""Lists and searches in a catalog of 200,000 binaries, against one of 2,000."""

import hashlib
import os
import sqlite3
import statistics
import sys
import time
from contextlib import ExitStack, closing
from typing import Any, Callable

from bench import measure
from bench.subject import Subject
from bench.table import Cell, Target, duration, scenario, share
from harness.daemon import Daemon
from harness.replicas import Farm

SMALL, LARGE = 2000, 200_000
FILES_A_BUILD = 100
SIZES = 16
REQUESTS = 31
START = 1_700_000_000
STEADY = Target("≤ 2×", most=2)


def identity(number: int) -> str:
    return hashlib.sha256(b"%d" % number).hexdigest()


def build_id(number: int) -> str:
    return identity(-number)[:40]


def name(number: int) -> str:
    """A tenth of the names occur once, and the others in every build."""
    return f"test_{identity(number)[:8]}" if number % 10 == 0 else f"lib{number % 100}.so"


def size(number: int) -> int:
    return 4096 + number % SIZES


def statements(count: int) -> list[str]:
    """Rows as `upload --label build=N --label branch=B` makes them, which would take hours."""
    sql = []
    for build in range(count // FILES_A_BUILD):
        labels = f"branch=b{build % 5}", f"build={build}"
        description = f'"labels":{{"branch":"b{build % 5}","build":"{build}"}},"owner":"token:ci"'
        at = (START + build * 60) * 10**6
        summary = '{%s,"uploaded_at":%d,"exempt":false}' % (description, at // 10**6)
        rows = ", ".join(
            f"('shared', 'binary', 'sha256-{identity(n)}', '{name(n)}', {size(n)}, TRUE, "
            f"'{build_id(n)}', '{{\"kind\":\"program\",\"build_id\":\"{build_id(n)}\"}}', "
            f"0, 1, 1, 1, 1, 'token:ci', {at + n}, 1, '{summary}')"
            for n in range(build * FILES_A_BUILD, (build + 1) * FILES_A_BUILD))
        sql += [
            "INSERT INTO files (space, type, digest, name, size, keep, build_id, facts, "
            "facts_version, since, stored_at, used_at, kept_at, owner, uploaded_at, build_count, "
            f"builds) VALUES {rows}",
            "INSERT INTO builds (space, owner, labels, trace, description, is_exempt, uploaded_at) "
            f"VALUES ('shared', 'token:ci', '{labels[0]}\n{labels[1]}', '', '{description}', "
            f"FALSE, {at})",
            *(f"INSERT INTO labels (space, label, build) VALUES ('shared', '{label}', {build + 1})"
              for label in labels),
            f"INSERT INTO uploads SELECT id, {build + 1}, size, uploaded_at, kept_at FROM files "
            f"WHERE id > {build * FILES_A_BUILD}"]
    return sql


def wait_for_rest(daemon: Daemon) -> None:
    """After its start, a daemon looks whether all files are there."""
    used = -1.0
    while (now := measure.processor_seconds(daemon.pid)) - used > 0.01:
        used = now
        time.sleep(2)


def single_daemon(cleanup: ExitStack, count: int) -> Daemon:
    daemon = cleanup.enter_context(Daemon())
    daemon.stop()
    with closing(sqlite3.connect(daemon.state / "catalog.db")) as catalog, catalog:
        catalog.execute("PRAGMA cache_size = -500000")
        for sql in statements(count):
            catalog.execute(sql)
    # The daemon takes a file for lost unless it is there and has its size.
    paths = [daemon.state / "files" / f"sha256-{identity(number)}" for number in range(count)]
    for number, path in enumerate(paths):
        if number < SIZES:
            path.write_bytes(bytes(size(number)))
        else:
            os.link(paths[number % SIZES], path)
    daemon.start()
    wait_for_rest(daemon)
    return daemon


def replica(cleanup: ExitStack, count: int) -> Daemon:
    farm = Farm(cleanup)
    daemon = farm.replica()
    daemon.status()
    daemon.stop()
    sql = statements(count)
    for first in range(0, len(sql), 100):
        farm.database.execute(";\n".join(sql[first:first + 100]) + "; DELETE FROM changes; "
                              "VACUUM spaces" + ("; ANALYZE" if first == 100 else ""))
    farm.database.execute("VACUUM ANALYZE")
    daemon.start()
    return daemon


def searches(count: int) -> dict[str, tuple[str, dict[str, Any], int]]:
    """Each has its route, its options, and the rows that it must give."""
    newest = {"sort": "time"}
    middle = count // 2
    return {
        "newest": ("binaries", newest, 100),
        "by name": ("binaries", {"sort": "name"}, 100),
        "by size": ("binaries", {"sort": "size"}, 100),
        "a middle page": ("binaries", {"after": "sha256-8"}, 100),
        "an old build": ("binaries", newest | {"label": "build=3"}, 100),
        "a branch": ("binaries", newest | {"label": "branch=b2"}, 100),
        "two labels": ("binaries", newest | {"label": ["branch=b3", "build=3"]}, 100),
        "no such label": ("binaries", newest | {"label": "build=none"}, 0),
        "a rare name": ("binaries", newest | {"name": name(middle)[5:]}, 1),
        "a common name": ("binaries", newest | {"name": "lib1"}, 100),
        "no such name": ("binaries", newest | {"name": "nowhere"}, 0),
        "a build-id": ("binaries", newest | {"id": build_id(middle)[:12]}, 1),
        "a span of time": ("binaries", {"sort": "name", "since": START + 60, "until": START + 61},
                           100),
        "builds": ("builds", {"limit": 20}, 20),
        "one build": ("builds", {"label": "build=3"}, 1),
    }


def compare(start: Callable[[ExitStack, int], Daemon]) -> Cell:
    seconds: dict[str, dict[int, list[float]]] = {search: {SMALL: [], LARGE: []}
                                                  for search in searches(SMALL)}
    with ExitStack() as cleanup:
        daemons = {count: start(cleanup, count) for count in (SMALL, LARGE)}
        for _ in range(REQUESTS):
            for count, daemon in daemons.items():
                for search, (listed, options, rows) in searches(count).items():
                    began = time.perf_counter()
                    reply = daemon.get(f"/v1/{listed}", validate=False, **options)
                    seconds[search][count].append(time.perf_counter() - began)
                    assert len(reply.ok().json[listed]) == rows, search
    cells = {search: share(statistics.median(times[LARGE]), statistics.median(times[SMALL]),
                           duration) for search, times in seconds.items()}
    for search, cell in cells.items():
        print(f"  {search}: {cell.text}", file=sys.stderr)
    worst = max(cells, key=lambda search: cells[search].value or 0)
    return Cell(cells[worst].value, f"{cells[worst].text}, {worst}")


WORK = (f"The worst of {len(searches(SMALL))} lists and searches among {LARGE:,} binaries, "
        f"relative to {SMALL:,}")


@scenario(WORK, STEADY, only="python")
def lists(subject: Subject) -> Cell:
    return compare(single_daemon)


@scenario("The same on a replica", STEADY, only="python")
def replica_lists(subject: Subject) -> Cell:
    return compare(replica)
