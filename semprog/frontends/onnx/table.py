"""The table of translations, which each family's file adds to.

A translation takes the `OnnxNode` and then its inputs, with None for one that is left out, and
gives a result or a sequence of them. An op that has no entry is expanded from its function body.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, TypeVar

NEWEST_OPSET = 29
"""The last opset whose changes the translations follow."""

_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Translation:
    function: Callable[..., Any]
    versions: range
    static: Collection[int]
    extents: Collection[int]
    raw: bool


TRANSLATIONS: dict[str, list[Translation]] = {}

LATER_BODY: set[str] = set()
"""Ops whose untranslated versions all mean the same as the newest, and so use its body."""


def translates(
    *op_types: str,
    since: int = 1,
    until: int = NEWEST_OPSET,
    static: Collection[int] = (),
    extents: Collection[int] = (),
    raw: bool = False,
) -> Callable[[_Function], _Function]:
    """Registers a translation for the versions of these ops from `since` to `until`, inclusive.

    Inputs arrive as values, except at the positions that must be known at import: those in
    `static` are arrays of numbers, and those in `extents` arrays that may also hold `Dim`s.
    With `raw`, the other inputs stay `Known` where they are.
    """

    def register(function: _Function) -> _Function:
        translation = Translation(function, range(since, until + 1), static, extents, raw)
        for op_type in op_types:
            TRANSLATIONS.setdefault(op_type, []).append(translation)
        return function

    return register


def translation_for(op_type: str, version: int) -> Translation | None:
    """The translation of one version of an op. Another domain's ops are written `domain.Op`."""
    return next((t for t in TRANSLATIONS.get(op_type, ()) if version in t.versions), None)
