"""Translations of the primitives that make a tensor, and of those that change nothing in one."""

from semprog import ops
from semprog.frontends.jax.equation import Equation, Translations
from semprog.ir import Value


def _iota(e: Equation) -> Value:
    (type,) = e.result_types
    return e.emit(ops.Iota(type.dtype, type.shape, e.params["dimension"]))


def _size(e: Equation) -> Value:
    return e.emit(ops.Size(e.extent(e.params["dim"]), e.result_types[0].dtype))


def _zeros(e: Equation) -> Value:
    (type,) = e.result_types
    zero = e.emit(ops.Convert(type.dtype), e.builder.constant(0))
    return e.emit(ops.BroadcastInDim(type.shape), zero)


TRANSLATIONS: Translations = {
    "iota": _iota,
    "dim_as_value": _size,
    "empty": _zeros,
    "empty2": _zeros,
    "platform_index": _zeros,  # Only a `cond` reads it, and that picks its branch itself.
}
