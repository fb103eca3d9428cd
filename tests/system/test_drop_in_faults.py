"""The drop-ins answer every request, whatever becomes of the daemon or the file."""

import os
import select
import shutil
import signal
import subprocess
import threading
from pathlib import Path

import pytest

from harness.daemon import suspend, wait_until
from harness.http import Http
from harness.drop_ins import ADDR2LINE, LLVM_SYMBOLIZER
from harness.programs import TIMEOUT_SECONDS
from harness.scripted_server import ScriptedServer, problem, reply
from harness.toolchain import compile_program, run, symbol_addresses

MISS = "??\n??:0:0\n\n"


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("app") / "app", "int main(void) { return 0; }")


@pytest.fixture(scope="module")
def main(app):
    return hex(symbol_addresses(app)["main"])


@pytest.fixture(scope="module")
def hit(app, main):
    return run("llvm-symbolizer-19", "-e", app, main)


class Driver:
    """Asks one question at a time, and reads up to the empty line, as a sanitizer does."""

    def __init__(self, client, env=None, **options):
        self.process = subprocess.Popen(
            [LLVM_SYMBOLIZER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0,
            stderr=subprocess.PIPE, env=client.env | (env or {}), **options)

    def send(self, module, address):
        self.process.stdin.write(f'CODE "{module}" {address}\n'.encode())

    def receive(self):
        text = b""
        while not text.endswith(b"\n\n"):
            assert select.select([self.process.stdout], [], [], TIMEOUT_SECONDS)[0], "it hangs"
            more = self.process.stdout.read(4096)
            assert more, "it has exited"
            text += more
        return text.decode()

    def ask(self, module, address):
        self.send(module, address)
        return self.receive()

    def finish(self):
        """Its stderr. Both pipes must close, though a daemon that it started lives on."""
        errors = self.process.communicate(timeout=TIMEOUT_SECONDS)[1].decode()
        assert self.process.returncode == 0, errors
        return errors


@pytest.fixture
def drive(cleanup):
    def start(client, *arguments, **options):
        driver = Driver(client, *arguments, **options)
        cleanup.enter_context(driver.process)
        cleanup.callback(driver.process.kill)
        return driver
    return start


def private_daemon_pid(client):
    """Unlike `tracesymc status`, this starts none."""
    return Http(f"unix:{client.cache}/tracesym/socket").status()["pid"]


def test_misses_while_the_daemon_is_dead(drive, client, daemon, app, main, hit):
    driver = drive(client)
    assert driver.ask(app, main) == hit
    daemon.kill()
    assert [driver.ask(app, main) for _ in range(3)] == [MISS] * 3
    daemon.start()
    wait_until(lambda: driver.ask(app, main) == hit, "an answer")
    assert driver.finish().count("no daemon answers") == 1


def test_misses_while_the_daemon_hangs(drive, client, daemon, app, main):
    client.run("upload", app)
    driver = drive(client, {"TRACESYM_TIMEOUT": "1s"})
    suspend(daemon.pid)
    try:
        assert [driver.ask(app, main) for _ in range(300)] == [MISS] * 300
    finally:
        os.kill(daemon.pid, signal.SIGCONT)
    assert "silent" in driver.finish()


def test_a_private_daemon_inherits_nothing_and_is_started_again(drive, private_client, app, main,
                                                                hit):
    reader, writer = os.pipe()
    env = {"LD_PRELOAD": "libm.so.6", "TSAN_OPTIONS": "verbosity=0",
           "ASAN_OPTIONS": "verify_asan_link_order=0"}
    driver = drive(private_client, env, pass_fds=[writer])
    os.close(writer)
    assert driver.ask(app, main) == hit
    os.kill(private_daemon_pid(private_client), signal.SIGKILL)
    assert driver.ask(app, main) == hit
    assert driver.finish() == ""
    with open(reader, "rb") as pipe:
        assert select.select([pipe], [], [], TIMEOUT_SECONDS)[0] and not pipe.read()
    environment = Path(f"/proc/{private_daemon_pid(private_client)}/environ").read_text()
    assert "XDG_CACHE_HOME=" in environment and not any(name in environment for name in env)


@pytest.mark.parametrize("env, cause", [
    ({"XDG_CACHE_HOME": "/dev/null/cache"}, "XDG_CACHE_HOME"),
    ({"TRACESYM_IDLE_EXIT": "never ever"}, "did not start"),
    ({"TRACESYM_SERVER": "nonsense"}, "not a server's address")])
def test_misses_without_a_daemon(private_client, app, main, env, cause):
    result = private_client.run(program=LLVM_SYMBOLIZER, env=env,
                                input=f"{app} {main}\nDATA {app} 1\nFRAME {app} 1\n")
    assert result.stdout == f"{MISS}??\n0 0\n??:?\n\n??\n\n" and cause in result.stderr
    result = private_client.run("-aife", app, program=ADDR2LINE, env=env, input="10\n,\n")
    assert result.stdout == f"0x{16:016x}\n??\n??:0\n0x{0:016x}\n??\n??:0\n"


@pytest.mark.parametrize("answer", [
    problem(429, "busy", "Retry-After: 30"), problem(503, "pending", "Retry-After: 30"),
    problem(500, "internal"), reply(200, b""), reply(200, b"main\n\nhalf\n\n"),
    reply(200, b"main\na.c:1:1\n\n")[:-6], b"nonsense\r\n\r\n"], ids=range(7))
def test_misses_from_a_server_that_misbehaves(drive, make_client, shared_daemon, app, main, answer):
    with ScriptedServer(shared_daemon) as server:
        server.intercept = lambda request: answer if request.path == "/v1/lookup" else None
        driver = drive(make_client(server.address), {"TRACESYM_TIMEOUT": "200ms"})
        assert [driver.ask(app, main) for _ in range(3)] == [MISS] * 3
        assert driver.finish()


@pytest.mark.parametrize("fault, timeout, cause", [("silent", "1s", "too slow"),
                                                   ("pending", "1m", "still indexing")])
def test_waits_through_a_proxy_are_bounded(drive, make_client, shared_daemon, app, main, fault,
                                           timeout, cause):
    is_over = threading.Event()

    def intercept(request):
        if request.path != "/v1/lookup":
            return None
        if fault == "silent":
            is_over.wait(2 * TIMEOUT_SECONDS)
        return problem(503, "pending", "Retry-After: 60")
    with ScriptedServer(shared_daemon) as proxy:
        proxy.intercept = intercept
        driver = drive(make_client("http://symbols.invalid"),
                       {"http_proxy": proxy.address, "TRACESYM_TIMEOUT": timeout})
        try:
            assert driver.ask(app, main) == MISS
        finally:
            is_over.set()
        assert cause in driver.finish()


def test_a_bad_timeout_is_ignored(drive, shared_client, app, main, hit):
    driver = drive(shared_client, {"TRACESYM_TIMEOUT": "soon"})
    assert driver.ask(app, main) == hit and "TRACESYM_TIMEOUT" in driver.finish()


def test_one_round_trip_for_what_is_waiting(drive, make_client, shared_daemon, app, main, hit):
    with ScriptedServer(shared_daemon) as server:
        client = make_client(server.address)
        driver = drive(client)
        assert driver.ask(app, main) == hit
        server.requests.clear()
        assert [driver.ask(app, main) for _ in range(3)] == [hit] * 3
        assert [request.path for request in server.requests] == ["/v1/lookup"] * 3
        server.requests.clear()
        answers = client.run("-e", app, program=LLVM_SYMBOLIZER, input=f"{main}\n" * 500).stdout
        assert answers == hit * 500
        assert sum(request.path == "/v1/lookup" for request in server.requests) == 1


def test_many_at_once_send_the_file_once(drive, make_client, daemon, app, main, hit):
    with ScriptedServer(daemon) as server:
        client = make_client(server.address)
        drivers = [drive(client) for _ in range(12)]
        for driver in drivers:
            driver.send(app, main)
        assert [driver.receive() for driver in drivers] == [hit] * len(drivers)
        assert server.times_sent(app) == 1


def test_fifty_at_once_share_one_daemon_and_one_index(drive, make_client, app, main, hit):
    runs = []
    for count in (1, 50):
        client = make_client("private")
        drivers = [drive(client) for _ in range(count)]
        for driver in drivers:
            driver.send(app, main)
        assert [driver.receive() for driver in drivers] == [hit] * count
        assert not (client.cache / "tracesym/daemon.log.old").exists()
        runs.append(client.run("status", "--format", "json").json["indexer"]["runs"])
    assert runs[0] == runs[1]


def test_a_file_that_comes_late_and_is_rebuilt(drive, client, daemon, app, main, hit, tmp_path):
    driver, path = drive(client), tmp_path / "app"
    assert driver.ask(path, main) == MISS
    shutil.copy(app, path)
    wait_until(lambda: driver.ask(path, main) == hit, "an answer")
    compile_program(path, "int other(void) { return 1; }\nint main(void) { return other(); }")
    assert driver.ask(path, main) == hit
    daemon.stop()
    shutil.rmtree(daemon.state)
    daemon.start()
    assert driver.ask(path, main) == MISS
    errors = driver.finish()
    assert "No such file" in errors and "has been rebuilt" in errors


def test_files_that_are_no_binaries(drive, shared_client, app, main, hit, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "cut").write_bytes(app.read_bytes()[:100])
    driver = drive(shared_client)
    for name in ["fifo", "cut", ".", "x" * 70000, "a\0b"]:
        assert driver.ask(tmp_path / name, main) == MISS
    assert driver.ask(app, main) == hit
    assert len(driver.finish().splitlines()) == 5


def test_a_missing_file_of_addr2line_gets_misses_and_fails(shared_client):
    result = shared_client.run("-fe", "absent", program=ADDR2LINE, input="10\n,\n", status=1)
    assert result.stdout == "??\n??:0\n" * 2 and result.stderr.count("No such file") == 1


def test_a_name_cannot_end_a_reply(drive, shared_client, app, main, tmp_path):
    run("objcopy", "--redefine-sym", "main=ma\n\nin", app, tmp_path / "odd")
    assert drive(shared_client).ask(tmp_path / "odd", main).startswith("ma??in\n")


def test_line_ends_and_a_byte_order_mark(shared_client, app, main, hit):
    text = f"\ufeff{main}\r\n\t{main} \r\n{main}"
    assert shared_client.run("-e", app, program=LLVM_SYMBOLIZER, input=text).stdout == hit * 3
