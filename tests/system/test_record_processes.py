"""What a recording holds of processes, libraries and every way of linking."""

import time
from pathlib import Path

import pytest

from harness.programs import BUILD
from harness.recording import (build_ids, calls_of, instrumented, log_calls, names, outline,
                               tree_calls)
from harness.toolchain import build_id, run

both_kinds = pytest.mark.parametrize("kind", ["calltree", "cygprofile"])
SIMPLE = "void b(void) {} void a(void) { b(); } int main(void) { a(); b(); }"
SIMPLE_CALLS = {"calltree": "main .a ..b .b", "cygprofile": "main a b"}
ARCHIVE = BUILD / "libtracesym-recorder.a"
LOADER = """
    #include <dlfcn.h>
    #include <stdio.h>
    #include <unistd.h>
    void use(const char *path) {
        void *library = dlopen(path, RTLD_NOW);
        void (*entry)(void) = dlsym(library, "entry");
        printf("%p\\n", entry);
        entry();
        dlclose(library);
    }
"""


def library(path, source, *flags):
    return instrumented(path, source, "-shared", "-fPIC", *flags)


def plugin(path, name, *flags):
    return library(path, f"static void {name}(void) {{}} void entry(void) {{ {name}(); }}", *flags)


@pytest.mark.parametrize("flags", [
    [], ["-no-pie"], ["-Wl,-z,noseparate-code"], ["-Wl,-z,max-page-size=0x200000"],
    ["-fuse-ld=gold"], ["-fuse-ld=mold"], ["-B/usr/lib/llvm-19/bin", "-fuse-ld=lld"],
    ["-fsanitize=address"], [ARCHIVE], ["-static", ARCHIVE], ["-static-pie", ARCHIVE],
    [f"-L{BUILD}", "-ltracesym-recorder"],
], ids=lambda flags: " ".join(Path(flag).name for flag in flags))
def test_every_way_of_linking(tmp_path, private_client, flags):
    program = instrumented(tmp_path / "app", SIMPLE, *flags)
    for kind, expected in SIMPLE_CALLS.items():
        trace = private_client.run("record", "--kind", kind, "--", program).stdout
        assert outline([call for call in calls_of(kind, trace)
                        if not call.name.startswith("_sub_")]) == expected
        assert build_ids(trace) == {str(program): build_id(program)}


def test_a_log_has_the_kernels_mapping_and_the_time_of_each_call(tmp_path, private_client):
    program = instrumented(tmp_path / "app", """
        #include <stdio.h>
        #include <unistd.h>
        void later(void) {}
        int main(void) {
            FILE *maps = fopen("/proc/self/maps", "r");
            for (int c; (c = getc(maps)) != EOF;) putchar(c);
            usleep(20000);
            later();
        }
    """)
    start = time.time()
    result = private_client.run("record", "--kind", "cygprofile", "--", program)
    assert result.stdout.splitlines()[0].split() in map(str.split, result.stderr.splitlines())
    main, later = (call.microseconds / 1e6 for call in log_calls(result.stdout))
    assert start <= main <= later - 0.02 <= time.time()


def test_a_repeated_call_makes_no_system_call(tmp_path, record):
    """In seccomp's strict mode, any but a few system calls kill the process."""
    library(tmp_path / "libshared.so", "void shared(void) {}")
    program = instrumented(tmp_path / "app", """
        #include <linux/seccomp.h>
        #include <sys/prctl.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        void shared(void);
        void own(void) { shared(); }
        int main(void) {
            own();
            if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) < 0) return 1;
            for (int i = 0; i < 100000; i++) own();
            syscall(SYS_exit, 42);
        }
    """, tmp_path / "libshared.so")
    assert names(record(program, kind="cygprofile", status=42)) == ["main", "own", "shared"]


