"""Every version and flavour of DWARF, from each compiler, for each target."""

import pytest

from cases import chain


@pytest.mark.parametrize("compiler", [
    "gcc -gdwarf-2", "gcc -gdwarf-3", "gcc -gdwarf-4", "gcc -gdwarf-5", "gcc -g1",
    "gcc -g3", "gcc -g -gdwarf64", "gcc -g -static",
    "clang -gdwarf-2", "clang -gdwarf-4", "clang -gdwarf-5 -ffunction-sections",
    "clang -gdwarf-4 -gdwarf64", "clang -gdwarf-5 -gdwarf64 -gdwarf-aranges",
    "clang -gline-tables-only", "clang -gdwarf-5 -gembed-source",
])
def test_dwarf_flavour(case, compiler):
    chain.build(case, compiler)
    assert case.check() == ""


def test_units_from_different_compilers(case):
    case.write(chain.SOURCES)
    case.run("gcc -gdwarf-3 -O2 -c src/one.c")
    case.run("clang -gdwarf-5 -gdwarf64 -O2 src/two.c one.o -o program")
    chain.expect(case)
    case.check()


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("target", chain.TARGETS)
def test_target(case, target, version):
    """ARM's and RISC-V's mapping symbols, and Thumb's odd addresses, name nothing."""
    case.write({"src/bare.c": """
        int bare_one(int n) { return n * 7 + 1; }
        int bare_two(int n) { MARK(data_in_code); return n * 9 + 2; }
    """})
    case.run(f"clang {chain.TARGETS[target]} -O2 -c src/bare.c")
    chain.build(case, f"{chain.cross(target)} -gdwarf-{version} -ffunction-sections bare.o")
    case.expect_edges("bare_one")
    case.expect_edges("bare_two")
    case.expect(("bare_two", "data_in_code"), lines=False)
    assert case.check() == ""


@pytest.mark.parametrize("method", ["zlib", "zlib-gnu", "zstd"])
def test_compressed_sections(case, method):
    chain.build(case, "gcc -g")
    case.run(f"objcopy --compress-debug-sections={method} program")
    assert case.elf().is_compressed()
    case.check()


@pytest.mark.parametrize("target, method", [("i386", "zstd"), ("powerpc", "zlib"),
                                            ("powerpc64", "zstd")])
def test_compression_headers_of_other_classes_and_byte_orders(case, target, method):
    chain.build(case, f"{chain.cross(target)} -g")
    case.run(f"llvm-objcopy --compress-debug-sections={method} program")
    assert case.elf().is_compressed()
    case.check()


@pytest.mark.parametrize("compiler, folder", [
    ("gcc -gdwarf-5", "./build/obj"), ("gcc -gdwarf-4", "."),
    ("clang -gdwarf-4", "/nonexistent/package-1.0"), ("clang -gdwarf-5", "build"),
])
def test_remapped_build_folder(case, compiler, folder):
    chain.build(case, f"{compiler} {case.record_folder_as(folder)}")
    case.check()


def test_paths_with_blanks_colons_and_accents(case):
    names = {"src/chain.h": "mes sources/chaîne à part.h",
             "src/one.c": "mes sources/größe: 1.c",
             "src/two.c": "mes sources/日本語 (2).c"}
    for old, text in chain.SOURCES.items():
        case.write({names[old]: text.replace("chain.h", "chaîne à part.h")})
    case.run("gcc -g -O2 'mes sources/*.c' -o program")
    chain.expect(case)
    case.check()
