"""The indexer sees the files of one binary and nothing else, and the status says how surely."""

import ctypes
import errno
import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from harness.daemon import wait_until
from harness.filtered import filtered_bindir
from harness.programs import BUILD, TIMEOUT_SECONDS
from harness.tiny import ask, build_tiny
from harness.toolchain import compile_program, run, symbol_addresses

ALL_LAYERS = {"no_new_privs": True, "landlock": True, "seccomp": True, "rlimits": True}
SOURCE = """
    struct secret { long first, second, third; } secret;
    static inline __attribute__((always_inline)) void secret_name(void) { secret.third++; }
    void work(void) { secret_name(); }
    int main(void) { work(); }
"""


@pytest.fixture
def watch_opens(cleanup):
    """Watches a file, and gives a function that says whether any process has opened it since."""
    def watch(path):
        libc, in_open = ctypes.CDLL(None), 0x20
        events = cleanup.enter_context(open(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0))
        assert libc.inotify_add_watch(events.fileno(), bytes(path), in_open) >= 0
        return lambda: bool(events.read(4096))
    return watch


def name_a_dwo(folder):
    compile_program(folder / "app", SOURCE, "-gsplit-dwarf")
    (outside,) = folder.glob("*.dwo")
    return outside


def name_an_altlink(folder):
    for name in ("app", "twin"):
        compile_program(folder / name, SOURCE)
    run("dwz", "-m", folder / "shared.dwz", folder / "app", folder / "twin")
    return folder / "shared.dwz"


def name_a_debuglink(folder):
    program, outside = compile_program(folder / "app", SOURCE), folder / "app.debug"
    run("objcopy", "--only-keep-debug", program, outside)
    run("objcopy", "--strip-debug", f"--add-gnu-debuglink={outside}", program)
    return outside


@pytest.mark.parametrize("name_a_file", [name_a_dwo, name_an_altlink, name_a_debuglink])
def test_a_file_that_a_binary_names_is_never_opened(daemon, watch_opens, tmp_path, name_a_file):
    outside, program = name_a_file(tmp_path), tmp_path / "app"
    start = symbol_addresses(program)["work"]
    addresses = range(start, start + 16)
    was_opened = watch_opens(outside)

    stored = daemon.upload(program)
    assert [Path(want["name"]).name for want in stored["wants"]] == [outside.name]
    assert "secret_name" not in str(daemon.lookup(stored["digest"], addresses))
    assert not was_opened()

    # A symbolizer that trusts its input does follow the name, and the file does hold the secret.
    run("eu-addr2line" if name_a_file is name_an_altlink else "llvm-addr2line-19", "-fie", program,
        *map(hex, addresses))
    assert was_opened()
    daemon.post(f"/v1/binaries/{stored['digest']}", outside).ok()
    assert "secret_name" in str(daemon.lookup(stored["digest"], addresses))


@pytest.mark.parametrize("mode", ["inspect", "index"])
def test_the_indexer_is_confined_before_it_is_sent_a_file(mode):
    def filters(pid):
        status = Path(f"/proc/{pid}/status").read_text()
        return int(re.search(r"Seccomp_filters:\s+(\d+)", status)[1]), "NoNewPrivs:\t1" in status

    ours, its = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with its, subprocess.Popen([BUILD / "tracesym-indexer", mode], stdin=its,
                               stderr=subprocess.PIPE) as indexer, ours:
        wait_until(lambda: filters(indexer.pid) == (filters("self")[0] + 1, True), "the filter")
        assert Path(f"/proc/{indexer.pid}/oom_score_adj").read_text() == "1000\n"


def test_the_status_shows_every_layer(shared_daemon, shared_client):
    assert shared_daemon.status()["sandbox"] == ALL_LAYERS
    assert re.search(r"^sandbox +no_new_privs, landlock, seccomp, rlimits$",
                     shared_client.run("status").stdout, re.MULTILINE)


NO_SECCOMP = ["deny", str(errno.EINVAL), "seccomp", "prctl:0:0xff:22"]
NO_LANDLOCK = ["deny", str(errno.ENOSYS), "landlock_create_ruleset"]


@pytest.mark.parametrize("layer, rules, flags", [
    ("landlock", NO_LANDLOCK, []),
    # The call claims success and does nothing, which only an attempt can reveal.
    ("landlock", ["deny", "0", "landlock_restrict_self"], []),
    ("seccomp", NO_SECCOMP, ["--allow-unconfined"]),
])
def test_a_layer_that_the_kernel_lacks_is_reported(start_daemon, make_client, tmp_path, layer,
                                                   rules, flags):
    daemon = start_daemon(*flags, bindir=filtered_bindir(tmp_path, [rules]))
    assert daemon.status()["sandbox"] == ALL_LAYERS | {layer: False}
    assert f"{layer} MISSING" in make_client(daemon.address).run("status").stdout
    tiny = build_tiny(tmp_path / "app")
    assert ask(daemon, daemon.upload(tiny.full)["digest"], tiny.local) == ("helper", 1)


@pytest.mark.parametrize("rules, words", [
    (NO_SECCOMP, "--allow-unconfined"),
    (["deny", "0", "seccomp", "prctl:0:0xff:22"], "--allow-unconfined"),
    (["deny", str(errno.E2BIG), "landlock_restrict_self"], "confine the indexer with Landlock")])
def test_a_daemon_that_cannot_confine_the_indexer_does_not_start(tmp_path, rules, words):
    done = subprocess.run([filtered_bindir(tmp_path, [rules]) / "tracesymd", "--listen",
                           "127.0.0.1:0", "--anonymous", "--state-dir", tmp_path / "state"],
                          capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    assert done.returncode and words in done.stderr and "listening" not in done.stderr


def test_each_run_refuses_to_read_unconfined(start_daemon, tmp_path, tiny):
    filtered_bindir(tmp_path, [])
    shutil.copy(BUILD / "tracesymd", tmp_path)
    indexer = tmp_path / "tracesym-indexer"
    indexer.symlink_to(BUILD / "tracesym-indexer")
    daemon = start_daemon(bindir=tmp_path)
    indexer.unlink()
    indexer.write_text(f"#!/bin/sh\nexec '{tmp_path}/filtered' {' '.join(NO_SECCOMP)} -- "
                       f"'{BUILD}/tracesym-indexer' \"$@\"\n")
    indexer.chmod(0o755)
    problem = daemon.post("/v1/binaries", tiny.full).problem(500, "internal")
    assert "cannot confine the indexer" in problem["detail"]


def test_a_private_daemon_works_without_the_layers(private_client, tmp_path, tiny):
    launcher = filtered_bindir(tmp_path, []) / "filtered"
    contained = [*NO_LANDLOCK, "--", launcher, *NO_SECCOMP, "--", private_client.program]
    assert private_client.run(*contained, "lookup", "-e", tiny.full, hex(tiny.local),
                              program=launcher).stdout.startswith("helper\n")
    assert "landlock MISSING, seccomp MISSING" in private_client.run("status").stdout
