"""Values and operations: light views of a table, made when asked for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

import numpy as np

from semprog.errors import ArgumentError, Location, ProgramBuildError
from semprog.errors.base import describe
from semprog.errors.escaping import printable
from semprog.errors.location import resolve, scope_of
from semprog.ir.arrays import is_array
from semprog.types import DType, Extent, ExtentLike, Guard, Shape, TensorType
from semprog.types.formulas import Symbolic

if TYPE_CHECKING:
    import semprog.numpy as snp
    from semprog.ir.builder import Builder
    from semprog.ir.effects import Alias, Effect
    from semprog.ir.op import Op
    from semprog.ir.table import Table
    from semprog.numpy._indexing import At


class Value:
    """An input or an operation's result, with NumPy's operators and indexing.

    `==` is identity, so that values serve as dict keys. To compare elements use `snp.equal`.
    """

    __slots__ = ("_index", "_table", "_type")
    _index: int
    _table: Table
    _type: TensorType

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise ArgumentError.Signature("Value", "make one with b.input, b.constant or snp.asarray")

    @property
    def type(self) -> TensorType:
        """The dtype and shape."""
        return self._type

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._type.dtype

    @property
    def shape(self) -> Shape:
        """The extents, each an int or a `Dim`."""
        return self._type.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._type.shape)

    @property
    def size(self) -> Extent:
        """The number of elements."""
        return self._type.size

    @property
    def name(self) -> str | None:
        """An input's name; None for any other value."""
        return self._table.input_names.get(self._index)

    @property
    def producer(self) -> Operation | None:
        """The operation that made this value; None for an input or a body's parameter."""
        self._table.require_own(self)
        index = self._table.producer(self._index)
        return None if index is None else self._table.operation(index)

    @property
    def builder(self) -> Builder:
        """The builder that the value belongs to, while that is open."""
        self._table.require_own(self)
        self._table.require_open()
        assert self._table.builder is not None
        return self._table.builder

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Value):
            return self._table is other._table and self._index == other._index
        if isinstance(other, int | float | complex | np.generic | Symbolic) or is_array(other):
            side, fix = "the other side of == or !=", "== is identity; snp.equal compares elements"
            raise ArgumentError.WrongType(side, "a value", describe(other), fix=fix)
        return False

    def __hash__(self) -> int:
        return self._index + (1 << 60)  # Not a small int's hash: comparing with one raises.

    def __contains__(self, item: object) -> NoReturn:
        raise ProgramBuildError.NotConcrete(
            repr(self), "an `in` test", fix="use snp.equal and snp.any"
        )

    def __bool__(self) -> NoReturn:
        raise ProgramBuildError.UnsupportedControlFlow(f"a Python branch on {self!r}")

    def __index__(self) -> NoReturn:
        raise ProgramBuildError.NotConcrete(repr(self), "place of a Python number")

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        raise ProgramBuildError.NotConcrete(repr(self), "NumPy or JAX", fix="use semprog.numpy")

    def __setitem__(self, index: object, item: object) -> NoReturn:
        reason = "values never change; x.at[index].set(y) makes a new one"
        raise ArgumentError.Signature("item assignment", reason)

    def __repr__(self) -> str:
        name = self._table.number(self._index) if self.name is None else printable(self.name)
        return f"%{name}: {self._type}"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._table, self._index)

    if TYPE_CHECKING:
        # `semprog.numpy._operators` installs these: the one link from `ir` to a later layer.
        def __add__(self, other: Operand, /) -> Value: ...
        def __radd__(self, other: Operand, /) -> Value: ...
        def __sub__(self, other: Operand, /) -> Value: ...
        def __rsub__(self, other: Operand, /) -> Value: ...
        def __mul__(self, other: Operand, /) -> Value: ...
        def __rmul__(self, other: Operand, /) -> Value: ...
        def __truediv__(self, other: Operand, /) -> Value: ...
        def __rtruediv__(self, other: Operand, /) -> Value: ...
        def __floordiv__(self, other: Operand, /) -> Value: ...
        def __rfloordiv__(self, other: Operand, /) -> Value: ...
        def __mod__(self, other: Operand, /) -> Value: ...
        def __rmod__(self, other: Operand, /) -> Value: ...
        def __pow__(self, other: Operand, /) -> Value: ...
        def __rpow__(self, other: Operand, /) -> Value: ...
        def __matmul__(self, other: Operand, /) -> Value: ...
        def __rmatmul__(self, other: Operand, /) -> Value: ...
        def __and__(self, other: Operand, /) -> Value: ...
        def __rand__(self, other: Operand, /) -> Value: ...
        def __or__(self, other: Operand, /) -> Value: ...
        def __ror__(self, other: Operand, /) -> Value: ...
        def __xor__(self, other: Operand, /) -> Value: ...
        def __rxor__(self, other: Operand, /) -> Value: ...
        def __lshift__(self, other: Operand, /) -> Value: ...
        def __rlshift__(self, other: Operand, /) -> Value: ...
        def __rshift__(self, other: Operand, /) -> Value: ...
        def __rrshift__(self, other: Operand, /) -> Value: ...
        def __lt__(self, other: Operand, /) -> Value: ...
        def __le__(self, other: Operand, /) -> Value: ...
        def __gt__(self, other: Operand, /) -> Value: ...
        def __ge__(self, other: Operand, /) -> Value: ...
        def __neg__(self) -> Value: ...
        def __pos__(self) -> Value: ...
        def __abs__(self) -> Value: ...
        def __invert__(self) -> Value: ...
        def __round__(self, decimals: int = 0, /) -> Value: ...
        def __getitem__(self, index: object, /) -> Value: ...
        def __iter__(self) -> Iterator[Value]: ...
        def __len__(self) -> int: ...
        def __divmod__(self, other: Operand, /) -> tuple[Value, Value]: ...
        def __rdivmod__(self, other: Operand, /) -> tuple[Value, Value]: ...
        def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType: ...
        def to_device(self, device: str, /, *, stream: None = None) -> Value: ...
        def reshape(self, *shape: ExtentLike | Sequence[ExtentLike]) -> Value: ...
        def transpose(self, *axes: int | Sequence[int]) -> Value: ...

        all = snp.all
        any = snp.any
        argmax = snp.argmax
        argmin = snp.argmin
        astype = snp.astype
        clip = snp.clip
        conj = snp.conjugate
        cumprod = snp.cumprod
        cumsum = snp.cumsum
        dot = snp.dot
        max = snp.max
        mean = snp.mean
        min = snp.min
        prod = snp.prod
        ravel = snp.ravel
        round = snp.round
        squeeze = snp.squeeze
        std = snp.std
        sum = snp.sum
        swapaxes = snp.swapaxes
        var = snp.var
        flatten = snp.ravel

        @property
        def T(self) -> Value: ...
        @property
        def mT(self) -> Value: ...
        @property
        def real(self) -> Value: ...
        @property
        def imag(self) -> Value: ...
        @property
        def at(self) -> At: ...
        @property
        def device(self) -> str: ...


