"""Runs the Python blocks of each page, from top to bottom, and checks the links between pages."""

import re
import sys
from types import ModuleType

import pytest

from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("spec/*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.M | re.S)


def name(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=name)
def test_blocks(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "page", module := ModuleType("page"))
    text = page.read_text()
    for block in BLOCK.finditer(text):
        source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        exec(compile(source, str(page), "exec"), vars(module))


def links(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.S)
    return {(page.parent / link).resolve() for link in re.findall(r"\]\((?!http)([^)#]+)", prose)}


def test_links():
    assert [(name(p), link) for p in PAGES for link in links(p) if not link.exists()] == []
    assert set(ROOT.resolve().glob("docs/*.md")) <= links(ROOT / "README.md")
