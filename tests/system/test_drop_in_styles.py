"""The drop-ins print what llvm-symbolizer 19 and GNU addr2line print."""

import re

import pytest

from harness.drop_ins import ADDR2LINE, LLVM_SYMBOLIZER, build_sample, code_addresses
from harness.toolchain import build_id, run, symbol_addresses

BUILDS = {
    "clang": ("clang++-19", "-fdebug-info-for-profiling"),
    # LLVM does not read the file of a declaration from GCC's DWARF 5.
    "gcc": ("g++", "-gdwarf-4", "-no-pie"),
    "gcc-lto": ("g++", "-gdwarf-4", "-flto"),
    "clang-split": ("clang++-19", "-gsplit-dwarf"),
}
VARIABLE_LINES = {"table": 2, "_ZL6hidden": 3, "_ZN5space4Type6memberE": 4, "_ZZ4workiE5calls": 7}


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    return {name: build_sample(tmp_path_factory.mktemp(name), *command)
            for name, command in BUILDS.items()}


def ours(client, program, *arguments, **options):
    return client.run(*arguments, program=program, **options).stdout


def assert_as_llvm(client, flags, lines, cwd=None):
    text = "".join(f"{line}\n" for line in lines)
    expected = run("llvm-symbolizer-19", *flags, input=text, cwd=cwd)
    assert ours(client, LLVM_SYMBOLIZER, *flags, input=text, cwd=cwd) == expected


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("flags", ["--output-style=JSON", "--verbose --relativenames -f=short"])
def test_every_byte_of_code_has_llvms_details(shared_client, samples, build, flags):
    sample = samples[build]
    assert_as_llvm(shared_client, [f"--obj={sample}", *flags.split()], code_addresses(sample))


@pytest.mark.parametrize("build", ["clang", "gcc", "clang-split"])
def test_variables_have_llvms_size_and_the_sources_line(shared_client, samples, build):
    """LLVM itself finds the declaration of only some."""
    sample, symbols = samples[build], symbol_addresses(samples[build])
    addresses = [hex(symbols[name] + 1) for name in VARIABLE_LINES]
    requests = "".join(f"DATA {sample} {address}\n" for address in addresses)
    lines = run("llvm-symbolizer-19", input=requests).split("\n")
    lines[2::4] = [f"{sample.parent}/src/work.cc:{line}" for line in VARIABLE_LINES.values()]
    expected = "\n".join(lines)
    assert ours(shared_client, LLVM_SYMBOLIZER, input=requests) == expected
    assert shared_client.run("lookup", "--data", "-e", sample, *addresses).stdout == expected


@pytest.mark.parametrize("flags", [
    "", "-pa", "--demangle --inlines --default-arch=x86_64", "--inlining -demangle=false",
    "--no-inlines --no-demangle -s", "--inlining=false --output-style=GNU -a", "-f=none -p",
    "--output-style=GNU -p --relativenames", "--functions=short --no-inlines", "--verbose -pa",
    "--verbose --no-inlines", "--verbose --output-style=GNU --no-inlines -s", "--adjust-vma=16 -a",
    "--output-style=JSON -p", "--output-style=JSON --no-inlines --relativenames",
    "--output-style=JSON -f=none -s", "--output-style=JSON -f=short --no-inlines -a",
    "--relative-address --no-debuginfod --cache-size=1 --color=never --print-address -C -i -f",
])
def test_the_protocol_under_each_flag(shared_client, samples, flags):
    sample = samples["clang"]
    symbols = symbol_addresses(sample)
    work, table = symbols["_Z4worki"] + 16, symbols["table"] + 16 * ("vma" in flags)
    lines = [f"sample {hex(address)}" for address in range(work, work + 60, 3)] + [
        f'CODE "{sample}" {hex(work)}', f"'sample' {work}", f"FILE:sample 0{work:o}",
        f"  sample   0X{work:X} ignored", f"sample {bin(work)}", "sample 0x12",
        f"DATA sample {table}", f'DATA "sample" {hex(table + 15)}', "DATA sample 0x11",
        "FRAME sample 0x11", "sample nothing", "absent 0x10", "absent 0x20", "DATA absent 16",
        "src 1", "main.cc 1", "BUILDID:abcd 1", "BUILDID:xy 1", "sample", "", "sample 12x",
        '"sample 1', f"sample {2 ** 64}", "DATA sample", f"sample {work}"]
    if "vma" not in flags:
        lines += ["sample main", "sample _Z4worki+0x20", "sample main+9999", "sample _start"]
    assert_as_llvm(shared_client, flags.split(), lines, cwd=sample.parent)


