"""`record --kind timed` and `--kind xray`, and what `tracesymc xray` makes of their traces."""

import json
import re
import shutil
from collections import Counter

import pytest

from harness.programs import BUILD, SOURCE
from harness.recording import built_for, instrumented, timed_calls
from harness.toolchain import build_id, compile_program, run
from harness.xray import Recipe, build, llvm_records, recorded

KINDS = ["timed", "xray"]
# Each process makes 5,000 calls, which fill several blocks, and main() ends as its argument says.
ENDINGS = """
    #include <pthread.h>
    #include <signal.h>
    #include <stdlib.h>
    #include <sys/wait.h>
    #include <unistd.h>
    void leaf(void) {}
    void *work(void *unused) { for (int i = 0; i < 5000; i++) leaf(); return 0; }
    void *quit(void *unused) { pthread_exit(0); }
    void nap(void) { usleep(20000); }
    int main(int argc, char **argv) {
        pthread_t thread;
        if (argc == 1) return 0;
        pthread_create(&thread, 0, work, 0); pthread_join(thread, 0);
        pthread_create(&thread, 0, quit, 0); pthread_join(thread, 0);
        if (!fork()) { work(0); _exit(0); }
        wait(0);
        nap();
        switch (*argv[1]) {
        case 'e': exit(0);
        case '_': _exit(0);
        case 'c': *(volatile int *)0 = 0;
        case 'i': signal(SIGINT, SIG_DFL); kill(getppid(), SIGINT); pause();
        case 'x': execl(argv[0], argv[0], NULL);
        }
    }
"""


@pytest.fixture(scope="module", params=KINDS)
def app(request, tmp_path_factory):
    """A kind, and ENDINGS built for it."""
    program = tmp_path_factory.mktemp("timed") / "app"
    return request.param, built_for(request.param, program, ENDINGS, "-O0")


@pytest.fixture
def timed(tmp_path, shared_client):
    def trace_of(kind, *command, **options):
        trace = tmp_path / "trace"
        shared_client.run("record", "--kind", kind, "-o", trace, "--", *command, **options)
        return trace
    return trace_of


def counts(reply):
    return {row["function"]: row["count"] for row in reply.json["functions"]}


@pytest.mark.parametrize("ending, status, mains", [
    ("return", 0, 1), ("exit", 0, 0), ("_exit", 0, 0), ("crash", 139, 0), ("interrupt", 130, 0),
    ("xec", 0, 2)])
def test_a_trace_is_whole_however_it_ends(app, timed, shared_client, ending, status, mains):
    trace = timed(*app, ending, status=status)
    reply = shared_client.run("xray", "--format", "account-json", trace)
    assert counts(reply) == {"leaf": 10000, "work": 2, "quit": 1, "nap": 1} | (
        {"main": mains} if mains else {})
    assert reply.json["warnings"] == ([] if mains else ["calls still open at the end: 1"])
    assert [(each["name"], each["build_id"]) for each in reply.json["modules"]] == [
        (str(app[1]), build_id(app[1]))]
    (nap,) = (row for row in reply.json["functions"] if row["function"] == "nap")
    assert int(nap["total"]) >= 0.02 * reply.json["ticks_per_second"]


def test_every_report_takes_the_trace(app, timed, shared_client, shared_daemon, tmp_path):
    trace = timed(*app, "return")

    def output(*arguments):
        return shared_client.run(*arguments, trace).stdout
    assert {line.rpartition(" ")[0] for line in output("xray", "--format", "folded").splitlines()
            } == {"main", "main;nap", "work", "work;leaf", "quit"}
    assert "    nap  " in output("xray", "--format", "slowest", "--function", "nap")
    events = json.loads(output("xray", "--format", "trace-event"))["traceEvents"]
    assert Counter(event["ph"] for event in events) == {"B": 10005, "E": 10005}
    assert len({(event["pid"], event["tid"]) for event in events}) == 4
    output("xray", "--format", "optrack", "-o", tmp_path / "optrack")
    assert len(list((tmp_path / "optrack").iterdir())) == 4
    assert "PASSED" in output("xray", "--fail-above", "0", trace)
    assert output("symbolize").count("\n  leaf ") == 10000
    assert set(output("orderfile").split()) == {"main", "nap", "work", "leaf", "quit"}
    assert len(shared_daemon.post("/v1/latencies", parts=[("trace", trace), ("binary", app[1])]
                                  ).ok().json["functions"]) == 5


