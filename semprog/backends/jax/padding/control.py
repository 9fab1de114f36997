"""Padding rules for the ops with bodies that need more than their flow says."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from semprog import ops
from semprog.backends.jax.control import custom_derivative
from semprog.backends.jax.padding.operation import (
    Padded,
    Padding,
    Paddings,
    count,
    fit_axis,
)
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


PADDINGS: Paddings = {
    ops.CustomDerivative: Padding(lambda s, *xs: custom_derivative(s.op, s.run, *xs), local=True),
    ops.Scan: Padding(_scan, local=True),
}
