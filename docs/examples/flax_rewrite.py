"""Imports a Flax model, replaces the activation inside its `scan`, and trains it with Optax.

python docs/examples/flax_rewrite.py
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

import semprog as sp
import semprog.numpy as snp
from semprog import ops

WIDTH, DEPTH = 16, 3


class Block(nn.Module):
    @nn.compact
    def __call__(self, x, _):
        return x + nn.Dense(WIDTH)(nn.relu(nn.Dense(WIDTH)(x))), None


class Model(nn.Module):
    @nn.compact
    def __call__(self, x):
        stack = nn.scan(
            Block, variable_axes={"params": 0}, split_rngs={"params": True}, length=DEPTH
        )
        x, _ = stack()(nn.Dense(WIDTH)(x), None)
        return nn.Dense(1)(x)


def relu_to_silu(site):
    """`relu` has a derivative rule of its own, so it arrives as one op with its name."""
    match site.op, site.operands:
        case ops.CustomDerivative(label="relu"), [x]:
            return x * (1 + snp.tanh(x / 2)) / 2
    return None


def build(params) -> sp.Program:
    """The model with SiLU, for a batch of any size."""
    program = sp.from_jax(lambda params, x: Model().apply(params, x), params, sp.f32["n", 1])
    return sp.optimize(sp.apply(program, sp.rewrite(relu_to_silu)))


def train(model, params, steps: int) -> list[float]:
    """Fits a sine wave, and gives the loss before each step."""
    x = np.linspace(-3, 3, 64, dtype=np.float32)[:, None]
    optimizer = optax.adam(1e-2)

    @jax.jit
    def step(params, state):
        loss, grads = jax.value_and_grad(lambda p: jnp.mean((model(p, x) - np.sin(x)) ** 2))(params)
        updates, state = optimizer.update(grads, state)
        return optax.apply_updates(params, updates), state, loss

    state, losses = optimizer.init(params), []
    for _ in range(steps):
        params, state, loss = step(params, state)
        losses.append(float(loss))
    return losses


def main() -> None:
    params = jax.jit(Model().init)(jax.random.key(0), jnp.zeros((1, 1)))
    program = build(params)
    print(program)
    losses = train(sp.lower(program), params, steps=200)
    print(f"loss: {losses[0]:.4f} at the start, {losses[-1]:.4f} at the end")


if __name__ == "__main__":
    main()
