"""Without a build-id, another build gives no names, and the right one is never refused."""

import random
import re

import pytest

from harness.crashes import BASE, stderr_of
from harness.programs import BUILD
from harness.toolchain import compile_program, function_ranges, run, symbol_addresses
from harness.xray import basic_log, basic_record

ADDED = "volatile int extra; void added(void) { for (int i = 0; i < extra; i++) extra ^= i * 7; }\n"


def chain(count=40, added_at=None, last="state = 0;"):
    """Functions of many sizes, of which each calls the one before."""
    rng = random.Random(3)
    functions = [f"__attribute__((noinline)) void f{n}(void) {{ "
                 + "".join(f"state += {k + n}; " for k in range(rng.randint(1, 12)))
                 + (f"f{n - 1}();" if n else last) + " state++; }\n" for n in range(count)]
    if added_at is not None:
        functions.insert(added_at, ADDED)
    return ("volatile int state; void crash(void);\n" + "".join(functions)
            + f"int main(void) {{ f{count - 1}(); return state & 0; }}\n")


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    built = {}

    def get(source, *flags, name="app", compiler="gcc"):
        key = source, flags, name, compiler
        if key not in built:
            built[key] = compile_program(tmp_path_factory.mktemp("builds") / name, source, *flags,
                                         compiler=compiler)
        return built[key]
    return get


def entries(program, count=40):
    at = symbol_addresses(program)
    return [at[f"f{n}"] for n in reversed(range(count))]


def returns(program):
    """The address after each call of one of the chain's functions, the innermost first."""
    code = run("llvm-objdump-19", "-d", "--no-show-raw-insn", program)
    return [int(at, 16) for at in re.findall(r"\t(?:call|bl)\w*\s.*<f\d+>\n +(\w+):", code)]


def tree(addresses, module="app"):
    return "".join(f"{address:#x} ({module})\n" for address in addresses)


@pytest.fixture
def verify(shared_daemon):
    """The outcome for the module with the name of `binary`, or for the only one."""
    def post(trace, binary):
        trace = trace.encode() if isinstance(trace, str) else trace
        reply = shared_daemon.post("/v1/symbolize",
                                   parts=[("trace", ("t", trace)), ("binary", binary)])
        if reply.status != 200:
            assert "not the build" in reply.problem(422, "mismatch")["detail"]
            return "mismatch"
        (module,) = [each for each in reply.json["modules"] if each["bound_by"]]
        said = " ".join(reply.json["warnings"])
        assert ("unverified" in said) == (module["verification"] == "unverified")
        if module["verification"] == "mismatch":
            assert reply.json["text"] == trace.decode() and "not the build" in said
        return module["verification"]
    return post


@pytest.mark.parametrize("addresses", [entries, returns])
@pytest.mark.parametrize("level, added_at", [("-O0", 0), ("-O0", 30), ("-O2", 0), ("-O2", 30)])
def test_a_call_tree_tells_a_rebuild(verify, build, addresses, level, added_at):
    flags = level, "-fno-toplevel-reorder"
    trace = tree(addresses(build(chain(), *flags)))
    assert verify(trace, build(chain(), *flags)) == "verified"
    assert verify(trace, build(chain(added_at=added_at), *flags)) == "mismatch"


def test_every_way_in_refuses_it(build, shared_client, shared_daemon, tmp_path):
    trace, rebuilt = tmp_path / "trace", build(chain(added_at=0))
    trace.write_text(tree(entries(build(chain()))))
    results = [shared_client.run(command, "-e", rebuilt, trace, status=1)
               for command in ("symbolize", "orderfile", "check")]
    results.append(shared_client.run("symbolize", "-e", rebuilt, input=trace.read_text(), status=1))
    results.append(shared_client.run("--input", trace, cwd=rebuilt.parent, status=1,
                                     program=BUILD / "compat/ftrace.py"))
    assert all("not the build" in result.stderr and not result.stdout for result in results)
    job = {"traces": [shared_daemon.post("/v1/traces", trace).ok().json["trace_id"]],
           "modules": {"app": shared_daemon.upload(rebuilt)["digest"]}}
    for route in "symbolize", "tree", "orderfile":
        shared_daemon.post(f"/v1/{route}", json=job).problem(422, "mismatch")


