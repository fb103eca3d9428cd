"""Looks into a state folder, and makes files to fill one with."""

import hashlib
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path
from typing import Any, Sequence

from harness.http import Http
from harness.programs import (BUILD, TIMEOUT_SECONDS, assert_no_sanitizer_report,
                              clean_environment)
from harness.toolchain import compile_program, symbol_addresses


def execute(database: Path, sql: str) -> list[Any]:
    with closing(sqlite3.connect(database, isolation_level=None)) as connection:
        return connection.execute(sql).fetchall()


def disk_use(path: Path) -> int:
    """In bytes, as du counts them. A file may vanish meanwhile."""
    listing = subprocess.run(["du", "-sB1", path], capture_output=True, text=True).stdout
    return int(listing.split()[0])


def stored_files(folder: Path) -> set[str]:
    return {path.name for path in (folder / "files").iterdir()}


def digest_of(contents: bytes) -> str:
    return "sha256-" + hashlib.sha256(contents).hexdigest()


def maintain(folder: Path, *flags: str | Path) -> subprocess.CompletedProcess[str]:
    """Run `tracesymd --check` or the like."""
    done = subprocess.run([BUILD / "tracesymd", "--state-dir", folder, *flags], text=True,
                          capture_output=True, env=clean_environment(), timeout=TIMEOUT_SECONDS)
    assert_no_sanitizer_report(done.stderr)
    return done


def assert_sound(folder: Path) -> None:
    done = maintain(folder, "--check")
    assert done.returncode == 0, done


class Fleet:
    """Any number of programs, for the price of compiling one: each has the number of the program
    written into its build-id and into the name of every function."""

    _MARK = 0x7E57AB1E

    def __init__(self, folder: Path, functions: int = 20) -> None:
        names = [self.name(self._MARK, function) for function in range(functions)]
        source = "".join(f"int {name}(int x) {{ return x; }}\n" for name in names)
        template = compile_program(folder / "fleet", source + "int main(void) { return 0; }\n",
                                   f"-Wl,--build-id=0x{self.build_id(self._MARK)}")
        addresses = symbol_addresses(template)
        self.addresses = [addresses[name] for name in names]
        self._template = template.read_bytes()

    @staticmethod
    def name(number: int, function: int) -> str:
        return f"p{number:08x}_f{function}"

    @staticmethod
    def build_id(number: int) -> str:
        return f"f1ee7000{number:08x}f1ee7000"

    def binary(self, number: int, size: int = 0) -> bytes:
        """Padded to `size`."""
        old_id, new_id = (bytes.fromhex(self.build_id(n)) for n in (self._MARK, number))
        return (self._template.replace(b"p%08x_" % self._MARK, b"p%08x_" % number)
                .replace(old_id, new_id).ljust(size, b"\0"))

    def query(self, number: int, functions: Sequence[int]) -> Any:
        return {"modules": [{"build_id": self.build_id(number),
                             "addresses": [hex(self.addresses[f]) for f in functions]}]}

    def status_of(self, reply: Any, number: int, functions: Sequence[int]) -> str:
        """Assert that a lookup's reply has the right frames or none, and return its status."""
        (module,) = reply["modules"]
        found = [[(frame["function"], frame.get("line")) for frame in result["frames"]]
                 for result in module["results"]]
        assert found == [[(self.name(number, f), f + 1)] if module["status"] == "ok" else []
                         for f in functions], reply
        return str(module["status"])

    def ask(self, server: Http, number: int) -> str:
        """The status of a lookup in that program, whose answers are checked."""
        functions = [0, len(self.addresses) // 2, len(self.addresses) - 1]
        reply = server.post("/v1/lookup", json=self.query(number, functions), validate=False)
        return self.status_of(reply.ok().json, number, functions)

    def trace(self, number: int, functions: Sequence[int]) -> bytes:
        calls = "".join(f"{self.addresses[f]:#x} (app)\n" for f in functions)
        return f"# build-id {self.build_id(number)} (app)\n{calls}".encode()

    def symbolized(self, number: int, functions: Sequence[int]) -> str:
        """What `trace` gives with format=text and lines=false."""
        return "".join(f"{self.name(number, f)}\n" for f in functions)
