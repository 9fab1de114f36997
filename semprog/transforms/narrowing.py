"""Retypes 64-bit integers to 32 bits, so that JAX can transform a program with its x64 flag off."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NoReturn, overload

import numpy as np

import semprog.numpy as snp
from semprog import ops
from semprog.errors import CheckError, SemanticTransformError
from semprog.errors.argument import checked_call, require_type
from semprog.errors.base import blame
from semprog.ir import Alias, Builder, Effect, ExtensionOp, Program, Resource, Value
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
_INDICES = {ops.DynamicTruncate: 1, ops.DynamicSlice: 1, ops.DynamicUpdateSlice: 2}
"""The first operand of some ops for which any index beyond the end is as good as another."""
_GROWING = (
    *(ops.Abs, ops.Add, ops.CumProd, ops.CumSum, ops.Convolution, ops.DotGeneral, ops.IntegerPow),
    *(
        ops.Mul,
        ops.Neg,
        ops.Pow,
        ops.ReduceProd,
        ops.ReduceSum,
        ops.ReduceWindowSum,
        ops.Div,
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


def _reach(block: Block, value: int, is_large: bool) -> list[int] | None:
    """The values that may hold a constant which does not fit. None unless it is only a limit."""
    reached, bounding = [value], ops.Minimum if is_large else ops.Maximum
    for x in reached:
        for user in block.users(x):
            op, operands = block.nodes[user].op, block.operands[user]
            is_bound = isinstance(op, ops.Clamp) and operands.index(x) == (2 if is_large else 0)
            is_order = isinstance(op, ops.Compare) and op.direction not in ("eq", "ne")
            is_index = operands.index(x) >= _INDICES.get(type(op), len(operands))
            if is_bound or is_order or is_index or isinstance(op, bounding):
                continue
            if not (Trait.MOVES_DATA in traits(op) or isinstance(op, ops.Maximum | ops.Minimum)):
                return None
            reached += [y for y in block.results(user) if y not in reached]
    return reached if set(reached).isdisjoint(block.outputs) else None


def _require_limits(block: Block) -> None:
    """Each constant that does not fit only means "to the end", and meets no other that does."""
    beyond: dict[int, tuple[int, Any]] = {}

    def refuse(index: int, number: object) -> NoReturn:
        error = SemanticTransformError.NotNarrowable("a constant", f"it holds {number}")
        raise blame(error, block.locs[index])

    for index, node in enumerate(block.nodes):
        if isinstance(node.op, ops.Constant) and node.result_types[0].dtype in _NARROW:
            array, clipped = node.op.value, _clipped(node.op.value)
            for numbers in filter(len, (array[array < clipped], array[array > clipped])):
                if (reached := _reach(block, block.firsts[index], numbers[0] > 0)) is None:
                    refuse(index, numbers[0])
                beyond.update(dict.fromkeys(reached, (index, numbers[0])))
    for node, operands in zip(block.nodes, block.operands, strict=True) if beyond else ():
        met = [beyond[x] for x in operands if x in beyond]
        is_ordered = isinstance(node.op, ops.Compare | ops.Maximum | ops.Minimum | ops.Clamp)
        if is_ordered and len({number > 0 for _, number in met}) < len(met):
            refuse(*met[0])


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

    def block(self, source: Block, inputs: Iterable[int]) -> list[int]:
        _require_limits(source)
        return super().block(source, inputs)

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
            op = ops.Constant(_clipped(op.value))
        else:
            op = with_attributes(
                op, {k: _NARROW.get(x, x) for k, x in op.attributes.items() if isinstance(x, DType)}
            )
        narrow = self.node(node, op, operands, loc)
        results = self.table.append(narrow.guarded(_size_guards(narrow)), operands, loc)
        if self._check and node.result_types[0].dtype in _NARROW:
            with self.table.pinned(loc):
                *given, result = map(self.table.value, (*operands, results[0]))
                if (wrapped := _wrapped(op, given, result)) is not None:
                    current().add_op(CheckFits(op.name), wrapped.any())
        return results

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


def _wrapped(op: Any, operands: list[Value], result: Value) -> Value | None:
    """Where a result differs from the wide one. In floats, it is 2**32 or more off."""
    limits = np.iinfo(result.dtype.storage)
    match op:
        case ops.Convert() if operands[0].dtype.kind == "float":
            rough = operands[0].astype(f32)
            return (rough >= limits.max + 1.0) | (rough < limits.min)
        case ops.ShiftRightLogical():
            return (operands[0] < 0) & (operands[1] > 0)
        case ops.Not() if result.dtype.kind == "unsigned":
            return snp.ones_like(result, bool)
        case ops.Convert():
            rough = operands[0].astype(f32)
        case ops.ShiftLeft():
            rough = operands[0].astype(f32) * snp.exp2(operands[1].astype(f32))
        case _ if isinstance(op, _GROWING):
            indices = 1 if isinstance(op, ops.Scatter) else None
            floats = [x if at == indices else x.astype(f32) for at, x in enumerate(operands)]
            own = with_attributes(op, {"dtype": None}) if "dtype" in op.attributes else op
            (rough,) = current().add_op(own, *floats)
        case _:
            return None
    is_off = abs(rough - result.astype(f32)) > 2.0**31
    return is_off & snp.not_equal(operands[1], 0) if isinstance(op, ops.Div) else is_off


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

    vars(narrow)["narrows"] = True
    return narrow if ctx is None else narrow(ctx, program)


vars(narrow)["narrows"] = True  # A check must convert what goes in and comes out.


def widened(source: Program, narrowed: Program) -> Program:
    """A narrowed program that takes and gives the dtypes of its source."""
    wide = {x.name: x.dtype for x in source.inputs}
    with Builder(narrowed.name) as b:
        given = {}
        for x in (x for x in narrowed.inputs if x.name not in narrowed.bindings):
            dtype = wide[x.name] if _NARROW.get(wide.get(x.name, f32)) == x.dtype else x.dtype
            given[x.name or ""] = b.input(x.name or "", dtype[x.shape]).astype(x.dtype)
        outputs = list(b.import_program(narrowed, inputs=given))
        for at, (y, old) in enumerate(zip(outputs, source.outputs, strict=False)):
            outputs[at] = y.astype(old.dtype) if _NARROW.get(old.dtype) == y.dtype else y
        return b.freeze(tuple(outputs))
