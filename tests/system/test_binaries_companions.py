"""Debug information that lives in other files, which the client has to find."""

import os
import re
import struct

import pytest

from cases import chain
from cases.elf import Elf
from harness.answers import parse_answers
from harness.programs import BUILD
from harness.toolchain import build_id

SPLITTERS = ["gcc -gdwarf-4", "gcc -gdwarf-5", "clang -gdwarf-4", "clang -gdwarf-5"]


@pytest.fixture
def fresh_case(case, client):
    """A case whose daemon cannot have a companion file from another test."""
    case.client = client
    return case


def package(case, packer="llvm-dwp"):
    case.run(f"{packer} -o program.dwp *.dwo")
    case.remove("*.dwo")


def share_with_sibling(case, compiler, dwz_flags=""):
    """Move what the program has in common with another build of it to common.debug."""
    case.run(f"{compiler} -O1 src/one.c src/two.c -o sibling")
    case.run(f"dwz {dwz_flags} -m common.debug -r program sibling")
    case.remove("sibling")
    assert {".gnu_debugaltlink", ".debug_sup"} & set(case.elf().sections)


@pytest.mark.parametrize("compiler", [*SPLITTERS, "clang -gdwarf-5 -gdwarf64",
                                      "clang -g -fsplit-dwarf-inlining", "gcc -g -gz=zlib"])
@pytest.mark.parametrize("layout", ["", "-ffunction-sections"])
def test_dwo(fresh_case, compiler, layout):
    chain.build(fresh_case, f"{compiler} {layout} -gsplit-dwarf")
    assert fresh_case.check() == ""


def test_dwo_under_a_relative_build_folder_is_found_beside_the_program(case):
    chain.build(case, f"gcc -g -gsplit-dwarf {case.record_folder_as('.')}")
    case.check()


def build_single(case, flags=""):
    """The objects keep their split units, which the linker leaves out of the program."""
    case.write(chain.SOURCES)
    case.run(f"clang -g {flags} -gsplit-dwarf=single -O2 -c src/one.c src/two.c")
    case.run("clang -Wl,--build-id one.o two.o -o program")
    chain.expect(case)


def frames_by_build_id(daemon, case):
    address = case.address_of("leaf", "first")
    (result,) = daemon.lookup(build_id(case.program), [address])["results"]
    return [(frame["function"], frame["line"]) for frame in result["frames"]]


def leaf_in_first(case):
    return [(frame.function, frame.line)
            for frame in case.answers[case.address_of("leaf", "first")][0]]


@pytest.mark.parametrize("flags", ["-gdwarf-4", "-gdwarf-5", "-gz=zlib"])
def test_split_units_in_the_objects(fresh_case, flags):
    build_single(fresh_case, flags)
    assert fresh_case.check() == ""


def test_an_object_is_read_with_its_own_split_unit(case):
    build_single(case)
    case.answers.clear()
    case.program = case.folder / "one.o"
    chain.expect_function(case, "first")
    assert case.check() == ""


def test_objects_that_were_joined_do_not_share_their_names(fresh_case):
    case = fresh_case
    build_single(case)
    case.run("ld -r one.o two.o -o both.o")
    case.program = case.folder / "both.o"
    case.answers.clear()
    chain.expect_function(case, "first")
    chain.expect_function(case, "second")
    assert case.check() == ""


def test_a_build_folder_is_uploaded_with_the_objects_that_hold_units(case, client, daemon):
    build_single(case)
    moved = case.folder / "moved"
    moved.mkdir()
    case.run("mv one.o two.o moved")
    client.run("--server", daemon.address, "upload", case.folder)
    assert frames_by_build_id(daemon, case) == leaf_in_first(case)


def test_objects_that_hold_units_are_found_in_a_symbol_path(case, start_daemon):
    build_single(case)
    daemon = start_daemon("--symbol-path", case.folder)
    assert frames_by_build_id(daemon, case) == leaf_in_first(case)


