"""Emits a sequence of pairwise products in a form that XLA runs well.

XLA computes every `dot_general` as a stack of matrix products, and transposes each operand whose
axes do not already lie as batch, free and summed ones. In a long contraction those copies cost as
much as the arithmetic. So a factor's axes are merged into at most three, a product stays in the
order in which it comes out, and whatever is left to choose (which factor goes first, and the order
of axes that must move anyway) is chosen to suit the product that comes next.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from itertools import chain, groupby
from math import prod
from typing import NamedTuple

from semprog import ops
from semprog.ir.value import Value
from semprog.numpy._arithmetic import multiply
from semprog.numpy._einsum_paths import Pairs
from semprog.numpy._recording import emit
from semprog.numpy._reshaping import reshaped
from semprog.numpy._terms import Labels, Term, contract
from semprog.ops.contraction import Precision
from semprog.types import Extent
from semprog.types.dims import product


class _Factor(NamedTuple):
    """A term in which neighbouring axes may have been merged."""

    value: Value
    labels: Labels


class _Step(NamedTuple):
    """One product: the numbers of its factors, and the labels that they share."""

    factors: tuple[int, int]
    batch: frozenset[Hashable]
    summed: frozenset[Hashable]


class _Layout(NamedTuple):
    """A way to do a step as a stack of matrix products."""

    lhs: _Factor
    rhs: _Factor
    lhs_groups: tuple[Labels, ...]
    rhs_groups: tuple[Labels, ...]
    result: Labels


class Network:
    """A contraction of terms, each of whose labels is in another term or in the output."""

    def __init__(
        self,
        terms: Sequence[Term],
        output: Labels,
        pairs: Pairs,
        extents: Mapping[Hashable, Extent],
        sizes: Mapping[Hashable, int],
    ) -> None:
        self.terms, self.output, self.extents, self.sizes = terms, output, extents, sizes
        self.steps = _steps([term.labels for term in terms], output, pairs)
        self.consumer = {factor: step for step in self.steps for factor in step.factors}
        self.summed_at = {k: time for time, step in enumerate(self.steps) for k in step.summed}

    def emit(self, precision: Precision) -> Value:
        """Adds the ops, and gives the result."""
        factors = [_Factor(*term) for term in self.terms]
        for step in self.steps:
            a, b = (factors[number] for number in step.factors)
            following = self.consumer.get(len(factors))
            if step.summed:
                factors.append(self._dot(a, b, step, following, precision))
            else:
                factors.append(self._multiply(a, b, following))
        return self._unmerged(factors[-1], self.output)

    def _multiply(self, a: _Factor, b: _Factor, following: _Step | None) -> _Factor:
        """A product that sums nothing. XLA fuses a multiplication with its neighbours."""
        small, large = sorted((a.labels, b.labels), key=self._size)
        labels = tuple(dict.fromkeys(large + small)) if following else self.output
        shape = tuple(self.extents[label] for label in labels)

        def stretched(factor: _Factor) -> Value:
            axes = tuple(axis for axis, label in enumerate(labels) if label in factor.labels)
            x = self._unmerged(factor, tuple(labels[axis] for axis in axes))
            return x if x.shape == shape else emit(ops.BroadcastInDim(shape, axes), x)

        return _Factor(multiply(stretched(a), stretched(b)), labels)

    def _dot(
        self, a: _Factor, b: _Factor, step: _Step, following: _Step | None, precision: Precision
    ) -> _Factor:
        larger = max(a.labels, b.labels, key=self._size)
        batch, summed = (
            tuple(k for k in larger if k in role) for role in (step.batch, step.summed)
        )
        layouts = [self._layout(lhs, rhs, batch, summed) for lhs, rhs in ((a, b), (b, a))]
        best = min(layouts, key=lambda x: (self._cost(x, following), x.lhs_groups[-1] != summed))
        lhs, rhs = self._merged(best.lhs, best.lhs_groups), self._merged(best.rhs, best.rhs_groups)
        return _Factor(contract(lhs, rhs, [batch], precision, None).value, best.result)

    def _layout(self, lhs: _Factor, rhs: _Factor, batch: Labels, summed: Labels) -> _Layout:
        """A factor that must move puts the axes that are summed soonest at the result's ends."""

        def arrange(labels: Labels, direction: int) -> tuple[Labels, tuple[Labels, ...]]:
            free = tuple(label for label in labels if label not in batch + summed)
            for groups in ((batch, free, summed), (batch, summed, free)):
                if _joined(groups) == labels:
                    return free, groups
            free = tuple(sorted(free, key=lambda label: self._lifetime(label, direction)))
            return free, (batch, *(free, summed)[::direction])

        (rows, lhs_groups), (columns, rhs_groups) = arrange(lhs.labels, 1), arrange(rhs.labels, -1)
        return _Layout(lhs, rhs, lhs_groups, rhs_groups, batch + rows + columns)

    def _lifetime(self, label: Hashable, direction: int) -> tuple[int, int]:
        """A key that sorts by when a label is summed, and keeps the output's in their order."""
        if label in self.summed_at:
            return direction * self.summed_at[label], 0
        return direction * len(self.steps), self.output.index(label)

    def _cost(self, layout: _Layout, following: _Step | None) -> tuple[bool, bool]:
        """Whether the result will have to move, and if it is the output, whether its rows will."""
        if following is None:
            return layout.result != self.output, layout.result[-1:] != self.output[-1:]
        roles = [
            "batch"
            if label in following.batch
            else "summed"
            if label in following.summed
            else "free"
            for label in layout.result
        ]
        runs = [role for role, _ in groupby(roles)]
        return len(set(runs)) < len(runs) or "batch" in runs[1:], False

    def _size(self, labels: Labels) -> int:
        return prod(self.sizes[label] for label in labels)

    def _unmerged(self, factor: _Factor, labels: Labels) -> Value:
        """The factor with an axis for each label, in this order."""
        whole = reshaped(factor.value, [self.extents[label] for label in factor.labels])
        return Term(whole, factor.labels).ordered(labels)

    def _merged(self, factor: _Factor, groups: Sequence[Labels]) -> Term:
        """The factor with one axis for each nonempty group, which is that axis's label."""
        labels, groups = _joined(groups), [group for group in groups if group]
        x = factor.value if labels == factor.labels else self._unmerged(factor, labels)
        shape = [product(self.extents[label] for label in group) for group in groups]
        return Term(reshaped(x, shape), tuple(groups))


def _joined(groups: Sequence[Labels]) -> Labels:
    return tuple(chain.from_iterable(groups))


def _steps(inputs: Sequence[Labels], output: Labels, pairs: Pairs) -> list[_Step]:
    """A label is summed by the product of the last two factors that have it."""
    uses, labels, steps = Counter(chain(output, *inputs)), list(map(frozenset, inputs)), []
    for a, b in pairs:
        shared = labels[a] & labels[b]
        uses.subtract(shared)
        summed = frozenset(label for label in shared if uses[label] == 1)
        steps.append(_Step((a, b), shared - summed, summed))
        labels.append((labels[a] | labels[b]) - summed)
    return steps
