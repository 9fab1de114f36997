"""`sp.lower`, which imports JAX only when it is called."""

from typing import Any

from semprog.ir.program import Program


def lower(program: Program) -> Any:
    from semprog.backends.jax import function  # noqa: PLC0415

    return function.lower(program)
