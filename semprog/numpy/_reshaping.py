"""Functions that add, drop, merge, stretch and reorder axes."""

from collections.abc import Sequence
from typing import Any, TypeAlias, overload

from semprog import ops
from semprog.errors import ArgumentError, InferenceError
from semprog.ir.constraints import Constraints
from semprog.ir.value import Operand, Value
from semprog.numpy._promotion import as_axes, as_axis, as_shape, asvalue, broadcast, broadcast_all
from semprog.numpy._recording import emit, recorded
from semprog.types import Extent, ExtentLike, Guard
from semprog.types.dims import product

ShapeLike: TypeAlias = ExtentLike | Sequence[ExtentLike]
Axes: TypeAlias = int | Sequence[int]


def reshaped(x: Value, shape: Sequence[Extent]) -> Value:
    """`x` in this shape; `x` itself if it has it."""
    return x if x.shape == tuple(shape) else emit(ops.Reshape(tuple(shape)), x)


def permuted(x: Value, permutation: Sequence[int]) -> Value:
    """`x` with its axes in this order; `x` itself if they are."""
    unchanged = list(permutation) == list(range(x.ndim))
    return x if unchanged else emit(ops.Transpose(tuple(permutation)), x)


def with_rank(x: Value, least: int) -> Value:
    """`x` with leading axes of extent 1 added, up to this rank."""
    return reshaped(x, (1,) * (least - x.ndim) + x.shape)


def along_axis(x: Value, axis: int | None) -> tuple[Value, int]:
    """An operand and a user's axis of it. None means the one axis of the flattened operand."""
    return (reshaped(x, [x.size]), 0) if axis is None else (x, as_axis(axis, x.ndim))


def lines_along(x: Value, axes: Sequence[int]) -> Value:
    """`x` with these axes merged into one, which comes last."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    length = product(x.shape[axis] for axis in axes)
    return reshaped(permuted(x, [*kept, *axes]), [*(x.shape[axis] for axis in kept), length])


def replaced(items: Sequence[Extent], axis: int, item: Extent) -> tuple[Extent, ...]:
    """One extent for each axis, with that of `axis` changed."""
    return (*items[:axis], item, *items[axis + 1 :])


@recorded
def reshape(a: Operand, /, shape: ShapeLike) -> Value:
    """The same elements in row-major order. One extent may be -1, for whatever is left."""
    x, extents = asvalue(a), as_shape(shape)
    if -1 not in extents:
        return reshaped(x, extents)
    known = [extent for extent in extents if extent != -1]
    if len(known) < len(extents) - 1 or 0 in known:
        expected = "without a 0 or a second -1"
        raise ArgumentError.InvalidValue("a shape that has a -1", expected, str(extents))
    Constraints().extents(None, known)
    size, divisor = x.size, product(known)
    if (divides := Guard(size % divisor, "==", 0)).decide() is False:
        requirement = f"the remainder of {size} elements over the known extents must be 0"
        raise InferenceError.ExtentMismatch(requirement, divides)
    return reshaped(x, replaced(extents, extents.index(-1), size // divisor))


@recorded
def ravel(a: Operand) -> Value:
    """The elements as a vector, in row-major order."""
    x = asvalue(a)
    return reshaped(x, [x.size])


@recorded
def transpose(a: Operand, axes: Sequence[int] | None = None) -> Value:
    """Axis `i` of the result is axis `axes[i]`. By default the axes are reversed."""
    x = asvalue(a)
    return permuted(x, range(x.ndim)[::-1] if axes is None else as_axes(axes, x.ndim))


@recorded
def permute_dims(a: Operand, /, axes: Sequence[int] | None = None) -> Value:
    """The array API's name for `transpose`."""
    return transpose(a, axes)


@recorded
def matrix_transpose(x: Operand, /) -> Value:
    """Swaps the last two axes."""
    value = asvalue(x)
    if value.ndim < 2:
        raise InferenceError.RankMismatch("a stack of matrices", "at least 2", value.ndim)
    return permuted(value, [*range(value.ndim - 2), value.ndim - 1, value.ndim - 2])


@recorded
def swapaxes(a: Operand, axis1: int, axis2: int) -> Value:
    """Swaps two axes."""
    x = asvalue(a)
    first, second = as_axis(axis1, x.ndim), as_axis(axis2, x.ndim)
    return permuted(x, [{first: second, second: first}.get(axis, axis) for axis in range(x.ndim)])


@recorded
def moveaxis(a: Operand, source: Axes, destination: Axes) -> Value:
    """Moves some axes to new places. The others keep their order."""
    x = asvalue(a)
    sources, destinations = _named_axes(source, x.ndim), _named_axes(destination, x.ndim)
    if len(sources) != len(destinations):
        expected = f"as many axes as source {source}"
        raise ArgumentError.InvalidValue("destination", expected, str(destination))
    order = [axis for axis in range(x.ndim) if axis not in sources]
    for place, axis in sorted(zip(destinations, sources, strict=True)):
        order.insert(place, axis)
    return permuted(x, order)


@recorded
def expand_dims(a: Operand, axis: Axes) -> Value:
    """Adds axes of extent 1, at these places in the result."""
    x = asvalue(a)
    count = len(axis) if isinstance(axis, tuple | list | range) else 1
    shape = list(x.shape)
    for place in sorted(_named_axes(axis, x.ndim + count)):
        shape.insert(place, 1)
    return reshaped(x, shape)


@recorded
def squeeze(a: Operand, axis: Axes | None = None) -> Value:
    """Drops these axes, or by default all, whose extent is the literal 1."""
    x = asvalue(a)
    dropped = [place for place in as_axes(axis, x.ndim) if axis is not None or x.shape[place] == 1]
    for place in dropped:
        if x.shape[place] != 1:
            argument = f"the extent of squeezed axis {place}"
            raise ArgumentError.InvalidValue(argument, "the literal 1", str(x.shape[place]))
    return reshaped(x, [extent for place, extent in enumerate(x.shape) if place not in dropped])


@recorded
def broadcast_to(array: Operand, shape: ShapeLike) -> Value:
    """Repeats `array` to fill `shape`. Only an extent that is the literal 1 stretches."""
    return broadcast(asvalue(array), as_shape(shape))


@recorded
def broadcast_arrays(*args: Operand) -> tuple[Value, ...]:
    """The operands, each stretched to their common shape, in its own dtype."""
    return tuple(broadcast_all([asvalue(arg) for arg in args]))


@overload
def atleast_1d(array: Operand, /) -> Value: ...
@overload
def atleast_1d(first: Operand, second: Operand, /, *others: Operand) -> tuple[Value, ...]: ...
@recorded
def atleast_1d(*arrays: Operand) -> Value | tuple[Value, ...]:
    """Each operand, with a scalar made a vector."""
    return _each_with_rank(arrays, 1)


@overload
def atleast_2d(array: Operand, /) -> Value: ...
@overload
def atleast_2d(first: Operand, second: Operand, /, *others: Operand) -> tuple[Value, ...]: ...
@recorded
def atleast_2d(*arrays: Operand) -> Value | tuple[Value, ...]:
    """Each operand, with a scalar or a vector made a matrix of one row."""
    return _each_with_rank(arrays, 2)


def _each_with_rank(arrays: Sequence[Operand], least: int) -> Value | tuple[Value, ...]:
    values = tuple(with_rank(asvalue(array), least) for array in arrays)
    return values[0] if len(values) == 1 else values


def _named_axes(axes: Any, rank: int) -> tuple[int, ...]:
    """A user's axes, where None does not mean all."""
    return as_axes([axes] if axes is None else axes, rank)
