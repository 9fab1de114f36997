"""The table of translations, which each family's file adds to.

A translation takes the `Node`, and then every argument of the op's schema: a value for a tensor, an
extent for a size, and a scalar value for a number that depends on data. ATen's `dtype` and its
keywords about memory are left out, since the node has the one and a program has no use for the
others. An op that is in the table is not decomposed.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeAlias, TypeVar

Translation: TypeAlias = Callable[..., Any]
_Function = TypeVar("_Function", bound=Translation)

TRANSLATIONS: dict[str, Translation] = {}
"""By an overload's name, as in `aten.add.Tensor`, or by that of all its overloads."""


def translates(names: str) -> Callable[[_Function], _Function]:
    """Registers a translation for some ops, which are ATen's unless a name has `::`."""

    def register(function: _Function) -> _Function:
        for name in names.split():
            TRANSLATIONS[name.replace("::", ".") if "::" in name else f"aten.{name}"] = function
        return function

    return register


def translate_all(adapter: Translation, rows: Mapping[str, Any]) -> None:
    """Registers `adapter(row, node, ...)` for the ops that each row is under."""
    for names, row in rows.items():
        translates(names)(partial(adapter, row))


def directly(function: Translation, node: object, /, *args: Any, **options: Any) -> Any:
    """The adapter for a function that has no need of the node."""
    return function(*args, **options)


def translation_for(op: object) -> Translation | None:
    """None for an op that writes to an operand, too: PyTorch first makes that a pure one."""
    if getattr(getattr(op, "_schema", None), "is_mutable", False):
        return None
    name = name_of(op)
    return TRANSLATIONS.get(name) or TRANSLATIONS.get(name.rpartition(".")[0])


def name_of(op: Any) -> str:
    if hasattr(op, "_schema"):
        return str(op)
    return f"{getattr(op, 'namespace', 'python')}.{getattr(op, '__name__', op)}"