def test_racing_threads_and_processes_log_each_function_once_in_order(tmp_path, record):
    functions = [f"f{number}" for number in range(1000)]
    definitions = "".join(f"void {name}(void) {{}}" for name in functions)
    program = instrumented(tmp_path / "app", definitions + f"""
        #include <pthread.h>
        #include <sys/wait.h>
        #include <unistd.h>
        void *work(void *value) {{ {"(); ".join(functions)}(); }}
        int main(void) {{
            pthread_t threads[4];
            fork();
            for (int i = 0; i < 4; i++) pthread_create(&threads[i], 0, work, 0);
            for (int i = 0; i < 4; i++) pthread_join(threads[i], 0);
            wait(0);
        }}
    """)
    calls = record(program, kind="cygprofile")
    assert sorted(names(calls)) == sorted(["main", "work", *functions])
    for tid in {call.tid for call in calls}:
        numbers = [int(call.name[1:]) for call in calls if call.tid == tid and call.name[0] == "f"]
        assert numbers == sorted(numbers)


@pytest.mark.parametrize("fork", ["fork()", "_Fork()", "syscall(SYS_fork)"])
def test_a_forked_child_starts_a_tree_of_its_own(tmp_path, record, fork):
    program = instrumented(tmp_path / "app", """
        #include <sys/syscall.h>
        #include <sys/wait.h>
        #include <unistd.h>
        void leaf(void) {}
        void child(void) { leaf(); }
        void parent(void) { wait(0); }
        void split(void) { FORK ? parent() : child(); }
        int main(void) { split(); leaf(); }
    """, "-D_GNU_SOURCE", f"-DFORK={fork}")
    calls = record(program)
    assert outline(calls) == "main .split ..parent .leaf child .leaf leaf"
    assert [call.pid == calls[0].pid for call in calls] == [True] * 4 + [False] * 3


@both_kinds
def test_programs_that_run_one_another_at_the_same_addresses(tmp_path, record, kind):
    second = instrumented(tmp_path / "second", "void two(void) {} int main(void) { two(); }",
                          "-no-pie")
    first = instrumented(tmp_path / "first", """
        #include <stdlib.h>
        #include <unistd.h>
        void one(void) {}
        int main(int argc, char **argv) { closefrom(3); system(argv[1]); one(); }
    """, "-no-pie")
    calls = record("sh", "-c", f"{first} {second}", kind=kind)
    assert sorted((call.module, call.name) for call in calls) == [
        (str(first), "main"), (str(first), "one"), (str(second), "main"), (str(second), "two")]


def test_line_1_is_the_program_though_a_library_ran_first(tmp_path, private_client):
    shared = library(tmp_path / "a lib (1).so", """
        __attribute__((constructor)) static void early(void) {}
        __attribute__((destructor)) static void late(void) {}
        void shared(void) {}
    """)
    program = instrumented(tmp_path / "app", "void shared(void); int main(void) { shared(); }",
                           shared)
    log = private_client.run("record", "--kind", "cygprofile", "--", program).stdout
    assert log.splitlines()[0].endswith(f" {program}")
    assert names(log_calls(log)) == ["early", "main", "shared", "late"]
    assert build_ids(log) == {str(path): build_id(path) for path in (program, shared)}


@both_kinds
@pytest.mark.parametrize("style", ["sha1", "none"])
def test_a_library_that_is_loaded_where_another_was(tmp_path, private_client, kind, style):
    for name in "red", "tan":
        plugin(tmp_path / f"{name}.so", name, f"-Wl,--build-id={style}")
    program = instrumented(tmp_path / "app", LOADER + """
        int main(void) { use("./red.so"); use("./tan.so"); use("./red.so"); use("./tan.so"); }
    """)
    result = private_client.run("record", "--kind", kind, "--", program, cwd=tmp_path)
    assert len(set(result.stderr.split())) < 3, "the libraries were meant to share an address"
    calls = [(Path(call.module).name, call.name) for call in calls_of(kind, result.stdout)
             if call.module != str(program)]
    once = [("red.so", "entry"), ("red.so", "red"), ("tan.so", "entry"), ("tan.so", "tan")]
    assert calls == once * (2 if kind == "calltree" else 1)


