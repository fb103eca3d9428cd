"""A daemon that several callers share, each with a token."""

from pathlib import Path

from harness.daemon import Daemon
from harness.http import Http

ROLES = {"alice": "user", "bob": "user", "farm": "publish", "ops": "admin"}


def secret(name: str) -> str:
    return f"the-long-secret-of-{name}"


def write_tokens(path: Path, text: str | None = None) -> Path:
    if text is None:
        text = "".join(f"{name} {role} {secret(name)}\n" for name, role in ROLES.items())
    path.touch(mode=0o600)
    path.write_bytes(text.encode())
    return path


def token_flags(folder: Path) -> tuple[str | Path, ...]:
    return "--listen", "127.0.0.1:0", "--token-file", write_tokens(folder / "tokens")


def caller(daemon: Daemon, name: str) -> Http:
    return daemon.tcp.bearing(secret(name))
