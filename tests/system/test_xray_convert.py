"""The conversions of /v1/xray, against llvm-xray and against logs made by hand."""

import csv
import io
import json
import random
import re
import resource
import tarfile
from decimal import Decimal

import pytest

from harness.toolchain import run
from harness.xray import (ENTER, ENTER_WITH_ARGUMENT, EXIT, RECIPES, TAIL_EXIT, basic_log,
                          basic_record, llvm_records, recorded, yaml_map)

EPOCH = 1_800_000_000_123_456_789
NAMES = yaml_map("main", "f", "g")
LOADED_BY_LLVM = [name for name in RECIPES if name != "fdr-typed"]


@pytest.fixture
def convert(shared_daemon):
    def converted(log, names=NAMES, **options):
        part = ("map", ("map.yaml", names)) if isinstance(names, bytes) else ("binary", names)
        log = ("log", log) if isinstance(log, bytes) else log
        return shared_daemon.post("/v1/xray", parts=[("trace", log), part], **options)
    return converted


def calls(*steps, **ids):
    return [basic_record(kind, function, ticks, **ids) for kind, function, ticks in steps]


def files_of(reply):
    assert reply.ok().headers.get_content_type() == "application/x-tar"
    with tarfile.open(fileobj=io.BytesIO(reply.body)) as archive:
        return {member.name: archive.extractfile(member).read().decode() for member in archive}


def events_of(reply):
    return json.loads(reply.ok().body, parse_float=Decimal)["traceEvents"]


@pytest.mark.parametrize("name", LOADED_BY_LLVM)
def test_json_has_the_records_that_llvm_reads(convert, name):
    case = recorded(name)
    records = convert(case.log, case.program, validate=name == "fdr-events").ok().json["records"]
    ours = [(record["pid"], record["tid"], int(record["ticks"]), record["kind"], record["function"],
             [int(value) for value in record.get("arguments", [])])
            for record in records if "function" in record]
    assert sorted(ours) == sorted(llvm_records(case.program, case.log))


@pytest.mark.parametrize("name", ["basic-threads", "basic-args", "cxx-names", "fdr-events"])
def test_llvm_reads_the_yaml(convert, tmp_path, name):
    case, yaml = recorded(name), tmp_path / "log.yaml"
    yaml.write_bytes(convert(case.log, case.program, format="yaml").ok().body)
    assert sorted(llvm_records(case.program, yaml)) == sorted(llvm_records(case.program, case.log))


@pytest.mark.parametrize("name", ["basic-args", "cxx-names", "fork", "fdr-typed"])
def test_the_yaml_loses_nothing(convert, name):
    case = recorded(name)
    yaml = convert(case.log, case.program, format="yaml").ok().body
    assert (convert(yaml, case.program).ok().json["records"]
            == convert(case.log, case.program).ok().json["records"])


def test_the_yaml_keeps_awkward_text(convert):
    text = "\0\t\n'\"\\ \x7f\x85é\u2028 \ufeff\uffff"
    log = convert(basic_log([]), format="yaml").ok().text.replace(
        "[]", f"[{{type: 0, cpu: 0, kind: custom-event, tsc: 1, data: {json.dumps(text)}}}]")
    again = convert(log.encode(), format="yaml").ok().body
    assert convert(again).ok().json["records"][0]["data"] == text


@pytest.mark.parametrize("name", ["basic-threads", "tail-calls", "fdr-threads"])
def test_trace_events_are_llvms(convert, name):
    case = recorded(name)
    theirs = json.loads(run("llvm-xray-19", "convert", "-f", "trace_event", "--symbolize", "-m",
                            case.program, case.log))["traceEvents"]
    ours = events_of(convert(case.log, case.program, format="trace-event", validate=False))
    start = min(Decimal(event["ts"]) for event in theirs)
    for events in ours, theirs:
        events.sort(key=lambda event: int(event["tid"]))
    for our, their in zip(ours, theirs, strict=True):
        assert all(str(our[key]) == their[key] for key in ("name", "ph", "pid", "tid"))
        assert abs(our["ts"] - (Decimal(their["ts"]) - start)) < 1