@pytest.mark.parametrize("style", ["Form", "Expressions", "Ranges"])
@pytest.mark.parametrize("flags", ["", "-gsplit-dwarf"])
def test_addresses_that_llvm_gives_as_offsets_from_another(fresh_case, style, flags):
    chain.build(fresh_case, f"clang -gdwarf-5 {flags} -mllvm -minimize-addr-in-v5={style}")
    assert fresh_case.check() == ""


def index_with_package(case, name):
    case.run(f"sh -c '{BUILD}/tracesym-indexer index program=program dwo={name} > records'")
    return (case.folder / "records").read_bytes()


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("name", [".debug_info.dwo", ".debug_str.dwo"])
def test_a_package_whose_offsets_wrap_at_4_gib(case, version, name):
    """The section gets a hole of 4 GiB at its start, which leaves all 32-bit offsets as they are.
    The indexer is run directly, since to upload the file would take long."""
    chain.link(case, f"clang -gdwarf-{version} -gsplit-dwarf")
    package(case)
    elf = Elf(case.folder / "program.dwp")
    section = elf.sections[name]
    place = struct.pack("<QQ", section.offset, section.size)
    assert elf.data.count(place) == 1
    with open(case.folder / "large.dwp", "wb") as large:
        moved = struct.pack("<QQ", len(elf.data), section.size + 2**32)
        large.write(elf.data.replace(place, moved))
        large.seek(2**32, os.SEEK_CUR)
        large.write(elf.contents(section))
    records = index_with_package(case, "large.dwp")
    case.remove("large.dwp")
    assert records == index_with_package(case, "program.dwp")
    assert records.endswith(b'"warnings":[]}')


def test_split_and_whole_units_in_one_program(case):
    case.write(chain.SOURCES)
    case.run("gcc -gdwarf-4 -gsplit-dwarf -O2 -c src/one.c")
    case.run("clang -gdwarf-5 -O2 one.o src/two.c -o program")
    chain.expect(case)
    case.check()


@pytest.mark.parametrize("compiler, packer", [
    ("gcc -gdwarf-4", "dwp"), ("clang -gdwarf-4", "llvm-dwp"), ("clang -gdwarf-5", "llvm-dwp"),
    (chain.cross("i386") + " -gdwarf-5", "llvm-dwp"),
], ids=["gcc-4", "clang-4", "clang-5", "32-bit"])
def test_dwp(fresh_case, compiler, packer):
    chain.build(fresh_case, f"{compiler} -gsplit-dwarf -ffunction-sections")
    package(fresh_case, packer)
    assert fresh_case.check() == ""


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("packaged", [False, True], ids=["dwo", "dwp"])
def test_split_dwarf_on_arm_behind_a_debuglink(fresh_case, version, packaged):
    chain.build(fresh_case, f"{chain.cross('arm')} -mthumb -gdwarf-{version} -gsplit-dwarf")
    fresh_case.move_debug_info(objcopy="llvm-objcopy")
    if packaged:
        package(fresh_case)
    fresh_case.check()


@pytest.mark.parametrize("compiler", SPLITTERS)
def test_a_missing_dwo_is_named_and_used_once_it_is_back(fresh_case, compiler):
    case = fresh_case
    chain.link(case, f"{compiler} -gsplit-dwarf")
    (dwo,) = case.folder.glob("*one.dwo")
    away = dwo.rename(case.folder / "away")
    chain.expect_function(case, "second")
    for mark in "first", "middle", "leaf":
        case.expect(("first", mark), lines=False)
    assert dwo.name in case.check()
    # The program itself has the line, but not whose it is.
    address = case.address_of("leaf", "first")
    result = case.describe(address)
    (leaf,) = case.stack(("leaf", "leaf"))
    assert result["omitted"] == "dwo_missing"
    assert (result["location"]["file"], result["location"]["line"]) == (leaf.file, leaf.line)
    assert case.lookup("--functions=none", hex(address)).stdout.startswith(
        f"{leaf.file}:{leaf.line}:")

    away.rename(dwo)
    case.answers.clear()
    chain.expect_function(case, "first")
    assert case.check() == ""


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_without_its_dwo_a_function_keeps_its_opening_line(fresh_case, compiler):
    case = fresh_case
    case.write({"src/one.c": """
        static INLINE void later(void);
        void outer(void) { MARK(opening);
            later();
        }
        static INLINE void later(void) { MARK(later); }
        int main(void) { outer(); }
    """})
    case.run(f"{compiler} -g -gsplit-dwarf src/one.c -o program")
    case.remove("*.dwo")
    case.expect(("outer", "opening"))
    case.expect(("outer", "later"), lines=False)
    case.check()


