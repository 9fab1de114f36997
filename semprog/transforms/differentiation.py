"""Turns a program into the program of its derivative."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from semprog.autodiff.finishing import finished
from semprog.autodiff.forward import Forward
from semprog.autodiff.reverse import linearized
from semprog.autodiff.values import full, is_inexact, or_zeros
from semprog.autodiff.walk import spread
from semprog.errors import LoweringError
from semprog.frontends.lowered import rule_of_lowering
from semprog.ir import Builder, Program, Value
from semprog.ir.block import Block
from semprog.ir.copying import Copy
from semprog.ir.facts import flow_of
from semprog.ir.internal import block_of, signature_of, table_of
from semprog.ir.nests import Nest, Parameter, Tree
from semprog.transforms.context import Context, ledger_of
from semprog.transforms.outputs import Nested, compose
from semprog.types import TensorType
from semprog.types.tensor import write_types


def differentiate(
    ctx: Context,
    program: Program,
    mode: str,
    wrt: Sequence[str] | None,
    with_outputs: bool,
    has_aux: bool,
) -> Nested:
    """Does the work of `grad`, `vjp` and `jvp`."""
    block, nest = block_of(program), signature_of(program).nest
    parameters = _parameters(program, wrt)
    varied = list(dict.fromkeys(name for p in parameters for name in p.inputs))
    aux = _aux_nest(program) if has_aux else None
    _refuse_what_has_no_derivative(program, mode, varied, has_aux)
    release_ruled_effects(ctx, block)
    table = table_of(ctx.builder)
    inputs = list(map(table.value, Copy(table).add_inputs(program)))
    seeds = [_new_input(ctx.builder, name, type) for name, type in _seeds(program, mode, varied)]
    moving = [name in varied for name in block.inputs]
    count = len(block.outputs) if with_outputs or has_aux else 0

    def push() -> list[Value]:
        tangents = map(dict(zip(varied, seeds, strict=True)).get, block.inputs)
        duals = Forward(rule_of_lowering).outputs(block, zip(inputs, tangents, strict=True))
        return [*(y for y, _ in duals[:count]), *(or_zeros(dy, y) for y, dy in duals)]

    def pull() -> list[Value]:
        ys, back = linearized(rule_of_lowering, block, inputs, moving)
        given = (
            spread(map(is_inexact, ys), seeds)
            if mode == "vjp"
            else [full(ys[0], 1), *[None] * len(ys[1:])]
        )
        found = dict(zip(block.inputs, map(or_zeros, back(given), inputs), strict=True))
        return [*ys[0 if with_outputs else 1 : count], *map(found.__getitem__, varied)]

    results = finished(push if mode == "jvp" else pull)
    split = len(results) - len(block.outputs if mode == "jvp" else varied)
    derivatives = Nested(results[split:], nest)
    if mode != "jvp":
        by_name = dict(zip(varied, results[split:], strict=True))
        derivatives = compose(
            {p.name: Nested([by_name[n] for n in p.inputs], p.nest) for p in parameters}
        )
    if with_outputs:
        return compose((Nested(results[:split], nest), derivatives))
    return derivatives if aux is None else compose((derivatives, Nested(results[:split], aux)))


def release_ruled_effects(ctx: Context, block: Block) -> None:
    """A custom rule takes the place of its body, and has that one's effects itself."""
    ledger_of(ctx).effects.update(
        inner.identity
        for node in block.all_nodes()
        if node.effects and node.bodies and flow_of(node.op).sealed
        for inner in node.bodies[0].all_nodes()
        if inner.effects
    )


def _aux_nest(program: Program) -> Nest:
    """The nest of the second of a program's two outputs."""
    nest = signature_of(program).nest
    outputs = nest.build(program.outputs)
    if (
        not isinstance(outputs, tuple | list)
        or len(outputs) != 2
        or not isinstance(outputs[0], Value)
    ):
        raise LoweringError.NotDifferentiable(
            program.name, "with has_aux, it must give a pair (scalar, aux)"
        )
    return nest.children[1] if isinstance(nest, Tree) else _Second(nest)


@dataclass(frozen=True)
class _Second:
    """The second half of another library's pair, whose first half is a leaf."""

    pair: Nest

    def paths(self) -> list[tuple[object, ...]]:
        return [path[1:] for path in self.pair.paths()[1:]]

    def match(self, tree: object) -> list[Any] | None:
        return (leaves := self.pair.match((0, tree))) and leaves[1:]

    def build(self, leaves: Sequence[Any]) -> Any:
        return self.pair.build([0, *leaves])[1]


def _parameters(program: Program, wrt: Sequence[str] | None) -> list[Parameter]:
    if wrt is not None:
        return [p for name in wrt for p in _selected(program, name)]
    found = []
    for parameter in signature_of(program).positional:
        free = [
            n
            for n in parameter.inputs
            if n not in program.bindings and is_inexact(program.input(n))
        ]
        whole = free and len(free) == len(parameter.inputs)
        found += [parameter] if whole else [signature_of(program).named[name] for name in free]
    return found


def _selected(program: Program, name: str) -> list[Parameter]:
    """An input or an argument, or else each input under `name.`."""
    signature = signature_of(program)
    names = [name] if name in signature.named else signature.selected(name)
    return [signature.named.get(x) or signature.named[program.input(x).name or ""] for x in names]


def _refuse_what_has_no_derivative(
    program: Program, mode: str, varied: Sequence[str], has_aux: bool
) -> None:
    if not varied:
        raise LoweringError.NotDifferentiable(program.name, "wrt names no float or complex input")
    for value in map(program.input, varied):
        if not is_inexact(value):
            raise LoweringError.NotDifferentiable(
                program.name, f"{value!r} is not float or complex"
            )
    types = [output.type for output in program.outputs[: 1 if has_aux else None]]
    if mode == "grad" and [(type.dtype.kind, type.ndim) for type in types] != [("float", 0)]:
        reason = f"grad needs one real scalar output, but it gives ({write_types(types)}); see vjp"
        raise LoweringError.NotDifferentiable(program.name, reason)


def _seeds(program: Program, mode: str, varied: Sequence[str]) -> list[tuple[str, TensorType]]:
    """The names and types of the inputs that the derivative adds."""
    if mode == "jvp":
        return [(f"tangent.{name}", program.input(name).type) for name in varied]
    outputs = enumerate(program.outputs if mode == "vjp" else ())
    return [(f"cotangent.{position}", y.type) for position, y in outputs if is_inexact(y)]


def _new_input(builder: Builder, name: str, type: TensorType) -> Value:
    """Adds an input. A derivative of a derivative repeats the prefix to keep names apart."""
    while name in table_of(builder).inputs:
        name = f"{name.partition('.')[0]}.{name}"
    return builder.input(name, type)
