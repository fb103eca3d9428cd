"""The routes that aggregate a trace: its tree, flame graph, latencies and pages."""

import random
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.toolchain import build_id
from harness.views import FILLERS, MARKUP, OUTLINE, till, timed_log
from harness.xray import llvm_records, recorded


def stored(daemon, trace, program=None):
    """Stores both, and returns a function that asks a route about them."""
    body = {"traces": [daemon.post("/v1/traces", trace).ok().json["trace_id"]]}
    if program:
        body["build_id"] = daemon.upload(program)["digest"]
    return lambda route, **options: daemon.post(f"/v1/{route}", json=body | options)


def rows(nodes, *keys):
    return [tuple(node.get(key) for key in keys) for node in nodes]


@pytest.fixture(scope="module")
def ask(shared_daemon):
    return stored(shared_daemon, till().tree(OUTLINE), till().program)


def test_calls_merge_by_stack_and_siblings_come_in_either_order(ask):
    top = ask("tree").ok().json
    assert (top["unit"], top["stacks"], top["node"]["total"]) == ("calls", 6, "9")
    (main,) = top["children"]
    keys = "function", "index", "calls", "self", "total"
    assert rows(ask("tree", node=main["id"]).json["children"], *keys) == [
        ("checkout", 0, 3, "0", "6"), ("refund", 1, 1, "1", "1"), (MARKUP, 2, 1, "1", "1")]
    page = ask("tree", node=main["id"], sort="first", offset=1, limit=1).json
    assert rows(page["children"], "function", "index") == [("checkout", 1)]
    assert "no node 7" in ask("tree", node=7).problem(400, "bad_option")["detail"]


def test_a_match_leads_to_its_ancestors_with_their_places(ask):
    found = ask("tree/search", search="OPERATOR<").json
    assert (found["count"], found["total"]) == (1, "3")
    path = ask("tree", node=found["matches"][0]["id"], ancestors=True).json
    assert rows([*path["ancestors"], path["node"]], "function", "line", "role") == [
        (None, None, None), ("main", 8, None), ("checkout", 6, None), ("weigh", 3, "inlined"),
        ("operator<(price, price)", 5, None)]
    by_file = ask("tree/search", search="till.cc", offset=1, limit=2).json
    assert (by_file["count"], by_file["total"]) == (6, "9")
    assert rows(by_file["matches"], "function") == [("checkout",), ("weigh",)]
    assert ask("tree/search", search="weigh", inlines=False).json["count"] == 0


def test_a_flame_graph_is_pruned_by_width_and_depth(ask):
    narrow = ask("tree/flame", width=3).json
    assert [node["function"] for node in narrow["nodes"]] == [
        "main", "checkout", "weigh", "operator<(price, price)"]
    assert not narrow["truncated"]
    shallow = ask("tree/flame", node=narrow["nodes"][0]["id"], depth=1).json
    assert (len(shallow["nodes"]), shallow["truncated"]) == (3, True)


def test_a_random_tree_equals_its_stacks_counted_by_hand(shared_daemon):
    generator, stack, lines, stacks = random.Random(1), [], [], Counter()
    for _ in range(3000):
        stack[generator.randint(0, min(len(stack), 4)):] = [f"filler{generator.randrange(3)}"]
        lines.append("  " * (len(stack) - 1) + stack[-1])
        stacks[tuple(stack)] += 1
    ask = stored(shared_daemon, till().tree("\n".join(lines)), till().program)
    with ThreadPoolExecutor(3) as pool:
        replies = list(pool.map(lambda _: ask("tree/flame", width=3000).body, range(3)))
    assert len(set(replies)) == 1
    paths, counted = {0: ()}, {}
    for node in ask("tree/flame", width=3000).json["nodes"]:
        paths[node["id"]] = paths[node["parent"]] + (node["function"],)
        counted[paths[node["id"]]] = int(node["self"])
    assert counted == stacks


def test_threads_can_stay_apart_and_depth_is_bounded(shared_daemon):
    trace = b"# thread a\n" + till().tree("main") + b"# thread b\n" + till().tree("main")
    ask = stored(shared_daemon, trace, till().program)
    assert rows(ask("tree").json["children"], "function", "calls") == [("main", 2)]
    assert rows(ask("tree", per_thread=True).json["children"], "function", "role") == [
        ("a", "thread"), ("b", "thread")]
    deep = b"".join(b"\t" * depth + b"0x10 (a)\n" for depth in range(5003))
    reply = shared_daemon.post("/v1/tree/search", deep, search="?", offset=4999).json
    assert (reply["count"], reply["total"]) == (5001, "5003")
    assert rows(reply["matches"], "self", "total") == [("1", "4"), ("3", "3")]
    assert any("deeper than 5000" in warning for warning in reply["warnings"])


