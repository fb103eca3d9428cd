"""Orderfiles, judged by what the real linkers make of them."""

import pytest

from harness.ordering import FORMATS, call_tree, functions, link
from harness.toolchain import build_id, compile_program, run
from harness.unverified import other_messages

EVERY_LINKER = pytest.mark.parametrize("linker", FORMATS)

QUIRKS = """
    #include <stdio.h>
    #include <stdlib.h>
    #define KEEP __attribute__((noinline))
    struct pair { int a, b, c[8]; };
    volatile int sink;
    KEEP void idle_first(void) { sink = 1; }
    KEEP __attribute__((hot)) void hot(void) { sink = 2; }
    KEEP __attribute__((cold)) void rare(void) { sink = 3; }
    KEEP __attribute__((constructor)) void early(void) { sink = 4; }
    KEEP __attribute__((destructor)) void late(void) { sink = 5; }
    KEEP void real(void) { sink = 6; }
    void nickname(void) __attribute__((alias("real")));
    KEEP static int sra(struct pair *p, int unused) { return p->a * sink + p->b; }
    static void inlined(void) { sink = 7; }
    int split(int n) {
        if (__builtin_expect(n < 5, 1))
            return n;
        for (int i = 0; i < n; i++) {
            printf("%d", i); printf("%d,", sink); printf("%d;", n); printf("%d.", i + n);
            printf("%d", i); printf("%d,", sink); printf("%d;", n); printf("%d.", i + n);
        }
        return 0;
    }
    KEEP int user(struct pair *p) {
        if (sink == 99) { sink = 8; abort(); }
        return sra(p, 1) + split(p->a) + split(p->b);
    }
    KEEP void idle_last(void) { sink = 9; }
    int main(int count, char **words) {
        struct pair p = { count, count };
        inlined(); nickname(); hot(); user(&p); rare();
    }
"""
CALLS = ["late", "user", "hot", "nickname", "main", "sra", "rare", "inlined", "split", "early"]


def compile_object(path, source, *flags, compiler="gcc"):
    return compile_program(path, source, "-c", "-O2", "-ffunction-sections", *flags,
                           compiler=compiler)


def relink(client, folder, traced, calls, objects, linker, *flags, format=None, driver="gcc"):
    """The whole loop. Returns the new layout, and what tracesymc said."""
    format = format or FORMATS[linker]
    target = link(folder / "target", objects, linker, None, *flags, driver=driver)
    order = folder / ("order.ld" if format == "ld-script" else "order.txt")
    trace = calls if isinstance(calls, str) else call_tree(traced, calls)
    result = client.run("orderfile", "-e", traced, "--target", target, "--format", format,
                        "-o", order, "-", input=trace)
    lines = order.read_bytes().splitlines()
    assert len(set(lines)) == len(lines)
    ordered = link(folder / "ordered", objects, linker, order, *flags, driver=driver)
    return functions(ordered), result.stderr


def assert_side_by_side(layout, expected):
    """`expected` has the names at each address in turn, joined by `=`."""
    names_at = {}
    for each in layout:
        names_at.setdefault(each.address, []).append(each.name)
    found = ["=".join(sorted(names)) for names in names_at.values()]
    start = found.index(expected[0])
    assert found[start:start + len(expected)] == expected
    return found[start + len(expected):]


@pytest.fixture(scope="module")
def quirks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("quirks")
    return (compile_program(folder / "quirks", QUIRKS),
            compile_object(folder / "quirks.o", QUIRKS))


@pytest.mark.parametrize("linker, format", [*FORMATS.items(), ("lld", "ld-script")])
def test_prefixes_clones_and_aliases_follow_the_trace(shared_client, tmp_path, quirks, linker,
                                                      format):
    traced, release = quirks
    layout, said = relink(shared_client, tmp_path, traced, CALLS * 2, [release], linker,
                          format=format)
    (clone,) = [each.name for each in layout if each.name.startswith("sra.")]
    assert "user.cold" in [each.name for each in layout]
    assert_side_by_side(layout, ["late", "user", "hot", "nickname=real", "main", clone, "rare",
                                 "split", "split.part.0", "early"])
    assert other_messages(said) == ""


@EVERY_LINKER
def test_a_cold_part_is_ordered_if_it_ran(shared_client, tmp_path, quirks, linker):
    traced = link(tmp_path / "traced", [quirks[1]], "bfd")
    calls = ["hot", "user.cold", "main", "user"]
    layout, _ = relink(shared_client, tmp_path, traced, calls, [quirks[1]], linker)
    assert_side_by_side(layout, calls)


