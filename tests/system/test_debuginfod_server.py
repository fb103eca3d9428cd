"""The daemon as a debuginfod server, for elfutils' own client and gdb."""

import shutil
import struct
from email.utils import parsedate_to_datetime
from pathlib import Path

import pytest

from harness.ports import reserved_port
from harness.shop import build_shop, split_debug_file
from harness.toolchain import build_id, run

TCP = "--listen", "127.0.0.1:0", "--anonymous"


@pytest.fixture(scope="module")
def split(tmp_path_factory):
    """A stripped program, its debug file, the dwz file of that, and their build-id."""
    folder = tmp_path_factory.mktemp("split")
    program = build_shop(folder).program
    twin = shutil.copy(program, folder / "twin")
    run("dwz", "-m", folder / "common", program, twin)
    split_debug_file(program, folder / "shop.debug")
    return program, folder / "shop.debug", (folder / "common").rename(folder / "dwz"), \
        build_id(program)


@pytest.fixture
def server(start_daemon, split):
    server = start_daemon(*TCP).tcp
    for file in split[:3]:
        server.upload(file)
    return server


def environment(server, tmp_path):
    return {"DEBUGINFOD_URLS": server.address, "DEBUGINFOD_CACHE_PATH": str(tmp_path / "cache"),
            "HOME": str(tmp_path)}


def section_of(file, name, tmp_path):
    run("llvm-objcopy-19", f"--dump-section={name}={tmp_path}/section", file, tmp_path / "copy")
    return (tmp_path / "section").read_bytes()


def test_debuginfod_find_gets_each_file(server, split, tmp_path):
    program, debug, shared, hex_id = split
    for kind, wanted, file in [("executable", hex_id, program), ("debuginfo", hex_id, debug),
                               ("debuginfo", build_id(shared), shared)]:
        found = run("debuginfod-find", kind, wanted, env=environment(server, tmp_path))
        assert Path(found.strip()).read_bytes() == file.read_bytes()
    for name, file in (".debug_line", debug), (".text", program):
        found = run("debuginfod-find", "section", hex_id, name, env=environment(server, tmp_path))
        assert Path(found.strip()).read_bytes() == section_of(file, name, tmp_path)
        assert server.get(f"/buildid/{hex_id}/section/{name}").body == \
            section_of(file, name, tmp_path)


def test_gdb_says_what_it_says_with_local_files(server, split, tmp_path):
    def ask_gdb(program, **options):
        return run("gdb", "-batch", "-nx", "-iex", "set debuginfod enabled on",
                   "-iex", "set debuginfod verbose 0", "-ex", "info functions -n",
                   "-ex", "info address main", program, **options)
    program, _, shared, _ = split
    fetched = ask_gdb(shutil.copy(program, tmp_path), env=environment(server, tmp_path))
    local = shutil.copy(shared, shared.with_name("common"))
    expected = ask_gdb(program)
    Path(local).unlink()
    assert "buy.c" in expected and fetched.endswith(expected)


def test_headers_and_statuses(server, split):
    program, debug, _, hex_id = split
    size = debug.stat().st_size
    reply = server.get(f"/buildid/{hex_id.upper()}/debuginfo",
                       headers={"X-DEBUGINFOD-MAXSIZE": str(size)}).ok()
    assert [reply.headers[name] for name in (
        "Content-Type", "X-DEBUGINFOD-SIZE", "X-DEBUGINFOD-FILE", "Cache-Control")] == [
        "application/octet-stream", str(size), "shop.debug", "public"]
    assert parsedate_to_datetime(reply.headers["Last-Modified"]).timestamp() >= \
        debug.stat().st_mtime - 2
    head = server.request("HEAD", f"/buildid/{hex_id}/debuginfo")
    assert (head.status, head.headers["Content-Length"], head.body) == (200, str(size), b"")
    server.get(f"/buildid/{hex_id}/debuginfo",
               headers={"X-DEBUGINFOD-MAXSIZE": str(size - 1)}).problem(406, "over_max_size")
    server.get("/buildid/00112233/executable").problem(404, "missing")
    for rest in "source/src/buy.c", "section/.bss", "section/.absent", "section/", "section/a%2Fb":
        server.get(f"/buildid/{hex_id}/{rest}").problem(404, "not_found")


