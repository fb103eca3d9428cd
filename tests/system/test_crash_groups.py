"""Which crashes are the same bug. Each file is named after the bug that it was told to show."""

import gzip
import os
import shutil
import subprocess

import pytest

from harness import dumps
from harness.bugs import MEMORY_BUGS, SOURCE, build_releases, crash
from harness.toolchain import build_id, compile_program, run


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    return build_releases(tmp_path_factory.mktemp("checked"), "-fsanitize=address",
                          compiler="clang-19")


@pytest.fixture(scope="module")
def handled(tmp_path_factory):
    return build_releases(tmp_path_factory.mktemp("handled"), "-DHANDLER")


@pytest.fixture(scope="module")
def reports(checked):
    return {f"{bug}-{program.parent.name}": crash(program, bug)
            for bug in MEMORY_BUGS for program in checked}


def save(folder, logs):
    folder.mkdir(exist_ok=True)
    for name, text in logs.items():
        (folder / name).write_text(text)
    return folder


def group(client, *arguments, **options):
    return client.run("crashes", "--format", "json", *arguments, **options).json


def bugs_by_signature(reply):
    """The bugs in each group, with as many repeats as it has files."""
    found = {each["signature"]: [os.path.basename(name).split("-")[0] for name in each["examples"]]
             for each in reply["groups"]}
    assert len(found) == len(reply["groups"])
    return found


MEMORY_GROUPS = {"read_header | run | main": ["null"] * 2,
                 "drop_session | run | main": ["freed"] * 2,
                 "copy_name | run | main": ["overrun"] * 2,
                 "digit | parse_width | run": ["width"] * 2,
                 "digit | parse_height | run": ["height"] * 2}


def test_five_bugs_of_two_builds(shared_client, checked, reports, tmp_path):
    others = {"leak": crash(checked[0], "leak"), "passed": "all tests passed\n", "empty": ""}
    assert "Direct leak" in others["leak"] and "freed by thread" in reports["freed-1.0"]
    save(tmp_path, reports | others | {"overrun-again": reports["overrun-2.0"]})
    reply = group(shared_client, tmp_path)
    assert bugs_by_signature(reply) == MEMORY_GROUPS | {"copy_name | run | main": ["overrun"] * 3}
    largest = reply["groups"][0]
    assert (largest["count"], largest["builds"], largest["cause"]) == (3, 2, "heap-buffer-overflow")
    assert [frame["function"] for frame in largest["runtime_frames"]] == ["strcpy"]
    source = checked[0].with_suffix(".c")
    assert largest["frames"][0]["file"] == str(source)
    assert "void copy_name" in source.read_text().splitlines()[largest["frames"][0]["line"] - 1]
    assert reply["without_crash"]["examples"] == [str(tmp_path / name) for name in sorted(others)]
    assert (reply["inputs"], reply["crashes"]) == (14, 11)

    text = shared_client.run("crashes", "--examples", "1", tmp_path).stdout
    assert text.startswith("3 crashes: copy_name | run | main\n  heap-buffer-overflow, at\n")
    assert f"\n3 inputs without a crash\n  {tmp_path}/empty\n  and 2 more\n" in text
    assert text.endswith("\n11 crashes in 5 groups, from 14 inputs\n")


def test_over_http_with_stored_builds(daemon, checked, reports):
    parts = [("trace", (name, text.encode())) for name, text in reports.items()]
    daemon.upload(checked[0])
    reply = daemon.post("/v1/crashes", parts=parts).ok().json
    assert reply["missing_modules"] == [{"name": str(checked[1]), "build_id": build_id(checked[1])}]
    for each in reply["groups"]:
        assert each["is_named"] == each["examples"][0].endswith("1.0") and each["count"] == 1
    # The file has the name of both builds' module, and must not stand in the stored one's way.
    reply = daemon.post("/v1/crashes", parts=[*parts, ("binary", checked[1])]).ok().json
    assert bugs_by_signature(reply) == MEMORY_GROUPS and not reply["missing_modules"]

    ids = [daemon.post("/v1/traces", text, name=name).ok().json["trace_id"]
           for name, text in reports.items()]
    reply = daemon.post("/v1/crashes", json={"traces": ids}, depth=1).ok().json
    assert bugs_by_signature(reply)["digit"] == ["width"] * 2 + ["height"] * 2
    assert reply["groups"][0]["trace_ids"] == ids[-4:]
    assert "one for each" in daemon.post("/v1/crashes", json={"traces": ids}, name="a").problem(
        400, "bad_option")["detail"]


