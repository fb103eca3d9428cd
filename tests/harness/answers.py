"""Reads and compares answers in llvm-symbolizer's default style."""

import posixpath
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple, Sequence


class Frame(NamedTuple):
    function: str
    file: str
    line: int
    column: int = 0


UNKNOWN = Frame("??", "??", 0)


def _parse_frame(function: str, place: str) -> Frame:
    file, line, column = place.rsplit(":", 2)
    return Frame(function, posixpath.normpath(file), int(line), int(column))


def _parse_block(block: str) -> list[Frame]:
    lines = block.split("\n")
    return [_parse_frame(*pair) for pair in zip(lines[::2], lines[1::2], strict=True)]


def _blocks(text: str) -> list[str]:
    *blocks, rest = text.split("\n\n")
    assert not rest, f"the output ends in the middle of an answer: {rest[:200]}"
    return blocks


def parse_answers(text: str) -> list[list[Frame]]:
    """The frames of each address, innermost first."""
    return [_parse_block(block) for block in _blocks(text)]


def _kind_of_difference(reference: list[Frame], candidate: list[Frame]) -> str:
    if len(reference) != len(candidate):
        return "inline depth"
    return next(member for member in ("line", "column", "file", "function")
                if any(getattr(one, member) != getattr(other, member)
                       for one, other in zip(reference, candidate)))


@dataclass
class Agreement:
    total: int
    differences: Counter[str] = field(default_factory=Counter)
    examples: list[str] = field(default_factory=list)

    @property
    def percent(self) -> float:
        return 100 * (1 - self.differences.total() / self.total)


def compare(addresses: Sequence[int], reference: str, candidate: str) -> Agreement:
    """Count the differences by kind, with the first few of each as examples."""
    agreement = Agreement(len(addresses))
    for address, one, other in zip(addresses, _blocks(reference), _blocks(candidate), strict=True):
        if one != other and (expected := _parse_block(one)) != (got := _parse_block(other)):
            kind = _kind_of_difference(expected, got)
            agreement.differences[kind] += 1
            if agreement.differences[kind] <= 3:
                agreement.examples.append(
                    f"{address:#x} {kind}\n  reference {expected}\n  candidate {got}")
    return agreement
