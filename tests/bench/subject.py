"""What a scenario works with: one binary, daemons, and the peers."""

import os
import statistics
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Callable, Iterable, NamedTuple, TypeVar, cast

from bench import measure
from bench.corpus import Binary
from harness.client import Client
from harness.daemon import Daemon
from harness.toolchain import build_id

T = TypeVar("T")

BATCH = 100_000
STACK = 30


@dataclass
class Session:
    """The whole run. `cleanup` closes what its subjects share."""

    binaries: list[Binary]
    runs: int
    ftrace: Path | None
    xray_to_optrack: Path | None
    cleanup: ExitStack
    made: dict[object, object] = field(default_factory=dict)


class Cost(NamedTuple):
    seconds: float
    bytes: float


def median_cost(runs: int, measure_once: Callable[[], Cost]) -> Cost:
    costs = measure.repeat(runs, measure_once)
    return Cost(statistics.median(cost.seconds for cost in costs),
                statistics.median(cost.bytes for cost in costs))


class Service:
    """A daemon and a client of it, with nothing stored or remembered. `cleanup` closes them."""

    def __init__(self, cleanup: ExitStack, tcp: bool = False, early: bool = False) -> None:
        flags = ["--listen", "127.0.0.1:0", "--anonymous"] if tcp else []
        self.daemon = cleanup.enter_context(Daemon(*flags))
        self.http = self.daemon.tcp if tcp else self.daemon
        self.client = cleanup.enter_context(Client(self.http.address))
        if not early:
            self.client.env["TRACESYM_EARLY_SIZE"] = "1000G"

    def seconds(self, *arguments: str | Path, stdin: Path | None = None,
                stdout: Path | None = None) -> float:
        """The time of a whole tracesymc process."""
        return measure.seconds([self.client.program, *arguments], stdin, stdout, self.client.env)


class Subject:
    def __init__(self, session: Session, binary: Binary, cleanup: ExitStack) -> None:
        self.session = session
        self.binary = binary
        self.cleanup = cleanup
        self.scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        self._made: dict[object, object] = {}

    def _once(self, made: dict[object, object], make: Callable[["Subject"], T]) -> T:
        if make not in made:
            made[make] = make(self)
        return cast(T, made[make])

    def shared(self, make: Callable[["Subject"], T]) -> T:
        """What `make` gives for this subject, made once for all the rows that need it."""
        return self._once(self._made, make)

    def shared_by_all(self, make: Callable[["Subject"], T]) -> T:
        """The same, once for the whole run."""
        return self._once(self.session.made, make)

    def median(self, measure_once: Callable[[], float]) -> float:
        return measure.median(self.session.runs, measure_once)

    def listing(self, addresses: Iterable[int], suffix: str = "") -> Path:
        """A file with one address a line, until the next call."""
        path = self.scratch / "addresses"
        path.write_text("".join(f"{address:#x}{suffix}\n" for address in addresses))
        return path

    def fresh(self, count: int) -> Path:
        return self.listing(self.binary.sample(count))

    def serve(self, tcp: bool = False) -> Service:
        """A new service that holds the binary and its index."""
        service = Service(self.cleanup, tcp)
        service.client.run("upload", self.binary.path)
        return service

    @cached_property
    def service(self) -> Service:
        return self.serve()

    def lookup_seconds(self, count: int, service: Service | None = None) -> float:
        return (service or self.service).seconds("lookup", "-e", self.binary.path,
                                                 stdin=self.fresh(count))


def rebrand(binary: Path, copies: Iterable[Path]) -> None:
    """Copy a binary, each time under a new build-id, so that no daemon has seen the copies."""
    old, contents = bytes.fromhex(build_id(binary)), binary.read_bytes()
    for copy in copies:
        copy.write_bytes(contents.replace(old, os.urandom(len(old)), 1))
