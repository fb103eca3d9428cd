"""Mixed load on a daemon whose memory and cache hold a fraction of the binaries."""

import os
import re
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from endure.caller import Caller, Plan
from harness.daemon import Daemon, wait_until
from harness.http import Http
from harness.store import Fleet, assert_sound, disk_use

MIB = 1 << 20
_TOKENS = 4
_SAMPLES = 120
# What a daemon at rest may have open beyond what it had before the load: a pool of 8 connections to
# each database, and the traces that it has checked last.
_POOLED = Counter({"database": 16, "stored file": 4})


@dataclass
class Sizes:
    seconds: float = 600
    connections: int = 200
    binaries: int = 1000
    memory_limit: int = 2 * MIB
    cache_limit: int = 8 * MIB


@dataclass
class _Sample:
    memory: int
    descriptors: int
    disk: int


def _say(stage: str) -> None:
    """Indexers are nice, so on a busy machine a stage can take minutes."""
    print(time.strftime("%T"), stage, file=sys.stderr, flush=True)


def _sample(daemon: Daemon) -> _Sample:
    (memory,) = re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{daemon.pid}/status").read_text())
    return _Sample(int(memory) << 10, len(os.listdir(f"/proc/{daemon.pid}/fd")),
                   disk_use(daemon.state))


def descriptors_in_use(daemon: Daemon) -> Counter[str]:
    """By kind. Closing a database's descriptor would drop the process's locks on it, so SQLite
    keeps those of closed connections for the next ones. An open connection shows by its log."""
    def kind(target: str) -> str:
        if target.endswith(".db-wal"):
            return "database"
        if target.startswith((f"{daemon.state}/files/", f"{daemon.state}/tmp/")):
            return "stored file"
        return target.partition(":")[0]

    return Counter(kind(target) for target in daemon.open_files() if not target.endswith(".db"))


def leaked_descriptors(daemon: Daemon, before: Counter[str]) -> Counter[str]:
    return descriptors_in_use(daemon) - before - _POOLED


def judge_flat(what: str, values: list[int], slack: int) -> tuple[float, float]:
    """The first quarter is for warming up. The median of the last may lie above that of the second
    by a tenth and `slack`."""
    quarter = len(values) // 4
    early, late = (statistics.median(part)
                   for part in (values[quarter:2 * quarter], values[-quarter:]))
    assert late <= 1.1 * early + slack, f"{what} grew from {early} to {late}: {values}"
    return early, late


def _drive(daemon: Daemon, spaces: list[Http], plan: Plan,
           sizes: Sizes) -> tuple[Counter[str], list[_Sample]]:
    stop = threading.Event()

    def call(number: int) -> Counter[str]:
        space = number % len(spaces)
        try:
            with closing(Caller(spaces[space], space, plan, number)) as caller:
                while not stop.is_set():
                    if not caller.act():
                        stop.wait(1)
                return caller.counts
        finally:
            stop.set()

    samples: list[_Sample] = []
    with ThreadPoolExecutor(sizes.connections) as pool:
        callers = [pool.submit(call, number) for number in range(sizes.connections)]
        try:
            end = time.monotonic() + sizes.seconds
            while ((time.monotonic() < end or len(samples) < 8)
                   and not stop.wait(max(sizes.seconds / _SAMPLES, 0.1))):
                samples.append(_sample(daemon))
        finally:
            stop.set()
    return sum((caller.result() for caller in callers), Counter()), samples


def _await_rest(daemon: Daemon, spaces: list[Http], idle: Counter[str], sizes: Sizes) -> _Sample:
    """Without callers, the daemon keeps only its pools and its limits."""
    data = sum(space.status()["data_bytes"] for space in spaces)
    with suppress(AssertionError):
        wait_until(lambda: not leaked_descriptors(daemon, idle), "the descriptors to be closed")
    leaked = leaked_descriptors(daemon, idle)
    assert not leaked, f"descriptors stay open: {dict(leaked)}"
    wait_until(lambda: disk_use(daemon.state) <= 1.25 * (data + sizes.cache_limit) + 2 * MIB,
               "the disk to be given back")
    return _sample(daemon)


def run_load(fleet: Fleet, sizes: Sizes, judges_growth: bool = True) -> dict[str, object]:
    secrets = [f"secret-{number}-of-the-endurance-run" for number in range(_TOKENS)]
    share = max(sizes.binaries // 4 // (_TOKENS + 1), 1)
    plan = Plan(fleet, [range(n * share, (n + 1) * share) for n in range(_TOKENS + 1)],
                range((_TOKENS + 1) * share, sizes.binaries))
    with tempfile.NamedTemporaryFile("w") as tokens:
        tokens.writelines(f"t{n} user {secret}\n" for n, secret in enumerate(secrets))
        tokens.flush()
        with Daemon("--listen", "127.0.0.1:0", "--token-file", tokens.name, "--quiet",
                    "--memory-limit", str(sizes.memory_limit),
                    "--cache-limit", str(sizes.cache_limit)) as daemon:
            spaces = [daemon, *(daemon.tcp.bearing(secret) for secret in secrets)]
            _say(f"uploading {sum(map(len, plan.kept))} binaries as data")
            for space, numbers in zip(spaces, plan.kept):
                for number in numbers:
                    space.post("/v1/binaries", fleet.binary(number), validate=False).ok()
            idle = descriptors_in_use(daemon)
            _say(f"calling for {sizes.seconds} s from {sizes.connections} connections")
            counts, samples = _drive(daemon, spaces, plan, sizes)
            _say("waiting for the daemon to come to rest")
            rest = _await_rest(daemon, spaces, idle, sizes)
            descriptors = [sum(kinds.values()) for kinds in (idle, descriptors_in_use(daemon))]
            assert_sound(daemon.state)
            runs = daemon.status()["indexer"]["runs"]

    refused = sum(count for name, count in counts.items() if name.startswith("refused"))
    assert refused < counts["requests"] / 10, f"too much was refused: {counts}"
    figures: dict[str, object] = {
        "seconds": sizes.seconds, "connections": sizes.connections, "binaries": sizes.binaries,
        "their size, MiB": round(sizes.binaries * len(fleet.binary(0)) / MIB, 1),
        **dict(sorted(counts.items())), "refused in all": refused, "runs of the indexer": runs,
        "disk, MiB: peak, at rest": [round(max(sample.disk for sample in samples) / MIB, 1),
                                     round(rest.disk / MIB, 1)],
        "descriptors at rest: before, after": descriptors}
    if judges_growth:
        memory = judge_flat("memory", [sample.memory for sample in samples], 4 * MIB)
        figures["memory, MiB: second quarter, last"] = [round(size / MIB, 1) for size in memory]
        figures["descriptors: second quarter, last"] = list(
            judge_flat("descriptors", [sample.descriptors for sample in samples], 32))
    return figures
