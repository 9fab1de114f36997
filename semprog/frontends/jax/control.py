"""Translations of the primitives that hold jaxprs: calls, branches and loops."""

from collections.abc import Sequence
from functools import partial

import jax

from semprog import ops
from semprog.frontends.jax.equation import Equation, Translations
from semprog.frontends.jax.versions import CALLS, callee, scan_counts
from semprog.frontends.regions import add_region
from semprog.ir import Value
from semprog.types import TensorType

_PLATFORMS = {"gpu": {"cuda", "rocm"}}


def _inline(e: Equation, *operands: Value) -> Sequence[Value]:
    return e.call(callee(e.params), *operands)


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
    )
    parameters = [*(x.type for x in own[:carry_count]), *slices]
    return e.region(make, own, parameters, e.params["jaxpr"], constants)


TRANSLATIONS: Translations = {
    "cond": _cond,
    "scan": _scan,
    "while": _while,
    "semprog_forward_only": lambda e, x: x,  # What `sp.lower` puts on the results of a loop.
    "semprog_watch": lambda e, *inputs: [],  # What it watches for a miscompilation with.
    **dict.fromkeys(CALLS, _inline),
}
