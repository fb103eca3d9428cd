"""Who sees a trace on the page, and for how long."""

import pytest
from selenium.webdriver import Keys

from harness.access import caller, secret, token_flags
from harness.browser import trace_link
from harness.gateway import Gateway
from harness.page import ALL_OPEN, NAMES, written
from harness.shop import digest
from harness.views import OUTLINE, crash_log, till
from harness.xray import recorded


def test_a_user_shares_a_trace_with_its_title_and_names_and_takes_it_back(page, office, tmp_path):
    def become(name, link):
        page.visit(f"{link}&token={secret(name)}")
        page.find(".caller", name)

    real = recorded("basic-single")
    become("alice", f"{office.tcp.address}/#/")
    page.drop(".home", written(tmp_path / "a.xray", real.log.read_bytes()), real.program)
    page.click("[aria-label='Change the title']")
    page.press("Slow <b>start", Keys.ENTER)
    page.expect("h1", ["Slow <b>start"])
    page.click("button", "Share")
    page.find("dialog", "Only you can open")
    page.click("dialog button", "Share with colleagues")
    page.find("dialog", "It is shared")
    link = page.find("dialog input").get_property("value")
    assert secret("alice") not in link and "module=" not in link

    page.press(Keys.ESCAPE)
    with page.refused(401):
        page.click("button", "Sign out")
        page.find("h2", "Sign in")
        page.driver.get(link)
        page.reload()
        page.press("wrong-secret-of-nobody", Keys.ENTER)
        page.find("[role=alert]", "does not know this token")
    page.press(secret("bob"), Keys.ENTER)
    page.find(".panel", "single.c")
    assert page.texts(".title .row > *") == ["Slow <b>start", "shared by alice"]
    page.click("button", "Download")
    page.click("dialog button", "Without names")
    assert page.downloaded("a.xray") == real.log.read_bytes()
    page.press(Keys.ESCAPE)
    page.click("button", "Share")
    assert page.texts("dialog .row:not(header) > button") == ["Copy"]

    become("alice", link)
    page.click("button", "Share")
    page.click("dialog button", "Stop sharing")
    page.find("dialog", "Only you can open")
    with page.refused(404):
        become("bob", link)
        assert "token:bob" in page.find(".state", "cannot see this trace").text


def test_a_shared_difference_offers_to_share_its_baseline(page, office):
    before, after = (caller(office, "alice").post("/v1/traces", stacks, name=name).ok().json
                     for name, stacks in [("monday", b"main;a 2\n"), ("friday", b"main;a 3\n")])
    page.visit(trace_link(office.tcp.address, after["trace_id"], "diff",
                          baseline=before["trace_id"], token=secret("alice")))
    page.click("button", "Share")
    page.click("dialog button", "Share with colleagues")
    page.find("dialog .warn", "The baseline, monday, is private")
    page.click("dialog button", "Share it too")
    link = page.find("dialog input")
    page.until(lambda: before["trace_id"] not in link.get_property("value"), "shared baseline")
    page.visit(f"{link.get_property('value')}&token={secret('bob')}")
    page.find(".caller", "bob")
    page.reload()
    page.find(".against", "Against monday: 2 samples → 3 samples")


def test_share_says_when_a_binary_has_gone_and_when_it_fails(page, office, cleanup):
    gateway, alice = cleanup.enter_context(Gateway(office.tcp.address)), caller(office, "alice")
    trace_id = alice.post("/v1/traces", crash_log(["refund"])).json["trace_id"]
    binary = alice.upload(till().program)["digest"]
    page.visit(trace_link(gateway.address, trace_id, token=secret("alice")))
    page.click("button", "Share")
    page.find("dialog", "The trace and its binaries are kept")
    with page.refused(500), gateway.failing("POST .*/share"):
        page.click("dialog button", "Share with colleagues")
        page.find("dialog .toast", "on fire")
    page.find("dialog", "Only you can open")
    page.press(Keys.ESCAPE)
    alice.request("DELETE", f"/v1/binaries/{binary}").ok()
    with page.refused(404):
        page.click("button", "Share")
        page.find("dialog", "The trace is kept. No binary is stored for till")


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
