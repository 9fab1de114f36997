"""The translation of `conv_general_dilated`."""

from functools import partial
from typing import Any

from semprog import ops
from semprog.frontends.jax.contraction import sum_of_products
from semprog.frontends.jax.equation import Equation, Translations
from semprog.ir import Value
from semprog.ops.convolution import Geometry, plain_geometry
from semprog.types import Dim


def _convolution(e: Equation, lhs: Value, rhs: Value) -> Value:
    def literals(*sizes: Any) -> Any:
        if any(isinstance(extent, Dim) for extent in e.shape(sizes)):
            e.refuse("a stride, a dilation or a group count is symbolic")
        return e.shape(sizes)

    geometry = Geometry(
        literals(*e.params["window_strides"]),
        tuple((e.extent(low), e.extent(high)) for low, high in e.params["padding"]),
        literals(*e.params["lhs_dilation"]),
        literals(*e.params["rhs_dilation"]),
        *map(tuple, e.params["dimension_numbers"]),
    )
    pairs = zip(geometry, plain_geometry(lhs.ndim), strict=True)
    attributes: list[Any] = [None if given == plain else given for given, plain in pairs]
    attributes += literals(e.params["feature_group_count"], e.params["batch_group_count"])
    return sum_of_products(e, partial(ops.Convolution, *attributes), lhs, rhs)


TRANSLATIONS: Translations = {"conv_general_dilated": _convolution}
