"""What is made of a sampled profile. perf script, the linkers and BOLT are the judges."""

import gzip
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

from harness import ordering
from harness.bakery import LOOP_LINE, PERIOD, record_bakery
from harness.perf import record
from harness.perf_writer import USER_MARK, Recording
from harness.profilers import heap_profile, mill, record_cpu
from harness.toolchain import build_id, run
from harness.views import timed_log

HOT = {"warm_up", "stir", "grind", "carry", "sweep"}


@pytest.fixture(scope="module")
def slower(tmp_path_factory):
    return record_bakery(tmp_path_factory.mktemp("slower"), grind_ms=180)


@pytest.fixture
def top(shared_client, bakery):
    return lambda *flags: shared_client.run("symbolize", "--format", "json", *flags,
                                            bakery.data).json


def own(reply, column="self"):
    """The program's functions, by their number of samples."""
    return {row["function"]: int(row[column]) for row in reply["functions"]
            if row.get("module") == "bakery" and int(row[column]) and row["function"][:2] != "??"
            and "@" not in row["function"]}


def leaves(samples):
    return Counter(name for sample in samples for name, _, module in sample.frames[:1]
                   if module.endswith("/bakery") and re.fullmatch(r"\w+", name))


def test_self_and_total_are_those_of_perf(top, bakery):
    reply = top("--no-inlines")
    assert int(reply["total"]) == len(bakery.samples)
    assert own(reply) == leaves(bakery.samples) and HOT <= set(own(reply))
    for name in "main", "bakery", "stir":
        assert own(reply, "total")[name] == sum(
            any(frame[0] == name for frame in sample.frames) for sample in bakery.samples)


def test_the_text_is_top_with_inlined_functions(shared_client, bakery):
    heading, first = shared_client.run("symbolize", "--top", "1", bakery.data).stdout.splitlines()
    assert heading.split()[:6] == ["self", "share", "total", "share", "module", "function,"]
    assert re.fullmatch(r"( +\d+ +(9\d|100)\.\d%){2}  bakery +burn", first)


def test_a_value_chooses_the_weight(top, bakery):
    reply = top("--value", "cpu-clock:u")
    assert (reply["unit"], int(reply["total"])) == ("nanoseconds", PERIOD * len(bakery.samples))


def test_top_ranks_lines_and_totals(top, bakery):
    first = top("--lines")["functions"][0]["function"]
    assert first == f"burn ({bakery.program.parent}/burn.h:{LOOP_LINE})"
    totals = [int(row["total"]) for row in top("--sort", "total")["functions"]]
    assert totals == sorted(totals, reverse=True)


def test_cuts_keep_the_samples_that_perf_gives_for_them(top, bakery):
    first, start = bakery.samples[0], min(sample.time for sample in bakery.samples)
    carrier = next(sample for sample in bakery.samples if sample.comm == "carrier")
    child = next(sample for sample in bakery.samples if sample.comm == "sweeper")
    early, late = bakery.samples[30].time - start, bakery.samples[-30].time - start
    for flags, keeps in [
        (f"--process {child.pid}", lambda each: each.pid == child.pid),
        ("--thread carrier", lambda each: each.comm == "carrier"),
        (f"--thread {carrier.pid}:{carrier.tid} --thread {child.tid}",
         lambda each: each.tid in (carrier.tid, child.tid)),
        (f"--process {first.pid} --from {early}ns --to {late}ns",
         lambda each: each.pid == first.pid and early <= each.time - start <= late),
    ]:
        kept = list(filter(keeps, bakery.samples))
        reply = top("--no-inlines", *flags.split())
        assert (int(reply["total"]), own(reply)) == (len(kept), leaves(kept)), flags
    assert "carry" in own(top("--no-inlines", "--process", "bakery"))


def test_a_cut_that_cannot_be_made_says_why(shared_client, shared_daemon, bakery):
    assert "carrier (" in shared_client.run("symbolize", "--thread", "x", bakery.data,
                                            status=None).stderr
    assert "no sample is left" in shared_client.run("symbolize", "--from", "1h", bakery.data).stderr
    for options in {"thread": 1}, {"to": "1s"}:
        refusal = shared_daemon.post("/v1/symbolize", b"a;b 1\n", **options)
        assert "cannot be cut" in refusal.problem(400, "bad_option")["detail"]


