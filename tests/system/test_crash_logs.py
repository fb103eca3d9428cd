"""Crash logs: frames of every style get their names, and all other bytes stay."""

import gzip
import json
import re
import shutil

import pytest

from harness.crashes import BASE, Crasher, stderr_of, without_columns
from harness.toolchain import build_id, compile_program, run, symbol_addresses

FAULTS = """
    #include <execinfo.h>
    #include <pthread.h>
    #include <signal.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <unistd.h>
    #define INLINE static inline __attribute__((always_inline))
    int shared, *volatile block;
    INLINE void show(void) {
        void *stack[16];
        int count = backtrace(stack, 16);
        char **names = backtrace_symbols(stack, count);
        for (int i = 0; i < count; i++) fprintf(stderr, "%s\\n", names[i]);
        backtrace_symbols_fd(stack, count, 2);
    }
    INLINE int fault(int kind) {
        if (kind == 'a') { free(block); return *block; }
        if (kind == 'l') block = 0;
        if (kind == 'm' && *block) puts("set");
        if (kind == 'u') return kind + 2147483647;
        if (kind == 'b') show();
        if (kind == 's')
            __builtin_trap();
        return kind == 't' ? shared++ : 0;
    }
    __attribute__((noinline)) int work(int kind) { return fault(kind) + 1; }
    void *other(void *), take_turn(int), give_turn(int);
    void on_signal(int) { show(); _exit(1); }
    int main(int, char **argv) {
        signal(SIGILL, on_signal), signal(SIGTRAP, on_signal);
        block = (int *)malloc(8);
        pthread_t thread;
        if (*argv[1] == 't') pthread_create(&thread, 0, other, 0), give_turn(1), take_turn(2);
        int result = work(*argv[1]);
        if (*argv[1] == 't') give_turn(3), pthread_join(thread, 0);
        return result == 77;
    }
    // Relaxed, so that the two calls come in turn and still race, while both threads live.
    int turn;
    void take_turn(int mine) { while (__atomic_load_n(&turn, __ATOMIC_RELAXED) != mine) {} }
    void give_turn(int next) { __atomic_store_n(&turn, next, __ATOMIC_RELAXED); }
    void *other(void *) { take_turn(1); work('t'); give_turn(2); take_turn(3); return 0; }
"""


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    folder, built = tmp_path_factory.mktemp("faults") / "my [app] (1)", {}

    def build(compiler, *flags):
        if (compiler, flags) not in built:
            built[compiler, flags] = compile_program(folder / f"faults{len(built)}", FAULTS,
                                                     *flags, compiler=compiler)
        return built[compiler, flags]
    return build


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return Crasher.build(tmp_path_factory.mktemp("crasher") / "app")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return Crasher.build(tmp_path_factory.mktemp("crasher") / "libapp.so")


@pytest.fixture
def symbolize(shared_client, tmp_path):
    """A file and a pipe give the same, and a second pass changes nothing."""
    def check(log, *flags, unresolved=None):
        path = tmp_path / "crash.log"
        path.write_bytes(log.encode(errors="surrogateescape"))
        result = shared_client.run("symbolize", *flags, path)
        assert shared_client.run("symbolize", *flags, input=log).stdout == result.stdout
        assert shared_client.run("symbolize", *flags, input=result.stdout).stdout == result.stdout
        assert unresolved is None or f"({unresolved})" in result.stderr
        return result.stdout
    return check


def own_frames(report):
    """The program's frames and the summary, as their numbers, functions and places."""
    report = re.sub(r" \(BuildId: \w+\)", "", report)
    lines = re.findall(r"^ *(#\d+|SUMMARY:) (?:0x\w+ in )?(.*faults\d+\.cc:\d.*)$", report, re.M)
    assert lines, report
    return lines


SANITIZERS = [("address", "a"), ("address", "l"), ("thread", "t"), ("undefined", "u")]


def options(text):
    return {f"{name}_OPTIONS": f"{text}:print_stacktrace=1"
            for name in ("ASAN", "TSAN", "MSAN", "UBSAN")}


@pytest.mark.parametrize("sanitizer, kind", SANITIZERS + [("memory", "m")])
def test_clang_reports_equal_the_runtimes_own(symbolize, faulty, sanitizer, kind):
    program = faulty("clang++-19", f"-fsanitize={sanitizer}")
    own = stderr_of(program, kind, **options("symbolize=1"))
    raw = stderr_of(program, kind, **options("symbolize=0"))
    assert own_frames(symbolize(raw)) == own_frames(own)


