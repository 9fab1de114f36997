"""Traces a program on padded arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from math import prod
from typing import Any

import jax
import jax.numpy as jnp

from semprog.backends.jax.padding import arithmetic, control, indexing, linalg, shape
from semprog.backends.jax.padding.operation import Padded, Padding, Varying, fit
from semprog.backends.jax.padding.stated import stated_padding
from semprog.backends.jax.tracer import Tracer
from semprog.errors import LoweringError
from semprog.errors.base import blame
from semprog.ir.block import Block
from semprog.ir.facts import flow_of
from semprog.ir.nodes import Node
from semprog.ir.program import Program
from semprog.types import Dim, Extent, Shape
from semprog.types.dims import bounded_dim, cuts, dimensions, measure, proves, substitute, to_poly
from semprog.types.polynomials import Atom, Poly, atoms

_PADDINGS = arithmetic.PADDINGS | control.PADDINGS | indexing.PADDINGS | shape.PADDINGS
_PADDINGS |= linalg.PADDINGS


def padding_for(operation: Varying) -> Padding | None:
    """The rule that runs an operation on padded arrays, if there is one."""
    found = next((_PADDINGS[c] for c in type(operation.op).__mro__ if c in _PADDINGS), None)
    return (
        stated_padding(operation) if found is None else found if found.applies(operation) else None
    )


def _magnitude(poly: Poly) -> int:
    """A bound on a polynomial and on each step in working it out, with unbounded dimensions 1."""
    return sum(abs(c) * prod(_magnitude(_top(atom)) or 1 for atom in term) for term, c in poly)


def _top(atom: Atom) -> Poly:
    return atom.lhs if atom.bound is None else atom.bound.ceiling or ()


def may_overflow(extent: Extent) -> bool:
    """Whether 32 bits, which true sizes have, may be too few at the dimensions' bounds."""
    divisors = (atom.rhs for atom in atoms(to_poly(extent)))
    return max(map(_magnitude, (to_poly(extent), *divisors))) >= 2**31


@lru_cache(maxsize=4096)
def greatest(extent: Extent) -> int:
    """The least bound that is proved for an extent of bounded dimensions."""
    low, high = 0, _magnitude(to_poly(extent))
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if proves(extent, "<=", middle) else (middle + 1, high)
    return high