class _Array(Protocol):
    """An array or a scalar of NumPy, JAX or another library."""

    def __array__(self) -> np.ndarray[Any, Any]: ...


Operand = Value | int | float | complex | Symbolic | _Array | list[Any] | tuple[Any, ...]
"""What an operator or a function of `semprog.numpy` takes in place of an array."""


def _restore(table: Table, index: int) -> Value:
    return table.value(index)


class Operation:
    """One use of an op in a program. It matches as `Operation(op, operands)`."""

    __slots__ = ("_index", "_loc", "_node", "_operands", "_results", "_table")
    __match_args__ = ("op", "operands")

    def __init__(self, table: Table, index: int) -> None:
        self._table, self._index = table, index
        self._node, self._loc = table.nodes[index], table.locs[index]
        self._operands = tuple(map(table.value, table.operands[index]))
        self._results = tuple(map(table.value, table.results(index)))

    @property
    def op(self) -> Op:
        """What is computed."""
        return self._node.op

    @property
    def operands(self) -> tuple[Value, ...]:
        """The values that it reads."""
        return self._operands

    @property
    def results(self) -> tuple[Value, ...]:
        """The values that it makes."""
        return self._results

    @property
    def effects(self) -> tuple[Effect, ...]:
        """Its effects, with those of its bodies."""
        return self._node.effects

    @property
    def aliases(self) -> tuple[Alias, ...]:
        """One alias for each result."""
        return self._node.aliases

    @property
    def guards(self) -> tuple[Guard, ...]:
        """Its guards, with those of its bodies."""
        return self._node.guards

    @property
    def location(self) -> Location:
        """The line that made it."""
        return resolve(self._loc)

    @property
    def scope(self) -> str:
        """The scopes that it was made in, as in `"block_3/attn"`, relative to its body."""
        return scope_of(self._loc)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Operation) or self._table is not other._table:
            return False
        # The results tell an operation that was rolled back from the one that took its place.
        return self is other or (self._index == other._index and self._results == other._results)

    def __hash__(self) -> int:
        return self._index

    def __repr__(self) -> str:
        operands = ", ".join(repr(value).rpartition(": ")[0] for value in self._operands)
        results = ", ".join(map(repr, self._results))
        return f"{results}{' = ' * bool(results)}{self.op.name}({operands})"
