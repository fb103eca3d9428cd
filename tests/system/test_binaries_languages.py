"""C++, Rust and D, and names that are hard to print."""

import string

import pytest

from cases import chain
from harness.answers import parse_answers


def test_functions_of_local_classes_and_lambdas(case):
    """GCC describes these inside a class inside another function."""
    case.write({"src/local.cc": """
        volatile int sink;
        INLINE void note(int n)
        {
            MARK(note);
            sink = n;
        }
        NOINLINE void host(int n)
        {
            struct Local {
                static __attribute__((noipa)) void act(int k)
                {
                    note(k); //@ act_calls
                }
            };
            auto lambda = [n](int k) __attribute__((noipa)) {
                note(k + n); //@ lambda_calls
            };
            Local::act(n);
            lambda(n);
            MARK(host);
        }
        int main() { host(sink); }
    """})
    case.run("g++ -g -O0 src/local.cc -o program")
    case.expect(("_Z4notei", "note"), ("_ZZ4hostiEN5Local3actEi", "act_calls"))
    case.expect(("_Z4notei", "note"), ("_ZZ4hostiENKUliE_clEi", "lambda_calls"))
    case.expect(("_Z4hosti", "host"))
    case.check()


@pytest.mark.parametrize("compiler", ["g++ -gdwarf-4", "g++ -gdwarf-5", "clang++ -gdwarf-5",
                                      "clang++ -gdwarf-5 -gsplit-dwarf"])
def test_methods_of_classes_in_type_units(case, compiler):
    case.write({"src/shape.cc": """
        struct Shape {
            int side;
            INLINE int area() const
            {
                MARK(area);
                return side * side;
            }
            int volume() const;
        };
        NOINLINE int Shape::volume() const
        {
            return area() * side; //@ volume_calls
        }
        int main() {}
    """})
    case.run(f"{compiler} -fdebug-types-section -O2 src/shape.cc -o program")
    case.expect(("_ZNK5Shape4areaEv", "area"), ("_ZNK5Shape6volumeEv", "volume_calls"))
    case.check()
    assert case.name_at(case.address_of("area")) == "Shape::area() const"


def test_inlining_hundreds_deep(case):
    depth = 300
    levels = [f"static INLINE void f{i}(void) {{ f{i - 1}(); }} //@ f{i}" for i in range(1, depth)]
    case.write({"src/deep.c": "\n".join([
        "static INLINE void f0(void) { MARK(f0); }", *levels,
        f"int main(void) {{ f{depth - 1}(); }} //@ main"])})
    case.run("clang -g -O1 src/deep.c -o program")
    case.expect(*((f"f{i}", f"f{i}") for i in range(depth)), ("main", "main"))
    case.check()


RUST = {"src/probe.rs": """
    #![no_std]
    #[panic_handler]
    fn panic(_: &core::panic::PanicInfo) -> ! { loop {} }
    mod gears {
        #[inline(always)]
        fn inner() {
            MARK(inner);
        }
        #[inline(never)]
        pub fn outer() {
            inner(); //@ outer_calls
            MARK(outer);
        }
    }
    #[no_mangle]
    pub extern "C" fn entry() { gears::outer() }
"""}


@pytest.mark.parametrize("flags, pattern", [
    ("", r"_ZN5probe5gears{}17h[0-9a-f]{{16}}E"),
    ("-Csymbol-mangling-version=v0", r"_RNvNtCs\w+_5probe5gears{}"),
], ids=["legacy", "v0"])
def test_rust(case, flags, pattern):
    case.write(RUST)
    case.run(f"rustc --edition=2021 --crate-type=cdylib -g -O -Cpanic=abort {flags}"
             " src/probe.rs -o program")
    inner, outer = (case.elf().name_like(pattern.format(name)) for name in ("5inner", "5outer"))
    case.expect((inner, "inner"), (outer, "outer_calls"))
    case.expect((outer, "outer"))
    case.check()
    assert case.name_at(case.address_of("inner")) == "probe::gears::inner"


def test_a_legacy_rust_name_has_no_escapes_and_no_hash(case):
    case.write({"src/shelf.rs": """
        pub struct Shelf<T>(pub T);
        pub trait Weigh { fn weigh(&self); }
        impl Weigh for Shelf<&[u32]> { #[inline(never)] fn weigh(&self) { MARK(weigh); } }
    """})
    case.run("rustc -g --crate-type=lib --emit=obj src/shelf.rs -o shelf.o")
    case.run("ld -shared shelf.o -o program")
    name = "<shelf::Shelf<&[u32]> as shelf::Weigh>::weigh"
    assert case.name_at(case.address_of("weigh")) == name


def test_mangled_names_longer_than_64_kib(case):
    spaces = [f"level{i}_" + "x" * 700 for i in range(100)]
    case.write({"src/long.cc": f"""
        namespace {"::".join(spaces)} {{
        INLINE void inner()
        {{
            MARK(inner);
        }}
        NOINLINE void outer()
        {{
            inner(); //@ outer_calls
        }}
        }}
        int main() {{}}
    """})
    case.run("g++ -std=c++17 -g -O2 src/long.cc -o program")
    prefix = "_ZN" + "".join(f"{len(space)}{space}" for space in spaces)
    case.expect((prefix + "5innerEv", "inner"), (prefix + "5outerEv", "outer_calls"))
    case.check()


