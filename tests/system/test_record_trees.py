"""The depth of each recorded call, whichever way the calls before it ended."""

import random
import re

import pytest

from harness.recording import built_for, instrumented, names, outline, tree_calls

C_BUILDS = [("gcc", "-O0"), ("gcc", "-O2"), ("clang-19", "-O0"), ("clang-19", "-O2")]
CXX_BUILDS = [("g++", "-O0"), ("g++", "-O2"), ("clang++-19", "-O0"), ("clang++-19", "-O2")]
APART = "#define APART __attribute__((noinline))\n"


def random_program(seed):
    """Source and outline of a program whose functions are inlined or not, instrumented or not, and
    vary in size. GCC may leave the arguments of wide() on the stack until after the next call."""
    rng = random.Random(seed)
    source = ["volatile int size = 100;", "void (*volatile wide)() = (void (*)())getpid;"]
    callees, hidden = [], set(rng.sample(range(60), 12))
    for number in range(60):
        callees.append(rng.choices(range(number), k=rng.choice((0, 1, 2, 2))) if number else [])
        attribute = rng.choice(["", "inline __attribute__((always_inline))",
                                "__attribute__((noinline))"])
        if number in hidden:
            attribute += " __attribute__((no_instrument_function))"
        frame = rng.choice(["", "volatile char pad[40]; pad[0] = 1;",
                            "volatile char pad[5000]; pad[0] = 1;",
                            "volatile char pad[size]; pad[0] = 1;"])
        calls = "".join(rng.choice(["", "wide(1, 2, 3, 4, 5, 6, 7, 8); "]) + f"f{callee}(); "
                        for callee in callees[number])
        source.append(f"static {attribute} void f{number}(void) {{ {frame} {calls} }}")

    def walk(numbers, depth):
        for number in numbers:
            if number not in hidden:
                yield "." * depth + f"f{number}"
            yield from walk(callees[number], depth + (number not in hidden))
    main = "".join(f"f{number}(); " for number in range(60))
    return ("\n".join(["#include <unistd.h>", *source, f"int main(void) {{ {main} }}"]),
            " ".join(["main", *walk(range(60), 1)]))


@pytest.mark.parametrize("seed, build", list(enumerate([*C_BUILDS, ("gcc", "-Os")])))
def test_a_tree_has_the_shape_of_the_source(tmp_path, record, seed, build):
    source, expected = random_program(seed)
    program = instrumented(tmp_path / "app", source, build[1], compiler=build[0])
    assert outline(record(program)) == expected


@pytest.mark.parametrize("compiler, level", C_BUILDS)
def test_recursion_and_callbacks_nest(tmp_path, record, compiler, level):
    program = instrumented(tmp_path / "app", """
        #include <stdlib.h>
        static int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
        static int compare(const void *a, const void *b) { return fib(1); }
        int main(int argc, char **argv) {
            int pair[2] = {fib(argc + 2)};
            qsort(pair, 2, sizeof(int), compare);
        }
    """, level, compiler=compiler)
    assert outline(record(program)) == "main .fib ..fib ...fib ...fib ..fib .compare ..fib"


@pytest.mark.parametrize("compiler, level", C_BUILDS)
def test_longjmp_ends_the_calls_that_it_leaves(tmp_path, record, compiler, level):
    program = instrumented(tmp_path / "app", APART + """
        #include <setjmp.h>
        static jmp_buf back;
        APART void jump(void) { longjmp(back, 1); }
        APART void deep(void) { jump(); }
        APART void twin(void) { jump(); }
        APART void small(void) {}
        APART void large(void) { volatile char pad[9000]; pad[0] = 1; small(); }
        APART void returns_at_once(void) { if (!setjmp(back)) deep(); }
        void (*volatile table[])(void) = {deep, deep, twin, small};
        volatile int count = 4;
        int main(void) {
            if (!setjmp(back)) deep();
            small();
            if (!setjmp(back)) deep();
            large();
            returns_at_once();
            for (volatile int i = 0; i < count; i++)
                if (!setjmp(back)) table[i]();
        }
    """, level, compiler=compiler)
    assert outline(record(program)) == (
        "main .deep ..jump .small .deep ..jump .large ..small .returns_at_once ..deep ...jump "
        ".deep ..jump .deep ..jump .twin ..jump .small")


