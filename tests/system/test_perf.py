"""Recordings that perf makes of programs whose stacks are known by construction."""

import gzip
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness.daemon import wait_until
from harness.perf import (CLOCK, DWARF, FAULTS, TOUCHES, build_workload, perf_environment, record,
                          record_command, stacks_of, touches)
from harness.programs import SOURCE
from harness.toolchain import compile_program, run

# Spares a new daemon the debug file of libc.
QUICK = ("--debug-file-directory", "/nonexistent")
GRAPHS = {"fp": ("-g",), "dwarf": DWARF}
both_graphs = pytest.mark.parametrize("graph", GRAPHS.values(), ids=GRAPHS)


@pytest.fixture(scope="module")
def app(tmp_path_factory, shared_daemon):
    built = build_workload(tmp_path_factory.mktemp("perf"))
    shared_daemon.upload(built.program)
    shared_daemon.upload(built.debug)
    return built


@pytest.fixture
def data(tmp_path):
    return tmp_path / "perf.data"


@pytest.fixture
def folded(shared_client):
    return lambda *arguments, **options: shared_client.run(
        "symbolize", "--format", "folded", *arguments, **options)


@pytest.mark.parametrize("graph, flags", [
    (("-g",), ()), (("-g",), ("-no-pie",)), (DWARF, ("-fomit-frame-pointer",)),
    (DWARF, ("-fomit-frame-pointer", "-fno-asynchronous-unwind-tables", "-gz"))],
    ids=["fp", "fp-no-pie", "eh_frame", "debug_frame"])
def test_a_deleted_program_is_found_by_build_id(daemon, client, tmp_path, data, graph, flags):
    built = build_workload(tmp_path, *flags)
    record(data, built.program, flags=FAULTS + graph)
    client.run("upload", built.program, built.debug)
    built.program.unlink()
    built.debug.unlink()
    assert touches(daemon.post("/v1/symbolize", data, format="folded").ok().text) == TOUCHES
    assert touches(client.run("symbolize", "--format", "folded", *QUICK, data).stdout) == TOUCHES


@both_graphs
def test_time_is_shared_as_it_was_spent(app, folded, data, graph):
    record(data, app.program, "time", flags=CLOCK + graph)
    stacks = stacks_of(folded(data).stdout)
    slow, quick = (sum(weight for stack, weight in stacks.items() if f"main;{name};burn" in stack)
                   for name in ("slow", "quick"))
    assert slow / (slow + quick) == pytest.approx(0.75, abs=0.07)
    assert slow + quick > 0.9 * stacks.total()
    assert stacks.total() == len(run("perf", "script", "-F", "tid", "-G", "-i", data).split())
    assert stacks_of(folded("--value", "cpu-clock:u", data).stdout).total() == (
        stacks.total() * 500_000)


@pytest.mark.parametrize("flags", [
    ("-g", "-z"), (*DWARF, "-z"), (*DWARF, "--buildid-mmap", "-z"), ("-g", "--threads"),
    (*DWARF, "--threads", "-z"), ("-g", "--per-thread", "--no-timestamp"),
    (*DWARF, "-d", "--sample-cpu", "--sample-identifier", "-R", "-W")], ids=" ".join)
def test_every_way_to_record_gives_the_same_stacks(app, folded, data, flags):
    record(data, app.program, flags=FAULTS + flags)
    assert touches(folded(data).stdout) == TOUCHES


def test_a_pipe_is_read(app, folded, tmp_path):
    piped = subprocess.run([*record_command("-", *FAULTS, *DWARF), app.program], check=True,
                           stdout=subprocess.PIPE, env=perf_environment(tmp_path)).stdout
    assert touches(folded("--value", "page-faults", input=piped).stdout) == TOUCHES


def test_curl_sends_a_folder_as_an_archive(app, shared_daemon, shared_client, data, tmp_path):
    record(data, app.program, flags=(*FAULTS, "-g", "--threads"))
    for kind in ("gnu", "posix"):
        run("tar", "czf", "data.tgz", f"--format={kind}", data.name, cwd=tmp_path)
        assert touches(shared_daemon.post(
            "/v1/symbolize", tmp_path / "data.tgz", format="folded").ok().text) == TOUCHES
    assert "give the folder" in shared_client.run("symbolize", data / "data", status=1).stderr


