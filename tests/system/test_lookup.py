"""POST /v1/lookup: the kinds of address, the shapes of the reply, and bad requests."""

import re

import pytest

from harness.tiny import ask, build_tiny, place
from harness.toolchain import build_id, compile_program, run, symbol_addresses


@pytest.fixture(scope="module")
def tiny(tmp_path_factory, shared_daemon):
    """Linked by lld, under which file offsets are not addresses."""
    built = build_tiny(tmp_path_factory.mktemp("lookup") / "app", "-fuse-ld=lld",
                       "-B/usr/lib/llvm-19/bin")
    shared_daemon.upload(built.full)
    return built


def code_segment(binary):
    row = re.search(r"LOAD +(\w+) (\w+) .* R E", run("readelf", "-lW", binary))
    return int(row[1], 16), int(row[2], 16)


def test_frames_symbols_and_names(shared_daemon, tmp_path):
    program = compile_program(tmp_path / "app", """
        inline __attribute__((always_inline)) void inner(int) { asm(".globl mark; mark: nop"); }
        int main() { inner(1); }
    """, compiler="g++")
    addresses = symbol_addresses(program)
    run("objcopy", "--strip-symbol=mark", program)
    shared_daemon.upload(program)
    (result,) = shared_daemon.lookup(build_id(program), [addresses["mark"]])["results"]
    assert result["symbol"] == {"name": "main",
                                "offset": hex(addresses["mark"] - addresses["main"])}
    inner, outer = result["frames"]
    assert (inner["function"], inner["linkage_name"]) == ("inner(int)", "_Z5inneri")
    assert (inner["file"], inner["line"]) == (str(tmp_path / "app.cc"), 1)
    assert (outer["function"], outer["line"], "linkage_name" in outer) == ("main", 2, False)


@pytest.mark.parametrize("flags, options", [
    ("", {}), ("-a -p", {"print_address": True, "pretty": True}), ("-s", {"basenames": True}),
    ("--output-style=GNU -a", {"style": "gnu", "print_address": True}),
    ("--functions=none", {"functions": False}), ("--no-inlines", {"inlines": False}),
])
def test_text_is_llvm_symbolizers(shared_daemon, tiny, flags, options):
    addresses = "".join(f"{tiny.addresses[name] + 1:#x}\n" for name in ("main", "work")) + "0x0\n"
    reply = shared_daemon.post("/v1/lookup", addresses, build_id=tiny.build_id, format="text",
                               **options).ok()
    assert reply.text == run("llvm-symbolizer-19", "-e", tiny.full, *flags.split(), input=addresses)
    assert reply.headers["Tracesym-Unresolved"] == "1"
    assert reply.headers["Tracesym-Reasons"] == "outside_code=1"


def test_run_time_addresses_and_file_offsets(shared_daemon, tiny):
    offset, address = code_segment(tiny.full)
    assert offset != address
    position = tiny.local - address + offset
    page, start = offset & ~0xFFF, 0x7F00_0000_0000
    mapping = {"start": hex(start), "offset": hex(page)}
    for given, module in [(tiny.local + start, {"load_bias": hex(start)}),
                          (tiny.local - 0x10, {"load_bias": "-0x10"}),
                          (position, {"address_kind": "file_offset"}),
                          (start + position - page, {"mapping": mapping})]:
        assert ask(shared_daemon, tiny.build_id, given, **module) == ("helper", 1)
    assert ask(shared_daemon, tiny.build_id, start - 1, mapping=mapping) == "outside_segments"
    assert ask(shared_daemon, tiny.build_id, 1 << 40,
               address_kind="file_offset") == "outside_segments"


def test_a_debug_file_alone_does_not_guess_at_file_offsets(daemon, tiny):
    daemon.upload(tiny.debug())
    assert ask(daemon, tiny.build_id, tiny.local, address_kind="file_offset") == "no_program"


@pytest.mark.parametrize("adjust, names", [
    ("none", ["main", "main"]), ("all", ["work", "work"]), ("all_but_first", ["main", "work"])])
