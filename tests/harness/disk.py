"""A daemon on a disk that is quickly filled."""

import os
import subprocess
from pathlib import Path

import pytest

from harness.daemon import Daemon

MIB = 1 << 20


class SmallDisk(Daemon):
    """Its state folder is a tmpfs, in a mount namespace that outlives its restarts."""

    def __init__(self, size: int, *flags: str | Path) -> None:
        super().__init__(*flags)
        self.state.mkdir()
        self._keeper = subprocess.Popen(
            ["unshare", "-rm", "sh", "-ec",
             f'mount -t tmpfs -o size={size} none "$0"; echo; read x', self.state],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._keeper.stdout and self._keeper.stdout.readline(), "this needs user namespaces"
        self.disk = Path(f"/proc/{self._keeper.pid}/root{self.state}")

    def command(self) -> list[str | Path]:
        return ["nsenter", "-t", str(self._keeper.pid), "-U", "-m", "--preserve-credentials",
                *super().command()]

    def free(self) -> int:
        disk = os.statvfs(self.disk)
        return disk.f_bavail * disk.f_frsize

    def fill(self) -> None:
        with pytest.raises(OSError, match="No space"), open(self.disk / "filler", "ab", 0) as file:
            while True:
                file.write(bytes(MIB))

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._keeper.communicate(b"\n")
