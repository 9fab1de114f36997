"""Translations of the primitives that hold jaxprs: calls, branches and loops."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from semprog import ops
from semprog.backends.jax import compiled
from semprog.backends.jax.calls import LOWERED_OPS, POLICIES
from semprog.frontends.jax.equation import Equation, Translations
from semprog.frontends.jax.versions import CALLS, callee, open_jaxpr, scan_counts
from semprog.ir import Value
from semprog.ir.calls import call_scope
from semprog.ir.foreign import Foreign
from semprog.ir.internal import table_of
from semprog.ir.regions import add_call, add_region, record_callee
from semprog.ops.control import ALL_STEPS
from semprog.types import TensorType

_LAYERS = ("gelu", "log_softmax", "silu", "softmax")
_LOWERED = compiled.__file__
_PLATFORMS = {"gpu": {"cuda", "rocm"}}


def _inline(e: Equation, *operands: Value) -> Sequence[Value]:
    return e.call(callee(e.params), *operands)


def _jit(e: Equation, *operands: Value) -> Sequence[Value]:
    """A call, if those are kept, unless it is one of `jax.numpy`'s own functions or semprog's."""
    jaxpr, name = callee(e.params), e.params.get("name", "call")
    if not e.importer.calls:
        return _inline(e, *operands)
    if (op := LOWERED_OPS.get(jaxpr)) is not None:
        return e.builder.add_op(op, *operands)
    source = open_jaxpr(jaxpr)[0].debug_info.func_src_info or ""
    is_plumbing = e.params.get("inline") is True or "jax/_src/" in source or _LOWERED in source
    if is_plumbing and not (name in _LAYERS and "jax/_src/nn" in source):
        return _inline(e, *operands)
    return _call(e, jaxpr, operands, label=name)


def _call(e: Equation, jaxpr: Any, operands: Sequence[Value], **attributes: Any) -> Sequence[Value]:
    importer, table, types = e.importer, table_of(e.builder), [x.type for x in operands]
    with table.scoped(call_scope(table, attributes["label"])):
        known, _ = importer.callees.get(key := (id(jaxpr), *types), (None, None))
        if known is None or not known.suits(e.builder):
            known = record_callee(e.builder, types, partial(e.call, jaxpr), importer.bodies)
            importer.callees[key] = known, jaxpr
        return add_call(e.builder, known, operands, **attributes)


def checkpoint(
    e: Equation, jaxpr: Any, operands: Sequence[Value], policy: Any, prevent_cse: Any
) -> Sequence[Value]:
    named = next((name for name, known in POLICIES.items() if known is policy), None)
    foreign = None if named or policy is None else Foreign(policy, "policy")
    saved = {"checkpoint": named or "nothing", "policy": foreign}
    label = open_jaxpr(jaxpr)[0].debug_info.func_name or "checkpoint"
    return _call(e, jaxpr, operands, label=label, prevent_cse=bool(np.any(prevent_cse)), **saved)


def _remat(e: Equation, *operands: Value) -> Sequence[Value]:
    """A checkpoint. One that JAX has differentiated already is the second computation itself."""
    jaxpr, prevent_cse = e.params["jaxpr"], e.params["prevent_cse"]
    if not e.params["differentiated"]:
        return checkpoint(e, jaxpr, operands, e.params["policy"], prevent_cse)
    if np.any(prevent_cse):
        operands = e.builder.add_op(ops.OptimizationBarrier(), *operands)
    return e.call(jaxpr, *operands)


def _cond(e: Equation, index: Value, *operands: Value) -> Sequence[Value]:
    branches = [partial(e.call, branch, *operands) for branch in e.params["branches"]]
    if platforms := e.params.get("branches_platforms"):
        # A program has no platform, so it takes the branch that JAX would take here.
        here = _PLATFORMS.get(backend := jax.default_backend(), {backend})
        usable = [i for i, names in enumerate(platforms) if names is None or here & set(names)]
        return branches[usable[0]]() if usable else e.refuse(f"no branch runs on {backend}")
    return add_region(e.builder, ops.Switch, [index], [], *branches)


def _while(e: Equation, *operands: Value) -> Sequence[Value]:
    first = e.params["cond_nconsts"]
    second = first + e.params["body_nconsts"]
    test = partial(e.call, e.params["cond_jaxpr"], *operands[:first])
    step = partial(e.call, e.params["body_jaxpr"], *operands[first:second])
    carry = operands[second:]
    if e.params["cond_jaxpr"].out_avals[0].shape:  # Under `vmap`, each lane stops by itself.
        return _batched_while(e, test, step, carry)
    return add_region(e.builder, ops.While, carry, [x.type for x in carry], test, step)


def _batched_while(
    e: Equation, test: partial[list[Value]], step: partial[list[Value]], carry: Sequence[Value]
) -> Sequence[Value]:
    def any_lane(*carry: Value) -> list[Value]:
        (active,) = test(*carry)
        return [e.emit(ops.ReduceAny(tuple(range(active.ndim))), active)]

    def step_active(*carry: Value) -> list[Value]:
        (active,) = test(*carry)
        lanes = tuple(range(active.ndim))
        return [
            e.emit(ops.Select(), e.emit(ops.BroadcastInDim(old.shape, lanes), active), new, old)
            for old, new in zip(carry, step(*carry), strict=True)
        ]

    return add_region(e.builder, ops.While, carry, [x.type for x in carry], any_lane, step_active)


def _scan(e: Equation, *operands: Value) -> Sequence[Value]:
    constant_count, carry_count = scan_counts(e.params)
    constants, own = operands[:constant_count], operands[constant_count:]
    slices = [TensorType(x.dtype, x.shape[1:]) for x in own[carry_count:]]
    make = partial(
        ops.Scan,
        length=e.extent(e.params["length"]),
        carry_count=carry_count,
        scanned_count=len(slices),
        reverse=e.params["reverse"],
        unroll=int(e.params["unroll"]) or ALL_STEPS,  # JAX writes 0 for all of the steps.
    )
    parameters = [*(x.type for x in own[:carry_count]), *slices]
    return e.region(make, own, parameters, e.params["jaxpr"], constants)


TRANSLATIONS: Translations = {
    "cond": _cond,
    "scan": _scan,
    "while": _while,
    "semprog_forward_only": lambda e, x: x,  # What `sp.lower` puts on the results of a loop.
    "semprog_paired": lambda e, *operands: e.expand(e.params["forward"], *operands),
    "semprog_watch": lambda e, *inputs: [],  # What it watches for a miscompilation with.
    **dict.fromkeys(CALLS, _inline),
    "jit": _jit,
    "remat2": _remat,
}
