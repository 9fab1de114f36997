"""What the walks that derive one computation from another share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from functools import partial
from typing import Any, Generic, NamedTuple, Self, TypeVar

from semprog.errors import LoweringError
from semprog.errors.location import Loc, scope_of, with_scope
from semprog.ir import ExtensionOp, Op, Program, Value
from semprog.ir.block import Block
from semprog.ir.call import with_body
from semprog.ir.copying import Copy, inherit, require_guards
from semprog.ir.custom import CustomRule
from semprog.ir.facts import flow_of
from semprog.ir.importing import determined
from semprog.ir.internal import block_of, index_of, table_of
from semprog.ir.nodes import Node
from semprog.ir.op import map_extents, with_attributes
from semprog.ir.regions import Body, record_bodies, record_function
from semprog.ir.walking import walk
from semprog.numpy._recording import current
from semprog.types import Extent, TensorType

_Item = TypeVar("_Item")
_T = TypeVar("_T")

RuleOfLowering = Callable[[ExtensionOp, Sequence[TensorType]], tuple[CustomRule, Sequence[Extent]]]
"""Gives the rule that JAX has for an op's `lower`, with its sizes."""


class Traced(NamedTuple):
    """A function as a block, whose last inputs are the outer values that it reads."""

    block: Block
    captures: Sequence[Value]


def traced(types: Sequence[TensorType], function: Body) -> Traced:
    """Records a function in the current builder, and leaves nothing there."""
    (body,), captures = record_bodies(current(), types, [function])
    return Traced(block_of(body), captures)


class Plain(Copy):
    """A copy into the current builder that shares bodies."""

    enters_bodies = False

    def __init__(self) -> None:
        super().__init__(table_of(current()))


class _Here(Plain):
    def loc(self, source: Block, index: int) -> Loc:
        return with_scope(source.locs[index], scope_of(self.table.here()))


def apply_rule(
    rule: CustomRule, sizes: Sequence[Extent], program: Program, operands: Sequence[Value]
) -> list[Value]:
    """Adds one of a rule's programs, in the current scope."""
    block, inliner = block_of(program), _Here()
    types = {name: block.types[value] for name, value in block.inputs.items()}
    given = {name: x.type for name, x in zip(types, operands, strict=True)}
    extents = determined(types, given) | dict(zip(rule.names, sizes, strict=True))
    inliner.substitution = {
        n: extents[n] for n, (dim, _) in block.dims.items() if extents[n] != dim
    }
    return list(map(inliner.table.value, inliner.inline(block, map(index_of, operands))))


class Walk(Plain, Generic[_Item]):
    """Walks one block into the current builder. An item is what one of its values has become."""

    def __init__(self, lowered: RuleOfLowering | None) -> None:
        super().__init__()
        self.lowered = lowered
        self.derived: dict[object, Any] = {}
        """What has been made of the bodies that calls share."""

    def constant(self, x: Value) -> _Item:
        """The item of a value that takes no part."""
        raise NotImplementedError

    def apply(self, at: Visit, items: Sequence[_Item]) -> Sequence[_Item]:
        """The items of one operation's results."""
        raise NotImplementedError

    def fresh(self, scope: str = "") -> Self:
        """A like walk, for a block whose extents are those of the current builder."""
        other = copy(self)
        Plain.__init__(other)
        other.calls = (), scope
        return other

    def nested(self, *, scope: bool = False) -> Self:
        """A like walk, for a body of the current operation; with `scope`, to inline it."""
        other = self.fresh(scope_of(self.table.here()) if scope else "")
        other.substitution = dict(self.substitution)
        return other

    def values(self, block: Block, items: Iterable[_Item]) -> list[_Item]:
        def step(index: int, node: Node, operands: Sequence[_Item]) -> Sequence[_Item]:
            self.table.loc = self.loc(block, index)
            return self.apply(Visit(self, block, index, node), operands)

        with self.table.pinned(self.table.here()):
            return walk(block, items, step)

    def outputs(self, block: Block, items: Iterable[_Item]) -> list[_Item]:
        return list(map(self.values(block, items).__getitem__, block.outputs))

    def through(
        self, types: Sequence[TensorType], function: Body, items: Sequence[_Item]
    ) -> list[_Item]:
        """Walks the operations that a function adds."""
        block, captures = traced(types, function)
        inner = self.fresh(scope_of(table_of(current()).here()))
        return inner.outputs(block, [*items, *map(self.constant, captures)])


