"""Runs the code blocks of each page from top to bottom, and checks the links between pages.

The words before a block may say that it is a file, an excerpt or printed output. Otherwise its
language says how it runs.
"""

import doctest
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import pytest

from semprog.formats.grammar import GRAMMAR
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *sorted(ROOT.glob("spec/*.md"))]
BLOCK = re.compile(r"^(?:([^\n]*)\n\n)?```(\w*)\n(.*?)^```", re.M | re.S)
SHELL = f"""set -e
python() {{ '{sys.executable}' "$@"; }}
semprog() {{ python -m semprog "$@"; }}
"""


class Block(NamedTuple):
    page: Path
    line: int
    lead: str
    language: str
    text: str


def blocks(page):
    text = page.read_text()
    return [
        Block(page, text.count("\n", 0, found.start(3)), *found.groups(""))
        for found in BLOCK.finditer(text)
    ]


def shell(command):
    environment = {**os.environ, "PYTHONPATH": f"{ROOT}{os.pathsep}{os.getenv('PYTHONPATH', '')}"}
    run = ["bash", "-c", SHELL + command]
    return subprocess.run(run, env=environment, capture_output=True, text=True, check=False)


def assert_printed(expected, actual):
    assert doctest.OutputChecker().check_output(expected, actual, doctest.ELLIPSIS), actual


def run_console(block):
    for session in re.split(r"^\$ ", block.text, flags=re.M)[1:]:
        command, _, expected = session.partition("\n")
        result = shell(command)
        assert_printed(expected, result.stdout + result.stderr)


def run_sh(block):
    if block.page.name == "README.md":  # These install semprog and run these tests.
        assert block.text.strip() in (ROOT / ".ci/run").read_text()
    else:
        Path("spec").mkdir()
        assert shell(block.text).returncode == 0


def run(block, namespace, printed):
    if named := re.search(r"With this in `(.*)`:$", block.lead):
        Path(named[1]).write_text(block.text)
    elif named := re.search(r"From `(.*)`:$", block.lead):
        assert block.text in (ROOT / named[1]).read_text()
    elif block.lead == "This prints:":
        assert_printed(f"...{block.text}", printed.readouterr().out)
    elif block.language == "python":
        exec(compile("\n" * block.line + block.text, str(block.page), "exec"), namespace)
    elif block.language == "toml":
        assert tomllib.loads(block.text)
    elif block.language == "lark":
        assert block.text.strip() == GRAMMAR.strip()
    else:
        {"console": run_console, "sh": run_sh}[block.language](block)


def name(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=name)
def test_blocks(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "page", module := ModuleType("page"))
    for block in blocks(page):
        run(block, vars(module), capsys)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)


def links(page):
    found = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`]*`", "", prose(page)))
    return {((page.parent / path).resolve() if path else page, anchor) for path, anchor in found}


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def test_links():
    every = [(name(page), *link) for page in PAGES for link in links(page)]
    assert [link for link in every if not link[1].exists()] == []
    assert [link for link in every if link[2] and link[2] not in anchors(link[1])] == []
    assert set(ROOT.resolve().glob("docs/*.md")) <= {path for path, _ in links(ROOT / "README.md")}
