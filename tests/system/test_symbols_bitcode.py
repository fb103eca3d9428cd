"""The names in LLVM bitcode, judged by llvm-nm."""

import random
import struct
import subprocess
import sys

import pytest

from harness.programs import BUILD, assert_no_sanitizer_report
from harness.toolchain import run

PROGRAM = """
struct Shape { virtual int area() { return 1; } Shape(); };
Shape::Shape() {}
Shape global_shape;
template <class T> T twice(T x) { return x + x; }
static int local(int x) { return twice(x); }
__attribute__((weak)) int weak_datum = 1;
__attribute__((weak)) void weak_code() {}
int elsewhere(const char *);
extern "C" int real(int x) { return local(x) + elsewhere("text"); }
"""
ELF_ONLY = """
extern "C" int other_name(int) __attribute__((alias("real")));
asm(".globl from_assembly\\nfrom_assembly: ret");
"""
# With no target, llvm-as writes no symbol table, and the module's own records must be read.
UNTARGETED = """
@datum = global i32 1
@tentative = common global i32 0
@weak_datum = weak global i32 1
@foreign = external global i32
@.str = private constant [2 x i8] c"a\\00"
@llvm.used = appending global [1 x ptr] [ptr @datum], section "llvm.metadata"
@code_alias = alias void (), ptr @plain
@data_alias = alias i32, ptr @datum
@picked = ifunc void (), ptr @pick
declare void @declared()
declare extern_weak void @maybe()
define ptr @pick() { ret ptr @plain }
define void @plain() { ret void }
define void @"\\01verbatim name"() { ret void }
define internal void @local() { ret void }
define private void @unnamed() { ret void }
define linkonce_odr void @inlined() { ret void }
define available_externally void @borrowed() { ret void }
"""


def nm_names(path, letters="tTwW"):
    rows = [line.split(" ", 2) for line in run("llvm-nm-19", "--defined-only", path).splitlines()]
    return [name for _, letter, name in rows if letter in letters]


def compile_bitcode(path, source, *flags):
    run("clang++-19", "-c", "-xc++", "-", *flags, "-o", path, input=source)
    return path


def assemble(path):
    run("llvm-as-19", "-o", path, input=UNTARGETED)
    assert "<SYMTAB_BLOCK" not in run("llvm-bcanalyzer-19", "-dump", path)
    return path


@pytest.mark.parametrize("source, flags", [
    (PROGRAM + ELF_ONLY, ["-flto"]),
    (PROGRAM + ELF_ONLY, ["-flto=thin", "-g"]),
    (PROGRAM, ["-flto=thin", "-fsplit-lto-unit", "-fwhole-program-vtables", "-fvisibility=hidden"]),
    (PROGRAM, ["-emit-llvm", "-O2"]),
    (PROGRAM, ["-flto", "--target=x86_64-apple-macos11"]),
], ids=["full", "thin", "two-modules", "optimized", "wrapped"])
def test_the_names_are_those_of_llvm_nm(shared_client, tmp_path, source, flags):
    path = compile_bitcode(tmp_path / "shape.o", source, *flags)
    expected = nm_names(path)
    assert any(name.endswith("weak_datum") for name in expected)
    assert shared_client.run("symbols", path).stdout.splitlines() == expected


def test_a_module_without_a_symbol_table(shared_client, tmp_path):
    path = assemble(tmp_path / "plain.bc")
    assert shared_client.run("symbols", path).stdout.splitlines() == nm_names(path)
    everything = shared_client.run("symbols", "--select", "defined", path).stdout.splitlines()
    assert everything == nm_names(path, "tTwWdDC") and "tentative" in everything


def test_a_symbol_table_of_an_unknown_version_is_passed_over(shared_client, tmp_path):
    path = compile_bitcode(tmp_path / "shape.o", PROGRAM + ELF_ONLY, "-flto", "-g")
    expected = [name for name in nm_names(path) if name != "from_assembly"]
    data, position = bytearray(path.read_bytes()), 4
    while (header := struct.unpack_from("<II", data, position))[0] >> 2 & 0xFF != 25:
        position += 8 + 4 * header[1]
    data[data.index(b"\3\0\0\0", position + 8)] = 99
    path.write_bytes(data)
    assert shared_client.run("symbols", path).stdout.splitlines() == expected


def test_bitcode_has_names_and_nothing_else(daemon, client, tmp_path):
    path = compile_bitcode(tmp_path / "shape.o", PROGRAM, "-flto")
    stored = daemon.upload(path)
    assert (stored["kind"], stored["wants"], stored["warnings"]) == ("bitcode", [], [])
    route = f"/v1/binaries/{stored['digest']}/symbols"
    code = daemon.get(route, select="code", demangle=True).ok().json["symbols"]
    assert {"name": "_Z9weak_codev", "demangled": "weak_code()", "type": "function",
            "binding": "weak"} in code
    assert "weak_datum" not in [symbol["name"] for symbol in code]
    daemon.get(route, group="address").problem(400, "bad_option")
    assert daemon.lookup(stored["digest"], [0])["status"] == "invalid"
    assert "not an ELF file" in client.run("lookup", "-e", path, "0x0", status=1).stderr


def test_the_drop_in_lists_bitcode(shared_client, tmp_path):
    def extract(path):
        return shared_client.run(BUILD / "compat/symbol_extractor.py", path, program=sys.executable)
    path = compile_bitcode(tmp_path / "shape.o", PROGRAM, "-flto")
    assert extract(path).stdout.splitlines() == nm_names(path)
    path = compile_bitcode(tmp_path / "data.o", "int datum;", "-flto")
    assert extract(path).stderr == (
        f"WARNING:root:No symbols for {path} (size {path.stat().st_size})\n")


@pytest.mark.parametrize("flag", ["-flto", "-ffunction-sections"])
def test_the_module_names_the_code_of_either_kind_of_object(shared_client, tmp_path, flag):
    path = compile_bitcode(tmp_path / "f.o", 'extern "C" { void g() {} void f() {} int d; }', flag)
    result = shared_client.run(
        "-Bc", f"import symbol_extractor as s; print(s.SymbolNamesFromLlvmBitcodeFile('{path}'))",
        program=sys.executable, cwd=BUILD / "compat")
    assert result.stdout == "['f', 'g']\n"


@pytest.mark.parametrize("has_table", [True, False])
def test_damage_never_crashes_and_a_cut_is_always_refused(tmp_path, has_table):
    path = tmp_path / "input.bc"
    data = (compile_bitcode(path, PROGRAM, "-flto") if has_table else assemble(path)).read_bytes()

    def inspect(contents):
        path.write_bytes(contents)
        done = subprocess.run([BUILD / "tracesym-indexer", "inspect", f"program={path}"],
                              capture_output=True, errors="replace", timeout=60)
        assert_no_sanitizer_report(done.stderr)
        assert done.returncode == 0 or done.stderr.startswith("bad_binary: the bitcode"), done
        return done.returncode
    assert inspect(data) == 0
    generator = random.Random(1)
    for _ in range(40):
        assert inspect(data[:generator.randrange(4, len(data))]) == 1
        damaged = bytearray(data)
        for _ in range(8):
            damaged[generator.randrange(4, len(data))] = generator.randrange(256)
        inspect(damaged)
