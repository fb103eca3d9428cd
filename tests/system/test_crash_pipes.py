"""tracesymc symbolize at the end of a pipe whose writer is still running."""

import os
import select
import signal
import subprocess

import pytest

from harness.crashes import BASE, Crasher, without_columns
from harness.daemon import suspend
from harness.programs import TIMEOUT_SECONDS


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return Crasher.build(tmp_path_factory.mktemp("crasher") / "app", 5)


@pytest.fixture
def pipe(client):
    with client.spawn("symbolize", stderr=subprocess.PIPE) as process:
        yield process
        process.kill()


def exchange(pipe, text, lines=None):
    """Write `text`, and wait for that many lines, or else for as many bytes."""
    os.write(pipe.stdin.fileno(), text.encode())
    reply = ""
    while reply.count("\n") < lines if lines else len(reply) < len(text):
        assert select.select([pipe.stdout], [], [], TIMEOUT_SECONDS)[0]
        more = os.read(pipe.stdout.fileno(), 1 << 16)
        assert more
        reply += more.decode()
    return without_columns(reply)


def finish(pipe, status):
    rest, messages = pipe.communicate(timeout=TIMEOUT_SECONDS)
    assert (rest, pipe.returncode) == ("", status)
    return messages


def test_numbers_and_prompts_survive_between_pieces(pipe, app):
    assert exchange(pipe, "1\n2\n") == "1\n2\n"
    assert exchange(pipe, "name: ") == "name: "
    first, rest = app.sanitizer(0)[:20], app.sanitizer(0)[20:]
    assert exchange(pipe, "x\n" + first, 1) == "x\n"
    assert exchange(pipe, rest, 2) == app.named(0)
    assert exchange(pipe, "    ") == "    "
    assert "    " + exchange(pipe, app.sanitizer(1)[4:], 2) == app.named(2)
    assert finish(pipe, 0) == ""


def test_markup_keeps_its_context_and_its_writer(pipe, app):
    frame = "{{{bt:0:%#x}}}\n" % (BASE + app.returned)
    for line in app.markup_context().splitlines(keepends=True):
        assert exchange(pipe, line) == line
    assert f"inner {app.place(3)}" in exchange(pipe, frame, 2)
    exchange(pipe, "==1==ERROR: AddressSanitizer: SEGV\n")
    assert f"outer {app.place(5)}" in exchange(pipe, frame, 1)
    exchange(pipe, "{{{reset}}}\n")
    assert exchange(pipe, frame) == frame
    assert "no_module" in finish(pipe, 0)


def test_text_outlives_the_daemon(pipe, daemon, app):
    assert exchange(pipe, app.sanitizer(), 2) == app.named()
    daemon.kill()
    assert exchange(pipe, app.sanitizer()) == app.sanitizer()
    daemon.start()
    while exchange(pipe, app.sanitizer(), 1) == app.sanitizer():
        continue
    assert finish(pipe, 1).count("passed on as it is") == 1


@pytest.mark.parametrize("first", ["", "started\n"])
def test_text_passes_while_the_daemon_hangs(client, daemon, app, first):
    with client.spawn("symbolize", stderr=subprocess.PIPE,
                      env=client.env | {"TRACESYM_TIMEOUT": "1s"}) as pipe:
        assert exchange(pipe, first) == first
        suspend(daemon.pid)
        try:
            for _ in range(10):
                assert exchange(pipe, app.sanitizer()) == app.sanitizer()
            assert "silent" in finish(pipe, 1)
        finally:
            os.kill(daemon.pid, signal.SIGCONT)


def test_text_passes_without_any_daemon(client, app, tmp_path):
    log = f"a\0\n{app.sanitizer()}b"
    assert client.run("--server", f"unix:{tmp_path}/none", "symbolize", input=log,
                      status=1).stdout == log


def test_a_lone_binary_is_not_taken_for_the_library_of_one_piece(client, app):
    frame = f"    #0 0x10  (/gone/libc.so+{app.returned:#x})\n"
    with client.spawn("symbolize", "-e", app.path, stderr=subprocess.PIPE) as pipe:
        assert exchange(pipe, frame) == frame
        assert "module_missing" in finish(pipe, 0)


def test_the_title_eip_holds_for_the_next_piece(pipe, app):
    frame = f"{app.path}(+{app.returned:#x})[{0x7f0000000000 + app.returned:#x}]"
    assert exchange(pipe, "EIP:\n") == "EIP:\n"
    assert exchange(pipe, frame + "\n", 1) == f"{frame} in outer {app.place(5)}\n"
    assert exchange(pipe, frame + "\n", 2).endswith(f" in outer {app.place(4)}\n")


def test_a_piece_needs_its_context(shared_daemon):
    for body in b"", b"not a context\n":
        reply = shared_daemon.post("/v1/symbolize/piece", body)
        assert reply.problem(422, "bad_trace")["line"] == 1
