"""One connection's share of the mixed load. Every answer is known by construction."""

import http.client
import itertools
import random
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Callable, Iterable, Mapping

from harness.http import Http, Reply
from harness.store import Fleet


class Refused(Exception):
    """The daemon said on purpose that it is too busy."""


class _Persistent(Http):
    """Sends all its requests on one connection, for as long as the daemon keeps that open."""

    def __init__(self, server: Http, counts: Counter[str]) -> None:
        super().__init__(server.address)
        self.credentials = server.credentials
        self.connection = server.connect()
        self._counts = counts

    def _exchange(self, method: str, path: str, body: bytes | Iterable[bytes] | None,
                  headers: Mapping[str, str]) -> Reply:
        try:
            self.connection.request(method, path, body, headers)
        except (BrokenPipeError, ConnectionResetError):
            pass  # Refused from the headers alone; the refusal is still there to read.
        response = self.connection.getresponse()
        reply = Reply(response.status, response.headers, response.read())
        self._counts["requests"] += 1
        if reply.status in (429, 503):
            assert reply.json["code"] != "no_memory" and reply.headers["Retry-After"], reply
            raise Refused(reply.json["code"])
        assert reply.status < 500, reply
        return reply


@dataclass
class Plan:
    """The numbers of programs: `kept` has those that each space holds as data, `passing` those that
    anyone sends as cache, and `fresh` gives one that nobody has used."""

    fleet: Fleet
    kept: list[range]
    passing: range
    fresh: "itertools.count[int]" = field(default_factory=lambda: itertools.count(1 << 24))


class Caller:
    def __init__(self, server: Http, space: int, plan: Plan, seed: int) -> None:
        self.counts: Counter[str] = Counter()
        self._server = _Persistent(server, self.counts)
        self._space, self._plan, self._fleet = space, plan, plan.fleet
        self._dice = random.Random(seed)
        self._undeleted: list[str] = []

    def close(self) -> None:
        self._server.connection.close()

    def act(self) -> bool:
        """Do one thing, and say whether the daemon had time for it."""
        actions: dict[Callable[[], None], int] = {
            self._look_up_data: 50, self._look_up_many: 3, self._look_up_in_cache: 8,
            self._symbolize_with_binary: 8, self._symbolize_stored_trace: 8, self._come_and_go: 4,
            self._ask_for_foreign: 8, self._send_junk: 4, self._break_off: 2, self._browse: 5}
        (action,) = self._dice.choices(list(actions), list(actions.values()))
        try:
            while self._undeleted:
                assert self._server.delete(self._undeleted[-1]).status in (204, 404)
                self._undeleted.pop()
            action()
        except Refused as refusal:
            self.counts[f"refused as {refusal}"] += 1
            return False
        return True

    def _post(self, path: str, body: bytes | None = None, **arguments: Any) -> Reply:
        return self._server.post(path, body, validate=False, **arguments)

    def _functions(self, count: int) -> list[int]:
        return self._dice.choices(range(len(self._fleet.addresses)), k=count)

    def _own(self) -> int:
        return self._dice.choice(self._plan.kept[self._space])

    def _look_up(self, number: int, count: int = 10) -> str:
        functions = self._functions(count)
        reply = self._post("/v1/lookup", json=self._fleet.query(number, functions)).ok()
        status = self._fleet.status_of(reply.json, number, functions)
        if status in ("pending", "unavailable"):
            assert "try again" in reply.json["modules"][0]["detail"], reply
            raise Refused(status)
        self.counts["addresses checked"] += count
        return status

    def _symbolize(self, number: int, functions: list[int], **arguments: Any) -> None:
        reply = self._post("/v1/symbolize", format="text", lines=False, on_missing="fail",
                           **arguments)
        assert reply.ok().text == self._fleet.symbolized(number, functions), reply
        self.counts["addresses checked"] += len(functions)

    def _look_up_data(self) -> None:
        assert self._look_up(self._own()) == "ok"

    def _look_up_many(self) -> None:
        assert self._look_up(self._own(), 2000) == "ok"

    def _look_up_in_cache(self) -> None:
        number = self._dice.choice(self._plan.passing)
        if self._look_up(number) == "ok":
            return
        self._post("/v1/binaries", self._fleet.binary(number), keep=False).ok()
        status = self._look_up(number)
        assert status in ("ok", "missing"), status
        self.counts["evicted before the next request"] += status == "missing"

    def _symbolize_with_binary(self) -> None:
        number, functions = self._dice.choice(self._plan.passing), self._functions(200)
        self._symbolize(number, functions,
                        parts=[("trace", ("trace", self._fleet.trace(number, functions))),
                               ("binary", ("app", self._fleet.binary(number)))])

    def _symbolize_stored_trace(self) -> None:
        number, functions = self._own(), self._functions(500)
        trace_id = self._post("/v1/traces",
                              self._fleet.trace(number, functions)).ok().json["trace_id"]
        self._undeleted.append(f"/v1/traces/{trace_id}")
        self._symbolize(number, functions, json={"traces": [trace_id]})

    def _come_and_go(self) -> None:
        number = next(self._plan.fresh)
        self._undeleted.append(f"/v1/binaries/{self._fleet.build_id(number)}")
        self._post("/v1/binaries", self._fleet.binary(number)).ok()
        assert self._look_up(number) == "ok"
        self._server.delete(self._undeleted[-1]).ok()
        self._undeleted.pop()
        assert self._look_up(number) == "missing"

    def _ask_for_foreign(self) -> None:
        assert self._look_up(self._dice.choice(self._plan.kept[self._space - 1])) == "missing"

    def _send_junk(self) -> None:
        path = self._dice.choice(["/v1/binaries", "/v1/traces?kind=calltree", "/v1/lookup"])
        reply = self._post(path, b"\1\2\3" + self._dice.randbytes(5000))
        assert 400 <= reply.status < 500, reply

    def _break_off(self) -> None:
        connection: http.client.HTTPConnection = self._server.connection
        headers = self._server.credentials | {"Content-Length": "200000"}
        try:
            connection.request("POST", "/v1/binaries", bytes(100_000), headers)
        except (BrokenPipeError, ConnectionResetError):
            pass
        connection.close()

    def _browse(self) -> None:
        path = f"/v1/binaries/{self._fleet.build_id(self._own())}"
        assert self._server.get(path, validate=False).ok().json["keep"]
        self._server.get("/v1/status", validate=False).ok()
