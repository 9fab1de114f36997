"""Replays a program as calls of `jax.lax`, under a JAX trace."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from copy import copy
from functools import partial
from typing import Any, ClassVar

import jax
from jax import lax

from semprog.backends.host import Path, blaming, check_results, expected_results, running
from semprog.backends.jax.broadcasts import Broadcasts
from semprog.backends.jax.callbacks import call_host
from semprog.backends.jax.calls import call_as_itself, call_function
from semprog.backends.jax.meshes import Varying, varied, varying_results
from semprog.backends.jax.workarounds.batching import batched_together, divisions_before_steps
from semprog.backends.jax.workarounds.table import RULES
from semprog.backends.rules import Rules
from semprog.errors.location import scope_of
from semprog.ir import Op
from semprog.ir.block import Block
from semprog.ir.extension import ExtensionOp, has_rule, lowers_effects
from semprog.ir.facts import flow_of
from semprog.ir.internal import block_of
from semprog.ir.nodes import Node
from semprog.ir.op import map_extents
from semprog.ir.program import Program
from semprog.ir.walking import walk
from semprog.types import Extent, Shape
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
        self.true_sizes: dict[str, Any] = {}
        """The sizes that are known only when the program runs."""
        self.for_caller = for_caller
        """Whether a caller may transform the trace, so that it must carry typed refusals."""
        self.status: Any = status
        """In a direct call with host callbacks, what orders them; see `callbacks`."""
        self.functions: dict[object, Callable[..., Any]] = {}
        """The jitted form of each body that calls share, so that JAX traces it once."""
        self.path: Path = ()
        """The operations whose bodies are being traced."""
        self._varying: dict[Block, list[Varying]] = {}
        self._symbolic = not all(isinstance(size, int) for size in sizes.values())

    def size(self, extent: Extent) -> Any:
        return measure(extent, self.sizes, jax.core.max_dim)

    def call(self, program: Program, inputs: Iterable[jax.Array]) -> list[jax.Array]:
        """The outputs of a program or a body."""
        block = block_of(program)
        broadcasts = Broadcasts(self.for_caller and self.sizes_are_exact)
        exact = divisions_before_steps(block) if self.for_caller else ()

        def step(index: int, node: Node, operands: tuple[jax.Array, ...]) -> Sequence[jax.Array]:
            if index in exact:
                return self._step(block, index, node, batched_together(*operands))
            scope = scope_of(block.locs[index])
            with jax.named_scope(scope) if scope else nullcontext():
                if node.bodies:
                    return self._with_bodies(block, index, node, operands)
                results = broadcasts.apply(self, block, index, operands)
                results = results or self._step(block, index, node, operands)
            broadcasts.note(block, index, operands)
            return results

        values = walk(block, inputs, step)
        return varied([values[output] for output in block.outputs], self._varying.get(block, ()))

    def _with_bodies(
        self, block: Block, index: int, node: Node, operands: tuple[jax.Array, ...]
    ) -> Sequence[jax.Array]:
        outer, self.path, flow = self.path, (*self.path, (block, index)), flow_of(node.op)
        try:
            if node.is_call:
                return call_function(self, node, operands)
            # All ways through a loop or a branch must end in like types.
            axes = [] if flow.on_elements else varying_results(node, operands)
            self._varying.update(dict.fromkeys(node.bodies[flow.tests :], axes))
            return self._step(block, index, node, tuple(varied(operands, axes[: flow.carried])))
        finally:
            self.path = outer

    @property
    def sizes_are_exact(self) -> bool:
        return not self._symbolic

    def true_size(self, extent: Extent) -> Any:
        """The size of an extent. Only where arrays are padded is that not their own."""
        return self.size(extent)

    def at(self, true_sizes: Mapping[str, Any]) -> Tracer:
        """Another trace at the same sizes, in which these are the ones that vary."""
        return copy(self)

    def within(self, extents: Mapping[str, Extent]) -> Tracer:
        """A trace of a program whose dimensions are these extents of ours."""
        other = copy(self)
        other.sizes = {name: self.size(extent) for name, extent in extents.items()}
        return other

    def run(self, program: Program, inputs: Iterable[jax.Array]) -> list[jax.Array]:
        """Like `call`, but the sizes that the program finds in its data stay known."""
        return self.call(program, inputs)

    def fitted(self, arrays: Iterable[jax.Array], shapes: Iterable[Shape]) -> list[jax.Array]:
        """Arrays that hold tensors of these shapes, in the form that this trace gives those."""
        wanted = [tuple(map(self.size, shape)) for shape in shapes]
        return list(map(_in_our_form, arrays, wanted))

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
        return (
            self.fitted(results, [t.shape for t in node.result_types])
            if self._symbolic
            else results
        )

    def apply(self, block: Block, index: int, op: Op, operands: Sequence[jax.Array]) -> Any:
        """The rule of an operation, whose op has sizes in place of its extents."""
        if op.bodies:
            return self.rules[type(op)](op, self, *operands)
        if not isinstance(op, ExtensionOp):
            return self.rules[type(op)](op, *operands)
        rule, node = partial(self._extension, block, index, op), block.nodes[index]
        if self.for_caller and self.status is None and not node.effects and op is node.op:
            return call_as_itself(op, rule, operands)
        return rule(*operands)

    def _extension(self, block: Block, index: int, op: ExtensionOp, *operands: jax.Array) -> Any:
        expected = expected_results(block.nodes[index], self.size)
        path = (*self.path, (block, index))
        if not lowers_itself(block.nodes[index]):
            self.status, found = call_host(path, op, operands, expected, self.status)
            return found
        with running(path):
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
