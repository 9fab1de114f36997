"""The importers' entry points, which import their libraries only when they are called."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from semprog.errors.argument import require_type
from semprog.ir import Program

if TYPE_CHECKING:
    from jax.extend.core import Primitive

    from semprog.frontends.jax.equation import Translation


def from_jax(fn: Callable[..., Any], /, *args: Any) -> Program:
    """The program of a JAX function. It takes and gives the function's own pytrees.

    Each argument is an example array, a `TensorType`, or a pytree of them. The arrays that `fn`
    closes over become bindings. Named dimensions stay symbolic, guarded to be at least 1.
    """
    from semprog.frontends.jax import function  # noqa: PLC0415

    return function.from_jax(fn, args)


def register_jax_primitive(primitive: str | Primitive, translation: Translation) -> None:
    """Teaches `from_jax` a primitive, given itself or by name, replacing any earlier translation.

    `translation(equation, *operands)` gives the results as values. The equation has the
    primitive's `params` and its `result_types`.
    """
    from jax.extend.core import Primitive  # noqa: PLC0415

    from semprog.frontends.jax.table import TRANSLATIONS  # noqa: PLC0415

    require_type(primitive, str | Primitive, "primitive")
    name = primitive if isinstance(primitive, str) else primitive.name
    TRANSLATIONS[name] = require_type(translation, Callable, "translation")