@pytest.mark.parametrize("sanitizer, kind", SANITIZERS)
def test_gcc_reports_equal_the_runtimes_own(symbolize, faulty, sanitizer, kind):
    def brief(report):
        """GCC's runtime prints no columns, and spells paths and static functions its own way."""
        return re.findall(r"(#\d+) (?:0x\w+ in )?(\w+).*faults\d+\.cc:(\d+)", report)
    program = faulty("g++", f"-fsanitize={sanitizer}")
    own = brief(stderr_of(program, kind, **options("symbolize=1")))
    assert own and brief(symbolize(stderr_of(program, kind, **options("symbolize=0")))) == own


@pytest.mark.parametrize("sanitizer, kind", SANITIZERS)
def test_a_sanitizers_markup_is_adjusted_once(symbolize, faulty, sanitizer, kind):
    program = faulty("clang++-19", f"-fsanitize={sanitizer}")
    raw = stderr_of(program, kind, **options("symbolize=0"))
    offsets = re.findall(rf"#\d.*{program.name}\+(0x\w+)\)", raw)
    markup = symbolize(stderr_of(program, kind, **options("enable_symbolizer_markup=1")))
    assert offsets and re.findall(rf"#\d+ .*{program.name}\+(0x\w+)\)", markup) == offsets


def backtrace_frames(log):
    return re.findall(r"\] in (\w+).*faults\d+\.cc:(\d+)", log)


@pytest.mark.parametrize("flags", [[], ["-rdynamic"], ["-no-pie"]])
def test_glibc_backtraces(symbolize, faulty, flags):
    log = stderr_of(faulty("g++", *flags), "b")
    stack = [("show", "11"), ("fault", "21"), ("work", "26"), ("main", "34")]
    assert backtrace_frames(symbolize(log)) == 2 * stack
    for wrap in "Jan 01 host /usr/bin/env[7]: %s", "#12 3.456 %s", "#3 %s", "'%s',", '{"log":"%s"}':
        wrapped = "".join(wrap % line + "\n" for line in log.splitlines())
        assert backtrace_frames(symbolize(wrapped)) == 2 * stack


@pytest.mark.parametrize("flags", [[], ["--exclude-module", ".*/libc.so"]])
def test_the_frame_that_a_signal_interrupted_is_not_adjusted(symbolize, faulty, flags):
    log = symbolize(stderr_of(faulty("g++"), "s"), *flags)
    assert backtrace_frames(log)[1:3] == [("on_signal", "28"), ("fault", "23")]


@pytest.mark.parametrize("callees, line", [
    (["linux-vdso.so.1(__kernel_rt_sigreturn+0)"], 5), (["/gone/libc.so.6(+0x3c050)"], 5),
    (["/gone/libc.so.6(+0x3c051)"], 4), (["/gone/libc.so.6(qsort+0x10)"], 4),
    (["/gone/libc.so.6(abort+0xd3)", "/gone/libc.so.6(+0x3c050)"], 4),
    (["/gone/libpthread.so.0(+0x14420)"], 5), (["/gone/libcurl.so(+0x3c050)"], 4)])
def test_the_return_from_a_signal_is_seen_without_its_binary(symbolize, app, callees, line):
    log = "".join(f"{frame} [0x7f0000000050]\n"
                  for frame in [*callees, f"{app.path}(+{app.returned:#x})"])
    assert without_columns(symbolize(log)).endswith(f" in outer {app.place(line)}\n")


def test_a_fault_in_the_first_instruction_of_a_function(symbolize, app):
    log = ("linux-vdso.so.1(__kernel_rt_sigreturn+0)[0x7f00000007a0]\n"
           f"{app.path}(leaf+0)[{BASE + app.symbols['leaf']:#x}]\n")
    assert without_columns(symbolize(log)) == f"{log[:-1]} in leaf {app.place(2)}\n"


@pytest.mark.parametrize("wrap", ["%s\n", "web-1  | %s\r\n", '{"log":"%s\\n","n":1}\n', "%s#012",
                                  '{"msg":"%s"}\n'])
def test_the_frame_under_eip_is_no_return_address(symbolize, app, wrap):
    frame = f"{app.path}(+{app.returned:#x})[{BASE + app.returned:#x}]"
    lines = ["EIP:", frame, "", "Backtrace:", frame, "EIP:", "[0x0]", frame,
             "EIP: 0060:[<c01a>]", frame]
    named = symbolize("".join(wrap % line for line in lines))
    assert re.findall(r" in outer \S+\.c:(\d+)", named) == ["5", "4", "4", "4"]


