"""The Flax models that the round-trip tests and their benchmark share."""

import flax.linen as nn
import jax
import numpy as np


class Transformer(nn.Module):
    """One block, with causal attention."""

    heads: int = 2

    @nn.compact
    def __call__(self, x):
        mask = nn.make_causal_mask(x[..., 0])
        x += nn.MultiHeadDotProductAttention(self.heads)(nn.LayerNorm()(x), mask=mask)
        hidden = nn.gelu(nn.Dense(4 * x.shape[-1])(nn.LayerNorm()(x)))
        return x + nn.Dense(x.shape[-1])(hidden)


class CNN(nn.Module):
    features: int = 4

    @nn.compact
    def __call__(self, x):
        x = nn.max_pool(nn.relu(nn.Conv(self.features, (3, 3))(x)), (2, 2), (2, 2))
        x = nn.avg_pool(nn.relu(nn.Conv(2 * self.features, (3, 3))(x)), (2, 2), (2, 2))
        return nn.Dense(10)(x.reshape(x.shape[0], -1))


def filled(model, x):
    """Seeded parameters for a model. This compiles nothing, unlike the model's own `init`."""
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(model.init, jax.random.key(0), x)
    return jax.tree.map(lambda s: rng.normal(0, 0.2, s.shape).astype(s.dtype), shapes)


def gradient(model):
    """The gradient of the mean square of a model's result, by its parameters."""
    return jax.grad(lambda params, x: (model(params, x) ** 2).mean())
