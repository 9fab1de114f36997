"""Turns the parts of a description into records, and back."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from semprog.errors import ArgumentError, FileError, SemprogError
from semprog.errors.base import describe
from semprog.errors.location import Scoped
from semprog.formats.description import (
    BlockDescription,
    Description,
    Input,
    OpDescription,
    RuleDescription,
)
from semprog.formats.extensions import Extensions
from semprog.formats.grammar import Source
from semprog.formats.literals import FRAGMENTS, Reading
from semprog.formats.records import (
    AliasSpec,
    EffectSpec,
    InputSpec,
    NestSpec,
    Outline,
    RuleSpec,
    StepSpec,
)
from semprog.ir import Alias, Effect, Resource
from semprog.ir.arrays import Array
from semprog.ir.attributes import freeze_attribute, write_attribute
from semprog.ir.nests import MAX_DEPTH, Parameter, Tree
from semprog.ir.op import CORE_OPS, fields
from semprog.types import Dim, dim

_NEW_OPS = ("call", "hint", "optimization_barrier")

Fields = dict[str, Any]
"""A record's fields, as plain JSON data."""


def encode_outline(description: Description) -> Fields:
    nest = description.nest
    added = {
        "size_keywords": list(description.main.size_keywords) or None,
        "weights": description.weights,
    }
    return {name: value for name, value in added.items() if value is not None} | {
        "name": description.name,
        "bounds": _bounds(description.main),
        "nest": None if nest is None else list(_encode_nest(nest)),
        "parameters": [
            {"name": p.name, "nest": list(_encode_nest(p.nest)), "inputs": list(p.inputs)}
            for p in description.parameters
        ],
    }


def _bounds(block: BlockDescription) -> Fields:
    return {bounded.name or "": bounded.max for bounded in block.bounded}


def encode_header(block: BlockDescription, main: BlockDescription) -> Fields:
    """A block's inputs, and its bounds if they are a function's and not the program's."""
    inputs = [{"name": input.name, "type": str(input.type)} for input in block.inputs]
    own = {} if _bounds(block) == _bounds(main) else {"own_bounds": _bounds(block)}
    return {"inputs": inputs, **own}


def format_version(description: Description) -> int:
    """The first format that can hold a program."""
    blocks = [description.main]
    if description.main.size_keywords or description.weights is not None:
        return 2
    for block in blocks:
        steps = dict.fromkeys(block.steps)
        if any(isinstance(loc, Scoped) for loc in block.locations) or any(map(_is_new, steps)):
            return 2
        blocks += (body for step in steps for body in step.bodies)
    return 1


def _is_new(step: OpDescription) -> bool:
    added = (f.name for f in fields(CORE_OPS.get(step.op)) if f.metadata)
    abbreviated = re.search(r"cut\(\d+\)", str(step.types))
    return (
        step.op in _NEW_OPS
        or any(name in step.attributes for name in added)
        or bool(abbreviated or step.rule)
    )


def encode_step(
    step: OpDescription, array: Callable[[Array], str], body: Callable[[BlockDescription], int]
) -> Fields:
    """`array` spells an array, and `body` stores a body and gives its position."""
    encoded = {
        "op": step.op,
        "attributes": {name: write_attribute(v, array) for name, v in step.attributes.items()},
        "types": list(map(str, step.types or ())),
        "guards": list(map(str, step.guards)),
        "bodies": list(map(body, step.bodies)),
    }
    for name, declared in (("effects", step.effects), ("aliases", step.aliases)):
        if declared is not None:
            encoded[name] = [asdict(item) for item in declared]
    if rule := step.rule:
        functions = {kind: list(map(body, blocks)) for kind, blocks in rule.functions.items()}
        encoded["rule"] = {**vars(rule), "functions": functions}
    return encoded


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
        self._bounded: dict[str, Dim] = {}
        self._bodies: list[BlockDescription | None] = []
        self._fragments: dict[tuple[str, str], Any] = {}
        self._rules: dict[object, RuleDescription] = {}
        self.enter(None)

    def enter(self, bounds: Mapping[str, int] | None) -> dict[Dim, None]:
        """Begins a block with these bounds, or else the program's, and gives its dimensions."""
        sizes = self._outline.bounds if bounds is None else bounds
        if (
            bounded := {name: dim(name, max=size) for name, size in sizes.items()}
        ) != self._bounded:
            self._bounded, self._fragments = bounded, {}
        return dict.fromkeys(bounded.values())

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
        main = replace(main, size_keywords=outline.size_keywords or ())
        return Description(outline.name, main, nest, parameters, bindings, outline.weights)

    def inputs(self, records: Sequence[InputSpec]) -> list[Input]:
        return [Input(record.name, self._read("type", record.type)) for record in records]

    def step(self, record: StepSpec, result_count: int) -> OpDescription:
        return OpDescription(
            record.op,
            {name: self._read("literal", text) for name, text in record.attributes.items()},
            result_count,
            _each(partial(self._read, "type"), record.types),
            [self._read("guard", text) for text in record.guards],
            [self._take_body(body, shared=record.op == "call") for body in record.bodies],
            _each(_effect, record.effects),
            _each(_alias, record.aliases),
            self._rule(record.rule) if record.rule else None,
        )

    def _rule(self, record: RuleSpec) -> RuleDescription:
        functions = {
            kind: [self._take_body(body, shared=True) for body in bodies]
            for kind, bodies in record.functions.items()
        }
        key = (
            *record.kinds,
            "",
            *record.names,
            *record.moving,
            *((k, *v) for k, v in functions.items()),
        )
        return self._rules.setdefault(
            key, RuleDescription(record.kinds, record.names, record.moving, functions)
        )

    def _take_body(self, position: int, *, shared: bool) -> BlockDescription:
        if not 0 <= position < len(self._bodies) or (body := self._bodies[position]) is None:
            raise FileError.InvalidSpec(f"body {position} is missing, used early or used twice")
        self._bodies[position] = body if shared else None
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