@pytest.mark.parametrize("compiler, level", CXX_BUILDS)
def test_an_exception_ends_the_calls_that_it_leaves(tmp_path, record, compiler, level):
    program = instrumented(tmp_path / "app", APART + """
        extern "C" {
        APART void fail() { throw 1; }
        APART void tidy(int *) {}
        APART void guarded() { __attribute__((cleanup(tidy))) int guard; fail(); }
        inline __attribute__((always_inline, used)) void inlined() { fail(); }
        APART void large() { volatile char pad[9000]; pad[0] = 1; }
        APART void retry(int n) { while (n--) try { inlined(); } catch (int) {} }
        }
        int main(int argc, char **) {
            try { guarded(); } catch (int) { large(); }
            retry(argc + 1);
            large();
        }
    """, level, compiler=compiler)
    assert outline(record(program)) == (
        "main .guarded ..fail ..tidy .large .retry ..inlined ...fail ..inlined ...fail .large")


JUMPS = APART + """
    #include <alloca.h>
    #include <setjmp.h>
    static sigjmp_buf back;
    volatile int size = 5000;
    APART void leaf(void) {}
    APART void jump(void) { siglongjmp(back, 1); }
    inline __attribute__((always_inline, used)) static void inlined(void) { jump(); }
    APART __attribute__((no_instrument_function)) void hidden(void) {
        volatile char pad[900]; pad[0] = 1; leaf(); pad[1] = 1;
    }
    APART __attribute__((no_instrument_function)) void guard(void) {
        if (!sigsetjmp(back, 0)) jump();
    }
    inline __attribute__((always_inline, used)) static void around(void) { guard(); leaf(); }
    int main(void) {
        if (!sigsetjmp(back, 0)) inlined();
        leaf();
        if (!sigsetjmp(back, 0)) jump();
        hidden();
        around();
        if (!sigsetjmp(back, 0)) jump();
        *(volatile char *)alloca(size) = 1;
        leaf();
    }
"""


@pytest.mark.parametrize("kind, compiler, flags", [
    ("calltree", "gcc", "-O0"), ("timed", "gcc", "-O2 -D_FORTIFY_SOURCE=2"),
    ("calltree", "clang-19", "-O2"), ("timed", "clang-19", "-O0")])
def test_a_jump_ends_calls_that_the_stack_does_not_show(tmp_path, outlines, kind, compiler, flags):
    program = instrumented(tmp_path / "app", JUMPS, *flags.split(), compiler=compiler)
    assert outlines(program, kind) == [
        "main .inlined ..jump .leaf .jump .leaf .around ..jump ..leaf .jump .leaf"]


@pytest.mark.parametrize("kind", ["calltree", "timed"])
def test_a_catch_ends_the_inlined_calls_that_it_leaves(tmp_path, outlines, kind):
    program = instrumented(tmp_path / "app", APART + """
        #define INLINED inline __attribute__((always_inline, used))
        extern "C" {
        APART void fail() { throw 1; }
        APART void leaf() {}
        INLINED void left() { fail(); }
        INLINED void catches() { try { fail(); } catch (int) {} leaf(); }
        }
        int main() {
            catches();
            try { left(); } catch (int) { leaf(); }
            catches();
            leaf();
        }
    """, "-O2", compiler="clang++-19")
    assert outlines(program, kind) == [
        "main .catches ..fail ..leaf .left ..fail .leaf .catches ..fail ..leaf .leaf"]


def test_a_plugin_of_a_c_program_finds_its_own_cxx_runtime(tmp_path, outlines):
    plugin = instrumented(tmp_path / "plugin.so", """
        extern "C" void fail() { throw 1; }
        extern "C" int run() { try { fail(); } catch (int n) { return n - 1; } return 1; }
    """, "-shared", "-fPIC", compiler="clang++-19")
    program = instrumented(tmp_path / "app", f"""
        #include <dlfcn.h>
        int main(void) {{ return ((int (*)(void))dlsym(dlopen("{plugin}", RTLD_NOW), "run"))(); }}
    """)
    assert outlines(program, "calltree") == ["main .run ..fail"]


