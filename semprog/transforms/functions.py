"""Names and checks the functions that serve as transforms and rules."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from functools import wraps
from typing import TypeVar, cast

from semprog.errors import ArgumentError
from semprog.errors.argument import checked_call, require_type
from semprog.errors.location import is_plumbing
from semprog.ir.program import as_program
from semprog.transforms.context import Context, Transform

_Function = TypeVar("_Function", bound=Callable[..., object])


def name_of(function: object) -> str:
    """What a transform or a rule is called in errors and remarks."""
    inner = getattr(function, "func", function)  # A `functools.partial` has no name.
    return str(getattr(function, "__name__", getattr(inner, "__name__", type(inner).__name__)))


def checked_name(
    function: Callable[..., object], argument: str, *parameters: str, keywords: Iterable[str] = ()
) -> str:
    """The name of a transform or a rule, which must take these parameters."""
    name = name_of(require_type(function, Callable, argument))
    expected = f"a function of ({', '.join([*parameters, *keywords])})"
    ours = is_plumbing(getattr(function, "__module__", None))
    try:  # A user's decorator may change the parameters, but ours do not.
        signature = inspect.signature(function, follow_wrapped=ours)
    except ValueError:  # A built-in may not show its signature.
        return name
    if signature.return_annotation in ("Transform", Transform):
        raise ArgumentError.WrongType(
            argument, expected, name, fix=f"{name}(...) makes a transform"
        )
    try:
        signature.bind(*parameters, **dict.fromkeys(keywords))
    except TypeError:
        actual = f"{name}({', '.join(signature.parameters)})"
        raise ArgumentError.WrongType(argument, expected, actual) from None
    return name


def checked_transform(function: _Function, spelling: str = "") -> _Function:
    """Marks one of semprog's transforms, which says how to run it when it is called directly.

    `spelling` is how a user writes it, if not as its name in `transforms`.
    """
    spelling = spelling or f"transforms.{function.__name__}"

    @wraps(function)
    def call(ctx: object = None, program: object = None) -> object:
        if not isinstance(ctx, Context):
            reason = f"it is a transform; run it with sp.apply(program, {spelling})"
            raise ArgumentError.Signature(function.__name__, reason)
        return function(ctx, as_program(program))

    call.__qualname__ = function.__name__  # What errors call it.
    return cast(_Function, checked_call(call))