def test_one_log_with_many_crashes_and_logs_that_have_names(shared_client, checked, reports,
                                                            tmp_path):
    named = crash(checked[0], "overrun", options="symbolize=1:external_symbolizer_path="
                  + run("which", "llvm-symbolizer-19").strip())
    assert " in copy_name " in named
    journal = "".join(f"Jan 01 00:00:00 host app[7]: {line}\r\n"
                      for line in "".join(reports.values()).splitlines())
    (tmp_path / "journal.gz").write_bytes(gzip.compress(journal.encode()))
    reply = group(shared_client, tmp_path / "journal.gz", "-", input=named)
    assert {each["signature"]: (each["count"], each["inputs"]) for each in reply["groups"]} == {
        signature: (3, 2) if "copy_name" in signature else (2, 1) for signature in MEMORY_GROUPS}


def test_backtraces_of_a_handler_from_releases_at_one_path(shared_client, handled, tmp_path):
    """Nothing in such a log says which release wrote it."""
    bugs = ["null", "size", "count", "tail"]
    deployed, logs = tmp_path / "app", {}
    for program in handled:
        shutil.copy(program, deployed)
        logs |= {f"{bug}-{program.parent.name}": crash(deployed, bug) for bug in bugs}
    deployed.unlink()
    assert "jmp" in run("objdump", "--disassemble=forward", handled[1])
    reply = group(shared_client, "-e", handled[0], "-e", handled[1], save(tmp_path / "logs", logs))
    assert bugs_by_signature(reply) == {
        "read_header | run | main": ["null"] * 2, "check_size | run | main": ["size"] * 2,
        "check_count | run | main": ["count"] * 2, "finish | forward | run": ["tail"] * 2}

    reply = group(shared_client, "-e", handled[1], *(tmp_path / "logs").glob("size-*"))
    assert {each["examples"][0][-3:]: each["is_named"] for each in reply["groups"]} == {
        "1.0": False, "2.0": True}


def test_each_folder_has_its_own_program(shared_client, handled, tmp_path):
    for program in handled:
        folder = tmp_path / program.parent.name
        folder.mkdir()
        shutil.copy(program, folder)
        save(folder, {"width-log": crash("./app", "width", cwd=folder)})
    reply = group(shared_client, tmp_path)
    assert bugs_by_signature(reply) == {"digit | parse_width | run": ["width"] * 2}
    assert reply["inputs"] == 2


def test_recursion(shared_client, checked, handled, tmp_path):
    logs = {f"{bug}-{number}-{depth}": crash(program, bug, str(depth))
            for number, program in enumerate([*checked, *handled])
            for bug, depth in [("deep", 0), ("deep", 20), ("endless", 0), ("endless", 999)]}
    assert bugs_by_signature(group(shared_client, save(tmp_path, logs))) == {
        "descend | run | main": ["deep"] * 8, "recursion of expression | term": ["endless"] * 8}


def test_two_faults_in_one_function(shared_client, checked, tmp_path):
    logs = {bug: crash(checked[0], bug) for bug in ["divide", "scale"]}
    assert bugs_by_signature(group(shared_client, save(tmp_path, logs))) == {
        "scale | run | main (SIGFPE)": ["divide"], "scale | run | main (SIGSEGV)": ["scale"]}


def test_two_lines_of_one_build_with_two_causes(shared_client, checked, tmp_path):
    logs = {name: crash(checked[0], "flush", late) for name, late in [("null", "0"), ("late", "1")]}
    assert bugs_by_signature(group(shared_client, save(tmp_path, logs))) == {
        "flush | run | main (SIGSEGV)": ["null"],
        "flush | run | main (heap-use-after-free)": ["late"]}


def test_a_programs_own_assert(shared_client, handled, tmp_path):
    logs = {f"{bug}-{number}": crash(program, bug)
            for bug in ["key", "value"] for number, program in enumerate(handled)}
    assert bugs_by_signature(group(shared_client, save(tmp_path, logs))) == {
        "check_key | run | main": ["key"] * 2, "check_value | run | main": ["value"] * 2}


