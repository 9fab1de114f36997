"""A program that has been read but not checked. Text, specs and files all come down to this.

Values are numbered within their block: the inputs first, and then each operation's results.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from semprog.errors import FileError, Location
from semprog.errors.location import Loc, resolve
from semprog.ir import Alias, Effect, ExtensionOp, Program
from semprog.ir.block import Block
from semprog.ir.extension import why_unsavable
from semprog.ir.internal import block_of, signature_of
from semprog.ir.nests import LEAF, Nest, Parameter, Tree, flat_tuple, flatten
from semprog.ir.nodes import Node
from semprog.ir.op import stored_attributes
from semprog.types import Dim, Guard, TensorType


@dataclass(frozen=True)
class EnumMember:
    """An enum attribute whose class has not been looked up."""

    enum: str
    name: str


@dataclass(frozen=True, eq=False)
class OpDescription:
    """All of an operation but its operands and location. What is None is left to inference."""

    op: str
    """A core op's name, or an extension's family."""
    attributes: Mapping[str, Any]
    result_count: int
    types: Sequence[TensorType] | None = None
    guards: Sequence[Guard] = ()
    bodies: Sequence[BlockDescription] = ()
    effects: Sequence[Effect] | None = None
    aliases: Sequence[Alias] | None = None


@dataclass(frozen=True)
class Input:
    name: str
    type: TensorType
    origin: Location | None = None
    """Where it is written, in text."""


@dataclass(frozen=True)
class BlockDescription:
    """A program's or a body's operations, as parallel columns."""

    inputs: Sequence[Input]
    steps: Sequence[OpDescription]
    operands: Sequence[Sequence[int]]
    locations: Sequence[Location | None]
    outputs: Sequence[int]
    origins: Sequence[Location] = ()
    """Where each operation is written, in text."""


@dataclass(frozen=True)
class Description:
    """A whole program."""

    name: str
    bounded: Mapping[Dim, Location | None]
    """The dimensions that have bounds, each with where it is declared in text."""
    main: BlockDescription
    nest: Tree | None = None
    """How the outputs are nested; None for `plain_nest`."""
    parameters: Sequence[Parameter] = ()
    bindings: Sequence[tuple[int, Any]] = ()
    """Pairs of an input's number and its array. None leaves the input unbound."""


def plain_nest(count: int) -> Tree:
    """One output as it is, and any other number as a tuple."""
    return LEAF if count == 1 else flat_tuple(count)


def describe_program(program: Program) -> Description:
    """The description from which `assemble` makes this program again."""
    block, nest = block_of(program), _as_tree(signature_of(program).nest)
    bindings, plain = program.bindings, plain_nest(len(block.outputs))
    return Description(
        program.name,
        {dim: None for dim in block.dimensions() if dim.max is not None},
        _Describer().block(block),
        None if nest == plain else nest,
        [
            own
            for parameter in signature_of(program).parameters
            for own in _own_parameters(parameter)
        ],
        [(i, bindings[name]) for i, name in enumerate(block.inputs) if name in bindings],
    )


def _as_tree(nest: Nest) -> Tree | None:
    """The nest, if it is made of Python's own containers, whichever library flattened it."""
    if isinstance(nest, Tree):
        return nest
    markers = [object() for _ in nest.paths()]
    try:
        leaves, tree = flatten(nest.build(markers))
    except Exception:  # Another library's class may take only arrays.
        return None
    return tree if list(map(id, leaves)) == list(map(id, markers)) else None


def _own_parameters(parameter: Parameter) -> list[Parameter]:
    """The parameter, or its leaves if another library's classes hold them."""
    if (tree := _as_tree(parameter.nest)) is not None:
        return [Parameter(parameter.name, tree, parameter.inputs)]
    return [Parameter(name, LEAF, (name,)) for name in parameter.inputs]


class _Describer:
    """Gives equal operations one step, and equal locations one location."""

    def __init__(self) -> None:
        self._steps: dict[bytes, OpDescription] = {}
        self._locations: dict[tuple[int, int], Location] = {}

    def block(self, block: Block) -> BlockDescription:
        block = block.written
        number = block.numbering().__getitem__
        return BlockDescription(
            [Input(name, block.types[index]) for name, index in block.inputs.items()],
            list(map(self._shared_step, block.nodes)),
            [tuple(map(number, operands)) for operands in block.operands],
            list(map(self._location, block.locs)),
            list(map(number, block.outputs)),
        )

    def _shared_step(self, node: Node) -> OpDescription:
        if node.op.bodies:
            return self._step(node)
        if node.digest not in self._steps:
            self._steps[node.digest] = self._step(node)
        return self._steps[node.digest]

    def _step(self, node: Node) -> OpDescription:
        op, types = node.op, node.result_types
        if not isinstance(op, ExtensionOp):
            bodies = list(map(self.block, node.bodies))
            return OpDescription(
                op.name, stored_attributes(op), len(types), types, node.guards, bodies
            )
        if why_unsavable(op):
            raise FileError.NotSavable(op.name, why_unsavable(op))
        declared = node.effects, node.aliases
        return OpDescription(op.name, op.attributes, len(types), types, node.guards, (), *declared)

    def _location(self, loc: Loc) -> Location:
        if isinstance(loc, Location):
            return loc
        key = id(loc[0]), loc[1]  # Code objects of different files can be equal.
        if key not in self._locations:
            self._locations[key] = resolve(loc)
        return self._locations[key]
