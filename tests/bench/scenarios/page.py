"""The page in headless Chromium, from `tracesymc open` to the first rows, and then in use."""

import time
from pathlib import Path
from typing import Callable, NamedTuple

from selenium.webdriver import Keys

from bench import measure
from bench.scenarios.call_trees import LINES, write_tree
from bench.subject import Service, Subject
from bench.table import Cell, Target, duration, scenario, size
from bench.xray_logs import CALLS, long_log
from harness.browser import Chromium

OPENING = Target("≤ 5 s", most=5)


class Visit(NamedTuple):
    opening: float
    slowest_step: float
    daemon_bytes: int


def timed(action: Callable[[], object]) -> float:
    start = time.monotonic()
    action()
    return time.monotonic() - start


def visit(subject: Subject, arguments: list[str | Path],
          steps: list[tuple[str, str, str]]) -> Visit:
    """A step is the keys to press, and then the selector and the text of what must appear."""
    service = Service(subject.cleanup, tcp=True)
    with Chromium() as browser:
        browser.visit(f"{service.http.address}/#/health")
        browser.driver.get("about:blank")

        def show() -> None:
            browser.visit(service.client.run("open", "--no-browser", *arguments).stdout.strip())
            browser.find(".rows code")

        def step(keys: str, selector: str, text: str) -> None:
            browser.press(keys)
            browser.find(selector, text)

        opening = timed(show)
        slowest = max(timed(lambda: step(*each)) for each in steps)
        assert not (errors := browser.errors()), errors
    return Visit(opening, slowest, measure.peak_bytes(service.daemon.pid))


def tree_visit(subject: Subject) -> Visit:
    return visit(subject, ["--module", f"app={subject.binary.path}", write_tree(subject)], [
        ("/" + Keys.DOWN + Keys.END, "[aria-selected=true]:last-child:not(#row-0) code", ""),
        ("/dict", ".matches", "1 of"), (Keys.ENTER, ".matches", "2 of"),
        (Keys.DOWN + "2", ".frames div", "All calls")])


def log_visit(subject: Subject) -> Visit:
    with long_log(subject, "basic") as big:
        return visit(subject, ["-e", big.program, big.log], [
            ("/" + Keys.DOWN + Keys.END, ".panel h2", "btree_page_operation_"),
            ("2", "[role=treegrid] code", ""), ("3", ".frames div", "All calls")])


def seconds(value: float) -> Cell:
    return Cell(value, f"**{duration(value)}**")


@scenario(f"Time from `tracesymc open` to the first rows of a call tree of {LINES:,} lines",
          OPENING, only="python")
def page_call_tree(subject: Subject) -> Cell:
    return seconds(subject.shared(tree_visit).opening)


@scenario(f"Time from `tracesymc open` to the latencies of an XRay log of {2 * CALLS:,} records",
          OPENING, only="python")
def page_xray(subject: Subject) -> Cell:
    return seconds(subject.shared(log_visit).opening)


@scenario("The slowest response to scrolling, searching or changing the view, in either trace",
          Target("≤ 1 s", most=1), only="python")
def page_step(subject: Subject) -> Cell:
    return seconds(max(subject.shared(each).slowest_step for each in (tree_visit, log_visit)))


@scenario("The daemon's peak memory, in either trace", Target("≤ 256 MB", most=256e6),
          only="python")
def page_memory(subject: Subject) -> Cell:
    peak = max(subject.shared(each).daemon_bytes for each in (tree_visit, log_visit))
    return Cell(peak, f"**{size(peak)}**")
