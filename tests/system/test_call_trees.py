"""POST /v1/symbolize on call trees whose names and lines are known by construction."""

import gzip
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness.daemon import wait_until
from harness.toolchain import build_id, compile_program, run, symbol_addresses
from harness.unverified import other_warnings

TREE = """\
main
  checkout()
    discount
    member_discount
      price
  discount
main
"""


@dataclass
class Shop:
    app: Path
    library: Path
    addresses: dict

    def trace(self, tree=TREE):
        """The tree with each name turned into its address and module."""
        return "".join(line.replace(line.strip(), self.call(line.strip())) + "\n"
                       for line in tree.splitlines())

    def call(self, name):
        address = self.addresses["_Z8checkoutv" if name == "checkout()" else name]
        return f"{address:#x} ({'lib/libprice.so' if name == 'price' else 'my shop (1)'})"

    @property
    def bindings(self):
        return [f"my shop (1)={build_id(self.app)}", f"lib/libprice.so={build_id(self.library)}"]


@pytest.fixture(scope="module")
def shop(tmp_path_factory, shared_daemon):
    folder = tmp_path_factory.mktemp("trees")
    app = compile_program(folder / "app", """
        extern "C" void discount() {}
        extern "C" void member_discount() {}
        inline __attribute__((always_inline)) void tax() { asm(".globl taxed; taxed: nop"); }
        void checkout() { tax(); }
        int main() {}
    """, "-gno-column-info", f"-fdebug-prefix-map={folder}=/src", compiler="g++")
    library = compile_program(folder / "libprice.so", "void price(void) {}", "-shared",
                              "-gno-column-info", f"-fdebug-prefix-map={folder}=/src")
    built = Shop(app, library, symbol_addresses(library) | symbol_addresses(app))
    run("objcopy", "--strip-symbol=taxed", app)
    shared_daemon.upload(app)
    shared_daemon.upload(library)
    return built


@pytest.fixture
def symbolize(shared_daemon, shop):
    def post(trace, **options):
        options = {"module": shop.bindings, "format": "text", "lines": False} | options
        return shared_daemon.post("/v1/symbolize", trace, **options)
    return post


def test_text_has_the_trees_shape(symbolize, shop):
    reply = symbolize(shop.trace("main\n  checkout()\n    price"), lines=True)
    assert reply.text == ("main (/src/app.cc:5:0)\n"
                          "  checkout() (/src/app.cc:4:0)\n"
                          "    price (/src/libprice.c:1:0)\n")
    assert (reply.headers["Tracesym-Unresolved"], other_warnings(reply.warnings)) == ("0", [])


def test_the_three_ways_of_sending_agree(shared_daemon, symbolize, shop):
    trace = shop.trace()
    assert symbolize(trace).text == TREE
    parts = [("trace", ("t.gz", gzip.compress(trace.encode()))), ("format", "text"),
             ("binary", ("my shop (1)", shop.app.read_bytes())), ("binary", shop.library),
             ("lines", "false")]
    assert shared_daemon.post("/v1/symbolize", parts=parts).text == TREE

    stored = shared_daemon.post("/v1/traces", trace).ok().json
    assert [module["name"] for module in stored["modules"]] == ["my shop (1)", "lib/libprice.so"]
    path = f"/v1/traces/{stored['trace_id']}"
    assert shared_daemon.get(path).json == stored
    job = {"traces": [stored["trace_id"]], "format": "text", "lines": False,
           "modules": dict(binding.split("=") for binding in shop.bindings)}
    assert shared_daemon.post("/v1/symbolize", json=job).text == TREE
    assert shared_daemon.delete(path).status == 204
    shared_daemon.post("/v1/symbolize", json=job).problem(404, "not_found")
    assert shared_daemon.post("/v1/traces", trace, store=False).json["keep"] is False
    shared_daemon.get(path).problem(404, "not_found")
    shared_daemon.post("/v1/traces", trace, store=False, keep=True).problem(400, "bad_option")