def test_a_missing_binary_is_named_with_its_share(daemon, bakery):
    reply = daemon.post("/v1/symbolize", bakery.data.read_bytes()).ok().json
    count = sum(sample.frames[0][2] == str(bakery.program) for sample in bakery.samples)
    assert reply["warnings"][0].startswith(
        f"{bakery.program} (build-id {build_id(bakery.program)}) has no binary; "
        f"{100 * count / len(bakery.samples):.1f}% of the samples end in it")
    assert {"module": "bakery", "function": "?? (bakery)", "self": str(count)}.items() <= (
        reply["functions"][0].items())
    (module,) = (each for each in reply["modules"] if each["name"] == str(bakery.program))
    assert (module["status"], module["self"]) == ("missing", str(count))


def test_a_stripped_binary_is_named_with_its_share(daemon, bakery, tmp_path):
    run("strip", bakery.program, "-o", tmp_path / "bakery")
    daemon.upload(tmp_path / "bakery")
    warnings = daemon.post("/v1/symbolize", bakery.data.read_bytes()).ok().json["warnings"]
    assert re.search(rf"{build_id(bakery.program)}\) has no name .* (9\d|100)\.\d% of", warnings[0])


def test_a_tree_has_one_node_for_a_function_and_follows_the_cut(shared_daemon, bakery):
    shared_daemon.upload(bakery.program)
    trace = shared_daemon.post("/v1/traces", bakery.data.read_bytes()).ok().json["trace_id"]

    def find(name, **options):
        return shared_daemon.post("/v1/tree/search", trace=trace, search=name, **options).ok().json

    assert (find("grind")["count"], find("grind", thread="carrier")["count"]) == (1, 0)
    weights = Counter()
    for task in find("grind")["tasks"]:
        weights[task["tid"]] += int(task["total"])
    assert weights == Counter(sample.tid for sample in bakery.samples)


def test_a_slower_build_fails_the_comparison(shared_client, bakery, slower):
    def compare(*arguments, status):
        return shared_client.run("symbolize", "--no-inlines", *arguments, status=status)

    text = compare("--fail-above", "50", bakery.data, slower.data, status=1).stdout
    assert text.splitlines()[2].endswith(" grind")
    assert re.search(r"^ +\+\d{3}\.\d%  grind$", text.partition("FAILED")[2], re.M)
    assert "PASSED" in compare("--fail-above", "900%", bakery.data, slower.data, status=0).stdout
    assert "PASSED" in compare("--fail-above", "0", bakery.data, bakery.data, status=0).stdout
    row = compare("--format", "compare-json", slower.data, bakery.data,
                  status=0).json["functions"][0]
    assert [int(row[side]["self"]) // PERIOD for side in ("baseline", "current")] == [
        leaves(each.samples)["grind"] for each in (slower, bakery)]


def test_noise_rates_and_clones_fail_no_comparison(shared_client):
    def judge(before, after, periods=(1000, 1000), names="ff"):
        paths = [shared_client.folder / name for name in ("before", "after")]
        for path, count, period, name in zip(paths, (before, after), periods, names):
            path.write_text("".join(f"app 7 1.{n:06}: {period} cpu-clock:\n\t 10 {name}+0x0 (/app)"
                                    "\n\n" for n in range(count)))
        return shared_client.run("symbolize", "--format", "compare-json", "--fail-above", "10",
                                 *paths, status=None).json

    assert (judge(20, 30)["passed"], judge(2000, 3000)["passed"]) == (True, False)
    assert judge(20, 30)["doubts"] == 2
    assert judge(1000, 3000, (3000, 1000))["passed"]
    assert judge(1000, 1000, names=("f.llvm.12", "f.isra.0"))["passed"]
    assert judge(1000, 1000, names=("f(int) (.llvm.12)", "f(int)"))["passed"]
    assert not judge(1000, 1000, names=("main.f", "main.g"))["passed"]


BASE = "main;a 600\nmain;b 395\nmain;c 5\n"


