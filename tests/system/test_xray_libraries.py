"""The functions of shared libraries in XRay logs, whose ids carry the library's number."""

import pytest

from harness.toolchain import build_id, compile_program, run
from harness.xray import ENTER, EXIT, basic_log, basic_record

XRAY = "-fxray-instrument", "-fxray-instruction-threshold=1", "-fno-xray-link-deps"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Clang 19's runtime does not register libraries, but their maps are those of later ones."""
    folder = tmp_path_factory.mktemp("libraries")
    for name, functions in (("app", ["helper", "main"]), ("libsum.so", ["add", "total"]),
                            ("libio.so", ["fill", "drain", "flush"])):
        source = "".join(f"int {function}(void) {{ return 0; }}\n" for function in functions)
        compile_program(folder / name, source, *XRAY, "-fPIC", "-shared", compiler="clang-19")
    for name, ids in (("one", [2, 2 << 24 | 2, 2 << 24 | 1]), ("alone", [1 << 24 | 1]),
                      ("two", [2, 1 << 24 | 2, 2 << 24 | 3])):
        records = [(ENTER, number) for number in ids] + [(EXIT, number) for number in ids[::-1]]
        (folder / name).write_bytes(basic_log(
            basic_record(kind, number, ticks) for ticks, (kind, number) in enumerate(records)))
    (folder / "map").write_text(run("llvm-xray-19", "extract", "--symbolize", folder / "app"))
    return folder


@pytest.fixture
def convert(shared_client, folder):
    def deepest_stack(arguments, **options):
        result = shared_client.run("xray", "--format", "folded", *arguments.split(), cwd=folder,
                                   **options)
        stacks = [line.split()[0] for line in result.stdout.splitlines()]
        return max(stacks, key=len, default=""), result.stderr
    return deepest_stack


@pytest.mark.parametrize("arguments, stack", [
    ("-e app -e libsum.so one", "main;total;add"), ("-e libsum.so -e app one", "main;total;add"),
    ("--map map -e libsum.so one", "main;total;add"), ("-e app -e libio.so alone", "fill"),
    ("-e app --module library#2=libio.so --module library#1=libsum.so two", "main;total;flush"),
    ("--map map --module library#1=libsum.so --module library#2=libio.so two", "main;total;flush")])
def test_a_librarys_functions_have_their_names(convert, arguments, stack):
    printed, warnings = convert(arguments)
    assert printed == stack and "unresolved" not in warnings


@pytest.mark.parametrize("files", ["-e app", "-e app -e libsum.so -e libio.so"])
def test_libraries_that_cannot_be_told_keep_their_numbers(convert, files):
    stack, warnings = convert(f"{files} two")
    assert stack == f"main;#{1 << 24 | 2};#{2 << 24 | 3}"
    assert "library#1: the log has only this library's number" in warnings


def test_a_library_that_lacks_the_functions_is_refused(convert):
    _, error = convert("-e app --module library#1=libio.so --module library#2=libsum.so two",
                       status=1)
    assert "library#2: " in error and "its map lacks 1 of the log's 1 functions" in error


def test_the_api_binds_the_program_by_build_id_and_a_library_by_its_part(daemon, folder):
    daemon.upload(folder / "app")
    parts = [("trace", folder / "one"), ("binary", folder / "libsum.so")]
    reply = daemon.post("/v1/xray", parts=parts, format="folded", build_id=build_id(folder / "app"))
    assert "main;total;add " in reply.ok().text
