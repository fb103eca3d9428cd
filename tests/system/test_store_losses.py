"""The daemon tells of what it has lost, and never vouches for it."""

import json
import os
import shutil

import pytest

from harness.daemon import Daemon
from harness.preload import preload
from harness.store import Fleet, assert_sound, digest_of, stored_files
from harness.toolchain import compile_program, run

# A file that has the sticky bit lies on a bad sector.
BAD_SECTORS = """
    #include <errno.h>
    #include <sys/stat.h>
    #include <sys/syscall.h>
    #include <unistd.h>

    ssize_t pread(int fd, void *bytes, size_t size, off_t offset)
    {
        struct stat status;
        if (fstat(fd, &status) || !(status.st_mode & S_ISVTX))
            return syscall(SYS_pread64, fd, bytes, size, offset);
        errno = EIO;
        return -1;
    }
"""


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    return Fleet(tmp_path_factory.mktemp("fleet"))


def rot(path):
    """As a disk does it, with the file's size and times unchanged."""
    before = path.stat()
    path.write_bytes(path.read_bytes()[:-1] + b"!")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("how", [os.unlink, lambda path: os.truncate(path, 100)])
def test_a_loss_is_told_of_until_it_is_mended(daemon, make_client, fleet, how):
    digest = daemon.post("/v1/binaries", fleet.binary(1), name="app").ok().json["digest"]
    daemon.stop()
    how(daemon.state / "files" / digest)
    for starts in 1, 2:
        daemon.restart()
        daemon.wait_for_log("lost files: 1;", starts)
        status = daemon.status()
        assert (status["lost_files"], status["binaries"]) == (1, 0)
    assert f"{digest}, the binary app of uid:" in daemon.log
    assert "\ntracesym_lost_files 1\n" in daemon.get("/metrics").text
    assert "\nlost      1 " in make_client(daemon.address).run("status").stdout
    assert not daemon.get("/v1/binaries").json["binaries"]

    assert daemon.post("/v1/binaries", fleet.binary(1), keep=False).ok().json["keep"]
    status = daemon.status()
    assert (status["lost_files"], status["binaries"], status["data_bytes"]) == (
        0, 1, len(fleet.binary(1)))
    assert fleet.ask(daemon, 1) == "ok"
    assert_sound(daemon.state)


@pytest.mark.parametrize("how", [os.unlink, rot])
@pytest.mark.parametrize("victims", [["app"], ["app.debug"], ["app", "app.debug"]])
@pytest.mark.parametrize("operand", ["app", "."])
def test_an_upload_mends(daemon, make_client, tmp_path, how, victims, operand):
    build = tmp_path / "build"
    compile_program(build / "app", "int main(void) { return 0; }")
    run("objcopy", "--only-keep-debug", "app", "app.debug", cwd=build)
    run("objcopy", "--strip-debug", "--add-gnu-debuglink=app.debug", "app", cwd=build)
    client = make_client(daemon.address)
    client.run("upload", build / operand)
    digests = stored_files(daemon.state)
    assert len(digests) == 2
    for name in victims:
        how(daemon.state / "files" / digest_of((build / name).read_bytes()))
    done = client.run("upload", "--format", "json", build / operand)
    summary = json.loads(done.stdout)["summary"]
    assert summary["sent_bytes"] >= sum((build / name).stat().st_size for name in victims)
    assert stored_files(daemon.state) == digests
    assert_sound(daemon.state)


def test_an_unreadable_file_is_lost_but_not_destroyed(fleet, tmp_path):
    with Daemon(env=preload(tmp_path / "bad.so", BAD_SECTORS)) as daemon:
        digest = daemon.post("/v1/binaries", fleet.binary(1)).ok().json["digest"]
        (daemon.state / "files" / digest).chmod(0o1600)
        daemon.post(f"/v1/binaries/{digest}/keep").problem(404, "missing")
        assert daemon.status()["lost_files"] == 1
        assert (daemon.state / f"unreadable-{digest}").read_bytes() == fleet.binary(1)
        daemon.post("/v1/binaries", fleet.binary(1)).ok()
        assert fleet.ask(daemon, 1) == "ok"


@pytest.mark.parametrize("how", [os.unlink, rot])
def test_a_lost_trace_is_not_kept(daemon, fleet, how):
    trace = daemon.post("/v1/traces", fleet.trace(1, [0])).ok().json["trace_id"]
    how(daemon.state / "files" / trace)
    assert daemon.post(f"/v1/traces/{trace}/keep").status == 404


@pytest.mark.parametrize("name", ["", "files", "tmp", "catalog.db"])
def test_nothing_is_acknowledged_without_a_state_folder(daemon, fleet, name):
    digest = daemon.post("/v1/binaries", fleet.binary(1)).ok().json["digest"]
    path = daemon.state / name
    (shutil.rmtree if path.is_dir() else os.unlink)(path)
    assert "restart" in daemon.get("/healthz").problem(500, "damaged_store")["detail"]
    assert daemon.post(f"/v1/binaries/{digest}/keep").status >= 400
    assert daemon.post("/v1/binaries", fleet.binary(2)).status >= 400
    daemon.restart()
    daemon.get("/healthz").ok()
    daemon.post("/v1/binaries", fleet.binary(2)).ok()
