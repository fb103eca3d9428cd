"""Go, whose runtime keeps a table of its own that outlasts stripping."""

import pytest

from harness.answers import UNKNOWN, Frame, parse_answers
from harness.programs import SOURCE
from harness.toolchain import symbol_addresses

PROBE = """
    package main
    import "runtime"
    CGO
    type Gear struct{ teeth int }
    //go:noinline
    func report() {
        var pcs [1]uintptr
        runtime.Callers(2, pcs[:])
        print(pcs[0] - runtime.FuncForPC(pcs[0]).Entry())
    }
    func inner() {
        report() //@ inner_calls
    }
    func middle() {
        inner() //@ middle_calls
    }
    //go:noinline
    func (gear *Gear) Turn() {
        middle() //@ turn_calls
        gear.teeth++
    }
    func main() { new(Gear).Turn() }
"""


def build(case, flags="", variables=""):
    """Go has no inline assembly, so the program prints where in its function a call returns to."""
    case.run(f"env GOCACHE={case.folder}/cache GOFLAGS= {variables} go build {flags} -o program"
             " src/probe.go")
    offset = int(case.run("sh -c './program 2>&1'"))
    case.answers.clear()
    case.expect_at(case.elf().symbols["main.(*Gear).Turn"][0] + offset - 1,
                   ("main.inner", "inner_calls"), ("main.middle", "middle_calls"),
                   ("main.(*Gear).Turn", "turn_calls"))


def test_lines_and_inlined_calls_with_dwarf_and_without(case):
    case.write({"src/probe.go": PROBE.replace("CGO", "")})
    build(case)
    assert case.check() == ""
    # Each has a build-id of its own, or that would lead to the fuller file before it.
    build(case, "'-ldflags=-w -B 0x60601111aaaa1111'")
    assert case.check() == ""
    build(case, "'-ldflags=-w -B 0x60602222aaaa2222'")
    case.run("strip program")
    assert case.check() == ""
    # As llvm-strip leaves a program from an older Go: with sections, but without their names.
    stripped = case.program.read_bytes()
    names = case.elf().contents(case.elf().sections[".shstrtab"])
    case.program.write_bytes(stripped.replace(names, bytes(len(names))))
    assert case.check() == ""
    case.program.write_bytes(stripped)
    case.run("llvm-objcopy --strip-sections program")
    assert case.check() == ""


def test_a_stripped_runtime_has_the_lines_of_its_dwarf(case):
    case.write({"src/probe.go": PROBE.replace("CGO", "")})
    build(case, "-ldflags=-compressdwarf=false")
    symbols = case.elf().symbols
    addresses = [hex(address) for name in ("runtime.mallocgc", "runtime.schedule", "runtime.main")
                 for address in range(*symbols[name])]
    expected = parse_answers(case.run(f"llvm-symbolizer -e program {' '.join(addresses)}"))
    assert max(map(len, expected)) > 2
    case.run("strip program")
    assert parse_answers(case.lookup(*addresses).stdout) == expected


def test_stripped_go_with_cgo_under_every_linker(case):
    case.write({"src/probe.go": PROBE.replace("CGO", '// int shared;\n    import "C"')})
    for linker in "bfd", "gold", "lld", "mold":
        build(case, f"-buildmode=pie -ldflags '-w -extldflags=-fuse-ld={linker}'", "CGO_ENABLED=1")
        case.run("llvm-strip program")
        case.check()


FIRST = [Frame("main.first", "/src/main.go", 10)]
SECOND = [Frame("main.second", "/src/main.go", 20)]
INNER = [Frame("main.inner", "/src/inner.go", 30), *SECOND]
NAME_ONLY = [Frame("main.second", "??", 0)]


def answers_of_table(case, flags, sound="", damaged=""):
    """Before, in and after the functions of a table that is written by hand."""
    source = (SOURCE / "tests/cases/go_table.s").read_text()
    assert sound in source
    case.write({"table.s": source.replace(sound, damaged)})
    case.run(f"gcc -nostdlib {flags} table.s -o program")
    at = symbol_addresses(case.program)
    case.run("strip program")
    result = case.lookup(*map(hex, (at["first"] - 1, at["first"], at["second"] - 1, at["second"],
                                    at["after"] - 1, at["after"])))
    before, first, first_again, second, inner, after = parse_answers(result.stdout)
    assert before == after == [UNKNOWN] and first == first_again
    return first, second, inner


@pytest.mark.parametrize("linking", ["-static", "-pie -fuse-ld=lld"])
@pytest.mark.parametrize("release", [12, 13, 16, 18, 20, 26])
def test_the_table_of_each_release(case, linking, release):
    inner = INNER if release >= 13 else NAME_ONLY
    assert answers_of_table(case, f"{linking} -Wa,--defsym,GO={release}") == (FIRST, SECOND, inner)
    assert "it is stripped" in case.client.run("symbols", case.program).stderr


@pytest.mark.parametrize("sound, damaged, answers", [
    ("record second, name2", "record first, name2", (FIRST, [UNKNOWN], [UNKNOWN])),
    ("record second, name2", "record second, name2+1", (FIRST, [UNKNOWN], [UNKNOWN])),
    (".quad 2, 0", ".quad 99, 0", ([UNKNOWN],) * 3),
    (".quad header, names", ".quad 0, names", ([UNKNOWN],) * 3),
    (".quad after, first", ".quad after, _start", ([UNKNOWN],) * 3),
    ("42, 8, 20, 8", "42, 8, 20, 99", (FIRST, NAME_ONLY, NAME_ONLY)),
    ("name3 - names, 4, 29", "name3 - names, 12, 29", (FIRST, SECOND, NAME_ONLY)),
    (".quad data", ".quad header", (FIRST, SECOND, NAME_ONLY)),
], ids=["start", "name", "count", "no module", "other code", "lines", "loop", "no calls"])
def test_a_damaged_table_gives_nothing_wrong(case, sound, damaged, answers):
    assert answers_of_table(case, "-static", sound, damaged) == answers
