"""The page, in a real browser against a real daemon. All its tests share one browser."""

import re
import shlex
import stat
import tarfile
from io import BytesIO
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from selenium.webdriver import Keys

from harness.access import caller, secret, token_flags
from harness.browser import Browser, trace_link
from harness.daemon import Daemon, wait_until
from harness.perf import build_workload, record
from harness.programs import SOURCE
from harness.shop import digest, split_debug_file
from harness.toolchain import build_id
from harness.views import FILLERS, MARKUP, OUTLINE, crash_log, till, timed_log
from harness.xray import recorded

NAMES = ".rows code"
SELECTED = "[aria-selected=true]"
COMPARISON = "operator<(price, price)"
ALL_OPEN = ["main", "checkout", "weigh", COMPARISON, "refund", MARKUP]


@pytest.fixture(scope="session")
def chromium():
    with Browser() as browser:
        yield browser


@pytest.fixture
def page(chromium, cleanup):
    """It asks for `cleanup` so that it is closed while the test's daemons still run."""
    yield chromium
    errors = chromium.errors()
    chromium.script("if (location.host) { localStorage.clear(); sessionStorage.clear(); }")
    chromium.driver.get("about:blank")
    chromium.errors()
    assert not errors


@pytest.fixture(scope="session")
def team(tmp_path_factory):
    with Daemon(*token_flags(tmp_path_factory.mktemp("team"))) as daemon:
        yield daemon


@pytest.fixture
def empty(start_daemon):
    return start_daemon("--listen", "127.0.0.1:0", "--anonymous")


@pytest.fixture
def show(page, team):
    """Stores a trace and its program as alice, and opens a view of it."""
    def shown(trace, view="", program=till().program, module="till"):
        api = caller(team, "alice")
        trace_id = api.post("/v1/traces", trace, name="a.trace").ok().json["trace_id"]
        modules = {module: api.upload(program)["digest"]} if program else {}
        page.visit(trace_link(team.tcp.address, trace_id, view, modules, token=secret("alice")))
        return {"traces": [trace_id], "modules": modules}
    return shown


def written(path, content):
    path.write_bytes(content)
    return path


def test_its_files_are_public_complete_and_under_a_strict_policy(team):
    policy = team.tcp.get("/", utm_source="mail").ok().headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "require-trusted-types-for 'script'" in policy
    assert "unsafe" not in policy and "*" not in policy
    for file in (SOURCE / "daemon/web").iterdir():
        if file.suffix in (".js", ".css", ".svg"):
            assert team.tcp.get(f"/web/{file.name}").ok().body == file.read_bytes()
    team.tcp.get("/web/local.mk").problem(404, "not_found")


def test_dropped_files_show_their_progress_and_become_a_tree(page, empty, tmp_path):
    page.visit(empty.tcp.address)
    page.find(".blank", "None yet")
    with page.refused(422):
        page.choose(".drop-zone", written(tmp_path / "bad.trace", b"0x10 (a)\n0x20 (a)\n\0?\n"))
        page.find(".uploads .alert", "Line 3")
    page.script("window.steps = []; new MutationObserver(() => steps.push(...[...document"
                ".querySelectorAll('.status')].map((each) => each.textContent)))"
                ".observe(document.body, {childList: true, subtree: true})")
    page.drop(".drop-zone", written(tmp_path / "a.trace", till().tree(OUTLINE)), till().program)
    page.expect(NAMES, ALL_OPEN)
    assert {"Waiting", "Checking", "Indexing", "Indexed"} <= set(page.script("return steps"))
    assert page.texts(".rows .inlined [role=gridcell]")[:3] == ["weighinlined", "till.cc:3", "3"]
    assert not page.texts("main img") and digest(till().program) in page.driver.current_url

    page.click(".brand")
    page.click("td a", "a.trace")
    page.expect(NAMES, ALL_OPEN)
    page.click(".brand")
    page.click("[aria-label='Delete a.trace']")
    page.click("button.danger")
    page.find(".blank", "None yet")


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
    assert page.texts(f"{SELECTED} div") == [
        "#2", "202", *["1.00 µs"] * 4, *["9.00 ms"] * 2, *["9.45 ms"] * 2]
    page.expect(".panel h2", ["#2"])
    assert page.texts("summary b")[:3] == ["9.00 ms", "250 µs", "1.00 µs"]
    assert page.texts("details[open] code") == ["#2", "#1"]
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
    job = show(real.log, program=real.program, module="program")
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


