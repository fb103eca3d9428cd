"""Crash logs, cores and groups of crashes on the page."""

from harness.toolchain import build_id
from harness.views import till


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
