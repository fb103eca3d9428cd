"""perf kills a drop-in that is silent for a second. Its upload must be finished all the same."""

import shutil
import subprocess
import threading

import pytest

from harness.daemon import wait_until
from harness.drop_ins import ADDR2LINE
from harness.programs import TIMEOUT_SECONDS
from harness.scripted_server import ScriptedServer
from harness.tiny import build_tiny
from harness.toolchain import run


@pytest.mark.parametrize("held", ["program", "debug file"])
def test_an_upload_outlives_the_drop_in(daemon, make_client, cleanup, tmp_path, held):
    tiny = build_tiny(tmp_path / "build/app")
    program, debug = shutil.copy(tiny.stripped(link=True), tmp_path), tiny.debug()
    shutil.copy(debug, tmp_path)
    slow = (debug if held == "debug file" else tiny.stripped(link=True)).read_bytes()
    server = cleanup.enter_context(ScriptedServer(daemon))
    reached, released = threading.Event(), threading.Event()
    cleanup.callback(released.set)

    def lose_the_first(request):
        if request.body != slow:
            return None
        if not reached.is_set():
            reached.set()
            released.wait()
            return b""
        released.wait()
        return None
    server.intercept = lose_the_first
    client = make_client(server.address)

    # The second one waits for its turn to send the file, and leaves no process behind.
    for _ in range(2):
        with subprocess.Popen([ADDR2LINE, "-e", program, "-aif"], env=client.env, bufsize=0,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              stderr=subprocess.PIPE) as drop_in:
            drop_in.stdin.write(f"{tiny.local:016x}\n,\n".encode())
            assert reached.wait(TIMEOUT_SECONDS)
            drop_in.kill()
            assert drop_in.communicate(timeout=TIMEOUT_SECONDS) == (b"", b"")
    released.set()
    wait_until(lambda: daemon.status()["indexer"]["runs"], "the file to be indexed")

    later = hex(tiny.addresses["work"])
    assert (client.run("-e", program, "-f", later, program=ADDR2LINE).stdout
            == run("addr2line", "-e", tiny.full, "-f", later))
    assert daemon.status()["indexer"]["runs"] == 1
