"""Addresses as a running process has them: moved, mapped, and just after a call."""

import pytest

SOURCE = {"src/live.c": r"""
    #include <link.h>
    #include <stdio.h>
    #include <stdlib.h>
    __attribute__((noreturn)) NOINLINE void report(void)
    {
        printf("%p %#lx\n", __builtin_return_address(0), _r_debug.r_map->l_addr);
        FILE *maps = fopen("/proc/self/maps", "r");
        for (int c; (c = getc(maps)) != EOF;)
            putchar(c);
        exit(0);
    }
    static INLINE void give_up(void)
    {
        report(); //@ give_up_calls
    }
    int main(void)
    {
        give_up(); //@ main_calls
    }
"""}


@pytest.mark.parametrize("position", ["-pie", "-no-pie"])
@pytest.mark.parametrize("linker", ["bfd", "lld", "mold"])
def test_a_return_address_in_each_form(case, linker, position):
    """The call never returns, so its return address lies past the end of the caller. Under lld
    and mold, a file offset also differs from its address."""
    case.write(SOURCE)
    case.run(f"gcc -g -O2 -fPIE {position} -fuse-ld={linker} src/live.c -o program")
    head, *maps = case.run("./program").splitlines()
    address, bias = (int(word, 16) for word in head.split())
    assert address - bias == case.elf().symbols["main"].end
    span, _, offset = next(line for line in maps if " r-xp " in line).split()[:3]
    start = int(span.partition("-")[0], 16)

    for asked, flags in [
        (address - bias, []),
        (address, ["--load-bias", hex(bias)]),
        (address, ["--mapping", f"{start:#x}:0x{offset}"]),
        (address - start + int(offset, 16), ["--address-kind", "file_offset"]),
    ]:
        case.answers.clear()
        case.expect_at(asked, ("give_up", "give_up_calls"), ("main", "main_calls"))
        case.check("--adjust", "all", *flags)
