"""A team on one daemon, or on two replicas: a token for each role, and a client for each token."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from harness.access import secret, write_tokens
from harness.client import Client, Result
from harness.daemon import Daemon
from harness.http import Http
from harness.replicas import Farm

ROLES = {"alice": "user", "bob": "user", "eve": "user", "ci": "upload", "farm": "publish"}


class Team:
    """Clients talk to the first daemon, and `http` to the last. Between replicas, each test so
    crosses from one to the other."""

    def __init__(self, cleanup: ExitStack, folder: Path, catalog: str, *flags: str) -> None:
        tokens = "".join(f"{name} {role} {secret(name)}\n" for name, role in ROLES.items())
        self.flags: list[str | Path] = ["--listen", "127.0.0.1:0", "--anonymous", "--token-file",
                                        write_tokens(folder / "tokens", tokens), *flags]
        self.daemons: list[Daemon]
        if catalog == "postgres":
            farm = Farm(cleanup)
            self.daemons = [farm.replica(*self.flags), farm.replica(*self.flags)]
        else:
            self.daemons = [cleanup.enter_context(Daemon(*self.flags))]
        self.daemon = self.daemons[0]
        self._clients = {name: cleanup.enter_context(Client("")) for name in ROLES}

    def http(self, name: str | None) -> Http:
        """None is an anonymous caller."""
        server = self.daemons[-1].tcp
        server = server.bearing(secret(name)) if name else server
        server.credentials["Cache-Control"] = "max-age=0"
        return server

    def run(self, name: str, *arguments: str | Path, status: int = 0) -> Result:
        return self._clients[name].run(*arguments, status=status, env={
            "TRACESYM_SERVER": self.daemon.tcp.address, "TRACESYM_TOKEN": secret(name)})

    def rows(self, name: str, listed: str = "binaries", /, **options: Any) -> Any:
        return self.http(name).get(f"/v1/{listed}", **options).ok().json[listed]

    def names(self, name: str, listed: str = "binaries", /, **options: Any) -> list[str]:
        return sorted(row["name"] for row in self.rows(name, listed, **options))
