"""Derivatives and batches of random programs, with symbolic extents, cuts, bodies and calls."""

import jax
import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog import transforms
from tests.support import assert_close

STEPS = [
    lambda x, y, f: snp.sin(x) * y.sum(),
    lambda x, y, f: x[1:] * x[:-1],
    lambda x, y, f: x[::2] / (2 + snp.cos(y.sum())),
    lambda x, y, f: snp.concatenate([x, y[:2]]),
    lambda x, y, f: snp.tanh(x[x > 0.1]),
    lambda x, y, f: x[: (y > 0).sum()],
    lambda x, y, f: snp.cumprod(snp.cos(x)),
    lambda x, y, f: snp.sort(x)[::-1] * 0.5,
    lambda x, y, f: snp.tanh(x[:, None] * y).sum(1),
    lambda x, y, f: sp.function(f)(x, y),
    lambda x, y, f: sp.checkpoint(f)(x, y),
    lambda x, y, f: x * sp.cond(y.sum() > 0, lambda: f(x, y).sum(), lambda: snp.sin(y).sum()),
    lambda x, y, f: sp.fori_loop(0, 2, lambda i, c: snp.sin(c + f(c, y).sum()), x),
    lambda x, y, f: sp.scan(lambda c, r: (snp.sin(c + r), f(y * r, y).sum() * c), y.sum(), x)[1],
]
CUTS = (4, 5)


def random_function(random, choices, length=3):
    steps = [STEPS[i] for i in random.choice(choices, length)]
    inner = random_function(random, choices, length - 1) if length > 1 else lambda x, y: x * x

    def function(x, y):
        for step in steps:
            x = step(x, y, inner)
        return x

    return function


def random_loss(seed, choices):
    random = np.random.default_rng(seed)
    function = random_function(random, list(choices))
    return random, sp.trace(lambda x, y: snp.sin(function(x, y)).sum(), sp.f64["n"], sp.f64["m"])


@pytest.mark.parametrize("seed", range(24))
def test_both_modes_agree_with_differences_at_every_size(seed):
    random, program = random_loss(seed, range(len(STEPS)))
    forward, backward = (sp.apply(program, t()) for t in (transforms.jvp, transforms.grad))
    assert set(forward.guards) == set(backward.guards) == set(program.guards)
    for n, m in ((0, 2), (1, 0), (4, 3)):
        (x, dx), (y, dy) = random.normal(size=(2, n)), random.normal(size=(2, m))
        below, above = (sp.evaluate(program, x + h * dx, y + h * dy) for h in (-1e-6, 1e-6))
        found = sp.evaluate(backward, x, y)
        slopes = [sp.evaluate(forward, x, y, dx, dy), found["x"] @ dx + found["y"] @ dy]
        np.testing.assert_allclose(slopes, (above - below) / 2e-6, 1e-5, 1e-6)
    if seed < 4:
        with jax.enable_x64():
            assert_close(sp.lower(backward)(x, y)["x"], found["x"], 1e-9)


@pytest.mark.parametrize("seed", range(12))
def test_a_batch_of_gradients_is_a_loop(seed):
    random, program = random_loss(seed, sorted(set(range(len(STEPS))) - set(CUTS)))
    gradient = sp.apply(program, transforms.grad("x"))
    xs, ys = random.normal(size=(2, 3, 4))
    found = sp.evaluate(sp.apply(gradient, transforms.vmap(["x", "y"])), xs, ys)["x"]
    assert_close(found, [sp.evaluate(gradient, *row)["x"] for row in zip(xs, ys, strict=True)])
