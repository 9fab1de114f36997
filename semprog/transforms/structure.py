"""Passes that change what a program is made of or what it is for."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from semprog.errors import ProgramBindingError, ProgramQueryError
from semprog.errors.argument import as_size, checked_call, require_type
from semprog.ir import ExtensionOp, Program, Value
from semprog.ir.decomposition import can_decompose, expand
from semprog.ir.internal import block_of
from semprog.ir.nests import flatten
from semprog.remarks import Reason
from semprog.transforms.context import Context, Transform
from semprog.transforms.functions import checked_transform
from semprog.transforms.outputs import Nested
from semprog.transforms.passes import Pass, decide
from semprog.types import Dim


@checked_transform
def decompose(ctx: Context, program: Program) -> tuple[Value, ...]:
    """Replaces each pure extension op that has a decomposition by it, again and again."""
    for block, index, node in block_of(program).all_operations():
        if isinstance(node.op, ExtensionOp):
            reason = Reason.DECOMPOSED if can_decompose(node) else Reason.NO_DECOMPOSITION
            decide(ctx, "decompose", reason, block, index)
    return ctx.import_program(expand(program))


@checked_call
def specialize(sizes: Mapping[Any, int] | None = None, /, **named: int) -> Transform:
    """A transform that fixes the sizes of dimensions: `specialize(n=4)`, or by a dict of those."""
    pairs = [*(require_type(sizes, Mapping | None, "sizes") or {}).items(), *named.items()]
    given = {(dim.name or str(dim) if isinstance(dim, Dim) else dim): size for dim, size in pairs}
    fixed = {name: as_size(size, f"the size of {name!r}") for name, size in given.items()}

    def specialize(ctx: Context, program: Program) -> tuple[Value, ...]:
        dims = block_of(program).dims
        for name in fixed:
            if name not in dims:
                raise ProgramQueryError.UnknownName("dimension", name, list(dims))
        for value in program.inputs:
            for axis, extent in enumerate(value.shape):
                if isinstance(extent, Dim) and isinstance(bound := extent.max, int):
                    size, name = fixed.get(extent.name or "", 0), value.name or ""
                    if size > bound:
                        raise ProgramBindingError.UpperBoundExceeded(axis, bound, size, input=name)
        return Pass(ctx, "specialize", substitution=fixed).run(program)

    return checked_transform(specialize, "transforms.specialize(...)")


@checked_call
def extract(values: object) -> Transform:
    """A transform that cuts out what computes `values`, a value or a nest of the source's values.

    Effects, guards and bound inputs stay. Other inputs stay only if they are needed.
    """
    leaves, nest = flatten(values)

    def extract(ctx: Context, program: Program) -> Nested:
        return Nested(ctx.import_program(program, leaves), nest)

    return checked_transform(extract, "transforms.extract(...)")
