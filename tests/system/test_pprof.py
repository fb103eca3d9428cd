"""pprof profiles in and out. The real pprof reads all that is written."""

import gzip
import os
import random
import shutil
import subprocess
from collections import Counter

import pytest

from harness.profilers import (cpu_profile, folded, go_profiles, heap_profile, jemalloc_profile,
                               mill, pprof, read_pprof, under)
from harness.toolchain import build_id, run, symbol_addresses
from harness.views import OUTLINE, crash_log, till, timed_log


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number >> 7)


def message(*fields):
    """From pairs of a field's number and its integer or bytes."""
    return b"".join(varint(number << 3) + varint(value) if isinstance(value, int)
                    else varint(number << 3 | 2) + varint(len(value)) + value
                    for number, value in fields)


def sample(locations, values, *labels):
    return 2, message(*[(1, each) for each in locations], (2, b"".join(map(varint, values))),
                      *[(3, message(*label)) for label in labels])


def handmade(*fields, strings=()):
    """The values are `a` and `b`. The strings from 4 on are the caller's."""
    return message((1, message((1, 1), (2, 3))), (1, message((1, 2), (2, 3))), *fields,
                   *[(6, each.encode()) for each in ["", "a", "b", "count", *strings]])


def named(*names):
    """Location and function N + 1 have the string N + 4 as their name."""
    return [field for n in range(len(names)) for field in [
        (4, message((1, n + 1), (4, message((1, n + 1), (2, 10 + n))))),
        (5, message((1, n + 1), (2, n + 4)))]]


@pytest.fixture
def write(shared_daemon, tmp_path):
    """Has a trace written as pprof, and gives what the real pprof reads there."""
    def written(trace, route="symbolize", **options):
        reply = shared_daemon.post(f"/v1/{route}", trace, format="pprof", **options).ok()
        (tmp_path / "out.pb.gz").write_bytes(reply.body)
        return read_pprof(tmp_path / "out.pb.gz")
    return written


@pytest.fixture
def fold(shared_daemon):
    return lambda trace, **options: shared_daemon.post("/v1/symbolize", trace, format="folded",
                                                       **options)


def test_a_go_profile_gets_its_c_frames_by_build_id_and_keeps_the_rest(client, daemon, tmp_path):
    given, output = go_profiles() / "cpu.pb.gz", tmp_path / "named.pb.gz"
    before = read_pprof(given)
    assert build_id(go_profiles() / "unstripped") in client.run("symbolize", given).stderr
    client.run("upload", go_profiles() / "unstripped")
    text = client.run("symbolize", "--format", "folded", given).stdout
    stacks = folded(text.replace("?? ([vdso])", "??"))  # A sample may fall into clock().
    assert stacks.total() == before.total("cpu")
    assert under(stacks, "main.wheat") / stacks.total() == pytest.approx(0.75, abs=0.12)
    assert stacks.most_common(1)[0][0].endswith(
        ";main.wheat;main._Cfunc_grind;runtime.cgocall;grind")

    client.run("symbolize", "--format", "pprof", "-o", output, given)
    after = read_pprof(output)
    assert after.types == before.types and after.stacks("cpu") == stacks
    assert {"crop:[wheat]", "crop:[rye]"} <= {each.labels for each in after.samples}
    for old, new in zip(before.samples, after.samples, strict=True):
        assert (old.values, old.labels) == (new.values, new.labels)
        assert all(was == now for was, now in zip(old.frames, new.frames, strict=True)
                   if was.strip() != ":0")
    assert max(after.samples, key=lambda each: each.values["cpu"]).frames[0].endswith("mill.go:10")
    assert after.mappings[0] == before.mappings[0] + "[FN][FL][LN][IN]"
    assert pprof("-raw", output).splitlines()[:4] == pprof("-raw", given).splitlines()[:4]
    assert daemon.post("/v1/symbolize", given, format="pprof").ok().body == output.read_bytes()


