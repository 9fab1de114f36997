"""JAX rules for the special functions."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from semprog import ops
from semprog.backends.edges import with_edges
from semprog.backends.jax.elementwise import rounded_once
from semprog.backends.rules import Rules, plain

_Binary = Callable[[jax.Array, jax.Array], jax.Array]


def _reflected(function: _Binary, offset: int) -> _Binary:
    """Extends a sum of `(x + k) ** -(order + offset)` to negative `x`.

    XLA adds only the first few terms one by one, so it is wrong below about -5. The terms left of
    zero are the difference of two sums that start right of it.
    """

    def extended(order: jax.Array, x: jax.Array) -> jax.Array:
        negative = x < 0
        left = jnp.where(negative, x, -0.5)
        near = function(order, jnp.where(negative, x - jnp.floor(x), x))
        far = function(order, jnp.ceil(left) - left) - function(order, 1 - left)
        return jnp.where(negative, near + jnp.where(order % 2 == offset, far, -far), near)

    return extended


_RULES: Rules = {
    ops.BesselI0e: plain(lax.bessel_i0e),
    ops.BesselI1e: plain(lax.bessel_i1e),
    ops.Betainc: plain(lax.betainc),
    ops.Digamma: plain(lax.digamma),
    ops.Erf: plain(lax.erf),
    ops.ErfInv: plain(lax.erf_inv),
    ops.Erfc: plain(lax.erfc),
    ops.Igamma: plain(lax.igamma),
    ops.IgammaGradA: plain(lax.igamma_grad_a),
    ops.Igammac: plain(lax.igammac),
    ops.Lgamma: plain(lax.lgamma),
    ops.Polygamma: rounded_once(_reflected(lax.polygamma, 1)),
    ops.Zeta: rounded_once(_reflected(lax.zeta, 0)),
}

RULES = with_edges(jnp, _RULES)
