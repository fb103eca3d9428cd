"""Cores and minidumps: their stacks, their faults, and the secrets in them."""

import gzip
import json
import os
import re
import shutil
import struct
import subprocess

import pytest

from harness.access import secret, token_flags
from harness.catalogs import CATALOGS
from harness.daemon import Daemon
from harness.dump_writer import Core
from harness.dumps import AARCH64_ROOT, SECRET, Dumped, crash, functions_of, stacks_of
from harness.programs import allow_tracing
from harness.relay import Relay
from harness.toolchain import build_id, compile_program, run

FAULT = ["store", "fault", "vary", "main"]
OUTERMOST = 100


@pytest.fixture(scope="session")
def app(tmp_path_factory):
    return Dumped.build(tmp_path_factory.mktemp("dumps") / "app")


@pytest.fixture
def read(shared_client):
    return lambda *arguments, **options: shared_client.run(
        "symbolize", "--format", "json", *arguments, **options).json


def pack(command, path):
    return subprocess.run([*command.split(), "-c", path], capture_output=True, check=True).stdout


def same_stacks(ours, theirs):
    """gdb goes one step past a coroutine's first frame, to the address 0."""
    assert len(ours) >= 3
    assert ours.keys() == theirs.keys()
    for tid, rows in theirs.items():
        assert ours[tid] == (rows if rows[-1].pc else rows[:-1])


@pytest.mark.parametrize("way, signal, code, address", [
    ("fault", "SIGSEGV", "SEGV_MAPERR", "0x8"), ("thread", "SIGSEGV", "SEGV_MAPERR", "0x8"),
    ("null", "SIGSEGV", "SEGV_MAPERR", "0x0"), ("vdso", "SIGSEGV", "SEGV_MAPERR", "0x8"),
    ("coroutine", "SIGSEGV", "SEGV_MAPERR", "0x8"), ("abort", "SIGABRT", "SI_TKILL", None),
    ("bare", "SIGSEGV", "SEGV_MAPERR", "0x8"),
    ("handled thread", "SIGABRT", "SI_TKILL", None), ("handled fault", "SIGABRT", "SI_TKILL", None),
    ("handled null", "SIGABRT", "SI_TKILL", None)])
def test_the_kernels_cores_have_gdbs_stacks(app, read, way, signal, code, address):
    reply = read(app.core(way))
    same_stacks(stacks_of(reply), app.gdb_stacks(app.core(way)))
    assert [*map(reply["signal"].get, ("name", "code", "address"))] == [signal, code, address]
    first, *others = reply["threads"]
    assert first["crashed"] and not any(thread["crashed"] for thread in others)
    assert (first["tid"] == reply["process"]["pid"]) == ("thread" not in way)
    assert not any("cut" in thread for thread in reply["threads"])
    assert sum("is_signal_frame" in entry for entry in first["entries"]) == ("handled" in way)


def test_gdbs_own_core(app, read):
    reply = read(app.gdb_core("thread"))
    same_stacks(stacks_of(reply), app.gdb_stacks(app.gdb_core("thread")))
    assert functions_of(reply["threads"][0]) == [*FAULT[:-1], "run_thread"]
    assert reply["signal"] == {"number": 11, "name": "SIGSEGV", "code": "SEGV_MAPERR",
                               "address": "0x8"}


@pytest.mark.parametrize("flags", ["-static", "-fuse-ld=lld", "-no-pie -Wl,--build-id=none",
                                   "-O0 -fno-asynchronous-unwind-tables"])
def test_other_builds(read, tmp_path, flags):
    app = Dumped.build(tmp_path / "app", *flags.split())
    core = app.core("handled fault")
    same_stacks(stacks_of(read(core)), app.gdb_stacks(core))


@pytest.mark.parametrize("flags, ways", [
    ("-static", ["handled fault", "null"]),
    # qemu leaves the headers out, and with them the build-id.
    ("-no-pie -Wl,--no-rosegment", ["thread"])])
