"""Retention and eviction do not depend on the date."""

import os
import time
from zipfile import ZipFile

import pytest

from cases.release import ARCHIVES
from harness.daemon import Daemon, wait_until
from harness.preload import preload
from harness.replicas import HOUR
from harness.store import Fleet, execute, maintain, stored_files

# The links $CLOCKS/date and $CLOCKS/uptime say by how many days those clocks are moved.
CLOCKS = r"""
    #include <stdio.h>
    #include <stdlib.h>
    #include <sys/syscall.h>
    #include <sys/time.h>
    #include <time.h>
    #include <unistd.h>

    int clock_gettime(clockid_t clock, struct timespec *now)
    {
        char path[4096], days[16] = "";
        int status = syscall(SYS_clock_gettime, clock, now);
        if (clock != CLOCK_REALTIME && clock != CLOCK_BOOTTIME)
            return status;
        sprintf(path, "%s/%s", getenv("CLOCKS"), clock == CLOCK_REALTIME ? "date" : "uptime");
        if (readlink(path, days, sizeof(days) - 1) > 0)
            now->tv_sec += atol(days) * 86400;
        return status;
    }

    int gettimeofday(struct timeval *now, void *zone)
    {
        struct timespec exact;
        clock_gettime(CLOCK_REALTIME, &exact);
        TIMESPEC_TO_TIMEVAL(now, &exact);
        return 0;
    }
"""


class Machine(Daemon):
    def __init__(self, env, clocks):
        super().__init__("--retention", "90d", env=env | {"CLOCKS": str(clocks)})
        self.clocks = clocks

    def set(self, clock, days):
        os.symlink(str(days), self.clocks / "new")
        os.rename(self.clocks / "new", self.clocks / clock)

    def store(self, fleet, number, **options):
        return self.post("/v1/binaries", fleet.binary(number), **options).ok().json["digest"]

    def run_retention(self, fleet):
        """A trace that is overdue shows when it has run."""
        trace = self.post("/v1/traces", fleet.trace(0, [0])).ok().json["trace_id"]
        times = self.log.count("--retention removed " + trace) + 1
        execute(self.state / "catalog.db", f"UPDATE files SET kept_at = 0 WHERE digest = '{trace}'")
        self.post("/v1/traces", fleet.trace(0, [1]), keep=False).ok()
        self.wait_for_log("--retention removed " + trace, times)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    return Fleet(tmp_path_factory.mktemp("fleet"))


@pytest.fixture(scope="module")
def clocks(tmp_path_factory):
    return preload(tmp_path_factory.mktemp("clocks") / "clocks.so", CLOCKS)


@pytest.fixture
def machine(clocks, tmp_path):
    machine = Machine(clocks, tmp_path)
    yield machine
    machine.close()


@pytest.mark.parametrize("value", ["90", "1.5"])
@pytest.mark.parametrize("flag", ["retention", "object-store-cache-age", "idle-exit"])
def test_a_duration_needs_a_unit(tmp_path, flag, value):
    (tmp_path / "conf").write_text(f"{flag} = {value}\n")
    for flags in [f"--{flag}", value], ["--config", tmp_path / "conf"]:
        done = maintain(tmp_path, "--check", *flags)
        assert done.returncode == 2 and "with its unit" in done.stderr


@pytest.mark.parametrize("before, after", [(0, 400), (-400, 0)])
@pytest.mark.parametrize("event", ["running", "restart", "reboot"])
def test_a_wrong_date_removes_nothing(machine, fleet, before, after, event):
    machine.set("date", before)
    machine.start()
    machine.store(fleet, 1)
    if event != "running":
        machine.stop()
    if event == "reboot":
        execute(machine.state / "catalog.db", "UPDATE clock SET boot_id = 'other'")
        machine.set("uptime", 400)
    machine.set("date", after)
    if event != "running":
        machine.start()
    machine.run_retention(fleet)
    assert fleet.ask(machine, 1) == "ok"


def test_time_counts_whether_or_not_the_daemon_runs(machine, fleet, tmp_path):
    machine.start()
    old = machine.store(fleet, 1, name="app")
    machine.set("uptime", 60)
    new = machine.store(fleet, 2)
    assert maintain(machine.state, "--backup", tmp_path / "backup").returncode == 0
    machine.stop()
    machine.set("uptime", 91)
    machine.start()
    machine.wait_for_log(f"--retention removed {old}, the binary app of uid:")
    assert stored_files(machine.state) == {new}
    assert maintain(machine.state, "--backup", tmp_path / "backup").returncode == 0
    assert stored_files(tmp_path / "backup") == {new}


@pytest.mark.parametrize("days", [-4000, 4000])
def test_an_upgrade_under_a_wrong_date_removes_nothing(machine, fleet, tmp_path, days):
    with ZipFile(ARCHIVES / "0.1.0.zip") as archive:
        archive.extractall(tmp_path)
    machine.state = tmp_path / "state"
    machine.state.chmod(0o700)
    digests = stored_files(machine.state)
    machine.set("date", days)
    machine.start()
    machine.set("date", 0)
    machine.run_retention(fleet)
    assert digests <= stored_files(machine.state)


def test_files_cached_under_a_wrong_date_are_evicted_in_their_turn(machine, fleet):
    machine.set("date", 400)
    machine.start()
    old = machine.store(fleet, 1, keep=False, index=False)
    machine.set("date", 0)
    machine.restart()
    new = machine.store(fleet, 2, keep=False, index=False)
    machine.set("uptime", 1)
    machine.restart("--cache-limit", str(len(fleet.binary(2))))
    wait_until(lambda: old not in stored_files(machine.state), "the eviction")
    assert stored_files(machine.state) == {new}


def assert_younger_than_an_hour(farm):
    times = farm.database.rows("SELECT kept_at FROM files")
    assert times and all(abs(time.time() - kept_at / 1e6) < HOUR for kept_at, in times)


def test_data_keeps_its_age_when_it_moves_to_replicas(machine, fleet, farm):
    machine.set("date", -400)
    machine.start()
    machine.store(fleet, 1)
    machine.stop()
    assert farm.maintain("--migrate", state=machine.state).returncode == 0
    assert_younger_than_an_hour(farm)
    assert fleet.ask(farm.replica("--retention", "90d"), 1) == "ok"


@pytest.mark.parametrize("days", [-400, 400])
def test_replicas_go_by_the_clock_of_their_database(clocks, fleet, farm, tmp_path, days):
    os.symlink(str(days), tmp_path / "date")
    right = farm.replica("--retention", "90d")
    overdue = right.post("/v1/traces", fleet.trace(0, [0])).ok().json["trace_id"]
    right.post("/v1/binaries", fleet.binary(1)).ok()
    right.stop()
    farm.database.execute(f"UPDATE files SET kept_at = 0 WHERE digest = '{overdue}'")
    wrong = farm.replica(env=clocks | {"CLOCKS": str(tmp_path)})
    wrong.post("/v1/binaries", fleet.binary(2)).ok()
    wrong.wait_for_log("--retention removed " + overdue)
    assert_younger_than_an_hour(farm)
    assert [fleet.ask(wrong, number) for number in (1, 2)] == ["ok", "ok"]
