"""The installed units: systemd accepts them, and the daemon works within what they allow."""

import errno
import mmap
import re
import socket
import subprocess
from functools import cache

import pytest

from harness.access import caller, token_flags, write_tokens
from harness.daemon import wait_until
from harness.filtered import filtered_bindir
from harness.programs import BUILD, SOURCE
from harness.tiny import ask, build_tiny
from harness.toolchain import run

SERVICE = BUILD / "systemd/tracesymd.service"


def setting(name):
    return re.findall(rf"^{name}=(.*)", SERVICE.read_text(), re.MULTILINE)


@cache
def calls_of(name):
    if not name.startswith("@"):
        return {name}
    members = re.findall(r"^ +([@\w-]+)$", run("systemd-analyze", "syscall-filter", name), re.M)
    return set().union(*map(calls_of, members))


def filters_of_the_unit():
    """What systemd makes of the settings that it enforces through seccomp."""
    allowed = set()
    for line in setting("SystemCallFilter"):
        calls = set().union(*map(calls_of, line.lstrip("~").split()))
        allowed = allowed - calls if line.startswith("~") else allowed | calls
    families = {getattr(socket, name) for name in setting("RestrictAddressFamilies")[0].split()}
    assert setting("MemoryDenyWriteExecute") == setting("RestrictNamespaces") == ["yes"]
    both = mmap.PROT_WRITE | mmap.PROT_EXEC
    return [
        ["deny", str(errno.EAFNOSUPPORT),
         *(f"socket:0:0xff:{family}" for family in range(64) if family not in families)],
        ["deny", str(errno.EPERM), f"mmap:2:{both}:{both}",
         f"mprotect:2:{mmap.PROT_EXEC}:{mmap.PROT_EXEC}", "unshare", "setns"],
        ["deny", str(errno.ENOSYS), "clone3"],
        ["allow", str(getattr(errno, setting("SystemCallErrorNumber")[0])), *sorted(allowed)]]


@pytest.fixture
def units(tmp_path):
    """The units, naming the program of the build."""
    (tmp_path / SERVICE.name).write_text(
        re.sub(r"=\S+/tracesymd ", f'="{BUILD}/tracesymd" ', SERVICE.read_text()))
    (tmp_path / "tracesymd.socket").write_text((SOURCE / "systemd/tracesymd.socket").read_text())
    return [tmp_path / SERVICE.name, tmp_path / "tracesymd.socket"]


def test_systemd_has_no_complaint(units):
    done = subprocess.run(["systemd-analyze", "verify", "--man=no", *units], capture_output=True,
                          text=True)
    # It may also speak of the machine's own units.
    assert done.returncode == 0 and "tracesym" not in done.stdout + done.stderr


def test_the_exposure_is_low(units):
    report = run("systemd-analyze", "security", "--offline=true", units[0])
    assert float(re.search(r"Overall exposure level for \S+ ([\d.]+)", report)[1]) <= 2.0


def test_the_services_user_is_defined():
    (user,) = setting("User")
    assert re.search(rf"^u {user} ", (SOURCE / "systemd/tracesym.conf").read_text())


def test_a_reload_fails_with_a_bad_token_file(start_daemon, tmp_path):
    daemon, config = start_daemon(*token_flags(tmp_path)), tmp_path / "tracesymd.conf"
    config.write_text(f"token-file = {tmp_path}/tokens\n")
    script = " && ".join(setting("ExecReload")).replace("${MAINPID}", str(daemon.pid))
    script = re.sub(r"\S+/tracesymd --config \S+", f"'{BUILD}/tracesymd' --config {config}", script)
    assert subprocess.run(script, shell=True).returncode == 0
    write_tokens(tmp_path / "tokens", "half a-line\n")
    done = subprocess.run(script, shell=True, capture_output=True, text=True)
    assert done.returncode == 2 and "line 1" in done.stderr
    wait_until(lambda: caller(daemon, "bob").get("/v1/status").status == 401, "the revocation")


def test_the_sandbox_works_under_the_units_filters(start_daemon, tmp_path):
    # The leak checker would need ptrace().
    options = {"ASAN_OPTIONS": "detect_leaks=0"}
    daemon = start_daemon("--listen", "127.0.0.1:0", "--anonymous", env=options,
                          bindir=filtered_bindir(tmp_path, filters_of_the_unit()))
    assert all(daemon.status()["sandbox"].values())
    tiny = build_tiny(tmp_path / "app")
    for server in daemon, daemon.tcp:
        assert ask(server, server.upload(tiny.full)["digest"], tiny.local) == ("helper", 1)
