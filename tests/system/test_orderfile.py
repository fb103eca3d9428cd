"""Making orderfiles and checking layouts: requests, modules, merging, verdicts and refusals."""

import itertools
import random

import pytest

from harness.ordering import FORMATS, PAGE, call_tree, functions, least_pages, link, pages
from harness.startup import Program, made_from
from harness.toolchain import build_id, compile_program, run, symbol_addresses
from harness.unverified import other_warnings

BLOCK = 1024
BLOCKS = [f"b{number}" for number in range(160)]


def blocks(path, names=BLOCKS, size=BLOCK):
    """A library of functions of one size, in that order, from the start of a page."""
    source = ".text\n.p2align 14\nlinker_script_start_of_text:\n" + "".join(
        f".globl {name}\n.type {name},@function\n{name}: .fill {size},1,0xc3\n.size {name},{size}\n"
        for name in names)
    run("gcc", "-shared", "-nostdlib", "-Wl,--build-id", "-xassembler", "-", "-o", path,
        input=source)
    return path


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return blocks(tmp_path_factory.mktemp("blocks") / "app")


@pytest.fixture(scope="module")
def plugin(app):
    return blocks(app.with_name("plugin"), ["p0", "p1", "p2"])


@pytest.fixture
def post(shared_daemon, app):
    """Posts traces, given as text or as lists of names, with the binary unless there are others."""
    def send(*traces, route="/v1/orderfile", binaries=(app,), target=None, **options):
        texts = [each if isinstance(each, str) else call_tree(app, each) for each in traces]
        parts = [("trace", (f"t{n}", text.encode())) for n, text in enumerate(texts)]
        parts += [("binary", each) for each in binaries] + ([("target", target)] if target else [])
        return shared_daemon.post(route, parts=parts, **options)
    return send


@pytest.fixture
def order(post):
    return lambda *traces, **options: post(*traces, format="symbols", **options).ok().text.split()


@pytest.fixture
def check(post):
    return lambda *traces, **options: post(*traces, route="/v1/orderfile/check", **options)


def test_each_function_comes_once_in_order_of_first_use(post, app):
    inside = f"{symbol_addresses(app)['b7'] + 5:#x} (app)\n"
    reply = post(call_tree(app, ["b9", "b7", "b9", "b1"]) + inside + "0x1 (app)\n").ok().json
    assert reply["order"] == [
        {"name": name, "function": name, "aliases": [], "size": BLOCK, "traces": 1}
        for name in ["b9", "b7", "b1"]]
    assert (reply["module"], reply["binary"]["build_id"]) == ("app", build_id(app))
    assert (reply["unresolved"], reply["unmatched"]) == (1, [])


def test_traces_of_every_kind_merge(order, app):
    at = symbol_addresses(app)
    log = f"70000000-70100000 r-xp 00000000 08:01 1 /opt/app\nsecs usecs pid func\n" \
          f"1 2 3:3 {0x70000000 + at['b2']:#x}\n1 3 3:3 {0x70000000 + at['b3']:#x}\n"
    dump = f"{2 * BLOCK + 9}\n{3 * BLOCK + 9}\n"
    assert order(log) == order(dump) == order(["b2", "b3"], log, dump) == ["b2", "b3"]


def test_stored_traces_and_a_target_by_id(daemon, app, tmp_path):
    target = blocks(tmp_path / "release", ["b2.isra.0", "b1", "b1.part.0", "b1.cold", "b10"])
    trace = daemon.post("/v1/traces", call_tree(app, ["b1", "b3", "b2"])).ok().json["trace_id"]
    job = {"traces": [trace], "modules": {"app": daemon.upload(app)["build_id"]},
           "target": build_id(target)}
    assert "target" in daemon.post("/v1/orderfile", json=job).problem(404, "missing")["detail"]
    daemon.upload(target)
    reply = daemon.post("/v1/orderfile", json=job).ok().json
    assert [each["name"] for each in reply["order"]] == ["b1", "b1.part.0", "b2.isra.0"]
    assert reply["unmatched"] == ["b3"]


def test_traces_of_different_builds_merge(shared_daemon, order, app, tmp_path):
    older = blocks(tmp_path / "older", ["b5", "gone", "b4"])
    modules = [f"v1/app={shared_daemon.upload(older)['digest']}",
               f"v2/app={shared_daemon.upload(app)['digest']}"]
    traces = call_tree(app, ["b4", "b6"], "v2/app"), call_tree(older, ["b4", "gone"], "v1/app")
    assert order(*traces, binaries=[], module=modules) == ["b4", "b6"]


