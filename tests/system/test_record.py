"""The command: exit statuses, the ways to stop, crashes, limits, and recording without it."""

import fcntl
import os
import random
import shutil
import signal
import subprocess
import termios

import pytest

from harness.daemon import wait_until
from harness.programs import BUILD, TIMEOUT_SECONDS
from harness.recording import calls_of, instrumented, names, outline, tree_calls
from harness.toolchain import compile_program, run

both_kinds = pytest.mark.parametrize("kind", ["calltree", "cygprofile"])
# Its argument is a script, of one letter a step.
ACTOR = """
    #include <signal.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <tracesym-recorder.h>
    #include <unistd.h>
    void before(void) {}
    void after(void) {}
    int main(int argc, char **argv) {
        for (const char *step = argv[1]; *step; step++) switch (*step) {
            case 'b': before(); break;
            case 'a': after(); break;
            case 'm': for (int i = 0; i < 10000; i++) before(); break;
            case 's': tracesym_stop_recording(); break;
            case 'p': puts("ready"); fflush(stdout); break;
            case 'w': getchar(); break;
            case 'd': if (fork()) return 0; break;
            case 'z': usleep(100000); break;
            case 'x': execl(argv[0], argv[0], "a", (char *)0);
            case 'V': *(volatile int *)0 = 1;
            case 'A': abort();
            case 'K': raise(SIGKILL);
            case 'P': raise(SIGPIPE); break;
            default: _exit(*step - '0');
        }
    }
"""


@pytest.fixture(scope="module")
def actor(tmp_path_factory):
    return instrumented(tmp_path_factory.mktemp("actor") / "actor", ACTOR)


@pytest.fixture(scope="module")
def linked_actor(tmp_path_factory):
    return instrumented(tmp_path_factory.mktemp("linked") / "actor", ACTOR,
                        BUILD / "libtracesym-recorder.a")


@pytest.fixture
def start(private_client, actor, tmp_path, cleanup):
    """Starts recording a script into tmp_path/trace, and waits until it has printed."""
    def started(script, *flags):
        process = cleanup.enter_context(
            private_client.spawn("record", *flags, "-o", tmp_path / "trace", "--", actor, script))
        assert process.stdout.readline() == "ready\n"
        return process
    return started


def test_a_recorded_tree_is_symbolized_with_no_flags(actor, shared_client):
    trace = shared_client.run("record", "--", actor, "ba").stdout
    folded = shared_client.run("symbolize", "--format", "folded", "-", input=trace).stdout
    assert {"main;before 1", "main;after 1"} <= set(folded.splitlines())


def test_the_programs_output_never_mixes_with_the_trace(actor, private_client, tmp_path):
    result = private_client.run("record", "--", actor, "pb")
    assert (outline(tree_calls(result.stdout)), result.stderr) == ("main .before", "ready\n")
    result = private_client.run("record", "-o", tmp_path / "trace", "--", actor, "pb")
    assert (result.stdout, result.stderr) == ("ready\n", "")
    assert outline(tree_calls((tmp_path / "trace").read_text())) == "main .before"


def test_options_after_the_program_are_its_own(actor, private_client, tmp_path):
    output = tmp_path / "precious"
    output.write_text("kept")
    result = private_client.run("record", actor, "b", "-o", output, "--help")
    assert (outline(tree_calls(result.stdout)), output.read_text()) == ("main .before", "kept")


@both_kinds
@pytest.mark.parametrize("end, status", [("7", 7), ("V", 139), ("A", 134), ("K", 137), ("P", 141)])
def test_any_end_leaves_the_whole_trace_and_its_status(actor, private_client, kind, end, status):
    result = private_client.run("record", "--kind", kind, "--", actor, f"b{end}a", status=status)
    assert names(calls_of(kind, result.stdout)) == ["main", "before"]
    assert (f"ended by signal {status - 128}" in result.stderr) == (status > 128)


@both_kinds
def test_the_program_inherits_ignored_signals(actor, private_client, kind):
    """As a service of systemd does SIGPIPE."""
    def ignored(*before):
        return private_client.run("--ignore-signal=PIPE,CHLD", *before, "env",
                                  "--list-signal-handling", actor, "Pb", program="env").stderr
    alone = ignored()
    assert "PIPE" in alone and "CHLD" in alone
    assert ignored(private_client.program, "record", "--kind", kind, "--") == alone


def test_exec_keeps_the_calls_before_it(actor, record):
    assert outline(record(actor, "bx")) == "main .before main .after"


@both_kinds
def test_the_program_stops_the_recording(actor, record, kind):
    assert names(record(actor, "bsax", kind=kind)) == ["main", "before"]


