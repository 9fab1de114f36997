"""Carries types between semprog and JAX, symbolic dimensions included."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Iterable
from typing import Any

import jax

from semprog._threads import AST_LOCK
from semprog.backends.jax.symbolic import SymbolicSizes
from semprog.errors import FrontendError
from semprog.frontends.jax.words import generator, is_key
from semprog.types import Dim, Extent, Guard, TensorType, max_dim, min_dim
from semprog.types.dims import product
from semprog.types.dtypes import BY_STORAGE, bool_, u32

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


def abstract(aval: Any) -> Any:
    """One of JAX's abstract values, in the form that tracing takes."""
    sharding = aval.sharding if aval.sharding.mesh.explicit_axes else None
    return jax.ShapeDtypeStruct(aval.shape, aval.dtype, weak_type=aval.weak_type, sharding=sharding)


class Dimensions(SymbolicSizes):
    """Some dimensions as JAX's symbolic sizes, and the way back."""

    def __init__(self, dims: Iterable[Dim], guards: Iterable[Guard] = ()) -> None:
        super().__init__(dims, guards)
        self._known: dict[str, Extent] = dict(self.variables)

    def extent(self, size: Any) -> Extent:
        """One of JAX's sizes as an extent. JAX's public way to take one apart is its text."""
        if not jax.export.is_symbolic_dim(size):
            return int(size)
        if (text := str(size)) not in self._known:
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

    def occur_in(self, text: str) -> bool:
        """Whether some text of JAX's mentions a symbolic size."""
        return any(re.search(rf"\b{name}\b", text) for name in self.variables)

    def type_of(self, aval: Any) -> TensorType:
        """The type of one of JAX's abstract values. A random key is its words."""
        dtype = aval.dtype if type(aval) is jax.core.ShapedArray else None
        if is_key(dtype):
            return TensorType(u32, [*map(self.extent, aval.shape), *generator(dtype)[1]])
        if dtype == jax.dtypes.float0:
            return TensorType(bool_, map(self.extent, aval.shape))
        if dtype not in BY_STORAGE:
            raise FrontendError.Untranslatable(f"a value of type {aval}", "no dtype matches it")
        return TensorType(dtype, map(self.extent, aval.shape))
