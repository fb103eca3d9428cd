"""tracesymc upload."""

import os
import shutil

from harness.client import Client
from harness.shop import FRAMES, build_shop, digest, frames, settle, split_debug_file
from harness.store import execute
from harness.toolchain import build_id


def is_kept(daemon, file):
    return daemon.get(f"/v1/binaries/{digest(file)}").ok().json["keep"]


def test_an_upload_answers_by_build_id_after_its_files_have_gone(client, daemon, tmp_path):
    shop = build_shop(tmp_path / "build")
    split_debug_file(shop.program, tmp_path / "build/shop.debug")
    hex_id = build_id(shop.program)
    assert client.run("upload", shop.program).stdout == \
        f"{hex_id}\t{digest(shop.program)}\t{shop.program}\n"
    shutil.rmtree(tmp_path / "build")
    daemon.restart()
    result = client.run("lookup", "--build-id", hex_id.upper(), *shop.inlined)
    assert frames(result.stdout) == FRAMES
    assert daemon.status()["indexer"]["runs"] == 0


def test_only_upload_makes_data_of_a_file_and_its_companions(client, daemon, tmp_path):
    shop = build_shop(tmp_path, "-gsplit-dwarf")
    split_debug_file(shop.program, tmp_path / "shop.debug")
    files = [shop.program, tmp_path / "shop.debug", tmp_path / "obj/buy.dwo"]
    settle(shop.program)
    client.run("lookup", "-e", shop.program, "0")
    assert [is_kept(daemon, file) for file in files] == [False] * 3
    client.run("upload", shop.program)
    assert [is_kept(daemon, file) for file in files] == [True] * 3


def test_an_upload_that_sends_nothing_renews_the_retention(start_daemon, tmp_path):
    daemon = start_daemon("--retention", "1d")
    shop = build_shop(tmp_path / "build")
    split_debug_file(shop.program, tmp_path / "build/shop.debug")
    catalog = daemon.state / "catalog.db"
    with Client(daemon.address) as client:
        client.run("upload", tmp_path / "build")
        execute(catalog, "UPDATE files SET kept_at = kept_at - 23 * 3600e6")
        assert "tracesymc: 0 sent" in client.run("upload", tmp_path / "build").stderr
    assert execute(catalog, "SELECT kept_at >= stored_at FROM files") == [(1,), (1,)]


def test_a_companion_that_a_lookup_added_later_becomes_data_too(client, daemon, tmp_path):
    shop = build_shop(tmp_path)
    split_debug_file(shop.program, tmp_path / "late/shop.debug")
    settle(shop.program)
    assert "shop.debug" in client.run("upload", shop.program).stderr
    client.run("lookup", "-e", shop.program, "--debug-file-directory", tmp_path / "late", "0")
    client.run("upload", shop.program)
    assert is_kept(daemon, tmp_path / "late/shop.debug")


def test_a_folder_gives_its_elf_files_in_order(client, tmp_path):
    shop = build_shop(tmp_path / "build", "-Wl,--build-id=none")
    split_debug_file(shop.program, tmp_path / "symbols/shop.debug")
    shutil.rmtree(tmp_path / "build/obj")
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "dangling").symlink_to("nowhere")
    odd = tmp_path / 'a "name"\n'
    odd.symlink_to(shop.program)
    result = client.run("upload", tmp_path, "--format", "json")
    assert [(row["path"], row["build_id"], row["digest"], row["kind"], row["wants"])
            for row in result.json["binaries"]] == [
        (str(file), None, digest(file), kind, []) for file, kind
        in [(odd, "program"), (shop.program, "program"),
            (tmp_path / "symbols/shop.debug", "debug")]]
    assert result.stderr == ""
    assert client.run("upload", odd).stdout == \
        f'-\t{digest(odd)}\t{tmp_path}/a "name"\\x0a\n'


def test_bad_files_fail_the_run_but_do_not_stop_it(client, shop, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "cut").write_bytes(shop.program.read_bytes()[:40])
    bad = [tmp_path / "absent", tmp_path / "cut", tmp_path / "empty", shop.program.parent / "buy.c"]
    result = client.run("upload", *bad, shop.program, status=1)
    *faults, summary = result.stderr.splitlines()
    assert [str(file) in line for file, line in zip(bad, faults, strict=True)] == [True] * 4
    assert summary.endswith(" 0 skipped, 4 failed")
    assert result.stdout.split()[1:] == [digest(shop.program), str(shop.program)]


def test_a_taken_build_id_is_a_failure_each_time(client, tmp_path):
    same_id = "-Wl,--build-id=0x1122334455667788"
    client.run("upload", build_shop(tmp_path / "first", same_id).program)
    second = build_shop(tmp_path / "second", same_id, main="volatile int n = 7; return n * n;")
    settle(second.program)
    for _ in range(2):
        result = client.run("upload", second.program, status=1)
        assert "1122334455667788" in result.stderr and digest(second.program) in result.stdout


def test_a_file_over_the_limit_is_refused(start_daemon, make_client, shop, tmp_path):
    client = make_client(start_daemon("--max-upload", "64K").address)
    for size in 1 << 20, 1 << 30:
        large = shutil.copy(shop.program, tmp_path / "large")
        os.truncate(large, size)
        result = client.run("upload", large, shop.program, status=1)
        assert result.stderr.startswith(f"tracesymc: {large}: ") and "--max-upload" in result.stderr
        assert digest(shop.program) in result.stdout
