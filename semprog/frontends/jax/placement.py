"""Translations of the primitives that say where to compute, or what to save for a backward pass."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax

from semprog import ops
from semprog.frontends.jax.equation import Equation, Translations
from semprog.ir import Value
from semprog.ir.foreign import Foreign
from semprog.remarks import Reason, RemarkKind, emit


def _sharded(e: Equation, x: Value, sharding: Any) -> Value:
    if not isinstance(sharding, jax.sharding.NamedSharding):
        return _dropped(e, x)[0]
    text = f"{tuple(sharding.spec)} over {dict(sharding.mesh.shape)}"
    return e.emit(ops.Hint("sharding", text, Foreign(sharding, "sharding")), x)


def _dropped(e: Equation, *operands: Value) -> Sequence[Value]:
    message = f"{e.name} is left out; sp.lower places a program"
    emit(
        RemarkKind.MISSED,
        Reason.DROPPED,
        category="from_jax",
        function=e.builder.name,
        message=message,
    )
    return operands


def _device_put(e: Equation, *operands: Value) -> Sequence[Value]:
    pairs = zip(operands, e.params["devices"], strict=True)
    return [x if device is None else _sharded(e, x, device) for x, device in pairs]


def with_out_sharding(e: Equation, results: list[Value]) -> list[Value]:
    """An equation's results, with the sharding that it asks for them."""
    asked = e.params.get("out_sharding") or (
        e.name != "sharding_constraint" and e.params.get("sharding")
    )
    if not isinstance(asked, jax.sharding.NamedSharding) or not any(asked.spec):
        return results
    return [_sharded(e, y, asked) for y in results]


TRANSLATIONS: Translations = {
    "device_put": _device_put,
    "layout_constraint": _dropped,
    "name": lambda e, x: e.emit(ops.Hint("name", e.params["name"]), x),
    "pvary": lambda e, *operands: operands,
    "sharding_constraint": lambda e, x: _sharded(e, x, e.params["sharding"]),
    **dict.fromkeys(
        ("mesh_cast", "reshard"), lambda e, x: _sharded(e, x, e.params["dst_sharding"])
    ),
}
