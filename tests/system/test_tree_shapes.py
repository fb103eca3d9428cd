"""One function over all stacks, inverted trees and baselines, against sums made here."""

import random
from collections import Counter

import pytest

from harness.access import caller, token_flags
from harness.views import OUTLINE, till, timed_log


def random_stacks(seed):
    """Few functions, so that they recurse, also through one another."""
    chance = random.Random(seed)
    stacks = Counter[tuple[str, ...]]()
    for _ in range(60):
        stacks[tuple(chance.choices("abcde", k=chance.randint(1, 7)))] += chance.randint(1, 50)
    return stacks


def store(daemon, trace):
    if not isinstance(trace, bytes):
        trace = "".join(f"{';'.join(stack)} {weight}\n" for stack, weight in trace.items()).encode()
    return daemon.post("/v1/traces", trace).ok().json["trace_id"]


def ask(daemon, route, trace, **options):
    return daemon.post(f"/v1/{route}", json={"traces": [store(daemon, trace)], **options})


def prefix_totals(stacks):
    totals = Counter[tuple[str, ...]]()
    for stack, weight in stacks.items():
        totals.update({stack[:end]: weight for end in range(1, len(stack) + 1)})
    return totals


def by_path(flame, key="total"):
    paths: dict[int, tuple[str, ...]] = {0: ()}
    for node in flame["nodes"]:
        paths[node["id"]] = *paths[node["parent"]], node["function"]
    return {paths[node["id"]]: int(node[key]) for node in flame["nodes"]}


def totals(tallies, key="function"):
    assert tallies["count"] == len(tallies["rows"])
    weights = [int(row["total"]) for row in tallies["rows"]]
    assert weights == sorted(weights, reverse=True)
    return {row[key]: weight for row, weight in zip(tallies["rows"], weights)}


@pytest.mark.parametrize("seed", range(3))
def test_a_stack_counts_once_for_a_function_and_for_each_of_its_calls(shared_daemon, seed):
    stacks = random_stacks(seed)
    calls = Counter[tuple[str, str]]()
    for stack, weight in stacks.items():
        calls.update(dict.fromkeys(zip(stack, stack[1:]), weight))
    for name in "abc":
        found = ask(shared_daemon, "tree/function", stacks, function=name).ok().json
        assert (int(found["function"]["total"]), int(found["function"]["self"])) == (
            sum(weight for stack, weight in stacks.items() if name in stack),
            sum(weight for stack, weight in stacks.items() if name == stack[-1]))
        assert totals(found["callers"]) == {a: n for (a, b), n in calls.items() if b == name}
        assert totals(found["callees"]) == {b: n for (a, b), n in calls.items() if a == name}


def test_a_function_must_be_named_and_may_be_absent(shared_daemon):
    stacks = random_stacks(0)
    assert "function is missing" in ask(shared_daemon, "tree/function", stacks).problem(
        400, "bad_option")["detail"]
    for options in {"function": "z"}, {"function": "a", "function_module": "libz.so"}:
        assert "function" not in ask(shared_daemon, "tree/function", stacks, **options).ok().json
    few = ask(shared_daemon, "tree/function", stacks, function="a", limit=2).json["callers"]
    assert (few["count"], len(few["rows"])) == (5, 2)


def test_the_lines_of_a_function_are_those_of_its_samples(shared_daemon, bakery):
    shared_daemon.upload(bakery.program)
    found = ask(shared_daemon, "tree/function", bakery.data.read_bytes(), function="bakery",
                function_module="bakery", inlines=False, lines=True).ok().json
    source = (bakery.program.parent / "main.c").read_text().splitlines()
    line = 1 + next(i for i, text in enumerate(source) if "void bakery" in text)
    samples = sum("bakery" in [name for name, _, _ in each.frames] for each in bakery.samples)
    assert totals(found["lines"], "line") == {line: samples}


@pytest.mark.parametrize("seed", range(3))
def test_an_inverted_tree_is_that_of_the_reversed_stacks(shared_daemon, seed):
    stacks = random_stacks(seed)
    flame = ask(shared_daemon, "tree/flame", stacks, inverted=True, width=100_000).ok().json
    assert by_path(flame) == prefix_totals({stack[::-1]: n for stack, n in stacks.items()})


