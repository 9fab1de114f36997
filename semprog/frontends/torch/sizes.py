"""What PyTorch's symbols stand for.

A symbol of an input's size is a dimension, and one that an op such as `nonzero` finds is a cut. One
that `item` reads is a scalar value, and becomes a cut only when a shape needs it. A formula of
symbols is worked out where it is used, so the nodes that compute numbers need no translation.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import torch

import semprog.numpy as snp
from semprog.errors import FrontendError
from semprog.frontends.torch.assumptions import within
from semprog.frontends.torch.expressions import Unreadable, as_extent, as_guards, as_value, parsed
from semprog.frontends.torch.tensors import SYMBOLIC, dtype_of
from semprog.ir import Value
from semprog.numpy._guards import add_guards
from semprog.types import Extent, Guard, min_dim
from semprog.types.dims import cuts, upper_bounds

_LONGEST = 2**31 - 1


def symbols(size: Any) -> set[Any]:
    return set(size.node.expr.free_symbols) if isinstance(size, SYMBOLIC) else set()


def limits(ranges: Mapping[Any, Any], formula: Any) -> tuple[int | None, int | None]:
    """The least and the greatest that PyTorch allows, where it has a limit."""
    ends = (ranges[formula].lower, ranges[formula].upper) if formula in ranges else ()
    low, high = [int(end) if -_LONGEST <= end <= _LONGEST else None for end in ends] or [None] * 2
    return low, high


@dataclass
class Sizes:
    """The symbols that a graph can see."""

    extents: dict[str, Extent] = field(default_factory=dict)
    scalars: dict[str, Value] = field(default_factory=dict)
    bounds: dict[str, Extent] = field(default_factory=dict)
    """What the model has asserted that a scalar is at most."""
    guards: set[Guard] = field(default_factory=set)

    def inner(self) -> Sizes:
        """For a body, whose own symbols and guards stay within it."""
        return Sizes(dict(self.extents), dict(self.scalars), dict(self.bounds), set())

    def is_new(self, size: Any) -> bool:
        """Whether a size has a symbol that is not defined yet."""
        return any(s.name not in self.extents and s.name not in self.scalars for s in symbols(size))

    def number(self, number: Any) -> Any:
        """A number that may be symbolic, as an extent if it can be one, or else as a value."""
        if not isinstance(number, SYMBOLIC):
            return number
        formula = number.node.expr
        if isinstance(number, torch.SymInt):
            with suppress(Unreadable):
                return as_extent(parsed(formula), self.extents)
        try:
            return as_value(parsed(formula), self.extents | self.scalars).astype(dtype_of(number))
        except Unreadable:
            reason = "no op computes it"
            raise FrontendError.Untranslatable(f"the number {formula}", reason) from None

    def extent(self, size: Any) -> Extent:
        """A size that has no new symbol."""
        if isinstance(size, int):
            return size
        for symbol in sorted(symbols(size), key=str):
            if symbol.name not in self.extents:
                self.extents[symbol.name] = self._cut(symbol, size.node.shape_env.var_to_range)
        try:
            return as_extent(parsed(size.node.expr), self.extents)
        except Unreadable:
            reason = "it is not exact arithmetic on integers"
            raise FrontendError.Untranslatable(f"the size {size}", reason) from None

    def _cut(self, symbol: Any, ranges: Mapping[Any, Any]) -> Extent:
        low, high = limits(ranges, symbol)
        bounds = [x for x in (high, self.bounds.get(symbol.name)) if x is not None]
        if low is None or low < 0 or not bounds or not symbol.is_integer:
            reason = "it needs bounds, as from torch._check(k >= 0) and torch._check(k <= 100)"
            raise FrontendError.Untranslatable("a size that is read from a tensor", reason)
        bound = min_dim(*bounds)
        return snp.zeros(bound, snp.bool_)[: within(self.scalars[symbol.name], low, bound)].shape[0]

    def define(self, example: Any, x: Value) -> None:
        """Learns the new symbols of a tensor or a number from the value that it is."""
        if isinstance(example, SYMBOLIC) and self.is_new(example):
            (symbol,) = symbols(example)  # A bool is `symbol == 1`.
            self.scalars[symbol.name] = x.astype(snp.int64 if symbol.is_integer else snp.float64)
        for size, extent in zip(getattr(example, "shape", ()), x.shape, strict=False):
            if self.is_new(size) and size.node.expr.is_Symbol:
                self.extents[size.node.expr.name] = extent

    def require(self, guards: Iterable[Guard]) -> None:
        """Adds those that are new and can be checked before the program runs."""
        for guard in guards:
            is_new = guard not in self.guards and not cuts((guard.lhs, guard.rhs))
            if is_new and guard.decide() is not True:
                self.guards.add(guard)
                add_guards([guard])

    def assume(self, condition: Any) -> None:
        """Takes in an assertion. One about data may bound a size, or equate it with another."""
        if not isinstance(condition, SYMBOLIC):
            return
        with suppress(Unreadable):
            match tree := parsed(condition.node.expr):
                case ast.Compare(ast.Name(name), [ast.LtE()], [limit]):
                    self.bounds[name] = as_extent(limit, self.extents)
                case ast.Compare(ast.Name(name), [ast.Lt()], [limit]):
                    self.bounds[name] = as_extent(limit, self.extents) - 1
                case ast.Compare(ast.Name(name), [ast.Eq()], [other]) if self._is_cut(name):
                    self.extents[name] = as_extent(other, self.extents)
            self.require(as_guards(tree, self.extents))

    def _is_cut(self, name: str) -> bool:
        return bool(cuts([self.extents.get(name)]))

    def fitted(self, x: Value, shape: Iterable[Extent | None]) -> Value:
        """`x` with each extent that is given in the form in which it is."""
        for axis, extent in enumerate(shape):
            if extent is not None and extent != x.shape[axis]:
                x = self._conformed(x, axis, extent)
        return x

    def _conformed(self, x: Value, axis: int, extent: Extent) -> Value:
        """`x` with an extent that PyTorch takes its own to equal, and a check that it does."""
        own = x.shape[axis]
        if not cuts((own, extent)):
            self.require([Guard(own, "==", extent)])
            return x.reshape(*x.shape[:axis], extent, *x.shape[axis + 1 :])
        if Guard(own, "==", extent).decide():
            return x
        *_, capacity = upper_bounds(own)
        like = snp.zeros((*x.shape[:axis], capacity + 1, *x.shape[axis + 1 :]), snp.bool_)
        offset = within(own, extent, extent) - extent  # Zero, but it keeps the check.
        places = snp.arange(extent, dtype=snp.int64) + offset
        return snp.take(snp.pad_to_match(x, like, axis), places, axis, mode="clip")
