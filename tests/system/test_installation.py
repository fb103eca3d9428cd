"""What `make install` lays out works from wherever it is put."""

from harness.toolchain import compile_program, symbol_addresses


def test_a_moved_installation_finds_its_own_daemon_and_indexer(installed, make_client, tmp_path):
    program = compile_program(tmp_path / "app", "int main(void) { return 0; }")
    client = make_client("private", bindir=installed / "bin")
    answer = client.run("lookup", "-e", program, hex(symbol_addresses(program)["main"]))
    assert answer.stdout.startswith(f"main\n{tmp_path}/app.c:1:")
