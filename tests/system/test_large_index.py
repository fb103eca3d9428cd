"""An index of many blocks: prefetched, and larger than the memory that it may use."""

import random
import resource
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from harness.toolchain import build_id, run, symbol_addresses

FUNCTIONS = 12_000
LIMIT = 5 << 20


def name_of(number):
    return f"f{number}_" + "x" * 900


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Function N is one byte long, and on line N + 1."""
    folder = tmp_path_factory.mktemp("large")
    (folder / "a.s").write_text('.file 1 "/src/a.c"\n.text\n_start:\n' + "".join(
        f".type {name},@function\n{name}:\n.loc 1 {number + 1}\nnop\n.size {name},1\n"
        for number, name in enumerate(map(name_of, range(FUNCTIONS)))))
    run("gcc", "-g", "-nostdlib", "-shared", "-Wl,--build-id", "a.s", "-o", "a.so", cwd=folder)
    return folder / "a.so", symbol_addresses(folder / "a.so")[name_of(0)]


def shuffled(seed):
    return random.Random(seed).sample(range(FUNCTIONS), FUNCTIONS)


def question(large, numbers):
    binary, first = large
    return (f"/v1/lookup?format=text&build_id={build_id(binary)}",
            "\n".join(hex(first + number) for number in numbers).encode())


def answer(numbers):
    return "".join(f"{name_of(number)}\n/src/a.c:{number + 1}:0\n\n" for number in numbers).encode()


@pytest.mark.parametrize("limit", ["1G", str(LIMIT)])
def test_readers_at_once_get_the_right_answers(start_daemon, large, limit):
    daemon = start_daemon("--memory-limit", limit)
    daemon.upload(large[0])

    def is_right(seed):
        return daemon.post(*question(large, shuffled(seed))).ok().body == answer(shuffled(seed))

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(is_right, range(3))) == [True] * 3


def test_an_index_in_use_stays_within_the_limit(start_daemon, large):
    daemon = start_daemon("--memory-limit", str(LIMIT))
    daemon.upload(large[0])
    cached = daemon.status()["cache"]["bytes"]
    expected = answer(shuffled(0))
    connection = daemon.connect()
    connection.request("POST", *question(large, shuffled(0)))
    reply = connection.getresponse()
    received = reply.read(len(expected) // 2)
    assert daemon.status()["memory"]["bytes"] <= LIMIT
    assert daemon.status()["cache"]["bytes"] > cached + (4 << 20), "the scratch file counts"
    is_right = received + reply.read() == expected  # Too long for pytest to show.
    assert is_right
    connection.close()


@pytest.mark.parametrize("read_before", [0, 6 << 20], ids=["at once", "midway"])
def test_a_scratch_file_that_cannot_grow_costs_no_answer(start_daemon, large, read_before):
    daemon = start_daemon("--memory-limit", str(LIMIT))
    daemon.upload(large[0])
    numbers = [*range(FUNCTIONS), *shuffled(0)[:1000]]

    def leave_room_for_the_log_only():
        resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (64 << 10, resource.RLIM_INFINITY))

    with closing(daemon.connect()) as connection:
        if not read_before:
            leave_room_for_the_log_only()
        connection.request("POST", *question(large, numbers))
        reply = connection.getresponse()
        received = reply.read(read_before)
        leave_room_for_the_log_only()
        is_right = received + reply.read() == answer(numbers)
    assert is_right
    daemon.wait_for_log("the scratch file of an index")