def test_gold_puts_what_is_not_listed_last(shared_client, tmp_path, quirks):
    layout, _ = relink(shared_client, tmp_path, quirks[0], ["rare", "main"], [quirks[1]], "gold")
    assert [each.name for each in layout[:2]] == ["rare", "main"]


@EVERY_LINKER
@pytest.mark.parametrize("compiler", ["g++", "clang++-19"])
def test_constructors_templates_and_initializers(shared_client, tmp_path, linker, compiler):
    source = """
        volatile int sink;
        struct Shape { Shape(); };
        __attribute__((noinline)) Shape::Shape() { sink = 1; }
        template <int N> __attribute__((noinline)) void step() { sink = N; }
        Shape global;
        int main() { step<1>(); step<2>(); step<3>(); }
    """
    traced = compile_program(tmp_path / "shapes", source, compiler=compiler)
    release = compile_object(tmp_path / "shapes.o", source, compiler=compiler)
    (initializer,) = [each.name for each in functions(traced) if "_GLOBAL__sub_I" in each.name]
    calls = ["_Z4stepILi3EEvv", initializer, "_ZN5ShapeC1Ev", "main", "_Z4stepILi1EEvv"]
    layout, _ = relink(shared_client, tmp_path, traced, calls, [release], linker, driver="g++")
    calls[2] += "=_ZN5ShapeC2Ev"
    assert_side_by_side(layout, calls)


def units_with_namesakes(folder, label, *flags, compiler="gcc"):
    """Three files with a static `helper`, which grows from one to the next."""
    sources = [f"""
        extern volatile int sink;
        __attribute__((noinline)) static void helper(void) {{ {"sink++; " * 9 * (unit + 1)} }}
        void entry{unit}(void) {{ helper(); sink = {unit}; }}
    """ for unit in range(3)]
    sources.append("volatile int sink; void entry1(void); int main(void) { entry1(); }")
    return [compile_object(folder / label / f"unit{unit}.o", source, *flags, compiler=compiler)
            for unit, source in enumerate(sources)]


def trace_of_second_helper(traced):
    helpers = sorted((each for each in functions(traced) if "helper" in each.name),
                     key=lambda each: each.size)
    # Three addresses alone would leave the build unverified.
    return (f"# build-id {build_id(traced)} (app)\n" + call_tree(traced, ["main"])
            + f"{helpers[1].address:#x} (app)\n" + call_tree(traced, ["entry1"]))


@EVERY_LINKER
def test_static_namesakes_move_together_with_a_warning(shared_client, tmp_path, linker):
    objects = units_with_namesakes(tmp_path, "plain")
    traced = link(tmp_path / "traced", objects, "bfd")
    layout, said = relink(shared_client, tmp_path, traced, trace_of_second_helper(traced),
                          objects, linker)
    assert_side_by_side(layout, ["main", "helper", "helper", "helper", "entry1"])
    assert "2 functions that did not run will move too" in said


@EVERY_LINKER
def test_unique_names_keep_namesakes_apart(shared_client, tmp_path, linker):
    objects = units_with_namesakes(tmp_path, "unique", "-funique-internal-linkage-names",
                                   compiler="clang-19")
    traced = link(tmp_path / "traced", objects, "bfd")
    (helper,) = [each.name for each in functions(objects[1]) if ".__uniq." in each.name]
    layout, said = relink(shared_client, tmp_path, traced, trace_of_second_helper(traced),
                          objects, linker)
    assert_side_by_side(layout, ["main", helper, "entry1"])
    assert said == ""


def test_names_that_thin_lto_promoted(shared_client, tmp_path):
    sources = {"library": """
        volatile int sink;
        __attribute__((noinline)) static void st(void) { sink++; }
        void entry(void) { st(); }
    """, "main": "void entry(void); int main(void) { entry(); return 0; }"}
    objects = [compile_object(tmp_path / f"{name}.o", source, "-flto=thin", compiler="clang-19")
               for name, source in sources.items()]
    run("gcc", "library.c", "main.c", "-o", "traced", cwd=tmp_path)
    layout, _ = relink(shared_client, tmp_path, tmp_path / "traced", ["st", "main"], objects,
                       "lld", "-flto=thin", "-O2", driver="clang-19")
    (promoted,) = [each.name for each in layout if each.name.startswith("st.llvm.")]
    assert_side_by_side(layout, [promoted, "main"])


