"""The views of stacks and timed calls, and their downloads."""

import re
import tarfile
from io import BytesIO

import pytest
from selenium.webdriver import Keys

from harness.access import caller
from harness.page import ALL_OPEN, COMPARISON, NAMES, SELECTED
from harness.toolchain import build_id
from harness.views import FILLERS, MARKUP, OUTLINE, crash_log, till, timed_log
from harness.xray import recorded


def test_the_tree_by_keyboard_and_search(page, show):
    show(till().tree(OUTLINE))
    page.press("/", Keys.DOWN, Keys.DOWN, Keys.LEFT)
    page.expect(NAMES, ["main", "checkout", "refund", MARKUP])
    assert page.find(SELECTED).get_attribute("aria-expanded") == "false"
    page.press(Keys.RIGHT, Keys.RIGHT, Keys.DOWN)
    page.find(".details-bar", "till.cc:5")
    page.click("button", "Collapse all")
    page.expect(NAMES, ["main"])
    page.press("/", "price,")
    page.expect(f"{SELECTED} code", [COMPARISON])
    page.expect(".matches", ["1 of 1"])
    page.press(Keys.BACKSPACE * 6, "</SCRIPT>")
    page.expect(f"{SELECTED} mark", ["</script>"])
    page.press("x")
    page.expect(".matches", ["No match"])
    page.click("label", "Inline frames")
    page.expect(NAMES, [name for name in ALL_OPEN if name != "weigh"])
    page.find("select").send_keys("F")
    page.expect(NAMES, ["main", "refund", "checkout", COMPARISON, MARKUP])


def test_a_wide_tree_is_fetched_and_drawn_only_where_it_is_seen(page, show):
    count = 300_000
    show(b"".join(b"%#x (lib)\n" % address for address in range(1, count + 1)), program=None)
    page.find(NAMES, "?? 0x1")
    page.press("/", Keys.DOWN, Keys.END)
    page.expect(f"{SELECTED} code", [f"?? {count:#x}"])
    assert len(page.texts(NAMES)) < 60
    page.script("const list = document.querySelector('.virtual');"
                "list.scrollTop = (list.scrollHeight - list.clientHeight) / 2")
    page.find(NAMES, f"?? {count // 2:#x}")


def test_the_flame_graph_zooms_and_links_back_to_the_tree(page, show):
    show(till().tree(OUTLINE), "flame")

    def width(name):
        return page.find(".frames div", name).rect["width"] / page.find(".frames").rect["width"]

    assert width("checkout") == pytest.approx(6 / 9, abs=0.01)
    page.press("/", "weigh")
    page.expect(".matches", ["1 match, 66.7% of the width"])
    page.expect(".match", ["weigh"])
    page.click(".frames div", "checkout")
    page.expect(".frames div", ["All calls", "main", "checkout", "weigh", COMPARISON])
    assert width(COMPARISON) == pytest.approx(3 / 6, abs=0.01)
    page.press(Keys.ESCAPE)
    page.find(".frames div", "refund")
    page.press(Keys.DOWN, Keys.RIGHT, Keys.RIGHT, Keys.ENTER)
    page.expect(".frames div", ["All calls", "main", MARKUP])
    page.driver.refresh()
    page.expect(".frames div", ["All calls", "main", MARKUP])
    page.click("a", "Show in the call tree")
    page.expect(f"{SELECTED} code", [MARKUP])


def test_latencies_sort_and_show_a_histogram_and_the_slowest_calls(page, show):
    show(timed_log([1000] * 200 + [250_000, 9_000_000]), program=None)
    page.find(".missing", "program")
    page.expect(NAMES, ["#1", "#2"])
    page.click(".head button", "Self")
    page.expect(NAMES, ["#2", "#1"])
    page.click(NAMES, "#2")
    page.settle()
    assert page.texts(f"{SELECTED} div") == [
        "#2", "202", *["1.00 µs"] * 4, *["9.00 ms"] * 2, *["9.45 ms"] * 2]
    page.expect(".panel h2", ["#2"])
    assert page.texts("summary b")[:3] == ["9.00 ms", "250 µs", "1.00 µs"]
    assert page.texts("details[open] .stack code") == ["#2", "#1"]
    bars = page.script("return [...document.querySelectorAll('.bars [aria-hidden=false]')]"
                       ".map((bar) => bar.ariaLabel)")
    assert [re.search(r"(\d+) call", bar)[1] for bar in bars] == ["200", "1", "1"]
    page.click(".head button", "Self")
    page.expect("[aria-sort=ascending]", ["Self"])
    page.expect(NAMES, ["#1", "#2"])
    page.press("/", "nothing")
    page.find(".panel", "No function matches")