@pytest.mark.parametrize("after, options, grown", [
    ("main;a 660\nmain;b 335\nmain;c 5\n", {}, []),
    ("main;a 661\nmain;b 334\nmain;c 5\n", {}, [("a", 10.2)]),
    ("main;a 600\nmain;b 395\nmain;c 14\n", {}, []),
    ("main;a 600\nmain;b 395\nmain;c 15\n", {}, [("c", 200)]),
    ("main;a 100\nmain;b 395\nmain;c 5\n", {}, []),
    ("main;wrap;a 600\nmain;b 395\nmain;c 5\n", {}, []),
    ("main;a 450\nmain;d 150\nmain;b 395\n", {}, [("d", 15)]),
    ("main;a 1200\nmain;b 790\nmain;c 10\n", {},
     [(None, 100), ("main", 100), ("a", 100), ("b", 100)]),
    ("main;a 1200\nmain;b 790\nmain;c 10\n", {"normalize": True}, []),
    ("main;a 1010\nmain;b 990\n", {"normalize": True}, [("b", 25.3)]),
])
def test_the_rule_of_fail_above(shared_daemon, tmp_path, after, options, grown):
    (tmp_path / "old").write_text(BASE)
    (tmp_path / "new").write_text(after)
    reply = shared_daemon.post("/v1/symbolize", format="compare-json", fail_above=10, top=1,
                               parts=[("trace", tmp_path / "old"), ("trace", tmp_path / "new")],
                               **options).ok()
    assert [(each.get("function"), each["percent"]) for each in reply.json["regressions"]] == grown
    assert reply.headers["Tracesym-Verdict"] == ("failed" if grown else "passed")


def test_a_comparison_refuses_what_it_cannot_judge(shared_client, bakery):
    def refusal(*arguments):
        result = shared_client.run("symbolize", *arguments, status=None)
        assert result.status and not result.stdout
        return result.stderr

    (shared_client.folder / "folded").write_text(BASE)
    assert "a value that both have" in refusal("folded", bakery.data)
    assert "is empty" in refusal("--from", "1h", "--fail-above", "5", bakery.data, bakery.data)
    assert "two traces" in refusal("--format", "compare", "folded")
    for limit in "-1", "nan", "5x", "%":
        assert "give a percentage" in refusal(f"--fail-above={limit}", "folded", "folded")


def test_no_verdict_is_given_without_names(daemon, bakery, slower, tmp_path):
    def judge(old, new, **options):
        return daemon.post("/v1/symbolize", parts=[("trace", old.data), ("trace", new.data)],
                           format="compare-json", **options)

    def refusal(old, new):
        return judge(old, new, fail_above=50).problem(422, "unbound_module")["detail"]

    lack = f"{bakery.program} (build-id {build_id(bakery.program)}) "
    assert f"the baseline: {lack}has no binary" in refusal(bakery, slower)
    judge(bakery, slower).ok()
    daemon.upload(slower.program)
    for module in judge(bakery, slower).ok().json["modules"]:
        if ".so" in module["name"]:
            daemon.upload(Path(module["name"]))
    assert refusal(slower, bakery).startswith(f"{lack}has no binary")
    run("strip", bakery.program, "-o", tmp_path / "bakery")
    daemon.upload(tmp_path / "bakery")
    assert f"{lack}is stripped" in refusal(bakery, slower)
    daemon.upload(bakery.program)
    assert not judge(bakery, slower, fail_above=50).ok().json["passed"]


def test_no_verdict_is_given_on_calls_without_names(shared_daemon):
    for route, trace in ("symbolize", b"0x2024 (/app)\n"), ("xray", timed_log([100])):
        reply = shared_daemon.post(f"/v1/{route}", parts=[("trace", ("trace", trace))] * 2,
                                   format="compare", fail_above=5, on_missing="continue")
        assert "fail_above cannot" in reply.problem(422, "unbound_module")["detail"]


def test_warnings_for_jit_code_speak_of_its_map(shared_daemon):
    recording = Recording()
    recording.map("//anon", 0x7f00000, 0x10000, pid=7)
    recording.sample([USER_MARK, 0x7f01000], pid=7)
    trace = ("perf.data", recording.file())
    for parts, cause in [([], "have the runtime write it"),
                         ([("binary", ("perf-7.map", b"7f02000 10 other\n"))], "lists no")]:
        reply = shared_daemon.post("/v1/symbolize", parts=[("trace", trace), *parts]).ok().json
        (warning,) = (each for each in reply["warnings"] if "perf-7.map" in each)
        assert cause in warning and "build" not in warning


