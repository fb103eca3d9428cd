"""Replicas of one bucket in a mock S3."""

import re
import subprocess
from contextlib import ExitStack
from pathlib import Path
from typing import Mapping

from harness.daemon import Daemon
from harness.programs import (BUILD, TIMEOUT_SECONDS, assert_no_sanitizer_report,
                              clean_environment)
from harness.s3 import BUCKET, MockS3

# All of these must be encoded in a URL, and the last in XML too.
PREFIX = "farm a+b/%&"
LOCATION = f"s3://{BUCKET}/{PREFIX}"
DELAY_SECONDS = 0.3
# However busy the machine is, no request is sent twice and the store never counts as down.
PATIENT = "--object-store-timeout", "1h"


def trace(number: int, padding: int = 0) -> bytes:
    """A distinct trace for each number."""
    return f"0x{number:04x} (app)\n".encode() + b"# padding\n" * (padding // 10)


class Farm:
    def __init__(self, cleanup: ExitStack) -> None:
        self.s3 = cleanup.enter_context(MockS3())
        self._cleanup = cleanup

    def replica(self, *flags: str | Path, delay: float = DELAY_SECONDS) -> Daemon:
        return self._cleanup.enter_context(
            Daemon("--object-store", LOCATION, "--object-store-delay", f"{delay}s", *PATIENT,
                   *flags, env=self.s3.environment))

    def backdate(self, seconds: int) -> None:
        """Make all uploads look older, to the replicas that start afterwards."""
        with self.s3.lock:
            for name in self.s3.names():
                earlier = re.sub(r"(?<=\.)\d{16}(?=\.|$)",
                                 lambda time: f"{int(time[0]) - seconds * 10**6:016}", name)
                self.s3.put(earlier, self.s3.objects.pop(name))

    def tracesymd(self, state: Path, *flags: str | Path,
                  env: Mapping[str, str] | None = None) -> "subprocess.CompletedProcess[str]":
        """Run a daemon that is expected to exit by itself."""
        done = subprocess.run(
            [BUILD / "tracesymd", "--listen", f"unix:{state}/socket", "--state-dir", state,
             *PATIENT, *flags],
            env=clean_environment() | self.s3.environment | dict(env or {}), capture_output=True,
            text=True, timeout=TIMEOUT_SECONDS)
        assert_no_sanitizer_report(done.stderr)
        return done
