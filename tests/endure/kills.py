"""Kills the daemon amid uploads and deletions, and looks for what it had acknowledged."""

import http.client
import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from harness.daemon import Daemon, wait_until
from harness.store import Fleet, assert_sound, digest_of, stored_files

_UPLOADERS = 4


@dataclass
class _Promises:
    """What the daemon has acknowledged. A request that got no reply promises nothing."""

    stored: dict[int, str] = field(default_factory=dict)
    deleted: dict[int, str] = field(default_factory=dict)
    traces: dict[int, str] = field(default_factory=dict)
    uploads: list[int] = field(default_factory=list)


def _upload(daemon: Daemon, fleet: Fleet, number: int, dice: random.Random,
            promises: _Promises) -> None:
    if dice.random() < 0.2:
        trace = fleet.trace(number, [0, 1])
        daemon.post("/v1/traces", trace, validate=False).ok()
        promises.traces[number] = digest_of(trace)
        return
    binary = fleet.binary(number, dice.choice([0, 0, 100_000, 1_000_000]))
    if dice.random() < 0.2:
        daemon.post("/v1/binaries", binary, keep=False, index=False, validate=False).ok()
    daemon.post("/v1/binaries", binary, index=dice.random() < 0.5, validate=False).ok()
    if dice.random() < 0.2:
        daemon.delete(f"/v1/binaries/{digest_of(binary)}").ok()
        promises.deleted[number] = digest_of(binary)
    else:
        promises.stored[number] = digest_of(binary)


def _listed(daemon: Daemon) -> dict[str, bool]:
    """Whether each binary is data."""
    found: dict[str, bool] = {}
    after = ""
    while after is not None:
        page = daemon.get("/v1/binaries", keep="any", limit=1000, after=after,
                          validate=False).ok().json
        found |= {binary["digest"]: binary["keep"] for binary in page["binaries"]}
        after = page["next"]
    return found


def _verify(daemon: Daemon, fleet: Fleet, promises: _Promises, numbers: list[int]) -> None:
    listed = _listed(daemon)
    lost = [digest for digest in promises.stored.values() if not listed.get(digest)]
    assert not lost, f"acknowledged uploads were lost: {lost}"
    assert not listed.keys() & promises.deleted.values(), "a deleted file has come back"
    assert not list((daemon.state / "tmp").iterdir()), "tmp/ was not swept"
    for number in numbers:
        if number in promises.traces:
            daemon.get(f"/v1/traces/{promises.traces[number]}", validate=False).ok()
        else:
            assert fleet.ask(daemon, number) == ("ok" if number in promises.stored else "missing")


def _kill_amid_uploads(daemon: Daemon, fleet: Fleet, numbers: "itertools.count[int]",
                       dice: random.Random, promises: _Promises) -> None:
    acknowledged, killed = threading.Event(), threading.Event()

    def upload_until_killed(seed: float) -> None:
        own_dice = random.Random(seed)
        try:
            while not killed.is_set():
                number = next(numbers)
                _upload(daemon, fleet, number, own_dice, promises)
                promises.uploads.append(number)
                acknowledged.set()
        except (OSError, http.client.HTTPException):
            if not killed.is_set():
                raise
        finally:
            acknowledged.set()

    with ThreadPoolExecutor(_UPLOADERS) as pool:
        uploaders = [pool.submit(upload_until_killed, dice.random()) for _ in range(_UPLOADERS)]
        acknowledged.wait()
        time.sleep(dice.uniform(0, 0.1))
        killed.set()
        daemon.kill()
    for uploader in uploaders:
        uploader.result()


def run_kills(fleet: Fleet, kills: int, seed: int = 1) -> dict[str, object]:
    dice, numbers, promises = random.Random(seed), itertools.count(), _Promises()
    with Daemon() as daemon:
        for _ in range(kills):
            earlier = len(promises.uploads)
            _kill_amid_uploads(daemon, fleet, numbers, dice, promises)
            daemon.start()
            _verify(daemon, fleet, promises, promises.uploads[earlier:])
        _verify(daemon, fleet, promises, promises.uploads)
        assert_sound(daemon.state)
        status = daemon.status()
        wait_until(lambda: len(stored_files(daemon.state)) == status["binaries"] + status["traces"],
                   "the sweep of orphans")
    return {"kills": kills, "uploads acknowledged, and all found again": len(promises.uploads),
            "of these deleted, and still gone": len(promises.deleted),
            "uploads cut short": next(numbers) - len(promises.uploads)}
