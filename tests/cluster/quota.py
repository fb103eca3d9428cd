"""A user whose uploads keep racing for the last room in a quota."""

import http.client
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from harness.http import Http
from harness.replicas import trace

SIZE = len(trace(0, 10000))
ROOM, RACERS = 3, 6


@dataclass
class Round:
    """`listed` has the traces that the space then had. A reply may be lost, so it can be more
    than `acknowledged`."""

    acknowledged: set[str]
    refused: int
    listed: set[str]


class QuotaRace:
    """As a context manager it plays rounds. The caller's space must have room for ROOM traces."""

    def __init__(self, server: Http) -> None:
        self.rounds: list[Round] = []
        self._server = server
        self._numbers = itertools.count()
        self._stopping = threading.Event()
        self._pool = ThreadPoolExecutor(RACERS + 1)

    def __enter__(self) -> "QuotaRace":
        self._playing = self._pool.submit(self._play)
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping.set()
        self._playing.result()
        self._pool.shutdown()

    def _upload(self, number: int) -> tuple[int, str]:
        with suppress(OSError, http.client.HTTPException):
            reply = self._server.post("/v1/traces", trace(number, 10000), validate=False)
            return reply.status, reply.json["trace_id"] if reply.status == 200 else ""
        return 0, ""

    def _play(self) -> None:
        while not self._stopping.wait(0.2):
            replies = list(self._pool.map(self._upload, itertools.islice(self._numbers, RACERS)))
            with suppress(OSError, http.client.HTTPException):
                listing = self._server.get("/v1/traces", validate=False)
                if listing.status != 200:
                    continue
                listed = {file["trace_id"] for file in listing.json["traces"]}
                self.rounds.append(Round({file for status, file in replies if status == 200},
                                         sum(status == 507 for status, _ in replies), listed))
                for file in listed:
                    self._server.delete(f"/v1/traces/{file}", validate=False)
