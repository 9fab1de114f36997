"""Translations of the sorting primitives."""

from collections.abc import Sequence

from semprog import ops
from semprog.frontends.jax.equation import Equation, Translations
from semprog.ir import Value


def _require_stable(e: Equation) -> None:
    """The ops are stable, so they would order ties otherwise than the imported function does."""
    if not e.params.get("is_stable", True):
        e.refuse("it is not stable, and its results show the order of ties")


def _sort(e: Equation, *operands: Value) -> Sequence[Value]:
    if e.params["num_keys"] < len(operands):
        _require_stable(e)
    return e.builder.add_op(ops.Sort(e.params["dimension"], e.params["num_keys"]), *operands)


def _top_k(e: Equation, x: Value) -> Sequence[Value]:
    _require_stable(e)
    return e.builder.add_op(ops.TopK(e.extent(e.params["k"]), e.params["axis"]), x)


TRANSLATIONS: Translations = {"sort": _sort, "top_k": _top_k}
