"""Computes ahead of time what depends on constants alone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, overload

import numpy as np

from semprog import ops
from semprog.backends.reference.interpreter import Interpreter
from semprog.errors import ExecutionError
from semprog.errors.argument import as_size, checked_call
from semprog.ir import Program, Value
from semprog.ir.arrays import Array
from semprog.ir.nodes import Node, make_node
from semprog.ir.op import CoreOp
from semprog.ir.table import Table
from semprog.remarks import Reason
from semprog.transforms.context import Context, Transform
from semprog.transforms.functions import checked_transform
from semprog.transforms.passes import Pass
from semprog.types import TensorType

_MAX_BYTES = 16384
_NEVER_FOLDED = (ops.Constant, ops.OptimizationBarrier, ops.Require)


def constant_of(table: Table, value: int) -> Array | None:
    """The contents of a value that a constant op makes."""
    producer = table.producer(value)
    op = None if producer is None else table.nodes[producer].op
    return op.value if isinstance(op, ops.Constant) else None


def _is_exact(type: TensorType) -> bool:
    return all(isinstance(extent, int) for extent in type.shape)


class _Fold(Pass):
    category = "fold_constants"

    def __init__(self, ctx: Context, max_bytes: int) -> None:
        super().__init__(ctx)
        self._max_bytes = max_bytes

    def visit(
        self, source: Program, index: int, node: Node, operands: tuple[int, ...]
    ) -> Sequence[int]:
        if (arrays := self._known_operands(node, operands)) is None:
            return self.emit(source, index, node, operands)
        if (results := self._compute(source, index, node, arrays)) is None:
            self.decide(Reason.TOO_LARGE_TO_FOLD, source, index)
            return self.emit(source, index, node, operands)
        self.decide(Reason.FOLDED, source, index)
        self.hand_over_guards(source, index, ())
        site = source._table.sites[index]
        return [self.table.append(make_node(ops.Constant(x), ()), (), site)[0] for x in results]

    def _compute(
        self, source: Program, index: int, node: Node, arrays: tuple[Array, ...]
    ) -> Sequence[Array] | None:
        """The operation's results, unless they or the work on the way are too large."""
        if sum(int(t.size) * t.dtype.itemsize for t in node.result_types) > self._max_bytes:
            return None
        if isinstance(op := node.op, ops.ShapeOf):
            return [np.array(node.operand_types[0].shape, op.dtype)]
        try:
            return Interpreter({}).step(source, index, node, arrays)
        except ExecutionError.BackendFailed:
            return None

    def _known_operands(self, node: Node, operands: tuple[int, ...]) -> tuple[Array, ...] | None:
        """The operands' contents, if the operation can be computed from them now.

        A user's code and a loop, which might not end, are never run.
        """
        op = node.op
        if isinstance(op, ops.ShapeOf) and _is_exact(node.operand_types[0]):
            return ()
        arrays = []
        for operand in operands:
            if (array := constant_of(self.table, operand)) is None:
                return None
            arrays.append(array)
        foldable = isinstance(op, CoreOp) and not isinstance(op, _NEVER_FOLDED)
        exact = not op._extents and all(map(_is_exact, node.result_types))
        return tuple(arrays) if foldable and exact and not op.bodies else None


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
        return _Fold(ctx, limit).run(program)

    return fold_constants if ctx is None and program is None else fold_constants(ctx, program)
