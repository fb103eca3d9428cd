"""For the tests that a single daemon and a replica must both pass."""

from harness import store
from harness.daemon import Daemon, wait_until
from harness.replicas import Replica

CATALOGS = ["sqlite", "postgres"]


def assert_holds(daemon: Daemon, *digests: str) -> None:
    """The store has the bytes of these files, and of no others."""
    if isinstance(daemon, Replica):
        farm = daemon.farm
        wait_until(lambda: farm.copies() == sorted(digests), "the bucket to drop the others")
    else:
        assert store.stored_files(daemon.state) == set(digests)


def lose(daemon: Daemon, digest: str) -> None:
    """Take a file's bytes away, wherever the store has them."""
    (daemon.state / "files" / digest).unlink()
    if isinstance(daemon, Replica):
        for name in daemon.farm.s3.names(digest):
            del daemon.farm.s3.objects[name]


def assert_sound(daemon: Daemon) -> None:
    if isinstance(daemon, Replica):
        daemon.farm.assert_sound()
    else:
        store.assert_sound(daemon.state)


def execute(daemon: Daemon, sql: str) -> None:
    if isinstance(daemon, Replica):
        daemon.farm.database.execute(sql)
    else:
        store.execute(daemon.state / "catalog.db", sql)
