"""Stacks over keep-alive HTTP, sent by wrk to the benchmark's own daemon on loopback."""

import json
import os
import signal
import subprocess
from pathlib import Path
from typing import NamedTuple

from bench.subject import STACK, Subject, rebrand
from bench.table import Cell, Target, duration, scenario, share
from harness.daemon import wait_until
from harness.toolchain import build_id

STACKS = 5000
SECONDS = 2
LONGEST_INDEXING_SECONDS = 60
CONNECTIONS = 16


class Figures(NamedTuple):
    per_second: float
    p99: float


def figures_of(wrk: "subprocess.Popen[str]") -> Figures:
    output = wrk.communicate()[0]
    assert wrk.returncode == 0, output
    requests, microseconds, p99, errors = map(float, output.splitlines()[-1].split())
    assert requests and not errors, output
    return Figures(requests / microseconds * 1e6, p99 / 1e6)


class Load:
    def __init__(self, subject: Subject) -> None:
        self.service = subject.serve(tcp=True)
        self.bodies = subject.scratch / "stacks"
        binary_id = build_id(subject.binary.path)
        addresses = subject.binary.sample(STACK * STACKS)
        # A module that is missing would be a quick 200 too.
        assert self.service.http.lookup(binary_id, addresses[:STACK])["status"] == "ok"
        with self.bodies.open("w") as file:
            for i in range(STACKS):
                module = {"build_id": binary_id, "addresses": list(map(hex, addresses[i::STACKS]))}
                print(json.dumps({"modules": [module]}), file=file)
        # Other addresses load the index's blocks; `restart` is the row for an index on disk.
        self.service.seconds("lookup", "-e", subject.binary.path, "--format", "json",
                             stdin=subject.fresh(2 * STACK * STACKS))
        os.sync()  # Or the kernel would still be writing the upload out.

    def start(self, connections: int, seconds: int = SECONDS,
              health: bool = False) -> "subprocess.Popen[str]":
        address = self.service.http.address
        target = [f"{address}/healthz"] if health else [f"{address}/v1/lookup", str(self.bodies)]
        return subprocess.Popen(["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "-s",
                                 Path(__file__).with_name("stacks.lua"), *target],
                                stdout=subprocess.PIPE, text=True)


def quiet_p99(subject: Subject) -> float:
    return subject.median(lambda: figures_of(subject.shared(Load).start(1)).p99)


@scenario(f"p99 latency of a lookup of {STACK} addresses, on one connection",
          Target("< 1 ms", most=0.001))
def latency(subject: Subject) -> Cell:
    p99 = subject.shared(quiet_p99)
    return Cell(p99, f"**{duration(p99)}**")


@scenario(f"Lookups a second on {CONNECTIONS} connections, relative to `/healthz` requests a "
          "second (higher is better)", Target("≥ 0.25×", least=0.25))
def throughput(subject: Subject) -> Cell:
    load = subject.shared(Load)
    return share(figures_of(load.start(CONNECTIONS)).per_second,
                 figures_of(load.start(CONNECTIONS, health=True)).per_second, "{:,.0f}".format)


def busy_p99(subject: Subject) -> float:
    load, copy = subject.shared(Load), subject.scratch / "rebranded"
    rebrand(max((each.path for each in subject.session.binaries), key=lambda p: p.stat().st_size),
            [copy])
    with load.service.client.spawn("upload", copy) as upload:
        wait_until(lambda: upload.poll() is not None
                   or load.service.http.status()["indexer"]["running"], "the indexer")
        wrk = load.start(1, LONGEST_INDEXING_SECONDS)
        upload.communicate()
    wrk.send_signal(signal.SIGINT)
    p99 = figures_of(wrk).p99
    copy.unlink()
    assert upload.returncode == 0
    return p99


@scenario("p99 latency while the largest of the binaries is being indexed, relative to an idle "
          "daemon", Target("≤ 10×", most=10))
def latency_indexing(subject: Subject) -> Cell:
    quiet = subject.shared(quiet_p99)
    return share(subject.median(lambda: busy_p99(subject)), quiet, duration)
