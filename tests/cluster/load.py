"""Runs of tracesymc whose right answers are known by construction, and what became of them."""

import itertools
import random
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

from harness.client import Client, Result
from harness.shop import split_debug_file
from harness.tiny import build_tiny

WORKERS = 3
PLACEHOLDER = "fn000000"
LONG_TRACE_LINES = 100_000
# So many uploads go to the bucket in parts.
LARGE_UPLOADS, LARGE_SIZE = 3, 17 << 20


@dataclass
class Build:
    """Its one static function has a name of its own, and it has a build-id of its own."""

    path: Path
    name: str
    build_id: str
    address: int


@dataclass
class Run:
    kind: str
    began: float
    ended: float
    result: Result
    expected: str

    @property
    def succeeded(self) -> bool:
        return self.result.status == 0 and self.result.stdout == self.expected

    @property
    def blamed_a_server(self) -> bool:
        """It named no function wrongly, and said why it fell short."""
        names = {word for word in self.result.stdout.split() if word.startswith("fn")}
        return names <= set(self.expected.split()) and any(
            server in self.result.stderr for server in ("object store", "database"))


class Load:
    """As a context manager it keeps making runs, with each of the clients in turn."""

    def __init__(self, clients: list[Client], folder: Path) -> None:
        self.runs: list[Run] = []
        self.acknowledged: list[Build] = []
        self._clients = itertools.cycle(clients)
        self._large_uploads = iter(range(LARGE_UPLOADS))
        self._folder = folder
        self._template = build_tiny(folder / "template", name=PLACEHOLDER)
        self._template_id = bytes.fromhex(self._template.build_id)
        self._numbers = itertools.count(1)
        self._stopping = threading.Event()
        self._errors: list[BaseException] = []
        self._workers = [threading.Thread(target=self._work, args=(random.Random(seed),))
                         for seed in range(WORKERS)]

    def __enter__(self) -> "Load":
        self.runs.append(self.upload(self.build()))
        for worker in self._workers:
            worker.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping.set()
        for worker in self._workers:
            worker.join()
        if self._errors:
            raise self._errors[0]

    def build(self, padding: int = 0) -> Build:
        number = next(self._numbers)
        name, dice = f"fn{number:06}", random.Random(number)
        build_id = dice.randbytes(len(self._template_id))
        path = self._folder / name
        path.write_bytes(self._template.full.read_bytes().replace(self._template_id, build_id)
                         .replace(PLACEHOLDER.encode(), name.encode()) + dice.randbytes(padding))
        return Build(path, name, build_id.hex(), self._template.local)

    def _run(self, kind: str, expected: str, digest: Callable[[str], str],
             *arguments: str | Path, client: Client | None = None) -> Run:
        began = time.monotonic()
        result = (client or next(self._clients)).run(*arguments, status=None)
        result.stdout = digest(result.stdout)
        return Run(kind, began, time.monotonic(), result, expected)

    def upload(self, build: Build) -> Run:
        run = self._run("upload", "True", lambda output: str(build.build_id in output),
                        "upload", build.path)
        if run.result.status == 0:
            self.acknowledged.append(build)
        return run

    def lookup(self, build: Build) -> Run:
        return self._run("lookup", build.name, lambda output: output.partition("\n")[0],
                         "lookup", "--build-id", build.build_id, hex(build.address))

    def symbolize(self, lines: int) -> Run:
        """The trace, the stripped program, its debug file and the job are a request each."""
        build = self.build()
        split_debug_file(build.path, build.path.with_suffix(".debug"))
        return self.symbolize_build(build, lines)

    def symbolize_build(self, build: Build, lines: int = 3, client: Client | None = None) -> Run:
        trace = build.path.with_suffix(".trace")
        trace.write_text(f"{build.address:#x} ({build.path})\n" * lines)

        def count_names(output: str) -> str:
            names = [line.partition(" ")[0] for line in output.splitlines()]
            return " ".join([str(len(names)), *sorted(set(names))])
        return self._run("symbolize", f"{lines} {build.name}", count_names, "symbolize", trace,
                         client=client)

    def _large_build(self) -> Build:
        return self.build(0 if next(self._large_uploads, None) is None else LARGE_SIZE)

    def _work(self, dice: random.Random) -> None:
        steps: list[Callable[[], Run]] = [
            lambda: self.upload(self.build()), lambda: self.upload(self._large_build()),
            lambda: self.lookup(dice.choice(self.acknowledged)),
            lambda: self.symbolize(3), lambda: self.symbolize(LONG_TRACE_LINES)]
        try:
            while not self._stopping.wait(0.05):
                self.runs.append(dice.choices(steps, weights=[16, 1, 24, 12, 2])[0]())
        except BaseException as error:
            self._errors.append(error)
