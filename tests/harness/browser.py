"""Headless Chromium, driven as a person would. Any error in its console fails the test."""

import os
import re
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Callable, Iterator, Mapping
from urllib.parse import urlencode

from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import ActionChains, Chrome, ChromeOptions
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.support.wait import WebDriverWait

from harness.ports import reserved_port
from harness.programs import TIMEOUT_SECONDS

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update",
         "--disable-dev-shm-usage", "--disable-smooth-scrolling", "--no-proxy-server"]

_FIND = """const [selector, text] = arguments;
return [...document.querySelectorAll(selector)].find((element) => element.textContent.includes(text)
    && (element.type === 'file' || element.checkVisibility()));"""

# WebDriver cannot drag from the desktop, so the files come through an input of the test's own.
_DROP = """const [target, input] = arguments;
const dataTransfer = new DataTransfer();
for (const file of input.files) dataTransfer.items.add(file);
input.remove();
target.dispatchEvent(new DragEvent('drop', { dataTransfer, bubbles: true, cancelable: true }));"""


def _program(name: str) -> str:
    path = shutil.which(name)
    assert path, f"{name} is missing; scripts/packages lists it"
    return path


def trace_link(server: str, trace_id: str, view: str = "",
               modules: Mapping[str, str] | None = None, **query: str) -> str:
    pairs = [("module", f"{name}={binary}") for name, binary in (modules or {}).items()]
    return f"{server}/#/trace/{trace_id}/{view}?{urlencode([*pairs, *query.items()])}"


class Browser:
    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="tracesym-browser-", dir="/tmp"))
        self.downloads = self.folder / "downloads"
        options: Any = ChromeOptions()
        options.binary_location = _program("chromium")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        for flag in *FLAGS, f"--user-data-dir={self.folder}/profile":
            options.add_argument(flag)
        if os.geteuid() == 0:
            options.add_argument("--no-sandbox")
        with reserved_port() as port:
            self.driver: Any = Chrome(service=Service(_program("chromedriver"), port=port),
                                      options=options)
        self.command("Browser.setDownloadBehavior", behavior="allow",
                     downloadPath=str(self.downloads))
        self.command("Emulation.setFocusEmulationEnabled", enabled=True)
        self.resize(1440, 900)

    def __enter__(self) -> "Browser":
        return self

    def __exit__(self, *exception: object) -> None:
        self.driver.quit()
        shutil.rmtree(self.folder, ignore_errors=True)

    def command(self, name: str, **parameters: object) -> Any:
        return self.driver.execute_cdp_cmd(name, parameters)

    def script(self, text: str, *arguments: object) -> Any:
        return self.driver.execute_script(text, *arguments)

    def resize(self, width: int, height: int, scale: float = 1) -> None:
        self.command("Emulation.setDeviceMetricsOverride", width=width, height=height,
                     deviceScaleFactor=scale, mobile=False)

    def prefer(self, scheme: str) -> None:
        self.command("Emulation.setEmulatedMedia",
                     features=[{"name": "prefers-color-scheme", "value": scheme}])

    def until(self, condition: Callable[[], Any], what: str) -> Any:
        waiting: Any = WebDriverWait(self.driver, TIMEOUT_SECONDS, 0.02,
                                     [StaleElementReferenceException])
        try:
            return waiting.until(lambda _: condition())
        except Exception as error:
            shown = self.script("return document.body.innerText")
            raise AssertionError(f"no {what}: {self.errors()}\n{shown[:3000]}") from error

    def settle(self) -> None:
        """Wait until nothing is loading."""
        self.until(lambda: self.script("return document.querySelector('main[aria-busy=false]')"
                                       " && !document.querySelector('[aria-busy=true]')"), "rest")

    def visit(self, url: str) -> None:
        self.driver.get(url)
        self.settle()

    def find(self, selector: str, text: str = "") -> Any:
        """Wait for a visible element that contains `text`."""
        return self.until(lambda: self.script(_FIND, selector, text), f"{selector} with {text!r}")

    def click(self, selector: str, text: str = "") -> None:
        self.until(lambda: self.find(selector, text).click() or True, f"click on {selector}")

    def texts(self, selector: str) -> list[str]:
        return list(self.script("return [...document.querySelectorAll(arguments[0])]"
                                ".map((element) => element.textContent)", selector))

    def expect(self, selector: str, texts: list[str]) -> None:
        self.until(lambda: self.texts(selector) == texts, f"{texts} in {selector}")

    def press(self, *keys: str) -> None:
        actions: Any = ActionChains
        actions(self.driver).send_keys(*keys).perform()

    def choose(self, selector: str, *files: Path) -> None:
        self.find(f"{selector} input[type=file]").send_keys("\n".join(map(str, files)))

    def drop(self, selector: str, *files: Path) -> None:
        carrier = self.script("return document.body.appendChild(Object.assign("
                              "document.createElement('input'), {type: 'file', multiple: true}))")
        carrier.send_keys("\n".join(map(str, files)))
        self.script(_DROP, self.find(selector), carrier)

    def downloaded(self, name: str) -> bytes:
        """Wait for a download, and take it away."""
        path = self.downloads / name
        self.until(lambda: path.exists() and not any(self.downloads.glob("*.crdownload")), name)
        content = path.read_bytes()
        path.unlink()
        return content

    def errors(self) -> list[str]:
        """Those since the last call. They include violations of the security policy."""
        return [entry["message"] for entry in self.driver.get_log("browser")
                if entry["level"] in ("SEVERE", "WARNING")]

    @contextmanager
    def refused(self, status: int) -> Iterator[None]:
        """The page is to be refused with `status` in here, which the browser logs as an error."""
        assert not (before := self.errors()), before
        yield
        errors = self.errors()
        assert errors and all(re.search(rf"status of {status}\b", text) for text in errors), errors
