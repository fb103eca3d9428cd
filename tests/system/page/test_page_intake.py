"""Files that are dropped on the page, and the lists of what is stored."""

from harness.page import ALL_OPEN, NAMES, written
from harness.shop import digest, split_debug_file
from harness.views import OUTLINE, till


def test_dropped_files_show_their_progress_and_become_a_tree(page, empty, tmp_path):
    page.visit(empty.tcp.address)
    page.find(".blank", "None yet")
    with page.refused(422):
        page.choose(".drop-zone", written(tmp_path / "bad.trace", b"0x10 (a)\n0x20 (a)\n\0?\n"))
        page.find(".uploads .alert", "Line 3")
    page.script("window.steps = []; new MutationObserver(() => steps.push(...[...document"
                ".querySelectorAll('.status')].map((each) => each.textContent)))"
                ".observe(document.body, {childList: true, subtree: true})")
    page.drop(".drop-zone", written(tmp_path / "a.trace", till().tree(OUTLINE)), till().program)
    page.expect(NAMES, ALL_OPEN)
    assert {"Waiting", "Checking", "Indexing", "Indexed"} <= set(page.script("return steps"))
    assert page.texts(".rows .inlined [role=gridcell]")[:3] == ["weighinlined", "till.cc:3", "3"]
    assert not page.texts("main img") and digest(till().program) in page.driver.current_url

    page.click(".brand")
    page.click("td a", "a.trace")
    page.expect(NAMES, ALL_OPEN)
    page.click(".brand")
    page.click("[aria-label='Delete a.trace']")
    page.click("button.danger")
    page.find(".blank", "None yet")


def test_binaries_with_what_they_have_and_lack_and_health(page, empty, tmp_path):
    program, debug = written(tmp_path / "till", till().program.read_bytes()), tmp_path / "till.dbg"
    split_debug_file(program, debug)
    page.visit(f"{empty.tcp.address}/#/binaries")
    page.find(".state", "No binaries yet")
    page.choose("header", program)
    page.find("td .warn", "Debug file till.dbg")
    assert "lacks Lines" in page.texts(".chip")
    page.drop(".page", debug)
    page.expect("td:nth-child(5)", ["Nothing", "Nothing"])
    assert page.texts(".chip").count("has Lines") == 2
    page.click("nav a", "Health")
    page.find(".chip", "Running")
    page.find(".pairs", "binaries2traces0")
    empty.stop()
    page.click("nav a", "Traces")
    page.find("[role=alert]", "The daemon does not answer")
    page.driver.get("about:blank")
    assert all("ERR_CONNECTION" in error for error in page.errors())
