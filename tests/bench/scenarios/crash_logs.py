"""Long logs on their way through `tracesymc symbolize`."""

import filecmp
import random
from pathlib import Path

from bench import measure
from bench.subject import Subject
from bench.table import Cell, duration, scenario, share

MEGABYTES = 200
LINES = [
    "2026-01-05T10:00:{s:02}.{n:06}Z INFO [worker-{s}] request {n} served in {s} ms: GET /cart/{n}",
    "2026-01-05T10:00:{s:02}.{n:06}Z DEBUG cache: entry at {p:#x} holds {n} bytes, flags={s:#x}",
    '{{"time":"10:00:{s:02}","level":"warn","msg":"retrying the upload","attempt":{s},"id":{n}}}',
    "Jan  5 10:00:{s:02} host shop[{n}]: ERROR Session #{n} ended: connection reset by peer",
    "[{n}/999999] Building CXX object src/CMakeFiles/shop.dir/cart_{s}.cc.o",
]


def write_log(path: Path) -> None:
    chance = random.Random(1)
    block = "".join(chance.choice(LINES).format(s=chance.randrange(60), n=chance.randrange(10**6),
                                                p=chance.randrange(2**47)) + "\n"
                    for _ in range(50_000))
    with open(path, "w") as log:
        for _ in range((MEGABYTES << 20) // len(block)):
            log.write(block)


@scenario(f"A log of {MEGABYTES} MB without frames, from standard input: time relative to a `sed` "
          "that changes nothing", only="python")
def log_without_frames(subject: Subject) -> Cell:
    log, copy = subject.scratch / "long.log", subject.scratch / "copy.log"
    write_log(log)
    subject.service.seconds("symbolize", stdin=log, stdout=copy)
    assert filecmp.cmp(log, copy, shallow=False)
    return share(subject.median(lambda: subject.service.seconds("symbolize", stdin=log)),
                 subject.median(lambda: measure.seconds(["sed", "s/{{{/}}}/"], log)), duration)
