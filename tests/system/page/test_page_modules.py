"""The binaries of a trace: missing, wrong, and supplied on the page."""

from pathlib import Path

from harness.access import caller
from harness.page import ALL_OPEN, NAMES
from harness.perf import build_workload, record
from harness.views import OUTLINE, till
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
    page.find(".frames > div", "int Second.run(int, long)")
