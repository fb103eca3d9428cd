"""Crash logs of each writer in the table of shapes, and of the user's own."""

import json
import os
import random
import re
import subprocess
from xml.etree import ElementTree
from xml.sax.saxutils import quoteattr

import pytest

from harness.crashes import stderr_of
from harness.programs import allow_tracing
from harness.shapes import CALLERS, LIBC, SIGNAL_RETURN, STACK, WRITERS, Shop, each
from harness.toolchain import build_id, compile_program, run


@pytest.fixture(scope="module")
def shops(tmp_path_factory, shared_daemon):
    """Position-independent, fixed, and each after a change."""
    built = {(kind, filler): Shop.build(tmp_path_factory.mktemp("shop") / "shop", kind, "-rdynamic",
                                        filler=filler)
             for kind in ("-pie", "-no-pie") for filler in (3000, 3750)}
    for shop in built.values():
        shared_daemon.upload(shop.path)
    return built


@pytest.fixture
def pie(shops):
    return shops["-pie", 3000]


@pytest.fixture
def fixed(shops):
    return shops["-no-pie", 3000]


def text_of(lines, form="%s\n"):
    return "".join(form % line for line in lines)


def named_in(text):
    return [(function, int(line)) for function, line in
            re.findall(r"(\w+)(?: | at | \(| \(\) at )/[^ \"]*/shop\.c:(\d+)", text)]


def stack_of(reply):
    return [(frame["function"], frame["line"]) for entry in reply["stacks"][-1]["entries"]
            for frame in entry["frames"]]


@pytest.fixture
def symbolize(shared_daemon):
    def post(log, shop, route="/v1/symbolize", **options):
        modules = [f"{name}={shop.build_id}" for name in ("shop", "(program)", "vmlinux")]
        return shared_daemon.post(route, log.encode(), module=modules, **options).ok()
    return post


def cases():
    return [(name, kind) for name, writer in WRITERS.items() for kind in ("-pie", "-no-pie")
            if kind == "-no-pie" or not writer.is_fixed]


@pytest.mark.parametrize("name, kind", cases())
def test_each_writers_stack(symbolize, shops, name, kind):
    writer, shop = WRITERS[name], shops[kind, 3000]
    reply = symbolize(text_of(writer.lines(shop)), shop).json
    stack = reply["stacks"][-1]
    assert (stack_of(reply), stack["style"], stack.get("cause")) == (writer.stack, writer.style,
                                                                     writer.cause)
    assert named_in(reply["text"])[-len(writer.stack):] == writer.stack
    assert symbolize(reply["text"], shop, format="text").text == reply["text"]


@pytest.mark.parametrize("name, kind", [case for case in cases() if case[0] != "mongodb"])
def test_another_build_gives_no_names(symbolize, shops, name, kind):
    writer, shop = WRITERS[name], shops[kind, 3000]
    log = text_of(writer.lines(shop))
    reply = symbolize(log, shops[kind, 3750]).json
    if name.startswith(("oops", "eu-stack-b")):
        # Symbols hold in either build, and a build-id finds its own.
        assert stack_of(reply) == writer.stack
    elif name == "zephyr-cortex-m":
        assert any("unverified" in warning for warning in reply["warnings"])
    else:
        assert reply["text"] == log


PREFIXES = ["Jan 05 10:00:01 host shop[41]: ", "2026-01-05T10:00:01.123456789Z ", "web-1  | ",
            "[  812.401122] ", "#12 3.456 "]


@pytest.mark.parametrize("name", WRITERS)
def test_each_writers_stack_as_logs_carry_it(symbolize, fixed, name):
    lines, expected = WRITERS[name].lines(fixed), WRITERS[name].stack

    def check(log, unwrap=lambda text: text):
        reply = symbolize(log, fixed).json
        assert stack_of(reply) == named_in(unwrap(reply["text"]))[-len(expected):] == expected, log

    for prefix in PREFIXES:
        check(text_of(lines, prefix + "%s\r\n"))
    check("".join(json.dumps({"log": line + "\n", "stream": "stderr"}) + "\n" for line in lines),
          lambda text: "".join(json.loads(line)["log"] for line in text.splitlines()))
    check(json.dumps({"stack": text_of(lines)}), lambda text: json.loads(text)["stack"])
    check(f"<failure message={quoteattr(text_of(lines), {chr(34): '&quot;'})}/>",
          lambda text: ElementTree.fromstring(text).get("message"))
    check("Jan  5 10:00:01 host shop: crash#012" + "#012".join(lines) + "\n")


