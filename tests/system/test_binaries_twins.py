"""Several functions, or copies of one, whose DWARF all points at the same code."""

import json

import pytest

from harness.programs import BUILD

LINKERS = ["gold", "lld", "mold"]
FOLD = "-g -O2 -ffunction-sections -Wl,--icf=all"


def twin(name):
    return f"""
        extern volatile int sink;
        static INLINE void {name}_inner(int n)
        {{
            sink = n;
            MARK(twin); //@ {name}_inner
        }}
        NOINLINE void {name}(int n)
        {{
            {name}_inner(n); //@ {name}_calls
            MARK(tail); //@ {name}_tail
        }}
    """


TWINS = ["left", "centre", "right"]
TWIN_CALLER = """
    volatile int sink;
    void left(int), centre(int), right(int);
    int main(void)
    {
        left(1); centre(2); right(3);
        MARK(main);
    }
"""


def build_twins(case, compiler, linker, together):
    if together:
        # The file's last function has padded unwind data, which keeps gold and mold from folding.
        case.write({"src/twins.c": "".join(map(twin, TWINS)) + "void last(void) {}"})
    else:
        case.write({f"src/{name}.c": "\n" * shift + twin(name) for shift, name in enumerate(TWINS)})
    case.write({"src/main.c": TWIN_CALLER})
    case.run(f"{compiler} {FOLD} -fuse-ld={linker} src/*.c -o program")


@pytest.mark.parametrize("together", [True, False], ids=["one-file", "three-files"])
@pytest.mark.parametrize("compiler", ["gcc -fno-ipa-icf", "clang", "clang -gdwarf-4"])
@pytest.mark.parametrize("linker", LINKERS)
def test_name_and_line_come_from_the_same_folded_twin(case, linker, compiler, together):
    build_twins(case, compiler, linker, together)
    for name in TWINS:
        case.expect_at(case.address_of("twin"),
                       (f"{name}_inner", f"{name}_inner"), (name, f"{name}_calls"))
        case.expect_at(case.address_of("tail"), (name, f"{name}_tail"))
    case.expect(("main", "main"))
    case.check()


def test_json_lists_the_other_twins(case):
    build_twins(case, "clang", "lld", together=False)
    result = case.describe(case.address_of("tail"))
    assert sorted([result["frames"][0]["function"], *result["aliases"]]) == sorted(TWINS)


def expect_any_twin(case, mark, symbols):
    """At the mark is any twin whose symbol the linker kept, with the line tagged with its key."""
    for tag, symbol in symbols.items():
        if symbol in case.elf().symbols:
            case.expect_at(case.address_of(mark), (symbol, tag))


def expect_twins_in_doubt(case, mark, symbols):
    """Debug information does not say whose lines are whose. A sole symbol still has its own."""
    kept = [symbol for symbol in symbols.values() if symbol in case.elf().symbols]
    if len(kept) == 1:
        expect_any_twin(case, mark, symbols)
        return
    for symbol in kept:
        case.expect_at(case.address_of(mark), (symbol, None))
    assert case.describe(case.address_of(mark))["omitted"] == "folded"


@pytest.mark.parametrize("linker", LINKERS)
@pytest.mark.parametrize("member, mangled", [
    ("virtual void run()", "3runEv"), ("virtual void operator()()", "clEv"),
    ("virtual void operator++()", "ppEv"), ("NOINLINE ~{name}()", "D2Ev"),
])
def test_local_methods_that_differ_only_in_their_class(case, linker, member, mangled):
    """GCC's DWARF has no linkage names for them, and gold keeps only one twin's symbol."""
    case.write({"src/twins.cc": "namespace {\n" + "".join(
        f"struct {name} {{ {member.format(name=name)} {{ MARK(twin); }} }}; //@ {name}\n"
        for name in TWINS) + """}
        void *volatile kept;
        template <typename T> void use() { static T object; kept = &object; }
        int main() { use<left>(); use<centre>(); use<right>(); }
    """})
    case.run(f"g++ -fno-ipa-icf {FOLD} -fuse-ld={linker} src/twins.cc -o program")
    for variant in {mangled, mangled.replace("D2", "D1")}:
        expect_any_twin(case, "twin", {name: f"_ZN12_GLOBAL__N_1{len(name)}{name}{variant}"
                                       for name in TWINS})
    case.check()


