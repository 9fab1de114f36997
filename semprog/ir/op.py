"""What every op is: a name, immutable attributes, an arity and a rule for its result types.

An op says nothing about how it runs; the backends keep that in tables of their own.
"""

from __future__ import annotations

import copy
import dataclasses
import inspect
import re
import typing
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self, TypeVar, cast, dataclass_transform

from semprog._threads import cached_property
from semprog.errors import ArgumentError
from semprog.ir.arrays import Array
from semprog.ir.attributes import digest_array, leaves, map_dims, write_attribute
from semprog.ir.coercion import Coercion, coercion
from semprog.ir.constraints import Constraints
from semprog.ir.traits import Axes, Monoid, Trait
from semprog.types import Dim, TensorType
from semprog.types.dims import all_ints
from semprog.types.dtypes import ANY, Kind

if TYPE_CHECKING:
    from semprog.ir.program import Program


DERIVED = frozenset({"_cached_text", "_cached_key", "_extents"})
"""What an op works out from its attributes, and keeps beside them."""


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

    @cached_property
    def _cached_text(self) -> str:
        """The attributes and bodies as the fingerprint has them. Only equal ops share this."""
        stored = stored_attributes(self).items()
        attributes = [f"{name}={write_attribute(x, digest_array)}" for name, x in stored]
        return ",".join(attributes + [body._block.digest for body in self.bodies])

    @cached_property
    def _extents(self) -> tuple[Dim, ...]:
        return tuple(x for x in leaves(tuple(self.attributes.values())) if isinstance(x, Dim))

    @cached_property
    def _cached_key(self) -> object:
        return type(self), self.name, self._cached_text, self._extents  # The text shows no bounds.

    def _with_attributes(self, attributes: dict[str, Any]) -> Self:
        other = copy.copy(self) if not isinstance(self, CoreOp) else object.__new__(type(self))
        vars(other).update(vars(self))
        for cached in DERIVED:
            vars(other).pop(cached, None)
        for name, value in attributes.items():
            object.__setattr__(other, name, value)
        return other


_Op = TypeVar("_Op", bound=Op)


def key_of(op: Op) -> object:
    """What is equal for ops of one class whose attributes and bodies have the same bits."""
    return op._cached_key


def text_of(op: Op) -> str:
    return op._cached_text


def extents_of(op: Op) -> tuple[Dim, ...]:
    """The symbolic extents among an op's attributes."""
    return op._extents


def sized_attributes(op: CoreOp) -> dict[str, Any]:
    """The attributes that may hold extents."""
    return {name: getattr(op, name) for name in _sized(cast(Any, type(op)))}


def state_of(op: Op) -> list[object]:
    """What belongs to this instance of an op, and not to the program's structure."""
    own = (field.name for field in fields(op) if not field.compare)
    return [getattr(op, name) for name in own if name != "bodies"]


def with_attributes(op: _Op, attributes: dict[str, Any]) -> _Op:
    """A copy with other attributes, which are not checked."""
    return op._with_attributes(attributes)


def map_extents(op: _Op, function: Callable[[Dim], Any]) -> _Op:
    """The op with `function` applied to each symbolic extent among its attributes."""
    if not op._extents:
        return op
    return op._with_attributes({k: map_dims(v, function) for k, v in op.attributes.items()})


def added(*, default: Any) -> Any:
    """Declares an attribute that a released op gains. At its default, it is not stored."""
    return dataclasses.field(default=default, metadata={"added": True})


def stored_attributes(op: Op) -> dict[str, Any]:
    """The attributes that files and fingerprints hold."""
    attributes = op.attributes
    for field in fields(op) if isinstance(op, CoreOp) else ():
        if field.metadata and attributes[field.name] == field.default:
            del attributes[field.name]
    return attributes


def fields(op: Any) -> tuple[dataclasses.Field[Any], ...]:
    """The dataclass fields of an op or of its class, if it has any."""
    return dataclasses.fields(op) if dataclasses.is_dataclass(op) else ()