def test_a_cached_tree_follows_uploads_and_deletions_and_reads_no_trace(daemon):
    trace = f"# build-id {build_id(till().program)} (till)\n".encode() + till().tree(OUTLINE)
    ask = stored(daemon, trace)
    unknown = ask("tree").json
    assert rows(unknown["children"], "function", "reason", "address") == [
        ("??", "module_missing", hex(till().addresses["main"]))]
    binary = daemon.upload(till().program)["digest"]
    named = ask("tree").json
    assert named["children"][0]["function"] == "main" and named["tree_id"] != unknown["tree_id"]
    daemon.restart()
    assert ask("tree").json == named

    (listed,) = daemon.get("/v1/traces").json["traces"]
    assert (listed["kind"], listed["size"], listed["keep"]) == ("calltree", len(trace), True)
    (file,) = daemon.state.rglob(listed["trace_id"])
    file.chmod(0o600)
    file.write_bytes(b"?" * len(trace))
    assert ask("tree").json == named
    file.write_bytes(trace)
    daemon.delete(f"/v1/binaries/{binary}").ok()
    assert ask("tree").json["children"] == unknown["children"]
    daemon.delete(f"/v1/traces/{listed['trace_id']}").ok()
    ask("tree").problem(404, "not_found")


def test_trees_stay_within_half_of_the_memory_limit(start_daemon):
    def tree_of(stacks, module):
        callees = "".join(f"\t{callee + 1:#x} ({module})\n" for callee in range(99))
        return "".join(f"{caller + 1:#x} ({module})\n{callees}"
                       for caller in range(stacks // 100)).encode()

    daemon = start_daemon("--memory-limit", "16M")
    too_large = tree_of(100_000, "large")
    for reply in daemon.post("/v1/tree", too_large), stored(daemon, too_large)("tree"):
        assert "--memory-limit" in reply.problem(413, "too_large")["detail"]
    rivals = [stored(daemon, tree_of(60_000, name)) for name in "abcd"]
    with ThreadPoolExecutor(len(rivals)) as pool:
        replies = list(pool.map(lambda ask: ask("tree", limit=0), rivals))
    assert {reply.status for reply in replies} in ({200}, {200, 503})
    assert [ask("tree", limit=0).ok().json["stacks"] for ask in rivals] == [60_000] * 4


def test_latencies_histogram_and_slowest_calls(shared_daemon, ask):
    durations = random.Random(2).sample(range(50_000), 400) + [0, 7, 8, 1 << 40]
    log = stored(shared_daemon, timed_log(durations))
    table = log("latencies", sort="self", order="asc").json
    assert rows(table["functions"], "function", "count", "self") == [
        ("#1", 404, str(404 * 20)), ("#2", 404, str(sum(durations)))]
    assert rows(log("latencies", search="#2").json["functions"], "median") == [
        (str(sorted(durations)[202]),)]
    detail = log("latencies/function", function_id=2).json
    edge = 0
    for bucket in detail["histogram"]:
        low, high = int(bucket["min"]), int(bucket["max"])
        assert (low, bucket["count"]) == (edge, sum(low <= each <= high for each in durations))
        edge = high + 1
    assert sum(bucket["count"] for bucket in detail["histogram"]) == len(durations)
    assert [int(call["duration"]) for call in detail["slowest"]] == sorted(durations)[:-11:-1]
    assert rows(detail["slowest"][0]["stack"], "function") == [("#2",), ("#1",)]
    assert log("tree").json["node"]["total"] == str(sum(durations) + 404 * 20)
    log("latencies/function", function_id=3).problem(400, "bad_option")
    ask("latencies").problem(422, "bad_trace")


def test_a_real_log_has_the_calls_of_llvm_xray(shared_daemon):
    real = recorded("basic-threads")
    theirs = Counter(name for _, _, _, kind, name, _ in llvm_records(real.program, real.log)
                     if kind.startswith("function-enter"))
    ask = stored(shared_daemon, real.log, real.program)
    ours, text = ask("latencies").json["functions"], ask("symbolize", format="text").body.decode()
    assert dict(rows(ours, "function", "count")) == theirs
    for row in ours:
        head = "".join(Path(row["file"]).read_text().splitlines()[:row["line"]][-2:])
        assert re.findall(r"(\w+)(?:<.*>)?(?:\(|$)", row["function"])[0] in head
        assert f"{row['function']} ({row['file']}:{row['line']}:" in text


@pytest.mark.parametrize("cells", [1024, 7])
def test_pages_before_and_after(shared_daemon, cells):
    names = [f"filler{number}" for number in range(0, FILLERS, 20)]
    size = till().addresses["filler1"] - till().addresses["filler0"]
    touched = {(till().addresses[name] + byte) // 4096 for name in names for byte in (0, size - 1)}
    ask = stored(shared_daemon, till().tree("\n".join(names)), till().program)
    maps = ask("orderfile/pages", cells=cells).ok().json
    first, per_cell = int(maps["start"], 16) // 4096, maps["pages_per_cell"]
    assert maps["cell_count"] <= cells and maps["bytes"] == len(names) * size
    assert dict(rows(maps["before"]["cells"], "cell", "pages")) == Counter(
        (page - first) // per_cell for page in touched)
    assert (maps["before"]["pages"], maps["after"]["pages"]) == (len(touched), 4)
    assert sum(cell["bytes"] for cell in maps["after"]["cells"]) == maps["bytes"]
