"""One small program with two levels of inlining, which tests build in many ways."""

from cases.case import Case

SOURCES = {
    "src/chain.h": """
        extern volatile int sink;
        static INLINE void leaf(int n)
        {
            sink = n;
            MARK(leaf);
        }
        static INLINE void middle(int n)
        {
            sink = n + 1;
            leaf(n * 3); //@ middle_calls
            MARK(middle);
        }
    """,
    "src/one.c": """
        #include "chain.h"
        volatile int sink;
        static NOINLINE void hidden(void)
        {
            MARK(hidden);
        }
        NOINLINE void first(int n)
        {
            MARK(first);
            middle(n); //@ first_calls
            hidden();
        }
    """,
    "src/two.c": """
        #include "chain.h"
        void first(int);
        NOINLINE void second(int n)
        {
            if (n > 4)
                sink = 2;
            middle(n + 7); //@ second_calls
            MARK(second);
        }
        int main(void)
        {
            first(sink);
            second(sink);
            return 0;
        }
    """,
}

# Clang's flags for each target, with the reason that it is here.
TARGETS = {
    "x86-64": "--target=x86_64-linux-gnu",
    "i386": "--target=i386-linux-gnu",  # 32 bits; addends stand in the relocated bytes.
    "arm": "--target=armv7a-linux-gnueabi",  # Mapping symbols.
    "thumb": "--target=thumbv7m-none-eabi",  # Odd function symbols.
    "aarch64": "--target=aarch64-linux-gnu",
    "riscv32": "--target=riscv32-linux-gnu",  # Lengths are pairs of relocations.
    "riscv64": "--target=riscv64-linux-gnu",
    "powerpc": "--target=powerpc-linux-gnu",  # Big-endian.
    "powerpc64": "--target=powerpc64-linux-gnu -mabi=elfv2",
    "s390x": "--target=s390x-linux-gnu",
}


def cross(target: str) -> str:
    """The command that compiles and links for a target, without a C library."""
    return f"clang {TARGETS[target]} -ffreestanding -nostdlib -static -fuse-ld=lld -Wl,-e,main"


def expect_function(case: Case, outer: str, lines: bool = True) -> None:
    """`outer` is `first` or `second`."""
    call = (outer, outer + "_calls")
    case.expect((outer, outer), lines=lines)
    case.expect(("middle", "middle"), call, lines=lines)
    case.expect(("leaf", "leaf"), ("middle", "middle_calls"), call, lines=lines)


def expect(case: Case, lines: bool = True) -> None:
    case.expect(("hidden", "hidden"), lines=lines)
    expect_function(case, "first", lines)
    expect_function(case, "second", lines)


def link(case: Case, compiler: str) -> None:
    case.write(SOURCES)
    case.run(f"{compiler} -O2 src/one.c src/two.c -o program")


def build(case: Case, compiler: str, lines: bool = True) -> None:
    """Link it and expect all of its marks."""
    link(case, compiler)
    expect(case, lines)
