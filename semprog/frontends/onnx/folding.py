"""Computes at import what shapes are made from: small tensors of numbers and extents.

A node on numbers alone is translated into a program of its own and evaluated. So is one that only
moves extents about, with each element's number standing in for it. `arithmetic` has the rest. A
node that none of these decides becomes part of the program.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from semprog import ops
from semprog.backends.reference import evaluate
from semprog.frontends.onnx import arithmetic
from semprog.frontends.onnx.node import OnnxNode
from semprog.frontends.onnx.tensors import Known, Tensor, value_of
from semprog.ir import Builder, ExtensionOp, Operation, Value
from semprog.ir.internal import index_of, table_of
from semprog.ops.window import Windowed
from semprog.types import Extent, Guard, Shape

LARGEST = 4096
"""The most elements that a folded node's inputs and results may have, each."""

_LARGEST_STEP = 2**20
"""The most elements of any value on the way to those results."""

Operands: TypeAlias = Sequence[Known | None]
Translate: TypeAlias = Callable[[Builder, Operands], list[Tensor | None]]

_FIRST = slice(1)
MOVED = {"Concat": slice(None), "Where": slice(1, None)} | dict.fromkeys(
    ("Expand", "Flatten", "Gather", "Reshape", "Slice", "Split", "Squeeze", "Tile"), _FIRST
)
MOVED |= dict.fromkeys(("Transpose", "Unsqueeze"), _FIRST)
"""For each op that only moves elements, the inputs that they come from."""


def fold(node: OnnxNode, operands: Operands, translate: Translate) -> Operands | None:
    """The results of a node whose inputs are all known, or None if they are left to the program."""
    results = derived(node, operands, translate, conditions := list[Guard]())
    if results is None or conditions:
        return None
    return None if any(y and y.symbolic and y.dtype.kind != "signed" for y in results) else results


def derived(
    node: OnnxNode, operands: Operands, translate: Translate, conditions: list[Guard]
) -> Operands | None:
    """A node's results, if they can be found. They hold on the `conditions`, which it adds to."""
    given = [operand for operand in operands if operand is not None]
    if not all(_is_small(operand.shape) for operand in given):
        return None
    if not any(operand.symbolic for operand in given):
        return _evaluated(operands, translate)
    if node.op_type in MOVED and (moved := _moved(operands, MOVED[node.op_type], translate)):
        return moved
    if node.op_type not in arithmetic.OPS:
        return None
    shapes = [x.array.shape for x in (given[:1] if node.op_type.startswith("Reduce") else given)]
    if not _is_small(np.broadcast_shapes(*shapes)):
        return None
    result = arithmetic.computed(node, operands, conditions)
    return None if result is None else [result]


def constant(value: Value) -> Known | None:
    """A small value that depends on no input, though tensors too large to fold lead to it."""
    table, pending, rows = table_of(value), [index_of(value)], set[int]()
    while pending:
        if (row := table.producer(pending.pop())) is None:
            return None
        pending += () if row in rows else table.operands[row]
        rows.add(row)
    steps = list(map(table.operation, sorted(rows)))
    if not all(table.nodes[row].is_plain for row in rows) or not _is_small(value.shape):
        return None
    stored = [step.op.value.size for step in steps if isinstance(step.op, ops.Constant)]
    if not all(_is_cheap(step, max(_LARGEST_STEP, *stored, 0)) for step in steps):
        return None
    scratch, copies = Builder(), dict[Value, Value]()
    for step in steps:
        results = scratch.add_op(step.op, *(copies[x] for x in step.operands))
        copies.update(zip(step.results, results, strict=True))
    return Known.of(np.asarray(evaluate(scratch.freeze(copies[value]))))


def _is_small(shape: Shape, limit: int = LARGEST) -> bool:
    """Whether a shape is sure to hold few elements. An extent that depends on data has a bound."""
    bounds = (extent if isinstance(extent, int) else extent.max for extent in shape)
    sizes = [bound for bound in bounds if isinstance(bound, int)]
    return len(sizes) == len(shape) and math.prod(filter(None, sizes)) <= limit


def _is_cheap(operation: Operation, limit: int = _LARGEST_STEP) -> bool:
    """Whether its types bound its work. Those of windows and loops do not."""
    if operation.op.bodies or isinstance(operation.op, ops.Convolution | Windowed | ExtensionOp):
        return False
    return all(_is_small(result.shape, limit) for result in operation.results)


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
