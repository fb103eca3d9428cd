"""First calls of programs without hooks: what is recorded, and that the program cannot tell."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from cases.first_calls import ACTOR
from harness.daemon import wait_until
from harness.programs import BUILD, TIMEOUT_SECONDS
from harness.recording import HEADER_FLAG, build_ids, instrumented, log_calls, names
from harness.toolchain import build_id, compile_program, run

RECORD = ("record", "--kind", "cygprofile")
MANY = [f"step_{n}" for n in range(10, 60)]
SIMPLE = """
    #define STEP(name) __attribute__((noipa)) int step_##name(void) { return __COUNTER__; }
    STEP(a) STEP(never) STEP(b)
    int main(void) { step_b(); step_a(); step_b(); }
"""
PLUGIN = """
    __attribute__((noipa)) static int step_NAME(void) { return 1; }
    __attribute__((noipa)) static int step_NAME_again(void) { return 2; }
    int entry(int n) { return n == 2 ? step_NAME_again() : step_NAME(); }
"""
HAS_KEYS = "ospke" in Path("/proc/cpuinfo").read_text()


def steps(trace):
    return [name for name in names(log_calls(trace)) if name.startswith(("step_", "split"))]


@pytest.fixture(scope="module")
def actor(tmp_path_factory):
    folder = tmp_path_factory.mktemp("breakpoints")
    for name in "one", "two":
        compile_program(folder / f"lib{name}.so", PLUGIN.replace("NAME", name), "-O2", "-shared",
                        "-fPIC")
    return compile_program(folder / "actor", ACTOR, "-O2", "-w", "-pthread", HEADER_FLAG)


@pytest.fixture
def play(actor, private_client, tmp_path):
    """Records scenes, which must print and end as they do alone. Returns the steps and stderr."""
    def played(script, *flags, before=()):
        command = [actor, *script.split()]
        alone = subprocess.run(command, capture_output=True, text=True, cwd=actor.parent)
        status = alone.returncode if alone.returncode >= 0 else 128 - alone.returncode
        first, *rest = *before, private_client.program
        result = private_client.run(*rest, *RECORD, *flags, "-o", tmp_path / "trace", "--",
                                    *command, program=first, cwd=actor.parent, status=status)
        assert result.stdout == alone.stdout
        return steps((tmp_path / "trace").read_text()), result.stderr
    return played


@pytest.mark.parametrize("script, expected", [
    ("b a b", "step_b step_a"),
    ("a fail b", "step_a"),
    ("hot", "split"),
    ("cold cold", "split split.cold"),
    ("a forks b", "step_a step_child step_b"),
    ("vforks a", "step_child step_a"),
    ("spawns a", "step_b step_a"),
    ("a reexec", "step_a step_b"),
    ("a thread_exec", "step_a step_b"),
    ("a first_ends", "step_a step_b"),
    ("plugins", "step_one step_two step_one_again"),
    ("traps", "step_handler step_a step_b step_c"),
    ("ignored a", "step_a"),
    ("caught a", "step_handler step_a"),
    ("transfers a", "step_a"),
    ("data a", "step_a"),
    ("a no_keys data forks reexec", "step_a step_child step_b"),
])
def test_each_first_call_is_recorded_and_nothing_changes(play, script, expected):
    assert play(script) == (expected.split(), "")


def test_threads_that_race_to_the_same_functions(play):
    recorded, said = play("threads")
    assert (sorted(recorded), said) == (["split", "split.cold", *MANY], "")
    assert [name for name in recorded if name in MANY] == MANY


@pytest.mark.parametrize("handler", ["count", "SIG_IGN"])
def test_its_own_sigtrap_while_another_thread_makes_first_calls(tmp_path, record, handler):
    """Each breakpoint in a thread that blocks or ignores SIGTRAP resets it for a moment."""
    many = [f"f{n}" for n in range(1000)]
    program = compile_program(tmp_path / "app", """
        #include <pthread.h>
        #include <signal.h>
        volatile int is_done, raised, caught;
        void count(int number, siginfo_t *info, void *unused) { caught += info->si_int; }
    """ + "".join(
        f"void {name}(void) {{}}" for name in many) + """
        void *work(void *unused) {
            sigset_t all;
            sigfillset(&all);
            pthread_sigmask(SIG_BLOCK, &all, 0);
            CALLS;
            is_done = 1;
            return 0;
        }
        int main(void) {
            struct sigaction action = { .sa_sigaction = (void *)HANDLER, .sa_flags = SA_SIGINFO };
            pthread_t thread;
            sigaction(SIGTRAP, &action, 0);
            pthread_create(&thread, 0, work, 0);
            for (; !is_done; raised++)
                pthread_sigqueue(pthread_self(), SIGTRAP, (union sigval){ 1 });
            return action.sa_sigaction == count && caught != raised;
        }
    """.replace("CALLS", "();".join(many) + "()").replace("HANDLER", handler), "-D_GNU_SOURCE",
        "-pthread")
    called = names(record(program, kind="cygprofile"))
    assert [name for name in called if re.fullmatch(r"f\d+", name)] == many


@pytest.mark.parametrize("wait", ["poll(&(struct pollfd){ ends[0], POLLIN }, 1, 60000)",
                                  "read(ends[0], &(char){ 0 }, 1)"])
def test_an_ignored_sigtrap_breaks_no_wait(tmp_path, record, wait):
    program = compile_program(tmp_path / "app", """
        #include <poll.h>
        #include <signal.h>
        #include <unistd.h>
        void went_on(void) {}
        int main(void) {
            int ends[2], parent = getpid();
            signal(SIGTRAP, SIG_IGN);
            pipe(ends);
            if (!fork()) {
                for (int i = 0; i < 20; i++)
                    usleep(5000), kill(parent, SIGTRAP);
                return write(ends[1], "x", 1) != 1;
            }
            if (WAIT == 1)
                went_on();
        }
    """.replace("WAIT", wait))
    assert "went_on" in names(record(program, kind="cygprofile"))


def test_threads_make_first_calls_while_sigtrap_is_ignored(tmp_path, record):
    """Ignoring it again after one thread's breakpoint must not discard another's."""
    many = [[f"f{thread}_{n}" for n in range(1000)] for thread in range(3)]
    program = compile_program(tmp_path / "app", """
        #include <pthread.h>
        #include <signal.h>
    """ + "".join(
        "".join(f"void {name}(void) {{}}" for name in own)
        + f"void *work{thread}(void *unused) {{ {'();'.join(own)}(); return 0; }}"
        for thread, own in enumerate(many)) + """
        int main(void) {
            void *(*works[])(void *) = { work0, work1, work2 };
            pthread_t threads[3];
            signal(SIGTRAP, SIG_IGN);
            for (int i = 0; i < 3; i++)
                pthread_create(threads + i, 0, works[i], 0);
            for (int i = 0; i < 3; i++)
                pthread_join(threads[i], 0);
            return signal(SIGTRAP, SIG_DFL) != SIG_IGN;
        }
    """, "-pthread")
    called = names(record(program, kind="cygprofile"))
    assert [[name for name in called if name.startswith(f"f{thread}_")]
            for thread in range(3)] == many


@pytest.mark.parametrize("script, number, expected", [
    ("a crash", signal.SIGSEGV, ["step_a", "step_c"]),
    ("a deadly_trap", signal.SIGTRAP, ["step_a"])])
def test_a_crash_is_the_programs_own(play, script, number, expected):
    recorded, said = play(script)
    assert recorded == expected and f"ended by signal {number:d}" in said


def test_a_call_has_its_own_process_and_thread(actor, record):
    calls = {call.name: call for call in record(actor, "forks", "first_ends", kind="cygprofile")}
    first, child, thread = calls["main"], calls["step_child"], calls["step_b"]
    assert first.pid == first.tid == thread.pid != thread.tid
    assert child.pid == child.tid != first.pid


@pytest.mark.parametrize("script, expected, words", [
    ("reads a b cold", "split step_a step_b split.cold", ""),
    ("a reads_much b", "step_a", "reads much of the code in"),
    ("a sends b", "step_a", "hands the kernel its code in"),
])
def test_a_program_that_reads_its_code(play, script, expected, words):
    """Without protection keys it sees the breakpoints, as the manual says."""
    if not HAS_KEYS:
        with pytest.raises(AssertionError):
            play(script)
        return
    recorded, said = play(script)
    assert sorted(recorded) == sorted(expected.split())
    assert words in said and said.count("\n") == bool(words)


@pytest.mark.parametrize("script, expected, words", [
    ("a patches b", "step_a", "writes to the code in"),
    ("traced a", "step_a", "is to be traced by another"),
    ("attaches a", "step_a", "is to be traced by another"),
])
def test_what_a_tracer_would_hinder_works_and_the_loss_is_told(play, script, expected, words):
    recorded, said = play(script)
    assert recorded == expected.split() and words in said and said.count("\n") == 1


def test_a_process_that_closes_its_memory_can_still_fork(play):
    mortal = [] if os.geteuid() else ["--bounding-set=-sys_ptrace,-dac_override,-dac_read_search"]
    recorded, said = play("hides a forks b", before=["setpriv", *mortal])
    assert recorded == ["step_a"] and "has closed its memory" in said


def test_a_filter_that_kills_for_protection_keys(actor, play):
    assert play("a data cold", before=[actor, "no_keys", "--"]) == (
        ["step_a", "split", "split.cold"], "")


def test_the_program_stops_the_recording(play):
    assert play("a stop b threads reads")[0] == ["step_a"]


def test_only_the_named_modules(play):
    recorded, said = play("a plugins", "--module", "libt*.so", "--module", "absent")
    assert recorded == ["step_two"] and "matches --module absent" in said and said.count("\n") == 1


def status_of(pid, field):
    return re.search(rf"^{field}:\s+(\S+)", Path(f"/proc/{pid}/status").read_text(), re.M)[1]


@pytest.fixture
def start(private_client, actor, tmp_path, cleanup):
    """Starts recording `a`, then a scene that prints its pid and waits, and then many more."""
    def started(scene, *flags):
        process = cleanup.enter_context(private_client.spawn(
            *RECORD, *flags, "-o", tmp_path / "trace", "--", actor, "a", scene, "threads", "traps",
            "reads" if HAS_KEYS else "data", "b", stderr=subprocess.PIPE, start_new_session=True))
        process.stdout.readline()
        return process, int(process.stdout.readline())
    return started


def finish(process, actor, said=""):
    """The rest of the program's output must be that of the scenes alone."""
    process.stdin.write("\n")
    process.stdin.close()
    expected = run(actor, "threads", "traps", "reads" if HAS_KEYS else "data", "b")
    assert process.stdout.read() == said + expected
    return process.wait(TIMEOUT_SECONDS)


