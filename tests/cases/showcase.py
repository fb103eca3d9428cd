"""A small key-value server to show the page with: real code, run under real tracers."""

import random
from pathlib import Path

# A function's name, its steps of work, and its callees with the chance of each, or their count.
_FUNCTIONS: dict[str, tuple[int, dict[str, float]]] = {
    "net::Server::serve": (5, {"net::Connection::read_request": 1, "sql::Session::execute": 1,
                               "net::Connection::write_reply": 1, "stats::Registry::record": .5}),
    "net::Connection::read_request": (30, {"net::Socket::receive": 1, "net::Frame::decode": 1}),
    "net::Connection::write_reply": (20, {"net::Frame::encode": 1, "net::Socket::send": 1}),
    "net::Frame::decode": (40, {"util::Crc32::extend": 1, "util::Arena::allocate": 1}),
    "net::Frame::encode": (50, {"util::Crc32::extend": 1, "util::Lz4::compress": .2}),
    "sql::Session::execute": (20, {"sql::Parser::statement": .6, "sql::Planner::plan": .6,
                                   "sql::Executor::select": .75, "sql::Executor::insert": .3}),
    "sql::Parser::statement": (30, {"sql::Lexer::next": 3, "sql::Parser::expression": 1.5}),
    "sql::Parser::expression": (25, {"sql::Lexer::next": 2, "util::Arena::allocate": 1}),
    "sql::Planner::plan": (60, {"sql::Catalog::find_table": 1, "sql::Planner::cost": 2}),
    "sql::Planner::cost": (50, {"stats::Sketch::estimate": 1}),
    "sql::Executor::select": (30, {"store::Cursor::seek": 1.5, "store::Cursor::next": 2,
                                   "sql::Row::project": 2}),
    "sql::Executor::insert": (40, {"store::Tree::insert": 1, "store::Journal::append": 1}),
    "store::Cursor::seek": (20, {"store::Tree::descend": 1, "store::Bloom::may_contain": 1}),
    "store::Cursor::next": (25, {"store::Cache::fetch": .3, "store::Page::decode_row": 1}),
    "store::Tree::descend": (15, {"store::Cache::fetch": 2, "store::Page::search": 2}),
    "store::Tree::insert": (30, {"store::Tree::descend": 1, "store::Page::split": .05}),
    "store::Page::search": (25, {"store::Key::compare": 3}),
    "store::Page::split": (900, {"store::Cache::evict": .5, "util::Arena::allocate": 2}),
    "store::Cache::fetch": (15, {"store::File::read_block": .03, "store::Cache::evict": .01}),
    "store::Cache::evict": (300, {"store::File::write_block": .4}),
    "store::File::read_block": (700, {"util::Lz4::decompress": 1, "util::Crc32::extend": 4}),
    "store::File::write_block": (1200, {"util::Lz4::compress": 2}),
    "store::Journal::append": (60, {"util::Crc32::extend": 1, "store::Journal::sync": .02}),
    "store::Journal::sync": (9000, {}), "util::Lz4::compress": (400, {}),
    "util::Lz4::decompress": (500, {}), "net::Socket::receive": (220, {}),
    "net::Socket::send": (260, {}),
}
_LEAF_STEPS = 35
_UNUSED_FUNCTIONS = 900

_WORK = """\
static thread_local unsigned long state = 1;
#define HELPER static inline __attribute__((always_inline, no_instrument_function))
HELPER unsigned roll() { state = state * 6364136223846793005 + 1; return (state >> 33) % 1000; }
HELPER void work(int steps) { for (volatile int i = steps * (20 + roll() / 60); i; i = i - 1); }
"""
_MAIN = """\
#include <cstdlib>
#include <pthread.h>
#include "kv.h"
static int requests;
void *worker(void *) { for (int i = 0; i < requests; i++) net::Server().serve(); return 0; }
int main(int, char **argv) {
    pthread_t threads[3];
    requests = atoi(argv[1]);
    for (pthread_t &thread : threads) pthread_create(&thread, 0, worker, 0);
    for (pthread_t &thread : threads) pthread_join(thread, 0);
}
"""

CRASH = """\
#include <cstdlib>
struct Page { long rows[32]; };
struct Cache {
    Page *page = nullptr;
    [[gnu::noinline]] Page *fetch() { return page = static_cast<Page *>(calloc(1, sizeof *page)); }
    [[gnu::noinline]] void evict() { free(page); page = nullptr; }
};
struct Cursor {
    Page *page;
    long row(int number) const { return page->rows[number]; }
    [[gnu::noinline]] long next() const { return row(7) + 1; }
};
[[gnu::noinline]] long scan(Cache &cache) {
    Cursor cursor{cache.fetch()};
    cache.evict();
    return cursor.next() + 1;
}
int main() { Cache cache; return scan(cache) > 0; }
"""


def _definition(name: str) -> str:
    steps, callees = _FUNCTIONS.get(name, (_LEAF_STEPS, {}))
    calls = "".join(f"    for (int n = ({round(rate * 1000)} + roll()) / 1000; n--;)\n"
                    f"        {'().'.join(callee.rsplit('::', 1))}();\n"
                    for callee, rate in callees.items())
    return f"void {name}()\n{{\n    work({steps});\n{calls}}}\n\n"


def write_sources(folder: Path) -> list[str]:
    """Returns the names of the units. Functions that never run lie between those that do."""
    generator = random.Random(1)
    names = sorted({*_FUNCTIONS, *(name for _, calls in _FUNCTIONS.values() for name in calls)})
    classes: dict[tuple[str, str], list[str]] = {}
    for space, owner, method in (name.split("::") for name in names):
        classes.setdefault((space, owner), []).append(method)
    (folder / "kv.h").write_text(_WORK + "".join(
        f"namespace {space} {{ struct {owner} {{ void {'(), '.join(methods)}(); }}; }}\n"
        for (space, owner), methods in classes.items()))
    units = {"main.cc": _MAIN}
    for (space, owner), methods in classes.items():
        text = '#include "kv.h"\n'
        for method in methods:
            text += "".join(f'void {owner}_{method}_{number}() {{ __asm__(".skip '
                            f'{generator.randrange(3000)}, 0x90"); }}\n' for number in
                            range(generator.randrange(2 * _UNUSED_FUNCTIONS // len(names))))
            text += _definition(f"{space}::{owner}::{method}")
        units[f"{owner.lower()}.cc"] = text
    for name, text in units.items():
        (folder / name).write_text(text)
    return list(units)