def test_too_few_addresses_are_unverified(build, shared_client):
    program = build(chain())
    result = shared_client.run("symbolize", "--no-lines", "-e", program,
                               input=tree(entries(program, 2)))
    assert result.stdout == "f1\nf0\n" and "app: unverified" in result.stderr


def test_functions_of_one_size_cannot_verify_a_build(verify, build):
    program = build("".join(f"void f{n}(void) {{}}" for n in range(50)) + "int main(void) {}")
    assert verify(tree(entries(program)), program) == "unverified"


def test_functions_of_a_few_sizes_still_tell_a_rebuild(verify, build):
    source = "".join(f'void f{n}(void) {{ asm(".skip {n % 3 * 11}"); }}' for n in range(40))
    source += "int main(void) {}"
    rebuilt = build('void added(void) { asm(".skip 92"); }' + source)
    assert verify(tree(entries(build(source))), rebuilt) == "mismatch"


def test_five_addresses_tell_a_rebuild(verify, build):
    def program(*sizes):
        return build("".join(f'void f{n}(void) {{ asm(".skip {size}"); }}'
                             for n, size in enumerate(sizes)) + "int main(void) {}", "-O0")
    trace = tree(entries(program(83, 73, 93, 76, 83), 5))
    assert verify(trace, program(83, 73, 93, 76, 83)) == "verified"
    assert verify(trace, program(96, 73, 93, 76, 83)) == "mismatch"
    without_sizes = build('asm(".text; .skip 3; label: .skip 100"); int main(void) {}', "-O0")
    assert verify(trace, without_sizes) == "mismatch"


def test_an_entry_outside_the_code_is_a_mismatch(verify, build):
    program = build(chain())
    trace = tree([*entries(program, 3), 0x300])
    assert verify(trace, program) == "unverified"
    assert verify("# entries (app)\n" + trace, program) == "mismatch"


def test_one_short_function_tells_a_small_shift(verify, build):
    source = "".join(f'void f{n}(void) {{ asm(".skip {100 + n if n != 21 else 1}"); }}'
                     for n in range(40)) + "int main(void) {}"
    program = build(source)
    assert verify(tree(at + 4 for at in entries(program)), program) == "unverified"
    assert verify(tree(at + 50 for at in entries(program)), program) == "mismatch"


def test_among_starts_a_return_address_is_a_stray(verify, build):
    program = build(chain(), "-O0")
    # As if the last functions had moved, and their old starts now followed calls.
    trace = tree([*entries(program, 36), *returns(program)[-4:]])
    assert verify(trace, program) == "mismatch"


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_no_addresses_inside_functions_refute_their_own_build(verify, build, level):
    program, rng = build(chain(), level, "-fno-toplevel-reorder"), random.Random(5)
    functions = function_ranges(program)
    for _ in range(60):
        share_of_starts = rng.choice([0, 0, 0.5, 0.9])
        addresses = [function.start if rng.random() < share_of_starts else rng.choice(function)
                     for function in rng.choices(functions, k=rng.choice([1, 4, 8, 20, 60]))]
        assert verify(tree(addresses), program) != "mismatch", addresses


CRASH = r"""
    #define _GNU_SOURCE
    #include <execinfo.h>
    #include <signal.h>
    #include <stdlib.h>
    #include <ucontext.h>
    #include <unistd.h>
    static void show(int number, siginfo_t *info, void *context) {
        void *stack[64];
        int count = backtrace(stack, 64), skipped = getenv("SKIP") ? 2 : 0;
        if (getenv("REPLACE")) stack[1] = stack[2];
        if (getenv("HELPERS")) backtrace_symbols_fd((void *[]){ *stack, *stack }, 2, 2);
        if (getenv("TWICE")) backtrace_symbols_fd(stack + skipped, count - skipped, 2);
        backtrace_symbols_fd(stack + skipped, count - skipped, 2);
        _exit(0);
    }
    static void in_coroutine(void) { show(0, 0, 0); }
    void crash(void) {
        static char room[1 << 16];
        static ucontext_t context;
        char *volatile block = malloc(1);
        if (getenv("FREE")) { free(block); *block = 1; }
        sigaction(SIGSEGV, &(struct sigaction){ .sa_sigaction = show, .sa_flags = SA_SIGINFO }, 0);
        if (getenv("FAULT")) *(volatile int *)8 = 0;
        if (getenv("COROUTINE")) {
            getcontext(&context);
            context.uc_stack = (stack_t){ .ss_sp = room, .ss_size = sizeof(room) };
            makecontext(&context, in_coroutine, 0);
            setcontext(&context);
        }
        show(0, 0, 0);
    }
"""


