"""What a transform returns, and how that becomes a program with the right nests."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from semprog.errors import SemanticTransformError
from semprog.errors.base import describe
from semprog.ir import Builder, Program, Value
from semprog.ir.builder import freeze
from semprog.ir.internal import block_of, signature_of, table_of
from semprog.ir.nests import Nest, Tree, flatten
from semprog.transforms.arguments import arrange_arguments


@dataclass(frozen=True)
class Nested:
    """Outputs with a nest of their own, even if they are as many as the source's."""

    leaves: Sequence[Value]
    nest: Nest


@dataclass(frozen=True)
class _Composite:
    """A tree of nests, for when some are another library's."""

    outer: Tree
    inner: tuple[Nest, ...]

    def paths(self) -> list[tuple[object, ...]]:
        pairs = zip(self.outer.paths(), self.inner, strict=True)
        return [(*start, *rest) for start, nest in pairs for rest in nest.paths()]

    def match(self, tree: object) -> list[Any] | None:
        if (parts := self.outer.match(tree)) is None:
            return None
        found = [nest.match(part) for nest, part in zip(self.inner, parts, strict=True)]
        return None if any(f is None for f in found) else [leaf for f in found for leaf in f or ()]

    def build(self, leaves: Sequence[Any]) -> Any:
        rest = iter(leaves)
        return self.outer.build([n.build([next(rest) for _ in n.paths()]) for n in self.inner])


def compose(tree: object) -> Nested:
    """A tree of `Nested` as one. It is a plain tree, which files can hold, if each part is."""
    parts, outer = flatten(tree)
    leaves = [leaf for part in parts for leaf in part.leaves]
    composite = _Composite(outer, tuple(part.nest for part in parts))
    if all(isinstance(nest, Tree) for nest in composite.inner):
        return Nested(*flatten(composite.build(leaves)))
    return Nested(leaves, composite)


def finish(builder: Builder, source: Program, returned: object) -> Program:
    """Freezes what a transform returned, with the source's nests where they still fit."""
    if isinstance(returned, Nested):
        leaves, nest = list(returned.leaves), returned.nest
    else:
        leaves, nest = flatten(returned)
        if type(returned) is tuple and len(returned) == len(block_of(source).outputs):
            nest = (
                signature_of(source).nest if all(isinstance(x, Value) for x in returned) else nest
            )
    for leaf in [None] if returned is None else leaves:
        if not isinstance(leaf, Value) or table_of(leaf) is not table_of(builder):
            raise SemanticTransformError.ForeignReturnedValue(value=describe(leaf))
    parameters = arrange_arguments(table_of(builder), source)
    return freeze(builder, leaves, nest, parameters)