@pytest.mark.parametrize("change", [
    lambda text: text.replace("\n", "\r\n"),
    lambda text: text.replace("\n", "\r"),
    lambda text: "\ufeff" + text.rstrip(),
    lambda text: text.encode("utf-16"),
    lambda text: text.replace("  ", "\t"),
    lambda text: text.replace("  ", " "),
    lambda text: text.replace(" (my", "\t(my").replace("\n", "  \n\n"),
    lambda text: text.replace("0x", ""),
    lambda text: text.replace("0x", "", 1),
    lambda text: text.replace("0x", "0X000"),
    lambda text: text.replace("(lib/libprice.so)", "lib/libprice.so"),
    lambda text: "Trace of the shop\n# a comment\n" + text,
    lambda text: "2026 run (second)\n" + text,
])
def test_ordinary_variants_give_the_same_tree(symbolize, shop, change):
    assert symbolize(change(shop.trace())).text == TREE


@pytest.mark.parametrize("options, expected", [
    ({"depth": 1}, "main\nmain\n"),
    ({"depth": -1}, "main\nmain\n"),
    ({"depth": 2}, "main\n  checkout()\n  discount\nmain\n"),
    ({"exclude_symbol": "discount"},
     "main\n  checkout()\n    member_discount\n      price\nmain\n"),
    ({"exclude_symbol": [r"mem\w+$", r".*/app\.cc:1:"]}, "main\n  checkout()\nmain\n"),
    ({"exclude_symbol": "(?!main|/src)"}, "main\nmain\n"),
    ({"exclude_module": "lib/"}, TREE.replace("      price\n", "")),
    ({"exclude_module": "libprice"}, TREE),
    ({"demangle": False}, TREE.replace("checkout()", "_Z8checkoutv")),
])
def test_options(symbolize, shop, options, expected):
    assert symbolize(shop.trace(), **options).text == expected


def test_skipped_levels_and_deep_roots_stay_as_given(symbolize, shop):
    tree = "    price\nmain\n      discount\n        price\n  checkout()\n"
    assert symbolize(shop.trace(tree)).text == tree
    assert symbolize(shop.trace(tree), depth=2).text == tree.replace("        price\n", "")


def test_four_spaces_are_one_level(symbolize, shop):
    wide = symbolize(shop.trace(TREE.replace("  ", "    ")), depth=3).text
    assert wide == TREE.replace("      price\n", "").replace("  ", "    ")


def test_there_is_no_limit_on_depth(symbolize, shop):
    tree = "".join("  " * depth + "main\n" for depth in range(3000))
    assert symbolize(shop.trace(tree)).text == tree


def test_inlined_code_is_its_host_unless_inlines_are_asked_for(symbolize, shop):
    trace = shop.trace("taxed")
    assert symbolize(trace, lines=True).text == "checkout() (/src/app.cc:4:0)\n"
    assert symbolize(trace, lines=True, inlines=True).text == (
        "tax() (/src/app.cc:3:0) (inlined by) checkout() (/src/app.cc:4:0)\n")
    assert symbolize(trace, inlines=True, format="folded").text == "checkout();tax() 1\n"


def test_folded_stacks_count_calls(symbolize, shop):
    assert symbolize(shop.trace(), format="folded").text.splitlines() == [
        "main 2", "main;checkout() 1", "main;checkout();discount 1",
        "main;checkout();member_discount 1", "main;checkout();member_discount;price 1",
        "main;discount 1"]


def test_threads_have_their_own_stacks(symbolize, shop):
    trace = "".join(f"# thread 7:{thread}\n" + shop.trace(tree) for thread, tree in [
        (1, "main"), (2, "price"), (1, "  discount")])
    assert symbolize(trace, format="folded").text == "main 1\nprice 1\nmain;discount 1\n"


def test_an_unbound_module_is_unknown_with_one_warning(symbolize, shop):
    trace, only_app = shop.trace("main\n  price\n  price"), shop.bindings[0]
    reply = symbolize(trace, module=only_app, lines=True)
    assert reply.text.splitlines()[1:] == ["  ?? (??:0:0)"] * 2
    (warning,) = other_warnings(reply.warnings)
    assert warning.startswith("lib/libprice.so: ")

    replied = symbolize(trace, module=only_app, format="json").json
    assert [(module["status"], module["bound_by"]) for module in replied["modules"]] == [
        ("ok", "module"), ("missing", None)]
    assert [(call["depth"], call.get("reason")) for call in replied["calls"]] == [
        (1, None), (2, "module_missing"), (2, "module_missing")]
    symbolize(trace, module=only_app, on_missing="fail").problem(422, "unbound_module")


