"""Symbol lists of ELF files: the route, the command and symbol_extractor.py."""

import json
import sys

import pytest

from harness.programs import BUILD
from harness.toolchain import build_id, compile_program, run, search_path

MODULE = BUILD / "compat/symbol_extractor.py"


def function(name, size, kind="function"):
    return f'.type "{name}", @{kind}\n"{name}": .skip {size}\n.size "{name}", {size}\n'


FIRST = "\n".join([
    ".text", "label:", function("helper", 16), function("OUTLINED_FUNCTION_0", 4),
    function("table", 12, "object"), function("alias", 0), function("_ZN4shop3addEi", 32),
    '.section .hot, "ax"', function("hot", 8), ".data", function("datum", 4, "object"),
    function("linker_script_start_of_text", 4, "object"), ".set absolute, 0x77", ""])
SECOND = "\n".join([".text", function("helper", 8), function("OUTLINED_FUNCTION_0", 4)])
TEXT_ROWS = [
    "0x1000\t16\t.text\thelper", "0x1010\t4\t.text\tOUTLINED_FUNCTION_0",
    "0x1014\t12\t.text\ttable", "0x1020\t0\t.text\talias", "0x1020\t32\t.text\t_ZN4shop3addEi",
    "0x9004\t0\t.text\tlinker_script_start_of_text",
    "0x1040\t8\t.text\thelper", "0x1048\t4\t.text\tOUTLINED_FUNCTION_0"]


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    folder = tmp_path_factory.mktemp("symbols")
    run("as", "-o", "first.o", input=FIRST, cwd=folder)
    run("as", "-o", "second.o", input=SECOND, cwd=folder)
    run("ld.lld-19", "--build-id", "-e", "0", "--image-base=0", "-Ttext=0x1000", "-Tdata=0x9000",
        "--section-start=.hot=0x5000", "first.o", "second.o", "-o", "app", cwd=folder)
    return folder / "app"


@pytest.fixture
def python(shared_client):
    """Runs Python with the module in reach, and no tool."""
    env = {"PYTHONPATH": str(MODULE.parent), "PYTHONDONTWRITEBYTECODE": "1", "PATH": ""}
    return lambda *arguments, **options: shared_client.run(
        *arguments, program=sys.executable, env=env, **options)


def readelf_rows(binary):
    (file,) = json.loads(run("llvm-readelf-19", "--syms", "--elf-output-style=JSON", binary))
    symbols = [entry["Symbol"] for entry in file["Symbols"]]
    return [f"{s['Value']:#x}\t{s['Size']}\t.text\t{s['Name']['Name']}" for s in symbols
            if s["Section"]["Name"] == ".text" and s["Type"]["Name"] not in ("None", "Section")]


def test_the_default_is_text_in_the_order_of_the_table(shared_client, app):
    result = shared_client.run("symbols", app)
    assert result.stdout.splitlines() == TEXT_ROWS
    assert "1 name is repeated (helper)" in result.stderr


@pytest.mark.parametrize("selection, added", [
    ("code", ["0x5000\t8\t.hot\thot"]),
    ("defined", ["0x1000\t0\t.text\tlabel", "0x5000\t8\t.hot\thot", "0x9000\t4\t.data\tdatum",
                 "0x9004\t4\t.data\tlinker_script_start_of_text", "0x77\t0\t-\tabsolute"])])
def test_wider_selections_add_symbols(shared_client, app, selection, added):
    rows = shared_client.run("symbols", "--select", selection, app).stdout.splitlines()
    assert [row for row in rows if row not in TEXT_ROWS] == added


def test_groups_and_repeated_names(shared_client, app):
    def rows(*flags):
        return shared_client.run("symbols", *flags, app).stdout.splitlines()
    assert rows("--group", "address", "--demangle")[2:] == [
        "0x1014\ttable", "0x1020\talias\tshop::add(int)", "0x1040\thelper",
        "0x1048\tOUTLINED_FUNCTION_0", "0x9004\tlinker_script_start_of_text"]
    assert rows("--group", "name")[:3] == [
        "helper\t0x1000\t0x1040", "OUTLINED_FUNCTION_0\t0x1010\t0x1048", "table\t0x1014"]
    assert rows("--repeated") == [TEXT_ROWS[0], TEXT_ROWS[6]]


def test_the_route_answers_in_json(daemon, app):
    route = f"/v1/binaries/{build_id(app)}/symbols"
    daemon.get(route).problem(404, "missing")
    daemon.upload(app)
    listing = daemon.get(route, demangle=True).ok().json
    assert listing["symbols"][4] == {
        "name": "_ZN4shop3addEi", "demangled": "shop::add(int)", "address": "0x1020", "size": 32,
        "section": ".text", "type": "function", "binding": "local"}
    (repeated,) = listing["repeated"]
    assert [symbol["address"] for symbol in repeated["symbols"]] == ["0x1000", "0x1040"]
    groups = daemon.get(route, group="address").ok().json["groups"]
    assert {group["address"]: len(group["symbols"]) for group in groups} == {
        "0x1000": 1, "0x1010": 1, "0x1014": 1, "0x1020": 2, "0x1040": 1, "0x1048": 1, "0x9004": 1}
    daemon.get(route, select="all").problem(400, "bad_option")


