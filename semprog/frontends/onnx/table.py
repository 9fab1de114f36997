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
    static: Collection[int] = ()
    extents: Collection[int] = ()
    raw: bool = False
    found: Collection[int] = ()
    folds: bool = True

    @property
    def demanded(self) -> Collection[int]:
        """The positions of the inputs that arrive as arrays."""
        return (*self.static, *self.extents, *self.found)


TRANSLATIONS: dict[str, list[Translation]] = {}

REGISTERED: dict[str, Translation] = {}
"""Those of `sp.register_onnx_op`, which serve for every version and need no schema."""

LATER_BODY: set[str] = set()
"""Ops whose untranslated versions all mean the same as the newest, and so use its body."""


def translates(
    *op_types: str,
    since: int = 1,
    until: int = NEWEST_OPSET,
    static: Collection[int] = (),
    extents: Collection[int] = (),
    found: Collection[int] = (),
    raw: bool = False,
    folds: bool = True,
) -> Callable[[_Function], _Function]:
    """Registers a translation for the versions of these ops from `since` to `until`, inclusive.

    Inputs arrive as values, except at the positions that must be known at import: those in
    `static` are arrays of numbers, and those in `extents` arrays that may also hold `Dim`s.
    Those in `found` are like the latter, and may also hold a `Found`. With `raw`, the other inputs
    stay `Known` where they are. Without `folds`, the node is never evaluated at import.
    """

    def decorate(function: _Function) -> _Function:
        translation = Translation(
            function, range(since, until + 1), static, extents, raw, found, folds
        )
        for op_type in op_types:
            TRANSLATIONS.setdefault(op_type, []).append(translation)
        return function

    return decorate


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


def qualified(op_type: str, domain: str) -> str:
    """An op's type, after its domain if that is not the standard one."""
    return f"{domain}.{op_type}" if domain_of(domain) else op_type


def register(name: str, function: Callable[..., Any], *, domain: str = "") -> None:
    """Does the work of `sp.register_onnx_op`."""
    REGISTERED[qualified(name, domain)] = Translation(function, range(2**31), folds=False)


def contributed(*names: str, domain: str = "com.microsoft") -> Callable[[_Function], _Function]:
    """`register` as a decorator, for onnxruntime's own ops."""

    def decorate(function: _Function) -> _Function:
        for name in names:
            register(name, function, domain=domain)
        return function

    return decorate


def translation_for(op_type: str, version: int) -> Translation | None:
    """The translation of one version of an op. Another domain's ops are written `domain.Op`."""
    return next((t for t in TRANSLATIONS.get(op_type, ()) if version in t.versions), None)