def test_a_long_list_of_unmatched_names_is_cut_only_in_the_warning(post, tmp_path):
    names = [f"function_with_a_long_name_{number}" for number in range(200)]
    traced = blocks(tmp_path / "app", names, 16)
    inlined = blocks(tmp_path / "inlined", names[:2], 16)
    reply = post(call_tree(traced, names), binaries=[traced], target=inlined).ok()
    assert reply.json["unmatched"] == names[2:] and not other_warnings(reply.json["warnings"])
    target = blocks(tmp_path / "new", names[:2] + [f"new_{number}" for number in range(8)], 16)
    request = {"binaries": [traced], "target": target}
    assert post(call_tree(traced, names), **request).ok().json["unmatched"] == names[2:]
    reply = post(call_tree(traced, names), format="symbols", **request).ok()
    (warning,) = other_warnings(reply.warnings)
    assert warning.startswith("198 of 200") and warning.endswith("the format json lists")


def test_an_address_in_a_function_that_encloses_another(order, tmp_path):
    source = ("outer: .fill 16,1,0x90\ninner: .fill 16,1,0x90\n.size inner,16\n.fill 16,1,0x90\n"
              ".size outer,48\n.type outer,@function\n.type inner,@function\n")
    run("gcc", "-shared", "-nostdlib", "-xassembler", "-", "-o", tmp_path / "app", input=source)
    start = symbol_addresses(tmp_path / "app")["outer"]
    assert order(f"{start + 40:#x} (app)\n{start + 20:#x} (app)\n",
                 binaries=[tmp_path / "app"]) == ["outer", "inner"]


class TestModules:
    @pytest.fixture
    def trace(self, app, plugin):
        return call_tree(app, ["b1"]) + call_tree(plugin, ["p2", "p0"], "/lib/plugin")

    def test_several_need_a_choice(self, post, order, trace, app, plugin):
        both = [app, plugin]
        detail = post(trace, binaries=both).problem(422, "unbound_module")["detail"]
        assert "app, /lib/plugin" in detail and "order_module" in detail
        for name in ["/lib/plugin", "plugin", build_id(plugin)]:
            assert order(trace, binaries=both, order_module=name) == ["p2", "p0"]
        post(trace, binaries=both, order_module="other").problem(422, "unbound_module")

    def test_the_target_chooses(self, order, trace, app, plugin, tmp_path):
        target = blocks(tmp_path / "release", ["p0", "p2.isra.0", "b1"])
        assert order(trace, binaries=[app, plugin], target=target) == ["p2.isra.0", "p0"]

    def test_a_missing_one_fails_unless_that_is_allowed(self, post, order, trace):
        assert "/lib/plugin" in post(trace).problem(422, "unbound_module")["detail"]
        assert order(trace, on_missing="continue") == order(trace, order_module="app") == ["b1"]
        post(trace, order_module="plugin").problem(422, "unbound_module")

    def test_without_any_binary_there_is_no_verdict(self, post, check):
        reply = post(["b1"], binaries=[], on_missing="continue").ok().json
        assert (reply["order"], reply["unresolved"]) == ([], 1) and reply["warnings"]
        check(["b1"], binaries=[], on_missing="continue").problem(422, "unbound_module")

    def test_the_sole_exe_chooses(self, shared_client, app, plugin):
        trace = call_tree(app, ["b1"], str(app)) + call_tree(plugin, ["p2"], str(plugin))
        assert shared_client.run("orderfile", "-e", plugin, "-", input=trace).stdout == "p2\n"
        assert shared_client.run("orderfile", "-e", plugin, "--order-module", "app", "-",
                                 input=trace).stdout == "b1\n"
        assert "--order-module" in shared_client.run("orderfile", "-", input=trace, status=1).stderr

    def test_a_trace_without_the_module_is_named(self, post, app, plugin):
        reply = post(["b1"], call_tree(plugin, ["p0"], "plugin"), binaries=[app, plugin],
                     order_module="app", format="symbols").ok()
        assert (reply.text, other_warnings(reply.warnings)) == ("b1\n", ["t1 has no call in app"])


