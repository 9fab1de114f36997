"""JAX rules for the ops that run bodies. Each threads the status of host callbacks through."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import jax
from jax import lax

from semprog import ops
from semprog.backends.jax.refusals import forward_only, reverse_only, without_derivative
from semprog.backends.rules import Rules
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


def _custom_derivative(op: Any, run: Tracer, *operands: jax.Array) -> Any:
    body = partial(run.thread, op.bodies[0])
    if op.rule is not None:
        if op.rule.reverse_only and run.for_caller:
            operands = reverse_only(operands, op.label)
        return op.rule.apply(lambda *arrays: body(None, arrays)[1], op.sizes, operands)
    reason = "its custom derivative rule is Python code, which saving or editing it left behind"
    run.status, results = without_derivative(body, op.label, reason)(run.status, operands)
    return results


RULES: Rules = {
    ops.Cond: _cond,
    ops.CustomDerivative: _custom_derivative,
    ops.Scan: _scan,
    ops.Switch: _switch,
    ops.While: _while,
}