CORE_OPS: dict[str, type[CoreOp]] = {}
"""Every core op class, by name."""


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(dataclasses.field,))
class CoreOp(Op):
    """An op that semprog defines. A subclass is a frozen dataclass whose fields are attributes.

    A field's annotation is its check: `tuple[int, ...]` takes any sequence of integers, `Extent`
    takes a name too, and so on. A subclass writes `_infer`, and states `arity` if it is not 1. It
    states the facts that hold for it, each of which `facts` explains.
    """

    name: ClassVar[str]
    arity: ClassVar[int | None] = 1
    result_count: ClassVar[int | None] = 1
    _kinds: ClassVar[tuple[Kind, ...]] = ANY
    _traits: ClassVar[frozenset[Trait]] = frozenset()
    _monoid: ClassVar[Monoid | None] = None
    _is_involution: ClassVar[bool] = False
    _is_foldable: ClassVar[bool] = True
    _has_state: ClassVar[bool] = False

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

    @cached_property
    def _cached_key(self) -> object:
        cls: Any = type(self)
        if _coercions(cls)[1]:
            return cls, *self.attributes.values()
        return type(self), self._cached_text, self._extents

    @cached_property
    def _extents(self) -> tuple[Dim, ...]:
        given, cls = self.__dict__, cast(Any, type(self))
        sized = (given[name] for name in _sized(cls))
        mixed = [x for x in sized if not (type(x) is tuple and all_ints(x))]
        return tuple([x for x in leaves(tuple(mixed)) if isinstance(x, Dim)]) if mixed else ()

    def _instance_traits(self) -> frozenset[Trait]:
        return self._traits

    def _axes(self, *args: Any, **kwargs: Any) -> Axes | None:
        return None

    def _unspecified_results(self) -> Sequence[int]:
        return ()

    if not TYPE_CHECKING:

        def __call__(self, /, *args: object, **kwargs: object) -> NoReturn:
            reason = "an op is data; apply it with b.add_op(op, *operands)"
            raise ArgumentError.Signature(f"ops.{type(self).__name__}", reason)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._cached_key == other._cached_key

    def __hash__(self) -> int:
        return hash(self._cached_key)

    def __repr__(self) -> str:
        attributes = ", ".join(f"{name}={value!r}" for name, value in self.attributes.items())
        return f"{type(self).__name__}({attributes})"

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), **{f.name: getattr(self, f.name) for f in fields(self)}), ()


Inferred = TensorType | Sequence[TensorType]


def _checked_init(cls: Any) -> Callable[..., None]:
    assign, bare_key = cls.__init__, (cls,)

    def __init__(self: CoreOp, /, *args: Any, **kwargs: Any) -> None:
        coercions, is_plain = _coercions(cls)
        given = self.__dict__
        if not (args or kwargs or coercions):
            given["_cached_key"] = bare_key
            return
        try:
            assign(self, *args, **kwargs)
        except TypeError as error:
            names = [name for name, _ in coercions]
            reason = f"its attributes are {names}, and operands go to b.add_op(op, ...)"
            if len(args) <= len(names):  # Python's count of arguments would include `self`.
                reason = f"{str(error).partition('() ')[2]}; {reason}"
            raise ArgumentError.Signature(f"ops.{cls.__name__}", reason) from None
        for name, coerce in coercions:
            given[name] = coerce(given[name])
        if is_plain:
            given["_cached_key"] = (cls, *given.values())

    __init__.__signature__ = inspect.signature(assign)  # type: ignore[attr-defined]
    return __init__


@cache
def _coercions(cls: Any) -> tuple[list[tuple[str, Coercion]], bool]:
    """The check of each attribute, and whether `==` on all of them compares their bits."""
    hints = typing.get_type_hints(cls)
    own = [(field, hints[field.name]) for field in fields(cls)]
    checks = [(f.name, coercion(hint, f"attribute {f.name!r} of {cls.name}")) for f, hint in own]
    return checks, all(field.compare and hint != Array for field, hint in own)


@cache
def _sized(cls: Any) -> list[str]:
    """The attributes that may hold extents."""
    hints = typing.get_type_hints(cls)
    return [
        field.name for field in fields(cls) if re.search("Dim|Attribute", str(hints[field.name]))
    ]
