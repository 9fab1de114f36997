"""Builds a small network as a program, and trains it with `jax.grad` to fit a sine wave.

python docs/examples/quickstart.py
"""

import jax
import numpy as np

import semprog as sp
import semprog.numpy as snp

WIDTH = 16
Weights = dict[str, jax.Array]


def build(rng: np.random.Generator) -> sp.Program:
    """The mean squared error of a network of two layers, on a batch of any size `n`."""
    with sp.Builder("loss") as b:

        def weight(name: str, scale: float) -> sp.Value:
            value = b.input(name, sp.f32[WIDTH])
            b.bind(value, rng.normal(0, scale, WIDTH).astype(np.float32))
            return value

        x, y = b.input("x", sp.f32["n"]), b.input("y", sp.f32["n"])
        hidden = snp.tanh(x[:, None] * weight("slope", 1) + weight("offset", 1))
        error = hidden @ weight("mix", 0.1) - y
        return b.freeze(snp.mean(error * error))


def sample(rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
    x = rng.uniform(-np.pi, np.pi, size).astype(np.float32)
    return x, np.sin(x)


def main() -> None:
    rng = np.random.default_rng(0)
    program = build(rng)
    print(program)

    loss = sp.lower(program)  # A JAX function. A keyword overrides a binding.

    @jax.jit
    def descend(weights: Weights, x: jax.Array, y: jax.Array) -> Weights:
        gradients = jax.grad(lambda weights: loss(x, y, **weights))(weights)
        return {name: weight - 0.05 * gradients[name] for name, weight in weights.items()}

    weights, held_out = dict(loss.bindings), sample(rng, 1000)
    for step in range(2001):
        if step % 400 == 0:
            print(f"step {step:4}: loss {loss(*held_out, **weights):.5f}")
        weights = descend(weights, *sample(rng, 64))

    trained = program.with_bindings(weights)
    print(f"trained program, on NumPy: loss {sp.evaluate(trained, *held_out):.5f}")

    try:
        loss(np.zeros(3, np.float32), np.zeros(4, np.float32))
    except sp.errors.ProgramBindingError as error:
        print(f"a batch of 3 with 4 targets is refused: {error}")


if __name__ == "__main__":
    main()
