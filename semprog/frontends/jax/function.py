"""Turns a whole JAX function, with its pytrees, into a program."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np

from semprog.errors import FrontendError, ProgramBuildError, SemprogError
from semprog.frontends.jax import trees
from semprog.frontends.jax.dimensions import Dimensions
from semprog.frontends.jax.importer import Importer
from semprog.frontends.jax.locations import error_site
from semprog.frontends.jax.table import TRANSLATIONS
from semprog.frontends.jax.words import generator, is_key
from semprog.frontends.tracing import add_parameters, function_name
from semprog.ir import Builder, Program, Value
from semprog.ir.copying import require_guards
from semprog.ir.nests import Nest
from semprog.types import Guard, TensorType
from semprog.types.dtypes import WIDE, u32


def from_jax(function: Callable[..., Any], args: Sequence[Any]) -> Program:
    """Does the work of `sp.from_jax`."""
    builder = Builder(function_name(function))
    flattened = [trees.flatten(arg, f"argument {i}") for i, arg in enumerate(args)]
    typed = [([_type_of(leaf) for leaf in leaves], nest) for leaves, nest in flattened]
    parameters, inputs = add_parameters(builder, function, typed)
    flat = [value for values in inputs for value in values]
    table = builder._table
    dims = Dimensions(table.dimensions())
    require_guards(table, [Guard(dim, ">=", 1) for dim in table.dimensions()], table.here())
    nests: list[Nest] = []

    def flat_function(*arrays: Any) -> list[Any]:
        given = iter(arrays)
        result = function(*(p.nest.build([next(given) for _ in p.inputs]) for p in parameters))
        leaves, nest = trees.flatten(result, "the result")
        nests.append(nest)
        return leaves

    examples = (leaf for leaves, _ in flattened for leaf in leaves)
    abstract = [
        dims.abstract(value.type).update(weak_type=_is_weak(leaf))
        for leaf, value in zip(examples, flat, strict=True)
    ]
    wide = jax.enable_x64.value or any(value.dtype in WIDE for value in flat)
    with jax.core.eval_context(), jax.enable_x64(wide):
        with _typed_errors(builder.name):
            jaxpr = jax.make_jaxpr(flat_function)(*abstract)
        outputs = Importer(builder, dims, TRANSLATIONS).run(jaxpr, flat)
    return builder._freeze(outputs, nests[-1])._with(_parameters=parameters)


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


@contextmanager
def _typed_errors(name: str) -> Iterator[None]:
    try:
        yield
    except SemprogError:
        raise
    except jax.errors.TracerBoolConversionError as error:
        construct, fix = "a Python branch on a JAX array", "use jax.lax.cond or jnp.where"
        refusal = ProgramBuildError.UnsupportedControlFlow(construct, fix=fix)
        raise refusal._at(error_site(error)) from error
    except Exception as error:
        raise FrontendError.TracingFailed(name, error)._at(error_site(error)) from error
