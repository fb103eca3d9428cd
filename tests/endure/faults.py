"""Fails the Nth allocation or write of a request, for N = 1, 2, ..., in a running daemon.

Each request must give the right answer or an error that blames the daemon, and must then succeed
when it is sent again. tests/faults/inject.c does the failing."""

import ctypes
import http.client
import itertools
import mmap
import os
import random
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any, Callable, Iterator

from harness.daemon import Daemon, wait_until
from harness.http import Reply
from harness.programs import BUILD
from harness.store import Fleet, assert_sound, digest_of, stored_files
from harness.toolchain import run

_ALLOCATION, _FULL_DISK, _BROKEN_DISK = 1, 2, 3
_FUNCTIONS = [0, 1, 2]


class _Control(ctypes.Structure):
    """As in inject.c."""

    _fields_ = [(name, ctypes.c_int) for name in ("kind", "first", "last", "calls")]


class _Failed(Exception):
    """The request got an error that blames the daemon."""


def _accept(reply: Reply) -> Reply:
    if reply.status >= 500:
        assert reply.json["detail"] and reply.json["code"] != "damaged_store", reply
        raise _Failed(reply.json["code"])
    return reply.ok()


class _Requests:
    """Each method prepares for a request on a new program, and returns that request."""

    def __init__(self, daemon: Daemon, fleet: Fleet) -> None:
        self._daemon, self._fleet = daemon, fleet

    def _post(self, path: str, body: bytes | None = None, **arguments: Any) -> Reply:
        return _accept(self._daemon.post(path, body, validate=False, **arguments))

    def _store(self, number: int, index: bool) -> None:
        binary = self._fleet.binary(number)
        reply = self._post("/v1/binaries", binary, index=index).json
        assert (reply["digest"], reply["build_id"], reply["keep"], reply["has"], reply["wants"]) \
            == (digest_of(binary), self._fleet.build_id(number), True,
                ["symbols", "lines"], []), reply

    def upload(self, number: int) -> Callable[[], None]:
        return lambda: self._store(number, index=True)

    def lookup(self, number: int) -> Callable[[], None]:
        def request() -> None:
            reply = self._post("/v1/lookup", json=self._fleet.query(number, _FUNCTIONS))
            status = self._fleet.status_of(reply.json, number, _FUNCTIONS)
            if status == "unavailable":
                raise _Failed(status)
            assert status == "ok", reply
        self._store(number, index=False)
        return request

    def symbolize(self, number: int) -> Callable[[], None]:
        def request() -> None:
            reply = self._post("/v1/symbolize", format="text", lines=False, on_missing="fail",
                               parts=[("trace", ("t", self._fleet.trace(number, _FUNCTIONS))),
                                      ("binary", ("app", self._fleet.binary(number)))])
            assert reply.text == self._fleet.symbolized(number, _FUNCTIONS), reply
        return request

    def trace(self, number: int) -> Callable[[], None]:
        def request() -> None:
            trace = self._fleet.trace(number, _FUNCTIONS)
            self._post("/v1/traces", trace)
            reply = _accept(self._daemon.get(f"/v1/traces/{digest_of(trace)}", validate=False))
            assert reply.json["modules"] == [{"name": "app",
                                              "build_id": self._fleet.build_id(number)}], reply
        return request

    def delete(self, number: int) -> Callable[[], None]:
        def request() -> None:
            path = f"/v1/binaries/{self._fleet.build_id(number)}"
            for method in "DELETE", "GET":
                reply = self._daemon.request(method, path, validate=False)
                if reply.status != 404:
                    assert _accept(reply).status == 204, reply
        self._store(number, index=True)
        return request


def _attempt(request: Callable[[], None]) -> str:
    try:
        request()
    except _Failed as failure:
        return f"failed as {failure}"
    except (OSError, http.client.HTTPException):
        return "broken off"
    return "answered"


def _sweep(prepare: Callable[[int], Callable[[], None]], numbers: Iterator[int], control: _Control,
           kind: int, dice: random.Random, samples: int | None) -> Counter[str]:
    def inject(first: int, last: int) -> tuple[str, int]:
        request = prepare(next(numbers))
        control.first, control.last, control.calls, control.kind = first, last, 0, kind
        try:
            outcome = _attempt(request)
            calls, control.kind = control.calls, 0
            again = _attempt(request)
            if again != "answered":  # Work that the failure hit may have outlived its request.
                again = _attempt(request)
            assert again == "answered", again
        except AssertionError as error:
            raise AssertionError(f"{prepare.__name__}, kind {kind}, calls {first} to {last}: "
                                 f"{error}") from error
        finally:
            control.kind = 0
        assert kind != _FULL_DISK or outcome in ("answered", "failed as no_space",
                                                 "failed as unavailable"), (outcome, first)
        return outcome, calls

    calls = min(inject(0, 0)[1] for _ in range(2))
    assert calls, "no call was counted"
    # A failure comes alone, or in a row.
    cases = [(n, last) for n in range(1, calls + 1) for last in (n, n + 50)]
    return Counter(inject(*case)[0] for case in dice.sample(cases, min(samples or len(cases),
                                                                       len(cases))))


def run_faults(fleet: Fleet, samples: int | None, seed: int = 1) -> dict[str, object]:
    """Tries `samples` failures of each kind in each request, or all."""
    run("make", "-C", BUILD, "tracesymd-faulty")
    dice, numbers = random.Random(seed), itertools.count()
    outcomes: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder, open(Path(folder, "control"), "w+b") as file:
        file.truncate(ctypes.sizeof(_Control))
        control = _Control.from_buffer(mmap.mmap(file.fileno(), 0))
        Path(folder, "tracesymd").symlink_to(BUILD / "tracesymd-faulty")
        with Daemon("--quiet", bindir=Path(folder), env={"FAULT_CONTROL": file.name}) as daemon:
            requests = _Requests(daemon, fleet)
            descriptors = len(os.listdir(f"/proc/{daemon.pid}/fd"))
            for prepare in (requests.upload, requests.lookup, requests.symbolize, requests.trace,
                            requests.delete):
                for kind in _ALLOCATION, _FULL_DISK, _BROKEN_DISK:
                    outcomes += _sweep(prepare, numbers, control, kind, dice, samples)
            status = daemon.status()
            wait_until(lambda: not os.listdir(daemon.state / "tmp")
                       and len(stored_files(daemon.state)) == status["binaries"] + status["traces"]
                       and len(os.listdir(f"/proc/{daemon.pid}/fd")) <= descriptors + 16,
                       "files and descriptors to be given back")
            assert_sound(daemon.state)
    assert outcomes["failed as no_space"] and outcomes["failed as no_memory"], outcomes
    return {"failures injected": outcomes.total(), **dict(sorted(outcomes.items()))}