def crasher(build, *flags, added_at=None):
    return build(CRASH + chain(4, added_at, "crash();"), *flags)


@pytest.mark.parametrize("added_at", [0, 3])
@pytest.mark.parametrize("flag, how", [("-fsanitize=address", "FREE"), ("-pie", "FAULT"),
                                       ("-no-pie", "CALL"), ("-rdynamic", "CALL")])
def test_a_real_crash_tells_a_rebuild(verify, build, flag, how, added_at):
    program = crasher(build, flag)
    log = re.sub(r" \(BuildId: \w+\)", "", stderr_of(program, ASAN_OPTIONS="symbolize=0",
                                                     **{how: "1"}))
    assert verify(log, program) == "verified"
    assert verify(log, crasher(build, flag, added_at=added_at)) == "mismatch"


@pytest.mark.parametrize("hows", ["FAULT", "FAULT SKIP", "FAULT REPLACE", "COROUTINE",
                                  "FAULT REPLACE HELPERS"])
def test_frames_that_follow_no_call_do_not_refute_their_own_build(shared_client, build, hows):
    log = stderr_of(crasher(build, "-pie"), **dict.fromkeys(hows.split(), "1"))
    for lines in log, re.sub(r".*libc\.so.*\n", "", log):
        reply = shared_client.run("symbolize", "--format", "json", input=lines).json
        assert {module["status"] for module in reply["modules"]} == {"ok"}


def test_a_backtrace_may_follow_another_at_once(shared_client, build):
    log = stderr_of(crasher(build, "-pie"), FAULT="1", SKIP="1", TWICE="1")
    assert shared_client.run("symbolize", input=log).stdout.count(" in crash ") == 2


@pytest.mark.parametrize("way, outcome", [
    ("jmp inner", "verified"), (".skip 200; jz inner", "verified"), ("call inner", "verified"),
    ("ret", "unverified")])
def test_a_call_must_lead_to_the_frame_before_it(verify, build, way, outcome):
    program = build(f'''void leaf(void) {{}}
        void inner(void) {{ asm("call leaf; r0:"); }}
        void between(void) {{ asm("{way}"); }}
        void outer(void) {{ asm("call between; r1:"); }}
        int main(void) {{ asm("call outer; r2:"); }}''')
    at = symbol_addresses(program)
    log = "".join(f"#{n} 0x1  (app+{at[f'r{n}'] - 1:#x})\n" for n in range(3))
    assert verify(log, program) == outcome


@pytest.mark.parametrize("count, outcome", [(1, "verified"), (6, "mismatch")])
def test_frames_outside_the_code(verify, build, count, outcome):
    program = build(chain())
    addresses = returns(program)[:6 - count] + [0x300 + n for n in range(count)]
    log = "".join(f"#{n} 0x1  (app+{at - 1:#x})\n" for n, at in enumerate(addresses))
    assert verify(log, program) == outcome


def test_a_stack_may_end_in_what_is_no_frame(verify, build):
    program = build(chain())
    addresses = [at - 1 for at in returns(program)[:4]] + [entries(program)[5] + 2]
    log = "".join(f"#{n} 0x1  (app+{at:#x})\n" for n, at in enumerate(addresses))
    assert verify(log + "#5 0x1  ([stack]+0x20)\n", program) == "unverified"
    assert verify(log + "#5 0x1  (/lib/libz.so+0x20)\n", program) == "mismatch"