@pytest.mark.parametrize("kind", KINDS)
def test_signals_that_land_inside_the_recorder_lose_nothing(tmp_path, shared_client, kind):
    program = built_for(kind, tmp_path / "app", """
        #include <signal.h>
        #include <stdio.h>
        #include <sys/time.h>
        static volatile int ticks;
        void handler(int number) { ticks++; }
        void inner(void) {}
        void outer(void) { inner(); }
        int main(void) {
            int rounds = 0;
            signal(SIGALRM, handler);
            setitimer(ITIMER_REAL, &(struct itimerval){{0, 50}, {0, 50}}, 0);
            for (; ticks < 200 && rounds < 200000; rounds++) outer();
            signal(SIGALRM, SIG_IGN);
            printf("%d %d", rounds, ticks);
        }
    """, "-O0")
    trace = tmp_path / "trace"
    rounds, ticks = map(int, shared_client.run("record", "--kind", kind, "-o", trace, "--",
                                               program).stdout.split())
    assert counts(shared_client.run("xray", "--format", "account-json", trace)) == {
        "main": 1, "outer": rounds, "inner": rounds, "handler": ticks}
    assert {line.rpartition(" ")[0].removesuffix(";handler") for line in shared_client.run(
        "symbolize", "--format", "folded", trace).stdout.splitlines()} == {
        "main", "main;outer", "main;outer;inner"}


@pytest.mark.parametrize("kind", KINDS)
def test_a_static_program_records_itself(tmp_path, shared_client, kind):
    program = built_for(kind, tmp_path / "app", "void leaf(void) {} int main(void) { leaf(); }",
                        "-O0", "-static", "-u", "__cyg_profile_func_enter",
                        BUILD / "libtracesym-recorder.a")
    run(program, env={"TRACESYM_RECORD": str(tmp_path / "raw"), "TRACESYM_RECORD_KIND": kind})
    shared_client.run("record", "--from", tmp_path / "raw", "-o", tmp_path / "trace")
    reply = shared_client.run("xray", "--format", "json", tmp_path / "trace")
    assert [(call.name, call.depth) for call in timed_calls(reply.json["records"])] == [
        ("main", 0), ("leaf", 1)]


@pytest.mark.parametrize("kind", KINDS)
def test_another_build_is_refused_and_two_builds_are_compared(tmp_path, private_client, kind):
    def build_and_record(name):
        program = built_for(kind, tmp_path / "app", f"void {name}(void) {{}}\n"
                            f"int main(void) {{ {name}(); }}", "-O0")
        trace = tmp_path / f"{name}.timed"
        private_client.run("record", "--kind", kind, "-o", trace, "--", program)
        return trace, shutil.copy(program, tmp_path / name)
    (old, old_program), (new, new_program) = build_and_record("before"), build_and_record("after")
    for flags in [], ["-e", new_program]:
        refusal = private_client.run("xray", *flags, old, status=1)
        assert refusal.stdout == "" and build_id(old_program) in refusal.stderr
    for flags in ["--baseline-exe", old_program], ["-e", old_program, "-e", new_program], []:
        reply = private_client.run("xray", "--format", "compare-json", *flags, old, new).json
        assert {row["function"]: row["change"] for row in reply["changes"]} == {
            "before": "gone", "after": "new"}


def test_a_rebuild_without_a_build_id_is_noticed(tmp_path, timed, shared_client):
    source = "".join(f"void f{i}(void) {{}}" for i in range(9)) + "int main(void) {" + "".join(
        f"f{i}();" for i in range(9)) + "}"
    trace = timed("timed", instrumented(tmp_path / "app", source, "-Wl,--build-id=none"))
    assert len(counts(shared_client.run("xray", "--format", "account-json", trace))) == 10
    instrumented(tmp_path / "app", "int pad(int n) { return n * n; }" + source,
                 "-Wl,--build-id=none")
    assert shared_client.run("xray", trace, status=1).stdout == ""


