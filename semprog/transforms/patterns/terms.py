"""A normal form for what a value computes: a numbered *core*, and a view of its elements.

An op that an einsum could label has a core in which the order and the grouping of axes do not show.
So a transposed product is the product of the transposes, and a broadcast may come before or after
elementwise work. A call is read through. Arithmetic on single numbers is folded.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from semprog import ops
from semprog.backends.reference.table import RULES
from semprog.ir import Op
from semprog.ir.block import Block
from semprog.ir.call import extents_at_call
from semprog.ir.facts import axes_of, is_foldable, traits
from semprog.ir.nodes import Node
from semprog.ir.op import CoreOp, key_of, map_extents, state_of, with_attributes
from semprog.ir.traits import Axes, Trait
from semprog.ops.reduction import Reduction
from semprog.repeats.kinds import Kinds
from semprog.transforms.patterns import views
from semprog.types import Extent, TensorType
from semprog.types.dims import Substitution, substitute, to_poly
from semprog.types.tensor import map_shape


class Term(NamedTuple):
    core: int
    view: views.View


class _Dimension(NamedTuple):
    is_reduced: bool
    strides: tuple[int, ...]
    extent: int
    place: tuple[int, int]
    """Its label, and its position among that label's factors."""


def is_square(op: Op) -> bool:
    return type(op) is ops.IntegerPow and op.exponent == 2


class Terms:
    """With `lenient`, float dtypes do not count. `layer` says what layer a call is, if any."""

    def __init__(
        self, layer: Callable[[Node], object] = lambda node: None, *, lenient: bool = False
    ) -> None:
        self._layer, self._lenient = layer, lenient
        self._cores: dict[object, int] = {}
        self._symbols: dict[object, int] = {}
        self._random = random.Random(0)
        self.kinds = Kinds(rules=True, effects=True, bodies=True)
        self.numbers: dict[int, Any] = {}
        """The number of each core that is just one."""

    def shape(self, shape: Iterable[Extent]) -> list[int]:
        return [
            abs(sum(c * prod(map(self._symbol, m)) for m, c in to_poly(e))) or self._symbol(0)
            for e in shape
        ]

    def _symbol(self, atom: object) -> int:
        return self._symbols.get(atom) or self._symbols.setdefault(
            atom, self._random.getrandbits(96)
        )

    def opaque(self, key: object, type: TensorType) -> Term:
        core = self._cores.setdefault((key, self._dtype(type), type.shape), len(self._cores))
        return Term(core, views.contiguous(self.shape(type.shape)))

    def _dtype(self, type: TensorType) -> object:
        return "float" if self._lenient and type.dtype.kind == "float" else type.dtype

    def of(
        self,
        block: Block,
        order: Iterable[int],
        given: Mapping[int, Term],
        aliases: Mapping[int, int],
        extents: Substitution | None = None,
    ) -> dict[int, Term]:
        """The terms of the results of some operations, given those of what they read."""
        known = dict(given)
        for index in order:
            if (first := block.firsts[index]) in aliases and block.results(index):
                known[first] = known[aliases[first]]
            else:
                operands = [known[x] for x in block.operands[index]]
                results = self._apply(block.nodes[index], operands, extents or {})
                known.update(zip(block.results(index), results, strict=True))
        return known

    def _apply(self, node: Node, operands: list[Term], extents: Substitution) -> list[Term]:
        def here(extent: Extent) -> Extent:
            return substitute(extent, extents) if extents else extent

        op: Any = map_extents(node.op, here)
        types = [map_shape(type, here) for type in node.result_types]
        key: Any = node.is_call and self._layer(node)
        if node.is_call and not key and not node.bodies[0].cuts:
            (body,), inner = node.bodies, extents_at_call(node.op, node.operand_types)  # type: ignore[arg-type]
            given = dict(zip(body.inputs.values(), operands, strict=True))
            known = self.of(
                body, range(len(body.nodes)), given, {}, {n: here(e) for n, e in inner.items()}
            )
            return [known[y] for y in body.outputs]
        if (
            len(types) == 1
            and not node.bodies
            and (term := self._single(node, op, operands, types[0]))
        ):
            return [term]
        if key and op.label.endswith("softmax") and ("axis", -1) in key:
            *rows, last = operands[0].view  # How the rows are arranged makes no difference.
            form = key, operands[0].core, views.merged(x for axis in rows for x in axis), last
            core = self.opaque(form, types[0].dtype[()]).core
            return [Term(core, views.contiguous(self.shape(types[0].shape)))]
        key = key or self._key(node, op, extents)
        return [self.opaque((key, tuple(operands), at), type) for at, type in enumerate(types)]

    def _key(self, node: Node, op: Any, extents: Substitution) -> object:
        if node.bodies or state_of(op) or not isinstance(op, CoreOp):
            return self.kinds.of(node), tuple(extents.items())
        has_precision = "precision" in op.attributes
        return key_of(with_attributes(op, {"precision": "highest"}) if has_precision else op)

    def _single(self, node: Node, op: Any, operands: list[Term], type: TensorType) -> Term | None:
        shape = self.shape(type.shape)
        if (view := self._moved(node, op, operands, shape)) is not None:
            return Term(operands[0].core, view)
        if (number := self._folded(op, operands)) is not None:
            bits = float(number) if self._dtype(type) == "float" else number.tobytes()
            term = self.opaque(("number", bits), type.dtype[()])
            self.numbers.setdefault(term.core, number)
            return Term(term.core, views.repeated(shape))
        if is_square(op):
            axes = Axes([range(type.ndim)] * 2, [range(type.ndim)])
            return self._labelled(key_of(ops.Mul()), operands * 2, axes, type, True)
        is_product, own = isinstance(op, ops.DotGeneral), traits(op)
        if not (is_product or isinstance(op, Reduction) or Trait.ELEMENTWISE in own):
            return None
        key = self._key(node, op, {}) if Trait.ELEMENTWISE in own else op.name
        key = op.name if isinstance(op, ops.Convert) else key
        labels: Any = axes_of(node)
        return self._labelled(key, operands, labels, type, is_product or Trait.COMMUTATIVE in own)

    def _moved(
        self, node: Node, op: Any, operands: list[Term], shape: list[int]
    ) -> views.View | None:
        match op:
            case ops.Reshape():
                return views.reshaped(operands[0].view, shape)
            case ops.Transpose():
                return tuple(operands[0].view[axis] for axis in op.permutation)
            case ops.BroadcastInDim():
                return views.broadcast(operands[0].view, shape, op.axes)
            case ops.Convert():
                before, after = map(self._dtype, (*node.operand_types, *node.result_types))
                return operands[0].view if before == after else None
        return None

    def _folded(self, op: Any, operands: list[Term]) -> Any:
        if isinstance(op, ops.Constant):
            first = op.value.ravel()[:1]
            is_uniform = first.size and op.value.tobytes() == first.tobytes() * op.value.size
            return first.reshape(()) if is_uniform else None
        is_known = isinstance(op, ops.Size) and isinstance(op.extent, int)
        if is_known or (is_foldable(op) and Trait.ELEMENTWISE in traits(op)):
            numbers = [self.numbers.get(term.core) for term in operands]
            if all(number is not None for number in numbers):
                with np.errstate(all="ignore"):
                    return np.asarray(RULES[type(op)](op, *numbers))
        return None

    def _labelled(
        self, key: object, operands: list[Term], axes: Axes, type: TensorType, commutes: bool
    ) -> Term | None:
        if (dimensions := _dimensions(operands, axes)) is None:
            return None
        orders = [slice(None), slice(None, None, -1)] if commutes else [slice(None)]
        forms = (_canonical(operands, dimensions, order) for order in orders)
        cores, space, kept = min(forms, key=lambda form: form[:2])
        strides = {d.place: prod(e.extent for e in kept[at + 1 :]) for at, d in enumerate(kept)}
        view = tuple(
            views.merged(
                (d.extent, strides.get(d.place, 0)) for d in dimensions if d.place[0] == label
            )
            for label in axes.results[0]
        )
        return Term(self.opaque((key, cores, space), type.dtype[()]).core, view)


