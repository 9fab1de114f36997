"""Stands JAX's symbolic sizes in for dimensions, for exporting and importing."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Iterable
from typing import Any

import jax

from semprog._threads import AST_LOCK
from semprog.errors import FrontendError
from semprog.types import Dim, Extent, Guard, TensorType, max_dim, min_dim
from semprog.types.dims import (
    dimensions,
    from_poly,
    map_guard,
    measure,
    normal_form,
    product,
    substitute,
)

_OPERATIONS: dict[object, Callable[..., Extent]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Pow: lambda base, exponent: product([base] * exponent),
    ast.USub: operator.neg,
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "max": max_dim,
    "min": min_dim,
}


class SymbolicSizes:
    """A JAX size for each dimension. JAX takes each of its variables to be at least 1.

    JAX never takes two variables for equal, so a guard `n == 2*m` makes `n` that expression. The
    other guards, and the bounds, become constraints.
    """

    def __init__(self, dims: Iterable[Dim], guards: Iterable[Guard] = ()) -> None:
        dims = list(dims)
        facts = [*guards, *(Guard(dim, "<=", dim.max) for dim in dims if dim.max is not None)]
        self.solved = _solve(facts)
        """The dimensions that the guards make equal to an expression of the others."""
        free = [dim for dim in dims if dim.name not in self.solved]
        self.variables = {f"d{position}": dim for position, dim in enumerate(free)}
        """The dimension that each of JAX's variables stands for."""
        self._known: dict[str, Extent] = dict(self.variables)
        draft = self._sizes(())
        remaining = [map_guard(fact, lambda e: substitute(e, self.solved)) for fact in facts]
        constraints = [text for fact in remaining for text in _constraints(fact, draft)]
        self.sizes = self._sizes(sorted(set(constraints), key=constraints.index))
        self.sizes.update({name: self.size(extent) for name, extent in self.solved.items()})

    def _sizes(self, constraints: Iterable[str]) -> dict[str, Any]:
        scope = jax.export.SymbolicScope(tuple(constraints))
        sizes = jax.export.symbolic_shape(",".join(self.variables), scope=scope)
        return {d.name or "": size for d, size in zip(self.variables.values(), sizes, strict=True)}

    def size(self, extent: Extent) -> Any:
        """An extent as JAX's size."""
        return measure(extent, self.sizes, jax.core.max_dim)

    def extent(self, size: Any) -> Extent:
        """One of JAX's sizes as an extent. JAX's public way to take one apart is its text."""
        if not jax.export.is_symbolic_dim(size):
            return int(size)
        return self.parse(str(size))

    def parse(self, text: str) -> Extent:
        if text not in self._known:
            with AST_LOCK:
                tree = ast.parse(text.replace("^", "**"), mode="eval")
            self._known[text] = self._read(tree.body)
        return self._known[text]

    def _read(self, node: ast.expr) -> Extent:
        match node:
            case ast.Constant(int(value)):
                return value
            case ast.Name(name) if name in self._known:
                return self._known[name]
            case ast.BinOp(left, op, right):
                return _OPERATIONS[type(op)](self._read(left), self._read(right))
            case ast.UnaryOp(sign, operand):
                return _OPERATIONS[type(sign)](self._read(operand))
            case ast.Call(ast.Name(name), args) if name in _OPERATIONS:
                return _OPERATIONS[name](*map(self._read, args))
        raise FrontendError.Untranslatable(f"size {ast.unparse(node)}", "no input has it")

    def renamed(self, text: str) -> str:
        """A message of JAX's, with the dimensions' own names."""
        return re.sub(r"\bd\d+\b", lambda found: str(self.variables.get(found[0], found[0])), text)

    def abstract(self, type: TensorType) -> Any:
        """A type as JAX's description of an array."""
        return jax.ShapeDtypeStruct(tuple(map(self.size, type.shape)), type.dtype.storage)


def _solve(guards: Iterable[Guard]) -> dict[str, Extent]:
    solved: dict[str, Extent] = {}
    for guard in guards:
        if guard.relation != "==":
            continue
        difference = substitute(guard.lhs - guard.rhs, solved)
        for dim in reversed(dimensions([difference])):
            solutions = (dim - difference, dim + difference)
            found = next((e for e in solutions if dim not in dimensions([e])), None)
            if found is not None:
                step = {dim.name or "": found}
                solved = {**{name: substitute(e, step) for name, e in solved.items()}, **step}
                break
    return solved


def _constraints(guard: Guard, sizes: dict[str, Any]) -> list[str]:
    if guard.decide() is True and guard.relation == "==":
        return []
    lhs, rhs = (measure(side, sizes, jax.core.max_dim) for side in (guard.lhs, guard.rhs))
    if not jax.export.is_symbolic_dim(lhs - rhs):
        return []
    if guard.relation != "==":
        return [f"{lhs} {guard.relation} {rhs}"]
    # JAX rewrites the left side of an equality to the right, and the left must be one term.
    terms = sorted(normal_form(guard)[0], key=lambda term: [-atom.depth for atom in term[0]] or [1])
    sign = 1 if terms[0][1] > 0 else -1
    lead = from_poly(((terms[0][0], abs(terms[0][1])),))
    rest = lead - sign * from_poly(normal_form(guard)[0])
    return [" == ".join(str(measure(side, sizes, jax.core.max_dim)) for side in (lead, rest))]
