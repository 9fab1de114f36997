"""Tells jax2onnx, if the user has imported it, that semprog's own primitives compute nothing."""

import sys
from typing import Any

_MARKERS = ("semprog_forward_only", "semprog_watch")


class _Passing:
    """A plugin for a primitive whose results, if it has any, are its operands."""

    def lower(self, ctx: Any, eqn: Any) -> None:
        for operand, result in zip(eqn.invars, eqn.outvars, strict=False):
            ctx.bind_value_for_var(result, ctx.get_value_for_var(operand))


def introduce_primitives() -> None:
    """Call this within a caller's trace, which jax2onnx converts once it is complete."""
    module = sys.modules.get("jax2onnx.plugins.plugin_system")
    if plugins := getattr(module, "PLUGIN_REGISTRY", None):
        plugins.update({name: _Passing() for name in _MARKERS if name not in plugins})
