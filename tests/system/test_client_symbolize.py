"""tracesymc symbolize: how the modules of a trace find their files."""

import os
import shutil

import pytest

from harness.shop import build_shop, split_debug_file
from harness.toolchain import build_id, compile_program, symbol_addresses
from harness.unverified import other_messages

NAMES = ["main", "  buy", "    price", "  sell"]
WITHOUT_LIBRARY = ["main", "  buy", "    ??", "  sell"]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("library") / "libprice.so",
                           "int price(void) { return 3; }", "-shared")


@pytest.fixture
def write_trace(shop, library, tmp_path):
    def write(app=shop.program, lib=library, head=""):
        trace = tmp_path / "traces/run.trace"
        trace.parent.mkdir(exist_ok=True)
        trace.write_text(f"{head}{shop.at('main')} ({app})\n  {shop.at('buy')} ({app})\n"
                         f"    {symbol_addresses(library)['price']:#x} ({lib})\n"
                         f"  {shop.at('sell')} ({app})\n")
        return trace
    return write


@pytest.fixture
def symbolize(shared_client):
    def run(*arguments, **options):
        result = shared_client.run("symbolize", "--no-lines", *arguments, **options)
        return result.stdout.splitlines(), other_messages(result.stderr)
    return run


def place(file, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copy2(file, path)


def test_the_default_is_text_with_lines(shared_client, write_trace, shop):
    result = shared_client.run("symbolize", write_trace())
    assert result.stdout.splitlines()[1] == f"  buy ({shop.program.parent}/buy.c:4:1)"
    assert other_messages(result.stderr) == ""


@pytest.mark.parametrize("flags, expected", [
    (["--depth", "2"], ["main", "  buy", "  sell"]),
    (["--exclude-symbol", r"p\w+$", "--exclude-symbol=sell|a b&c=%"], ["main", "  buy"]),
    (["--exclude-module", ".*libprice"], ["main", "  buy", "  sell"]),
    (["--format", "folded", "--depth", "1"], ["main 1"])])
def test_flags_become_options(symbolize, write_trace, flags, expected):
    assert symbolize(*flags, write_trace()) == (expected, "")


def test_top_lists_the_most_called(symbolize, shop):
    trace = f"{shop.at('main')} (app)\n" + f"  {shop.at('sell')} (app)\n" * 3
    text = "\n".join(symbolize("--format", "top", "--top", "1", "--value", "calls",
                               "-e", shop.program, input=trace)[0])
    assert "sell" in text and "main" not in text


def test_the_daemon_refuses_what_it_does_not_know(shared_client, write_trace):
    for flag in "--kind", "--format":
        result = shared_client.run("symbolize", flag, "sonnet", input=write_trace().read_text(),
                                   status=2)
        assert not result.stdout and "sonnet" in result.stderr


def test_json(shared_client, write_trace):
    calls = shared_client.run("symbolize", "--format", "json", write_trace()).json["calls"]
    assert [call["frames"][0]["function"] for call in calls] == [name.strip() for name in NAMES]


@pytest.mark.parametrize("name", ["-", "/dev/stdin"])
def test_a_trace_from_a_pipe(symbolize, write_trace, name):
    assert symbolize(name, input=write_trace().read_text()) == (NAMES, "")


def test_relative_paths_from_the_working_folder_or_the_traces(symbolize, write_trace, shop, library,
                                                              tmp_path):
    place(shop.program, tmp_path / "work/bin/my shop (1)")
    place(library, tmp_path / "traces/lib/libprice.so")
    trace = write_trace("bin/my shop (1)", "lib/libprice.so")
    assert symbolize(trace, cwd=tmp_path / "work") == (NAMES, "")


def test_a_sysroot_is_never_left_for_the_host(symbolize, write_trace, shop, library, tmp_path):
    root = tmp_path / "root"
    place(shop.program, root / "opt/shop-1.0")
    (root / "opt/shop").symlink_to("/opt/shop-1.0")
    assert symbolize("--sysroot", root, write_trace("/opt/shop"))[0] == WITHOUT_LIBRARY
    place(library, root / library.relative_to("/"))
    assert symbolize("--sysroot", root, write_trace("/opt/shop")) == (NAMES, "")


def test_files_from_the_command_line(symbolize, write_trace, shop, library):
    trace = write_trace("/device/bin/shop", "/device/a=b.so")
    for pair in f"/device/a=b.so={library}", f"a=b.so={library}":
        assert symbolize("-e", shop.program, "--module", pair, trace) == (NAMES, "")
    trace = write_trace("one", "two", f"# build-id {build_id(shop.program)} one\n"
                                      f"# build-id {build_id(library)} two\n")
    assert symbolize("-e", library, "-e", shop.program, trace) == (NAMES, "")


def test_a_sole_file_serves_a_sole_module(symbolize, shop):
    assert symbolize("-e", shop.program, "-", input=f"{shop.at('buy')} (any)\n") == (["buy"], "")


def test_an_unstripped_copy_stands_for_the_file_in_the_trace(symbolize, write_trace, shop,
                                                             tmp_path):
    stripped = place(shop.program, tmp_path / "deployed")
    split_debug_file(stripped, tmp_path / "lost/shop.debug", link=False)
    assert symbolize("-e", shop.program, write_trace(stripped)) == (NAMES, "")


def test_base_names_are_not_guessed_between(symbolize, write_trace, shop, library, tmp_path):
    names, messages = symbolize("-e", shop.program, write_trace("/a/shop", "/b/shop"))
    assert [name.strip() for name in names] == ["??"] * 4 and "matches no module" in messages
    twin = place(library, tmp_path / "shop")
    assert "--module" in symbolize("-e", shop.program, "-e", twin, write_trace("/a/shop"),
                                   status=2)[1]


@pytest.mark.parametrize("paths, is_named", [(["/srv/bin/shop", "./bin/shop", "shop"], True),
                                             (["old/shop", "new/shop"], False),
                                             (["/old/shop", "/new/shop"], False)])
def test_client_and_daemon_match_a_logs_names_alike(shared_client, shared_daemon, shop, tmp_path,
                                                    paths, is_named):
    log = tmp_path / "crash.log"
    log.write_text("".join(f"    #0 0x1000  ({path}+{shop.at('buy')})\n" for path in paths))
    parts = [("trace", log), ("binary", shop.program)]
    by_api = shared_daemon.post("/v1/symbolize", parts=parts, format="text").text
    for text in shared_client.run("symbolize", "-e", shop.program, log).stdout, by_api:
        assert [" in buy " in line for line in text.splitlines()] == [is_named] * len(paths)


@pytest.mark.parametrize("kind", ["absent", "text", "fifo", "cut"])
def test_a_module_without_a_binary_is_named_once(symbolize, write_trace, library, tmp_path, kind):
    (tmp_path / "text").write_text("INPUT(libc.so.6)\n")
    (tmp_path / "cut").write_bytes(library.read_bytes()[:40])
    os.mkfifo(tmp_path / "fifo")
    trace = write_trace(lib=tmp_path / kind)
    names, messages = symbolize(trace)
    assert names == WITHOUT_LIBRARY
    assert sum(str(tmp_path / kind) in line for line in messages.splitlines()) == 1
    assert symbolize("--on-missing", "fail", trace, status=1)[0] == []
    assert symbolize("--module", f"{kind}={tmp_path / kind}", trace, status=1)[0] == []


def test_a_rebuilt_file_is_not_used_but_the_stored_build_is(client, tmp_path):
    traced = build_shop(tmp_path)
    trace = f"# build-id {build_id(traced.program)} shop\n{traced.at('sell')} (shop)\n"
    kept = place(traced.program, tmp_path / "kept")
    build_shop(tmp_path, main="volatile int n = 7; return n * n;")
    options = {"input": trace, "cwd": tmp_path}
    result = client.run("symbolize", "--no-lines", "-", **options)
    assert result.stdout == "??\n" and build_id(kept) in result.stderr
    assert "not the build" in client.run("symbolize", "-e", "shop", "-", status=1, **options).stderr
    client.run("upload", kept)
    result = client.run("symbolize", "--no-lines", "-", **options)
    assert (result.stdout, result.stderr) == ("sell\n", "")


def test_errors_name_the_local_file_and_line(symbolize, write_trace):
    trace = write_trace()
    assert "(" in symbolize("--exclude-symbol", "(", trace, status=1)[1]
    assert "depth" in symbolize("--depth", "deep", trace, status=2)[1]
    trace.write_text(trace.read_text() + "0x10\n")
    assert symbolize(trace, status=1)[1].startswith(f"tracesymc: {trace}: line 5: ")


@pytest.mark.parametrize("shift", [-40, -20, 0])
def test_a_module_first_named_across_a_block_of_the_trace(symbolize, shop, shift):
    trace = "\n" * ((128 << 10) + shift - len(str(shop.program)) + 12) + \
        f"{shop.at('buy')} {shop.program}"
    assert symbolize("-", input=trace) == (["buy"], "")
