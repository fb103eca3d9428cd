"""Latencies, folded stacks, the slowest calls and comparisons of XRay logs."""

import csv
import io
import random
import re
from collections import Counter
from urllib.parse import unquote

import pytest

from harness.toolchain import build_id, run
from harness.xray import (ENTER, ENTER_WITH_ARGUMENT, EXIT, SOURCES, basic_log, basic_record,
                          recorded, yaml_map)

FIGURES = ("count", "min", "median", "p90", "p99", "p999", "max", "total", "self")
EPOCH = 1_800_000_000_000_000_001  # Too large for a double.


def call(function, start, end, *callees, argument=None, **ids):
    kind = ENTER if argument is None else ENTER_WITH_ARGUMENT
    return (basic_record(kind, function, EPOCH + start, argument=argument, **ids)
            + b"".join(callees) + basic_record(EXIT, function, EPOCH + end, **ids))


def calls(durations):
    """One call after another, from pairs of a function and its ticks."""
    now = 0
    for function, ticks in durations:
        yield call(function, now, now + ticks)
        now += ticks + 1


NAMES = ("main", "get", "read")
# main takes 100 ticks. Its two calls of get take 30 and 50, and spend 10 and 45 in read.
TREE = [call(1, 0, 100, call(2, 5, 35, call(3, 10, 20), argument=7),
             call(2, 40, 90, call(3, 42, 87), argument=2**64 - 1))]


@pytest.fixture
def report(shared_daemon):
    def post(records, names=NAMES, rate=10**9, **options):
        return shared_daemon.post("/v1/xray", **options, parts=[
            ("trace", ("log", basic_log(records, rate))), ("map", ("map", yaml_map(*names)))])
    return post


@pytest.fixture
def account(report):
    def by_name(records, names=NAMES, **options):
        rows = report(records, names, format="account-json", **options).ok().json["functions"]
        return {row["function"]: {key: int(row[key]) for key in FIGURES} for row in rows}
    return by_name


def folded(text):
    weights = Counter()
    for stack, weight in (line.rsplit(" ", 1) for line in text.splitlines()):
        weights[stack.rstrip(";")] += int(weight)
    return weights


@pytest.fixture(params=["basic-single", "basic-threads", "basic-args", "tail-calls", "cxx-names",
                        "fdr-threads", "fdr-many-buffers"])
def real(request, tmp_path, shared_daemon):
    """Runs our format and LLVM's command on one recording. LLVM gets a sorted copy in ticks."""
    recording, copy = recorded(request.param), tmp_path / "sorted"
    run("llvm-xray-19", "convert", "-f", "raw", "-o", copy, recording.log)
    copy.write_bytes(basic_log([copy.read_bytes()[32:]], 0))

    def both(format, command, *flags):
        ours = shared_daemon.post("/v1/xray", format=format, parts=[
            ("trace", recording.log), ("binary", recording.program)]).ok()
        return ours, run("llvm-xray-19", command, "-m", recording.program, *flags, copy)
    return both


def test_account_equals_llvms_on_a_sorted_copy(real):
    ours, theirs = real("account-json", "account", "-d", "-k")
    rows = re.findall(r"^ *(\d+) +(\d+) \[(.*?)\] +(\S+)  \S+ (.*)$", theirs, re.M)
    assert rows
    assert {row["id"]: ([int(row[key]) for key in FIGURES if key not in ("p999", "self")],
                        row["function"])
            for row in ours.json["functions"]} == {
        int(number): ([int(float(figure)) for figure in (count, *spread.split(","), total)], name)
        for number, count, spread, total, name in rows}


def test_a_function_has_its_own_place_and_not_that_of_inlined_code(shared_client):
    recording, source = recorded("cxx-names"), SOURCES / "names.cpp"
    start = source.read_text().partition("plain_c(")[0].count("\n") + 1
    table = shared_client.run("xray", "-e", recording.program, recording.log).stdout
    file, line = re.search(r"  plain_c  (.*):(\d+)$", table, re.M).groups()
    assert source.samefile(file) and start <= int(line) <= start + 2


def test_folded_stacks_are_llvms_less_the_callees(real):
    ours, theirs = real("folded", "stack", "-k", "--all-stacks", "--stack-format=flame")
    own = Counter()
    for stack, ticks in folded(theirs).items():
        frames = stack.split(";")[1:]
        own[";".join(frames)] += ticks
        own[";".join(frames[:-1])] -= ticks
    assert folded(ours.text) == +own != {}


