"""The fixtures that every system test may ask for."""

import shutil
from contextlib import ExitStack
from itertools import groupby

import pytest

pytest.register_assert_rewrite("cases", "harness")

from cases.case import Case  # noqa: E402
from harness.bakery import record_bakery  # noqa: E402
from harness.client import Client  # noqa: E402
from harness.daemon import Daemon  # noqa: E402
from harness.programs import BUILD  # noqa: E402
from harness.shop import build_shop  # noqa: E402
from harness.recording import calls_of, outline, timed_calls  # noqa: E402
from harness.replicas import Farm  # noqa: E402
from harness.tiny import build_tiny  # noqa: E402
from harness.toolchain import run  # noqa: E402


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def farm(cleanup):
    """An empty database and an empty bucket, on which to start replicas."""
    return Farm(cleanup)


@pytest.fixture
def catalog():
    """Parametrize it with harness.catalogs.CATALOGS to run a test on a replica too."""
    return "sqlite"


@pytest.fixture
def start_daemon(cleanup, catalog):
    """Starts a daemon from Daemon's arguments, such as extra flags."""
    if catalog == "postgres":
        return lambda *flags, **options: Farm(cleanup).replica(*flags, **options)
    return lambda *flags, **options: cleanup.enter_context(Daemon(*flags, **options))


@pytest.fixture
def start_with_prelude(start_daemon, tmp_path):
    """Starts a daemon whose indexer runs shell code before it indexes, while `trouble` exists."""
    def start(prelude, *flags, **options):
        shutil.copy(BUILD / "tracesymd", tmp_path)
        (tmp_path / "trouble").touch()
        wrapper = tmp_path / "tracesym-indexer"
        wrapper.write_text(f"#!/bin/sh\ncd '{tmp_path}'\n"
                           f'if [ "$1" = index ] && [ -e trouble ]; then {prelude}; fi\n'
                           f"exec '{BUILD}/tracesym-indexer' \"$@\"\n")
        wrapper.chmod(0o755)
        return start_daemon(*flags, bindir=tmp_path, **options)
    return start


@pytest.fixture
def daemon(start_daemon):
    """A daemon with an empty store, for this test alone."""
    return start_daemon()


@pytest.fixture(scope="session")
def shared_daemon():
    """One long-lived daemon, which holds whatever earlier tests sent it."""
    with Daemon() as running:
        yield running


@pytest.fixture
def make_client(cleanup):
    """Makes a client from Client's arguments: a server's address, and a bindir."""
    return lambda *arguments, **options: cleanup.enter_context(Client(*arguments, **options))


@pytest.fixture
def client(make_client, daemon):
    return make_client(daemon.address)


@pytest.fixture
def shared_client(make_client, shared_daemon):
    return make_client(shared_daemon.address)


@pytest.fixture
def private_client(make_client):
    """A client that starts its own daemon, which is stopped after the test."""
    return make_client("private")


@pytest.fixture
def record(private_client):
    """Records a command, and returns its calls by name. It needs no daemon."""
    def recorded(*command, kind="calltree", flags=(), **options):
        result = private_client.run("record", "--kind", kind, *flags, "--", *command, **options)
        return calls_of(kind, result.stdout)
    return recorded


@pytest.fixture
def outlines(tmp_path, shared_client, record):
    """Records a program, and returns the outline of each of its threads."""
    def by_thread(program, kind, *arguments, **options):
        if kind == "calltree":
            calls = record(program, *arguments, **options)
        else:
            trace = tmp_path / "trace"
            shared_client.run("record", "--kind", kind, "-o", trace, "--", program, *arguments,
                              **options)
            reply = shared_client.run("xray", "--format", "json", trace)
            calls = timed_calls(reply.json["records"])
        return [outline(list(group)) for _, group in groupby(calls, lambda call: call[2:4])]
    return by_thread


@pytest.fixture(scope="session")
def borrowing_daemon():
    """It takes no upload, so it answers only from files that are lent to it."""
    with Daemon("--max-upload", "100") as running:
        yield running


@pytest.fixture
def lender(make_client, borrowing_daemon):
    return make_client(borrowing_daemon.address)


@pytest.fixture
def case(tmp_path, shared_client, lender):
    """A binary to build, with known answers that the long-lived daemon must give."""
    return Case(tmp_path, shared_client, lender)


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """The prefix of a staged `make install`: it holds bin/ and libexec/tracesym/."""
    stage = tmp_path_factory.mktemp("installed")
    run("make", "-C", BUILD, "install", f"DESTDIR={stage}")
    (daemon_program,) = stage.glob("**/bin/tracesymd")
    return daemon_program.parents[1]


@pytest.fixture
def tiny(tmp_path):
    """A program of four lines, for this test alone."""
    return build_tiny(tmp_path / "app")


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """A small program with full debug information, which no test may change."""
    return build_shop(tmp_path_factory.mktemp("shop"))


@pytest.fixture(scope="session")
def bakery(tmp_path_factory):
    """A program and its perf.data, which no test may change."""
    return record_bakery(tmp_path_factory.mktemp("bakery"))
