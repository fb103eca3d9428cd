"""A set-uid child keeps its rights, and `record` says that it is missing from the trace."""

import os
import shutil
from pathlib import Path

import pytest

from harness.postgres import NOBODY
from harness.recording import calls_of, instrumented, names
from harness.toolchain import compile_program, run

WAYS = {
    "execve": "execve(path, argv, environ)", "execv": "execv(path, argv)",
    "execvp": "execvp(name, argv)", "execvpe": "execvpe(name, argv, environ)",
    "execl": "execl(path, name, flag, NULL)", "execlp": "execlp(name, name, flag, NULL)",
    "execle": "execle(path, name, flag, NULL, environ)",
    "spawn": "_exit(posix_spawn(NULL, path, NULL, NULL, argv, environ) || wait(NULL) < 0)",
    "spawnp": "_exit(posix_spawnp(NULL, name, NULL, NULL, argv, environ) || wait(NULL) < 0)",
    "system": '_exit(system("$CHILD --version"))',
}
PARENT = """
#define _GNU_SOURCE
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
__attribute__((noipa)) int after(int status) { return status; }
int main(int count, char **words) {
    char *path = getenv("CHILD"), *name = basename(path), *flag = "--version";
    char *argv[] = { name, flag, NULL };
    int status;
    if (!fork()) { %s _exit(9); }
    wait(&status);
    return after(status != 0);
}
""" % "".join(f'if (!strcmp(words[1], "{way}")) {call};\n' for way, call in WAYS.items())


@pytest.fixture(scope="module")
def child(tmp_path_factory):
    """Only root can make such a program. The system's `su` serves for other users."""
    if os.geteuid():
        return Path("/usr/bin/su")
    program = compile_program(tmp_path_factory.mktemp("set-id") / "whoami", """
        #include <stdio.h>
        #include <unistd.h>
        int main(void) { printf("%d\\n", geteuid()); }
    """)
    shutil.chown(program, NOBODY)
    program.chmod(0o4755)
    assert run(program) == f"{NOBODY}\n"
    return program


@pytest.fixture(scope="module")
def parents(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parents")
    return {"hooks": instrumented(folder / "hooks", PARENT),
            "plain": compile_program(folder / "plain", PARENT, "-O2"),
            "static": compile_program(folder / "static", PARENT, "-O2", "-static")}


@pytest.mark.parametrize("build, kind, way", [
    *(("hooks", "calltree", way) for way in WAYS),
    ("hooks", "cygprofile", "execv"),
    *((build, "cygprofile", way) for build in ("plain", "static")
      for way in ("execvp", "spawn", "system")),
])
def test_a_set_uid_child_runs_as_ever_and_is_named(private_client, parents, child, tmp_path,
                                                   build, kind, way):
    env = {"CHILD": str(child), "PATH": f"/absent:{child.parent}:/bin"}
    result = private_client.run("record", "--kind", kind, "-o", tmp_path / "trace", "--",
                                parents[build], way, env=env)
    assert result.stdout == run(child, "--version")
    assert f"{child} is set-uid" in result.stderr and result.stderr.count("\n") == 1
    assert "after" in names(calls_of(kind, (tmp_path / "trace").read_text()))


def test_an_ordinary_child_is_no_cause_for_a_warning(private_client, parents, tmp_path):
    result = private_client.run("record", "-o", tmp_path / "trace", "--", parents["hooks"],
                                "execle", env={"CHILD": "/bin/cat"})
    assert "coreutils" in result.stdout and not result.stderr