def build_with_name(case, name):
    """A program with a function of that linkage name, and an ordinary one beside it."""
    case.write({"src/named.c": f"""
        void odd(void) __asm__("{name}"), ordinary(int) __asm__("_Z8ordinaryi");
        void odd(void) {{ MARK(odd); }}
        void ordinary(int n) {{ MARK(ordinary); }}
        int main(void) {{}}
    """})
    case.run("clang -g src/named.c -o program")


def in_base(number, digits):
    rest, digit = divmod(number, len(digits))
    return (in_base(rest, digits) if rest else "") + digits[digit]


def doubling_cxx_name(levels):
    """f(A<int, int>, A<A<int, int>, A<int, int>>, ...), in a few bytes a level."""
    earlier = (f"S{in_base(i, string.digits + string.ascii_uppercase)}_" for i in range(levels))
    return "_Z1f1AIiiE" + "".join(f"S_I{half}{half}E" for half in earlier)


def doubling_rust_name(levels):
    """a::f::<(i32, i32), ((i32, i32), (i32, i32)), ...>"""
    name, last = "INvC1a1f", "TllE"
    for _ in range(levels):
        half = f"B{in_base(len(name) - 1, string.digits + string.ascii_letters)}_"
        name, last = name + last, f"T{half}{half}E"
    return f"_R{name}{last}E"


def doubling_d_name(levels):
    """f(int[int], int[int][int[int]], ...), where a type counts back to the one before."""
    return "_D1fFHii" + "HQeQg" + "HQgQi" * levels + "Zv"


@pytest.mark.parametrize("name, spelling", [
    (doubling_cxx_name(1), "f(A<int, int>, A<A<int, int>, A<int, int>>)"),
    (doubling_rust_name(1), "a::f::<(i32, i32), ((i32, i32), (i32, i32))>"),
    ("f", "f"), ("_Z", "_Z"), ("_Znot_a_name", "_Znot_a_name"), ("_Run", "_Run"),
    ("_Z1fv.cold", "f() (.cold)"),
    ("_ZN1a13b$LT$c..d$GT$17h0123456789abcdefE.llvm.7", "a::b<c::d> (.llvm.7)"),
    ("_ZN1a17h0123456789abcdefEv", "a::h0123456789abcdef()"),
    ("_D4shop4cart8checkoutFiZi", "shop.cart.checkout(int)"), ("_Dmain", "D main"),
    ("_D4shop3payFAyaZv.part.0", "shop.pay(immutable(char)[]) (.part.0)"), ("_D9x", "_D9x"),
    (doubling_d_name(0), "f(int[int], int[int][int[int]])"),
])
def test_only_mangled_names_are_demangled(case, name, spelling):
    build_with_name(case, name)
    assert case.name_at(case.address_of("odd")) == spelling


@pytest.mark.parametrize("name", [
    doubling_cxx_name(19), doubling_cxx_name(60), doubling_rust_name(19), doubling_rust_name(60),
    "_Z1f" + "P" * 200_000 + "i", "_Z1f" + "1AI" * 15_000 + "i" + "E" * 15_000,
    "_RINvC1a1f" + "R" * 200_000 + "lE",
    doubling_d_name(19), doubling_d_name(60), "_D1fF" + "P" * 200_000 + "iZv",
], ids=["megabytes", "exabytes", "rust-megabytes", "rust-exabytes", "pointers", "templates",
        "rust-references", "d-megabytes", "d-exabytes", "d-pointers"])
def test_a_name_that_explodes_costs_only_its_own_spelling(case, name):
    build_with_name(case, name)
    case.expect((name, "odd"))
    case.check()
    spelling = case.name_at(case.address_of("odd"))
    assert spelling == name or (spelling.startswith(("f(", "a::f")) and len(spelling) < 2**20)
    assert case.name_at(case.address_of("ordinary")) == "ordinary(int)"


def test_names_and_paths_that_are_not_utf8(case):
    latin1 = b"caf\xe9".decode(errors="surrogateescape")
    case.write({f"src/{latin1}.c": r"""
        void odd(void) __asm__("caf\351");
        void odd(void) { MARK(odd); }
        int main(void) {}
    """})
    case.run("gcc -g src/*.c -o program")
    case.expect((latin1, "odd"))
    case.check()
    (frame,) = case.describe(case.address_of("odd"))["frames"]
    assert (frame["function"], frame["file"]) == ("caf\ufffd", f"{case.folder}/src/caf\ufffd.c")


def test_a_line_break_in_a_name_cannot_forge_a_frame(case):
    chain.link(case, "gcc")
    addresses = [hex(case.address_of(mark)) for mark in ("first", "second")]
    case.run("objcopy --redefine-sym 'first=first\n\nforged\x1b[2J' program")
    output = case.lookup(*addresses).stdout
    ((odd,), (second,)) = parse_answers(output)
    assert odd.function.startswith("first") and second.function == "second"
    assert "\x1b" not in output
