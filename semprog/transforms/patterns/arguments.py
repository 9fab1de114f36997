"""The forms in which a value of the program may be an argument of a pattern, or its result."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from semprog import ops
from semprog.ir import Value
from semprog.numpy._recording import emit
from semprog.transforms.patterns import views
from semprog.transforms.patterns.graph import Graph
from semprog.transforms.patterns.skeletons import Use
from semprog.transforms.patterns.terms import Term, Terms
from semprog.types import Shape, TensorType
from semprog.types.dims import product

_MOST_AXES = 6


class Form(NamedTuple):
    """A value of the program, transposed and then reshaped."""

    value: int
    permutation: tuple[int, ...]
    shape: Shape

    @classmethod
    def plain(cls, graph: Graph, value: int) -> Form:
        shape = graph.block.types[value].shape
        return cls(value, tuple(range(len(shape))), shape)

    def type(self, graph: Graph) -> TensorType:
        return graph.block.types[self.value].dtype[self.shape]

    def term(self, terms: Terms, own: Term) -> Term | None:
        moved = tuple(own.view[axis] for axis in self.permutation)
        view = views.reshaped(moved, terms.shape(self.shape))
        return None if view is None else Term(own.core, view)

    def of(self, x: Value) -> Value:
        """This form of what the value has become."""
        return _reshaped(_transposed(x, self.permutation), self.shape)

    def undone(self, y: Value, shape: Shape) -> Value:
        """The value, of this shape, from what has this form."""
        y = _reshaped(y, tuple(shape[axis] for axis in self.permutation))
        return _transposed(y, tuple(np.argsort(self.permutation).tolist()))


def _transposed(x: Value, permutation: tuple[int, ...]) -> Value:
    return x if permutation == tuple(range(x.ndim)) else emit(ops.Transpose(permutation), x)


def _reshaped(x: Value, shape: Shape) -> Value:
    return x if x.shape == shape else emit(ops.Reshape(shape), x)


def argument_forms(graph: Graph, uses: Sequence[Use]) -> list[Form]:
    """What a parameter may stand for, the likeliest first: an operand before it was broadcast."""
    chains, nodes = [graph.chain(use.value) for use in uses], graph.block.nodes
    values = list(dict.fromkeys(x for chain in chains for x in chain))
    shared = [x for x in values if all(x in chain for chain in chains)] or values

    def is_broadcast(value: int) -> bool:
        made = (graph.producers[x] for x in graph.chain(value)[:-1])
        return any(isinstance(nodes[index].op, ops.BroadcastInDim) for index in made)

    shared.sort(key=is_broadcast)
    first, *others = (Form.plain(graph, x) for x in dict.fromkeys([*shared, *values]))
    matrices = (form for use in uses for form in _matrices(graph, use))
    base = Form.plain(graph, graph.bases[first.value])
    flat = base._replace(shape=(product(base.shape),))
    derived = *_swapped(first), *_swapped(base), flat
    return list(dict.fromkeys([first, *others[:2], *matrices, *others[2:], *derived]))


def _matrices(graph: Graph, use: Use) -> Iterator[Form]:
    """An operand of a general product as `x @ w` would take it, and as `x @ w.T` would."""
    op, shape = graph.block.nodes[use.operation].op, graph.block.types[use.value].shape
    if not isinstance(op, ops.DotGeneral):
        return
    sides = (op.lhs_batch, op.lhs_contracting), (op.rhs_batch, op.rhs_contracting)
    batch, inner = sides[use.position]
    free = tuple(axis for axis in range(len(shape)) if axis not in batch + inner)
    rows = [(axis,) for axis in free] if use.role == 0 and not batch else [free]
    for groups in [[*rows, inner]] if use.role == 0 else [[inner, free], [free, inner]]:
        groups = [*((axis,) for axis in batch), *groups]
        extents = tuple(product(shape[axis] for axis in group) for group in groups)
        yield Form(use.value, tuple(axis for group in groups for axis in group), extents)


def _swapped(form: Form) -> Iterator[Form]:
    """A plain form with two of its last three axes exchanged."""
    for axis in range(len(form.shape) - 1)[::-1][:2]:
        order = list(form.permutation)
        order[axis : axis + 2] = axis + 1, axis
        yield Form(form.value, tuple(order), tuple(form.shape[at] for at in order))


def result_form(
    graph: Graph, terms: Terms, known: dict[int, Term], root: int, wanted: Term, type: TensorType
) -> Form | None:
    """A form of a root, or of what is made from it, that is this result of the pattern."""
    block = graph.block
    values = [x for x in graph.forms(root) if known[x].core == wanted.core]
    values.sort(key=lambda x: block.types[x].dtype != type.dtype)
    same = [x for x in values if known[x] == wanted and block.types[x].shape == type.shape]
    for value in same:  # One that all users of the root go through needs no change of layout.
        if all(len(block.users(x)) == 1 and x not in graph.outputs for x in graph.chain(value)[1:]):
            return Form.plain(graph, value)
    for value in values:
        axes = range(block.types[value].ndim)
        for order in permutations(axes) if len(axes) <= _MOST_AXES else [tuple(axes)]:
            if (form := Form(value, order, type.shape)).term(terms, known[value]) == wanted:
                return form
    return None