def code_is_as_in_its_file(pid, program):
    line = re.search(rf"(\w+)-(\w+) r-xp (\w+) .* {program}", Path(f"/proc/{pid}/maps").read_text())
    start, end, offset = (int(each, 16) for each in line.groups())
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        code = os.pread(memory.fileno(), end - start, start)
    return code == program.read_bytes()[offset:offset + len(code)]


@pytest.mark.parametrize("scene", ["pause_here", "polls", "reads_long", "writes_long", "busy"])
@pytest.mark.parametrize("way", ["asked", "killed", "tracer ended"])
def test_the_program_runs_on_unharmed(start, actor, tmp_path, scene, way):
    process, pid = start(scene)
    assert not code_is_as_in_its_file(pid, actor)
    if way == "tracer ended":
        os.kill(int(status_of(pid, "TracerPid")), signal.SIGTERM)
    else:
        process.send_signal(signal.SIGUSR1 if way == "asked" else signal.SIGKILL)
    if way != "killed":
        assert "the trace is written" in process.stderr.readline()
        assert set(steps((tmp_path / "trace").read_text())) - {"step_child"} == {"step_a"}
    wait_until(lambda: status_of(pid, "TracerPid") == "0", "the tracer to leave")
    assert code_is_as_in_its_file(pid, actor)
    said = {"polls": "1\n", "reads_long": "0 0 0 0\n", "writes_long": f"{1 << 20}\n0 0 0 0\n"}
    status = finish(process, actor, said.get(scene, ""))
    assert status == (-signal.SIGKILL if way == "killed" else 0)


