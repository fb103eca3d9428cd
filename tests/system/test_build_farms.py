"""tracesymc upload on build trees, against servers that falter, and as docs/build-farms.md says."""

import os
import re
import shutil
import threading
import time
from email.utils import formatdate

import pytest

from harness.programs import BUILD, SOURCE, TIMEOUT_SECONDS
from harness.scripted_server import ScriptedServer, problem, reply
from harness.shop import FRAMES, build_shop, digest, frames, split_debug_file
from harness.toolchain import build_id, compile_program, run


@pytest.fixture
def server(cleanup, daemon):
    return cleanup.enter_context(ScriptedServer(daemon))


@pytest.fixture
def client(make_client, server):
    return make_client(server.address)


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    return [compile_program(folder / name, f"int main(void) {{ return '{name}'; }}")
            for name in "abc"]


@pytest.fixture
def tree(programs, tmp_path):
    for program in programs:
        shutil.copy(program, tmp_path)
    return tmp_path


def stored(daemon):
    return {row["digest"] for row in daemon.get("/v1/binaries").ok().json["binaries"]}


def test_a_tree_is_sent_once_without_its_objects(client, make_client, server, daemon, tmp_path):
    shop = build_shop(tmp_path / "build", "-gsplit-dwarf")
    split_debug_file(shop.program, tmp_path / "build/shop.debug")
    # Moved, so that the program's own paths no longer lead to its .dwo files.
    tree = (tmp_path / "build").rename(tmp_path / "moved")
    objects = list(tree.glob("obj/*.o"))
    run("ld", "-r", "--build-id", *objects, "-o", tree / "module.ko")
    files = [tree / "shop", tree / "shop.debug", tree / "module.ko", *tree.glob("obj/*.dwo")]
    others = sum(path.is_file() for path in tree.rglob("*")) - len(files)
    os.link(tree / "shop", tree / "twin")
    (tree / "circle").symlink_to("circle")
    (tree / "up").symlink_to("..")

    first = client.run("upload", tree, "--format", "json").json["summary"]
    assert objects and stored(daemon) == set(map(digest, files))
    assert first | {"sent_bytes": 0} == {"sent": len(files) + 1, "sent_bytes": 0, "failed": 0,
                                         "already_stored": 0, "skipped": others + 2}
    assert server.times_sent(tree / "shop") == server.times_sent(tree / "shop.debug") == 1
    hex_id = build_id(tree / "shop")
    assert frames(client.run("lookup", "--build-id", hex_id, *shop.inlined).stdout) == FRAMES

    server.requests.clear()
    again = make_client(server.address).run("upload", tree)
    assert again.stderr == (f"tracesymc: 0 sent (0 B), {len(files) + 1} already stored, "
                            f"{others + 2} skipped, 0 failed\n")
    assert not any(server.times_sent(file) for file in files)


def test_files_go_at_once_and_are_listed_in_order(client, server, tree):
    together = threading.Barrier(3, timeout=TIMEOUT_SECONDS)

    def meet(request):
        if request.path == "/v1/binaries":
            together.wait()
    server.intercept = meet
    result = client.run("upload", "--retries=0", "--format=json", tree).json
    assert [row["path"] for row in result["binaries"]] == [str(tree / name) for name in "abc"]
    assert result["summary"]["sent_bytes"] == sum(file.stat().st_size for file in tree.iterdir())


def test_a_file_that_vanishes_is_no_failure(client, server, daemon, tree):
    server.intercept = lambda request: (tree / "b").unlink(missing_ok=True)
    result = client.run("upload", "-j1", tree)
    assert f"{tree}/b, which has vanished" in result.stderr
    assert result.stderr.endswith("0 already stored, 1 skipped, 0 failed\n")
    assert stored(daemon) == {digest(tree / "a"), digest(tree / "c")}


def test_what_cannot_be_read_is_a_failure(client, daemon, tree):
    (tree / "closed").mkdir(mode=0)
    (tree / "b").chmod(0)
    as_mortal = [] if os.geteuid() else ["--bounding-set=-dac_override,-dac_read_search"]
    result = client.run(*as_mortal, client.program, "upload", tree, program="setpriv", status=1)
    (tree / "closed").rmdir()
    assert re.findall(r"(\w+): Permission denied", result.stderr) == ["b", "closed"]
    assert stored(daemon) == {digest(tree / "a"), digest(tree / "c")}


