"""Traces a program on padded arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from math import prod
from typing import Any

import jax
import jax.numpy as jnp

from semprog.backends.jax.padding import arithmetic, control, indexing, shape
from semprog.backends.jax.padding.step import Padding, Step, Varying, fit
from semprog.backends.jax.tracer import Tracer
from semprog.errors import LoweringError
from semprog.ir.nodes import Node
from semprog.ir.program import Program
from semprog.ops.control import Branch, Scan, While
from semprog.types import Extent, Shape
from semprog.types.dims import dim, measure, proves, substitute, to_poly
from semprog.types.polynomials import Poly, atoms

_PADDINGS = arithmetic.PADDINGS | control.PADDINGS | indexing.PADDINGS | shape.PADDINGS


def padding_for(operation: Varying) -> Padding | None:
    """The rule that runs an operation on padded arrays, if there is one."""
    found = next((_PADDINGS[c] for c in type(operation.op).__mro__ if c in _PADDINGS), None)
    return found if found is not None and found.applies(operation) else None


def _magnitude(poly: Poly) -> int:
    """A bound on a polynomial and on each step in working it out, with unbounded dimensions 1."""
    return sum(abs(c) * prod(_magnitude(atom.lhs) or 1 for atom in term) for term, c in poly)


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
    """A trace in which the dimensions in `true_sizes` vary, and `sizes` gives their rooms."""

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
        self._masked: dict[int, jax.Array] = {}
        self._stages: dict[object, Callable[..., Any]] = {}

    def size(self, extent: Extent) -> int:
        """The room of an extent. One that varies has some, so that there is a row to read."""
        known = extent if isinstance(extent, int) else self._within_rooms(extent)
        return known if isinstance(known, int) else max(greatest(known), 1)

    def _within_rooms(self, extent: Extent) -> Extent:
        """An extent with each exact dimension at its size, and each other bounded by its room."""
        bounded = {n: dim(n, max=s) if n in self.true_sizes else s for n, s in self.sizes.items()}
        return substitute(extent, bounded)

    def true_size(self, extent: Extent) -> Any:
        """The size of an extent, worked out without the bounds that its room cannot reach."""
        return measure(self._within_rooms(extent), self.true_sizes, _maximum)

    def at(self, true_sizes: Mapping[str, Any]) -> PaddedTracer:
        """Another trace with the same rooms."""
        return PaddedTracer(self.sizes, true_sizes, for_caller=self.for_caller)

    def within(self, extents: Mapping[str, Extent]) -> Tracer:
        """A trace of a program whose dimensions are these extents of ours."""
        sizes = {name: self.size(extent) for name, extent in extents.items()}
        known = {name: self.true_size(extent) for name, extent in extents.items()}
        varying = {name: size for name, size in known.items() if not isinstance(size, int)}
        return PaddedTracer(sizes, varying)

    def call(self, program: Program, inputs: Iterable[jax.Array]) -> list[jax.Array]:
        outer = self.true_sizes
        try:
            return self.run(program, inputs)
        finally:
            self.true_sizes = outer

    def run(self, program: Program, inputs: Iterable[jax.Array]) -> list[jax.Array]:
        """Like `call`, but the sizes that the program finds in its data stay known."""
        shapes = self.wanted.get(program) or [output.shape for output in program.outputs]
        outputs = super().call(program, self._fit(inputs, [x.shape for x in program.inputs]))
        return self._fit(outputs, shapes)

    def _fit(self, arrays: Iterable[jax.Array], shapes: Iterable[Shape]) -> list[jax.Array]:
        return [fit(x, list(map(self.size, s))) for x, s in zip(arrays, shapes, strict=True)]

    def _step(
        self, program: Program, index: int, node: Node, operands: tuple[jax.Array, ...]
    ) -> Sequence[jax.Array]:
        s = Step(node, self)
        # An op of fixed extents may still have a body whose outputs only guards fix.
        if not (dims := s.varying_dims()) and not isinstance(node.op, Branch | Scan | While):
            return super()._step(program, index, node, operands)
        large = [e for e in s.computed_extents() if may_overflow(self._within_rooms(e))]
        if (padding := padding_for(s)) is None or large:
            extent = f"{large[0]} (too large for 32 bits)" if large else str(dims[0])
            error = LoweringError.NotMaskable(node.op.name, extent)
            raise error._at(program._table.sites[index])
        clean = tuple(id(x) in self._masked for x in operands)
        in_line = padding.local or node.defines is not None
        if not self.for_caller and padding.apart(s):  # Nobody will differentiate this trace.
            padding = padding._replace(local=True)
        if in_line:
            results = self._apply(s, padding, clean, operands)
        else:
            results = self._staged(node, padding, clean)(self.true_sizes, operands)
        if not padding.local:
            self._masked.update((id(x), x) for x in results)
        return results

    def _staged(self, node: Node, padding: Padding, clean: tuple[bool, ...]) -> Callable[..., Any]:
        """A masked op as a jitted function, so that one that repeats is traced and lowered once."""

        def masked(true_sizes: Mapping[str, Any], operands: Sequence[jax.Array]) -> Any:
            run = self.at(true_sizes)
            return run._apply(Step(node, run), padding, clean, operands)

        if (node, clean) not in self._stages:
            self._stages[node, clean] = jax.jit(masked)
        return self._stages[node, clean]

    def _apply(
        self, s: Step, padding: Padding, clean: Sequence[bool], operands: Sequence[jax.Array]
    ) -> list[jax.Array]:
        """Runs a rule. An operand that is `clean` was masked where it was made, which is enough."""
        triples = zip(operands, s.shapes, clean, strict=True)
        arrays = (x if padding.local or done else s.mask(x, shape) for x, shape, done in triples)
        given = padding.rule(s, *arrays)
        results = self._fit(given if isinstance(given, tuple | list) else [given], s.result_shapes)
        return results if padding.local else list(map(s.mask, results, s.result_shapes))


def _maximum(a: Any, b: int) -> Any:
    return max(a, b) if isinstance(a, int) else jnp.maximum(a, b)
