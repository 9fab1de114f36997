"""Strategies for types, and for the arrays that fit them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from math import prod
from typing import Any

import ml_dtypes
import numpy as np
from hypothesis import strategies as st

from semprog.errors import ArgumentError, DimensionError
from semprog.errors.argument import as_size, checked_call, require_type
from semprog.ir import Program
from semprog.ir.arrays import Array
from semprog.ir.internal import block_of, signature_of
from semprog.ir.program import as_program
from semprog.ir.verifier import verify_tensors
from semprog.types import Dim, DType, Extent, Guard, TensorType, dim, upto
from semprog.types.dims import dimensions, measure
from semprog.types.dtypes import ANY, BY_NAME, BY_STORAGE, Kind, real_part
from semprog.types.tensor import UpTo

SMALL_SIZES = (2, 3, 1, 0, 4)
"""The sizes that are tried first. Hypothesis shrinks toward the front."""

_SYMBOLIC = (dim("n"), dim("m"), dim("k", max=3), upto(4), None)
_LARGEST_SIZE = 4096
_SEARCH_STEPS = 50_000
_DRAWN_ELEMENTS = 128


@checked_call
def dtypes(*, kinds: Sequence[Kind] = ANY) -> st.SearchStrategy[DType]:
    """Built-in dtypes, of any of the kinds `bool`, `signed`, `unsigned`, `float` and `complex`."""
    if not kinds or any(kind not in ANY for kind in require_type(kinds, Sequence, "kinds")):
        raise ArgumentError.InvalidValue("kinds", f"some of {ANY}", repr(kinds))
    simplest_first = dict.fromkeys([BY_NAME["f32"], BY_NAME["i32"], *BY_NAME.values()])
    return st.sampled_from([dtype for dtype in simplest_first if dtype.kind in kinds])


@checked_call
def tensor_types(
    *, kinds: Sequence[Kind] = ANY, min_rank: int = 0, max_rank: int = 3, symbolic: bool = True
) -> st.SearchStrategy[TensorType]:
    """Small tensor types. If `symbolic`, extents are also named, bounded or unknown."""
    if as_size(min_rank, "min_rank") > as_size(max_rank, "max_rank"):
        raise ArgumentError.InvalidValue("min_rank", f"at most {max_rank}", repr(min_rank))
    extents = st.sampled_from([*SMALL_SIZES, *(_SYMBOLIC if symbolic else ())])
    shapes = st.lists(extents, min_size=min_rank, max_size=max_rank)
    return st.builds(TensorType, dtypes(kinds=kinds), shapes)


@checked_call
def arrays(type: TensorType, /, *, extreme: bool = True) -> st.SearchStrategy[Array]:
    """NumPy arrays of a type, empty ones too where its extents allow.

    With `extreme`, some hold NaN, infinities, `-0.0` and the limits of the dtype. None holds a
    subnormal number, which a device may take for zero.
    """
    axes: Iterable[Any] = require_type(type, TensorType, "type").shape
    shape = [
        dim(f"axis {axis}", max=getattr(e, "max", None)) if e is None or isinstance(e, UpTo) else e
        for axis, e in enumerate(axes)
    ]
    return _sizes(shape, (), {}).flatmap(lambda sizes: _filled(type.dtype, shape, sizes, extreme))


@checked_call
def arguments(program: Program, /, *, extreme: bool = True) -> st.SearchStrategy[tuple[Any, ...]]:
    """Arguments for a program's unbound inputs, at sizes that its guards and bindings allow.

    The elements are those of `arrays`.
    """
    parameters = signature_of(as_program(program)).positional
    types = {x.name or "": x.type for x in program.inputs if x.name not in program.bindings}

    def nested(drawn: dict[str, Array]) -> tuple[Any, ...]:
        leaves = {**program.bindings, **drawn}
        return tuple(p.nest.build([leaves[name] for name in p.inputs]) for p in parameters)

    def at(sizes: Mapping[str, int]) -> st.SearchStrategy[tuple[Any, ...]]:
        leaves = {name: _filled(t.dtype, t.shape, sizes, extreme) for name, t in types.items()}
        return st.fixed_dictionaries(leaves).map(nested)

    bound = [
        Guard(extent, "==", size)
        for name, array in program.bindings.items()
        for extent, size in zip(program.input(name).shape, array.shape, strict=True)
    ]
    extents = [extent for type in types.values() for extent in type.shape]
    fixed = verify_tensors(block_of(program), program.bindings)
    return _sizes(extents, [*program.guards, *bound], fixed).flatmap(at)


@st.composite
def _sizes(
    draw: st.DrawFn, extents: Sequence[Extent], guards: Sequence[Guard], fixed: Mapping[str, int]
) -> dict[str, int]:
    """A size for each dimension in `extents`: small ones, unless the guards need more."""
    free = [d for d in dimensions(extents) if d.name not in fixed]
    bounds = [d <= d.max for d in free if d.max is not None]
    needs = [*guards, *bounds, *(e >= 0 for e in extents if isinstance(e, Dim))]
    small = {d.name or "": draw(st.permutations(SMALL_SIZES)) for d in free}
    for limit in (0, 64, _LARGEST_SIZE):
        larger = range(len(SMALL_SIZES), limit + 1)
        options = [(name, [*sizes, *larger]) for name, sizes in small.items()]
        if (found := _search(options, needs, dict(fixed), iter(range(_SEARCH_STEPS)))) is not None:
            return found
    expected = f"such that a short search of sizes up to {_LARGEST_SIZE} satisfies them"
    raise ArgumentError.InvalidValue("the guards", expected, repr(list(guards or needs)))


def _search(
    options: Sequence[tuple[str, Sequence[int]]],
    guards: Sequence[Guard],
    sizes: dict[str, int],
    budget: Iterator[int],
) -> dict[str, int] | None:
    """Extends `sizes` with the first choice of `options` that breaks no guard."""
    if any(_broken(guard, sizes) for guard in guards):
        return None
    if not options:
        return sizes
    (name, candidates), *others = options
    for size, _ in zip(candidates, budget, strict=False):
        if (found := _search(others, guards, {**sizes, name: size}, budget)) is not None:
            return found
    return None


def _broken(guard: Guard, sizes: Mapping[str, int]) -> bool:
    if any(d.name not in sizes for d in dimensions([guard.lhs, guard.rhs])):
        return False
    try:
        return not Guard(measure(guard.lhs, sizes), guard.relation, measure(guard.rhs, sizes))
    except DimensionError.InvalidDivisor:
        return True


@st.composite
def _filled(
    draw: st.DrawFn,
    dtype: DType,
    extents: Sequence[Extent],
    sizes: Mapping[str, int],
    extreme: bool,
) -> Array:
    """An array whose elements cost a byte of Hypothesis's data each. A large one repeats them."""
    shape = [measure(extent, sizes) for extent in extents]
    part = real_part(BY_STORAGE[dtype.storage])
    parts = dtype.itemsize // part.itemsize
    count = min(prod(shape), _DRAWN_ELEMENTS) * parts
    palette = _palette(part, extreme and draw(st.booleans()))
    picks = np.frombuffer(draw(st.binary(min_size=count, max_size=count)), np.uint8)
    return np.resize(np.take(palette, picks, mode="wrap").view(dtype.storage), shape)


@cache
def _palette(dtype: DType, extreme: bool) -> Array:
    """The numbers that elements are picked from, simplest first."""
    ordinary: list[float]
    rare: list[float]
    if dtype.kind == "float":
        info = ml_dtypes.finfo(dtype.storage)
        largest, least = float(info.max), float(info.smallest_normal)
        ordinary = [0, 1, -1, 2, -2, 0.5, -0.5, 3, -3, 1.5, -2.5, 0.1, -0.7, 7, np.pi]
        rare = [np.nan, np.inf, -np.inf, -0.0, largest, -largest, least, 1 + float(info.eps), 300]
    elif dtype.kind == "bool":
        ordinary, rare = [0, 1], []
    else:
        limits = np.iinfo(dtype.storage)
        ordinary = [n for n in (0, 1, -1, 2, -2, 3, -3, 4, 5, 7, -7, 12) if n >= limits.min]
        rare = [limits.min, limits.min + 1, limits.max, limits.max // 2 + 1, limits.bits]
    return np.array(ordinary + rare if extreme else ordinary, dtype.storage)
