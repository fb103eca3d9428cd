"""Man pages, completions, the sample configuration and the package keep up with the programs."""

import re
import shlex

import pytest

from harness.programs import BUILD, SOURCE
from harness.toolchain import run

NOT_SETTINGS = {"backup", "check", "config", "help", "migrate", "prune", "repair", "restore",
                "version"}


def flags_of(*command):
    text = run(BUILD / command[0], *command[1:], "--help").split("Options:")[-1]
    return set(re.findall(r"^(?:  |  -., |      )(--[\w-]+)", text.split("Examples:")[0], re.M))


@pytest.fixture(scope="module")
def pages():
    """The flags of the daemon, and of each command that the client's source lists."""
    commands = re.findall(r"^\tX\((\w+)\)", (SOURCE / "client/command.h").read_text(), re.M)
    found = {("tracesymc", name): flags_of("tracesymc", name) for name in commands}
    assert "--load-bias" in found["tracesymc", "lookup"]
    return found | {("tracesymd",): flags_of("tracesymd")}


@pytest.fixture(scope="module")
def settings(pages):
    return {flag[2:] for flag in pages["tracesymd", ]} - NOT_SETTINGS


def man(name):
    assert run("mandoc", "-Tlint", "-Wwarning", BUILD / "man" / name) == ""
    return re.sub(".\b", "", run("mandoc", "-Tascii", BUILD / "man" / name))


def test_the_man_pages_have_every_flag(pages, settings):
    client = man("tracesymc.1")
    common, *parts = re.split(r"^   (\w+): .*", client.split("\nENVIRONMENT")[0], flags=re.M)
    texts = {("tracesymc", name): common + text for name, text in zip(parts[::2], parts[1::2])}
    texts["tracesymd", ] = man("tracesymd.8")
    for page, flags in pages.items():
        assert flags <= set(re.findall(r"^ {7}(?:-., )?(--[\w-]+)", texts[page], re.M)), page
    assert settings <= set(re.findall(r"^ +([\w-]+) = ", man("tracesymd.conf.5"), re.M))


def test_the_sample_configuration_has_every_setting_and_valid_defaults(settings, start_daemon,
                                                                       tmp_path):
    lines = dict(re.findall(r"^#([\w-]+) = (.*)", (BUILD / "systemd/tracesymd.conf").read_text(),
                            re.M))
    assert lines.keys() == settings
    (tmp_path / "conf").write_text("".join(f"{name} = {value}\n" for name, value in lines.items()
                                           if not re.search("[A-Z]{3}", value)))
    assert start_daemon("--config", tmp_path / "conf").status()["memory"]["limit"] == 1 << 30


def bash(lines):
    script = f"source {shlex.quote(str(BUILD))}/completions/tracesymc\n"
    for line in lines:
        words = re.findall(r"=|[^ =]+", line) + [""] * line.endswith(" ")
        script += (f"COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}\n"
                   f"_tracesym {shlex.join([words[0], words[-1], words[-2]])}\n"
                   'echo "${COMPREPLY[*]}"\n')
    return run("bash", "--norc", input=script)


def fish(lines):
    script = f"set fish_complete_path {shlex.quote(str(BUILD))}/completions\n"
    for line in lines:
        script += f"echo (complete -C {shlex.quote(line)} | cut -f 1 | sed 's/.*=//')\n"
    # It loads completions only for commands that exist.
    return run("fish", "--no-config", input="function tracesymc; end; function tracesymd; end\n"
               + script)


def zsh(lines):
    """Presses Tab in a real terminal, with a `compadd` that prints what it is offered."""
    return run("zsh", "-f", SOURCE / "tests/cases/complete.zsh", BUILD / "completions", *lines)


@pytest.mark.parametrize("shell", [bash, fish, zsh])
def test_completions(pages, shell, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    expected = {" ".join(page) + " --": flags for page, flags in pages.items()} | {
        "tracesymc sym": {"symbolize", "symbols"},
        "tracesymc --server private look": {"lookup"},
        "tracesymc xray --order ": {"asc", "desc"},
        "tracesymc lookup --adjust=all": {"all", "all_but_first"},
        "tracesymc xray --format tr": {"trace-event"}}
    offered = [set(line.split()) for line in shell(expected).splitlines()]
    assert dict(zip(expected, offered)) == expected


def test_the_package_needs_the_libraries_that_the_build_does():
    needed = re.findall(r"^build (\S+-dev)$", (SOURCE / "scripts/packages").read_text(), re.M)
    declared = re.findall(r"^ (\S+),$", (SOURCE / "debian/control").read_text(), re.M)
    assert set(needed) - set(declared) == {"libc6-dev"}


def test_an_edited_configuration_outlives_installing_and_uninstalling(tmp_path):
    def make(target):
        run("make", "-C", BUILD, target, f"DESTDIR={tmp_path}")

    make("install-configuration")
    (configuration,) = tmp_path.glob("**/etc/tracesym/tracesymd.conf")
    configuration.write_text("memory-limit = 4G\n")
    make("install")
    make("uninstall")
    assert [path for path in tmp_path.glob("**/*") if not path.is_dir()] == [configuration]
    assert configuration.read_text() == "memory-limit = 4G\n"