def test_a_log_goes_on_without_the_names_of_another_build(shared_client, build):
    log, rebuilt = stderr_of(crasher(build, "-pie")), crasher(build, "-pie", added_at=0)
    flags = "-e", rebuilt, "--exclude-module", ".*libc"
    result = shared_client.run("symbolize", *flags, input=log)
    assert result.stdout == log and "(module_mismatch)" in result.stderr
    shared_client.run("symbolize", *flags, "--on-missing", "fail", input=log, status=1)


def test_a_pipe_remembers_a_mismatch_until_the_build_is_verified(shared_daemon, build):
    old, new = crasher(build, "-pie"), crasher(build, "-pie", added_at=0)
    binding, context, named = f"app={shared_daemon.upload(new)['digest']}", "", []
    lone = f"#0 0x1  (app+{symbol_addresses(new)['f2'] + 4:#x})\n"
    for text in lone, stderr_of(old), lone, lone, stderr_of(new), lone:
        piece = f"{context}\n" + text.replace(str(old), "app").replace(str(new), "app")
        reply = shared_daemon.post("/v1/symbolize/piece", piece, module=binding).ok()
        rewritten, _, context = reply.text.rpartition("\n")
        named.append(" in " in rewritten)
    assert named == [True, False, False, False, True, True]


def foreign(build, machine, added_at=None, *flags):
    return build(chain(added_at=added_at), f"--target={machine}-linux-gnu", "-O1", "-shared",
                 "-fPIC", "-nostdlib", "-fuse-ld=lld", "-Wl,-Bsymbolic", *flags, name="libapp.so",
                 compiler="clang-19")


@pytest.mark.parametrize("machine, step", [("x86_64", 1), ("i386", 1), ("aarch64", 4),
                                           ("aarch64", 1)])
def test_each_machines_calls_and_each_writers_step(verify, build, machine, step):
    right, rebuilt = foreign(build, machine), foreign(build, machine, 0)
    stack = list(enumerate(returns(right)[:8]))
    for log in ["".join(f"/libapp.so(+{at:#x})[{BASE + at:#x}]\n" for _, at in stack),
                "".join(f"#{n} {BASE + at - step:#x}  (/libapp.so+{at - step:#x})\n"
                        for n, at in stack),
                "".join(f"#{n:02} pc {at - step:016x}  /libapp.so\n" for n, at in stack)]:
        assert (verify(log, right), verify(log, rebuilt)) == ("verified", "mismatch")
    unadjusted = "".join(f"#{n} {BASE + at:#x}  (/libapp.so+{at:#x})\n" for n, at in stack)
    assert verify(unadjusted, right) == "unverified"


@pytest.mark.parametrize("call", [
    "*%rax", "*%r11", "*(%rax)", "*8(%rax)", "*(%rsp)", "*8(%rsp)", "*512(%rbx)", "*512(%rip)",
    "*512(%r12)", "*512(,%rax,8)", "*8(%rbx,%rcx,8)"])
def test_indirect_calls(verify, build, call):
    program = build('int main(void) { asm("'
                    + "".join(f".skip 9, 0x90; call {call}; r{n}: " for n in range(4)) + 'nop"); }')
    at = symbol_addresses(program)
    log = "".join(f"#{n} 0x1  (app+{at[f'r{n}'] - 1:#x})\n" for n in range(4))
    assert verify(log, program) == "verified"


def test_a_debug_file_has_no_code_to_compare(client, build, tmp_path):
    program = crasher(build, "-pie")
    run("objcopy", "--only-keep-debug", program, tmp_path / "app")
    result = client.run("symbolize", "-e", tmp_path / "app", input=stderr_of(program))
    assert " in f3 " in result.stdout and "app: unverified" in result.stderr


def tombstone(address, symbol, end=""):
    return f"    #00 pc {address:016x}  /data/libapp.so ({symbol}){end}\n"


@pytest.mark.parametrize("symbol, is_refused", [
    ("f7+8", False), ("f7+12", False), ("f7", False), ("f7.llvm.12+8", False), ("f8+8", True),
    ("f7+24", True), ("gone+8", True), ("f8", True)])