SPREADS = [
    lambda rng: 42,
    lambda rng: rng.choice((0, 2**40)),
    lambda rng: rng.randrange(50),
    lambda rng: rng.randrange(2**44),
    lambda rng: int(100 * rng.paretovariate(0.8)) % 2**44,
    lambda rng: 2**30 + rng.randrange(9000) if rng.random() < 0.9995 else rng.randrange(2**50),
]


def assert_exact(account, samples):
    durations = [(number, ticks) for number, each in enumerate(samples, 1) for ticks in each]
    random.Random(0).shuffle(durations)
    names = [f"f{number}" for number in range(len(samples))]
    assert account(calls(durations), names, validate=False) == {
        name: dict(zip(FIGURES, (len(each), each[0],
                                 *(each[int(len(each) * part)] for part in (.5, .9, .99, .999)),
                                 each[-1], sum(each), sum(each))))
        for name, each in zip(names, map(sorted, samples))}


@pytest.mark.parametrize("seed", range(3))
def test_percentiles_equal_a_plain_sort(account, seed):
    rng = random.Random(seed)
    # Around 4,096 calls, histograms take over from sorting.
    assert_exact(account, [[spread(rng) for _ in range(count)] for spread in SPREADS
                           for count in (1, 2, 1000, 4096, 4097, rng.randrange(5000, 15000))])


def test_percentiles_stay_exact_when_many_functions_share_the_memory(account):
    rng = random.Random(1)
    assert_exact(account, [[rng.randrange(9), 10] for _ in range(10_000)]
                 + [[spread(rng) for _ in range(3000)] for spread in SPREADS])


def test_self_time_leaves_out_the_callees(account):
    assert {name: (row["total"], row["self"]) for name, row in account(TREE).items()} == {
        "main": (100, 20), "get": (80, 25), "read": (55, 55)}


def test_a_thread_older_than_the_first_record_is_counted(account):
    assert account([call(1, 500, 510, tid=1), call(1, 0, 20, tid=2)])["main"]["total"] == 30


def test_one_tid_in_two_processes_has_two_stacks(account, report):
    records = [basic_record(ENTER, 1, 0, pid=1), basic_record(ENTER, 2, 1, pid=2),
               basic_record(EXIT, 1, 10, pid=1), basic_record(EXIT, 2, 31, pid=2)]
    assert {name: row["total"] for name, row in account(records).items()} == {"main": 10, "get": 30}
    assert folded(report(records, format="folded", per_thread=True).ok().text) == {
        "thread_1_1;main": 10, "thread_2_1;get": 30}


def test_unwound_calls_count_and_stray_exits_and_open_calls_do_not(account):
    records = [basic_record(*fields) for fields in [
        (EXIT, 3, 0), (ENTER, 1, 1), (ENTER, 2, 2), (ENTER, 3, 5), (EXIT, 2, 12)]]
    assert {name: (row["count"], row["total"], row["self"])
            for name, row in account(records).items()} == {"get": (1, 10, 3), "read": (1, 7, 7)}


@pytest.mark.parametrize("options, expected", [
    ({}, "main get read"),
    ({"sort": "self"}, "read get main"),
    ({"sort": "count"}, "get read main"),
    ({"sort": "name"}, "get main read"),
    ({"sort": "id", "order": "desc"}, "read get main"),
    ({"sort": "min", "order": "asc", "top": 2}, "read get"),
])
def test_rows_are_sorted_and_then_cut(account, options, expected):
    assert list(account(TREE, **options)) == expected.split()


@pytest.mark.parametrize("ticks, rate, shown", [
    (7, 10**9, "7 ns"), (1250, 10**9, "1.250 us"), (999_960, 10**9, "1.000 ms"),
    (12_345_678, 10**9, "12.35 ms"), (4000, 2, "2000.0 s"), (6, 2_500_000_000, "2.4 ns"),
    (80, 0, "80 ticks")])
def test_the_table_has_readable_units(report, ticks, rate, shown):
    text = report([call(1, 0, ticks)], rate=rate, format="account").ok().text
    assert [line.split() for line in text.splitlines()] == [
        [*FIGURES, "function"], ["1", *shown.split() * 8, "main"]]


