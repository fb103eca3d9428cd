"""Reading XRay logs: every version and byte order, cuts and damage, and what the options keep."""

import random
import re
import struct
from urllib.parse import unquote

import pytest

from harness.toolchain import run
from harness.unverified import other_warnings
from harness.xray import (ENTER, ENTER_WITH_ARGUMENT, EXIT, RECIPES, Recipe, basic_log,
                          basic_record, record, recorded, yaml_map)

MAP = yaml_map("a", "b", "c", "d")


@pytest.fixture
def post(shared_daemon):
    def send(log, names=MAP, **options):
        source = ("map", ("map", names)) if isinstance(names, bytes) else ("binary", names)
        return shared_daemon.post("/v1/xray", parts=[("trace", ("log", log)), source],
                                  validate=len(log) < 5000, **options)
    return send


@pytest.fixture
def read(post):
    """The records in short, as "+a@10" and "-a@20", and the warnings."""
    def records(log, **options):
        replied = post(log, **options).ok().json
        warnings = other_warnings(replied["warnings"])
        return " ".join(map(shorten, replied["records"])), " ".join(warnings)
    return records


def shorten(item):
    if "function" not in item:
        return f"{item['data']}{item.get('type', '')}@{item['ticks']}"
    arguments = "".join(f"({value})" for value in item.get("arguments", []))
    return f"{'+' if 'enter' in item['kind'] else '-'}{item['function']}{arguments}@{item['ticks']}"


def expand(text, **thread):
    """The basic-mode records that read() would shorten to `text`."""
    return [basic_record(ENTER if sign == "+" else EXIT, "abcd".index(name) + 1, int(ticks),
                         **thread) for sign, name, ticks in re.findall(r"([-+])(\w)@(\d+)", text)]


class Fdr:
    """Makes the bytes of an FDR log, with garbage in all padding."""

    def __init__(self, version=5, order="<"):
        self.version, self.order = version, order

    def meta(self, kind, layout="", *fields):
        return (bytes([kind << 1 | 1]) + struct.pack(self.order + layout, *fields)).ljust(
            16, b"\xaa")

    def call(self, kind, function, delta):
        return struct.pack(self.order + "II", function << 4 | kind << 1, delta)

    def event(self, data, ticks, delta):
        fields = (("Q", ticks), ("QH", ticks, 3), ("i", delta))[max(self.version - 3, 0)]
        return self.meta(5, "i" + fields[0], len(data), *fields[1:]) + data

    def block(self, *records, ticks=100, wall=(1, 0), tid=7):
        data = (self.meta(0, "i", tid) + self.meta(4, "QI", *wall)
                + (self.meta(9, "i", 5) if self.version >= 3 else b"")
                + self.meta(2, "HQ", 1, ticks) + b"".join(records))
        if self.version == 1:
            return (data + self.meta(1)).ljust(512, b"\x01")
        return self.meta(7, "Q", len(data)) + data

    def log(self, *blocks):
        header = struct.pack(self.order + "HHIQQ8x", self.version, 1, 3, 10**9, 512)
        return header + b"".join(blocks)


@pytest.mark.parametrize("name", sorted(set(RECIPES) - {"fdr-typed", "fdr-many-buffers"}))
def test_real_logs_hold_what_llvm_reads(post, name):
    real = recorded(name)
    theirs = re.findall(r"func-id: (\d+).*thread: (\d+).*kind: (function[\w-]+), tsc: (\d+)",
                        run("llvm-xray-19", "convert", "-f", "yaml", real.log))
    ours = [(str(item["id"]), str(item["tid"]), item["kind"], item["ticks"])
            for item in post(real.log.read_bytes(), real.program).ok().json["records"]
            if "id" in item]
    assert theirs and sorted(ours) == sorted(theirs)


