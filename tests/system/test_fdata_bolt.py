"""Profiles are fed to the real llvm-bolt, which must attach their counts to the right code."""

import re

import pytest

from harness.toolchain import run

MAIN = r"""
# BRANCHES: 0 [unknown] 0 1 main 0 0 1
# BRANCHES: 1 main #call_site# 1 step/a.c/1 0 0 10
# BRANCHES: 1 main #back_edge# 1 main #loop_head# 1 9
# BRANCHES: 1 main #back_edge# 1 main #loop_done# 0 1
# BRANCHES: 0 [unknown] 0 1 spare\ part #spare\ part# 0 3
# BRANCHES: 0 [unknown] 0 1 step/b.c/1 0 0 77
# BRANCHES: 1 step/b.c/1 #test/b.c/1# 1 step/b.c/1 #odd/2# 4 70
# BRANCHES: 1 step/b.c/1 #test/b.c/1# 1 step/b.c/1 #even/2# 0 7

# SAMPLES: 1 main 0 6
# SAMPLES: 1 step/2 #step/b.c/1# 40

# AGGREGATED: B #back_edge# #loop_head# 9 1
# AGGREGATED: B #call_site# #step/a.c/1# 10 0

# PLAIN: 1 step #step# 1 step #step# 0 5
# PLAIN: 1 main/1 #back_edge# 1 main/1 #loop_head# 1 9

        .globl main, "spare part"
        .type main, @function
main:   pushq %rbx
        movl $10, %ebx
loop_head:
        movl %ebx, %edi
call_site:
        call step
        decl %ebx
back_edge:
        jnz loop_head
loop_done:
        xorl %eax, %eax
        popq %rbx
        ret
        .size main, .-main

        .type "spare part", @function
"spare part":
        ret
        .size "spare part", .-"spare part"
"""
STEP = """
        .type step, @function
step:   testb $1, %dil
test:   jnz odd
even:   xorl %eax, %eax
        ret
odd:    movl $1, %eax
        ret
        .size step, .-step
        .section .note.GNU-stack, "", @progbits
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bolt")
    (folder / "a.s").write_text('.file "a.c"\n' + MAIN + STEP)
    (folder / "b.s").write_text('.file "b.c"\n' + STEP)
    run("gcc", "-no-pie", "-Wl,--emit-relocs", "a.s", "b.s", "-o", "app", cwd=folder)
    return folder


@pytest.fixture
def profile(shared_client, folder, tmp_path):
    def make(prefix, *flags):
        shared_client.run("fdata", "-e", "app", "--prefix", prefix, *flags, "-o",
                          tmp_path / "profile", "a.s", cwd=folder)
        return tmp_path / "profile"
    return make


def graphs(folder, profile):
    """BOLT's account of each function that has a count, by name."""
    output = run("llvm-bolt-19", folder / "app", "-o", profile.with_name("bolted"), "--data",
                 profile, "--report-stale", "--print-cfg")
    assert "stale" not in output
    found = re.findall(r'^Binary Function "(.+?)(?:\(\*\d+\))?" after building cfg(.*?)^End of',
                       output, re.M | re.S)
    return {name: graph for name, graph in found if re.search(r"Exec Count  : [1-9]", graph)}


def counts(graphs):
    return {name: int(re.search(r"Exec Count  : (\d+)", text)[1]) for name, text in graphs.items()}


def test_branches_attach_to_global_local_and_spaced_names(folder, profile):
    found = graphs(folder, profile("BRANCHES"))
    assert counts(found) == {"main": 1, "step/1": 10, "step/2": 77, "spare part": 3}
    assert "(mispreds: 1, count: 9)" in found["main"]
    assert "(mispreds: 4, count: 70)" in found["step/2"]


def test_samples_attach(folder, profile):
    assert set(graphs(folder, profile("SAMPLES", "--no-lbr"))) == {"main", "step/2"}


def test_preaggregated_addresses_lead_back_to_their_labels(folder, profile, tmp_path):
    run("llvm-bolt-19", folder / "app", "--aggregate-only", "--pa", "-p", profile("AGGREGATED"),
        "-o", tmp_path / "aggregated")
    assert sorted((tmp_path / "aggregated").read_text().splitlines()) == [
        "1 main 8 1 step/1 0 0 10", "1 main f 1 main 6 1 9"]


def test_the_names_that_draw_a_warning_do_attach_to_nothing(folder, profile):
    assert graphs(folder, profile("PLAIN")) == {}
