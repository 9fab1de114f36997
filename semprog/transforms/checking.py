"""Compares programs by running them on the reference backend.

Real effects run once. Each run of one is recorded, and a later program is given the recorded
results, while what it passed to the effect is compared with the record.
"""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from semprog.backends.reference.interpreter import Interpreter, prepare
from semprog.errors import ArgumentError, ExecutionError, ProgramBindingError
from semprog.ir import Program
from semprog.ir.arrays import Array, type_of
from semprog.ir.calling import Signature
from semprog.ir.nodes import Node
from semprog.ir.verifier import verify_guards, verify_tensors
from semprog.transforms.invariants import Event, find_swap
from semprog.types import TensorType
from semprog.types.dims import measure
from semprog.types.dtypes import INEXACT, as_dtype, real_part

_TOLERANCES = {2: 2e-2, 4: 1e-4, 8: 1e-9}
"""The default `rtol` and `atol`, by the bytes in a float."""

_SIZES = (3, 4, 2, 1, 5, 6, 8, 12, 16, 32, 64, 128, 256, 512, 1024, 0)
_ATTEMPTS = 2000


@dataclass(frozen=True)
class Difference:
    """How a program differs from another: in which output, if in one, and by how much."""

    output: int | None
    message: str
    max_error: float | None = None


class _Diverged(Exception):
    """Stops a run whose effects have left the record."""


@dataclass(frozen=True)
class _Run:
    event: Event
    operands: Sequence[Array]
    results: Sequence[Array]


class Baseline:
    """One run of a program, which later programs are held to.

    Effects are matched by identity, and added ones are allowed. If `strict`, they are matched by op,
    and must be the same.
    """

    def __init__(
        self,
        program: Program,
        given: Mapping[str, Any],
        rtol: float | None,
        atol: float | None,
        *,
        strict: bool = False,
    ) -> None:
        self._program, self._given, self._rtol, self._atol = program, given, rtol, atol
        self._strict = strict
        self._runs: list[_Run] = []
        self._known: set[Hashable] = set()
        self._outputs, self._runs = self._run(program, given, lambda key: False)
        self._known = self._keys(program)

    def compare(self, other: Program) -> Difference | None:
        """The first way in which `other` differs. If none, its added effects join the record."""
        try:
            given = adapt(self._program, self._given, other)
            replayed = (lambda key: True) if self._strict else self._known.__contains__
            outputs, runs = self._run(other, given, replayed)
        except _Diverged as divergence:
            return Difference(None, str(divergence))
        except (ProgramBindingError, ExecutionError) as error:
            return Difference(None, f"it fails where the source does not: {error.message}")
        if len(outputs) < len(self._outputs):
            return Difference(len(outputs), f"output {len(outputs)} is gone")
        for position, (want, have) in enumerate(zip(self._outputs, outputs, strict=False)):
            if found := self._mismatch(want, have):
                return Difference(position, f"output {position} {found[0]}", found[1])
        kept = self._known if self._strict else self._known & self._keys(other)
        before, after = ([r.event for r in rs if r.event.key in kept] for rs in (self._runs, runs))
        if len(after) < len(before):
            return Difference(None, f"effects run {len(after)} times, and not {len(before)}")
        if swap := find_swap(before, after):
            return Difference(None, f"{swap[0]} no longer runs before {swap[1]}")
        self._runs, self._known = runs, self._keys(other)
        return None

    def _key(self, node: Node) -> Hashable:
        return (node.op.name, node.op._spelling) if self._strict else node.identity

    def _keys(self, program: Program) -> set[Hashable]:
        return {self._key(node) for *_, node in program._all_operations() if node.effects}

    def _run(
        self, program: Program, given: Mapping[str, Any], replayed: Callable[[Hashable], bool]
    ) -> tuple[list[Array], list[_Run]]:
        recorded: dict[Hashable, deque[_Run]] = {}
        for run in self._runs:
            recorded.setdefault(run.event.key, deque()).append(run)
        runs: list[_Run] = []
        baseline = self

        class Replay(Interpreter):
            def step(
                self, program: Program, index: int, node: Node, operands: tuple[Array, ...]
            ) -> Sequence[Array]:
                if not node.effects or node.op.bodies:
                    return super().step(program, index, node, operands)
                event = Event(baseline._key(node), node, program._table.sites[index])
                seen = [np.array(x) for x in operands]
                if replayed(event.key):
                    results = baseline._replay(event, seen, recorded.get(event.key))
                else:
                    results = super().step(program, index, node, operands)
                runs.append(_Run(event, seen, results))
                return [np.array(x) for x in results]

        runnable, inputs, sizes = prepare(program, (), given)
        return Replay(sizes).call(runnable, inputs), runs

    def _replay(
        self, event: Event, operands: Sequence[Array], recorded: deque[_Run] | None
    ) -> Sequence[Array]:
        if not recorded:
            raise _Diverged(f"{event} runs more often than it did")
        run = recorded.popleft()
        if len(operands) != len(run.operands):
            raise _Diverged(f"{event} has another number of operands")
        for position, (want, have) in enumerate(zip(run.operands, operands, strict=True)):
            if found := self._mismatch(want, have):
                raise _Diverged(f"operand {position} of {event} {found[0]}")
        return run.results

    def _mismatch(self, want: Array, have: Array) -> tuple[str, float | None] | None:
        if (want.dtype, want.shape) != (have.dtype, have.shape):
            return f"is {type_of(have)}, and not {type_of(want)}", None
        dtype = as_dtype(want.dtype)
        a, b = (x.astype(np.complex128) for x in (want, have))
        with np.errstate(all="ignore"):
            if dtype.kind in INEXACT:
                default = _TOLERANCES[real_part(dtype).itemsize]
                rtol, atol = (default if t is None else t for t in (self._rtol, self._atol))
                wrong = ~np.isclose(b, a, rtol, atol, equal_nan=True)
            else:
                wrong = np.asarray(want != have)
            errors = np.where(wrong, np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf), -1)
        if not wrong.any():
            return None
        at = tuple(map(int, np.unravel_index(errors.argmax(), errors.shape)))
        message = (
            f"differs in {wrong.sum()} of {wrong.size} elements, by up to {errors[at]:.6g}: "
            f"at {list(at)} it is {have[at]}, and not {want[at]}"
        )
        return message, float(errors[at])