@pytest.mark.parametrize("value", ["inuse_space", "alloc_objects"])
def test_a_go_heap_profile_needs_no_binary(fold, value):
    given = go_profiles() / "heap.pb.gz"
    reply = fold(given, value=value).ok()
    assert folded(reply.text) == read_pprof(given).stacks(value) and not reply.warnings
    assert under(folded(reply.text), "main.sacks") == (48 << 20 if value == "inuse_space" else 48)


@pytest.mark.parametrize("profile", [cpu_profile, heap_profile, jemalloc_profile])
def test_a_profile_is_written_with_all_its_values(shared_client, tmp_path, profile):
    output = tmp_path / "out.pb.gz"
    shared_client.run("symbolize", "--format", "pprof", "-o", output, profile())
    read = read_pprof(output)
    assert read.types == (["samples/count[dflt]", "cpu/nanoseconds"] if profile is cpu_profile else
                          ["inuse_objects/count", "inuse_space/bytes[dflt]", "alloc_objects/count",
                           "alloc_space/bytes"])
    assert str(mill()) in read.mappings[0]
    for value in read.samples[0].values:
        stacks, again = (folded(shared_client.run("symbolize", "--format", "folded", "--value",
                                                  value, each).stdout)
                         for each in (profile(), output))
        assert read.total(value) == stacks.total() and again == stacks
        assert under(read.stacks(value), "main") == under(stacks, "main") > 0
        if profile is not jemalloc_profile:
            assert read.total(value) == read_pprof(profile()).total(value)
    heaviest = max(read.samples, key=lambda each: list(each.values.values())[1]).frames
    source = mill().with_suffix(".c")
    assert heaviest[:2] == ([f"turn {source}:7", f"grind {source}:8"] if profile is cpu_profile
                            else [f"sacks {source}:12", f"main {source}:18"])
    assert "turn (inline)" in pprof("-top", output) or profile is not cpu_profile


def test_what_pprof_converts_has_no_build_id_and_is_verified(shared_client, tmp_path):
    converted = tmp_path / "heap.pb.gz"
    pprof("-proto", "-output", converted, heap_profile())
    ours, theirs = (shared_client.run("symbolize", "--format", "folded", each).stdout
                    for each in (heap_profile(), converted))
    assert folded(ours) == folded(theirs) and ";main;sacks " in ours
    run("gcc", "-g", "-O2", mill().with_suffix(".c"), "-o", tmp_path / "mill")
    shared_client.run("symbolize", "--format", "pprof", "-o", tmp_path / "out", "-e",
                      tmp_path / "mill", converted)
    assert not under(read_pprof(tmp_path / "out").stacks("inuse_space"), "main")


def test_what_had_no_binary_can_be_named_later(shared_client, write, tmp_path):
    assert set("".join(write(cpu_profile()).stacks("cpu"))) == set("?;")
    later, direct = (shared_client.run("symbolize", "--format", "folded", each).stdout
                     for each in (tmp_path / "out.pb.gz", cpu_profile()))
    assert folded(later) == folded(direct) and ";wheat;" in later


def test_it_is_not_written_to_a_terminal(shared_client):
    ends = os.openpty()
    process = shared_client.spawn("symbolize", "--format", "pprof", cpu_profile(), stdout=ends[1],
                                  stderr=subprocess.PIPE)
    assert "-o FILE" in process.communicate()[1] and process.returncode == 2
    for end in ends:
        os.close(end)


