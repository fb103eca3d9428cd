"""Long names and deep stacks stay readable, in any window."""

import pytest
from selenium.webdriver import Keys

from harness.client import Client
from harness.page import NAMES, SELECTED
from harness.recording import instrumented
from harness.toolchain import run
from harness.views import timed_log

SOURCE = """
#include <map>
#include <string>
#include <vector>
template <class Key, class Value> struct ledger {
  std::map<Key, Value> rows;
  void insert_row(const Key &key, const Value &value) { rows[key] = value; }
  void erase_row(const Key &key, const Value &) { rows.erase(key); }
  bool operator<(const ledger &other) const { return rows.size() < other.rows.size(); }
};
int main() {
  ledger<std::string, std::map<std::string, std::vector<std::string>>> books;
  books.insert_row("a", {});
  books.erase_row("a", {});
  return books < books;
}
"""
METHODS = ["insert_row", "erase_row", "operator<"]
WIDE, NARROW = (1440, 900), (420, 800)
# What can be read of each element, which is nothing if it is cut at its end.
READABLE = """return [...document.querySelectorAll(arguments[0])].map(
    (each) => each.scrollWidth > each.clientWidth ? '' : each.textContent)"""


@pytest.fixture(scope="session")
def ledger(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ledger")
    program = instrumented(folder / "ledger", SOURCE, "-O0", compiler="g++")
    with Client("private") as client:
        client.run("record", "-o", folder / "trace", "--", program)
    return (folder / "trace").read_bytes(), program


def expect_methods(page, selector, methods):
    page.until(lambda: all(any(method in text for text in page.script(READABLE, selector))
                           for method in methods),
               f"{methods} in {selector}")


@pytest.mark.parametrize("size", [WIDE, NARROW])
def test_templates_and_arguments_go_before_the_method(page, show, ledger, size):
    trace, program = ledger
    page.resize(*size)
    show(trace, "tree", program, str(program))
    page.click("button", "Collapse all")
    page.click(NAMES, "main")
    page.press(Keys.RIGHT)
    expect_methods(page, NAMES, METHODS)
    page.click(NAMES, "insert_row")
    expect_methods(page, ".details-bar code", METHODS[:1])
    (whole,) = (line.split(" W ")[1] for line in run("nm", "-C", program).splitlines()
                if "::insert_row(" in line)
    page.press("n")
    title = page.find(f"{SELECTED} code").get_attribute("title")
    for offered in title, page.texts(".whole-name")[0]:
        assert offered.replace(" ", "") == whole.replace(" ", "") and len(whole) > 1000
    page.press(Keys.ESCAPE)
    page.until(lambda: not page.texts("dialog"), "closed dialog")

    page.click("#tab-flame")
    expect_methods(page, ".frames div", METHODS[:1])
    page.click("#tab-function")
    expect_methods(page, ".one-function h2 code", METHODS[:1])
    expect_methods(page, "[aria-label=Callees] code", ["operator[]", "operator="])
    page.click("[aria-label=Callers] a", "main")
    expect_methods(page, "[aria-label=Callees] code", METHODS)


def test_a_match_in_what_was_cut_out_is_marked_and_a_wider_window_shows_more(page, show):
    name = f"void store::table<{'padding, ' * 8}needle>::put(int)"
    page.resize(*NARROW)
    show(f"main;{name} 1\n".encode(), "top", program=None)
    page.press("/", "needle")
    page.expect(f"{NAMES} mark", ["…"])
    page.resize(*WIDE)
    page.expect(NAMES, [name])
    page.expect(f"{NAMES} mark", ["needle"])


def test_the_forms_of_names_in_several_languages(page, show):
    show(b"a 1\n", program=None)
    cases = [
        ("std::vector<std::pair<int, long> >::at(unsigned long)", 44,
         "std::vector<pair<…> >::at(unsigned long)"),
        ("std::vector<std::pair<int, long> >::at(unsigned long)", 35,
         "std::vector<…>::at(unsigned long)"),
        ("std::vector<std::pair<int, long> >::at(unsigned long)", 25, "std::vector<…>::at(…)"),
        ("std::vector<std::pair<int, long> >::at(unsigned long)", 12, "…vector::at"),
        ("std::ostream& std::operator<< <char>(std::ostream&, int)", 12, "…operator<<"),
        ("bool a::operator><int>(int, int) const", 32, "bool a::operator><…>(…) const"),
        ("ptr<long long>::operator->() const", 27, "ptr<…>::operator->() const"),
        ("a::b<(1)<(2)>::c(d)", 14, "a::b<…>::c(d)"),
        ("(anonymous namespace)::run(int)::{lambda(int)#1}::operator()(int) const", 30,
         "…run::{lambda#1}::operator()"),
        ("<alloc::vec::Vec<T> as core::ops::Drop>::drop::h0123456789abcdef", 30,
         "…drop::h0123456789abcdef"),
        ("net/http.(*conn).serve", 16, "…(*conn).serve"),
        ("int java.util.HashMap.<init>(int, long)", 16, "…HashMap.<init>"),
        ("llvm::ModuleInlinerWrapperPass::run(llvm::Module&)", 17, "…WrapperPass::run"),
        ("llvm::a_rather_long_name(int)", 5, "a_rather_long_name"),
        ("long_function.isra.0", 5, "long_function.isra.0"),
        ("?? (libc.so.6)", 5, "?? (libc.so.6)"),
        ("f" + "<" * 100_000, 5, "f<…"),
    ]
    assert page.driver.execute_async_script(
        "const [cases, done] = arguments; import(`${location.origin}/web/names.js`).then("
        "({shortName}) => done(cases.map(([name, room]) => shortName(name, room))))",
        cases) == [short for _, _, short in cases]


@pytest.mark.parametrize("size", [WIDE, NARROW])
def test_a_callee_stands_right_of_its_caller_at_any_depth(page, show, size):
    page.resize(*size)
    chain = [f"level{depth}" for depth in range(1, 301)]
    show(f"{';'.join(chain)} 9\nlevel1;last 1\n".encode(), program=None)
    for wanted in "level40", "level300":
        page.find("[type=search]").send_keys(Keys.BACKSPACE * 8, wanted)
        page.expect(f"{SELECTED} code", [wanted])
        page.settle()
        rows = sorted(page.script(
            "return [...document.querySelectorAll('.rows code')].map((name) => ["
            "Number(name.closest('[aria-level]').ariaLevel), name.getBoundingClientRect().left,"
            "name.textContent])"))
        assert len(rows) > 12
        for (depth, left, _), (next_depth, next_left, _) in zip(rows, rows[1:]):
            assert next_left >= left + 3 if next_depth > depth else next_left == left
        assert sorted(page.script(READABLE, NAMES)) == sorted(name for _, _, name in rows)
        assert page.find(f"{SELECTED} .depth").get_attribute("data-depth") == wanted[5:]


def test_no_view_is_wider_than_a_narrow_window(page, show):
    page.resize(*NARROW)
    show(timed_log([1000, 5000]), program=None)
    for view in "latencies", "tree", "function", "flame", "diff":
        page.click(f"#tab-{view}")
        page.find(f"#tab-{view}[aria-current]")
        page.settle()
        assert not page.script(
            "return [...document.querySelectorAll('html, .view, .virtual, .sheet, .panel')]"
            ".filter((each) => each.scrollWidth > each.clientWidth).map((each) => each.className)")
