"""Lookups in a file that is only lent. Case.check() compares their answers on every hard binary."""

import http.client
import os
import socket

import pytest

from harness.daemon import wait_until
from harness.drop_ins import LLVM_SYMBOLIZER
from harness.tiny import ask, build_tiny
from harness.toolchain import run, symbol_addresses

EARLY = {"TRACESYM_EARLY_SIZE": "1"}


def lend(daemon, descriptors, address, count=None, meanwhile=lambda: None):
    """The status and body of a lookup by the protocol itself."""
    body = f"{address:#x}\n".encode()
    with daemon.connect().sock as peer:
        peer.sendall(b"POST /v1/lookup?format=text HTTP/1.1\r\nHost: localhost\r\n"
                     b"Expect: 100-continue\r\nContent-Length: %d\r\n"
                     b"Tracesym-Lent-Files: %d\r\n\r\n" % (len(body), count or len(descriptors)))
        assert peer.recv(100) == b"HTTP/1.1 150 Lend Files\r\n\r\n"
        socket.send_fds(peer, [b"\0"], descriptors)
        if peer.recv(12, socket.MSG_PEEK | socket.MSG_WAITALL) == b"HTTP/1.1 100":
            meanwhile()
            peer.sendall(body)
        reply = http.client.HTTPResponse(peer)
        reply.begin()
        return reply.status, reply.read().decode()


def test_a_lent_file_is_neither_stored_nor_kept_open(daemon, tiny):
    with open(tiny.full, "rb") as file:
        status, text = lend(daemon, [file.fileno()], tiny.local)
    assert status == 200 and text.startswith(f"helper\n{tiny.full}.c:1:")
    assert daemon.get(f"/v1/binaries/{tiny.build_id}").status == 404
    wait_until(lambda: str(tiny.full) not in daemon.open_files(), "the file to be closed")


def test_a_file_that_changes_meanwhile_gives_no_answer(daemon, tiny, tmp_path):
    other = build_tiny(tmp_path / "other", name="second").full.read_bytes()
    os.utime(tiny.full, (1, 1))
    with open(tiny.full, "rb") as file:
        status, text = lend(daemon, [file.fileno()], tiny.local,
                            meanwhile=lambda: tiny.full.write_bytes(other))
    assert status == 422 and "changed while it was read" in text


@pytest.mark.parametrize("path, flags", [("app", os.O_RDWR), ("app", os.O_PATH), (".", os.O_RDONLY),
                                         ("/dev/zero", os.O_RDONLY)])
def test_only_a_file_that_is_open_for_reading_is_taken(shared_daemon, tiny, tmp_path, cleanup, path,
                                                       flags):
    cleanup.callback(os.close, descriptor := os.open(tmp_path / path, flags))
    status, text = lend(shared_daemon, [descriptor], tiny.local)
    assert status == 400 and "open for reading only" in text


def test_descriptors_that_do_not_arrive(start_daemon, tiny):
    daemon = start_daemon("--listen", "127.0.0.1:0", "--anonymous")
    status, text = lend(daemon, [], tiny.local, count=1)
    assert status == 400 and "0 of the 1 lent files arrived" in text
    reply = daemon.tcp.post("/v1/lookup", "0", headers={"Tracesym-Lent-Files": "1"})
    assert "unix socket" in reply.problem(400, "bad_request")["detail"]


def test_the_whole_index_follows(daemon, client, tiny):
    assert client.run("lookup", "-e", tiny.full, hex(tiny.local),
                      env=EARLY).stdout.startswith("helper\n")
    daemon.wait_for_log("indexed app")
    assert ask(daemon, tiny.build_id, tiny.local) == ("helper", 1)
    assert daemon.status()["indexer"]["runs"] == 1


def test_a_file_that_is_replaced_while_it_is_indexed_is_given_up(start_with_prelude, make_client,
                                                                 tiny, tmp_path):
    # Only the whole index is held up: the early one's output is in memory.
    daemon = start_with_prelude("readlink /proc/$$/fd/1 | grep -q memfd || exec sleep 600")
    client = make_client(daemon.address)
    assert client.run("lookup", "-e", tiny.full, hex(tiny.local),
                      env=EARLY).stdout.startswith("helper\n")
    wait_until(lambda: daemon.status()["indexer"]["runs"], "the indexing to start")
    build_id = tiny.build_id
    os.replace(build_tiny(tmp_path / "next", value=2).full, tiny.full)
    wait_until(lambda: not daemon.status()["indexer"]["running"], "the indexing to end")
    assert daemon.get(f"/v1/binaries/{build_id}").status == 404


def converse(process, line):
    process.stdin.write(line + "\n")
    return list(iter(process.stdout.readline, "\n"))[0].strip()