def test_the_stop_function_is_harmless_when_nothing_records(actor, tmp_path):
    assert run(actor, "sp") == "ready\n"
    source = "#include <tracesym-recorder.h>\nint main() { tracesym_stop_recording(); }"
    run(instrumented(tmp_path / "app", source, "-Wall", "-Werror", "-static", compiler="g++"))


@pytest.mark.parametrize("way", ["function", "signal"])
def test_a_stop_writes_the_trace_while_the_program_runs_on(start, tmp_path, way):
    process = start("bspwa5" if way == "function" else "bpwa5")
    if way == "signal":
        process.send_signal(signal.SIGUSR1)
    wait_until((tmp_path / "trace").exists, "the trace")
    assert process.poll() is None
    process.communicate("\n", timeout=TIMEOUT_SECONDS)
    assert process.returncode == 5
    assert names(tree_calls((tmp_path / "trace").read_text())) == ["main", "before"]


def test_a_duration_writes_the_trace_while_the_program_runs_on(actor, private_client, tmp_path):
    def record_for(duration):
        with private_client.spawn("record", "--duration", duration, "-o", tmp_path / "trace", "--",
                                  actor, "bwa5", stderr=subprocess.PIPE) as process:
            news = process.stderr.readline()
            assert "runs on" in news and process.poll() is None
            is_written = "the trace is written" in news
            calls = names(tree_calls((tmp_path / "trace").read_text())) if is_written else []
            process.communicate("\n", timeout=TIMEOUT_SECONDS)
        assert process.returncode == 5
        return calls

    # On a busy machine, a short one is over before the program has made its calls.
    for duration in "500ms", "5s", "50s":
        if (calls := record_for(duration)) not in ([], ["main"]):
            break
    assert calls == ["main", "before"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_request_to_end_goes_to_the_program(start, tmp_path, number, cleanup):
    cleanup.callback(signal.signal, number, signal.signal(number, signal.SIG_DFL))
    process = start("bpwa")
    process.send_signal(number)
    assert process.wait(TIMEOUT_SECONDS) == 128 + number
    assert names(tree_calls((tmp_path / "trace").read_text())) == ["main", "before"]


def test_a_failure_is_told_at_the_stop_and_the_program_runs_on(actor, private_client):
    with private_client.spawn("record", "-o", "/dev/full", "--", actor, "bswp",
                              stderr=subprocess.PIPE) as process:
        assert "No space left" in process.stderr.readline()
        assert process.communicate("\n", timeout=TIMEOUT_SECONDS) == ("ready\n", "")
    assert process.returncode == 1


def test_control_c_ends_the_program_and_keeps_the_trace(actor, private_client, tmp_path, cleanup):
    keyboard, terminal = (cleanup.enter_context(open(fd, "wb", buffering=0)) for fd in os.openpty())

    def take_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    with private_client.spawn("record", "-o", tmp_path / "trace", "--", actor, "bpwa",
                              stdin=terminal, start_new_session=True,
                              preexec_fn=take_terminal) as process:
        assert process.stdout.readline() == "ready\n"
        keyboard.write(b"\x03")
        assert process.wait(TIMEOUT_SECONDS) == 128 + signal.SIGINT
    assert names(tree_calls((tmp_path / "trace").read_text())) == ["main", "before"]


def test_a_program_that_turns_into_a_daemon(actor, record, private_client, tmp_path):
    assert outline(record(actor, "bdza", flags=["--wait-children"])) == "main .before after"
    with private_client.spawn("record", "--", actor, "bdwa", stderr=subprocess.PIPE) as process:
        assert process.wait(TIMEOUT_SECONDS) == 0
        trace, errors = process.communicate("\n", timeout=TIMEOUT_SECONDS)
    assert outline(tree_calls(trace)) == "main .before"
    assert "--wait-children" in errors


def test_a_full_recording_keeps_the_first_calls_and_says_so(actor, private_client):
    result = private_client.run("record", "--max-size", "64K", "--", actor, "ma3", status=3)
    main, *rest = names(tree_calls(result.stdout))
    assert main == "main" and set(rest) == {"before"} and 2000 <= len(rest) <= 4096
    assert "full" in result.stderr and "--max-size" in result.stderr


@pytest.mark.parametrize("flags, exit_code, status, advice", [
    ([], 0, 1, "-finstrument-functions"),
    ([], 9, 9, "-finstrument-functions"),
    (["-finstrument-functions", "-static"], 0, 1, "libtracesym-recorder.a"),
])
def test_no_calls_is_an_error_that_keeps_the_old_trace(private_client, tmp_path, flags, exit_code,
                                                       status, advice):
    program = compile_program(tmp_path / "app", f"int main(void) {{ return {exit_code}; }}", *flags)
    (tmp_path / "trace").write_text("old")
    result = private_client.run("record", "-o", tmp_path / "trace", "--", program, status=status)
    assert f"no call was recorded from {program}" in result.stderr and advice in result.stderr
    assert (tmp_path / "trace").read_text() == "old"


@pytest.mark.parametrize("arguments, status, words", [
    ([], 2, "PROGRAM or --from"),
    (["--from", "x", "./actor"], 2, "PROGRAM or --from"),
    (["--from", "x", "--kind", "calltree"], 2, "--kind cannot change"),
    (["--kind", "sampled", "./actor", "p"], 2, "calltree|cygprofile"),
    (["--duration", "soon", "./actor", "p"], 2, "--duration takes"),
    (["--max-size", "33G", "./actor", "p"], 2, "64K to 32G"),
    (["--depth", "0", "./actor", "p"], 2, "--depth takes"),
    (["--depth", "2", "--kind", "cygprofile", "./actor", "p"], 2, "not for --kind cygprofile"),
    (["-o", "no/folder", "./actor", "p"], 1, "cannot write no/folder"),
    (["--from", "actor.c"], 1, "not a recording"),
    (["./absent"], 127, "cannot run ./absent"),
    (["actor"], 127, "write ./actor"),
    (["./actor.c"], 126, "Permission denied"),
])
def test_a_mistake_is_one_line_and_runs_nothing(actor, private_client, arguments, status, words):
    result = private_client.run("record", *arguments, status=status, cwd=actor.parent)
    assert words in result.stderr and result.stderr.count("\n") == 1 and not result.stdout


def test_an_installation_whose_path_has_a_space(installed, actor, make_client, tmp_path):
    prefix = shutil.copytree(installed, tmp_path / "my tools", symlinks=True)
    trace = make_client("private", prefix / "bin").run("record", "--", actor, "bx").stdout
    assert outline(tree_calls(trace)) == "main .before main .after"
    assert (prefix / "include/tracesym-recorder.h").is_file()
    assert (prefix / "libexec/tracesym/libtracesym-recorder.a").is_file()


@both_kinds
def test_a_linked_program_records_by_itself(linked_actor, private_client, tmp_path, kind):
    env = {"TRACESYM_RECORD": "raw", "TRACESYM_RECORD_KIND": kind}
    for script, status, expected in [("bx", 0, {"main", "before", "after"}),
                                     ("aK", -9, {"main", "after"})]:
        private_client.run(script, program=linked_actor, env=env, cwd=tmp_path, status=status)
        trace = private_client.run("record", "--from", tmp_path / "raw").stdout
        assert set(names(calls_of(kind, trace))) == expected


@pytest.mark.parametrize("env, words", [
    ({}, ""),
    ({"TRACESYM_RECORD": "no/folder"}, "no/folder: No such file"),
    ({"TRACESYM_RECORD": "."}, "File exists"),
    ({"TRACESYM_RECORD": "raw", "TRACESYM_RECORD_KIND": "sampled"}, "timed or xray"),
    ({"TRACESYM_RECORD": "raw", "TRACESYM_RECORD_MAX_SIZE": "1"}, "64K to 32G"),
])
def test_a_linked_program_runs_even_if_it_cannot_record(linked_actor, private_client, tmp_path,
                                                        env, words):
    result = private_client.run("bpa", program=linked_actor, env=env, cwd=tmp_path)
    assert result.stdout == "ready\n" and not os.listdir(tmp_path)
    assert words in result.stderr and result.stderr.count("\n") == bool(words)


@both_kinds
def test_a_damaged_recording_never_crashes_its_reader(linked_actor, private_client, tmp_path, kind):
    path = tmp_path / "raw"
    run(linked_actor, "bax", env={"TRACESYM_RECORD": str(path), "TRACESYM_RECORD_KIND": kind,
                                  "TRACESYM_RECORD_MAX_SIZE": "64K"})
    whole, rng, refusals = path.read_bytes(), random.Random(1), 0
    used = len(whole.rstrip(b"\0"))
    path.write_bytes(whole[:used // 2])
    assert "cut short" in private_client.run("record", "--from", path, status=1).stderr
    places = [place for place in range(16, used) if any(whole[place - 3:place + 1])]
    for _ in range(40):
        damaged = bytearray(whole)
        for place in rng.sample(places, 3):
            damaged[place] = rng.choice((0, 1, 0x7f, 0xff))
        path.write_bytes(damaged)
        result = private_client.run("record", "--from", path, status=None)
        assert result.status in (0, 1)
        refusals += "is damaged at byte" in result.stderr
    assert refusals
