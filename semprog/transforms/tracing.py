"""The way into JAX and back for a derivative: without effects, and with each op's location."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

import jax
from jax import lax

from semprog import ops
from semprog.backends.jax.table import RULES
from semprog.backends.jax.tracer import Tracer, lowers_itself
from semprog.errors.location import Loc
from semprog.frontends.jax.dimensions import Dimensions
from semprog.frontends.jax.importer import Importer
from semprog.frontends.jax.table import TRANSLATIONS
from semprog.ir import Builder, ExtensionOp, Program, Value
from semprog.ir.block import Block
from semprog.ir.internal import block_of
from semprog.ir.nodes import Node
from semprog.ir.op import extents_of

_SCOPE = "semprog_loc_"


def fixed_on_host(program: Program, varied: Iterable[str]) -> list[Value]:
    """The results of host ops that do not depend on the varied inputs. JAX need not see those."""
    block = block_of(program)
    fixed: list[Value] = []
    moving = {block.inputs[name] for name in varied}
    for index, node in enumerate(block.nodes):
        if not moving.isdisjoint(block.operands[index]):
            moving.update(block.results(index))
        elif isinstance(node.op, ExtensionOp) and not lowers_itself(node):
            fixed += map(block.value, block.results(index))
    return fixed


class PureTracer(Tracer):
    """Traces a program without its effects, and each operation in a scope for its location."""

    rules = RULES  # The trace is imported, and not compiled, so it needs no workarounds.

    def __init__(self, dims: Dimensions) -> None:
        super().__init__(dims.sizes)
        self.locs: list[Loc] = []
        self.known: dict[Value, jax.Array] = {}
        """The results that are computed outside the trace."""

    def _step(
        self, block: Block, index: int, node: Node, operands: tuple[jax.Array, ...]
    ) -> Sequence[jax.Array]:
        if node.effects and not node.result_types:
            return ()
        results = block.operation(index).results if self.known else ()
        if results and results[0] in self.known:
            return [self.known[result] for result in results]
        self.locs.append(block.locs[index])
        with jax.named_scope(f"{_SCOPE}{len(self.locs) - 1}"):
            if isinstance(op := node.op, ops.Slice) and extents_of(op) and max(op.strides) > 1:
                return [self._slice(op, node, operands[0])]
            return super()._step(block, index, node, operands)

    def _slice(self, op: ops.Slice, node: Node, x: jax.Array) -> jax.Array:
        """A slice by a pad and reshapes: JAX cannot transpose a stride over a symbolic size."""
        zero = jax.numpy.zeros((), x.dtype)
        counts = [self.size(extent) for extent in node.result_types[0].shape]
        axes = zip(map(self.size, op.starts), counts, op.strides, x.shape, strict=True)
        widths = [(-start, start + count * step - size, 0) for start, count, step, size in axes]
        x = lax.pad(x, zero, widths)
        for axis, (count, step) in enumerate(zip(counts, op.strides, strict=True)):
            if step != 1:
                groups = x.reshape(*x.shape[:axis], count, step, *x.shape[axis + 1 :])
                x = lax.index_in_dim(groups, 0, axis + 1, keepdims=False)
        return x


class LocatingImporter(Importer):
    """Gives each equation the location of the operation that it is a derivative of."""

    def __init__(self, builder: Builder, dims: Dimensions, locs: Sequence[Loc]) -> None:
        super().__init__(builder, dims, TRANSLATIONS)
        self._locs = locs

    def _located(self, eqn: Any, outer: Loc | None, scope: str) -> Loc | None:
        scopes = re.findall(rf"{_SCOPE}(\d+)", str(eqn.source_info.name_stack))
        return self._locs[int(scopes[-1])] if scopes else self._loc_of(eqn) or outer