def test_aarch64_cores_have_gdbs_stacks(read, tmp_path, flags, ways):
    app = Dumped.build(tmp_path / "app", *flags.split(), is_aarch64=True)
    for way in ways:
        ours = stacks_of(read("--sysroot", AARCH64_ROOT, "-e", app.path, app.core(way)))
        same_stacks(ours, app.gdb_stacks(app.core(way)))


def test_aarch64_return_addresses_may_be_signed(read, tmp_path):
    app = Dumped.build(tmp_path / "app", "-static", "-mbranch-protection=pac-ret", is_aarch64=True)
    app.processor = "max"
    crashed = read(app.core("handled fault"))["threads"][0]
    assert functions_of(crashed) == ["give_up", *FAULT] and "cut" not in crashed


def test_an_overflow_keeps_both_ends_of_its_stack(app, read, shared_client):
    core = app.core("handled overflow")
    reply = read(core)
    crashed = reply["threads"][0]
    ours, theirs = stacks_of(reply)[crashed["tid"]], app.gdb_stacks(core)[crashed["tid"]]
    assert ours == theirs[:len(ours) - OUTERMOST] + theirs[-OUTERMOST:]
    assert crashed["entries"][-OUTERMOST]["omitted_before"] == len(theirs) - len(ours) > 0
    text = shared_client.run("symbolize", "--thread", str(crashed["tid"]), core).stdout
    assert len(text.splitlines()) < 30 and re.search(rf"#{len(theirs) - 1} \S+ in _start ", text)


def test_a_jit_is_crossed_by_its_frame_pointer_and_that_is_said(app, read):
    crashed = read(app.core("jit"))["threads"][0]
    assert functions_of(crashed) == ["store", "fault", "run_jit", "main"]
    assert [(entry.get("reason"), "by_frame_pointer" in entry) for entry in crashed["entries"][:4]
            ] == [(None, False), ("no_module", False), (None, True), (None, False)]


def test_a_go_panic_has_the_line_that_faulted(read, tmp_path):
    (tmp_path / "main.go").write_text(
        "package main\n//go:noinline\nfunc load(p *int) int {\n\tprintln(p)\n\treturn *p\n}\n"
        "func main() {\n\tprintln(load(nil))\n}\n")
    run("go", "build", "-o", "app", "main.go", cwd=tmp_path,
        env={"GOCACHE": str(tmp_path / "cache"), "GOFLAGS": ""})
    core = crash(tmp_path / "folder", "env", "GOTRACEBACK=crash", tmp_path / "app")
    crashed = read(core)["threads"][0]
    places = [(frame["function"], frame["line"]) for entry in crashed["entries"]
              for frame in entry["frames"]]
    assert places[-4:-2] == [("main.load", 5), ("main.main", 8)] and "cut" not in crashed


def test_a_smashed_stack_ends(app, read):
    crashed = read(app.core("smash"))["threads"][0]
    assert functions_of(crashed) == ["store", "fault", "smash"] and "overwritten" in crashed["cut"]


def test_the_text_and_the_formats_of_stacks(app, shared_client):
    core = app.core("fault")
    result = shared_client.run("symbolize", core)
    assert re.match(r"Process (\d+) \(app\) crashed with SIGSEGV \(SEGV_MAPERR\) at address 0x8\n\n"
                    r"Thread \1 crashed:\n"
                    r"    #0 (0x\w+) in store \S+/dumped.c:\d+:\d+ \[inlined\]\n"
                    r"    #1 \2 in fault \S+/dumped.c:\d+:\d+\n", result.stdout)
    assert result.stdout.count("\nThread ") == 3 and not result.stderr
    folded = shared_client.run("symbolize", "--format", "folded", core).stdout
    assert re.fullmatch(r"_start;.*;main;vary;fault;store 1\n.*;wait_forever;\w*pause 2\n", folded)
    top = shared_client.run("symbolize", "--format", "top", core).stdout
    assert re.search(r"66\.\d+%.*pause", top)
    profile = shared_client.folder / "profile"
    shared_client.run("symbolize", "--format", "pprof", "-o", profile, core)
    assert shared_client.run("symbolize", "--format", "folded", profile).stdout == folded
    assert "abort" in shared_client.run("symbolize", core, app.core("abort")).stdout
    assert "needs" in shared_client.run("orderfile", core, status=1).stderr


