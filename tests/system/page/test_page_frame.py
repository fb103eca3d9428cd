"""What all views have in common."""

from harness.programs import SOURCE
from harness.views import OUTLINE, till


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