class Visit:
    """One operation under a walk, and the ways to add what is derived from it."""

    __slots__ = ("block", "index", "node", "op", "walk")

    def __init__(self, walk: Walk[Any], block: Block, index: int, node: Node) -> None:
        self.walk, self.block, self.index, self.node = walk, block, index, node
        self.op: Any = map_extents(node.op, walk.extent) if walk.substitution else node.op

    @property
    def operand_types(self) -> list[TensorType]:
        return list(map(self.walk.type, self.node.operand_types))

    @property
    def result_types(self) -> list[TensorType]:
        return list(map(self.walk.type, self.node.result_types))

    @property
    def parameter_types(self) -> list[TensorType]:
        """Those of its bodies."""
        body = self.node.bodies[0]
        inputs = list(body.inputs.values())[: flow_of(self.op).parameters]
        return [self.walk.type(body.types[value]) for value in inputs]

    @property
    def is_sealed(self) -> bool:
        return bool(self.node.bodies) and flow_of(self.op).sealed

    @property
    def is_region(self) -> bool:
        """Whether it is a loop or a branch."""
        flow = flow_of(self.op) if self.node.bodies else None
        return flow is not None and not (flow.sealed or flow.closed or flow.on_elements)

    def copy(self, operands: Iterable[Value]) -> list[Value]:
        """Adds the operation itself."""
        results = self.walk.emit(self.block, self.index, self.node, tuple(map(index_of, operands)))
        return list(map(self.walk.table.value, results))

    def keep_guards(self) -> None:
        """For an operation that is replaced."""
        require_guards(self.walk.table, self.walk.guards(self.node), self.walk.table.here())

    def add(self, op: Op, operands: Sequence[Value], *, primal: bool = True) -> list[Value]:
        """Adds an op in its place. A primal one takes over its guards and its effects' identity."""
        table, indices = self.walk.table, tuple(map(index_of, operands))
        types = tuple(x.type for x in operands)
        op = table.scope.numbered(op, indices, types) if self.node.is_call else op
        node = inherit(self.node, op, types, self.walk.guards(self.node) if primal else ())
        return list(map(table.value, table.append(node, indices, table.here())))

    def region(
        self,
        op: Op,
        operands: Sequence[Value],
        parameters: Sequence[TensorType],
        functions: Sequence[Body],
        *,
        primal: bool = True,
    ) -> list[Value]:
        """Adds `op` with these functions as its bodies."""
        bodies, captures = record_bodies(current(), parameters, functions)
        return self.add(
            with_attributes(op, {"bodies": bodies}), [*operands, *captures], primal=primal
        )

    def bodies(self, function: Callable[..., Sequence[Value]]) -> list[Body]:
        """`function(body, is_test, *parameters)`, for each of its bodies."""
        tests = flow_of(self.op).tests
        return [partial(function, body, i < tests) for i, body in enumerate(self.node.bodies)]

    def once(self, key: object, derive: Callable[[], _T]) -> _T:
        """What is derived from a body that calls share."""
        if (key := (type(self.walk), self.node.bodies[0], key)) not in self.walk.derived:
            self.walk.derived[key] = derive()
        return self.walk.derived[key]  # type: ignore[no-any-return]

    def function(self, types: Sequence[TensorType], function: Body) -> Program:
        return record_function(types, function, self.walk.table.here())

    def call(self, body: Program, operands: Sequence[Value], *, primal: bool = True) -> list[Value]:
        """Adds a call like this one, of another body."""
        return self.add(with_body(self.op, self.operand_types, body), operands, primal=primal)

    def rule_of_lowering(self) -> tuple[CustomRule, Sequence[Extent]]:
        if self.walk.lowered is None:
            raise LoweringError.NotDifferentiable(self.op.name, "a rule may not need its lowering")
        return self.walk.lowered(self.op, self.operand_types)


def input_types(block: Block) -> list[TensorType]:
    return [block.types[value] for value in block.inputs.values()]


def spread(mask: Iterable[bool], chosen: Iterable[_T]) -> list[_T | None]:
    """The next of `chosen` in each place that the mask marks, and None elsewhere."""
    given = iter(chosen)
    return [next(given) if marked else None for marked in mask]
