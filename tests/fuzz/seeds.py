"""The first inputs of each target: the small files of seeds/, and what real tools make now."""

import gzip
import io
import re
import shutil
import struct
import subprocess
import tarfile
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import perf, profilers, xray
from harness.dump_writer import Core
from harness.dumps import Dumped
from harness.programs import BUILD
from harness.toolchain import run, search_path

FOLDER = Path(__file__).parent / "seeds"
Seeds = dict[str, bytes]

BUILD_BINARIES = r"""
link='-shared -nostdlib -Wl,--build-id,-z,noseparate-code,-z,norelro,-z,max-page-size=16'
gcc="g++ -O2 -fPIC -fno-exceptions -fno-asynchronous-unwind-tables -fdebug-prefix-map=$PWD=/src"
clang="clang++ -O2 -fPIC -fno-exceptions -fdebug-compilation-dir=/src"
clang="$clang -fuse-ld=lld -Qunused-arguments"
$gcc -g $link program.cc -o gcc
$gcc -gdwarf-3 -m32 $link program.cc -o gcc-32
$gcc -gdwarf-4 -ffunction-sections -c program.cc -o object
$gcc -gdwarf-4 -gsplit-dwarf $link program.cc -o split4
$clang -g -ffunction-sections -fxray-instrument -fxray-instruction-threshold=1 $link program.cc \
    -o xray
$clang -g -gsplit-dwarf -ffunction-sections -c program.cc -o split5.o
$clang $link split5.o -o split5
$clang -g --target=aarch64_be-linux-gnu $link program.cc -o big-endian
$clang -g --target=thumbv7-linux-gnueabi $link program.cc -o thumb
$clang -g --target=riscv64-linux-gnu -c program.cc -o riscv
$clang -flto -c program.cc -o bitcode
gcc -s $link go_table.s -o go
gcc -s -static -nostdlib -Wl,-N -Wa,--defsym,GO=13 go_table.s -o go-13
llvm-objcopy --strip-sections gcc sectionless
llvm-dwp split5.dwo -o split5.dwp
llvm-dwp split4-program.dwo -o split4.dwp
objcopy --compress-debug-sections=zlib gcc zlib
objcopy --compress-debug-sections=zlib-gnu gcc zdebug
objcopy --compress-debug-sections=zstd gcc zstd
objcopy --only-keep-debug gcc debug
objcopy --strip-all --add-gnu-debuglink=debug gcc stripped
objcopy --strip-debug debug mini && xz mini
objcopy --add-section .gnu_debugdata=mini.xz stripped minidebug
cp gcc dwz && cp gcc twin && dwz -m shared dwz twin
cp gcc sup && cp gcc twin && dwz --dwarf-5 -m shared5 sup twin
"""

SINGLES = ["gcc", "gcc-32", "object", "xray", "big-endian", "thumb", "riscv", "bitcode", "zlib",
           "zdebug", "zstd", "minidebug", "go", "go-13", "sectionless"]
# A program, and its companions by role.
FAMILIES = [
    ("stripped", {"debug": "debug"}),
    ("dwz", {"dwz": "shared"}),
    ("sup", {"dwz": "shared5"}),
    ("split4", {"dwo": "split4-program.dwo"}),
    ("split4", {"dwo": "split4.dwp"}),
    ("split5", {"dwo": "split5.dwo"}),
    ("split5", {"dwo": "split5.dwp"}),
]


def files_in(folder: Path) -> Seeds:
    return {path.name: path.read_bytes() for path in sorted(folder.glob("*"))}


@cache
def binaries() -> Seeds:
    with TemporaryDirectory() as folder:
        shutil.copy(FOLDER / "program.cc", folder)
        shutil.copy(Path(__file__).parents[1] / "cases/go_table.s", folder)
        run("sh", "-ec", BUILD_BINARIES, cwd=Path(folder), env={"PATH": search_path()})
        return files_in(Path(folder))


def zstd(data: bytes, *flags: str) -> bytes:
    return subprocess.run(["zstd", "-c", *flags], input=data, stdout=subprocess.PIPE,
                          check=True).stdout


def indexer() -> Seeds:
    return {"+".join([program, *companions.values()]): binaries()[program] + b"".join(
        f"\n--companion {role}\n".encode() + binaries()[name] for role, name in companions.items())
        for program, companions in FAMILIES} | {name: binaries()[name] for name in SINGLES}


def image_of(binary: bytes) -> bytes:
    with TemporaryDirectory() as folder:
        Path(folder, "binary").write_bytes(binary)
        records = subprocess.run([BUILD / "tracesym-indexer", "locals", "program=binary"],
                                 cwd=folder, stdout=subprocess.PIPE, check=True).stdout
    frames = {}
    while records:
        block, size = struct.unpack_from("=II", records)
        frames[block], records = records[8:8 + size], records[8 + size:]
    return zstd(b"".join(frames[block] for block in sorted(frames)[:-1]), "-d")


def index() -> Seeds:
    return {name: image_of(binaries()[name]) for name in ("gcc", "object", "xray", "debug")}


