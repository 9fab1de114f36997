"""Custom rules that are functions of values: an extension op's, and those of semprog's own."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any

from semprog import ops
from semprog.autodiff import extensions
from semprog.autodiff.factorizations import determinant_tangent
from semprog.autodiff.tangents import tangents_of
from semprog.autodiff.values import is_inexact, or_zeros, placed
from semprog.autodiff.walk import input_types, spread
from semprog.errors.location import Loc
from semprog.ir import Op, Value
from semprog.ir.custom import CustomRule, Mask, Programs, RuleKind, StoredRule
from semprog.ir.extension import class_rule
from semprog.ir.internal import block_of
from semprog.ir.nodes import make_node
from semprog.ir.op import extents_of, map_extents
from semprog.ir.regions import record_function
from semprog.numpy._recording import current
from semprog.numpy.linalg._factors import DETERMINANT, det
from semprog.types import Dim, Extent, TensorType
from semprog.types.dims import cut_number, cuts, dim, dimensions, substitute, upper_bounds
from semprog.types.tensor import map_shape

BATCH = "batch'"
"""The dimension of a batch in a rule's programs."""


class Extents:
    """The dimensions and cuts in some extents, each of which a rule has a dimension for."""

    def __init__(self, extents: Iterable[Extent]) -> None:
        listed = list(extents)
        self.sizes = (*dimensions(listed), *cuts(listed))
        self._own = {cut.name or "": _uncut(cut) for cut in cuts(listed)}
        self.names = [self._own.get(d.name or "", d).name or "" for d in self.sizes]

    def own(self, extent: Extent) -> Extent:
        return substitute(extent, self._own)


def _uncut(cut: Dim) -> Dim:
    *_, top = upper_bounds(cut)
    return dim(f"cut_{cut_number(cut)}", max=top if isinstance(top, int) else None)


class OperationRule(CustomRule):
    """The rules of one op, at the types of one use."""

    def __init__(
        self, op: Op, types: Sequence[TensorType], kinds: Iterable[RuleKind], loc: Loc
    ) -> None:
        extents = Extents([*(e for type in types for e in type.shape), *extents_of(op)])
        super().__init__(op.name, kinds, extents.names, map(is_inexact, types))
        self.sizes, self.op, self._loc = extents.sizes, map_extents(op, extents.own), loc
        self._types = [map_shape(type, extents.own) for type in types]

    def results(self, *xs: Value) -> Sequence[Value]:
        return current().add_op(self.op, *xs)

    def tangents(
        self, ys: Sequence[Value], xs: Sequence[Value], dxs: Sequence[Value | None]
    ) -> Sequence[Value | None]:
        if class_rule(self.op, "jvp_rule"):
            return extensions.tangents(self.op, xs, ys, dxs)
        if isinstance(self.op, ops.Svd) and not self.op.compute_uv:
            return tangents_of(ops.Svd(), current().add_op(ops.Svd(), *xs), xs, dxs)[1:2]
        return tangents_of(self.op, ys, xs, dxs)

    def make(self, kind: RuleKind, mask: Mask, size: int | None) -> Programs:
        op, types, count = self.op, self._types, len(self._types)
        batch: Extent = dim(BATCH) if size is None else size

        def jvp(*values: Value) -> list[Value]:
            ys = self.results(*values[:count])
            dys = self.tangents(ys, values[:count], spread(mask, values[count:]))
            return [*ys, *(or_zeros(dy, y) for dy, y in zip(dys, ys, strict=True) if is_inexact(y))]

        def forward(*xs: Value) -> list[Value]:
            return [*(ys := self.results(*xs)), *xs, *ys]

        def backward(*values: Value) -> list[Value]:
            xs, ys = values[:count], values[count : count + len(results)]
            seeds = spread(map(is_inexact, ys), values[count + len(results) :])
            return list(compress(map(or_zeros, extensions.cotangents(op, xs, ys, seeds), xs), mask))

        def vmap(*xs: Value) -> list[Value]:
            found = extensions.batched(op, xs, mask, batch, results)
            return [
                y if has else placed(y, (batch, *y.shape), range(1, y.ndim + 1)) for y, has in found
            ]

        if kind == "jvp":
            return (record_function([*types, *compress(types, mask)], jvp, self._loc),)
        results = make_node(op, tuple(types)).result_types
        if kind == "vmap":
            given = [
                t.dtype[batch, *t.shape] if has else t for t, has in zip(types, mask, strict=True)
            ]
            return (record_function(given, vmap, self._loc),)
        given = [*types, *results, *filter(is_inexact, results)]
        return record_function(types, forward, self._loc), record_function(
            given, backward, self._loc
        )


class _Determinant(OperationRule):
    def results(self, *xs: Value) -> Sequence[Value]:
        return [det(*xs)]

    def tangents(self, ys: Any, xs: Any, dxs: Any) -> Sequence[Value | None]:
        return [determinant_tangent(*ys, *xs, *dxs)]


def rule_of(op: Any) -> tuple[CustomRule, Sequence[Extent]]:
    """The rule of an `ops.CustomDerivative`, and its sizes. A lost one refuses to be used."""
    if op.rule is not None:
        return op.rule, op.sizes
    body = block_of(op.bodies[0])
    types = input_types(body)
    if op.label == DETERMINANT and len(types) == 1 and body.locs:
        rule = _Determinant(ops.Lu(), types, ["jvp"], body.locs[0])
        return rule, rule.sizes
    return StoredRule(op.label, ["vmap" if op.batching else "jvp"], (), map(is_inexact, types)), ()


def own_kinds(op: Op) -> list[RuleKind]:
    """The rules that an extension op defines."""
    return [kind for kind, name in extensions.RULES.items() if class_rule(op, name)]
