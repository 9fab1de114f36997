"""Translations of the primitives that carry a derivative rule of their own.

The value becomes the body of a `CustomDerivative`, and the equation itself is kept as its rule.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from semprog import ops
from semprog.backends.jax.tracer import Tracer
from semprog.frontends.jax.equation import Equation, Translations
from semprog.frontends.jax.opaque import replay
from semprog.frontends.jax.versions import open_jaxpr
from semprog.frontends.regions import add_region
from semprog.ir import Program, Value
from semprog.types import TensorType
from semprog.types.dtypes import INEXACT

if TYPE_CHECKING:
    from semprog.frontends.jax.importer import Importer


@dataclass(frozen=True, eq=False)
class Rule:
    """An equation that JAX knows how to differentiate."""

    eqn: Any
    operands: tuple[TensorType, ...]
    results: tuple[TensorType, ...]
    importer: Importer | None
    """Set if the equation has symbolic sizes, at which alone JAX can run it."""

    def apply(self, primal: Callable[..., Any], sizes: Sequence[Any], arrays: Sequence[Any]) -> Any:
        """The results on these arrays, differentiable by the rule."""
        if self.importer is None:
            return replay(self.eqn, arrays)
        names = (dim.name or "" for dim in self.importer.dims.variables.values())
        known = dict(zip(names, sizes, strict=True))
        reverse = self.eqn.primitive.name == "custom_vjp_call"

        def derivative(primals: Sequence[Any], given: Sequence[Any]) -> list[Any]:
            program = self._derivative
            ours, theirs = (
                (self.results, self.operands) if reverse else (self.operands, self.results)
            )
            bound = list(program.bindings.values())
            found = iter(Tracer(known).call(program, [*primals, *_inexact(given, ours), *bound]))
            return [next(found) if type.dtype.kind in INEXACT else None for type in theirs]

        if reverse:
            backward = jax.custom_vjp(primal)
            backward.defvjp(lambda *xs: (backward(*xs), xs), lambda xs, g: tuple(derivative(xs, g)))
            return backward(*arrays)

        def push(primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
            results = forward(*primals)
            pairs = zip(results, derivative(primals, tangents), strict=True)
            return results, [_no_tangent(y) if t is None else t for y, t in pairs]

        forward = jax.custom_jvp(primal)
        forward.defjvp(push)
        return forward(*arrays)

    @cached_property
    def _derivative(self) -> Program:
        """The rule, traced at the symbolic sizes: from operands and seeds to derivatives."""
        assert self.importer is not None
        count, reverse = len(self.operands), self.eqn.primitive.name == "custom_vjp_call"

        def derivative(*arrays: Any) -> Any:
            varied = _inexact(range(count), self.operands)

            def function(*moving: Any) -> list[Any]:
                given = dict(zip(varied, moving, strict=True))
                results = replay(self.eqn, [given.get(i, arrays[i]) for i in range(count)])
                return _inexact(results, self.results)

            primals, seeds = [arrays[i] for i in varied], list(arrays[count:])
            if reverse:
                return jax.vjp(function, *primals)[1](seeds)
            return jax.jvp(function, primals, seeds)[1]

        seeded = self.results if reverse else self.operands
        return self.importer.program(derivative, [*self.operands, *_inexact(seeded, seeded)])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()


def _inexact(items: Sequence[Any], types: Sequence[TensorType]) -> list[Any]:
    return [item for item, type in zip(items, types, strict=True) if type.dtype.kind in INEXACT]


def _no_tangent(array: Any) -> Any:
    return np.zeros(array.shape, jax.dtypes.float0)


def with_rule(
    e: Equation, label: str, body: Callable[..., Sequence[Value]], operands: Sequence[Value]
) -> Sequence[Value]:
    """Adds `body` on the operands, with the equation as its derivative rule."""
    importer, types = e._importer, tuple(x.type for x in operands)
    symbolic = any(not isinstance(n, int) for t in (*types, *e.result_types) for n in t.shape)
    make = partial(
        ops.CustomDerivative,
        label=label,
        sizes=tuple(importer.dims.variables.values()) if symbolic else (),
        rule=Rule(e._eqn, types, e.result_types, importer.detached() if symbolic else None),
    )
    with importer.sealed():
        return add_region(e.builder, make, operands, types, body)


def _custom_call(e: Equation, *operands: Value) -> Sequence[Value]:
    jaxpr = e.params["call_jaxpr"]
    label = e.params.get("name") or open_jaxpr(jaxpr)[0].debug_info.func_name
    return with_rule(e, str(label), partial(e.call, jaxpr), operands)


def _linear_solve(e: Equation, *operands: Value) -> Sequence[Value]:
    lengths = e.params["const_lengths"]
    start = lengths.matvec + lengths.vecmat

    def solve(*values: Value) -> list[Value]:
        constants = values[start : start + lengths.solve]
        return e.call(e.params["jaxprs"].solve, *constants, *values[sum(lengths) :])

    return with_rule(e, "linear_solve", solve, operands)


TRANSLATIONS: Translations = {
    "custom_jvp_call": _custom_call,
    "custom_vjp_call": _custom_call,
    "custom_linear_solve": _linear_solve,
}
