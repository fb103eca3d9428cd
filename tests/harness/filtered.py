"""A daemon that some system calls are withheld from."""

import shlex
from pathlib import Path
from typing import Iterable, Sequence

from harness.programs import BUILD, SOURCE
from harness.toolchain import run


def filtered_bindir(folder: Path, filters: Iterable[Sequence[str]]) -> Path:
    """A folder whose tracesymd runs under each filter, given as arguments of cases/filtered.c."""
    launcher = folder / "filtered"
    run("gcc", SOURCE / "tests/cases/filtered.c", "-lseccomp", "-o", launcher)
    command = [word for rules in filters for word in (str(launcher), *rules, "--")]
    wrapper = folder / "tracesymd"
    wrapper.write_text(f'#!/bin/sh\nexec {shlex.join([*command, str(BUILD / "tracesymd")])} "$@"\n')
    wrapper.chmod(0o755)
    return folder