@both_kinds
def test_threads_that_load_and_unload_libraries_at_once(tmp_path, record, kind):
    for name in "red", "tan":
        plugin(tmp_path / f"{name}.so", name)
    program = instrumented(tmp_path / "app", LOADER + """
        #include <pthread.h>
        void *work(void *path) { for (int i = 0; i < 200; i++) use(path); }
        int main(void) {
            pthread_t thread;
            pthread_create(&thread, 0, work, "./red.so");
            pthread_create(&thread, 0, work, "./tan.so");
            pthread_exit(0);
        }
    """)
    calls = [call for call in record(program, kind=kind, cwd=tmp_path)
             if call.module != str(program)]
    assert len(calls) == (800 if kind == "calltree" else 4)
    assert len({(call.tid, call.module) for call in calls}) == 2


def test_the_daemon_reads_a_log_of_modules_that_take_turns(tmp_path, shared_client):
    for name in "red", "tan":
        plugin(tmp_path / f"{name}.so", name)
    program = instrumented(tmp_path / "app", LOADER + """
        void last(void) {}
        int main(void) { use("./red.so"); use("./tan.so"); last(); }
    """)
    log = shared_client.run("record", "--kind", "cygprofile", "--", program, cwd=tmp_path).stdout
    result = shared_client.run("symbolize", "--format", "json", "-", input=log)
    assert [call["frames"][0]["function"] for call in result.json["calls"]] == [
        "main", "use", "entry", "red", "entry", "tan", "last"]
    assert not result.json["warnings"]


def test_a_library_that_is_rebuilt_meanwhile_gets_a_second_name(tmp_path, private_client):
    path, new = plugin(tmp_path / "p.so", "red"), plugin(tmp_path / "new.so", "tan")
    old = tmp_path / "old.so"
    old.hardlink_to(path)
    program = instrumented(tmp_path / "app", LOADER + """
        int main(void) { use("./p.so"); rename("new.so", "p.so"); use("./p.so"); }
    """)
    new_id = build_id(new)
    trace = private_client.run("record", "--", program, cwd=tmp_path).stdout
    assert build_ids(trace) == {str(program): build_id(program), str(path): build_id(old),
                                f"{path}@{new_id}": new_id}
    named = private_client.run("symbolize", "--no-lines", "-e", old, "-e", path, "-", input=trace)
    assert [word for word in named.stdout.split() if word.isalpha() and word != "thread"] == [
        "main", "use", "entry", "red", "use", "entry", "tan"]


def test_a_library_keeps_its_path_after_a_change_of_folder(tmp_path, record):
    path = plugin(tmp_path / "p.so", "red")
    program = instrumented(tmp_path / "app", LOADER + """
        int main(void) { dlopen("./p.so", RTLD_NOW); chdir("/"); use("./p.so"); }
    """)
    assert record(program, cwd=tmp_path)[-1][:2] == ("red", str(path))


def test_a_path_cannot_add_lines_to_the_trace(tmp_path, private_client):
    program = instrumented(tmp_path / "app", SIMPLE).rename(tmp_path / "a\n0x1 (b)\rc")
    trace = private_client.run("record", "--", program).stdout
    assert len(trace.splitlines()) == 6


@both_kinds
def test_a_program_that_replaces_the_c_librarys_functions(tmp_path, record, kind):
    program = instrumented(tmp_path / "app", """
        #include <errno.h>
        #include <sys/syscall.h>
        typedef unsigned long size;
        long syscall(long, ...);
        size strlen(const char *s) { size n = 0; while (s[n]) n++; return n; }
        long mmap(long a, long b, long c, long d, long e, long f) {
            errno = EIO;
            return syscall(SYS_mmap, a, b, c, d, e, f);
        }
        int getpid(void) { errno = EIO; return syscall(SYS_getpid); }
        void leaf(void) {}
        int main(void) { errno = EDOM; leaf(); return errno != EDOM; }
    """, "-rdynamic", "-fno-builtin")
    assert names(record(program, kind=kind)) == ["main", "leaf"]


