"""Real debug binaries and sources, unpacked from Debian's packages. Nothing is installed."""

import itertools
import os
import random
import re
import sys
from functools import cached_property
from pathlib import Path

from harness.toolchain import function_ranges, run

# The package that holds each, and a pattern: the largest file that matches is the one.
SOURCES = {
    "python": ("python3.11-dbg", "python3.11d"),
    "vmlinux": ("linux-image-cloud-amd64-dbg", "vmlinux-*"),
    "libjvm": ("openjdk-17-dbg", "*.debug"),
    "ceph-osd": ("ceph-osd-dbg", "*.debug"),
}


def _folder() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("CORPUS_DIR") or cache / "tracesym-corpus").resolve()


def _unpack(name: str) -> Path:
    package, pattern = SOURCES.get(name, (name, "*.debug"))
    if name == "vmlinux":  # Its package only depends on that of the current kernel.
        package = re.findall(r"Depends: (\S+)", run("apt-cache", "depends", package))[0]
    return largest_file(package, pattern)


def _proxies() -> dict[str, str]:
    return {key: value for key, value in os.environ.items() if key.lower().endswith("_proxy")}


def _fetch(package: str, tree: Path) -> None:
    print(f"fetching {package}", file=sys.stderr)
    tree.mkdir(parents=True, exist_ok=True)
    run("apt-get", "download", "-qq", package, cwd=tree, env=_proxies())
    for archive in tree.glob("*.deb"):
        run("dpkg-deb", "-x", archive, tree)
        archive.unlink()


def largest_file(package: str, pattern: str) -> Path:
    """Of those in `package` that match. The package is fetched if need be."""
    tree = _folder() / "packages" / package
    if not any(tree.rglob(pattern)):
        _fetch(package, tree)
    files = [path for path in tree.rglob(pattern) if path.is_file() and not path.is_symlink()]
    assert files, f"{package} holds no {pattern}"
    return max(files, key=lambda path: path.stat().st_size)


def npm_package(release: str) -> Path:
    """NAME@VERSION, fetched if need be. None of its scripts is run."""
    folder = _folder() / "npm"
    path = folder / "node_modules" / release.partition("@")[0]
    if not path.exists():
        print(f"fetching {release}", file=sys.stderr)
        folder.mkdir(parents=True, exist_ok=True)
        run("npm", "install", "--ignore-scripts", "--prefix", folder, release, env=_proxies())
    return path


def source_tree(package: str) -> Path:
    """Fetched if need be. Few machines list source packages, so this has a list of its own."""
    folder = _folder() / "sources"
    if not any(folder.glob(f"{package}-*/")):
        print(f"fetching the source of {package}", file=sys.stderr)
        (folder / "lists/partial").mkdir(parents=True, exist_ok=True)
        archive = run("apt-get", "indextargets", "--format", "$(REPO_URI) $(RELEASE)",
                      "Label: Debian", "Component: main").splitlines()[0]
        (folder / "sources.list").write_text(f"deb-src {archive} main\n")
        apt = ["apt-get", "-qq", f"-oDir::Etc::sourcelist={folder}/sources.list",
               "-oDir::Etc::sourceparts=-", f"-oDir::State::lists={folder}/lists",
               f"-oDir::Cache={folder}"]
        run(*apt, "update", env=_proxies())
        run(*apt, "source", package, cwd=folder, env=_proxies())
    return next(folder.glob(f"{package}-*/"))


class Binary:
    """One of SOURCES, or the largest debug file of any -dbg package. Fetched if need be."""

    def __init__(self, name: str) -> None:
        self.name = name
        link = _folder() / "bin" / name
        if not link.exists():
            target = _unpack(name)
            link.parent.mkdir(exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(target)
        self.path = link.resolve()

    @cached_property
    def functions(self) -> list[range]:
        return function_ranges(self.path)

    def sample(self, count: int) -> list[int]:
        """Addresses drawn evenly from the bytes of its functions, new at each call."""
        weights = list(itertools.accumulate(map(len, self.functions)))
        return [random.choice(function)
                for function in random.choices(self.functions, cum_weights=weights, k=count)]
