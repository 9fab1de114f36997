"""Branches and loops, with the arguments of their namesakes in `jax.lax`.

Each function has two overloads: for a lone leaf, which becomes a value whatever it was, and for any
other nest, which keeps its type. They must exclude each other: mypy gives `Any` for a call with a
lambda that fits both.
"""

from semprog.frontends.control.branches import cond, switch
from semprog.frontends.control.loops import fori_loop, scan, while_loop

__all__ = ["cond", "fori_loop", "scan", "switch", "while_loop"]
