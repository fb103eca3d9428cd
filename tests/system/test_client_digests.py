"""A remembered digest never stands for bytes that have changed."""

import mmap
import shutil
import tempfile
from pathlib import Path

import pytest

from harness.shop import settle
from harness.toolchain import compile_program, symbol_addresses


@pytest.mark.parametrize("place", ["/var/tmp", "/dev/shm"], ids=["disk", "memory"])
@pytest.mark.parametrize("is_mapped_first", [True, False], ids=["mapped before", "mapped after"])
def test_a_write_through_a_mapping_is_seen(shared_client, tmp_path, place, is_mapped_first):
    built = compile_program(tmp_path / "app", "void name0(void) {} int main(void) {}")
    address = hex(symbol_addresses(built)["name0"])
    with tempfile.TemporaryDirectory(dir=place) as folder:
        program = Path(shutil.copy(built, folder))

        def name():
            settle(program)
            return shared_client.run("lookup", "-e", program, address).stdout.split()[0]

        if not is_mapped_first:
            assert name() == "name0"
        with program.open("r+b") as file:
            mapping = mmap.mmap(file.fileno(), 0)
        with mapping:
            for n in 0, 1:
                mapping[:] = mapping[:].replace(b"name%d" % n, b"name%d" % (n + 1))
                assert name() == f"name{n + 1}"
        assert name() == "name2"
