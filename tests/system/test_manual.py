"""The manual's links lead somewhere, and its lists have all that the code has."""

import re

import pytest

from harness import openapi
from harness.programs import BUILD, SOURCE
from harness.toolchain import run

PAGES = sorted((SOURCE / "docs").glob("*.md"))


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def anchors(page):
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", prose(page), re.M)}


@pytest.mark.parametrize("source", [SOURCE / "README.md", *PAGES], ids=lambda page: page.name)
def test_links_as_installed(installed, source):
    page = installed / "share/doc/tracesym" / source.relative_to(SOURCE)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists() and (source.parent / path).exists()
        assert not anchor or anchor in anchors(target), path


def test_the_readme_lists_every_page():
    table = prose(SOURCE / "README.md").partition("## Manual")[2]
    assert set(re.findall(r"\(docs/(.*?)\)", table)) == {page.name for page in PAGES}


def test_every_route_is_listed():
    listed = re.findall(r"[` ](/[^` ]*)`", prose(SOURCE / "docs/api.md"))
    assert set(openapi.document()["paths"]) <= set(listed)


def test_the_flags_and_their_defaults_are_those_of_the_daemon():
    rows = re.findall(r"^\| (`--.*?) \|(.*?)\|", prose(SOURCE / "docs/daemon.md").partition(
        "## Flags")[2].partition("\n## ")[0], re.M)
    listed = {flag: "".join(re.findall("`(.*)`", default))
              for flags, default in rows for flag in re.findall(r"--[\w-]+", flags)}
    real = dict(re.findall(r"^  (--[\w-]+).*\n.*?(?:\(default (.*)\))?$",
                           run(BUILD / "tracesymd", "--help"), re.M))
    assert listed | {"--help": "", "--version": ""} == real


def test_every_folder_is_described():
    described = prose(SOURCE / "docs/architecture.md")
    for top in "client", "daemon":
        for folder in {file.parent for file in (SOURCE / top).rglob("*.c")}:
            row = re.escape(f"`{folder.parent.relative_to(SOURCE)}/".removeprefix("`./"))
            assert re.search(rf"^\| [^|]*{row}[^|]*{folder.name}/`", described, re.M), folder
