"""NumPy rules for the special functions, which SciPy computes in 64 bits."""

from collections.abc import Callable
from typing import Any

import numpy as np

from semprog import ops
from semprog.backends.edges import with_edges
from semprog.backends.rules import OpRule, Rules
from semprog.ir.arrays import Array

_STENCIL = ((1, 4 / 5), (2, -1 / 5), (3, 4 / 105), (4, -1 / 280))
"""The offsets and weights of a central difference of order eight."""


def _scipy() -> Any:
    import scipy.special  # noqa: PLC0415 (it is slow to import, and few programs need it)

    return scipy.special


def _in_double(function: Callable[..., Any]) -> OpRule:
    return lambda op, *xs: function(*(x.astype(np.float64) for x in xs)).astype(xs[0].dtype)


def _named(name: str) -> OpRule:
    return _in_double(lambda *xs: getattr(_scipy(), name)(*xs))


def _igamma_grad_a(a: Array, x: Array) -> Any:
    """Differences the logarithm of the smaller tail, which is smooth, to about twelve digits."""
    special = _scipy()
    lower = special.gammainc(a, x) < 0.5

    def tail(at: Array) -> Any:
        return np.where(lower, special.gammainc(at, x), special.gammaincc(at, x))

    step = np.minimum(a, np.sqrt(a)) / 128
    slope = sum(w * np.log(tail(a + k * step) / tail(a - k * step)) for k, w in _STENCIL) / step
    return np.where(np.isfinite(slope), np.where(lower, slope, -slope) * tail(a), -0.0)


_RULES: Rules = {
    ops.BesselI0e: _named("i0e"),
    ops.BesselI1e: _in_double(lambda x: np.copysign(_scipy().i1e(x), x)),
    ops.Betainc: _named("betainc"),
    ops.Digamma: _named("digamma"),
    ops.Erf: _named("erf"),
    ops.ErfInv: _in_double(lambda x: np.copysign(_scipy().erfinv(x), x)),
    ops.Erfc: _named("erfc"),
    ops.Igamma: _named("gammainc"),
    ops.IgammaGradA: _in_double(_igamma_grad_a),
    ops.Igammac: _named("gammaincc"),
    ops.Lgamma: _named("gammaln"),
    ops.Polygamma: _named("polygamma"),
    ops.Zeta: _named("zeta"),
}

RULES = with_edges(np, _RULES)
