"""The command line, and where results and messages go."""

import os
import re
import signal
import subprocess

import pytest

from harness.shop import FRAMES, frames

COMMANDS = ["lookup", "symbolize", "upload", "status", "stop"]


@pytest.fixture
def offline(make_client, tmp_path):
    return make_client(f"unix:{tmp_path}/nobody-listens")


def test_help_lists_each_command(offline):
    text = offline.run("--help").stdout
    assert all(f"\n  {command} " in text for command in COMMANDS)
    assert offline.run("help").stdout == text


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_with_an_example(offline, command):
    text = offline.run(command, "--help").stdout
    assert text.startswith(f"Usage: tracesymc {command} ")
    assert f"Examples:\n  tracesymc {command}" in text
    assert offline.run("help", command).stdout == text


def test_version_is_the_daemons(shared_client, shared_daemon):
    assert shared_client.run("--version").stdout == \
        f"tracesymc {shared_daemon.status()['version']}\n"


@pytest.mark.parametrize("arguments, words", [
    ("", "a command is missing"),
    ("lokup -e app", "unknown command 'lokup'"),
    ("lookup --bogus", "unknown option '--bogus'; see 'tracesymc lookup --help'"),
    ("lookup -Z", "unknown option '-Z'"),
    ("lookup -e", "--exe needs a value"),
    ("lookup --basenames=1", "--basenames takes no value"),
    ("lookup 0x10", "either -e FILE or --build-id ID"),
    ("lookup -e app --build-id abcd", "either -e FILE or --build-id ID"),
    ("lookup --build-id xyz 1", "'xyz' is not an id"),
    ("lookup -e app main", "'main' is not an address"),
    ("lookup -e app 0x10000000000000000", "is not an address"),
    ("lookup -e app --format yaml", "--format takes text|json, not 'yaml'"),
    ("lookup -e app -p --format json", "leave them out with --format json"),
    ("lookup -e app --mapping 1000", "START:OFFSET"),
    ("lookup -e app --adjust-vma ff", "decimal"),
    ("lookup -e app --load-bias 1 --mapping 1:0", "only one of"),
    ("orderfile", "TRACE is missing"),
    ("symbolize a b c", "'c' is one argument too many"),
    ("symbolize --module app a", "NAME=FILE"),
    ("upload", "FILE is missing"),
    ("stop", "only the private daemon"),
    *((f"status --server {address}", "is not a server's address") for address in [
        "localhost:1", "unix:", "http://", "http://[::1", "http://127.0.0.1:65536",
        "http://me:secret@127.0.0.1:1"]),
])
def test_wrong_usage_is_one_line_and_status_2(offline, arguments, words):
    result = offline.run(*arguments.split(), status=2)
    assert words in result.stderr and result.stderr.count("\n") == 1
    assert result.stdout == ""


def test_options_may_precede_the_command(offline, shared_daemon, shop):
    (offline.folder / "status").symlink_to(shop.program)
    result = offline.run("--server", shared_daemon.address, "-e", "status", "lookup", *shop.inlined)
    assert frames(result.stdout) == FRAMES


def test_status_is_for_people_or_json(client, daemon, shop):
    client.run("upload", shop.program)
    text = client.run("status").stdout
    assert re.search(rf"^server +{daemon.address}\n.*^pid +{daemon.pid}\n.*^binaries +1\n", text,
                     re.DOTALL | re.MULTILINE)
    assert client.run("status", "--format", "json").json["pid"] == daemon.pid


def test_output_file_is_replaced_through_a_link_and_keeps_its_mode(shared_client, shop, tmp_path):
    target, link = tmp_path / "names", tmp_path / "link"
    target.write_text("old")
    target.chmod(0o640)
    link.symlink_to(target)
    assert shared_client.run("lookup", "-e", shop.program, "-o", link, *shop.inlined).stdout == ""
    assert frames(target.read_text()) == FRAMES
    assert link.is_symlink() and target.stat().st_mode & 0o777 == 0o640
    assert sorted(tmp_path.iterdir()) == [link, target]


def test_a_failed_or_killed_run_leaves_the_output_as_it_was(shared_client, shop, tmp_path):
    target = tmp_path / "names"
    target.write_text("old")
    shared_client.run("lookup", "--build-id", "0123456789", "-o", target, "1", status=1)
    with shared_client.spawn("lookup", "-e", shop.program, "-o", target,
                             stderr=subprocess.PIPE) as process:
        process.stdin.write("nonsense\n")
        assert "not an address" in process.stderr.readline()
        process.kill()
    assert list(tmp_path.iterdir()) == [target] and target.read_text() == "old"


def test_a_full_disk_is_an_error(shared_client, shop):
    result = shared_client.run("lookup", "-e", shop.program, "-o", "/dev/full", "1", status=1)
    assert result.stderr == "tracesymc: cannot write /dev/full: No space left on device\n"


def test_a_closed_pipe_ends_the_client_quietly(shared_client, shop):
    reader, writer = os.pipe()
    os.close(reader)
    with shared_client.spawn("lookup", "-e", shop.program, *shop.inlined, stdout=writer,
                             stderr=subprocess.PIPE) as process:
        os.close(writer)
        assert process.stderr.read() == ""
    assert process.returncode == -signal.SIGPIPE


def test_a_closed_stdout_is_an_error(shared_client):
    result = shared_client.run("-c", '"$0" status >&-', shared_client.program, program="sh",
                               status=1)
    assert "cannot write the output" in result.stderr


def test_control_characters_do_not_reach_the_terminal(offline):
    result = offline.run("lookup", "-e", "a\n\x1b[2Jb", "1", status=1)
    assert result.stderr == "tracesymc: cannot open a\\x0a\\x1b[2Jb: No such file or directory\n"
