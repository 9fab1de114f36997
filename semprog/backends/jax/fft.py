"""The JAX rule for the Fourier transform."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from semprog import ops
from semprog.backends.rules import Rules


def _fft(op: Any, x: jax.Array) -> Any:
    transform = partial(lax.fft, fft_type=op.kind, fft_lengths=op.lengths)
    if 0 in op.lengths:  # XLA gives these other shapes than JAX, and their gradients divide by 0.
        return jnp.zeros_like(jax.eval_shape(transform, x))
    return transform(x)


RULES: Rules = {ops.Fft: _fft}
