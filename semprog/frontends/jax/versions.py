"""Everything in the importer that depends on the version of JAX."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from types import CodeType
from typing import Any

HIGH_LEVEL = "call_hi_primitive"
"""The primitive that applies an object which defines its own expansion and derivatives."""

UNTRANSPOSED = ("custom_lin", "call_hi_primitive_linearized")
"""What forward mode leaves of a function that has only a reverse-mode rule."""

CALLS = (
    "call",
    "closed_call",
    "composite",
    "eval_jaxpr",
    "jit",
    "remat2",
    "remat_opt",
)
"""The primitives that only call a jaxpr."""

_EXPANSION_DIFFERENTIATES = frozenset(
    {"CheckpointName", "Einsum", "Nonzero", "RematTraced", "Scan3", "SearchSorted"}
)


def open_jaxpr(jaxpr: Any) -> tuple[Any, list[Any], list[Any]]:
    """A jaxpr's equations' owner, its variables for constants and then inputs, and the constants.

    Up to JAX 0.10 a `ClosedJaxpr` wraps a `Jaxpr`. Later they are one class.
    """
    inner = getattr(jaxpr, "jaxpr", jaxpr)
    return inner, [*inner.constvars, *inner.invars], list(getattr(jaxpr, "consts", ()))


def callee(params: Mapping[str, Any]) -> Any:
    """The jaxpr that one of `CALLS` calls."""
    return next(params[n] for n in ("jaxpr", "call_jaxpr", "call", "fwd_jaxpr") if n in params)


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


def starts_trace(code: CodeType) -> bool:
    """Whether this is a function of JAX's that traces another to a jaxpr."""
    return code.co_name.startswith("trace_to_jaxpr")


def expansion(eqn: Any) -> Callable[..., Any]:
    """What a high-level primitive computes, as a function of its flat operands."""
    return partial(eqn.primitive.to_lojax, **eqn.params)


def implementation(eqn: Any) -> Callable[..., Any] | None:
    """A primitive's own definition in terms of others, where JAX lets that be traced."""
    definition = eqn.primitive.impl
    return None if isinstance(definition, partial) else partial(definition, **eqn.params)


def rule_name(eqn: Any) -> str | None:
    """The name of the function whose derivative rule an equation holds; None if it needs none."""
    if eqn.primitive.name == HIGH_LEVEL:
        name = type(eqn.params["_prim"]).__name__
        return None if name in _EXPANSION_DIFFERENTIATES else name
    if eqn.primitive.name == "custom_vmap_call":
        return str(open_jaxpr(eqn.params["call"])[0].debug_info.func_name)
    if "call_jaxpr" not in eqn.params:
        return str(eqn.primitive.name)
    return str(
        eqn.params.get("name") or open_jaxpr(eqn.params["call_jaxpr"])[0].debug_info.func_name
    )


def needs_reverse_mode(eqn: Any) -> bool:
    """Whether a rule's gradient is other than the transpose of the ops that its tangent takes."""
    if eqn.primitive.name != HIGH_LEVEL:
        return bool(eqn.primitive.name == "custom_vjp_call")
    *own, _base, _object = type(eqn.params["_prim"]).__mro__
    defined = {name for cls in own for name in vars(cls)}
    if own[0].__name__ in ("CustomJVPTraced", "CustomVJPTraced"):
        return own[0].__name__ == "CustomVJPTraced"
    return "transpose" in defined or "jvp" not in defined
