"""Carries a primitive that has no translation as an extension op, which JAX itself runs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import jax
import numpy as np

from semprog.errors import FileError
from semprog.errors.location import resolve
from semprog.frontends.jax.dimensions import is_key
from semprog.frontends.jax.equation import Equation
from semprog.frontends.jax.versions import bind
from semprog.ir import Alias, Effect, ExtensionOp, Resource, Value
from semprog.remarks import Reason, RemarkKind, emit
from semprog.types import DType, Shape, TensorType
from semprog.types.dtypes import BY_STORAGE, WIDE


def replay(eqn: Any, arrays: Sequence[Any]) -> list[Any]:
    """Runs an equation on arrays, with random keys as their words on the way in and out."""
    operands = [_to_jax(x, var.aval) for x, var in zip(arrays, eqn.invars, strict=True)]
    return [_from_jax(result) for result in bind(eqn, operands)]


def _to_jax(array: Any, aval: Any) -> Any:
    if aval.dtype == jax.dtypes.float0:
        return np.zeros(array.shape, aval.dtype)
    return jax.random.wrap_key_data(array, impl="threefry2x32") if is_key(aval.dtype) else array


def _from_jax(result: Any) -> Any:
    if getattr(result, "dtype", None) == jax.dtypes.float0:
        return np.zeros(result.shape, bool)
    keyed = isinstance(result, jax.Array) and is_key(result.dtype)
    return jax.random.key_data(result) if keyed else result


@dataclass(frozen=True)
class Opaque(ExtensionOp):
    """One equation of a jaxpr."""

    family = "semprog.jax_primitive.v1"
    primitive: str
    parameters: str
    results: tuple[tuple[DType, Shape], ...]
    eqn: Any = field(compare=False, repr=False)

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
        with jax.enable_x64(not WIDE.isdisjoint(dtypes)):
            return [np.asarray(result) for result in jax.jit(self.lower)(*arrays)]

    def __reduce__(self) -> NoReturn:
        raise FileError.NotSavable(self.primitive, self._unsavable)

    def __copy__(self) -> Opaque:
        return Opaque(self.primitive, self.parameters, self.results, self.eqn)


def carry(e: Equation, operands: Sequence[Value], reason: str) -> Sequence[Value]:
    """Adds the equation as an opaque op, with a remark that says why."""
    parameters = re.sub(r" at 0x[0-9a-f]+", "", str(dict(sorted(e.params.items()))))
    variables = e._importer.dims.variables
    if any(re.search(rf"\b{name}\b", parameters) for name in variables):
        e.refuse(f"{reason}, and its parameters hold symbolic sizes; import it at exact sizes")
    results = tuple((type.dtype, type.shape) for type in e.result_types)
    values = e.builder.add_op(Opaque(e.name, parameters, results, e._eqn), *operands)
    emit(
        RemarkKind.MISSED,
        Reason.OPAQUE_PRIMITIVE,
        category="from_jax",
        function=e.builder.name,
        message=f"{e.name} is carried as an opaque op: {reason}",
        args={"primitive": e.name},
        location=resolve(e.builder._table.here()),
    )
    return values
