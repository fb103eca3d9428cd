"""Where the programs under test are, and the environment that they run in."""

import ctypes
import os
import re
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
TIMEOUT_SECONDS = 120

_LIBC = ctypes.CDLL(None)
_SANITIZER_REPORT = re.compile(r"^.*(?:\w+Sanitizer:|: runtime error: )", re.MULTILINE)


def _build_folder() -> Path:
    if "TRACESYM_BUILD" in os.environ:
        return Path(os.environ["TRACESYM_BUILD"]).resolve()
    return SOURCE if (SOURCE / "config.status").exists() else SOURCE / "build"


BUILD = _build_folder()


def clean_environment() -> dict[str, str]:
    """The caller's environment, less whatever could lead a program to a server of the caller's."""
    foreign = ("TRACESYM_", "DEBUGINFOD_", "XDG_", "LISTEN_", "NOTIFY_SOCKET", "MAKE", "MFLAGS",
               "AWS_", "PG")
    environment = {name: value for name, value in os.environ.items()
                   if not name.startswith(foreign) and not name.lower().endswith("_proxy")}
    return environment | {"LC_ALL": "C.UTF-8", "UBSAN_OPTIONS": "print_stacktrace=1"}


def allow_tracing() -> None:
    """As a `preexec_fn`. Under Yama, as on Ubuntu, only an ancestor could attach otherwise."""
    set_ptracer, anybody = 0x59616d61, ctypes.c_ulong(-1)
    _LIBC.prctl(set_ptracer, anybody, 0, 0, 0)


def assert_no_sanitizer_report(log: str) -> None:
    report = _SANITIZER_REPORT.search(log)
    assert not report, log[report.start():]
