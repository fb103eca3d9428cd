"""What linkers do to code after its debug information has been written."""

import pytest

from cases import chain

LINKERS = ["bfd", "gold", "lld", "mold"]
COMPILERS = ["gcc -gdwarf-4", "gcc -gdwarf-5", "clang -gdwarf-4", "clang -gdwarf-5"]
COLLECT = "-fPIE -pie -ffunction-sections -Wl,--gc-sections"

DEAD_SIZE = 0x4000
DEAD = {"src/dead.c": f"""
    static INLINE void dead_inline(void)
    {{
        __asm__ volatile(".fill {DEAD_SIZE}, 1, 0");
    }}
    __attribute__((weak)) void dead(void)
    {{
        dead_inline();
        __asm__ volatile("nop");
    }}
"""}


def build_over_dead_code(case, command):
    """The DWARF of a large discarded function now starts at or near zero, over live code."""
    case.write(DEAD | {"src/bare.c": "NOINLINE void bare(void) { MARK(bare); }"})
    case.run("gcc -O2 -c src/bare.c")
    chain.build(case, f"{command} {COLLECT} -Wl,-u,bare bare.o")
    symbols = case.elf().symbols
    assert "dead" not in symbols and max(symbols["second"].end, symbols["bare"].end) < DEAD_SIZE
    case.expect(("bare", "bare"), lines=False)


@pytest.mark.parametrize("dead", ["src/dead.c", "-include src/dead.c"], ids=["apart", "within"])
@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("linker", LINKERS)
def test_gc_sections(case, linker, compiler, dead):
    build_over_dead_code(case, f"{compiler} -fuse-ld={linker} {dead}")
    assert case.check() == ""
    assert case.describe(0x10)["reason"] == "outside_code"


@pytest.mark.parametrize("compiler", COMPILERS)
def test_gc_sections_with_split_dwarf(case, compiler):
    build_over_dead_code(case, f"{compiler} -gsplit-dwarf -fuse-ld=gold -include src/dead.c")
    case.check()


@pytest.mark.parametrize("padding", [0, DEAD_SIZE], ids=["same-size", "larger"])
@pytest.mark.parametrize("compiler", ["g++ -gdwarf-4", "clang++ -gdwarf-5"])
@pytest.mark.parametrize("linker", LINKERS)
def test_discarded_comdat_copy(case, linker, compiler, padding):
    case.write({
        "src/shared.h": """
            INLINE void inner()
            {
                MARK(inner);
            }
            inline NOINLINE void shared()
            {
                __asm__ volatile(".fill %c0, 1, 0x90" : : "i"(PADDING));
                inner(); //@ shared_calls
            }
        """,
        "src/kept.cc": """
            #include "shared.h"
            void other();
            int main()
            {
                shared();
                other();
                MARK(main);
            }
        """,
        "src/other.cc": """
            #include "shared.h"
            void other()
            {
                shared();
                MARK(other);
            }
        """})
    case.run(f"{compiler} -O2 -fPIE -DPADDING=0 -c src/kept.cc")
    case.run(f"{compiler} -O2 -fPIE -DPADDING={padding} -c src/other.cc")
    case.run(f"gcc -pie -fuse-ld={linker} kept.o other.o -o program")
    case.expect(("_Z5innerv", "inner"), ("_Z6sharedv", "shared_calls"))
    case.expect(("main", "main"))
    case.expect(("_Z5otherv", "other"))
    assert case.check() == ""


@pytest.mark.parametrize("target", ["i386", "thumb", "riscv64"])
def test_live_code_at_address_zero(case, target):
    chain.build(case, f"{chain.cross(target)} -g -Wl,-Ttext=0")
    assert case.elf().symbols["hidden"].start == 0
    case.check()


@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_live_and_dead_code_both_at_address_zero(case, linker):
    """As in firmware: only the symbol table tells the two ranges apart."""
    case.write(DEAD)
    chain.build(case, f"gcc -g -fuse-ld={linker} -nostdlib -static -ffunction-sections"
                      " -fno-reorder-functions -Wl,-e,main,--gc-sections,-Ttext=0,--build-id=none"
                      " src/dead.c")
    symbols = case.elf().symbols
    assert "dead" not in symbols and symbols["hidden"].start == 0
    case.check()


ACROSS_UNITS = {
    "src/inner.c": """
        volatile int sink;
        void inner(int n)
        {
            MARK(inner);
            sink = n;
        }
    """,
    "src/relay.c": """
        void inner(int);
        void relay(int n)
        {
            inner(n + 1); //@ relay_calls
            MARK(relay);
        }
    """,
    "src/main.c": """
        void relay(int);
        int main(int argc, char **argv)
        {
            relay(argc); //@ main_calls
            MARK(main);
            return 0;
        }
    """,
}


