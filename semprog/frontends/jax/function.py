"""Turns a whole JAX function, with its pytrees, into a program."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from semprog.errors import FrontendError, ProgramBuildError
from semprog.frontends.jax.dimensions import Dimensions, is_key
from semprog.frontends.jax.importer import Importer
from semprog.frontends.jax.table import TRANSLATIONS
from semprog.frontends.jax.trees import Pytree
from semprog.frontends.tracing import add_parameters, function_name
from semprog.ir import Builder, Program
from semprog.ir.copying import require_guards
from semprog.types import Guard, TensorType
from semprog.types.dtypes import PYTHON_DEFAULTS, WIDE

_ASKED_FOR_CONTENTS = (
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
    jax.errors.NonConcreteBooleanIndexError,
    jax.errors.InconclusiveDimensionOperation,
)


def _is_array(leaf: object) -> bool:
    described = hasattr(leaf, "shape") and hasattr(leaf, "dtype") and not isinstance(leaf, type)
    return described or type(leaf) in PYTHON_DEFAULTS


def _type_of(leaf: Any) -> TensorType:
    if isinstance(leaf, TensorType):
        return leaf
    if type(leaf) in PYTHON_DEFAULTS:
        return TensorType(jax.dtypes.canonicalize_dtype(np.dtype(type(leaf))), ())
    return (
        Dimensions([]).type_of(leaf) if is_key(leaf.dtype) else TensorType(leaf.dtype, leaf.shape)
    )


def from_jax(function: Callable[..., Any], args: Sequence[Any]) -> Program:
    """Does the work of `sp.from_jax`."""
    builder = Builder(function_name(function))
    flattened = [Pytree.of(arg, _is_array) for arg in args]
    typed = [([_type_of(leaf) for leaf in leaves], nest) for leaves, nest in flattened]
    parameters, inputs = add_parameters(builder, function, typed)
    flat = [value for values in inputs for value in values]
    table = builder._table
    dims = Dimensions(table.dimensions())
    require_guards(table, [Guard(dim, ">=", 1) for dim in table.dimensions()], table.here())
    nests: list[Pytree] = []

    def flat_function(*arrays: Any) -> list[Any]:
        given = iter(arrays)
        trees = [p.nest.build([next(given) for _ in p.inputs]) for p in parameters]
        leaves, nest = Pytree.of(
            function(*trees), lambda x: _is_array(x) or jax.export.is_symbolic_dim(x)
        )
        nests.append(nest)
        return leaves

    examples = [leaf for leaves, _ in flattened for leaf in leaves]
    abstract = [
        leaf if type(leaf) in PYTHON_DEFAULTS else dims.abstract(value.type)
        for leaf, value in zip(examples, flat, strict=True)
    ]
    with jax.enable_x64(jax.enable_x64.value or any(value.dtype in WIDE for value in flat)):
        try:
            jaxpr = jax.make_jaxpr(flat_function)(*abstract)
        except jax.errors.TracerBoolConversionError as error:
            fix = "use jax.lax.cond or jnp.where"
            construct = "a Python branch on a JAX array"
            raise ProgramBuildError.UnsupportedControlFlow(construct, fix=fix) from error
        except _ASKED_FOR_CONTENTS as error:
            raise FrontendError.TracingFailed(builder.name, error) from error
        outputs = Importer(builder, dims, TRANSLATIONS).run(jaxpr, flat)
    return builder._freeze(outputs, nests[-1])._with(_parameters=parameters)
