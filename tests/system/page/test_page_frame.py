"""What all views have in common."""

from selenium.webdriver import Keys

from harness.access import caller, secret, token_flags
from harness.page import sha256, written
from harness.programs import SOURCE
from harness.views import OUTLINE, crash_log, till


def test_its_files_are_public_complete_and_under_a_strict_policy(team):
    policy = team.tcp.get("/", utm_source="mail").ok().headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "require-trusted-types-for 'script'" in policy
    assert "unsafe" not in policy and "*" not in policy
    for file in (SOURCE / "daemon/web").iterdir():
        if file.suffix in (".js", ".css", ".svg"):
            assert team.tcp.get(f"/web/{file.name}").ok().body == file.read_bytes()
    team.tcp.get("/web/local.mk").problem(404, "not_found")


def test_the_theme_follows_the_system_until_it_is_chosen(page, show):
    def is_dark():
        return page.script("return parseInt(getComputedStyle(document.body).backgroundColor"
                           ".match(/\\d+/)) < 50")

    show(till().tree(OUTLINE))
    page.prefer("dark")
    page.until(is_dark, "dark page")
    page.click("[aria-label='Use the light theme']")
    page.driver.refresh()
    page.settle()
    assert not is_dark()
    page.prefer("light")
    page.press("2")
    page.find(".flame")
    page.press("?")
    page.find("dialog", "Zoom")


def test_health_notices_a_daemon_that_hangs_and_one_that_recovers(page, gateway):
    page.visit(f"{gateway.address}/#/?token={secret('alice')}")
    page.script("window.setTimeout = ((slow) => (run, delay) => slow(run, delay / 20))"
                "(setTimeout.bind(window))")
    with gateway.holding("GET /v1/status"):
        page.click("nav a", "Health")
        page.find(".loading", "Waiting for the daemon")
    page.find(".chip", "Running")
    with gateway.holding("GET /v1/status"):
        page.find(".chip", "Not answering")
        page.find(".stale", "Connections")
    page.find(".chip", "Running")


def test_a_tab_keeps_its_user_whatever_another_tab_remembers(page, team):
    def sign_in(name):
        page.find("h2", "Sign in")
        page.click("label", "Remember")
        page.find("[type=password]").send_keys(secret(name), Keys.ENTER)
        page.find(".caller", name)

    with page.refused(401):
        page.visit(team.tcp.address)
        sign_in("alice")
    with page.another_tab():
        page.visit(team.tcp.address)
        page.find(".caller", "alice")
        page.script("localStorage.setItem('tracesym.token', arguments[0])", secret("farm"))
        page.reload()
        page.find(".caller", "farm")
    log = crash_log(["refund"]) + page.driver.name.encode()
    page.paste(log)
    page.click("button", "Symbolize")
    page.find(".log")
    assert page.texts(".caller") == ["token:alice"]
    assert caller(team, "bob").get(f"/v1/traces/{sha256(log)}").status == 404
    assert caller(team, "alice").get(f"/v1/traces/{sha256(log)}").json["keep"]


def test_signing_out_of_a_remembered_token_ends_it_in_every_tab(page, team):
    with page.refused(401):
        page.visit(team.tcp.address)
        page.click("label", "Remember")
        page.find("[type=password]").send_keys(secret("alice"), Keys.ENTER)
        page.find(".caller", "alice")
        with page.another_tab():
            page.visit(team.tcp.address)
            page.click("button", "Sign out")
        page.find("h2", "Sign in")


def test_the_focus_follows_a_link(page, show):
    def focused():
        return page.script("return document.activeElement.ariaLabel ?? document.activeElement.id")

    show(crash_log(["refund", "main"]), "tree", module="/opt/till")
    page.find("#tab-log").send_keys(Keys.ENTER)
    page.until(lambda: focused() == "The log", "focus in the view")
    page.find("nav a", "Health").send_keys(Keys.ENTER)
    page.until(lambda: focused() == "main", "focus on the page")


def test_messages_give_only_remedies_that_the_page_has(page, start_daemon, tmp_path):
    daemon = start_daemon(*token_flags(tmp_path), "--data-limit", "8K")
    page.visit(f"{daemon.tcp.address}/#/?token={secret('alice')}")
    with page.refused(507):
        page.drop(".drop-zone", written(tmp_path / "large", till().tree(OUTLINE) * 100))
        message = page.find(".uploads .alert .status").text
    assert "8 KiB" in message and "8192" not in message and "keep=" not in message
    assert message.endswith("; delete some under Traces or Binaries, or ask the daemon's "
                            "administrator to raise --data-limit.")
    with page.refused(422):
        page.drop(".drop-zone", written(tmp_path / "noise", bytes(range(32)) * 9))
        assert page.find(".uploads .alert", "noise").text.endswith("kind; check the file.")


def test_nothing_sticks_out_of_a_narrow_window(page, show, team):
    caller(team, "alice").post("/v1/binaries", till().program, name="a-long-name" * 9,
                               label=f"commit={'0123456789' * 9}").ok()
    page.resize(360, 640)
    show(crash_log(["in_weigh"]) + b"#1 0x10  (/%s+0x10)\n" % (b"long" * 30), module="/opt/till")
    for section in "", "Traces", "Builds", "Binaries", "Health":
        if section:
            page.click("nav a", section)
            page.find("nav [aria-current]", section)
        page.settle()
        assert not page.script("return [...document.querySelectorAll('body :is(a, button, h1, "
                               "input, select, td, .chip)')].filter((each) => each"
                               ".getBoundingClientRect().right > innerWidth).map((each) => "
                               "each.outerHTML)")
