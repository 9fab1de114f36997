"""Assertions about errors and about programs. They need no test framework."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from types import TracebackType
from typing import Any, Generic, Self, TypeVar

from semprog.errors import ArgumentError, CheckError, SemprogError
from semprog.errors.base import describe
from semprog.ir import Program, Value
from semprog.ir.program import as_program
from semprog.transforms.checking import difference, example_arguments
from semprog.types import TensorType, dim
from semprog.types.dims import dimensions, substitute

_Error = TypeVar("_Error", bound=BaseException)

_ABSENT = object()


class Raised(Generic[_Error]):
    """The context manager of `raises`."""

    value: _Error
    """After the block, the error or the link of its `source` chain that matched."""

    def __init__(self, variant: type[_Error], fields: Mapping[str, Any]) -> None:
        self._variant, self._fields = variant, fields

    def __enter__(self) -> Self:
        return self

    def __exit__(self, cls: object, error: BaseException | None, _: TracebackType | None) -> bool:
        __tracebackhide__ = True
        expected = _show(self._variant, self._fields)
        if error is None:
            raise AssertionError(f"expected {expected}, but nothing was raised")
        for link in _chain(error):
            if isinstance(link, self._variant) and not self._misses(link):
                self.value = link
                return True
        if not isinstance(error, SemprogError | self._variant):
            return False
        links = "\n  from ".join(map(self._account, _chain(error)))
        raise AssertionError(f"expected {expected}, but got\n  {links}") from error

    def _misses(self, error: BaseException) -> list[str]:
        """A sentence for each field that is not as expected."""
        found = {name: getattr(error, name, _ABSENT) for name in self._fields}
        return [
            f"it has no {name}" if have is _ABSENT else f"{name} is {have!r}, not {want!r}"
            for (name, want), have in zip(self._fields.items(), found.values(), strict=True)
            if have is _ABSENT or have != want
        ]

    def _account(self, error: BaseException) -> str:
        if not dataclasses.is_dataclass(error):
            shown = repr(error)
        else:
            names = [field.name for field in dataclasses.fields(error) if field.name != "source"]
            shown = _show(type(error), {name: getattr(error, name) for name in names})
        misses = self._misses(error) if isinstance(error, self._variant) else []
        return f"{shown}: {'; '.join(misses)}" if misses else shown


def _chain(error: object) -> Iterator[BaseException]:
    while isinstance(error, BaseException):
        yield error
        error = getattr(error, "source", None)


def _show(cls: type, fields: Mapping[str, Any]) -> str:
    return f"{cls.__qualname__}({', '.join(f'{name}={item!r}' for name, item in fields.items())})"


def raises(variant: type[_Error], /, **fields: Any) -> Raised[_Error]:
    """Asserts that a `with` block raises `variant`, with attributes that equal `fields`.

    Any link of the error's `source` chain may be the one that matches. Another error of semprog's
    fails the assertion, and any other exception passes through.
    """
    if not (isinstance(variant, type) and issubclass(variant, BaseException)):
        expected = "an error class, such as ProgramBuildError.Arity"
        raise ArgumentError.WrongType("variant", expected, describe(variant))
    return Raised(variant, fields)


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
    for name, tolerance in (("rtol", rtol), ("atol", atol)):
        if tolerance is not None and not (
            isinstance(tolerance, Real) and 0 <= tolerance < math.inf
        ):
            raise ArgumentError.InvalidValue(name, "a number of at least 0", describe(tolerance))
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
