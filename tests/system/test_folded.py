"""Folded stacks as an input."""

import random
from collections import Counter

import pytest

STACKS = b"main;parse;read 3\nmain;draw(int, char) 5\nmain;parse 2\nmain;parse;read 1\n"
MERGED = "main;parse 2\nmain;parse;read 4\nmain;draw(int, char) 5\n"


@pytest.fixture
def fold(shared_daemon):
    return lambda text, **options: shared_daemon.post("/v1/symbolize", text, format="folded",
                                                      **options)


def test_they_have_a_tree_a_flame_graph_and_top(shared_daemon):
    stored = shared_daemon.post("/v1/traces", STACKS).ok().json
    assert (stored["kind"], stored["views"]) == ("folded", ["tree", "flame", "top"])
    flame = shared_daemon.post("/v1/tree/flame", trace=stored["trace_id"]).ok().json
    assert (flame["unit"], flame["node"]["total"]) == ("samples", "11")
    assert [(node["function"], node["self"], node["total"]) for node in flame["nodes"]] == [
        ("main", "0", "11"), ("parse", "2", "6"), ("draw(int, char)", "5", "5"), ("read", "4", "4")]
    assert shared_daemon.post("/v1/symbolize", STACKS, format="top", top=2).ok().text == (
        "       self   share      total   share  function, by samples\n"
        "          5   45.5%          5   45.5%  draw(int, char)\n"
        "          4   36.4%          4   36.4%  read\n")


def test_random_stacks_keep_their_sums(fold):
    generator = random.Random(1)
    names = ["main", "a b", "0x1f", "#7", "f<1, 2>", "run (a.py:3)", "é", "do_sys_[k]"]
    lines = [(";".join(generator.choices(names, k=generator.randint(1, 4))),
              generator.randint(1, 10**12)) for _ in range(3000)]
    sums = Counter()
    for stack, weight in lines:
        sums[stack] += weight
    reply = fold("".join(f"{stack} {weight}\n" for stack, weight in lines).encode()).ok()
    assert sorted(reply.text.splitlines()) == sorted(f"{each} {sums[each]}" for each in sums)


@pytest.mark.parametrize("text", [
    STACKS, STACKS.replace(b"\n", b"\r\n"), STACKS.decode().encode("utf-16"), STACKS.rstrip(),
    b"My profile\n\n# by hand\n" + STACKS, STACKS.replace(b" 3", b"\t3.00 "),
    STACKS.replace(b" 3", b"; 3"),
])
def test_as_users_save_them(fold, text):
    assert fold(text).ok().text == MERGED


@pytest.mark.parametrize("text", [
    "0x1f;0x20 3\n", "#1 40\n#1;#2 4000\n", "frame;" * 2000 + "f 1\n",
], ids=["addresses", "ids", "long"])
def test_they_are_told_from_other_kinds(fold, text):
    assert fold(text.encode()).ok().text == text


@pytest.mark.parametrize("text", [
    "step 1\nstep 2\n", "started; pid 7\n", "\033[1;32mpassed\033[0m 5\n", "a;b 1\nand\nmore\n",
])
def test_other_text_stays_a_log(shared_daemon, text):
    assert shared_daemon.post("/v1/symbolize", text.encode(), format="text").ok().text == text


def test_a_pipe_that_begins_like_them_is_passed_on(shared_daemon):
    piece = b"\n" + STACKS
    assert shared_daemon.post("/v1/symbolize/survey", piece, detect=True).ok().json["is_log"]
    assert not shared_daemon.post("/v1/symbolize/survey", piece, kind="folded").json["is_log"]


def test_what_is_cut_off_by_depth_weighs_on_its_caller(fold):
    assert fold(STACKS, depth=2).text == "main;parse 6\nmain;draw(int, char) 5\n"
    assert fold(STACKS, exclude_symbol="parse").text == "main;draw(int, char) 5\n"


def test_an_excluded_stack_has_no_weight_at_any_depth(fold):
    text = b"main;parse;read;copy 4\nmain;parse;scan 2\nmain;draw 5\n"
    assert fold(text, depth=2, exclude_symbol="read").ok().text == "main;parse 2\nmain;draw 5\n"


def test_fractions_and_two_columns(shared_daemon, fold):
    assert fold(b"a;b 0.25\na;c 2\n").ok().text == "a;b 25\na;c 200\n"
    assert "multiplied by 100" in shared_daemon.post("/v1/symbolize", b"a;b 0.25\n").text
    assert fold(b"a;b 1 2\na;c 3 0\n").text == "a;b 2\n"
    assert fold(b"a;b 1 2\na;c 3 0\n", value="before").text == "a;b 1\na;c 3\n"
    assert fold(b"a;line 1 2\na;c 3\n").text == "a;line 1 2\na;c 3\n"


@pytest.mark.parametrize("line, cause", [
    (b"main;parse", "not a folded stack"), (b"main;parse -3", "not a folded stack"),
    (b"main;parse 1,200", "not a folded stack"), (b"main 18446744073709551616", "64 bits"),
])
def test_a_fault_is_named_with_its_line(fold, line, cause):
    detail = fold(STACKS + line + b"\n" + STACKS).problem(422, "bad_trace")["detail"]
    assert "line 5" in detail and cause in detail


def test_a_refusal_lists_each_option_once(shared_daemon):
    for route in "symbolize", "tree", "xray":
        reply = shared_daemon.post(f"/v1/{route}", STACKS, colour="red")
        names = reply.problem(400, "bad_option")["detail"].split("choose from: ")[1].split(", ")
        assert "demangle" in names and len(names) == len(set(names))
