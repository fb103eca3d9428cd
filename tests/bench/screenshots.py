"""Pictures of every view of the page, light and dark, wide and narrow:

python3 -m bench.screenshots FOLDER"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Callable
from urllib.parse import urlencode

from cases.showcase import CRASH, write_sources
from harness.access import secret, token_flags
from harness.browser import SIZE, Browser, Chromium, trace_link
from harness.bugs import MEMORY_BUGS, build_releases, crash
from harness.client import Client
from harness.daemon import Daemon
from harness.dumps import Dumped
from harness.shop import split_debug_file
from harness.toolchain import run

VARIANTS = [(size, suffix, scheme) for size, suffix in ((SIZE, ""), ((400, 800), "-narrow"))
            for scheme in ("dark", "light")]


def make_traces(folder: Path) -> None:
    units = write_sources(folder)
    compiler = ["clang++-19", "-g", "-O1", "-pthread", "-Wl,--build-id",
                "-fno-optimize-sibling-calls", f"-ffile-prefix-map={folder}=/src/kv"]
    run(*compiler, "-fxray-instrument", "-fxray-instruction-threshold=1", *units, "-o", "kvd-xray",
        cwd=folder)
    for requests, log in ("2000", "earlier.xray"), ("3000", "load-test.xray"):
        run(folder / "kvd-xray", requests, cwd=folder, env={
            "XRAY_OPTIONS": "patch_premain=true xray_mode=xray-basic",
            "XRAY_BASIC_OPTIONS": "func_duration_threshold_us=0"})
        next(folder.glob("xray-log.*")).rename(folder / log)
    run(*compiler, "-finstrument-functions", *units, "-o", "kvd", cwd=folder)
    with Client("private") as client:
        client.run("record", "-o", "requests.trace", "--", "./kvd", "400", cwd=folder)
    trace = folder / "requests.trace"
    trace.write_text(trace.read_text().replace(str(folder), "/srv/kv"))
    (folder / "cursor.cc").write_text(CRASH)
    run(*compiler, "-fsanitize=address", "cursor.cc", "-o", "cursor_test", cwd=folder)
    report = subprocess.run([folder / "cursor_test"], env={"ASAN_OPTIONS": "symbolize=0"},
                            capture_output=True, text=True).stderr
    (folder / "asan.log").write_text(report.replace(str(folder), "/srv/kv"))
    run(*compiler, "cursor.cc", "-o", "kvctl", cwd=folder)
    split_debug_file(folder / "kvctl", folder / "kvctl.debug")


def photograph(browser: Browser, daemon: Daemon, folder: Path, output: Path) -> None:
    api, server = daemon.tcp.bearing(secret("ops")), daemon.tcp.address

    def link(trace: str, view: str = "", **modules: str) -> str:
        stored = api.post("/v1/traces", folder / trace, name=trace).ok().json
        return trace_link(server, stored["trace_id"], view, modules)

    def shoot(name: str, url: str, then: Callable[[], object] = lambda: None) -> None:
        browser.resize(*SIZE)
        browser.visit(url)
        browser.script("document.getElementById('tray').replaceChildren()")
        then()
        for size, suffix, scheme in VARIANTS:
            browser.resize(*size)
            browser.prefer(scheme)
            browser.find(f"[data-theme={scheme}]")
            browser.until(lambda: not browser.script("return document.getAnimations().length"),
                          "still picture")
            browser.driver.save_screenshot(str(output / f"{name}{suffix}-{scheme}.png"))

    def search() -> None:
        browser.press("/", "crc32")
        browser.find("mark")
        browser.settle()

    def compare() -> None:
        api.post("/v1/traces", folder / "earlier.xray", name="earlier.xray").ok()
        browser.reload()
        browser.click(".options button", "earlier.xray")
        browser.click("button", "It is the same build")
        browser.find(".changes")
        browser.settle()

    def select() -> None:
        browser.click(".rows code", "Executor::insert")
        browser.find(".panel h2", "insert")
        browser.settle()

    def share() -> None:
        browser.drop(".missing", folder / "kvctl")
        browser.find(".uploads .alert")
        browser.click("button", "Share")
        browser.find("dialog p.muted")

    shoot("sign-in", server)
    shoot("empty", f"{server}/#/?token={secret('ops')}")
    shoot("not-found", trace_link(server, "sha256-" + "0" * 64))
    shoot("missing", link("requests.trace"))
    xray = api.upload(folder / "kvd-xray")["digest"]
    for name in "kvd", "kvctl", "cursor_test":
        api.upload(folder / name)
    shoot("crash-log", link("asan.log"))
    shoot("share", link("asan.log"), share)
    api.upload(Path(run("clang-19", "-print-file-name=libc.so.6").strip()))
    shoot("tree", link("requests.trace", "tree"))
    shoot("tree-search", link("load-test.xray", "tree", program=xray), search)
    shoot("flame", link("load-test.xray", "flame", program=xray))
    shoot("latencies", link("load-test.xray", "latencies", program=xray), select)
    shoot("inverted", link("load-test.xray", "tree", program=xray) + "&inverted=true")
    shoot("function", link("load-test.xray", "function", program=xray)
          + "&name=store::Cursor::seek()")
    shoot("difference", link("load-test.xray", "diff", program=xray), compare)
    shoot("orderfile", link("requests.trace", "pages"))
    shoot("downloads", link("load-test.xray", program=xray),
          lambda: browser.click("button", "Download"))
    core = Dumped.build(folder / "relayd").core("fault")
    api.upload(folder / "relayd")
    shoot("threads", link(str(core.relative_to(folder))))
    crashes = []
    for program in build_releases(folder, "-fsanitize=address", compiler="clang-19"):
        version = program.parent.name
        api.post("/v1/binaries", program, name="app",
                 label=["product=app", f"version={version}"]).ok()
        for number, bug in enumerate([*MEMORY_BUGS, "freed", "freed", "null"]):
            log = crash(program, bug, cwd=program.parent)
            crashes.append(api.post("/v1/traces", log, name=f"{version}-{number}.log",
                                    label=f"version={version}").ok().json["trace_id"])
    shoot("groups", f"{server}/#/crashes?{urlencode({'trace': crashes}, doseq=True)}")
    shoot("builds", f"{server}/#/builds")
    shoot("home", f"{server}/#/")
    shoot("binaries", f"{server}/#/binaries", lambda: browser.find(".chip.absent"))
    shoot("health", f"{server}/#/health")


def main() -> None:
    output = Path(sys.argv[1])
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as name:
        make_traces(Path(name))
        with Daemon(*token_flags(Path(name))) as daemon, Chromium() as browser:
            photograph(browser, daemon, Path(name), output)


if __name__ == "__main__":
    main()
