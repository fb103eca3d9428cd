"""What the views keep through reload, Back and sorting, and when requests fail or wait."""

import pytest
from selenium.webdriver import Keys

from harness.page import NAMES, SELECTED
from harness.views import OUTLINE, till, timed_log
from harness.xray import ENTER, EXIT, basic_log, basic_record

FRAMES = ".frames div"
CHOSEN = f"{SELECTED} code"
STACKS = b"main;parse;read 40\nmain;parse;scan 10\nmain;draw;read 20\nmain;draw 50\nmain;idle 1\n"
WHOLE = ["All calls", "main", "draw", "parse", "", "read", "read", "scan"]


def search_text(page):
    return page.script("return arguments[0].value", page.find("[type=search]"))


def retype(page, text):
    page.script("arguments[0].focus(); arguments[0].select()", page.find("[type=search]"))
    page.press(text)


def many_functions(count):
    """Function n is called once, for n µs."""
    return basic_log(record for n in range(1, count + 1) for record in (
        basic_record(ENTER, n, n * 10**6), basic_record(EXIT, n, n * 10**6 + n * 1000)))


def test_back_undoes_each_zoom_and_forward_repeats_it(page, show):
    show(STACKS, "flame", program=None)
    page.click(FRAMES, "parse")
    page.expect(FRAMES, ["All calls", "main", "parse", "read", "scan"])
    page.click(FRAMES, "scan")
    page.expect(FRAMES, ["All calls", "main", "parse", "scan"])
    page.back()
    page.expect(FRAMES, ["All calls", "main", "parse", "read", "scan"])
    page.back()
    page.expect(FRAMES, WHOLE)
    page.script("history.forward()")
    page.expect(FRAMES, ["All calls", "main", "parse", "read", "scan"])


def test_a_flame_search_counts_every_frame_that_it_highlights(page, show):
    show(STACKS, "flame", program=None)
    page.click(FRAMES, "parse")
    page.expect(FRAMES, ["All calls", "main", "parse", "read", "scan"])
    for text, marked, verdict in [("parse", ["parse"], "1 match, 100.0% of the width"),
                                  ("main", ["main"], "1 match, 100.0% of the width"),
                                  ("r", ["parse", "read"], "2 matches, 100.0% of the width"),
                                  ("scan", ["scan"], "1 match, 20.0% of the width"),
                                  ("draw", [], "No match")]:
        retype(page, text)
        page.until(lambda: (page.texts(".match"), page.texts(".matches")) == (marked, [verdict]),
                   f"{verdict} for {text}")


def test_selection_and_search_go_along_through_reload_sorting_shapes_and_views(page, show):
    show(STACKS, program=None)
    page.press("/", "read")
    page.expect(".matches", ["1 of 2"])
    page.press(Keys.ENTER)
    page.expect(".matches", ["2 of 2"])
    page.until(lambda: "node=3-" in page.driver.current_url, "selection in the address")
    page.reload()
    page.expect(".matches", ["2 of 2"])
    page.find(".details-bar", "40 samples")
    page.find("#Sort-by").send_keys("F")
    page.expect(".matches", ["1 of 2"])
    page.find(".details-bar", "40 samples")

    page.click("#tab-flame")
    page.expect(".match", ["read", "read"])
    assert page.find(SELECTED).get_attribute("aria-label").startswith("read, 40 samples")
    page.click("#tab-top")
    page.expect(NAMES, ["read"])
    retype(page, "a")
    page.expect(NAMES, ["read", "draw", "scan", "main", "parse"])
    page.click(NAMES, "scan")
    page.click(".head button", "Total")
    page.expect(NAMES, ["main", "draw", "read", "parse", "scan"])
    page.until(lambda: "by=total" in page.driver.current_url, "order in the address")
    page.reload()
    page.expect(NAMES, ["main", "draw", "read", "parse", "scan"])
    assert (page.texts(CHOSEN), search_text(page)) == (["scan"], "a")
    page.click("#tab-tree")
    page.find(".tree")
    page.expect(CHOSEN, ["scan"])
    page.click("#Inverted")
    page.find(".head", "its callers")
    page.expect(CHOSEN, ["scan"])


def test_a_selection_too_narrow_for_the_flame_graph_is_zoomed_into(page, show):
    show(STACKS + b"main;bulk 100000\n", "top", program=None)
    page.click(NAMES, "idle")
    page.click("#tab-flame")
    page.expect(FRAMES, ["All calls", "main", "idle"])


def test_callees_too_narrow_to_draw_do_not_pass_for_self_weight(page, show):
    show(b"main 2000\nmain;big 4000\n" + b"".join(b"main;f%d 1\n" % n for n in range(2000)),
         "flame", program=None)
    rest, whole = page.find(".frames .rest"), page.find(".frames").rect
    assert rest.get_attribute("title").startswith("2,000 more frames")
    assert ((rest.rect["x"] - whole["x"]) / whole["width"],
            rest.rect["width"] / whole["width"]) == pytest.approx((0.5, 0.25), abs=0.01)


