"""Finds the code behind a family or an enum's name, without importing anything that is named.

A name is only ever a key: into what the caller passed, and then into the installed entry points.
"""

from __future__ import annotations

import dataclasses
import operator
import typing
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from enum import Enum, Flag
from functools import reduce
from importlib.metadata import entry_points
from typing import Any, TypeAlias

from semprog.errors import ArgumentError, FileError
from semprog.errors.base import describe
from semprog.formats.description import EnumMember
from semprog.frontends.primitive import Primitive, PrimitiveOp
from semprog.ir import ExtensionOp
from semprog.ir.attributes import digest_array, freeze_attribute, leaves, write_attribute
from semprog.ir.op import fields, state_of
from semprog.types.dtypes import is_family

ENTRY_POINT_GROUP = "semprog.extensions"

Provider: TypeAlias = type[ExtensionOp] | ExtensionOp | Primitive
Extension: TypeAlias = Provider | type[Enum]


class Extensions:
    """What a caller passed as `extensions=`."""

    def __init__(self, given: Iterable[Extension]) -> None:
        if not isinstance(given, Iterable) or isinstance(given, str | type):
            raise ArgumentError.WrongType("extensions", "a list", describe(given))
        self._providers: dict[str, dict[int, Provider]] = {}
        self._enums: dict[str, type[Enum]] = {}
        for item in given:
            if not (isinstance(item, type) and issubclass(item, Enum)):
                provider = _as_provider(item)
                self._providers.setdefault(provider.family, {})[id(provider)] = provider
            elif self._enums.setdefault(item.__name__, item) is not item:
                raise _ambiguous(item.__name__)

    def resolve(self, attributes: Mapping[str, Any], owner: object = None) -> dict[str, Any]:
        """Attributes with real enum members, of classes that were passed or that `owner` names."""

        def resolved(value: Any) -> Any:
            if isinstance(value, EnumMember):
                return _member({**self._enums, **_own_enums(owner)}, value)
            return tuple(map(resolved, value)) if isinstance(value, tuple) else value

        return {name: freeze_attribute(resolved(v), name) for name, v in attributes.items()}

    def make(self, family: str, written: Mapping[str, Any]) -> ExtensionOp:
        """The op of this family with these attributes."""
        provider = self._provider(family, written)
        attributes = self.resolve(written, provider)
        try:
            op = _construct(provider, attributes)
        except Exception as error:
            stateful = isinstance(provider, type) and not all(f.compare for f in fields(provider))
            fix = "to supply its own state, pass an instance" * stateful
            raise FileError.ExtensionFailed(family, error, fix=fix) from error
        if op.name != family:
            raise FileError.DeclarationMismatch(family, "the family", family, op.name)
        made = _spelled(self.resolve(op.attributes))
        for name, text in _spelled(attributes).items():
            if made.get(name) != text:
                actual = made.get(name, "no such attribute")
                raise FileError.DeclarationMismatch(family, f"{name} =", text, actual)
        return op

    def _provider(self, family: str, written: Mapping[str, Any]) -> Provider:
        """An instance with just these attributes; else a class or primitive; else any instance."""
        if family not in self._providers:
            self._providers[family] = {id(found): found for found in _installed(family)}
        known = list(self._providers[family].values())
        exact = [p for p in known if isinstance(p, ExtensionOp) and self._matches(p, written)]
        general = [p for p in known if not isinstance(p, ExtensionOp)]
        if not (candidates := exact or general or known):
            raise FileError.MissingExtension(family)
        if len(set(map(_behaviour, candidates))) > 1:
            raise _ambiguous(family)
        return candidates[0]

    def _matches(self, op: ExtensionOp, written: Mapping[str, Any]) -> bool:
        return _spelled(self.resolve(op.attributes)) == _spelled(self.resolve(written, op))


def _as_provider(item: Any) -> Provider:
    if isinstance(item, PrimitiveOp):
        return item.primitive
    is_class = isinstance(item, type) and issubclass(item, ExtensionOp)
    if not is_class and not isinstance(item, ExtensionOp | Primitive):
        expected = "an extension op, its class, a primitive or an enum class"
        raise ArgumentError.WrongType("each of extensions", expected, describe(item))
    if not is_family(family := getattr(item, "family", None)):
        argument = f"the family of {describe(item)}"
        raise ArgumentError.InvalidValue(argument, "a name like 'demo.log.v1'", describe(family))
    return typing.cast(Provider, item)


def _installed(family: str) -> list[Provider]:
    try:
        points = entry_points(group=ENTRY_POINT_GROUP, name=family)
        return [_as_provider(point.load()) for point in points]
    except Exception as error:
        raise FileError.ExtensionFailed(family, error, fix="mend its entry point") from error


def _behaviour(provider: Provider) -> tuple[int, ...]:
    """Equal for two providers that would make the same op."""
    if isinstance(provider, ExtensionOp):
        return id(type(provider)), *map(id, state_of(provider))
    return (id(provider),)


def _ambiguous(name: str) -> ArgumentError:
    return ArgumentError.InvalidValue("extensions", f"clear about {name!r}", "ambiguous")


def _construct(provider: Provider, attributes: dict[str, Any]) -> ExtensionOp:
    if isinstance(provider, Primitive):
        return provider.op(**attributes)
    computed = {field.name for field in fields(provider) if not field.init}
    arguments = {name: value for name, value in attributes.items() if name not in computed}
    if isinstance(provider, type):
        return provider(**arguments)
    if _spelled(provider.attributes) == _spelled(attributes):
        return provider
    instance: Any = provider
    return typing.cast(ExtensionOp, dataclasses.replace(instance, **arguments))


def _spelled(attributes: Mapping[str, Any]) -> dict[str, str]:
    return {name: write_attribute(value, digest_array) for name, value in attributes.items()}


def _own_enums(owner: object) -> dict[str, type[Enum]]:
    """The enum classes that an op's annotations or attributes hold."""
    hints = [field.type for field in fields(owner)]
    cls = owner if isinstance(owner, type) else type(owner)
    with suppress(NameError):  # An annotation in quotes may name something local to a function.
        hints += typing.get_type_hints(cls).values() if hints else ()
    if isinstance(owner, ExtensionOp):
        hints += map(type, leaves(tuple(owner.attributes.values())))
    return {enum.__name__: enum for enum in _enums_in(hints)}


def _enums_in(hints: Iterable[object]) -> Iterator[type[Enum]]:
    for hint in hints:
        cls = type(hint) if isinstance(hint, Enum) else hint
        if isinstance(cls, type) and issubclass(cls, Enum):
            yield cls
        yield from _enums_in(typing.get_args(hint))


def _member(enums: Mapping[str, type[Enum]], written: EnumMember) -> Enum:
    if (cls := enums.get(written.enum)) is None:
        raise FileError.MissingExtension(written.enum, wanted="that enum class")
    members = cls.__members__
    if written.name in members:
        return members[written.name]
    if issubclass(cls, Flag):
        bits = (members[p].value if p in members else int(p, 0) for p in written.name.split("|"))
        with suppress(ValueError):
            return cls(reduce(operator.or_, bits))
    what = f"enum {written.enum}"
    raise FileError.DeclarationMismatch(what, "the member", repr(written.name), str(list(members)))