@pytest.mark.parametrize("name", ["systemd-handler", "jvm", "oops", "envoy-mapping", "esp-idf",
                                  "zephyr-riscv", "mongodb", "clickhouse"])
def test_a_stack_that_comes_line_by_line(symbolize, fixed, name):
    lines, text, context = WRITERS[name].lines(fixed), "", ""
    for line in lines:
        reply = symbolize(f"{context}\n{line}\n", fixed, "/v1/symbolize/piece").text
        piece, _, context = reply.rpartition("\n")
        text += piece
    assert text == symbolize(text_of(lines), fixed, format="text").text


def test_the_client_binds_each_writers_program(shared_client, pie, tmp_path):
    for name in "glog", "seastar", "oops", "bare-returns":
        log = text_of(WRITERS[name].lines(pie))
        (tmp_path / "log").write_text(log)
        for result in (shared_client.run("symbolize", "-e", pie.path, input=log),
                       shared_client.run("symbolize", "-e", pie.path, tmp_path / "log")):
            assert named_in(result.stdout) == WRITERS[name].stack
        result = shared_client.run("symbolize", input=log)
        assert result.stdout == log and "-e FILE" in result.stderr


def test_a_stored_build_is_bound_by_its_id(shared_client, pie):
    log = text_of(WRITERS["systemd"].lines(pie))
    result = shared_client.run("symbolize", "--module", f"shop={pie.build_id}", input=log)
    assert named_in(result.stdout) == STACK
    result = shared_client.run("symbolize", "--build-id", pie.build_id,
                               input=text_of(WRITERS["seastar"].lines(pie)))
    assert named_in(result.stdout) == STACK


def test_modules_that_a_report_lists(shared_daemon, shared_client, shops, pie):
    def stacks(lines):
        reply = shared_daemon.post("/v1/symbolize", text_of(lines).encode(), format="text")
        return named_in(reply.ok().text)

    for form in "Module /opt/shop with build-id %s", "Module shop from deb x, build-id=%s":
        title, *rest = WRITERS["systemd"].lines(pie)
        assert stacks([title, form % pie.build_id, *rest]) == STACK
        # The next crash may be of another build.
        assert stacks([title, form % pie.build_id, *WRITERS["systemd"].lines(pie)]) == []
    frames = WRITERS["clickhouse"].lines(pie)
    assert stacks([f"(version 24, build id: {pie.build_id.upper()})", *frames]) == STACK
    assert stacks([f"build id: {pie.build_id}", "(version 21.3, no build id)", *frames]) == []
    log = text_of([*WRITERS["jvm"].lines(pie), f"7f00-7f10 r-xp 00001000 fe:00 11   {pie.path}"])
    assert named_in(shared_client.run("symbolize", input=log).stdout) == STACK


def test_each_crash_of_a_log_has_its_own_bias(symbolize, pie):
    log = "".join(text_of(["stack trace:", *each("    @ {:#18x} (unknown)", [
        at + pages * 0x1000 for at in pie.running[1:]])]) for pages in (0, 1, 70000, 1))
    assert named_in(symbolize(log, pie, format="text").text) == 4 * CALLERS


def test_too_few_run_time_addresses_get_no_names(symbolize, pie):
    reply = symbolize(text_of(each("    @ {:#18x} (unknown)", pie.running[2:3])), pie).json
    assert [entry["reason"] for entry in reply["stacks"][0]["entries"]] == ["unknown_base"]


@pytest.mark.parametrize("seed", range(3))
def test_random_addresses_are_never_placed(symbolize, pie, fixed, seed):
    chance = random.Random(seed)
    for shop, form in (pie, "    @ {:#18x} (unknown)"), (fixed, "  {:#x}"), (fixed, "[{:#x}]"):
        log = "".join(text_of(["", *each(form, [shop.bias + shop.code[0] + chance.randrange(
            shop.code[1]) for _ in range(8)])]) for _ in range(20))
        assert symbolize(log, shop, format="text", kind="crashlog").text == log