def test_a_tombstones_own_symbol(verify, build, symbol, is_refused):
    library = foreign(build, "aarch64")
    outcome = verify(tombstone(symbol_addresses(library)["f7"] + 8, symbol), library)
    assert (outcome == "mismatch") == is_refused


@pytest.mark.parametrize("symbol, is_refused", [
    ("shop::sell(int)", False), ("_ZN4shop4sellEi", False), ("shop::sell(int) const", False),
    ("shop::buy(int)", True), ("_ZN4shop3buyEi", True)])
def test_a_tombstone_may_spell_a_name_otherwise(verify, build, symbol, is_refused):
    library = build("namespace shop { int sell(int n) { return n; } }", "-shared",
                    name="libapp.so", compiler="g++")
    log = tombstone(symbol_addresses(library)["_ZN4shop4sellEi"] + 4, f"{symbol}+4")
    assert (verify(log, library) == "mismatch") == is_refused


@pytest.mark.parametrize("end", ["", " (BuildId: 0123456789abcdef)"])
def test_an_old_tombstone_gives_file_offsets(shared_client, build, end):
    library = foreign(build, "aarch64", None, "-Wl,-z,max-page-size=4096",
                      "-Wl,--build-id=0x0123456789abcdef")
    offset, address = re.findall(r"LOAD +(\w+) (\w+).* R E", run("readelf", "-lW", library))[0]
    pc = symbol_addresses(library)["f37"] + 8 - int(address, 16) + int(offset, 16)
    result = shared_client.run("symbolize", "-e", library, input=tombstone(pc, "f37+8", end))
    assert " in f37 " in result.stdout


@pytest.mark.parametrize("frame", ["/lib/libz.so.1(+{0:#x})[0x7f00000{0:05x}]", "{:#x} (libz.so)",
                                   "#0 0x1  (/lib/libz.so.1+{:#x})",
                                   "#00 pc {:016x}  /system/lib64/libz.so",
                                   "#00 pc {:016x}  /data/app/a-1/lib/arm64/libz.so",
                                   "#0 0x1  (/data/lib/libz.so.1+{:#x})", "#0 0x1  ([vdso]+{:#x})",
                                   "#0 0x1  (/opt/zlib.node+{:#x})"])
def test_a_program_is_no_library(verify, build, frame):
    program = build(chain())
    assert verify(frame.format(entries(program)[9] + 9) + "\n", program) == "mismatch"


def test_an_android_app_names_its_programs_as_libraries(verify, build):
    program = build('asm(".section .note.android.ident, \\"a\\"; .long 0, 0, 0; .text");' + chain())
    log = f"#00 pc {entries(program)[9] + 9:016x}  /data/app/a-1/lib/x86_64/libtool.so\n"
    assert verify(log, program) == "unverified"


def test_a_fixed_executable_is_not_loaded_elsewhere(verify, build):
    program = crasher(build, "-no-pie")
    at = symbol_addresses(program)["f2"] + 4
    assert verify(f"#0 {at:#x}  (app+{at:#x})\n", program) == "unverified"
    assert verify(f"#0 {BASE + at:#x}  (app+{at:#x})\n", program) == "mismatch"


def test_an_xray_log_tells_that_functions_were_renumbered(verify, build):
    def program(added):
        """Function N, from 1, calls 2N and 2N + 1."""
        bodies = [f"void f{n}(void) {{ {f'f{2 * n}(); f{2 * n + 1}();' * (n < 8)} }}"
                  for n in range(1, 16)]
        return build("".join(f"void f{n}(void);" for n in range(16)) + "".join(bodies[:1]) + added
                     + "".join(bodies[1:]) + "int main(void) {}", "-fxray-instrument",
                     "-fxray-instruction-threshold=1", compiler="clang-19")

    def calls(n):
        return [(0, n), *calls(2 * n), *calls(2 * n + 1), (1, n)] if n < 16 else []

    def log(root):
        return basic_log(basic_record(kind, n, time) for time, (kind, n) in enumerate(calls(root)))
    assert verify(log(1), program("")) == "verified"
    assert verify(log(1), program(ADDED)) == "mismatch"
    assert verify(log(7), program("")) == "unverified"
