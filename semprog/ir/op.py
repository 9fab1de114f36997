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
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self, dataclass_transform

from semprog._threads import cached_property
from semprog.errors import ArgumentError, SemprogError
from semprog.ir.attributes import digest_array, leaves, map_dims, write_attribute
from semprog.ir.coercion import coerce
from semprog.ir.constraints import Constraints
from semprog.types import Dim, TensorType

if TYPE_CHECKING:
    from semprog.ir.program import Program


DERIVED = frozenset({"_spelling", "_extents"})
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

    def _unspecified_results(self) -> Sequence[int]:
        """The results for which the specification allows a choice, such as a vector's sign."""
        return ()

    def _replace(self, attributes: dict[str, Any]) -> Self:
        """A copy with other attributes, which are not checked."""
        other = copy.copy(self) if not isinstance(self, CoreOp) else object.__new__(type(self))
        vars(other).update(vars(self))
        for cached in DERIVED:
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
            given[name] = coerce(given[name], hint, f"attribute {name!r} of {cls.name}")

    __init__.__signature__ = inspect.signature(assign)  # type: ignore[attr-defined]
    return __init__


@cache
def _hints(cls: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(cls)
    return {field.name: hints[field.name] for field in fields(cls)}
