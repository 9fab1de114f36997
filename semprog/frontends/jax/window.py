"""Translations of the primitives that slide a window."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

from semprog import ops
from semprog.frontends.jax.equation import Equation, Translations
from semprog.frontends.jax.reduction import fold
from semprog.ir import Value
from semprog.ops.window import Selection, WindowReduction
from semprog.types import Shape

_SELECTS: dict[str, Literal["max", "min"]] = {"ge": "max", "le": "min"}


def _geometry(e: Equation) -> dict[str, Any]:
    return {
        "window": e.shape(e.params["window_dimensions"]),
        "strides": _steps(e, "window_strides"),
        "padding": _padding(e),
        "base_dilation": _steps(e, "base_dilation"),
        "window_dilation": _steps(e, "window_dilation"),
    }


def _steps(e: Equation, name: str) -> Shape | None:
    """Strides or dilations; None if they are the default."""
    steps = e.shape(e.params.get(name, ()))
    if not all(isinstance(step, int) for step in steps):
        e.refuse(f"its parameter {name} is symbolic")
    return steps if any(step != 1 for step in steps) else None


def _padding(e: Equation) -> tuple[Shape, ...] | None:
    padding = tuple(map(e.shape, e.params["padding"]))
    return padding if any(pair != (0, 0) for pair in padding) else None


def _window_reduction(op: type[WindowReduction], e: Equation, x: Value) -> Value:
    return e.emit(op(**_geometry(e)), x)


def _reduce_window(e: Equation, *operands: Value) -> Sequence[Value]:
    return fold(e, partial(ops.ReduceWindow, **_geometry(e)), operands)


def _selection(op: type[Selection], e: Equation, *operands: Value) -> Value:
    if (comparison := e.params["select_prim"].name) not in _SELECTS:
        e.refuse(f"it selects by {comparison}")
    return e.emit(op(**_geometry(e), select=_SELECTS[comparison]), *operands)


TRANSLATIONS: Translations = {
    "reduce_window": _reduce_window,
    "reduce_window_max": partial(_window_reduction, ops.ReduceWindowMax),
    "reduce_window_min": partial(_window_reduction, ops.ReduceWindowMin),
    "reduce_window_sum": partial(_window_reduction, ops.ReduceWindowSum),
    "select_and_gather_add": partial(_selection, ops.SelectAndGatherAdd),
    "select_and_scatter_add": partial(_selection, ops.SelectAndScatterAdd),
}
