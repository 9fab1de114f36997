"""Runs a program one operation at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from semprog.backends.host import expected_results, require_rules, run_on_host, running
from semprog.backends.reference.table import RULES
from semprog.errors import ExecutionError, SemprogError
from semprog.errors.argument import checked_call
from semprog.errors.base import blame
from semprog.errors.location import join_scopes, scope_of
from semprog.ir.arrays import Array, concrete, read_only
from semprog.ir.block import Block
from semprog.ir.call import extents_at_call
from semprog.ir.calls import alone
from semprog.ir.decomposition import expand
from semprog.ir.extension import ExtensionOp
from semprog.ir.internal import block_of, signature_of
from semprog.ir.intrinsics import DynamicTruncate
from semprog.ir.nodes import Node, leaving_cuts, path_of
from semprog.ir.op import map_extents
from semprog.ir.program import Program, as_program
from semprog.ir.walking import walk
from semprog.types.dims import measure
from semprog.types.polynomials import CUT

_TOO_LARGE = (MemoryError, OverflowError, ValueError)
"""What NumPy raises for an array that memory, or its own index type, cannot hold."""


class Interpreter:
    """One run at known sizes. Tools that watch a run override `step`."""

    def __init__(self, sizes: Mapping[str, int]) -> None:
        self.sizes = dict(sizes)
        self.iterations: list[int] = []
        """How many steps each loop that is running has finished, outermost first."""
        self.calls: tuple[object, ...] = ()
        """The identities of the calls that are running."""
        self.scope = ""
        """The whole scope of the op whose body is running."""

    @contextmanager
    def loop(self) -> Iterator[Callable[[], None]]:
        """Counts the steps of a loop, which calls what this gives after each."""

        def next_iteration() -> None:
            self.iterations[-1] += 1

        self.iterations.append(0)
        try:
            yield next_iteration
        finally:
            self.iterations.pop()

    def call(self, program: Program, inputs: Iterable[Array]) -> list[Array]:
        """The outputs of a program or a body."""
        block, outer = block_of(program), self.sizes
        self.sizes = dict(outer) if block.cuts else outer  # The cuts that it makes are its own.
        values = walk(block, inputs, partial(self.step, block), forget=block.last_uses)
        self.sizes = outer
        return [values[output] for output in block.outputs]

    def step(
        self, block: Block, index: int, node: Node, operands: tuple[Array, ...]
    ) -> Sequence[Array]:
        """The results of one operation."""
        if not node.bodies:
            return self._apply(block, index, node, operands)
        outer = self.scope, self.calls
        self.scope = join_scopes(self.scope, scope := scope_of(block.locs[index]))
        try:
            if not node.is_call:
                return self._apply(block, index, node, operands)
            self.calls = (*self.calls, *path_of(node))
            return self._call_function(node, operands)
        except SemprogError as error:
            error.scope = join_scopes(scope, error.scope if error.scope != scope else "")
            raise
        finally:
            self.scope, self.calls = outer

    def _call_function(self, node: Node, operands: tuple[Array, ...]) -> list[Array]:
        """Runs a call's body at its own sizes, and takes those of the cuts that leave it."""
        op: Any = node.op
        outer, (body,) = self.sizes, node.bodies
        extents = extents_at_call(op, node.operand_types)
        self.sizes = inner = {name: measure(extent, outer) for name, extent in extents.items()}
        try:
            values = walk(body, operands, partial(self.step, body), forget=body.last_uses)
        finally:
            self.sizes = outer
        for number, cut in enumerate(leaving_cuts(op), op.number or 0):
            outer[f"{CUT}{number}"] = inner[cut.name or ""]
        return [values[output] for output in body.outputs]

    def _apply(
        self, block: Block, index: int, node: Node, operands: tuple[Array, ...]
    ) -> Sequence[Array]:
        op = map_extents(node.op, lambda dim: measure(dim, self.sizes))
        if isinstance(op, ExtensionOp):
            expected = expected_results(node, lambda extent: measure(extent, self.sizes))
            unshared = partial(_unshared, block, index, operands)
            with running([(block, index)]):
                return run_on_host(op, node.aliases, operands, expected, unshared)
        try:
            if (empty := self._empty_results(node)) is not None:
                return empty
            with np.errstate(all="ignore"):
                results = RULES[type(op)](op, *((self, *operands) if op.bodies else operands))
        except SemprogError:
            raise
        except _TOO_LARGE as error:
            failure = ExecutionError.BackendFailed(f"{op.name} on NumPy", error)
            raise blame(failure, block.locs[index]) from error
        if isinstance(op, DynamicTruncate):
            self.sizes[node.defines[0].name or ""] = results.shape[op.axis]
        return list(map(np.asarray, results if isinstance(results, tuple | list) else [results]))

    def _empty_results(self, node: Node) -> list[Array] | None:
        """The results, if none has an element. A rule might still work along their other axes."""
        if node.op.bodies or node.defines or not node.result_types:
            return None
        results = []
        for type in node.result_types:
            if 0 not in (shape := [measure(extent, self.sizes) for extent in type.shape]):
                return None
            results.append(np.empty(shape, type.dtype.storage))
        return results


def _unshared(block: Block, index: int, operands: Sequence[Array], position: int) -> bool:
    """Whether an operand is the result of an overwriting op, and only this use can see it."""
    value = block.operands[index][position]
    if (producer := block.producer(value)) is None or len(block.results(producer)) != 1:
        return False
    once = block.users(value) == [index] and block.operands[index].count(value) == 1
    owned = block.nodes[producer].aliases[0].kind == "must_alias"
    return once and owned and value not in block.outputs and operands[position].flags.writeable


def prepare(
    program: Program, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Program, list[Array], dict[str, int]]:
    """Checks a call. Gives the program to run, its inputs and the size of each dimension."""
    program = expand(alone(as_program(program)), keep=["evaluate"])
    require_rules(program, lambda node: False, "evaluate or decompose")
    signature = signature_of(program)
    given = signature.match(args, kwargs)
    sizes = signature.check(given)
    arrays = {**program.bindings, **given}
    return program, [read_only(concrete(arrays[name])) for name in block_of(program).inputs], sizes


@checked_call
def evaluate(program: Program, /, *args: Any, **kwargs: Any) -> Any:
    """Runs a program on NumPy, and gives new arrays, nested as its outputs were.

    Unbound inputs are given in order or by name. A keyword overrides a binding.
    """
    program, inputs, sizes = prepare(program, args, kwargs)
    outputs = Interpreter(sizes).call(program, inputs)
    try:
        copies = [np.array(x) for x in outputs]
    except MemoryError as error:  # A broadcast takes no memory until now.
        raise ExecutionError.BackendFailed(f"{program.name} on NumPy", error) from error
    return program.unflatten(copies)