def test_a_skeleton_with_the_inlined_calls_needs_no_dwo_for_lines(fresh_case):
    chain.build(fresh_case, "clang -g -gsplit-dwarf -fsplit-dwarf-inlining")
    fresh_case.remove("*.dwo")
    fresh_case.check()


def test_a_dwo_from_another_build_is_not_believed(fresh_case):
    case = fresh_case
    chain.link(case, "gcc -g -gsplit-dwarf")
    case.run("gcc -g -gsplit-dwarf -O2 -Dleaf=wrong -Dfirst=wrong_too -c src/one.c -o other.o")
    case.run("mv other.dwo program-one.dwo")
    case.expect(("first", "leaf"), lines=False)
    chain.expect_function(case, "second")
    assert "program-one.dwo" in case.check()


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_rebuild_that_only_moves_lines_does_not_get_the_old_dwo(case, compiler):
    """A DWO id need not cover the lines of inlined calls, so it can survive such an edit."""
    chain.build(case, f"{compiler} -g -gsplit-dwarf")
    case.check()
    case.answers.clear()
    case.write({name: text.replace("        middle(n", "\n\n        middle(n")
                for name, text in chain.SOURCES.items()})
    case.run(f"{compiler} -g -gsplit-dwarf -O2 src/one.c src/two.c -o program")
    chain.expect(case)
    case.check()


def recompile(case, source, flags=""):
    """Replace the .dwo file of src/one.c with one that has the same id, and link nothing."""
    def dwo_id():
        return re.search(r"DWO_id = (\w+)", case.run("llvm-dwarfdump program-one.dwo"))[1]

    before = dwo_id()
    (case.folder / "src/one.c").write_text(source)
    case.run(f"clang -g -gsplit-dwarf {flags} -O2 src/one.c src/two.c -o program")
    assert dwo_id() == before


def replace_dwo(case, old, new, flags=""):
    """Leave the program beside the .dwo file of an edited source, which it is newer than."""
    program = case.program.read_bytes()
    recompile(case, (case.folder / "src/one.c").read_text().replace(old, new), flags)
    case.program.write_bytes(program)


def expect_no_lines_of_calls(case):
    case.expect(("leaf", "leaf"), ("middle", None), ("first", None))
    case.expect(("first", "first"))
    chain.expect_function(case, "second")
    assert "program-one.dwo is from another build" in case.check()
    assert case.describe(case.address_of("leaf", "first"))["omitted"] == "dwo_rebuilt"


@pytest.mark.parametrize("old, new", [("\n" * 9, "\n" * 12), ("\n" * 9, "\n")], ids=["down", "up"])
def test_a_dwo_whose_lines_have_moved_gives_no_lines(fresh_case, old, new):
    case = fresh_case
    case.write({**chain.SOURCES, "src/one.c": "\n" * 10 + chain.SOURCES["src/one.c"]})
    case.run("clang -g -gsplit-dwarf -O2 src/one.c src/two.c -o program")
    replace_dwo(case, old, new)
    expect_no_lines_of_calls(case)


def test_a_dwo_of_other_code_gives_nothing(fresh_case):
    case = fresh_case
    chain.link(case, "clang -g -gsplit-dwarf")
    replace_dwo(case, "middle(n);", '__asm__(".fill 64, 1, 0x90"); middle(n);')
    case.expect(("first", "leaf"), lines=False)
    chain.expect_function(case, "second")
    assert "program-one.dwo is from another build" in case.check()


