"""Addresses that only the symbol table, or nothing at all, describes."""

import re

import pytest

from cases import chain
from harness.toolchain import symbol_addresses

ASSEMBLY = {"src/code.s": """
        .text
        .globl _start
        .type _start, @function
    _start:
        MARK(start)
        ret
        .size _start, . - _start

        .type sizeless, @function
    sizeless:
        MARK(sizeless)
        ret

    plain_label:
        MARK(label)
        ret

        .section .nameless, "ax", @progbits
        .balign 64
        MARK(nameless)
"""}


@pytest.mark.parametrize("compiler", ["gcc -gdwarf-4", "gcc -gdwarf-5", "clang -g"])
def test_assembly_with_lines(case, compiler):
    case.write(ASSEMBLY)
    case.run(f"{compiler} -nostdlib -static src/code.s -o program")
    case.expect(("_start", "start"))
    case.expect_at(case.address_of("sizeless"), ("sizeless", "sizeless"))
    case.expect_at(case.address_of("label"), ("plain_label", "label"))
    case.check()


def test_a_sizeless_symbol_ends_at_the_next_one_or_with_its_section(case):
    case.write(ASSEMBLY)
    case.run("gcc -nostdlib -static src/code.s -o program")
    case.expect_edges("_start")
    case.expect_at(case.address_of("sizeless"), ("sizeless", None))
    case.expect_at(case.address_of("label"), ("plain_label", None))
    case.expect_at(case.address_of("nameless"))
    case.check()


def test_a_function_goes_on_after_one_nested_in_it(case):
    case.write({"src/nested.s": """
            .globl _start
            .type _start, @function
            .type entry, @function
        _start:
            nop
        entry:
            MARK(entry)
            .size entry, . - entry
            MARK(after)
            .size _start, . - _start
    """})
    case.run("gcc -nostdlib -static src/nested.s -o program")
    case.expect(("entry", "entry"), lines=False)
    case.expect(("_start", "after"), lines=False)
    case.check()


def test_a_hidden_function_does_not_take_the_name_of_an_exported_one(case):
    case.write(chain.SOURCES)
    case.run("gcc -O2 -shared -fPIC src/two.c src/one.c -o program")
    case.expect_edges("first")
    case.expect_edges("second")
    case.expect_at(case.address_of("hidden"))
    case.run("strip program")
    case.check()


def test_padding_is_unknown(case):
    chain.build(case, "gcc -g -ffunction-sections -falign-functions=256")
    for function in ("hidden", "first"):
        end = case.elf().symbols[function].end
        assert end % 256
        case.expect_at(end)
        case.expect_at(end | 255)
    case.check()
    assert case.describe(end)["reason"] == "not_covered"


def test_addresses_past_the_end_do_not_wrap_around(case):
    chain.build(case, "gcc -g")
    end = max(section.address + section.size for section in case.elf().sections.values())
    for address in (end + 0x1000, 0x7FFF_FFFF_F000, 2**32 + case.address_of("first"), 2**64 - 1):
        case.expect_at(address)
        assert case.describe(address)["reason"] == "outside_code"
    case.check()


def test_code_at_the_top_of_the_address_space(case):
    chain.build(case, f"{chain.cross('x86-64')} -g -mcmodel=kernel -fno-pic"
                      " -Wl,--image-base=0xffffffff81000000")
    case.check()


def test_a_stripped_program_says_why_it_has_no_names(case):
    chain.link(case, chain.cross("x86-64"))
    address = case.address_of("first")
    case.expect_at(address)
    case.run("strip program")
    assert "symbols" in case.check()
    assert case.describe(address)["reason"] == "no_symbols"


def test_data_symbols(case):
    case.write({"src/data.c": """
        int table[8] = { 1 };
        const char greeting[] = "hello, world";
        static __attribute__((used)) char zeroed[100];
        __thread char per_thread[1 << 16];
        int main(void) { MARK(main); }
    """})
    case.run("gcc -g -fPIE -pie src/data.c -o program")
    symbols = case.elf().symbols
    for name in ("table", "greeting", "zeroed"):
        symbol = case.describe(symbols[name].start + 5)["symbol"]
        assert (symbol["name"], symbol["offset"]) == (name, "0x5")
    # A thread-local symbol's value is an offset, and covers no address.
    assert case.describe(case.address_of("main"))["symbol"]["name"] == "main"
    assert "symbol" not in case.describe(8)