@pytest.mark.parametrize("linker", LINKERS)
def test_local_instances_of_one_template(case, linker):
    case.write({"src/twins.cc": "namespace {\n" + "".join(
        f"struct {name.title()} {{ static INLINE void work() {{ MARK(twin); }} }}; //@ {name}\n"
        for name in TWINS) + """
        template <typename T> struct Box { virtual void run() { T::work(); } }; //@ run
        }
        Box<Left> a; Box<Centre> b; Box<Right> c;
        void *kept[] = { &a, &b, &c };
        int main() {}
    """})
    case.run(f"g++ -fno-ipa-icf {FOLD} -fuse-ld={linker} src/twins.cc -o program")
    for name in TWINS:
        symbol = f"_ZN12_GLOBAL__N_13BoxINS_{len(name)}{name.title()}EE3runEv"
        if symbol in case.elf().symbols:
            case.expect_at(case.address_of("twin"), ("work", name), (symbol, "run"))
    case.check()


@pytest.mark.parametrize("linker", LINKERS)
@pytest.mark.parametrize("level", ["-O1", "-O2"])
def test_local_twins_that_have_one_plain_name(case, linker, level):
    """Overloads, lambdas, and instances whose arguments could be keywords."""
    types = {"int": "i", "long": "l", "char": "c"}
    case.write({"src/twins.cc": "#define KEPT __attribute__((noipa))\n" + "".join(
        f"static KEPT void over({name} *) {{ MARK(over); }} //@ {name}\n" for name in types)
        + "namespace {\n" + "".join(
        f"struct {name} {{ static INLINE void work() {{ MARK(work); MARK(more); }} }}; //@ {name}\n"
        for name in TWINS) + """}
        template <typename T> KEPT void run() { T::work(); } //@ run
        int main() {
        """ + "".join(
        f"[]() KEPT {{ MARK(a); MARK(b); MARK(lambda); }}(); //@ lambda{n}\n" for n in range(3))
        + """over((long *)0); over((int *)0); over((char *)0);
            run<centre>(); run<left>(); run<right>();
        }
        void last() {}
    """})
    case.run(f"g++ -fno-ipa-icf {FOLD} {level} -fuse-ld={linker} src/twins.cc -o program")
    expect_twins_in_doubt(case, "over", {name: f"_ZL4overP{code}" for name, code in types.items()})
    expect_twins_in_doubt(case, "lambda", {f"lambda{n}": f"_ZZ4mainENKUlvE{number}_clEv"
                                           for n, number in enumerate(["", "0", "1"])})
    for name in TWINS:
        symbol = f"_Z3runIN12_GLOBAL__N_1{len(name)}{name}EEvv"
        if symbol in case.elf().symbols:
            case.expect_at(case.address_of("work"), ("work", name), (symbol, "run"))
    case.check()


@pytest.mark.parametrize("linker", LINKERS)
def test_twins_that_differ_only_in_an_inlined_lambda(case, linker):
    case.write({"src/twins.cc": """
        template <typename F> __attribute__((noipa)) void run(F f) { MARK(a); f(); } //@ run
    """ + "".join(
        f"static INLINE void {name}_work() {{ MARK(work); }} //@ {name}_work\n"
        f"static void {name}() {{ run([] {{ {name}_work(); }}); }} //@ {name}\n" for name in TWINS)
        + "int main() { centre(); left(); right(); } void last() {}"})
    case.run(f"g++ -fno-ipa-icf {FOLD} -fuse-ld={linker} src/twins.cc -o program")
    for name in TWINS:
        symbol = f"_Z3runIZL{len(name)}{name}vEUlvE_EvT_"
        if symbol in case.elf().symbols:
            case.expect_at(case.address_of("work"), (f"{name}_work", f"{name}_work"),
                           ("operator()", name), (symbol, "run"))
    case.check()


