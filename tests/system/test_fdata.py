"""BOLT directives: the route, the command and link_fdata.py. Offsets are known by construction."""

import sys

import pytest

from harness.programs import BUILD
from harness.toolchain import build_id, compile_program, run

TEXT = 0x10000

# Each symbol's distance from TEXT. `twin` and `helper` are local to both files.
FIRST = """
        .file "first.c"
        .text
        .globl main, parity, "spare part"
        .type main, @function
        .type helper, @function
main:   .skip 0x10
call:   .skip 0x0a
loop:   .skip 0x06
parity: .skip 0x04
twin:   .skip 0x0c
"spare part": .skip 0x03
inside: .skip 0x0d
helper: .skip 0x01
first_end: .skip 0x0f
"""
SECOND = """
        .file "second.c"
        .text
        .type helper, @function
helper: .skip 0x02
second_end: .skip 0x06
twin:   .skip 0x08
"""
# The linker puts this first, although it comes last in the symbol table.
THIRD = """
        .file "lib/third.c"
        .section .early, "ax"
        .type helper, @function
helper: .skip 0x07
third_end: .skip 0x01
"""


def link(folder, *assembler_flags, emulation="elf_x86_64"):
    for name, source in {"first": FIRST, "second": SECOND, "third": THIRD}.items():
        run("as", *assembler_flags, "-o", f"{name}.o", input=source, cwd=folder)
    run("ld", "-m", emulation, "--build-id", "-e", "main", f"-Ttext={TEXT:#x}",
        "--section-start=.early=0x8000", "first.o", "second.o", "third.o", "-o", "app", cwd=folder)
    return folder / "app"


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return link(tmp_path_factory.mktemp("fdata"))


@pytest.fixture(scope="module")
def post(app, shared_daemon):
    digest = shared_daemon.upload(app)["digest"]
    return lambda body, **options: shared_daemon.post(
        "/v1/fdata", body, **{"build_id": digest, "format": "text"} | options)


@pytest.fixture
def link_fdata(shared_client, tmp_path, app):
    def launch(directives, *arguments, binary=app, status=0):
        (tmp_path / "in.s").write_text(directives)
        return shared_client.run(BUILD / "compat/link_fdata.py", "in.s", binary, "out", *arguments,
                                 program=sys.executable, cwd=tmp_path, status=status)
    return launch


@pytest.mark.parametrize("record, expected", [
    ("1 main #call# 1 parity 0 2 10", "1 main 10 1 parity 0 2 10"),
    ("0 [unknown] #loop# 1 main #main# 0 007", "0 [unknown] 000000000001001a 1 main 0 0 007"),
    ("1 main #call# 2 main #loop# 0 1", "1 main 10 2 main 1a 0 1"),
    ("1 main #loop# 10", "1 main 1a 10"),
    ("1 main 0 10", "1 main 0 10"),
    ("0 1 1 1", "0 1 1 1"),
    ("1  main   #call#  1 parity  0  2   10  ", "1 main 10 1 parity 0 2 10"),
    ("1\tmain\t#call#\t5", "1 main 10 5"),
    ("1 main #call# 5 // taken 5 times in 9", "1 main 10 5"),
    (r"1 no\ such 1F 1 nor_this 0 0 1", r"1 no\ such 1F 1 nor_this 0 0 1"),
    (r"1 spare\ part #inside# 4", r"1 spare\ part 3 4"),
    (r"1 main #spare\ part# 4", "1 main 30 4"),
    ("1 helper/1 #third_end# 1", "1 helper/1 7 1"),
    ("1 helper/2 #first_end# 1", "1 helper/2 1 1"),
    ("1 helper/3 #second_end# 1", "1 helper/3 2 1"),
    ("1 helper/second.c/1 #second_end# 1", "1 helper/second.c/1 2 1"),
    ("1 helper/lib/third.c/1 #third_end# 1", "1 helper/lib/third.c/1 7 1"),
    ("1 parity #twin/first.c/1# 1", "1 parity 4 1"),
    ("B  X:#call#   #spare part# 10 0 ", "B  X:0000000000010010   0000000000010030 10 0 "),
    ("F ##main# anything #", "F #0000000000010000 anything #"),
    *[(f"{kind} #loop# 3", f"{kind} 000000000001001a 3") for kind in "fTRSr"],
    ("E cycles:u", "E cycles:u"),
])
def test_a_record_is_resolved(post, record, expected):
    reply = post(f"# FDATA: {record}\n").ok()
    assert (reply.text, reply.warnings) == (expected + "\n", [])
    assert reply.headers["Tracesym-Unresolved"] == "0"