@pytest.mark.parametrize("buffers", [1024, 24], ids=["many", "wrapped"])
def test_real_buffers_come_in_order_of_time(post, tmp_path, buffers):
    real = record(tmp_path, Recipe("fdr", "threads.c", "", f"buffer_size=4096 buffer_max={buffers}",
                                   "1500"))
    records = post(real.log.read_bytes(), real.program).ok().json["records"]
    for tid in {item["tid"] for item in records}:
        ticks = [int(item["ticks"]) for item in records if item["tid"] == tid]
        assert ticks == sorted(ticks)
    assert len(records) == run("llvm-xray-19", "convert", "-f", "yaml", real.log).count("tsc: 1")


def test_a_buffer_that_the_runtime_repeats_counts_once(post, tmp_path):
    real = record(tmp_path, Recipe("fdr", "idle.c", "", "buffer_size=4096 buffer_max=100"))
    theirs = run("llvm-xray-19", "convert", "-f", "yaml", real.log)
    assert theirs.count("function-enter") > 1500, "the runtime repeated no buffer"
    log = real.log.read_bytes()
    replied = post(log, real.program, format="account-json").ok().json
    assert [(row["function"], row["count"]) for row in replied["functions"]] == [("request", 1500)]
    assert "their thread was idle" in replied["warnings"][0]
    assert len(post(log, real.program).ok().json["records"]) == 3000


@pytest.mark.parametrize("version", [1, 5])
def test_only_copies_of_a_buffer_are_dropped(read, version):
    fdr = Fdr(version)
    a, b = ([fdr.call(ENTER, number, 1), fdr.call(EXIT, number, 1)] for number in (1, 2))
    once = "+a@101 -a@102"
    for blocks, expected in [
            ([fdr.block(*a)] * 3, once),
            ([fdr.block(*a), fdr.block(*a, tid=8), fdr.block(*a)], f"{once} {once}"),
            ([fdr.block(*a), fdr.block(*a, *b)], f"{once} +b@103 -b@104"),
            ([fdr.block(*a, *b), fdr.block(*a)], f"{once} +b@103 -b@104"),
            ([fdr.block(*a), fdr.block(*b)], f"{once} +b@101 -b@102")]:
        assert read(fdr.log(*blocks))[0] == expected


def counts(reply):
    return {row["function"]: row["count"] for row in reply.ok().json["functions"]}


def test_calls_before_a_real_fork_count_once(post):
    real = recorded("fork")
    assert counts(post(real.log.read_bytes(), real.program, format="account-json")) == {
        "main": 1, "setup": 1, "step": 16, "in_child": 1, "in_parent": 1}


@pytest.mark.parametrize("seed", range(8))
def test_what_children_inherit_counts_once_in_any_order_of_writing(post, seed):
    draw = random.Random(seed)
    parent = expand(" ".join(f"+a@{10 + 2 * n} -a@{11 + 2 * n}" for n in range(600)))
    size = draw.choice([2, 50, 400])
    chunks = [(start, parent[start:start + size]) for start in range(0, len(parent), size)]
    for child in range(2, 7):
        fork = draw.randrange(0, len(parent), 2)
        start = fork - fork % size
        own = expand("+b@5000 -b@5001", tid=child, pid=child) if child % 2 else []
        # A child writes at any time after its parent's chunk before.
        chunks.append((draw.choice([start - 0.5, draw.uniform(start, len(parent))]),
                       parent[start:fork] + own))
    log = basic_log(b"".join(records) for _, records in sorted(chunks))
    assert counts(post(log, format="account-json")) == {"a": 600, "b": 2}


def test_calls_on_a_slow_or_coarse_clock_are_no_repeats(post):
    log = basic_log(expand("+a@10 -a@20 +a@15 -a@18 +a@30 -a@30 +a@30 -a@30"))
    assert counts(post(log, format="account-json")) == {"a": 4}