class PaddedTracer(Tracer):
    """A trace in which the dimensions in `true_sizes` vary, and `sizes` gives their capacities."""

    def __init__(
        self,
        sizes: Mapping[str, int],
        true_sizes: Mapping[str, Any],
        status: Any = None,
        *,
        for_caller: bool = True,
    ) -> None:
        super().__init__(sizes, status, for_caller=for_caller)
        self.true_sizes = dict(true_sizes)
        self.wanted: dict[Program, Sequence[Shape]] = {}
        """The shapes that an op gives to a body's outputs, which guards make equal to their own."""
        self.cuts: dict[Dim, Dim] = {}
        """Each cut, as a dimension that is bounded by its capacity."""
        self._masked: dict[int, jax.Array] = {}
        self._stages: dict[object, Callable[..., Any]] = {}

    def size(self, extent: Extent) -> int:
        """The capacity of an extent. One that varies has some, so that there is a row to read."""
        known = extent if isinstance(extent, int) else self._within_capacities(extent)
        return known if isinstance(known, int) else max(greatest(known), 1)

    def _within_capacities(self, extent: Extent) -> Extent:
        """An extent with each exact dimension at its size, and others within their capacities."""
        if isinstance(extent, int):
            return extent
        named = (*dimensions([extent]), *cuts([extent]))
        return substitute(extent, {dim.name or "": self._bounded(dim) for dim in named})

    def _bounded(self, dim: Dim) -> Extent:
        if (name := dim.name or "") in self.sizes:
            return (
                bounded_dim(name, self.sizes[name])
                if name in self.true_sizes
                else int(self.sizes[name])
            )
        if dim not in self.cuts:
            assert dim.max is not None
            self.cuts[dim] = bounded_dim(name, greatest(self._within_capacities(dim.max)))
        return self.cuts[dim]

    def true_size(self, extent: Extent) -> Any:
        """The size of an extent, worked out without the bounds that its capacity cannot reach."""
        return measure(self._within_capacities(extent), self.true_sizes, _maximum)

    def at(self, true_sizes: Mapping[str, Any]) -> PaddedTracer:
        """Another trace with the same capacities."""
        other = PaddedTracer(self.sizes, true_sizes, for_caller=self.for_caller)
        other.cuts, other.path = self.cuts, self.path
        return other

    def within(self, extents: Mapping[str, Extent]) -> Tracer:
        sizes = {name: self.size(extent) for name, extent in extents.items()}
        known = {name: self.true_size(extent) for name, extent in extents.items()}
        varying = {name: size for name, size in known.items() if not isinstance(size, int)}
        other = PaddedTracer(sizes, varying, for_caller=self.for_caller)
        other.functions, other.path = self.functions, self.path
        return other

    @property
    def sizes_are_exact(self) -> bool:
        return False

    def fitted(self, arrays: Iterable[jax.Array], shapes: Iterable[Shape]) -> list[jax.Array]:
        return [fit(x, list(map(self.size, s))) for x, s in zip(arrays, shapes, strict=True)]

    def call(self, program: Program, inputs: Iterable[jax.Array]) -> list[jax.Array]:
        outer, self.true_sizes = self.true_sizes, dict(self.true_sizes)
        try:
            return self.run(program, inputs)
        finally:
            self.true_sizes = outer

    def run(self, program: Program, inputs: Iterable[jax.Array]) -> list[jax.Array]:
        shapes = self.wanted.get(program) or [output.shape for output in program.outputs]
        outputs = super().call(program, self.fitted(inputs, [x.shape for x in program.inputs]))
        return self.fitted(outputs, shapes)

    def _step(
        self, block: Block, index: int, node: Node, operands: tuple[jax.Array, ...]
    ) -> Sequence[jax.Array]:
        s = Padded(block, index, self)
        # An op of fixed extents may still have a body whose outputs only guards fix.
        if not (dims := s.varying_dims()) and not _passes_arrays(node):
            return super()._step(block, index, node, operands)
        large = [e for e in s.computed_extents() if may_overflow(self._within_capacities(e))]
        if (padding := padding_for(s)) is None or large:
            extent = f"{large[0]} (too large for 32 bits)" if large else str(dims[0])
            error = LoweringError.NotMaskable(node.op.name, extent)
            raise blame(error, block.locs[index])
        clean = tuple(id(x) in self._masked for x in operands)
        in_line = padding.local or bool(node.defines)
        if not self.for_caller and padding.apart(s):  # Nobody will differentiate this trace.
            padding = padding._replace(local=True)
        if in_line:
            results = _run(s, padding, clean, operands)
        else:
            results = self._staged(block, index, padding, clean)(self.true_sizes, operands)
        if not padding.local:
            self._masked.update((id(x), x) for x in results)
        return results

    def _staged(
        self, block: Block, index: int, padding: Padding, clean: tuple[bool, ...]
    ) -> Callable[..., Any]:
        """A masked op as a jitted function, so that one that repeats is traced and lowered once."""

        def masked(true_sizes: Mapping[str, Any], operands: Sequence[jax.Array]) -> Any:
            run = self.at(true_sizes)
            return _run(Padded(block, index, run), padding, clean, operands)

        if (key := (block.nodes[index], clean)) not in self._stages:
            self._stages[key] = jax.jit(masked)
        return self._stages[key]


def _passes_arrays(node: Node) -> bool:
    return bool(node.bodies) and not (flow_of(node.op).on_elements or flow_of(node.op).sealed)


def _run(
    s: Padded, padding: Padding, clean: Sequence[bool], operands: Sequence[jax.Array]
) -> list[jax.Array]:
    """Runs a rule. An operand that is `clean` was masked where it was made, which is enough."""
    triples = zip(operands, s.shapes, clean, strict=True)
    arrays = (x if padding.local or done else s.mask(x, shape) for x, shape, done in triples)
    given = padding.rule(s, *arrays)
    results = s.run.fitted(given if isinstance(given, tuple | list) else [given], s.result_shapes)
    return results if padding.local else list(map(s.mask, results, s.result_shapes))


def _maximum(a: Any, b: int) -> Any:
    return max(a, b) if isinstance(a, int) else jnp.maximum(a, b)
