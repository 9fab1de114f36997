"""The one way from a description to a program. Nothing that is described is taken on trust."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate

from semprog.errors import (
    FileError,
    Location,
    ProgramBindingError,
    ProgramBuildError,
    ProgramFinishError,
    ProgramStructuralError,
    SemprogError,
)
from semprog.errors.escaping import printable
from semprog.formats.description import Block, Description, Step, plain_nest
from semprog.formats.extensions import Extensions
from semprog.ir import Builder, Op, Program
from semprog.ir.bodies import MAX_NESTING, RegionOp
from semprog.ir.copying import walk
from semprog.ir.nests import Tree, flat_tuple
from semprog.ir.nodes import Node, as_op, make_node
from semprog.ir.op import CORE_OPS
from semprog.ir.table import Table
from semprog.ir.verifier import verify_structure
from semprog.types import Dim, TensorType
from semprog.types.dtypes import is_family
from semprog.types.tensor import same_type, write_types


def assemble(description: Description, extensions: Extensions) -> Program:
    """Builds and freezes what is described, with every check that a builder makes."""
    main, builder = description.main, Builder(description.name)
    table = builder._table
    try:
        _verify_block(main, 0)
    except ProgramStructuralError as error:
        raise ProgramFinishError.StructuralValidation(error) from error
    for dim, origin in description.bounded.items():
        table.declare([dim], origin or table.here())
    _Assembler(extensions).fill(builder, main)
    _bind(builder, description)
    _verify_parameters(description, table)
    nest = description.nest or plain_nest(len(main.outputs))
    _verify_leaves("the outputs", nest, len(main.outputs))
    program = builder._freeze(list(map(table.value, main.outputs)), nest)
    if program._cuts:
        _verify_cuts(program, [object() for _ in program.inputs], {})
    return program._with(_parameters=tuple(description.parameters))


def _verify_cuts(program: Program, inputs: list[object], counts: dict[Dim, object]) -> None:
    """A cut is made before it is used, and from one count, in every body that can see it.

    Each value is a token, so that a capture is the value that it captures.
    """

    def step(index: int, node: Node, operands: tuple[object, ...]) -> list[object]:
        site = program._table.sites[index]
        if (made := node.defines) is not None:
            rebounded = any(cut.name == made.name and cut != made for cut in counts)
            if rebounded or counts.setdefault(made, operands[1]) is not operands[1]:
                raise ProgramBuildError.DuplicateDimension(str(made))._at(site)
        for cut in set(node.cuts) - counts.keys():
            raise ProgramBuildError.ForeignValue(value=f"the extent {cut}")._at(site)
        for body in filter(lambda body: body._cuts, node.op.bodies):
            assert isinstance(node.op, RegionOp)
            own = [object() for _ in range(node.op._parameter_count)]
            captures = operands[len(operands) + len(own) - len(body.inputs) :]
            outer = {cut: k for cut, k in counts.items() if body._cuts.get(cut) is False}
            _verify_cuts(body, [*own, *captures], outer)
        return [object() for _ in node.result_types]

    walk(program, inputs, step)


def _verify_block(block: Block, depth: int) -> None:
    if depth > MAX_NESTING:
        raise FileError.LimitExceeded("the nesting of bodies", MAX_NESTING)
    counts = (step.result_count for step in block.steps)
    *firsts, value_count = accumulate(counts, initial=len(block.inputs))
    verify_structure(value_count, block.operands, firsts, block.outputs)
    for step in block.steps:
        for body in step.bodies:
            _verify_block(body, depth + 1)


def _bind(builder: Builder, description: Description) -> None:
    inputs = builder._table.inputs
    for number, array in description.bindings:
        if not 0 <= number < len(inputs):
            error = ProgramBindingError.InvalidTarget(input=number, known=list(inputs))
            raise ProgramFinishError.BindingFinalization(error) from error
        if array is not None:
            builder.bind(builder._table.value(number), array)


def _verify_leaves(what: str, nest: Tree, count: int) -> None:
    if (leaves := len(nest.paths())) != count:
        raise FileError.InvalidSpec(f"the nest of {what} has {leaves} leaves for {count} values")


def _verify_parameters(description: Description, table: Table) -> None:
    free = set(table.inputs)
    for parameter in description.parameters:
        assert isinstance(parameter.nest, Tree)
        what = f"parameter {parameter.name!r}"
        _verify_leaves(what, parameter.nest, len(parameter.inputs))
        for name in parameter.inputs:
            if name not in free:
                raise FileError.InvalidSpec(f"{what} takes {name!r}, an unknown or repeated input")
            free.remove(name)


@contextmanager
def _blaming(origin: Location | None, subject: str) -> Iterator[None]:
    """Points errors at their place in the text, or else says what they are about."""
    try:
        yield
    except SemprogError as error:
        if origin is None:
            error.add_note(f"  in {printable(subject)}")
        else:
            error._at(origin)
        raise


class _Assembler:
    """Checks each step once for each list of operand types that it meets."""

    def __init__(self, extensions: Extensions) -> None:
        self._extensions = extensions
        self._nodes: dict[tuple[Step, tuple[TensorType, ...]], Node] = {}

    def fill(self, builder: Builder, block: Block) -> None:
        """Adds a block to an empty builder, in which a value's index is then its number."""
        table = builder._table
        here, type_of = table.here(), table.types.__getitem__
        for input in block.inputs:
            with (
                _blaming(input.origin, f"input {input.name!r}"),
                table.pinned(input.origin or here),
            ):
                builder.input(input.name, input.type)
        rows = zip(block.steps, block.operands, block.locations, strict=True)
        for index, (step, operands, location) in enumerate(rows):
            key = step, tuple(map(type_of, operands))
            if (node := self._nodes.get(key)) is None:
                bodies = tuple(map(self._body, step.bodies))
                origin = block.origins[index] if block.origins else None
                with _blaming(origin, f"operation {index} ({step.op}) of {table.name}"):
                    node = self._nodes[key] = _checked(step, self._op(step, bodies), key[1])
            elif node.effects:
                node = replace(node, identity=object())
            table.append(node, tuple(operands), location or here)

    def _body(self, block: Block) -> Program:
        builder = Builder("body")
        builder._table.builder = None  # It may use outer cuts, which `_verify_cuts` checks.
        self.fill(builder, block)
        builder._table.close()  # Not frozen, because its op may be what gives a dimension a size.
        return Program._of(builder._table, block.outputs, flat_tuple(len(block.outputs)))

    def _op(self, step: Step, bodies: tuple[Program, ...]) -> Op:
        cls = CORE_OPS.get(step.op)
        if cls is None and not is_family(step.op):
            close = difflib.get_close_matches(step.op[:100].lower(), CORE_OPS, n=1)
            raise FileError.UnknownOp(step.op, fix=f"did you mean {close[0]!r}?" if close else "")
        holds_bodies = cls is not None and issubclass(cls, RegionOp)
        if bodies and not holds_bodies:
            raise FileError.DeclarationMismatch(step.op, "a body count of", str(len(bodies)), "0")
        if cls is None:
            return as_op(self._extensions.make(step.op, step.attributes))
        attributes = self._extensions.resolve(step.attributes)
        op = cls(bodies, **attributes) if holds_bodies else cls(**attributes)  # type: ignore[call-arg]
        for name in attributes.keys() - op.attributes.keys():
            raise FileError.DeclarationMismatch(step.op, "the attribute", repr(name), "no such one")
        return op


def _checked(step: Step, op: Op, operand_types: tuple[TensorType, ...]) -> Node:
    """The node that inference gives, if it agrees with all that the step declares."""
    node = make_node(op, operand_types)
    types = node.result_types
    if step.result_count != len(types):
        counts = str(step.result_count), str(len(types))
        raise FileError.DeclarationMismatch(op.name, "a result count of", *counts)
    if step.types is not None and not _same_types(step.types, types):
        raise _mismatch(op, "result types", step.types, types)
    if step.effects is not None and set(step.effects) != set(node.effects):
        raise _mismatch(op, "effects", step.effects, node.effects)
    if step.aliases is not None and set(step.aliases) != set(node.aliases):
        raise _mismatch(op, "aliases", step.aliases, node.aliases)
    return node.guarded(guard for guard in step.guards if guard not in node.guards)


def _same_types(written: Sequence[TensorType], inferred: Sequence[TensorType]) -> bool:
    return len(written) == len(inferred) and all(map(same_type, written, inferred))


def _mismatch(op: Op, what: str, *lists: Sequence[object]) -> FileError:
    return FileError.DeclarationMismatch(op.name, what, *(f"({write_types(x)})" for x in lists))
