"""Runs tracesymc, and the programs built on it, with a home of their own."""

import json
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Mapping

from harness.programs import (BUILD, TIMEOUT_SECONDS, assert_no_sanitizer_report,
                              clean_environment)


@dataclass
class Result:
    """Bytes of the output that are not UTF-8 are kept as surrogate escapes."""

    status: int
    stdout: str
    stderr: str

    @property
    def json(self) -> Any:
        return json.loads(self.stdout)


class Client:
    """`server` is a daemon's address, or `private`. It is always named, so that no test reaches
    a system service that the machine may run."""

    def __init__(self, server: str, bindir: Path = BUILD) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="tracesym-", dir="/tmp"))
        self.program = bindir / "tracesymc"
        self.runtime = self.folder / "run"
        self.cache = self.folder / "cache"
        self.runtime.mkdir(mode=0o700)
        # Reports go to files, since nobody reads a private daemon's stderr.
        reports = f"log_path={self.folder}/sanitizer:print_stacktrace=1"
        self.env = clean_environment() | {
            "TRACESYM_SERVER": server, "HOME": str(self.folder),
            "XDG_RUNTIME_DIR": str(self.runtime), "XDG_CACHE_HOME": str(self.cache),
            "ASAN_OPTIONS": reports, "UBSAN_OPTIONS": reports}

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def run(self, *arguments: str | Path, input: str | bytes = b"", status: int | None = 0,
            cwd: Path | None = None, env: Mapping[str, str] | None = None,
            program: Path | None = None) -> Result:
        """Run tracesymc, or another `program`, and assert its exit `status` unless that is None."""
        done = subprocess.run(
            [program or self.program, *arguments], capture_output=True, timeout=TIMEOUT_SECONDS,
            input=input.encode(errors="surrogateescape") if isinstance(input, str) else input,
            cwd=cwd or self.folder, env=self.env | dict(env or {}))
        result = Result(done.returncode, done.stdout.decode(errors="surrogateescape"),
                        done.stderr.decode(errors="surrogateescape"))
        assert_no_sanitizer_report(result.stderr + self._reports())
        assert status in (None, result.status), f"exit {result.status}: {result.stderr}"
        return result

    def spawn(self, *arguments: str | Path, **options: Any) -> "subprocess.Popen[str]":
        """Start tracesymc as a co-process, on line-buffered pipes unless `options` say else."""
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": self.folder,
                   "env": self.env, **options}
        return subprocess.Popen([self.program, *arguments], text=True, bufsize=1, **options)

    def _reports(self) -> str:
        return "".join(path.read_text(errors="replace") for path in self.folder.glob("sanitizer.*"))

    def close(self) -> None:
        """Stop the private daemon, if one was started."""
        try:
            if any(path.is_socket() for path in self.runtime.rglob("*")):
                self.run("--server", "private", "stop", status=None)
            assert_no_sanitizer_report(self._reports())
        finally:
            shutil.rmtree(self.folder)
