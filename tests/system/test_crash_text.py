"""Any text is a log: what it is taken for, what holds for all of it, and the manual's recipes."""

import gzip
import os
import random
import re

import pytest

from harness.crashes import BASE, Crasher, stderr_of, without_columns
from harness.programs import SOURCE
from harness.toolchain import build_id, compile_program, run, symbol_addresses

MAPPING = "7f00-7f10 r-xp 00000000 08:01 1 /a\n"
SCRAPS = [b"#", b"#1 ", b"0x", b"0x1f", b"[0x", b"]", b"(", b")", b"+0x10)", b"{{{", b"}}}", b":",
          b"{{{bt:0:", b"<null>", b" in ", b" pc ", b"/", b" ", b"\t", b"word", b"\0", b"\xff",
          b"\xc3\xa9", b"\33[0m", b"SUMMARY: ", b"Sanitizer: ", b" (BuildId: ", b"%s", b"\\"]
LINE_ENDS = [b"\n", b"\n", b"\r\n", b"\r\r\n"]


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return Crasher.build(tmp_path_factory.mktemp("crasher") / "app", 6)


@pytest.mark.parametrize("text", [
    "123 started\n", "100 passed\n200 failed\n", "add one\n", "Running\n42\nmore text\nand more\n",
    "0x7ffd1234\nhello you\nbye\n", "404 (Not Found)\nretrying now\nok\n",
    "1a2b3c4 Fix\nsome text\nmore\n", f"Memory map:\n{MAPPING}Aborted\n", "\n", " \n\t\n\n",
    "\u4f60\u597d\n", MAPPING, MAPPING.replace("r-xp", "rw-p"), f"{MAPPING}2 left\n",
    "It began\nthen\n# thread 7\nended\n", "It began\nthen\n17 5 10:15 face\n",
    "It began\nwith a header: and\nrecords: 3\n", "Two\nwords\n0x10 (a)\n0x20 (b)\n",
    pytest.param(300 * MAPPING + "That is all now\n", id="long-map")])
def test_text_that_only_begins_like_a_trace_is_kept(shared_client, shared_daemon, text):
    assert shared_client.run("symbolize", input=text).stdout == text
    assert shared_daemon.post("/v1/symbolize", text.encode(), format="text").ok().text == text


def test_frames_after_a_long_memory_map(shared_client, app):
    result = shared_client.run("symbolize", input=300 * MAPPING + app.sanitizer())
    assert without_columns(result.stdout) == 300 * MAPPING + app.named()


def test_calls_after_a_memory_map_of_any_length(shared_daemon):
    filled = 8192 // len(MAPPING)
    for count in [*range(filled - 2, filled + 3), 5 * filled]:
        log = count * MAPPING + "17 5 36 0x7f04\n"
        assert shared_daemon.post("/v1/traces", log.encode()).ok().json["kind"] == "cygprofile"


