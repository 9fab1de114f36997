"""Discrete Fourier transforms, under the names of `numpy.fft`.

A length, `n` or one of `s`, is the signal's extent along an axis: the operand is cut, or padded
with zeros, to fit it. `norm` says which direction divides by the number of points: `"backward"`
(the default), `"forward"`, or `"ortho"` for each to divide by its square root.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias

from semprog import ops
from semprog.errors import ArgumentError
from semprog.errors.base import describe
from semprog.ir.constraints import Constraints
from semprog.ir.value import Operand, Value
from semprog.numpy._applying import widened
from semprog.numpy._arithmetic import divide, multiply, power, subtract
from semprog.numpy._logic import less, where
from semprog.numpy._options import as_choice
from semprog.numpy._promotion import as_axes, asvalue, extent_of, inexact, promote, result_dtype
from semprog.numpy._recording import emit, recorded
from semprog.ops.fft import MAX_AXES, FftKind
from semprog.types import DTypeLike, Extent, ExtentLike, max_dim
from semprog.types.dims import product
from semprog.types.dtypes import FLOAT, as_dtype, complex_of, f32, i32, real_part

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]

Norm: TypeAlias = Literal["backward", "ortho", "forward"] | None
Lengths: TypeAlias = Sequence[ExtentLike] | None
Axes: TypeAlias = Sequence[int] | None

_NORM_POWERS = {None: 0, "backward": 0, "ortho": 0.5, "forward": 1}
"""The power of the number of points by which each `norm` divides a forward transform."""


@recorded
def fft(a: Operand, n: ExtentLike | None = None, axis: int = -1, norm: Norm = None) -> Value:
    """The transform along one axis."""
    return _transform_axis("fft", a, n, axis, norm)


@recorded
def ifft(a: Operand, n: ExtentLike | None = None, axis: int = -1, norm: Norm = None) -> Value:
    """The inverse of `fft`."""
    return _transform_axis("ifft", a, n, axis, norm)


@recorded
def rfft(a: Operand, n: ExtentLike | None = None, axis: int = -1, norm: Norm = None) -> Value:
    """The first `n // 2 + 1` terms of the transform of a real signal."""
    return _transform_axis("rfft", a, n, axis, norm)


@recorded
def irfft(a: Operand, n: ExtentLike | None = None, axis: int = -1, norm: Norm = None) -> Value:
    """The inverse of `rfft`. Without `n`, the signal's length is taken to be even."""
    return _transform_axis("irfft", a, n, axis, norm)


@recorded
def fft2(a: Operand, s: Lengths = None, axes: Axes = (-2, -1), norm: Norm = None) -> Value:
    """`fftn`, by default over the last two axes."""
    return fftn(a, s, axes, norm)


@recorded
def ifft2(a: Operand, s: Lengths = None, axes: Axes = (-2, -1), norm: Norm = None) -> Value:
    """The inverse of `fft2`."""
    return ifftn(a, s, axes, norm)


@recorded
def rfft2(a: Operand, s: Lengths = None, axes: Axes = (-2, -1), norm: Norm = None) -> Value:
    """`rfftn`, by default over the last two axes."""
    return rfftn(a, s, axes, norm)


@recorded
def irfft2(a: Operand, s: Lengths = None, axes: Axes = (-2, -1), norm: Norm = None) -> Value:
    """The inverse of `rfft2`."""
    return irfftn(a, s, axes, norm)


@recorded
def fftn(a: Operand, s: Lengths = None, axes: Axes = None, norm: Norm = None) -> Value:
    """The transform over `axes`: by default all, or the last `len(s)`. -1 in `s` keeps a size."""
    return _transform("fft", a, s, axes, norm)


@recorded
def ifftn(a: Operand, s: Lengths = None, axes: Axes = None, norm: Norm = None) -> Value:
    """The inverse of `fftn`."""
    return _transform("ifft", a, s, axes, norm)


@recorded
def rfftn(a: Operand, s: Lengths = None, axes: Axes = None, norm: Norm = None) -> Value:
    """`fftn` of a real signal, with the last of `axes` halved as by `rfft`."""
    return _transform("rfft", a, s, axes, norm)


@recorded
def irfftn(a: Operand, s: Lengths = None, axes: Axes = None, norm: Norm = None) -> Value:
    """The inverse of `rfftn`. Without `s`, the signal's last length is taken to be even."""
    return _transform("irfft", a, s, axes, norm)


