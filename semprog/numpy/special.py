"""Special functions, under the names and with the defaults of `scipy.special`."""

import math

from semprog import ops
from semprog.ir.op import Op
from semprog.ir.value import Operand, Value
from semprog.numpy import _arithmetic as A
from semprog.numpy import _logic as L
from semprog.numpy import _transcendental as T
from semprog.numpy._applying import apply_inexact, checked, widened
from semprog.numpy._options import as_flag
from semprog.numpy._promotion import as_axes, asvalue
from semprog.numpy._recording import emit, recorded
from semprog.numpy._reduction import Axes
from semprog.types.dtypes import FLOAT

__all__ = [
    "betainc",
    "digamma",
    "entr",
    "erf",
    "erfc",
    "erfinv",
    "expit",
    "gammainc",
    "gammaincc",
    "gammaln",
    "i0e",
    "i1e",
    "log_expit",
    "log_ndtr",
    "log_softmax",
    "logit",
    "logsumexp",
    "ndtr",
    "ndtri",
    "polygamma",
    "psi",
    "softmax",
    "xlog1py",
    "xlogy",
    "zeta",
]


_FAR_TAIL = {4: (6, 8), 8: (12, 12)}
"""By a float's bytes: where the normal's tail gives way to a continued fraction, and its depth."""


def _real(x: Operand) -> Value:
    return checked(FLOAT, x, to_inexact=True)[0]


@recorded
def erf(x: Operand, /) -> Value:
    """The error function."""
    return apply_inexact(ops.Erf(), x)


@recorded
def erfc(x: Operand, /) -> Value:
    """`1 - erf(x)`, accurate for large `x`."""
    return apply_inexact(ops.Erfc(), x)


@recorded
def erfinv(y: Operand, /) -> Value:
    """The inverse of the error function."""
    return apply_inexact(ops.ErfInv(), y)


@recorded
def ndtr(x: Operand, /) -> Value:
    """The distribution function of the standard normal."""
    x = _real(x)
    return asvalue(A.multiply(erfc(A.multiply(widened(x), -math.sqrt(0.5))), 0.5), x.dtype)


@recorded
def log_ndtr(x: Operand, /) -> Value:
    """`log(ndtr(x))`, accurate far into both tails."""
    given = _real(x)
    x = widened(given)
    edge, terms = _FAR_TAIL[x.dtype.itemsize]
    far, upper = x < -edge, x > 0
    # Each branch is given a harmless number where it is not chosen, which keeps the derivatives.
    tail = ndtr(L.where(far, 0, L.where(upper, -x, x)))
    near = L.where(upper, T.log1p(-tail), T.log(L.where(upper, 1, tail)))
    ratio = z = L.where(far, -x, edge)
    for k in range(terms, 0, -1):  # Laplace's continued fraction for the density over the tail.
        ratio = z + k / ratio
    return asvalue(L.where(far, _log_density(z) - T.log(ratio), near), given.dtype)


@recorded
def ndtri(p: Operand, /) -> Value:
    """The inverse of `ndtr`."""
    given = _real(p)
    p = widened(given)
    lesser = L.where(p < 0.5, p, 1 - p)
    far = (lesser > 0) & (lesser < 0.01)  # Here `2 * p - 1` would lose digits.
    near = erfinv(2 * L.where(far, 0.5, p) - 1) * math.sqrt(2)
    target = T.log(L.where(far, lesser, 0.01))
    x = -T.sqrt(-2 * target - T.log(-4 * math.pi * target))
    for _ in range(3):  # Newton's method, from within 3 percent.
        reached = log_ndtr(x)
        x -= (reached - target) * T.exp(reached - _log_density(x))
    result = L.where(far, L.where(p < 0.5, x, -x), near)
    return asvalue(L.where(p < 0, math.nan, result), given.dtype)


def _log_density(x: Value) -> Value:
    return -x / 2 * x - math.log(2 * math.pi) / 2


@recorded
def expit(x: Operand, /) -> Value:
    """The logistic function, `1 / (1 + exp(-x))`."""
    return apply_inexact(ops.Logistic(), x)


@recorded
def log_expit(x: Operand, /) -> Value:
    """`log(expit(x))`, without underflow."""
    return A.negative(T.logaddexp(0, A.negative(_real(x))))


@recorded
def logit(x: Operand, /) -> Value:
    """The inverse of `expit`, `log(x / (1 - x))`."""
    x = _real(x)
    wide = widened(x)
    return asvalue(T.log(A.divide(wide, A.subtract(1, wide))), x.dtype)


@recorded
def gammaln(x: Operand, /) -> Value:
    """The logarithm of the gamma function's magnitude."""
    return apply_inexact(ops.Lgamma(), x)


@recorded
def digamma(x: Operand, /) -> Value:
    """The derivative of `gammaln`."""
    return apply_inexact(ops.Digamma(), x)


psi = digamma


@recorded
def polygamma(n: Operand, x: Operand) -> Value:
    """Derivative number `n` of `digamma`."""
    return apply_inexact(ops.Polygamma(), n, x)


