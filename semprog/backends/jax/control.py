"""JAX rules for the ops that run bodies. Each threads the status of host callbacks through."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import jax
from jax import lax

from semprog import ops
from semprog.autodiff.rules import rule_of
from semprog.backends.jax.calls import call_as_itself
from semprog.backends.jax.custom import Ruled
from semprog.backends.jax.refusals import forward_only
from semprog.backends.rules import Rules
from semprog.ir import ExtensionOp
from semprog.ir.facts import split_captures
from semprog.ir.internal import block_of

if TYPE_CHECKING:
    from semprog.backends.jax.tracer import Tracer


def _cond(op: ops.Cond, run: Tracer, predicate: jax.Array, *captures: jax.Array) -> Any:
    branches = [partial(run.thread, body) for body in op.bodies]
    run.status, results = lax.cond(predicate, *branches, run.status, captures)
    return results


def _switch(op: ops.Switch, run: Tracer, index: jax.Array, *captures: jax.Array) -> Any:
    branches = [partial(run.thread, body) for body in op.bodies]
    run.status, results = lax.switch(index, branches, run.status, captures)
    return results


def _while(op: ops.While, run: Tracer, *operands: jax.Array) -> Any:
    carry = _iterate(op, run, *operands)
    return list(map(forward_only, carry)) if run.for_caller else carry


def _iterate(op: ops.While, run: Tracer, *operands: jax.Array) -> Any:
    test, step = op.bodies
    own, captures = split_captures(op, operands)
    carry = list(own)
    if not block_of(test).extensions and run.status is None:
        return lax.while_loop(
            lambda carry: run.call(test, (*carry, *captures))[0],
            lambda carry: run.call(step, (*carry, *captures)),
            carry,
        )

    # The test runs in the loop's body, where it may have effects and can report a failure.
    def tested(status: Any, carry: list[jax.Array]) -> Any:
        status, (go_on,) = run.thread(test, status, (*carry, *captures))
        return go_on if status is None else go_on & (status <= 0), status, carry

    _, run.status, carry = lax.while_loop(
        lambda state: state[0],
        lambda state: tested(*run.thread(step, state[1], (*state[2], *captures))),
        tested(run.status, carry),
    )
    return carry


def _scan(op: Any, run: Tracer, *operands: jax.Array) -> Any:
    count, (own, captures) = op.carry_count, split_captures(op, operands)
    scanned = own[count:]

    def step(state: Any, slices: Any) -> Any:
        inputs = (*state[1], *slices[: len(scanned)], *captures)
        status, results = run.thread(op.bodies[0], state[0], inputs)
        return (status, results[:count]), results[count:]

    # JAX takes a symbolic length only from what it scans over.
    length = op.length if isinstance(op.length, int) else None
    xs = scanned or ((lax.iota("int32", op.length),) if length is None else ())
    start = run.status, list(operands[:count])
    (run.status, carry), stacked = lax.scan(step, start, xs, length, op.reverse, op.unroll)
    return carry + stacked


def custom_derivative(op: Any, run: Tracer, *operands: jax.Array) -> Any:
    (body,), (rule, sizes) = op.bodies, rule_of(op)
    if not run.for_caller or run.status is not None:
        return run.call(body, operands)
    ruled = Ruled(rule, sizes, run, len(body.outputs), pure=not block_of(body).effects)

    def apply(*arrays: jax.Array) -> Any:
        return ruled.apply(lambda true_sizes, *xs: run.at(true_sizes).call(body, xs), arrays)

    own = getattr(rule, "op", None)
    if isinstance(own, ExtensionOp) and not (block_of(body).effects or sizes):
        return call_as_itself(own, apply, operands)
    return apply(*operands)


RULES: Rules = {
    ops.Cond: _cond,
    ops.CustomDerivative: custom_derivative,
    ops.Scan: _scan,
    ops.Switch: _switch,
    ops.While: _while,
}
