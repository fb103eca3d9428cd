"""Object files and kernel modules, where an address is an offset into a section."""

import pytest

from cases import chain

COMPILERS = {"gcc": "gcc -fno-reorder-functions", "gcc-i386": "gcc -m32 -fno-reorder-functions"} | {
    target: f"clang {flags}" for target, flags in chain.TARGETS.items()}


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("compiler", COMPILERS)
def test_object_file(case, compiler, version):
    """String offsets and addresses in the DWARF are zero until they are relocated."""
    case.write(chain.SOURCES)
    case.run(f"{COMPILERS[compiler]} -gdwarf-{version} -O2 -c src/one.c -o program")
    case.expect(("hidden", "hidden"))
    chain.expect_function(case, "first")
    assert case.check() == ""


@pytest.mark.parametrize("compiler", ["gcc", "i386", "thumb", "aarch64", "riscv64", "powerpc64"])
def test_in_a_kernel_module_an_offset_means_text(case, compiler):
    case.write(chain.SOURCES | {"src/init.c": """
        __attribute__((section(".init.text"))) void init_module(void)
        {
            __asm__ volatile(".fill 0x400, 1, 0");
            MARK(init);
        }
        __attribute__((section(".exit.text"))) void cleanup_module(void) { MARK(cleanup); }
    """})
    case.run(f"{COMPILERS[compiler]} -g -O2 -c src/init.c src/one.c src/two.c")
    case.run(f"{'ld' if compiler == 'gcc' else 'ld.lld'} -r --build-id init.o one.o two.o"
             " -o program")
    chain.expect(case)
    case.expect(("init_module", "init"))  # No other section reaches so far.
    case.check()


@pytest.mark.parametrize("compiler", ["gcc", "x86-64", "i386", "arm", "aarch64", "riscv64"])
def test_an_offset_that_several_sections_reach_is_unknown(case, compiler):
    case.write({"src/chain.h": chain.SOURCES["src/chain.h"], "src/apart.c": """
        #include "chain.h"
        void brief(void) { MARK(brief); }
        void first(int n)
        {
            __asm__ volatile(".fill 0x100, 1, 0");
            MARK(first);
            middle(n); //@ first_calls
        }
    """})
    case.run(f"{COMPILERS[compiler]} -g -O2 -ffunction-sections -c src/apart.c -o program")
    chain.expect_function(case, "first")
    case.expect_at(case.address_of("brief"))
    case.check()
    assert case.describe(case.address_of("brief"))["reason"] == "ambiguous_section"


@pytest.mark.parametrize("method", ["zlib", "zlib-gnu", "zstd"])
def test_compressed_sections_are_relocated_after_inflating(case, method):
    case.write(chain.SOURCES)
    case.run("gcc -g -O2 -c src/one.c -o program")
    chain.expect_function(case, "first")
    case.run(f"objcopy --compress-debug-sections={method} program")
    assert case.elf().is_compressed()
    case.check()


def test_a_stripped_module_with_its_debug_file(case):
    case.write(chain.SOURCES)
    case.run("gcc -g -O2 -fno-reorder-functions -c src/one.c src/two.c")
    case.run("ld -r --build-id one.o two.o -o program")
    chain.expect(case)
    case.run("objcopy --only-keep-debug program program.debug")
    case.run("objcopy --strip-debug --add-gnu-debuglink=program.debug program")
    case.check()


BY_HAND = """
    .file 1 "/src" "boot.s"
    .text
    .skip 8
    .loc 1 5
    .skip 4
    .loc 1 6
    nop
    .section .debug_abbrev
    .byte 1, 0x11, 1, 0x10, 0x17, 0x11, 1, 0x12, 0x0b, 0, 0  # A unit: lines, start and size.
    .byte 2, 0x2e, 0, 3, 8, 0x11, 1, 0x12, 0x0b, 0, 0, 0     # A function: name, start and size.
    .section .debug_info
    .long 2f - 1f
1:  .short 4; .long 0; .byte 8
    .byte 1; .long 0; .quad 8; .byte 5
    .byte 2; .asciz "boot"; .quad 8; .byte 5
    .byte 0
2:
"""


def test_dwarf_that_has_no_relocations_counts_from_text(case):
    case.write({"boot.s": BY_HAND})
    case.run("clang -c -gdwarf-4 boot.s -o program")
    assert case.lookup("-p", "4", "c").stdout == "?? at ??:0:0\n\nboot at /src/boot.s:6:0\n\n"


def test_an_offset_that_only_variables_reach_means_their_section(case):
    case.write({"src/table.c": "char small[4] = {1}, table[400] = {1}; void f(void) {}"})
    case.run("clang -c src/table.c -o program")
    assert case.lookup("--data", "100").stdout.startswith("table\n16 400\n")
