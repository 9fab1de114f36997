"""The read-only collections that a program hands out."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, overload

from semprog.errors import ProgramQueryError
from semprog.errors.argument import as_int
from semprog.ir.arrays import Array, immutable, same_bits
from semprog.ir.table import Table
from semprog.ir.value import Operation
from semprog.types.dtypes import BY_STORAGE, INEXACT


class Bindings(Mapping[str, Array]):
    """A program's read-only arrays, by input name."""

    def __init__(self, arrays: Mapping[str, Any], flags: Mapping[str, bool | None] = {}) -> None:
        self._arrays = {name: immutable(array) for name, array in arrays.items()}
        self._flags = {
            name: is_weight_by_default(name, array) if (flag := flags.get(name)) is None else flag
            for name, array in self._arrays.items()
        }

    def __getitem__(self, name: str) -> Array:
        if name not in self._arrays:
            raise ProgramQueryError.NotBound(name, list(self._arrays))
        return self._arrays[name]

    def __contains__(self, name: object) -> bool:
        return name in self._arrays

    def __eq__(self, other: object) -> bool:
        """Whether the same names have the same dtypes, shapes and bits."""
        if not isinstance(other, Mapping) or self.keys() != other.keys():
            return False
        return all(same_bits(array, other[name]) for name, array in self.items())

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __repr__(self) -> str:
        return f"<bindings of {list(self)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Bindings, (self._arrays, self._flags)


def weight_flags(bindings: Mapping[str, Array]) -> Mapping[str, bool]:
    """Whether each of a program's bindings is a weight."""
    return bindings._flags if isinstance(bindings, Bindings) else {}


def is_weight_by_default(name: str, array: Array) -> bool:
    """Floats are weights, except the arrays that an imported function closes over."""
    dtype = BY_STORAGE.get(array.dtype)
    return (
        dtype is not None and dtype.kind in INEXACT and not re.fullmatch(r"constant\.\d+'*", name)
    )


class Operations(Sequence[Operation]):
    """A program's operations in order, each made when it is asked for."""

    def __init__(self, table: Table) -> None:
        self._table = table

    def __len__(self) -> int:
        return len(self._table.nodes)

    @overload
    def __getitem__(self, index: int) -> Operation: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[Operation, ...]: ...
    def __getitem__(self, index: int | slice) -> Operation | tuple[Operation, ...]:
        if isinstance(index, slice):
            return tuple(map(self._table.operation, range(len(self))[index]))
        if not -len(self) <= as_int(index, "an operation's index") < len(self):
            raise ProgramQueryError.NoSuchOperation(index, len(self))
        return self._table.operation(range(len(self))[index])

    def __iter__(self) -> Iterator[Operation]:
        return map(self._table.operation, range(len(self)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and tuple(self) == tuple(other)

    def __hash__(self) -> int:
        return len(self)

    def __repr__(self) -> str:
        return repr(tuple(self))