def test_csv_keeps_names_as_text(report):
    names = ('operator"" _kb(int, int)', "=1+1", "read")
    text = report(TREE, names, rate=1000, format="account-csv").ok().text
    assert [(row["function"], row["total_seconds"]) for row in csv.DictReader(io.StringIO(text))
            ] == [(names[0], "0.1"), ("'=1+1", "0.08"), ("read", "0.055")]


def test_folded_stacks_stop_growing_at_5000_frames(report):
    records = [basic_record(ENTER, 1, 0) * 6000, call(2, 0, 7), basic_record(EXIT, 1, 7) * 6000]
    assert report(records, ("a", "b"), format="folded").ok().text == "a;" * 5000 + "...;b 7\n"


def test_folded_stacks_merge_threads(report):
    text = report([*TREE, call(1, 0, 3, tid=2)], ("main", "a;b", "read"), format="folded").ok().text
    assert text == "main 23\nmain;a:b 25\nmain;a:b;read 55\n"


@pytest.mark.parametrize("format", ["account", "folded"])
def test_a_sum_that_overflows_is_refused(report, format):
    records = [call(1, 0, 2**63, tid=tid) for tid in (1, 2)]
    report(records, format=format).problem(422, "bad_trace")


def test_the_slowest_call_of_a_function_has_its_whole_stack(report):
    assert report(TREE, format="slowest", function="get", top=1).ok().text == (
        "took 50 ns, self 5 ns, at 0.000000040 s, process 1, thread 1\n"
        f"    get  argument {2**64 - 1}\n    main\n"
        "  where the time went, beside a typical call of 50 ns:\n"
        "           self    calls    typical    calls  function\n"
        "          45 ns        1      45 ns        1  read\n"
        "           5 ns        1       5 ns        1  get\n")
    assert report(TREE, format="slowest-json", function="read").ok().json["calls"][1] == {
        "duration": "10", "self": "10", "entered": str(EPOCH + 10), "pid": 1, "tid": 1,
        "typical": {"duration": "45", "self": "45", "entered": str(EPOCH + 42), "pid": 1, "tid": 1},
        "parts": [{"id": 3, "function": "read", "calls": 1, "self": "10", "typical_calls": 1,
                   "typical_self": "45"}],
        "stack": [{"id": 3, "function": "read"}, {"id": 2, "function": "get", "argument": "7"},
                  {"id": 1, "function": "main"}]}


@pytest.mark.parametrize("top", [1, 2, 7, 500])
@pytest.mark.parametrize("per_function", [False, True])
def test_the_slowest_calls_equal_a_plain_sort(report, top, per_function):
    rng = random.Random(top)
    made = [(rng.randint(1, 3), 100 * number, rng.randrange(60)) for number in range(400)]
    seen, expected = Counter(), []
    for function, start, ticks in sorted(made, key=lambda each: -each[2]):
        seen[per_function and function] += 1
        if seen[per_function and function] <= top:
            expected.append((function, start, ticks))
    reply = report([call(function, start, start + ticks) for function, start, ticks in made],
                   format="slowest-json", top=top, per_function=per_function).ok()
    assert [(each["stack"][0]["id"], int(each["entered"]) - EPOCH, int(each["duration"]))
            for each in reply.json["calls"]] == expected


@pytest.fixture
def compare(shared_daemon):
    """Each side is names, pairs of a function and its ticks, and a tick rate."""
    def post(*sides, format="compare-json", **options):
        return shared_daemon.post("/v1/xray", format=format, **options, parts=[
            part for names, durations, rate in sides for part in (
                ("trace", ("log", basic_log(calls(durations), rate))),
                ("map", ("map", yaml_map(*names))))])
    return post


def totals(rows):
    return [(row["function"], *(int(row[side]["total"]) for side in ("baseline", "current")
                                if side in row)) for row in rows]


