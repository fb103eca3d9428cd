"""The store keeps clear of the faults and gaps of the SQLite versions that it runs with."""

import subprocess
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from harness.daemon import Daemon, wait_until
from harness.preload import preload
from harness.programs import BUILD, clean_environment
from harness.store import Fleet, assert_sound, execute

# Leaves notes in the folder $NOTES about the database $WATCHED. While the note `hold` exists, a
# checkpoint stops at its start, as if its thread were preempted.
WATCHER = r"""
    #include <dlfcn.h>
    #include <fcntl.h>
    #include <sqlite3.h>
    #include <stdlib.h>
    #include <string.h>
    #include <unistd.h>

    static int notes;
    static _Atomic int checkpoints;

    __attribute__((constructor)) static void start(void) { notes = open(getenv("NOTES"), O_PATH); }
    static void note(const char *name) { close(openat(notes, name, O_CREAT | O_WRONLY, 0600)); }

    int sqlite3_step(sqlite3_stmt *query)
    {
        int (*step)(sqlite3_stmt *) = dlsym(RTLD_NEXT, "sqlite3_step");
        sqlite3 *handle = sqlite3_db_handle(query);
        const char *sql = sqlite3_sql(query), *path = sqlite3_db_filename(handle, "main");
        if (!sql || !path || strcmp(path, getenv("WATCHED")))
            return step(query);
        note(sqlite3_db_readonly(handle, "main") ? "reader" : "writer");
        if (!strstr(sql, "wal_checkpoint")) {
            if (checkpoints && sqlite3_txn_state(handle, "main") == SQLITE_TXN_WRITE)
                note("overlap");
            return step(query);
        }
        checkpoints++;
        for (; !faccessat(notes, "hold", F_OK, 0); usleep(1000))
            note("held");
        int status = step(query);
        checkpoints--;
        return status;
    }
"""


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    return Fleet(tmp_path_factory.mktemp("fleet"))


@pytest.fixture(scope="module")
def watcher(tmp_path_factory):
    return preload(tmp_path_factory.mktemp("watcher") / "watcher.so", WATCHER)


@pytest.mark.parametrize("name", ["catalog.db", "cache.db"])
def test_nothing_is_written_during_a_checkpoint(watcher, fleet, tmp_path, name):
    """SQLite before 3.51.3 may lose what is."""
    state = tmp_path / "state"
    env = watcher | {"NOTES": str(tmp_path), "WATCHED": str(state / name)}
    daemon = Daemon(env=env)
    daemon.state = state
    with daemon, ThreadPoolExecutor(1) as pool:
        (tmp_path / "hold").touch()
        try:
            wait_until((tmp_path / "held").exists, "a checkpoint")
            upload = pool.submit(daemon.post, "/v1/binaries", fleet.binary(1))
            wait_until(lambda: any((state / "files").iterdir()), "the upload to reach the catalog")
            assert not wait([upload], timeout=0.5).done
        finally:
            (tmp_path / "hold").unlink()
        upload.result().ok()
        daemon.restart()
        assert fleet.ask(daemon, 1) == "ok"
    assert not (tmp_path / "overlap").exists()
    assert_sound(state)


@pytest.mark.parametrize("name, flags", [("catalog.db", ["--backup", "backup"]),
                                         ("catalog.db", ["--check"]), ("cache.db", ["--check"])])
def test_other_processes_only_read(daemon, watcher, fleet, tmp_path, name, flags):
    daemon.post("/v1/binaries", fleet.binary(1)).ok()
    env = watcher | {"NOTES": str(tmp_path), "WATCHED": str(daemon.state / name)}
    subprocess.run([BUILD / "tracesymd", "--state-dir", daemon.state, *flags], check=True,
                   cwd=tmp_path, env=clean_environment() | env)
    assert (tmp_path / "reader").exists() and not (tmp_path / "writer").exists()


def test_a_store_made_with_sqlite_3_34_has_no_later_syntax(fleet, tmp_path):
    env = preload(tmp_path / "old.so", "int sqlite3_libversion_number(void) { return 3034000; }")
    with Daemon(env=env) as daemon:
        daemon.post("/v1/binaries", fleet.binary(1)).ok()
        assert fleet.ask(daemon, 1) == "ok"
        for name in "catalog.db", "cache.db":
            schema = str(execute(daemon.state / name, "SELECT sql FROM sqlite_master"))
            assert "WITHOUT ROWID" in schema
            assert not any(words in schema for words in ["STRICT", "ON CONFLICT DO", "RETURNING"])
        assert_sound(daemon.state)
