"""What branches and loops share: calling the user's functions, and checking what they give."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from semprog.errors import InferenceError, SemprogError
from semprog.errors.argument import require_signature, require_type
from semprog.frontends.tracing import as_value, values_in
from semprog.ir import Builder, Value
from semprog.ir.arrays import Array
from semprog.ir.builder import builder_for
from semprog.ir.constraints import Constraints
from semprog.ir.internal import table_of
from semprog.ir.nests import Tree, flatten
from semprog.ir.nodes import metadata_error
from semprog.ir.transaction import Transaction
from semprog.types import Dim, DType
from semprog.types.dtypes import Kind

Leaf: TypeAlias = Value | complex | Dim | np.generic | Array
"""A value, or something that becomes one."""
Nested: TypeAlias = Sequence[object] | Mapping[Any, object] | None
"""Any nest but a lone leaf."""

_T = TypeVar("_T")


class Flat(NamedTuple):
    """Values, and how they are nested."""

    values: Sequence[Value]
    nest: Tree

    @classmethod
    def of(cls, tree: object) -> Flat:
        leaves, nest = flatten(tree)
        return cls(list(map(as_value, leaves)), nest)

    def __str__(self) -> str:
        return repr(self.nest.build([value.type for value in self.values]))


def mismatch(subject: str, expected: Flat, actual: Flat) -> InferenceError:
    return InferenceError.BodyMismatch(subject, str(expected), str(actual))


def require_agreement(subject: str, expected: Flat, actual: Flat) -> None:
    """The op checks this too, and keeps the guards, but cannot show the user's nests."""
    if expected.nest != actual.nest:
        raise mismatch(subject, expected, actual)
    try:
        for want, have in zip(expected.values, actual.values, strict=True):
            Constraints().type(None, subject, have.type, want.type)
    except InferenceError:
        raise mismatch(subject, expected, actual) from None


def require_scalar(name: str, value: Value, kinds: Sequence[Kind], usual: DType) -> Value:
    """A selector or a bound. The error suggests the `usual` dtype."""
    Constraints().rank(None, name, value.ndim, 0)
    if value.dtype.kind not in kinds:
        raise InferenceError.DTypeMismatch(name, usual, value.dtype)
    return value


@contextmanager
def recording(name: str, operands: object) -> Iterator[Builder]:
    """The builder of a call, current and in a transaction."""
    values = values_in(operands)
    builder = builder_for(values, f"sp.{name}")
    try:
        with builder, Transaction(table_of(builder)):
            for value in values:
                table_of(builder).require_own(value)
            yield builder
    except InferenceError as error:
        raise metadata_error(error, name, [value.type for value in values]) from error


def call(
    name: str, function: Callable[..., object], /, *arguments: object, **keywords: object
) -> object:
    """Calls the function that the user gave as the argument `name`."""
    require_type(function, Callable, name)
    try:
        return function(*arguments, **keywords)
    except TypeError as error:
        if not isinstance(error, SemprogError):
            with suppress(ValueError):  # Some built-in functions have no signature.
                require_signature(function, name, arguments, keywords)
        raise


def is_weak(leaf: object) -> bool:
    """Whether a leaf is a Python number, which takes its dtype from what it meets."""
    return type(leaf) in (int, float, complex)


class Widen(BaseException):
    """Starts an op again, because it has turned out to need other types."""


@dataclass
class _History:
    """What the earlier recordings of one branch or loop within another came to."""

    dtypes: dict[bytes, dict[int, DType]] = field(default_factory=dict)
    """For each op that was recorded, the dtypes that its Python numbers settled on."""
    inner: defaultdict[int, _History] = field(default_factory=lambda: defaultdict(_History))


_INNER = ContextVar["Iterator[_History] | None"]("semprog histories", default=None)


def settled(builder: Builder, dtypes: dict[int, DType], record: Callable[[], _T]) -> _T:
    """Calls `record` until the dtypes of its Python numbers have settled in `dtypes`.

    Each new start records all inner ops again, which would double the work at each level. So an op
    first tries the dtypes that it had last time, and keeps them if it comes out as it did then.
    """
    table, siblings = table_of(builder), _INNER.get()
    history = _History() if siblings is None else next(siblings)
    guess = next(reversed(history.dtypes.values()), None)
    dtypes.update(guess or {})
    while True:
        token = _INNER.set(map(history.inner.__getitem__, count()))
        try:
            with suppress(Widen, SemprogError) if guess else suppress(Widen), Transaction(table):
                result = record()
                digest = table.nodes[-1].digest if dtypes and siblings else b""
                if guess and history.dtypes.get(digest) != dtypes:
                    raise Widen
                history.dtypes[digest] = dict(dtypes)
                return result
        finally:
            _INNER.reset(token)
        if guess:
            guess = None
            dtypes.clear()
