"""scripts/demo, on the build under test."""

from harness.programs import BUILD, SOURCE
from harness.toolchain import compile_program, symbol_addresses


def demo(client, *arguments, **options):
    return client.run(*arguments, program=SOURCE / "scripts" / "demo",
                      env={"TRACESYM_BUILD": str(BUILD)}, **options).stdout


def test_it_records_and_symbolizes_the_sample(private_client):
    output = demo(private_client)
    assert "\n    int shop::with_tax<20>(int) (" in output
    assert "??" not in output


def test_it_symbolizes_a_given_trace(private_client, tmp_path):
    program = compile_program(tmp_path / "my app", "int main(void) { return 0; }")
    (tmp_path / "my trace").write_text(f"{symbol_addresses(program)['main']:#x} (my app)\n")
    output = demo(private_client, "my trace", "my app", cwd=tmp_path)
    assert output.startswith(f"main ({tmp_path}/my app.c:1:")
