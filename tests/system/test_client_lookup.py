"""tracesymc lookup: as llvm-symbolizer, as a filter and as a co-process."""

import os
import re
import subprocess

import pytest

from harness.shop import FRAMES, ask, build_shop, digest, frames, settle
from harness.toolchain import build_id, compile_program, run, symbol_addresses

MISS = ("??", "??", 0)


@pytest.fixture(scope="module")
def cxx_program(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("cxx") / "geo", """
        namespace geo {
        inline __attribute__((always_inline)) void side(int) { asm("inside: nop"); }
        void area(long) { side(1); }
        }
        int main() {}
        """, "-Wa,-L", compiler="g++")


@pytest.mark.parametrize("flags", [
    "", "-a", "-p", "-s", "-apsfCi", "--no-demangle", "--no-inlines", "--inlining=false",
    "--functions=none", "--output-style=GNU", "--output-style=GNU -a -p",
    "--no-inlines --inlines --no-demangle --demangle --functions=none -f",
    "--print-address --pretty-print --basenames"])
def test_output_is_llvm_symbolizers(shared_client, cxx_program, flags):
    symbols = symbol_addresses(cxx_program)
    lines = f"{symbols['main']:#x}\n-\n{symbols['_ZN3geo4areaEl'] + 8:#x}\n0x0\n"
    expected = run("llvm-symbolizer-19", f"--obj={cxx_program}", *flags.split(), input=lines)
    result = shared_client.run("lookup", f"--obj={cxx_program}", *flags.split(), input=lines)
    assert result.stdout == expected


@pytest.mark.parametrize("template", [
    "{0:x}\n{1:x}\n", "0X{0:X}\n0x{1:X}", "{0:016x}\r\n{1:040x}\r\n", "{0:#x}\r{1:#x}\r",
    "\ufeff{0:#x}\n{1:#x}\n", "\n \t{0:#x}\t \n\n\r\n{1:#x}\n\n"])
def test_ordinary_variants_of_the_input(shared_client, shop, template):
    lines = template.format(*(int(address, 16) for address in shop.inlined))
    result = shared_client.run("lookup", "-e", shop.program, input=lines)
    assert (frames(result.stdout), result.stderr) == (FRAMES, "")


@pytest.mark.parametrize("bad", ["address", "0x", "1 2", "\0", "0" * 200_000], ids=range(5))
def test_a_line_that_is_no_address_gets_one_miss(shared_client, shop, bad):
    lines = f"{shop.inlined[0]}\r\n{bad}\r\n{shop.inlined[1]}\r\n"
    result = shared_client.run("lookup", "-e", shop.program, input=lines)
    assert frames(result.stdout) == [*FRAMES[:2], MISS, *FRAMES[2:]]
    assert re.fullmatch(r"tracesymc: standard input: line 2: .* is not an address; .*\n",
                        result.stderr)


def test_complaints_are_capped(shared_client, shop):
    result = shared_client.run("lookup", "-e", shop.program, input="no\n" * 100)
    assert frames(result.stdout) == [MISS] * 100
    assert result.stderr.splitlines()[20:] == ["tracesymc: 80 more lines were not addresses"]


def test_misses_and_warnings_are_said_once_over_many_batches(shared_client, tmp_path):
    shop = build_shop(tmp_path, "-g0")
    lines = f"0\n{shop.at('main')}\n" * 150_000
    result = shared_client.run("lookup", "-e", shop.program, input=lines)
    assert result.stdout == "??\n??:0:0\n\nmain\n??:0:0\n\n" * 150_000
    warning, summary = result.stderr.splitlines()
    assert "no debug information" in warning
    assert summary == ("tracesymc: 150000 addresses are unresolved: "
                       "150000 in no executable section (outside_code)")


def test_a_co_process_outlasts_eviction_and_a_restart(client, daemon, shop):
    with client.spawn("lookup", "-e", shop.program) as process:
        assert frames(ask(process, shop.inlined[0])) == FRAMES[:2]
        daemon.delete(f"/v1/binaries/{digest(shop.program)}").ok()
        assert frames(ask(process, shop.inlined[1])) == FRAMES[2:]
        daemon.restart()
        assert frames(ask(process, shop.inlined[0])) == FRAMES[:2]
    assert process.returncode == 0