def test_the_library_exports_only_its_hooks_and_wrappers_and_needs_only_libc():
    path = BUILD / "libtracesym-recorder.so"
    assert set(run("nm", "-D", "--defined-only", "-j", path).split()) == {
        "__cyg_profile_func_enter", "__cyg_profile_func_exit", "execl", "execle", "execlp", "execv",
        "execve", "execvp", "execvpe", "posix_spawn", "posix_spawnp",
        "__gmon_start__", "__cxa_begin_catch", "longjmp", "_longjmp", "siglongjmp", "__longjmp_chk",
        "setcontext", "swapcontext"}
    needed = [line for line in run("readelf", "-d", path).splitlines() if "NEEDED" in line]
    assert needed and all("[libc.so" in line or "[ld-" in line for line in needed)


def test_the_programs_own_preloads_stay(tmp_path, private_client):
    extra = library(tmp_path / "extra.so", "__attribute__((constructor)) void extra(void) {}")
    result = private_client.run("record", "--", instrumented(tmp_path / "app", SIMPLE),
                                env={"LD_PRELOAD": str(extra)})
    assert names(tree_calls(result.stdout))[:2] == ["extra", "main"]


@both_kinds
@pytest.mark.parametrize("linker", ["-fuse-ld=bfd", "-fuse-ld=gold", "-fuse-ld=mold", ARCHIVE],
                         ids=lambda flag: Path(flag).name)
def test_a_function_whose_address_is_a_stub_is_recorded_in_its_library(tmp_path, record, kind,
                                                                       linker):
    shared = plugin(tmp_path / "libshared.so", "inner")
    program = instrumented(tmp_path / "app", """
        void entry(void);
        void last(void) {}
        int main(void) { void (*volatile pointer)(void) = entry; pointer(); last(); }
    """, "-fno-pie", "-no-pie", "-Wl,--no-as-needed", shared, linker)
    calls = record(program, kind=kind)
    assert outline(calls) == ("main .entry ..inner .last" if kind == "calltree"
                              else "main entry inner last")
    assert calls[1].module == str(shared)


@both_kinds
@pytest.mark.parametrize("namespace, ending", [
    ("LM_ID_BASE", ""), ("LM_ID_NEWLM", ""), ("LM_ID_NEWLM", "last(); _exit(0);")])
def test_a_library_in_another_namespace_is_warned_of(tmp_path, private_client, kind, namespace,
                                                     ending):
    shared = plugin(tmp_path / "libshared.so", "inner")
    program = instrumented(tmp_path / "app", f"""
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <unistd.h>
        void last(void) {{}}
        int main(void) {{
            void *library = dlmopen({namespace}, "{shared}", RTLD_NOW);
            ((void (*)(void))dlsym(library, "entry"))();
            dlclose(library);
            {ending}
        }}
    """)
    result = private_client.run("record", "--kind", kind, "--", program)
    is_recorded = "inner" in names(calls_of(kind, result.stdout))
    assert is_recorded == (namespace == "LM_ID_BASE") == ("dlmopen" not in result.stderr)


@pytest.mark.parametrize("flags", [[], [f"-L{BUILD}", "-ltracesym-recorder"]],
                         ids=["plain", "linked"])
def test_a_library_that_binds_deeply_is_recorded_or_warned_of(tmp_path, private_client, flags):
    shared = plugin(tmp_path / "libshared.so", "inner", *flags)
    program = instrumented(tmp_path / "app", f"""
        #include <dlfcn.h>
        int main(void) {{
            ((void (*)(void))dlsym(dlopen("{shared}", RTLD_NOW | RTLD_DEEPBIND), "entry"))();
        }}
    """)
    result = private_client.run("record", "--", program)
    is_recorded = "inner" in names(tree_calls(result.stdout))
    assert is_recorded == bool(flags) == ("RTLD_DEEPBIND" not in result.stderr)