def test_a_pasted_crash_log_takes_its_missing_binary_where_it_is_named(page, empty, shop):
    address, identity = till().addresses["in_weigh"], build_id(till().program)
    page.visit(empty.tcp.address)
    page.script("arguments[0].value = arguments[1]", page.find("textarea"),
                f"==1==ERROR: AddressSanitizer: SEGV in <b>\n"
                f"    #0 {address:#x}  (/opt/till+{address:#x}) (BuildId: {identity})\n")
    page.click("button", "Symbolize")
    assert "tracesymc upload FILE" in page.find(".missing", identity).text
    assert page.find(".unresolved").get_attribute("data-reason") == "module missing"
    page.drop(".missing .module", shop.program)
    page.find(".toast.alert", f"was traced with {identity}")
    page.drop(".missing", till().program)
    page.expect(".log b", ["weigh", "checkout"])
    assert "till.cc:3" in page.texts(".log .source")[0] and not page.texts(".missing")
    assert page.texts(".log div")[0].endswith("SEGV in <b>")


def test_a_crash_log_has_a_tree_and_a_flame_graph(page, show):
    show(crash_log(["in_weigh", "main"], ["refund", "main"], ["in_weigh", "main"]),
         module="/opt/till")
    page.expect(".tabs a", ["Log", "Call tree", "Flame graph"])
    page.click(".tabs a", "Flame graph")
    page.expect(".frames div", ["All calls", "main", "checkout", "refund", "weigh"])
    page.click(".tabs a", "Call tree")
    page.expect("[role=columnheader]", ["Function", "Source", "Self", "Total", "Share"])
    assert page.find(".title p").text.endswith(" · 3 backtraces")


def test_folded_stacks_have_a_tree_and_a_flame_graph(page, show):
    show(b"main;parse;read 4\nmain;draw 5\n")
    page.expect(".tabs a", ["Call tree", "Flame graph"])
    page.click(".tabs a", "Flame graph")
    page.expect(".frames div", ["All calls", "main", "draw", "parse", "read"])
    assert "9 samples" in page.find(".title p").text


def test_another_build_is_an_error_until_it_is_replaced(page, show):
    real = recorded("basic-single")
    with page.refused(422):
        show(real.log, module="program")
        page.find("[role=alert]", "A binary is another build")
    page.click("button", "Modules")
    page.choose("dialog", real.program)
    page.find(".panel", "single.c")


def test_a_build_that_the_trace_cannot_confirm_is_labelled(page, show):
    show(f"{till().addresses['main']:#x} (till)\n")
    page.find("header .chip", "unverified")
    page.click("button", "Modules")
    page.find("dialog .module .chip", "unverified")


def test_a_stored_binary_is_bound_only_by_choice(page, show, team):
    caller(team, "alice").upload(till().program)
    show(till().tree(OUTLINE, "/opt/till"), program=None)
    page.find(NAMES, f"?? {till().addresses['main']:#x}")
    page.click("[aria-label='Go on without them']")
    assert not page.texts(".missing")
    page.click("button", "Modules")
    page.click("dialog button", "Use stored")
    page.click("dialog .options button", "till")
    page.expect(NAMES, ALL_OPEN)


def test_binaries_with_what_they_have_and_lack_and_health(page, empty, tmp_path):
    program, debug = written(tmp_path / "till", till().program.read_bytes()), tmp_path / "till.dbg"
    split_debug_file(program, debug)
    page.visit(f"{empty.tcp.address}/#/binaries")
    page.find(".state", "No binaries yet")
    page.choose("header", program)
    page.find("td .warn", "Debug file till.dbg")
    assert "lacks Lines" in page.texts(".chip")
    page.drop(".page", debug)
    page.expect("td:nth-child(5)", ["Nothing", "Nothing"])
    assert page.texts(".chip").count("has Lines") == 2
    page.click("nav a", "Health")
    page.find(".chip", "Running")
    page.find(".pairs", "binaries2traces0")
    empty.stop()
    page.click("nav a", "Traces")
    page.find("[role=alert]", "The daemon does not answer")
    page.driver.get("about:blank")
    assert all("ERR_CONNECTION" in error for error in page.errors())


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


