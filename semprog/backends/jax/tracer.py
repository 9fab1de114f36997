"""Replays a program as calls of `jax.lax`, under a JAX trace."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import jax

from semprog.backends.jax.table import RULES
from semprog.ir.copying import walk
from semprog.ir.nodes import Node
from semprog.ir.program import Program
from semprog.types.dims import measure


class Tracer:
    """One trace at known sizes."""

    def __init__(self, sizes: Mapping[str, Any]) -> None:
        self.sizes = sizes
        self.status: jax.Array | None = None
        """In a direct call with host callbacks: 0, or the ticket of the one that failed."""

    def thread(self, body: Program, status: Any, inputs: Iterable[jax.Array]) -> tuple[Any, Any]:
        """A body as a pure function of the status, for JAX's control flow to trace."""
        outer, self.status = self.status, status
        try:
            outputs = self.call(body, inputs)
            return self.status, outputs
        finally:
            self.status = outer

    def call(self, program: Program, inputs: Iterable[jax.Array]) -> list[jax.Array]:
        """The outputs of a program or a body."""
        values = walk(program, inputs, partial(self.step, program))
        return [values[output] for output in program._outputs]

    def step(
        self, program: Program, index: int, node: Node, operands: tuple[jax.Array, ...]
    ) -> Sequence[jax.Array]:
        """The results of one operation."""
        op = node.op._map_dims(lambda dim: measure(dim, self.sizes, jax.core.max_dim))
        results = RULES[type(op)](op, *((self, *operands) if op.bodies else operands))
        return results if isinstance(results, tuple | list) else [results]
