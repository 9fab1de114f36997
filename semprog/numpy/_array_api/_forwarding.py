"""Gives functions of `semprog.numpy` the parameters that the standard specifies."""

import inspect
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, TypeAlias

from semprog.errors.argument import checked_call
from semprog.numpy._options import as_choice
from semprog.numpy._protocols import check_device

Function: TypeAlias = Callable[..., Any]

Signatures: TypeAlias = Mapping[str, Function]
"""For the names of some functions, a lambda that has their parameters."""

_RENAMED = {"correction": "ddof"}


def forwarded(module: ModuleType, signatures: Signatures) -> dict[str, Function]:
    """Each function that is named, as a call of the module's function of that name."""
    return {
        name: _forward(name, inspect.signature(prototype), getattr(module, name))
        for names, prototype in signatures.items()
        for name in names.split()
    }


def _forward(name: str, signature: inspect.Signature, target: Function) -> Function:
    def function(*args: Any, **keywords: Any) -> Any:
        call = signature.bind(*args, **keywords)
        call.apply_defaults()
        options = {_RENAMED.get(keyword, keyword): item for keyword, item in call.kwargs.items()}
        check_device(options.pop("device", None))
        check_copy(options.pop("copy", None))
        return target(*call.args, **options)

    function.__name__, function.__qualname__, function.__doc__ = name, f"xp.{name}", target.__doc__
    vars(function)["__signature__"] = signature
    return checked_call(function)


def check_copy(copy: object) -> None:
    """Values never change, so a copy cannot be told from its original."""
    as_choice(copy, "copy", (None, True, False))
