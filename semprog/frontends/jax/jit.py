"""`sp.jit`: `jax.jit`, with each repeated block compiled once.

JAX's own dispatch decides when to import again. A call goes to a jitted function, whose trace
imports the user's. If one executable will do, the trace is that executable. If not, it computes
nothing, and gives the regions to run as a static result.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial, update_wrapper, wraps
from types import MethodType, SimpleNamespace
from typing import Any

import jax
from jax import lax
from jax.sharding import NamedSharding, PartitionSpec

from semprog._progress import progress
from semprog.autodiff.wrapping import for_jax
from semprog.backends.jax.compiled import Compiled, is_direct
from semprog.backends.jax.placement import Placement
from semprog.backends.jax.regions import Regions
from semprog.backends.jax.reports import PATIENCE
from semprog.backends.jax.tracer import Tracer
from semprog.errors import SemprogError
from semprog.frontends.jax import words
from semprog.frontends.jax.dimensions import Dimensions
from semprog.frontends.jax.equation import Untranslatable
from semprog.frontends.jax.importer import Importer
from semprog.frontends.jax.table import TRANSLATIONS
from semprog.frontends.jax.versions import open_jaxpr
from semprog.frontends.tracing import function_name
from semprog.ir import Builder, Program
from semprog.ir.internal import block_of
from semprog.remarks import Reason, RemarkKind, emit
from semprog.repeats.partition import Partition
from semprog.repeats.plans import TRACED_REGIONS

_DELEGATED = ("eval_shape", "lower", "trace")


@jax.tree_util.register_static
@dataclass(eq=False)
class _Imported:
    """One trace of a function as compiled code, with what a call must add to its arguments."""

    compute: Callable[..., Sequence[Any]]
    positions: list[int]
    """Which leaves of the arguments are not static."""
    constants: list[Any]
    donated: Sequence[int]
    avals: Sequence[Any]
    structure: Any
    is_warm: bool = False

    def run(self, leaves: Sequence[Any]) -> Any:
        arrays = [*map(_as_array, map(leaves.__getitem__, self.positions)), *self.constants]
        uses = Counter(map(id, arrays)) if self.donated else {}
        for position in self.donated:  # Another region may still need a repeated argument.
            if uses[id(arrays[position])] > 1:
                arrays[position] = arrays[position].copy()
        return self.structure.unflatten(map(_as_result, self.compute(*arrays), self.avals))


def _as_array(leaf: Any) -> Any:
    return words.from_jax(leaf) if isinstance(leaf, jax.Array) else jax.numpy.array(leaf)


def _as_result(array: Any, aval: Any) -> Any:
    if aval.weak_type:
        return lax.convert_element_type_p.bind(
            array, new_dtype=aval.dtype, weak_type=True, sharding=None
        )
    return words.to_jax(array, aval)


def _program(jaxpr: Any, arguments: int, name: str) -> tuple[Program, list[Any]]:
    """A jaxpr's program, and the arrays that it takes after the arguments."""
    inner, variables, constants = open_jaxpr(jaxpr)
    has_tracers = len(variables) != len(constants) + arguments  # JAX makes inputs of those.
    if has_tracers or any(isinstance(x, jax.core.Tracer | jax.Ref) for x in constants):
        raise Untranslatable("a closed-over tracer or reference", "it is not an array")
    ordered = [*variables[len(constants) :], *variables[: len(constants)]]
    builder, dims = Builder(name), Dimensions(())
    inputs = [builder.input(f"arg{i}", dims.type_of(x.aval)) for i, x in enumerate(ordered)]
    opened = SimpleNamespace(constvars=[], invars=ordered, eqns=inner.eqns, outvars=inner.outvars)
    with jax.core.eval_context():
        outputs = Importer(builder, dims, TRANSLATIONS).run(opened, inputs, locations=False)
        program = for_jax(builder.freeze(tuple(outputs)))
        return program, list(map(_as_array, (*constants, *program.bindings.values())))


def _direct(program: Program, donated: tuple[int, ...]) -> tuple[Partition, Callable[..., Any]]:
    compiled = Compiled(program, Placement(), donated, regions=True)
    assert compiled.partition is not None
    is_split = compiled.partition.is_split
    return compiled.partition, partial(_together, compiled.direct) if is_split else partial(
        compiled.outputs, False
    )


def _together(run: Callable[..., Any], *arrays: Any) -> list[Any]:
    """Runs regions, and puts all results on the devices that the arguments are committed to."""
    results, where = run(*arrays), next((x.sharding for x in arrays if x.committed), None)
    if isinstance(where, NamedSharding):
        where = NamedSharding(where.mesh, PartitionSpec())
    return [y if where is None or y.committed else jax.device_put(y, where) for y in results]


def _traced(program: Program, donated: tuple[int, ...]) -> tuple[Partition, Callable[..., Any]]:
    """Under a caller's `jax.grad` or `jax.vmap`, JAX transforms and compiles each region once."""
    if block_of(program).effects:
        raise Untranslatable("an effect", "it is within another of JAX's transformations")
    partition = Partition(program, TRACED_REGIONS)
    regions = Regions(partition, lambda *_: Tracer({}, for_caller=True), (), {})
    return partition, lambda *arrays: regions((), {}, None, arrays)[2]


class Jitted:
    """What `sp.jit` gives. Its methods are its class's, so that no wrapper of it copies them."""

    def __init__(self, fn: Callable[..., Any], options: dict[str, Any]) -> None:
        update_wrapper(self, fn, updated=())
        self._plain = plain = jax.jit(fn, **options)
        planners = (_planner(fn, plain, prepare) for prepare in (_direct, _traced))
        self._direct, self._within = (jax.jit(plan, **options) for plan in planners)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if jax.config.jax_disable_jit:  # type: ignore[attr-defined]
            return self._plain(*args, **kwargs)
        result = (self._direct if is_direct() else self._within)(*args, **kwargs)
        if type(result) is not _Imported:
            return result
        is_warm, result.is_warm = result.is_warm, True
        with (
            nullcontext()
            if is_warm
            else progress(f"compiling {function_name(self)}", after=PATIENCE)
        ):
            return result.run(jax.tree.leaves((args, kwargs)))

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        if name not in _DELEGATED:
            raise AttributeError(name)
        return getattr(self._plain, name)

    def clear_cache(self) -> None:
        for function in (self._plain, self._direct, self._within):
            function.clear_cache()  # type: ignore[attr-defined]


def _planner(fn: Callable[..., Any], plain: Any, prepare: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(fn, updated=())
    def plan(*args: Any, **kwargs: Any) -> Any:
        traced, leaves = plain.trace(*args, **kwargs), jax.tree.leaves((args, kwargs))
        positions = [i for i, leaf in enumerate(leaves) if isinstance(leaf, jax.core.Tracer)]
        donated = tuple(traced.donate_argnums) if prepare is _direct else ()
        try:
            program, constants = _program(traced.jaxpr, len(positions), function_name(fn))
            partition, compute = prepare(program, donated)
        except SemprogError as error:
            _fall_back(function_name(fn), error.message)
            return plain(*args, **kwargs)
        if not partition.has_repeats:
            return plain(*args, **kwargs)
        results = traced.jaxpr.out_avals, jax.tree.structure(traced.out_info)
        imported = _Imported(compute, positions, constants, donated, *results)
        return imported if partition.is_split else imported.run(leaves)

    return plan


def _fall_back(name: str, why: str) -> None:
    message = f"{name} runs under jax.jit: {why}"
    emit(RemarkKind.MISSED, Reason.NOT_IMPORTED, category="jit", function=name, message=message)
