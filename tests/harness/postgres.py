"""A real PostgreSQL, with a temporary folder of its own. No test reaches one that the machine
runs."""

import atexit
import functools
import itertools
import json
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator

from harness.daemon import wait_until
from harness.programs import TIMEOUT_SECONDS, clean_environment

# The replicas' role. It owns their databases, and has no other privilege.
ROLE = "tracesym"
PASSWORD = f"database-secret-{secrets.token_hex(8)}"
NOBODY = 65534


def find_programs() -> Path:
    """Debian keeps the server's programs off PATH, in a folder for each version."""
    if found := sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"),
                       key=lambda path: float(path.parts[-3])):
        return found[-1].parent
    initdb = shutil.which("initdb")
    assert initdb, "install PostgreSQL, or put its initdb on PATH"
    return Path(initdb).resolve().parent


def output_of(command: list[str | Path], text: str, env: dict[str, str]) -> str:
    done = subprocess.run(command, input=text, capture_output=True, text=True,
                          env=clean_environment() | env, timeout=TIMEOUT_SECONDS)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Postgres:
    """As a context manager it runs, on a unix socket and on the loopback `port`, if one is given.
    Its settings are PostgreSQL's defaults, but for `settings`."""

    def __init__(self, port: int | None = None, **settings: str) -> None:
        self.programs = find_programs()
        self.folder = Path(tempfile.mkdtemp(prefix="tracesym-", dir="/tmp"))
        self.host, self.port = "127.0.0.1" if port else str(self.folder), port or 5432
        self.socket = self.folder / f".s.PGSQL.{self.port}"
        self._settings = settings | {
            "listen_addresses": self.host if port else "", "port": str(self.port),
            "unix_socket_directories": str(self.folder), "dynamic_shared_memory_type": "mmap"}
        self._process: subprocess.Popen[bytes] | None = None
        self._numbers = itertools.count(1)
        self._user: dict[str, Any] = {}
        if os.getuid() == 0:  # PostgreSQL refuses to run as root.
            self._user = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
            os.chown(self.folder, NOBODY, NOBODY)

    def __enter__(self) -> "Postgres":
        try:
            status = self._spawn("initdb", "--no-sync", "--username=postgres", "--auth=reject",
                                 "--encoding=UTF8", "--locale=C.UTF-8").wait()
            assert status == 0, self.log
            (self.folder / "data/pg_hba.conf").write_text(
                f"local all postgres trust\nlocal all {ROLE} scram-sha-256\n"
                f"host all {ROLE} 127.0.0.1/32 scram-sha-256\n")
            self.start()
            self.psql("postgres", f"CREATE ROLE {ROLE} LOGIN PASSWORD '{PASSWORD}'")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop(signal.SIGQUIT)
        shutil.rmtree(self.folder)

    @property
    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def _spawn(self, program: str, *arguments: str) -> "subprocess.Popen[bytes]":
        with (self.folder / "log").open("ab") as log:
            return subprocess.Popen(
                [self.programs / program, "-D", self.folder / "data", *arguments], cwd=self.folder,
                stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=clean_environment(),
                **self._user)

    def start(self) -> None:
        """Start it, or start it again, and wait until it takes connections."""
        ready = "ready to accept connections"
        times = self.log.count(ready)
        process = self._process = self._spawn(
            "postgres", *(f"--{name}={value}" for name, value in self._settings.items()))
        wait_until(lambda: process.poll() is not None or self.log.count(ready) > times,
                   "PostgreSQL")
        assert process.poll() is None, self.log

    def stop(self, how: signal.Signals = signal.SIGINT) -> None:
        """SIGINT ends the sessions and shuts down in order. SIGQUIT is as good as a crash."""
        if self._process:
            self._process.send_signal(how)
            self._process.wait(TIMEOUT_SECONDS)
            self._process = None

    def psql_command(self, database: str) -> list[str | Path]:
        return [self.programs / "psql", "--no-psqlrc", "--quiet", "--no-align", "--tuples-only",
                "--set=ON_ERROR_STOP=1", "--username=postgres", f"--host={self.folder}",
                f"--port={self.port}", database]

    def psql(self, database: str, sql: str) -> str:
        """Run statements as the superuser, and return what they print."""
        return output_of(self.psql_command(database), sql, {}).strip()

    def new_database(self, options: str = "") -> "Database":
        name = f"symbols{next(self._numbers)}"
        self.psql("postgres", f"CREATE DATABASE {name} OWNER {ROLE} {options}")
        return Database(self, name)


class Database:
    def __init__(self, server: Postgres, name: str) -> None:
        self.server, self.name = server, name
        self.url = f"postgresql://{ROLE}@/{name}?host={server.host}&port={server.port}"
        self.environment = {"PGPASSWORD": PASSWORD}

    def execute(self, sql: str) -> str:
        return self.server.psql(self.name, sql)

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        lines = self.execute(f"SELECT row_to_json(found) FROM ({query}) found").splitlines()
        return [tuple(json.loads(line).values()) for line in lines]

    @contextmanager
    def transaction(self, sql: str) -> Iterator[None]:
        """Run statements that print nothing, and hold their locks until the end."""
        with subprocess.Popen(self.server.psql_command(self.name), stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE, env=clean_environment(), text=True) as psql:
            assert psql.stdin and psql.stdout
            print(f"BEGIN; {sql}; SELECT 'held';", file=psql.stdin, flush=True)
            assert psql.stdout.readline() == "held\n"
            yield
            print("COMMIT;", file=psql.stdin, flush=True)

    def dump(self) -> str:
        """As SQL, made by the replicas' own role."""
        return self._run("pg_dump", "--no-owner")

    def restore(self, dump: str) -> None:
        self.execute(f"DROP OWNED BY {ROLE}")
        self._run("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--single-transaction", text=dump)

    def _run(self, program: str, *flags: str, text: str = "") -> str:
        return output_of([self.server.programs / program, *flags, self.url], text, self.environment)

    def drop(self) -> None:
        self.server.psql("postgres", f"DROP DATABASE {self.name} WITH (FORCE)")


@functools.cache
def shared_postgres() -> Postgres:
    """One for all the tests of this process. They never stop it, so it need not be durable."""
    server = Postgres(fsync="off", full_page_writes="off", wal_level="minimal",
                      max_wal_senders="0", autovacuum="off", shared_buffers="32MB")
    server.__enter__()
    atexit.register(server.__exit__)
    return server
