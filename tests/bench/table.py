"""Scenarios, their targets, and the Markdown table of their results."""

import os
import platform
import re
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterable, Mapping, Sequence

from bench.subject import Subject


@dataclass
class Cell:
    """`value` is what a target judges; None if there is nothing to judge."""

    value: float | None
    text: str


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def size(count: float) -> str:
    return f"{count / 1e6:,.{0 if count >= 1e7 else 1}f} MB"


def times(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}×"


def speedup(ours: float, theirs: float) -> Cell:
    return Cell(theirs / ours, f"**{times(theirs / ours)}** ({duration(ours)}, {duration(theirs)})")


def share(ours: float, base: float, unit: Callable[[float], str]) -> Cell:
    return Cell(ours / base, f"**{times(ours / base)}** ({unit(ours)}, {unit(base)})")


@dataclass
class Target:
    """`least` and `most` bind each binary but those `exempt`; `mean` binds the geometric mean."""

    text: str
    least: float = float("-inf")
    most: float = float("inf")
    mean: float | None = None
    exempt: Sequence[str] = ()

    def verdict(self, cells: Mapping[str, Cell]) -> str:
        values = [cell.value for name, cell in cells.items()
                  if cell.value is not None and name not in self.exempt]
        if not values:
            return ""
        met = all(self.least <= value <= self.most for value in values)
        if self.mean is None:
            return "yes" if met else "**no**"
        mean = statistics.geometric_mean(values)
        return f"{'yes' if met and mean >= self.mean else '**no**'}, mean {times(mean)}"


Measure = Callable[[Subject], Cell]


@dataclass
class Scenario:
    name: str
    work: str
    target: Target | None
    measure: Measure
    only: Sequence[str]


SCENARIOS: dict[str, Scenario] = {}


def scenario(work: str, target: Target | None = None,
             only: str | Sequence[str] = ()) -> Callable[[Measure], Measure]:
    """Make a function a row, named after it. It runs on every binary, or `only` on some."""
    def register(measure: Measure) -> Measure:
        name = measure.__name__.replace("_", "-")
        SCENARIOS[name] = Scenario(name, work, target, measure,
                                   [only] if isinstance(only, str) else only)
        return measure
    return register


def hardware() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return (f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
            f"{memory / 2**30:.0f} GiB, {platform.freedesktop_os_release()['PRETTY_NAME']}")


def _line(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cells) + " |"


def render(binaries: Sequence[str], results: Mapping[str, Mapping[str, Cell]]) -> str:
    """`results` holds a cell for each scenario's name and binary's name."""
    head = ["Scenario", "Work", "Target", *binaries, "Met"]
    lines = [_line(head), _line("---" for _ in head)]
    for name, cells in results.items():
        target = SCENARIOS[name].target
        lines.append(_line([f"`{name}`", SCENARIOS[name].work, target.text if target else "",
                            *(cells[each].text if each in cells else "" for each in binaries),
                            target.verdict(cells) if target else ""]))
    return "\n".join(lines)
