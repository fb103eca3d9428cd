"""Recordings of other machines and newer perfs, damaged ones, and the text of perf script."""

import random
import re
import struct
import subprocess
from collections import Counter

import pytest

from harness.perf import DWARF, FAULTS, TOUCHES, build_workload, record, stacks_of, touches
from harness.perf_writer import AARCH64_REGISTERS, KERNEL_MARK, USER_MARK, Recording, padded
from harness.programs import SOURCE
from harness.toolchain import build_id, compile_program, run, search_path, symbol_addresses

TEXT = 0xffffffff81000000
SLIDE = 0x1c00000
MODULES = 0xffffffffc0000000


@pytest.fixture(scope="module")
def fold(shared_daemon):
    return lambda trace, **options: shared_daemon.post(
        "/v1/symbolize", trace, format="folded", **options)


@pytest.fixture(scope="module")
def app(tmp_path_factory, shared_daemon):
    built = build_workload(tmp_path_factory.mktemp("formats"))
    shared_daemon.upload(built.program)
    shared_daemon.upload(built.debug)
    return built


@pytest.fixture(scope="module")
def data(app):
    """With the build-ids in its mappings, so that no damage further on takes them."""
    path = app.program.with_name("perf.data")
    record(path, app.program, flags=(*FAULTS, "-g", "--buildid-mmap"))
    return path


