"""The views of one function, of a difference and of an orderfile's module."""

import shutil

import pytest
from selenium.webdriver import Keys

from harness.access import caller, secret
from harness.bakery import LOOP_LINE, PERIOD
from harness.browser import trace_link
from harness.client import Client
from harness.page import NAMES, written
from harness.recording import instrumented
from harness.toolchain import run
from harness.views import OUTLINE, till, timed_log

BEFORE = b"main;parse 50\nmain;draw 40\nmain;wait 30\nmain;gone 30\n"
AFTER = b"main;parse 150\nmain;draw 20\nmain;wait 30\nmain;fresh 100\n"


def expect_rows(page, title, rows):
    page.expect(f"[aria-label='{title}'] td", [cell for row in rows for cell in row])


def expect_frames(page, **wanted):
    """Each frame's class and figures, by its name."""
    def frames():
        found = page.script("return [...document.querySelectorAll('.frames div')]"
                            ".map((each) => [each.className, each.ariaLabel])")
        return {label.rpartition(", ")[0]: (style, label.rpartition(", ")[2])
                for style, label in found}
    page.until(lambda: wanted.items() <= frames().items(), f"frames {wanted}")


def test_one_function_counts_a_recursive_stack_once(page, show):
    show(b"main;walk;walk;walk;leaf 30\nmain;walk 10\nmain;sort;walk;walk 10\nmain 50\n",
         "function", program=None)
    page.find(".state", "No function is selected")
    page.click("a", "Choose a function")
    page.click(NAMES, "walk")
    page.press("f")
    page.expect(".tile", ["Total50 samples50.0% with all that it calls",
                          "Self20 samples20.0% in its own code"])
    callers = [("main", "40", "80.0%"), ("walkrecursion", "40", "80.0%"), ("sort", "10", "20.0%")]
    expect_rows(page, "Callers", callers)
    expect_rows(page, "Callees", [("walkrecursion", "40", "80.0%"), ("leaf", "30", "60.0%")])
    page.find("a", "sort").send_keys(Keys.ENTER)
    page.expect(".one-function h2", ["sort"])
    page.reload()
    expect_rows(page, "Callees", [("walk", "10", "100.0%")])
    page.back()
    expect_rows(page, "Callers", callers)


def test_code_without_names_has_a_view_and_claims_no_recursion(page, show):
    show(b"main;?? (libz.so);?? (libz.so) 3\nmain 1\n", "top", program=None)
    page.click(NAMES, "?? (libz.so)")
    page.press("f")
    expect_rows(page, "Callees", [("?? (libz.so)", "3", "100.0%")])


def test_the_top_lines_keep_name_and_line_in_a_narrow_window(page, show, team, bakery):
    caller(team, "alice").upload(bakery.program)
    show(bakery.data.read_bytes(), "top", program=None)
    page.click("#By-line")
    page.find(".top .place")
    page.resize(400, 900)
    page.until(lambda: page.is_in_sight(page.find(".top .place", f"burn.h:{LOOP_LINE}")), "line")
    assert page.texts(NAMES)[0] == "burn"


def test_a_function_has_its_hottest_lines_in_the_chosen_thread(page, show, team, bakery):
    caller(team, "alice").upload(bakery.program)
    show(bakery.data.read_bytes(), "top", program=None)
    page.click(NAMES, "burn")
    page.press(Keys.ENTER)
    page.find("[aria-label='Hottest lines'] tbody tr:first-child", f"burn.h:{LOOP_LINE}")
    assert {*page.texts("[aria-label=Callers] code")} == {
        "grind", "stir", "carry", "sweep", "warm_up"}
    page.find("#Thread").send_keys("carrier")
    page.expect("[aria-label=Callers] code", ["carry"])
    page.click("#Inline-frames")
    page.find(".state", "on none of these stacks")


def test_a_profile_is_weighed_by_the_chosen_value(page, show, bakery):
    show(bakery.data.read_bytes(), "top", program=None)
    page.find(".title p", f"{len(bakery.samples)} samples")
    page.find("#Value").send_keys("cpu")
    page.until(lambda: " ms" in page.texts(".title p")[0], "time")
    page.click("#tab-flame")
    page.find(".flame")
    milliseconds = float(page.find(".figures", " ms").text.split()[0])
    assert milliseconds == pytest.approx(len(bakery.samples) * PERIOD / 1e6, abs=0.5)


def test_a_difference_by_weight_by_share_and_swapped(page, show, team, gateway):
    caller(team, "alice").post("/v1/traces", BEFORE, name="monday").ok()
    show(AFTER, "diff", program=None)
    page.press("/", "monday")
    page.expect(".options .strong", ["monday"])
    with page.refused(500), gateway.failing("POST /v1/tree/flame"):
        page.click(".options button")
        page.find("[role=alert]", "The traces cannot be compared")
    page.click("button", "Try again")
    expect_frames(page, parse=("grew", "50 samples → 150 samples (+200.0%)"),
                  draw=("shrank", "40 samples → 20 samples (−50.0%)"),
                  wait=("same", "30 samples in both"),
                  fresh=("grew", "0 samples → 100 samples (new)"))
    page.find(".against", "Against monday: 150 samples → 300 samples (+100.0%)")
    page.click("#Shares")
    expect_frames(page, wait=("shrank", "20.0% → 10.0% (−50.0%)"), main=("same", "100.0% in both"))
    page.click("button", "Swap")
    expect_frames(page, gone=("grew", "0.0% → 20.0% (new)"))
    page.click(".frames div", "gone")
    page.expect(".frames div", ["All calls", "main", "gone"])
    page.reload()
    page.expect(".frames div", ["All calls", "main", "gone"])