@pytest.mark.parametrize("flags", [
    "-e sample", "-e=sample --output-style=JSON", "--exe sample --output-style=JSON -p"])
def test_addresses_as_arguments(shared_client, samples, flags):
    sample = samples["gcc"]
    arguments = [*flags.split(), *code_addresses(sample)[40::20]]
    expected = run("llvm-symbolizer-19", *arguments, cwd=sample.parent)
    assert ours(shared_client, LLVM_SYMBOLIZER, *arguments, cwd=sample.parent) == expected
    arguments = [word.replace("-e=", "--exe=") for word in arguments]
    assert shared_client.run("lookup", *arguments, cwd=sample.parent).stdout == expected


@pytest.mark.parametrize("flags", ["-apCie=sample", "-apCiesample", "-sf=none -pe sample"])
def test_letters_in_a_group(shared_client, samples, flags):
    sample = samples["gcc"]
    assert_as_llvm(shared_client, flags.split(), code_addresses(sample)[40::20], cwd=sample.parent)


def test_a_request_that_cannot_be_answered_has_llvms_error(shared_client):
    errors = {"FILE:": "must be followed by an input file",
              "BUILDID:": "must be followed by a hash",
              'FILE:"open': "unbalanced quotes in input file name",
              "FILE:FILE:app 1": "duplicate input file specification prefix"}
    stderr = shared_client.run(*errors, "absent main", program=LLVM_SYMBOLIZER).stderr
    for request, error in (errors | {"absent": "No such file or directory"}).items():
        assert f"error: '{request}': {error}" in stderr


def test_a_variable_that_clang_merged_with_others_has_its_line(case):
    case.write({"src/merged.c": """
        static int alpha;
        static int beta;
        int *pick(void) { return beta ? &alpha : &beta; }
    """})
    case.run("clang --target=aarch64-linux-gnu -g -O3 -mllvm -global-merge-ignore-single-use"
             " -shared -nostdlib -fuse-ld=lld src/merged.c -o program")
    assert "DW_OP_plus_uconst" in case.run("llvm-dwarfdump program")
    at = symbol_addresses(case.program)
    lines = case.lookup("--data", hex(at["alpha"]), hex(at["beta"])).stdout.split("\n")
    assert lines[2::4] == [f"{case.folder}/src/merged.c:{line}" for line in (1, 2)]


def test_options_from_a_file_and_the_environment(shared_client, samples, tmp_path):
    (tmp_path / "options").write_text(f"--obj '{samples['gcc']}'\r\n-p\n")
    arguments, env = [f"@{tmp_path}/options", "main"], {"LLVM_SYMBOLIZER_OPTS": "-s"}
    expected = run("llvm-symbolizer-19", *arguments, env=env)
    assert expected.startswith("main at main.cc:2:")
    assert ours(shared_client, LLVM_SYMBOLIZER, *arguments, env=env) == expected


def test_a_stored_binary_is_found_by_its_build_id(client, daemon, samples):
    sample = samples["gcc"]
    daemon.upload(sample)
    expected = run("llvm-symbolizer-19", "-e", sample, "main")
    assert ours(client, LLVM_SYMBOLIZER, f"BUILDID:{build_id(sample)} main") == expected
    assert ours(client, LLVM_SYMBOLIZER, "--build-id", build_id(sample), "main") == expected


@pytest.mark.parametrize("flags", ["", "-fiCp", "-af"])
def test_a_link_named_llvm_addr2line_is_that(shared_client, samples, tmp_path, flags):
    (tmp_path / "llvm-addr2line").symlink_to(LLVM_SYMBOLIZER)
    sample = samples["clang"]
    text = "\n".join([address[2:] for address in code_addresses(sample)] + [",", "main", "+1150"])
    arguments = ["-e", sample, *flags.split()]
    expected = run("llvm-addr2line-19", *arguments, input=text)
    assert ours(shared_client, tmp_path / "llvm-addr2line", *arguments, input=text) == expected


def without_stale_discriminators(text):
    """GNU addr2line repeats the innermost frame's discriminator in its callers."""
    return re.sub(r"(\(inlined by\) .*) \(discriminator \d+\)", r"\1", text)


