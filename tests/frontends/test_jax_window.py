import jax
import numpy as np
import pytest
from jax import lax

from semprog import ops
from semprog.frontends.jax.window import TRANSLATIONS
from tests.frontends.reduction_support import check_import, primitives

X = np.random.default_rng(0).integers(-2, 4, (7, 6)).astype(np.float32)
MONOIDS = [(0.0, lax.add), (-np.inf, lax.max), (np.inf, lax.min)]
PADDED = (2, 3), (2, 1), ((1, 0), (2, 2))


def windows(x):
    def pools(*geometry):
        return lambda x: [lax.reduce_window(x, *monoid, *geometry) for monoid in MONOIDS]

    dilated = (*PADDED, (2, 1), (1, 2))
    pooled, pull_back = jax.vjp(pools(*PADDED), x)
    return [
        pull_back(pooled),
        jax.jvp(pools(*dilated), (x,), (lax.rev(x, (1,)),)),
        pools((x.shape[0], 1), (1, 1), "SAME")(x),
        lax.reduce_window(x, 1.0, lax.mul, *dilated),
    ]


def test_every_translation_is_exercised():
    assert primitives(windows, X) >= set(TRANSLATIONS)


@pytest.mark.parametrize("symbolic", [False, True])
def test_windows_and_their_derivatives(symbolic):
    check_import(windows, X, symbolic=symbolic)


def test_defaults_are_left_out():
    program = check_import(lambda x: lax.reduce_window(x, 0.0, lax.add, (2, 2)), X)
    assert [operation.op for operation in program.operations] == [ops.ReduceWindowSum((2, 2))]
