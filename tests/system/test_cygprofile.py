"""POST /v1/symbolize on cygprofile logs and Chromium's dumps."""

import random
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness.logs import CALLS, FIRST_LINE, TITLE, Mapping, build_logger
from harness.programs import BUILD
from harness.toolchain import build_id, compile_program, run, symbol_addresses

LAYOUTS = ["-fuse-ld=bfd", "-fuse-ld=bfd -Wl,-z,noseparate-code", "-fuse-ld=bfd -no-pie",
           "-fuse-ld=gold", "-fuse-ld=lld", "-fuse-ld=lld -Wl,-z,separate-code",
           "-fuse-ld=lld -no-pie", "-fuse-ld=lld -Wl,-z,max-page-size=65536", "-fuse-ld=mold"]


@dataclass
class App:
    path: Path
    log: str
    mapping: Mapping
    at: dict


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    path = build_logger(tmp_path_factory.mktemp("logs") / "app", "-fuse-ld=lld")
    return App(path, run(path), Mapping.of(path), symbol_addresses(path))


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("logs") / "libprice.so",
                           "void price(void) {}", "-shared")


@pytest.fixture
def symbolize(shared_daemon, app):
    def post(log, *binaries, **options):
        trace = ("app.log", log.encode() if isinstance(log, str) else log)
        parts = [("trace", trace), *(("binary", path) for path in binaries or [app.path])]
        return shared_daemon.post("/v1/symbolize", parts=parts,
                                  **{"format": "text", "lines": False} | options)
    return post


def names(reply):
    return [line.split("\t")[-1] for line in reply.ok().text.splitlines()]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_names_and_lines_are_right_under_every_layout(layout, tmp_path, shared_client):
    program = build_logger(tmp_path / "app", *layout.split())
    log = tmp_path / "app.log"
    log.write_text(run(program))
    result = shared_client.run("symbolize", log)
    assert result.stderr == "" and result.stdout == "".join(
        f"17 {n:06}\t35:36\t{name} (/src/app.c:{FIRST_LINE + n}:0)\n"
        for n, name in enumerate(CALLS))
    script = shared_client.run(log, program, program=BUILD / "compat/symbolize.py")
    assert script.stdout == "".join(f"17 {n}\t35:36\t{name}\n" for n, name in enumerate(CALLS))


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld", "mold"])
def test_a_debug_file_alone_serves_a_whole_mapping(linker, daemon, tmp_path):
    program = build_logger(tmp_path / "app", f"-fuse-ld={linker}")
    run("objcopy", "--only-keep-debug", program, tmp_path / "app.debug")
    binary = daemon.upload(tmp_path / "app.debug")["build_id"]
    log = run(program)
    assert names(daemon.post("/v1/symbolize", log, build_id=binary, format="text",
                             lines=False)) == CALLS
    widened = log.replace("-", "-1", 1)
    calls = daemon.post("/v1/symbolize", widened, build_id=binary).ok().json["calls"]
    assert {call["reason"] for call in calls} == {"no_program"}


def test_json_has_thread_time_and_link_time_address(symbolize, app):
    reply = symbolize(app.log, format="json").ok().json
    assert reply["kind"] == "cygprofile"
    assert reply["calls"][2] == {
        "depth": 1, "thread": "35:36", "time": "17000002", "module": str(app.path),
        "address": hex(app.at["step_1"]), "frames": [{"function": "step_1"}]}


def test_folded_counts_calls_and_patterns_drop_them(symbolize, app):
    log = app.mapping.log(app.at[name] for name in ["main", "step_0", "step_1", "step_0"])
    assert symbolize(log, format="folded", exclude_symbol="main").text == "step_0 2\nstep_1 1\n"


