"""Damaged DWARF costs only the damaged part, and says so."""

import random
import re

import pytest

from cases import chain
from harness.answers import parse_answers

FAR = "0x7ffffff0"


def setting(comment, value):
    """Replaces the value on each line that `gcc -dA` explains with `comment`."""
    line = re.compile(rf"^(\t\.(?!ascii)\w+\s)\S+(\t# {comment})", re.MULTILINE)
    return lambda code: line.sub(rf"\g<1>{value}\2", code)


def pointing_at_itself(attribute):
    def edit(code):
        head, *entries = code.split("# (DIE (")
        edited = [setting(attribute, entry[:entry.index(")")])(entry) for entry in entries]
        return "# (DIE (".join([head, *edited])
    return edit


DAMAGE = {
    "origin-loop": pointing_at_itself("DW_AT_abstract_origin"),
    "origin-out-of-bounds": setting("DW_AT_abstract_origin", FAR),
    "ranges-out-of-bounds": setting("DW_AT_ranges", FAR),
    "name-out-of-bounds": setting("DW_AT_name", FAR),
    "lines-out-of-bounds": setting("DW_AT_stmt_list", FAR),
    "abbreviations-out-of-bounds": setting("Offset Into Abbrev", FAR),
    "unknown-abbreviation": setting(r"\(DIE \(\w+\) DW_TAG_inlined_subroutine", "0x7f"),
    "unknown-version": setting("DWARF version number", "99"),
    "address-size": setting(r"Pointer Size", "3"),
}


def build_damaged(case, version, edit):
    """The first unit is damaged, so a reader has to get past it."""
    case.write(chain.SOURCES)
    case.run(f"gcc -gdwarf-{version} -O2 -ffunction-sections -dA -S src/one.c")
    assembly = case.folder / "one.s"
    sound = assembly.read_text()
    assert edit(sound) != sound
    assembly.write_text(edit(sound))
    case.run("gcc -c one.s")
    case.run(f"gcc -gdwarf-{version} -O2 one.o src/two.c -o program")
    chain.expect_function(case, "second")


def assert_nothing_is_made_up(case):
    truth = case.stack(("leaf", "leaf"), ("middle", "middle_calls"), ("first", "first_calls"))
    (stack,) = parse_answers(case.lookup(hex(case.address_of("leaf", "first"))).stdout)
    assert stack[-1].function == "first"
    assert {frame.function for frame in stack} <= {"??", "leaf", "middle", "first"}
    assert {frame.line for frame in stack} <= {0, *(frame.line for frame in truth)}


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("damage", DAMAGE)
def test_one_damaged_unit(case, damage, version):
    build_damaged(case, version, DAMAGE[damage])
    assert "damaged" in case.check()
    assert_nothing_is_made_up(case)


@pytest.mark.parametrize("edit", [pointing_at_itself("DW_AT_sibling"),
                                  setting("DW_AT_sibling", FAR),
                                  setting("DW_AT_call_file", "0x7f"),
                                  setting("DW_AT_high_pc", FAR)],
                         ids=["sibling-loop", "sibling-out-of-bounds", "call-file", "overlong"])
def test_damage_that_a_reader_need_not_notice(case, edit):
    build_damaged(case, 5, edit)
    case.check()
    assert_nothing_is_made_up(case)


def overwrite(case, offset, replacement):
    with case.program.open("r+b") as file:
        file.seek(offset)
        file.write(replacement)


@pytest.mark.parametrize("method", ["zlib", "zstd"])
@pytest.mark.parametrize("offset", [8, 24], ids=["claimed-size", "stream"])
def test_a_section_that_cannot_be_inflated_leaves_the_symbols(case, method, offset):
    chain.link(case, "gcc -g")
    case.run(f"objcopy --compress-debug-sections={method} program")
    overwrite(case, case.elf().sections[".debug_info"].offset + offset, b"\xff" * 6)
    assert ".debug_info" in case.lookup(hex(case.address_of("first"))).stderr
    assert_nothing_is_made_up(case)


@pytest.mark.parametrize("compiler", ["gcc -gdwarf-4", "clang -gdwarf-5"])
def test_random_damage_never_fails_the_binary(case, compiler):
    chain.build(case, f"{compiler} -ffunction-sections -Wl,--build-id=none")
    elf, generator = case.elf(), random.Random(1)
    sections = [section for name, section in elf.sections.items() if name.startswith(".debug_")]
    for _ in range(20):
        case.program.write_bytes(elf.data)
        for section in generator.choices(sections, [each.size for each in sections], k=8):
            overwrite(case, section.offset + generator.randrange(section.size),
                      generator.choice([b"\0", b"\xff", generator.randbytes(1)]))
        stacks = parse_answers(case.lookup(*map(hex, case.answers)).stdout)
        assert [stack[-1].function for stack in stacks] == [
            choices[0][-1].function for choices in case.answers.values()]