def move_the_last_call(case, flags=""):
    """No declaration moves, so the .dwo file does not contradict the program's lines."""
    replace_dwo(case, "middle(n);", "\nmiddle(n);", flags)


@pytest.mark.parametrize("flags", ["-fsplit-dwarf-inlining", "-xc++ -fdebug-types-section"],
                         ids=["calls in the skeleton", "checksums"])
@pytest.mark.parametrize("has_moved", [False, True])
def test_a_moved_call_is_noticed_where_the_files_show_it(fresh_case, flags, has_moved):
    case = fresh_case
    case.write({"src/two.c": "int main(void) {}", "src/one.c": """
        struct box { int side; } box;
        static INLINE void middle(int n) { MARK(middle); }
        void first(int n) __asm__("first");
        void first(int n) {
            middle(n); //@ call
        }
    """})
    case.run(f"clang -g -gsplit-dwarf {flags} -O2 src/one.c src/two.c -o program")
    if has_moved:
        move_the_last_call(case, flags)
    result = case.describe(case.address_of("middle"))
    assert (result.get("omitted"), result["frames"][1].get("line", 0)) == (
        ("dwo_rebuilt", 0) if has_moved else (None, case.lines["call"][1]))


def test_a_dwo_whose_source_was_edited_after_linking_is_passed_over(fresh_case):
    case = fresh_case
    chain.link(case, "clang -g -gsplit-dwarf")
    move_the_last_call(case)
    for age, name in enumerate(["program-two.dwo", "program-one.dwo", "src/one.c", "program",
                                "src/two.c"]):
        os.utime(case.folder / name, (1000 - age, 1000 - age))
    case.expect(("first", "leaf"), lines=False)
    chain.expect_function(case, "second")
    assert "program-one.dwo: its source was edited" in case.check()


def test_two_stored_dwo_files_with_one_id_and_other_lines_give_no_lines(case, daemon):
    chain.link(case, "clang -g -gsplit-dwarf -Wl,--build-id")
    daemon.upload(case.folder / "program-one.dwo")
    move_the_last_call(case)
    daemon.upload(case.folder / "program-one.dwo")
    daemon.upload(case.program)
    address = case.address_of("leaf", "first")
    (result,) = daemon.lookup(build_id(case.program), [address])["results"]
    assert [(frame["function"], frame.get("line", 0)) for frame in result["frames"]] == [
        ("leaf", case.lines["leaf"][1]), ("middle", 0), ("first", 0)]


def test_dwz_within_one_file(case):
    chain.build(case, "gcc -g")
    case.run("dwz program")
    case.check()


@pytest.mark.parametrize("dwz_flags", ["", "-5"], ids=["altlink", "supplementary"])
@pytest.mark.parametrize("version", [4, 5])
def test_dwz_common_file(fresh_case, version, dwz_flags):
    chain.build(fresh_case, f"gcc -gdwarf-{version}")
    share_with_sibling(fresh_case, f"gcc -gdwarf-{version}", dwz_flags)
    assert fresh_case.check() == ""


@pytest.mark.parametrize("dwz_flags", ["", "-5"], ids=["altlink", "supplementary"])
def test_dwz_common_file_that_holds_only_strings(case, dwz_flags):
    chain.build(case, "gcc -g")
    case.write({"src/other.c": "char middle, leaf; void first(void) {} void main(void) {}"})
    case.run("gcc -g -O2 src/other.c -o sibling")
    case.run(f"dwz {dwz_flags} -m common.debug -r program sibling")
    sections = case.run("readelf -SW common.debug")
    assert ".debug_str" in sections and ".debug_info" not in sections
    assert case.check() == ""


def test_a_missing_dwz_file_is_named_and_no_name_is_made_up(fresh_case):
    case = fresh_case
    chain.link(case, "gcc -gdwarf-4")
    share_with_sibling(case, "gcc -gdwarf-4")
    case.remove("common.debug")
    result = case.lookup(hex(case.address_of("leaf", "first")))
    *inlined, outer = parse_answers(result.stdout)[0]
    assert outer.function == "first"
    assert {frame.function for frame in inlined} <= {"??", "leaf", "middle"}
    assert "common.debug" in result.stderr


