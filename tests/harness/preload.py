"""Libraries that stand in for the scheduler or the clock inside a daemon."""

from pathlib import Path

from harness.toolchain import compile_program


def preload(output: Path, source: str) -> dict[str, str]:
    """Build a library, and return the environment that loads it."""
    compile_program(output, source, "-D_GNU_SOURCE", "-shared", "-fPIC")
    return {"LD_PRELOAD": str(output), "ASAN_OPTIONS": "verify_asan_link_order=0"}