@recorded
def zeta(x: Operand, q: Operand) -> Value:
    """The Hurwitz zeta function, the sum of `(k + q) ** -x` over `k` from 0, for `x > 1`."""
    return apply_inexact(ops.Zeta(), x, q)


@recorded
def gammainc(a: Operand, x: Operand, /) -> Value:
    """The regularized lower incomplete gamma function."""
    return apply_inexact(ops.Igamma(), a, x)


@recorded
def gammaincc(a: Operand, x: Operand, /) -> Value:
    """The regularized upper incomplete gamma function."""
    return apply_inexact(ops.Igammac(), a, x)


@recorded
def betainc(a: Operand, b: Operand, x: Operand, /) -> Value:
    """The regularized incomplete beta function."""
    return apply_inexact(ops.Betainc(), a, b, x)


@recorded
def i0e(x: Operand, /) -> Value:
    """The modified Bessel function of order 0, times `exp(-abs(x))`."""
    return apply_inexact(ops.BesselI0e(), x)


@recorded
def i1e(x: Operand, /) -> Value:
    """The modified Bessel function of order 1, times `exp(-abs(x))`."""
    return apply_inexact(ops.BesselI1e(), x)


@recorded
def xlogy(x: Operand, y: Operand, /) -> Value:
    """`x * log(y)`, and 0 where `x` is 0 and `y` is not NaN."""
    return _times_logarithm(ops.Log(), x, y, pole=0)


@recorded
def xlog1py(x: Operand, y: Operand, /) -> Value:
    """`x * log1p(y)`, and 0 where `x` is 0 and `y` is not NaN."""
    return _times_logarithm(ops.Log1p(), x, y, pole=-1)


def _times_logarithm(logarithm: Op, x: Operand, y: Operand, pole: int) -> Value:
    """`y` is replaced only where its logarithm is not finite, which keeps the derivatives."""
    x, y = checked(FLOAT, x, y, to_inexact=True)
    spoils = L.logical_and(L.equal(x, 0), L.logical_or(L.less_equal(y, pole), L.isinf(y)))
    return A.multiply(x, emit(logarithm, L.where(spoils, pole + 1, y)))


@recorded
def entr(x: Operand, /) -> Value:
    """`-x * log(x)`, with 0 at zero and negative infinity below it."""
    x = _real(x)
    return L.where(L.less(x, 0), -math.inf, A.negative(xlogy(x, x)))


def _spread(reduced: Value, like: Value, axes: tuple[int, ...], *, ones: bool = False) -> Value:
    """Gives back the axes that a reduction took from `like`, at their extents or at 1."""
    if not axes:
        return reduced
    shape = tuple(1 if ones and axis in axes else e for axis, e in enumerate(like.shape))
    kept = tuple(axis for axis in range(like.ndim) if axis not in axes)
    return emit(ops.BroadcastInDim(shape, kept), reduced)


def _peak(x: Value, axes: tuple[int, ...]) -> Value:
    """The shift that keeps `exp` from overflowing. It cancels, so it has no derivative."""
    return emit(ops.ReduceMax(axes), A.stop_gradient(x))


def _total(x: Value, axes: tuple[int, ...]) -> Value:
    return emit(ops.ReduceSum(axes), x)


def _shifted(x: Value, axes: tuple[int, ...]) -> Value:
    wide = widened(x)
    return A.subtract(wide, _spread(_peak(wide, axes), x, axes))


@recorded
def softmax(x: Operand, axis: Axes = None) -> Value:
    """`exp(x)`, scaled to sum to 1 along `axis`. As in SciPy, the default is all axes."""
    x = _real(x)
    axes = tuple(sorted(as_axes(axis, x.ndim)))
    weights = T.exp(_shifted(x, axes))
    return asvalue(A.divide(weights, _spread(_total(weights, axes), x, axes)), x.dtype)


@recorded
def log_softmax(x: Operand, axis: Axes = None) -> Value:
    """`log(softmax(x, axis))`, without underflow."""
    x = _real(x)
    axes = tuple(sorted(as_axes(axis, x.ndim)))
    shifted = _shifted(x, axes)
    scale = T.log(_total(T.exp(shifted), axes))
    return asvalue(A.subtract(shifted, _spread(scale, x, axes)), x.dtype)


@recorded
def logsumexp(
    a: Operand, axis: Axes = None, b: Operand | None = None, keepdims: bool = False
) -> Value:
    """`log(sum(b * exp(a), axis))`, without overflow. Elements of weight 0 are left out."""
    a, *weights = checked(FLOAT, a, *([] if b is None else [b]), to_inexact=True)
    axes = tuple(sorted(as_axes(axis, a.ndim)))
    x = widened(a) if b is None else L.where(L.equal(weights[0], 0), -math.inf, widened(a))
    peak = _peak(x, axes)
    peak = L.where(L.isfinite(peak), peak, 0)
    terms = T.exp(A.subtract(x, _spread(peak, x, axes)))
    total = _total(terms if b is None else A.multiply(terms, weights[0]), axes)
    result = asvalue(A.add(T.log(total), peak), a.dtype)
    return _spread(result, a, axes, ones=True) if as_flag(keepdims, "keepdims") else result
