"""Retypes 64-bit integers to 32 bits, so that JAX can transform a program with its x64 flag off."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, overload

import numpy as np

import semprog.numpy as snp
from semprog import ops
from semprog.errors import CheckError, SemanticTransformError
from semprog.errors.argument import checked_call, require_type
from semprog.errors.base import blame
from semprog.ir import Alias, Effect, ExtensionOp, Program, Resource, Value
from semprog.ir.arrays import Array, immutable
from semprog.ir.block import Block
from semprog.ir.builder import builder_of
from semprog.ir.copying import Copy
from semprog.ir.custom import CustomRule, Mask, Programs, RuleKind
from semprog.ir.facts import flow_of, traits
from semprog.ir.internal import table_of
from semprog.ir.nodes import Node, make_node
from semprog.ir.op import with_attributes
from semprog.ir.table import Table
from semprog.ir.traits import Trait
from semprog.numpy._recording import current
from semprog.transforms.context import Context, Transform, ledger_of
from semprog.transforms.functions import checked_transform
from semprog.types import DType, Guard, TensorType
from semprog.types.dtypes import f32, i32, i64, u32, u64

_NARROW = {i64: i32, u64: u32}
_BY_WIDTH = (ops.Bitcast, ops.CountLeadingZeros, ops.PopulationCount)
_LIMITING = (ops.Compare, ops.DynamicTruncate, ops.DynamicSlice, ops.DynamicUpdateSlice)
"""The ops for which any index beyond the end is as good as another."""
_GROWING = (
    *(ops.Abs, ops.Add, ops.CumProd, ops.CumSum, ops.Convolution, ops.DotGeneral, ops.IntegerPow),
    *(
        ops.Mul,
        ops.Neg,
        ops.Pow,
        ops.ReduceProd,
        ops.ReduceSum,
        ops.ReduceWindowSum,
        ops.Scatter,
        ops.Sub,
    ),
)


@dataclass(frozen=True)
class CheckFits(ExtensionOp):
    """Raises `CheckError.Overflow` if its operand is true."""

    family = "semprog.narrow.check_fits.v1"
    arity, result_count = 1, 0
    op: str

    def effects(self) -> list[Effect]:
        return [Effect.write(Resource("semprog.debug.console.v1"))]

    def aliases(self) -> list[Alias]:
        return []

    def infer(self, wrapped: TensorType) -> list[TensorType]:
        return []

    def evaluate(self, wrapped: Array) -> list[Array]:
        if wrapped:
            raise CheckError.Overflow(self.op)
        return []


def _clipped(array: Array) -> Array:
    limits = np.iinfo(f"{array.dtype.kind}4")
    return np.asarray(np.clip(array, limits.min, limits.max)).astype(limits.dtype)


def _means_the_end(block: Block, value: int, is_large: bool) -> bool:
    """Whether a constant that does not fit is only ever a limit."""
    pending, bounding = [value], ops.Minimum if is_large else ops.Maximum
    for x in pending:
        if x in block.outputs:
            return False
        for user in block.users(x):
            op, operands = block.nodes[user].op, block.operands[user]
            is_bound = isinstance(op, ops.Clamp) and operands[2 if is_large else 0] == x
            is_index = isinstance(op, ops.Compare) or (
                isinstance(op, _LIMITING) and operands[0] != x
            )
            if not (is_bound or is_index or isinstance(op, bounding)):
                if not (
                    Trait.MOVES_DATA in traits(op)
                    or isinstance(op, ops.Maximum | ops.Minimum | ops.Clamp)
                ):
                    return False
                pending += [y for y in block.results(user) if y not in pending]
    return True


class _NarrowRule(CustomRule):
    def __init__(self, wide: CustomRule) -> None:
        super().__init__(wide.label, wide.kinds, wide.names, wide.moving)
        self._wide, self.takes_any_mask = wide, wide.takes_any_mask

    def make(self, kind: RuleKind, mask: Mask, size: int | None) -> Programs:
        narrowing = _Narrowing(Table(self.label), check=False)
        return tuple(map(narrowing.copy_function, self._wide.programs(kind, mask, size)))


class _Narrowing(Copy):
    def __init__(self, table: Table, check: bool) -> None:
        super().__init__(table)
        self._check = check

    def filling(self, table: Table) -> AbstractContextManager[object]:
        return builder_of(table)

    def type(self, type: TensorType) -> TensorType:
        return _NARROW.get(type.dtype, type.dtype)[super().type(type).shape]

    def visit(
        self, source: Block, index: int, node: Node, operands: tuple[int, ...]
    ) -> Sequence[int]:
        op: Any = node.op
        loc, types = source.locs[index], (*node.operand_types, *node.result_types)
        inner = (
            type for body in node.bodies for block in body.all_blocks() for type in block.types
        )
        if not any(type.dtype in _NARROW for type in (*types, *inner)):
            return self.emit(source, index, node, operands)
        if isinstance(op, _BY_WIDTH):
            raise blame(
                SemanticTransformError.NotNarrowable(op.name, "its result depends on the width"),
                loc,
            )
        if isinstance(op, ExtensionOp):  # It keeps its types.
            wide = self._converted(operands, node.operand_types, loc)
            results = self.emit(source, index, node, wide)
            return self._converted(results, list(map(self.type, node.result_types)), loc)
        if node.bodies and not flow_of(op).sealed:
            return self.emit(source, index, node, operands)
        if node.bodies:
            check, self._check = self._check, False  # Its rule would leave the checks out.
            op, operands = self.copy_bodies(node, operands)
            op, self._check = with_attributes(op, {"rule": op.rule and _NarrowRule(op.rule)}), check
        elif isinstance(op, ops.Constant):
            op = self._constant(source, index, op.value)
        else:
            op = with_attributes(
                op, {k: _NARROW.get(x, x) for k, x in op.attributes.items() if isinstance(x, DType)}
            )
        narrow = self.node(node, op, operands, loc)
        results = self.table.append(narrow.guarded(_size_guards(narrow)), operands, loc)
        if self._check and node.result_types[0].dtype in _NARROW:
            with self.table.pinned(loc):
                _add_check(op, list(map(self.table.value, operands)), self.table.value(results[0]))
        return results

    def _constant(self, source: Block, index: int, array: Array) -> ops.Constant:
        clipped, value = _clipped(array), source.firsts[index]
        for beyond, is_large in ((array > clipped, True), (array < clipped, False)):
            if beyond.any() and not _means_the_end(source, value, is_large):
                error = SemanticTransformError.NotNarrowable(
                    "a constant", f"it holds {array[beyond][0]}"
                )
                raise blame(error, source.locs[index])
        return ops.Constant(clipped)

    def _converted(
        self, values: Sequence[int], types: Sequence[TensorType], loc: Any
    ) -> tuple[int, ...]:
        def convert(value: int, type: TensorType) -> int:
            if (own := self.table.types[value]).dtype == type.dtype:
                return value
            return self.table.append(make_node(ops.Convert(type.dtype), (own,)), (value,), loc)[0]

        return tuple(map(convert, values, types))


def _size_guards(node: Node) -> list[Guard]:
    """What must hold for the sizes and positions that an op gives to fit."""
    op, operands = node.op, node.operand_types
    match op:
        case ops.Size():
            numbers = [op.extent]
        case ops.ShapeOf():
            numbers = list(operands[0].shape)
        case ops.Iota():
            numbers = [op.shape[op.axis] - 1]
        case ops.Argmax() | ops.Argmin():
            numbers = [operands[0].shape[op.axis] - 1]
        case _:
            return []
    limits = np.iinfo(node.result_types[0].dtype.storage)
    lower = [Guard(x, ">=", int(limits.min)) for x in numbers if isinstance(op, ops.Size)]
    return [*lower, *(Guard(x, "<=", int(limits.max)) for x in numbers)]


def _add_check(op: Any, operands: list[Value], result: Value) -> None:
    """Does an op again in floats. A result that wrapped is off by a multiple of 2**32."""
    if isinstance(op, ops.Convert):
        limits, rough = np.iinfo(result.dtype.storage), operands[0].astype(f32)
        is_saturated = (rough >= limits.max + 1.0) | (rough < limits.min)
    elif isinstance(op, ops.ShiftLeft):
        rough = operands[0].astype(f32) * snp.exp2(operands[1].astype(f32))
    elif isinstance(op, _GROWING):
        floats = [
            x if i == 1 and isinstance(op, ops.Scatter) else x.astype(f32)
            for i, x in enumerate(operands)
        ]
        own = with_attributes(op, {"dtype": None}) if "dtype" in op.attributes else op
        (rough,) = current().add_op(own, *floats)
    else:
        return
    wrapped = abs(rough - result.astype(f32)) > 2.0**31
    if isinstance(op, ops.Convert) and operands[0].dtype.kind == "float":
        wrapped = is_saturated
    current().add_op(CheckFits(op.name), wrapped.any())


@overload
def narrow(ctx: Context, program: Program, /) -> tuple[Value, ...]: ...
@overload
def narrow(*, check: bool = False) -> Transform: ...
@checked_call
def narrow(
    ctx: Context | None = None, program: Program | None = None, /, *, check: bool = False
) -> tuple[Value, ...] | Transform:
    """Retypes 64-bit integer inputs, outputs, bindings and values to 32 bits.

    Sizes get guards. A binding that does not fit is refused, and so is a constant, unless it only
    means "to the end". Arithmetic wraps; with `narrow(check=True)` it raises `CheckError.Overflow`.
    """
    require_type(check, bool, "check")

    @checked_transform
    def narrow(ctx: Any, program: Any) -> tuple[Value, ...]:
        table = table_of(ctx.builder)
        outputs = _Narrowing(table, check).program(program)
        for name, binding in list(table.bindings.items()):
            if program.input(name).dtype in _NARROW:
                if ((array := _clipped(binding.array)) != binding.array).any():
                    raise SemanticTransformError.NotNarrowable(
                        f"the binding of {name!r}", "it does not fit"
                    )
                table.bindings[name] = binding._replace(array=immutable(array))
                ledger_of(ctx).inputs.add(name)
        return tuple(map(table.value, outputs))

    return narrow if ctx is None else narrow(ctx, program)