def test_a_real_log_with_typed_events_keeps_its_whole_records(post):
    real = recorded("fdr-typed")
    replied = post(real.log.read_bytes(), real.program).ok().json
    typed = [(item["type"], item["data"]) for item in replied["records"] if "type" in item]
    assert typed[:18] == [(7 + n % 2, f'batch {n}: "start"') for n in range(18)]
    assert "buffers whose last records are lost: 1" in replied["warnings"][0]


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("version, pid", [(1, 0), (2, 0), (3, 5)])
def test_basic_mode(post, read, order, version, pid):
    def function(kind, number, ticks):
        return struct.pack(order + "HBBiQII", 0, 1, kind, number, ticks, 7, 5) + b"\xaa" * 8

    def argument(number, value):
        return struct.pack(order + "HHiIIQ", 1, 0xAAAA, number, 7, 5, value) + b"\xaa" * 8

    log = (struct.pack(order + "HHIQ", version, 0, 3, 10**9) + b"\xaa" * 16
           + function(ENTER_WITH_ARGUMENT, 1, 10) + argument(1, 42) + argument(2, 43)
           + function(EXIT, 1, 20))
    assert read(log) == ("+a(42)@10 -a@20", "log: arguments without a call: 1")
    assert {(item["pid"], item["tid"]) for item in post(log).json["records"]} == {(pid, 7)}


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("version, pid", [(1, 0), (2, 7), (3, 5), (4, 5), (5, 5)])
def test_fdr_mode(post, read, order, version, pid):
    fdr = Fdr(version, order)
    first = fdr.block(fdr.call(ENTER, 1, 1), fdr.meta(6, "Q", 8), fdr.meta(6, "Q", 9),
                      fdr.event(b"odd", 103, 2), fdr.meta(3, "Q", 1 << 40),
                      fdr.call(ENTER, 2, 5), wall=(1, 999_999))
    second = fdr.block(fdr.call(EXIT, 2, 0), fdr.meta(2, "HQ", 2, 1 << 42), fdr.call(EXIT, 1, 1),
                       ticks=1 << 41, wall=(2, 0))
    log = fdr.log(second, first)
    assert read(log) == (
        f"+a(8)(9)@101 odd@103 +b@{(1 << 40) + 5} -b@{1 << 41} -a@{(1 << 42) + 1}", "")
    assert {(item["pid"], item["tid"]) for item in post(log).json["records"]} == {(pid, 7)}


def test_a_log_cut_anywhere_gives_its_whole_records_and_the_offset(read):
    fdr, calls = Fdr(), "+a@100 +b@100 -b@100 -a@100".split()
    block = fdr.block(*(fdr.call(kind, number, 0) for kind, number in [
        (ENTER, 1), (ENTER, 2), (EXIT, 2), (EXIT, 1)]))
    for log, first, size in (basic_log(expand(" ".join(calls))), 32, 32), (fdr.log(block), 112, 8):
        assert read(log[:32]) == ("", "")
        for length in range(33, len(log), 3):
            count = max(length - first, 0) // size
            offset = first + count * size if length >= first else 32
            records, warnings = read(log[:length])
            assert records == " ".join(calls[:count])
            is_noticeable = size == 8 or length > offset
            assert (f"cut at offset {offset} " in warnings) == is_noticeable


def test_damage_costs_one_buffer(read):
    fdr = Fdr()
    blocks = [fdr.block(fdr.call(ENTER, n, 0), fdr.call(EXIT, n, 1), ticks=n * 10)
              for n in (1, 2, 3)]
    for damaged in bytes(40) + blocks[1][40:], blocks[1][:16] + bytes(len(blocks[1]) - 16):
        assert read(fdr.log(blocks[0], damaged, blocks[2])) == (
            "+a@10 -a@11 +c@30 -c@31", "log: buffers lost to damage: 1")
    too_long = fdr.meta(7, "Q", 1 << 60) + blocks[0][16:]
    assert read(fdr.log(too_long, blocks[2]))[0] == "+a@10 -a@11 +c@30 -c@31"


def test_zeros_after_a_crash_are_no_records(read):
    records, warnings = read(basic_log(expand("+a@1 -a@2")) + bytes(4096))
    assert records == "+a@1 -a@2" and "cut at offset 96" in warnings


def test_damaged_logs_never_fail_the_daemon(post):
    draw = random.Random(1)
    for name in "basic-args", "fdr-typed":
        whole = recorded(name).log.read_bytes()[:1500]
        for _ in range(60):
            log = bytearray(whole)
            for _ in range(draw.randrange(1, 6)):
                log[draw.randrange(len(log))] = draw.randrange(256)
            assert post(bytes(log), format="folded").status in (200, 400, 422)


