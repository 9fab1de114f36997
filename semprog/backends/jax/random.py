"""The JAX rule for random bits."""

from jax.extend.random import threefry2x32_p

from semprog import ops
from semprog.backends.rules import Rules, plain

RULES: Rules = {ops.Threefry2x32: plain(threefry2x32_p.bind)}
