"""Crash logs, cores and groups of crashes on the page."""

import re
from pathlib import Path

from harness.access import caller, secret
from harness.dumps import crash
from harness.page import written
from harness.toolchain import build_id, compile_program, run
from harness.views import crash_log, till


def test_a_pasted_crash_log_takes_its_missing_binary_where_it_is_named(page, empty, shop):
    identity = build_id(till().program)
    page.visit(empty.tcp.address)
    page.paste(b"==1==ERROR: AddressSanitizer: SEGV in <b>\n" + crash_log(["in_weigh"]))
    page.click("button", "Symbolize")
    page.find(".missing", identity)
    assert page.find(".unresolved").get_attribute("data-reason") == "no binary"
    page.drop(".missing .module", shop.program)
    page.find(".uploads .alert", f"till has {identity}")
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


def test_dropped_crashes_fall_into_groups(page, office, shop, tmp_path):
    stacks = [["in_weigh", "main"]] * 3 + [["refund", "main"]]
    logs = [written(tmp_path / f"{number}.log", b"==%d==ERROR: AddressSanitizer: SEGV\n" % number
                    + crash_log(stack)) for number, stack in enumerate(stacks)]
    page.visit(f"{office.tcp.address}/#/?token={secret('alice')}")
    page.drop(".home", *logs)
    page.find(".lead", "4 crashes in 2 groups, from 4 files")
    page.find(".missing", build_id(till().program))
    page.drop(".missing", till().program, shop.program)
    page.expect(".uploads .alert .name", ["shop"])
    page.expect("summary code", ["weigh", "refund"])
    assert page.texts(".tally") == ["3", "1"]
    assert page.texts(".backtrace .called code") == ["weigh", "checkout", "main"]
    assert page.texts(".files a") == ["0.log", "1.log", "2.log"]
    page.click(".files a", "1.log")
    page.find(".log", "==1==")
    page.back()
    page.find(".tally")
    page.click(".brand")
    for name in "0.log", "3.log":
        page.click(f"[aria-label='Choose {name}']")
    page.click("button", "Group 2 by crash")
    page.expect(".tally", ["1", "1"])


def test_crashes_without_build_ids_take_a_binary_on_their_module(page, office):
    logs = [re.sub(rb" \(BuildId.*", b"", crash_log([name, "main"])) for name in ("refund", "main")]
    ids = [caller(office, "bob").post("/v1/traces", log).json["trace_id"] for log in logs]
    page.visit(f"{office.tcp.address}/#/crashes?trace={ids[0]}&trace={ids[1]}"
               f"&token={secret('bob')}")
    page.choose(".module", till().program)
    page.until(lambda: sorted(page.texts("summary code")) == ["main", "refund"], "names")
    page.click(".files a")
    page.find(".log b", "main")


WORKERS = """
    #include <pthread.h>
    static volatile int ready[3];
    static void *work(void *flag) { __asm__("movl $1, (%0); 1: jmp 1b" : : "r"(flag)); return 0; }
    static inline __attribute__((always_inline)) void poke(volatile int *at) { *at = 1; }
    int main(void) {
        pthread_t thread;
        for (int i = 0; i < 3; i++) {
            pthread_create(&thread, 0, work, (void *)&ready[i]);
            while (!ready[i]) {}
        }
        poke((int *)8);
    }
"""


def test_a_dropped_core_shows_its_threads(page, office, tmp_path):
    program = compile_program(tmp_path / "pool", WORKERS, "-pthread")
    page.visit(f"{office.tcp.address}/#/?token={secret('alice')}")
    page.drop(".home", crash(tmp_path / "run", program, stack=1 << 20))
    page.find(".missing .module", build_id(program))
    page.drop(".missing", program)
    page.find(".backtrace", "poke")
    page.find(".cause", "SIGSEGV (SEGV_MAPERR) at 0x8 in pool")
    page.find(".toolbar", "4 threads, 2 distinct stacks")
    assert page.texts("details:first-child .backtrace .called")[:2] == ["pokeinlined", "main"]
    assert page.texts("details:first-child .source")[:2] == ["pool.c:4", "pool.c:11"]
    page.press("/", "work")
    page.expect("summary b", ["3 threads"])
    page.reload()
    page.expect("summary code", ["work"])
    page.click("#tab-flame")
    page.find(".frames > div", "poke")


def test_a_thread_in_code_without_a_name_does_not_pass_for_its_caller(page, office, tmp_path):
    program = compile_program(tmp_path / "pool", WORKERS, "-pthread", "-s")
    libc = Path(run("gcc", "-print-file-name=libc.so.6").strip()).resolve()
    page.visit(f"{office.tcp.address}/#/?token={secret('alice')}")
    page.drop(".home", crash(tmp_path / "run", program, stack=1 << 20), program, libc)
    page.find("details:first-child summary .called", "?? called from__libc_start")