def test_text_that_only_looks_like_a_frame_stays(shared_client, fixed):
    at, entry = fixed.returns[1], fixed.symbols["count"][0]
    log = text_of([
        "Started", f"size {at:#x}", f"flags [{at:#x}]", f"pointer: {at:#x}", "", f"  {at:#x}", "",
        *(f"  {fixed.symbols[name][0]:#x}" for name in ("refuse", "count", "main")), "",
        f"[h264 @ {at:#x}] error", f"object @ {at:#x} was freed", f"<Cart object at {at:#x}>",
        f"1. the cart @ {at:#x}", f"#3 {at:#x} bytes", f"issue #12: see [{at:#x}] above",
        f"  {at:#x}: 00 00 fa fa", f"1: 64 [1: 64] @ {at:#x} {entry:#x}", f"table[{at:#x}] = 1",
        "calling  count+0x0/0x2b @ 1", "mov eax, [rbp+0x10]", f"EIP: {at:#010x} EAX: 0x1",
        f"extra: {at:08x}", f'{{"b":"12","o":"{at:X}"}}', f"color 12# {at:#x} in hex"])
    result = shared_client.run("symbolize", "-e", fixed.path, input=log)
    assert result.stdout == log


def test_bare_numbers_are_no_module_that_a_job_needs(shared_client, shared_daemon, pie, tmp_path):
    log = text_of([*each("/opt/b(+{:#x})[{:#x}]", pie.returns, pie.running[1:]), "", "  0x1234"])
    (tmp_path / "log").write_text(log)
    result = shared_client.run("symbolize", "--on-missing=fail", "-e", pie.path, tmp_path / "log")
    assert (named_in(result.stdout), result.stderr) == (CALLERS, "")
    reply = shared_daemon.post("/v1/symbolize", log.encode(), build_id=pie.build_id,
                               on_missing="fail").ok().json
    assert (stack_of(reply), reply["unresolved"]) == (CALLERS, 0)


def test_a_debug_file_names_what_is_surely_a_stack(client, fixed, tmp_path):
    run("objcopy", "--only-keep-debug", fixed.path, tmp_path / "shop.debug")
    for name in "static-glibc", "seastar-list", "gfortran", "segfault", "boost":
        log = text_of(WRITERS[name].lines(fixed)).replace("/opt/shop", "shop.debug")
        result = client.run("symbolize", "-e", tmp_path / "shop.debug", input=log)
        expected = WRITERS[name].stack
        assert named_in(result.stdout) == expected, name


def test_a_logged_name_that_the_binary_lacks(symbolize, pie):
    alone = f"C  [shop+{pie.pc:#x}]  %s+0x4\n"
    assert symbolize(alone % "elsewhere", pie, format="text").text == alone % "elsewhere"
    assert named_in(symbolize(alone % "_init", pie, format="text").text) == STACK[:1]
    guessed = text_of(WRITERS["systemd"].lines(pie)).replace("n/a", "exported")
    named = symbolize(guessed, pie, format="text").text
    assert named_in(named) == STACK and "exported" not in named


@pytest.mark.parametrize("title", [
    "shop *:6379", "/opt/shop 127.0.0.1:6379 [cluster]", "shop unixsocket:/run/shop.sock",
    "shop: clerk db 10.0.0.1(5432) SELECT", "shop: 15/main: checkpointer ", "shop: idle",
    "tag: at shop"])
def test_a_module_that_is_a_process_title(shared_client, pie, title):
    log = text_of(each("Jan  5 host shop[41]: %s(+{:#x})[{:#x}]" % title, pie.returns,
                       pie.running[1:]) + [f"/gone/libc.so.6(+0x2724a)[{LIBC + 0x2724a:#x}]"])
    assert named_in(shared_client.run("symbolize", "-e", pie.path, input=log).stdout) == CALLERS


