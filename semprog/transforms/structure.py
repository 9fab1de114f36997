"""Passes that change what a program is made of or what it is for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from semprog.errors import ProgramBindingError, ProgramQueryError
from semprog.errors.argument import as_size, checked_call, require_type
from semprog.ir import ExtensionOp, Program, Value
from semprog.ir.copying import Copy
from semprog.ir.decomposition import can_decompose, expand
from semprog.ir.internal import block_of, index_of, table_of
from semprog.ir.nests import flatten
from semprog.ir.subgraphs import add_part
from semprog.ir.table import Table
from semprog.remarks import Reason
from semprog.transforms.context import Context, Transform, ledger_of
from semprog.transforms.functions import checked_transform
from semprog.transforms.outputs import Nested
from semprog.transforms.passes import Pass, decide
from semprog.types import Dim, Extent
from semprog.types.dims import cuts, dim, dimensions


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
    given = {(d.name or str(d) if isinstance(d, Dim) else d): size for d, size in pairs}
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
def extract(
    values: object, *, inputs: Mapping[str, Value] | Iterable[Value] | None = None
) -> Transform:
    """A transform that cuts out what computes `values`, a value or a nest of the source's values.

    Effects, guards and bound inputs stay. Other inputs stay only if they are needed. With `inputs`,
    some values of the source or a dict of them by new name, it starts from those, and keeps only
    the operations and the bindings that lie between.
    """
    leaves, nest = flatten(values)
    starts = (
        [inputs] if isinstance(inputs, Value) else require_type(inputs, Iterable | None, "inputs")
    )
    named = list(
        starts.items() if isinstance(starts, Mapping) else ((None, x) for x in starts or ())
    )

    def extract(ctx: Context, program: Program) -> Nested:
        if starts is None:
            return Nested(ctx.import_program(program, leaves), nest)
        return Nested(_between(ctx, program, named, leaves), nest)

    return checked_transform(extract, "transforms.extract(...)")


class _Renaming(Copy):
    """Makes a dimension of each of these extents that the others do not decide, such as a cut."""

    def __init__(self, table: Table, extents: Sequence[Extent]) -> None:
        known = {*(e for e in extents if isinstance(e, Dim) and e.name)} - {*cuts(extents)}
        unknown = (e for e in extents if not known.issuperset({**dimensions([e]), **cuts([e])}))
        self._new = {e: dim(f"size.{at}") for at, e in enumerate(dict.fromkeys(unknown))}
        # A copy looks at extents only if it has some substitution.
        super().__init__(table, {str(e.name or e): new for e, new in self._new.items()})  # type: ignore[union-attr]

    def extent(self, extent: Extent) -> Extent:
        return self._new[extent] if extent in self._new else super().extent(extent)


def _between(
    ctx: Context, program: Program, starts: Sequence[Any], ends: Sequence[Value]
) -> list[Value]:
    block, table, names = block_of(program), table_of(ctx.builder), dict[int, str]()
    for value in (*(x for _, x in starts), *ends):
        program.type_of(value)  # Which refuses what is not the source's.
    for name, value in starts:
        default = value.name or f"value{block.table.number(index_of(value))}"
        names[index_of(value)] = require_type(name or default, str, "each name in inputs")
    needed, order = set[Any](map(index_of, ends)), list[int]()
    for index in reversed(range(len(block.nodes))):
        node = block.nodes[index]
        if any(y in needed and y not in names for y in block.results(index)):
            order.append(index)
            needed.update(block.operands[index])
        elif node.effects or node.guards:
            ctx.release(block.operation(index))
    names |= {x: name for name, x in block.inputs.items() if x in needed and x not in names}
    ledger_of(ctx).inputs.update(program.bindings)
    copy = _Renaming(table, [extent for x in names for extent in block.types[x].shape])
    known = add_part(copy, program, names, order[::-1])
    table.size_keywords.update(table.scope.dims)
    return [table.value(known[index_of(y)]) for y in ends]