def test_the_map_of_pages(page, show):
    names = [f"filler{number}" for number in range(0, FILLERS, 20)]
    start, size = till().addresses, till().addresses["filler1"] - till().addresses["filler0"]
    before = len({(start[name] + byte) // 4096 for name in names for byte in (0, size - 1)})
    show(till().tree("\n".join(names)), "pages")
    assert page.texts(".tile .value")[:3] == ["15", str(before), "4"]
    assert len(page.texts("figure:first-child .touched")) == before
    assert len(page.texts("figure:last-child .touched")) == 4
    page.click("[data-format='orderfile symbols']")
    assert page.downloaded("a.trace.order").decode().split() == names


def test_every_format_downloads_with_a_token_and_outside_the_page(page, show, team):
    real = recorded("basic-single")
    job = show(real.log, "tree", real.program, "program")
    page.click("button", "Download")
    offered = page.script("return [...document.querySelectorAll('[data-format]')]"
                          ".map((button) => button.dataset.format.split(' '))")
    paths = team.get("/openapi.json").json["paths"]
    assert sorted(offered) == sorted(
        [route, name] for route in ("xray", "symbolize", "orderfile")
        for option in paths[f"/v1/{route}"]["post"]["parameters"] if option.get("name") == "format"
        for name in option["schema"]["enum"] if not name.startswith("compare"))
    for route, name in offered:
        page.script("document.querySelector('.toast')?.remove(); arguments[0].click()",
                    page.find(f"[data-format='{route} {name}']"))
        saved = page.downloaded(page.find(".toast.check").text.removeprefix("Saving "))
        expected = caller(team, "alice").post(f"/v1/{route}", json=job | {"format": name}).ok().body
        if name == "optrack":
            saved, expected = (tarfile.open(fileobj=BytesIO(each)).getnames()
                               for each in (saved, expected))
        assert saved == expected
    fetched = page.script("return performance.getEntriesByType('resource').map(({name}) => name)")
    assert {"tree", "xray"} & {url.rpartition("/")[2] for url in fetched} == {"tree"}


def test_a_refused_download_says_why_and_one_without_a_worker_is_saved(page, show):
    show(till().tree("refund"), program=None)
    page.click("button", "Download")
    page.click("[data-format='orderfile symbols']")
    page.find(".toast.alert", "no binary")
    page.script("delete Navigator.prototype.serviceWorker")
    page.click("[data-format='symbolize folded']")
    assert page.downloaded("a.trace.folded") == b"?? 1\n"


def test_a_crash_log_has_a_tree_and_a_flame_graph(page, show):
    show(crash_log(["in_weigh", "main"], ["refund", "main"], ["in_weigh", "main"]),
         module="/opt/till")
    page.expect(".tabs a", ["Log", "Call tree", "Flame graph", "Function"])
    page.click(".tabs a", "Flame graph")
    page.expect(".frames div", ["All calls", "main", "checkout", "refund", "weigh"])
    page.click(".tabs a", "Call tree")
    page.expect("[role=columnheader]", ["Function", "Source", "Self", "Total", "Share"])
    assert page.find(".title p").text.endswith(" · 3 backtraces")


def test_folded_stacks_have_a_tree_and_a_flame_graph(page, show):
    show(b"main;parse;read 4\nmain;draw 5\n")
    page.expect(".tabs a", ["Call tree", "Flame graph", "Top", "Function", "Difference"])
    page.click(".tabs a", "Flame graph")
    page.expect(".frames div", ["All calls", "main", "draw", "parse", "read"])
    assert "9 samples" in page.find(".title p").text
    page.click(".tabs a", "Top")
    page.expect(NAMES, ["draw", "read", "main", "parse"])


def test_a_dropped_profile_has_a_flame_graph_top_cuts_and_downloads(page, empty, bakery):
    page.visit(empty.tcp.address)
    page.drop(".home", bakery.data)
    assert build_id(bakery.program) in page.find(".missing .module", "% self").text
    page.find(".frames > div", "?? (bakery)")
    page.drop(".missing", bakery.program)
    page.find(".frames > div", "grind")
    assert page.texts(".tabs a") == ["Flame graph", "Top", "Call tree", "Function", "Difference",
                                     "Orderfile"]

    page.click("#tab-top")
    page.until(lambda: page.texts(NAMES)[:1] == ["burn"], "inlined function on top")
    page.click("#Inline-frames")
    page.until(lambda: {*page.texts(NAMES)[:2]} == {"grind", "stir"}, "the heaviest on top")
    page.find("#Thread").send_keys("carrier")
    page.until(lambda: page.texts(NAMES)[:1] == ["carry"], "one thread's functions")
    page.find("#Thread", "sweeper")
    page.click("a", "Show in the flame graph")
    page.expect(".frames > .match", ["carry"])

    page.click("button", "Download")
    page.click("[data-format='symbolize folded']")
    folded = page.downloaded("perf.data.folded").decode()
    assert "carry " in folded and "grind" not in folded
    page.click("[data-format='fdata text']")
    assert b"\n1 carry " in page.downloaded("perf.data.bolt.fdata")
    page.click("[data-format='orderfile symbols']")
    assert page.downloaded("perf.data.order").split()[0] == b"carry"