def test_a_recording_in_gzip_is_read(app, folded, data):
    record(data, app.program)
    assert touches(folded("-", input=gzip.compress(data.read_bytes())).stdout) == TOUCHES


def test_a_killed_perf_leaves_its_samples(app, folded, data, tmp_path):
    command = [*record_command(data, *FAULTS, "-g", "--no-buffering"), app.program, "wait"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          env=perf_environment(tmp_path)) as perf:
        assert perf.stdout.readline() == b"done\n"
        wait_until(lambda: data.stat().st_size > 100_000, "perf to write")
        os.kill(perf.pid, signal.SIGKILL)
    result = folded(data)
    assert touches(result.stdout) == TOUCHES
    assert "perf did not finish" in result.stderr


@pytest.mark.parametrize("events", [
    ("-e", "page-faults/period=1/", "-e", "minor-faults/period=2/", "-g"),
    ("-e", "page-faults/period=1,call-graph=dwarf/", "-e", "minor-faults/period=2,call-graph=fp/")],
    ids=["one layout", "two layouts"])
def test_each_event_is_a_value(app, folded, data, events):
    # Each processor counts its own periods.
    record(data, "taskset", "-c", str(min(os.sched_getaffinity(0))), app.program, flags=events)
    second = run("perf", "evlist", "-i", data).split()[1]
    assert touches(folded(data).stdout) == TOUCHES
    assert touches(folded("--value", second, data).stdout) == TOUCHES
    assert touches(folded("--value", f"{second}.samples", data).stdout) == {
        stack: count // 2 for stack, count in TOUCHES.items()}


@both_graphs
def test_threads_forks_execs_and_reused_addresses(app, folded, data, tmp_path, graph):
    plugins = [compile_program(tmp_path / f"{name}.so", f"""
        __attribute__((noipa)) static void {name}(void (*call)(long), long n) {{ call(n); }}
        void run(void (*call)(long), long n) {{ {name}(call, n); }}
        """, "-shared", "-fPIC") for name in ("red", "blue")]
    addresses = record(data, app.program, "family", *plugins, flags=FAULTS + graph).split()
    assert addresses[0] == addresses[1]
    found = touches(folded(data).stdout)
    assert {re.sub(".*in_thread", "in_thread", stack): n for stack, n in found.items()} == {
        "in_thread;touch;poke": 7, "main;family;in_child;touch;poke": 11,
        "main;after_exec;touch;poke": 13, "main;family;in_plugin;run;red;touch;poke": 3,
        "main;family;in_plugin;run;blue;touch;poke": 5}
    assert touches(folded("--thread", "worker", data).stdout, "in_thread") == {
        "in_thread;touch;poke": 7}


def test_unwinding_passes_odd_frames_and_invents_none(app, folded, data):
    record(data, app.program, "odd", flags=FAULTS + DWARF)
    result = folded(data)
    found = touches(result.stdout, root="")
    by_count = {count: stack for stack, count in found.items()}
    assert len(found) == 6
    assert re.fullmatch("_start;.*;main;interrupted;.*;__restore_rt;handler;touch;poke",
                        by_count[signal.SIGUSR1])
    assert re.fullmatch(r"\[cut\](;deep){7,9};touch;poke", by_count[9])
    assert re.fullmatch("_start;.*;main;realigned;touch;poke", by_count[4])
    assert by_count[6] == "__start_context;fiber;touch;poke"
    assert by_count[5] == "[cut];without_table;touch;poke"
    assert by_count[2] == "[cut];wrong_table;touch;poke"
    assert "are cut where their saved bytes end" in result.stderr


def test_a_chain_at_the_kernels_limit_is_cut(app, folded, data):
    record(data, app.program, "odd", flags=("-e", "page-faults/period=1,max-stack=8/", "-g"))
    assert touches(folded(data).stdout)["[cut];" + "deep;" * 7 + "touch;poke"] == 9


def test_a_debug_file_names_chains_but_cannot_unwind(daemon, tmp_path, data):
    built = build_workload(tmp_path)
    daemon.upload(built.debug)
    record(data, built.program)
    assert touches(daemon.post("/v1/symbolize", data, format="folded").ok().text) == TOUCHES
    record(data, built.program, flags=FAULTS + DWARF)
    reply = daemon.post("/v1/symbolize", data, format="folded").ok()
    assert touches(reply.text) == {"[cut];touch;poke": 80}
    assert any("upload the program too" in warning for warning in reply.warnings)
    daemon.upload(built.program)
    assert touches(daemon.post("/v1/symbolize", data, format="folded").ok().text) == TOUCHES


def test_a_debuginfod_server_supplies_both_files(app, start_daemon, data):
    server = start_daemon("--listen", "127.0.0.1:0", "--anonymous")
    server.tcp.upload(app.program)
    server.tcp.upload(app.debug)
    record(data, app.program, flags=FAULTS + DWARF)
    daemon = start_daemon("--debuginfod", server.tcp.address)
    reply = daemon.post("/v1/symbolize", data, format="folded").ok()
    assert touches(reply.text) == TOUCHES, reply.warnings


def test_perfs_cache_outlives_a_rebuild(shared_client, folded, tmp_path, data):
    program = compile_program(tmp_path / "app", (SOURCE / "tests/cases/workload.c").read_text())
    record(data, program, flags=FAULTS + DWARF, home=shared_client.folder)
    compile_program(program, "int main(void) { return 0; }")
    assert touches(folded(data).stdout) == TOUCHES


def test_another_build_without_build_ids_is_refused(folded, tmp_path, data):
    built = build_workload(tmp_path)
    record(data, built.program, flags=(*FAULTS, *DWARF, "-z"))
    build_workload(tmp_path, "-O0")
    result = folded("-e", built.program, data)
    assert "not the build that was traced" in result.stderr
    in_program = {stack: n for stack, n in stacks_of(result.stdout).items() if "(app)" in stack}
    assert in_program["[cut];?? (app)"] >= 80
    assert not re.search(r"\b(main|touch|heavy|light|fresh)\b", " ".join(in_program))


def test_a_file_that_was_replaced_gets_no_name_of_its_successor(app, folded, tmp_path, data):
    build_workload(tmp_path, "-O0")
    shutil.copy(app.program, tmp_path / "next")
    record(data, "sh", "-c", f"cd {tmp_path}; ./app exec; rm app; cp next app; ./app")
    result = folded(data)
    assert touches(result.stdout) == TOUCHES
    assert "one of several files that had this path" in result.stderr


@pytest.mark.parametrize("backdates", [False, True])
def test_a_rebuild_is_not_taken_from_the_path(folded, tmp_path, data, backdates):
    source = (SOURCE / "tests/cases/workload.c").read_text()
    program = compile_program(tmp_path / "app", source)
    record(data, program, flags=(*FAULTS, "-z"))
    compile_program(tmp_path / "next", source.replace("touch", "never_ran")).rename(program)
    if backdates:
        os.utime(program, (1, 1))
    result = folded(data)
    assert "never_ran" not in result.stdout and "has been replaced since it ran" in result.stderr


@pytest.mark.parametrize("graph", [(), ("-g",), DWARF], ids=["flat", "fp", "dwarf"])
def test_the_build_id_of_a_successor_is_not_trusted(folded, shared_daemon, tmp_path, data, graph):
    build_workload(tmp_path)
    successor = compile_program(tmp_path / "next", (SOURCE / "tests/cases/workload.c").read_text())
    shared_daemon.upload(successor)
    record(data, "sh", "-c", f"cd {tmp_path}; ./app; rm app; cp next app", flags=FAULTS + graph)
    assert "was replaced while perf ran" in folded(data, status=2).stderr
    if graph:
        reply = shared_daemon.post("/v1/symbolize", data, format="folded").ok()
        assert any("app: the binary is not the build" in warning for warning in reply.warnings)
        assert not re.search(r"\b(touch|poke|fresh|burn)\b", reply.text)


def test_a_trace_cannot_have_any_text_file_sent(app, daemon, client, data, tmp_path, cleanup):
    secret = tmp_path / "secret"
    secret.write_text("2024 01 my pin\n2024 02 password\n")
    client.run("symbolize", input=f"0x2024 ({secret})\n", status=None)
    assert daemon.status()["binaries"] == 0
    symbols = Path(record(data, app.program, "jit").strip())
    cleanup.callback(symbols.unlink)

    def refusal():
        result = client.run("symbolize", "--format", "folded", *QUICK, data)
        assert "JS:" not in result.stdout
        return result.stderr
    os.utime(symbols, (1, 1))
    assert "may not be from one boot" in refusal()
    os.utime(symbols)
    os.chown(symbols, 65534, -1)
    assert "belongs to another user" in refusal()
    assert "JS:" in client.run("symbolize", "-e", symbols, *QUICK, data).stdout
    shutil.move(symbols, secret)
    symbols.symlink_to(secret)
    assert "it is a link" in refusal()


def test_a_jit_map_names_what_it_is_sure_of(app, folded, shared_daemon, data, cleanup):
    symbols = Path(record(data, app.program, "jit").strip())
    cleanup.callback(symbols.unlink)
    expected = {"main;jit;JS:*first /a b.js:1;touch;poke": 2,
                "main;jit;int Second.run(int, long);touch;poke": 3,
                f"main;jit;?? ({symbols.name});touch;poke": 4}
    result = folded(data)
    assert touches(result.stdout) == expected
    assert symbols.name not in result.stderr
    for text in (symbols.read_text(), "\r\n" + symbols.read_text().replace("\n", "\r\n")):
        parts = [("trace", data), ("binary", (symbols.name, text.encode()))]
        assert touches(shared_daemon.post(
            "/v1/symbolize", parts=parts, format="folded").ok().text) == expected


@pytest.mark.parametrize("flags, caches", [(DWARF, True), (DWARF, False), ((*DWARF, "-z"), False)],
                         ids=["perf's cache", "the running kernel", "no build-ids"])
def test_the_kernel_and_the_vdso_are_named(app, shared_client, folded, data, flags, caches):
    record(data, app.program, "system", flags=("-e", "cpu-clock", "-F", "2000", *flags),
           home=shared_client.folder if caches else None)
    stacks = stacks_of(folded("--no-inlines", data).stdout)

    def share(pattern):
        return sum(n for stack, n in stacks.items() if re.search(pattern, stack)) / stacks.total()
    read = r"\w*read;(\w*syscall_cancel;)*entry_SYSCALL.*;vfs_read;"
    assert share(f"^_start;.*;main;in_kernel;{read}") > 0.3
    # How much of clock_gettime() is spent in the vdso depends on the processor.
    in_vdso = run("perf", "script", "-i", data, "-G", "-F", "ip,dso").count("([vdso])")
    named = share(r"^_start;.*;main;in_\w+;.*clock[^;]*;[^;]*vdso[^;]*$") * stacks.total()
    assert round(named) == in_vdso > 0


def test_what_the_kernel_provides_is_stored_under_its_name(app, daemon, client, data):
    record(data, app.program, "system", flags=("-e", "cpu-clock", "-F", "2000", *DWARF))
    client.run("symbolize", "--format", "folded", data)
    stored = daemon.get("/v1/binaries", keep="any").ok().json["binaries"]
    assert {"[vdso]", "kallsyms"} <= {binary["name"] for binary in stored}


def test_kallsyms_must_fit_the_kernel(app, shared_daemon, data):
    record(data, app.program, "system", flags=("-e", "cpu-clock:k", "-g"))
    symbols = Path("/proc/kallsyms").read_text()
    ends = re.findall(r"(?m)^\w+ \w (?:_text|_stext|_etext|_edata|vfs_read)\n", symbols)

    def reply(lines):
        parts = [("trace", data), ("binary", ("[kernel.kallsyms]", "".join(lines).encode()))]
        return shared_daemon.post("/v1/symbolize", parts=parts, format="folded").ok()
    assert "vfs_read" in reply(ends).text
    other = reply(f"{int(line[:16], 16) + 64 * (' _e' in line):x}{line[16:]}" for line in ends)
    assert "vfs_read" not in other.text and "another size" in " ".join(other.warnings)
