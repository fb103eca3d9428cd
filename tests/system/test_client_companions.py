"""The client finds separate debug information where gdb would, and checks it."""

import os
import shutil

import pytest

from harness.shop import FRAMES, build_shop, digest, frames, split_debug_file
from harness.toolchain import build_id, run


def look_up(client, shop, *flags, program=None):
    result = client.run("lookup", "-e", program or shop.program, *flags, *shop.inlined)
    return frames(result.stdout), result.stderr


def by_build_id(folder, binary):
    hex_id = build_id(binary)
    return folder / ".build-id" / hex_id[:2] / f"{hex_id[2:]}.debug"


@pytest.mark.parametrize("place", ["{bin}", "{bin}/.debug", "{debug}{bin}", "{debug}",
                                   "{root}/usr/lib/debug/usr/bin"])
def test_debuglink(shared_client, tmp_path, place):
    root, debug = tmp_path / "root", tmp_path / "debug"
    shop = build_shop(root / "usr/bin", "-Wl,--build-id=none")
    folder = tmp_path / place.format(bin=shop.program.parent, debug=debug, root=root)
    split_debug_file(shop.program, folder / "shop.debug")
    flags = ["--sysroot", root] if "root" in place else ["--debug-file-directory", debug]
    assert look_up(shared_client, shop, *flags) == (FRAMES, "")


@pytest.mark.parametrize("beside", ["build", "links"])
def test_debuglink_beside_a_symlink_or_its_target(shared_client, tmp_path, beside):
    shop = build_shop(tmp_path / "build")
    split_debug_file(shop.program, tmp_path / beside / "shop.debug")
    (tmp_path / "links").mkdir(exist_ok=True)
    (tmp_path / "links/app").symlink_to(shop.program)
    assert look_up(shared_client, shop, program=tmp_path / "links/app") == (FRAMES, "")


def test_a_debug_file_that_turns_up_later_is_found(shared_client, tmp_path):
    shop = build_shop(tmp_path)
    split_debug_file(shop.program, by_build_id(tmp_path / "debug", shop.program), link=False)
    found, messages = look_up(shared_client, shop)
    assert found == [("??", "??", 0)] * 2 and ".build-id/" in messages
    assert look_up(shared_client, shop, "--debug-file-directory", tmp_path / "debug")[0] == FRAMES


def test_a_wrong_checksum_is_ignored_with_a_warning(client, daemon, tmp_path):
    shop = build_shop(tmp_path)
    split_debug_file(shop.program, tmp_path / "shop.debug")
    (tmp_path / ".debug").mkdir()
    os.mkfifo(tmp_path / ".debug/shop.debug")
    with (tmp_path / "shop.debug").open("ab") as file:
        file.write(b"changed")
    found, messages = look_up(client, shop)
    assert found == [("??", "??", 0)] * 2
    assert f"ignoring {tmp_path}/shop.debug: its checksum" in messages
    daemon.get(f"/v1/binaries/{digest(tmp_path / 'shop.debug')}").problem(404, "missing")


@pytest.mark.parametrize("dwz_flags", [[], ["--dwarf-5"]], ids=["altlink", "supplementary"])
def test_dwz_is_relative_to_the_debug_file_even_one_sent_earlier(client, tmp_path, dwz_flags):
    shop = build_shop(tmp_path / "bin")
    debug_file, shared = tmp_path / "debug/files/shop.debug", tmp_path / "debug/common/shared"
    shared.parent.mkdir(parents=True)
    twin = shutil.copy(shop.program, tmp_path / "twin")
    run("dwz", *dwz_flags, "-m", shared, "-M", "../common/shared", shop.program, twin)
    link = by_build_id(tmp_path / "debug", shop.program)
    split_debug_file(shop.program, debug_file, link=False)
    link.parent.mkdir(parents=True)
    link.symlink_to(debug_file)
    flag = f"--debug-file-directory={tmp_path}/debug"
    hidden = shared.rename(tmp_path / "hidden")
    assert "../common/shared is missing" in look_up(client, shop, flag)[1]
    hidden.rename(shared)
    assert look_up(client, shop, flag) == (FRAMES, "")


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", "-gdwarf-4"), ("gcc", "-gdwarf-5 -fdebug-types-section"), ("gcc", "-gdwarf-4 -gz"),
    ("gcc", "-gdwarf-4 -gz=zlib-gnu"), ("gcc", "-gdwarf-5 -gdwarf64"), ("clang-19", "-gdwarf-4"),
    ("clang-19", "-gdwarf-5")])
