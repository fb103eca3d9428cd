"""The profiles of gperftools and jemalloc, which have no build-ids."""

import random
import re
import struct

import pytest

from harness.profilers import (ALL_BYTES, ALL_OBJECTS, LIVE_BYTES, MILL, cpu_profile, folded,
                               heap_profile, jemalloc_profile, mill, read_pprof, record_cpu,
                               record_heap, record_jemalloc, under)
from harness.toolchain import compile_program, function_ranges, run, symbol_addresses

PROFILES = [cpu_profile, heap_profile, jemalloc_profile]


@pytest.fixture
def fold(shared_client):
    return lambda *arguments: folded(
        shared_client.run("symbolize", "--format", "folded", *arguments).stdout)


@pytest.fixture
def post(shared_daemon):
    """Sends the program with the profile, as curl would."""
    return lambda profile, binary=None, **options: shared_daemon.post(
        "/v1/symbolize", parts=[("trace", ("p", profile)),
                                ("binary", ("mill", (binary or mill()).read_bytes()))], **options)


def verification(reply):
    (module,) = [each for each in reply.ok().json["modules"] if each["name"].endswith("/mill")]
    return module["verification"]


def records_of(profile):
    """A CPU profile's period, records and memory map."""
    data, at, records = profile.read_bytes(), 40, []
    while (head := struct.unpack_from("2Q", data, at))[0]:
        records.append((head[0], list(struct.unpack_from(f"{head[1]}Q", data, at + 16))))
        at += 16 + 8 * head[1]
    return struct.unpack_from("5Q", data)[3], records, data[at + 24:]


def cpu_bytes(period, records, memory_map, layout="<Q"):
    words = [0, 3, 0, period, 0]
    for count, addresses in records:
        words += [count, len(addresses), *addresses]
    return struct.pack(f"{layout[0]}{len(words) + 3}{layout[1]}", *words, 0, 1, 0) + memory_map


def test_processor_time_is_shared_as_it_was_spent(fold):
    stacks = fold(cpu_profile())
    assert stacks.total() == read_pprof(cpu_profile()).total("samples")
    assert under(stacks, "wheat") / stacks.total() == pytest.approx(0.75, abs=0.12)
    assert under(stacks, "rye") / stacks.total() == pytest.approx(0.25, abs=0.12)
    assert stacks.most_common(1)[0][0].endswith(";main;wheat;grind;turn")
    assert fold("--value", "cpu", cpu_profile()).total() == stacks.total() * 1_000_000
    assert re.search(r";grind \(\S*mill.c:8\);turn \(\S*mill.c:7\)$",
                     fold("--lines", cpu_profile()).most_common(1)[0][0])


@pytest.mark.parametrize("value, expected", [
    ("inuse_space", LIVE_BYTES), ("alloc_space", ALL_BYTES), ("alloc_objects", ALL_OBJECTS)])
@pytest.mark.parametrize("profile, error", [(heap_profile, 0), (jemalloc_profile, 0.1)])
def test_memory_weighs_on_those_who_asked_for_it(fold, profile, error, value, expected):
    stacks = fold("--value", value, profile())
    assert {stack.partition(";main;")[2]: weight for stack, weight in stacks.items()
            if "main" in stack.split(";")} == pytest.approx(expected, rel=error)


def test_sampling_is_scaled_back_as_jeprof_does(fold):
    text = run("jeprof", "--text", "--show_bytes", mill(), jemalloc_profile())
    stacks = fold(jemalloc_profile())
    assert stacks.total() == pytest.approx(int(re.match(r"Total: (\d+) B", text)[1]),
                                           abs=len(stacks) + 1)


@pytest.mark.parametrize("kind", ["heap_v2/524288", "heapz_v2/4096", "heap/1048576", "growthz"])
def test_the_other_heaps_of_gperftools_are_scaled_as_pprof_does(fold, tmp_path, kind):
    path = tmp_path / "heap"
    path.write_text(heap_profile().read_text().replace("heapprofile", kind))
    theirs = read_pprof(path)
    assert fold(path).total() == pytest.approx(
        theirs.total("space" if kind == "growthz" else "inuse_space"), abs=len(theirs.samples))


@pytest.mark.parametrize("value", ["inuse_space", "inuse_objects"])
def test_a_comparison_allows_for_the_noise_of_a_sampled_heap(shared_client, tmp_path, value):
    def heap(samples):
        path = tmp_path / f"{samples}.heap"
        path.write_text(f"heap_v2/524288\n@ {0x70001 + symbol_addresses(mill())['rye']:#x}\n"
                        f"t*: {samples}: {160 * samples} [0: 0]\n70000-80000 r-xp 0 {mill()}\n")
        shared_client.run("symbolize", "--format", "pprof", "-o", f"{path}.pb.gz", path)
        return path

    for before, after, status in (heap(2), heap(4), 0), (heap(200), heap(400), 1):
        for suffix in "", ".pb.gz":
            shared_client.run("symbolize", "--format", "compare", "--fail-above", "20", "--value",
                              value, f"{before}{suffix}", f"{after}{suffix}", status=status)


