"""The ways to the page: the links of `tracesymc open`, and a proxy."""

import re
import shlex
import stat
from urllib.parse import urlsplit

from selenium.webdriver import Keys

from harness.access import secret, token_flags
from harness.daemon import wait_until
from harness.page import ALL_OPEN, NAMES, tls_proxy, written
from harness.ports import reserved_port
from harness.shop import digest
from harness.toolchain import build_id
from harness.views import OUTLINE, till
from harness.xray import recorded


def test_open_leads_from_a_private_daemon_through_a_private_file(page, private_client, tmp_path):
    trace = written(tmp_path / "a b.trace", till().tree(OUTLINE, str(till().program)))
    given = tmp_path / "given"
    result = private_client.run("open", trace, env={
        "BROWSER": f"no-such-browser:echo '%s' >{shlex.quote(str(given))}"})
    wait_until(lambda: given.exists() and given.read_text(), "the browser")
    (file,) = private_client.cache.glob("tracesym/open-*.html")
    assert given.read_text() == f"{file}\n" and stat.S_IMODE(file.stat().st_mode) == 0o600
    assert urlsplit(result.stdout).hostname == "127.0.0.1" and "token=" in result.stdout

    page.visit(file.as_uri())
    page.expect(NAMES, ALL_OPEN)
    assert page.texts("h1") == ["a b.trace"] and "token" not in page.driver.current_url
    page.script("window.setInterval = ((slow) => (run) => slow(run, 20))(setInterval.bind(window));"
                "import(`${location.origin}/web/keep_awake.js`).then((it) => it.keepDaemonAwake())")
    page.until(lambda: page.script("return performance.getEntriesByName(location.origin + "
                                   "'/healthz').length > 1"), "requests that keep the daemon awake")
    page.driver.get("about:blank")


def test_open_on_a_service_prints_a_link_without_the_token(page, team, make_client):
    real = recorded("basic-threads")
    result = make_client(team.tcp.address + "/").run(
        "open", "-e", real.program, real.log,
        env={"BROWSER": "false", "TRACESYM_TOKEN": secret("alice")})
    assert result.stdout == f"{team.tcp.address}/#/trace/{digest(real.log)}\n"
    page.visit(f"{result.stdout.strip()}?token={secret('alice')}")
    page.find(NAMES, "commit")
    page.press("2")
    page.click("label", "By thread")
    page.find(".rows .thread", "Thread")


def test_open_on_a_socket_needs_links(start_daemon, make_client, shared_client):
    arguments = "open", "--no-browser", "-e", till().program, "-"
    assert "--links" in shared_client.run(*arguments, input=till().tree("main"), status=1).stderr
    link = make_client(start_daemon("--links").address).run(*arguments, input=till().tree("main"))
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/#/trace/\S+[?&]token=\w+\n", link.stdout)


def test_open_names_a_stored_binary_and_a_target(team, make_client):
    real, identity = recorded("basic-single"), build_id(till().program)
    result = make_client(team.tcp.address).run(
        "open", "--no-browser", "--build-id", identity, "--target", real.program, real.log,
        env={"TRACESYM_TOKEN": secret("bob")})
    assert result.stdout.endswith(f"?module=program%3D{identity}&target={digest(real.program)}\n")
    assert not result.stderr


def test_behind_a_proxy_with_tls_and_a_path(page, start_daemon, make_client, cleanup, tmp_path):
    port = cleanup.enter_context(reserved_port())
    daemon = start_daemon(*token_flags(tmp_path), "--allow-host", f"localhost:{port}")
    cleanup.enter_context(tls_proxy(tmp_path, port, daemon.tcp.address))
    server = f"https://localhost:{port}/symbols"
    trace = written(tmp_path / "a", till().tree(OUTLINE))
    link = make_client(server).run("open", "--no-browser", trace, env={
        "TRACESYM_TOKEN": secret("alice"), "CURL_CA_BUNDLE": str(tmp_path / "proxy.pem")}).stdout
    with page.refused(401):
        page.visit(link.strip())
        page.press(secret("alice"), Keys.ENTER)
        page.drop(".missing", till().program)
    page.expect(NAMES, ALL_OPEN)
    page.click("button", "Share")
    page.click("dialog button", "Share with colleagues")
    page.find("dialog", "It is shared")
    assert page.find("dialog input").get_property("value").startswith(f"{server}/#/trace/")
    page.press(Keys.ESCAPE)
    page.click("button", "Download")
    page.click("[data-format='symbolize folded']")
    assert b"main;refund 1\n" in page.downloaded("a.folded")