@pytest.mark.parametrize("route", ["/v1/orderfile", "/v1/orderfile/check"])
class TestRefusals:
    def test_another_build_id(self, post, app, route):
        post("# build-id 0123abcd app\n" + call_tree(app, ["b1"]), route=route).problem(
            422, "mismatch")

    def test_most_addresses_unresolved_in_one_of_the_traces(self, post, app, route):
        misfit = call_tree(app, ["b1"]) + "0x1 (app)\n0x2 (app)\n"
        detail = post(BLOCKS, misfit, route=route).problem(422, "mismatch")["detail"]
        assert detail.startswith("t1: 2 of its 3 addresses are in no function of app")

    def test_entries_of_another_layout(self, post, tmp_path, route):
        other = blocks(tmp_path / "other", size=BLOCK - 48)
        post(call_tree(other, BLOCKS), route=route).problem(422, "mismatch")

    def test_a_target_that_is_another_program(self, post, plugin, tmp_path, route):
        post(["b1"], target=plugin, route=route).problem(422, "mismatch")
        post(BLOCKS, target=blocks(tmp_path / "one", ["b0"]), route=route).problem(422, "mismatch")

    def test_a_stripped_target(self, post, tmp_path, route):
        target = compile_program(tmp_path / "stripped", "int main(void) {}", "-s")
        post(["b1"], target=target, route=route).problem(422, "no_symbols")

    def test_a_target_that_is_no_binary_or_given_twice(self, post, app, route):
        post(["b1"], target=("notes", b"text"), route=route).problem(422, "not_elf")
        post(["b1"], target=app, route=f"{route}?target=abcd").problem(400, "bad_request")

    def test_no_calls(self, post, route):
        post("\n", route=route).problem(422, "bad_trace")

    def test_too_many_traces(self, shared_daemon, route):
        reply = shared_daemon.post(route, json={"traces": ["sha256-" + "0" * 64] * 1001})
        assert "at most 1000" in reply.problem(400, "bad_request")["detail"]

    @pytest.mark.parametrize("name, value", [
        ("page_size", "0"), ("page_size", "5000"), ("page_size", "4G"), ("format", "folded"),
        ("max_ratio", "0.9"), ("max_ratio", "nan"), ("max_ratio", "2x"), ("max_pages", "0")])
    def test_bad_options(self, post, route, name, value):
        reply = post(["b1"], route=route, **{name: value})
        assert name in reply.problem(400, "bad_option")["detail"]


def test_a_failed_run_leaves_the_output_as_it_was(shared_client, app, tmp_path):
    (tmp_path / "good").write_text(call_tree(app, ["b1"]))
    (tmp_path / "bad").write_text("0x1 (app)\n")
    output = tmp_path / "order"
    output.write_text("before\n")
    result = shared_client.run("orderfile", "-e", app, "-o", output, "good", "bad", cwd=tmp_path,
                               status=1)
    assert "bad: 1 of its 1 addresses" in result.stderr and output.read_text() == "before\n"