def on(target):
    return f"clang {chain.TARGETS[target]} -fuse-ld=lld"


PLT_STYLES = {
    "bfd-lazy": "gcc -fuse-ld=bfd -fcf-protection=none -Wl,-z,lazy",
    "bfd-now": "gcc -fuse-ld=bfd -Wl,-z,now",
    "bfd-ibt": "gcc -fuse-ld=bfd -fcf-protection=full -Wl,-z,ibtplt",
    "bfd-i386": "gcc -m32 -fuse-ld=bfd",
    "gold": "gcc -fuse-ld=gold",
    "mold": "gcc -fuse-ld=mold",
    "lld": on("x86-64"),
    "lld-ibt": on("x86-64") + " -fcf-protection=full",
    "lld-retpoline": on("x86-64") + " -Wl,-z,retpolineplt",
    "lld-retpoline-now": on("x86-64") + " -Wl,-z,retpolineplt,-z,now",
    "i386-retpoline": on("i386") + " -Wl,-z,retpolineplt",
    "i386": on("i386"),
    "arm": on("arm"),
    "aarch64": on("aarch64"),
    "aarch64-bti": on("aarch64") + " -mbranch-protection=standard -Wl,-z,pac-plt",
    "riscv64": on("riscv64"),
}


@pytest.mark.parametrize("style", PLT_STYLES)
def test_plt_stubs(case, style):
    """A stub is where its caller's call goes. Taking an address moves a stub to .plt.got."""
    case.write({"src/calls.c": """
        int alpha(void), beta(void), taken(void);
        int call_alpha(void) { return alpha() + 1; }
        int call_taken(void) { return taken() + 2; }
        int call_beta(void) { return beta() + 3; }
        void *address(void) { return taken; }
    """})
    case.run(f"{PLT_STYLES[style]} -g -O2 -fPIC -shared -nostdlib src/calls.c -o program")
    for name in ("alpha", "beta", "taken"):
        code = case.run(f"llvm-objdump --disassemble-symbols=call_{name} program")
        stub = int(re.findall(r"\s(?:call[lq]|bl|jal)\s+0x(\w+)", code)[-1], 16)
        case.expect_at(stub, (f"{name}@plt", None))
        case.expect_at(stub + 4, (f"{name}@plt", None))
    case.check()


def test_the_plt_header_does_not_take_the_name_of_init(case):
    case.write({"src/hello.c": 'int puts(const char *); int main(void) { return puts("hello"); }'})
    case.run("gcc -g -O2 -fcf-protection=none -fuse-ld=bfd -Wl,-z,lazy src/hello.c -o program")
    plt = case.elf().sections[".plt"]
    case.expect_at(plt.address)
    case.expect_at(plt.address + 16, ("puts@plt", None))
    case.check()


ALIASES = {"src/names.c": """
    void stock(void) { MARK(stock); }
    void old_stock(void) __attribute__((weak, alias("stock")));
    void older_stock(void) __attribute__((weak, alias("stock")));
    static void hidden(void) { MARK(hidden); }
    void exported(void) __attribute__((alias("hidden")));
    void stop(void) __asm__("__GI_stop");
    void stop(void) { MARK(stop); }
    __asm__(".globl stop; .set stop, __GI_stop");
    static void (*pick(void))(void) { MARK(pick); return stock; }
    void copy(void) __attribute__((ifunc("pick")));
    void call(void) { stock(); }
    static void __lib_take(void) { MARK(take); }
    void take(void) __attribute__((alias("__lib_take")));
    static void __do_sys_sync(void) { MARK(__do_sys_sync); }
    void __ia32_sys_sync(void) __attribute__((alias("__do_sys_sync")));
"""}


@pytest.mark.parametrize("compiler", ["gcc -fuse-ld=lld", "gcc -fno-semantic-interposition",
                                      "clang"])
def test_a_function_is_not_named_by_its_alias_or_its_ifunc(case, compiler):
    case.write(ALIASES)
    case.run(f"{compiler} -g -shared -fPIC src/names.c -o program")
    for name in "stock", "hidden", "stop", "pick", "take", "__do_sys_sync":
        case.expect_at(case.address_of(name), (name, name))
    case.check()


