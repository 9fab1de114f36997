"""Deep models in plain JAX."""

import jax
import jax.numpy as jnp
import numpy as np

WIDTH, HEADS, HIDDEN, TOKENS = 128, 2, 512, 64
SHAPES = {
    **dict.fromkeys(("q", "k", "v", "o"), (WIDTH, WIDTH)),
    **dict.fromkeys(("scale1", "bias1", "scale2", "bias2"), (WIDTH,)),
    "up": (WIDTH, HIDDEN),
    "down": (HIDDEN, WIDTH),
}


def weights(depth):
    """The weights of each layer, and an input."""
    random = np.random.default_rng(0)

    def draw(shape):
        return np.float32(random.normal(0, 0.05, shape))

    layers = [{name: draw(shape) for name, shape in SHAPES.items()} for _ in range(depth)]
    return jax.device_put((layers, draw((TOKENS, WIDTH))))


def block(x, p):
    def norm(x, scale, bias):
        x -= x.mean(-1, keepdims=True)
        return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5) * scale + bias

    h = norm(x, p["scale1"], p["bias1"])
    q, k, v = ((h @ p[name]).reshape(len(x), HEADS, -1) for name in "qkv")
    shares = jax.nn.softmax(jnp.einsum("qhd,khd->hqk", q, k) / np.sqrt(k.shape[-1]).item())
    x += jnp.einsum("hqk,khd->qhd", shares, v).reshape(x.shape) @ p["o"]
    return x + jax.nn.gelu(norm(x, p["scale2"], p["bias2"]) @ p["up"]) @ p["down"]


def transformer(layers, x, block=block):
    for p in layers:
        x = block(x, p)
    return (x * x).sum()


def midpoint_step(y):
    def slope(y):
        return jnp.stack(
            [10 * (y[1] - y[0]), y[0] * (28 - y[2]) - y[1], y[0] * y[1] - 8 / 3 * y[2]]
        )

    return y + 0.01 * slope(y + 0.005 * slope(y))


def unrolled_ode(y, steps=100):
    for _ in range(steps):
        y = midpoint_step(y)
    return y.sum()


def scanned_ode(y, steps=100):
    return jax.lax.scan(lambda y, _: (midpoint_step(y), None), y, length=steps)[0].sum()