def test_a_latency_stays_selected_wherever_sorting_moves_it(page, show):
    show(many_functions(450), program=None)
    page.click(NAMES, "#448")
    page.click(".head button", "Total")
    page.find(f"{SELECTED}[aria-rowindex='449']", "#448")
    page.press("/", "#44")
    page.find(".matches", "11 functions")
    page.settle()
    page.reload()
    page.find(f"{SELECTED}[aria-rowindex='11']", "#448")
    assert (page.texts(".panel h2"), search_text(page)) == (["#448"], "#44")
    page.click("#tab-tree")
    page.find(".tree")
    page.expect(CHOSEN, ["#448"])
    page.click(NAMES, "#447")
    page.click("#tab-latencies")
    page.expect(".panel h2", ["#447"])


def test_the_latency_panel_never_shows_another_functions_figures(page, show, gateway):
    show(timed_log([1000, 1000, 9_000_000]), program=None)
    page.expect(".panel h2", ["#1"])
    with gateway.holding("POST /v1/latencies/function") as held:
        page.click(NAMES, "#2")
        held.wait()
        assert page.texts(".panel h2, .headline dd, .panel summary") == [
            "#2", "1.00 µs", "9.00 ms", "9.00 ms"]
    page.expect("details[open] .stack code", ["#2", "#1"])
    page.settle()
    with page.refused(500), gateway.failing("POST /v1/latencies/function"):
        page.click(NAMES, "#1")
        page.find(".panel [role=alert]", "The disk is on fire")
    assert page.texts(".panel h2:has(code), .headline dd, .panel summary") == [
        "#1", "1.02 µs", "9.00 ms", "9.00 ms"]
    page.click(".panel button", "Try again")
    page.expect("details[open] .stack code", ["#1"])
    page.settle()
    with page.refused(500), gateway.failing("POST /v1/xray"):
        page.click(NAMES, "#2")
        page.find("details[open] .bad", "Where its time went is not known")
    with page.refused(500), gateway.failing("POST /v1/latencies"):
        page.click(".head button", "Self")
        page.find("[role=alert]", "The latencies cannot be shown")
    page.click("button", "Try again")
    page.expect(NAMES, ["#2", "#1"])


def test_a_zoom_that_fails_or_is_overtaken_changes_nothing(page, show, gateway):
    show(STACKS, "flame", program=None)
    address = page.driver.current_url
    with page.refused(500), gateway.failing("POST /v1/tree/flame"):
        page.click(FRAMES, "parse")
        page.find(".toast.alert", "on fire")
    assert (page.texts(FRAMES), page.driver.current_url) == (WHOLE, address)
    with gateway.holding("POST /v1/tree/flame") as held:
        page.click(FRAMES, "parse")
        held.wait()
        page.find(".flame[aria-busy=true]")
        page.click(FRAMES, "draw")
    page.expect(FRAMES, ["All calls", "main", "draw", "read"])
    page.back()
    page.expect(FRAMES, WHOLE)
    with page.refused(500), gateway.failing("POST /v1/tree/search"):
        page.press("/", "r")
        page.expect(".matches", ["The search failed"])


def test_rows_that_failed_to_load_say_so_and_can_be_asked_for_again(page, show, gateway):
    show(STACKS, program=None)
    page.click("#Inverted")
    page.expect(NAMES, ["read", "draw", "scan", "idle"])
    page.click(NAMES, "read")
    with page.refused(500), gateway.failing("POST /v1/tree"):
        page.press(Keys.RIGHT)
        page.find(".rows .failed", "Not loaded")
    page.press(Keys.DOWN, Keys.ENTER)
    page.expect(NAMES, ["read", "parse", "draw", "draw", "scan", "idle"])
    page.find(".details-bar", "40 samples")


def test_a_first_call_log_claims_no_count_of_calls(page, show):
    at = till().addresses
    show(f"{0:x}-{1 << 24:x} r-xp 00000000 00:00 0 till\nsecs usecs pid:threadid func\n"
         f"1 1 1:1 {at['main']:#x}\n1 2 1:1 {at['refund']:#x}\n".encode(), "tree")
    page.expect(NAMES, ["main", "refund"])
    assert page.texts(".figures") == ["1 first call (50.0%)"]
    assert "Calls" not in page.texts("[role=columnheader]")
    page.click("#tab-function")
    page.expect(".tile .label", ["Total"])
    show(till().tree(OUTLINE))
    page.expect(".figures", ["9 calls (100.0%) in all · entered 1×"])
