"""Gives a custom rule to JAX, so that a caller's `jax.grad` and `jax.vmap` follow it.

JAX traces a rule after the trace around it has ended. So the sizes that are known only when the
program runs are the first argument of each function here.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import custom_vmap
from jax.custom_derivatives import SymbolicZero, zero_from_primal

from semprog.autodiff.pullback import Pullback
from semprog.autodiff.walk import spread
from semprog.autodiff.wrapping import for_jax
from semprog.backends.jax.paired import paired
from semprog.backends.jax.refusals import reverse_only
from semprog.errors import LoweringError
from semprog.ir import Program
from semprog.ir.custom import CustomRule, Mask
from semprog.ir.internal import block_of
from semprog.types import Dim

if TYPE_CHECKING:
    from semprog.backends.jax.tracer import Tracer

Function = Callable[..., list[Any]]


class Ruled:
    """A function with a rule and `count` results, which `primal(true_sizes, *arrays)` gives."""

    def __init__(
        self, rule: CustomRule, sizes: Sequence[Any], run: Tracer, count: int, *, pure: bool = True
    ) -> None:
        self._rule, self._run, self._count, self._pure = rule, run, count, pure
        self._extents = dict(zip(rule.names, sizes, strict=True))

    def apply(self, primal: Function, arrays: Sequence[Any]) -> list[Any]:
        kinds, function = self._rule.kinds, primal
        if "vmap" in kinds and self._pure:
            function = self._with_vmap(primal)
        if "vjp" in kinds and "jvp" not in kinds:
            function, arrays = self._with_vjp(function), reverse_only(arrays, self._rule.label)
        elif "jvp" in kinds or function is not primal:
            function = self._with_jvp(function, primal)
        return function(self._run.true_sizes, *arrays)

    def _call(self, program: Program, true_sizes: Any, *arrays: Any) -> list[Any]:
        for op in block_of(program).extensions:
            if isinstance(op, Pullback):
                raise op.refusal()
        pairs = (
            pair
            for x, array in zip(program.inputs, arrays, strict=True)
            for pair in zip(x.shape, array.shape, strict=True)
        )
        own = {
            extent.name: size for extent, size in pairs if isinstance(extent, Dim) and extent.name
        }
        return self._run.at(true_sizes).within(own | self._extents).call(for_jax(program), arrays)

    def _with_vmap(self, primal: Function) -> Function:
        def rule(size: Any, batched: Any, true_sizes: Any, *arrays: Any) -> Any:
            if any(jax.tree.leaves(batched[0])):
                raise self._rule.refusal("vmap", "its extents differ from row to row")
            mask = self._rule.mask("vmap", batched[1:])
            (program,) = self._rule.programs("vmap", mask, size if isinstance(size, int) else None)
            triples = zip(arrays, batched[1:], mask, strict=True)
            whole = [
                jnp.broadcast_to(x, (size, *x.shape)) if want > has else x
                for x, has, want in triples
            ]
            results = self._call(program, true_sizes, *whole)
            return results, [True] * len(results)

        function = custom_vmap(primal)
        function.def_vmap(rule)
        return function

    def _with_jvp(self, function: Function, primal: Function) -> Function:
        def push(primals: Any, tangents: Any) -> Any:
            (true_sizes, *xs), dxs = primals, tangents[1:]
            moving = tuple(
                _is_inexact(x) and not isinstance(dx, SymbolicZero)
                for x, dx in zip(xs, dxs, strict=True)
            )
            # JAX cannot transpose a function with a batching rule.
            if "jvp" not in self._rule.kinds:
                whole = [_array(dx) for dx in dxs]
                return ruled(*primals), jax.jvp(partial(primal, true_sizes), xs, whole)[1]
            mask = self._rule.mask("jvp", moving)
            ys, dys = self._pushed(mask, true_sizes, xs, list(map(_array, compress(dxs, mask))))
            given = iter(dys)
            return ys, [next(given) if _is_inexact(y) else zero_from_primal(y, True) for y in ys]

        ruled: Any = jax.custom_jvp(lambda *args: function(*args))
        ruled.defjvp(push, symbolic_zeros=True)
        return ruled  # type: ignore[no-any-return]

    def _pushed(self, mask: Mask, true_sizes: Any, xs: list[Any], dxs: list[Any]) -> Any:
        (program,), count = self._rule.programs("jvp", mask), self._count
        if "vjp" not in self._rule.kinds or not self._pure:
            found = self._call(program, true_sizes, *xs, *dxs)
            return found[:count], found[count:]
        first, back = self._rule.programs("vjp", mask)
        found = self._call(first, true_sizes, *xs)
        residuals, tree = jax.tree.flatten((true_sizes, xs, found[count:]))

        def forward(*values: Any) -> list[Any]:
            sizes, xs, _ = jax.tree.unflatten(tree, values[: len(residuals)])
            return self._call(program, sizes, *xs, *values[len(residuals) :])[count:]

        def backward(*values: Any) -> list[Any]:
            sizes, _, saved = jax.tree.unflatten(tree, values[: len(residuals)])
            return self._call(back, sizes, *saved, *values[len(residuals) :])

        return found[:count], paired(forward, backward, residuals, dxs)

    def _with_vjp(self, function: Function) -> Function:
        rule, count, masks = self._rule, self._count, list[Mask]()

        def save(true_sizes: Any, *given: Any) -> Any:
            mask = rule.mask("vjp", (x.perturbed and _is_inexact(x.value) for x in given))
            # JAX keeps only the last structure of residuals, so all arguments move if they can.
            with suppress(LoweringError):
                mask = rule.moving if rule.programs("vjp", rule.moving) else mask
            masks.append(mask)
            sizes = {name: size.value for name, size in true_sizes.items()}
            found = self._call(rule.programs("vjp", mask)[0], sizes, *(x.value for x in given))
            return found[:count], (jnp.zeros((0, masks.index(mask))), sizes, found[count:])

        def pull(saved: Any, cotangents: Any) -> Any:
            marker, sizes, residuals = saved
            mask, seeds = masks[marker.shape[1]], map(_array, filter(_is_inexact, cotangents))
            return None, *spread(
                mask, self._call(rule.programs("vjp", mask)[1], sizes, *residuals, *seeds)
            )

        ruled: Any = jax.custom_vjp(lambda *args: function(*args))
        ruled.defvjp(save, pull, symbolic_zeros=True)
        return ruled  # type: ignore[no-any-return]


def _is_inexact(x: Any) -> bool:
    return bool(jnp.issubdtype(x.dtype, jnp.inexact))


def _array(tangent: Any) -> Any:
    if not isinstance(tangent, SymbolicZero):
        return tangent
    return (jnp if _is_inexact(tangent) else np).zeros(tangent.shape, tangent.dtype)
