"""Binaries that nobody uploads: --symbol-path folders and --debuginfod servers."""

import re
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness.daemon import wait_until
from harness.drop_ins import LLVM_SYMBOLIZER
from harness.ports import reserved_port
from harness.programs import clean_environment
from harness.scripted_server import ScriptedServer
from harness.tiny import ask, build_tiny


@pytest.fixture
def tiny(tmp_path):
    return build_tiny(tmp_path / "build" / "app")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "symbols" / "deep").mkdir(parents=True)
    return tmp_path / "symbols"


class Server(ThreadingHTTPServer):
    """Gives every request its `answer`: a status, a file's bytes, or None for silence."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answer = 404
        self.paths = []
        self.awake = threading.Event()
        self.awake.set()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        answer = self.server.answer
        self.server.paths.append(self.path)
        self.server.awake.wait()
        if answer is None:
            self.rfile.read(1)
            return
        self.send_response(answer if isinstance(answer, int) else 200)
        self.end_headers()
        self.wfile.write(b"" if isinstance(answer, int) else answer)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def make_server(cleanup):
    def make():
        server = cleanup.enter_context(Server())
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        cleanup.callback(server.shutdown)
        cleanup.callback(server.awake.set)
        return server
    return make


def test_a_symbol_path_is_rescanned_by_build_id(start_daemon, tiny, folder):
    (folder / "notes.txt").write_text("no binary")
    (folder / "cut").write_bytes(tiny.full.read_bytes()[:2000])
    (folder / "loop").symlink_to(folder)
    daemon = start_daemon("--symbol-path", folder)
    assert ask(daemon, tiny.build_id, tiny.local) == "module_missing"
    shutil.copy(tiny.full, folder / "deep" / "any-name")
    # After a scan that was slow, the next has to wait.
    wait_until(lambda: ask(daemon, tiny.build_id, tiny.local) == ("helper", 1), "the next scan")


def test_a_symbol_path_completes_an_upload(start_daemon, tmp_path, folder):
    tiny = build_tiny(tmp_path / "app", "-gsplit-dwarf")
    for file in tiny.debug(), *tmp_path.glob("*.dwo"):
        shutil.move(file, folder)
    daemon = start_daemon("--symbol-path", folder)
    stored = daemon.upload(tiny.stripped())
    assert (stored["has"], stored["wants"]) == (["symbols", "lines"], [])
    assert ask(daemon, stored["digest"], tiny.local) == ("helper", 1)


def test_debians_debuginfod(start_daemon, cleanup, tiny, folder, tmp_path):
    for file in tiny.debug(), tiny.stripped():
        shutil.copy(file, folder)
    port = cleanup.enter_context(reserved_port())
    server = cleanup.enter_context(subprocess.Popen(
        ["debuginfod", "-F", "-p", str(port), "-d", tmp_path / "index", folder],
        env=clean_environment(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
    cleanup.callback(server.kill)
    url = f"http://127.0.0.1:{port}"
    for artifact in "debuginfo", "executable":
        probe = ["curl", "-fs", "--noproxy", "*", f"{url}/buildid/{tiny.build_id}/{artifact}"]
        wait_until(lambda: subprocess.run(probe, capture_output=True).returncode == 0, "its scan")

    daemon = start_daemon("--debuginfod", url + "/")
    assert ask(daemon, tiny.build_id, tiny.local, address_kind="file_offset") == ("helper", 1)
    assert ask(daemon, "00ff", 0) == "module_missing"
    server.kill()
    server.wait()
    assert ask(daemon, tiny.build_id, tiny.local) == ("helper", 1)
    assert ask(daemon, "00fe", 0) == "module_unavailable"


def test_only_a_404_is_remembered_and_an_upload_overrides_it(start_daemon, make_server, tiny):
    server = make_server()
    daemon = start_daemon("--debuginfod", server.url)
    for _ in range(3):
        assert ask(daemon, tiny.build_id, tiny.local) == "module_missing"
    assert server.paths == [f"/buildid/{tiny.build_id}/{artifact}"
                            for artifact in ("debuginfo", "executable")]
    daemon.upload(tiny.full)
    assert ask(daemon, tiny.build_id, tiny.local) == ("helper", 1)


@pytest.mark.parametrize("fault", ["busy", "silent", "junk", "cut", "other build"])
def test_a_failed_download_is_unavailable_and_tried_again(start_daemon, make_server, tiny, fault):
    server, whole = make_server(), tiny.full.read_bytes()
    other = build_tiny(tiny.full.with_name("other"), name="wrong", value=2).full.read_bytes()
    server.answer = {"busy": 503, "silent": None, "junk": b"<html>", "cut": whole[:5000],
                     "other build": other}[fault]
    daemon = start_daemon("--debuginfod", server.url, "--debuginfod-timeout",
                          "1s" if fault == "silent" else "2m")
    assert ask(daemon, tiny.build_id, tiny.local) == "module_unavailable"
    assert daemon.status()["binaries"] == 0
    server.answer = whole
    if fault == "silent":
        wait_until(lambda: ask(daemon, tiny.build_id, tiny.local) != "module_unavailable",
                   "a download in time")
    assert ask(daemon, tiny.build_id, tiny.local) == ("helper", 1)


@pytest.mark.parametrize("named", ["by build-id", "stripped"])
def test_a_drop_in_waits_for_a_slow_server(start_daemon, make_server, make_client, cleanup, tiny,
                                           named):
    """The server answers only after the drop-in has been told `pending`, and has asked again."""
    server = make_server()
    server.answer = tiny.full.read_bytes()
    server.awake.clear()
    proxy = cleanup.enter_context(ScriptedServer(start_daemon("--debuginfod", server.url)))

    def hurry(request):
        assert "wait=" in request.target
        if [earlier.path for earlier in proxy.requests].count("/v1/lookup") > 1:
            server.awake.set()
        else:
            request.target = re.sub(r"wait=\w+", "wait=0", request.target)
    proxy.intercept = hurry
    module = f"--obj={tiny.stripped()}" if named == "stripped" else f"--build-id={tiny.build_id}"
    done = make_client(proxy.address).run(module, hex(tiny.local), program=LLVM_SYMBOLIZER)
    assert done.stdout.startswith("helper\n") and not done.stderr


def test_a_server_that_hangs_is_not_waited_for_again(start_daemon, make_server, tiny):
    server = make_server()
    server.answer = None
    daemon = start_daemon("--debuginfod", server.url, "--debuginfod-timeout", "1s")
    assert ask(daemon, "00ff", 0) == "module_unavailable"
    stored = daemon.upload(tiny.stripped())
    wait_until(lambda: "still being fetched" in str(daemon.post(
        "/v1/lookup", json={"modules": [{"id": stored["digest"], "addresses": []}]},
        wait=0).json.get("warnings")), "an answer from the stripped file")


def test_the_next_server_stands_in(start_daemon, make_server, tiny):
    busy, good = make_server(), make_server()
    busy.answer, good.answer = 503, tiny.full.read_bytes()
    daemon = start_daemon("--debuginfod", busy.url, "--debuginfod", good.url)
    assert ask(daemon, tiny.build_id, tiny.local) == ("helper", 1)


def test_debuginfod_urls_in_the_environment_cause_no_call(start_daemon, make_server, make_client,
                                                          tiny):
    server = make_server()
    environment = {"DEBUGINFOD_URLS": server.url}
    daemon = start_daemon(env=environment)
    assert ask(daemon, tiny.build_id, tiny.local) == "module_missing"
    result = make_client("private").run("lookup", "-e", tiny.stripped(), hex(tiny.local),
                                        env=environment)
    assert (result.stdout, server.paths) == ("??\n??:0:0\n\n", [])
