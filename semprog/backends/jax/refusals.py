"""Makes JAX's transformations raise typed errors where they would go wrong."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import jax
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


def _refuse_derivative(*args: object, op: str) -> NoReturn:
    reason = "it has effects, which JAX may drop or move when it differentiates"
    raise LoweringError.NotDifferentiable(op, reason)


def _refuse_batch(*args: object, op: str) -> NoReturn:
    raise LoweringError.NotBatchable(op)


# An identity that refuses to be transformed. Partial evaluation is where `grad` of a `scan` loses
# effects, even those that no derivative flows through.
_tripwire = Primitive("semprog_effects")
_tripwire.multiple_results = True
_tripwire.def_impl(lambda *arrays, op: arrays)
_tripwire.def_abstract_eval(lambda *types, op: types)
mlir.register_lowering(_tripwire, lambda context, *arrays, op: arrays)
ad.primitive_jvps[_tripwire] = _refuse_derivative
partial_eval.custom_partial_eval_rules[_tripwire] = _refuse_derivative
partial_eval.partial_eval_jaxpr_custom_rules[_tripwire] = lambda *args: _refuse_derivative(
    op=args[-1].params["op"]
)
batching.primitive_batchers[_tripwire] = _refuse_batch


def untransformed(arrays: Sequence[Any], op: str) -> list[jax.Array]:
    """The arrays, on the way into effects that must not be batched or differentiated."""
    return list(_tripwire.bind(*arrays, op=op))