@pytest.mark.parametrize("title, name", [("postgres: main: startup ", "postgres"),
                                         ("redis-rdb-bgsave *:6379", "redis-server")])
def test_a_servers_titles_are_one_module(symbolize, pie, title, name):
    reply = symbolize(f"{title}(+0x1192) [0x55d729c61192]\n", pie).json
    assert [module["name"] for module in reply["modules"]] == [name]


def test_which_thread_crashed(symbolize, pie):
    def roles(lines):
        return [(stack["role"], stack.get("cause"))
                for stack in symbolize(text_of(lines), pie).json["stacks"]]

    crash, other = WRITERS["systemd"].lines(pie), WRITERS["systemd"].lines(pie)[2:]
    assert roles([*crash, *other, *crash]) == [("crash", None), ("other_thread", None),
                                               ("crash", None)]
    frames = each("shop *:6379(+{:#x})[{:#x}]", pie.linked, pie.running)
    assert roles(["Redis 7.2.4 crashed by signal: 11, si_code: 1", "EIP:", frames[0], "",
                  "42 bio_aof", *frames[1:], "", "41 shop *", *frames]) == [
        ("crash", "SIGSEGV"), ("other_thread", None), ("crash", "SIGSEGV")]
    assert roles(["Installed a handler for SIGSEGV", *frames[1:]]) == [("unknown", None)]


KERNEL_MODULE = """\
    void elsewhere(void);
    #line 10
    __attribute__((noinline)) static void twin(void) { elsewhere(); asm(".skip %d, 0x90"); }
    #line 20
    __attribute__((aligned(32))) void probe%d(void) { twin();
        elsewhere(); }
    #line 30
    __attribute__((section(".init.text"))) int start%d(void) { elsewhere();
        return 0; }
"""


def test_an_oops_in_a_kernel_module(shared_client, tmp_path):
    parts = [compile_program(tmp_path / f"part{n}", KERNEL_MODULE % (size, n, n), "-O1", "-c")
             for n, size in enumerate([1, 40, 40])]
    module = tmp_path / "snd-shop.ko"
    run("ld", "-r", "--build-id", *parts, "-o", module)
    starts = sorted(int(line.split()[0], 16) for line in run("objdump", "-t", module).splitlines()
                    if " F .text" in line)
    room = [after - start for start, after in zip(starts, starts[1:])]

    def name(frame, flags=()):
        result = shared_client.run("symbolize", "-e", module, *flags, input=f" {frame}\n")
        return re.findall(r" in (\w+) \S*/(part\d)\.c:(\d+)", result.stdout) or result.stderr

    # Each function takes 4 bytes for its stack, and 5 for the call.
    assert name(f"probe0+0x9/{room[1]:#x} [snd_shop]") == [("probe0", "part0", "20")]
    assert name(f"twin+0x9/{room[0]:#x} [snd_shop {build_id(module)}]") == [("twin", "part0", "10")]
    assert name("start2+0x9/0xfe0 [snd_shop]") == [("start2", "part2", "30")]
    assert "ambiguous_symbol" in name(f"twin+0x9/{room[2]:#x} [snd_shop]")
    assert "module_mismatch" in name(f"probe0+0x9/{room[1] + 16:#x} [snd_shop]")


def test_a_link_register_is_named_but_in_no_stack(symbolize, fixed):
    log = (f"<err> os: r12/ip:  0x00000000 r14/lr:  {fixed.returns[2] | 1:#010x}\n"
           f"MEPC    : {fixed.pc:#010x}  RA      : {fixed.returns[0]:#010x}  SP      : 0x3f\n")
    reply = symbolize(log, fixed).json
    assert named_in(reply["text"]) == [STACK[4], *STACK[:2]]
    assert (len(reply["stacks"]), stack_of(reply)) == (1, STACK[:1])


FAULT_AFTER_CALL = """\
    #include <execinfo.h>
    #include <signal.h>
    #include <stdio.h>
    #include <unistd.h>
    void on_fault(int number) {
        void *stack[16];
        int count = backtrace(stack, 16);
        for (int i = 0; i < count; i++) fprintf(stderr, "    @ %18p (unknown)\\n", stack[i]);
        backtrace_symbols_fd(stack, count, 2);
        _exit(0); }
    __attribute__((noipa)) int *find(void) { return 0; }
    __attribute__((noipa)) int weigh(void) { int *coin = find();
        return *coin; }
    int main(void) { signal(SIGSEGV, on_fault); return weigh() + 1; }
"""


