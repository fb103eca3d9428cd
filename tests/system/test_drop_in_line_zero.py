"""--skip-line-zero, which is newer than Debian's llvm-symbolizer, on a line table made to order."""

import json

import pytest

from harness.drop_ins import LLVM_SYMBOLIZER
from harness.toolchain import run, symbol_addresses

# More rows of line 0 than one run of the index holds.
ZEROS = "".join(f".loc 1 0 {column}\nnop\n" for column in range(1, 40))
SOURCE = f"""
    .file 1 "one.c"
    .file 2 "two.h"
    .text
    .type other, @function
other:
    .loc 1 0 0
    ret
    .size other, . - other
    .globl main
    .type main, @function
main:
    .loc 1 3 1
    nop
    .loc 2 2 5 discriminator 4
    nop
    {ZEROS}
    .loc 1 0 0
    nop
    .loc 1 9 1
    ret
    .size main, . - main
.Lend:
    # One unit of DWARF 4, with stmt_list, comp_dir, low_pc and high_pc.
    .section .debug_abbrev
    .byte 1, 0x11, 0, 0x10, 0x17, 0x1b, 0x08, 0x11, 0x01, 0x12, 0x01, 0, 0, 0
    .section .debug_info
    .long 2f - 1f
1:  .short 4
    .long .debug_abbrev
    .byte 8, 1
    .long .debug_line
    .asciz "FOLDER"
    .quad other, .Lend
2:
    .section .debug_line
    .section .note.GNU-stack, ""
"""


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    folder = tmp_path_factory.mktemp("zero")
    (folder / "app.s").write_text(SOURCE.replace("FOLDER", str(folder)))
    (folder / "two.h").write_text("first\nsecond\n")
    # GNU as drops rows of line 0.
    run("clang-19", "-gdwarf-4", "-g0", "app.s", "-o", "app", cwd=folder)
    return folder / "app"


def ask(client, app, flags, symbol="main", offset=41):
    return client.run("--skip-line-zero", *flags.split(), "-e", app,
                      hex(symbol_addresses(app)[symbol] + offset), program=LLVM_SYMBOLIZER).stdout


@pytest.mark.parametrize("flags, expected", [
    ("-s", "main\ntwo.h:2:5 (approximate)\n\n"),
    ("--relativenames -p", "main at two.h:2:5 (approximate)\n\n"),
    ("-s --output-style=GNU", "main\ntwo.h:2 (approximate) (discriminator 4)\n"),
    ("--print-source-context-lines=1", "main\n{}/two.h:2:5 (approximate)\n2 >: second\n\n")])
def test_line_zero_takes_the_place_before_it(shared_client, app, flags, expected):
    assert ask(shared_client, app, flags) == expected.format(app.parent)


def test_the_long_styles_mark_it_too(shared_client, app):
    assert ask(shared_client, app, "--verbose").endswith(
        "  Line: 2\n  Column: 5\n  Discriminator: 4\n  Approximate: true\n\n")
    (frame,) = json.loads(ask(shared_client, app, "--output-style=JSON"))[0]["Symbol"]
    assert (frame["Approximate"], frame["Line"]) == (True, 2)


@pytest.mark.parametrize("symbol, offset", [("main", 1), ("main", 42), ("other", 0)])
def test_other_answers_stay_as_they_are(shared_client, app, symbol, offset):
    newer = "--disable-gsym --gsym-file-directory=none --pdb=none"
    assert ask(shared_client, app, newer, symbol, offset) == run(
        "llvm-symbolizer-19", "-e", app, hex(symbol_addresses(app)[symbol] + offset))
