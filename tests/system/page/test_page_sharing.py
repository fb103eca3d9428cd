"""Who sees a trace on the page, and for how long."""

import pytest
from selenium.webdriver import Keys

from harness.access import caller, secret, token_flags
from harness.page import ALL_OPEN, NAMES, written
from harness.shop import digest
from harness.views import OUTLINE, till


def test_a_shared_link_asks_for_a_token_and_says_who_cannot_see_it(page, show, team):
    trace = till().tree(OUTLINE) + b"# to be shared\n"
    show(trace)
    page.click("button", "Share")
    link = page.find("dialog input").get_attribute("value")
    assert link == page.driver.current_url and secret("alice") not in link
    page.press(Keys.ESCAPE)
    with page.refused(401):
        page.click("button", "Sign out")
        page.find("h2", "Sign in")
        page.press("wrong-secret-of-nobody", Keys.ENTER)
        page.find("[role=alert]", "does not know this token")
    with page.refused(404):
        page.press(secret("bob"), Keys.ENTER)
        assert "token:bob" in page.find(".state", "not in your space").text
    caller(team, "farm").post("/v1/traces", trace).ok()
    caller(team, "farm").upload(till().program)
    page.driver.refresh()
    page.expect(NAMES, ALL_OPEN)


def test_the_files_of_open_are_cache_until_they_are_kept(page, start_daemon, make_client, tmp_path):
    daemon = start_daemon(*token_flags(tmp_path))
    alice, trace = caller(daemon, "alice"), written(tmp_path / "a", till().tree(OUTLINE))
    link = make_client(daemon.tcp.address).run("open", "--no-browser", "-e", till().program, trace,
                                               env={"TRACESYM_TOKEN": secret("alice")}).stdout
    paths = f"/v1/traces/{digest(trace)}", f"/v1/binaries/{digest(till().program)}"
    for path in paths:
        assert caller(daemon, "bob").post(f"{path}/keep").status == 404
        assert not alice.get(path).json["keep"]
    page.visit(f"{link.strip()}&token={secret('alice')}")
    page.click("button", "Share")
    page.click("dialog button", "Keep")
    page.find("dialog", "are kept")
    assert all(alice.get(path).json["keep"] for path in paths)


@pytest.mark.parametrize("way", ["drop", "open"])
def test_an_anonymous_callers_files_are_private_until_published(page, empty, make_client, tmp_path,
                                                                way):
    trace = written(tmp_path / "a.trace", till().tree(OUTLINE))
    if way == "open":
        page.visit(make_client(empty.tcp.address).run("open", "--no-browser", "-e", till().program,
                                                      trace).stdout.strip())
    else:
        page.visit(empty.tcp.address)
        page.drop(".drop-zone", trace, till().program)
    page.expect(NAMES, ALL_OPEN)
    paths = f"/v1/traces/{digest(trace)}", f"/v1/binaries/{digest(till().program)}"
    assert [empty.tcp.get(path).status for path in paths] == [404, 404]
    assert "session" not in page.driver.current_url
    page.click("button", "Share")
    page.click("dialog button", "Publish")
    page.find("dialog", "are published")
    assert all(empty.tcp.get(path).json["keep"] for path in paths)
