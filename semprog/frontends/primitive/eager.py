"""Runs a primitive at once, through a program of one call, so that every check applies."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from semprog.backends.lowering import lower
from semprog.backends.reference import evaluate
from semprog.frontends.tracing import freeze_result
from semprog.ir import Builder
from semprog.ir.arrays import is_array, type_of
from semprog.ir.extension import has_rule
from semprog.ir.nests import flatten


def arrays_in(operands: object) -> list[Any]:
    return list(filter(is_array, flatten(operands)[0]))


def any_from_jax(arrays: Iterable[object]) -> bool:
    return any(type(x).__module__.startswith("jax") for x in arrays)


def prepare(name: str, record: Callable[..., object], operands: object) -> Callable[..., Any]:
    """What `record(*operands)` records, as a function of the arrays among the operands."""
    leaves, nest = flatten(operands)
    with Builder(name) as builder:
        inputs = [
            builder.input(f"operand{position}", type_of(leaf)) if is_array(leaf) else leaf
            for position, leaf in enumerate(leaves)
        ]
        program = freeze_result(builder, record(*nest.build(inputs)))
    needs_jax = any(
        has_rule(op, "lower") and not has_rule(op, "evaluate") for op in program._extensions
    )
    return lower(program) if needs_jax or any_from_jax(leaves) else partial(evaluate, program)
