"""A program that has been read but not checked. Text, specs and files all come down to this.

Values are numbered within their block: the inputs first, and then each operation's results.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from semprog.errors import FileError, Location
from semprog.errors.location import Loc, Scoped, resolve, with_scope
from semprog.ir import Alias, Effect, ExtensionOp, Program
from semprog.ir.block import Block
from semprog.ir.calls import alone
from semprog.ir.custom import CustomRule, RuleKind, StoredRule, kept
from semprog.ir.extension import why_unsavable
from semprog.ir.foreign import Foreign
from semprog.ir.internal import block_of, signature_of
from semprog.ir.nests import LEAF, Nest, Parameter, Tree, flat_tuple, flatten
from semprog.ir.nodes import Node
from semprog.ir.op import state_of, stored_attributes
from semprog.ir.views import Bindings, weight_flags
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
    rule: RuleDescription | None = None


@dataclass(frozen=True, eq=False)
class RuleDescription:
    """A custom rule, with the functions of each kind that is kept."""

    kinds: Sequence[RuleKind]
    names: Sequence[str]
    moving: Sequence[bool]
    functions: Mapping[RuleKind, Sequence[BlockDescription]]


@dataclass(frozen=True)
class Input:
    name: str
    type: TensorType
    origin: Location | None = None
    """Where it is written, in text."""


@dataclass(frozen=True, eq=False)
class BlockDescription:
    """A program's or a body's operations, as parallel columns."""

    inputs: Sequence[Input]
    steps: Sequence[OpDescription]
    operands: Sequence[Sequence[int]]
    locations: Sequence[Loc | None]
    outputs: Sequence[int]
    origins: Sequence[Location] = ()
    """Where each operation is written, in text."""
    names: Mapping[int, str] = field(default_factory=dict)
    """The names that a text gives to results."""
    bounded: Mapping[Dim, Location | None] = field(default_factory=dict)
    """The bounded dimensions of its program or function, each with where a text declares it."""
    size_keywords: Sequence[str] = ()


@dataclass(frozen=True)
class Description:
    """A whole program."""

    name: str
    main: BlockDescription
    nest: Tree | None = None
    """How the outputs are nested; None for `plain_nest`."""
    parameters: Sequence[Parameter] = ()
    bindings: Sequence[tuple[int, Any]] = ()
    """Pairs of an input's number and its array. None leaves the input unbound."""
    weights: Sequence[int] | None = None
    """The numbers of the bound inputs that are weights; None for those that are by default."""


def plain_nest(count: int) -> Tree:
    """One output as it is, and any other number as a tuple."""
    return LEAF if count == 1 else flat_tuple(count)


def describe_program(program: Program) -> Description:
    """The description from which `assemble` makes this program again."""
    program = alone(program)
    block, nest = block_of(program), _as_tree(signature_of(program).nest)
    bindings, plain = program.bindings, plain_nest(len(block.outputs))
    weights = program.weights
    return Description(
        program.name,
        replace(_Describer().function(block), size_keywords=signature_of(program).size_keywords),
        None if nest == plain else nest,
        [
            own
            for parameter in signature_of(program).parameters
            for own in _own_parameters(parameter)
        ],
        [(i, bindings[name]) for i, name in enumerate(block.inputs) if name in bindings],
        None
        if weight_flags(bindings) == weight_flags(Bindings(bindings))
        else [i for i, x in enumerate(block.inputs) if x in weights],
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
    """Gives equal operations one step, a shared body one block, and equal places one location."""

    def __init__(self) -> None:
        self._steps: dict[object, OpDescription] = {}
        self._functions: dict[Block, BlockDescription] = {}
        self._rules: dict[CustomRule, RuleDescription] = {}
        self._within_rule = False
        self._locations: dict[tuple[int, int], Location] = {}

    def function(self, block: Block) -> BlockDescription:
        """A block that has dimensions of its own."""
        if block not in self._functions:
            bounded = dict.fromkeys(dim for dim in block.dimensions() if dim.max is not None)
            self._functions[block] = self._block(block, bounded)
        return self._functions[block]

    def _block(self, block: Block, bounded: Mapping[Dim, None]) -> BlockDescription:
        block = block.written
        number = block.numbering().__getitem__
        return BlockDescription(
            [Input(name, block.types[index]) for name, index in block.inputs.items()],
            [self._shared_step(node, bounded) for node in block.nodes],
            [tuple(map(number, operands)) for operands in block.operands],
            list(map(self._location, block.locs)),
            list(map(number, block.outputs)),
            bounded=bounded,
        )

    def _shared_step(self, node: Node, bounded: Mapping[Dim, None]) -> OpDescription:
        if node.bodies and not node.is_call:
            return self._step(node, [self._block(body, bounded) for body in node.bodies])
        if (key := (node.digest, *node.bodies)) not in self._steps:
            self._steps[key] = self._step(node, list(map(self.function, node.bodies)))
        return self._steps[key]

    def _step(self, node: Node, bodies: list[BlockDescription]) -> OpDescription:
        op, types = node.op, node.result_types
        if not isinstance(op, ExtensionOp):
            for state in state_of(op):
                if isinstance(state, Foreign):
                    state.report_dropped()
            return OpDescription(
                op.name,
                stored_attributes(op),
                len(types),
                types,
                node.guards,
                bodies,
                rule=self._rule(op),
            )
        if why_unsavable(op):
            raise FileError.NotSavable(op.name, why_unsavable(op))
        declared = node.effects, node.aliases
        return OpDescription(op.name, op.attributes, len(types), types, node.guards, (), *declared)

    def _rule(self, op: Any) -> RuleDescription | None:
        if not isinstance(rule := getattr(op, "rule", None), CustomRule):
            return None
        if rule not in self._rules:
            own = rule if self._within_rule and isinstance(rule, StoredRule) else kept(rule)
            outer, self._within_rule = self._within_rule, True
            functions = {
                k: [self.function(block_of(p)) for p in ps] for k, ps in own.stored.items()
            }
            self._within_rule = outer
            self._rules[rule] = RuleDescription(sorted(own.kinds), own.names, own.moving, functions)
        return self._rules[rule]

    def _location(self, loc: Loc) -> Loc:
        if isinstance(loc, Scoped):
            return with_scope(self._location(loc.place), loc.scope)
        if isinstance(loc, Location):
            return loc
        key = id(loc[0]), loc[1]  # Code objects of different files can be equal.
        if key not in self._locations:
            self._locations[key] = resolve(loc)
        return self._locations[key]
