"""Carries a primitive that has no translation as an extension op, which JAX itself runs."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NoReturn

import jax
import numpy as np

from semprog.errors import FileError
from semprog.errors.location import resolve
from semprog.frontends.jax.equation import Equation
from semprog.frontends.jax.words import replay
from semprog.ir import Alias, Effect, ExtensionOp, Resource, Value
from semprog.ir.internal import table_of
from semprog.remarks import Reason, RemarkKind, emit
from semprog.types import DType, Shape, TensorType
from semprog.types.dtypes import BY_STORAGE, WIDE


@dataclass(frozen=True)
class Opaque(ExtensionOp):
    """One equation of a jaxpr."""

    family = "semprog.jax_primitive.v1"
    primitive: str
    parameters: str
    results: tuple[tuple[DType, Shape], ...]
    eqn: Any = field(compare=False, repr=False)
    compiled: Callable[..., Any] = field(compare=False, repr=False)

    _unsavable = "it is a JAX primitive with no translation; see sp.register_jax_primitive"
    _lowers_effects = True

    def effects(self) -> list[Effect]:
        return [Effect.write(Resource("semprog.jax_effects.v1"))] if self.eqn.effects else []

    def aliases(self) -> list[Alias]:
        return [Alias.fresh(output) for output in range(len(self.results))]

    def infer(self, *types: TensorType) -> list[TensorType]:
        return [TensorType(*result) for result in self.results]

    def lower(self, *arrays: Any) -> list[Any]:
        return replay(self.eqn, arrays)

    def evaluate(self, *arrays: Any) -> list[Any]:
        dtypes = [*(BY_STORAGE[x.dtype] for x in arrays), *(dtype for dtype, _ in self.results)]
        with jax.core.eval_context(), jax.enable_x64(not WIDE.isdisjoint(dtypes)):
            results = [np.array(result) for result in self.compiled(arrays)]
        if self.eqn.effects:
            jax.effects_barrier()
        return results

    def __reduce__(self) -> NoReturn:
        raise FileError.NotSavable(self.primitive, self._unsavable)

    def __copy__(self) -> Opaque:
        return replace(self)


def carry(e: Equation, operands: Sequence[Value], reason: str) -> Sequence[Value]:
    """Adds the equation as an opaque op, with a remark that says why."""
    with e.eqn.ctx.manager:  # The one setting that JAX keeps with an equation and that shows.
        settings = {} if jax.threefry_partitionable.value else {"threefry_partitionable": False}
    parameters = re.sub(r" at 0x[0-9a-f]+", "", str(dict(sorted(e.params.items())) | settings))
    if e.importer.dims.occur_in(parameters):
        e.refuse(f"{reason}, and its parameters hold symbolic sizes; import it at exact sizes")
    results = tuple((type.dtype, type.shape) for type in e.result_types)
    op = Opaque(e.name, parameters, results, e.eqn, jax.jit(partial(replay, e.eqn)))
    values = e.builder.add_op(op, *operands)
    emit(
        RemarkKind.MISSED,
        Reason.OPAQUE_PRIMITIVE,
        category="from_jax",
        function=e.builder.name,
        message=f"{e.name} is carried as an opaque op: {reason}",
        args={"primitive": e.name},
        location=resolve(table_of(e.builder).here()),
    )
    return values