def code_segment(program):
    """The address, size and offset of its code."""
    found = re.search(r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ R E", run("readelf", "-lW", program))
    return int(found[2], 16), int(found[3], 16), int(found[1], 16)


@pytest.mark.parametrize("flags", [("-fomit-frame-pointer",), ("-mbranch-protection=pac-ret",)],
                         ids=["no frame pointers", "signed return addresses"])
def test_aarch64_stacks_unwind(shared_daemon, fold, tmp_path, flags):
    program = tmp_path / "arm"
    run("clang", "--target=aarch64-linux-gnu", "-g", "-O2", "-static", "-nostdlib", "-fuse-ld=lld",
        "-Wl,--build-id", *flags, SOURCE / "tests/cases/aarch64_samples.c", "-o", program,
        env={"PATH": search_path()})
    shared_daemon.upload(program)
    printed = subprocess.run(["qemu-aarch64", "-cpu", "max", program], check=True,
                             stdout=subprocess.PIPE).stdout
    recording = Recording(registers=AARCH64_REGISTERS)
    recording.map("/arm", *code_segment(program), build_id(program))
    while printed:
        end = 272 + struct.unpack_from("<Q", printed, 264)[0]
        recording.sample([], registers=printed[:264], stack=printed[272:end])
        printed = printed[end:]
    assert stacks_of(fold(recording.file()).ok().text) == {
        "_start;start;varying;inlined;leaf": 1, "_start;start;varying": 1,
        "_start;start;interrupted;restore;handler;leaf": 1}


@pytest.mark.parametrize("order", "<>")
def test_the_kernel_its_modules_and_bpf_are_placed(shared_daemon, fold, tmp_path, order):
    flags = "-O1", "-nostdlib", "-static", "-fno-pic", "-mcmodel=kernel", "-fno-toplevel-reorder"
    vmlinux = compile_program(tmp_path / "vmlinux", """
        void _text(void) {}
        static inline __attribute__((always_inline)) void spin(void) { __asm__("nop"); }
        void schedule(void) { spin(); }
        """, *flags, f"-Wl,-Ttext={TEXT:#x},-e,_text")
    module = compile_program(tmp_path / "disk.ko", """
        __attribute__((section(".init.text"))) void probe(void) {}
        void open_disk(void) {}
        void read_disk(void) {}
        __attribute__((section(".text.unlikely"))) void fail(void) {}
        """, "-nostdlib", "-r")
    shared_daemon.upload(vmlinux)
    shared_daemon.upload(module)
    schedule = symbol_addresses(vmlinux)["schedule"] + SLIDE
    recording = Recording(order)
    recording.map("[kernel.kallsyms]_text", TEXT + SLIDE, 1 << 20, TEXT + SLIDE, build_id(vmlinux),
                  pid=-1)
    recording.map("/lib/modules/disk.ko.xz", MODULES, 0x4000, 0, build_id(module), pid=-1)
    recording.add(17, 0, recording.pack("QIHH", MODULES + 0x8000, 64, 1, 0)
                  + padded("bpf_prog_filter") + bytes(16))
    read_disk = MODULES + symbol_addresses(module)["read_disk"]
    recording.sample([KERNEL_MARK, schedule, read_disk + 1, MODULES + 0x8010])
    recording.sample([KERNEL_MARK, MODULES + 0x30, MODULES + 0x9000, schedule + 1])
    assert stacks_of(fold(recording.file()).ok().text) == {
        "bpf_prog_filter;read_disk;schedule;spin": 1,
        "schedule;spin;?? ([unknown]);?? (disk.ko.xz)": 1}


def test_a_sample_has_the_mappings_of_its_time_in_any_order_of_records(fold):
    generator = random.Random(18)
    recording, expected = Recording(), Counter()
    spaces = {1: {}}
    for time in range(1, 1500):
        pid, page = generator.choice(list(spaces)), generator.randrange(24)
        choice = generator.random()
        if choice < 0.03:
            child = generator.randrange(2, 8)  # So ids are used again.
            if child != pid:
                spaces[child] = dict(spaces[pid])
                recording.fork(child, pid, time)
        elif choice < 0.2:
            pages, name = generator.randint(1, 6), f"lib{generator.randrange(9)}"
            spaces[pid] |= {page + i: name for i in range(pages)}
            recording.map(f"/{name}", (page + 1) << 12, pages << 12, pid=pid, time=time)
        else:
            recording.sample([USER_MARK, ((page + 1) << 12) + 5], pid, time, period=time)
            expected[f"?? ({spaces[pid].get(page, '[unknown]')})"] += time
    generator.shuffle(recording.records)
    assert stacks_of(fold(recording.file()).ok().text) == expected


def test_garbage_ends_a_chain(fold):
    recording = Recording()
    recording.map("/a", 0x1000, 0x1000)
    for garbage in (0x9000, 2**64 - 1, KERNEL_MARK, 2**64 - 640):
        recording.sample([USER_MARK, 0x1010, 0x1020, garbage, 0x1030])
    assert fold(recording.file()).ok().text == "[cut];?? (a);?? (a) 4\n"


def test_newer_compressed_records_may_split_a_sample(fold):
    plain, packed = Recording(), Recording()
    plain.map("/a", 0x1000, 0x1000)
    for time in range(1, 20_000):
        plain.sample([USER_MARK, 0x1010], time=time)
    stream = subprocess.run(["zstd", "-c"], input=b"".join(plain.records), check=True,
                            stdout=subprocess.PIPE).stdout
    for start in range(0, len(stream), 1001):
        part = stream[start:start + 1001]
        packed.add(83, 0, packed.pack("Q", len(part)) + part + bytes(-len(part) % 8))
        packed.add(68, 0, b"")
    assert fold(packed.file()).ok().text == "?? (a) 19999\n"
    packed.records[0] = packed.records[0][:16] + bytes(len(packed.records[0]) - 16)
    assert "offset 248: the compressed records are damaged" in fold(packed.file()).warnings[0]


def sample_offsets(contents):
    start, size = struct.unpack_from("<QQ", contents, 40)
    at, found = start, []
    while at < start + size:
        kind, _, length = struct.unpack_from("<IHH", contents, at)
        found += [at] * (kind == 9)
        at += length
    return found, at


def test_a_cut_or_damaged_file_gives_what_is_whole_and_names_the_offset(fold, data):
    whole = data.read_bytes()
    offsets, end = sample_offsets(whole)
    at = offsets[-30]

    def check(contents, samples, words):
        reply = fold(contents).ok()
        assert stacks_of(reply.text).total() == samples
        assert any(words in warning for warning in reply.warnings), reply.warnings
    check(whole[:at + 20], len(offsets) - 30, f"offset {at}: a record is cut short")
    check(whole[:at], len(offsets) - 30, f"offset {at}: the recording is cut short")
    check(whole[:at] + bytes(8) + whole[at + 8:], len(offsets) - 30,
          f"offset {at}: a record's header is damaged")
    check(whole[:at + 16] + b"\xff" * 32 + whole[at + 48:], len(offsets) - 1,
          f"offset {at}: a damaged sample")
    check(whole[:end + 8], len(offsets), f"offset {end}: the tables that follow")
    assert fold(whole[:60]).problem(422, "bad_trace")["offset"] == 60
    assert "list of events" in fold(whole[:16] + bytes(8) + whole[24:]).problem(
        422, "bad_trace")["detail"]


def test_no_damage_to_saved_stacks_fails_the_job(app, fold, tmp_path):
    record(tmp_path / "data", app.program, flags=(*FAULTS, "--call-graph", "dwarf,512"))
    contents = bytearray((tmp_path / "data").read_bytes())
    offsets, _ = sample_offsets(contents)
    generator = random.Random(5)
    for at in offsets:
        size = struct.unpack_from("<H", contents, at + 6)[0]
        for _ in range(20):
            contents[at + size - 16 - generator.randrange(1, 512)] = generator.randrange(256)
    assert stacks_of(fold(bytes(contents)).ok().text).total() == len(offsets)


@pytest.fixture(scope="module")
def unstripped(tmp_path_factory):
    source = (SOURCE / "tests/cases/workload.c").read_text()
    program = compile_program(tmp_path_factory.mktemp("script") / "my app 2", source)
    record(program.with_name("data"), program, flags=(*FAULTS, "-e", "minor-faults", *DWARF))
    return program


@pytest.mark.parametrize("flags", [
    (), ("--header", "--show-mmap-events", "--show-task-events"), ("-F", "+pid,+misc", "--ns"),
    ("-F", "comm,tid,event,ip,sym,dso")], ids=" ".join)
def test_the_text_of_perf_script_is_read(fold, unstripped, flags):
    text = run("perf", "script", "--no-inline", "-i", unstripped.with_name("data"), *flags)
    expected = {"main;heavy;touch": 60, "main;light;touch": 20}
    for saved in (text, "My run\r\n" + text.replace("\t", "    ").replace("\n", "\r\n")):
        for value in ("samples", "minor-faults"):
            stacks = stacks_of(fold(saved.encode(), value=value, thread="my app 2").ok().text)
            assert {stack[stack.index("main;heavy" if "heavy" in stack else "main;light"):]: n
                    for stack, n in stacks.items() if stack.endswith("touch")} == expected


def test_perf_script_without_chains_or_with_inlines(fold, unstripped):
    flat = run("perf", "script", "-G", "-i", unstripped.with_name("data"))
    assert stacks_of(fold(flat.encode()).ok().text)["touch"] == 80
    text = ("a 1 1.5: 7 cycles:\n\t10 in(int) (inlined)\n\t10 out (x)+0x1 (/a (deleted))\n"
            "  a.c:3\n\t20 main+0x2 (/a)\n\t0 [unknown] ([unknown])\n\t30 wrong (/a)\n\nnoise\n")
    reply = fold(text.encode(), value="cycles").ok()
    assert reply.text == "[cut];main;out (x);in(int) 7\n"
    assert "line 9: this is no line of perf script" in reply.warnings[0]
    assert fold(text.encode(), inlines=False).text == "[cut];main;out (x) 1\n"


def test_only_text_with_pids_has_processes(fold):
    text = "a 7/7 1.5: cycles:\n\t10 f (/a)\n\nb 7/8 1.6: cycles:\n\t10 f (/a)\n"
    assert fold(text.encode(), process="a").ok().text == "f 2\n"
    fold(text.replace("7/", "").encode(), process="7").problem(400, "bad_option")


def test_a_forked_jit_does_not_use_its_parents_map(fold):
    recording = Recording()
    recording.map("//anon", 0x1000, 0x1000)
    recording.fork(2, 1, time=1)
    for pid in (1, 2):
        recording.sample([USER_MARK, 0x1010], pid, time=2)
    assert stacks_of(fold(recording.file()).text) == {"?? (perf-1.map)": 1, "?? ([unknown])": 1}


def test_a_binary_names_what_perf_script_could_not(app, shared_client, data):
    """From 6.4 on, perf prints an offset only when it is asked to."""
    has_field = "dsoff" in subprocess.run(["perf", "script", "-h"], capture_output=True,
                                          text=True).stderr
    text = run("perf", "script", "-i", data, *(["-F", "+dsoff"] * has_field))
    assert "heavy" not in text
    result = shared_client.run("symbolize", "--format", "folded", input=text)
    assert touches(result.stdout) == TOUCHES


def test_run_time_addresses_in_the_text_are_not_taken_for_offsets(app, shared_client):
    heavy = symbol_addresses(app.debug)["heavy"]
    text = (f"a 1 1.5: cycles:\n\t{heavy:x} [unknown] ({app.program})"
            "\n\t7f0000001000 start (/lib/libc.so.6)\n")
    assert shared_client.run("symbolize", "--format", "folded", input=text).stdout == (
        "start;?? (app) 1\n")
