"""Binaries that look alike are never taken for one another."""

import os

import pytest

from cases import chain
from harness.toolchain import build_id


def build_named(case, name, style):
    case.write({"src/id.c": f"""
        static NOINLINE void {name}(void)
        {{
            MARK(body);
        }}
        int main(void) {{ return 0; }}
    """})
    case.run(f"gcc -g -O2 -Wl,--build-id={style} src/id.c -o program")
    case.answers.clear()
    case.expect((name, "body"))


def test_ids_that_begin_one_another(case):
    digits = os.urandom(64).hex()
    ids = [digits[:2 * size] for size in (4, 8, 16, 20, 32, 64)]
    for each in ids:
        build_named(case, f"only_in_{len(each)}", f"0x{each}")
        case.check()
        case.client.run("upload", case.program)
    for each in ids:
        answer = case.client.run("lookup", "--build-id", each, hex(case.address_of("body")))
        assert answer.stdout.startswith(f"only_in_{len(each)}\n")


@pytest.mark.parametrize("style", ["none", "0x" + "5a3e" * 10], ids=["no-id", "same-id"])
def test_a_rebuild_never_gets_the_old_names(case, style):
    for name in ("before", "latter", "before"):
        build_named(case, name, style)
        case.check()


def test_a_rebuild_with_other_code_under_the_same_id(case):
    style = "0x" + "c0de" * 10
    build_named(case, "before", style)
    case.check()
    case.answers.clear()
    chain.build(case, f"gcc -g -Wl,--build-id={style}")
    case.check()


@pytest.mark.parametrize("order", [("stripped", "program"), ("program", "stripped"),
                                   ("stripped", "debug"), ("debug", "stripped")], ids="-".join)
def test_a_stripped_copy_never_hides_the_debug_information(case, order):
    chain.build(case, "gcc -g -Wl,--build-id")
    case.run("objcopy --strip-all program stripped")
    case.run("objcopy --only-keep-debug program debug")
    address = hex(case.address_of("hidden"))
    for name in order:
        case.client.run("upload", case.folder / name)
        answer = case.client.run("lookup", "--build-id", build_id(case.program), address)
    assert answer.stdout.startswith(f"hidden\n{case.folder}/src/one.c:{case.lines['hidden'][1]}:")
    case.check()
