"""Turns a whole JAX function, with its pytrees, into a program."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from semprog.frontends.jax import trees
from semprog.frontends.jax.dimensions import Dimensions
from semprog.frontends.jax.failures import typed_errors
from semprog.frontends.jax.importer import Importer
from semprog.frontends.jax.table import TRANSLATIONS
from semprog.frontends.jax.widths import import_function
from semprog.frontends.jax.words import generator, is_key
from semprog.frontends.tracing import add_parameters, function_name
from semprog.ir import Builder, Program, Value
from semprog.ir.builder import freeze
from semprog.ir.copying import require_guards
from semprog.ir.internal import table_of
from semprog.ir.nests import Nest
from semprog.types import DType, Guard, TensorType
from semprog.types.dtypes import u32


def from_jax(function: Callable[..., Any], args: Sequence[Any], *, calls: bool) -> Program:
    """Does the work of `sp.from_jax`."""
    builder = Builder(function_name(function))
    flattened = [trees.flatten(arg, f"argument {i}") for i, arg in enumerate(args)]
    typed = [([_type_of(leaf) for leaf in leaves], nest) for leaves, nest in flattened]
    parameters, inputs = add_parameters(builder, function, typed)
    flat = [value for values in inputs for value in values]
    table = table_of(builder)
    named = [dim for dim, _ in table.scope.dims.values()]
    dims = Dimensions(named)
    require_guards(table, [Guard(dim, ">=", 1) for dim in named], table.here())
    nests: list[Nest] = []

    def flat_function(*arrays: Any) -> list[Any]:
        given = iter(arrays)
        result = function(*(p.nest.build([next(given) for _ in p.inputs]) for p in parameters))
        leaves, nest = trees.flatten(result, "the result")
        nests.append(nest)
        return leaves

    examples = [leaf for leaves, _ in flattened for leaf in leaves]

    def trace(dtypes: Sequence[DType]) -> Any:
        abstract = [
            dims.abstract(TensorType(dtype, x.shape)).update(weak_type=_is_weak(leaf))
            for dtype, x, leaf in zip(dtypes, flat, examples, strict=True)
        ]
        with typed_errors(builder.name):
            return jax.make_jaxpr(flat_function)(*abstract)

    with jax.core.eval_context():
        outputs = import_function(
            Importer(builder, dims, TRANSLATIONS, calls=calls), trace, flat, examples
        )
    return freeze(builder, outputs, nests[0], parameters)


def _type_of(leaf: Any) -> TensorType:
    if isinstance(leaf, TensorType | Value):
        return TensorType(leaf.dtype, leaf.shape)
    if not hasattr(leaf, "shape"):
        return TensorType(jax.dtypes.result_type(leaf), ())
    if is_key(leaf.dtype):
        return TensorType(u32, (*leaf.shape, *generator(leaf.dtype)[1]))
    return TensorType(leaf.dtype, leaf.shape)


def _is_weak(leaf: object) -> bool:
    """Whether an example yields to the dtype of what it meets, as a Python number does."""
    number = isinstance(leaf, int | float | complex) and not isinstance(leaf, bool | np.generic)
    return number or getattr(leaf, "weak_type", False)
