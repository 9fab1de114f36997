"""Makes up arguments for a program, and carries one program's arguments over to another."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from semprog.errors import ArgumentError, ProgramBindingError
from semprog.ir import Program, Value
from semprog.ir.arrays import Array
from semprog.ir.internal import block_of, signature_of
from semprog.ir.verifier import verify_guards, verify_tensors
from semprog.types import TensorType
from semprog.types.dims import measure
from semprog.types.dtypes import INEXACT, as_dtype

_SIZES = (3, 4, 2, 1, 5, 6, 8, 12, 16, 32, 64, 128, 256, 512, 1024, 0)
_ATTEMPTS = 2000


def _unbound(program: Program) -> list[str]:
    return [name for name in block_of(program).inputs if name not in program.bindings]


def adapt(source: Program, given: Mapping[str, Any], other: Program) -> dict[str, Any]:
    """The arguments of `source`, for `other`.

    An input takes the array of its name, or else one whose input is gone, or else a made-up one.
    """
    names, missing = block_of(other).inputs, _unbound(other)
    held = set(map(id, other.bindings.values()))
    arrays = {**source.bindings, **given}
    adapted = {n: x for n, x in arrays.items() if n in names and (n in given or n in missing)}
    spare = {
        name: arrays[name]
        for name in block_of(source).inputs
        if name not in names and (name in given or id(arrays[name]) not in held)
    }
    for name in missing:
        fitting = [old for old, array in spare.items() if _fits(array, other.input(name))]
        if fitting and name not in adapted:
            likeliest = max(fitting, key=lambda old: (len(old) * name.endswith(old), old in given))
            adapted[name] = spare.pop(likeliest)
    adapted |= {name: given[name] for name in signature_of(other).size_keywords if name in given}
    if missing := [name for name in missing if name not in adapted]:
        if (sizes := next(_example_sizes(other, adapted), None)) is None:
            return adapted  # The call will say what is missing.
        rng = np.random.default_rng(0)
        adapted |= {name: _example(other.input(name).type, sizes, rng) for name in missing}
    return adapted


def _fits(array: Array, input: Value) -> bool:
    return bool(array.dtype == input.dtype.storage and array.ndim == input.ndim) and all(
        extent == size or not isinstance(extent, int)
        for extent, size in zip(input.shape, array.shape, strict=True)
    )


def _example(
    type: TensorType, sizes: Mapping[str, int], rng: np.random.Generator, *, unit: bool = False
) -> Array:
    """An array of small numbers. With `unit`, they are from 0 to 1."""
    shape = [max(measure(extent, sizes), 0) for extent in type.shape]
    kind = as_dtype(type.dtype.storage).kind
    if kind not in INEXACT:
        end = 2 if unit or kind == "bool" else 4
        return np.asarray(rng.integers(0, end, shape), type.dtype.storage)
    numbers = rng.random(shape) if unit else rng.standard_normal(shape)
    imaginary = 1j * rng.standard_normal(shape) if kind == "complex" else 0
    return np.asarray(numbers + imaginary).astype(type.dtype.storage)


def _example_sizes(program: Program, given: Mapping[str, Any]) -> Iterator[dict[str, int]]:
    """Small sizes that satisfy the guards, differing between dimensions where they may."""
    arrays = {
        n: x for n, x in {**program.bindings, **given}.items() if n in block_of(program).inputs
    }
    fixed = verify_tensors(block_of(program), arrays)
    free = [dim for dim in block_of(program).dimensions() if dim.name not in fixed]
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
            verify_guards(block_of(program).guards, sizes)
        except ProgramBindingError:
            continue
        yield sizes


def _example_inputs(program: Program) -> Iterator[dict[str, Array]]:
    """Two sets of seeded arrays for the unbound inputs; only the first if there are effects.

    The second suits masks, logarithms and roots, where the first may give nothing but NaN.
    """
    rng = np.random.default_rng(0)
    types = {name: program.input(name).type for name in _unbound(program)}
    units = [False] if block_of(program).effects else [False, True]
    for unit, sizes in zip(units, itertools.cycle(_example_sizes(program, {})), strict=False):
        named: Any = {name: sizes[name] for name in signature_of(program).size_keywords}
        yield {name: _example(type, sizes, rng, unit=unit) for name, type in types.items()} | named


def shared_examples(stages: Sequence[Program]) -> list[Mapping[str, Any]]:
    """Arguments for the source that suit the later programs too, which may have fixed sizes.

    There is only one set if any program has effects, so that those run once.
    """
    source, count = stages[0], 1 if any(block_of(stage).effects for stage in stages) else None

    def suits(given: Mapping[str, Any], stage: Program) -> bool:
        try:
            signature_of(stage).check(adapt(source, given, stage))
        except ProgramBindingError:
            return False
        return True

    own: list[Mapping[str, Any]] = list(_example_inputs(source))
    for stage in stages:
        needed = {*signature_of(source).unbound, *signature_of(source).size_keywords}
        examples = own if stage is source else _example_inputs(stage)
        fitting = [e for e in examples if e.keys() == needed and all(suits(e, s) for s in stages)]
        if fitting:
            return fitting[:count]
    if not own:
        raise _no_examples()
    return own[:count]


def example_arguments(program: Program) -> Iterator[tuple[Any, ...]]:
    """Made-up positional arguments. It refuses if no sizes satisfy the guards."""
    examples = list(_example_inputs(program))
    if not examples:
        raise _no_examples()
    for given in examples:
        arrays = {**program.bindings, **given}
        positional = signature_of(program).positional
        yield tuple(p.nest.build([arrays[name] for name in p.inputs]) for p in positional)


def _no_examples() -> ArgumentError:
    reason = "no small sizes satisfy the program's guards; give example arguments"
    return ArgumentError.Signature("generating arguments", reason)