def test_cores_of_a_handler_that_kills_its_process(shared_client, tmp_path):
    """With a third argument, the signal is not blocked in the handler."""
    program = compile_program(tmp_path / "app", SOURCE % "", "-w", "-DHANDLER", "-DKILLS")
    (folder := tmp_path / "all").mkdir()
    for bug, *arguments in [("null", "8"), ("null", "16", "unblocked"), ("notify", "8"),
                            ("notify", "16", "unblocked")]:
        name = f"{bug}-{arguments[0]}"
        (folder / name).symlink_to(dumps.crash(tmp_path / name, program, bug, *arguments))
    assert bugs_by_signature(group(shared_client, folder)) == {
        "read_header | run | main": ["null"] * 2, "notify | run | main": ["notify"] * 2}


def test_bare_addresses_take_the_release_whose_code_they_fit(shared_client, handled, tmp_path):
    program = compile_program(tmp_path / "app", SOURCE % "", "-w", "-DHANDLER", "-static")
    log = save(tmp_path / "logs", {"size": crash(program, "size")})
    assert bugs_by_signature(group(shared_client, "-e", handled[0], "-e", program, log)) == {
        "check_size | run | main": ["size"]}


def test_gdb_lists_the_thread_that_crashed_anywhere(shared_client, tmp_path):
    # Optimized, the fault is an inlined call's first instruction, which gdb shows as the caller's.
    app = dumps.Dumped.build(tmp_path / "app", "-O0")
    gdb = "gdb", "-nx", "-batch", "-iex=set debug-file-directory", "-iex=set debuginfod enabled off"
    every = "-ex=thread apply all bt"
    logs = {"fault-core": run(*gdb, every, app.path, app.core("fault")),
            "fault-bt": run(*gdb, "-ex=bt", app.path, app.core("fault")),
            "fault-live": run(*gdb, "-ex=run", "-ex=bt", every, "--args", app.path, "fault"),
            "fault-thread": run(*gdb, "-ex=run", every, "--args", app.path, "thread")}
    reply = group(shared_client, save(tmp_path / "logs", logs))
    assert bugs_by_signature(reply) == {"store | fault | vary": ["fault"] * 4}
    assert reply["crashes"] == 4


def test_a_crash_that_is_printed_twice_counts_once(shared_client, reports, tmp_path):
    plain = compile_program(tmp_path / "app", SOURCE % "", "-w")
    logs = {f"{bug}-valgrind": subprocess.run(
        ["valgrind", "-q", "--read-inline-info=no", plain, bug], capture_output=True, text=True,
        cwd=tmp_path).stderr for bug in ["null", "freed"]}
    assert "Invalid read" in logs["null-valgrind"] and "terminating" in logs["null-valgrind"]
    reply = group(shared_client, "-e", plain, save(tmp_path / "logs", logs))
    assert (len(reply["groups"]), reply["crashes"]) == (2, 2)
    save(tmp_path / "logs", {"freed-asan": reports["freed-1.0"]})
    reply = group(shared_client, "-e", plain, tmp_path / "logs")
    assert bugs_by_signature(reply)["drop_session | run | main"] == ["freed"] * 2


def test_a_folders_other_files_are_not_sent(shared_client, reports, tmp_path):
    heap = b"JAVA PROFILE 1.0.2\0" + b"\0\0\0\1password" * 999
    folder = save(tmp_path / "all", {".env": "password", "cut": "\0" * 20000 + reports["null-1.0"]})
    (folder / "wide").write_text(reports["null-1.0"], "utf-16")
    (folder / "java.hprof").write_bytes(heap)
    (folder / "java.hprof.gz").write_bytes(gzip.compress(heap))
    reply = group(shared_client, folder)
    assert (reply["inputs"], reply["crashes"]) == (4, 2)
    assert ["not sent" in error for error in reply["unreadable"]["errors"]] == [True] * 2


def test_passing_over_a_helper(shared_client, reports, tmp_path):
    found = bugs_by_signature(group(shared_client, "--exclude-symbol", "digit$", "--depth", "1",
                                    save(tmp_path, reports)))
    assert found == {function: [bug] * 2 for bug, function in MEMORY_BUGS.items()}