@pytest.mark.parametrize("linker", LINKERS)
def test_a_wrapper_folded_with_the_function_that_it_inlines(case, linker):
    """The wrapper's first row is its own, though the inlined call covers that byte."""
    case.write({"src/twins.cc": """
        void away() noexcept;
        struct Inner { int *p; ~Inner() { if (p) { away(); *p = 1; away(); } } }; //@ inner
        struct Outer { Inner member; }; //@ outer
        Outer outer;
        Inner inner;
    """, "src/main.cc": "void away() noexcept {} int main() {}"})
    case.run(f"clang++ {FOLD} -mllvm -enable-shrink-wrap=false -fuse-ld={linker} src/*.cc"
             " -o program")
    inner, outer = "_ZN5InnerD2Ev", "_ZN5OuterD2Ev"
    # mold 2 drops the symbol of a function that it folds away.
    (start,) = {symbol.start for name, symbol in case.elf().symbols.items()
                if name in (inner, outer)}
    case.expect_at(start, (inner, "inner"))
    case.expect_at(start, (outer, "outer"))
    case.expect_at(start, (inner, "outer"), (outer, "outer"))
    case.check()


@pytest.mark.parametrize("linker", LINKERS)
def test_destructors_whose_entries_have_a_name_and_no_line(case, linker):
    case.write({"src/twins.cc": "".join(
        f"struct {name} {{ ~{name}(); }}; {name}::~{name}() {{ MARK(twin); }} //@ {name}\n"
        for name in TWINS) + "int main() { left a; centre b; right c; }"})
    case.run(f"g++ -fno-ipa-icf -fno-inline {FOLD} -fuse-ld={linker} src/twins.cc -o program")
    for variant in ("D1", "D2"):
        expect_any_twin(case, "twin", {name: f"_ZN{len(name)}{name}{variant}Ev" for name in TWINS})
    case.check()


@pytest.mark.parametrize("linker", LINKERS)
@pytest.mark.parametrize("compiler", ["gcc -fno-ipa-icf", "clang"])
def test_static_twins(case, linker, compiler):
    case.write({"src/twins.c": "".join(
        f"static NOINLINE void {name}(void) {{ MARK(twin); }} //@ {name}\n" for name in TWINS)
        + "int main(void) { left(); centre(); right(); }"})
    case.run(f"{compiler} {FOLD} -fuse-ld={linker} src/twins.c -o program")
    expect_any_twin(case, "twin", {name: name for name in TWINS})
    case.check()


@pytest.mark.parametrize("linker", LINKERS)
@pytest.mark.parametrize("spelling", ["{}", "_RNvC5crate{size}{}"], ids=["c", "rust"])
def test_an_alias_of_one_twin_does_not_get_the_lines_of_another(case, linker, spelling):
    names = {name: spelling.format(name, size=len(name)) for name in [*TWINS, "synonym"]}
    case.write({"src/twins.c": "".join(
        f"NOINLINE void {names[name]}(void) {{ MARK(twin); }} //@ {name}\n" for name in TWINS)
        + f'void {names["synonym"]}(void) __attribute__((alias("{names["centre"]}")));\n'
        + "int main(void) { return 0; }"})
    case.run(f"clang {FOLD} -fuse-ld={linker} src/twins.c -o program")
    expect_any_twin(case, "twin", {name: names[name] for name in TWINS})
    expect_any_twin(case, "twin", {"centre": names["synonym"]})
    case.check()


