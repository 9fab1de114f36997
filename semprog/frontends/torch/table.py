"""The table of translations, which each family's file adds to.

A translation takes the `TorchNode`, and then the op's arguments as its schema has them, with values
for tensors and extents for symbolic integers. An op that is in the table is not decomposed.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])

TRANSLATIONS: dict[str, Callable[..., Any]] = {}
"""By an overload's name, as in `aten.add.Tensor`, or by that of all its overloads."""


def translates(*names: str) -> Callable[[_Function], _Function]:
    """Registers a translation for these ATen ops."""

    def register(function: _Function) -> _Function:
        TRANSLATIONS.update({f"aten.{name}": function for name in names})
        return function

    return register


def translation_for(target: object) -> Callable[..., Any] | None:
    return TRANSLATIONS.get(name := str(target)) or TRANSLATIONS.get(name.rpartition(".")[0])
