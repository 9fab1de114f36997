"""Asserts that two programs take, give and do the same."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from semprog.backends.tolerances import require_tolerances
from semprog.errors import CheckError
from semprog.errors.argument import checked_call
from semprog.ir import Program, Value
from semprog.ir.program import as_program
from semprog.transforms.checking import difference
from semprog.transforms.examples import example_arguments
from semprog.types import TensorType, dim
from semprog.types.dims import dimensions, substitute


@checked_call
def assert_equivalent(
    p: Program, q: Program, /, *args: Any, rtol: float | None = None, atol: float | None = None
) -> None:
    """Raises `CheckError.NotEquivalent` unless two programs take, give and do the same.

    Both run on the reference backend, on `args` or else on a few generated arguments. The effects
    of `p` run once, and those of `q` are compared with them. The tolerances apply to floats, and by
    default suit each dtype.
    """
    __tracebackhide__ = True
    p, q = as_program(p, "p"), as_program(q, "q")
    require_tolerances(rtol, atol)
    if reason := _signature_difference(p, q):
        raise CheckError.NotEquivalent(reason)
    for arguments in [args] if args else example_arguments(p):
        if found := difference(p, q, arguments, rtol=rtol, atol=atol):
            raise CheckError.NotEquivalent(found.message)


def _signature_difference(p: Program, q: Program) -> str | None:
    """How the unbound inputs or the outputs differ in number, order or type."""
    ours, theirs = ([x for x in r.inputs if x.name not in r.bindings] for r in (p, q))
    for what, first, second in (
        ("unbound inputs", ours, theirs),
        ("outputs", p.outputs, q.outputs),
    ):
        if len(first) != len(second):
            return f"the number of {what} is {len(second)}, and not {len(first)}"
    names = {x.name for x in q.inputs}
    inputs = zip(ours, theirs, _anonymous(ours), _anonymous(theirs), strict=True)
    for position, (x, y, want, have) in enumerate(inputs):
        if x.name != y.name and x.name in names:
            return f"input {position} is {y.name!r}, and not {x.name!r}"
        if want != have:
            return f"input {position} is {_with_bounds(y.type)}, and not {_with_bounds(x.type)}"
    for position, (x, y) in enumerate(zip(p.outputs, q.outputs, strict=True)):
        if (x.dtype, x.ndim) != (y.dtype, y.ndim):  # Equal extents may differ in form.
            return f"output {position} is {y.type}, and not {x.type}"
    return None


def _anonymous(values: Sequence[Value]) -> list[TensorType]:
    """The types of values, with their dimensions numbered in the order that they appear."""
    found = dimensions(extent for value in values for extent in value.shape)
    numbered = {
        d.name or "": dim(str(i), max=d.max if isinstance(d.max, int) else None)
        for i, d in enumerate(found)
    }
    return [TensorType(x.dtype, [substitute(e, numbered) for e in x.shape]) for x in values]


def _with_bounds(type: TensorType) -> str:
    bounds = [f" with {d} <= {d.max}" for d in dimensions(type.shape) if d.max is not None]
    return f"{type}{''.join(bounds)}"