@pytest.mark.parametrize("name", ["json", "text"])
def test_top_limits_the_table_of_folded_stacks(shared_client, name):
    (shared_client.folder / "folded").write_text("main;heavy 9\nmain;light 1\n")
    text = shared_client.run("symbolize", "--format", name, "--top", "1", "folded").stdout
    assert "heavy" in text and "light" not in text


def test_an_idle_c_library_is_worth_no_warning(shared_client, bakery, tmp_path):
    """A compressed recording has no build-ids."""
    record(tmp_path / "data", bakery.program, flags=("-e", "cpu-clock:u", "-g", "-z"))
    result = shared_client.run("symbolize", "--format", "json", "--thread", "carrier",
                               tmp_path / "data")
    (libc,) = (each for each in result.json["modules"] if "libc.so" in each["name"])
    is_idle = 100 * int(libc["self"]) < int(result.json["total"])
    assert libc["verification"] == "unverified"
    assert ("libc.so.6: unverified" in result.stderr) != is_idle


def test_only_what_can_be_linked_is_offered_for_ordering(shared_client, bakery, tmp_path):
    record(tmp_path / "data", "sh", "-c", f"{bakery.program}; {mill()} 5000",
           flags=("-e", "cpu-clock", "-g"))
    assert "[kernel" in shared_client.run("symbolize", tmp_path / "data").stdout
    for command in "orderfile", "fdata":
        text = shared_client.run(command, tmp_path / "data", status=None).stderr
        offered = re.search("choose one of (.*) with -e FILE", text)[1]
        assert str(bakery.program) in offered and "[" not in offered


def test_a_profile_that_has_its_names_orders_nothing(shared_client, tmp_path):
    (tmp_path / "text").write_text("app 7 1.000001: 1 cpu-clock:\n\t 10 f+0x0 (/app)\n\n")
    shared_client.run("symbolize", "--format", "pprof", "-o", tmp_path / "named", tmp_path / "text")
    for command in "orderfile", "fdata":
        assert "before its addresses were given names" in shared_client.run(
            command, tmp_path / "named", status=None).stderr


@pytest.mark.parametrize("linker", ["lld", "gold", "bfd"])
def test_a_linker_puts_the_hot_code_together(shared_client, bakery, tmp_path, linker):
    order = tmp_path / "order"
    shared_client.run("orderfile", "--format", ordering.FORMATS[linker], "-o", order, bakery.data)
    linked = ordering.link(tmp_path / "bakery", bakery.objects, linker, order, "-pthread")
    before, after = ([each for each in ordering.functions(binary) if each.name in HOT]
                     for binary in (bakery.program, linked))
    assert ordering.pages(before) > 2 >= ordering.pages(after)
    names = [each.name for each in ordering.functions(linked)]
    assert names[names.index("bakery") + 1] == "grind"
    assert shared_client.run("check", "-e", bakery.program, "--target", linked, bakery.data)
    shared_client.run("check", "-e", bakery.program, bakery.data, status=1)


def test_an_order_follows_samples_callers_and_cuts(shared_client, bakery, slower):
    def order(*arguments):
        return shared_client.run("orderfile", *arguments).stdout.split()

    whole = order(bakery.data)
    assert HOT <= set(whole) and not any(name.startswith("cold") for name in whole)
    assert whole.index("grind") < whole.index("carry") < whole.index("sweep")
    assert HOT & set(order("--thread", "carrier", bakery.data)) == {"carry"}
    joint = order("--target", slower.program, bakery.data, slower.data)
    assert joint[joint.index("bakery") + 1] == "grind"


