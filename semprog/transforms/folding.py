"""Computes ahead of time what depends on constants alone."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, overload

import numpy as np

from semprog import ops
from semprog.backends.reference.interpreter import Interpreter
from semprog.errors import ExecutionError
from semprog.errors.argument import as_size, checked_call
from semprog.ir import Program, Value
from semprog.ir.arrays import Array
from semprog.ir.facts import is_foldable
from semprog.ir.op import extents_of
from semprog.ir.table import Table
from semprog.remarks import Reason
from semprog.transforms.context import Context, Transform
from semprog.transforms.functions import checked_transform
from semprog.transforms.passes import Pass, Row
from semprog.types.dims import all_ints

_MAX_BYTES = 16384


def constant_of(table: Table, value: int) -> Array | None:
    """The contents of a value that a constant op makes."""
    producer = table.producer(value)
    op = None if producer is None else table.nodes[producer].op
    return op.value if isinstance(op, ops.Constant) else None


def fold(row: Row, max_bytes: int = _MAX_BYTES) -> Sequence[int] | None:
    """Replaces an operation on constants by its results."""
    if (arrays := _known_operands(row)) is None:
        return None
    results = _compute(row, arrays, max_bytes)
    row.decide(Reason.TOO_LARGE_TO_FOLD if results is None else Reason.FOLDED)
    return None if results is None else [row.add(ops.Constant(x))[0] for x in results]


def _known_operands(row: Row) -> tuple[Array, ...] | None:
    """The operands' contents, if the operation can be computed from them now."""
    node, arrays = row.node, []
    if isinstance(node.op, ops.ShapeOf) and all_ints(node.operand_types[0].shape):
        return ()
    for operand in row.operands:
        if (array := constant_of(row.driver.table, operand)) is None:
            return None
        arrays.append(array)
    exact = not extents_of(node.op) and all(all_ints(type.shape) for type in node.result_types)
    return tuple(arrays) if exact and is_foldable(node.op) else None


def _compute(row: Row, arrays: tuple[Array, ...], max_bytes: int) -> Sequence[Array] | None:
    """The operation's results, unless they or the work on the way are too large."""
    node = row.node
    if sum(int(type.size) * type.dtype.itemsize for type in node.result_types) > max_bytes:
        return None
    if isinstance(node.op, ops.ShapeOf):
        return [np.array(node.operand_types[0].shape, node.op.dtype)]
    try:
        return Interpreter({}).step(row.source, row.index, node, arrays)
    except ExecutionError.BackendFailed:
        return None


@overload
def fold_constants(ctx: Context, program: Program, /) -> tuple[Value, ...]: ...
@overload
def fold_constants(*, max_bytes: int) -> Transform: ...
@checked_call
def fold_constants(
    ctx: Context | None = None, program: Program | None = None, /, *, max_bytes: int = _MAX_BYTES
) -> tuple[Value, ...] | Transform:
    """Replaces core ops on constants by their results, where those take at most `max_bytes`.

    Use it as it is, or as `fold_constants(max_bytes=...)`. A binding is never folded.
    """
    limit = as_size(max_bytes, "max_bytes")

    @checked_transform
    def fold_constants(ctx: Any, program: Any) -> tuple[Value, ...]:
        return Pass(ctx, "fold_constants", partial(fold, max_bytes=limit)).run(program)

    return fold_constants if ctx is None and program is None else fold_constants(ctx, program)
