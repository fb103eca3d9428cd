"""The drop-in for symbolize.py: what it keeps of the original, and what it mends."""

import sys

import pytest

from harness.logs import TITLE, Mapping
from harness.programs import BUILD
from harness.toolchain import build_id, compile_program, function_ranges, run, symbol_addresses
from harness.unverified import other_messages

SCRIPT = BUILD / "compat/symbolize.py"
MISSING = "WARNING: Did not find function in binary. addr: {:#x}\n"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("symbolize")
    return compile_program(folder / "libprice.so", r"""
        void tax(void) {}
        void Toll(void) __attribute__((alias("tax")));
        void zoll(void) __attribute__((weak, alias("tax")));
        static __attribute__((used)) void price(void) {}
        asm(".text; outer: .skip 4; label: .skip 4;"
            "one: .skip 4; .size one, 4; two: .skip 4; .size two, 4; three: .skip 4;"
            ".size three, 4; .skip 8; .size outer, 28; unsized: .skip 8");
    """, "-shared", f"-fdebug-prefix-map={folder}=/src")


@pytest.fixture(scope="module")
def at(library):
    return symbol_addresses(library)


@pytest.fixture(scope="module")
def mapping(library):
    return Mapping.of(library, name="libprice.so")


@pytest.fixture
def script(shared_client, library, tmp_path):
    def call(log, *flags, binary=library, **options):
        (tmp_path / "app.log").write_text(log)
        return shared_client.run(*flags, "app.log", binary, program=SCRIPT, cwd=tmp_path, **options)
    return call


@pytest.mark.parametrize("flags, expected", [
    ([], "17 0\t35:36\tprice\n17 1\t35:36\tToll\n\t\t\t\t\ttax\n\t\t\t\t\tzoll\n"),
    (["-tlineize"], "17 0\t35:36\tprice:/src/libprice.c:4:\n17 1\t35:36\ttax:/src/libprice.c:1:\n"),
    (["--out=orderfile"], ".text.price\n\n.text.Toll\n.text.tax\n.text.zoll\n\n"),
])
def test_the_bytes_are_the_originals(flags, expected, script, mapping, at):
    result = script(mapping.log([at["price"], at["tax"] + 1]), *flags)
    assert (result.stdout, other_messages(result.stderr)) == (expected, "")


def test_it_runs_installed_and_under_python(installed, private_client, library, mapping, at):
    result = private_client.run(installed / "libexec/tracesym/compat/symbolize.py", "/dev/stdin",
                                library, input=mapping.log([at["price"]]), program=sys.executable)
    assert result.stdout == "17 0\t35:36\tprice\n"


def test_numbers_and_threads_print_as_written_less_leading_zeros(script, mapping, at):
    log = f"{mapping.line}{TITLE}007 0123456789 worker {mapping.bias + at['price']:X}\n"
    assert script(log).stdout == "7 123456789\tworker\tprice\n"


@pytest.mark.parametrize("kind, lines", [("symbolize", 3), ("lineize", 3), ("orderfile", 6)])
def test_a_repeated_address_is_warned_of_first_and_prints_again(kind, lines, script, mapping, at):
    price = at["price"]
    warning, *rest = script(mapping.log([price, price + 1, price]), "-t", kind).stdout.splitlines()
    assert warning == (f"WARNING: Address {price:#x} (line= price:/src/libprice.c:4:) "
                       "already profiled.")
    assert len(rest) == lines and sum("price" in line for line in rest) == 3


def test_an_unknown_type_means_symbolize_and_says_so(script, mapping, at):
    result = script(mapping.log([at["price"]]), "-t", "lines")
    assert result.stdout == "17 0\t35:36\tprice\n" and "'lines' is unknown" in result.stderr


def test_an_address_below_the_start_is_named_as_missing(script, mapping, at):
    start = mapping.start - mapping.bias
    result = script(mapping.log([start - 1, at["price"]]))
    assert result.stdout == "17 1\t35:36\tprice\n"
    assert MISSING.format(mapping.start - 1) in result.stderr


def test_without_a_title_the_first_call_is_kept(script, mapping, at):
    result = script(mapping.line + mapping.calls([at["price"], at["two"]]))
    assert result.stdout == "17 0\t35:36\tprice\n17 1\t35:36\ttwo\n"


def test_the_mappings_end_is_not_used(script, mapping, at):
    log = mapping.log([at["price"]]).replace(f"-{mapping.end:x}", f"-{mapping.start + 1:x}")
    assert script(log).stdout == "17 0\t35:36\tprice\n"


def test_every_missing_address_is_named_on_stderr(script, mapping, at):
    missing = [at["unsized"], *range(0x100000, 0x100000 + 30_000)]
    result = script(mapping.log([*missing, at["price"]]), "-t", "orderfile")
    assert result.stdout == ".text.price\n\n"
    assert other_messages(result.stderr) == "".join(map(MISSING.format, missing))


