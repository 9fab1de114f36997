"""Traces a call: as a jitted function that all calls of its body at those sizes share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import jax

from semprog.ir import Op
from semprog.ir.call import Call, extents_at_call
from semprog.ir.extension import has_rule
from semprog.ir.foreign import held
from semprog.ir.internal import block_of
from semprog.ir.nodes import Node, leaving_cuts
from semprog.types.polynomials import CUT

if TYPE_CHECKING:
    from semprog.backends.jax.tracer import Tracer

POLICIES = {
    "nothing": jax.checkpoint_policies.nothing_saveable,
    "dots": jax.checkpoint_policies.dots_saveable,
    "everything": jax.checkpoint_policies.everything_saveable,
}


LOWERED_OPS: WeakKeyDictionary[Any, Op] = WeakKeyDictionary()
"""The extension op that each of some jaxprs is. One that JAX has transformed is another object."""


def call_as_itself(op: Op, rule: Callable[..., Any], operands: Sequence[jax.Array]) -> Any:
    """`rule(*operands)`, as a jitted function that an import can know for this op."""
    named: Any = partial(rule)
    named.__name__ = op.name
    results = (jitted := jax.jit(named))(*operands)
    LOWERED_OPS[jitted.trace(*operands).jaxpr] = op
    return results


def call_function(run: Tracer, node: Node, operands: Sequence[jax.Array]) -> list[jax.Array]:
    """The results of a call. The sizes of the cuts that leave it become known to `run`."""
    op: Any = node.op
    inner = run.within(extents_at_call(op, node.operand_types))
    sizes = tuple(
        (name, size if isinstance(size, int) else str(size)) for name, size in inner.sizes.items()
    )
    # A host callback's error says which call it is from, so a body with one is not shared.
    hosted = any(not has_rule(each, "lower") for each in node.bodies[0].extensions)
    form = op.label, op.checkpoint, op.prevent_cse, op.policy, run.path if hosted else ()
    key = node.bodies[0], sizes, tuple(inner.true_sizes), form
    if key not in run.functions:
        run.functions[key] = _jitted(op, inner)
    run.status, found, results = run.functions[key](run.status, inner.true_sizes, *operands)
    run.true_sizes.update({f"{CUT}{n}": size for n, size in enumerate(found, op.number or 0)})
    return run.fitted(results, [type.shape for type in node.result_types])


def _jitted(op: Call, like: Tracer) -> Callable[..., Any]:
    def function(status: Any, true_sizes: dict[str, Any], *arrays: jax.Array) -> Any:
        run = copy(like)
        run.status, run.true_sizes = status, dict(true_sizes)
        results = run.run(op.bodies[0], arrays)
        return run.status, [run.true_size(cut) for cut in leaving_cuts(op)], results

    function.__name__ = op.label
    if op.checkpoint is None or block_of(op.bodies[0]).effects:
        return jax.jit(function)  # Effects happen once, so what has them is not computed again.
    policy = held(op.policy) or POLICIES[op.checkpoint]
    return jax.checkpoint(function, prevent_cse=op.prevent_cse, policy=policy)
