"""The checks that make a program valid: its structure, and the tensors that it is given."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from semprog.errors import (
    DimensionError,
    ProgramBindingError,
    ProgramFinishError,
    ProgramStructuralError,
)
from semprog.errors.base import blame
from semprog.errors.location import Loc, caller_loc
from semprog.types import Dim, Guard, TensorType
from semprog.types.dims import dimensions, divisor_guards, measure, substitute
from semprog.types.dtypes import BY_STORAGE

if TYPE_CHECKING:
    from semprog.ir.block import Block
    from semprog.ir.table import Table


def verify_structure(
    value_count: int,
    operands: Iterable[Sequence[int]],
    firsts: Iterable[int],
    outputs: Sequence[int],
) -> None:
    """Each operation reads only values before its first result, and each output exists."""
    for operation, (values, first) in enumerate(zip(operands, firsts, strict=True)):
        for value in values:
            if not 0 <= value < first:
                user = f"operation {operation}"
                if not 0 <= value < value_count:
                    raise ProgramStructuralError.InvalidValueReference(user=user, value=value)
                fault = f"uses value {value} too early"
                raise ProgramStructuralError.InvalidSsaOrder(user=user, fault=fault)
    for position, value in enumerate(outputs):
        if not 0 <= value < value_count:
            user = f"output {position}"
            raise ProgramStructuralError.InvalidValueReference(user=user, value=value)


def bare_dimensions(types: Iterable[TensorType]) -> set[str]:
    """The dimensions whose sizes can be read off arrays of these types."""
    return {e.name for type in types for e in type.shape if isinstance(e, Dim) and e.name}


def verify_dimensions(table: Table) -> None:
    """Some input gives each dimension its size."""
    determined = bare_dimensions(table.types[index] for index in table.inputs.values())
    for name, (_, loc) in table.scope.dims.items():
        if name not in determined and name not in table.size_keywords:
            raise blame(ProgramFinishError.UndeterminedDimension(name), loc)


def verify_tensors(
    block: Block, tensors: Mapping[str, Any], known: Mapping[str, int] = {}
) -> dict[str, int]:
    """Checks arrays against the inputs that they are for, and gives the sizes that they fix."""
    sizes = dict(known)
    origins: dict[str, str] = {}
    computed = []
    for name, array in tensors.items():
        type = block.types[block.inputs[name]]
        if array.dtype != type.dtype.storage:
            actual = BY_STORAGE.get(array.dtype, array.dtype)
            raise ProgramBindingError.DTypeMismatch(type.dtype, actual, input=name)
        if len(array.shape) != type.ndim:
            raise ProgramBindingError.RankMismatch(type.ndim, len(array.shape), input=name)
        for axis, (extent, size) in enumerate(zip(type.shape, array.shape, strict=True)):
            if isinstance(extent, int):
                _verify_extent(name, axis, extent, size, "")
            elif extent.name is None:
                computed.append((name, axis, extent, size))
            elif isinstance(extent.max, int) and size > extent.max:
                raise ProgramBindingError.UpperBoundExceeded(axis, extent.max, size, input=name)
            else:
                origin = origins.setdefault(extent.name, f" ({extent}, as in {name!r})")
                _verify_extent(name, axis, sizes.setdefault(extent.name, size), size, origin)
    for name, axis, extent, size in computed:
        if all(dim.name in sizes for dim in dimensions([extent])):
            needs = f"input {name!r}", caller_loc()
            verify_guards(dict.fromkeys(divisor_guards([extent]), needs), sizes)
            _verify_extent(name, axis, measure(extent, sizes), size, f" ({extent})")
    return sizes


def _verify_extent(name: str, axis: int, expected: int, actual: int, because: str) -> None:
    if actual != expected:
        raise ProgramBindingError.ExactExtentMismatch(
            axis, expected, actual, input=name, because=because
        )


def verify_guards(guards: Mapping[Guard, tuple[str, Loc]], sizes: Mapping[str, int]) -> None:
    """No guard is false at these sizes. The error points at the op that needs the guard."""
    for guard, (op, loc) in guards.items():
        names = [dim.name or "" for dim in dimensions((guard.lhs, guard.rhs))]
        known = {name: sizes[name] for name in names if name in sizes}
        fix = measure if len(known) == len(names) else substitute
        try:
            answer = Guard(fix(guard.lhs, known), guard.relation, fix(guard.rhs, known)).decide()
        except DimensionError.InvalidDivisor:
            answer = False
        if answer is False:
            raise blame(ProgramBindingError.GuardViolated(guard, known, op=op), loc)