@pytest.mark.parametrize("place", ["program.debug", ".debug/program.debug"])
@pytest.mark.parametrize("style", ["sha1", "none"])
def test_debuglink(case, place, style):
    chain.build(case, f"gcc -g -Wl,--build-id={style}")
    case.move_debug_info(place)
    assert case.check() == ""


def test_debuglink_to_a_compressed_file_that_needs_a_dwz_file(fresh_case):
    """As distributions ship their packages."""
    case = fresh_case
    chain.build(case, "gcc -gdwarf-4")
    share_with_sibling(case, "gcc -gdwarf-4")
    case.run("objcopy --compress-debug-sections=zlib common.debug")
    case.move_debug_info(objcopy="objcopy --compress-debug-sections=zstd")
    assert case.check() == ""


def test_a_debug_file_answers_without_its_program(case):
    chain.build(case, "gcc -g")
    case.run("objcopy --only-keep-debug program")
    case.check()


@pytest.mark.parametrize("style", ["sha1", "none"])
def test_a_debuglink_file_from_another_build_is_not_believed(case, style):
    chain.link(case, f"gcc -g -Wl,--build-id={style}")
    case.expect_at(case.address_of("hidden"))
    case.expect_at(case.address_of("second"))
    case.move_debug_info()
    case.run(f"gcc -g -O2 -Wl,--build-id={style} -Dhidden=wrong -Dsecond=wrong_too"
             " src/one.c src/two.c -o other")
    case.run("objcopy --only-keep-debug other program.debug")
    assert "program.debug" in case.check()


def test_build_id_tree(case):
    chain.build(case, "gcc -g -Wl,--build-id")
    digits = build_id(case.program)
    debug_file = case.folder / "debug" / ".build-id" / digits[:2] / f"{digits[2:]}.debug"
    debug_file.parent.mkdir(parents=True)
    case.run(f"objcopy --only-keep-debug program {debug_file}")
    case.run("strip program")
    assert case.check("--debug-file-directory", case.folder / "debug") == ""


@pytest.mark.parametrize("compiler, objcopy", [
    ("gcc", "objcopy"), (chain.cross("thumb"), "llvm-objcopy"),
    (chain.cross("powerpc64"), "llvm-objcopy"),
], ids=["native", "thumb", "big-endian"])
def test_minidebuginfo(case, compiler, objcopy):
    chain.build(case, f"{compiler} -g", lines=False)
    case.embed_symbols("hidden", "first", "second", "main", objcopy=objcopy)
    case.check()


def test_minidebuginfo_holds_only_what_dynsym_lacks(case):
    chain.build(case, "gcc -g -shared -fPIC", lines=False)
    case.embed_symbols("hidden")
    case.check()


@pytest.mark.parametrize("is_outdated", [True, False])
def test_a_debug_file_from_before_bolt_is_not_used(case, is_outdated):
    case.write({"src/quota.c": """
        #include <stdio.h>
        #include <stdlib.h>
        NOINLINE int quota(int x) { if (x == -5) {
            puts("never"); //@ never
            abort(); }
            return rand() % 7; }
        int main(int argc, char **argv) { return quota(argc) < 0; }
    """})
    case.run("gcc -g -O2 -fno-reorder-blocks-and-partition -Wl,--build-id=none src/quota.c -o in")
    if is_outdated:
        case.run("objcopy --only-keep-debug in in.debug")
        case.run("objcopy --strip-debug --add-gnu-debuglink=in.debug in")
    case.run("llvm-bolt-19 in -o program --reorder-blocks=reverse"
             + " --update-debug-sections" * (not is_outdated))
    code = case.run("objdump --disassemble=quota program").splitlines()
    [call] = [int(line.split(":")[0], 16) for line in code if "<puts" in line]
    if not is_outdated:
        case.move_debug_info(objcopy="llvm-objcopy-19")
    case.expect_at(call, ("quota", None if is_outdated else "never"))
    assert ("before BOLT" in case.check()) == is_outdated
