"""Decides which arguments give their buffers to outputs, and says why the others do not."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

import jax

from semprog.backends.jax.reports import not_donated
from semprog.errors.argument import require_type
from semprog.ir import Program
from semprog.ir.internal import signature_of
from semprog.types.dims import dimensions


def choose(program: Program, donate: str | Iterable[str], padded: Container[object]) -> list[str]:
    """The inputs asked for whose buffers an output can take over, given the padded dimensions."""
    names = [donate] if isinstance(donate, str) else require_type(donate, Iterable, "donate")
    selected = signature_of(program).selected
    wanted = [x for name in names for x in selected(require_type(name, str, "each name in donate"))]
    unused, chosen = Counter(output.type for output in program.outputs), []
    for name, type in {name: program.input(name).type for name in wanted}.items():
        if name in program.bindings:
            not_donated(program, name, "a binding is never donated")
        elif not unused[type]:
            not_donated(program, name, f"no output of type {type} is left to reuse it")
        elif any(dim.name in padded for dim in dimensions(type.shape)):
            not_donated(program, name, "it is copied when it is padded")
        else:
            unused[type] -= 1
            chosen.append(name)
    return chosen


def copies(
    program: Program, donated: Sequence[str], given: Mapping[str, Any], bound: Iterable[Any]
) -> dict[str, Any]:
    """Copies of the donated arguments that must outlive the call."""
    uses = Counter(map(id, (*given.values(), *bound))) if donated else {}
    copied = {}
    for name in donated:
        if not isinstance(array := given[name], jax.Array):
            not_donated(program, name, "it is not a JAX array")
        elif uses[id(array)] > 1:
            not_donated(program, name, "the same array is also another input or a binding")
            copied[name] = array.copy()
    return copied