def test_threads_stay_on_top_of_an_inverted_tree(shared_daemon):
    flame = ask(shared_daemon, "tree/flame", timed_log([1000, 3000]), inverted=True,
                per_thread=True).ok().json
    assert flame["nodes"][0]["role"] == "thread"
    assert {path[1:]: total for path, total in by_path(flame).items()} == {
        (): 4040, ("#2",): 4000, ("#2", "#1"): 4000, ("#1",): 40}


def test_an_inverted_tree_that_is_too_large_is_exact_as_far_as_it_goes(shared_daemon):
    """Each of 1,000 leaves under one trunk has a copy of it."""
    trunk = [f"{depth:#x} (m)" for depth in range(1, 2101)]
    trace = "".join(f"{' ' * depth}{line}\n" for depth, line in enumerate(trunk))
    trace += "".join(f"{' ' * len(trunk)}{leaf:#x} (m)\n" for leaf in range(0x1000, 0x1000 + 1000))
    top = ask(shared_daemon, "tree", trace.encode(), inverted=True, limit=1000).ok().json
    assert top["node"]["total"] == "3100" and {row["total"] for row in top["children"]} == {"1"}
    assert 2_000_000 <= top["stacks"] < 2_003_100
    assert any("innermost frames of each stack" in text for text in top["warnings"])


@pytest.mark.parametrize("inverted", [False, True])
def test_a_baseline_merges_with_the_tree(shared_daemon, inverted):
    before, after = random_stacks(1), random_stacks(2)
    flame = ask(shared_daemon, "tree/flame", after, baseline=store(shared_daemon, before),
                inverted=inverted, width=100_000).ok().json
    old, new = (prefix_totals({stack[::-1 if inverted else 1]: n for stack, n in stacks.items()})
                for stacks in (before, after))
    assert by_path(flame) == new
    assert by_path(flame, "baseline_total") == {path: old[path] for path in new}
    assert (int(flame["node"]["baseline_total"]), flame["baseline"]["scale"]) == (before.total(), 1)


def test_a_baseline_has_binaries_of_its_own(shared_daemon):
    binary = shared_daemon.upload(till().program)["digest"]
    baseline = store(shared_daemon, till().tree("main\n  refund\n  refund"))

    def refunds(**options):
        flame = ask(shared_daemon, "tree/flame", till().tree(OUTLINE), modules={"till": binary},
                    baseline=baseline, **options).ok().json
        status = flame["baseline"]["modules"][0]["status"]
        return by_path(flame, "baseline_total")["main", "refund"], status == "ok"

    assert refunds() == (0, False)
    assert refunds(baseline_module=[f"till={binary}"]) == (2, True)


def test_a_baseline_must_be_stored_and_visible(start_daemon, tmp_path):
    daemon = start_daemon(*token_flags(tmp_path))
    alice, bob = caller(daemon, "alice"), caller(daemon, "bob")
    baseline = store(alice, random_stacks(1))
    ask(alice, "tree", random_stacks(2), baseline=baseline).ok()
    assert ask(bob, "tree", random_stacks(2), baseline=baseline).problem(
        404, "not_found")["detail"].startswith("the baseline")
    alice.post("/v1/tree", b"a;b 1\n", baseline=baseline).problem(400, "bad_option")
    ask(alice, "tree", random_stacks(2), baseline_module="a=fb66").problem(400, "bad_option")
    alice.delete(f"/v1/traces/{baseline}").ok()
    ask(alice, "tree", random_stacks(2), baseline=baseline).problem(404, "not_found")


def test_weights_of_other_things_have_no_scale(shared_daemon):
    baseline = store(shared_daemon, timed_log([1000]))
    assert "scale" not in ask(shared_daemon, "tree", random_stacks(1),
                              baseline=baseline).ok().json["baseline"]


def test_a_search_finds_what_stands_for_an_unknown_name(shared_daemon):
    trace = b"0x1234 (lib)\n  0x99 (lib)\n"
    assert [ask(shared_daemon, "tree/search", trace, search=text).ok().json["count"]
            for text in ("0X123", "0x", "lib")] == [1, 2, 0]