@pytest.mark.parametrize("rate", [1, 32768, 10**9, 2_500_000_000, 2_601_000_007, 2**63])
def test_trace_events_have_exact_times(convert, rate):
    draw = random.Random(rate)
    ticks = sorted([0, 1, rate - 1, rate] + [draw.getrandbits(bits) for bits in range(1, 61)])
    log = basic_log(calls(*((number % 2, 1, EPOCH + tick) for number, tick in enumerate(ticks))),
                    rate)
    reply = convert(log, format="trace-event")
    assert reply.json["otherData"] == {"first_ticks": str(EPOCH), "ticks_per_second": str(rate)}
    assert ([int(str(event["ts"]).replace(".", "")) for event in events_of(reply)]
            == [tick * 10**10 // rate for tick in ticks])


def test_a_log_without_a_tick_rate(convert):
    log = basic_log(calls((ENTER, 1, 100), (EXIT, 1, 2100)), 0)
    reply = convert(log, format="trace-event")
    assert events_of(reply)[1]["ts"] == 2 and "no tick rate" in reply.warnings[-1]
    assert events_of(convert(log, format="trace-event", ticks_per_second=1000))[1]["ts"] == 2e6
    assert "ticks_per_second" in convert(log, to="1s").problem(400, "bad_option")["detail"]


def test_trace_events_close_unwound_calls_and_drop_stray_exits(convert):
    log = basic_log(calls((EXIT, 3, 0), (ENTER, 1, 1000), (ENTER, 2, 2000), (ENTER, 3, 3000),
                          (EXIT, 2, 4000)))
    assert [(event["ph"], event["name"], event["ts"])
            for event in events_of(convert(log, format="trace-event"))] == [
        ("B", "main", 1), ("B", "f", 2), ("B", "g", 3), ("E", "g", 4), ("E", "f", 4)]


def test_trace_events_carry_arguments_and_events(convert):
    case = recorded("fdr-typed")
    events = events_of(convert(case.log, case.program, format="trace-event"))
    assert [(event["name"], event["args"]) for event in events if "args" in event][:5] == [
        ("custom event", {"data": 'batch 0: "start"'}),
        ("get_key", {"arg0": "0"}), ("get_key", {"arg0": str(2**64 - 1)}),
        ("custom event", {"data_hex": "00010aff"}),
        ("typed event", {"type": 7, "data": 'batch 0: "start"'})]


def test_names_stay_text(convert):
    case = recorded("cxx-names")
    names = [record[4] for record in llvm_records(case.program, case.log)]
    assert 'operator"" _kb(unsigned long long)' in names
    events = events_of(convert(case.log, case.program, format="trace-event"))
    assert [event["name"] for event in events] == names
    (text,) = files_of(convert(case.log, case.program, format="optrack", quote=True)).values()
    assert [name for _, name, _ in csv.reader(text.splitlines(), delimiter=" ")] == names
    assert text.startswith("0 main ")
    assert "0 _ZN5store3putEi " in convert(case.log, case.program, format="optrack",
                                           demangle=False).text


@pytest.mark.parametrize("threads", [2, 3000])
def test_optrack_sorts_a_long_log_by_thread(convert, threads):
    draw, records, expected, ticks = random.Random(threads), [], {}, 0
    for number in range(300_000):
        ticks += draw.getrandbits(1 + number // 6500)
        pid, tid = divmod(draw.randrange(threads), threads // 2)
        records.append(basic_record(TAIL_EXIT, 1 + number % 3, ticks, tid, pid))
        expected.setdefault(f"optrack_{pid}_{tid}", []).append(
            f"1 {('main', 'f', 'g')[number % 3]} {ticks}\n")
    files = files_of(convert(basic_log(records), format="optrack"))
    assert files.keys() == expected.keys()
    assert [name for name, lines in expected.items() if files[name] != "".join(lines)] == []


def test_a_header_alone_is_an_empty_log(convert):
    assert files_of(convert(basic_log([]), format="optrack")) == {}
    assert events_of(convert(basic_log([]), format="trace-event")) == []
    assert convert(convert(basic_log([]), format="yaml").ok().body).ok().json["records"] == []


CUT_LOG = basic_log(
    calls((ENTER, 1, 5000), (ENTER, 2, 5010), (ENTER, 3, 5012), (EXIT, 3, 5014), (EXIT, 2, 5020),
          (ENTER, 3, 5030), (EXIT, 3, 5060), (EXIT, 1, 5100), pid=1, tid=7)
    + calls((ENTER, 2, 5070), (EXIT, 2, 5071), pid=2, tid=7)
    + calls((ENTER, 3, 5080), (EXIT, 3, 5082), pid=2, tid=8), ticks_per_second=1000)


@pytest.mark.parametrize("options, entries", [
    ({"thread": "7"}, [0, 10, 12, 30, 70]),
    ({"thread": ["2:7", "8"]}, [70, 80]),
    ({"function": "f"}, [10, 12, 70]),
    ({"function": ["g$", "ain"]}, [12, 30, 80]),
    ({"from": "20ms", "to": "70ms"}, [0, 10, 30, 70]),
    ({"from": "20.5ms", "to": "69.5ms"}, [0, 30]),
    ({"min_duration": "10ms"}, [0, 10, 30]),
    ({"min_duration": "10.1ms"}, [0, 30]),
    ({"min_duration": "10ms", "ticks_per_second": 5000}, [0]),
])
def test_cuts(convert, options, entries):
    records = convert(CUT_LOG, **options).ok().json["records"]
    assert len(records) == 2 * len(entries)
    assert sorted(int(record["ticks"]) - 5000 for record in records
                  if record["kind"] == "function-enter") == entries


@pytest.mark.parametrize("options, words", [({"thread": "1:8"}, "no thread 1:8"),
                                            ({"function": "ain"}, "no function")])
def test_a_cut_that_matches_nothing_is_told(convert, options, words):
    reply = convert(CUT_LOG, **options).ok().json
    assert reply["records"] == [] and words in reply["warnings"][-1]


@pytest.mark.parametrize("options", [
    {"thread": "main"}, {"thread": "1:"}, {"from": "2s", "to": "1s"}, {"ticks_per_second": 0},
    {"format": "raw"}, {"format": "yaml", "quote": True}])
def test_bad_options(convert, options):
    convert(CUT_LOG, **options).problem(400, "bad_option")


def test_unknown_ids_and_nameless_addresses(convert):
    log = basic_log(calls((ENTER, 1, 1), (ENTER, 2, 2), (ENTER, 7, 3)))
    reply = convert(log, yaml_map("main", ""), format="optrack")
    assert files_of(reply) == {"optrack_1_1": "0 main 1\n0 @(2000) 2\n0 #7 3\n"}
    assert reply.headers["Tracesym-Unresolved"] == "2"
    assert any("lacks 1 of the log's 3 functions, such as #7" in text for text in reply.warnings)


def test_shared_libraries_do_not_make_a_mismatch(convert):
    log = basic_log(calls(*((ENTER, library << 24 | 1, library) for library in range(6))))
    assert convert(log).ok().json["unresolved"] == 5


def test_another_program_is_refused(convert, shop):
    program = recorded("basic-single").program
    for log, names, words in [
            (recorded("basic-single").log, shop.program, "-fxray-instrument"),
            (recorded("cxx-names").log, program, "map lacks"),
            (basic_log([basic_record(TAIL_EXIT, 1, 1)]), program, "tail call"),
            (basic_log([basic_record(ENTER_WITH_ARGUMENT, 1, 1, argument=5)]), program,
             "argument")]:
        assert words in convert(log, names).problem(422, "mismatch")["detail"]


def test_a_debug_file_needs_a_map(daemon, tmp_path):
    case, debug = recorded("basic-single"), tmp_path / "program.debug"
    run("objcopy", "--only-keep-debug", case.program, debug)
    parts = [("trace", case.log), ("binary", debug)]
    assert "debug file" in daemon.post("/v1/xray", parts=parts).problem(422, "mismatch")["detail"]

    def with_map_of(program):
        sleds = run("llvm-xray-19", "extract", program).encode()
        return daemon.post("/v1/xray", parts=[*parts, ("map", ("map", sleds))], format="optrack")
    assert "0 main " in with_map_of(case.program).ok().text
    with_map_of(recorded("basic-nopie").program).problem(422, "mismatch")


def test_a_stripped_program_gives_addresses(daemon, tmp_path):
    case, stripped = recorded("basic-single"), tmp_path / "stripped"
    run("strip", case.program, "-o", stripped)
    main = re.search(r"0*(\w+) T main\n", run("nm", case.program))[1]
    reply = daemon.post("/v1/xray", parts=[("trace", case.log), ("binary", stripped)]).ok().json
    assert reply["records"][0]["function"] == f"@({main})" and reply["unresolved"] == 6


def test_a_log_alone(shared_daemon):
    shared_daemon.post("/v1/xray", CUT_LOG).problem(422, "unbound_module")
    reply = shared_daemon.post("/v1/xray", CUT_LOG, on_missing="continue").ok().json
    assert reply["records"][0]["function"] == "#1" and reply["unresolved"] == 3


def test_a_stored_reply_does_not_outlive_its_map(convert):
    log = basic_log(calls(*((ticks % 2, 1, ticks) for ticks in range(200_000))))
    for name in "first", "second", "third":
        assert f'"{name}"' in convert(log, yaml_map(name), format="yaml", to=0).text


def test_other_traces_and_too_many_files_are_refused(shared_daemon, convert):
    convert(b"0x1139 (app)\n").problem(422, "bad_trace")
    log, names = ("trace", ("log", CUT_LOG)), ("map", ("map", NAMES))
    for parts in [log, log, names], [log, names, names]:
        shared_daemon.post("/v1/xray", parts=parts).problem(400, "bad_request")


def test_a_scratch_file_that_cannot_be_written_is_an_error(daemon):
    log = basic_log(calls(*((ticks % 2, 1, ticks) for ticks in range(100_000))))
    trace = daemon.post("/v1/traces", log).ok().json["trace_id"]
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
    reply = daemon.post("/v1/xray", json={"traces": [trace]}, format="optrack",
                        on_missing="continue")
    assert reply.status >= 500 and "cannot write a scratch file" in reply.json["detail"]
