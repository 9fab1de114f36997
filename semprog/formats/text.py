"""Reads the text that `str(program)` writes. `spec/text.md` defines it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from lark import Token

from semprog.errors import FileError, Location, SemprogError
from semprog.errors.argument import checked_call, require_type
from semprog.errors.location import Loc, with_scope
from semprog.formats.assembly import assemble
from semprog.formats.description import BlockDescription, Description, Input, OpDescription
from semprog.formats.extensions import Extension, Extensions
from semprog.formats.grammar import Fault, Reader, Source
from semprog.formats.literals import READING, Literals, Reading, unquote
from semprog.ir import Program
from semprog.ir.printer import write_name
from semprog.types import Dim, TensorType, dim

MAX_LENGTH = 2**30
"""The most characters in a program's text."""


@checked_call
def parse(text: str, *, extensions: Iterable[Extension] = (), filename: str = "<text>") -> Program:
    """The program that some text describes, checked as a builder would check it.

    Inputs that are marked `bound` are left unbound. `extensions` supplies the extension ops and
    enums that the text names. Errors and operations are located by line in `filename`.
    """
    known = Extensions(extensions)
    if len(require_type(text, str, "text")) > MAX_LENGTH:
        raise FileError.LimitExceeded("the length of the text", MAX_LENGTH)
    lines = re.sub(r"\r\n?", "\n", text.removeprefix("\N{BYTE ORDER MARK}"))
    source = Source(lines, require_type(filename, str, "filename"))
    try:
        return assemble(Reading(source).read(_PROGRAMS, "text"), known)
    except SemprogError as error:
        place = getattr(error, "location", None)
        in_text = place and place.file == filename and 0 < place.line <= lines.count("\n") + 1
        if place and in_text and not isinstance(error, FileError.Syntax):
            error.add_note(source.excerpt(place))
        raise


class _Operation(NamedTuple):
    results: Sequence[Token]
    operands: Sequence[Token]
    step: OpDescription
    origin: Location
    location: Loc


class _Programs(Literals):
    """One method for each rule of the grammar from an operation up."""

    def program(self, items: list[Any]) -> Description:
        name, inputs, bounded, block = items
        if not name:
            raise Fault("a program's name cannot be empty")
        return Description(name, _definition(inputs, bounded, block))

    def text(self, items: list[Any]) -> Description:
        return items[-1]  # type: ignore[no-any-return]

    def function(self, items: list[Any]) -> None:
        name, inputs, bounded, block = items
        reading = READING.get()
        if name in reading.functions:
            raise Fault(f"the function {name!r} is defined twice")
        reading.functions[name] = _definition(inputs, bounded, block)
        reading.bounded.clear()

    def shared(self, items: list[str]) -> BlockDescription:
        if (function := READING.get().functions.get(items[0])) is None:
            raise Fault(f"no function {items[0]!r} is defined before this")
        return function  # type: ignore[no-any-return]

    def scope(self, items: list[str]) -> str:
        return items[0]

    def body(self, items: list[Any]) -> BlockDescription:
        return _number(items[0], *items[1])

    def block(self, items: list[Any]) -> tuple[list[_Operation], list[Token]]:
        return items[:-1], items[-1]

    def bound(self, items: list[Any]) -> tuple[Dim, Location, bool]:
        keyword, name, size = items
        scope = READING.get()
        if name in scope.bounded:
            raise Fault(f"dimension {name!r} has a bound already", keyword)
        scope.bounded[name] = dim(name, max=size)
        return scope.bounded[name], scope.source.locate(keyword), keyword == "size"

    def operation(self, items: list[Any]) -> _Operation:
        results, name, operands, attributes, types, guards, location, scope, *bodies = items
        op = unquote(name, name) if name.type == "STRING" else str(name)
        step = OpDescription(op, attributes or {}, len(results or ()), types, guards or (), bodies)
        origin = READING.get().source.locate(name)
        return _Operation(
            results or (), operands, step, origin, with_scope(location or origin, scope or "")
        )

    def attributes(self, items: list[tuple[str, Any]]) -> dict[str, Any]:
        attributes: dict[str, Any] = {}
        for name, value in items:
            if name in attributes:
                raise Fault(f"the attribute {name!r} is given twice")
            attributes[name] = value
        return attributes

    def loc(self, items: list[Any]) -> Location:
        return Location(*items)

    inputs = input = bounds = results = values = attribute = types = guards = staticmethod(tuple)


def _name(value: Token) -> str:
    return unquote(value[1:], value) if value[1] == '"' else value[1:]


def _key(value: Token) -> str:
    """What `%x` and `%"x"` have in common, and `%0` and `%"0"` do not."""
    return write_name(_name(value)) if value[1] == '"' else value[1:]


def _number(
    inputs: Sequence[tuple[Token, TensorType]],
    operations: Sequence[_Operation],
    outputs: Sequence[Token],
) -> BlockDescription:
    """A block with numbers in place of its values' names."""
    numbers: dict[str, int] = {}

    def define(value: Token) -> None:
        if (key := _key(value)) in numbers:
            raise Fault(f"{value} is defined twice", value)
        numbers[key] = len(numbers)

    def use(value: Token) -> int:
        if (number := numbers.get(_key(value))) is None:
            raise Fault(f"{value} is not an input or an earlier result of this block", value)
        return number

    for value, _ in inputs:
        define(value)
    operands = []
    for operation in operations:
        operands.append(tuple(map(use, operation.operands)))
        for value in operation.results:
            define(value)
    locate = READING.get().source.locate
    return BlockDescription(
        [Input(_name(value), type, locate(value)) for value, type in inputs],
        [operation.step for operation in operations],
        operands,
        [operation.location for operation in operations],
        list(map(use, outputs)),
        [operation.origin for operation in operations],
        {
            numbers[_key(y)]: _name(y)
            for each in operations
            for y in each.results
            if not _key(y).isdigit()
        },
    )


def _definition(inputs: Any, declared: Any, block: Any) -> BlockDescription:
    """The block of a program or a function, with the dimensions that it declares."""
    bounded = {dim: origin for dim, origin, _ in declared if dim.max is not None}
    keywords = [dim.name for dim, _, is_keyword in declared if is_keyword]
    return replace(_number(inputs, *block), bounded=bounded, size_keywords=keywords)


_PROGRAMS = Reader(_Programs(), "text")
