"""A headless browser, driven as a person would. Any error in its console fails the test."""

import os
import re
import shutil
import tempfile
from abc import ABC, abstractmethod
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
SIZE = 1440, 900

_FIND = """const [selector, text] = arguments;
return [...document.querySelectorAll(selector)].find((element) => element.textContent.includes(text)
    && (element.type === 'file' || element.checkVisibility()));"""

# WebDriver cannot drag from the desktop, so the files come through an input of the test's own.
_DROP = """const [target, input] = arguments;
const dataTransfer = new DataTransfer();
for (const file of input.files) dataTransfer.items.add(file);
input.remove();
target.dispatchEvent(new DragEvent('drop', { dataTransfer, bubbles: true, cancelable: true }));"""


def program(name: str) -> str:
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    assert path, f"{name} is missing; scripts/packages lists it"
    return path


def trace_link(server: str, trace_id: str, view: str = "",
               modules: Mapping[str, str] | None = None, **query: str) -> str:
    pairs = [("module", f"{name}={binary}") for name, binary in (modules or {}).items()]
    return f"{server}/#/trace/{trace_id}/{view}?{urlencode([*pairs, *query.items()])}"


class Browser(ABC):
    logs_refusals: bool
    # Of a download that is not complete.
    partial_suffix: str

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="tracesym-browser-", dir="/tmp"))
        self.downloads = self.folder / "downloads"
        self.downloads.mkdir()
        self.driver = self._start()
        self._size = 0, 0
        self.resize(*SIZE)

    def __enter__(self) -> "Browser":
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    @abstractmethod
    def _start(self) -> Any:
        """Return Selenium's driver."""

    @abstractmethod
    def _stop(self) -> None: ...

    @abstractmethod
    def _set_viewport(self, width: int, height: int) -> None: ...

    @abstractmethod
    def prefer(self, scheme: str) -> None:
        """Make "light" or "dark" the system's theme."""

    @abstractmethod
    def errors(self) -> list[str]:
        """Those since the last call. They include violations of the security policy."""

    def script(self, text: str, *arguments: object) -> Any:
        return self.driver.execute_script(text, *arguments)

    def resize(self, width: int, height: int) -> None:
        if self._size != (width, height):
            self._size = width, height
            self._set_viewport(width, height)
            self.until(lambda: self.script("return innerWidth") == width, "new size")

    def reset(self) -> None:
        """Leave nothing for the next test."""
        self.script("if (location.host) { localStorage.clear(); sessionStorage.clear(); }")
        self.driver.get("about:blank")
        self.resize(*SIZE)
        self.errors()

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

    def reload(self) -> None:
        self.driver.refresh()
        self.settle()

    def back(self) -> None:
        before = self.driver.current_url
        self.script("history.back()")
        self.until(lambda: self.driver.current_url != before, "earlier address")

    @contextmanager
    def another_tab(self) -> Iterator[None]:
        first = self.driver.current_window_handle
        self.driver.switch_to.new_window("tab")
        try:
            yield
        finally:
            self.driver.close()
            self.driver.switch_to.window(first)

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

    def paste(self, text: bytes) -> None:
        self.script("arguments[0].value = arguments[1];"
                    "arguments[0].dispatchEvent(new Event('input'))",
                    self.find("textarea"), text.decode())

    def is_in_sight(self, element: Any) -> bool:
        return bool(self.script("const { x, y } = arguments[0].getBoundingClientRect();"
                                "return arguments[0].contains(document.elementFromPoint(x + 4, "
                                "y + 4))", element))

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
        self.until(lambda: path.exists() and path.stat().st_size
                   and not any(self.downloads.glob(f"*{self.partial_suffix}")), name)
        content = path.read_bytes()
        path.unlink()
        return content

    @contextmanager
    def refused(self, status: int) -> Iterator[None]:
        """The page is to be refused with `status` in here, which a browser may log as an error."""
        assert not (before := self.errors()), before
        yield
        errors = self.errors()
        assert bool(errors) == self.logs_refusals, errors
        assert all(re.search(rf"status of {status}\b", text) for text in errors), errors


class Chromium(Browser):
    logs_refusals = True
    partial_suffix = ".crdownload"

    def _start(self) -> Any:
        options: Any = ChromeOptions()
        options.binary_location = program("chromium")
        options.accept_insecure_certs = True
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        for flag in *FLAGS, f"--user-data-dir={self.folder}/profile":
            options.add_argument(flag)
        if os.geteuid() == 0:
            options.add_argument("--no-sandbox")
        with reserved_port() as port:
            self.driver = Chrome(service=Service(program("chromedriver"), port=port),
                                 options=options)
        self._command("Browser.setDownloadBehavior", behavior="allow",
                      downloadPath=str(self.downloads))
        self._command("Emulation.setFocusEmulationEnabled", enabled=True)
        return self.driver

    def _stop(self) -> None:
        self.driver.quit()

    def _command(self, name: str, **parameters: object) -> None:
        self.driver.execute_cdp_cmd(name, parameters)

    def _set_viewport(self, width: int, height: int) -> None:
        self._command("Emulation.setDeviceMetricsOverride", width=width, height=height,
                      deviceScaleFactor=1, mobile=False)

    def prefer(self, scheme: str) -> None:
        self._command("Emulation.setEmulatedMedia",
                      features=[{"name": "prefers-color-scheme", "value": scheme}])

    def errors(self) -> list[str]:
        return [entry["message"] for entry in self.driver.get_log("browser")
                if entry["level"] in ("SEVERE", "WARNING")]