def test_logs_are_compared_by_name_and_in_seconds(compare):
    old = (("steady", "slower", "gone"), [(1, 1000), (2, 10), (3, 5)], 1000)
    new = (("new", "slower", "steady", "slower"), [(1, 8), (2, 20), (3, 2000), (4, 40)], 2000)
    reply = compare(old, new).ok().json
    assert totals(reply["functions"]) == [("slower", 10, 60), ("steady", 1000, 2000)]
    assert totals(reply["only_in_baseline"]) == [("gone", 5)]
    assert totals(reply["only_in_current"]) == [("new", 8)]
    lines = compare(old, new, format="compare", top=1).ok().text.splitlines()
    assert [" ".join(line.split()) for line in lines[1:]] == [
        f"1 gone {'5.000 ms gone ' * 4}gone",
        "", "Set aside, with too few calls to tell or no name to match:",
        "2 +100.0% 20.00 ms +100.0% 20.00 ms +100.0% 30.00 ms +200.0% 30.00 ms +200.0% slower"]


def test_a_comparison_fails_above_a_limit(compare):
    old = (("steady", "slower"), [(1, 1000), (2, 100)] * 10, 1000)
    new = (("steady", "slower"), [(1, 2000), (2, 300)] * 10, 2000)
    reply = compare(old, new, fail_above=40).ok()
    assert reply.json["regressions"] == [{"function": "slower", "percent": 50}]
    assert reply.headers["Tracesym-Verdict"] == "failed"
    reply = compare(old, new, format="compare", fail_above=60).ok()
    assert reply.headers["Tracesym-Verdict"] == "passed" and "PASSED" in reply.text


def test_real_changes_come_first_and_few_calls_show_none(compare):
    rng = random.Random(2)
    names = ("rare", "steady", "slower", "faster", "oftener", "gone", "new")

    def side(rare, slower, faster, oftener, last):
        shape = [(1, 2, rare), (2, 500, 900), (3, 200, slower), (4, 200, faster), (5, oftener, 10),
                 (last, 1, 3000 * last)]
        return names, [(number, int(1000 * micros * rng.uniform(0.7, 1.3)))
                       for number, count, micros in shape for _ in range(count)], 10**9
    old, new = side(10**5, 100, 100, 100, 6), side(3 * 10**5, 400, 50, 400, 7)
    reply = compare(old, new, fail_above=50).ok().json
    assert sorted((row["function"], row["change"]) for row in reply["changes"]) == [
        ("faster", "faster"), ("gone", "gone"), ("new", "new"), ("oftener", "slower"),
        ("slower", "slower")]
    assert [(row["function"], row["change"]) for row in reply["functions"]] == [
        ("slower", "slower"), ("faster", "faster"), ("oftener", "slower"), ("steady", "same"),
        ("rare", "unclear")]
    assert [row.get("function") for row in reply["regressions"]] == ["slower"]
    assert reply["doubts"] > 0


@pytest.mark.parametrize("before, after, change", [
    (20, 900, "slower"), (900, 20, "faster"), (1000, 10000, "slower"), (1, 400, "unclear"),
    (1000, 4000, "unclear")])
def test_one_call_shows_only_a_vast_change(compare, before, after, change):
    reply = compare((NAMES, [(1, before)], 1000), (NAMES, [(1, after)], 1000), fail_above=50).ok()
    assert [row["change"] for row in reply.json["functions"]] == [change]
    assert reply.json["passed"] == (change != "slower")


def test_a_new_function_fails_by_its_part_of_the_whole(compare):
    old, new = [(1, 10**6)] * 100, [(1, 10**6)] * 100 + [(2, 10**6)] * 30
    reply = compare((NAMES, old, 10**9), (NAMES, new, 10**9), fail_above=20).ok().json
    assert reply["regressions"] == [{"percent": 30}, {"function": "get", "percent": 30}]


@pytest.mark.parametrize("seed", range(5))
def test_two_runs_of_one_program_pass(compare, seed):
    rng = random.Random(seed)
    names = [f"f{number}" for number in range(24)]

    def one_run():
        """Some calls are preempted, for a hundred times their length."""
        return names, [(number, int(rng.lognormvariate(11, 0.5) * rng.choice([100] + 99 * [1])))
                       for number, count in enumerate([1, 2, 3, 6, 30, 300] * 4, 1)
                       for _ in range(count)], 10**9
    reply = compare(one_run(), one_run(), fail_above=5).ok().json
    assert reply["passed"] and reply["changes"] == []


