"""Saves what this build stores, for every later one to open: python3 -m cases.release

The archive has a state folder, its backup, and a bucket with a dump of its database, all with the
same uploads, and in facts.json what the toolchain says of those."""

import json
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Callable
from zipfile import ZIP_LZMA, ZipFile

from harness.access import caller, token_flags
from harness.daemon import Daemon, wait_until
from harness.programs import BUILD
from harness.replicas import PREFIX, Farm
from harness.store import digest_of, maintain
from harness.tiny import Tiny, build_tiny
from harness.toolchain import run

ARCHIVES = Path(__file__).with_name("releases")


def trace_of(program: Tiny) -> bytes:
    return f"# build-id {program.build_id} (app)\n{program.local:#x} (app)\n".encode()


def fill(daemon: Daemon, uploads: dict[str, list[Path]], trace: bytes) -> None:
    for name, files in uploads.items():
        for file in files:
            caller(daemon, name).upload(file)
    caller(daemon, "alice").post("/v1/traces", trace, name="run.trace").ok()


def fill_bucket(farm: Farm, folder: Path, rename: Callable[[str], str] = str) -> None:
    for path in folder.rglob("*"):
        if path.is_file():
            farm.s3.put(f"{PREFIX}/{rename(str(path.relative_to(folder)))}", path.read_bytes())


def add_folder(archive: ZipFile, name: str, folder: Path) -> None:
    for path in sorted(folder.rglob("*")):
        if path.is_file():
            archive.write(path, name / path.relative_to(folder))


def save(archive: ZipFile, scratch: Path, cleanup: ExitStack) -> None:
    whole, split = (build_tiny(scratch / name, f"-ffile-prefix-map={scratch}=/src", name=name)
                    for name in ("whole", "split"))
    uploads = {"alice": [whole.full], "farm": [split.stripped(link=True), split.debug()]}
    archive.writestr("facts.json", json.dumps({
        "whole": [whole.build_id, whole.local], "split": [split.build_id, split.local],
        "names": {digest_of(file.read_bytes()): file.name
                  for files in uploads.values() for file in files},
        "trace": digest_of(trace_of(whole))}))

    daemon = cleanup.enter_context(Daemon(*token_flags(scratch)))
    fill(daemon, uploads, trace_of(whole))
    daemon.stop()
    add_folder(archive, "state", daemon.state)
    assert maintain(daemon.state, "--backup", scratch / "backup").returncode == 0
    add_folder(archive, "backup", scratch / "backup")

    farm = Farm(cleanup)
    replica = farm.replica(*token_flags(scratch))
    fill(replica, uploads, trace_of(whole))
    wait_until(lambda: farm.s3.names(r"\.index\."), "an index")
    replica.stop()
    archive.writestr("database.sql", farm.database.dump())
    for key, body in farm.s3.objects.items():
        archive.writestr("bucket" + key.removeprefix(PREFIX), body)


def main() -> None:
    version = run(BUILD / "tracesymd", "--version").split()[-1]
    with (tempfile.TemporaryDirectory() as scratch, ExitStack() as cleanup,
          ZipFile(ARCHIVES / f"{version}.zip", "x", ZIP_LZMA) as archive):
        save(archive, Path(scratch), cleanup)


if __name__ == "__main__":
    main()