def _unbound(program: Program) -> list[str]:
    return [name for name in program._table.inputs if name not in program.bindings]


def adapt(source: Program, given: Mapping[str, Any], other: Program) -> dict[str, Any]:
    """The arguments of `source` for `other`: by name, else by position, and made up for new inputs."""
    adapted = {name: array for name, array in given.items() if name in other._table.inputs}
    spare = [given[name] for name in _unbound(source) if name not in other._table.inputs]
    missing = [name for name in _unbound(other) if name not in adapted]
    adapted.update(zip(missing, spare, strict=False))
    sizes = dict.fromkeys(other._table.dims, 1)
    sizes.update(verify_tensors(other._table, {**other.bindings, **adapted}))
    rng = np.random.default_rng(0)
    return adapted | {n: _example(other.input(n).type, sizes, rng) for n in missing[len(spare) :]}


def _example(type: TensorType, sizes: Mapping[str, int], rng: np.random.Generator) -> Array:
    shape = [max(measure(extent, sizes), 0) for extent in type.shape]
    kind = as_dtype(type.dtype.storage).kind
    if kind not in INEXACT:
        return np.asarray(rng.integers(0, 2 if kind == "bool" else 4, shape), type.dtype.storage)
    numbers = rng.standard_normal(shape)
    imaginary = 1j * rng.standard_normal(shape) if kind == "complex" else 0
    return np.asarray(numbers + imaginary).astype(type.dtype.storage)


def _example_sizes(program: Program) -> Iterator[dict[str, int]]:
    """Small sizes that satisfy the guards, differing between dimensions where they may."""
    fixed = verify_tensors(program._table, program.bindings)
    free = [dim for dim in program._table.dimensions() if dim.name not in fixed]
    sides = (side for guard in program.guards for side in (guard.lhs, guard.rhs))
    hints = [side for side in sides if isinstance(side, int) and 0 <= side <= 4096]
    rng = np.random.default_rng(0)
    staggered = ([size + i for i in range(len(free))] for size in _SIZES[:2])
    equal = ([size] * len(free) for size in (*_SIZES, *hints))
    drawn = (rng.choice([*_SIZES[:8], *hints], len(free)).tolist() for _ in range(_ATTEMPTS))
    for candidate in itertools.chain(staggered, equal, drawn):
        sizes = dict(fixed)
        for dim, size in zip(free, candidate, strict=True):
            sizes[dim.name or ""] = min(size, dim.max) if isinstance(dim.max, int) else size
        try:
            verify_guards(program._guards, sizes)
        except ProgramBindingError:
            continue
        yield sizes


def example_inputs(program: Program) -> Iterator[dict[str, Array]]:
    """A few seeded, finite arrays for the unbound inputs; only one set if there are effects."""
    rng = np.random.default_rng(0)
    for sizes in itertools.islice(_example_sizes(program), 1 if program._effects else 2):
        yield {name: _example(program.input(name).type, sizes, rng) for name in _unbound(program)}


def example_arguments(program: Program) -> Iterator[tuple[Any, ...]]:
    """`example_inputs` as positional arguments. It refuses if no sizes satisfy the guards."""
    examples = list(example_inputs(program))
    if not examples:
        raise no_examples()
    for given in examples:
        arrays = {**program.bindings, **given}
        positional = Signature(program).positional
        yield tuple(p.nest.build([arrays[name] for name in p.inputs]) for p in positional)


def no_examples() -> ArgumentError:
    reason = "no small sizes satisfy the program's guards; give example arguments"
    return ArgumentError.Signature("generating arguments", reason)


def difference(
    before: Program,
    after: Program,
    args: Sequence[Any],
    *,
    rtol: float | None = None,
    atol: float | None = None,
) -> Difference | None:
    """The first way in which two programs' outputs or effects differ on these arguments."""
    given = Signature(before).match(args, {})
    return Baseline(before, given, rtol, atol, strict=True).compare(after)
