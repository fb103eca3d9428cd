"""Every reader of text takes the same encodings and line ends, and names a compression."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import subprocess
import zipfile

import pytest

from harness.crashes import Crasher, without_columns
from harness.programs import BUILD

FORMS = [("utf-8", "\r"), ("utf-8", "\r\n"), ("utf-16-le", "\r\n"), ("utf-16-be", "\r"),
         ("utf-32-le", "\n")]
forms = pytest.mark.parametrize("form", FORMS, ids=str)


def saved(text, form):
    encoding, line_end = form
    return ("\ufeff" + text.replace("\n", line_end)).encode(encoding)


def zstd(data, *flags):
    return subprocess.run(["zstd", *flags], input=data, capture_output=True, check=True).stdout


def zipped(data):
    with io.BytesIO() as out:
        with zipfile.ZipFile(out, "w") as archive:
            archive.writestr("trace", data)
        return out.getvalue()


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return Crasher.build(tmp_path_factory.mktemp("crasher") / "äpp", 8)


def both_ways(client, data, *arguments, **options):
    (client.folder / "input").write_bytes(data)
    return [client.run(*arguments, "input", **options),
            client.run(*arguments, "-", input=data, **options)]


@forms
def test_a_call_tree(shared_client, app, form):
    tree = "# calls\n" + "".join(f"{depth * '  '}{app.symbols[name]:#x} ({app.path})\n"
                                 for depth, name in enumerate(["main", "outer", "leaf"]))
    for result in both_ways(shared_client, saved(tree, form), "symbolize", "--format", "folded"):
        assert result.stdout.splitlines()[-1] == "main;outer;leaf 1"
    assert "leaf" in shared_client.run("symbolize", input=saved(tree, form)).stdout


@pytest.mark.parametrize("form", FORMS[1:3], ids=str)
def test_a_log_becomes_utf8_and_keeps_only_the_mark_of_that(shared_client, app, form):
    frame = app.sanitizer().split(" (Build")[0] + "\n"
    filler = "\U0001f600 and more\n" * 100_000
    expected = "\ufeff" * (form[0] == "utf-8") + 2 * (app.named() + filler).replace("\n", "\r\n")
    for result in both_ways(shared_client, saved(2 * (frame + filler), form), "symbolize"):
        assert without_columns(result.stdout) == expected


def test_the_text_before_a_damage_in_utf16_comes_through(shared_client):
    result = shared_client.run("symbolize", input="one\n".encode("utf-16") + b"\0\xdc", status=1)
    assert result.stdout == "one\n" and "UTF-16 text is damaged" in result.stderr


@forms
def test_addresses(shared_client, shared_daemon, app, form):
    shared_daemon.upload(app.path)
    addresses = [f"{app.symbols[name]:#x}" for name in ("leaf", "main")]
    text = "\n".join(addresses)
    assert shared_client.run("lookup", "-e", app.path, input=saved(text, form)).stdout == \
        shared_client.run("lookup", "-e", app.path, *addresses).stdout
    for body, options in (text, {"build_id": app.build_id}), (json.dumps(
            {"modules": [{"build_id": app.build_id, "addresses": addresses}]}), {}):
        assert shared_daemon.post("/v1/lookup", saved(body, form), **options).ok().json == \
            shared_daemon.post("/v1/lookup", body.encode(), **options).ok().json
    reply = shared_daemon.post("/v1/lookup", saved(text + "\n\nx", form), build_id=app.build_id)
    assert reply.json["line"] == 4


@forms
def test_the_configuration_and_the_tokens(start_daemon, tmp_path, form):
    secret = 32 * "s"
    (tmp_path / "tokens").write_bytes(saved(f"# ours\nann user {secret}\n", form))
    (tmp_path / "tokens").chmod(0o600)
    (tmp_path / "conf").write_bytes(saved(
        f"# ours\ncache-limit = 5M\n\ntoken-file = {tmp_path}/tokens\n", form))
    daemon = start_daemon("--config", tmp_path / "conf", "--listen", "127.0.0.1:0")
    assert daemon.get("/v1/status").ok().json["cache"]["limit"] == 5 << 20
    daemon.tcp.get("/v1/binaries", headers={"Authorization": f"Bearer {secret}"}).ok()


@pytest.mark.parametrize("data, cause", [
    ("# ours\ncache-limit = 5M\n".encode("utf-16-le"), "line 1: it holds a NUL byte"),
    (b'token-file = "tokens"', "without quotes"), (b"token-file = a # ours", "line of its own"),
    (b"# ours\r\rnonsense\r", "line 3"), (gzip.compress(b"quiet\n", mtime=0), "gzip -dc")])
def test_a_configuration_is_never_ignored(client, tmp_path, data, cause):
    (tmp_path / "conf").write_bytes(data)
    result = client.run("--config", tmp_path / "conf", "--state-dir", tmp_path / "state", "--check",
                        program=BUILD / "tracesymd", status=None)
    assert result.status and f"{tmp_path}/conf: " in result.stderr and cause in result.stderr


@pytest.mark.parametrize("pack, remedy", [
    (lzma.compress, "xz -dc"), (bz2.compress, "bzip2 -dc"), (zipped, "unzip"),
    (lambda data: zstd(data, "--long=31"), "--long=31"),
    (lambda data: gzip.compress(data)[:-12], "gzip data is damaged")])
@pytest.mark.parametrize("command", ["symbolize", "fdata", "xray", "orderfile"])
def test_a_compression_is_named_and_its_file_blamed(shared_client, app, pack, remedy, command):
    data = pack(f"{app.symbols['leaf']:#x} ({app.path})\n".encode())
    results = both_ways(shared_client, data, command, "-e", app.path, status=1)
    for result, name in zip(results, ["input", "standard input"]):
        assert result.stderr.startswith(f"tracesymc: {name}: ") and remedy in result.stderr
        assert not result.stdout


def test_zstd_may_begin_with_a_skippable_frame(shared_client, app):
    data = b"\x50\x2a\x4d\x18\4\0\0\0skip" + zstd(codecs.BOM_UTF8 + app.sanitizer().encode())
    for result in both_ways(shared_client, data, "symbolize"):
        assert without_columns(result.stdout) == "\ufeff" + app.named()