def test_a_name_selects_no_stored_binary_and_opens_no_path(symbolize, shop):
    for name in shop.app.name, shop.app:
        assert symbolize(f"{shop.addresses['main']:#x} ({name})", module=[]).text == "??\n"


def test_a_sole_module_needs_no_name(shared_daemon, symbolize, shop):
    trace = shop.trace("main")
    assert symbolize(trace, module=[], build_id=build_id(shop.app)).text == "main\n"
    parts = [("trace", ("t", trace.encode())), ("binary", shop.app)]
    (module,) = shared_daemon.post("/v1/symbolize", parts=parts).json["modules"]
    assert (module["status"], module["bound_by"]) == ("ok", "sole_binary")
    symbolize(shop.trace(), module=[], build_id="ab").problem(422, "unbound_module")


def test_an_ambiguous_base_name_binds_nothing(shared_daemon, shop):
    trace = "".join(f"{shop.addresses['price']:#x} ({folder}/libprice.so)\n" for folder in "ab")
    parts = [("trace", ("t", trace.encode())), ("binary", shop.library)]
    assert shared_daemon.post("/v1/symbolize", parts=parts).json["unresolved"] == 2


def test_a_build_id_in_the_trace_binds_and_is_checked(symbolize, shop):
    trace = f"# build-id {build_id(shop.library)} (lib/libprice.so)\n" + shop.trace("price")
    assert symbolize(trace, module=[]).text == "price\n"
    symbolize(trace, module=f"lib/libprice.so={build_id(shop.app)}").problem(422, "mismatch")


def test_an_empty_trace_is_an_empty_tree(symbolize):
    assert symbolize("\n", kind="calltree").ok().text == ""


@pytest.mark.parametrize("line", [
    "0x10", "0x10 ()", "main (app)", "0x10 (ap", "0x10000000000000000 (app)", "0x10 (a\0)",
    "# build-id xyz (app)"])
def test_a_malformed_line_is_named(symbolize, shop, line):
    problem = symbolize(shop.trace("main") + "\n" + line + "\n").problem(422, "bad_trace")
    assert problem["line"] == 3 and problem["detail"].startswith("line 3: ")


def test_other_files_are_not_taken_for_traces(symbolize, shop):
    assert "ELF" in symbolize(shop.app).problem(422, "bad_trace")["detail"]
    assert symbolize("hello\nworld\n", kind="calltree").problem(422, "bad_trace")["line"] == 1
    symbolize("x" * (5 << 20), kind="calltree").problem(413, "too_large")


@pytest.mark.parametrize("pattern", ["(", "a{,3}", r"\u0041", r"(.?){40}(.?){40}x\d"])
def test_a_bad_pattern_is_an_error_and_no_mismatch(symbolize, shop, pattern):
    problem = symbolize(shop.trace(), exclude_symbol=pattern + "|[0-9]").problem(400, "bad_pattern")
    assert pattern in problem["detail"]


def test_a_result_is_reused_until_the_binary_gets_better(daemon, shop, tmp_path):
    stripped = tmp_path / "stripped"
    run("strip", "-o", stripped, shop.app)
    daemon.upload(stripped)
    trace = shop.trace("main") * 200_000

    def fold():
        return daemon.post("/v1/symbolize", trace, build_id=build_id(shop.app), format="folded")

    first = fold()
    wait_until(lambda: daemon.status()["results"]["stored"], "the result to be stored")
    daemon.restart()
    again = fold()
    assert (again.text, again.warnings) == ("?? 200000\n", first.warnings)
    assert again.headers["Tracesym-Unresolved"] == "1"
    assert daemon.status()["results"]["hits"] == 1

    daemon.upload(shop.app)
    assert fold().text == "main 200000\n"
