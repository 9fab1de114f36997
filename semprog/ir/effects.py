"""What an op declares about the world: the effects that it has, and the memory that it shares."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from semprog.errors import ArgumentError, EffectResourceError
from semprog.errors.argument import as_int, checked_call, checked_constructor
from semprog.errors.base import describe
from semprog.types.dtypes import is_family


@checked_constructor
@dataclass(frozen=True)
class Resource:
    """Some state outside the program. Two resources are the same if family and key are."""

    family: str
    key: int | str = 0

    def __post_init__(self) -> None:
        if not is_family(self.family):
            raise EffectResourceError.InvalidFamily(family=self.family)
        if isinstance(self.key, str):  # A subclass's `repr` would reach the fingerprint.
            object.__setattr__(self, "key", str.__str__(self.key))
        else:
            object.__setattr__(self, "key", as_int(self.key, "a key that is not a string"))

    def __str__(self) -> str:
        return self.family if self.key == 0 else f"{self.family}[{self.key!r}]"


def _require_resource(resource: object) -> None:
    if not isinstance(resource, Resource):
        raise ArgumentError.WrongType("a resource", "an sp.Resource", describe(resource))


@checked_constructor
@dataclass(frozen=True)
class Effect:
    """A read or a write of a resource."""

    access: Literal["read", "write"]
    resource: Resource

    def __post_init__(self) -> None:
        if self.access not in ("read", "write"):
            raise ArgumentError.InvalidValue("access", "'read' or 'write'", describe(self.access))
        _require_resource(self.resource)

    @classmethod
    @checked_call
    def read(cls, resource: Resource) -> Effect:
        """The op's results depend on the resource."""
        return cls("read", resource)

    @classmethod
    @checked_call
    def write(cls, resource: Resource) -> Effect:
        """The op changes the resource."""
        return cls("write", resource)

    def __str__(self) -> str:
        return f"{self.access} {self.resource}"


@checked_constructor
@dataclass(frozen=True)
class Alias:
    """Where the memory of one result comes from."""

    kind: Literal["fresh", "view_of", "must_alias", "external"]
    output: int
    input: int | None = None
    resource: Resource | None = None

    def __post_init__(self) -> None:
        needs_input = self.kind in ("view_of", "must_alias")
        known = needs_input or self.kind in ("fresh", "external")
        if not known or needs_input != (self.input is not None):
            reason = "make one with Alias.fresh, .view_of, .must_alias or .external"
            raise ArgumentError.Signature("Alias", reason)
        if self.kind == "external":
            _require_resource(self.resource)

    @classmethod
    @checked_call
    def fresh(cls, output: int) -> Alias:
        """The result shares no memory with anything else."""
        return cls("fresh", as_int(output, "output"))

    @classmethod
    @checked_call
    def view_of(cls, output: int, input: int) -> Alias:
        """The result may share an operand's memory, which the op does not write."""
        return cls("view_of", as_int(output, "output"), as_int(input, "input"))

    @classmethod
    @checked_call
    def must_alias(cls, output: int, input: int) -> Alias:
        """The op may overwrite an operand and return it."""
        return cls("must_alias", as_int(output, "output"), as_int(input, "input"))

    @classmethod
    @checked_call
    def external(cls, output: int, resource: Resource) -> Alias:
        """The result is memory of a resource. Backends copy it before anything can change it."""
        return cls("external", as_int(output, "output"), resource=resource)