@pytest.mark.parametrize("stops_recording", [False, True])
def test_job_control(start, actor, tmp_path, stops_recording):
    process, pid = start("suspend")
    assert status_of(pid, "State") == "t"
    if stops_recording:
        process.send_signal(signal.SIGUSR1)
        assert "the trace is written" in process.stderr.readline()
        wait_until(lambda: status_of(pid, "State") == "T", "the program to stay stopped")
    os.kill(pid, signal.SIGCONT)
    assert finish(process, actor) == 0
    assert ("step_b" in steps((tmp_path / "trace").read_text())) != stops_recording


def test_ctrl_c_ends_the_program_and_leaves_the_trace(start, tmp_path, cleanup):
    # A shell starts a background job with SIGINT ignored, and the program would inherit that.
    cleanup.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_DFL))
    process, _ = start("pause_here")
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(TIMEOUT_SECONDS) == 128 + signal.SIGINT
    assert steps((tmp_path / "trace").read_text()) == ["step_a"]


def test_a_killed_tracer_is_told_of_and_leaves_no_trace(start, tmp_path):
    process, pid = start("pause_here")
    os.kill(int(status_of(pid, "TracerPid")), signal.SIGKILL)
    process.stdin.close()
    assert process.wait(TIMEOUT_SECONDS) != 0
    assert "tracesym-tracer was killed" in process.stderr.read()
    assert not (tmp_path / "trace").exists()


def test_where_tracing_is_forbidden_the_instrumented_way_works(actor, private_client, tmp_path):
    command = ("no_ptrace", "--", private_client.program, *RECORD, "--")
    # LeakSanitizer needs ptrace too.
    sanitizer = private_client.env.get("ASAN_OPTIONS", "") + ":detect_leaks=0"
    options = {"program": actor, "env": {"ASAN_OPTIONS": sanitizer}}
    result = private_client.run(*command, actor, "a", status=1, **options)
    assert "cannot be traced here (ptrace: Operation not permitted)" in result.stderr
    assert "build the program with -finstrument-functions" in result.stderr
    result = private_client.run(*command, instrumented(tmp_path / "app", SIMPLE), **options)
    assert (steps(result.stdout), result.stderr) == (["step_b", "step_a"], "")


