"""OpTrack files from the drop-in and from tracesymc."""

import io
import tarfile
from pathlib import Path

import pytest

from harness.programs import BUILD
from harness.scripted_server import ScriptedServer, reply
from harness.toolchain import run
from harness.unverified import other_messages
from harness.xray import (ENTER, RECIPES, basic_log, basic_record, llvm_records, recorded,
                          yaml_map)

DROP_IN = BUILD / "compat/xray_to_optrack"


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def expected_files(case, in_time_order=False):
    records, files = llvm_records(case.program, case.log), {}
    if in_time_order:
        records.sort(key=lambda record: record[2])
    for pid, tid, ticks, kind, name, _ in records:
        files.setdefault(f"optrack_{pid}_{tid}", []).append(
            f"{int('exit' in kind)} {name} {ticks}\n")
    return {name: "".join(lines) for name, lines in files.items()}


@pytest.mark.parametrize("name", [name for name in RECIPES if name != "fdr-typed"])
def test_the_files_hold_the_records_that_llvm_reads(shared_client, out, name):
    case = recorded(name)
    result = shared_client.run(case.program, case.log, program=DROP_IN, cwd=out)
    assert result.stdout == "" and (name == "fork" or other_messages(result.stderr) == "")
    assert contents(out) == expected_files(case, name == "fdr-many-buffers")


def test_typed_events_are_skipped(shared_client, out):
    case = recorded("fdr-typed")
    shared_client.run(case.program, case.log, program=DROP_IN, cwd=out)
    (text,) = contents(out).values()
    batch = ["0 batch", *["0 get_key", "0 fetch", "1 fetch", "1 get_key"] * 2, "1 batch"]
    assert [line.rpartition(" ")[0] for line in text.splitlines()][:150] == batch * 15


def test_a_map_in_yaml_and_a_cut_log(shared_client, tmp_path, out):
    case, sleds, log = recorded("basic-single"), tmp_path / "map", tmp_path / "log"
    sleds.write_text(run("llvm-xray-19", "extract", "--symbolize", case.program))
    log.write_bytes(case.log.read_bytes()[:32 * 11 + 5])
    result = shared_client.run(sleds, log, program=DROP_IN, cwd=out)
    ((name, whole),) = expected_files(case).items()
    assert contents(out) == {name: "".join(whole.splitlines(keepends=True)[:10])}
    assert str(32 * 11) in result.stderr


def test_thousands_of_threads_take_few_descriptors(shared_client, tmp_path, out):
    (tmp_path / "map").write_bytes(yaml_map("f"))
    (tmp_path / "log").write_bytes(basic_log(basic_record(ENTER, 1, 5, tid) for tid in range(2000)))
    shared_client.run("-c", 'ulimit -n 20 && exec "$0" ../map ../log', DROP_IN,
                      program=Path("/bin/sh"), cwd=out)
    assert contents(out) == {f"optrack_1_{tid}": "0 f 5\n" for tid in range(2000)}


def test_a_failed_write_is_an_error_and_spoils_nothing(shared_client, out):
    case = recorded("basic-single")
    (name,) = expected_files(case)
    (out / name).write_text("earlier")
    result = shared_client.run("-c", 'trap "" XFSZ; ulimit -f 8 && exec "$@"', "sh",
                               shared_client.program, "xray", "--format", "optrack", "-e",
                               case.program, case.log, program=Path("/bin/sh"), cwd=out, status=1)
    assert f"cannot write ./{name}" in result.stderr
    assert contents(out) == {name: "earlier"}
    shared_client.run(case.program, case.log, program=DROP_IN, cwd=out)
    assert contents(out) == expected_files(case)


def test_wrong_use_leaves_no_files(shared_client, out):
    log, other = recorded("cxx-names").log, recorded("basic-single").program
    for arguments, status, words in [([log], 2, "usage"), ([other, log], 1, "not the build"),
                                     (["absent", log], 1, "absent")]:
        result = shared_client.run(*arguments, program=DROP_IN, cwd=out, status=status)
        assert words in result.stderr and contents(out) == {}
    assert "-e FILE" in shared_client.run("xray", log, status=2).stderr


def test_the_client_writes_a_folder_or_an_archive(shared_client, out):
    case = recorded("basic-threads")
    command = ["xray", "-e", case.program, "--format", "optrack", case.log, "-o"]
    shared_client.run(*command, out / "new/folder")
    run("tar", "x", input=shared_client.run(*command, "-").stdout, cwd=out / "new")
    for name, text in expected_files(case).items():
        assert (out / "new" / name).read_text() == (out / "new/folder" / name).read_text() == text


def test_the_client_sends_a_map_beside_a_debug_file(client, tmp_path):
    case, debug = recorded("basic-single"), tmp_path / "program.debug"
    run("objcopy", "--only-keep-debug", case.program, debug)
    result = client.run("xray", "-e", debug, "--map", "-", "--format", "json", "--function", "fib",
                        case.log, input=run("llvm-xray-19", "extract", case.program))
    assert [record["function"] for record in result.json["records"]] == ["fib"] * 2 * 177


def archive_of(name, kind=tarfile.REGTYPE):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w", format=tarfile.GNU_FORMAT) as archive:
        member = tarfile.TarInfo(name)
        member.size, member.type = 2, kind
        archive.addfile(member, io.BytesIO(b"x\n"))
    return data.getvalue()


@pytest.mark.parametrize("archive, files", [
    (archive_of("optrack_1_2"), {"optrack_1_2": "x\n"}),
    (archive_of("../optrack_1_2"), {}), (archive_of("optrack_1_2/x"), {}),
    (archive_of("notes"), {}), (archive_of("optrack_1_2", tarfile.SYMTYPE), {}),
    (archive_of("optrack_1_2")[:1024], {}),
], ids=["sound", "parent", "child", "other", "link", "cut"])
def test_only_whole_optrack_files_are_unpacked(make_client, shared_daemon, out, archive, files):
    case = recorded("basic-single")
    with ScriptedServer(shared_daemon) as server:
        server.intercept = lambda request: (
            reply(200, archive) if request.path == "/v1/xray" else None)
        make_client(server.address).run(case.program, case.log, program=DROP_IN, cwd=out,
                                        status=0 if files else 1)
    assert contents(out) == files and list(out.parent.iterdir()) == [out]


def test_a_stripped_program_takes_its_names_from_an_uploaded_debug_file(client, tmp_path):
    case, stripped, debug = recorded("basic-args"), tmp_path / "stripped", tmp_path / "debug"
    run("objcopy", "--only-keep-debug", case.program, debug)
    run("strip", "-o", stripped, case.program)
    refused = client.run("xray", "-e", stripped, "-e", debug, case.log, status=2)
    assert "tracesymc upload" in refused.stderr
    client.run("upload", debug)
    assert "get_key" in client.run("xray", "-e", stripped, case.log).stdout