@pytest.mark.parametrize("kind", KINDS)
def test_libraries_are_recorded_and_named(tmp_path, outlines, kind):
    def library(name):
        return built_for(kind, tmp_path / f"lib{name}.so", f"void {name}(void) {{}}", "-shared",
                         "-fPIC")
    program = built_for(kind, tmp_path / "app", f"""
        #include <dlfcn.h>
        void linked(void);
        int main(void) {{
            linked();
            for (int i = 0; i < 2; i++) {{
                void *plugin = dlopen("{library("loaded")}", RTLD_NOW);
                ((void (*)(void))dlsym(plugin, "loaded"))();
                dlclose(plugin);
            }}
        }}
    """, "-Wl,--no-as-needed", library("linked"))
    assert outlines(program, kind) == ["main .linked .loaded .loaded"]


@pytest.mark.parametrize("name", ["basic-nopie", "basic-lld", "basic-args", "tail-calls"])
def test_sleds_give_the_records_of_xrays_own_runtime(timed, shared_client, name):
    real = recorded(name)
    ours = shared_client.run("xray", "--format", "json", timed("xray", real.program)).json
    assert [(each["kind"], each["function"], [*map(int, each.get("arguments", []))])
            for each in ours["records"]] == [
        each[3:] for each in llvm_records(real.program, real.log)] != []


def test_events_are_recorded(tmp_path, timed, shared_client):
    program = build(tmp_path, Recipe("basic", "events.c", "-DCUSTOM -DTYPED"))
    ours = shared_client.run("xray", "--format", "json", timed("xray", program)).json["records"]
    theirs = recorded("fdr-typed")
    logged = shared_client.run("xray", "--format", "json", "-e", theirs.program, theirs.log).json

    def events(records):
        return [(each["kind"], each.get("type"), each.get("data"), each.get("data_hex"))
                for each in records if each["kind"].endswith("event")]
    # XRay's runtime loses the last few.
    assert events(ours)[:40] == events(logged["records"])[:40] and len(events(ours)) == 60


def test_sleds_leave_arguments_and_results_alone(tmp_path, outlines):
    program = built_for("xray", tmp_path / "app", """
        #include <errno.h>
        #include <stdarg.h>
        #define APART __attribute__((noinline))
        struct pair { long a, b; };
        APART double all(long a, long b, long c, long d, long e, long f, long g, double h, double i,
                         double j, double k, double l, double m, double n, double o) {
            return a + 2*b + 3*c + 4*d + 5*e + 6*f + 7*g +
                   h + 2*i + 3*j + 4*k + 5*l + 6*m + 7*n + o;
        }
        APART double rest(int n, ...) { va_list v; va_start(v, n); return va_arg(v, double); }
        APART struct pair two(long n) { return (struct pair){n, -n}; }
        APART long double wide(long double x) { return x * 3; }
        APART struct pair tail(long n, struct pair (*next)(long)) { return next(n + 1); }
        int main(int n, char **argv) {
            errno = 77;
            for (volatile int i = 0; i < 100; i++)
                if (all(n, 2, 3, 4, 5, 6, 7, 1, 2, 3, 4, 5, 6, 7, 8) != 288 ||
                    rest(n, 2.5) != 2.5 || tail(n, two).b != -2 || wide(n) != 3)
                    return 1;
            return *(volatile int *)&errno != 77;
        }
    """, "-O2", "-fPIC", "-fsemantic-interposition")
    assert outlines(program, "xray") == ["main" + 100 * " .all .rest .tail .two .wide"]


def test_sleds_leave_wide_vectors_alone(tmp_path, outlines):
    """The large frame has the recorder look up the thread's stack, with the C library's help."""
    program = built_for("xray", tmp_path / "app", """
        #include <immintrin.h>
        #include <pthread.h>
        #define APART __attribute__((noinline, target("avx")))
        volatile double one = 1;
        APART double sum(__m256d v) { return v[0] + v[1] + v[2] + v[3]; }
        APART void *work(void *unused) {
            char large[100000];
            __asm__ volatile("" : : "r"(large) : "memory");
            return sum((__m256d){one, one, one, one}) == 4 ? 0 : (void *)&one;
        }
        int main(void) {
            pthread_t thread;
            void *failed;
            pthread_create(&thread, 0, work, 0);
            pthread_join(thread, &failed);
            return failed != 0;
        }
    """, "-O2")
    assert outlines(program, "xray") == ["main", "work .sum"]