@pytest.mark.parametrize("flags", [["-c"], ["-Wl,--emit-relocs"], ["-fuse-ld=mold"], ["-static"]])
def test_the_list_is_readelfs_without_section_symbols(python, tmp_path, flags):
    binary = compile_program(tmp_path / "app", """
        static int twice(int x) { return 2 * x; }
        static void *choose(void) { return twice; }
        int chosen(int) __attribute__((ifunc("choose")));
        __attribute__((weak)) int main(void) { return chosen(0); }
        """, *flags)
    rows = python(MODULE, binary).stdout.splitlines()
    assert rows == readelf_rows(binary) and any(row.endswith("\tchosen") for row in rows)


def test_odd_names_are_printed_as_they_are(python, tmp_path):
    names = ["foo@V1", "café", "spare part", "$a"]
    run("as", "-o", tmp_path / "odd.o", input="".join(function(name, 1) for name in names))
    rows = python(MODULE, tmp_path / "odd.o").stdout.splitlines()
    assert [row.split("\t")[3] for row in rows] == names


@pytest.mark.parametrize("target, address", [("thumbv7-linux-gnueabi", 1), ("aarch64-linux", 0)])
def test_arm_mapping_symbols_are_left_out(shared_client, tmp_path, target, address):
    binary = tmp_path / "arm.o"
    run("clang-19", f"--target={target}", "-mthumb" if address else "-O0", "-c", "-xc", "-", "-o",
        binary, input="int f(void) { return 1; }")
    assert " $" in run("llvm-readelf-19", "--syms", binary)
    (row,) = shared_client.run("symbols", "--select", "defined", binary).stdout.splitlines()
    assert row.startswith(f"{address:#x}\t") and row.endswith("\tf")


def test_other_text_sections_are_pointed_out(shared_client, tmp_path):
    binary = compile_program(tmp_path / "f.o", "void f(void) {}", "-c", "-ffunction-sections")
    result = shared_client.run("symbols", binary)
    assert result.stdout == "" and "select 'code'" in result.stderr
    assert shared_client.run("symbols", "--select=code", binary).stdout.endswith("\t.text.f\tf\n")


def test_a_stripped_file_lists_nothing_whatever_else_is_stored(client, tmp_path):
    full = compile_program(tmp_path / "lib.so", "static void own(void) {} void api(void) {}",
                           "-shared", "-nostdlib")
    stripped = tmp_path / "stripped.so"
    run("strip", full, "-o", stripped)

    def names(*flags):
        result = client.run("symbols", *flags, stripped)
        return [row.split("\t")[3] for row in result.stdout.splitlines()], result.stderr
    listed, said = names("--fallback")
    assert listed == ["api"] and "it is stripped" in said
    client.run("upload", full)
    assert names("--fallback") == (["own", "api"], "")
    listed, said = names()
    assert listed == [] and "stripped.so: it is stripped" in said


def test_gcc_bytecode_is_explained(python, tmp_path):
    result = python(MODULE, compile_program(tmp_path / "f.o", "void f(void) {}", "-c", "-flto"))
    assert result.stdout == "" and "no machine code" in result.stderr


@pytest.mark.parametrize("fault", ["missing", "truncated", "text", "archive"])
def test_a_bad_file_gets_one_line(python, tmp_path, app, fault):
    path = tmp_path / "input"
    if fault == "archive":
        run("ar", "rc", path, app.with_name("first.o"))
    elif fault != "missing":
        path.write_bytes(app.read_bytes()[:300] if fault == "truncated" else b"notes\n")
    result = python(MODULE, path, status=1)
    (line,) = result.stderr.splitlines()
    assert result.stdout == "" and str(path) in line and ("`ar x`" in line) == (fault == "archive")


def test_the_script_warns_in_the_original_words(python, app):
    result = python(MODULE, app)
    assert result.stdout.splitlines() == TEXT_ROWS
    assert result.stderr == (
        "WARNING:root:1 symbols repeated with multiple offsets:\n helper 4096 4160\n")
    assert python(MODULE, status=2).stderr == "usage: symbol_extractor.py FILE\n"


def test_the_module_has_the_original_functions(python, app):
    result = python("-c", """if True:
        import json, sys, symbol_extractor as s
        s.CheckLlvmNmExists()
        infos = s.SymbolInfosFromBinary(sys.argv[1])
        print(json.dumps([
            infos[0]._asdict(), s.START_OF_TEXT_SYMBOL,
            [info.name for info in s.GroupSymbolInfosByOffset(infos)[0x1020]],
            [info.offset for info in s.GroupSymbolInfosByName(infos)["helper"]],
            s.CreateNameToSymbolInfo(reversed(infos))["helper"].offset]))
        """, app)
    assert result.json == [
        {"name": "helper", "offset": 0x1000, "size": 16, "section": ".text"},
        "linker_script_start_of_text", ["alias", "_ZN4shop3addEi"], [0x1000, 0x1040], 0x1000]
    assert "Symbol helper appears at 2 offsets: 0x1040,0x1000" in result.stderr


def test_any_name_is_demangled_as_by_llvm_cxxfilt(python):
    names = ["_ZNSt6vectorIS_IiSaIiEESaIS1_EE5clearEv", "_Z1fv.cold", "_RNvC4shop3add", "main",
             "_Zbroken"]
    result = python("-c", "import sys, symbol_extractor as s\n"
                    "for name in sys.argv[1:]: print(s.DemangleSymbol(name))", *names)
    assert result.stdout == run("llvm-cxxfilt", *names, env={"PATH": search_path()})


def test_the_installed_module_finds_its_client(shared_client, installed, app):
    result = shared_client.run(installed / "libexec/tracesym/compat/symbol_extractor.py", app,
                               program=sys.executable, env={"PATH": ""})
    assert result.stdout.splitlines() == TEXT_ROWS
