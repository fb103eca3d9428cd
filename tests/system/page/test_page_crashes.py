"""Crash logs, cores and groups of crashes on the page."""

from harness.toolchain import build_id
from harness.views import crash_log, till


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


def test_a_long_log_opens_at_its_crash_and_names_its_missing_binaries(page, show, gateway):
    chatter = b"".join(b"request %d was served without any trouble\n" % n for n in range(30_000))
    show(b"#0 0x10  (/opt/early+0x10)\n" + chatter + b"==1==ERROR: AddressSanitizer: SEGV\n"
         + crash_log(["in_weigh", "main"]) + b"the end", module="/opt/till")
    page.expect(".log b", ["weigh", "checkout", "main"])
    page.find(".missing .module", "/opt/early")
    page.find(".toolbar", "2 stacks, 2 of 3 frames resolved · lines 29,003 to 30,006 of 30,006")
    page.until(lambda: page.is_in_sight(page.find(".log .current", "weigh")), "crash in sight")
    with page.refused(500), gateway.failing("POST /v1/symbolize/excerpt"):
        page.click("button", "Show earlier lines")
        page.find(".toast.alert", "on fire")
    page.click("[aria-label='Previous stack']")
    page.find(".log .current", "/opt/early")
    page.reload()
    page.click("button", "Show later lines")
    page.expect(".log .current", ["request 1999 was served without any trouble"])


def test_an_excerpt_has_the_lines_of_the_whole_text(shared_daemon):
    log = b"a\n\n" + b"x" * 300_000 + b"\n" + crash_log(["in_weigh", "main"]) + b"z\n"
    parts = [("trace", ("log", log)), ("binary", till().program)]
    whole = shared_daemon.post("/v1/symbolize", parts=parts, format="text").ok().text.splitlines()
    whole[2] = "x" * 16384 + "…"
    for first, limit in (1, 100), (2, 2), (5, 1), (7, 5), (9, 1):
        part = shared_daemon.post("/v1/symbolize/excerpt", parts=parts, first_line=first,
                                  limit=limit).ok().json
        assert part["lines"] == whole[first - 1:first - 1 + limit]
        assert (part["line_count"], part["crash_line"]) == (7, 4)
        assert [entry["text_line"] for entry in part["entries"]] == [
            line for line, end in ((4, 6), (6, 7)) if end > first and line < first + limit]
