"""A tiny program, one function a line, in the forms in which it may be uploaded."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.http import Http
from harness.toolchain import build_id, compile_program, run, symbol_addresses

_SOURCE = """\
static int {name}(void) {{ return {value}; }}
int work(void) {{ return {name}(); }}
int main(void) {{ return work(); }}
int table[4] = {{ 1 }};
"""


@dataclass
class Tiny:
    """`local` is the address of a static function on line 1, which stripping leaves nameless."""

    full: Path
    local: int
    addresses: dict[str, int]

    @property
    def build_id(self) -> str:
        return build_id(self.full)

    def debug(self) -> Path:
        path = self.full.with_suffix(".debug")
        run("objcopy", "--only-keep-debug", self.full, path)
        return path

    def stripped(self, link: bool = False) -> Path:
        path = self.full.with_suffix(".linked" if link else ".stripped")
        flags = [f"--add-gnu-debuglink={self.debug()}"] if link else []
        run("objcopy", "--strip-all", *flags, self.full, path)
        return path


def build_tiny(output: Path, *flags: str, name: str = "helper", value: int = 1) -> Tiny:
    compile_program(output, _SOURCE.format(name=name, value=value), *flags)
    addresses = symbol_addresses(output)
    return Tiny(output, addresses[name], addresses)


def place(result: Any) -> Any:
    """The function and line of a lookup's result, or the reason why it has none."""
    if not result["frames"]:
        return result["reason"]
    return result["frames"][-1]["function"], result["frames"][-1].get("line")


def ask(server: Http, binary_id: str, address: int, **module: Any) -> Any:
    return place(server.lookup(binary_id, [address], **module)["results"][0])