@pytest.mark.parametrize("flag", ["-pie", "-static"])
def test_a_fault_right_after_a_call(shared_client, tmp_path, flag):
    program = compile_program(tmp_path / "shop", FAULT_AFTER_CALL, "-O1", flag)
    result = shared_client.run("symbolize", "-e", program, input=stderr_of(program))
    assert named_in(result.stdout) == 2 * [("on_fault", 7), ("weigh", 13), ("main", 14)]


def test_a_journal_has_one_crash_in_two_shapes(shared_client, pie):
    log = text_of([*WRITERS["segfault"].lines(pie), *WRITERS["systemd"].lines(pie)] * 2)
    reply = shared_client.run("crashes", "--format", "json", "-e", pie.path, "-", input=log).json
    assert [(group["signature"], group["count"], group["cause"]) for group in reply["groups"]] == [
        (" | ".join(function for function, _ in STACK[:3]), 2, "SIGSEGV")]


def test_valgrinds_own_report(shared_client, pie, tmp_path):
    run("strip", pie.path, "-o", tmp_path / "shop")
    log = stderr_of("valgrind", "-q", "--tool=none", "--read-inline-info=no", tmp_path / "shop")
    reply = shared_client.run("symbolize", "--format", "json", "-e", pie.path, input=log).json
    assert (stack_of(reply), reply["stacks"][-1]["cause"]) == (STACK, "SIGSEGV")


def test_gfortrans_own_report(shared_client, tmp_path):
    (tmp_path / "solve.f90").write_text(
        "subroutine relax(cell)\n  real, pointer :: cell\n  cell = 0.5\nend\n"
        "program solve\n  real, pointer :: cell => null()\n  interface\n"
        "    subroutine relax(cell)\n      real, pointer :: cell\n    end\n  end interface\n"
        "  call relax(cell)\nend\n")
    run("gfortran", "-g", "solve.f90", "-o", "solve", cwd=tmp_path)
    run("strip", "solve", "-o", "shipped", cwd=tmp_path)
    named = shared_client.run("symbolize", "-e", tmp_path / "solve",
                              input=stderr_of(tmp_path / "shipped")).stdout
    own = re.findall(r"solve\.f90:(\d+)", stderr_of(tmp_path / "solve"))
    assert re.findall(r"solve\.f90:(\d+)", named) == own and own[:2] == ["3", "12"]


def test_eu_stacks_own_report(shared_client, tmp_path):
    program = compile_program(tmp_path / "shop", """\
        #include <unistd.h>
        __attribute__((noipa)) void rest(void) { char c = 0; write(1, &c, 1); read(0, &c, 1); }
        int main(void) { rest();
            return 0; }
    """)
    run("strip", program, "-o", tmp_path / "shipped")
    with subprocess.Popen(tmp_path / "shipped", stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, preexec_fn=allow_tracing) as process:
        os.read(process.stdout.fileno(), 1)
        logs = [run("eu-stack", *flags, "-p", str(process.pid))
                for flags in ([], ["-b", "-a", "-m"])]
    for log in logs:
        named = shared_client.run("symbolize", "-e", program, input=log).stdout
        assert named_in(named) == [("rest", 2), ("main", 3)]


