"""What every op is: a name, immutable attributes, an arity and a rule for its result types.

An op says nothing about how it runs; the backends keep that in tables of their own.
"""

from __future__ import annotations

import copy
import dataclasses
import inspect
import re
import types
import typing
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NoReturn, Self, dataclass_transform

from semprog.errors import ArgumentError, SemprogError
from semprog.errors.base import describe
from semprog.ir.arrays import Array, as_literal, hold, is_array, type_of
from semprog.ir.attributes import digest_array, leaves, map_dims, write_attribute
from semprog.ir.constraints import Constraints
from semprog.types import Dim, DType, Extent, TensorType
from semprog.types.dims import as_extent, as_int, cut
from semprog.types.dtypes import INTEGER, as_dtype

if TYPE_CHECKING:
    from semprog.ir.program import Program


class Op:
    """The base of core ops and extension ops."""

    @property
    def name(self) -> str:
        """A core op's class name in snake case, or an extension's family."""
        return type(self).__name__

    @property
    def arity(self) -> int | None:
        """The number of operands; None for any number."""
        return None

    @property
    def result_count(self) -> int | None:
        """The number of results; None for as many as inference gives."""
        return None

    @property
    def attributes(self) -> dict[str, Any]:
        """The attributes by name, without bodies and an instance's own state."""
        return {field.name: getattr(self, field.name) for field in fields(self) if field.compare}

    if TYPE_CHECKING:

        @property
        def bodies(self) -> tuple[Program, ...]:
            """The closed programs that the op holds."""

    else:
        bodies = ()

    def with_bodies(self, *bodies: Program) -> Self:
        """The same op around other bodies."""
        if len(bodies) != len(self.bodies):
            argument = f"the number of bodies of {self.name}"
            raise ArgumentError.InvalidValue(argument, str(len(self.bodies)), str(len(bodies)))
        return self

    @property
    def _state(self) -> list[object]:
        """What belongs to this instance, and not to the program's structure."""
        own = (field.name for field in fields(self) if not field.compare)
        return [getattr(self, name) for name in own if name != "bodies"]

    @cached_property
    def _spelling(self) -> str:
        """The op's attributes and bodies, in a form that two ops share only if they are equal."""
        attributes = [f"{k}={write_attribute(v, digest_array)}" for k, v in self.attributes.items()]
        return ",".join(attributes + [body._digest for body in self.bodies])

    @cached_property
    def _extents(self) -> tuple[Dim, ...]:
        """The symbolic extents among the attributes."""
        return tuple(x for x in leaves(tuple(self.attributes.values())) if isinstance(x, Dim))

    def _replace(self, attributes: dict[str, Any]) -> Self:
        """A copy with other attributes, which are not checked."""
        other = copy.copy(self) if not isinstance(self, CoreOp) else object.__new__(type(self))
        vars(other).update(vars(self))
        for cached in ("_spelling", "_extents"):
            vars(other).pop(cached, None)
        for name, value in attributes.items():
            object.__setattr__(other, name, value)
        return other

    def _map_dims(self, function: Callable[[Dim], Any]) -> Self:
        """The op with `function` applied to each symbolic extent among its attributes."""
        if not self._extents:
            return self
        return self._replace({k: map_dims(v, function) for k, v in self.attributes.items()})


def fields(op: Any) -> tuple[dataclasses.Field[Any], ...]:
    """The dataclass fields of an op or of its class, if it has any."""
    return dataclasses.fields(op) if dataclasses.is_dataclass(op) else ()


CORE_OPS: dict[str, type[CoreOp]] = {}
"""Every core op class, by name."""


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(dataclasses.field,))
class CoreOp(Op):
    """An op that semprog defines. A subclass is a frozen dataclass whose fields are attributes.

    A field's annotation is its check: `tuple[int, ...]` takes any sequence of integers, `Extent`
    takes a name too, and so on. A subclass writes `_infer`, and states `arity` if it is not 1.
    """

    name: ClassVar[str]
    arity: ClassVar[int | None] = 1
    result_count: ClassVar[int | None] = 1

    def __init_subclass__(cls, *, abstract: bool = False) -> None:
        if not cls.__module__.startswith("semprog."):
            raise ArgumentError.WrongType("an op's base class", "sp.ExtensionOp", "a core op")
        dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)
        cls.name = re.sub(r"(?<!^)(?=[A-Z])", "_", cls.__name__).lower()
        cls.__init__ = _checked_init(cls)  # type: ignore[method-assign]
        if not abstract:
            CORE_OPS[cls.name] = cls

    def _infer(self, c: Constraints, /, *args: Any, **kwargs: Any) -> Inferred:
        """Checks the operand types through `c`, and gives the result type or types."""
        raise ArgumentError.WrongType("an op", "a concrete op", self.name)

    if not TYPE_CHECKING:

        def __call__(self, /, *args: object, **kwargs: object) -> NoReturn:
            reason = "an op is data; apply it with b.add_op(op, *operands)"
            raise ArgumentError.Signature(f"ops.{type(self).__name__}", reason)

    def __eq__(self, other: object) -> bool:
        same = type(other) is type(self) and self._spelling == other._spelling
        return same and self._extents == other._extents  # type: ignore[attr-defined]

    def __hash__(self) -> int:
        return hash((self.name, self._spelling))

    def __repr__(self) -> str:
        attributes = ", ".join(f"{name}={value!r}" for name, value in self.attributes.items())
        return f"{type(self).__name__}({attributes})"

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), **{f.name: getattr(self, f.name) for f in fields(self)}), ()


