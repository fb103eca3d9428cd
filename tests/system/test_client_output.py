"""A reply reaches its reader whole, however long that pauses, and however much it needs."""

import os
import subprocess

import pytest

from harness.crashes import Crasher
from harness.daemon import wait_until
from harness.metrics import metric
from harness.programs import BUILD

CALLS = 200_000


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return Crasher.build(tmp_path_factory.mktemp("crasher") / "app", 7)


@pytest.mark.parametrize("command", [["tracesymc", "symbolize"], ["compat/ftrace.py", "--input"]])
def test_a_reader_may_pause(daemon, client, app, tmp_path, command):
    trace = tmp_path / "trace"
    calls = "".join(f"{app.symbols[name]:#x} ({app.path})\n" for name in ("leaf", "main"))
    trace.write_text(calls * (CALLS // 2))
    with subprocess.Popen([BUILD / command[0], command[1], trace], stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL, env=client.env) as process:
        first = os.read(process.stdout.fileno(), 1)
        daemon.wait_for_log("path=/v1/symbolize status=200")
        wait_until(lambda: not metric(daemon, "jobs_running"), "the job to end")
        paused = first + process.stdout.read()
    assert process.returncode == 0
    with open(tmp_path / "out", "wb") as out:
        subprocess.run(process.args, stdout=out, stderr=subprocess.DEVNULL,
                       env=client.env, check=True)
    assert paused.count(b"leaf") == CALLS // 2 and paused == (tmp_path / "out").read_bytes()


def test_without_room_on_disk_the_client_waits(daemon, client, app, tmp_path):
    trace = tmp_path / "trace"
    trace.write_text(f"{app.symbols['leaf']:#x} ({app.path})\n" * CALLS)
    script = 'trap "" XFSZ; ulimit -f 2048; "$0" symbolize "$1" | { sleep 0.5; grep -c leaf; }'
    assert client.run("-c", script, client.program, trace, program="sh").stdout == f"{CALLS}\n"


@pytest.mark.parametrize("is_piped", [False, True])
def test_the_paths_of_many_modules_fit_no_query_and_no_json(client, app, tmp_path, is_piped):
    folder = tmp_path.joinpath(*14 * [250 * "d"])
    folder.mkdir(parents=True)
    for number in range(700):
        os.link(app.path, folder / f"lib{number}.so")
    log = tmp_path / "log"
    log.write_text("".join(f"  #0 0x1  ({path}+{app.symbols['leaf']:#x})\n"
                           for path in folder.iterdir()))
    result = client.run("symbolize", "-" if is_piped else log, input=log.read_bytes() * is_piped)
    assert result.stdout.count(" in leaf ") == 700