@pytest.mark.parametrize("record, code, words", [
    ("", "bad_trace", "unexpected input"),
    ("X 1 2 3", "bad_trace", "unexpected input: 'X 1 2 3'"),
    ("2 main 0 5", "bad_trace", "unexpected input"),
    ("1 main 0", "bad_trace", "unexpected input"),
    ("1 main 0 1 parity 0 5", "bad_trace", "unexpected input"),
    ("1 main 0 1 parity 0 0 5 7", "bad_trace", "unexpected input"),
    ("1 main 0 1 parity 0 1x 5", "bad_trace", "unexpected input"),
    ("1 spare part 0 1 main 0 0 5", "bad_trace", "space in a name"),
    ("1 main #call#+4 1", "bad_trace", "'#call#+4'"),
    ("1 main #call 1", "bad_trace", "'#call'"),
    ("1 parity #call# 1", "mismatch", "call lies 16 bytes below its anchor parity"),
    ("1 main #absent# 1", "undefined_symbol", "symbol absent is not defined"),
    ("1 absent #call# 1", "undefined_symbol", "symbol absent is not defined"),
    ("B #call# #absent# 1 0", "undefined_symbol", "symbol absent is not defined"),
    ("B #first.c# 0 1 0", "undefined_symbol", "symbol first.c is not defined"),
    ("1 helper/4 #loop# 1", "undefined_symbol", "helper/4"),
    ("1 helper/second.c/2 #loop# 1", "undefined_symbol", "helper/second.c/2"),
])
def test_a_bad_record_is_refused_with_its_line(post, record, code, words):
    problem = post(f"nop\n# FDATA: 1 main 0 1\n# FDATA: {record}\n").problem(422, code)
    assert problem["line"] == 3 and words in problem["detail"]


@pytest.mark.parametrize("record, options, expected, words", [
    ("1 main #twin# 1", {}, "1 main 58 1", "twin is defined more than once, and the last"),
    ("1 main #twin# 1", {"no_redefine": True}, "1 main 24 1", "and the first"),
    ("1 main #call# 12x", {}, "1 main 10 12", "'x' after the last count"),
    ("1 main 0 1 main 4 0 7 in 2 runs", {}, "1 main 0 1 main 4 0 7", "'in 2 runs' after the last"),
    ("1 main/1 #call# 1", {}, "1 main/1 10 1", "BOLT will ignore main/1"),
    ("1 helper #third_end# 1", {}, "1 helper 7 1", "BOLT will ignore helper"),
])
def test_a_doubtful_record_is_kept_with_a_warning(post, record, options, expected, words):
    reply = post(f"# FDATA: {record}\n", **options).ok()
    assert reply.text == expected + "\n"
    assert any(words in warning for warning in reply.warnings), reply.warnings


def test_only_the_lines_under_the_literal_prefix_count(post):
    source = "".join(f"{start} 1 main 0 {count}\n" for count, start in enumerate([
        "# A.(B):", "# AXB:", "# AX(B):", "#A.(B):", " # A.(B):", "# A.(B)C:", "// A.(B):"]))
    assert post(source, prefix="A.(B)", no_lbr=True).text == "no_lbr\n1 main 0 0\n1 main 0 6\n"
    empty = post(source).ok()
    assert empty.text == "" and "no line begins with '# FDATA: '" in empty.warnings[0]
    assert post("").ok().text == ""


@pytest.mark.parametrize("encoding, end", [("utf-8-sig", "\n"), ("utf-8", "\r\n"),
                                           ("utf-16", "\r\n"), ("latin-1", "\r")])
def test_the_encoding_and_line_ends_do_not_matter(post, encoding, end):
    source = end.join(["# FDATA: 1 main #call# 1", "# café", "", "# FDATA: B #main# 1"])
    assert post(source.encode(encoding)).text == "1 main 10 1\nB 0000000000010000 1\n"


def test_a_fault_after_a_long_good_start_still_replaces_the_reply(post):
    good = "# FDATA: 1 main #call# 1 main #loop# 0 1\n" * 30000
    assert post(good).text == "1 main 10 1 main 1a 0 1\n" * 30000
    assert post(good + "# FDATA: 1 parity #call# 1\n").problem(422, "mismatch")["line"] == 30001


