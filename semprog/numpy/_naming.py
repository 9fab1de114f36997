"""Spells a call in a message as its user wrote it, with each tensor shown by its type."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from semprog.errors.base import Brief
from semprog.ir.arrays import is_array
from semprog.ir.value import Value
from semprog.types.dtypes import BY_STORAGE


class _Typed(Brief):
    def repr1(self, x: Any, level: int) -> str:
        if isinstance(x, Value):
            return str(x.type)
        if is_array(x) and x.dtype in BY_STORAGE:
            return f"{BY_STORAGE[x.dtype]}{list(x.shape)}"
        return super().repr1(x, level)


def name_of(function: Callable[..., Any]) -> str:
    """The name under which a function is called. A private one is syntax, such as indexing."""
    if _is_syntax(function):
        return function.__name__[1:].replace("_", " ")
    modules = function.__module__.split(".")[2:]
    public = [module for module in modules if not module.startswith("_")]
    return ".".join(["xp" if "_array_api" in modules else "snp", *public, function.__name__])


def operands_of(
    function: Callable[..., Any],
    args: Sequence[object],
    keywords: Mapping[str, object],
    values: Sequence[Value],
) -> str:
    """What stands between the parentheses: every argument, or for syntax just the values."""
    spelled = _Typed().repr
    named = (f"{keyword}={spelled(item)}" for keyword, item in keywords.items())
    return ", ".join([*map(spelled, values if _is_syntax(function) else args), *named])


def _is_syntax(function: Callable[..., Any]) -> bool:
    return function.__name__.startswith("_")