@pytest.mark.parametrize("kind", KINDS)
def test_calls_end_at_an_exec_that_works(tmp_path, shared_client, kind):
    """main() prints when the program that spawn() started was certainly running."""
    program = built_for(kind, tmp_path / "app", """
        #include <stdio.h>
        #include <sys/wait.h>
        #include <time.h>
        #include <unistd.h>
        struct timespec running;
        void leaf(void) {}
        void replace(void) {
            execl("/nowhere", "true", NULL);
            for (int i = 0; i < 1000; i++) leaf();
            execl("/bin/true", "true", NULL);
        }
        void spawn(void) {
            if (!vfork()) replace();
            clock_gettime(CLOCK_MONOTONIC, &running);
            wait(0);
        }
        int main(void) {
            spawn();
            dprintf(1, "%ld", running.tv_sec * 1000000000 + running.tv_nsec);
            replace();
        }
    """, "-O0")
    trace = tmp_path / "trace"
    running = int(shared_client.run("record", "--kind", kind, "-o", trace, "--", program).stdout)
    folded = shared_client.run("xray", "--format", "folded", trace)
    assert {line.rpartition(" ")[0] for line in folded.stdout.splitlines()} == {
        "main", "main;spawn", "main;spawn;replace", "main;spawn;replace;leaf", "main;replace",
        "main;replace;leaf"}
    assert folded.stderr == ""
    records = shared_client.run("xray", "--format", "json", trace).json["records"]
    assert len({record["tid"] for record in records}) == 1
    ticks = [int(record["ticks"]) for record in records if record["function"] == "replace"]
    assert ticks[1] < running < ticks[2]


@pytest.mark.parametrize("flags", ["", "-static-libstdc++ -static-libgcc"])
def test_calls_after_a_catch_have_their_callers(tmp_path, outlines, flags):
    program = build(tmp_path, Recipe("basic", "catches.cpp", flags))
    assert outlines(program, "xray") == ["serve" + 3 * " .parse ..token .note .reply"]


def test_what_cannot_be_recorded_is_explained(tmp_path, private_client):
    def record(program, **options):
        return private_client.run("record", "--kind", "xray", "-o", tmp_path / "trace", "--",
                                  program, cwd=tmp_path, **options).stderr
    plain = compile_program(tmp_path / "plain", "int main(void) {}")
    assert "-fxray-instrument" in record(plain, status=1)
    assert "drives XRay itself" in record(recorded("fdr-events").program)


def test_a_cut_trace_is_read_and_a_damaged_one_refused(app, timed, shared_client, shared_daemon):
    trace = timed(*app, "return")
    whole = trace.read_bytes()
    trace.write_bytes(whole[:len(whole) // 2])
    reply = shared_client.run("xray", "--format", "account-json", trace)
    assert 0 < counts(reply)["leaf"] < 10000 and "cut at offset" in reply.json["warnings"][0]
    for damaged, words in [(whole + whole, "more follows"), (whole[:-1] + b"\x0f", "no known kind"),
                           (whole.replace(b"1\n", b"1\r\n", 1), "copied as text")]:
        problem = shared_daemon.post("/v1/xray", parts=[("trace", ("trace", damaged))]).problem(
            422, "bad_trace")
        assert words in problem["detail"] and "offset" in problem


def test_the_manuals_flight_recorder_writes_a_log_at_a_signal(tmp_path, shared_client):
    sample = re.search(r"```cpp\n(.*?)```", (SOURCE / "docs/xray-logs.md").read_text(), re.S)[1]
    program = compile_program(tmp_path / "service", sample + """
        #include <glob.h>
        #include <unistd.h>
        extern "C" [[clang::xray_always_instrument, gnu::noinline]] void request() { asm(""); }
        int main() {
            std::thread([] { for (int i = 0; i < 10; i++) request(); }).join();
            // The second log begins once the first is whole.
            for (glob_t logs = {}; logs.gl_pathc < 2; usleep(20000)) {
                kill(getpid(), SIGUSR2);
                glob("xray-log.*", 0, nullptr, &logs);
            }
            _exit(0);
        }
    """, "-fxray-instrument", compiler="clang++-19")
    run(program, cwd=tmp_path)
    log = max(tmp_path.glob("xray-log.*"), key=lambda path: path.stat().st_size)
    assert counts(shared_client.run("xray", "-e", program, "--format", "account-json", log)
                  )["request"] == 10
