"""The lists of traces, builds and binaries."""

from selenium.webdriver import Keys

from harness.access import caller, secret
from harness.page import written
from harness.shop import split_debug_file
from harness.toolchain import build_id
from harness.views import till

ROWS = "tbody .strong"


def test_binaries_with_what_they_have_and_lack_and_health(page, empty, tmp_path):
    program, debug = written(tmp_path / "till", till().program.read_bytes()), tmp_path / "till.dbg"
    split_debug_file(program, debug)
    page.visit(f"{empty.tcp.address}/#/binaries")
    page.find(".state", "No binaries yet")
    page.choose("header", program)
    page.find("td .warn", "Lacks its debug file till.dbg")
    assert "lacks Lines" in page.texts(".chip")
    page.drop(".page", debug)
    page.until(lambda: page.texts(".chip").count("has Lines") == 2, "lines in both")
    assert not page.texts("td .warn") and not page.texts("td.actions button")
    page.click("nav a", "Health")
    page.find(".chip", "Running")
    page.find(".pairs", "binaries2traces0")
    empty.stop()
    page.click("nav a", "Traces")
    page.find("[role=alert]", "The daemon does not answer")
    page.driver.get("about:blank")
    assert all("ERR_CONNECTION" in error for error in page.errors())


def test_builds_are_found_by_label_and_deleted_only_by_who_may(page, office, shop):
    farm = caller(office, "farm")
    for label, files in ("v=1 <b>", [till().program, shop.program]), ("v=2", [shop.program]):
        for file in files:
            farm.post("/v1/binaries", file, name=file.name, label=label).ok()
    page.visit(f"{office.tcp.address}/#/builds?token={secret('alice')}")
    assert sorted(page.texts(".label")) == ["v=1 <b>", "v=2"]
    assert page.texts("td:has(time)") == ["just nowby farm"] * 2
    assert not page.texts("tbody :is(button, input)")
    page.find("tr", "2 files").find_element("css selector", ".small a").click()
    page.until(lambda: sorted(page.texts(ROWS)) == ["shop", "till"], "the files of the build")
    page.click(".label", "v=2")
    page.expect(ROWS, ["shop"])
    page.back()
    page.until(lambda: len(page.texts(ROWS)) == 2, "the earlier search")
    page.find("[type=search]").send_keys(Keys.END, f" owner:farm {build_id(till().program)[:20]}")
    page.expect(ROWS, ["till"])
    page.reload()
    page.expect(ROWS, ["till"])

    page.visit(f"{office.tcp.address}/#/builds?search=v%3D2&token={secret('farm')}")
    page.click("label", "Exempt")
    page.until(lambda: farm.get("/v1/builds", label="v=2").json["builds"][0]["exempt"], "exemption")
    page.click("nav a", "Builds")
    page.click("[aria-label='Delete v=1 <b>']")
    page.find("dialog", "1 file stays, for other uploads")
    page.click("button.danger")
    page.expect(".label", ["v=2"])
    assert [file["name"] for file in farm.get("/v1/binaries").json["binaries"]] == ["shop"]


def test_traces_are_paged_sorted_and_deleted_and_a_failure_is_shown(page, gateway, team):
    word = f"paged-in-{page.driver.name}"
    names = [f"{word}-{number:02}" for number in range(52)]
    for name in names:
        caller(team, "bob").post("/v1/traces", f"{name};b 1\n", name=name).ok()
    page.visit(f"{gateway.address}/#/?search={word}&sort=name&token={secret('bob')}")
    page.expect(ROWS, names[:50])
    page.click("button", "Show more")
    page.expect(ROWS, names)
    with gateway.holding("GET /v1/traces") as held:
        page.find("[type=search]").send_keys(Keys.END, "-0")
        held.wait()
        held.pattern = ""
        page.find("[type=search]").send_keys("7")
        page.expect(ROWS, [names[7]])
    page.click("td.actions button")
    page.find("dialog", "This deletes 1 file")
    with page.refused(500), gateway.failing("DELETE .*"):
        page.click("button.danger")
        page.find("dialog .toast", "The disk is on fire")
    page.click("dialog button", "Cancel")
    page.find("body > #toasts", "The disk is on fire")
    assert page.texts(ROWS) == [names[7]]
    page.click("td.actions button")
    page.click("button.danger")
    page.find(".blank", "Nothing matches")
    with page.refused(500), gateway.failing("GET /v1/traces"):
        page.find("[type=search]").send_keys(Keys.END, Keys.BACKSPACE)
        page.find(".results [role=alert]", "on fire")
    page.click("button", "Try again")
    page.expect(ROWS, names[:7] + names[8:10])
