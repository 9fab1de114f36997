"""Writes a program as text. `spec/text.md` has the grammar."""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Iterator
from itertools import count
from typing import TYPE_CHECKING

from semprog.errors import ArgumentError
from semprog.errors.base import describe
from semprog.errors.location import resolve, scope_of
from semprog.ir.attributes import write_attribute
from semprog.ir.nodes import Node
from semprog.ir.op import CoreOp, Op, fields
from semprog.types.tensor import write_types

if TYPE_CHECKING:
    from semprog.ir.block import Block
    from semprog.ir.program import Program

_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.]*")


def write_name(name: str) -> str:
    """A name, quoted unless it is a plain word."""
    return name if _PLAIN_NAME.fullmatch(name) else json.dumps(name)


def write_attributes(op: Op) -> list[str]:
    """An op's attributes as `name = value`, without those that a core op has by default."""
    written = {name: write_attribute(value) for name, value in op.attributes.items()}
    for field in fields(op) if isinstance(op, CoreOp) else ():
        optional = field.name in written and field.default is not dataclasses.MISSING
        if optional and written[field.name] == write_attribute(field.default):
            del written[field.name]
    return [f"{write_name(name)} = {text}" for name, text in written.items()]


class Printer:
    """One set of printing options."""

    def __init__(
        self, indent: int, types: bool, attributes: bool, locations: bool, names: bool
    ) -> None:
        if type(indent) is not int or indent < 0:
            raise ArgumentError.InvalidValue("indent", "a count of spaces", describe(indent))
        self._indent = " " * indent
        self._types, self._attributes, self._locations = types, attributes, locations
        self._shows_names = names
        self._written: dict[Node, tuple[str, str]] = {}
        self._names_of_functions: dict[Block, str] = {}
        self._functions: dict[str, str] = {}

    def write(self, program: Program) -> str:
        """The program, after each function that it calls, at any depth."""
        header = self._definition("program", program.name, program)
        return "\n\n".join([*self._functions.values(), header])

    def _definition(self, keyword: str, name: str, program: Program) -> str:
        block, names = program._block.written, self._names(program)
        for input, index in block.inputs.items():
            names[index] = f"%{write_name(input)}"
        inputs = [
            f"{names[index]}: {block.types[index]}{' bound' * (input in program.bindings)}"
            for input, index in block.inputs.items()
        ]
        if sum(map(len, inputs)) > 80:
            inputs = [f"\n{self._indent * 2}{text}" for text in inputs]
        header = f"{keyword} @{write_name(name)}({', '.join(inputs)}) {{"
        keywords = program._signature.size_keywords
        declared = (
            dim for dim in block.dimensions() if dim.max is not None or dim.name in keywords
        )
        dims = [
            f"{self._indent}{'size' if dim.name in keywords else 'dim'} {dim}"
            + ("" if dim.max is None else f" <= {dim.max}")
            for dim in sorted(declared, key=str)
        ]
        lines = self._block(program, names, self._indent)
        return "\n".join([header.replace(", \n", ",\n"), *dims, *lines, "}"])

    def _function(self, label: str, body: Program) -> str:
        """The name of a function, which is written the first time."""
        if body._block not in self._names_of_functions:
            name, taken = label, set(self._names_of_functions.values())
            for number in count(1):
                if name not in taken:
                    break
                name = f"{label}.{number}"
            self._names_of_functions[body._block] = name
            text = self._definition("function", name, body)
            self._functions[name] = text
        return write_name(self._names_of_functions[body._block])

    def _names(self, program: Program) -> list[str]:
        names = [f"%{number}" for number in program._block.numbering()]
        for value, name in program._block.table.value_names.items() if self._shows_names else ():
            names[value] = f"%{write_name(name)}"
        return names

    def _block(self, program: Program, names: list[str], margin: str) -> Iterator[str]:
        block = program._block.written
        for index, node in enumerate(block.nodes):
            if node not in self._written:
                self._written[node] = self._node(node)
            name, details = self._written[node]
            results = ", ".join([names[value] for value in block.results(index)])
            operands = ", ".join([names[value] for value in block.operands[index]])
            line = f"{margin}{results}{' = ' if results else ''}{name}({operands}){details}"
            if self._locations:
                place = resolve(block.locs[index])
                line += f" loc({json.dumps(place.file)}, {place.line}, {place.column})"
                if scope := scope_of(block.locs[index]):
                    line += f" scope({json.dumps(scope)})"
            if node.is_call:
                line += f" body @{self._function(node.op.attributes['label'], node.op.bodies[0])}"
            yield line
            for body in () if node.is_call else node.op.bodies:
                yield from self._body(body, margin + self._indent)
        yield f"{margin}return {', '.join(names[value] for value in block.outputs)}".rstrip()

    def _body(self, body: Program, margin: str) -> Iterator[str]:
        names = self._names(body)
        block = body._block.written
        inputs = ", ".join(f"{names[i]}: {block.types[i]}" for i in block.inputs.values())
        yield f"{margin}body({inputs}) {{"
        yield from self._block(body, names, margin + self._indent)
        yield f"{margin}}}"

    def _node(self, node: Node) -> tuple[str, str]:
        """The text before an operation's operands, and the text after them."""
        op, details = node.op, ""
        if self._attributes and (attributes := write_attributes(op)):
            details += f" {{{', '.join(attributes)}}}"
        if self._types and node.result_types:
            details += f" : {write_types(node.result_types)}"
        if node.guards:
            details += f" where {write_types(node.guards)}"
        return op.name if isinstance(op, CoreOp) else json.dumps(op.name), details
