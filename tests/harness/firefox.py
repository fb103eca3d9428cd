"""Headless Firefox. Debian has no geckodriver, so Selenium's commands go straight to Marionette,
the WebDriver server inside the browser."""

import json
import socket
import subprocess
from contextlib import suppress
from typing import Any

from selenium.webdriver import FirefoxOptions, Remote

from harness.browser import Browser, program
from harness.daemon import wait_until
from harness.programs import TIMEOUT_SECONDS

# Selenium's name of a command, and Marionette's.
_COMMANDS = {
    "actions": "PerformActions", "clearElement": "ElementClear", "clickElement": "ElementClick",
    "close": "CloseWindow", "findChildElement": "FindElement", "findElement": "FindElement",
    "get": "Navigate", "getCurrentUrl": "GetCurrentURL", "getElementProperty": "GetElementProperty",
    "getElementRect": "GetElementRect", "getElementText": "GetElementText", "getTitle": "GetTitle",
    "goBack": "Back", "goForward": "Forward", "isElementEnabled": "IsElementEnabled",
    "isElementSelected": "IsElementSelected", "newSession": "NewSession", "newWindow": "NewWindow",
    "refresh": "Refresh", "screenshot": "TakeScreenshot", "sendKeysToElement": "ElementSendKeys",
    "switchToWindow": "SwitchToWindow", "w3cExecuteScript": "ExecuteScript",
    "w3cExecuteScriptAsync": "ExecuteAsyncScript", "w3cGetActiveElement": "GetActiveElement",
    "w3cGetCurrentWindowHandle": "GetWindowHandle", "w3cGetWindowHandles": "GetWindowHandles",
}

_PREFERENCES = {
    "marionette.port": 0,
    "browser.download.folderList": 2,
    "browser.download.alwaysOpenPanel": False,
    "browser.newtabpage.enabled": False,
    "browser.startup.page": 0,
    "dom.ipc.processPrelaunch.enabled": False,
    "fission.autostart": False,
    "general.smoothScroll": False,
    # It then reaches nothing but loopback, to which no proxy applies.
    "network.proxy.type": 1,
    "network.proxy.socks": "file:///dev/null",
    "network.proxy.failover_direct": False,
    "network.proxy.allow_bypass": False,
    "network.dns.disabled": True,
}

# Errors of scripts and of the security policy, and the calls of console.error().
_ERRORS = """const ofPage = ({ sourceName }) => /^https?:\\/\\/127/.test(sourceName ?? '');
const errors = Services.console.getMessageArray()
  .filter((each) => each instanceof Ci.nsIScriptError && !each.flags && ofPage(each))
  .map((each) => each.toString());
Services.console.reset();
return errors;"""

_LOGGED = """const storage = Cc['@mozilla.org/consoleAPI-storage;1']
  .getService(Ci.nsIConsoleAPIStorage);
const events = storage.getEvents().filter(({ level, filename }) =>
  level === 'error' && /^https?:/.test(filename));
storage.clearEvents();
return events.map((event) => event.arguments.join(' '));"""


class _Marionette:
    """A packet is a length, a colon and JSON."""

    def __init__(self, port: int) -> None:
        with socket.create_connection(("127.0.0.1", port), TIMEOUT_SECONDS * 2) as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._stream = connection.makefile("rwb")
        self._receive()

    def _receive(self) -> Any:
        length = b""
        while (byte := self._stream.read(1)) != b":":
            assert byte, "Firefox has exited"
            length += byte
        return json.loads(self._stream.read(int(length)))

    def call(self, name: str, /, **parameters: object) -> dict[str, Any]:
        """The result or the error, as Selenium takes it."""
        packet = json.dumps([0, 0, name, parameters]).encode()
        self._stream.write(b"%d:%s" % (len(packet), packet))
        self._stream.flush()
        _, _, error, result = self._receive()
        if error:
            return {"status": 500, "value": json.dumps({"value": error})}
        return result if isinstance(result, dict) and "value" in result else {"value": result}

    def execute(self, command: str, parameters: dict[str, Any]) -> dict[str, Any]:
        if command == "newSession":
            parameters = {"acceptInsecureCerts": True}
        elif command == "screenshot":
            parameters = {"full": False}
        elif command == "findChildElement":
            parameters["element"] = parameters.pop("id")
        parameters.pop("name" if command == "switchToWindow" else "sessionId", None)
        return self.call(f"WebDriver:{_COMMANDS[command]}", **parameters)

    def close(self) -> None:
        self._stream.close()


class Firefox(Browser):
    logs_refusals = False
    partial_suffix = ".part"

    def _start(self) -> Any:
        profile = self.folder / "profile"
        profile.mkdir()
        preferences = _PREFERENCES | {"browser.download.dir": str(self.downloads)}
        (profile / "user.js").write_text("".join(f'user_pref("{name}", {json.dumps(value)});\n'
                                                 for name, value in preferences.items()))
        self._process = subprocess.Popen(
            [program("firefox-esr"), "--headless", "--marionette", "--remote-allow-system-access",
             "--no-remote", "--profile", profile], env={"HOME": str(self.folder)},
            stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        port = profile / "MarionetteActivePort"
        try:
            wait_until(lambda: port.exists() and port.read_text(), "Firefox to listen")
            self._marionette = _Marionette(int(port.read_text()))
            remote: Any = Remote
            options: Any = FirefoxOptions
            driver = remote(self._marionette, options=options())
        except BaseException:
            self._process.kill()
            raise
        # The files of a test are on this machine, and need no upload.
        driver._is_remote = False
        return driver

    def _stop(self) -> None:
        with suppress(OSError, AssertionError):
            self._marionette.call("Marionette:Quit", flags=["eForceQuit"])
        self._marionette.close()
        try:
            self._process.wait(TIMEOUT_SECONDS)
        finally:
            self._process.kill()

    def _privileged(self, text: str, *arguments: object) -> Any:
        """Run a script in the browser's own window."""
        self._marionette.call("Marionette:SetContext", value="chrome")
        try:
            return self.script(text, *arguments)
        finally:
            self._marionette.call("Marionette:SetContext", value="content")

    def _set_viewport(self, width: int, height: int) -> None:
        # A window has a least width, which the page's frame in it has not.
        self._marionette.call("WebDriver:SetWindowRect", width=max(width, 1440),
                              height=height + 200)
        self._privileged("const { style } = gBrowser.selectedBrowser;"
                         "style.minWidth = style.maxWidth = `${arguments[0]}px`;"
                         "style.minHeight = style.maxHeight = `${arguments[1]}px`", width, height)

    def prefer(self, scheme: str) -> None:
        self._privileged("Services.prefs.setIntPref('layout.css.prefers-color-scheme"
                         ".content-override', arguments[0])", ["dark", "light"].index(scheme))

    def errors(self) -> list[str]:
        logged = self._marionette.call("WebDriver:ExecuteScript", script=_LOGGED, sandbox="system")
        assert "status" not in logged, logged
        return [*self._privileged(_ERRORS), *logged["value"]]
