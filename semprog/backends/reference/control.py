"""NumPy rules for the ops that run bodies."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from semprog import ops
from semprog.backends.rules import Rules
from semprog.ir.arrays import Array
from semprog.ir.bodies import output_types
from semprog.ir.facts import split_captures
from semprog.ops.control import Branch, chosen_body
from semprog.types.dims import measure

if TYPE_CHECKING:
    from semprog.backends.reference.interpreter import Interpreter


def _branch(op: Branch, run: Interpreter, selector: Array, *captures: Array) -> list[Array]:
    return run.call(op.bodies[chosen_body(op, selector.item())], captures)


def _while(op: ops.While, run: Interpreter, *operands: Array) -> list[Array]:
    test, step = op.bodies
    carry, captures = split_captures(op, operands)
    with run.loop() as next_iteration:
        while run.call(test, (*carry, *captures))[0]:
            carry = run.call(step, (*carry, *captures))
            next_iteration()
    return list(carry)


def _scan(op: ops.Scan, run: Interpreter, *operands: Array) -> list[Array]:
    (body,), count, length = op.bodies, op.carry_count, int(op.length)
    own, captures = split_captures(op, operands)
    carry, scanned = list(own[:count]), own[count:]
    stacked = [
        np.empty([length, *(measure(extent, run.sizes) for extent in y.shape)], y.dtype.storage)
        for y in output_types(body)[count:]
    ]
    with run.loop() as next_iteration:
        for i in reversed(range(length)) if op.reverse else range(length):
            slices = [x[i, ...] for x in scanned]
            results = run.call(body, (*carry, *slices, *captures))
            carry = results[:count]
            for stack, y in zip(stacked, results[count:], strict=True):
                stack[i] = y
            next_iteration()
    return carry + stacked


RULES: Rules = {
    ops.Cond: _branch,
    ops.CustomDerivative: lambda op, run, *operands: run.call(op.bodies[0], operands),
    ops.Scan: _scan,
    ops.Switch: _branch,
    ops.While: _while,
}
