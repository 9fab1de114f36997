"""Imports a checkpointed Flax transformer, replaces its activation, and trains it on four devices.

JAX_NUM_CPU_DEVICES=4 python docs/examples/flax_rewrite.py
"""

from collections.abc import Callable

import flax.linen as nn
import jax
import numpy as np
import optax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import semprog as sp
from semprog import ops

WIDTH, DEPTH, VOCABULARY = 32, 4, 16
TOKENS = (np.arange(16, dtype=np.int32)[:, None] + 3 * np.arange(33, dtype=np.int32)) % VOCABULARY
BY_BATCH = NamedSharding(Mesh(jax.devices(), ("data",)), PartitionSpec("data"))


class Block(nn.Module):
    activation: Callable

    @nn.compact
    def __call__(self, x, _):
        x = x + nn.SelfAttention(2)(nn.LayerNorm()(x), mask=nn.make_causal_mask(x[..., 0]))
        x = x + nn.Dense(WIDTH)(self.activation(nn.Dense(4 * WIDTH)(nn.LayerNorm()(x))))
        return jax.lax.with_sharding_constraint(x, BY_BATCH), None


class Model(nn.Module):
    activation: Callable = nn.relu

    @nn.compact
    def __call__(self, tokens):
        stack = nn.scan(
            nn.remat(Block), variable_axes={"params": 0}, split_rngs={"params": True}, length=DEPTH
        )
        x, _ = stack(self.activation)(nn.Embed(VOCABULARY, WIDTH)(tokens), None)
        return nn.Dense(VOCABULARY)(x)


def relu_to_silu(site):
    """`relu` has a derivative rule of its own, so it arrives as one op with its name."""
    match site.op, site.operands:
        case ops.CustomDerivative(label="relu"), [x]:
            return sp.nn.silu(x)
    return None


def build(params) -> sp.Program:
    """The model with SiLU."""
    program = sp.from_jax(lambda params, x: Model().apply(params, x), params, TOKENS[:, :-1])
    return sp.apply(program, sp.rewrite(relu_to_silu))


def train(model, params, steps: int) -> tuple[list[float], int]:
    """Learns to predict the next token. Gives each step's loss, and a step's temporary bytes."""
    optimizer, tokens = optax.adam(3e-3), jax.device_put(TOKENS, BY_BATCH)

    def loss(params, tokens):
        logits = model(params, tokens[:, :-1])
        return optax.softmax_cross_entropy_with_integer_labels(logits, tokens[:, 1:]).mean()

    def step(params, state, tokens):
        value, grads = jax.value_and_grad(loss)(params, tokens)
        updates, state = optimizer.update(grads, state)
        return optax.apply_updates(params, updates), state, value

    whole = NamedSharding(BY_BATCH.mesh, PartitionSpec())
    params, state = jax.device_put((params, optimizer.init(params)), whole)
    compiled, losses = jax.jit(step, out_shardings=whole).lower(params, state, tokens).compile(), []
    for _ in range(steps):
        params, state, value = compiled(params, state, tokens)
        losses.append(float(value))
    return losses, compiled.memory_analysis().temp_size_in_bytes


def main() -> None:
    params = jax.jit(Model().init)(jax.random.key(0), TOKENS[:, :-1])
    models = {"JAX": Model(nn.silu).apply, "semprog": sp.lower(build(params))}
    for name, model in models.items():
        losses, memory = train(model, params, steps=30)
        print(f"{name}: loss {losses[0]:.4f} to {losses[-1]:.4f} in {memory} bytes")


if __name__ == "__main__":
    main()
