"""The release build is recorded as it is, and linked again."""

import pytest

from harness.ordering import FORMATS, PAGE, functions, link, pages
from harness.recording import log_calls, names
from harness.toolchain import compile_program, run, search_path, symbol_addresses

# Each step fills a quarter of a page, and has idle pages around it.
STEPS = """
    #define FILL(bytes, name) asm volatile(".skip " #bytes ", 0x90 # " #name)
    #define STEP(kind, name) kind __attribute__((noinline)) void name(void) { FILL(1000, name); } \\
        __attribute__((used)) void name##_idle(void) { FILL(5000, name); }
"""
PROGRAM = STEPS + """
    #include <stdlib.h>
    STEP(static, one) STEP(, two) STEP(static, three) STEP(, four) STEP(, five)
    void from_library(void);
    __attribute__((cold, noipa)) void rare(void) {}
    __attribute__((noipa)) void user(int n) { if (n == 1) { rare(); five(); } four(); }
    __attribute__((noipa)) void careful(int n) { if (n == 9) abort(); }
    int split(int n) {
        if (__builtin_expect(n < 5, 1))
            return n;
        for (int i = 0; i < n; i++) { two(); one(); two(); one(); two(); one(); two(); one(); }
        for (int i = 0; i < n; i++) { one(); two(); two(); one(); one(); two(); two(); one(); }
        return 0;
    }
    int (*volatile indirect)(int) = split;
    int main(int count, char **words) {
        three(); one(); user(count); careful(count); two(); from_library();
        return indirect(count) + split(count) + split(count + 1) != 4;
    }
"""
RAN = ["main", "three", "one", "user", "user.cold", "rare", "five", "four", "careful", "two",
       "split"]


def order_of(client, program, *flags):
    trace, order = program.with_name("start.log"), program.with_name("order")
    said = client.run("record", "--kind", "cygprofile", "-o", trace, "--", program).stderr
    said += client.run("orderfile", *flags, "-o", order, trace).stderr
    return trace, order, said


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("one-build")
    return (compile_program(folder / "app.o", PROGRAM, "-c", "-O2", "-ffunction-sections"),
            compile_program(folder / "libui.so", "void from_library(void) {}", "-shared", "-fPIC"))


@pytest.mark.parametrize("linker", FORMATS)
def test_only_what_ran_moves(shared_client, parts, tmp_path, linker):
    objects, library = parts[:1], str(parts[1])
    program = link(tmp_path / "app", objects, linker, None, library)
    assert {"split.part.0", "careful.cold"} <= symbol_addresses(program).keys()
    trace, order, said = order_of(shared_client, program, "--format", FORMATS[linker])
    assert said == "" and "split.part.0" not in order.read_text()
    shared_client.run("check", trace, status=1)
    link(program, objects, linker, order, library)
    layout = [each.name for each in functions(program) if each.name != "_start"]
    assert layout[layout.index("main"):][:len(RAN)] == RAN
    if linker != "mold":  # It gets the start-up files only after the script has been applied.
        start = symbol_addresses(program)
        for name in "_start", "frame_dummy":
            assert abs(start[name] - start["main"]) < 2 * PAGE
        shared_client.run("check", "--target", program, trace)
    assert "from_library" in shared_client.run("orderfile", "--order-module", "libui.so",
                                               trace).stdout.split()
    run(program)


UNITS = [STEPS + """
    STEP(, only_used_here) STEP(static, hidden)
    template <int N> __attribute__((noinline)) void shared() { FILL(1000, shared); }
    __attribute__((noinline)) void first() { only_used_here(); shared<1>(); }
    void second() { hidden(); }
""", STEPS + """
    STEP(, own) void first(), second();
    int main() { first(); own(); second(); }
"""]


@pytest.mark.parametrize("compiler, mode, linker, format, flag", [
    ("clang++-19", "-flto=thin", "lld", "symbols", "-Wl,--no-warn-symbol-ordering"),
    ("clang++-19", "-flto=thin", "lld", "ld-script", "-O2"),
    ("clang++-19", "-flto", "lld", "symbols", "-Wl,--no-warn-symbol-ordering"),
    ("g++", "-flto", "bfd", "ld-script", "-ffunction-sections"),
])
def test_link_time_optimization_under_fatal_warnings(shared_client, tmp_path, compiler, mode,
                                                     linker, format, flag):
    spread = ["-fno-toplevel-reorder"] * (compiler == "g++")  # Or the idle code would come last.
    objects = [compile_program(tmp_path / f"{number}.o", unit, "-c", "-O2", mode, *spread,
                               "-ffunction-sections", compiler=compiler)
               for number, unit in enumerate(UNITS)]
    flags = "-O2", mode, flag, "-Wl,--fatal-warnings"
    program = link(tmp_path / "app", objects, linker, None, *flags, driver=compiler)
    trace, order, said = order_of(shared_client, program, "--format", format)
    ran = set(names(log_calls(trace.read_text()))) - {"_start"}

    def touched():
        return pages(each for each in functions(program) if each.name in ran)
    assert said == "" and touched() >= 3
    order = order.rename(order.with_suffix(".ld")) if format == "ld-script" else order
    link(program, objects, linker, order, *flags, driver=compiler)
    assert touched() <= 2


def test_rust_with_its_prebuilt_library(shared_client, tmp_path):
    (tmp_path / "app.rs").write_text(
        'fn main() { std::thread::spawn(|| println!("{:?}", 1.5)).join().unwrap() }')

    def build(*flags):
        run("/usr/bin/rustc", "-O", "-Clink-arg=-fuse-ld=lld", "-Clink-arg=-Wl,--fatal-warnings",
            *flags, "app.rs", cwd=tmp_path, env={"PATH": search_path()})
        return tmp_path / "app"
    trace, order, _ = order_of(shared_client, build())
    assert "float_to_decimal" in order.read_text()
    shared_client.run("check", trace, status=1)
    program = build(f"-Clink-arg=-Wl,--symbol-ordering-file={order}")
    shared_client.run("record", "--kind", "cygprofile", "-o", trace, "--", program)
    shared_client.run("check", trace)


def test_a_trace_of_an_older_version_is_told_of(shared_client, tmp_path):
    def version(name, numbers):
        return compile_program(tmp_path / name, "".join(f"void f{n}(void) {{}}" for n in numbers)
                               + f"int main(void) {{ {''.join(f'f{n}();' for n in numbers)} }}")
    trace, _, _ = order_of(shared_client, version("app", range(30)))
    assert not shared_client.run("orderfile", "--target", version("near", range(29)), trace).stderr
    said = shared_client.run("orderfile", "--target", version("far", range(20)), trace).stderr
    assert "matched nothing in far" in said and "record again" in said