VARIANTS = {
    "crlf": lambda log: log.replace("\n", "\r\n"),
    "cr": lambda log: log.replace("\n", "\r"),
    "bom": lambda log: "\ufeff" + log,
    "utf-16": lambda log: log.encode("utf-16"),
    "tabs": lambda log: log.replace(" ", "\t"),
    "blank lines": lambda log: "\n" + log.replace("\n", "\n\n"),
    "no last newline": lambda log: log.rstrip(),
    "no title": lambda log: log.replace("secs usecs pid:threadid func\nSTART\n", ""),
    "title above": lambda log: "start-up of build seven\n" + log,
    "title again": lambda log: log.replace("17 000005", TITLE + "17 000005"),
    "end in the middle": lambda log: log.replace("17 000005", "END\n17 000005"),
    "bare hex": lambda log: log.replace(" 0x", " "),
    "upper-case hex": lambda log: log.upper().replace("R-XP", "r-xp").replace("SECS", "secs"),
    "other mappings": lambda log: "1000-2000 r--p 00000000 fe:00 1 /bin/x\n"
                                  "2000-3000 r-xp 00000000 00:00 0 [vdso]\n" + log,
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_ordinary_variants_lose_nothing(variant, symbolize, app):
    reply = symbolize(VARIANTS[variant](app.log), on_missing="fail")
    assert names(reply) == CALLS and reply.warnings == []


def test_a_mapping_holds_until_another_overlaps_it(symbolize, app, library):
    other = Mapping.of(library)
    assert other.start == app.mapping.start, "the two must overlap"
    price = other.calls([symbol_addresses(library)["price"]])
    main = app.mapping.calls([app.at["main"]])
    log = app.mapping.line + TITLE + main + other.line + price + app.mapping.line + main
    assert names(symbolize(log, app.path, library)) == ["main", "price", "main"]


def test_mappings_agree_with_a_plain_list(shared_daemon):
    chance = random.Random(4)
    live, log, expected = [], "1-2 r-xp 0 0:0 0 first\n17 0 1:1 0x1\n", []
    for number in range(300):
        start = chance.randrange(16, 400)
        new = range(start, start + chance.randrange(1, 30))
        live = [(old, name) for old, name in live if old.stop <= start or old.start >= new.stop]
        live.append((new, f"lib {number}"))
        address = chance.randrange(16, 430)
        log += f"{start:x}-{new.stop:x} r-xp 1000 0:0 0 lib {number}\n17 0 1:1 {address:x}\n"
        expected += [(name, hex(0x1000 + address - span.start)) for span, name in live
                     if address in span] or [("first", hex(address))]
    calls = shared_daemon.post("/v1/symbolize", log).ok().json["calls"]
    assert [(call["module"], call["address"]) for call in calls[1:]] == expected


def test_modules_are_the_mappings_with_calls(shared_daemon, app, library):
    other = Mapping.of(library, 0x1000_0000, "/opt/my lib.so (deleted)")
    log = (app.mapping.line + TITLE + other.line + other.calls([0x1100])
           + f"# build-id {build_id(library)} (/opt/my lib.so)\n")
    modules = shared_daemon.post("/v1/traces", log).ok().json["modules"]
    assert modules == [{"name": "/opt/my lib.so", "build_id": build_id(library)}]


def test_an_address_outside_every_mapping_is_unknown(symbolize, app):
    reply = symbolize(app.log + f"18 0 35:36 {app.at['main']:#x}\n", format="json").ok().json
    assert reply["calls"][-1]["reason"] == "outside_segments"
    assert reply["calls"][-1]["address"] == hex(app.at["main"])
    assert "line 17: the address is in none of the mappings" in reply["warnings"][0]


def test_a_line_cut_by_a_crash_is_skipped_with_a_warning(symbolize, app):
    reply = symbolize(app.log + "18 0000")
    assert names(reply) == CALLS and "line 17: skipped" in reply.warnings[0]


@pytest.mark.parametrize("log, line, words", [
    ("17 0 1:1 0x10\n", 1, "r-xp"),
    ("0-10 r--p 0 0:0 0 app\n17 0 1:1 0x1\n", 2, "r-xp"),
    ("20-10 r-xp 0 0:0 0 app\nSTART\n", 1, "does not end after its start"),
    ("0-10 r-xp 0 0:0 0 app\n17 0 1:1 0xg\n", 2, "is not a call"),
    ("0-10 r-xp 0 0:0 0 app\n17 0 1:1 0x1\nthese are four words\n", 3, "is not a call"),
    (f"0-10 r-xp 0 0:0 0 app\n{2**63} 0 1:1 0x1\n", 2, "is not a call"),
    ("0-10 r-xp 0 0:0 0 app\n# build-id xyz (app)\nSTART\n", 2, "build-id HEX"),
    ("12\n13\n0x14\n", 3, "one decimal number"),
])
def test_a_bad_line_is_named(log, line, words, shared_daemon):
    problem = shared_daemon.post("/v1/traces", log).problem(422, "bad_trace")
    assert problem["line"] == line and words in problem["detail"]


def test_the_number_of_mappings_is_limited(shared_daemon):
    log = "".join(f"{n:x}-{n + 1:x} r-xp 0 0:0 0 app\n" for n in range(10_001)) + "START\n"
    assert shared_daemon.post("/v1/traces", log).problem(413, "too_large")["line"] == 10_001


GROWN = 'void added(void) { asm(".skip 200, 0x90"); }'


@pytest.mark.parametrize("traced, given, prologue", [
    ([], [], GROWN),
    (["-O2"], ["-O2"], GROWN),
    ([], ["-no-pie"], GROWN),
    (["-fuse-ld=gold"], ["-fuse-ld=bfd"], ""),
], ids=["shifted", "aligned", "fixed", "relinked"])
def test_another_build_is_refused(traced, given, prologue, symbolize, tmp_path):
    log = run(build_logger(tmp_path / "old/app", *traced))
    rebuilt = build_logger(tmp_path / "new/app", *given, prologue=prologue)
    assert "not the build" in symbolize(log, rebuilt).problem(422, "mismatch")["detail"]


def test_another_build_id_is_refused(symbolize, app):
    problem = symbolize(f"{app.log}# build-id abcd1234 ({app.path})\n").problem(422, "mismatch")
    assert "abcd1234" in problem["detail"]


@pytest.mark.parametrize("depth", [1, 9, 16])
def test_addresses_equally_far_into_their_functions_get_their_names(depth, symbolize, app):
    reply = symbolize(app.mapping.log(app.at[name] + depth for name in CALLS))
    assert names(reply) == CALLS


def test_a_shift_that_passes_only_the_short_functions_is_refused(symbolize, app):
    depth = app.at["step_4"] - app.at["step_3"] + 3
    log = app.mapping.log(app.at[name] + depth for name in CALLS)
    assert "miss the start" in symbolize(log).problem(422, "mismatch")["detail"]


def test_a_rebuild_that_moved_half_of_the_functions_is_refused(symbolize, tmp_path):
    source = "".join(f'void f{n}(void) {{ asm(".skip 50"); }}' for n in range(100))
    many = compile_program(tmp_path / "many.so", source, "-shared")
    at = symbol_addresses(many)
    log = Mapping.of(many).log(at[f"f{n}"] + (n // 2 if n >= 50 else 0) for n in range(100))
    assert "50 of the trace's 100" in symbolize(log, many).problem(422, "mismatch")["detail"]


def test_entries_mixed_with_a_common_depth_are_doubted(symbolize, app):
    reply = symbolize(app.mapping.log(app.at[name] + n % 2 * 4 for n, name in enumerate(CALLS)))
    assert names(reply) == CALLS and "unverified" in reply.warnings[0]


def test_scattered_addresses_are_doubted_unless_a_build_id_vouches(symbolize, app):
    log = app.mapping.log(app.at[name] + 2 + 3 * n for n, name in enumerate(CALLS))
    doubted = symbolize(log)
    assert names(doubted) == CALLS and "unverified" in doubted.warnings[0]
    assert symbolize(f"{log}# build-id {build_id(app.path)} ({app.path})\n").ok().warnings == []


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """It dumps the return addresses of its hook, as Chromium does."""
    return compile_program(tmp_path_factory.mktemp("dumps") / "browser", r"""
        #include <stdio.h>
        #define PLAIN __attribute__((no_instrument_function))
        PLAIN void linker_script_start_of_text(void) {}
        PLAIN void __cyg_profile_func_exit(void *function, void *caller) {}
        PLAIN void __cyg_profile_func_enter(void *function, void *caller)
        {
            printf("%td\n", (char *)__builtin_return_address(0)
                            - (char *)linker_script_start_of_text);
        }
        void paint(void) {}
        void parse(void) { paint(); }
        int main(void) { parse(); }
    """, "-finstrument-functions")


@pytest.mark.parametrize("before, newline", [("", "\n"), ("\ufeff", "\r\n"), ("offsets\n", "\n\n")])
def test_a_chromium_dump_counts_from_the_start_of_text(before, newline, browser, shared_client):
    dump = before + run(browser).replace("\n", newline)
    result = shared_client.run("symbolize", "--no-lines", "-e", browser, "-", input=dump)
    assert result.stdout == "main\nparse\npaint\n"


def test_a_chromium_dump_has_lines(symbolize, browser):
    reply = symbolize(run(browser), browser, format="json", lines=True).ok().json
    assert reply["kind"] == "chromium"
    assert [call["frames"][0]["line"] for call in reply["calls"]] == [12, 11, 10]


def test_a_chromium_dump_needs_its_symbol(symbolize):
    assert "linker_script_start_of_text" in symbolize("16\n").problem(422, "mismatch")["detail"]


def test_a_chromium_dump_of_a_larger_binary_is_refused(symbolize, browser):
    dump = run(browser) + "".join(f"{offset}\n" for offset in (10**6, 10**7, 10**8, 2**64 - 1))
    assert "4 of the trace's 7" in symbolize(dump, browser).problem(422, "mismatch")["detail"]