def test_one_summary_counts_what_does_not_pair(read):
    _, warnings = read(basic_log(expand("-d@1 +a@2 +b@3 +c@4 -a@5 +a@1")))
    assert re.findall(r": (\d+)", warnings) == ["1", "2", "1", "1", "1"]
    assert re.search("without an entry.*exception.*still open.*fork.*under \\?\\?", warnings)


def test_an_exit_ends_only_what_its_own_thread_has_open(post):
    log = basic_log(expand("+d@0", tid=2)
                    + expand("+a@1 +b@2 -d@3 -b@4 -b@5 +c@6 +b@7 +d@8 -c@12 -b@13 -d@14 -a@20"))
    assert post(log, format="folded").ok().text == "a 11\na;b 2\na;c 1\na;c;b 1\na;c;??;d 4\n"


def test_real_exceptions_end_with_the_caller_that_returns(post, tmp_path):
    real = record(tmp_path, Recipe("basic", "exceptions.cpp"))
    replied = post(real.log.read_bytes(), real.program, format="account-json", sort="name").ok()
    assert [(row["function"], row["count"]) for row in replied.json["functions"]] == [
        ("attempt(int)", 6), ("relay(int)", 6), ("throw_if_odd(int)", 6)]
    assert other_warnings(replied.json["warnings"]) == [
        "log: calls without an exit, whose end is estimated (an exception): 6"]


@pytest.mark.parametrize("flags", ["", "-DENDLESS"])
def test_calls_after_a_catch_are_under_their_caller_or_under_none(post, tmp_path, flags):
    real = record(tmp_path, Recipe("basic", "catches.cpp", flags))
    replied = post(real.log.read_bytes(), real.program, format="folded").ok()
    stacks = {line.rpartition(" ")[0] for line in replied.text.splitlines()}
    assert {stack for stack in stacks if stack.endswith("reply")} == {"serve;reply"}
    assert {stack for stack in stacks if stack.endswith("token")} == {"serve;parse;token"}
    assert {stack for stack in stacks if stack.endswith("note")} == {"serve;??;note"}
    assert "hides their caller: 3" in unquote(str(replied.headers))


def test_an_unknown_caller_is_no_function_of_the_program(shared_client, tmp_path):
    real = record(tmp_path, Recipe("basic", "catches.cpp"))

    def output(*arguments):
        return shared_client.run(*arguments, "-e", real.program, real.log).stdout
    assert output("orderfile").split() == ["serve", "parse", "token", "note", "reply"]
    assert "\n  ??" in output("symbolize")
    assert "??" not in output("xray") + output("xray", "--format", "yaml")
    assert "    note  " in output("xray", "--format", "slowest", "--function", "note")


def test_a_log_that_begins_within_the_catcher_claims_no_wrong_caller(post, tmp_path):
    real = record(tmp_path, Recipe("basic", "catches.cpp"))
    log = real.log.read_bytes()
    replied = post(log[:32] + log[64:-32], real.program, format="folded").ok()
    assert {line.rpartition(" ")[0] for line in replied.text.splitlines()} - {"??"} == {
        "parse", "??;token", "??;note", "reply"}


@pytest.mark.parametrize("log, words", [
    (basic_log([])[:20], "inside its header"), (b"\x09" + basic_log([])[1:], "version 9"),
    (basic_log([b"\xff" * 32]), "no XRay record"), (b"\x7fELF" + bytes(60), "a program")])
def test_what_is_no_log_is_refused(post, log, words):
    problem = post(log).problem(422, "bad_trace")
    assert words in problem["detail"] and "offset" in problem


