"""A real tracesymd, with a socket and a state folder of its own."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Callable, Mapping

from harness.http import Http
from harness.programs import (BUILD, TIMEOUT_SECONDS, allow_tracing, assert_no_sanitizer_report,
                              clean_environment)


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.005)


def suspend(pid: int) -> None:
    """Threads run on for a while after SIGSTOP is sent, long enough to answer a request."""
    def has_stopped() -> bool:
        with suppress(FileNotFoundError, ProcessLookupError):
            return all("State:\tT" in (thread / "status").read_text()
                       for thread in Path(f"/proc/{pid}/task").iterdir())
        return False

    os.kill(pid, signal.SIGSTOP)
    wait_until(has_stopped, "every thread to stop")


class Daemon(Http):
    """As a context manager it starts, and at the end must stop cleanly with a clean log."""

    is_traceable = False

    def __init__(self, *flags: str | Path, bindir: Path = BUILD,
                 env: Mapping[str, str] | None = None) -> None:
        # Not under pytest's own folders: a socket's path holds about 100 bytes.
        self.folder = Path(tempfile.mkdtemp(prefix="tracesym-", dir="/tmp"))
        self.socket = self.folder / "socket"
        self.state = self.folder / "state"
        super().__init__(f"unix:{self.socket}")
        self.flags = flags
        self._program = bindir / "tracesymd"
        self._environment = clean_environment() | dict(env or {})
        self._log = self.folder / "log"
        self._log.touch()
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> "Daemon":
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def log(self) -> str:
        """All that it has logged, over every start, less a line that it is still writing."""
        text = self._log.read_text(errors="replace")
        return text[:text.rfind("\n") + 1] if self._process else text

    def wait_for_log(self, words: str, times: int = 1) -> None:
        """A line may be written some time after the reply that it is about."""
        wait_until(lambda: self.log.count(words) >= times, f"{words!r} in the log")

    @property
    def pid(self) -> int:
        assert self._process, "the daemon is not running"
        return self._process.pid

    @property
    def tcp(self) -> Http:
        """Its TCP side, given the flags `--listen 127.0.0.1:0 --anonymous`."""
        return Http(re.findall(r"listening on (https?://\S+)", self.log)[-1])

    def open_files(self) -> list[str]:
        targets = []
        for link in Path(f"/proc/{self.pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                targets.append(os.readlink(link))
        return targets

    def command(self) -> list[str | Path]:
        return [self._program, "--listen", self.address, "--state-dir", self.state, *self.flags]

    def start(self) -> None:
        """Start it and wait until it listens."""
        assert not self._process, "the daemon is running already"
        command = self.command()
        sockets = sum(str(word).startswith("--listen") for word in command)
        expected = self.log.count("listening on ") + sockets
        with self._log.open("ab") as log:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                                       cwd=self.folder, env=self._environment,
                                       preexec_fn=allow_tracing if self.is_traceable else None)
        self._process = process
        wait_until(lambda: process.poll() is not None
                   or self.log.count("listening on ") >= expected, "the daemon to listen")
        if self.log.count("listening on ") < expected:
            raise AssertionError(f"tracesymd exited with {self.wait()}:\n{self.log}")

    def wait(self) -> int:
        """Wait for it to exit and return its status."""
        assert self._process, "the daemon is not running"
        process, self._process = self._process, None
        try:
            return process.wait(TIMEOUT_SECONDS)
        finally:
            process.kill()

    def stop(self) -> None:
        """Send SIGTERM and assert a clean exit."""
        assert self._process, "the daemon is not running"
        self._process.terminate()
        status = self.wait()
        assert status == 0, f"tracesymd exited with {status}:\n{self.log}"

    def kill(self) -> None:
        """End it as a crash would."""
        assert self._process, "the daemon is not running"
        self._process.kill()
        self.wait()

    def restart(self, *flags: str | Path) -> None:
        """Start it again on the same state, after a stop, a kill or neither; with any new flags."""
        if self._process:
            self.stop()
        self.flags = flags or self.flags
        self.start()

    def close(self) -> None:
        try:
            if self._process:
                self.stop()
            assert_no_sanitizer_report(self.log)
        finally:
            shutil.rmtree(self.folder)