def test_every_other_kind_of_trace_is_written(shared_daemon, write):
    binary = shared_daemon.upload(till().program)["digest"]
    tree = write(till().tree(OUTLINE), build_id=binary, inlines=True).stacks("calls")
    assert (tree["main"], tree["main;checkout;weigh"], tree.total()) == (1, 3, 9)
    assert tree["main;checkout;weigh;operator<(price, price)"] == 3
    log = write(crash_log(["in_weigh", "main"], ["refund", "main"], ["in_weigh", "main"]))
    assert log.stacks("backtraces") == {"main;checkout;weigh": 2, "main;refund": 1}
    assert build_id(till().program) in log.mappings[0]
    stacks = write(b"main;parse 1 2\nmain;draw 3 0\n")
    assert stacks.stacks("before") == {"main;parse": 1, "main;draw": 3}
    assert stacks.stacks("after") == {"main;parse": 2}
    timed = write(timed_log([1000, 3000]), "xray", on_missing="continue", per_thread=True)
    assert timed.types == ["calls/count", "time/nanoseconds[dflt]"]
    assert timed.stacks("time") == {"#1": 40, "#1;#2": 4000}
    assert timed.stacks("calls") == {"#1": 2, "#1;#2": 2}
    assert {each.labels for each in timed.samples} == {"thread:[1:1]"}
    assert write(timed_log([1000, 3000])).total("time") == 4040


def test_a_part_of_a_recording_has_the_duration_of_that_part(write, tmp_path):
    script = "".join(f"app 7 {second}.000000: 1 cpu-clock:\n\t 10 f+0x1 (/gone/app)\n\n"
                     for second in range(1, 10))
    write(script.encode(), **{"from": "2s", "to": "5s"})
    assert "Duration: 3s" in pprof("-top", tmp_path / "out.pb.gz")


def test_random_profiles_keep_their_stacks_in_any_order_of_fields(fold, write):
    generator, names = random.Random(5), [f"f{number}" for number in range(12)]
    stacks = [([generator.randrange(12) for _ in range(generator.randint(1, 6))],
               generator.randint(1, 10**12)) for _ in range(3000)]
    fields = named(*names) + [sample([n + 1 for n in stack], [1, weight])
                              for stack, weight in stacks]
    generator.shuffle(fields)
    expected = Counter()
    for stack, weight in stacks:
        expected[";".join(names[n] for n in reversed(stack))] += weight
    data = handmade(*fields, strings=names)
    assert folded(fold(data).ok().text) == expected == write(data).stacks("b")
    assert write(data, depth=99).stacks("b") == expected


def test_unknown_fields_negative_values_and_sparse_ids_are_kept(shared_daemon, fold, write,
                                                                tmp_path):
    shared_daemon.upload(mill())
    rye, extra = symbol_addresses(mill())["rye"], message((99, b"of a later pprof"))
    data = handmade(
        (3, message((1, 7), (5, 4), (6, 5))), (5, message((1, 1), (2, 6))),
        (4, message((1, 2**63), (2, 7), (3, rye)) + extra), (4, message((1, 3), (4, b"\x08\x01"))),
        sample([2**63, 3], [-4, 0], [(1, 6), (3, 8)]), sample([3], [2, 0]), (98, b"more"),
        strings=["/gone/mill", build_id(mill()).upper(), "given"])
    read = write(data, value="a")
    assert read.types == ["a/count[dflt]", "b/count"]
    assert [(each.values["a"], each.labels, each.frames[0].split()[0])
            for each in read.samples] == [(-4, "given:[8]", "rye"), (2, "", "given")]
    written = gzip.decompress((tmp_path / "out.pb.gz").read_bytes())
    assert extra in written and message((98, b"more")) in written
    reply = fold(data, value="a").ok()
    assert reply.text == "given 2\n" and "negative value" in reply.warnings[0]


def test_frames_to_drop_weigh_on_their_caller_as_in_pprof(fold, tmp_path):
    names = ["main", "get(int)", "get_more", "inner", "getter", "get.*", "getter"]
    data = handmade(*named(*names[:5]), sample([4, 2, 1], [0, 1]), sample([3, 1], [0, 2]),
                    sample([5, 1], [0, 4]), sample([2], [0, 8]), (7, 9), (8, 10), strings=names)
    (tmp_path / "given").write_bytes(data)
    assert folded(fold(data).ok().text) == {"main": 3, "main;getter": 4, "get(int)": 8}
    assert read_pprof(tmp_path / "given").stacks("b") == folded(fold(data).text)
    broken = fold(handmade(*named("f"), sample([1], [0, 1]), (7, 5), strings=["f", "a[("])).ok()
    assert broken.text == "f 1\n" and "drop_frames" in broken.warnings[0]