CXX = """
    #include <algorithm>
    #include <vector>
    volatile int *volatile nowhere;
    namespace core { namespace {
    struct Reader { int next() { return *nowhere; } };
    template <class T> void order(std::vector<T> &all) {
        std::sort(all.begin(), all.end(), [](T a, T b) { return a + Reader().next() < b; });
    } }
    struct Sink { virtual int run() { return *nowhere + 1; } };
    struct Source : Sink { int run() override { return *nowhere + 2; } };
    __attribute__((noinline)) int start(Sink *volatile sink) { return sink->run() + 3; } }
    int main(int, char **argv) {
        std::vector<int> all = {3, 1, 2};
        if (*argv[1] == 'o') core::order(all);
        return core::start(*argv[1] == 'k' ? new core::Sink : new core::Source) + all[0];
    }
"""


def test_cxx_from_two_compilers(shared_client, tmp_path):
    logs = {}
    for compiler, level in [("clang++-19", "-O0"), ("g++", "-O1")]:
        program = compile_program(tmp_path / compiler, CXX, level, "-fsanitize=address",
                                  compiler=compiler)
        logs |= {f"{bug}-{compiler}": crash(program, bug) for bug in ["order", "k", "source"]}
    assert bugs_by_signature(group(shared_client, save(tmp_path / "logs", logs))) == {
        "core::Reader::next | core::order::operator() | core::order": ["order"] * 2,
        "core::Sink::run | core::start | main": ["k"] * 2,
        "core::Source::run | core::start | main": ["source"] * 2}


def test_files_that_are_no_crashes(shared_client, checked, reports, tmp_path):
    forged = "a\n9 crashes: forged\x1b[2J"
    save(tmp_path, {forged: reports["null-1.0"], "stacks.folded": "main;run 1\nmain;stop 2\n"})
    (tmp_path / "noise").write_bytes(bytes(range(256)) * 9)
    (tmp_path / "same").symlink_to(forged)
    save(tmp_path / ".git", {"hidden": reports["freed-1.0"]})
    os.mkfifo(tmp_path / "pipe")
    reply = group(shared_client, tmp_path)
    assert [each["examples"] for each in reply["groups"]] == [[str(tmp_path / forged)]]
    assert reply["without_crash"]["examples"] == [str(tmp_path / "stacks.folded")]
    assert reply["unreadable"]["examples"] == [str(tmp_path / "noise")]
    assert reply["unreadable"]["errors"][0].startswith("this is not text")
    result = shared_client.run("crashes", tmp_path / "same", tmp_path / "noise", status=1)
    assert "1 input that cannot be read" in result.stdout
    text = shared_client.run("crashes", tmp_path).stdout
    assert "a\\x0a9 crashes: forged\\x1b[2J\n" in text
    assert "cannot open" in shared_client.run("crashes", tmp_path, "absent", status=1).stderr
    (tmp_path / "void").mkdir()
    assert "there is no log" in shared_client.run("crashes", tmp_path / "void", status=1).stderr


def test_a_damaged_part_does_not_stop_the_rest(shared_daemon, checked, reports):
    parts = [("trace", ("noise", bytes(range(256)) * 9)), ("binary", checked[0]),
             ("trace", ("null", reports["null-1.0"].encode()))]
    reply = shared_daemon.post("/v1/crashes", parts=parts).ok().json
    assert bugs_by_signature(reply) == {"read_header | run | main": ["null"]}
    assert reply["unreadable"]["examples"] == ["noise"]


def test_logs_cores_and_minidumps_of_one_bug(shared_client, checked, handled, tmp_path):
    plain = build_releases(tmp_path / "plain")[1]
    folder = save(tmp_path / "all", {
        f"{bug}-{number}": crash(program, bug) for bug in ["width", "endless"]
        for number, program in enumerate([checked[0], handled[1]])})
    for bug in ["width", "endless", "size"]:
        core = dumps.crash(tmp_path / bug, plain, bug)
        (folder / f"{bug}-core.gz").write_bytes(gzip.compress(core.read_bytes(), 1))
    dumped = dumps.Dumped.build(tmp_path / "dumped")
    for name, dump in zip(["fault-minidump", "fault-core", "fault-handled"],
                          [*dumped.minidump("fault"), dumped.core("handled fault")]):
        (folder / name).symlink_to(dump)
    found = bugs_by_signature(group(shared_client, "-e", dumped.path, folder))
    own = [frame.function for stack in list(dumped.gdb_stacks(dumped.core("fault")).values())[-1:]
           for frame in stack if frame.function]
    assert found == {"digit | parse_width | run": ["width"] * 3,
                     "recursion of expression | term": ["endless"] * 3,
                     "check_size | run | main": ["size"], " | ".join(own[:3]): ["fault"] * 3}
