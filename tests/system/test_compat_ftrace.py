"""The drop-in for ftrace.py: what it keeps of the original, and what it mends."""

import shutil
import sys

import pytest

from harness.programs import BUILD
from harness.toolchain import build_id, compile_program, run, symbol_addresses
from harness.unverified import other_messages

SCRIPT = BUILD / "compat/ftrace.py"
PROGRESS = ("Reading input file.\nParsing input file.\nFiltering modules.\n"
            "Running llvm-symbolizer.\nPrinting call tree.\n")
TREE = """\
{main} (app)
  {member_discount} (app)
    {price} (libprice.so)
      {discount} (app)
  {discount} (app)
    {main} (app)
{price} (libprice.so)
"""
MAIN = "main (/src/app.cc:6:0)"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """A folder of binaries, and the address of each of their symbols."""
    folder = tmp_path_factory.mktemp("ftrace")
    flags = "-gno-column-info", f"-fdebug-prefix-map={folder}=/src"
    app = compile_program(folder / "app", """
        extern "C" void discount() {}
        extern "C" void member_discount() {}
        inline __attribute__((always_inline)) void tax() { asm(".globl taxed; taxed: nop"); }
        void checkout() { tax(); }
        extern "C" void rebate() __attribute__((alias("discount_twin")));
        int main() {}
        extern "C" void discount_twin() {}
    """, *flags, compiler="g++")
    library = compile_program(folder / "libprice.so", "void price(void) {}", "-shared", *flags)
    addresses = symbol_addresses(library) | symbol_addresses(app)
    run("objcopy", "--strip-symbol=taxed", app)
    run("objcopy", "--strip-debug", "--remove-section=.note.gnu.build-id", app, folder / "bare")
    shutil.copy(app, folder / "my shop (1)")
    return folder, addresses


@pytest.fixture
def ftrace(shop, shared_client, tmp_path):
    folder, addresses = shop

    def call(tree, *flags, client=shared_client, script=(SCRIPT,), **options):
        trace = tmp_path / "app.trace"
        trace.write_text(tree.format(**{name: hex(at) for name, at in addresses.items()}))
        return client.run(*script[1:], "--input", trace, *flags, program=script[0], cwd=folder,
                          **options)
    return call


def outline(result):
    """The tree's lines without their places."""
    calls = result.stdout.partition(" global variables.\n")[2]
    return [line.rpartition(" (")[0] for line in calls.splitlines()]


def test_the_bytes_are_the_originals(ftrace):
    result = ftrace(TREE, "--verbose", "x")
    assert other_messages(result.stderr) == PROGRESS
    assert result.stdout == f"""\
app: 3 unique addresses
libprice.so: 1 unique addresses
Printing call tree with depth 0 for 2 global variables.
{MAIN}
  member_discount (/src/app.cc:2:0)
    price (/src/libprice.c:1:0)
      discount (/src/app.cc:1:0)
  discount (/src/app.cc:1:0)
    {MAIN}
price (/src/libprice.c:1:0)
"""


def test_it_runs_installed_by_a_link_and_under_python(ftrace, installed, private_client, tmp_path):
    link = tmp_path / "renamed.py"
    link.symlink_to(installed / "libexec/tracesym/compat/ftrace.py")
    for script in [link], [sys.executable, link]:
        assert outline(ftrace("{main} app", client=private_client, script=script)) == ["main"]


def test_empty_input_prints_the_heading(ftrace):
    assert ftrace("").stdout == "Printing call tree with depth 0 for 0 global variables.\n"


def test_inlined_code_prints_the_outermost_function(ftrace):
    assert ftrace("{taxed} (app)\r\n").stdout.endswith(".\ncheckout() (/src/app.cc:4:0)\n")


def test_what_is_unknown_prints_question_marks(ftrace):
    assert ftrace("{main} (bare)\n0x1 (bare)\n").stdout.endswith(".\nmain (??:0:0)\n?? (??:0:0)\n")


def test_aliases_print_as_one_name(ftrace):
    first, second = outline(ftrace("{rebate} (app)\n{discount_twin} (app)\n"))
    assert first == second and first in ("rebate", "discount_twin")


@pytest.mark.parametrize("pattern, left", [
    ("discount", ["main", "  member_discount", "    price", "price"]),
    (r"m\w+_(x|d)is", ["main", "  discount", "    main", "price"]),
    (r"/src/app\.cc:\d:0$", ["price"]),
    ("(?!main|/)", ["main"]),
])
def test_a_pattern_matches_at_the_start_and_drops_the_subtree(pattern, left, ftrace):
    result = ftrace(TREE, "--exclude-symbol", pattern)
    assert outline(result) == left and " for 2 global " in result.stdout