def test_labels_tell_threads_apart(fold, write):
    data = handmade(*named("f", "g"), sample([1], [0, 1]),
                    sample([1], [0, 2], [(1, 6), (3, 70)], [(1, 7), (2, 8)]),
                    sample([2], [0, 4], [(1, 6), (3, 71)]), strings="f g tid thread io".split())
    assert fold(data, thread="io").ok().text == "f 2\n"
    assert fold(data, thread="71").ok().text == "g 4\n"
    cut = write(data, thread="io", per_thread=True)
    assert [(each.values["b"], each.labels) for each in cut.samples] == [
        (2, "thread:[io] tid:[70]")]


def test_the_client_finds_a_binary_whatever_the_length_of_its_path(shared_client, tmp_path):
    rye = symbol_addresses(mill())["rye"]
    for size in 100, 200:
        copy = shutil.copy(mill(), f"{tmp_path}/".ljust(size, "m"))
        data = handmade((3, message((1, 1), (5, 4))), (4, message((1, 1), (2, 1), (3, rye))),
                        sample([1], [1, 1]), strings=[copy, "after"])
        assert shared_client.run("symbolize", "--format", "folded", input=data).stdout == "rye 1\n"


def test_a_cut_or_damaged_profile_gives_what_is_whole(fold, write):
    start = handmade(*named("f", "g"), sample([2, 1], [0, 3]), strings=["f", "g"])
    last = message(sample([1], [0, 4]))
    for rest, text, cause in [
        (last[:-1], "f;g 3\n", "cut or damaged here"),
        (b"\xff" * 30 + last, "f;g 3\n", "cut or damaged here"),
        (message((2, b"\x0a\x7f")) + last, "f 4\nf;g 3\n", "a damaged sample"),
        (message(sample([1], [1])) + last, "f 4\nf;g 3\n", "a damaged sample"),
        (message(sample([1] * 140_000, [0, 1])) + last, "f 4\nf;g 3\n", "over 256 KiB"),
        (message(sample([9, 1], [0, 4])), "f;g 3\nf;?? ([unknown]) 4\n", "that the profile lacks"),
    ]:
        reply = fold(start + rest).ok()
        assert reply.text == text
        assert reply.warnings[0].startswith(f"offset {len(start)}: ") and cause in reply.warnings[0]
        assert write(start + rest).total("b") == folded(text).total()
    assert "several profiles" in fold(start * 2).problem(422, "bad_trace")["detail"]
    assert "offset" in fold(gzip.compress(start)[:-9]).problem(400, "bad_request")["detail"]


def test_a_lost_string_does_not_shift_the_names_after_it(fold):
    data = handmade(*named("f", "g", "h"), sample([2, 1], [0, 3]), strings=["g", "h"])
    reply = fold(data).ok()
    assert reply.text == "?? ([unknown]);?? ([unknown]) 3\n" and "offset" in reply.warnings[0]


def test_no_cut_of_a_real_profile_gives_a_name_that_the_whole_lacks(fold):
    data = gzip.decompress((go_profiles() / "heap.pb.gz").read_bytes())
    whole = folded(fold(data).text)
    names = {name for stack in whole for name in stack.split(";")}
    for size in random.Random(2).sample(range(100, len(data)), 40):
        stacks = folded(fold(data[:size]).ok().text)
        assert all(name in names or name.startswith("??")
                   for stack in stacks for name in stack.split(";"))
        assert stacks.total() <= whole.total()