Inferred = TensorType | Sequence[TensorType]


def _checked_init(cls: Any) -> Callable[..., None]:
    assign = cls.__init__

    def __init__(self: CoreOp, /, *args: Any, **kwargs: Any) -> None:
        try:
            assign(self, *args, **kwargs)
        except SemprogError:
            raise
        except TypeError as error:
            reason = f"its attributes are {list(_hints(cls))}, and operands go to b.add_op(op, ...)"
            if len(args) <= len(_hints(cls)):  # Python's count of arguments would include `self`.
                reason = f"{str(error).partition('() ')[2]}; {reason}"
            raise ArgumentError.Signature(f"ops.{cls.__name__}", reason) from None
        given = vars(self)
        for name, hint in _hints(cls).items():
            given[name] = _coerce(given[name], hint, f"attribute {name!r} of {cls.name}")

    __init__.__signature__ = inspect.signature(assign)  # type: ignore[attr-defined]
    return __init__


@cache
def _hints(cls: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(cls)
    return {field.name: hints[field.name] for field in fields(cls)}


def _coerce(value: Any, hint: Any, argument: str) -> Any:
    """`value` in the one form that an attribute of type `hint` takes."""
    origin, options = typing.get_origin(hint), typing.get_args(hint)
    if hint in _COERCIONS:
        return _COERCIONS[hint](value, argument)
    if origin in (types.UnionType, typing.Union):
        return None if value is None else _coerce(value, options[0], argument)
    if origin is Literal:
        if isinstance(value, str) and value in options:
            return str(value)
        raise ArgumentError.InvalidValue(argument, f"one of {options}", describe(value))
    if origin is not tuple:
        if isinstance(value, hint):
            return value
        raise ArgumentError.WrongType(argument, f"a {hint.__name__}", describe(value))
    if not isinstance(value, tuple | list | range) and not (is_array(value) and value.ndim == 1):
        raise ArgumentError.WrongType(argument, "a sequence", describe(value))
    if options[-1] is not ... and len(value) != len(options):
        raise ArgumentError.InvalidValue(argument, f"{len(options)} long", describe(value))
    return tuple(_coerce(item, options[0], f"each item of {argument}") for item in value)


_COERCIONS: dict[Any, Callable[[Any, str], Any]] = {
    int: as_int,
    Extent: lambda value, _: as_extent(value),
    DType: lambda value, _: as_dtype(value),
    Array: lambda value, _: hold(as_literal(value)),
}


class Constant(CoreOp):
    """A literal array. Unlike a binding, it is part of the program's structure."""

    value: Array
    arity = 0

    def _infer(self, c: Constraints) -> Inferred:
        return type_of(self.value)


class DynamicTruncate(CoreOp):
    """`x[:k]` along an axis, for an integer scalar `k`. The new extent depends on data."""

    axis: int
    number: int | None = None
    """Which cut the new extent is. The builder chooses it."""
    arity = 2

    def _infer(self, c: Constraints, x: TensorType, k: TensorType) -> Inferred:
        c.axes("C1", [self.axis], x.ndim)
        c.kind("C2", k.dtype, INTEGER)
        c.rank("C2", "the count", k.ndim, 0)
        c.attribute("C3", (self.number or 0) >= 0, "its number cannot be negative")
        extent = cut(self.number or 0, x.shape[self.axis])
        return TensorType(x.dtype, (*x.shape[: self.axis], extent, *x.shape[self.axis + 1 :]))


class Require(CoreOp):
    """Does nothing but hold a guard, for when no other op is there to hold it."""

    lhs: Extent
    relation: Literal["==", "<=", ">="]
    rhs: Extent
    arity = 0
    result_count = 0

    def _infer(self, c: Constraints) -> Inferred:
        c.relation("C1", self.lhs, self.relation, self.rhs, "the relation must hold")
        return ()