@pytest.mark.parametrize("is_overwritten", [False, True])
def test_a_conversation_never_takes_the_names_of_a_later_build(client, tiny, tmp_path,
                                                               is_overwritten):
    later = build_tiny(tmp_path / "later", name="second")
    assert later.local == tiny.local
    client.program, client.env = LLVM_SYMBOLIZER, client.env | EARLY
    with client.spawn("--obj", tiny.full) as symbolizer:
        assert converse(symbolizer, hex(tiny.local)) == "helper"
        if is_overwritten:
            tiny.full.write_bytes(later.full.read_bytes())
        else:
            os.replace(later.full, tiny.full)
        assert converse(symbolizer, hex(tiny.local)) in ["helper", "??"][:1 + is_overwritten]
        assert converse(symbolizer, f"DATA {tiny.addresses['table']:#x}") in [
            "table", "??"][:1 + is_overwritten]


def test_only_the_split_units_of_the_question_are_needed(lender, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.c").write_text(
            f"static inline __attribute__((always_inline)) int in_{name}(int n) {{ return n * 7; }}"
            f"\nint {name}(int n) {{ return in_{name}(n); }}\n")
    run("gcc", "-g", "-O1", "-gsplit-dwarf", "-c", "a.c", "b.c", cwd=tmp_path)
    run("gcc", "-shared", "a.o", "b.o", "-o", "lib.so", cwd=tmp_path)
    (tmp_path / "b.dwo").unlink()
    at = symbol_addresses(tmp_path / "lib.so")
    answer = lender.run("lookup", "-e", tmp_path / "lib.so", hex(at["a"]), env=EARLY)
    assert answer.stdout.splitlines()[::2][:2] == ["in_a", "a"] and not answer.stderr
    refused = lender.run("lookup", "-e", tmp_path / "lib.so", hex(at["b"]), env=EARLY, status=1)
    assert "--max-upload" in refused.stderr


@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
def test_a_twin_whose_unit_lost_its_code(case, version):
    """Only the definition in the other unit shows that `_right` is no mere alias of `_left`."""
    case.write({"left.c": "NOINLINE void _left(void) { MARK(twin); } //@ left",
                "right.c": "NOINLINE void _right(void) { MARK(twin); }",
                "main.c": "void _left(void), _right(void); int main(void) { _left(); _right(); }"})
    case.run(f"clang {version} -O1 -ffunction-sections -fuse-ld=lld -Wl,--icf=all left.c right.c "
             "main.c -o program")
    case.expect_at(case.address_of("twin"), ("_left", "left"))
    case.check()


def test_a_stored_debug_file_serves_a_lent_program(daemon, client, tiny):
    daemon.upload(tiny.debug())
    answer = client.run("lookup", "-e", tiny.stripped(), hex(tiny.local), env=EARLY)
    assert answer.stdout.startswith(f"helper\n{tiny.full}.c:1:")


def test_folded_templates_whose_lines_are_in_other_units(case):
    """With -g1 and lld, only the other unit's line table shows that the twins have equal lines."""
    case.write({"put.h": "template <class T> NOINLINE void put(T *) { MARK(twin); } //@ put",
                "a.cc": '#include "put.h"\nvoid a() { put((int *)0); }',
                "b.cc": '#include "put.h"\nvoid b() { put((long *)0); }',
                "main.cc": "void a(), b(); int main() { a(); b(); }"})
    case.run("clang++ -g1 -O0 -ffunction-sections -fuse-ld=lld -Wl,--icf=all a.cc b.cc main.cc "
             "-o program")
    case.expect_at(case.address_of("twin"), ("_Z3putIiEvPT_", "put"))
    case.check()


def test_an_alias_that_another_unit_defines_too(case):
    """As with Linux's system calls, whose weak stand-ins are in a unit that lost no code."""
    case.write({"call.c": """
                    static NOINLINE void _do_call(void) { MARK(call); } //@ call
                    void _call(void) __attribute__((alias("_do_call")));""",
                "stub.c": """
                    __attribute__((weak)) void _call(void) {}
                    void _stub(void) __attribute__((alias("_call")));
                    void _stub_too(void) __attribute__((alias("_call")));""",
                "main.c": "void _call(void); int main(void) { _call(); }"})
    case.run("gcc -g -O0 call.c stub.c main.c -o program")
    case.expect_at(case.address_of("call"), ("_do_call", "call"))
    case.check()


def test_lent_files_count_against_the_callers_connections(start_daemon, tiny):
    daemon = start_daemon("--max-connections", "40")
    refused = daemon.post("/v1/lookup", "0", headers={"Tracesym-Lent-Files": "250"})
    assert "--max-connections" in refused.problem(429, "busy")["detail"]
    with open(tiny.full, "rb") as file:
        # More than the caller's share in all, so each request must give its part back.
        for _ in range(5):
            assert lend(daemon, [file.fileno()] * 24, tiny.local)[0] == 202
