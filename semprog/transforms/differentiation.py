"""Differentiates a program by tracing it under JAX's own rules, and importing what comes out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
from jax.extend.core import subjaxprs

from semprog import ops
from semprog.backends.host import require_rules
from semprog.backends.jax.tracer import lowers_itself
from semprog.errors import LoweringError, SemprogError
from semprog.errors.base import blame
from semprog.frontends.jax.dimensions import Dimensions
from semprog.frontends.jax.versions import open_jaxpr
from semprog.ir import Builder, Program, Value
from semprog.ir.copying import Copy, require_guards
from semprog.ir.decomposition import expand
from semprog.ir.facts import flow_of
from semprog.ir.internal import block_of, signature_of, table_of
from semprog.ir.nests import Parameter
from semprog.transforms.context import Context
from semprog.transforms.outputs import Nested, compose
from semprog.transforms.tracing import LocatingImporter, PureTracer, fixed_on_host
from semprog.types import Guard, TensorType
from semprog.types.dtypes import INEXACT, WIDE
from semprog.types.tensor import write_types


def differentiate(
    ctx: Context, source: Program, mode: str, wrt: Sequence[str] | None, with_outputs: bool
) -> Nested:
    """Does the work of `grad`, `vjp` and `jvp`."""
    program = expand(source, keep=["lower"])
    parameters = _parameters(program, wrt)
    varied = list(dict.fromkeys(name for p in parameters for name in p.inputs))
    _refuse_what_has_no_derivative(program, mode, varied)

    builder, table = ctx.builder, table_of(ctx.builder)
    inputs = list(map(table.value, Copy(table).add_inputs(program)))
    seeds = [_new_input(builder, name, type) for name, type in _seeds(program, mode, varied)]
    # Effects and host ops run in a copy of their own, where JAX cannot move or drop them.
    fixed, arguments = fixed_on_host(program, varied), [*inputs, *seeds]
    if fixed or block_of(program).effects:
        mapped = dict(zip(block_of(program).inputs, inputs, strict=True))
        arguments += builder.import_program(program, fixed, inputs=mapped)
    with _refusing(program):
        dims = Dimensions(block_of(program).dimensions(), program.guards)
    for guard, (_, loc) in block_of(program).guards.items():
        require_guards(table, [guard], loc)
    nonempty = [Guard(dim, ">=", 1) for dim in dims.variables.values()]
    require_guards(table, [g for g in nonempty if g not in block_of(program).guards], table.here())

    types = [t for *_, node in block_of(program).all_operations() for t in node.result_types]
    with jax.enable_x64(any(t.dtype in WIDE for t in (*types, *(x.type for x in inputs)))):
        tracer = PureTracer(dims)
        function = partial(_derivative, program, tracer, mode, varied, fixed, with_outputs)
        jaxpr = _trace(program, function, [dims.abstract(x.type) for x in arguments])
        results = LocatingImporter(builder, dims, tracer.locs).call(jaxpr, arguments)

    count = len(program.outputs) if with_outputs else 0
    shaped_like = program.outputs if mode == "jvp" else list(map(program.input, varied))
    pairs = zip(results, (*program.outputs[:count], *shaped_like), strict=True)
    results = [_retype(builder, value, like.type) for value, like in pairs]
    derivatives = Nested(results[count:], signature_of(program).nest)
    if mode != "jvp":
        by_name = dict(zip(varied, results[count:], strict=True))
        derivatives = compose(
            {p.name: Nested([by_name[n] for n in p.inputs], p.nest) for p in parameters}
        )
    return (
        compose((Nested(results[:count], signature_of(program).nest), derivatives))
        if with_outputs
        else derivatives
    )


def _parameters(program: Program, wrt: Sequence[str] | None) -> list[Parameter]:
    if wrt is not None:
        return [p for name in wrt for p in _selected(program, name)]
    found = []
    for parameter in signature_of(program).positional:
        free = [
            n for n in parameter.inputs if n not in program.bindings and _varies(program.input(n))
        ]
        whole = free and len(free) == len(parameter.inputs)
        found += [parameter] if whole else [signature_of(program).named[name] for name in free]
    return found


def _selected(program: Program, name: str) -> list[Parameter]:
    """An input or an argument, or else each input under `name.`."""
    signature = signature_of(program)
    names = [name] if name in signature.named else signature.selected(name)
    return [signature.named.get(x) or signature.named[program.input(x).name or ""] for x in names]


def _varies(value: Value) -> bool:
    return value.dtype.kind in INEXACT


def _refuse_what_has_no_derivative(program: Program, mode: str, varied: Sequence[str]) -> None:
    require_rules(program, lowers_itself, "lower, decompose or evaluate")
    for block, index, node in block_of(program).all_operations():
        transparent = node.bodies and not flow_of(node.op).sealed
        if node.effects and node.result_types and not transparent:
            reason = "it has both effects and results, and an effect has no derivative"
            raise blame(LoweringError.NotDifferentiable(node.op.name, reason), block.locs[index])
    if block_of(program).cut_count:
        reason = "an extent depends on data; use jax.grad on the lowered program"
        raise LoweringError.NotDifferentiable(program.name, reason)
    if not varied:
        raise LoweringError.NotDifferentiable(program.name, "wrt names no float or complex input")
    for value in map(program.input, varied):
        if not _varies(value):
            raise LoweringError.NotDifferentiable(
                program.name, f"{value!r} is not float or complex"
            )
    types = [output.type for output in program.outputs]
    if mode == "grad" and [(type.dtype.kind, type.ndim) for type in types] != [("float", 0)]:
        reason = f"grad needs one real scalar output, but it gives ({write_types(types)}); see vjp"
        raise LoweringError.NotDifferentiable(program.name, reason)


def _seeds(program: Program, mode: str, varied: Sequence[str]) -> list[tuple[str, TensorType]]:
    """The names and types of the inputs that the derivative adds."""
    if mode == "jvp":
        return [(f"tangent.{name}", program.input(name).type) for name in varied]
    outputs = enumerate(program.outputs if mode == "vjp" else ())
    return [(f"cotangent.{position}", y.type) for position, y in outputs if _varies(y)]


def _new_input(builder: Builder, name: str, type: TensorType) -> Value:
    """Adds an input. A derivative of a derivative repeats the prefix to keep names apart."""
    while name in table_of(builder).inputs:
        name = f"{name.partition('.')[0]}.{name}"
    return builder.input(name, type)


def _derivative(
    program: Program,
    tracer: PureTracer,
    mode: str,
    varied: Sequence[str],
    fixed: Sequence[Value],
    with_outputs: bool,
    *arrays: Any,
) -> list[Any]:
    """The derivatives at `arrays`, which are the inputs, the seeds and the fixed values."""
    given, end = dict(zip(block_of(program).inputs, arrays, strict=False)), len(arrays) - len(fixed)
    tracer.known = dict(zip(fixed, arrays[end:], strict=True))
    primals, seeds = [given[name] for name in varied], list(arrays[len(given) : end])
    varying = [_varies(output) for output in program.outputs]

    def function(*moving: Any) -> tuple[list[Any], list[Any]]:
        outputs = tracer.call(program, {**given, **dict(zip(varied, moving, strict=True))}.values())
        return [y for y, varies in zip(outputs, varying, strict=True) if varies], outputs

    if mode == "jvp":
        _, tangents, outputs = jax.jvp(function, primals, seeds, has_aux=True)
        found, pairs = iter(tangents), zip(outputs, varying, strict=True)
        derivatives = [next(found) if varies else jax.numpy.zeros_like(y) for y, varies in pairs]
    else:
        _, pull_back, outputs = jax.vjp(function, *primals, has_aux=True)
        derivatives = pull_back([jax.numpy.ones_like(outputs[0])] if mode == "grad" else seeds)
    return [*(outputs if with_outputs else ()), *derivatives]


@contextmanager
def _refusing(program: Program) -> Iterator[None]:
    try:
        yield
    except SemprogError:
        raise
    except Exception as error:  # JAX has no one class for a derivative that it lacks.
        reason = f"JAX says: {str(error).strip().partition(chr(10))[0] or type(error).__name__}"
        raise LoweringError.NotDifferentiable(program.name, reason) from error


def _trace(program: Program, function: Any, arguments: Sequence[Any]) -> Any:
    with _refusing(program), jax.default_matmul_precision(None):  # It is for calls to decide.
        jaxpr = jax.make_jaxpr(function)(*arguments)
    if "custom_lin" in _primitives(open_jaxpr(jaxpr)[0]):  # JAX would fail only when this ran.
        raise LoweringError.NotDifferentiable(program.name, "a custom_vjp has no forward mode")
    return jaxpr


def _primitives(jaxpr: Any) -> Iterator[str]:
    yield from (eqn.primitive.name for eqn in jaxpr.eqns)
    for inner in subjaxprs(jaxpr):
        yield from _primitives(inner)


def _retype(builder: Builder, value: Value, type: TensorType) -> Value:
    """`value` with the extents of `type`, which the guards make equal to its own."""
    if value.type is type:
        return value
    return builder.add_op(ops.BroadcastInDim(type.shape, tuple(range(type.ndim))), value)[0]