@pytest.mark.parametrize("command", ["cat", "gzip -1", "zstd", "xz -0", "lz4"])
def test_compressed_and_from_a_pipe(app, read, tmp_path, command):
    for core in app.core("handled fault"), app.gdb_core("thread"):
        expected = read(core)
        data = core.read_bytes() if command == "cat" else pack(command, core)
        (tmp_path / "packed").write_bytes(data)
        assert read(tmp_path / "packed") == read(input=data) == expected


def test_a_pipe_is_no_log(app, shared_client):
    for dump in app.core("fault"), app.minidump("fault")[0]:
        assert (shared_client.run("symbolize", input=dump.read_bytes()).stdout
                == shared_client.run("symbolize", dump).stdout)


def test_a_stream_keeps_a_stack_that_lies_in_a_large_heap(app, read):
    core = app.core("coroutine")
    assert read(input=core.read_bytes()) == read(core)


def test_a_core_that_the_limit_cut(app, read):
    reply = read(app.core("fault", limit=64 << 10))
    assert any("cut short" in warning for warning in reply["warnings"])
    assert functions_of(reply["threads"][0]) == FAULT[:2]


def test_a_core_that_ends_before_its_main_stack(app, read):
    core = app.core("thread")
    stack = re.findall(r"LOAD +(\w+) .* RW ", run("readelf", "-lW", core))[-1]
    reply = read(input=core.read_bytes()[:int(stack, 16)])
    assert functions_of(reply["threads"][0]) == [*FAULT[:-1], "run_thread"]
    (main,) = (thread for thread in reply["threads"] if thread["tid"] == reply["process"]["pid"])
    assert len(main["entries"]) == 1 and "not in the dump" in main["cut"]


def test_a_compressed_core_may_be_cut(app, read, shared_daemon):
    data = gzip.compress(app.core("thread").read_bytes(), 1)[:-3000]
    for reply in read(input=data), shared_daemon.post("/v1/symbolize", data).ok().json:
        assert any("cut short" in warning for warning in reply["warnings"])
        assert reply["signal"]["name"] == "SIGSEGV"


def test_a_core_without_headers_is_bound_by_path(app, read):
    core = app.core("fault", memory=3)
    reply = read(core)
    assert not any(module["bound_by"] == "trace" and module["name"] != "[vdso]"
                   for module in reply["modules"])
    assert functions_of(reply["threads"][0]) == FAULT


def test_a_core_with_more_mappings_than_its_header_can_count(app, read, tmp_path):
    data = app.core("fault").read_bytes()
    (count,) = struct.unpack_from("<H", data, 56)
    added = 70000 * 56
    table = bytearray(data[64:64 + count * 56])
    for at in range(8, len(table), 56):
        struct.pack_into("<Q", table, at, struct.unpack_from("<Q", table, at)[0] + added)
    grown = data[:56] + b"\xff\xff" + data[58:64] + table[:112] + bytes(added) + table[112:]
    (tmp_path / "core").write_bytes(grown + data[64 + count * 56:])
    assert (read(tmp_path / "core") == read(input=(tmp_path / "core").read_bytes())
            == read(app.core("fault")))


def test_a_program_that_was_deleted_or_rebuilt(shared_client, read, tmp_path):
    identity = os.urandom(20).hex()
    app = Dumped.build(tmp_path / "app", f"-Wl,--build-id=0x{identity}")
    kept = shutil.copy(app.path, tmp_path / "kept")
    with app.path.open("rb") as file:
        app.path.unlink()
        core = crash(tmp_path / "folder", f"/proc/{os.getpid()}/fd/{file.fileno()}", "fault")
    assert b"app (deleted)" in core.read_bytes()
    compile_program(app.path, "int main(void) { return 0; }")
    reply = read(core)
    (entry,) = reply["threads"][0]["entries"]
    assert (entry["module"], entry["reason"]) == (str(app.path), "module_missing")
    assert "without the binary" in reply["threads"][0]["cut"]
    assert identity in "".join(reply["warnings"])
    run("objcopy", "--only-keep-debug", kept, tmp_path / "debug")
    reply = read("-e", tmp_path / "debug", core)
    assert functions_of(reply["threads"][0]) == FAULT[:2]
    assert "debug file" in "".join(reply["warnings"])
    shared_client.run("upload", kept)
    assert functions_of(read(core)["threads"][0]) == FAULT