def test_only_the_very_first_address_is_exact(shared_client, shop):
    sell = shop.at("sell")
    with shared_client.spawn("lookup", "-e", shop.program, "--adjust", "all_but_first",
                             stderr=subprocess.DEVNULL) as process:
        names = [frames(ask(process, sell))[0][0] for _ in range(2)]
    assert names == ["sell", "main"]


@pytest.mark.parametrize("flag", ["--load-bias=7f0000001000", "--adjust-vma=0x7f0000001000",
                                  f"--adjust-vma={0x7f0000001000}"])
def test_run_time_addresses(shared_client, shop, flag):
    moved = [hex(int(address, 16) + 0x7f0000001000) for address in shop.inlined]
    assert frames(shared_client.run("lookup", "-e", shop.program, flag, *moved).stdout) == FRAMES


def test_file_offsets_and_mappings(shared_client, tmp_path):
    shop = build_shop(tmp_path, "-Wl,-Ttext-segment=0x400000")
    offsets = [int(address, 16) - 0x400000 for address in shop.inlined]
    for flag, base in ("--address-kind=file_offset", 0), ("--mapping=5000:1000", 0x4000):
        addresses = [hex(base + offset) for offset in offsets]
        assert frames(shared_client.run("lookup", "-e", shop.program, flag,
                                        *addresses).stdout) == FRAMES


def test_json_is_one_document(shared_client, shop):
    lines = "0\n" * 140_000 + shop.inlined[0]
    (module,) = shared_client.run("lookup", "-e", shop.program, "--format", "json",
                                  input=lines).json["modules"]
    assert len(module["results"]) == 140_001
    assert [frame["function"] for frame in module["results"][-1]["frames"]] == ["weigh", "buy"]


@pytest.mark.parametrize("lines, words", [("1\nno\n", "line 2"), ("1\n" * 4_000_001, "at most")],
                         ids=["bad line", "too many"])
def test_json_is_whole_or_nothing(shared_client, shop, lines, words):
    result = shared_client.run("lookup", "-e", shop.program, "--format=json", input=lines, status=1)
    assert words in result.stderr and result.stdout == ""


@pytest.mark.parametrize("format", ["text", "json"])
def test_an_unknown_build_id_is_a_failure(shared_client, format):
    result = shared_client.run("lookup", "--build-id", "00112233", "--format", format, "1",
                               status=1)
    assert "00112233" in result.stderr and result.stdout == ""


def test_files_that_are_no_binaries_are_named(shared_client, shop, tmp_path):
    (tmp_path / "script").write_text("#!/bin/sh\n")
    (tmp_path / "cut").write_bytes(shop.program.read_bytes()[:40])
    os.mkfifo(tmp_path / "fifo")
    for name, words in [("absent", "No such file"), ("script", "not an ELF file"), ("cut", "cut: "),
                        ("fifo", "pipe"), (".", "folder")]:
        result = shared_client.run("lookup", "-e", name, "1", cwd=tmp_path, status=1)
        assert name in result.stderr and words in result.stderr
        assert result.stderr.count("\n") == 1


def test_a_file_rewritten_with_the_same_size_times_and_build_id(shared_client, tmp_path):
    shop = build_shop(tmp_path)
    before = shop.program.stat()
    settle(shop.program)
    for name in "buy", "get", "pay":
        assert frames(shared_client.run("lookup", "-e", shop.program,
                                        shop.at("buy")).stdout)[0][0] == name
        with shop.program.open("r+b") as file:
            renamed = file.read().replace(f"{name}\0".encode(),
                                          b"get\0" if name == "buy" else b"pay\0")
            file.seek(0)
            file.write(renamed)
        os.utime(shop.program, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_other_code_under_a_stored_build_id_answers_for_itself(client, tmp_path):
    same_id = "-Wl,--build-id=0x1122334455667788"
    first = build_shop(tmp_path / "first", same_id)
    second = build_shop(tmp_path / "second", same_id, main="volatile int n = 7; return n * n;")
    assert build_id(first.program) == build_id(second.program)
    for shop in first, second, second:
        result = client.run("lookup", "-e", shop.program, *shop.inlined)
        assert frames(result.stdout) == FRAMES and str(shop.program.parent) in result.stdout
