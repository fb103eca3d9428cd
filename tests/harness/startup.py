"""A generated C program of many functions, for which it is known what each start-up runs.

Its calls form a tree. Some are made only if a bit of the program's argument is set, so start-ups
share a core and differ in features, large and small. With -O2, GCC inlines some functions, clones
some, splits cold parts off and uses every prefix for their sections.
"""

import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Iterable, Iterator

from harness.ordering import Function, functions
from harness.toolchain import run

FEATURES = 60
UNITS = 4
HEAD = "#include <stdlib.h>\nextern volatile unsigned long sink;\n"


class Program:
    def __init__(self, folder: Path, count: int, seed: int) -> None:
        self.folder = folder
        self._random = random.Random(seed)
        # For each function, its callees and the bits that each call needs.
        self._calls: list[list[tuple[int, int]]] = [[] for _ in range(count)]
        for callee in range(1, count):
            caller = self._random.randrange(callee // 8, callee // 3 + 1)
            is_optional = callee > 8 and self._random.random() < 0.3
            self._calls[caller].append((callee, is_optional << self._random.randrange(FEATURES)))
        self._sources = self._write(count)

    def _work(self) -> str:
        steps = 1 + int(self._random.expovariate(1 / 8))
        return "".join(f"sink = sink * {self._random.randrange(1 << 20)} + x; "
                       for _ in range(steps))

    def _define(self, number: int) -> str:
        calls = "".join(f"if ((x & {bits}ul) == {bits}ul) f{callee}(x); "
                        for callee, bits in self._calls[number])
        helper, attribute = "", {3: "hot, ", 5: "cold, "}.get(number % 50, "")
        if number % 4 == 1:
            helper = (f"static {'__attribute__((noinline))' if number % 8 == 1 else ''} void "
                      f"helper{number}(unsigned long x, int k) {{ {self._work()} sink += k; }}\n")
            calls += f"helper{number}(x, 7); "
        if number % 10 == 2:
            calls += f"if (sink == 1 && x == 1) {{ {self._work()} abort(); }} "
        declarations = "".join(f"void f{callee}(unsigned long);\n"
                               for callee, _ in self._calls[number])
        return (f"{declarations}{helper}__attribute__(({attribute}noinline)) "
                f"void f{number}(unsigned long x) {{ {self._work()}{calls}}}\n")

    def _write(self, count: int) -> list[Path]:
        numbers = self._random.sample(range(count), count)
        texts = ["".join(map(self._define, numbers[unit::UNITS])) for unit in range(UNITS)]
        texts.append("volatile unsigned long sink;\nvoid f0(unsigned long);\n"
                     "int main(int n, char **words) { f0(strtoul(words[n - 1], 0, 10)); }\n")
        paths = [self.folder / f"unit{unit}.c" for unit in range(len(texts))]
        for path, text in zip(paths, texts):
            path.write_text(HEAD + text)
        return paths

    def compile(self, label: str, *flags: str) -> list[Path]:
        def one(source: Path) -> Path:
            output = source.with_suffix(f".{label}.o")
            run("gcc", "-c", *flags, source, "-o", output)
            return output
        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(one, self._sources))

    def new_argument(self) -> int:
        """Features for one start-up. Some are popular and others rare."""
        return sum(1 << bit for bit in range(FEATURES) if self._random.random() < bit / FEATURES)

    def _walk(self, number: int, argument: int) -> Iterator[str]:
        yield f"f{number}"
        for callee, bits in self._calls[number]:
            if argument & bits == bits:
                yield from self._walk(callee, argument)
        if number % 4 == 1:
            yield f"helper{number}"

    def calls(self, argument: int) -> list[str]:
        """The functions of the source that a start-up calls, in order."""
        return ["main", *self._walk(0, argument)]


def made_from(binary: Path, calls: Iterable[str]) -> list[Function]:
    """What became of these functions of the source, without the cold parts, which never run."""
    position = {name: number for number, name in enumerate(calls)}
    found = [each for each in functions(binary)
             if each.name.split(".")[0] in position and not each.name.endswith(".cold")]
    return sorted(found, key=lambda each: position[each.name.split(".")[0]])
