"""The binaries of a trace: missing, wrong, and supplied on the page."""

from pathlib import Path

from harness.access import caller, secret
from harness.browser import trace_link
from harness.page import ALL_OPEN, NAMES, sha256, written
from harness.perf import build_workload, record
from harness.shop import split_debug_file
from harness.toolchain import build_id
from harness.views import OUTLINE, crash_log, till
from harness.xray import recorded


def test_another_build_is_an_error_until_it_is_replaced(page, show):
    real = recorded("basic-single")
    with page.refused(422):
        show(real.log, module="program")
        page.find("[role=alert]", "A binary is another build")
    page.click("button", "Modules")
    page.choose("dialog", real.program)
    page.find(".panel", "single.c")


def test_a_build_that_the_trace_cannot_confirm_is_labelled(page, show):
    show(f"{till().addresses['main']:#x} (till)\n")
    page.find("header .chip", "unverified")
    page.click("button", "Modules")
    page.find("dialog .module .chip", "unverified")


def test_a_stored_binary_is_bound_only_by_choice(page, show, team):
    caller(team, "alice").upload(till().program)
    show(till().tree(OUTLINE, "/opt/till"), program=None)
    page.find(NAMES, f"?? {till().addresses['main']:#x}")
    page.click("[aria-label='Go on without them']")
    assert not page.texts(".missing")
    page.click("button", "Modules")
    page.click("dialog button", "Use stored")
    page.click("dialog .options button", "till")
    page.expect(NAMES, ALL_OPEN)


def test_a_dropped_jit_map_names_its_code(page, empty, tmp_path, cleanup):
    data = tmp_path / "perf.data"
    symbols = Path(record(data, build_workload(tmp_path).program, "jit").strip())
    cleanup.callback(symbols.unlink)
    page.visit(empty.tcp.address)
    page.drop(".home", data)
    page.find(".frames > div", f"?? ({symbols.name})")
    page.drop(".missing", symbols)
    page.until(lambda: not page.texts("#tray *"), "end of the upload")
    page.click("#tab-top")
    page.find(NAMES)
    page.find("[type=search]").send_keys("Second")
    page.find(NAMES, "int Second.run(int, long)")


def test_a_stripped_binary_asks_for_its_debug_file_and_takes_no_other(page, office, shop, tmp_path):
    program, debug = written(tmp_path / "till", till().program.read_bytes()), tmp_path / "till.dbg"
    split_debug_file(program, debug)
    other, other_debug = written(tmp_path / "shop", shop.program.read_bytes()), tmp_path / "x.dbg"
    split_debug_file(other, other_debug)
    page.visit(f"{office.tcp.address}/#/?token={secret('alice')}")
    page.drop(".home", written(tmp_path / "a.log", crash_log(["refund"])), program, other)
    page.find(".missing", "1 debug file is missing")
    page.find(".missing .module", "Needs till.dbg")
    page.expect(".uploads .alert .name", ["shop"])
    page.drop(".missing", other_debug)
    page.find(".uploads .alert", f"build-id is {build_id(other)}, but till has {build_id(program)}")
    page.click("#tab-tree")
    page.find(NAMES)
    assert page.texts(".uploads .alert .name") == ["x.dbg"] and not page.texts(".uploads .check")
    page.drop(".missing", debug)
    page.expect(NAMES, ["refund"])
    assert not page.texts(".missing") and not page.texts("#tray *")


def test_a_refused_binary_leaves_the_working_one(page, office, tmp_path):
    real = recorded("basic-single")
    page.visit(f"{office.tcp.address}/#/?token={secret('alice')}")
    page.drop(".home", real.log, real.program)
    page.find(".panel", "single.c")
    page.click("button", "Modules")
    with page.refused(422):
        page.choose("dialog", till().program)
        page.find(".uploads .alert", "XRay map")
    page.reload()
    page.find(".panel", "single.c")


def test_a_link_to_a_file_that_is_gone_uses_the_stored_build(page, office):
    farm = caller(office, "farm")
    trace_id = farm.post("/v1/traces", crash_log(["refund"])).ok().json["trace_id"]
    farm.upload(till().program)
    page.visit(trace_link(office.tcp.address, trace_id, "log", {"/opt/till": sha256(b"gone")},
                          token=secret("bob")))
    page.expect(".log b", ["refund"])
    assert not page.texts(".missing") and "module=" not in page.driver.current_url


def test_a_published_trace_takes_the_readers_own_binary_in_the_address(page, office):
    trace_id = caller(office, "farm").post("/v1/traces", till().tree(OUTLINE)).json["trace_id"]
    page.visit(trace_link(office.tcp.address, trace_id, token=secret("bob")))
    page.drop(".missing", till().program)
    page.expect(NAMES, ALL_OPEN)
    assert f"till%3D{build_id(till().program)}" in page.driver.current_url
    assert not page.texts("[aria-label='Change the title']")
