"""Copies one program into a builder: which inputs come along, and what its dimensions become."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from semprog.errors import InferenceError, ProgramBuildError
from semprog.ir.arrays import Array
from semprog.ir.block import Block
from semprog.ir.constraints import Constraints
from semprog.ir.copying import Copy, require_guards
from semprog.ir.liveness import liveness
from semprog.ir.nodes import metadata_error
from semprog.ir.program import Program
from semprog.ir.table import Binding, Table
from semprog.ir.verifier import bare_dimensions
from semprog.ir.views import weight_flags
from semprog.types import Dim, Extent, Guard, TensorType
from semprog.types.dims import dim, dimensions, strongest, substitute
from semprog.types.tensor import map_shape


class _Import(Copy):
    enters_bodies = False
    whole: Block
    order: list[int] | None

    def select(self, source: Block) -> Iterable[int] | None:
        return self.order if source is self.whole else None


def import_program(
    table: Table,
    source: Program,
    roots: Sequence[int] | None,
    mapped: Mapping[str, int],
    bindings: Mapping[str, Array],
    prefix: str,
) -> list[int]:
    """Does the work of `Builder.import_program`, within a transaction."""
    types = {value.name or "": value.type for value in source.inputs}
    given = {name: table.types[value] for name, value in mapped.items()}
    substitution = determined(types, given)
    order, names, dims = _extent_of_import(source, roots, types, {*mapped, *bindings})
    for old in dims:
        if (name := old.name or "") not in substitution:
            if prefix + name in table.scope.dims:
                raise ProgramBuildError.DuplicateDimension(prefix + name)
            substitution[name] = _rename(old, prefix + name)
    copy = _Import(table, {k: v for k, v in substitution.items() if v != source._block.dims[k][0]})
    copy.whole, copy.order = source._block, order

    loc, inputs = table.here(), dict(mapped)
    table.size_keywords.update(prefix + name for name in source._signature.size_keywords)
    for name, type in types.items():
        if name in names and name not in mapped:
            if table.open_bodies:
                raise ProgramBuildError.BodyOpen(f"an import that adds the input {name!r}")
            inputs[name] = table.add_input(prefix + name, copy.type(type), loc)
            if name in bindings:
                binding = Binding(bindings[name], weight_flags(bindings)[name], loc)
                table.journal.assign(table.bindings, prefix + name, binding)
    require_guards(table, _fit(source.name, types, given, substitution), loc)
    copied = copy.block(source._block, [inputs.get(name, -1) for name in types])
    return [copied[value] for value in (source._block.outputs if roots is None else roots)]


def determined(
    types: Mapping[str, TensorType], given: Mapping[str, TensorType]
) -> dict[str, Extent]:
    """The extent that each dimension takes from the values given for some inputs."""
    substitution: dict[str, Extent] = {}
    for name, type in types.items():
        if name in given:
            for old, new in zip(type.shape, given[name].shape, strict=False):
                if isinstance(old, Dim) and old.name:
                    substitution.setdefault(old.name, new)
    return substitution


def _fit(
    program: str,
    types: Mapping[str, TensorType],
    given: Mapping[str, TensorType],
    substitution: Mapping[str, Extent],
) -> list[Guard]:
    """Checks the given values against their inputs' types, and gives the guards that takes."""
    c = Constraints()
    try:
        for name, actual in given.items():
            subject = f"input {name!r}"
            c.type(
                None, subject, actual, map_shape(types[name], lambda e: substitute(e, substitution))
            )
            for old, new in zip(types[name].shape, actual.shape, strict=True):
                if isinstance(old, Dim) and old.max is not None:
                    c.relation(None, new, "<=", old.max, f"{old} of {subject} is at most {old.max}")
    except InferenceError as error:
        raise metadata_error(error, f"import of {program}", given.values()) from error
    return strongest(c.guards)


def _rename(old: Dim, name: str) -> Dim:
    assert not isinstance(old.max, Dim)
    return dim(name, max=old.max)


def _extent_of_import(
    source: Program, roots: Sequence[int] | None, types: dict[str, TensorType], kept: set[str]
) -> tuple[list[int] | None, set[str], list[Dim]]:
    """The operations, inputs and dimensions that an import takes."""
    block = source._block
    if roots is None:
        return None, set(types), block.dimensions()
    order, live = liveness(block, roots)
    names = kept | {name for name, value in block.inputs.items() if value in live}
    mentioned = [dim for index in order for dim in block.nodes[index].dims]
    while True:  # An input may be needed only for the size that it gives to a dimension.
        dims = dimensions([*mentioned, *(e for name in names for e in types[name].shape)])
        missing = {dim.name for dim in dims} - bare_dimensions(types[name] for name in names)
        giver = next((n for n, type in types.items() if missing & bare_dimensions([type])), None)
        if giver is None:
            return order, names, list(dims)
        names.add(giver)