@pytest.mark.parametrize("removal, line", [("--strip-debug", None), ("-N pick", "pick")])
def test_a_resolver_is_named_by_its_symbol_or_by_dwarf_alone(case, removal, line):
    case.write(ALIASES)
    case.run("gcc -g -shared -fPIC src/names.c -o program")
    case.expect_at(case.address_of("pick"), ("pick", line))
    case.run(f"objcopy {removal} program")
    case.check()


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("is_split", [False, True])
def test_a_function_that_is_copied_to_ram_with_the_data(case, compiler, is_split):
    case.write({"src/ram.c": """
        static INLINE void wait(void) { MARK(wait); }
        __attribute__((section(".ram"))) void erase(void) {
            wait(); //@ call
        }
        int erased = 3;
        void _start(void) { erase(); }
    """})
    case.run(f"{compiler} -g -O1 -c src/ram.c")
    case.run("objcopy --rename-section .ram=.data.ram,alloc,load,data,contents ram.o")
    case.run("ld ram.o -o program")
    at = symbol_addresses(case.program)
    assert " D erase\n" in case.run("nm program")
    case.expect_at(at["erase"] + 4, ("wait", "wait"), ("erase", "call"))
    case.expect_at(at["erased"])
    if is_split:
        case.move_debug_info()
    case.check()
    assert case.describe(at["erased"])["reason"] == "outside_code"


WITHOUT_SECTIONS = {"src/bare.c": """
    const char table[64] = "constant";
    int zeros[64];
    void first(void) { MARK(first); }
    static NOINLINE void hidden(void) { MARK(hidden); }
    void last(void) { MARK(last); }
    __asm__(".text; .globl label; label: .fill 32, 1, 0");
"""}


@pytest.mark.parametrize("compiler", [
    "gcc -Wl,--hash-style=gnu,-z,noseparate-code", "gcc -m32 -Wl,--hash-style=sysv",
    "clang --target=powerpc64-linux-gnu -mabi=elfv2 -fuse-ld=lld -Wl,--hash-style=gnu",
    "clang --target=mips-linux-gnu -fuse-ld=lld"])
def test_a_file_without_a_section_table_has_its_dynamic_symbols(case, compiler):
    case.write(WITHOUT_SECTIONS)
    case.run(f"{compiler} -shared -fPIC -nostdlib src/bare.c -o program")
    at = symbol_addresses(case.program)
    case.expect_edges("first")
    case.expect_edges("last")
    for name in "hidden", "label", "table":
        case.expect_at(at[name] + 4)
    case.run("llvm-objcopy --strip-sections program")
    case.check()
    assert case.lookup("--data", hex(at["zeros"] + 9)).stdout.startswith("zeros\n")


def test_a_file_without_a_section_table_is_joined_with_its_debug_file(case):
    case.write(WITHOUT_SECTIONS)
    case.run("gcc -g -shared -fPIC -Wl,--build-id src/bare.c -o program")
    case.expect(("hidden", "hidden"))
    case.run("objcopy --only-keep-debug program program.debug")
    case.run("llvm-objcopy --strip-sections program")
    case.client.run("upload", case.folder / "program.debug")
    case.lender = None  # Its daemon lacks the debug file.
    assert case.check() == ""


def test_a_hidden_symbol_does_not_take_the_file_that_is_listed_before_it(case):
    case.write({"src/main.c": "static NOINLINE void own(void) {} int main(void) {}",
                "src/help.s": ".globl help; .hidden help; .type help, @function; help: ret"})
    case.run("gcc -fuse-ld=lld src/main.c src/help.s -o program")
    at = symbol_addresses(case.program)
    assert case.lookup("-p", hex(at["own"]), hex(at["help"])).stdout == (
        "own at main.c:0:0\n\nhelp at ??:0:0\n\n")


def test_a_call_without_a_file_does_not_get_that_of_the_symbol_table(case):
    case.write({"src/host.c": """
        static INLINE void guest(void) { MARK(guest); }
        static NOINLINE void host(void) { guest(); }
        int main(void) {}
    """})
    case.run("gcc -g -O1 -dA -S src/host.c -o host.s")
    text = (case.folder / "host.s").read_text()
    assert "0x58\t# (DW_AT_call_file)" in text
    (case.folder / "host.s").write_text(text.replace("0x58\t# (DW_AT_call_file)", "0x3a"))
    case.run("gcc host.s -o program")
    guest, host = case.describe(case.address_of("guest"))["frames"]
    assert guest["file"].endswith("src/host.c")
    assert host["function"] == "host" and not host.get("file")
