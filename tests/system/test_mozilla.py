"""POST /symbolicate/v5."""

import json
import re
import uuid

import pytest

from harness.toolchain import build_id, compile_program, function_ranges, run, symbol_addresses

SOURCE = """
    static volatile int total;
    inline __attribute__((always_inline)) void inner(int n) { total += n; }
    inline __attribute__((always_inline)) void middle(int n) { inner(n); total++; }
    int main(int n, char **) { middle(n); return total; }
"""


def debug_id(hex_id):
    return uuid.UUID(bytes_le=bytes.fromhex(hex_id).ljust(16, b"\0")[:16]).hex.upper() + "0"


def build(folder, *flags):
    return compile_program(folder / "app", SOURCE, "-O2", *flags, compiler="g++")


def ask(daemon, body, **options):
    return daemon.post("/symbolicate/v5", json=body, **options)


def place(frame):
    return {"function": frame["FunctionName"], "file": frame["FileName"], "line": frame["Line"]}


@pytest.mark.parametrize("flags", ["-pie", "-no-pie", "-Wl,--build-id=0x0102030405060708",
                                   "-Wl,--build-id=0xa1b2c3d4"])
def test_frames_are_llvm_symbolizers(daemon, tmp_path, flags):
    app = build(tmp_path, flags)
    base = int(re.search(r"LOAD +\w+ (\w+)", run("readelf", "-lW", app))[1], 16)
    assert bool(base) == (flags == "-no-pie")
    (main,) = [code for code in function_ranges(app) if code.start == symbol_addresses(app)["main"]]
    expected = []
    for number, answer in enumerate(json.loads(run(
            "llvm-symbolizer-19", "--output-style=JSON", "-e", app, *map(hex, main)))):
        *inlines, outermost = map(place, answer["Symbol"])
        expected.append({"frame": number, "module": "app", "function_offset": hex(number),
                         "module_offset": hex(main[number] - base), **outermost,
                         **({"inlines": inlines} if inlines else {})})
    assert [frame["function"] for frame in expected[0]["inlines"]] == ["inner(int)", "middle(int)"]

    daemon.upload(app)
    module = ["app", debug_id(build_id(app))]
    job = {"memoryMap": [module], "stacks": [[[0, address - base] for address in main]]}
    result = {"stacks": [expected], "found_modules": {"/".join(module): True}}
    assert ask(daemon, job).ok().json == {"results": [result]}
    assert ask(daemon, {"jobs": [job] * 10, "version": 5}).ok().json == {"results": [result] * 10}


def test_misses_and_modules_that_are_unknown_or_unused(shared_daemon, shop):
    shared_daemon.upload(shop.program)
    known = debug_id(build_id(shop.program)).lower()
    modules = [['a "b"', known], ["absent", "1" * 33], ["unused", known], ["", ""],
               ["absent", "1" * 33], ["aged", known[:-1] + "1"]]
    frames = [[0, 0], [1, 5], [-1, 16], [0, -1], [3, 1], [0, 2**63 - 1], [5, 1]]
    reply = ask(shared_daemon, {"memoryMap": modules, "stacks": [frames, []]}).ok()
    names = ['a "b"', "absent", "<unknown>", 'a "b"', "<unknown>", 'a "b"', "aged"]
    found = [True, False, None, None, False, False]
    assert reply.json["results"] == [{
        "stacks": [[{"frame": number, "module": name, "module_offset": hex(frames[number][1])}
                    for number, name in enumerate(names)], []],
        "found_modules": dict(zip(map("/".join, modules), found))}]
    assert reply.text.count("absent/") == 1 and "no stored binary" in reply.warnings[0]


@pytest.mark.parametrize("ids", [("ab" * 16 + "01", "ab" * 16 + "02"), ("ab" * 8, "ab" * 8 + "00")])
def test_a_debug_id_that_fits_two_binaries_is_not_guessed(daemon, tmp_path, ids):
    for hex_id in ids:
        app = build(tmp_path / hex_id, f"-Wl,--build-id=0x{hex_id}")
        daemon.upload(app)
    job = {"memoryMap": [["app", debug_id(ids[0])]],
           "stacks": [[[0, symbol_addresses(app)["main"]]]]}
    reply = ask(daemon, job).ok()
    (result,) = reply.json["results"]
    assert "function" not in result["stacks"][0][0] and not any(result["found_modules"].values())
    assert all(hex_id in reply.warnings[0] for hex_id in ids)
    daemon.delete(f"/v1/binaries/{ids[0]}").ok()
    assert ask(daemon, job).json["results"][0]["stacks"][0][0]["function"] == "main"


def test_a_long_reply_is_whole(shared_daemon, shop):
    shared_daemon.upload(shop.program)
    job = {"memoryMap": [["shop", debug_id(build_id(shop.program))]],
           "stacks": [[[0, symbol_addresses(shop.program)["main"]]] * 20000]}
    (stack,) = ask(shared_daemon, job, validate=False).ok().json["results"][0]["stacks"]
    assert [(frame["frame"], frame["function"]) for frame in stack] == \
        [(number, "main") for number in range(20000)]


def test_bad_requests_name_their_place(shared_daemon):
    good = {"memoryMap": [["a", "AB"]], "stacks": [[[0, 1]]]}
    for body, words in [
        ({"jobs": [good] * 11}, "at most 10"), ({"jobs": {}}, "array"), ([], "object"),
        ({"jobs": [good, 1]}, "job 1"), (good | {"stacks": []}, "stacks"),
        ({"stacks": [[]]}, "memoryMap"), (good | {"stacks": [[], 1]}, "stacks[1]"),
        *((good | {"memoryMap": [module]}, "memoryMap[0]")
          for module in (["a"], ["a", "xyz"], ["a", 1], ["a", "AB", "c"])),
        *((good | {"stacks": [[[0, 1], frame]]}, "stacks[0][1]")
          for frame in ([1, 1], [-2, 1], [0, -2], [0, "0x1"], [0, 1.5], [0], [0, 1, 2])),
    ]:
        assert words in ask(shared_daemon, body).problem(400, "bad_json")["detail"]
    ask(shared_daemon, good | {"memoryMap": [["a", "AB"]] * 10001}).problem(413, "too_large")
