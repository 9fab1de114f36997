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
from semprog.ir.arrays import Array, concrete, read_only
from semprog.ir.calling import Signature
from semprog.ir.copying import walk
from semprog.ir.decomposition import expand
from semprog.ir.extension import ExtensionOp
from semprog.ir.intrinsics import DynamicTruncate
from semprog.ir.nodes import Node
from semprog.ir.program import Program, as_program
from semprog.types.dims import measure
from semprog.types.polynomials import CUT

_TOO_LARGE = (MemoryError, OverflowError, ValueError)
"""What NumPy raises for an array that memory, or its own index type, cannot hold."""


class Interpreter:
    """One run at known sizes. Tools that watch a run override `step`."""

    def __init__(self, sizes: Mapping[str, int]) -> None:
        self.sizes = sizes
        self.iterations: list[int] = []
        """How many steps each loop that is running has finished, outermost first."""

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
        outer = self.sizes  # A size that a body finds in its data is the body's own.
        values = walk(program, inputs, partial(self.step, program), forget=program._last_uses)
        self.sizes = outer
        return [values[output] for output in program._outputs]

    def step(
        self, program: Program, index: int, node: Node, operands: tuple[Array, ...]
    ) -> Sequence[Array]:
        """The results of one operation."""
        op = node.op._map_dims(lambda dim: measure(dim, self.sizes))
        if isinstance(op, ExtensionOp):
            expected = expected_results(node, lambda extent: measure(extent, self.sizes))
            unshared = partial(_unshared, program, index, operands)
            with running(program, index):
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
            raise failure._at(program._table.sites[index]) from error
        if isinstance(op, DynamicTruncate):
            self.sizes = {**self.sizes, f"{CUT}{op.number or 0}": results.shape[op.axis]}
        if isinstance(results, tuple | list):
            return [np.asarray(result) for result in results]
        return [np.asarray(results)]

    def _empty_results(self, node: Node) -> list[Array] | None:
        """The results, if none has an element. A rule might still work along their other axes."""
        if node.op.bodies or node.defines is not None or not node.result_types:
            return None
        results = []
        for type in node.result_types:
            if 0 not in (shape := [measure(extent, self.sizes) for extent in type.shape]):
                return None
            results.append(np.empty(shape, type.dtype.storage))
        return results


def _unshared(program: Program, index: int, operands: Sequence[Array], position: int) -> bool:
    """Whether an operand is the result of an overwriting op, and only this use can see it."""
    table = program._table
    value = table.operands[index][position]
    if (producer := table.producer(value)) is None or len(table.results(producer)) != 1:
        return False
    once = program._users[value] == [index] and table.operands[index].count(value) == 1
    owned = table.nodes[producer].aliases[0].kind == "must_alias"
    return once and owned and value not in program._outputs and operands[position].flags.writeable


def prepare(
    program: Program, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Program, list[Array], dict[str, int]]:
    """Checks a call. Gives the program to run, its inputs and the size of each dimension."""
    program = expand(as_program(program), keep=["evaluate"])
    require_rules(program, lambda node: False, "evaluate or decompose")
    signature = Signature(program)
    given = signature.match(args, kwargs)
    sizes = signature.check(given)
    arrays = {**program.bindings, **given}
    return program, [read_only(concrete(arrays[name])) for name in program._table.inputs], sizes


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