def test_a_baseline_is_uploaded_and_gets_no_names_by_guess(page, show, tmp_path):
    show(till().tree(OUTLINE), "diff")
    page.choose(".baselines", written(tmp_path / "old", till().tree("main\n  refund\n  refund")))
    page.find(".warnings", "The baseline has no names for till")
    page.click("button", "It is the same build")
    expect_frames(page, refund=("shrank", "2 calls → 1 call (−50.0%)"))


def test_a_change_within_the_sampling_noise_has_no_colour(page, show, team, bakery):
    api = caller(team, "alice")
    api.upload(bakery.program)
    # The same recording without its last sample.
    text = run("perf", "script", "-i", bakery.data, env={"HOME": str(bakery.data.parent)})
    shorter = text.strip().rpartition("\n\n")[0] + "\n\n"
    baseline, trace = (api.post("/v1/traces", each.encode()).ok().json["trace_id"]
                       for each in (shorter, text))
    page.visit(trace_link(team.tcp.address, trace, "diff", baseline=baseline,
                          token=secret("alice")))
    page.find(".against", "within the noise")
    assert page.texts(".frames .same") and not page.texts(".frames :is(.grew, .shrank)")


def test_timed_calls_show_where_the_time_went_and_what_changed(page, show, team, tmp_path):
    (tmp_path / "db.cc").write_text("void query(); void serve(int *) { query(); }\n"
                                    "void query() {} int main() {}")
    run("clang++-19", "-fxray-instrument", "-fxray-instruction-threshold=1", "db.cc", "-o", "db",
        cwd=tmp_path)
    caller(team, "alice").post("/v1/traces", timed_log([1000] * 200), name="fast").ok()
    show(timed_log([5000] * 199 + [9_000_000]), "latencies", tmp_path / "db", "program")
    page.expect("details[open] .parts td", ["query()", "9.00 ms", "5.00 µs",
                                            "serve(int*)", "20 ns", "20 ns"])
    show(timed_log([50_000] * 200), "diff", tmp_path / "db", "program")
    page.click(".options button", "fast")
    page.click("button", "It is the same build")
    page.expect(".changes .function", ["slowerquery()", "slowerserve(int*)"])
    page.find(".changes", "median 1.00 µs → 50.0 µs")
    page.click(".changes a")
    page.expect(".panel h2", ["query()"])


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A trace of a program whose library is instrumented too, and is called first."""
    folder = tmp_path_factory.mktemp("server")
    library = instrumented(folder / "libdb.so", "void db_get(void) {}\n"
                           "__attribute__((constructor)) void db_open(void) {}", "-shared", "-fPIC")
    instrumented(folder / "srv", "void db_get(void); void serve(void) { db_get(); }\n"
                 "int main(void) { serve(); }", library)
    shutil.copy(folder / "srv", folder / "srv-release")
    run("objcopy", "--strip-debug", "-R", ".note.gnu.build-id", folder / "srv-release")
    with Client("private") as client:
        client.run("record", "--kind", "cygprofile", "-o", folder / "log", "--", folder / "srv")
    return folder


@pytest.mark.parametrize("flags, line, order", [
    ("-e srv", "srv, the build that was traced", "main serve"),
    ("-e libdb.so", "libdb.so, the build that was traced", "db_open db_get"),
    ("--target srv-release", "release build srv-release, from the calls in srv.", "main serve"),
    ("-e srv --target srv-release", "release build srv-release", "main serve"),
])
def test_the_orderfile_is_for_the_module_that_the_command_chooses(page, team, make_client, server,
                                                                  flags, line, order):
    def command(*words):
        return make_client(team.tcp.address).run(*words, *flags.split(), "log", cwd=server,
                                                 env={"TRACESYM_TOKEN": secret("alice")}).stdout

    page.visit(f"{command('open', '--no-browser').strip()}&token={secret('alice')}")
    page.click("#tab-pages")
    page.find(".ordered", line)
    page.click("[data-format='orderfile symbols']")
    assert page.downloaded("log.order").decode().split() == order.split()
    assert command("orderfile").split() == order.split()


def test_where_the_command_refuses_to_guess_the_page_asks(page, team, make_client, server):
    client, token = make_client(team.tcp.address), {"TRACESYM_TOKEN": secret("alice")}
    assert "several" in client.run("orderfile", server / "log", env=token, status=1).stderr
    link = client.run("open", "--no-browser", server / "log", env=token).stdout.strip()
    page.visit(f"{link}{'&' if '?' in link else '?'}token={secret('alice')}")
    page.click("button", "Download")
    page.click("[data-format='orderfile symbols']")
    page.click("dialog .options .strong", "libdb.so")
    assert page.downloaded("log.order").split() == [b"db_open", b"db_get"]
    page.reload()
    with page.refused(422):
        page.click("#tab-pages")
        page.find(".state", "Which module")
    page.click(".state .options .strong", "srv")
    page.find(".ordered", "for srv,")