COROUTINES = APART + r"""
    #include <pthread.h>
    #include <stdlib.h>
    #include <ucontext.h>
    #define HIDDEN __attribute__((no_instrument_function, xray_never_instrument))
    enum { SIZE = 65536 };
    static char kept[2][SIZE];
    #ifdef OWN_SWITCH
    static void *contexts[3];
    void change(void **from, void *to);
    __asm__("change: .irp r, rbx, rbp, r12, r13, r14, r15\n push %\\r\n .endr\n"
            "mov %rsp, (%rdi)\n mov %rsi, %rsp\n"
            ".irp r, r15, r14, r13, r12, rbp, rbx\n pop %\\r\n .endr\n ret");
    #define SWITCH(from, to) change(&contexts[from], contexts[to])
    HIDDEN void make(int i, char *stack, void (*function)(void)) {
        void **top = (void **)(stack + SIZE);
        top[-2] = function;
        contexts[i] = top - 8;
    }
    #else
    static ucontext_t contexts[3];
    #define SWITCH(from, to) swapcontext(&contexts[from], &contexts[to])
    HIDDEN void make(int i, char *stack, void (*function)(void)) {
        getcontext(&contexts[i]);
        contexts[i].uc_stack = (stack_t){.ss_sp = stack, .ss_size = SIZE};
        makecontext(&contexts[i], function, 0);
    }
    #endif
    APART void leaf(void) {}
    APART void yield(int i) { SWITCH(i, 0); leaf(); }
    APART void resume(int i) { SWITCH(0, i); leaf(); }
    APART void step(void) { yield(1); }
    APART void first(void) { step(); leaf(); yield(1); }
    APART void second(void) { yield(2); leaf(); yield(2); }
    APART void *elsewhere(void *unused) { resume(1); return 0; }
    int main(void) {
        _Alignas(16) char local[2][SIZE];
        pthread_t thread;
        make(1, STACK(0), first);
        make(2, STACK(1), second);
        resume(1); resume(2); resume(2);
        pthread_create(&thread, 0, elsewhere, 0);
        pthread_join(thread, 0);
        leaf();
    }
"""


@pytest.mark.parametrize("kind, stack, switch", [
    ("calltree", "local[i]", "-UOWN_SWITCH"), ("timed", "kept[1-i]", "-UOWN_SWITCH"),
    ("xray", "malloc(SIZE)", "-UOWN_SWITCH"), ("calltree", "kept[i]", "-DOWN_SWITCH"),
    ("timed", "malloc(SIZE)", "-DOWN_SWITCH"), ("xray", "kept[1-i]", "-DOWN_SWITCH")])
def test_each_coroutine_has_a_tree_of_its_own(tmp_path, outlines, kind, stack, switch):
    program = built_for(kind, tmp_path / "app", COROUTINES, "-O0", f"-DSTACK(i)={stack}", switch)
    assert outlines(program, kind) == [
        "main" + 3 * " .resume ..leaf" + " .leaf",
        "first .step ..yield ...leaf .leaf .yield", "second .yield ..leaf .leaf .yield",
        "elsewhere .resume ..leaf"]


def test_a_stack_that_was_a_coroutines_is_the_threads_again(tmp_path, outlines):
    program = instrumented(tmp_path / "app", """
        #include <setjmp.h>
        #include <ucontext.h>
        static ucontext_t outside, inside;
        static jmp_buf back;
        void leaf(void) {}
        void task(void) { leaf(); }
        void run(void) {
            char stack[16384];
            getcontext(&inside);
            inside.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
            inside.uc_link = &outside;
            makecontext(&inside, task, 0);
            swapcontext(&outside, &inside);
            leaf();
        }
        void jump(void) { volatile char pad[30000]; pad[0] = 1; longjmp(back, 1); }
        void later(void) { volatile char pad[300]; pad[0] = 1; if (!setjmp(back)) jump(); leaf(); }
        int main(void) { run(); run(); later(); }
    """)
    assert outlines(program, "calltree") == [
        "main .run ..leaf .run ..leaf .later ..jump ..leaf", "task .leaf task .leaf"]


@pytest.mark.parametrize("stack", ["0", "malloc(SIZE)", "above"])
def test_a_signal_handler_is_inside_the_call_that_it_interrupts(tmp_path, record, stack):
    program = instrumented(tmp_path / "app", """
        #include <setjmp.h>
        #include <signal.h>
        #include <stdlib.h>
        enum { SIZE = 65536 };
        static sigjmp_buf back;
        void leaf(void) {}
        void handler(int number) { leaf(); if (number == SIGUSR2) siglongjmp(back, 1); }
        void work(int number) { raise(number); leaf(); }
        int main(void) {
            char above[SIZE];
            stack_t stack = {.ss_sp = STACK, .ss_size = SIZE};
            if (stack.ss_sp) sigaltstack(&stack, 0);
            struct sigaction action = {.sa_handler = handler, .sa_flags = SA_ONSTACK};
            sigaction(SIGUSR1, &action, 0);
            sigaction(SIGUSR2, &action, 0);
            work(SIGUSR1);
            if (!sigsetjmp(back, 1)) work(SIGUSR2);
            leaf();
        }
    """, f"-DSTACK={stack}")
    assert outline(record(program)) == (
        "main .work ..handler ...leaf ..leaf .work ..handler ...leaf .leaf")


