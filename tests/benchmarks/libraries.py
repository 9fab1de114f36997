"""Training steps as users of Flax, Equinox and Optax write them, each with its arguments."""

import equinox as eqx
import flax.linen as nn
import jax
import numpy as np
import optax

DEPTH, WIDTH, WORDS = 12, 128, 256
TOKENS = np.arange(64, dtype=np.int32)


class FlaxBlock(nn.Module):
    @nn.compact
    def __call__(self, x):
        x += nn.MultiHeadDotProductAttention(2)(nn.LayerNorm()(x))
        return x + nn.Dense(WIDTH)(nn.gelu(nn.Dense(4 * WIDTH)(nn.LayerNorm()(x))))


class FlaxModel(nn.Module):
    depth: int = DEPTH

    @nn.compact
    def __call__(self, tokens):
        x = nn.Embed(WORDS, WIDTH)(tokens)
        for _ in range(self.depth):
            x = FlaxBlock()(x)
        return nn.Dense(WORDS)(x)


class EquinoxBlock(eqx.Module):
    norms: list
    attention: eqx.nn.MultiheadAttention
    mlp: list

    def __init__(self, key):
        self.norms = [eqx.nn.LayerNorm(WIDTH), eqx.nn.LayerNorm(WIDTH)]
        self.attention = eqx.nn.MultiheadAttention(2, WIDTH, key=key)
        self.mlp = [
            eqx.nn.Linear(WIDTH, 4 * WIDTH, key=key),
            eqx.nn.Linear(4 * WIDTH, WIDTH, key=key),
        ]

    def __call__(self, x):
        h = jax.vmap(self.norms[0])(x)
        x += self.attention(h, h, h)
        return x + jax.vmap(lambda x: self.mlp[1](jax.nn.gelu(self.mlp[0](self.norms[1](x)))))(x)


class EquinoxModel(eqx.Module):
    embedding: eqx.nn.Embedding
    blocks: list
    head: eqx.nn.Linear

    def __init__(self, key, depth=DEPTH):
        self.embedding = eqx.nn.Embedding(WORDS, WIDTH, key=key)
        self.blocks = [EquinoxBlock(key) for _ in range(depth)]
        self.head = eqx.nn.Linear(WIDTH, WORDS, key=key)

    def __call__(self, tokens):
        x = jax.vmap(self.embedding)(tokens)
        for block in self.blocks:
            x = block(x)
        return jax.vmap(self.head)(x)


def drawn(shapes):
    """Random weights for a tree of shapes, made without compiling anything."""
    random = np.random.default_rng(0)
    return jax.tree.map(lambda x: random.normal(0, 0.05, x.shape).astype(x.dtype), shapes)


def flax_model(depth=DEPTH):
    model = FlaxModel(depth)
    return model.apply, drawn(jax.eval_shape(model.init, jax.random.key(0), TOKENS))


def equinox_model(depth=DEPTH):
    model = eqx.filter_eval_shape(EquinoxModel, jax.random.key(0), depth)
    shapes, rest = eqx.partition(model, lambda x: isinstance(x, jax.ShapeDtypeStruct))
    return lambda params, tokens: eqx.combine(params, rest)(tokens), drawn(shapes)


def _step(apply, params):
    optimizer = optax.adam(1e-3)

    def step(params, state, tokens):
        def loss(params):
            logits = apply(params, tokens)
            return optax.softmax_cross_entropy_with_integer_labels(logits, tokens).mean()

        updates, state = optimizer.update(jax.grad(loss)(params), state)
        return optax.apply_updates(params, updates), state

    state = jax.tree.map(
        lambda x: np.zeros(x.shape, x.dtype), jax.eval_shape(optimizer.init, params)
    )
    return step, *jax.device_put((params, state, TOKENS))


def flax_step():
    return _step(*flax_model())


def equinox_step():
    return _step(*equinox_model())
