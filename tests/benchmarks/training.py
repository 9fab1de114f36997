"""The temporary memory and the time of a gradient, through semprog and without it."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

import semprog as sp
from tests.benchmarks.timing import interleaved


def _numbers(*shape):
    return jnp.asarray(np.random.default_rng(0).normal(1, 0.1, shape), jnp.float32)


def _gradients(loss, *args):
    return jax.grad(loss), jax.grad(sp.lower(sp.from_jax(loss, *args))), args


class _Layer(nn.Module):
    @nn.compact
    def __call__(self, x, _):
        return x + nn.Dense(256)(nn.gelu(nn.Dense(1024)(nn.LayerNorm()(x)))), None


def _checkpointed_layers():
    stack = nn.scan(
        nn.remat(_Layer), variable_axes={"params": 0}, split_rngs={"params": True}, length=12
    )()
    x = _numbers(512, 256)
    params = jax.jit(stack.init)(jax.random.key(0), x, None)
    return _gradients(lambda params, x: (stack.apply(params, x, None)[0] ** 2).mean(), params, x)


def _scanned(step):
    def loss(rows, h):
        return (jax.lax.scan(lambda h, g: (step(h, g), None), h, rows)[0] ** 2).sum()

    return _gradients(loss, _numbers(24, 256), _numbers(1024, 256))


def _imported_gradient():
    def loss(ws, x):
        for w in ws:
            x = jax.checkpoint(lambda x, w: jnp.tanh(jnp.sin(jnp.tanh(x @ w) @ w.T)))(x, w)
        return x.sum()

    args = [_numbers(64, 512) / 64] * 8, _numbers(128, 64)
    return jax.grad(loss), sp.lower(sp.from_jax(jax.grad(loss), *args)), args


CASES = {
    "12 Flax layers under remat and scan": _checkpointed_layers,
    "a scan of h * g": partial(_scanned, jnp.multiply),
    "a scan of h / g": partial(_scanned, jnp.divide),
    "a scan of softmax(h + g)": partial(_scanned, lambda h, g: jax.nn.softmax(h + g)),
    "the imported gradient of 8 checkpoints": _imported_gradient,
}


def temporary_bytes(function, args):
    return jax.jit(function).lower(*args).compile().memory_analysis().temp_size_in_bytes


HEADER = ("Gradient of", "JAX's temporary memory", "Through semprog", "Time, as a multiple")


def measure():
    for name, case in CASES.items():
        *functions, args = case()
        memory = (f"{temporary_bytes(f, args) / 2**20:.1f} MiB" for f in functions)
        theirs, ours = interleaved(
            *(partial(_wait, jax.jit(f), args) for f in functions), rounds=15
        )
        yield name, *memory, f"{ours / theirs:.2f}"


def _wait(function, args):
    jax.block_until_ready(function(*args))
