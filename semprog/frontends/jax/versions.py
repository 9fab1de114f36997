"""Everything in the importer that depends on the version of JAX."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


def open_jaxpr(jaxpr: Any) -> tuple[Any, list[Any], list[Any]]:
    """A jaxpr's equations' owner, its variables for constants and then inputs, and the constants.

    Up to JAX 0.10 a `ClosedJaxpr` wraps a `Jaxpr`. Later they are one class.
    """
    inner = getattr(jaxpr, "jaxpr", jaxpr)
    return inner, [*inner.constvars, *inner.invars], list(getattr(jaxpr, "consts", ()))


def scan_counts(params: Mapping[str, Any]) -> tuple[int, int]:
    """How many of a scan's operands are constants, and how many are its carry."""
    if "num_carry" in params:
        return params["num_consts"], params["num_carry"]
    constants, carry, _ = params["ft_in"].unpack()
    return len(constants), len(carry)


def bind(eqn: Any, operands: list[Any]) -> list[Any]:
    """Applies an equation's primitive again, with any derivative rule that it holds."""
    params = eqn.primitive.get_bind_params(eqn.params)
    with eqn.ctx.manager:
        results = eqn.primitive.bind(*operands, **params)
    return list(results) if eqn.primitive.multiple_results else [results]
