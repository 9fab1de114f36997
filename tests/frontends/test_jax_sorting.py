import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.frontends.reduction_support import carried, check_import

X = np.random.default_rng(0).choice(np.float32([np.nan, -0.0, 0, 1, 2]), (40, 3))


@pytest.mark.parametrize("symbolic", [False, True])
def test_sort_and_top_k(symbolic):
    def orders(x):
        return [
            jnp.argsort(x, 0),
            lax.sort(x, is_stable=False),
            lax.sort((x > 0, x, lax.broadcasted_iota(np.uint8, x.shape, 0)), 0, num_keys=2),
            lax.top_k(x, 1),
            lax.top_k(x, x.shape[0], axis=0),
        ]

    check_import(orders, X, symbolic=symbolic)


def test_gradients():
    check_import(jax.grad(lambda x: jnp.sort(x, 0)[3, 1] + 2 * lax.top_k(x, 2)[0][5, 1]), X)


def test_an_unstable_sort_that_shows_its_ties_is_carried():
    assert carried(lambda x: jnp.argsort(x, 0, stable=False), X) == 1
