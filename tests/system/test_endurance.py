"""A moment of each long run of scripts/endure."""

from contextlib import closing

import pytest

from endure.faults import run_faults
from endure.kills import run_kills
from endure.load import MIB, Sizes, descriptors_in_use, judge_flat, leaked_descriptors, run_load
from harness.daemon import wait_until
from harness.store import Fleet


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    return Fleet(tmp_path_factory.mktemp("fleet"))


def test_kills_lose_nothing(fleet):
    assert run_kills(fleet, 5)["uploads acknowledged, and all found again"] >= 5


def test_mixed_load_gets_right_answers(fleet):
    sizes = Sizes(seconds=2, connections=12, binaries=60, memory_limit=1, cache_limit=MIB // 2)
    assert run_load(fleet, sizes, judges_growth=False)["addresses checked"]


def test_one_descriptor_too_many_counts_as_a_leak(daemon):
    before = descriptors_in_use(daemon)
    assert not leaked_descriptors(daemon, before)
    with closing(daemon.connect()) as connection:
        connection.request("GET", "/healthz")
        assert connection.getresponse().read()
        assert leaked_descriptors(daemon, before) == {"socket": 1}
    wait_until(lambda: not leaked_descriptors(daemon, before), "the connection to be closed")


def test_the_rule_for_flat_memory_tells_a_leak_from_warming_up():
    judge_flat("memory", [10, 50, 100, 104, 99, 180, 101, 103], 0)
    with pytest.raises(AssertionError, match="memory grew"):
        judge_flat("memory", [100, 105, 110, 115, 120, 125, 130, 135], 0)


def test_failed_allocations_and_writes_are_clean_errors(fleet):
    assert run_faults(fleet, samples=6)["failures injected"] > 60
