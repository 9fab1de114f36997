import jax
import numpy as np
from jax import lax

from tests.elementwise_support import assert_translated


def test_special_functions():
    unary = ["bessel_i0e", "bessel_i1e", "digamma", "erf", "erf_inv", "erfc", "lgamma"]
    functions = {name: lambda a, x, name=name: getattr(lax, name)(x) for name in unary}
    functions |= {name: getattr(lax, name) for name in ["igamma", "igammac", "polygamma", "zeta"]}
    functions["betainc"] = lambda a, x: lax.betainc(a, 2.5, x)
    functions["gradient"] = jax.grad(lambda a, x: lax.igamma(a, x).sum())
    assert_translated(functions, np.float32(2), np.float32([0.1, 0.5, 0.9]))