def test_another_build_without_a_build_id_gives_no_names(shared_client, read, tmp_path):
    app = Dumped.build(tmp_path / "app", "-Wl,--build-id=none")
    core = app.core("fault")
    os.utime(core, (1, 1))
    Dumped.build(app.path, "-Wl,--build-id=none", "-O1")
    result = shared_client.run("symbolize", "--format", "json", core)
    assert "newer than the dump" in result.stderr and not functions_of(result.json["threads"][0])
    reply = read("-e", app.path, core)
    assert [entry["reason"] for entry in reply["threads"][0]["entries"]] == ["module_mismatch"]


def test_a_core_of_a_living_process_has_no_crash(read, tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0,
                          preexec_fn=allow_tracing) as cat:
        cat.stdin.write(b"!")
        cat.stdout.read(1)
        run("gdb", "-nx", "-batch", "-readnever", "-p", str(cat.pid),
            "-ex", f"gcore {tmp_path}/core")
    (thread,) = read(tmp_path / "core")["threads"]
    assert thread["tid"] == cat.pid and not thread["crashed"] and "cut" not in thread


@pytest.mark.parametrize("way", ["fault", "null", "vdso"])
def test_crashpads_minidumps_have_the_stacks_that_gdb_finds_in_the_core(app, read, way):
    dump, core = app.minidump(way)
    reply = read(dump)
    same_stacks(stacks_of(reply), app.gdb_stacks(core))
    assert reply["kind"] == "minidump" and reply["signal"] == read(core)["signal"]
    assert reply["process"] == read(core)["process"]
    assert [(thread["name"], thread["crashed"]) for thread in reply["threads"]] == [
        ("app", True), ("app", False), ("app", False)]


@pytest.mark.parametrize("is_aarch64, way, size", [(False, "jit", 4096), (True, "fault", 1 << 20)])
def test_minidumps_in_breakpads_manner(read, tmp_path, is_aarch64, way, size):
    app = Dumped.build(tmp_path / "caf\u00e9", "-static", is_aarch64=is_aarch64)
    core = app.core(way)
    base = int(re.search(r"LOAD +\w+ (\w+)", run("readelf", "-lW", app.path))[1], 16)
    reply = read(input=Core(core).minidump(app.path, base, size))
    assert reply["threads"][0]["crashed"] and reply["signal"] == {"number": 11, "name": "SIGSEGV"}
    assert reply["process"] == {"pid": reply["threads"][0]["tid"], "name": app.path.name}
    if is_aarch64:
        same_stacks(stacks_of(reply), app.gdb_stacks(core))
    else:
        assert functions_of(reply["threads"][0]) == ["store", "fault", "run_jit", "main"]


def with_stream(dump, stream, offset, value):
    count, directory = struct.unpack_from("<II", dump, 8)
    places = {kind: place for kind, _, place in struct.iter_unpack(
        "<III", dump[directory:directory + 12 * count])}
    return dump[:places[stream] + offset] + value + dump[places[stream] + offset + len(value):]


