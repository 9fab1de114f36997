"""A program's text as HTML, for notebooks."""

from __future__ import annotations

import re
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from semprog.ir.program import Program

MAX_LINES = 2000
"""How much of a long program a notebook is sent."""

_STRING = r'"(?:[^"\\]|\\.)*"'
_TOKEN = re.compile(
    rf"(?P<value>%(?:[\w.]+|{_STRING}))|(?P<op>(?:{_STRING}|\w+)(?=\())|{_STRING}|\w+|.", re.DOTALL
)
_STYLES = {"value": "color:#3b82f6", "op": "font-weight:bold"}


def _styled(token: re.Match[str]) -> str:
    text, kind = escape(token[0]), token.lastgroup
    return f'<span style="{_STYLES[kind]}">{text}</span>' if kind else text


def write_html(program: Program) -> str:
    """The printed program in a box that folds and scrolls. Every name in it is escaped."""
    lines = str(program).split("\n")
    if (hidden := len(lines) - MAX_LINES) > 0:
        lines[MAX_LINES:] = [f"... and {hidden} more lines, which print(program) shows"]
    text = _TOKEN.sub(_styled, "\n".join(lines))
    return (
        f"<details open><summary><code>{escape(repr(program)[1:-1])}</code></summary>"
        f'<pre style="max-height:32em;overflow:auto;white-space:pre">{text}</pre></details>'
    )