def test_llvms_crash_handler_prints_return_addresses(symbolize, tmp_path):
    program = compile_program(tmp_path / "till", """\
        namespace llvm { struct StringRef { const char *data; unsigned long size; };
        namespace sys { void PrintStackTraceOnErrorSignal(StringRef, bool); } }
        extern "C" __attribute__((noipa)) void before() {}
        extern "C" __attribute__((noipa)) int weigh(int *coin) { return *coin; }
        int main() { llvm::sys::PrintStackTraceOnErrorSignal({ "", 0 }, false);
            weigh(nullptr);
            return 0; }
    """, "-O1", "-Wl,--no-as-needed", "-lLLVM-19", compiler="g++")
    run("strip", program, "-o", tmp_path / "shipped")
    log = stderr_of(tmp_path / "shipped", LLVM_SYMBOLIZER_PATH=str(shutil.which(
        "llvm-symbolizer-19"))).replace("/shipped+", "/till+")
    named = symbolize(log, "--exclude-module", ".*/libLLVM")
    assert re.findall(r"0x\w+ (\w+) \S+till\.cc:(\d+)", named) == [("weigh", "4"), ("main", "6")]


@pytest.mark.parametrize("width", [8, 16])
@pytest.mark.parametrize("name", ["", "_init "])
@pytest.mark.parametrize("callee, line", [
    ("abort abort.c:81:7", 4), ("(/gone/libc.so.6+0x3c050)", 5),
    ("__restore_rt sigaction.c:0:0", 5)])
def test_llvms_frames_step_back_unless_interrupted(symbolize, app, width, name, callee, line):
    pc = f"0x{0x5000000 + app.returned:0{width}x}"
    named = symbolize(f" #0 {pc} {callee}\n #1 {pc} {name}({app.path}+{app.returned:#x})\n")
    assert without_columns(named).endswith(f" {pc} outer {app.place(line)}\n")


def test_an_offset_after_a_frame_is_not_the_frames(symbolize, app):
    log = app.sanitizer().replace("\n", " at log+0x12\n")
    assert without_columns(symbolize(log)) == app.named().replace("\n", " at log+0x12\n")


def test_a_symbol_that_lies_elsewhere_gives_no_name(symbolize, app):
    log = f"{app.path}(outer+0x4)[{BASE + app.symbols['outer'] + 0x14:#x}]\n"
    assert symbolize(log, unresolved="unknown_symbol") == log


@pytest.mark.parametrize("tail", [
    "  /data/app/libapp.so", "  /data/my app (1)/libapp.so (outer+4)",
    "  /data/base.apk (offset 0x8000) (a::operator()(int (*)[2])+52) (BuildId: ID)",
    "  /data/base.apk!libapp.so (offset 0x8000)", " (offset 0x1000) /data/libapp.so (outer)"])
def test_android_tombstones(symbolize, library, tail):
    head = f"01-02 03:04:05.678  99  99 F DEBUG   :       #01 pc {library.returned - 1:016x}"
    tail = tail.replace("ID", library.build_id)
    assert without_columns(symbolize(f"{head}{tail}\n", "-e", library.path)) == (
        f"{head} in inner {library.place(3)}{tail}\n{head} in outer {library.place(4)}{tail}\n")


def test_a_tombstones_address_may_have_a_prefix(symbolize, library):
    head, tail = f"  #00  pc {library.symbols['leaf']:#018x}", "  /data/libapp.so\n"
    assert without_columns(symbolize(head + tail, "-e", library.path)) == (
        f"{head} in leaf {library.place(2)}{tail}")


def test_libraries_in_one_apk_are_told_apart(symbolize, app):
    log = "".join(f"  #0{n} pc {app.symbols['main']:08x}  /base.apk (offset {n + 1:#x}000)\n"
                  for n in range(2)) + "  #02 pc 00001000  <anonymous:7000>\n"
    lines = symbolize(log, "--module", f"/base.apk (offset 0x2000)={app.path}",
                      unresolved="no_module").splitlines()
    assert [" in main " in line for line in lines] == [False, True, False]


