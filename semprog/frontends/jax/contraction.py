"""The translation of `dot_general`, and what `conv_general_dilated` shares with it."""

from collections.abc import Callable
from functools import partial

from jax import lax

from semprog import ops
from semprog.frontends.jax.equation import Equation, Translations
from semprog.ir import Op, Value
from semprog.numpy._promotion import asvalue
from semprog.ops.contraction import Precision, widens
from semprog.types.dtypes import INEXACT

_PRECISIONS: dict[lax.Precision, Precision] = {
    lax.Precision.HIGHEST: "highest",
    lax.Precision.HIGH: "high",
    lax.Precision.DEFAULT: "default",
}


def _precision(e: Equation) -> Precision:
    """JAX has a precision for each operand. The higher one serves for both."""
    asked = e.params["precision"]
    if asked is None or asked is lax.DotAlgorithmPreset.DEFAULT:
        return "default"
    if isinstance(asked, lax.DotAlgorithm | lax.DotAlgorithmPreset):
        e.refuse(f"no core op has the algorithm {asked}")
    return next(name for precision, name in _PRECISIONS.items() if precision in asked)


def sum_of_products(e: Equation, make_op: Callable[..., Op], lhs: Value, rhs: Value) -> Value:
    """Adds `make_op(precision=, dtype=)`, with the conversions that JAX leaves implicit."""
    make_op = partial(make_op, precision=_precision(e))
    own, result = lhs.dtype, e.result_types[0].dtype
    if own == rhs.dtype != result:
        if widens(own, result):
            return e.emit(make_op(dtype=result), lhs, rhs)
        if widens(result, own):
            return asvalue(e.emit(make_op(), lhs, rhs), result)
        if own.kind in INEXACT:
            e.refuse(f"it is up to the device how products of {own} become {result}")
    return e.emit(make_op(), asvalue(lhs, result), asvalue(rhs, result))


def _dot_general(e: Equation, lhs: Value, rhs: Value) -> Value:
    contracting, batch = e.params["dimension_numbers"]
    return sum_of_products(e, partial(ops.DotGeneral, *contracting, *batch), lhs, rhs)


TRANSLATIONS: Translations = {"dot_general": _dot_general}
