"""The daemon that the client starts by itself."""

import os
import resource
import select
import shutil
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness.daemon import suspend, wait_until
from harness.programs import BUILD, TIMEOUT_SECONDS
from harness.shop import FRAMES, ask, frames
from harness.toolchain import build_id


@pytest.fixture
def client(private_client):
    """Stops its daemon wherever the test has put the socket."""
    yield private_client
    private_client.run("stop")


def pid_of(client, **options):
    return client.run("status", "--format", "json", **options).json["pid"]


@contextmanager
def watching(pid):
    """Gives a function that says whether the process has ended."""
    pidfd = os.pidfd_open(pid)
    yield lambda: bool(select.select([pidfd], [], [], 0)[0])
    os.close(pidfd)


def link_of(client):
    return client.cache / "tracesym/socket"


def test_it_starts_once_stops_and_keeps_its_store(client, shop):
    client.run("upload", shop.program)
    pid = pid_of(client)
    assert pid_of(client) == pid
    assert link_of(client).resolve().parent == client.runtime / "tracesym"
    with watching(pid) as has_ended:
        assert client.run("stop").stderr == ""
        assert has_ended()
    assert "not running" in client.run("stop").stderr
    result = client.run("lookup", "--build-id", build_id(shop.program), *shop.inlined)
    assert frames(result.stdout) == FRAMES


def test_it_keeps_nothing_of_its_caller(client):
    reader, writer = os.pipe()
    with client.spawn("status", pass_fds=[writer], stderr=writer) as process:
        os.close(writer)
        process.stdout.read()
    assert select.select([reader], [], [], TIMEOUT_SECONDS)[0] and os.read(reader, 1) == b""
    os.close(reader)
    pid = pid_of(client)
    assert os.getsid(pid) not in (os.getsid(0), pid)
    assert os.readlink(f"/proc/{pid}/cwd") == "/"
    log = client.cache / "tracesym/daemon.log"
    wait_until(lambda: "listening on" in log.read_text(), "its log")


def test_it_is_free_of_its_callers_limits_and_priorities(client):
    processors = os.sched_getaffinity(0)
    client.run("-c", f'ulimit -S -f 8192 -t 100 -s 512; exec taskset -c '
               f'{min(processors)} chrt --batch 0 "$0" status', client.program, program="bash",
               env={"NOTIFY_SOCKET": str(client.folder / "notify")})
    pid = pid_of(client)
    assert not (client.cache / "tracesym/daemon.log.old").exists()
    for limit in resource.RLIMIT_FSIZE, resource.RLIMIT_CPU:
        assert resource.prlimit(pid, limit)[0] >= resource.getrlimit(limit)[1]
    assert resource.prlimit(pid, resource.RLIMIT_STACK)[0] == 8 << 20
    assert os.sched_getaffinity(pid) >= processors
    assert os.sched_getscheduler(pid) == os.SCHED_OTHER
    assert "NOTIFY_SOCKET" not in Path(f"/proc/{pid}/environ").read_text()


@pytest.mark.parametrize("limited", [["prlimit", f"--fsize={8 << 20}"], ["nice", "-n", "5"]],
                         ids=["hard limit", "niceness"])
def test_a_daemon_that_could_not_free_itself_is_replaced(client, limited):
    mortal = [] if os.geteuid() else ["--bounding-set=-sys_resource,-sys_nice"]

    def pid_when_limited():
        return client.run(*mortal, *limited, client.program, "status", "--format", "json",
                          program="setpriv").json["pid"]
    first = pid_when_limited()
    assert pid_when_limited() == first
    second = pid_of(client)
    assert second != first and pid_when_limited() == second


def test_clients_that_start_together_share_one_daemon(client):
    processes = [client.spawn("status") for _ in range(16)]
    pids = {process.communicate()[0].splitlines()[2] for process in processes}
    assert pids == {f"pid       {pid_of(client)}"}
    assert not (client.cache / "tracesym/daemon.log.old").exists()


def test_it_exits_when_idle(client):
    # On a busy machine, it may be gone before it has answered.
    client.run("status", env={"TRACESYM_IDLE_EXIT": "200ms"}, status=None)
    wait_until(lambda: not link_of(client).exists(), "the idle exit")
    assert "listening on" in (client.cache / "tracesym/daemon.log").read_text()