def test_a_name_cannot_plant_a_header(start_daemon, split):
    server, (program, _, _, hex_id) = start_daemon(*TCP).tcp, split
    server.post("/v1/binaries", program, name="a\r\nX-Planted: é").ok()
    assert server.get(f"/buildid/{hex_id}/executable").headers["X-DEBUGINFOD-FILE"] == \
        "a%0D%0AX-Planted: %C3%A9"


def test_one_kind_of_file_does_not_pass_for_the_other(daemon, split, shop):
    program, debug, _, hex_id = split
    for file, has, lacks in [(program, "executable", "debuginfo"),
                             (debug, "debuginfo", "executable")]:
        daemon.upload(file)
        daemon.get(f"/buildid/{hex_id}/{has}").ok()
        daemon.get(f"/buildid/{hex_id}/{lacks}").problem(404, "missing")
        daemon.delete(f"/v1/binaries/{hex_id}").ok()
    daemon.upload(shop.program)
    for kind in "executable", "debuginfo":
        assert daemon.get(f"/buildid/{build_id(shop.program)}/{kind}").body == \
            shop.program.read_bytes()


def test_a_section_that_claims_bytes_past_the_end_is_not_sent(daemon, shop):
    data = bytearray(shop.program.read_bytes())
    names = run("readelf", "-SW", shop.program)
    number = int(names.partition("] .comment")[0].rpartition("[")[2])
    header = struct.unpack_from("<Q", data, 0x28)[0] + 64 * number
    struct.pack_into("<I", data, header + 4, 0)  # SHT_NULL, whose extent means nothing.
    struct.pack_into("<Q", data, header + 32, 1 << 40)
    hex_id = daemon.post("/v1/binaries", bytes(data)).ok().json["build_id"]
    daemon.get(f"/buildid/{hex_id}/section/.comment").problem(404, "not_found")


def test_a_token_opens_its_own_space_only(start_daemon, split, tmp_path):
    program, _, _, hex_id = split
    secrets = {name: name * 8 for name in ("alice", "bruno")}
    (tmp_path / "tokens").write_text("".join(f"{name} user {secrets[name]}\n" for name in secrets))
    (tmp_path / "tokens").chmod(0o600)
    server = start_daemon("--listen", "127.0.0.1:0", "--token-file", tmp_path / "tokens").tcp
    server.bearing(secrets["alice"]).upload(program)
    for path in f"/buildid/{hex_id}/executable", f"/buildid/{hex_id}/section/.text":
        assert server.bearing(secrets["alice"]).get(path).ok().headers["Cache-Control"] == "private"
        server.bearing(secrets["bruno"]).get(path).problem(404, "missing")
        server.get(path).problem(401, "unauthorized")


def test_daemons_that_name_each_other_do_not_loop(start_daemon, split, tmp_path):
    program, debug, _, hex_id = split
    shutil.copy(debug, tmp_path)
    with reserved_port() as port:
        address = f"127.0.0.1:{port}"
        first = start_daemon(*TCP, "--symbol-path", tmp_path, "--debuginfod", f"http://{address}")
        second = start_daemon("--listen", address, "--anonymous", "--debuginfod", first.tcp.address)
    assert second.lookup("00112233", [0])["status"] == "missing"
    second.get(f"/buildid/{hex_id}/debuginfo").problem(404, "missing")
    assert second.lookup(hex_id, [0])["status"] == "ok"
    assert second.get(f"/buildid/{hex_id}/debuginfo").body == debug.read_bytes()