def test_patterns_are_listed_as_python_writes_them(ftrace):
    symbols, modules = [r"a\w", "it's", "\"it's\"", "tab\t\x01", "größe", ""], ['"x"']
    result = ftrace("", *(f"--exclude-symbol={each}" for each in symbols), "--exclude-m", *modules)
    assert result.stdout.startswith(f"excluded_symbols = {symbols}\nexcluded_modules = {modules}\n")


def test_an_excluded_module_goes_at_any_depth_but_is_listed(ftrace):
    result = ftrace(TREE, "--exclude-module", "libpr")
    assert outline(result) == ["main", "  member_discount", "  discount", "    main"]
    assert "libprice.so: 1 unique" in result.stdout and " for 1 global " in result.stdout


@pytest.mark.parametrize("depth, indents", [
    ("0", [4, 0, 6, 8, 2]), ("1", [4, 0]), ("+02", [4, 0, 6, 2]), ("-1", [4, 0])])
def test_depth_cuts_children_and_levels_print_as_given(depth, indents, ftrace):
    margins = " " * 4, "\t", " " * 7, " " * 8, "\t\t"
    tree = "".join(margin + "{main} (app)\n" for margin in margins)
    result = ftrace(tree, "--dep", depth)
    assert outline(result) == [" " * indent + "main" for indent in indents]
    assert f"with depth {int(depth)} for 2 global" in result.stdout


def test_addresses_count_as_written_and_bare_ones_are_not_hex(ftrace, shop):
    main = shop[1]["main"]
    result = ftrace(f"114d (app)\n{main:#x} (app)\n0x0{main:x} (app)\n{main} (app)\n{main} app\n")
    assert result.stdout.startswith("app: 4 unique addresses\n")
    assert outline(result) == ["??", "main", "main", "main", "main"]
    assert "line 1: an address without 0x" in result.stderr


def test_a_module_that_cannot_be_opened_is_named_once(ftrace):
    result = ftrace("0x10 (gone.so)\n  {main} (app)\n0x20 (gone.so)\n")
    assert outline(result) == ["??", "  main", "??"] and result.stderr.count("gone.so") == 1


def test_blank_lines_and_a_title_are_skipped(ftrace):
    assert ftrace("Function trace\n\n" + TREE.replace("\n", "\n \n")).stdout == ftrace(TREE).stdout


def test_a_module_loses_one_pair_of_parentheses(ftrace):
    result = ftrace("{main} (my shop (1))\n")
    assert result.stdout.startswith("my shop (1): 1 unique") and outline(result) == ["main"]


def test_nesting_has_no_limit(ftrace):
    levels = range(2000)
    result = ftrace("".join("  " * level + "{main} (app)\n" for level in levels))
    assert outline(result) == ["  " * level + "main" for level in levels]


def test_a_build_id_in_the_trace_is_obeyed(ftrace, shop):
    tree = "# build-id %s (app)\n{main} (app)\n"
    assert outline(ftrace(tree % build_id(shop[0] / "app"))) == ["main"]
    assert outline(ftrace(tree % "abcd1234")) == ["??"]


def test_the_dialect_does_not_stick_to_the_stored_trace(ftrace, shop, shared_client, tmp_path):
    assert outline(ftrace("{main} (app)\n    {main} (app)\n\t\t{main} (app)\n"))[2] == "  main"
    native = shared_client.run("symbolize", "--no-lines", tmp_path / "app.trace", cwd=shop[0])
    assert native.stdout.splitlines()[2] == " " * 16 + "main"


@pytest.mark.parametrize("tree, flags, status, words", [
    ("{main} (app)\n\n{main}\n", [], 1, "app.trace: line 3: "),
    ("nonsense\n{main} (app)\n", [], 1, "app.trace: line 1: "),
    (TREE, ["--exclude-symbol", "(open"], 1, "(open"),
    (TREE, ["--exclude-symbol", "a{,2}"], 1, "{0,N}"),
    (TREE, ["--exclude-module", "[[:alpha:]]"], 1, "POSIX class"),
    (TREE, ["--input", "absent.trace"], 1, "absent.trace"),
    (TREE, ["--depth", "two"], 2, "whole number"),
    (TREE, ["--exclude", "x"], 2, "ambiguous"),
    (TREE, ["--verbose"], 2, "needs a value"),
    (TREE, ["extra"], 2, "too many"),
])
def test_a_failure_is_one_line(tree, flags, status, words, ftrace):
    result = ftrace(tree, *flags, status=status)
    assert result.stdout == "" and result.stderr.count("\n") == 1
    assert result.stderr.startswith("ftrace.py: ") and words in result.stderr


def test_input_is_required_except_for_help(shared_client):
    assert "--input is missing" in shared_client.run(program=SCRIPT, status=2).stderr
    assert "--exclude-module RE" in shared_client.run("-h", program=SCRIPT).stdout