@recorded
def fftshift(x: Operand, axes: int | Axes = None) -> Value:
    """Moves the zero frequency to the middle of each of `axes`, by default all."""
    value = asvalue(x)
    for axis in as_axes(axes, value.ndim):
        value = _rotate(value, axis, (value.shape[axis] + 1) // 2)
    return value


@recorded
def ifftshift(x: Operand, axes: int | Axes = None) -> Value:
    """The inverse of `fftshift`."""
    value = asvalue(x)
    for axis in as_axes(axes, value.ndim):
        value = _rotate(value, axis, value.shape[axis] // 2)
    return value


@recorded
def fftfreq(n: ExtentLike, d: Operand = 1.0, *, dtype: DTypeLike | None = None) -> Value:
    """The frequency of each term of an `fft` of `n` samples that are `d` apart."""
    length = _length(n)
    terms = emit(ops.Iota(i32, (length,)))
    signed = where(less(terms, (length + 1) // 2), terms, subtract(terms, length))
    return _frequencies(signed, length, d, dtype)


@recorded
def rfftfreq(n: ExtentLike, d: Operand = 1.0, *, dtype: DTypeLike | None = None) -> Value:
    """The frequency of each term of an `rfft` of `n` samples that are `d` apart."""
    length = _length(n)
    return _frequencies(emit(ops.Iota(i32, (length // 2 + 1,))), length, d, dtype)


def _transform_axis(
    kind: FftKind, a: Operand, n: ExtentLike | None, axis: int, norm: Norm
) -> Value:
    return _transform(kind, a, None if n is None else [_length(n)], [axis], norm)


def _transform(kind: FftKind, a: Operand, s: Lengths, axes: Axes, norm: Norm) -> Value:
    (x,) = promote(a, to_inexact=True)
    x = widened(x) if kind == "rfft" else asvalue(x, complex_of(x.dtype))
    chosen, lengths = _axes_and_lengths(kind, x, s, axes)
    inverse = kind in ("ifft", "irfft")
    exponent = _norm_power(norm) * (1 if inverse else -1)
    shape = [*lengths[:-1], lengths[-1] // 2 + 1] if kind == "irfft" else lengths
    x = _resize(x, dict(zip(chosen, shape, strict=True)))
    # The op takes only so many axes. The real step, which has the last, is next to the signal.
    groups = [slice(max(end - MAX_AXES, 0), end) for end in range(len(chosen), 0, -MAX_AXES)]
    others: FftKind = "ifft" if inverse else "fft"
    for group in reversed(groups) if kind == "irfft" else groups:
        op = ops.Fft(kind if group is groups[0] else others, lengths[group])
        x = _along(op, x, chosen[group])
    return _scale(x, max_dim(product(lengths), 1), exponent)


def _axes_and_lengths(
    kind: FftKind, x: Value, s: Lengths, axes: Axes
) -> tuple[tuple[int, ...], tuple[Extent, ...]]:
    if not isinstance(s, tuple | list | None):
        raise ArgumentError.WrongType("s", "a tuple or list of lengths", describe(s))
    chosen = as_axes(range(-len(s), 0) if axes is None and s is not None else axes, x.ndim)
    if not chosen and kind in ("rfft", "irfft"):
        raise ArgumentError.InvalidValue("the number of axes", "at least 1", "0")
    own = tuple(x.shape[axis] for axis in chosen)
    if s is None:
        return chosen, (*own[:-1], 2 * (own[-1] - 1)) if kind == "irfft" else own
    if len(s) != len(chosen):
        raise ArgumentError.InvalidValue("s", f"as long as axes, {len(chosen)}", describe(s))
    pairs = zip(s, own, strict=True)
    return chosen, tuple(extent if extent_of(n) == -1 else _length(n) for n, extent in pairs)


def _length(n: ExtentLike) -> Extent:
    if isinstance(length := extent_of(n), int) and length < 1:
        raise ArgumentError.InvalidValue("the number of points", "at least 1", str(length))
    return length


def _norm_power(norm: Norm) -> float:
    return _NORM_POWERS[as_choice(norm, "norm", _NORM_POWERS)]


def _resize(x: Value, extents: dict[int, Extent]) -> Value:
    """`x` cut, or padded with zeros, at the end of some axes."""
    growth = tuple(extents.get(axis, extent) - extent for axis, extent in enumerate(x.shape))
    none = (0,) * x.ndim
    return x if growth == none else emit(ops.Pad(none, growth, none), x, asvalue(0, x.dtype))


def _along(op: ops.Fft, x: Value, axes: tuple[int, ...]) -> Value:
    """`op` on these axes, rather than on the last."""
    order = (*(axis for axis in range(x.ndim) if axis not in axes), *axes)
    if order == tuple(range(x.ndim)):
        return emit(op, x)
    result = emit(op, emit(ops.Transpose(order), x))
    return emit(ops.Transpose(tuple(map(order.index, range(x.ndim)))), result)


def _scale(x: Value, points: Extent, exponent: float) -> Value:
    """`x * points ** exponent`."""
    if not exponent:
        return x
    if isinstance(points, int):
        return multiply(x, points**exponent)
    return multiply(x, power(asvalue(points, real_part(x.dtype)), exponent))


def _rotate(x: Value, axis: int, first: Extent) -> Value:
    """`x` rolled along an axis, so that element `first` comes first."""
    extent = x.shape[axis]
    if first in (0, extent):
        return x

    def part(start: Extent, limit: Extent) -> Value:
        starts = tuple(start if each == axis else 0 for each in range(x.ndim))
        limits = (*x.shape[:axis], limit, *x.shape[axis + 1 :])
        return emit(ops.Slice(starts, limits, (1,) * x.ndim), x)

    return emit(ops.Concatenate(axis), part(first, extent), part(0, first))


def _frequencies(terms: Value, length: Extent, d: Operand, dtype: DTypeLike | None) -> Value:
    own = result_dtype(d)  # type: ignore[arg-type]
    result = inexact(own) if dtype is None else as_dtype(dtype)
    for each in (inexact(own), result):
        Constraints().kind(None, each, FLOAT)
    cycles = asvalue(terms, result_dtype(result, f32))
    spacing = asvalue(d, cycles.dtype)
    Constraints().rank(None, "d", spacing.ndim, 0)
    return asvalue(divide(cycles, multiply(spacing, length)), result)