def test_a_co_process_outlasts_its_daemon(client, shop):
    with client.spawn("lookup", "-e", shop.program) as process:
        assert frames(ask(process, shop.inlined[0])) == FRAMES[:2]
        assert client.run("stop").stderr == ""
        assert frames(ask(process, shop.inlined[1])) == FRAMES[2:]
    assert process.returncode == 0


def test_a_daemon_that_dies_under_a_request_is_started_again(client):
    pid = pid_of(client)
    suspend(pid)
    with client.spawn("status") as process:
        descriptors = Path(f"/proc/{process.pid}/fd")
        wait_until(lambda: any(path.is_socket() for path in descriptors.iterdir()), "a connection")
        os.kill(pid, signal.SIGKILL)
        assert f"pid       {pid}\n" not in process.stdout.read()
    assert process.returncode == 0


def test_the_daemon_belongs_to_the_cache_folder(client):
    pid = pid_of(client)
    other_runtime = client.folder / "other-run"
    other_runtime.mkdir(mode=0o700)
    assert pid_of(client, env={"XDG_RUNTIME_DIR": str(other_runtime)}) == pid
    other_cache = {"XDG_CACHE_HOME": str(client.folder / "other-cache")}
    try:
        assert pid_of(client, env=other_cache) != pid
    finally:
        client.run("stop", env=other_cache)
    assert pid_of(client) == pid


def pose_as_another_version(client):
    socket = link_of(client).resolve()
    link_of(client).unlink()
    link_of(client).symlink_to(socket.rename(socket.with_name("0123456789ab-0.0.1.socket")))


@pytest.mark.parametrize("upset", [pose_as_another_version,
                                   lambda client: shutil.rmtree(client.runtime / "tracesym"),
                                   lambda client: shutil.rmtree(client.cache)],
                         ids=["other version", "socket deleted", "cache deleted"])
def test_a_daemon_that_cannot_serve_is_replaced(client, shop, upset):
    with watching(pid_of(client)) as has_ended:
        upset(client)
        assert frames(client.run("lookup", "-e", shop.program, *shop.inlined).stdout) == FRAMES
        assert has_ended()


def test_a_socket_path_may_be_longer_than_a_socket_address(client):
    runtime = client.folder / ("long" * 40)
    runtime.mkdir(mode=0o700)
    client.env["XDG_RUNTIME_DIR"] = str(runtime)
    assert pid_of(client) == pid_of(client)
    assert link_of(client).resolve().parent == runtime / "tracesym"


def test_without_xdg_folders_it_uses_home_and_a_closed_folder(client):
    del client.env["XDG_RUNTIME_DIR"], client.env["XDG_CACHE_HOME"]
    client.env["TMPDIR"] = str(client.folder)
    folder = client.folder / f"tracesym-{os.geteuid()}"
    folder.mkdir()
    folder.chmod(0o777)
    assert "yours alone" in client.run("status", status=1).stderr
    folder.rmdir()
    folder.symlink_to(client.runtime)
    assert "yours alone" in client.run("status", status=1).stderr
    folder.unlink()
    client.run("status")
    assert (client.folder / ".cache/tracesym/socket").resolve().parent == folder
    assert folder.stat().st_mode & 0o777 == 0o700


def test_a_failed_start_gives_the_daemons_reason(client):
    result = client.run("status", env={"TRACESYM_IDLE_EXIT": "soon"}, status=1)
    assert "did not start" in result.stderr and "daemon.log" in result.stderr
    assert "soon" in result.stderr and result.stderr.count("\n") == 1


def test_a_daemon_that_cannot_be_run_is_named(client, tmp_path):
    shutil.copy(BUILD / "tracesymc", tmp_path)
    (tmp_path / "tracesymd").touch()
    result = client.run("status", program=tmp_path / "tracesymc", status=1)
    assert f"cannot run {tmp_path}/tracesymd: Permission denied" in result.stderr


def test_a_named_server_never_falls_back(client):
    result = client.run("--server", f"unix:{client.folder}/absent", "status", status=1)
    assert f"no daemon answers at unix:{client.folder}/absent" in result.stderr
    assert not link_of(client).is_symlink()