def test_the_three_ways_to_send_a_job_agree(daemon, app):
    source = b"nop\n# P: 1 main #call# 1 parity 0 0 1\n# P: 1 main #loop# 2\n# P: S #main# 3\n"
    parts = [("trace", ("app.s", source)), ("binary", app), ("prefix", "P")]
    replies = [daemon.post("/v1/fdata", parts=parts),
               daemon.post("/v1/fdata", source, build_id=build_id(app), prefix="P")]
    stored = daemon.post("/v1/traces", source).ok().json
    assert (stored["kind"], stored["modules"][0]["name"]) == ("fdata", "program")
    for binding in {"build_id": build_id(app)}, {"modules": {"program": build_id(app)}}:
        replies.append(daemon.post(
            "/v1/fdata", json={"traces": [stored["trace_id"]], "prefix": "P"} | binding))
    for reply in replies:
        assert reply.ok().json["records"] == [
            {"line": 2, "type": "branch", "text": "1 main 10 1 parity 0 0 1"},
            {"line": 3, "type": "sample", "text": "1 main 1a 2"},
            {"line": 4, "type": "preaggregated", "text": "S 0000000000010000 3"}]
    refusal = daemon.post("/v1/symbolize", source, build_id=build_id(app))
    assert "/v1/fdata" in refusal.problem(422, "bad_trace")["detail"]


def test_a_comment_in_a_call_tree_is_no_directive(shared_daemon):
    tree = "# cpus: 0 1 2 3\n# NOTE: E is the entry\n0x10 (app)\n"
    assert shared_daemon.post("/v1/traces", tree).ok().json["kind"] == "calltree"


def test_a_huge_name_does_not_break_the_warning_headers(post):
    reply = post(f"# FDATA: S #{'x' * 1000000}# 1\n", on_missing="continue").ok()
    assert "symbol xxx" in reply.warnings[0]


def test_what_is_missing_fails_unless_told_to_continue(post, shared_daemon):
    source = "# FDATA: 1 main #absent# 1\n# FDATA: 1 main #call# 2\n# FDATA: 1 main 4 3\n"
    shared_daemon.post("/v1/fdata", source).problem(422, "unbound_module")
    post(source, build_id="ab" * 20).problem(404, "missing")
    reply = post(source, on_missing="continue")
    assert (reply.text, reply.headers["Tracesym-Unresolved"]) == ("1 main 10 2\n1 main 4 3\n", "1")
    assert "line 1 is left out: symbol absent" in reply.warnings[0]
    reply = post(source, on_missing="continue", build_id="ab" * 20)
    assert (reply.text, reply.headers["Tracesym-Reasons"]) == ("1 main 4 3\n", "module_missing=2")


def test_addresses_of_a_32_bit_binary_have_8_digits(shared_client, tmp_path):
    binary = link(tmp_path, "--32", emulation="elf_i386")
    result = shared_client.run("fdata", "-e", binary, "-", input="# FDATA: B #loop# 0 1 0\n")
    assert (result.stdout, result.stderr) == ("B 0001001a 0 1 0\n", "")


def test_plt_stubs_are_where_nm_finds_them(link_fdata, tmp_path):
    binary = compile_program(tmp_path / "hello", 'int puts(); int main() { puts("hi"); }')
    (address,) = [line.split()[0] for line in run("nm", "--synthetic", binary).splitlines()
                  if line.endswith(" puts@plt")]
    link_fdata("# FDATA: S #puts@plt# 1\n", "--synthetic", binary=binary)
    assert (tmp_path / "out").read_text() == f"S {address} 1\n"


def test_the_command_takes_a_stored_binary_and_wants_exactly_one(client, app):
    client.run("upload", app)
    source = "# P: 1 main #twin# 1\n"
    result = client.run("fdata", "--build-id", build_id(app), "--prefix=P", "--no-lbr",
                        "--no-redefine", "-", input=source)
    assert result.stdout == "no_lbr\n1 main 24 1\n" and "twin is defined" in result.stderr
    assert "name one binary" in client.run("fdata", "-", input=source, status=2).stderr


def test_the_drop_in_takes_the_original_arguments(link_fdata, tmp_path):
    result = link_fdata("# S: 1 main #loop# 10\n", "--nmtool", "/no/such/nm", "S", "--no-lbr")
    assert (result.stdout, result.stderr) == ("", "")
    assert (tmp_path / "out").read_text() == "no_lbr\n1 main 1a 10\n"
    link_fdata("nop\n")
    assert (tmp_path / "out").read_text() == ""
    link_fdata("", "PREFIX", "surplus", status=2)


@pytest.mark.parametrize("record, binary, words", [
    ("1 main #absent# 1", None, "in.s: line 2: symbol absent is not defined"),
    ("what is this", None, "ERROR: unexpected input:\n# FDATA: what is this\n"),
    ("1 main 0 1", "no-such-file", "no-such-file"),
    ("1 main 0 1", "in.s", "in.s is not"),
])
def test_a_failed_drop_in_leaves_the_output_as_it_was(link_fdata, tmp_path, app, record, binary,
                                                      words):
    (tmp_path / "out").write_text("before\n")
    result = link_fdata(f"# FDATA: 1 main 0 1\n# FDATA: {record}\n", binary=binary or app, status=1)
    assert words in result.stderr and "Traceback" not in result.stderr
    assert (tmp_path / "out").read_text() == "before\n"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.s", "out"]