def test_dumps_that_cannot_be_read_are_refused_with_the_cause(app, shared_client, shared_daemon):
    core, dump = app.core("fault").read_bytes(), app.minidump("fault")[0].read_bytes()
    archive = subprocess.run(["tar", "c", app.core("fault")], capture_output=True).stdout
    for data, cause in [(core[:100], "cut short"),
                        (core[:18] + b"\xf3\0" + core[20:], "machine 243"),
                        (core[:4] + b"\1" + core[5:], "32-bit"),
                        (app.gdb_core("thread").read_bytes()[:100000], "gdb writes last"),
                        (dump[:40], "directory"),
                        (with_stream(dump, 7, 20, b"\2\0"), "not from Linux"),
                        (with_stream(dump, 7, 0, b"\5\0"), "processor type 5"),
                        (core.replace(b"CORE\0\0\0\0", b"core\0\0\0\0"), "no thread"),
                        (b"ProblemType: Crash\nCoreDump: base64\n H4sI", "apport-unpack"),
                        (archive, "tar archive"), (gzip.compress(archive, 1), "tar archive")]:
        assert cause in shared_client.run("symbolize", input=data, status=1).stderr
        assert cause in shared_daemon.post("/v1/traces", data).problem(422, "bad_trace")["detail"]
    refusal = shared_daemon.post("/v1/binaries", core).problem(422, "bad_binary")
    assert "core dump" in refusal["detail"]


def all_dumps(app):
    return [app.core("handled fault"), app.core("coroutine"), app.gdb_core("thread"),
            app.minidump("fault")[0]]


def test_the_client_sends_no_secret(app, make_client, start_daemon, tmp_path):
    with Relay(start_daemon(*token_flags(tmp_path)).socket) as relay:
        client = make_client(f"http://127.0.0.1:{relay.port}")
        client.env["TRACESYM_TOKEN"] = secret("farm")
        client.run("upload", app.path)
        relay.messages.clear()
        # The C library would only slow it down.
        symbolize = "symbolize", "--exclude-module", ".*[.]so"
        for dump in all_dumps(app):
            assert SECRET in dump.read_bytes()
            client.run(*symbolize, dump)
            client.run(*symbolize, input=dump.read_bytes())
            client.run(*symbolize, input=pack("lz4", dump))
            client.run(*symbolize, "--kind", "crashlog", dump)
            client.run(*symbolize, "-e", dump, dump, status=None)
            client.run("lookup", "-e", dump, "0x1000", status=1)
            client.run("upload", dump, status=1)
    sent = b"".join(relay.messages)
    assert bytes(app.path) in sent and SECRET[:4] not in sent and len(sent) < 500_000


@pytest.mark.parametrize("catalog", CATALOGS)
def test_the_daemon_writes_no_secret(app, start_daemon, catalog, tmp_path, monkeypatch):
    """Not even for a moment, so all that it writes is watched."""
    monkeypatch.setattr(Daemon, "is_traceable", True)
    daemon = start_daemon()
    # It lets go of the indexer, in which LeakSanitizer would fail.
    with subprocess.Popen(["strace", "-f", "-bexecve", "-s1000000", "-etrace=/write,/^send", "-o",
                           tmp_path / "writes", "-p", str(daemon.pid)],
                          stderr=subprocess.PIPE) as tracer:
        try:
            assert b"attached" in tracer.stderr.readline()
            for dump in all_dumps(app):
                data = dump.read_bytes()
                stored = daemon.post("/v1/traces", data).ok().json
                assert stored["size"] < 30_000 and stored["views"][0] == "threads"
                packed = [("trace", ("core.gz", gzip.compress(data, 1)))]
                assert daemon.post("/v1/traces", parts=packed).ok().json["kind"] == stored["kind"]
                daemon.post("/v1/binaries", data).problem(422, "bad_binary")
                daemon.post("/v1/traces", pack("lz4", dump)).problem(422, "bad_trace")
                daemon.post("/v1/symbolize", data[:18] + b"\xf3" + data[19:], kind="crashlog")
                assert daemon.post("/v1/symbolize", trace=stored["trace_id"]).ok().json["threads"]
        finally:
            tracer.terminate()
    written = (tmp_path / "writes").read_bytes()
    assert b"tracesym extract" in written and SECRET not in written


def test_curl_and_the_client_make_the_same_extract(app, shared_daemon, read):
    for dump in all_dumps(app):
        expected = read(dump)
        assert shared_daemon.post("/v1/symbolize", dump).ok().json["threads"] == expected["threads"]
        assert json.dumps(expected).count(build_id(app.path)) > 1