def test_an_allocator_inside_the_program_is_left_out_too(shared_client, fold, tmp_path):
    program = compile_program(tmp_path / "mill", MILL, "-O1", "-l:libjemalloc_pic.a", "-lm")
    profile = record_jemalloc(tmp_path / "heap", program, settings="prof_accum:false", preload="")
    assert {stack.partition(";main;")[2]: weight for stack, weight in fold(profile).items()
            if "main" in stack.split(";")} == pytest.approx(LIVE_BYTES, rel=0.1)
    refusal = shared_client.run("symbolize", "--value", "alloc_space", profile, status=None)
    assert refusal.status and "choose from: inuse_objects, inuse_space" in refusal.stderr


@pytest.mark.parametrize("profile, kind", zip(PROFILES, ["gperftools", "tcmalloc",
                                                         "jemalloc"]))
def test_they_are_detected_and_their_build_is_verified(shared_client, post, profile, kind):
    reply = post(profile().read_bytes())
    assert (reply.ok().json["kind"], verification(reply)) == (kind, "verified")
    piped = shared_client.run("symbolize", input=profile().read_bytes()).stdout
    assert piped == shared_client.run("symbolize", profile()).stdout
    assert piped.splitlines()[1].split()[-1] in ("turn", "sacks")


def test_a_stack_that_its_writer_cut_is_marked(shared_client, tmp_path):
    program = compile_program(tmp_path / "deep", """
        #include <stdlib.h>
        #include <sys/mman.h>
        volatile long sink;
        void *volatile block;
        __attribute__((noipa)) void dive(int depth) {
            if (depth) dive(depth - 1);
            else for (block = malloc(1 << 20); ++sink % 300000;);
            sink++;
        }
        int main(void) {
            mmap(0, 1, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
            for (int depth = 0; depth < 400; depth++) dive(depth);
        }
    """, "-O1")
    for record in record_cpu, record_heap, record_jemalloc:
        result = shared_client.run("symbolize", "--format", "folded",
                                   record(tmp_path / record.__name__, program))
        stacks = [stack.split(";") for stack in folded(result.stdout) if "dive" in stack]
        assert {stack[0] for stack in stacks} == {"_start", "[cut]"}
        assert "skipped" not in result.stderr
        assert record is record_cpu or not any({"[cut]", "_start"} <= set(each) for each in stacks)


@pytest.fixture(scope="module")
def rebuilds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rebuilds")
    added = "KEEP void sift(void) { sink = sink * 3 + 1; sink ^= sink >> 7; }"
    return [compile_program(folder / "added", MILL.replace("/* EDIT */", added), "-O1"),
            compile_program(folder / "optimized", MILL, "-O2")]


@pytest.mark.parametrize("profile", PROFILES)
def test_another_build_gives_no_names(post, rebuilds, profile):
    data = profile().read_bytes()
    for rebuild in rebuilds:
        assert verification(post(data, rebuild)) == "mismatch"
        reply = post(data, rebuild, format="folded").ok()
        assert not re.search("main|wheat|sacks|grind|sift|_start", reply.text)
        assert folded(reply.text).total() == folded(post(data, format="folded").text).total()
        assert any("not the build that was traced" in warning for warning in reply.warnings)
    post(data, rebuilds[0], on_missing="fail", exclude_module=".*/lib").problem(422, "mismatch")


def test_a_rebuild_that_moves_only_functions_without_calls_is_noticed(post, tmp_path):
    source = """
        #define SPIN(name, n) __attribute__((noipa)) void name(void) \\
            { register long i = n; while (i--) __asm__ volatile("nop"); }
        void first(void), second(void);
        int main(void) { first(); second(); return 0; }
        SPIN(%s, 100000000) SPIN(%s, 100000000)
    """
    ran = compile_program(tmp_path / "mill", source % ("first", "second"), "-O0")
    swapped = compile_program(tmp_path / "swapped", source % ("second", "first"), "-O0")
    data = record_cpu(tmp_path / "cpu", ran).read_bytes()
    assert verification(post(data, ran)) == "verified"
    assert verification(post(data, swapped)) == "mismatch"