def test_return_addresses(shared_daemon, tiny, adjust, names):
    module = shared_daemon.lookup(tiny.build_id, [tiny.addresses["main"]] * 2, adjust=adjust)
    assert [place(result)[0] for result in module["results"]] == names


def test_a_data_address_has_its_symbol_and_no_frames(shared_daemon, tiny):
    (result,) = shared_daemon.lookup(tiny.build_id, [tiny.addresses["table"] + 4])["results"]
    assert result["symbol"] == {"name": "table", "offset": "0x4"}
    assert place(result) == "outside_code"


def test_a_missing_module_does_not_fail_its_neighbours(shared_daemon, tiny):
    modules = [{"build_id": name, "addresses": addresses} for name, addresses in [
        ("00ff", ["0x1"]), ("", ["0x1"]),
        (tiny.build_id, []), (tiny.build_id, [f"0X{tiny.local:X}"])]]
    replied = shared_daemon.post("/v1/lookup", json={"modules": modules}).ok().json["modules"]
    assert [(module["status"], list(map(place, module["results"]))) for module in replied] == [
        ("missing", ["module_missing"]), ("invalid", ["module_invalid"]),
        ("ok", []), ("ok", [("helper", 1)])]
    shared_daemon.post("/v1/lookup", "0x1", build_id="00ff", format="text").problem(404, "missing")


def test_a_long_reply_is_streamed_whole(shared_daemon, tiny):
    addresses = [hex(tiny.local), hex(tiny.addresses["main"])] * 20000
    reply = shared_daemon.post("/v1/lookup", validate=False, json={
        "modules": [{"build_id": tiny.build_id, "addresses": addresses}]})
    assert reply.headers["Transfer-Encoding"] == "chunked"
    places = list(map(place, reply.json["modules"][0]["results"]))
    assert places == [("helper", 1), ("main", 3)] * 20000


@pytest.mark.parametrize("body, code, words, line", [
    ('', "bad_json", "not valid JSON", 1),
    ('[]', "bad_json", "object", None),
    ('{}', "bad_json", '"modules"', None),
    ('{"modules": [{"addresses": [\n"0x1",\n"0x2"],\n oops}]}', "bad_json", "oops", 4),
    ('{"modules": [{"id": "ab", "addresses": ["0x1",\n"main"]}]}', "bad_json", "main", 2),
    ('{"modules": [{"id": "ab", "addresses": [4409]}]}', "bad_json", "hex string", 1),
    ('{"modules": [{"id": "ab", "addresses": ["0x10000000000000000"]}]}', "bad_json", "0x1", 1),
    ('{"modules": [{"id": "ab", "addresses": ["0x1"', "bad_json", "must follow", 1),
    ('{"modules": [{"id": "ab"}]}', "bad_json", "modules[0]", None),
    ('{"addresses": ["0x1"], "modules": [{"id": "ab", "addresses": []}]}', "bad_json", "", None),
    ('{"modules": [{"addresses": []}]}', "bad_option", "build_id", None),
    ('{"modules": [{"id": "ab", "bias": "0x1", "addresses": []}]}', "bad_option", "bias", None),
    ('{"modules": [{"id": "ab", "load_bias": 4096, "addresses": []}]}', "bad_option", "0x", None),
    ('{"modules": [{"id": "ab", "mapping": {"start": "0x1"}, "addresses": []}]}', "bad_option",
     "offset", None),
    ('{"modules": [], "colour": true}', "bad_option", "colour", None),
])
def test_bad_requests(shared_daemon, body, code, words, line):
    reply = shared_daemon.post("/v1/lookup", body, headers={"Content-Type": "application/json"})
    problem = reply.problem(400, code)
    assert words in problem["detail"]
    assert problem.get("line") == line


def test_too_many_addresses_are_refused(shared_daemon):
    shared_daemon.post("/v1/lookup", "1\n" * 4_000_001, build_id="ab").problem(413, "too_large")
