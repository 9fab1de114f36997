"""The one way from a description to a program. Nothing that is described is taken on trust."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import accumulate, chain
from typing import Any

from semprog import ops
from semprog.errors import (
    FileError,
    Location,
    ProgramBindingError,
    ProgramBuildError,
    ProgramFinishError,
    ProgramStructuralError,
    SemprogError,
)
from semprog.errors.base import blame
from semprog.errors.escaping import printable
from semprog.formats.description import (
    BlockDescription,
    Description,
    OpDescription,
    RuleDescription,
    plain_nest,
)
from semprog.formats.extensions import Extensions
from semprog.formats.written import agree, as_written, twin
from semprog.ir import Builder, Op, Program
from semprog.ir.attributes import map_dims
from semprog.ir.block import Block
from semprog.ir.bodies import MAX_NESTING, RegionOp
from semprog.ir.builder import freeze
from semprog.ir.custom import StoredRule, fits
from semprog.ir.facts import split_captures
from semprog.ir.internal import block_of, table_of
from semprog.ir.nests import Tree
from semprog.ir.nodes import Node, as_op, make_node
from semprog.ir.op import CORE_OPS, with_attributes
from semprog.ir.program import make_program, revised
from semprog.ir.scope import Scope
from semprog.ir.table import Table
from semprog.ir.verifier import verify_structure
from semprog.ir.walking import walk
from semprog.types import Dim, Extent, TensorType
from semprog.types.dims import cuts, dimensions, map_guard, substitute
from semprog.types.dtypes import i32, is_family
from semprog.types.polynomials import CUT
from semprog.types.tensor import map_shape, write_types


def assemble(description: Description, extensions: Extensions) -> Program:
    """Builds and freezes what is described, with every check that a builder makes."""
    main, builder = description.main, Builder(description.name)
    table = table_of(builder)
    try:
        _verify_block(main, 0, set())
    except ProgramStructuralError as error:
        raise ProgramFinishError.StructuralValidation(error) from error
    _declare(table, main)
    table.size_keywords.update(main.size_keywords)
    written = _Assembler(extensions).fill(builder, main)
    _bind(builder, description)
    _verify_parameters(description, table)
    nest = description.nest or plain_nest(len(main.outputs))
    _verify_leaves("the outputs", nest, len(main.outputs))
    program = freeze(builder, list(map(table.value, main.outputs)), nest, description.parameters)
    _verify_counts(block := block_of(program), [object() for _ in block.inputs], {})
    return revised(program, block=Block(table, block.outputs, twin(block, main, written)))


def _verify_counts(block: Block, inputs: list[object], counts: dict[Dim, object]) -> None:
    """A body that makes a cut again, after it has used it, makes it from the same count.

    Each value is a token, so that a capture is the value that it captures.
    """

    def step(index: int, node: Node, operands: tuple[object, ...]) -> list[object]:
        count = operands if node.is_call else operands[1:2]
        for cut in node.defines:
            if counts.setdefault(cut, count) != count:
                raise blame(ProgramBuildError.DuplicateDimension(str(cut)), block.locs[index])
        for body in () if node.is_call else node.bodies:
            captures = split_captures(node.op, operands)[1]
            own = [object() for _ in range(len(body.inputs) - len(captures))]
            outer = {cut: counts[cut] for cut, is_own in body.cuts.items() if not is_own}
            _verify_counts(body, [*own, *captures], outer)
        return [object() for _ in node.result_types]

    if block.cut_count:
        walk(block, inputs, step)


def _declare(table: Table, block: BlockDescription) -> None:
    for dim, origin in block.bounded.items():
        table.scope.declare([dim], origin or table.here())


def _verify_block(block: BlockDescription, depth: int, seen: set[object]) -> None:
    if (block, depth) in seen:
        return
    seen.add((block, depth))
    if depth > MAX_NESTING:
        raise FileError.LimitExceeded("the nesting of bodies", MAX_NESTING)
    counts = (step.result_count for step in block.steps)
    *firsts, value_count = accumulate(counts, initial=len(block.inputs))
    verify_structure(value_count, block.operands, firsts, block.outputs)
    for step in block.steps:
        ruled = step.rule.functions.values() if step.rule else ()
        for body in (*step.bodies, *chain.from_iterable(ruled)):
            _verify_block(body, depth + 1, seen)


def _bind(builder: Builder, description: Description) -> None:
    inputs = table_of(builder).inputs
    for number, array in description.bindings:
        if not 0 <= number < len(inputs):
            error = ProgramBindingError.InvalidTarget(input=number, known=list(inputs))
            raise ProgramFinishError.BindingFinalization(error) from error
        if array is not None:
            weight = None if description.weights is None else number in description.weights
            builder.bind(table_of(builder).value(number), array, weight=weight)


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
            blame(error, origin)
        raise


class _Assembler:
    """Checks each step once for each list of operand types that it meets."""

    def __init__(self, extensions: Extensions) -> None:
        self._extensions = extensions
        self._nodes: dict[tuple[OpDescription, tuple[TensorType, ...]], tuple[Node, Node]] = {}
        self._rules: dict[RuleDescription, StoredRule] = {}
        self._functions: dict[BlockDescription, Program] = {}

    def fill(self, builder: Builder, block: BlockDescription) -> list[Node]:
        """Adds a block to an empty builder, and gives its nodes as they are written."""
        table, written = table_of(builder), []
        here, type_of = table.here(), table.types.__getitem__
        simplified = partial(_simplified, table.scope)
        for input in block.inputs:
            with (
                _blaming(input.origin, f"input {input.name!r}"),
                table.pinned(input.origin or here),
            ):
                builder.input(input.name, map_shape(input.type, simplified))
        rows = zip(block.steps, block.operands, block.locations, strict=True)
        for index, (step, operands, location) in enumerate(rows):
            key = step, tuple(map(type_of, operands))
            if (nodes := self._nodes.get(key)) is None or not nodes[0].is_plain:
                read = (
                    self._function if step.op == "call" else partial(self._body, outer=table.scope)
                )
                bodies = tuple(map(read, step.bodies))
                origin = block.origins[index] if block.origins else None
                with _blaming(origin, f"operation {index} ({step.op}) of {table.name}"):
                    node = _checked(step, self._op(step, bodies, simplified), key[1], table.scope)
                    table.scope.enter(node, operands, location or here)
                nodes = self._nodes[key] = node, as_written(node, step)
            elif nodes[0].effects:
                node = replace(nodes[0], identity=object())
                nodes = node, node if nodes[1] is nodes[0] else nodes[1]
            table.append(nodes[0], tuple(operands), location or here)
            written.append(nodes[1])
        table.value_names.update(block.names)
        return written

    def _function(self, described: BlockDescription) -> Program:
        if described not in self._functions:
            self._functions[described] = body = self._body(described, outer=None)
            _verify_counts(block := block_of(body), [object() for _ in block.inputs], {})
        return self._functions[described]

    def _body(self, described: BlockDescription, outer: Scope | None) -> Program:
        builder = Builder("body")
        table = table_of(builder)
        table.scope = Scope(table.journal, outer)
        if outer is None:
            _declare(table, described)
        written = self.fill(builder, described)
        table.close()  # Not frozen, because its op may be what gives a dimension a size.
        block = Block(table, described.outputs)
        return make_program(Block(table, block.outputs, twin(block, described, written)))

    def _op(
        self,
        step: OpDescription,
        bodies: tuple[Program, ...],
        simplified: Callable[[Extent], Extent],
    ) -> Op:
        given = {name: map_dims(value, simplified) for name, value in step.attributes.items()}
        cls = CORE_OPS.get(step.op)
        if cls is None and not is_family(step.op):
            close = difflib.get_close_matches(step.op[:100].lower(), CORE_OPS, n=1)
            raise FileError.UnknownOp(step.op, fix=f"did you mean {close[0]!r}?" if close else "")
        holds_bodies = cls is not None and issubclass(cls, RegionOp)
        if bodies and not holds_bodies:
            raise FileError.DeclarationMismatch(step.op, "a body count of", str(len(bodies)), "0")
        if cls is None:
            return as_op(self._extensions.make(step.op, given))
        attributes = self._extensions.resolve(given)
        op = cls(bodies, **attributes) if holds_bodies else cls(**attributes)  # type: ignore[call-arg]
        for name in attributes.keys() - op.attributes.keys():
            raise FileError.DeclarationMismatch(step.op, "the attribute", repr(name), "no such one")
        return op if step.rule is None else self._with_rule(op, step.rule)

    def _with_rule(self, op: Op, described: RuleDescription) -> Op:
        if not isinstance(op, ops.CustomDerivative) or len(op.bodies) != 1:
            raise FileError.DeclarationMismatch(op.name, "a rule for", "it", "none")
        if described not in self._rules:
            stored = {k: tuple(map(self._function, v)) for k, v in described.functions.items()}
            self._rules[described] = StoredRule(
                op.label, described.kinds, described.names, described.moving, stored
            )
        if not fits(rule := self._rules[described], op.bodies[0], len(op.sizes)):
            raise FileError.DeclarationMismatch(op.name, "a rule for", "other types", "its own")
        return with_attributes(op, {"rule": rule})


def _checked(
    step: OpDescription, op: Op, operand_types: tuple[TensorType, ...], scope: Scope
) -> Node:
    """The node that inference gives, if it agrees with all that the step declares."""
    node = make_node(op, operand_types)
    types = node.result_types
    if step.result_count != len(types):
        counts = str(step.result_count), str(len(types))
        raise FileError.DeclarationMismatch(op.name, "a result count of", *counts)
    if step.types is not None and not _same_types(step.types, node, scope):
        raise _mismatch(op, "result types", step.types, types)
    if step.effects is not None and set(step.effects) != set(node.effects):
        raise _mismatch(op, "effects", step.effects, node.effects)
    if step.aliases is not None and set(step.aliases) != set(node.aliases):
        raise _mismatch(op, "aliases", step.aliases, node.aliases)
    guards = (map_guard(guard, partial(_simplified, scope)) for guard in step.guards)
    return node.guarded(guard for guard in guards if guard not in node.guards)


def _simplified(scope: Scope, extent: Extent, made: Sequence[Dim] = ()) -> Extent:
    """A written extent in today's form, with the cuts that its numbers stand for."""
    if isinstance(extent, int):
        return extent
    known: dict[str, Any] = {}
    for written in (*dimensions([extent]), *cuts([extent])):
        if (name := written.name or "").startswith(CUT):
            known[name] = cut = next((c for c in made if c.name == name), scope.find_cut(name))
            if cut is None or not (written.max is None or _same_bound(written, cut)):
                raise ProgramBuildError.ForeignValue(value=f"the extent {written}")
    return substitute(extent, known)


def _same_bound(written: Dim, cut: Dim) -> bool:
    """A bound that names cuts is taken on trust, since it is never used."""
    assert written.max is not None and cut.max is not None
    return bool(cuts([cut.max])) or agree(i32[written.max], i32[cut.max])


def _same_types(written: Sequence[TensorType], node: Node, scope: Scope) -> bool:
    types = [map_shape(type, partial(_simplified, scope, made=node.defines)) for type in written]
    return len(types) == len(node.result_types) and all(map(agree, types, node.result_types))


def _mismatch(op: Op, what: str, *lists: Sequence[object]) -> FileError:
    return FileError.DeclarationMismatch(op.name, what, *(f"({write_types(x)})" for x in lists))
