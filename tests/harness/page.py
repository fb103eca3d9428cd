"""What the tests of the page have in common."""

import hashlib
from pathlib import Path

from harness.views import MARKUP

NAMES = ".rows code"
SELECTED = "[aria-selected=true]"
COMPARISON = "operator<(price, price)"
# The rows of the tree of views.OUTLINE.
ALL_OPEN = ["main", "checkout", "weigh", COMPARISON, "refund", MARKUP]


def sha256(content: bytes) -> str:
    return f"sha256-{hashlib.sha256(content).hexdigest()}"


def written(path: Path, content: bytes) -> Path:
    path.write_bytes(content)
    return path
