"""Translations of the maxima and minima of complex numbers, which only `Max` and `Min` order."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from jax import lax

from semprog.frontends.jax import reduction, window
from semprog.frontends.jax.derivatives import with_rule
from semprog.frontends.jax.equation import Equation, Translations
from semprog.ir import Value

_REAL = {**reduction.TRANSLATIONS, **window.TRANSLATIONS}
_ORDERS = {"max": (lax.max, -np.inf), "min": (lax.min, np.inf)}


def _reduce(x: Any, initial: Any, choose: Any, *, axes: Any, **_: Any) -> Any:
    return lax.reduce(x, initial, choose, axes)


def _accumulate(x: Any, _: Any, choose: Any, *, axis: int, reverse: bool) -> Any:
    return lax.associative_scan(choose, x, reverse, axis)


def _extreme(
    general: Callable[..., Any], order: str, e: Equation, x: Value
) -> Value | Sequence[Value]:
    if x.dtype.kind != "complex":
        return _REAL[e.name](e, x)
    choose, initial = _ORDERS[order]

    def function(x: Any) -> Any:
        # JAX turns a general reduction by `lax.max` itself back into this primitive.
        return general(x, np.array(initial, x.dtype), lambda a, b: choose(a, b), **e.params)

    return with_rule(e, partial(e.expand, function), [x])


_GENERAL: dict[str, Callable[..., Any]] = {
    "cum": _accumulate,
    "reduce_": _reduce,
    "reduce_window_": lax.reduce_window,
}

TRANSLATIONS: Translations = {
    prefix + order: partial(_extreme, general, order)
    for prefix, general in _GENERAL.items()
    for order in _ORDERS
}