def xray_logs() -> Seeds:
    seeds = {"map": xray.yaml_map("main", "it's")}
    recipes = {
        "basic": xray.RECIPES["basic-args"],
        "fdr": xray.Recipe("fdr", "events.c", "-O0 -DCUSTOM -DTYPED", "buffer_size=1024"),
        "threads": xray.Recipe("fdr", "threads.c", "", "buffer_size=256 buffer_max=64", "3"),
    }
    with TemporaryDirectory() as folder:
        for name, recipe in recipes.items():
            seeds[name] = xray.record(Path(folder, name), recipe).log.read_bytes()[:2048]
        lines = run("llvm-xray-19", "convert", "-f", "yaml", f"{folder}/basic/log").splitlines()
        program = xray.build(Path(folder), xray.Recipe("basic", "events.c", "-DCUSTOM -DTYPED"))
        run(BUILD / "tracesymc", "record", "--kind", "xray", "-o", f"{folder}/timed", "--", program)
        seeds["timed"] = Path(folder, "timed").read_bytes()
    return seeds | {"yaml": "\n".join([*lines[:16], "...\n"]).encode()}


def perf_recordings() -> Seeds:
    ways = {"chains": ("-g", "--buildid-mmap"), "stacks": ("--call-graph", "dwarf,64"),
            "zstd": ("-g", "-z"), "events": ("-g", "-e", "minor-faults/call-graph=no/"),
            "folder": ("-g", "--threads=package")}
    flags = "-e", "page-faults", "-c", "20"
    with TemporaryDirectory() as name:
        folder = Path(name)
        for way, more in ways.items():
            perf.record(folder / way, "sh", "-c", "sleep 0; :", flags=flags + more)
        run("sh", "-ec", "tar -b1 -cf archive folder; rm -r folder; "
            f"perf record -q -g {' '.join(flags)} -o - true >pipe; "
            "perf script -i chains >script; perf script -G -i events >flat; rm -rf .debug",
            cwd=folder, env={"HOME": name})
        return {f"perf-{way}": seed for way, seed in files_in(folder).items()}


def unwind() -> Seeds:
    with TemporaryDirectory() as folder:
        run("clang", "--target=aarch64-linux-gnu", "-O2", "-static", "-nostdlib", "-fuse-ld=lld",
            "-mbranch-protection=pac-ret", Path(__file__).parents[1] / "cases/aarch64_samples.c",
            "-o", "aarch64", cwd=Path(folder), env={"PATH": search_path()})
        return files_in(Path(folder)) | {name: binaries()[name] for name in ("gcc", "xray", "zlib")}


def dumps() -> Seeds:
    with TemporaryDirectory() as folder:
        app = Dumped.build(Path(folder, "a"))
        foreign = Dumped.build(Path(folder, "b"), is_aarch64=True)
        return {"core": Core(app.core("handled fault")).shrunk(),
                "gdb": Core(app.gdb_core("null")).shrunk(),
                "qemu": Core(foreign.core("handled fault")).shrunk(),
                "crashpad": app.minidump("fault")[0].read_bytes(),
                "breakpad": Core(foreign.core("null")).minidump(foreign.path, 0x55 << 32, 1 << 17,
                                                                stack=1024)}


def trace() -> Seeds:
    def shortened(profile: Path) -> bytes:
        return re.sub(rb"\w+-\w+ r[-w]-p .*\n", b"", profile.read_bytes())

    converted = profilers.folder() / "converted"
    profilers.pprof("-proto", "-output", converted, profilers.heap_profile())
    packed = [converted, *profilers.go_profiles().glob("*.pb.gz")]
    return {path.stem: gzip.decompress(path.read_bytes()) for path in packed} | {
        "gperftools": shortened(profilers.cpu_profile()),
        "tcmalloc": shortened(profilers.heap_profile()),
        "jemalloc": shortened(profilers.jemalloc_profile()),
        "utf-16": (FOLDER / "trace/call-tree").read_text().encode("utf-16")} | perf_recordings()


def request() -> Seeds:
    form = (b'--x\r\nContent-Disposition: form-data; name="depth"\r\n\r\n3\r\n--x\r\n'
            b'Content-Disposition: form-data; name=trace; filename="a \\"b"\r\n'
            b"Content-Type: text/plain\r\n\r\n0x1139 (app)\r\n--x--\r\n")
    digest, upload = "sha256-" + "ab" * 32, "-.1798204759773232.data.4096"
    names = {"record": f"files/{digest}.record.uid:0.binary.{upload}.{'c' * 32}",
             "entry": f"spaces/token:a=2Eb.binary.{digest}.{upload}",
             "pointer": f"keys/build-id:fb66.{digest}.shared.1798204759773232"}
    return {kind: f"object\n{name}".encode() for kind, name in names.items()} | {
        "form": b'multipart/form-data; boundary="x"; charset=utf-8\n' + form,
        "gzip": b"packed\n" + gzip.compress(form, mtime=0) * 2,
        "zstd": b"packed\n" + zstd(form) * 2}


def client() -> Seeds:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", format=tarfile.USTAR_FORMAT) as tar:
        member = tarfile.TarInfo("optrack_1_2")
        member.size = 5
        tar.addfile(member, io.BytesIO(b"hello"))
    body = archive.getvalue()[:2048]
    return {name: binaries()[name] for name in (
        "stripped", "gcc-32", "big-endian", "zlib", "zstd", "shared", "shared5", "split5.dwo",
        "split5.dwp", "split4-program.dwo", "split4.dwp")} | {
        "archive": b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body),
        "chunks": b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 404 Not Found\r\n"
                  b"Tracesym-Warning: caf%C3%A9\r\nTransfer-Encoding: chunked\r\n\r\n"
                  b"2;a=b\r\n{}\r\n0\r\nTrailer: 1\r\n\r\n"}


MAKERS = {"indexer": indexer, "index": index, "xray": xray_logs, "trace": trace, "client": client,
          "request": request, "unwind": unwind, "dump": dumps}


def seeds_of(target: str) -> Seeds:
    return files_in(FOLDER / target) | MAKERS[target]()
