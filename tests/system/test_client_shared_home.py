"""The private daemon, in a home folder that other users, containers and machines use too."""

import os
import subprocess
import sys
from contextlib import contextmanager
from functools import partial

import pytest

from harness.programs import TIMEOUT_SECONDS
from harness.shop import FRAMES, frames
from harness.toolchain import build_id


@pytest.fixture
def client(private_client):
    return private_client


@contextmanager
def container(client, machine_id):
    """Gives a function that runs tracesymc with its own pids, host name, machine id and runtime
    folder. All that it started ends with the container."""
    id_file = client.folder / f"id-{machine_id}"
    id_file.write_text(f"{machine_id:032x}\n")
    setup = ('mount -t tmpfs -o mode=700 none "$XDG_RUNTIME_DIR"; echo box$2 >/proc/sys/kernel/'
             'hostname || true; [ ! -e /etc/machine-id ] || mount --bind "$1" /etc/machine-id; '
             'echo; read x')
    with subprocess.Popen(["unshare", "-rmupf", "--mount-proc", "sh", "-ec", setup, "sh", id_file,
                           str(machine_id)], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          env=client.env) as keeper:
        assert keeper.stdout.readline(), "this test needs user namespaces"
        spaces = f"/proc/{keeper.pid}/ns"
        yield lambda *arguments, **options: client.run(
            f"--user={spaces}/user", f"--mount={spaces}/mnt", f"--uts={spaces}/uts",
            f"--pid={spaces}/pid_for_children", "--preserve-credentials", client.program,
            *arguments, program="nsenter", **options)


def assert_knows(run, shop):
    result = run("lookup", "--build-id", build_id(shop.program), *shop.inlined)
    assert frames(result.stdout) == FRAMES


def folders(client):
    return sorted(str(path.parent.relative_to(client.cache))
                  for path in client.cache.rglob("catalog.db"))


def test_containers_and_their_host_share_one_store(client, shop):
    with container(client, 1) as first, container(client, 2) as second:
        first("upload", shop.program)
        assert_knows(second, shop)
        assert_knows(client.run, shop)
        assert "another container" in second("stop").stderr
        assert not (client.cache / "tracesym/daemon.log.old").exists()
    with container(client, 3) as later:
        assert_knows(later, shop)
    assert_knows(client.run, shop)
    with container(client, 4) as guest:
        assert_knows(guest, shop)
    assert folders(client) == ["tracesym"]


def test_a_folder_that_another_machine_used_over_the_network_is_left_to_it(client, shop):
    (client.cache / "tracesym").mkdir(parents=True)
    (client.cache / "tracesym/machine").symlink_to("0123456789ab")
    client.run("upload", shop.program)
    client.run("stop")
    assert_knows(client.run, shop)
    (folder,) = folders(client)
    assert folder.startswith("tracesym/machines/")


@pytest.mark.parametrize("is_running", [False, True])
def test_a_second_machine_starts_with_the_uploads_of_the_first(client, shop, is_running):
    client.run("upload", shop.program)
    if not is_running:
        client.run("stop")
    link = client.cache / "tracesym/machine"
    first = link.readlink()
    link.unlink()
    link.symlink_to("0123456789ab")
    assert_knows(client.run, shop)
    client.run("stop")
    assert len(folders(client)) == 2
    link.unlink()
    link.symlink_to(first)
    assert_knows(client.run, shop)


def test_a_store_that_names_no_machine_is_taken_over(client, shop):
    client.run("upload", shop.program)
    client.run("stop")
    (client.cache / "tracesym/machine").unlink()
    assert_knows(client.run, shop)


def test_a_daemon_that_cannot_be_reached_is_left_alone(client, shop):
    """A network file system may give the pid of a lock's holder, which here is another process."""
    state = client.cache / "tracesym"
    state.mkdir(parents=True)
    (state / "daemon.lock").touch()
    hold = ("import fcntl; lock = open('daemon.lock'); fcntl.lockf(lock, fcntl.LOCK_SH); print();"
            "input()")
    with subprocess.Popen([sys.executable, "-uc", hold], cwd=state, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        assert "spare-1" in client.run("upload", shop.program).stderr
        assert_knows(client.run, shop)
        client.run("stop")
        assert not (state / "spare-1/socket").is_symlink()
        holder.communicate(b"\n", timeout=TIMEOUT_SECONDS)
    assert holder.returncode == 0 and folders(client) == ["tracesym/spare-1"]


def make_foreign(folder):
    """Only root can give a folder away. For anyone else, a link to one of root's serves."""
    folder.parent.mkdir(exist_ok=True)
    if os.geteuid():
        folder.symlink_to("/usr/share/doc")
    else:
        folder.mkdir(mode=0o700)
        os.chown(folder, 65534, 65534)


@pytest.mark.parametrize("left, used", [
    (".cache", ".cache-tracesym-uid1000"), (".cache/tracesym", ".cache/tracesym-uid1000"),
    ("run/tracesym", ".cache/tracesym")])
def test_a_folder_that_root_left_is_passed_by(client, shop, left, used):
    del client.env["XDG_CACHE_HOME"]
    client.env["TMPDIR"] = str(client.folder)
    as_user = partial(client.run, "--map-user=1000", "--map-group=1000", client.program,
                      program="unshare")
    foreign = client.folder / left
    make_foreign(foreign)
    try:
        as_user("upload", shop.program)
        as_user("stop")
        foreign.unlink() if foreign.is_symlink() else foreign.rmdir()
        assert_knows(as_user, shop)
    finally:
        as_user("stop")
    assert (client.folder / used / "catalog.db").exists()


def test_root_writes_nothing_in_another_users_home(client, shop):
    users_home, roots_home, accounts = (client.folder / name for name in ("user", "root", "passwd"))
    make_foreign(users_home)
    roots_home.mkdir()
    accounts.write_text(f"root:x:0:0::{roots_home}:/bin/sh\n")
    before = sorted(users_home.iterdir())
    del client.env["XDG_CACHE_HOME"]
    client.run("-rm", "sh", "-ec", 'mount --bind "$1" /etc/passwd; "$0" upload "$2"; "$0" stop',
               client.program, accounts, shop.program, program="unshare",
               env={"HOME": str(users_home)})
    assert (roots_home / ".cache/tracesym/catalog.db").exists()
    assert sorted(users_home.iterdir()) == before


def test_a_table_of_digests_that_is_closed_to_the_user_is_made_anew(client):
    table = client.cache / "tracesym/digests"
    table.parent.mkdir(parents=True)
    table.touch(mode=0)
    as_user = partial(client.run, "--map-user=1000", "--map-group=1000", client.program,
                      program="unshare")
    # The system's files are on a disk, and have long been at rest.
    as_user("lookup", "-e", "/bin/true", "0")
    as_user("stop")
    assert table.stat().st_size
