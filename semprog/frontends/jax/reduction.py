"""Translations of the reduction primitives."""

from collections.abc import Callable, Sequence
from functools import partial

from semprog import ops
from semprog.frontends.jax.equation import Equation, Translations
from semprog.ir import Op, Program, Value
from semprog.ops.reduction import Cumulative, IndexReduction, Reduction


def _reduction(op: type[Reduction], e: Equation, x: Value) -> Value:
    axes = sorted(e.params["axes"])
    return e.emit(op(tuple(axes)), x) if axes else x


def _collective(op: type[Reduction], e: Equation, *operands: Value) -> Sequence[Value]:
    """A reduction over a named axis, which `vmap` has made an ordinary one."""
    if not all(isinstance(axis, int) for axis in e.params["axes"]):
        e.refuse("it reduces over the axis of a mesh")
    return [_reduction(op, e, x) for x in operands]


def _index(op: type[IndexReduction], e: Equation, x: Value) -> Value:
    (axis,) = e.params["axes"]
    return e.emit(op(axis, e.result_types[0].dtype), x)


def _cumulative(op: type[Cumulative], e: Equation, x: Value) -> Value:
    return e.emit(op(e.params["axis"], e.params["reverse"]), x)


def fold(
    e: Equation, make_op: Callable[[tuple[Program, ...]], Op], operands: Sequence[Value]
) -> Sequence[Value]:
    """Adds a general reduction, whose operands are tensors and then their initial values."""
    scalars = [initial.type for initial in operands[len(operands) // 2 :]]
    return e.region(make_op, operands, scalars * 2, e.params["jaxpr"])


def _reduce(e: Equation, *operands: Value) -> Sequence[Value]:
    return fold(e, partial(ops.Reduce, axes=e.params["dimensions"]), operands)


TRANSLATIONS: Translations = {
    "argmax": partial(_index, ops.Argmax),
    "argmin": partial(_index, ops.Argmin),
    "cumlogsumexp": partial(_cumulative, ops.CumLogSumExp),
    "cummax": partial(_cumulative, ops.CumMax),
    "cummin": partial(_cumulative, ops.CumMin),
    "cumprod": partial(_cumulative, ops.CumProd),
    "cumsum": partial(_cumulative, ops.CumSum),
    "psum": partial(_collective, ops.ReduceSum),
    "reduce": _reduce,
    "reduce_and": partial(_reduction, ops.ReduceAll),
    "reduce_max": partial(_reduction, ops.ReduceMax),
    "reduce_min": partial(_reduction, ops.ReduceMin),
    "reduce_or": partial(_reduction, ops.ReduceAny),
    "reduce_prod": partial(_reduction, ops.ReduceProd),
    "reduce_sum": partial(_reduction, ops.ReduceSum),
    "reduce_xor": partial(_reduction, ops.ReduceXor),
}