YAML = """\
---
header: { version: 3, type: 0, constant-tsc: true, nonstop-tsc: true, cycle-frequency: 1000 }
records:
  - { type: 0, func-id: 1, function: x, args: [ 5, 0x10 ], cpu: 0, kind: function-enter-arg,
      tsc: 10 }
  - type: 7
    kind: typed-event
    tsc: 11
    data: 'it''s'
  - { type: 0, func-id: 1, cpu: 0, kind: function-tail-exit, tsc: 12 }
...
"""


@pytest.mark.parametrize("text", [YAML, "\ufeff# A log\r\n" + YAML.replace("\n", "\r\n\r\n")])
def test_yaml_logs(read, text):
    assert read(text.encode()) == ("+a(5)(16)@10 it's7@11 -a@12", "")


@pytest.mark.parametrize("end", ["---", "---\n", "...\n---\n# The end.\n---\r\n"])
def test_a_yaml_log_may_end_in_an_empty_document(read, end):
    assert read((YAML[:YAML.index("...")] + end).encode()) == read(YAML.encode())


def test_a_second_yaml_log_in_the_file_is_refused(post):
    assert "second document" in post((YAML + YAML).encode()).problem(422, "bad_trace")["detail"]


def test_a_yaml_log_cut_in_a_line_gives_the_records_before_it(read):
    whole = YAML[:YAML.index("...")]
    line = "  - { func-id: 2, function: 'f(int)', args: [ 5 ], kind: function-enter, tsc: 1300 }"
    for length in range(3, len(line)):
        records, warnings = read((whole + line[:length]).encode())
        assert records == "+a(5)(16)@10 it's7@11 -a@12"
        assert f"cut at offset {len(whole)} " in warnings


def test_llvms_own_conversion_reads_back(post):
    real = recorded("basic-args")
    converted = run("llvm-xray-19", "convert", "-f", "yaml", real.log).encode()
    assert (post(converted, real.program).json["records"]
            == post(real.log.read_bytes(), real.program).json["records"])


@pytest.mark.parametrize("old, new, line", [
    ("tsc: 11", "tsc: soon", 8), ("typed-event", "typed", 7), ("    tsc: 11\n", "", 9),
    ("data:", "colour:", 9), ("'it''s'", "[[[", 9), ("tsc: 12 }", "tsc: 12", 11)])
def test_a_fault_in_yaml_has_its_line(post, old, new, line):
    assert post(YAML.replace(old, new).encode()).problem(422, "bad_trace")["line"] == line


CALLS = "+a@0 +b@10 +c@20 -c@22 -b@40 +c@50 +d@51 -d@52 -c@80 -a@100"


@pytest.mark.parametrize("options, kept", [
    ({"min_duration": "30ns"}, "+a@0 +b@10 -b@40 +c@50 -c@80 -a@100"),
    ({"min_duration": "31ns"}, "+a@0 -a@100"),
    ({"from": "45ns", "to": "50ns"}, "+a@0 +c@50 -c@80 -a@100"),
    ({"to": "15ns"}, "+a@0 +b@10 -b@40 -a@100"),
    ({"function": "c"}, "+c@20 -c@22 +c@50 +d@51 -d@52 -c@80"),
    ({"function": ["b", "d"], "min_duration": "2ns"}, "+b@10 +c@20 -c@22 -b@40"),
    ({"min_duration": "30s", "ticks_per_second": 1}, "+a@0 +b@10 -b@40 +c@50 -c@80 -a@100"),
])
def test_cuts_keep_whole_calls(read, options, kept):
    log = basic_log(expand(CALLS) + expand("+d@5 -d@95", tid=2))
    assert read(log, thread="1:1", **options)[0] == kept


def test_a_log_is_a_call_tree_and_an_order(shared_client):
    real = recorded("basic-args")
    tree = shared_client.run("symbolize", "-e", real.program, "--no-lines", real.log).stdout
    assert tree == "batch\n  get_key\n    fetch\n  get_key\n    fetch\n" * 20
    order = shared_client.run("orderfile", "-e", real.program, real.log).stdout
    assert order == "batch\nget_key\nfetch\n"
    other = recorded("basic-single").program
    for command in "symbolize", "orderfile":
        assert "not the build" in shared_client.run(command, "-e", other, real.log, status=1).stderr
