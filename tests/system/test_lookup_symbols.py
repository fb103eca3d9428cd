"""Addresses that count from a symbol, as kernels and debuggers print them."""

import pytest

from harness.answers import parse_answers
from harness.toolchain import build_id

SOURCES = {
    "src/one.cc": """
        static INLINE void weigh() { MARK(weigh); }
        extern "C" {
        static NOINLINE void twin() { MARK(short_twin); }
        void add() {
            weigh(); //@ call
        }
        }
        void pay(int, char) { MARK(pay); }
        int main() {}
    """,
    "src/two.c": 'static NOINLINE void twin(void) { __asm__(".skip 99"); MARK(long_twin); }',
}


@pytest.fixture
def linked(case):
    case.write(SOURCES)
    case.run("g++ -g -c src/one.cc")
    case.run("gcc -g -Wl,--build-id one.o src/two.c -o program")
    return case


def offset_of(case, mark, symbol):
    return case.address_of(mark) - case.elf().symbols[symbol][0]


def test_each_spelling_gives_the_frames_of_the_address(linked):
    offset, (start, end) = offset_of(linked, "weigh", "add"), linked.elf().symbols["add"]
    spellings = [f"add+{offset:#x}", f"add+{offset}", f"add+0X{offset:X}", f"<add+{offset}>",
                 f"add + {offset:#x}", f"add+{offset:#x}/{end - start:#x}"]
    expected = linked.lookup("-a", hex(start + offset)).stdout
    assert "weigh" in expected and f"one.cc:{linked.lines['call'][1]}" in expected
    assert linked.lookup("-a", *spellings).stdout == expected * len(spellings)
    lines = "".join(f"\t{spelling}\r\n\r\n" for spelling in spellings)
    assert linked.client.run("lookup", "-ae", linked.program, input=lines).stdout == (
        expected * len(spellings))


def test_a_name_may_be_demangled_and_has_no_load_bias(linked):
    offset, address = offset_of(linked, "pay", "_Z3payic"), linked.address_of("pay")
    answers = parse_answers(linked.lookup("--load-bias", "5000", f"pay(int, char)+{offset}",
                                          hex(address + 0x5000), f"_Z3payic+{offset}").stdout)
    assert [(frame.function, frame.line) for (frame,) in answers] == [
        ("pay(int, char)", linked.lines["pay"][1])] * 3


def test_a_return_address_may_be_the_end_of_its_function(linked):
    start, end = linked.elf().symbols["add"]
    assert linked.lookup("--adjust", "all", f"add+{end - start}").stdout.startswith("add\n")


def test_a_name_that_does_not_pick_one_symbol_has_a_reason(linked):
    rows = [line.split() for line in linked.run("nm -S program").splitlines()]
    size = max(int(row[1], 16) for row in rows if row[-1] == "twin")
    reply = linked.lookup("--format", "json", "twin+1", "absent+1", "add+1/0x999", f"twin+1/{size}")
    *misses, chosen = reply.json["modules"][0]["results"]
    assert [miss["reason"] for miss in misses] == [
        "ambiguous_symbol", "unknown_symbol", "unknown_symbol"]
    assert chosen["frames"][0]["file"].endswith("two.c")
    assert "ambiguous_symbol" in linked.lookup("twin+1").stderr


def test_the_api_takes_them_in_json_with_escapes(linked, daemon):
    daemon.upload(linked.program)
    body = ('{"modules": [{"build_id": "%s", "addresses": ["0x1", "\\u003cadd+0>"]}]}'
            % build_id(linked.program))
    reply = daemon.post("/v1/lookup", body.encode())
    assert reply.json["modules"][0]["results"][1]["frames"][0]["function"] == "add"
