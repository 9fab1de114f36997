"""Replays a program as calls of `jax.lax`, under a JAX trace."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

import jax
from jax import lax

from semprog.backends.host import blaming, check_results, expected_results, running
from semprog.backends.jax.callbacks import call_host
from semprog.backends.jax.workarounds.batching import batched_together, divisions_before_steps
from semprog.backends.jax.workarounds.table import RULES
from semprog.backends.rules import Rules
from semprog.ir import Op
from semprog.ir.block import Block
from semprog.ir.extension import ExtensionOp, has_rule, lowers_effects
from semprog.ir.internal import block_of
from semprog.ir.nodes import Node
from semprog.ir.op import map_extents
from semprog.ir.program import Program
from semprog.ir.walking import walk
from semprog.types import Extent
from semprog.types.dims import measure


def lowers_itself(node: Node) -> bool:
    """Whether an extension op runs by its own JAX rule, and not on the host."""
    return has_rule(node.op, "lower") and (not node.effects or lowers_effects(node.op))


def strong(x: Any) -> jax.Array:
    """An array of JAX's that is not weakly typed."""
    return lax.convert_element_type(jax.numpy.asarray(x), x.dtype)


class Tracer:
    """One trace, at sizes that are integers or JAX's own symbolic ones."""

    rules: ClassVar[Rules] = RULES

    def __init__(
        self, sizes: Mapping[str, Any], status: Any = None, *, for_caller: bool = False
    ) -> None:
        self.sizes = sizes
        self.for_caller = for_caller
        """Whether a caller may transform the trace, so that it must carry typed refusals."""
        self.status: Any = status
        """In a direct call with host callbacks, what orders them; see `callbacks`."""
        self._symbolic = not all(isinstance(size, int) for size in sizes.values())

    def size(self, extent: Extent) -> Any:
        return measure(extent, self.sizes, jax.core.max_dim)

    def call(self, program: Program, inputs: Iterable[jax.Array]) -> list[jax.Array]:
        """The outputs of a program or a body."""
        block = block_of(program)
        exact = divisions_before_steps(block) if self.for_caller else ()

        def step(index: int, node: Node, operands: tuple[jax.Array, ...]) -> Sequence[jax.Array]:
            operands = batched_together(*operands) if index in exact else operands
            return self._step(block, index, node, operands)

        values = walk(block, inputs, step)
        return [values[output] for output in block.outputs]

    def thread(self, body: Program, status: Any, inputs: Iterable[jax.Array]) -> tuple[Any, Any]:
        """A body as a pure function of the status, for JAX's control flow to trace."""
        outer, self.status = self.status, status
        try:
            outputs = self.call(body, inputs)
            return self.status, outputs
        finally:
            self.status = outer

    def _step(
        self, block: Block, index: int, node: Node, operands: tuple[jax.Array, ...]
    ) -> Sequence[jax.Array]:
        given = self.apply(block, index, map_extents(node.op, self.size), operands)
        results = given if isinstance(given, tuple | list) else [given]
        if self._symbolic:
            shapes = [shape for _, shape in expected_results(node, self.size)]
            return list(map(_in_our_form, results, shapes))
        return results

    def apply(self, block: Block, index: int, op: Op, operands: Sequence[jax.Array]) -> Any:
        """The rule of an operation, whose op has sizes in place of its extents."""
        if not isinstance(op, ExtensionOp):
            return self.rules[type(op)](op, *((self, *operands) if op.bodies else operands))
        expected = expected_results(block.nodes[index], self.size)
        if not lowers_itself(block.nodes[index]):
            self.status, found = call_host(block, index, op, operands, expected, self.status)
            return found
        with running(block, index):
            with blaming(op):
                given = op.lower(*operands)
            return list(map(strong, check_results(op, "lower", given, expected)))


def _in_our_form(x: jax.Array, shape: tuple[Any, ...]) -> jax.Array:
    """`x` with an equal shape in our form, since JAX tells symbolic sizes apart by form."""
    if x.shape == shape:
        return x
    return lax.pad(
        x,
        jax.numpy.zeros((), x.dtype),
        [(0, b - a, 0) for a, b in zip(x.shape, shape, strict=True)],
    )