def test_open_leads_from_a_private_daemon_through_a_private_file(page, private_client, tmp_path):
    trace = written(tmp_path / "a b.trace", till().tree(OUTLINE, str(till().program)))
    given = tmp_path / "given"
    result = private_client.run("open", trace, env={
        "BROWSER": f"no-such-browser:echo '%s' >{shlex.quote(str(given))}"})
    wait_until(lambda: given.exists() and given.read_text(), "the browser")
    (file,) = private_client.cache.glob("tracesym/open-*.html")
    assert given.read_text() == f"{file}\n" and stat.S_IMODE(file.stat().st_mode) == 0o600
    assert urlsplit(result.stdout).hostname == "127.0.0.1" and "&token=" in result.stdout

    hurry = page.command("Page.addScriptToEvaluateOnNewDocument", source="const slow = setInterval;"
                         "window.setInterval = (run, delay) => slow(run, delay / 200)")
    page.visit(file.as_uri())
    page.command("Page.removeScriptToEvaluateOnNewDocument", **hurry)
    page.expect(NAMES, ALL_OPEN)
    assert page.texts("h1") == ["a b.trace"] and "token" not in page.driver.current_url
    page.until(lambda: page.script("return performance.getEntriesByName(location.origin + "
                                   "'/healthz').length > 1"), "requests that keep the daemon awake")
    page.driver.get("about:blank")


def test_open_on_a_service_prints_a_link_without_the_token(page, team, make_client):
    real = recorded("basic-threads")
    result = make_client(team.tcp.address + "/").run(
        "open", "-e", real.program, real.log,
        env={"BROWSER": "false", "TRACESYM_TOKEN": secret("alice")})
    assert result.stdout == (f"{team.tcp.address}/#/trace/{digest(real.log)}"
                             f"?module=program%3D{digest(real.program)}\n")
    page.visit(f"{result.stdout.strip()}&token={secret('alice')}")
    page.find(NAMES, "commit")
    page.press("2")
    page.click("label", "By thread")
    page.find(".rows .thread", "Thread")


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


def test_open_on_a_socket_needs_links(start_daemon, make_client, shared_client):
    arguments = "open", "--no-browser", "-e", till().program, "-"
    assert "--links" in shared_client.run(*arguments, input=till().tree("main"), status=1).stderr
    link = make_client(start_daemon("--links").address).run(*arguments, input=till().tree("main"))
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/#/trace/\S+&token=\w+\n", link.stdout)


def test_open_names_a_stored_binary_and_a_target(team, make_client):
    real, identity = recorded("basic-single"), build_id(till().program)
    result = make_client(team.tcp.address).run(
        "open", "--no-browser", "--build-id", identity, "--target", real.program, real.log,
        env={"TRACESYM_TOKEN": secret("bob")})
    assert result.stdout.endswith(f"?module=program%3D{identity}&target={digest(real.program)}\n")
    assert not result.stderr


def test_a_dropped_profile_has_a_flame_graph_top_cuts_and_downloads(page, empty, bakery):
    page.visit(empty.tcp.address)
    page.drop(".home", bakery.data)
    assert build_id(bakery.program) in page.find(".missing .module", "% self").text
    page.find(".frames > div", "?? (bakery)")
    page.drop(".missing", bakery.program)
    page.find(".frames > div", "grind")
    assert page.texts(".tabs a") == ["Flame graph", "Top", "Call tree", "Orderfile"]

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


def test_a_dropped_jit_map_names_its_code(page, empty, tmp_path, cleanup):
    data = tmp_path / "perf.data"
    symbols = Path(record(data, build_workload(tmp_path).program, "jit").strip())
    cleanup.callback(symbols.unlink)
    page.visit(empty.tcp.address)
    page.drop(".home", data)
    page.find(".frames > div", f"?? ({symbols.name})")
    page.drop(".missing", symbols)
    page.find(".frames > div", "int Second.run(int, long)")
