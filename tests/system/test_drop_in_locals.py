"""FRAME, with which HWASan names the local variables of a function, and its tags on global ones."""

import json
import re
import subprocess

import pytest

from harness.drop_ins import LLVM_SYMBOLIZER, code_addresses
from harness.programs import TIMEOUT_SECONDS
from harness.toolchain import run, symbol_addresses

SOURCE = {"src/frames.cc": """
    struct Pair { long first, second; int sum(); };
    typedef const volatile Pair Row[3];
    void keep(const volatile void *);
    static INLINE void inner(int depth) {
        short grid[2][5]; //@ grid
        keep(grid);
        keep(&depth);
    }
    void outer(Pair &pair, int count) {
        static int calls;
        char name[10]; //@ name
        Row row = {};
        int (Pair::*method)() = &Pair::sum;
        long Pair::*member = &Pair::first;
        keep(name), keep(row), keep(&method), keep(&member), keep(&calls);
        for (int i = 0; i < count; i++) {
            int moved = i * count;
            keep(&pair + moved);
            inner(moved);
        }
    }
    int spilled(int a, int b, int c, int d, int e, int f, int g, int h, int i, int j) {
        keep(0);
        keep(0);
        return a + b + c + d + e + f + g + h + i + j;
    }
    long total[3] = {1};
"""}
HWASAN = ("clang++ --target=aarch64-linux-android30 -fsanitize=hwaddress -fuse-ld=lld"
          " -fno-sanitize-link-runtime")


def build(case, compiler):
    case.write(SOURCE)
    case.run(f"{compiler} -g -O1 -shared -fPIC -nostdlib src/frames.cc -o program")


def ask(case, *flags, lines):
    return case.client.run(*flags, program=LLVM_SYMBOLIZER, input="\n".join(lines)).stdout


def locals_of(case, function):
    address = symbol_addresses(case.program)[function]
    reply = json.loads(ask(case, "--output-style=JSON", lines=[f"FRAME {case.program} {address}"]))
    return {local["Name"]: local for local in reply["Frame"]}


@pytest.mark.parametrize("compiler, flags", [
    (HWASAN, ""), (HWASAN, "--output-style=JSON"), (f"{HWASAN} -gdwarf-4", "-a"),
    ("clang++ -m32 -gdwarf-2 -gstrict-dwarf", "--output-style=GNU"),
    ("g++ -gdwarf-4", "-ps"), ("clang++ -gdwarf64", "")])
def test_every_byte_of_code_has_llvms_locals(case, compiler, flags):
    build(case, compiler)
    lines = [f"FRAME {case.program} {address}" for address in code_addresses(case.program)]
    expected = run("llvm-symbolizer-19", *flags.split(), input="\n".join(lines))
    assert "grid" in expected
    assert ask(case, *flags.split(), lines=lines) == expected


@pytest.mark.parametrize("compiler", ["clang++ -gdwarf-4", "clang++ -gdwarf-5", "g++ -gdwarf-4",
                                      "g++ -gdwarf-5"])
def test_split_units_have_the_locals_of_whole_ones(case, compiler):
    """llvm-symbolizer does not look into them."""
    functions = "_Z5outerR4Pairi", "_Z7spillediiiiiiiiii"
    build(case, compiler)
    expected = [locals_of(case, function) for function in functions]
    assert expected[0]["grid"]["DeclLine"] == case.lines["grid"][1]
    assert "FrameOffset" in expected[1]["j"]
    build(case, f"{compiler} -gsplit-dwarf")
    case.run("llvm-dwp program-frames.dwo -o program.dwp")
    case.remove("*.dwo")
    assert [locals_of(case, function) for function in functions] == expected


def test_sizes_are_those_of_the_source_or_unknown(case):
    """llvm-symbolizer takes GCC's 199 for -57, an array of any length for one element, and lists
    the parameters of what is only declared in the function."""
    case.write({"src/sizes.c": """
        void sizes(int count) {
            char wide[200], open[count];
            int (*call)(int unseen);
            int nested(int other) { return other; }
        }
    """})
    case.run("gcc -g -shared -fPIC src/sizes.c -o program")
    found = locals_of(case, "sizes")
    assert {name: local["Size"] for name, local in found.items()} == {
        "count": "0x4", "wide": hex(200), "open": "", "call": "0x8"}


def test_locals_are_indexed_once_and_only_when_asked_for(case, client, daemon):
    build(case, "g++")
    address = hex(symbol_addresses(case.program)["_Z5outerR4Pairi"])
    for flags, runs in ([], 1), (["--locals"], 2), ([], 2), (["--locals"], 2):
        output = client.run("lookup", *flags, "-e", case.program, address).stdout
        assert (f"outer\nname\n{case.folder}/src/frames.cc:{case.lines['name'][1]}\n"
                in output) == bool(flags)
        assert daemon.status()["indexer"]["runs"] == runs


@pytest.mark.parametrize("flags", ["", "--no-untag-addresses"])
def test_a_variable_whose_symbol_has_a_tag(case, flags):
    build(case, HWASAN)
    tagged = symbol_addresses(case.program)["total"]
    plain = tagged % 2**56
    assert plain != tagged
    found, other = (tagged, plain) if flags else (plain, tagged)
    name, place, _, _, *miss = ask(case, *flags.split(), lines=[
        f"DATA {case.program} {address + 8}" for address in (found, other)]).split("\n")
    assert (name, place, miss[:2]) == ("total", f"{found} 24", ["??", "0 0"])


def test_a_report_of_hwasan_names_the_variable(case):
    """Its first access through a tag is the faulty one, so the processor need not ignore tags."""
    case.write({"src/over.c": """
        NOINLINE void poke(volatile char *bytes, int at) { bytes[at] = 1; }
        int main(int count, char **words) {
            char victim[32]; //@ victim
            poke(victim, 31 + count);
        }
    """})
    case.run("clang -g -O1 -fsanitize=hwaddress -mllvm -hwasan-instrument-with-calls=0"
             " -fuse-ld=lld src/over.c -o program")
    options = f"fail_without_syscall_abi=0:random_tags=0:external_symbolizer_path={LLVM_SYMBOLIZER}"
    environment = case.client.env | {"HWASAN_OPTIONS": options, "UBSAN_OPTIONS": ""}
    report = subprocess.run([case.program], capture_output=True, text=True, timeout=TIMEOUT_SECONDS,
                            env=environment).stderr
    assert re.search(r"0 bytes after a 32-byte local variable victim \S+ in main "
                     rf"\S+/src/over.c:{case.lines['victim'][1]}\n", report), report
