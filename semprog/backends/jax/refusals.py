"""Makes JAX's transformations raise typed errors where they would fail or go wrong."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import jax
import numpy as np
from jax import lax
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir, partial_eval

from semprog.errors import LoweringError


def without_derivative(function: Callable[..., Any], op: str, reason: str) -> Callable[..., Any]:
    """`function`, but differentiating through it is refused."""

    def refuse(primals: object, tangents: object) -> NoReturn:
        raise LoweringError.NotDifferentiable(op, reason)

    wrapped = jax.custom_jvp(lambda *args: function(*args))
    wrapped.defjvp(refuse)
    return wrapped


def _refuse_split(*args: object, op: str) -> NoReturn:
    reason = "it has effects, which JAX would drop, move or repeat here, as it does in a loop"
    raise LoweringError.NotDifferentiable(op, reason)


def _refuse_batch(*args: object, op: str) -> NoReturn:
    raise LoweringError.NotBatchable(op)


def _zero(*arrays: object, op: str) -> jax.Array:
    return jax.numpy.zeros((), np.int32)


# To differentiate a loop, JAX splits its body by partial evaluation. That is where it loses
# effects, even those that no derivative flows through.
_tripwire = Primitive("semprog_tripwire")
_tripwire.def_impl(_zero)
_tripwire.def_abstract_eval(lambda *types, op: jax.core.ShapedArray((), np.dtype(np.int32)))
mlir.register_lowering(_tripwire, mlir.lower_fun(_zero, multiple_results=False))
ad.primitive_jvps[_tripwire] = _refuse_split
partial_eval.custom_partial_eval_rules[_tripwire] = _refuse_split
partial_eval.partial_eval_jaxpr_custom_rules[_tripwire] = lambda *args: _refuse_split(
    op=args[-1].params["op"]
)
batching.primitive_batchers[_tripwire] = _refuse_batch


def tripwire(arrays: Sequence[Any], op: str) -> Any:
    """A zero for an effect to depend on. It refuses to be split, and these arrays to be batched."""
    return _tripwire.bind(*lax.stop_gradient(list(arrays)), op=op)


def _refuse_transpose(cotangent: object, _: object) -> list[None]:
    if isinstance(cotangent, ad.Zero):
        return [None]
    reason = "reverse mode needs a known number of steps; use sp.scan, or forward mode"
    raise LoweringError.NotDifferentiable("while", reason)


_forward_only = Primitive("semprog_forward_only")
_forward_only.def_impl(lambda x: x)
_forward_only.def_abstract_eval(lambda type: type)
mlir.register_lowering(_forward_only, lambda context, x: [x])
ad.deflinear2(_forward_only, _refuse_transpose)
batching.defvectorized(_forward_only)


def forward_only(x: jax.Array) -> Any:
    """A result of a `while`, whose tangent refuses to be transposed before JAX's loop would."""
    return _forward_only.bind(x) if jax.numpy.issubdtype(x.dtype, np.inexact) else x


def _refuse_tangent(*args: object, op: str, reason: str, transposes: bool) -> NoReturn:
    raise LoweringError.NotDifferentiable(op, reason)


def _transpose_refused(cotangent: Any, _: object, **params: Any) -> list[Any]:
    if not (params["transposes"] or isinstance(cotangent, ad.Zero)):
        _refuse_tangent(**params)
    return [cotangent]


_refused = Primitive("semprog_refused")
_refused.def_impl(_refuse_tangent)
_refused.def_abstract_eval(lambda type, **params: type)
mlir.register_lowering(_refused, _refuse_tangent)
ad.deflinear2(_refused, _transpose_refused)
batching.defvectorized(_refused)


def refused(tangent: Any, op: str, reason: str, *, transposes: bool = False) -> Any:
    """A tangent that refuses to be used, or if it `transposes`, only to be computed."""
    return _refused.bind(tangent, op=op, reason=reason, transposes=transposes)


def reverse_only(arrays: Sequence[jax.Array], op: str) -> Any:
    """The operands of a `custom_vjp`, whose tangents may be transposed but refuse to be computed.

    They pass together, so that a derivative by one lifts the refusal for all, as it does JAX's.
    """

    reason = "its custom rule is for reverse mode only; use jax.grad or jax.vjp"

    def mark(tangent: Any) -> Any:
        still = isinstance(tangent, SymbolicZero) or tangent.dtype == jax.dtypes.float0
        return tangent if still else refused(tangent, op, reason, transposes=True)

    identity = jax.custom_jvp(lambda *arrays: arrays)
    identity.defjvp(lambda xs, tangents: (xs, tuple(map(mark, tangents))), symbolic_zeros=True)
    return identity(*arrays)
