"""Computes at import what shapes are made from: small tensors of numbers and extents.

A node on numbers alone is translated into a program of its own and evaluated. So is one that only
moves extents about, with each element's number standing in for it. Arithmetic on extents has a
table. A node that none of these decides becomes part of the program.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

import semprog.numpy as snp
from semprog import ops
from semprog.backends.reference import evaluate
from semprog.frontends.onnx.node import OnnxNode
from semprog.frontends.onnx.tensors import Known, Tensor, value_of
from semprog.ir import Builder, Operation
from semprog.ops.window import Windowed
from semprog.types import Extent, Guard, Shape, max_dim, min_dim

LARGEST = 4096
"""The most elements that a folded node's inputs and results may have, each."""

_LARGEST_STEP = 2**20
"""The most elements of any value on the way to those results."""

Operands: TypeAlias = Sequence[Known | None]
Translate: TypeAlias = Callable[[Builder, Operands], list[Tensor | None]]

_FIRST = slice(1)
_MOVED = {"Concat": slice(None), "Where": slice(1, None)} | dict.fromkeys(
    ("Expand", "Flatten", "Gather", "Reshape", "Slice", "Split", "Squeeze", "Tile"), _FIRST
)
_MOVED |= dict.fromkeys(("Transpose", "Unsqueeze"), _FIRST)
"""For each op that only moves elements, the inputs that they come from."""


def _on_naturals(function: Callable[[Extent, Extent], Extent]) -> Callable[..., Extent | None]:
    """A division, for the signs at which rounding down and toward zero agree."""

    def divide(a: Extent, b: Extent) -> Extent | None:
        natural = Guard(a, ">=", 0).decide() and Guard(b, ">=", 0).decide()
        return function(a, b) if natural and b != 0 else None

    return divide


_ARITHMETIC: dict[str, Callable[..., Extent | bool | None]] = {
    "Abs": lambda a: max_dim(a, -a),
    "Add": operator.add,
    "Div": _on_naturals(operator.floordiv),
    "Max": max_dim,
    "Min": min_dim,
    "Mod": _on_naturals(operator.mod),
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Sub": operator.sub,
}
_COMPARISONS: dict[str, Callable[..., Extent | bool | None]] = {
    "Equal": lambda a, b: Guard(a, "==", b).decide(),
    "Greater": lambda a, b: Guard(a, ">=", b + 1).decide(),
    "Less": lambda a, b: Guard(a + 1, "<=", b).decide(),
}


def fold(
    node: OnnxNode, operands: Operands, translate: Translate
) -> Sequence[Tensor | None] | None:
    """The results of a node whose inputs are all known, or None if they are left to the program."""
    given = [operand for operand in operands if operand is not None]
    if not all(_is_small(operand.shape) for operand in given):
        return None
    if not any(operand.symbolic for operand in given):
        return _evaluated(operands, translate)
    if node.op_type in _MOVED:
        return _moved(operands, _MOVED[node.op_type], translate)
    result = _computed(node, given)
    return None if result is None else [result]


def _is_small(shape: Shape, limit: int = LARGEST) -> bool:
    """Whether a shape is sure to hold few elements. An extent that depends on data has a bound."""
    bounds = (extent if isinstance(extent, int) else extent.max for extent in shape)
    sizes = [bound for bound in bounds if isinstance(bound, int)]
    return len(sizes) == len(shape) and math.prod(filter(None, sizes)) <= limit


def _is_cheap(operation: Operation) -> bool:
    """Whether its types bound its work. Those of windows and loops do not."""
    if operation.op.bodies or isinstance(operation.op, ops.Convolution | Windowed):
        return False
    return all(_is_small(result.shape, _LARGEST_STEP) for result in operation.results)


def _evaluated(operands: Operands, translate: Translate) -> list[Known | None] | None:
    with Builder() as scratch:
        results = translate(scratch, operands)
        values = {i: value_of(result) for i, result in enumerate(results) if result is not None}
    if not all(_is_small(value.shape) for value in values.values()):
        return None
    program = scratch.freeze(list(values.values()))
    if not all(map(_is_cheap, program.operations)):
        return None
    arrays = dict(zip(values, evaluate(program), strict=True))
    return [Known.of(np.asarray(arrays[i])) if i in arrays else None for i in range(len(results))]


def _moved(operands: Operands, data: slice, translate: Translate) -> list[Known | None] | None:
    elements: list[Extent] = []
    numbered = list(operands)
    for position, operand in list(enumerate(operands))[data]:
        if operand is None:
            return None
        numbers = np.arange(operand.array.size).reshape(operand.array.shape) + len(elements)
        numbered[position], dtype = Known.of(np.asarray(numbers)), operand.dtype
        elements += operand.array.ravel().tolist()
    if any(operand is not None and operand.symbolic for operand in numbered):
        return None
    if (results := _evaluated(numbered, translate)) is None:
        return None
    pool = np.array(elements, object)
    return [result and Known.of_extents(pool[result.array], dtype) for result in results]


def _computed(node: OnnxNode, operands: Sequence[Known]) -> Known | None:
    first = operands[0]
    if node.op_type == "Cast":
        dtype = node.dtype("to")
        return Known(first.array, dtype) if dtype in (snp.int32, snp.int64) else None
    if node.op_type == "ReduceProd" and len(operands) == len(first.shape) == 1:
        if node.unread - {"keepdims"}:
            return None
        product = math.prod(first.array.tolist())
        return Known.of_extents([product] if node.attr("keepdims") else product, first.dtype)
    function = _ARITHMETIC.get(node.op_type) or _COMPARISONS.get(node.op_type)
    if function is None or node.unread - {"fmod"}:
        return None
    if not _is_small(np.broadcast_shapes(*(operand.array.shape for operand in operands))):
        return None
    arrays = (operand.array.astype(object) for operand in operands)
    elements: Any = np.array(np.frompyfunc(function, len(operands), 1)(*arrays), object)
    if any(element is None for element in elements.flat):
        return None
    return Known.of_extents(elements, snp.bool_ if node.op_type in _COMPARISONS else first.dtype)
