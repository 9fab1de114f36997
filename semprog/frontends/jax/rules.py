"""Custom derivative rules, kept so that JAX can differentiate a lowered program by them.

An equation at exact sizes is simply applied again. JAX cannot run one that it traced at symbolic
sizes, so there the rule is traced at those same sizes, imported, and run as a program.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from itertools import compress
from typing import TYPE_CHECKING, Any, TypeAlias

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero, zero_from_primal

from semprog._threads import cached_property
from semprog.backends.jax.tracer import Tracer
from semprog.errors import LoweringError
from semprog.errors.base import blame
from semprog.errors.location import Loc
from semprog.frontends.jax.dimensions import abstract
from semprog.frontends.jax.versions import bind, needs_reverse_mode
from semprog.frontends.jax.words import replay
from semprog.ir import Program
from semprog.ir.arrays import Array

if TYPE_CHECKING:
    from semprog.frontends.jax.importer import Importer

Mask: TypeAlias = tuple[bool, ...]
"""Which of some values move: those that have a derivative."""

Run: TypeAlias = Callable[[Program, Sequence[Any]], list[Any]]

_CLOSURE = "its custom derivative rule closes over a traced value; pass that as an argument"


class DerivativeRule:
    """An equation that JAX can run as it stands, and knows how to differentiate."""

    def __init__(self, eqn: Any, label: str, loc: Loc) -> None:
        self._eqn, self._label, self._loc = eqn, label, loc
        self._operands = [abstract(var.aval) for var in eqn.invars]
        self._results = [abstract(var.aval) for var in eqn.outvars]
        self._closed_over: int = eqn.params.get("num_consts", 0)
        self._x64 = jax.enable_x64.value
        self._check_once = cache(self._check)
        self.reverse_only = needs_reverse_mode(eqn)

    def apply(
        self,
        primal: Callable[..., Any],
        sizes: Sequence[Any],
        arrays: Sequence[Any],
        tracer_at: Callable[..., Tracer] = Tracer,
    ) -> Any:
        """The results on these arrays, which `primal` also gives, differentiable by the rule."""
        return replay(self._eqn, _watch(arrays, self._check_once))

    def _check(self, moving: Mask) -> None:
        """Refuses a rule that needs values of the trace that made the equation, which is over."""

        def derive(*operands: Any) -> Any:
            function, primals = self._partial(moving, operands)
            if not self.reverse_only:
                return jax.jvp(function, primals, primals, has_aux=True)
            results, pull, _ = jax.vjp(function, *primals, has_aux=True)
            return pull(results)

        self._require_explicit(moving)
        self._trace(derive, self._operands)

    def _trace(self, function: Callable[..., Any], avals: Sequence[Any]) -> Any:
        """The jaxpr of a function that uses the rule."""
        try:
            with jax.core.eval_context(), jax.enable_x64(self._x64):
                jaxpr = jax.make_jaxpr(function)(*avals)
        except jax.errors.UnexpectedTracerError as error:
            raise self._refusal(_CLOSURE) from error
        except LoweringError:
            raise
        except Exception as error:
            raise self._refusal(f"its custom derivative rule failed: {error}") from error
        if any(isinstance(constant, jax.core.Tracer) for constant in jaxpr.consts):
            raise self._refusal(_CLOSURE)
        return jaxpr

    def _require_explicit(self, moving: Mask) -> None:
        if any(moving[: self._closed_over]):
            reason = "its custom derivative rule does not cover the values that it closes over"
            raise self._refusal(reason)

    def _partial(self, moving: Mask, operands: Sequence[Any]) -> tuple[Any, list[Any]]:
        """The equation as a function of its moving operands: the inexact results, and all."""

        def function(*primals: Any) -> tuple[list[Any], list[Any]]:
            results = bind(self._eqn, _merge(moving, primals, operands))
            return list(compress(results, _inexact(results))), results

        return function, list(compress(operands, moving))

    def _refusal(self, reason: str) -> LoweringError:
        return blame(LoweringError.NotDifferentiable(self._label, reason), self._loc)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()


class ImportedRule(DerivativeRule):
    """A rule that runs as programs, at whatever sizes and on whatever bindings it meets."""

    def __init__(
        self, eqn: Any, label: str, loc: Loc, importer: Importer, shared: Mapping[int, Array]
    ) -> None:
        super().__init__(eqn, label, loc)
        self._importer, self._shared = importer, shared
        self._push_once, self._pull_once = cache(self._push), cache(self._pull)

    def apply(
        self,
        primal: Callable[..., Any],
        sizes: Sequence[Any],
        arrays: Sequence[Any],
        tracer_at: Callable[..., Tracer] = Tracer,
    ) -> Any:
        names = (dim.name or "" for dim in self._importer.dims.variables.values())
        tracer = tracer_at(dict(zip(names, sizes, strict=True)))

        def run(program: Program, inputs: Sequence[Any]) -> list[Any]:
            return tracer.call(program, [*inputs, *map(jnp.asarray, program.bindings.values())])

        if self._eqn.primitive.name == "custom_linear_solve":
            return self._solve(run, arrays)
        wrap = self._with_vjp if self.reverse_only else self._with_jvp
        return wrap(primal, run)(*arrays)

    def _program(self, function: Callable[..., Any], *more: Any) -> Program:
        """A function of the equation's operands, and of `more` values, as a program."""
        jaxpr = self._trace(function, [*self._operands, *more])
        return self._importer.program(jaxpr, self._shared, self._loc)

    def _with_jvp(self, primal: Callable[..., Any], run: Run) -> Callable[..., Any]:
        def push(primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
            program, moved = self._push_once(moving := _moving(primals, tangents))
            found = run(program, [*primals, *compress(tangents, moving)])
            results, derivatives = found[: len(moved)], found[len(moved) :]
            zeros = zero_from_primal(results, symbolic_zeros=True)
            return results, _merge(moved, derivatives, zeros)

        function = jax.custom_jvp(primal)
        function.defjvp(push, symbolic_zeros=True)
        return function

    def _push(self, moving: Mask) -> tuple[Program, Mask]:
        """From operands and tangents to results and tangents, and which results have one."""
        self._require_explicit(moving)
        count, inexact = len(self._operands), _inexact(self._results)
        seen = [(False,) * sum(inexact)]

        def push(*values: Any) -> list[Any]:
            function, primals = self._partial(moving, values[:count])

            def watched(*primals: Any) -> Any:
                varying, results = function(*primals)
                return _watch(varying, seen.append), results

            _, tangents, results = jax.jvp(watched, primals, list(values[count:]), has_aux=True)
            return [*results, *compress(tangents, seen[-1])]

        program = self._program(push, *compress(self._operands, moving))
        return program, tuple(_merge(inexact, seen[-1], inexact))

    def _with_vjp(self, primal: Callable[..., Any], run: Run) -> Callable[..., Any]:
        count, inexact = len(self._results), _inexact(self._results)

        def pull(program: Program, moving: Mask, saved: list[Any], cotangents: Any) -> Any:
            seeds = [
                jnp.zeros(g.shape, g.dtype) if isinstance(g, SymbolicZero) else g
                for g in compress(cotangents, inexact)
            ]
            return tuple(_merge(moving, run(program, [*saved, *seeds]), [None] * len(moving)))

        def save(*given: Any) -> tuple[list[Any], Any]:
            primals = [x.value for x in given]
            # JAX keeps only the last structure of residuals, so each argument moves in every call.
            wanted = (x.perturbed or i >= self._closed_over for i, x in enumerate(given))
            moving = tuple(a and b for a, b in zip(wanted, _inexact(primals), strict=True))
            forward, backward = self._pull_once(moving)
            found = run(forward, primals)
            saved = [*primals, *found[count:]]
            return found[:count], jax.tree_util.Partial(partial(pull, backward, moving), saved)

        function = jax.custom_vjp(primal)
        function.defvjp(save, lambda pull, cotangents: pull(cotangents), symbolic_zeros=True)
        return function

    def _pull(self, moving: Mask) -> tuple[Program, Program]:
        """From operands to results and residuals, and from all that and cotangents back."""
        self._require_explicit(moving)
        count = len(self._operands)
        pulls: list[tuple[list[Any], Any]] = []

        def forward(*operands: Any) -> list[Any]:
            function, primals = self._partial(moving, operands)
            _, pull, results = jax.vjp(function, *primals, has_aux=True)
            residuals, structure = jax.tree.flatten(pull)
            pulls.append(([abstract(jax.typeof(x)) for x in residuals], structure))
            return [*results, *residuals]

        first = self._program(forward)
        residuals, structure = pulls[-1]
        end = count + len(residuals)

        def backward(*values: Any) -> Any:
            return structure.unflatten(values[count:end])(list(values[end:]))

        seeds = compress(self._results, _inexact(self._results))
        return first, self._program(backward, *residuals, *seeds)

    def _solve(self, run: Run, arrays: Sequence[Any]) -> list[Any]:
        """A linear solve, which JAX must know as one to transpose it."""
        lengths, given = self._eqn.params["const_lengths"], iter(arrays)
        constants = [[next(given) for _ in range(length)] for length in lengths]
        b = list(given)

        def part(position: int, x: Sequence[Any]) -> list[Any]:
            return run(self._parts[position], [*constants[position], *x])

        def solve(position: int, _: object, x: Sequence[Any]) -> tuple[list[Any], list[Any]]:
            found = part(position, x)
            return found[: len(b)], found[len(b) :]

        transposed = partial(solve, 3) if 3 in self._parts else None
        x, auxiliary = jax.lax.custom_linear_solve(
            partial(part, 0), b, partial(solve, 2), transposed, has_aux=True
        )
        return [*x, *auxiliary]

    @cached_property
    def _parts(self) -> dict[int, Program]:
        """A linear solve's product, transposed product, solver and transposed solver."""
        jaxprs = enumerate(self._eqn.params["jaxprs"])
        return {i: self._importer.program(j, {}, self._loc) for i, j in jaxprs if j is not None}


def _inexact(values: Iterable[Any]) -> Mask:
    return tuple(jnp.issubdtype(x.dtype, jnp.inexact) for x in values)


def _moving(primals: Sequence[Any], tangents: Sequence[Any]) -> Mask:
    pairs = zip(_inexact(primals), tangents, strict=True)
    return tuple(inexact and not isinstance(t, SymbolicZero) for inexact, t in pairs)


def _merge(mask: Mask, chosen: Iterable[Any], others: Iterable[Any]) -> list[Any]:
    """`others`, with the next of `chosen` in each place that the mask marks."""
    given = iter(chosen)
    return [next(given) if marked else x for marked, x in zip(mask, others, strict=True)]


def _watch(arrays: Sequence[Any], notify: Callable[[Mask], object]) -> list[Any]:
    """The same arrays. If JAX differentiates through them, `notify` learns which of them move."""

    def push(primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
        notify(_moving(primals, tangents))
        return list(primals), list(tangents)

    identity = jax.custom_jvp(lambda *arrays: list(arrays))
    identity.defjvp(push, symbolic_zeros=True)
    return identity(*arrays)
