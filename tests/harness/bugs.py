"""A program with several bugs, chosen by its argument, and the function in which each one is."""

import subprocess
from pathlib import Path

from harness.programs import TIMEOUT_SECONDS, clean_environment
from harness.toolchain import compile_program

# Five bugs that AddressSanitizer finds. The last two fail in the same helper.
MEMORY_BUGS = {"null": "read_header", "freed": "drop_session", "overrun": "copy_name",
               "width": "parse_width", "height": "parse_height"}

SOURCE = r"""
    #include <assert.h>
    #include <execinfo.h>
    #include <signal.h>
    #include <stdlib.h>
    #include <string.h>
    #include <unistd.h>
    #define KEPT __attribute__((noinline))
    %s
    int *volatile nowhere;
    volatile int sink, zero, depth;
    char *volatile block;
    static int read_header(void) { return *nowhere; }
    static KEPT void drop_session(void) { block = malloc(8); free(block); sink = *block; }
    static KEPT void copy_name(const char *name) { strcpy(block = malloc(4), name); sink++; }
    static KEPT int digit(volatile int *at) { return *at - '0'; }
    static KEPT int parse_width(void) { return digit(nowhere) + 1; }
    static KEPT int parse_height(void) { return digit(nowhere) + 2; }
    static KEPT void check_size(void) { assert(zero); }
    static KEPT void check_count(void) { assert(zero > 1); }
    static KEPT void quit(void) { abort(); }
    static KEPT void fatal(void) { quit(); }
    static KEPT void assert_failed(void) { fatal(); }
    static KEPT void check_key(void) { if (!zero) assert_failed(); }
    static KEPT void check_value(void) { if (zero < 2) assert_failed(); }
    static KEPT void notify(void) { ((void (*)(void))((char *)nowhere + depth))(); sink++; }
    static KEPT void flush(int is_late) {
        if (is_late) { block = malloc(8); free(block); sink = *block; }
        sink = *nowhere;
    }
    static KEPT int scale(int divides) { return divides ? sink / zero : *nowhere; }
    static KEPT int descend(int n) { return n ? descend(n - 1) * sink + zero : *nowhere; }
    static KEPT void expression(void);
    static KEPT void token(void) { volatile char pad[64 + depth]; pad[0] = 1; sink = pad[0]; }
    static KEPT void term(void) { token(); expression(); sink++; }
    static KEPT void expression(void) { token(); if (!zero) term(); sink++; }
    KEPT int finish(int n) { return *nowhere + n; }
    KEPT int forward(int n) { return finish(n); }
    static KEPT void run(const char *bug) {
        if (!strcmp(bug, "null")) sink = read_header();
        if (!strcmp(bug, "freed")) drop_session();
        if (!strcmp(bug, "overrun")) copy_name(bug);
        if (!strcmp(bug, "width")) sink = parse_width();
        if (!strcmp(bug, "height")) sink = parse_height();
        if (!strcmp(bug, "size")) check_size();
        if (!strcmp(bug, "count")) check_count();
        if (!strcmp(bug, "divide") || !strcmp(bug, "scale")) sink = scale(*bug == 'd');
        if (!strcmp(bug, "key")) check_key();
        if (!strcmp(bug, "value")) check_value();
        if (!strcmp(bug, "notify")) notify();
        if (!strcmp(bug, "flush")) flush(depth);
        if (!strcmp(bug, "deep")) sink = descend(depth);
        if (!strcmp(bug, "endless")) expression();
        if (!strcmp(bug, "tail")) sink = forward(depth);
        if (!strcmp(bug, "leak")) for (int i = 0; i < 9; i++) block = malloc(99);
        sink++;
    }
    static void on_signal(int number) {
        void *frames[64];
        backtrace_symbols_fd(frames, backtrace(frames, 64), 2);
    #ifdef KILLS
        signal(number, SIG_DFL);
        kill(getpid(), number);
        sigprocmask(SIG_SETMASK, &(sigset_t){ 0 }, NULL);
    #endif
        _exit(number);
    }
    int main(int argc, char **argv) {
    #ifdef HANDLER
        static char stack[1 << 17];
        sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL);
        struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_ONSTACK };
        action.sa_flags |= argc > 3 ? SA_NODEFER : 0;
        sigaction(SIGSEGV, &action, NULL);
        sigaction(SIGABRT, &action, NULL);
    #endif
        depth = argc > 2 ? atoi(argv[2]) : 0;
        run(argv[1]);
        return zero;
    }
"""

# The later release has more code before the bugs, so they have other lines and addresses.
ADDED = "\n    ".join(f"int added{i}(int n) {{ return n * {i} + puts(\"a\"); }}" for i in range(9))


def build_releases(folder: Path, *flags: str, compiler: str = "gcc") -> list[Path]:
    """Two builds of one name: the old source without optimization, and the new one with it."""
    added = f"#include <stdio.h>\n    {ADDED}"
    return [compile_program(folder / release / "app", SOURCE % extra, level, "-w", *flags,
                            compiler=compiler)
            for release, extra, level in [("1.0", "", "-O0"), ("2.0", added, "-O2")]]


def crash(program: Path | str, *arguments: str, cwd: Path | None = None,
          options: str = "symbolize=0") -> str:
    """What the run writes. Sanitizers need a layout that is not randomized."""
    env = clean_environment() | {"ASAN_OPTIONS": options, "UBSAN_OPTIONS": ""}
    return subprocess.run(["setarch", "-R", program, *arguments], capture_output=True, text=True,
                          cwd=cwd, env=env, timeout=TIMEOUT_SECONDS).stderr
