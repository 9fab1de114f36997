"""Turns the `optimize` argument of `einsum` into an order of pairwise products."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

from semprog.errors import ArgumentError, DimensionError
from semprog.errors.argument import as_int, as_size
from semprog.errors.base import describe
from semprog.numpy._terms import Labels
from semprog.types import Extent
from semprog.types.dims import cuts, dimensions, measure, upper_bounds

Optimize: TypeAlias = bool | str | tuple[str, int] | Sequence[str | Sequence[int]]

Pairs: TypeAlias = list[tuple[int, int]]
"""Which two factors each product takes. Operands count from 0, and the products follow them."""

_UNBOUNDED = 128


def nominal_size(extent: Extent) -> int:
    """The size to plan for: each dimension is taken at its bound, or else as fairly large."""
    *_, extent = upper_bounds(extent)
    sizes = {
        str(dim.name): dim.max if isinstance(dim.max, int) else _UNBOUNDED
        for dim in (*dimensions([extent]), *cuts([extent]))
    }
    with suppress(DimensionError.InvalidDivisor):
        return max(int(measure(extent, sizes)), 1)
    return _UNBOUNDED


def find_pairs(
    optimize: Any, inputs: Sequence[Labels], output: Labels, sizes: Mapping[Hashable, int]
) -> Pairs:
    """The products that `optimize` asks for."""
    count = len(inputs)
    match optimize:
        case bool() if not optimize or count <= 2:
            path: Sequence[Any] = [range(count)]
        case True:
            path = _search("auto", None, inputs, output, sizes)
        case str():
            path = _search(optimize, None, inputs, output, sizes)
        case [str(head), *steps] if head == "einsum_path":
            path = steps
        case [str(strategy), limit]:
            path = _search(strategy, as_size(limit, "the memory limit"), inputs, output, sizes)
        case [*steps]:
            path = steps
        case _:
            expected = "a bool, the name of a strategy or a path"
            raise ArgumentError.WrongType("optimize", expected, describe(optimize))
    return _as_pairs(path, count)


def _search(
    strategy: str,
    limit: int | None,
    inputs: Sequence[Labels],
    output: Labels,
    sizes: Mapping[Hashable, int],
) -> Sequence[Any]:
    from opt_einsum.paths import get_path_fn  # noqa: PLC0415 (few programs need it)

    try:
        search: Any = get_path_fn(strategy)
    except KeyError:
        expected = "a strategy of opt_einsum, such as 'greedy', 'optimal' or 'dp'"
        raise ArgumentError.InvalidValue("optimize", expected, repr(strategy)) from None
    if len(inputs) <= 2:
        return [range(len(inputs))]
    # Sets of integers, unlike sets of strings, have the same order in every process.
    number = {label: position for position, label in enumerate(sizes)}
    *operands, result = (frozenset(number[k] for k in labels) for labels in (*inputs, output))
    try:
        return list(search(operands, result, dict(enumerate(sizes.values())), limit))
    except RuntimeError as error:
        expected = f"a strategy that finds a path ({error})"
        raise ArgumentError.InvalidValue("optimize", expected, repr(strategy)) from error


def _as_pairs(path: Sequence[Any], count: int) -> Pairs:
    """Each step of a path takes some factors off a list, and appends their product."""
    waiting, pairs = list(range(count)), Pairs()
    for step in path:
        if not isinstance(step, tuple | list | range):
            raise ArgumentError.WrongType("a step of the path", "a tuple", describe(step))
        positions = [as_int(position, "a position in the path") for position in step]
        if not step or len(set(positions) & set(range(len(waiting)))) != len(positions):
            expected = f"distinct positions from 0 to {len(waiting) - 1}"
            raise ArgumentError.InvalidValue("a step of the path", expected, describe(step))
        product, *others = taken = [waiting[position] for position in positions]
        for other in others:
            pairs.append((product, other))
            product = count + len(pairs) - 1
        waiting = [*(factor for factor in waiting if factor not in taken), product]
    if len(waiting) > 1:
        actual = f"one that leaves {len(waiting)}"
        raise ArgumentError.InvalidValue("the path", "one that leaves a single factor", actual)
    return pairs