@pytest.mark.parametrize("flags", [
    "-no-pie", "-static", "-static-pie", "-fuse-ld=gold", "-fuse-ld=mold",
    "-B/usr/lib/llvm-19/bin -fuse-ld=lld", "-Wl,-z,noseparate-code", "-fcf-protection",
    "-fsanitize=address",
])
def test_every_way_of_linking(private_client, tmp_path, flags):
    program = compile_program(tmp_path / "app", SIMPLE, "-O2", *flags.split())
    trace = private_client.run(*RECORD, "--", "sh", "-c", f"{program} && true",
                               env={"ASAN_OPTIONS": "detect_leaks=1"}).stdout
    assert steps(trace) == ["step_b", "step_a"] and "_start" in names(log_calls(trace))
    assert build_ids(trace)[str(program)] == build_id(program)


def test_hooks_and_breakpoints_in_one_trace(private_client, tmp_path):
    library = instrumented(tmp_path / "libone.so", PLUGIN.replace("NAME", "one"), "-shared",
                           "-fPIC")
    program = compile_program(tmp_path / "app", SIMPLE.replace("step_a();", "entry(0); step_a();"),
                              "-O2", "-w", "-Wno-implicit-function-declaration", library)
    trace = private_client.run(*RECORD, "--", program).stdout
    assert steps(trace) == ["step_b", "step_one", "step_a"]
    assert re.findall(r"# breakpoints \((.*)\)", trace) == [str(program)]


def test_a_static_program_stops_the_recording(private_client, tmp_path):
    source = SIMPLE.replace("step_a();", "tracesym_stop_recording(); step_a();")
    program = compile_program(tmp_path / "app", source, "-O2", "-static", HEADER_FLAG,
                              "-include", "tracesym-recorder.h")
    assert steps(private_client.run(*RECORD, "--", program).stdout) == ["step_b"]


def test_a_stripped_program_that_links_the_recorder_is_left_to_it(private_client, tmp_path):
    program = instrumented(tmp_path / "app", SIMPLE, "-static", "-s", "-Wl,--gc-sections",
                           BUILD / "libtracesym-recorder.a")
    result = private_client.run(*RECORD, "--", program)
    assert (result.stdout.count("\t0x"), result.stderr) == (3, "")


def functions_in(client, trace, *flags):
    text = client.run("symbolize", "--no-lines", *flags, "-", input=trace).stdout
    return [line.split("\t")[2] for line in text.splitlines() if "step_" in line]


@pytest.mark.parametrize("source", ["upload", "debug upload", "debuglink"])
def test_a_stripped_program_with_symbols_elsewhere(private_client, tmp_path, source):
    whole = compile_program(tmp_path / "build/app", SIMPLE, "-O2")
    program, debug = tmp_path / "app", tmp_path / "app.debug"
    run("strip", whole, "-o", program)
    result = private_client.run(*RECORD, "--", program, status=1)
    assert f"{program} is not recorded: it is stripped" in result.stderr
    assert "tracesymc upload" in result.stderr
    run("objcopy", "--only-keep-debug", whole, debug)
    if source == "debuglink":
        run("objcopy", f"--add-gnu-debuglink={debug}", program)
    else:
        private_client.run("upload", whole if source == "upload" else debug)
        debug.unlink()
    shutil.rmtree(whole.parent)
    result = private_client.run(*RECORD, "--", program)
    assert result.stderr == ""
    assert functions_in(private_client, result.stdout) == ["step_b", "step_a"]


def test_go_with_and_without_its_symbol_table(shared_client, tmp_path):
    (tmp_path / "app.go").write_text("""package main
        import "runtime"
        //go:noinline
        func step_a(done chan int) { runtime.GC(); done <- 1 }
        //go:noinline
        func step_b(p *int) (n int) { defer func() { recover(); n = 2 }(); return *p }
        func main() { done := make(chan int); go step_a(done); println(<-done, step_b(nil)) }
    """)
    run("go", "build", "-o", "app", "app.go", cwd=tmp_path,
        env={"GOCACHE": str(BUILD / "go-cache"), "GOFLAGS": ""})
    run("strip", "app", "-o", "stripped", cwd=tmp_path)
    for name in "app", "stripped":
        result = shared_client.run(*RECORD, "--", tmp_path / name)
        assert result.stderr == "1 2\n"
        assert functions_in(shared_client, result.stdout) == [
            "main.step_a", "main.step_b", "main.step_b.func1"]
