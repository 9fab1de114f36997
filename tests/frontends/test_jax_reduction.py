import jax
import numpy as np
import pytest
from jax import lax

from semprog.frontends.jax.reduction import TRANSLATIONS
from tests.frontends.reduction_support import check_import, primitives

X = np.random.default_rng(0).integers(-2, 4, (4, 2, 3)).astype(np.float32)


def sum_and_product(left, right):
    return left[0] + right[0], (left[1] + 1) * (right[1] + 1) - 1


def reductions(x):
    bits = x.astype(np.int8)
    numeric = lax.reduce_sum, lax.reduce_prod, lax.reduce_max, lax.reduce_min
    running = lax.cumsum, lax.cumprod, lax.cummax, lax.cummin, lax.cumlogsumexp
    return [
        *(f(x, axes) for f in numeric for axes in [(2, 0), ()]),
        *(
            f(y, (1,))
            for f in (lax.reduce_and, lax.reduce_or, lax.reduce_xor)
            for y in (bits, x > 0)
        ),
        *(f(x, axis, reverse) for f in running for axis, reverse in [(0, False), (1, True)]),
        jax.vmap(lambda row: lax.psum(row, "i"), axis_name="i")(x),
        lax.argmax(x, 0, np.int32),
        lax.argmin(x, 2, np.uint8),
        lax.reduce((x, bits), (np.float32(0), np.int8(0)), sum_and_product, (0, 2)),
    ]


def test_every_translation_is_exercised():
    assert primitives(reductions, X) >= set(TRANSLATIONS)


@pytest.mark.parametrize("symbolic", [False, True])
def test_reductions(symbolic):
    check_import(reductions, X, symbolic=symbolic)


def test_gradients():
    def loss(x):
        return lax.cumsum(x, 1).max(0).sum() + lax.reduce_prod(x, (2,)).min()

    check_import(jax.grad(loss), X)


def test_complex_numbers_are_ordered_by_real_and_then_imaginary_part():
    def extremes(x):
        pooled = lax.reduce_window(x, np.complex64(np.inf), lax.min, (2, 1, 2), (1, 1, 1), "SAME")
        return lax.reduce_max(x, (0,)), lax.cummin(x, 0, reverse=True), pooled

    check_import(extremes, X + 1j * X[::-1])