def test_a_faltering_server_is_given_time(client, server, daemon, tree):
    times = []
    answers = [b"", reply(502, b"<html>Bad gateway"), problem(503, "unavailable", "Retry-After: 1")]

    def falter(request):
        if request.path == "/v1/binaries":
            times.append(time.monotonic())
            return answers.pop(0) if answers else None
    server.intercept = falter
    assert "trying again" in client.run("upload", tree / "a").stderr
    assert stored(daemon) == {digest(tree / "a")}
    assert times[2] - times[1] >= 0.125 and times[3] - times[2] >= 1


def test_retry_after_may_be_a_date(client, server, tree):
    until = int(time.time()) + 2
    busy = problem(503, "unavailable", f"Retry-After: {formatdate(until, usegmt=True)}")
    server.intercept = lambda request: busy if time.time() < until - 0.1 else None
    client.run("upload", "--retries=1", tree / "a")


@pytest.mark.parametrize("answer, attempts", [(problem(503, "unavailable"), 3),
                                              (problem(401, "unauthorized"), 1),
                                              (problem(507, "no_space"), 1)])
def test_a_lasting_refusal_ends_the_run(client, server, tree, answer, attempts):
    server.intercept = lambda request: answer
    result = client.run("upload", "--jobs=1", "--retries=2", tree, status=1)
    assert len(server.requests) == attempts and "scripted" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize("flag", ["--jobs=0", "--jobs=33", "--retries=-1", "--retries=x"])
def test_a_wrong_count_is_wrong_usage(private_client, flag):
    assert "give a number" in private_client.run("upload", flag, "x", status=2).stderr


def test_several_threads_start_one_private_daemon(private_client, tree):
    private_client.run("upload", tree)
    assert "3 already stored" in private_client.run("upload", tree).stderr


def test_the_manuals_recipes(start_daemon, make_client, tmp_path):
    manual = (SOURCE / "docs/build-farms.md").read_text()
    tokens, job, releases, debugger, perf = re.findall(r"```sh\n(.*?)```", manual, re.DOTALL)
    run("sh", "-ec", tokens, cwd=tmp_path)
    ci, janitor = (line.split()[2] for line in (tmp_path / "tokens").read_text().splitlines())
    daemon = start_daemon("--listen", "127.0.0.1:0", "--token-file", tmp_path / "tokens")
    client = make_client(daemon.tcp.address)
    job, debugger = (recipe.replace("https://symbols.example.com", daemon.tcp.address)
                     for recipe in (job, debugger))
    env = {"PATH": f"{BUILD}:{os.environ['PATH']}", "TRACESYM_TOKEN": ci}
    app = compile_program(tmp_path / "build/app", "\nint main(void)\n{\n"
                          "for (volatile int i = 0; i < 100000000; i++) {}\n}\n")
    client.run("-ec", job, program="sh", cwd=tmp_path, env=env)
    assert ".debug_info" not in run("readelf", "-S", tmp_path / "app")
    client.run("upload", "--label", "release=1.0", "--exempt", app, env=env)
    client.run("-ec", releases, program="sh", cwd=tmp_path, env=env | {"TRACESYM_TOKEN": janitor})
    shutil.rmtree(app.parent)
    result = client.run("-ec", debugger, program="sh", cwd=tmp_path, env=env,
                        input="info line main\n")
    assert 'Line 2 of "app.c"' in result.stdout
    settings = debugger[:debugger.index("gdb ")]
    result = client.run("-ec", settings + perf, program="sh", cwd=tmp_path, env=env)
    assert re.search(r"app +\[\.\] main$", result.stdout, re.MULTILINE)

    env["TRACESYM_TOKEN"] = janitor
    listed = client.run("list", "--builds", env=env).stdout
    builds = [line.split("\t") for line in listed.splitlines()]
    assert {fields[0]: fields[-1] for fields in builds} == {
        "branch=main,build=1234": "exempt", "release=1.0": "-", "release=2.0": "exempt"}
    for label in "build=1234", "release=1.0", "release=2.0":
        assert client.run("list", env=env).stdout
        client.run("delete", "--label", label, env=env)
    assert not client.run("list", env=env).stdout