def test_signals_that_land_inside_the_hooks_lose_and_misplace_nothing(tmp_path, private_client):
    program = instrumented(tmp_path / "app", """
        #include <signal.h>
        #include <stdio.h>
        #include <sys/time.h>
        static volatile int ticks;
        void in_handler(void) { ticks++; }
        void handler(int number) { in_handler(); }
        void inner(void) {}
        void outer(void) { inner(); }
        int main(void) {
            int rounds = 0;
            signal(SIGALRM, handler);
            setitimer(ITIMER_REAL, &(struct itimerval){{0, 50}, {0, 50}}, 0);
            for (; ticks < 150 && rounds < 200000; rounds++) outer();
            signal(SIGALRM, SIG_IGN);
            printf("%d %d", rounds, ticks);
        }
    """)
    result = private_client.run("record", "--", program)
    rounds, ticks = map(int, result.stderr.split())
    calls, stack = tree_calls(result.stdout), []
    assert ticks > 0
    assert [names(calls).count(name) for name in ("outer", "inner", "handler", "in_handler")] == [
        rounds, rounds, ticks, ticks]
    parents = {"outer": "main", "inner": "outer", "in_handler": "handler"}
    for call in calls:
        assert call.depth <= len(stack)
        stack[call.depth:] = [call.name]
        assert call.name not in parents or stack[-2] == parents[call.name]


def test_calls_past_the_depth_limit_are_left_out_with_a_warning(tmp_path, private_client):
    program = instrumented(tmp_path / "app", """
        void leaf(void) {}
        void down(int n) { if (n) down(n - 1); leaf(); }
        int main(void) { down(50); leaf(); }
    """)
    result = private_client.run("record", "--depth", "3", "--", program)
    assert outline(tree_calls(result.stdout)) == "main .down ..down ..leaf .leaf"
    assert "deeper than 3 levels" in result.stderr


def test_threads_have_trees_of_their_own(tmp_path, record):
    program = instrumented(tmp_path / "app", """
        #include <pthread.h>
        static pthread_key_t key;
        void leaf(void) {}
        void farewell(void *value) { leaf(); }
        void *work(void *value) {
            pthread_setspecific(key, &key);
            for (int i = 0; i < 5000; i++) leaf();
            pthread_exit(0);
        }
        int main(void) {
            pthread_t threads[8];
            pthread_key_create(&key, farewell);
            for (int i = 0; i < 8; i++) pthread_create(&threads[i], 0, work, 0);
            for (int i = 0; i < 8; i++) pthread_join(threads[i], 0);
            leaf();
        }
    """)
    calls = record(program)
    assert outline(calls) == "main .leaf" + 8 * (" work" + 5000 * " .leaf" + " farewell .leaf")
    assert len({call.tid for call in calls}) == 9
    assert {call.pid for call in calls} == {calls[0].tid}


def test_a_kill_in_the_middle_of_busy_threads_leaves_whole_trees(tmp_path, record):
    program = instrumented(tmp_path / "app", """
        #include <pthread.h>
        #include <signal.h>
        static _Atomic int rounds;
        void inner(void) {}
        void outer(void) { inner(); }
        void *work(void *value) { for (;; outer()) if (++rounds >= 20000) raise(SIGKILL); }
        int main(void) {
            pthread_t thread;
            for (int i = 0; i < 4; i++) pthread_create(&thread, 0, work, 0);
            pthread_join(thread, 0);
        }
    """)
    calls = record(program, status=137)
    assert re.fullmatch(r"main( work( \.outer \.\.inner)*( \.outer)?)+", outline(calls))
    assert names(calls).count("inner") >= 20000 - 4


def test_ended_threads_give_their_memory_back(tmp_path, record):
    program = instrumented(tmp_path / "app", """
        #include <pthread.h>
        #include <stdio.h>
        long pages(void) { long n; fscanf(fopen("/proc/self/statm", "r"), "%ld", &n); return n; }
        void *work(void *value) { return 0; }
        void spawn(void) { pthread_t t; pthread_create(&t, 0, work, 0); pthread_join(t, 0); }
        int main(void) {
            spawn();
            long before = pages();
            for (int i = 0; i < 200; i++) spawn();
            return pages() - before >= 200;
        }
    """)
    assert names(record(program)).count("work") == 201