@pytest.mark.parametrize("flags", ["", "-f", "-afC", "-pafiC", "-psi", "--func --demangle=auto"])
def test_addr2line_is_gnus(shared_client, samples, flags):
    sample = samples["gcc"]
    main = symbol_addresses(sample)["main"]
    text = "\n".join([*code_addresses(sample), f"{main:016x}", ",", "", f" {main:X} junk", "main",
                      "_Z4worki+0x10", "work(int)", "nothing", "ffffffffffffffff", "f" * 20, ""])
    arguments = ["-e", sample, *flags.split()]
    expected = without_stale_discriminators(run("addr2line", *arguments, input=text))
    assert ours(shared_client, ADDR2LINE, *arguments, input=text) == expected


@pytest.mark.parametrize("flags", ["-m32", "-ffunction-sections"])
def test_addr2line_in_a_section_of_an_object(shared_client, tmp_path, flags):
    (tmp_path / "a.c").write_text("int one(void) { return 1; }\nint two(void) { return 2; }\n")
    run("gcc", "-gdwarf-4", "-fno-pic", "-c", flags, "a.c", "-o", "a.out", cwd=tmp_path)
    arguments = ["-afj", ".text" if flags == "-m32" else ".text.two", "0", "4", "1000"]
    expected = run("addr2line", *arguments, cwd=tmp_path)
    assert "a.c:" in expected
    assert ours(shared_client, ADDR2LINE, *arguments, cwd=tmp_path) == expected


@pytest.mark.parametrize("flags", [
    "=3", "=1 -pa", "=4 --output-style=GNU -p -f=none -a", "=10 --output-style=GNU", "=2 --verbose",
    "=3 --relativenames", "=3 -s", "=3 --output-style=JSON"])
def test_source_lines_are_llvms(shared_client, samples, flags):
    sample = samples["clang"]
    assert_as_llvm(shared_client, ["-e", sample, *f"--print-source-context-lines{flags}".split()],
                   code_addresses(sample), cwd=sample.parent)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_an_empty_source_line_is_printed_once(shared_client, tmp_path, end):
    source, program = tmp_path / "spaced.c", tmp_path / "spaced"
    source.write_bytes(f"// one{end}{end}int main(void) {{ return 0; }}{end}{end}".encode())
    run("clang-19", "-g", "-o", program, source)
    assert_as_llvm(shared_client, ["-e", program, "--print-source-context-lines=3"],
                   [hex(symbol_addresses(program)["main"])])


def test_markup_is_filtered_as_by_llvm(shared_client, samples, tmp_path):
    sample = samples["gcc-lto"]
    identity = build_id(sample)
    debug = tmp_path / f".build-id/{identity[:2]}/{identity[2:]}.debug"
    debug.parent.mkdir(parents=True)
    debug.symlink_to(sample)
    context = ["{{{module:0:sample:elf:%s}}}" % identity, "{{{mmap:0x0:0x9000:load:0:rx:0x0}}}"]
    log = "\n".join(context + ["{{{bt:1:%s:pc}}}" % pc for pc in code_addresses(sample)[-40:-1]]
                    + ["other text", ""])
    flags = ["--filter-markup", "-p", "--color=never", f"--debug-file-directory={tmp_path}"]
    frames = run("llvm-symbolizer-19", *flags, input=log).splitlines()[1:]
    assert any("work.cc" in frame or "main.cc" in frame for frame in frames)
    assert ours(shared_client, LLVM_SYMBOLIZER, *flags, input=log).splitlines() == context + frames


def test_a_path_with_blanks_needs_no_quotes(shared_client, samples, tmp_path):
    (tmp_path / "my app").symlink_to(samples["gcc"])
    expected = run("llvm-symbolizer-19", "-e", samples["gcc"], "main")
    assert ours(shared_client, LLVM_SYMBOLIZER, input=f"CODE {tmp_path}/my app main\n") == expected


@pytest.mark.parametrize("arguments, message", [
    (["--nonsense"], "unknown option"), (["--debug-file=x"], "mean --debug-file-directory?"),
    (["--print-source-context-lines=x"], "takes a number"),
    (["-e", "absent", "1"], "No such file")])
def test_wrong_usage_fails_as_in_llvm(shared_client, arguments, message):
    result = shared_client.run(*arguments, program=LLVM_SYMBOLIZER, status=1)
    assert message in result.stderr and not result.stdout


def test_tracesymc_takes_no_abbreviation(shared_client, samples):
    result = shared_client.run("lookup", "-e", samples["gcc"], "--debug-file", "x", "1", status=2)
    assert "unknown option '--debug-file'; did you mean --debug-file-directory?" in result.stderr