@pytest.mark.parametrize("tree", ["1189 app\n  1139 app\n", "1189 lib/app\n",
                                  "118a app\n1139 app\n", "# note\n" * 3000 + "0x1189 (app)\n"],
                         ids=["nested", "path", "hex", "comments"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_call_tree_with_few_marks_is_one(shared_daemon, tree, encoding):
    assert shared_daemon.post("/v1/traces", tree.encode(encoding)).ok().json["kind"] == "calltree"


@pytest.mark.parametrize("sanitizer", ["undefined", "thread"])
def test_markup_without_a_title_is_adjusted_once(shared_client, app, tmp_path, sanitizer):
    program = compile_program(
        tmp_path / "printer", "void __sanitizer_print_stack_trace(void);\n"
        "int main(void) { __sanitizer_print_stack_trace(); return 0; }\n",
        f"-fsanitize={sanitizer}", compiler="clang-19")
    raw, markup = (stderr_of(program, UBSAN_OPTIONS=option, TSAN_OPTIONS=option)
                   for option in ("symbolize=0", "enable_symbolizer_markup=1"))
    other = app.markup_context() + "{{{bt:0:%#x}}}\n" % (BASE + app.returned)
    named = shared_client.run("symbolize", input=markup + other).stdout
    offset = r"#\d+ .*printer\+(0x\w+)\)"
    assert re.findall(offset, named) == re.findall(offset, raw) != []
    assert named.endswith(f"app+{app.returned - 1:#x})\n")


@pytest.mark.parametrize("runtime, digits, is_call, warns", [
    ("libclang_rt.asan-aarch64-android.so", 12, True, False),
    ("libclang_rt.tsan.so", 12, False, False), ("libclang_rt.asan.so", 14, False, False),
    ("program", 12, False, True), ("program", 14, False, False)])
def test_markup_without_a_title_or_its_first_binary(shared_client, tmp_path, runtime, digits,
                                                    is_call, warns):
    library = compile_program(
        tmp_path / "libarm.so", 'void outer(void) { __asm__("nop");\n'
        '__asm__("bl outer");\n__asm__("nop"); }\n', "--target=aarch64-linux-gnu",
        "-fuse-ld=lld", "-shared", "-nostdlib", compiler="clang-19")
    address = symbol_addresses(library)["outer"] + (4 if is_call else 8)
    log = ("{{{module:0:/gone/%s:elf:abcd}}}\n{{{mmap:0x1000:0x1000:load:0:rx:0}}}\n" % runtime
           + "{{{module:1:%s:elf:%s}}}\n" % (library, build_id(library))
           + "{{{mmap:%#x:0x90000:load:1:rx:0}}}\n" % BASE
           + "{{{bt:0:0x%0*x}}}\n{{{bt:1:0x%0*x}}}\n" % (digits, 0x1100, digits, BASE + address))
    result = shared_client.run("symbolize", input=log)
    assert f"outer {tmp_path}/libarm.c:2:" in result.stdout
    assert ("one instruction early" in result.stderr) == warns


def noise(chance):
    return b"".join(chance.choices(SCRAPS, k=chance.randrange(12))) + chance.choice(LINE_ENDS)


def random_log(chance, app):
    """Lines of every style, whole and damaged, amid scraps of frames."""
    pc = BASE + app.returned
    frames = [*(app.sanitizer(number) for number in range(3)), app.markup_context(),
              f"    #1 <null> <null> (app+{app.returned - 1:#x}) (BuildId: {app.build_id})",
              f"  #01 pc {app.returned - 1:016x}  /app (BuildId: {app.build_id})",
              f"{app.path}(+{app.returned:#x}) [{pc:#x}]", "    #2 0x20 in done a.c:1",
              "{{{bt:1:%#x}}}" % pc, "at {{{pc:%#x:ra}}}" % pc, "{{{reset}}}",
              "==1==ERROR: AddressSanitizer: SEGV", "WARNING: ThreadSanitizer: data race"]
    lines = []
    for _ in range(400):
        frame = chance.choice(frames).rstrip("\n").encode()
        if chance.random() < 0.1:
            frame = frame[:chance.randrange(len(frame))]
        lines += [chance.choice([b"", b"", b"web-1  | ", b"#7 0.53 "]) + frame
                  + chance.choice(LINE_ENDS), *(noise(chance) for _ in range(chance.randrange(3)))]
    return b"".join(lines)


@pytest.mark.parametrize("seed", range(3))
def test_properties_of_any_log(shared_daemon, app, seed):
    def symbolize(log, route="/v1/symbolize", **options):
        return shared_daemon.post(route, log, format="text", **options).ok().body

    chance = random.Random(seed)
    shared_daemon.upload(app.path)
    binding = f"{app.path}={app.build_id}"
    text = b"".join(noise(chance) for _ in range(2000)) + chance.randbytes(5000)
    assert symbolize(text, kind="crashlog") == text

    log = f"{app.path}(+0x1) [0x1]\n".encode() + random_log(chance, app)
    named = symbolize(log, module=binding)
    assert named.count(b"outer") > 100
    assert symbolize(named, module=binding) == named

    lines, pieces, context = re.findall(b".*\n", log), [], b""
    cuts = sorted(chance.sample(range(len(lines)), 20))
    for start, end in zip([0, *cuts], [*cuts, None]):
        piece = context + b"\n" + b"".join(lines[start:end])
        modules = shared_daemon.post("/v1/symbolize/survey", piece).ok().json["modules"]
        is_needed = any(module["name"] == str(app.path) for module in modules)
        reply = symbolize(piece, "/v1/symbolize/piece", module=[binding] * is_needed)
        rewritten, _, context = reply.rpartition(b"\n")
        pieces.append(rewritten)
    assert b"".join(pieces) == named


@pytest.fixture(scope="module")
def rival(tmp_path_factory):
    return Crasher.build(tmp_path_factory.mktemp("rival") / "app", 23, "rival_")


# A and B are two builds at one address, F is a fork of A, and C is B's build somewhere else. Each
# writes its title (t), reset (r), module (m), mapping (x) and numbered frames. A frame in small
# letters is one whose doubt only a later line shows, which a pipe cannot wait for.
@pytest.mark.parametrize("script, owners", [
    ("At Ar Am Ax A0 A1 Bt Br Bm Bx B0 B1 B0 B1", "AABBBB"),
    ("Ar Am Ax A0 Br Bm Bx A1 B0 A2 B1", "A????"),
    ("Ar Am Ax A0 A1 Br Bm Bx B0 A2 B1 Ar Am Ax A0 A1", "AAb??AA"),
    ("Ar Am Ax Br Bm Bx A0 B0 A1 B1", "bbb?"),
    ("Ar Am Ax A0 Cr Cm Cx C0 Br Bm Bx A1 C1", "AB?B"),
    ("Ar Am Ax A0 Fr Fm Fx A1 F0 A2 F1", "AAAAA"),
    ("Ar Am Ax A0 Cr Cm Cx A1 C0 A2 C1", "AABAB"),
    ("Ar Br Am Ax Bm Bx A0 B0", "??"),
    ("Ar Cr Am Ax Cm Cx A0 C0", "AB"),
    ("Ar Fr Am Fm Ax Fx A0 F0", "AA"),
    ("Ar Am Cr Cm Ax Cx A0 C0", "??"),
    ("At Bt Ar Am Ax Br Bm Bx A0 B0", "??"),
    (20 * "Br Bm Bx B0 " + "Ar Am Ax A0 A1 Br Bm Bx A2", 20 * "B" + "AA?"),
], ids=lambda value: value[-40:].replace(" ", ""))
def test_interleaved_markup(shared_daemon, app, rival, script, owners):
    def symbolize(log, route="/v1/symbolize", format="text"):
        return shared_daemon.post(route, log.encode(), format=format).ok()

    def element(step):
        program = app if step[0] in "AF" else rival
        base = BASE + (step[0] == "C") * 0x100000
        return {"t": "==1==ERROR: AddressSanitizer: SEGV", "r": "{{{reset}}}",
                "m": "{{{module:0:/app:elf:%s}}}" % program.build_id,
                "x": "{{{mmap:%#x:0x9000:load:0:rx:0}}}" % base,
                }.get(step[1], "{{{bt:%s:%#x:ra}}}" % (step[1], base + program.returned)) + "\n"

    shared_daemon.upload(app.path)
    shared_daemon.upload(rival.path)
    lines = [element(step) for step in script.split()]
    reply = symbolize("".join(lines), format="json").json
    outcomes = {"inner": "A", "rival_inner": "B", "ambiguous_process": "?"}
    assert "".join(outcomes[entry.get("reason") or entry["frames"][0]["function"]]
                   for stack in reply["stacks"]
                   for entry in stack["entries"]) == owners.replace("b", "?")
    assert symbolize(reply["text"]).body.decode() == reply["text"]

    piped, context = "", ""
    for line in lines:
        piece = symbolize(f"{context}\n{line}", "/v1/symbolize/piece").body.decode()
        text, _, context = piece.rpartition("\n")
        piped += text
    assert piped.count("{{{bt:") == owners.count("?")
    assert "b" in owners or piped == reply["text"]


def test_a_second_run_takes_named_frames_for_no_other_process(shared_daemon, app, rival):
    shared_daemon.upload(app.path)
    frames = ["{{{bt:%d:%#x}}}\n" % (number, BASE + app.returned) for number in range(2)]
    log = rival.markup_context() + frames[0] + app.markup_context() + frames[0]
    first = shared_daemon.post("/v1/symbolize", log.encode(), format="text").ok().body
    second = shared_daemon.post("/v1/symbolize", first + frames[1].encode(), format="text").ok()
    assert b" inner " in second.body.removeprefix(first)


def test_the_manuals_recipes(start_daemon, make_client, installed, tmp_path):
    daemon = start_daemon("--listen", "127.0.0.1:0", "--anonymous")
    client = make_client(daemon.tcp.address, installed / "bin")
    program = compile_program(tmp_path / "build/app", "int main(void) { return *(int *)8; }\n",
                              "-fsanitize=address", compiler="clang-19")
    report = stderr_of(program, ASAN_OPTIONS="symbolize=0")
    library = tmp_path / "out/libgame.so"
    library.parent.mkdir()
    run("clang-19", "-g", "-O1", "-shared", "-fPIC", f"{program}.c", "-o", library)
    offset = symbol_addresses(library)["main"]
    files = {"app": f"#!/bin/sh\nUBSAN_OPTIONS= exec setarch -R {program}\n",
             "crash.log": report,
             "journalctl": "#!/bin/sh\nsed 's/^/Jan 01 00:00:00 host app[7]: /' crash.log\n",
             "many-crashes.log": 3 * report,
             "tombstone_03": f"  #00 pc {offset:016x}  /data/app/lib/libgame.so\n"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    (tmp_path / "ci.log.gz").write_bytes(gzip.compress(report.encode()))
    env = {"PATH": f"{installed}/bin:{tmp_path}:{os.environ['PATH']}", "S": daemon.tcp.address}

    def shell(line):
        return client.run("-ec", line, program="sh", cwd=tmp_path, env=env).stdout

    manual = (SOURCE / "docs/crash-logs.md").read_text()
    (*named, folded), (upload, *remote) = (
        recipe.splitlines() for recipe in re.findall(r"```sh\n(.*?)```", manual, re.DOTALL))
    frame = f" in main {program}.c:1:"
    shell(upload)
    stored = program.rename(tmp_path / "elsewhere")
    assert [frame in shell(line) for line in remote] == [True, True]
    stored.rename(program)
    assert [frame in shell(line) for line in named] == [True, True, True]
    assert shell(folded).endswith(";main 3\n")