def test_dwo_files(client, tmp_path, compiler, flags):
    shop = build_shop(tmp_path, "-gsplit-dwarf", *flags.split(), compiler=compiler)
    assert look_up(client, shop) == (FRAMES, "")


@pytest.mark.parametrize("method", ["zlib", "zstd"])
def test_compressed_dwo_files(client, tmp_path, method):
    shop = build_shop(tmp_path, "-gsplit-dwarf", "-gdwarf-4")
    for unit in tmp_path.glob("obj/*.dwo"):
        run("llvm-objcopy-19", f"--compress-debug-sections={method}", unit)
    assert look_up(client, shop) == (FRAMES, "")


@pytest.mark.parametrize("relative", [False, True])
def test_dwo_files_of_a_build_folder_that_has_moved(client, tmp_path, relative):
    flags = [f"-fdebug-prefix-map={tmp_path}/old=."] if relative else []
    shop = build_shop(tmp_path / "old", "-gsplit-dwarf", *flags)
    (tmp_path / "old/bin").mkdir()
    shop.program.rename(tmp_path / "old/bin/shop")
    (tmp_path / "old").rename(tmp_path / "new")
    assert look_up(client, shop, program=tmp_path / "new/bin/shop") == (FRAMES, "")


def test_a_stale_dwo_file_costs_only_its_unit(client, tmp_path):
    shop = build_shop(tmp_path, "-gsplit-dwarf")
    run("gcc", "-g", "-gsplit-dwarf", "-Dsell=other", "-c", "sell.c", "-o", "obj/sell.o",
        cwd=tmp_path)
    found, messages = look_up(client, shop)
    assert found[:2] == FRAMES[:2] and len(found) == 3
    assert f"ignoring {tmp_path}/obj/sell.dwo: its DWO id" in messages


@pytest.mark.parametrize("version, package", [(4, "shop.dwp"), (5, "shop.dwp"), (5, "elsewhere")])
def test_a_package_behind_a_debuglink(client, tmp_path, version, package):
    shop = build_shop(tmp_path, "-gsplit-dwarf", f"-gdwarf-{version}", compiler="clang-19")
    run("llvm-dwp-19", "-o", package, "obj/buy.dwo", "obj/sell.dwo", cwd=tmp_path)
    shutil.rmtree(tmp_path / "obj")
    split_debug_file(shop.program, tmp_path / "shop.debug")
    flags = ["--dwp", tmp_path / package] if package == "elsewhere" else []
    assert look_up(client, shop, *flags) == (FRAMES, "")


def build_many_units(tmp_path, count):
    """Copies of one unit, each with an id and a file name of its own."""
    (tmp_path / "unit000.c").write_text("static __attribute__((used)) void unit(void) {}\n")
    run("gcc", "-g", "-gdwarf-5", "-gsplit-dwarf", "-c", "unit000.c", cwd=tmp_path)
    dump = run("llvm-dwarfdump-19", "--debug-info", tmp_path / "unit000.dwo")
    dwo_id = int(dump.split("DWO_id = ")[1].split()[0], 16).to_bytes(8, "little")
    for suffix in "o", "dwo":
        original = (tmp_path / f"unit000.{suffix}").read_bytes()
        for number in range(1, count):
            copy = original.replace(dwo_id, (number * 0x01020304050607).to_bytes(8, "little"))
            (tmp_path / f"unit{number:03}.{suffix}").write_bytes(
                copy.replace(b"unit000.dwo", b"unit%03d.dwo" % number))
    run("gcc", "-shared", *sorted(tmp_path.glob("*.o")), "-o", tmp_path / "many.so")
    return tmp_path / "many.so"


def test_more_dwo_files_than_one_request_takes(client, tmp_path):
    result = client.run("upload", "--format", "json", build_many_units(tmp_path, 140))
    assert result.json["binaries"][0]["wants"] == [] and result.stderr == ""
    assert client.run("status", "--format", "json").json["binaries"] == 141


def test_dwo_files_join_their_programs_builds_though_the_last_is_refused(
        start_daemon, make_client, tmp_path):
    daemon = start_daemon("--max-upload", "1M")
    client, program = make_client(daemon.address), build_many_units(tmp_path, 129)
    digest = daemon.post("/v1/binaries", program, label="build=1", index=False).ok().json["digest"]
    last = tmp_path / "unit128.dwo"
    last.write_bytes(last.read_bytes() + bytes(2 << 20))
    assert "ignoring" in client.run("upload", "--label", "build=2", program).stderr
    client.run("delete", "--label", "build=2")
    wants = daemon.get(f"/v1/binaries/{digest}").ok().json["wants"]
    assert [want["name"] for want in wants] == [str(last)]