def test_preempted_calls_do_not_hide_a_change_of_the_others(compare):
    def side(ticks, preempted):
        return NAMES, [(1, ticks + i % 7) for i in range(1000)] + [(1, 10**7)] * preempted, 10**9
    assert compare(side(10**4, 1), side(11500, 4), fail_above=5).ok().json["passed"]
    reply = compare(side(10**4, 3), side(2 * 10**4, 1), fail_above=10).ok().json
    assert [row["function"] for row in reply["regressions"]] == ["main"]


def requests():
    """20 gets take 40 ticks and read once, but the eighth takes 930 and reads 90 times."""
    def get(start, reads):
        return call(2, start, start + 30 + 10 * reads,
                    *(call(3, start + 10 * i, start + 10 * i + 9) for i in range(reads)))
    return [call(1, 0, 20000, *(get(1000 * i, 90 if i == 7 else 1) for i in range(20)))]


def test_slow_calls_are_kept_with_all_that_they_call(report):
    def cut(**options):
        return report(requests(), format="folded", **options).ok()
    assert cut(function="get", slower_than="500ns").text == "get 120\nget;read 810\n"
    assert cut(function="get", slower_than="929ns").text == "get 120\nget;read 810\n"
    assert cut(slower_than="500ns").text == cut().text
    none = cut(function="get", slower_than="930ns")
    assert none.text == "" and "no call is that slow" in unquote(str(none.headers))


@pytest.mark.parametrize("cut", [{"slower_than": "500ns"}, {"min_duration": "500ns"}, {"top": 1}])
def test_a_slow_call_is_shown_beside_a_typical_one(report, cut):
    (slow,) = report(requests(), format="slowest-json", function="get", **cut).ok().json["calls"]
    assert (slow["duration"], slow["typical"]["duration"]) == ("930", "40")
    assert [(part["function"], part["calls"], part["self"], part["typical_calls"],
             part["typical_self"]) for part in slow["parts"]] == [
        ("read", 90, "810", 1, "9"), ("get", 1, "120", 1, "31")]


def test_the_parts_of_nested_slow_calls_add_up(report):
    slowest = report(requests(), format="slowest-json", top=30).ok().json["calls"]
    assert [sum(int(part["self"]) for part in each["parts"]) for each in slowest] == [
        20000, 930, *[40] * 19, *[9] * 9]


def test_functions_without_names_are_not_matched(compare):
    side = (("main", ""), [(1, 5), (2, 6), (9, 7)], 1000)
    reply = compare(side, side).ok().json
    assert totals(reply["functions"]) == [("main", 5, 5)]
    assert totals(reply["only_in_current"]) == [("#9", 7), ("@(2000)", 6)]


def test_ticks_are_not_compared_with_seconds(compare):
    compare((NAMES, [(1, 5)], 0), (NAMES, [(1, 5)], 1000)).problem(422, "mismatch")


def test_each_log_of_a_comparison_has_its_own_program(shared_client, shared_daemon):
    old, new = recorded("basic-single"), recorded("fdr-threads")

    def alone(recording):
        rows = shared_client.run("xray", "--format", "account-json", "--sort", "name",
                                 "-e", recording.program, recording.log).json["functions"]
        return {row["function"]: int(row["total"]) for row in rows}

    reply = shared_client.run("xray", "--format", "compare-json", "--baseline-exe", old.program,
                              "-e", new.program, old.log, new.log).json
    for side, recording in (("baseline", old), ("current", new)):
        rows = reply["functions"] + reply[f"only_in_{side}"]
        assert {row["function"]: int(row[side]["total"]) for row in rows} == alone(recording) != {}
    by_ids = shared_daemon.post(
        "/v1/xray", format="compare-json", baseline_build_id=build_id(old.program),
        build_id=build_id(new.program), parts=[("trace", old.log), ("trace", new.log)]).ok().json
    assert by_ids["only_in_baseline"] == reply["only_in_baseline"]


@pytest.mark.parametrize("format, lines", [
    ("account", 1), ("account-csv", 1), ("folded", 0), ("slowest", 0)])
def test_an_empty_log_has_no_rows(report, format, lines):
    assert len(report([], format=format).ok().text.splitlines()) == lines


@pytest.mark.parametrize("options", [
    {"format": "account", "top": 0}, {"format": "account", "sort": "mean"},
    {"format": "folded", "top": 1}, {"format": "compare", "sort": "id"}])
def test_wrong_options_are_refused(report, options):
    report(TREE, **options).problem(400, "bad_option")
