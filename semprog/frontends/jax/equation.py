"""What a translation of one JAX primitive works with."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import jax

from semprog.errors import FrontendError
from semprog.frontends.importers import JaxEquation
from semprog.frontends.jax.failures import typed_errors
from semprog.ir import Builder, Op, Program, Value
from semprog.ir.internal import table_of
from semprog.ir.regions import add_region
from semprog.types import Extent, Shape, TensorType
from semprog.types.dtypes import WIDE

if TYPE_CHECKING:
    from semprog.frontends.jax.importer import Importer

Translation: TypeAlias = Callable[..., Value | Sequence[Value]]
"""`translate(equation, *operands)` gives the results. The builder is current, so `snp` works."""

Translations: TypeAlias = dict[str, Translation]
"""Translations by the name of their primitive."""

Untranslatable = FrontendError.Untranslatable


class Equation(JaxEquation):
    """What users' translations see of an equation, and shortcuts for semprog's own."""

    def __init__(self, importer: Importer, eqn: Any) -> None:
        self.importer, self.eqn = importer, eqn
        self.name: str = eqn.primitive.name
        self.params: Mapping[str, Any] = eqn.params
        self.result_types = tuple(importer.dims.type_of(var.aval) for var in eqn.outvars)

    @property
    def builder(self) -> Builder:
        return self.importer.builder

    def extent(self, size: Any) -> Extent:
        return self.importer.dims.extent(size)

    def shape(self, sizes: Iterable[Any]) -> Shape:
        return tuple(map(self.extent, sizes))

    def emit(self, op: Op, *operands: Value) -> Value:
        """Adds an op that has one result."""
        (result,) = self.builder.add_op(op, *operands)
        return result

    def call(self, jaxpr: Any, *operands: Value) -> list[Value]:
        return self.importer.call(jaxpr, operands)

    def expand(self, function: Callable[..., Any], *operands: Value) -> list[Value]:
        avals = [self.importer.dims.abstract(x.type) for x in operands]
        return self.call(self.trace(function, avals), *operands)

    def trace(self, function: Callable[..., Any], avals: Sequence[Any]) -> Any:
        """A function's jaxpr, under the settings that JAX had where it met this equation."""
        dtypes = [*(x.dtype for x in avals), *(type.dtype.storage for type in self.result_types)]
        wide = jax.enable_x64.value or not WIDE.isdisjoint(dtypes)
        loc = table_of(self.builder).here()
        with typed_errors(self.name, loc), self.eqn.ctx.manager, jax.enable_x64(wide):
            return jax.make_jaxpr(function)(*avals)

    def region(
        self,
        make_op: Callable[[tuple[Program, ...]], Op],
        operands: Sequence[Value],
        parameters: Sequence[TensorType],
        jaxpr: Any,
        constants: Sequence[Value] = (),
    ) -> tuple[Value, ...]:
        """Adds an op whose one body is `jaxpr`, applied to `constants` and then `parameters`."""
        body = partial(self.call, jaxpr, *constants)
        return add_region(self.builder, make_op, operands, parameters, body)

    def refuse(self, reason: str) -> NoReturn:
        raise Untranslatable(self.name, reason)