def test_functions_that_lld_folds(shared_client, tmp_path):
    source = """
        volatile int sink;
        void idle(void) { sink = 2; }
        void twin_a(void) { sink = 1; }
        void twin_b(void) { sink = 1; }
        int main(void) { return 0; }
    """
    traced = compile_program(tmp_path / "twins", source)
    release = compile_object(tmp_path / "twins.o", source, "-fno-ipa-icf")
    layout, _ = relink(shared_client, tmp_path, traced, ["twin_b", "main", "twin_a"], [release],
                       "lld", "-Wl,--icf=all")
    assert_side_by_side(layout, ["twin_a=twin_b", "main"])


@EVERY_LINKER
def test_a_library_with_symbol_versions(shared_client, tmp_path, linker):
    source = """
        volatile int sink;
        void first(void) { sink = 1; }
        void idle(void) { sink = 2; }
        void open_v2(void) { sink = 3; }
        __asm__(".symver open_v2, open_it@@V2");
    """
    (tmp_path / "versions").write_text("V2 { global: *; };")
    flags = ["-shared", f"-Wl,--version-script={tmp_path}/versions"]
    release = compile_object(tmp_path / "library.o", source, "-fPIC")
    traced = link(tmp_path / "traced.so", [release], "bfd", None, *flags)
    layout, _ = relink(shared_client, tmp_path, traced, ["open_v2", "first"], [release], linker,
                       *flags)
    assert_side_by_side([each for each in layout if not each.name.startswith("open_it")],
                        ["open_v2", "first"])


ODD_NAMES = ["a b", "a*", "a?", "a[b]", "x) } } INPUT(nothing) /*", "a;b", "a#b", 'say"so',
             "back\\slash", "größe", "main.(*T).run", "core..clone..Clone", "a,b", "$x1", "{a,b}",
             "-a", "KEEP", "a:b"]
BYSTANDERS = ["ab", "a", "main.other", "core..clone..Other"]


def assemble(folder, names):
    """One function a name. The names are put in afterwards, past the assembler's own rules."""
    source = "".join(f'.section .text.f{n},"ax",@progbits\n.globl f{n}\n.type f{n},@function\n'
                     f"f{n}: mov ${n}, %eax\nret\n.size f{n}, . - f{n}\n"
                     for n in range(len(names)))
    path = folder / "odd.o"
    run("as", "--noexecstack", "-o", path, input=source)
    run("objcopy", *(f"--redefine-sym=f{n}={name}" for n, name in enumerate(names)),
        *(f"--rename-section=.text.f{n}=.text.{name.replace(',', '_')}"
          for n, name in enumerate(names)), path)
    for name in names:  # objcopy reads a comma as the end of a section's name.
        path.write_bytes(path.read_bytes().replace(f".text.{name.replace(',', '_')}\0".encode(),
                                                   f".text.{name}\0".encode()))
    return path


@pytest.mark.parametrize("linker, format", [*FORMATS.items(), ("lld", "ld-script")])
def test_odd_names_are_ordered_and_move_nothing_else(shared_client, tmp_path, linker, format):
    objects = [assemble(tmp_path, BYSTANDERS + ODD_NAMES),
               compile_object(tmp_path / "main.o", "int main(void) { return 0; }")]
    traced = link(tmp_path / "traced", objects, "bfd")
    calls = [*reversed(ODD_NAMES), "main"]
    layout, _ = relink(shared_client, tmp_path, traced, calls, objects, linker, format=format)
    assert_side_by_side(layout, calls)


def test_a_name_that_lld_cannot_read_is_left_out_with_a_warning(shared_client, tmp_path):
    objects = [assemble(tmp_path, ["#hash", " blank", "blank", "plain"])]
    traced = link(tmp_path / "odd.so", objects, "bfd", None, "-shared")
    result = shared_client.run("orderfile", "-e", traced, "-",
                               input=call_tree(traced, ["#hash", " blank", "plain"]))
    assert result.stdout == "plain\n"
    assert "'#hash' is left out" in result.stderr and "' blank' is left out" in result.stderr


@pytest.mark.parametrize("format", ["symbols", "sections", "ld-script"])
def test_a_line_break_in_a_name_starts_no_line(shared_client, tmp_path, format):
    traced = link(tmp_path / "odd.so", [assemble(tmp_path, ["a\nINPUT(b)"])], "bfd", None,
                  "-shared")
    (function,) = functions(traced)
    result = shared_client.run("orderfile", "-e", traced, "--format", format, "-",
                               input=f"{function.address:#x} (app)\n")
    assert "INPUT" in result.stdout and "\nINPUT" not in result.stdout
