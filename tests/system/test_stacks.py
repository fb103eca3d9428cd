"""Every kind of trace reaches the reports on weighted stacks, and says which it has."""

import random
from collections import Counter

import pytest

from harness.toolchain import build_id
from harness.views import OUTLINE, crash_log, till, timed_log


@pytest.fixture(scope="module")
def post(shared_daemon):
    binary = shared_daemon.upload(till().program)["digest"]
    return lambda route, trace, **options: shared_daemon.post(
        f"/v1/{route}", trace, build_id=binary, **options)


def top_rows(text):
    """Each function's self and total, in the order of the table."""
    return [(row[4], int(row[0]), int(row[2]))
            for row in (line.split(None, 4) for line in text.splitlines()[1:])]


def test_top_counts_recursion_once(post):
    trace = till().tree("main\n  refund\n    refund\n      checkout\n  checkout\n  checkout\n")
    assert post("symbolize", trace, format="top").ok().text == (
        "       self   share      total   share  function, by calls\n"
        "          3   50.0%          3   50.0%  checkout\n"
        "          2   33.3%          3   50.0%  refund\n"
        "          1   16.7%          6  100.0%  main\n")
    assert top_rows(post("symbolize", trace, format="top", top=1, depth=2).text) == [
        ("checkout", 2, 2)]


def test_top_of_a_random_tree_equals_its_stacks_counted_by_hand(post):
    generator, stack, lines, own, total = random.Random(3), [], [], Counter(), Counter()
    for _ in range(2000):
        stack[generator.randint(0, min(len(stack), 7)):] = [f"filler{generator.randrange(5)}"]
        lines.append("  " * (len(stack) - 1) + stack[-1])
        own[stack[-1]] += 1
        total.update(set(stack))
    rows = top_rows(post("symbolize", till().tree("\n".join(lines)), format="top").ok().text)
    assert rows == sorted(((name, own[name], total[name]) for name in own),
                          key=lambda row: (-row[1], -row[2]))


def test_top_keeps_unknown_code_apart_by_module_and_can_go_by_line(post, shared_daemon):
    reply = shared_daemon.post("/v1/symbolize", b"0x10 (a)\n0x20 (a)\n0x10 (b)\n", format="top")
    assert top_rows(reply.ok().text) == [("?? (a)", 2, 2), ("?? (b)", 1, 1)]
    rows = top_rows(post("symbolize", till().tree("in_weigh"), format="top", lines=True,
                         inlines=True).ok().text)
    assert [(name.split()[0], name.split(":")[1], own) for name, own, _ in rows] == [
        ("weigh", "3", 1), ("checkout", "6", 0)]


def test_a_crash_log_has_a_tree_a_flame_graph_and_top(shared_daemon, post):
    log = crash_log(["in_weigh", "main"], ["refund", "main"], ["in_weigh", "main"])
    log += b"    #0 0x1000 in handler /src/handler.c:3\n    #1 0x2000  (<unknown module>)\n"
    flame = shared_daemon.post("/v1/tree/flame", log).ok().json
    assert (flame["unit"], flame["node"]["total"]) == ("backtraces", "4")
    assert [(node["function"], node["self"], node["total"], node.get("role"))
            for node in flame["nodes"]] == [
        ("main", "0", "3", None), ("??", "0", "1", None), ("checkout", "0", "2", None),
        ("refund", "1", "1", None), ("handler", "1", "1", None), ("weigh", "2", "2", "inlined")]
    assert top_rows(shared_daemon.post("/v1/symbolize", log, format="top").ok().text) == [
        ("weigh", 2, 2), ("handler", 1, 1), ("refund", 1, 1), ("main", 0, 3), ("checkout", 0, 2),
        ("??", 0, 1)]
    assert "/v1/symbolize" in post("orderfile", log).problem(422, "bad_trace")["detail"]


@pytest.mark.parametrize("depth", [5000, 5001, 5002, 10_001, 10_002, 17_000])
def test_a_deep_backtrace_keeps_its_outermost_frames_and_its_innermost(shared_daemon, depth):
    log = "".join(f"    #{number} 0x1000 in f{number} /a.c:1\n" for number in range(depth))
    names = [f"f{number}" for number in reversed(range(depth))]
    expected = names if depth == 5000 else [*names[:5000], "...", "f0"]
    reply = shared_daemon.post("/v1/symbolize", log.encode(), format="folded").ok()
    assert reply.text == ";".join(expected) + " 1\n"


def test_timed_calls_weigh_their_time_or_their_number(shared_daemon):
    def post(route, **options):
        return shared_daemon.post(f"/v1/{route}", timed_log([1000, 3000]), on_missing="continue",
                                  **options)

    assert post("symbolize", format="folded").ok().text == "?? 2\n??;?? 2\n"
    assert post("symbolize", format="folded", value="time").text == "?? 40\n??;?? 4000\n"
    assert post("symbolize", format="folded", value="time", depth=1).text == "?? 4040\n"
    assert post("symbolize", format="folded", per_thread=True, depth=1).text == "thread_1_1;?? 2\n"
    assert [line.split() for line in post("xray", format="top").ok().text.splitlines()[1:]] == [
        "4.000 us 99.0% 4.000 us 99.0% #2".split(), "40 ns 1.0% 4.040 us 100.0% #1".split()]
    assert post("symbolize", format="top").text.splitlines()[1].split()[:2] == ["4.040", "us"]
    by_calls = post("tree", value="calls").ok().json
    assert (by_calls["unit"], by_calls["node"]["total"]) == ("calls", "4")
    refusal = post("symbolize", format="top", value="bytes").problem(400, "bad_option")
    assert "calls, time" in refusal["detail"]


def test_a_trace_has_the_views_and_formats_that_it_lists(shared_daemon, post):
    binary = build_id(till().program)
    for trace, title, views, routes in [
        (till().tree(OUTLINE), "Call tree", "tree flame pages", "symbolize orderfile"),
        (crash_log(["main"]), "Crash log", "log tree flame", "symbolize crashes"),
        (b"no frame here\n", "Crash log", "log", "symbolize crashes"),
        (b"# FDATA: 1 main #main# 3\n", "BOLT directives", "", "fdata"),
    ]:
        stored = shared_daemon.post("/v1/traces", trace).ok().json
        assert (stored["kind_title"], stored["views"]) == (title, views.split())
        assert stored["is_log"] == ("log" in views)
        assert {each["route"] for each in stored["formats"]} == set(routes.split())
        for each in stored["formats"]:
            ids = [stored["trace_id"]] * (2 if each["format"].startswith("compare") else 1)
            shared_daemon.post(f"/v1/{each['route']}", trace=ids, build_id=binary,
                               format=each["format"]).ok()
        assert (post("tree", trace).status == 200) == ("tree" in views)