@pytest.mark.parametrize("linker", LINKERS)
@pytest.mark.parametrize("compiler, spelling", [("clang", "{}"), ("clang -xc++", "_Z{size}{}v")])
def test_twins_that_have_lines_and_no_entries(case, linker, compiler, spelling):
    """The calls come first, so the symbols need not be in the order of the lines."""
    case.write({"src/twins.c": "".join(
        f"NOINLINE void {name}(void) {{ MARK(twin); }} //@ {name}\n" for name in TWINS)
        + "void last(void) {}",
        "src/main.c": "void left(void), centre(void), right(void);"
                      "int main(void) { centre(); right(); left(); MARK(main); }"})
    case.run(f"{compiler} {FOLD} -gline-tables-only -fuse-ld={linker} src/*.c -o program")
    expect_twins_in_doubt(case, "twin", {name: spelling.format(name, size=len(name))
                                         for name in TWINS})
    case.expect(("main", "main"))
    case.check()


@pytest.mark.parametrize("linker", LINKERS)
def test_twins_without_entries_keep_the_lines_that_all_of_them_have(case, linker):
    case.write({"src/twins.cc": """
        template <typename T> NOINLINE void run() { MARK(twin); }
        int main() { run<int>(); run<long>(); }
    """})
    case.run(f"clang++ {FOLD} -gline-tables-only -fuse-ld={linker} src/twins.cc -o program")
    for symbol in "_Z3runIiEvv", "_Z3runIlEvv":
        case.expect_at(case.address_of("twin"), (symbol, "twin"))
    case.check()


@pytest.mark.parametrize("linker", LINKERS)
def test_instances_on_one_line_get_the_lines_of_their_own_inlined_calls(case, linker):
    case.write({"src/twins.cc": "".join(
        f"struct {name} {{ static INLINE void work() {{ MARK(work); }} }}; //@ {name}\n"
        for name in TWINS) + """
        template <typename T> NOINLINE void run() { MARK(a); T::work(); } //@ run
        int main() { run<centre>(); run<left>(); run<right>(); }
    """})
    case.run(f"g++ -fno-ipa-icf -fno-ipa-ra {FOLD} -fuse-ld={linker} src/twins.cc -o program")
    for name in TWINS:
        case.expect_at(case.address_of("work"), (f"_ZN{len(name)}{name}4workEv", name),
                       (f"_Z3runI{len(name)}{name}Evv", "run"))
    case.check()


def test_the_kept_copy_wins_though_only_a_discarded_one_has_an_entry(case):
    """GNU ld points a discarded copy's DWARF at the kept one if their sizes are the same."""
    for name, level in ("kept", "-gline-tables-only"), ("discarded", "-g"):
        case.write({f"src/{name}.cc": f"inline NOINLINE void both() {{ MARK(copy); }} //@ {name}"})
        case.run(f"clang++ {level} -O2 -c src/{name}.cc")
    case.write({"src/main.cc": "int main() {}"})
    case.run("clang++ -fuse-ld=bfd kept.o discarded.o src/main.cc -o program")
    case.expect_at(case.address_of("copy"), ("_Z4bothv", "kept"))
    case.check()


def test_twins_without_symbols_are_indexed_once(case):
    """To match each with the lines of all the others would take quadratic time."""
    count = 5000
    functions = "".join(f'.section .text.{n},"ax"\n.type f{n},@function\n'
                        f"f{n}: ret\n.size f{n},1\n" for n in range(count))
    case.write({"src/twins.s": functions + ".text\n.globl _start\n_start: MARK(start)"})
    case.run("as --gdwarf-5 src/twins.s -o twins.o")
    case.run("ld.gold --icf=all twins.o -o program")
    address = case.elf().symbols["f0"].start
    case.run("objcopy --strip-all --keep-section=.debug_* program")
    (frame,) = case.describe(address)["frames"]
    assert frame["line"] == 4 * int(frame["function"][1:]) + 3
    case.run(f"sh -c '{BUILD}/tracesym-indexer index program=program > records'")
    records = (case.folder / "records").read_bytes()
    assert json.loads(records[records.rindex(b'{"size"'):])["size"] < 2 * count
