"""Turns the parts of a description into records, and back."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from semprog.errors import ArgumentError, FileError, SemprogError
from semprog.errors.base import describe
from semprog.formats.description import BlockDescription, Description, Input, OpDescription
from semprog.formats.extensions import Extensions
from semprog.formats.grammar import Source
from semprog.formats.literals import FRAGMENTS, Reading
from semprog.formats.records import AliasSpec, EffectSpec, InputSpec, NestSpec, Outline, StepSpec
from semprog.ir import Alias, Effect, Resource
from semprog.ir.arrays import Array
from semprog.ir.attributes import freeze_attribute, write_attribute
from semprog.ir.nests import MAX_DEPTH, Parameter, Tree
from semprog.types import dim

Fields = dict[str, Any]
"""A record's fields, as plain JSON data."""


def encode_outline(description: Description) -> Fields:
    nest = description.nest
    return {
        "name": description.name,
        "bounds": {bounded.name: bounded.max for bounded in description.bounded},
        "nest": None if nest is None else list(_encode_nest(nest)),
        "parameters": [
            {"name": p.name, "nest": list(_encode_nest(p.nest)), "inputs": list(p.inputs)}
            for p in description.parameters
        ],
    }


def encode_inputs(block: BlockDescription) -> list[Fields]:
    return [{"name": input.name, "type": str(input.type)} for input in block.inputs]


def encode_step(
    step: OpDescription, array: Callable[[Array], str], body: Callable[[BlockDescription], int]
) -> Fields:
    """`array` spells an array, and `body` stores a body and gives its position."""
    fields = {
        "op": step.op,
        "attributes": {name: write_attribute(v, array) for name, v in step.attributes.items()},
        "types": list(map(str, step.types or ())),
        "guards": list(map(str, step.guards)),
        "bodies": list(map(body, step.bodies)),
    }
    for name, declared in (("effects", step.effects), ("aliases", step.aliases)):
        if declared is not None:
            fields[name] = [asdict(item) for item in declared]
    return fields


def _encode_nest(nest: Any) -> Iterator[Fields]:
    if nest.kind == "dict":
        yield {"kind": nest.kind, "keys": list(map(_encode_key, nest.keys))}
    else:
        yield {"kind": nest.kind, "length": len(nest.children)}
    for child in nest.children:
        yield from _encode_nest(child)


def _encode_key(key: object) -> str:
    try:
        return write_attribute(freeze_attribute(key, "key"))
    except ArgumentError:
        reason = "a key must be something that an attribute can be, such as a string"
        raise FileError.NotSavable(f"the dict key {describe(key)}", reason) from None


class Decoder:
    """Reads the records of one program. Its bodies go through `add_body` first, in order."""

    def __init__(
        self, outline: Outline, extensions: Extensions, tensors: Sequence[Array] = ()
    ) -> None:
        self._outline, self._extensions, self._tensors = outline, extensions, tensors
        self._bounded = {name: dim(name, max=size) for name, size in outline.bounds.items()}
        self._bodies: list[BlockDescription | None] = []
        self._fragments: dict[tuple[str, str], Any] = {}

    def add_body(self, block: BlockDescription) -> None:
        self._bodies.append(block)

    def description(
        self, main: BlockDescription, bindings: Sequence[tuple[int, Any]]
    ) -> Description:
        outline = self._outline
        nest = None if outline.nest is None else self._nest(outline.nest)
        parameters = [
            Parameter(p.name, self._nest(p.nest), tuple(p.inputs)) for p in outline.parameters
        ]
        bounded = dict.fromkeys(self._bounded.values())
        return Description(outline.name, bounded, main, nest, parameters, bindings)

    def inputs(self, records: Sequence[InputSpec]) -> list[Input]:
        return [Input(record.name, self._read("type", record.type)) for record in records]

    def step(self, record: StepSpec, result_count: int) -> OpDescription:
        return OpDescription(
            record.op,
            {name: self._read("literal", text) for name, text in record.attributes.items()},
            result_count,
            _each(partial(self._read, "type"), record.types),
            [self._read("guard", text) for text in record.guards],
            list(map(self._take_body, record.bodies)),
            _each(_effect, record.effects),
            _each(_alias, record.aliases),
        )

    def _take_body(self, position: int) -> BlockDescription:
        if not 0 <= position < len(self._bodies) or (body := self._bodies[position]) is None:
            raise FileError.InvalidSpec(f"body {position} is missing, used early or used twice")
        self._bodies[position] = None
        return body

    def _read(self, rule: str, text: str) -> Any:
        if (rule, text) not in self._fragments:
            self._fragments[rule, text] = read_fragment(rule, text, self._bounded, self._tensors)
        return self._fragments[rule, text]

    def _nest(self, records: Sequence[NestSpec]) -> Tree:
        pending = iter(records)
        nest = self._subtree(pending, 0)
        if next(pending, None) is not None:
            raise FileError.InvalidSpec("a nest has more than one root")
        return nest

    def _subtree(self, pending: Iterator[NestSpec], depth: int) -> Tree:
        if depth > MAX_DEPTH:
            raise FileError.LimitExceeded("the depth of a nest", MAX_DEPTH)
        if (record := next(pending, None)) is None:
            raise FileError.InvalidSpec("a nest lacks some of its children")
        if record.kind in ("leaf", "none"):
            return Tree(record.kind)
        keys = self._keys(record.keys) if record.kind == "dict" else range(record.length)
        children = [self._subtree(pending, depth + 1) for _ in keys]
        return Tree(record.kind, tuple(keys), tuple(children))

    def _keys(self, texts: Sequence[str]) -> list[object]:
        keys = self._extensions.resolve({text: self._read("literal", text) for text in texts})
        try:
            if len(set(keys.values())) == len(texts):
                return list(keys.values())
        except TypeError:
            pass
        raise FileError.InvalidSpec(f"the keys {describe(texts)} are not distinct and hashable")


def read_fragment(rule: str, text: str, *names: Any) -> Any:
    """A type, guard or literal. `names` are the bounded dimensions and the stored tensors."""
    try:
        return Reading(Source(text, "<spec>"), *names).read(FRAGMENTS, rule)
    except SemprogError as error:
        raise FileError.InvalidSpec(f"in the {rule} {text[:80]!r}, {error.message}") from error


def _each(decode: Callable[[Any], Any], records: Sequence[Any] | None) -> list[Any] | None:
    return None if records is None else list(map(decode, records))


def _effect(record: EffectSpec) -> Effect:
    return Effect(record.access, Resource(**dict(record.resource)))


def _alias(record: AliasSpec) -> Alias:
    resource = None if record.resource is None else Resource(**dict(record.resource))
    return Alias(record.kind, record.output, record.input, resource)
