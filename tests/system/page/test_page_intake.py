"""Files that are dropped on the page, and logs that are pasted."""

from selenium.webdriver import Keys

from harness.access import caller, secret, token_flags
from harness.page import ALL_OPEN, NAMES, written
from harness.views import OUTLINE, crash_log, till


def test_dropped_files_show_their_progress_and_become_a_tree(page, office, tmp_path):
    page.visit(f"{office.tcp.address}/#/?token={secret('alice')}")
    page.find(".blank", "None yet")
    with page.refused(422):
        page.choose(".drop-zone", written(tmp_path / "bad.trace", b"0x10 (a)\n0x20 (a)\n\0?\n"),
                    written(tmp_path / "notes.txt", b"Buy milk.\n"))
        page.find("#tray", "2 of 2 files could not be used")
    page.find(".uploads .alert", "Line 3")
    page.find(".uploads .alert", "no stack frames")
    assert not caller(office, "alice").get("/v1/traces", keep="any").json["traces"]
    page.script("window.steps = []; new MutationObserver(() => steps.push(...[...document"
                ".querySelectorAll('.status')].map((each) => each.textContent)))"
                ".observe(document.body, {childList: true, subtree: true})")
    page.drop(".drop-zone", written(tmp_path / "a.trace", till().tree(OUTLINE)), till().program)
    page.expect(NAMES, ALL_OPEN)
    assert {"Waiting", "Checking", "Indexing"} <= set(page.script("return steps"))
    assert not page.texts("main img") and not page.texts("#tray *")

    page.script("localStorage.clear()")
    page.click(".brand")
    page.click("td a", "a.trace")
    page.expect(NAMES, ALL_OPEN)


def test_an_upload_goes_on_in_another_view_until_it_is_cancelled(page, gateway, tmp_path):
    trace = written(tmp_path / "slow.trace", till().tree(OUTLINE) + b"# slow\n")
    page.visit(f"{gateway.address}/#/?token={secret('alice')}")
    with gateway.holding("POST /v1/traces") as held:
        page.drop(".drop-zone", trace, till().program)
        held.wait()
        page.click("#tray button", "Cancel")
        page.expect(".uploads .alert .status", ["Cancelled."] * 2)
    with gateway.holding("POST /v1/traces") as held:
        page.drop(".drop-zone", trace, till().program)
        held.wait()
        page.click("nav a", "Health")
        page.find("h1", "Health")
    page.find("#tray", "Stored 2 files")
    assert page.texts("h1") == ["Health"]
    page.click("#tray a", "Open")
    page.expect(NAMES, ALL_OPEN)


def test_an_upload_ends_with_the_user_who_began_it(page, gateway, tmp_path):
    page.visit(f"{gateway.address}/#/?token={secret('alice')}")
    with gateway.holding("POST /v1/traces") as held:
        page.drop(".drop-zone", written(tmp_path / "a", till().tree("main")), till().program)
        held.wait()
        page.visit(f"{gateway.address}/#/?token={secret('farm')}")
        page.expect(".uploads .alert .status", ["Cancelled."] * 2)
    assert "POST /v1/binaries" not in gateway.requests


def test_the_next_user_of_a_tab_sees_no_paste_or_file_name(page, team, tmp_path):
    def become(name):
        with page.refused(401):
            page.click("button", "Sign out")
            page.find("[type=password]").send_keys(secret(name), Keys.ENTER)
            return page.find("textarea").get_property("value")

    page.visit(f"{team.tcp.address}/#/?token={secret('bob')}")
    page.paste(b"Bob's own")
    with page.refused(422):
        page.drop(".home", written(tmp_path / "plans.txt", b"no frames\n"))
        page.find("#tray [role=alert]")
    assert become("alice") == ""
    assert page.texts("#tray") == [""]
    assert become("bob") == "Bob's own"


def test_a_paste_outlasts_signing_in_and_renames_nothing(page, start_daemon, tmp_path):
    office = start_daemon(*token_flags(tmp_path), "--anonymous")
    stored, new = crash_log(["refund"]), b"==7==ERROR: it broke\n" + crash_log(["main"])
    alice = caller(office, "alice")
    alice.post("/v1/traces", stored, name="monday.log").ok()
    page.visit(office.tcp.address)
    page.paste(stored)
    page.click("button", "Sign in")
    page.find("[type=password]").send_keys(secret("alice"), Keys.ENTER)
    page.find("textarea")
    page.reload()
    page.click("button", "Symbolize")
    page.find("h1", "monday.log")
    page.back()
    assert not page.find("textarea").get_property("value")
    page.paste(new)
    page.click("button", "Symbolize")
    page.expect("h1", ["ERROR: it broke"])
    traces = alice.get("/v1/traces").json["traces"]
    assert {(trace["name"], trace["title"]) for trace in traces} == {
        ("monday.log", ""), ("", "ERROR: it broke")}