@pytest.mark.parametrize("skipped, depth", [(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (1, 6)])
def test_backtraces_that_are_cut_short_stay_apart(shared_client, repeater, skipped, depth):
    log = stderr_of(repeater, str(skipped), str(depth))
    whole = ["show", "inner", "descend", "descend", "descend", "outer", "main"]
    stacks = shared_client.run("symbolize", "--format", "folded", input=log).stdout
    assert stacks == ";".join(reversed(whole[skipped:skipped + depth])) + " 3\n"


@pytest.fixture(scope="module")
def repeater(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("repeater") / "app", """
        #include <execinfo.h>
        #include <stdlib.h>
        int skipped, depth;
        void show(void) { void *stack[16]; backtrace(stack, 16);
                          backtrace_symbols_fd(stack + skipped, depth, 2); }
        void inner(void) { show(); }
        void descend(int n) { if (n) descend(n - 1); else inner(); }
        void outer(void) { descend(2); }
        int main(int argc, char **argv) {
            skipped = atoi(argv[1]), depth = atoi(argv[2]);
            for (int i = 0; i < 3; i++) outer();
        }
    """)


def test_a_recursion_is_one_backtrace(shared_client, repeater):
    log = stderr_of(repeater, "3", "3").splitlines(keepends=True)[:3]
    assert shared_client.run("symbolize", "--format", "folded",
                             input="".join(log)).stdout == "outer;descend;descend 1\n"


def own_shapes(shop):
    yield (r"frame (?<number>\d+) of (?P<module>\S+) at (?<offset>\w+)", CALLERS,
           each("frame {n} of /opt/shop at {:x}", shop.offsets[1:]))
    yield r"^<(?<address>\w+)>$", CALLERS, each("<{:#x}>", [at - 1 for at in shop.running[1:]])
    yield r"<(?<address>\w+)>", STACK, [" ".join(each("<{:#x}>", [LIBC + SIGNAL_RETURN,
                                                                  *shop.running]))]
    yield r"pc=(?<pc>\w+)|ra=(?<return_address>\w+)", STACK, each(
        "{}={:x}", ["pc", "ra", "ra", "ra"], shop.linked)
    yield r"(?<symbol>\w+) plus (?<offset>\w+)", CALLERS, shop.in_symbols("{} plus {:x}")[1:]
    yield r"(?<build_id>\w{40})/(?<module>\w+)/(?<address>\w+)", CALLERS, each(
        shop.build_id + "/other/{:x}", shop.returns)
    yield r'"lib": "(?<module>\w+)", "at": "(?<address>\w+)"', CALLERS, [
        json.dumps([{"lib": "shop", "at": hex(at)} for at in shop.returns])]


@pytest.mark.parametrize("kind", ["-pie", "-no-pie"])
def test_a_users_own_shape(symbolize, shops, kind):
    shop = shops[kind, 3000]
    for pattern, expected, lines in own_shapes(shop):
        reply = symbolize(text_of(lines), shop, frame_pattern=pattern).json
        assert stack_of(reply) == named_in(reply["text"]) == expected, pattern
        assert symbolize(reply["text"], shop, frame_pattern=pattern).json["text"] == reply["text"]
        escaped = symbolize(json.dumps({"m": text_of(lines)}), shop, frame_pattern=pattern).json
        assert named_in(json.loads(escaped["text"])["m"]) == expected, pattern
    json.loads(reply["text"])


def test_the_client_takes_patterns(shared_client, pie, tmp_path):
    log = text_of([*each("{:#x} (%s)" % pie.path, pie.returns), "x" * 9000 + f" !{pie.pc:x}!"])
    (tmp_path / "log").write_text(log)
    flags = ["--frame-pattern", r"^(?<address>\w+) \((?<module>.*?)\)",
             "--frame-pattern", r"!(?<pc>\w+)!", "-e", pie.path]
    for result in (shared_client.run("symbolize", *flags, tmp_path / "log"),
                   shared_client.run("symbolize", *flags, input=log)):
        assert named_in(result.stdout) == [*CALLERS, STACK[0]]


@pytest.mark.parametrize("patterns, cause", [
    (["(?<address>"], "at character 11"), ([r"0x\w+"], "has no group for the address"),
    (["(?<address>x)" + "y" * 1024], "longer than 1024"),
    ([f"(?<address>{n})" for n in range(17)], "more than 16"),
    ([r"(a+)+\d(?<address>\w)"], "too many steps")])
def test_a_bad_pattern_is_refused(shared_daemon, patterns, cause):
    reply = shared_daemon.post("/v1/symbolize", b"a" * 60 + b"!\n", frame_pattern=patterns)
    assert cause in reply.problem(400, "bad_pattern")["detail"]