def test_markup_equals_llvms_filter(symbolize, app, tmp_path):
    debug = tmp_path / f".build-id/{app.build_id[:2]}/{app.build_id[2:]}.debug"
    debug.parent.mkdir(parents=True)
    shutil.copy(app.path, debug)
    pc = f"{BASE + app.returned:#x}"
    log = app.markup_context() + "".join("> {{{%s}}}\n" % element for element in [
        f"bt:0:{pc}:pc", f"bt:1:{pc}", f"bt:12:{pc}:ra", f"pc:{pc}", f"pc:{pc}:ra",
        f"data:{BASE + app.symbols['table']:#x}", "symbol:_ZN4shop3buyEi", "symbol:plain"])
    theirs = run("llvm-symbolizer-19", "--filter-markup", f"--debug-file-directory={tmp_path}",
                 input=log).splitlines()[1:]
    assert [line[2:] for line in symbolize(log).splitlines()[3:]] == \
        [line.removeprefix("> ") for line in theirs]
    forgotten = app.markup_context() + "{{{reset}}}{{{bt:0:%s}}}" % pc
    assert symbolize(forgotten, unresolved="no_module") == forgotten


def test_later_frames_are_renumbered(symbolize, app):
    gone = "    #%d 0x10  (/gone+0x10)\n    #%d 0x20 in done a.c:1\n"
    stack = app.sanitizer(0) + gone % (1, 2) + app.sanitizer(3)
    assert without_columns(symbolize(2 * stack, unresolved="module_missing")) == \
        2 * (app.named(0) + gone % (2, 3) + app.named(4))


def test_a_name_without_a_line_gains_its_line(symbolize, app):
    tail = app.sanitizer().split("  (")[1].rstrip()
    log = (app.sanitizer().replace("  (", " in outer(int (*)()) (")
           + f"SUMMARY: AddressSanitizer: SEGV ({tail} in outer\n")
    assert without_columns(symbolize(log)) == \
        app.named() + f"SUMMARY: AddressSanitizer: SEGV {app.place(3)} in inner\n"


@pytest.mark.parametrize("frame", [
    "    #0 0x7f0000001000 in {} {}\n", "    #0 {} <null> {}\n",
    "SUMMARY: AddressSanitizer: SEGV {1} in {0}\n"])
def test_a_runtimes_wrong_guess_is_corrected_without_lines(symbolize, tmp_path, frame):
    library = compile_program(
        tmp_path / "libsteps.so",
        'void step(void) {}\nvoid pace(void) __attribute__((alias("step")));', "-shared", "-g0")
    tail = f"({library}+{symbol_addresses(library)['step']:#x}) (BuildId: {build_id(library)})"
    right = [frame.format(name, tail) for name in ("step", "pace")]
    assert [symbolize(log) for log in right] == right
    for guess in "_init", "ste":
        assert symbolize(frame.format(guess, tail)) in right


@pytest.mark.parametrize("before, after", [
    ("2026-01-02T03:04:05.678Z ", "\r\n"), ("#12 0.53 ", "\n"), ("web-1  | \33[31m", "\33[0m\n"),
    ('{"log":"', '\\n"}\n'), ("\udcff\0 (x) ", "\r\r\n"), ("", "\r")])
def test_what_surrounds_a_frame_is_repeated(symbolize, app, before, after):
    def wrap(text):
        return "".join(before + line + after for line in text.splitlines())
    assert without_columns(symbolize(wrap(app.sanitizer()))) == wrap(app.named())


def test_all_other_bytes_stay(symbolize, app):
    noise = "7f00-7f10 r-xp 00000000 08:01 1 /a\n\0\udcfe a[0x10]\r\n#1 {{{x}}}" + "y" * (3 << 20)
    assert without_columns(symbolize(f"{noise}\n{app.sanitizer()}{noise}")) == \
        f"{noise}\n{app.named()}{noise}"


@pytest.mark.parametrize("text",
                         ["hello\nworld", "#1 step\n" * 2000, "add a face\n10 tests ran\n\0"],
                         ids=["words", "comments", "hex words"])
def test_text_without_frames_passes_with_a_warning(shared_client, shared_daemon, text):
    result = shared_client.run("symbolize", input=text)
    assert result.stdout == text and "no frames" in result.stderr
    reply = shared_daemon.post("/v1/symbolize", text.encode(), format="text").ok()
    assert reply.text == text and "no frames" in reply.warnings[0]


def test_a_broken_call_tree_is_still_an_error(shared_client):
    result = shared_client.run("symbolize", input="0x10 (app)\noops\n", status=1)
    assert result.stdout == "" and "line 2" in result.stderr


