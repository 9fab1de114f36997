"""`sp.jit`, which imports JAX only when it is called."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar, cast

from semprog.errors import ArgumentError
from semprog.errors.argument import checked_call, require_type

_Function = TypeVar("_Function", bound=Callable[..., Any])


@checked_call
def jit(
    fn: _Function,
    *,
    static_argnums: int | Sequence[int] = (),
    static_argnames: str | Iterable[str] = (),
    donate_argnums: int | Sequence[int] = (),
) -> _Function:
    """Stands in for `jax.jit` on a JAX function, and starts sooner if that repeats itself.

    Tiny repeats become a scan, and a large one is compiled once and called in turn. If it cannot
    be imported, `fn` runs under `jax.jit`, with a remark.
    """
    from semprog.frontends.jax import jit  # noqa: PLC0415

    require_type(fn, Callable, "fn")
    given = {
        "static_argnums": static_argnums,
        "static_argnames": static_argnames,
        "donate_argnums": donate_argnums,
    }
    try:  # JAX infers the names from the numbers, or the reverse, only if one is left out.
        return cast(_Function, jit.Jitted(fn, {name: x for name, x in given.items() if x != ()}))
    except (TypeError, ValueError) as error:
        raise ArgumentError.Signature("sp.jit", str(error)) from error