@pytest.mark.parametrize("flags", [["-O2"], ["-O2", "-no-pie", "-s"]])
def test_signal_handlers_and_tail_calls_do_not_refute_the_right_build(post, tmp_path, flags):
    program = compile_program(tmp_path / "mill", """
        #include <signal.h>
        #include <stdlib.h>
        #include <sys/time.h>
        volatile long sink, signals;
        void *volatile block;
        __attribute__((noipa)) void spin(void) { for (int i = 0; i < 2000000; i++) sink++; }
        void (*volatile next)(void) = spin;
        __attribute__((noipa)) void pass_on(void) { next(); }
        void handle(int signal) { pass_on(); block = malloc(signal); signals++; }
        int main(void) {
            signal(SIGVTALRM, handle);
            setitimer(ITIMER_VIRTUAL, &(struct itimerval){ { 0, 0 }, { 0, 1000 } }, 0);
            for (long seen = 0; seen < 20; sink += sink >> 3)
                if (signals > seen && ++seen < 20)
                    setitimer(ITIMER_VIRTUAL, &(struct itimerval){ { 0, 0 }, { 0, 1000 } }, 0);
        }
    """, *flags)
    for profile in record_cpu(tmp_path / "cpu", program), record_heap(tmp_path / "heap", program):
        assert verification(post(profile.read_bytes(), program)) != "mismatch"


def test_what_a_lost_unwinder_finds_does_not_refute_the_right_build(post):
    period, records, memory_map = records_of(cpu_profile())
    base, generator = int(re.search(rb"(?m)^(\w+)-.*/mill$", memory_map)[1], 16), random.Random(1)
    code = [base + address for function in function_ranges(mill()) for address in function]
    lost = [(1, [generator.choice(records)[1][0], generator.choice(code), 1 << 20])
            for _ in range(300)]
    assert verification(post(cpu_bytes(period, records + lost, memory_map))) != "mismatch"


@pytest.mark.parametrize("layout", ["<Q", ">Q", "<I", ">I"])
def test_words_of_every_size_and_order(post, layout):
    rye = symbol_addresses(mill())["rye"]
    data = cpu_bytes(100, [(5, [0x70000 + rye]), (2, [0x70000 + rye] * 2), (1, [0x99])],
                     b"00070000-00080000 r-xp 00000000 00:00 1 /a b/mill (deleted)\n", layout)
    assert post(data, format="folded", value="cpu").ok().text == (
        "rye 700000\n?? ([unknown]) 100000\n")


def test_a_cut_or_damaged_cpu_profile_gives_its_whole_samples(post):
    period, records, memory_map = records_of(cpu_profile())
    data, whole = cpu_profile().read_bytes(), sum(count for count, _ in records[:-1])
    last = len(cpu_bytes(period, records[:-1], b"")) - 24
    cut = post(data[:last + 20], format="folded").ok()
    assert folded(cut.text).total() == whole
    assert f"offset {last}: this sample is cut short" in cut.warnings[0]
    assert "ends before its memory map" in cut.warnings[1]
    damaged = post(data[:last + 8] + b"\xff" * 8 + data[last + 16:], format="folded").ok()
    assert folded(damaged.text).total() == whole and ";main;" in damaged.text
    assert f"offset {last}: this sample is damaged" in damaged.warnings[0]
    assert "offset 0" in post(data[1:], kind="gperftools").problem(422, "bad_trace")["detail"]


@pytest.mark.parametrize("profile", [heap_profile, jemalloc_profile])
def test_a_cut_or_damaged_heap_profile_gives_its_whole_stacks(post, profile):
    text = profile().read_text()
    whole = folded(post(text.encode(), format="folded").text)
    lines = text.splitlines(keepends=True)
    number = next(index for index, line in enumerate(lines) if " 0x" in line)
    lines[number] = lines[number].replace(" 0x", " \0x", 1)
    damaged = post("".join(lines).encode(), format="folded", value="alloc_space").ok()
    assert re.search(rf"line {number + 1}\b.*: skipped", damaged.warnings[0])
    everything = folded(post(text.encode(), format="folded", value="alloc_space").text)
    assert len(everything - folded(damaged.text)) == 1 and not folded(damaged.text) - everything

    stacks = text.partition("\nMAPPED")[0]
    cut = post(stacks.encode(), format="folded").ok()
    assert folded(cut.text).total() == whole.total()
    assert f"line {len(stacks.splitlines())}: the profile ends before its memory" in cut.warnings[0]
    twice = post(text.encode() * 2).problem(422, "bad_trace")["detail"]
    assert f"line {len(lines) + 1}: another profile" in twice


@pytest.mark.parametrize("profile", [heap_profile, jemalloc_profile])
def test_heap_profiles_as_users_save_them(post, profile):
    text = profile().read_text()
    expected = post(text.encode(), format="folded").ok().text
    for saved in [text.replace("\n", "\r\n").encode(), text.encode("utf-16"),
                  ("Tuesday's heap\n\n" + text.replace("\n", " \n\n")).encode(),
                  re.sub(" +", "\t", text).rstrip().encode(),
                  re.sub(r"0x\w+", lambda found: found[0].upper(), text).encode()]:
        assert post(saved, format="folded").ok().text == expected
