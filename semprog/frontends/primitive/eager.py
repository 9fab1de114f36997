"""Runs a primitive at once, through a program of one call, so that every check applies."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from semprog.backends.lowering import lower
from semprog.backends.reference import evaluate
from semprog.frontends.tracing import freeze_result
from semprog.ir import Builder
from semprog.ir.arrays import is_array
from semprog.ir.extension import has_rule
from semprog.ir.internal import block_of
from semprog.ir.nests import flatten
from semprog.types import Extent, TensorType, dim


def arrays_in(operands: object) -> list[Any]:
    return list(filter(is_array, flatten(operands)[0]))


def any_from_jax(arrays: Iterable[object]) -> bool:
    return any(type(x).__module__.startswith("jax") for x in arrays)


def any_traced(operands: object) -> bool:
    """Whether JAX is tracing some operand, which no builder could then hold."""
    jax = sys.modules.get("jax")
    return jax is not None and any(isinstance(x, jax.core.Tracer) for x in flatten(operands)[0])


def types_of(arrays: Iterable[Any]) -> tuple[TensorType, ...]:
    """The arrays' types, with a dimension for each distinct one of JAX's symbolic sizes."""
    dims: dict[str, Extent] = {}

    def extent(size: Any) -> Extent:
        return size if isinstance(size, int) else dims.setdefault(str(size), dim(f"d{len(dims)}"))

    return tuple(TensorType(x.dtype, map(extent, x.shape)) for x in arrays)


def prepare(name: str, record: Callable[..., object], operands: object) -> Callable[..., Any]:
    """What `record(*operands)` records, as a function of the arrays among the operands."""
    leaves, nest = flatten(operands)
    types = iter(types_of(filter(is_array, leaves)))
    with Builder(name) as builder:
        inputs = [
            builder.input(f"operand{position}", next(types)) if is_array(leaf) else leaf
            for position, leaf in enumerate(leaves)
        ]
        program = freeze_result(builder, record(*nest.build(inputs)))
    needs_jax = any(
        has_rule(op, "lower") and not has_rule(op, "evaluate")
        for op in block_of(program).extensions
    )
    return lower(program) if needs_jax or any_from_jax(leaves) else partial(evaluate, program)