@pytest.mark.parametrize("shrunk", [False, True], ids=["plain", "gc-sections-zstd"])
@pytest.mark.parametrize("compiler", [
    "gcc -flto", "gcc -flto -gdwarf-4 -fuse-ld=gold", "clang -flto -fuse-ld=lld",
    "clang -flto=thin -fuse-ld=lld",
])
def test_lto_inlines_across_units(case, compiler, shrunk):
    case.write(ACROSS_UNITS | DEAD)
    case.run("gcc -g -O2 -ffunction-sections -c src/dead.c")
    case.run(f"{compiler} -g -O2 {COLLECT + ' dead.o' if shrunk else ''}"
             f" {' '.join(ACROSS_UNITS)} -o program")
    case.expect(("inner", "inner"), ("relay", "relay_calls"), ("main", "main_calls"))
    case.expect(("relay", "relay"), ("main", "main_calls"))
    case.expect(("main", "main"))
    if shrunk:
        case.run("objcopy --compress-debug-sections=zstd program")
        assert case.elf().is_compressed() and "dead" not in case.elf().symbols
    case.check()


@pytest.mark.parametrize("flags", ["-gdwarf-4", "-gdwarf-5", "-gdwarf-4 -gsplit-dwarf",
                                   "-gdwarf-5 -gsplit-dwarf"])
def test_hot_and_cold_parts(case, flags):
    case.write({"src/split.c": """
        volatile int sink;
        __attribute__((cold, noinline)) void complain(void) { sink = -1; }
        static INLINE void give_up(void)
        {
            complain();
            MARK(cold);
            complain();
        }
        NOINLINE void work(int n)
        {
            if (n < 0)
                give_up(); //@ work_calls
            MARK(hot);
        }
        int main(void) { work(sink); }
    """})
    case.run(f"gcc {flags} -O2 src/split.c -o program")
    case.expect(("work", "hot"))
    case.expect(("give_up", "cold"), ("work.cold", "work_calls"))
    case.check()


def link_overlays(case, compiler, source):
    case.write({"src/boot.c": "void _start(void) { MARK(boot); }", "src/parts.c": source,
                "overlays.ld": """
        SECTIONS {
            .text 0x8000000 : { *(.text) }
            OVERLAY 0x20000000 : AT(0x8010000) { .radio { *(.radio) } .motor { *(.motor) } }
            /DISCARD/ : { *(.eh_frame) }
        }"""})
    case.run(f"{compiler} -g -nostdlib -static -T overlays.ld src/*.c -o program")


def expect_at_offset(case, mark, *calls):
    case.expect_at(case.program.read_bytes().index(f"<{mark}.".encode()), *calls)


@pytest.mark.parametrize("compiler", ["gcc -O1", "clang -fuse-ld=lld"])
@pytest.mark.parametrize("is_split", [False, True])
def test_overlays_are_told_apart_by_file_offset(case, compiler, is_split):
    link_overlays(case, compiler, """
        static INLINE void beep(void) { MARK(beep); }
        __attribute__((section(".radio"))) void tune(void) { MARK(tune); }
        __attribute__((section(".radio"))) void send(void) { MARK(send); }
        __attribute__((section(".motor"))) void stop(void) { MARK(stop); }
        __attribute__((section(".motor"))) void spin(void) {
            beep(); //@ call
            __asm__ volatile(".skip 64");
            MARK(spin); }
    """)
    tail = case.address_of("spin")
    if is_split:
        case.move_debug_info()
    for name in "tune", "send", "stop", "spin":
        expect_at_offset(case, name, (name, name))
    expect_at_offset(case, "beep", ("beep", "beep"), ("spin", "call"))
    expect_at_offset(case, "boot", ("_start", "boot"))
    case.check("--address-kind", "file_offset")
    assert case.describe(0x20000004)["reason"] == "ambiguous_section"
    case.answers.clear()
    case.expect_at(tail, ("spin", "spin"))
    case.expect_at(case.address_of("boot"), ("_start", "boot"))
    case.check()


def test_overlays_of_one_shape_have_no_lines(case):
    link_overlays(case, "gcc", """
        __attribute__((section(".radio"))) void tune(void) { MARK(tune); }
        __attribute__((section(".motor"))) void stop(void) { MARK(stop); }
    """)
    for name in "tune", "stop":
        expect_at_offset(case, name, (name, None))
    case.check("--address-kind", "file_offset")
    reply = case.lookup("--address-kind=file_offset", "--format=json", *map(hex, case.answers))
    assert [result["omitted"] for result in reply.json["modules"][0]["results"]] == ["overlay"] * 2


def test_an_overlay_of_data_does_not_name_the_code_of_another(case):
    link_overlays(case, "gcc", """
        __attribute__((section(".radio"))) void tune(void) { MARK(tune); }
        __attribute__((section(".motor"))) const char gears[99] = "<gears.";
    """)
    case.expect_at(case.address_of("tune"), ("tune", "tune"))
    case.check()
    offset = hex(case.program.read_bytes().index(b"<gears."))
    assert case.lookup("--data", "--address-kind", "file_offset", offset).stdout.startswith("gears")


def test_the_code_that_bolt_writes_over_the_old_is_no_overlay(case):
    case.write({"src/main.c": 'int main(void) { return 0; }\n'
                              'void spare(void) { __asm__(".fill 9000, 1, 0x90"); }'})
    case.run("gcc -O1 -Wl,--emit-relocs src/main.c -o in")
    case.run("llvm-bolt-19 in -o program --use-old-text --align-text=16")
    start = case.elf().symbols["main"][0]
    assert start < 0x4000 and ".bolt.org.text" in case.run("readelf -SW program")
    assert case.name_at(start) == "main"