def test_one_path_with_two_builds(client, daemon, tmp_path):
    old = Crasher.build(tmp_path / "app", 2, "old_")
    kept = shutil.copy(old.path, tmp_path / "kept")
    new = Crasher.build(tmp_path / "app", 3)
    log = tmp_path / "log"
    log.write_text(old.sanitizer() + new.sanitizer())
    for flags in [], ["-e", new.path], ["--module", f"app={new.path}"]:
        result = client.run("symbolize", *flags, log)
        assert without_columns(result.stdout) == old.sanitizer() + new.named()
        assert old.build_id in result.stderr
    unmarked = old.sanitizer() + f"{old.path}(+{old.returned:#x})[{BASE + old.returned:#x}]\n"
    assert client.run("symbolize", input=unmarked).stdout == unmarked
    daemon.upload(tmp_path / kept)
    run("strip", new.path)
    assert without_columns(client.run("symbolize", log).stdout) == \
        old.named(prefix="old_") + new.named()


def test_a_stored_log_as_json_and_folded(daemon, app):
    daemon.upload(app.path)
    stack = app.sanitizer(path="/prod/app") + "    #1 0x10  (/gone+0x10)\n"
    stored = daemon.post("/v1/traces", f"é\n{stack}{stack}".encode()).ok().json
    assert stored["kind"] == "crashlog"
    assert stored["modules"][0] == {"name": "/prod/app", "build_id": app.build_id}
    reply = daemon.post("/v1/symbolize", trace=stored["trace_id"]).ok().json
    assert without_columns(reply["text"]) == \
        "é\n" + 2 * (app.named() + "    #2 0x10  (/gone+0x10)\n")
    found, missed = reply["stacks"][1]["entries"]
    assert (found["line"], found["text_line"], found["text_lines"]) == (4, 5, 2)
    assert [(frame["function"], frame["line"]) for frame in found["frames"]] == \
        [("inner", 3), ("outer", 4)]
    assert (missed["reason"], reply["unresolved"]) == ("module_missing", 1)
    folded = daemon.post("/v1/symbolize", trace=stored["trace_id"], format="folded").ok()
    assert folded.text == "??;outer;inner 2\n"
    daemon.post("/v1/orderfile", trace=stored["trace_id"]).problem(422, "bad_trace")


def test_a_compressed_log_finds_its_files(client, tmp_path):
    app = Crasher.build(tmp_path / "app", 4)
    log = "\n" * ((128 << 10) - 40) + app.sanitizer().split(" (Build")[0] + "\n"
    (tmp_path / "log").write_text(log)
    run("zstd", "-q", tmp_path / "log")
    for packed in gzip.compress(log.encode()), (tmp_path / "log.zst").read_bytes():
        assert without_columns(client.run("symbolize", input=packed).stdout).endswith(app.named())


def test_an_excluded_module_is_not_uploaded(client, daemon, app):
    for log in app.sanitizer(), f"{app.returned:#x} ({app.path})\n":
        result = client.run("symbolize", "--exclude-module", ".*app", input=log)
        assert "outer" not in result.stdout and result.stderr == ""
    assert daemon.get(f"/v1/binaries/{build_id(app.path)}").status == 404


def test_glibc_backtraces_without_a_line_between_them_stay_apart(client, tmp_path):
    program = compile_program(tmp_path / "twice", """
        #include <execinfo.h>
        #include <pthread.h>
        void *start_thread(void *none) {
            void *stack[16];
            backtrace_symbols_fd(stack, backtrace(stack, 16), 2);
            return none;
        }
        void *show(void *none) { return start_thread(none); }
        int main(void) {
            pthread_t thread;
            for (int i = 0; i < 2; i++)
                pthread_create(&thread, 0, show, 0), pthread_join(thread, 0);
            for (int i = 0; i < 3; i++) show(0);
        }
    """, "-pthread")
    log = tmp_path / "log"
    run("sh", "-c", '"$0" 2> "$1"', program, log)
    stacks = client.run("symbolize", "--format", "folded", log).stdout.splitlines()
    assert [(stack.count(";"), stack.split(";")[-2:]) for stack in stacks] == [
        (3, ["show", "start_thread 2"]), (5, ["show", "start_thread 3"])]


@pytest.mark.parametrize("sanitizer, kind, expected", [
    ("address", "a", [("crash", "heap-use-after-free"), ("free", None), ("allocation", None)]),
    ("address", "l", [("allocation", None)]),
    ("undefined", "u", [("crash", "undefined-behavior")]),
    ("thread", "t", [("crash", "data race"), ("related", None), ("thread_creation", None)])])
def test_each_stack_says_what_it_is(shared_client, faulty, sanitizer, kind, expected):
    log = stderr_of(faulty("clang++-19", f"-fsanitize={sanitizer}"), kind,
                    **options("symbolize=0"))
    reply = json.loads(shared_client.run("symbolize", "--format", "json", input=2 * log).stdout)
    assert [(stack["role"], stack.get("cause")) for stack in reply["stacks"]] == 2 * expected
