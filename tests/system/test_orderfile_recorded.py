"""From `record` to `check`, for C++ with a thread and a library, with no address given by hand."""

import pytest

from harness.ordering import FORMATS, functions, link, pages
from harness.recording import instrumented
from harness.toolchain import compile_program, run
from harness.unverified import other_messages

EVERY_KIND = pytest.mark.parametrize("kind", ["calltree", "cygprofile"])

# Each step fills a quarter of a page.
STEPS = """
    #include <pthread.h>
    #define STEP(name) __attribute__((noinline)) void name() { asm(".skip 1000, 0x90 # " #name); }
    #define SPACED(name) STEP(name) STEP(name##_idle) STEP(name##_unused) STEP(name##_spare)
"""
LIBRARY = STEPS + """
    SPACED(paint) SPACED(measure) SPACED(load_font) SPACED(connect_display)
    void open_window() { connect_display(); load_font(); measure(); paint(); }
"""
PROGRAM = STEPS + """
    SPACED(serve) SPACED(fill_cache) SPACED(read_settings) SPACED(greet)
    void open_window();
    template <int N> __attribute__((noinline)) void *work(void *) { fill_cache(); return 0; }
    int main() {
        pthread_t thread;
        greet(); read_settings(); open_window(); serve();
        pthread_create(&thread, 0, work<3>, 0);
        return pthread_join(thread, 0);
    }
"""
IN_LIBRARY = ["_Z11open_windowv", "_Z15connect_displayv", "_Z9load_fontv", "_Z7measurev",
              "_Z5paintv"]
IN_PROGRAM = ["main", "_Z5greetv", "_Z13read_settingsv", "_Z5servev", "_Z4workILi3EEPvS0_",
              "_Z10fill_cachev"]


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    library = instrumented(folder / "libtraced.so", LIBRARY, "-O0", "-fPIC", "-shared",
                           compiler="g++")
    traced = instrumented(folder / "traced", PROGRAM, "-O0", "-Wl,--no-as-needed", library,
                          compiler="g++")
    objects = [compile_program(folder / name, source, "-c", "-O2", "-fPIC", "-ffunction-sections",
                               compiler="g++")
               for name, source in (("ui.o", LIBRARY), ("app.o", PROGRAM))]
    return traced, *objects


@EVERY_KIND
@pytest.mark.parametrize("linker", FORMATS)
def test_one_recording_orders_a_program_and_its_library(shared_client, builds, tmp_path, kind,
                                                        linker):
    traced, library_object, program_object = builds
    trace, order = tmp_path / "trace", tmp_path / "order"
    library, program = tmp_path / "libui.so", tmp_path / "app"
    shared_client.run("record", "--kind", kind, "-o", trace, "--", traced)
    for target, source, flag, expected in [(library, library_object, "-shared", IN_LIBRARY),
                                           (program, program_object, str(library), IN_PROGRAM)]:
        link(target, [source], linker, None, flag, driver="g++")
        shared_client.run("check", "--target", target, trace, status=1)
        result = shared_client.run("orderfile", "--target", target, "--format", FORMATS[linker],
                                   "-o", order, trace)
        assert other_messages(result.stderr) == ""
        link(target, [source], linker, order, flag, driver="g++")
        layout = [each.name for each in functions(target)]
        assert layout[layout.index(expected[0]):][:len(expected)] == expected
        shared_client.run("check", "--target", target, trace)
    run(program)


@EVERY_KIND
@pytest.mark.parametrize("style", ["sha1", "none"])
def test_a_program_that_was_rebuilt_since_is_refused(shared_client, tmp_path, kind, style):
    """The addresses are then equally far into functions, which alone would raise no doubt."""
    def build(growth):
        return instrumented(tmp_path / "app", f"""
            void first(void) {{ asm(".skip {growth}, 0x90"); }}
            void second(void) {{}}
            void third(void) {{}}
            int main(void) {{ third(); second(); }}
        """, "-O0", f"-Wl,--build-id={style}")
    trace, order = tmp_path / "trace", tmp_path / "order"
    shared_client.run("record", "--kind", kind, "-o", trace, "--", build(1))
    shared_client.run("orderfile", "-o", order, trace)
    assert order.read_text() == "main\nthird\nsecond\n"
    rebuilt = build(9)
    for command in "orderfile", "check", "symbolize":
        result = shared_client.run(command, "-e", rebuilt, "-o", order, trace, status=1)
        assert "is not the build" in result.stderr
    assert order.read_text() == "main\nthird\nsecond\n"


@pytest.mark.parametrize("linker", FORMATS)
def test_clangs_initializers_are_ordered_and_counted(shared_client, tmp_path, linker):
    """No trace shows them, and here each has pages of idle code around it."""
    units = [f"""
        int enter(int);
        int global{n} = enter({n});
        inline int shared{n} = enter({n});
        void idle{n}() {{ asm(".skip 8192, 0x90"); }}
    """ for n in range(4)]
    units.append("int sum; __attribute__((noinline)) int enter(int n) { return sum += n; }"
                 "int main() {}")

    def objects(name, flag):
        return [compile_program(tmp_path / f"{name}{n}.o", unit, "-c", "-O2", "-std=c++17", flag,
                                compiler="clang++-19") for n, unit in enumerate(units)]
    traced = link(tmp_path / "traced", objects("traced", "-finstrument-functions-after-inlining"),
                  "lld", driver="g++")
    release = objects("release", "-ffunction-sections")
    trace, order, program = tmp_path / "trace", tmp_path / "order", tmp_path / "app"
    shared_client.run("record", "--kind", "cygprofile", "-o", trace, "--", traced)

    def check(status):
        ran = [each for each in functions(program) if each.name in ("main", "_Z5enteri")
               or each.name.startswith(("_GLOBAL__sub_I", "__cxx_global_var_init"))]
        report = shared_client.run("check", "--format", "json", "--target", program, trace,
                                   status=status).json
        assert (report["functions"], report["pages"]) == (len(ran), pages(ran)) and len(ran) == 10
    link(program, release, "lld", driver="g++")
    check(1)
    shared_client.run("orderfile", "--target", program, "--format", FORMATS[linker], "-o", order,
                      trace)
    link(program, release, linker, order, driver="g++")
    check(0)
    run(program)
