"""Replicas that share a database in a real PostgreSQL, and a bucket in a mock S3."""

import subprocess
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Callable, Mapping

from harness.daemon import Daemon, wait_until
from harness.postgres import ROLE, shared_postgres
from harness.programs import (BUILD, TIMEOUT_SECONDS, assert_no_sanitizer_report,
                              clean_environment)
from harness.relay import Relay
from harness.s3 import BUCKET, MockS3

# All of these must be encoded in a URL, and the last in XML too.
PREFIX = "farm a+b/%&"
LOCATION = f"s3://{BUCKET}/{PREFIX}"
# However busy the machine is, no request is sent twice and neither server counts as down.
LONG_TIMEOUTS = "--object-store-timeout", "1h", "--database-timeout", "1h"
HOUR = 3600


def trace(number: int, padding: int = 0) -> bytes:
    """A distinct trace for each number."""
    return f"0x{number:04x} (app)\n".encode() + b"# padding\n" * (padding // 10)


def within(seconds: float, condition: Callable[[], object], since: float | None = None) -> None:
    """Wait for a condition. It fails only if a try that began after the delay finds it false, so
    a test that is itself held up does not blame the daemon."""
    deadline = (since or time.monotonic()) + seconds
    while True:
        is_late = time.monotonic() > deadline
        if condition():
            return
        assert not is_late, f"it took more than {seconds} s"
        time.sleep(0.02)


class Farm:
    def __init__(self, cleanup: ExitStack) -> None:
        self.s3 = cleanup.enter_context(MockS3())
        self.database = shared_postgres().new_database()
        cleanup.callback(self.database.drop)
        self.environment = self.s3.environment | self.database.environment
        self.cleanup = cleanup

    def relay(self) -> Relay:
        """A way to the database, for the replicas that are started `via` it."""
        return self.cleanup.enter_context(Relay(self.database.server.socket))

    def flags(self, via: Relay | None = None) -> tuple[str, ...]:
        url = (f"postgresql://{ROLE}@127.0.0.1:{via.port}/{self.database.name}" if via
               else self.database.url)
        return "--object-store", LOCATION, "--database", url

    def replica(self, *flags: str | Path, via: Relay | None = None,
                timeouts: tuple[str, ...] = LONG_TIMEOUTS,
                env: Mapping[str, str] | None = None) -> "Replica":
        replica = Replica(*self.flags(via), *timeouts, *flags,
                          env=self.environment | dict(env or {}))
        replica.farm = self
        self.cleanup.enter_context(replica)
        return replica

    def copies(self) -> list[str]:
        """The digest of each copy of a file in the bucket."""
        return [name.rpartition("/")[2].partition(".")[0] for name in self.s3.names(r"\.copy\.")]

    def backdate(self, seconds: int) -> None:
        """Make all uploads look older."""
        self.database.execute("UPDATE files SET " + ", ".join(
            f"{column} = {column} - {seconds * 10**6}"
            for column in ("since", "stored_at", "used_at", "kept_at")))

    def wait_for_writers(self, count: int) -> None:
        """Until that many transactions are waiting for a lock."""
        waiting = ("SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND "
                   "datname = current_database()")
        wait_until(lambda: int(self.database.execute(waiting)) >= count, "the transactions")

    def command(self, state: Path, *flags: str | Path) -> list[str | Path]:
        return [BUILD / "tracesymd", "--listen", f"unix:{state}/socket", "--state-dir", state,
                *flags]

    def tracesymd(self, state: Path, *flags: str | Path,
                  env: Mapping[str, str] | None = None) -> "subprocess.CompletedProcess[str]":
        """Run a daemon that is expected to exit by itself."""
        done = subprocess.run(self.command(state, *flags), capture_output=True, text=True,
                              env=clean_environment() | self.environment | dict(env or {}),
                              timeout=TIMEOUT_SECONDS)
        assert_no_sanitizer_report(done.stderr)
        return done

    def maintain(self, *flags: str | Path,
                 state: Path = Path("/nonexistent")) -> "subprocess.CompletedProcess[str]":
        """Run `tracesymd --check` or the like on the database and the bucket."""
        return self.tracesymd(state, *self.flags(), *LONG_TIMEOUTS, *flags)

    def assert_sound(self) -> None:
        done = self.maintain("--check")
        assert done.returncode == 0, done


class Replica(Daemon):
    farm: Farm
