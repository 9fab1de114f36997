"""Padding rules for the ops with bodies that need more than their flow says."""

from __future__ import annotations

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from semprog import ops
from semprog.backends.jax.padding.operation import (
    Padded,
    Padding,
    Paddings,
    Varying,
    count,
    fit_axis,
)
from semprog.backends.jax.refusals import reverse_only
from semprog.ir.bodies import output_types
from semprog.ir.facts import flow_of


def _scan(s: Padded, *arrays: jax.Array) -> Any:
    """The steps beyond the length are skipped, so they have no effects and cost nearly nothing."""
    op, run, capacity = s.op, s.run, s.capacity(s.op.length)
    (body,), carried, own = op.bodies, op.carry_count, flow_of(op).parameters
    rows = output_types(body)[carried:]
    run.wanted[body] = [*s.result_shapes[:carried], *(row.shape for row in rows)]
    scanned = [fit_axis(x, 0, capacity) for x in arrays[carried:own]]
    if not s.varies(op.length):
        return s.plain(*arrays[:carried], *scanned, *arrays[own:])

    def real(state: Any, slices: Any) -> Any:
        status, results = run.thread(body, state[0], (*state[1], *slices, *arrays[own:]))
        return (status, results[:carried]), results[carried:]

    def skipped(state: Any, slices: Any) -> Any:
        return state, [jnp.zeros(s.capacities(row.shape), row.dtype.storage) for row in rows]

    def step(state: Any, x: Any) -> Any:
        return lax.cond(x[0] < s.size(op.length), real, skipped, state, x[1])

    start = run.status, list(arrays[:carried])
    (run.status, carry), stacked = lax.scan(
        step, start, (count(capacity), scanned), reverse=op.reverse
    )
    return carry + stacked


def _custom_derivative(s: Padded, *arrays: jax.Array) -> Any:
    """The rule was traced at symbolic sizes, so it is a program that is padded like any other.

    JAX traces a rule after this trace has ended, so the true sizes must reach it as operands.
    """
    op = s.op
    if op.rule is None:
        return s.plain(*arrays)

    def primal(true_sizes: Any, *arrays: jax.Array) -> Any:
        return s.run.at(true_sizes).call(op.bodies[0], arrays)

    def ruled(true_sizes: Any, *arrays: jax.Array) -> Any:
        within = s.run.at(true_sizes).within
        return op.rule.apply(partial(primal, true_sizes), op.sizes, arrays, within)

    def push(primals: Any, tangents: Any) -> Any:
        return jax.jvp(partial(ruled, primals[0]), primals[1:], tangents[1:])

    def save(true_sizes: Any, *arrays: jax.Array) -> Any:
        """Takes the results from the rule, so that a second derivative is that of the rule."""
        return jax.vjp(partial(ruled, true_sizes), *arrays)[0], (true_sizes, *arrays)

    def pull(saved: Any, cotangents: Any) -> Any:
        return None, *jax.vjp(partial(ruled, saved[0]), *saved[1:])[1](cotangents)

    function: Any
    if op.rule.reverse_only:
        function, arrays = jax.custom_vjp(primal), reverse_only(arrays, op.label)
        function.defvjp(save, pull)
    else:
        function = jax.custom_jvp(primal)
        function.defjvp(push)
    return function(s.run.true_sizes, *arrays)


def _has_a_symbolic_rule(v: Varying) -> bool:
    return v.op.rule is None or bool(v.op.sizes)


PADDINGS: Paddings = {
    ops.CustomDerivative: Padding(_custom_derivative, _has_a_symbolic_rule, local=True),
    ops.Scan: Padding(_scan, local=True),
}
