"""`sp.primitive`, whose types lead from an abstract evaluation's result to a call's."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Protocol, overload

from semprog.errors.argument import checked_call
from semprog.frontends.primitive.definition import Primitive
from semprog.ir import Alias, Effect, Value
from semprog.types import Guard, TensorType


class _Decorator(Protocol):
    @overload
    def __call__(self, abstract_eval: Callable[..., None], /) -> Primitive[None]: ...
    @overload
    def __call__(
        self, abstract_eval: Callable[..., TensorType | tuple[TensorType, *tuple[Guard, ...]]], /
    ) -> Primitive[Value]: ...
    @overload
    def __call__(
        self, abstract_eval: Callable[..., tuple[TensorType, TensorType, *tuple[Guard, ...]]], /
    ) -> Primitive[tuple[Value, Value]]: ...
    @overload
    def __call__(
        self,
        abstract_eval: Callable[
            ..., tuple[TensorType, TensorType, *tuple[TensorType | Guard, ...]]
        ],
        /,
    ) -> Primitive[tuple[Value, ...]]: ...
    @overload
    def __call__(self, abstract_eval: Callable[..., object], /) -> Primitive[Any]: ...


@checked_call
def primitive(
    family: str,
    *,
    pure: bool = False,
    effects: Iterable[Effect] | None = None,
    aliases: Iterable[Alias] | None = None,
) -> _Decorator:
    """A decorator that makes a `Primitive` from its abstract evaluation."""

    def define(abstract_eval: Callable[..., Any]) -> Primitive:
        made = Primitive(family, pure=pure, effects=effects, aliases=aliases)
        made.def_abstract_eval(abstract_eval)
        made.__doc__ = abstract_eval.__doc__
        return made

    return define
