"""Quotas and retention of data."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.catalogs import CATALOGS, assert_holds, assert_sound, execute
from harness.daemon import wait_until
from harness.store import Fleet, stored_files
from harness.tiny import ask, build_tiny
from harness.toolchain import compile_program

SIZE = 100_000

pytestmark = pytest.mark.parametrize("catalog", CATALOGS)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return build_tiny(tmp_path_factory.mktemp("quotas") / "app")


def variant(tiny, number, size=SIZE):
    """The same binary under another digest."""
    return (tiny.full.read_bytes() + b"%d" % number).ljust(size, b"\0")


def send(daemon, body, **options):
    return daemon.post("/v1/binaries", body, index=False, **options)


def test_the_quota_refuses_new_data_until_some_is_deleted(start_daemon, tiny):
    daemon = start_daemon("--data-limit", str(2 * SIZE))
    first, second = (send(daemon, variant(tiny, number)).ok().json["digest"] for number in (1, 2))
    assert "--data-limit" in send(daemon, variant(tiny, 3)).problem(507, "quota_exceeded")["detail"]
    assert_holds(daemon, first, second)
    send(daemon, variant(tiny, 1)).ok()
    send(daemon, variant(tiny, 3), keep=False).ok()

    daemon.restart()
    send(daemon, variant(tiny, 3)).problem(507, "quota_exceeded")
    daemon.delete(f"/v1/binaries/{first}").ok()
    assert send(daemon, variant(tiny, 3)).ok().json["keep"]
    assert daemon.status()["data_bytes"] == 2 * SIZE


def test_a_small_file_pays_for_its_long_row(daemon, tmp_path):
    # Every split unit names its folder, which the file holds once.
    units = [tmp_path / f"unit{number}.c" for number in range(20)]
    for unit in units:
        unit.write_text(f"int {unit.stem}(void) {{ return 0; }}\n")
    program = compile_program(tmp_path / "app", "int main(void) { return 0; }", *units,
                              "-gsplit-dwarf", f"-fdebug-prefix-map={tmp_path}={'/folder' * 500}")
    assert program.stat().st_size < 50_000
    send(daemon, program.read_bytes(), keep=False).ok()
    digest = send(daemon, program.read_bytes()).ok().json["digest"]
    assert daemon.status()["quota"]["bytes"] > 20 * 3500
    assert_sound(daemon)
    daemon.delete(f"/v1/binaries/{digest}").ok()
    assert daemon.status()["quota"]["bytes"] == 0


def test_uploads_at_once_do_not_pass_the_quota(start_daemon, tiny):
    daemon = start_daemon("--data-limit", str(3 * SIZE))
    with ThreadPoolExecutor(8) as pool:
        statuses = pool.map(lambda number: send(daemon, variant(tiny, number)).status, range(8))
    assert sorted(statuses) == [200] * 3 + [507] * 5
    assert daemon.status()["data_bytes"] == 3 * SIZE


def test_the_total_limit_spans_spaces(start_daemon, tiny):
    daemon = start_daemon("--total-data-limit", str(2 * SIZE), "--data-limit", str(2 * SIZE),
                          "--listen", "127.0.0.1:0", "--anonymous")
    send(daemon, variant(tiny, 1)).ok()
    send(daemon.tcp, variant(tiny, 2)).ok()
    refusal = send(daemon, variant(tiny, 3)).problem(507, "quota_exceeded")
    assert "--total-data-limit" in refusal["detail"]


def test_retention_counts_from_the_last_upload(start_daemon, tiny):
    daemon = start_daemon("--retention", "1d")
    old, renewed, read = (send(daemon, variant(tiny, n)).ok().json["digest"] for n in range(3))
    execute(daemon, "UPDATE files SET kept_at = kept_at - 23 * 3600e6")
    send(daemon, variant(tiny, 1)).ok()
    assert ask(daemon, read, tiny.local) == ("helper", 1)
    daemon.stop()
    execute(daemon, "UPDATE files SET kept_at = kept_at - 2 * 3600e6")
    daemon.start()
    wait_until(lambda: stored_files(daemon.state) == {renewed}, "the retention")
    assert_holds(daemon, renewed)
    daemon.get(f"/v1/binaries/{old}").problem(404, "missing")
    assert daemon.status()["data_bytes"] == SIZE


def test_a_binary_that_is_stored_as_a_trace_too_must_fit_twice(start_daemon, tmp_path):
    fleet = Fleet(tmp_path)
    daemon = start_daemon("--data-limit", str(len(fleet.binary(1)) + 100))
    daemon.post("/v1/binaries", fleet.binary(1)).ok()
    daemon.post("/v1/traces", fleet.binary(1), kind="crashlog").problem(507, "quota_exceeded")


def test_an_upload_renews_a_file_before_any_retention_is_set(daemon, tmp_path):
    stored = daemon.post("/v1/binaries", Fleet(tmp_path).binary(1)).ok().json["digest"]
    execute(daemon, "UPDATE files SET kept_at = 1")
    daemon.post(f"/v1/binaries/{stored}/keep").ok()
    execute(daemon, "DELETE FROM files WHERE kept_at = 1")
    assert daemon.status()["binaries"] == 1