def pages_under(order, trace):
    return len({order.index(name) * BLOCK // PAGE for name in trace})


class TestMerging:
    def test_what_all_use_comes_first_and_the_rest_stays_together(self, order):
        common, own = BLOCKS[:8], [BLOCKS[8 + n:68:5] for n in range(5)]
        traces = [[name for pair in zip(each, common) for name in pair] + each[8:] for each in own]
        merged = order(*traces)
        assert merged[:8] == common
        assert sorted(merged[start:start + 12] for start in range(8, 68, 12)) == sorted(own)

    def test_overlapping_traces_each_get_their_least(self, order):
        shuffled = random.Random(1).sample(BLOCKS, 60)
        traces = [sorted(shuffled[start:start + 12]) for start in range(0, 52, 4)]
        merged = order(*traces)
        assert [pages_under(merged, trace) for trace in traces] == [3] * len(traces)

    def test_the_order_of_the_traces_and_the_present_layout_do_not_matter(self, order, tmp_path):
        chance = random.Random(2)
        traces = [chance.sample(BLOCKS, 70) for _ in range(3)]
        merged = order(*traces)
        assert all(order(*each) == merged for each in itertools.permutations(traces))
        assert order(*traces, target=blocks(tmp_path / "new", BLOCKS[::-1])) == merged

    def test_more_traces_than_a_word_has_bits(self, order, app):
        lines = dict(zip(BLOCKS, call_tree(app, BLOCKS).splitlines(keepends=True)))
        traces = [["b159", BLOCKS[n], BLOCKS[n + 70]] for n in range(70)]
        merged = order(*("".join(lines[name] for name in trace) for trace in traces))
        assert merged[0] == "b159"
        assert sorted(merged[n:n + 2] for n in range(1, 141, 2)) == sorted(t[1:] for t in traces)


class TestCheck:
    def test_counts_and_functions_out_of_place(self, check, app):
        reply = check(BLOCKS[40:46] + ["b3", "b100"], ["b3"]).ok()
        assert reply.headers["Tracesym-Verdict"] == "failed"
        counts = ["functions", "bytes", "pages", "least_pages"]
        assert [[each[key] for key in counts] for each in [reply.json, *reply.json["traces"]]] == [
            [8, 8 * BLOCK, 4, 2], [8, 8 * BLOCK, 4, 2], [1, BLOCK, 1, 1]]
        assert (reply.json["passed"], reply.json["allowed_pages"]) == (False, 3)
        assert [(each["name"], int(each["address"], 16)) for each in reply.json["out_of_place"]
                ] == [(name, symbol_addresses(app)[name]) for name in ["b3", "b100"]]

    @pytest.mark.parametrize("trace, options, passed", [
        (["b3", "b4"], {}, True),
        (["b3", "b4", "b8"], {}, False),
        (["b3", "b4", "b8"], {"max_ratio": 3}, True),
        (["b3", "b4", "b8"], {"page_size": "16K"}, True),
        (["b3", "b4"], {"max_pages": 2}, True),
        (["b3", "b4"], {"max_pages": 1}, False),
        (BLOCKS[:77] + BLOCKS[80:92:4], {}, True),
        (BLOCKS[:76] + BLOCKS[80:100:5] + ["b79"], {"max_ratio": 1.1}, False),
    ])
    def test_limits(self, check, trace, options, passed):
        assert check(trace, **options).ok().json["passed"] == passed

    def test_only_the_namesake_that_ran_counts(self, check, tmp_path):
        for unit in "ab":
            (tmp_path / f"{unit}.c").write_text(
                f"static void helper(void) {{}} void {unit}(void) {{ helper(); }}")
        for name, sources in [("app", ["a.c", "b.c"]), ("target", ["b.c", "a.c"])]:
            run("gcc", "-shared", *sources, "-o", name, cwd=tmp_path)
        trace = f"{symbol_addresses(tmp_path / 'app')['helper']:#x} (app)\n"
        reply = check(trace, binaries=[tmp_path / "app"], target=tmp_path / "target").ok()
        assert reply.json["functions"] == 1

    def test_an_object_file_has_no_pages(self, check, tmp_path):
        target = compile_program(tmp_path / "part.o", "void b1(void) {}", "-c")
        check(["b1"], target=target).problem(422, "bad_binary")

    def test_the_report_and_the_exit_status(self, shared_client, app):
        trace = call_tree(app, ["b0", "b1", "b40", "b80"])
        at = symbol_addresses(app)
        assert shared_client.run("check", "-e", app, "-", input=trace, status=1).stdout == (
            "functions      bytes  pages  least  ratio  trace\n"
            "        4       4096      3      1   3.00  the trace\n\n"
            f"2 functions are out of place:\n  {at['b40']:#x}  b40\n  {at['b80']:#x}  b80\n\n"
            "failed: pages of 4096 bytes: 3 touched, 1 at the least, 2 allowed\n")
        assert not shared_client.run("check", "-e", app, "--format", "json", "-", input=trace,
                                     status=1).json["passed"]
        shared_client.run("check", "-e", app, "--max-ratio", "3", "-", input=trace)
        shared_client.run("check", "-e", app, "--max-ratio", "0", "-", input=trace, status=2)


@pytest.fixture(scope="module")
def startup(tmp_path_factory):
    program = Program(tmp_path_factory.mktemp("startup"), 400, seed=3)
    traced = link(program.folder / "traced", program.compile("traced", "-finstrument-functions"),
                  "bfd")
    return program, traced, program.compile("release", "-O2", "-ffunction-sections")


@pytest.mark.parametrize("linker, kind", zip(FORMATS, ["calltree", "cygprofile"] * 2))
def test_record_order_and_check(shared_client, startup, tmp_path, linker, kind):
    program, traced, objects = startup
    trace, order, binary = tmp_path / "trace", tmp_path / "order", tmp_path / "release"
    both = ["-e", traced, "--target", binary, trace]
    shared_client.run("record", "--kind", kind, "-o", trace, "--", traced, "0")
    link(binary, objects, linker)
    shared_client.run("check", *both, status=1)

    shared_client.run("orderfile", "--format", FORMATS[linker], "-o", order, *both)
    run(link(binary, objects, linker, order), "0")
    report = shared_client.run("check", "--format", "json", *both).json
    ran = made_from(binary, program.calls(0))
    assert ran == [each for each in functions(binary) if each in ran]
    assert (report["functions"], report["pages"]) == (len(ran), pages(ran))
    assert pages(ran) <= 1.05 * least_pages(ran) + 1 and report["out_of_place"] == []
