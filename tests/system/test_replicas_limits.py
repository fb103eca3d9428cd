"""Quotas and retention are kept in the database, so that replicas cannot disagree."""

from harness.access import caller, token_flags
from harness.daemon import wait_until
from harness.replicas import HOUR, trace, within
from harness.store import digest_of

SIZE = len(trace(0, 10000))


def send(server, number, **options):
    return server.post("/v1/traces", trace(number, 10000), **options)


def has(server, number):
    return server.get(f"/v1/traces/{digest_of(trace(number, 10000))}").status == 200


def keep_young(farm, number):
    """However long the test takes."""
    farm.database.execute(
        "UPDATE files SET (kept_at, stored_at) = (SELECT time + 3600e6, time + 3600e6 FROM store) "
        f"WHERE digest = '{digest_of(trace(number, 10000))}'")


def set_limits(farm, tmp_path, *flags):
    done = farm.tracesymd(tmp_path / "none", "--database", farm.database.url, "--set-limits",
                          *flags)
    assert done.returncode == 0, done
    return dict(line.split(" = ") for line in done.stdout.splitlines())


def test_a_replica_with_other_flags_follows_the_database(farm):
    first = farm.replica("--data-limit", str(2 * SIZE), "--retention", "30d",
                         "--object-store-cache-age", "5d")
    for number, keep in enumerate([True, False]):
        send(first, number, keep=keep).ok()
    farm.backdate(4 * 24 * HOUR)
    overdue = send(first, 2).ok().json["trace_id"]
    first.stop()
    farm.database.execute(f"UPDATE files SET kept_at = 0 WHERE digest = '{overdue}'")

    other = farm.replica("--data-limit", "1G", "--retention", "1s")
    other.wait_for_log(f"--retention removed {overdue}")
    assert has(other, 0) and has(other, 1)
    assert [send(other, number).status for number in (3, 4)] == [200, 507]
    for flag in "--data-limit", "--retention":
        assert f"{flag} is ignored" in other.log
    assert other.log.count("is ignored") == 2 and "--set-limits" in other.log


def test_new_limits_hold_on_running_replicas(farm, tmp_path):
    a, b = (farm.replica("--data-limit", str(SIZE), timeouts=()) for _ in range(2))
    send(a, 1).ok()
    farm.backdate(2 * HOUR)
    send(b, 2).problem(507, "quota_exceeded")
    assert set_limits(farm, tmp_path, "--data-limit", "20M") == {
        "data-limit": "20M", "total-data-limit": "500G", "retention": "0",
        "object-store-cache-age": "2d", "object-store-cache-limit": "100G"}
    send(b, 2).ok()
    assert a.status()["quota"] == {"bytes": 2 * SIZE, "limit": 20 << 20}

    keep_young(farm, 2)
    limits = set_limits(farm, tmp_path, "--retention", "10s")
    # A second for the change to arrive, and a tenth of the retention.
    within(2, lambda: not has(a, 1) and not has(b, 1))
    assert has(a, 2) and (limits["data-limit"], limits["retention"]) == ("20M", "10s")
    wait_until(lambda: farm.copies() == [digest_of(trace(2, 10000))], "the bytes to go")
    assert set_limits(farm, tmp_path) == limits


def test_limits_may_be_set_before_the_first_replica_starts(farm, tmp_path):
    set_limits(farm, tmp_path, "--data-limit", "1M")
    assert farm.replica().status()["quota"]["limit"] == 1 << 20


def test_files_that_are_not_kept_leave_after_their_age(farm, tmp_path):
    replica = farm.replica()
    for number, keep in enumerate([True, False, False]):
        send(replica, number, keep=keep).ok()
    farm.backdate(2 * HOUR)
    keep_young(farm, 2)
    set_limits(farm, tmp_path, "--object-store-cache-age", "10s")
    wait_until(lambda: len(farm.copies()) == 2, "the upkeep")
    assert [has(replica, number) for number in range(3)] == [True, False, True]


def test_at_their_limit_the_oldest_go_unless_any_replica_holds_them(farm, tmp_path):
    a, b = (farm.replica(*token_flags(tmp_path), "--object-store-cache-limit", str(3 * SIZE))
            for _ in range(2))
    hold = caller(a, "alice").post("/v1/holds").ok().json["id"]
    send(caller(b, "alice"), 0, keep=False).ok()
    for number in 1, 2:
        send(caller(b, "bob"), number, keep=False).ok()
    farm.backdate(60)
    farm.database.execute("UPDATE holds SET since = since - 60e6")

    def remaining():
        return [number for number in range(5)
                if has(caller(a, "bob" if number else "alice"), number)]
    send(caller(b, "bob"), 3, keep=False).ok()
    assert remaining() == [0, 2, 3]
    caller(b, "alice").delete(f"/v1/holds/{hold}").ok()
    send(caller(a, "bob"), 4, keep=False).ok()
    assert remaining() == [2, 3, 4]


def test_a_flood_leaves_room_for_another_space(farm, tmp_path):
    replica = farm.replica(*token_flags(tmp_path), "--object-store-cache-limit", str(3 * SIZE))
    alice, bob = caller(replica, "alice"), caller(replica, "bob")
    assert [send(bob, number, keep=False).status for number in range(4)] == [200, 200, 200, 507]
    send(alice, 9, keep=False).ok()
    send(bob, 4, keep=False).problem(507, "no_space")
    assert has(alice, 9)
    wait_until(lambda: len(farm.copies()) == 3, "the bytes to go")
    send(bob, 4).ok()


def test_a_wrong_date_of_the_database_neither_removes_data_nor_stops_time(farm):
    def move_date(days):
        farm.database.execute(
            "CREATE OR REPLACE FUNCTION microseconds() RETURNS bigint LANGUAGE sql AS 'SELECT "
            f"CAST((extract(epoch FROM clock_timestamp()) + {days} * 86400) * 1e6 AS bigint)'")
    replica = farm.replica("--retention", "30d", "--object-store-cache-age", "1s")
    send(replica, 0).ok()
    for days in 365, 0:
        move_date(days)
        send(replica, 1, keep=False).ok()
        wait_until(lambda: not has(replica, 1), "the cached file to expire")
        assert has(replica, 0)


def test_limits_that_were_not_given_are_left_to_the_first_replica(farm, tmp_path):
    assert set(set_limits(farm, tmp_path).values()) == {"unset"}
    assert set_limits(farm, tmp_path, "--retention", "30d")["data-limit"] == "unset"
    assert farm.replica("--data-limit", "40T").status()["quota"]["limit"] == 40 << 40
    assert set_limits(farm, tmp_path)["retention"] == "30d"