def _dimensions(operands: Sequence[Term], axes: Axes) -> list[_Dimension] | None:
    """The space that an op runs over, in factors along which each operand has one stride."""
    pairs = zip(axes.operands, operands, strict=True)
    labelled = [dict(zip(labels, term.view, strict=True)) for labels, term in pairs]
    found, reduced = [], axes.reduced
    for label, axis in {label: x for each in labelled for label, x in each.items()}.items():
        absent = views.merged([(prod(extent for extent, _ in axis), 0)])
        if (
            label is None
            or (factors := views.aligned([x.get(label, absent) for x in labelled])) is None
        ):
            return None
        for at, (extent, strides) in enumerate(factors):
            found.append(_Dimension(label in reduced, strides, extent, (label, at)))
    return found


def _canonical(operands: Sequence[Term], dimensions: list[_Dimension], order: slice) -> Any:
    """For one order of the operands: their cores, the space, and the result's dimensions."""
    read = [
        d._replace(strides=d.strides[order]) for d in dimensions if d.is_reduced or any(d.strides)
    ]
    read.sort(reverse=True)
    space: list[tuple[bool, tuple[int, ...], int]] = []
    for is_reduced, strides, extent, _ in read:
        continues = space and space[-1][:2] == (is_reduced, tuple(extent * s for s in strides))
        space.append((is_reduced, strides, extent * (space.pop()[2] if continues else 1)))
    cores = tuple(term.core for term in operands[order])
    return cores, tuple(space), [d for d in read if not d.is_reduced]