def test_lineize_marks_what_it_does_not_know(script, mapping, at, library, tmp_path):
    run("objcopy", "--strip-debug", "-R", ".note.gnu.build-id", library, tmp_path / "bare")
    result = script(mapping.log([0x100000, at["tax"]]), "-t", "lineize", binary="bare")
    unknown, bare = (line.split("\t")[2] for line in result.stdout.splitlines())
    assert unknown == "??:??:0:" and bare.endswith(":??:?:")
    assert bare == run("addr2line", "-fe", tmp_path / "bare", hex(at["tax"])).replace("\n", ":")


def test_a_symbol_that_encloses_others_is_found(script, mapping, at):
    log = mapping.log([at["label"], at["two"], at["three"] + 4, at["outer"] + 27])
    assert script(log, "-t", "orderfile").stdout.split() == [
        ".text.outer", ".text.two", ".text.outer", ".text.outer"]


def test_calls_in_other_mappings_get_no_name_from_this_binary(script, mapping, at, library):
    other = Mapping.of(library, name="libother.so")
    call = mapping.calls([at["price"]])
    result = script(mapping.line + TITLE + call + other.line + call)
    assert result.stdout == "17 0\t35:36\tprice\n"
    assert MISSING.format(mapping.bias + at["price"]) in result.stderr


def test_a_long_log_with_repeats_is_whole(script, mapping, at):
    lines = script(mapping.log([at["price"]] * 100_000), "-t", "lineize").stdout.splitlines()
    assert len(lines) == 199_999 and lines[-1] == "17 99999\t35:36\tprice:/src/libprice.c:4:"


SHAPES = """
    volatile int sink;
    extern inline __attribute__((gnu_inline)) int area(int side) { return side * sink; }
    static __attribute__((noinline)) int scaled(int by, int unused) { return area(by) + 7; }
    int measure(int n) { for (; n < 9; n++) sink = n ? scaled(3, n) : 1; return scaled(3, 1); }
    #ifdef __cplusplus
    struct Shape { Shape(int sides); };
    Shape::Shape(int sides) { sink = sides; }
    #endif
"""


@pytest.mark.parametrize("compiler, words", [
    ("gcc", ["(discriminator", "\tarea:", "\tscaled:"]),
    ("g++", ["\t_Z4areai:", "\t_ZN5ShapeC2Ei:", "\t_ZL6scaledii.constprop"])])
def test_lineize_says_what_addr2line_says(compiler, words, script, tmp_path):
    program = compile_program(tmp_path / "shapes", SHAPES, "-O2", "-shared", "-fPIC",
                              compiler=compiler)
    addresses = [address for function in function_ranges(program) for address in function]
    log = Mapping.of(program).log(addresses) + f"# build-id {build_id(program)} ({program})\n"
    ours = script(log, "-t", "lineize", binary=program).stdout
    # One process an address, as in the original: addr2line's names depend on what it saw before.
    places = (run("addr2line", "-fe", program, hex(each)).replace("\n", ":") for each in addresses)
    assert ours == "".join(f"17 {n}\t35:36\t{place}\n" for n, place in enumerate(places))
    assert all(word in ours for word in words)


def assert_one_line(result, words):
    assert result.stdout == "" and result.stderr.count("\n") == 1
    assert result.stderr.startswith("symbolize.py: ") and words in result.stderr


@pytest.mark.parametrize("log, words", [
    ("", "app.log: the log is empty"),
    ("1000-2000 r--p 0 0:0 0 app\n", "app.log: line 1: "),
    ("1000-2000 r-xp 0 0:0 0 app\ntitle\nthese are four words\n", "app.log: line 3: "),
    ("1000-2000 r-xp 0 0:0 0 app\n\n# build-id abcd1234 (app)\n", "abcd1234"),
    ("1000-9000 r-xp 0 0:0 0 app\n\n" + "".join(f"1 2 3 800{n}\n" for n in range(9)),
     "not the build"),
])
def test_a_bad_log_is_one_line(log, words, script):
    assert_one_line(script(log, status=1), words)


@pytest.mark.parametrize("kind", ["symbolize", "lineize"])
@pytest.mark.parametrize("flag, words", [
    (None, "No such file"), ("--strip-all", "stripped"), ("--only-keep-debug", "debug file")])
def test_a_useless_binary_is_one_line(kind, flag, words, script, mapping, tmp_path):
    if flag:
        whole = compile_program(tmp_path / "whole", f'asm(".skip 9000 # {flag}"); int main() {{}}')
        run("objcopy", flag, whole, tmp_path / "given")
    result = script(mapping.log([0x1100]), "-t", kind, binary="given", status=1)
    assert_one_line(result, words)
    assert "given" in result.stderr


def test_it_takes_two_operands(shared_client):
    for operands in ["log"], ["log", "binary", "more"]:
        assert_one_line(shared_client.run(*operands, program=SCRIPT, status=2), "usage: ")
