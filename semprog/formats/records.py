"""The pydantic records that a `ProgramSpec` and a file's manifest have in common.

Types, guards and attributes are strings in the syntax of the text form, which keeps every bit.
Bodies and nests are flat lists, so that JSON is shallow however deep they are.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StrictInt, ValidationError, model_serializer

from semprog.errors import FileError


@contextmanager
def _typed_errors() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        path = ".".join(map(str, (error.title, *first["loc"])))
        raise FileError.InvalidSpec(f"{path}: {first['msg']}") from None


class Record(BaseModel):
    """A model that refuses unknown fields, and raises `FileError.InvalidSpec`."""

    model_config = ConfigDict(
        extra="forbid",
        revalidate_instances="always",
        use_attribute_docstrings=True,
        defer_build=True,
    )

    if not TYPE_CHECKING:  # A type checker keeps pydantic's precise signatures.

        def __init__(self, /, **fields: Any) -> None:
            with _typed_errors():
                super().__init__(**fields)

        __init__.__pydantic_base_init__ = True  # Nested records do not go through it.

        @classmethod
        def model_validate(cls, *args: Any, **kwargs: Any) -> Self:
            """The record of a dict, or a checked copy of a record."""
            with _typed_errors():
                return super().model_validate(*args, **kwargs)

        @classmethod
        def model_validate_json(cls, *args: Any, **kwargs: Any) -> Self:
            """The record that some JSON holds."""
            with _typed_errors():
                return super().model_validate_json(*args, **kwargs)


_ADDED = frozenset({"own_bounds", "rule", "scope", "size_keywords", "weights"})


class Versioned(Record):
    """A record with fields that format 2 added. They are left out while they are null."""

    @model_serializer(mode="wrap")
    def _without_unused(self, serialize):  # type: ignore[no-untyped-def]
        fields = serialize(self)
        return {k: v for k, v in fields.items() if v is not None or k not in _ADDED}


class InputSpec(Record):
    """An input of a program or of a body."""

    name: str
    type: str
    """A type such as `f32[n, 3]`."""


class LocationSpec(Record):
    """A place in a source file."""

    file: str
    line: StrictInt
    column: StrictInt = 0


class ResourceSpec(Record):
    """Some state outside the program."""

    family: str
    key: StrictInt | str = 0


class EffectSpec(Record):
    """A read or a write of a resource."""

    access: Literal["read", "write"]
    resource: ResourceSpec


class AliasSpec(Record):
    """Where the memory of one result comes from."""

    kind: Literal["fresh", "view_of", "must_alias", "external"]
    output: StrictInt
    input: StrictInt | None = None
    resource: ResourceSpec | None = None


class RuleSpec(Record):
    """The rule of a `custom_derivative`."""

    kinds: list[Literal["jvp", "vjp", "vmap"]]
    names: list[str]
    """The dimension of the rule's functions that each of the op's `sizes` is for."""
    moving: list[bool]
    """Whether it can differentiate by each operand."""
    functions: dict[Literal["jvp", "vjp", "vmap"], list[StrictInt]]
    """Positions in the program's `bodies`, for each kind that is kept."""


class StepSpec(Versioned):
    """An op and what is declared about it. Inference checks whatever is not null."""

    op: str
    """A core op's name, or an extension's family."""
    attributes: dict[str, str] = Field(default_factory=dict)
    """Each attribute as text, such as `(1, 0)`."""
    types: list[str] | None = None
    """The types of the results."""
    guards: list[str] = Field(default_factory=list)
    """Relations such as `n >= 1`."""
    bodies: list[StrictInt] = Field(default_factory=list)
    """Positions in the program's `bodies`. Each is listed earlier. Only functions are shared."""
    effects: list[EffectSpec] | None = None
    aliases: list[AliasSpec] | None = None
    rule: RuleSpec | None = None


class NestSpec(Record):
    """A container or a leaf. In a list of these, its children follow it."""

    kind: Literal["leaf", "none", "tuple", "list", "dict"]
    length: StrictInt = 0
    """The number of children of a tuple or a list."""
    keys: list[str] = Field(default_factory=list)
    """The keys of a dict, each written as an attribute is."""


class ParameterSpec(Record):
    """An argument of a call, which stands for the inputs at its leaves."""

    name: str
    nest: list[NestSpec]
    inputs: list[str]


class Outline(Versioned):
    """What a program has besides its operations and bindings."""

    name: str = "main"
    bounds: dict[str, StrictInt] = Field(default_factory=dict)
    """The bound of each dimension that has one."""
    size_keywords: list[str] | None = None
    """The dimensions that no input gives, whose sizes a call names."""
    weights: list[StrictInt] | None = None
    """The bound inputs that are weights. With null, they are those of floats."""
    nest: list[NestSpec] | None = None
    """How the outputs are nested. With null, one output is itself and any others are a tuple."""
    parameters: list[ParameterSpec] = Field(default_factory=list)
