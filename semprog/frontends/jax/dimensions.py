"""Carries types between semprog and JAX, symbolic dimensions included."""

from __future__ import annotations

import re
from typing import Any

import jax

from semprog.backends.jax.symbolic import SymbolicSizes
from semprog.errors import FrontendError
from semprog.frontends.jax.words import generator, is_key
from semprog.types import TensorType
from semprog.types.dtypes import BY_STORAGE, bool_, u32


def abstract(aval: Any) -> Any:
    """One of JAX's abstract values, in the form that tracing takes."""
    sharding = aval.sharding if aval.sharding.mesh.explicit_axes else None
    return jax.ShapeDtypeStruct(aval.shape, aval.dtype, weak_type=aval.weak_type, sharding=sharding)


class Dimensions(SymbolicSizes):
    """Some dimensions as JAX's symbolic sizes, and JAX's types as ours."""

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