def test_bolt_attaches_the_samples(shared_client, shared_daemon, bakery, tmp_path):
    text = shared_client.run("fdata", "-e", bakery.program, bakery.data).stdout
    assert shared_client.run("fdata", bakery.data).stdout == text
    heading, *records = text.splitlines()
    assert heading.startswith("no_lbr cpu-clock")
    found = Counter()
    for _, name, offset, count in map(str.split, records):
        found[name.partition("/")[0], int(offset, 16)] += int(count)
    assert found == Counter(sample.frames[0][:2] for sample in bakery.samples
                            if sample.frames[0][0] in leaves(bakery.samples))
    assert shared_daemon.post("/v1/fdata", bakery.data.read_bytes(), format="text").text == text

    (tmp_path / "fdata").write_text(text)
    output = run("llvm-bolt-19", bakery.program, "-o", tmp_path / "bolted", "--data",
                 tmp_path / "fdata", "--print-cfg", "--reorder-blocks=ext-tsp")
    assert "ignored" not in output
    graphs = re.findall(r'^Binary Function "(.+?)(?:\(\*\d+\))?" after building cfg(.*?)^End of',
                        output, re.M | re.S)
    hot = {name for name, graph in graphs if re.search(r"Exec Count ?: [1-9]", graph)}
    assert hot >= HOT - {"stir"} | {"stir/1", "stir/2"}
    run(tmp_path / "bolted")
    stirs = Counter()
    for _, name, _, count in map(str.split, records):
        stirs[name] += int(count)
    assert stirs["stir/1"] == sum([frame[0] for frame in sample.frames[:2]] == ["stir", "bakery"]
                                  for sample in bakery.samples)


def test_bolt_s_profile_from_a_folder_of_threads(shared_client, bakery, tmp_path):
    run("perf", "record", "-q", "-N", "--no-bpf-event", "--threads", "-e", "cpu-clock:u", "-o",
        tmp_path / "data", bakery.program)
    assert "\n1 grind " in shared_client.run("fdata", tmp_path / "data").stdout


def test_profiles_without_build_ids(shared_client, shared_daemon, bakery, slower, tmp_path):
    """The second build takes the place of the first."""
    program, profiles = tmp_path / "bakery", []
    for name, each in ("old", bakery), ("new", slower):
        shutil.copy(each.program, program)
        profiles.append(record_cpu(tmp_path / name, program))
    reply = shared_client.run("symbolize", "--format", "compare-json", "--no-inlines",
                              "--baseline-exe", bakery.program, *profiles).json
    assert (reply["unit"], reply["functions"][0]["function"]) == ("nanoseconds", "grind")
    assert "bakery\ngrind\n" in shared_client.run("orderfile", profiles[1]).stdout
    assert "\n1 grind " in shared_client.run("fdata", "-e", program, profiles[1]).stdout
    (tmp_path / "new.gz").write_bytes(gzip.compress(profiles[1].read_bytes()))
    assert "\n1 grind " in shared_client.run("fdata", tmp_path / "new.gz").stdout
    shutil.copy(mill(), program)
    renamed = shutil.copy(slower.program, tmp_path / "kept")
    result = shared_client.run("symbolize", "--format", "folded", "-e", renamed, profiles[1])
    assert ";grind" in result.stdout and "matches no module" not in result.stderr
    assert ";grind" in shared_daemon.post("/v1/symbolize", format="folded", parts=[
        ("trace", profiles[1]), ("binary", renamed)]).ok().text
    (tmp_path / "symbols").write_text("1000 9000 wrong\n")
    for other in tmp_path / "symbols", shutil.copy(renamed, tmp_path / "libother.so"):
        assert "matches no module" in shared_client.run("symbolize", "-e", other,
                                                        profiles[1]).stderr
    assert "another build, so --fail-above" in shared_client.run(
        "symbolize", "--fail-above", "5", profiles[1], profiles[1], status=None).stderr
    for command in "orderfile", "fdata":
        assert "not the build" in shared_client.run(command, profiles[1], status=1).stderr


def test_a_heap_profile_orders_nothing(shared_daemon):
    heap = heap_profile().read_bytes()
    assert shared_daemon.post("/v1/traces", heap).ok().json["views"] == ["flame", "top", "tree"]
    for route in "orderfile", "fdata":
        refusal = shared_daemon.post(f"/v1/{route}", heap).problem(422, "bad_trace")
        assert "give a CPU profile" in refusal["detail"]
