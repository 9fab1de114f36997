"""Tests what an extension op declares against what it does."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from semprog.autodiff.extensions import RULES
from semprog.autodiff.rules import own_kinds
from semprog.backends.host import blaming, check_results, expected_results
from semprog.backends.lowering import lower
from semprog.backends.reference import evaluate
from semprog.backends.tolerances import mismatch, require_tolerances
from semprog.errors import CheckError, ExecutionError, LoweringError
from semprog.errors.argument import checked_call, require_type
from semprog.frontends.primitive import Primitive
from semprog.ir import Alias, Builder, ExtensionOp, Program
from semprog.ir.arrays import Array, as_literal, type_of
from semprog.ir.attributes import freeze_attribute, leaves
from semprog.ir.decomposition import can_decompose, expand
from semprog.ir.extension import has_rule
from semprog.ir.internal import block_of, signature_of
from semprog.ir.nodes import Node
from semprog.ir.op import fields, map_extents, with_attributes
from semprog.testing._derivatives import rule_faults
from semprog.types import TensorType
from semprog.types.dims import measure


@checked_call
def check_op(
    op: ExtensionOp | Primitive,
    /,
    *arrays: Any,
    types: Sequence[TensorType] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> None:
    """Runs an op on example arrays, and raises `CheckError.BrokenDeclaration` if it has lied.

    The error's `declaration` is `"attributes"`, `"infer"`, `"aliases"`, `"effects"`, or the name
    of a rule. An op with effects runs once, and a pure one several times. `types` gives the
    operands' types, for external scalars or symbolic extents. Rules must agree within `rtol` and
    `atol`, which by default suit each dtype.
    """
    require_type(op, ExtensionOp | Primitive, "the op")
    require_tolerances(rtol, atol)
    op = op.op() if isinstance(op, Primitive) else op
    examples = [as_literal(array) for array in arrays]
    listed = map(type_of, examples) if types is None else require_type(types, Sequence, "types")
    _check_attributes(op)
    builder = Builder("check_op")
    inputs = [builder.input(f"operand{i}", type) for i, type in enumerate(listed)]
    program = builder.freeze(builder.add_op(op, *inputs))
    node = block_of(program).nodes[0]

    runs = list(_rules(program, node, examples))
    if not runs:
        needs = "evaluate, since it has effects" if node.effects else "evaluate, lower or decompose"
        raise LoweringError.MissingRule(op.name, needs)
    (first, run), *others = runs
    with _typed(op, "infer"):
        returned = run()
        expected = list(map(np.array, returned))
        again = () if node.effects else run()
    if again and (difference := _difference(again, expected, 0, 0)):
        reason = f"it is declared pure, but a second run of {first} differs: {difference}"
        raise CheckError.BrokenDeclaration(op.name, "effects", reason)
    for at in (alias.output for alias in node.aliases if again and alias.kind == "fresh"):
        if first == "evaluate" and np.shares_memory(returned[at], again[at]):
            reason = f"result {at} is fresh, but two runs give the same memory"
            raise CheckError.BrokenDeclaration(op.name, "aliases", reason)
    for rule, other in others:
        with _typed(op, rule):
            if difference := _difference(other(), expected, rtol, atol):
                reason = f"it disagrees with {first}: {difference}"
                raise CheckError.BrokenDeclaration(op.name, rule, reason)
    signature = signature_of(program)
    sized = map_extents(
        node.op, partial(measure, sizes=signature.check(signature.match(examples, {})))
    )
    for kind in () if node.effects else own_kinds(op):
        with _typed(op, RULES[kind]):
            for fault in rule_faults(sized, kind, program, examples, _run_anywhere, (rtol, atol)):
                raise CheckError.BrokenDeclaration(op.name, RULES[kind], fault)


def _check_attributes(op: ExtensionOp) -> None:
    """A program can hold the attributes, and rewrite rules can hash and compare the op."""
    try:
        frozen = tuple(freeze_attribute(item, name) for name, item in op.attributes.items())
        # Python cannot compare arrays or NaN, which programs compare bit for bit instead.
        if fields(op) and all(not isinstance(x, np.ndarray) and x == x for x in leaves(frozen)):  # noqa: PLR0124
            twin = with_attributes(op, op.attributes)
            if hash(twin) != hash(op) or twin != op:
                raise ValueError("a copy is not equal to the op, or has another hash")
    except Exception as error:
        reason = f"they must hash and compare, but {getattr(error, 'message', error)}"
        raise CheckError.BrokenDeclaration(
            getattr(op, "family", type(op).__name__), "attributes", reason
        ) from error


def _rules(
    program: Program, node: Node, examples: list[Array]
) -> Iterator[tuple[str, Callable[[], Sequence[Any]]]]:
    """Each rule that a backend may use, with a way to run it. The first defines the answer."""
    if has_rule(node.op, "evaluate"):
        yield "evaluate", partial(_evaluate_watched, program, node, examples)
    if can_decompose(node):
        yield "decompose", lambda: _run_anywhere(expand(program), examples)
    if has_rule(node.op, "lower") and not node.effects:
        yield "lower", lambda: lower(program)(*examples)


def _run_anywhere(program: Program, arrays: Sequence[Array]) -> list[Array]:
    on_numpy = all(
        has_rule(op, "evaluate") for op in block_of(expand(program, ["evaluate"])).extensions
    )
    return list(
        map(np.asarray, evaluate(program, *arrays) if on_numpy else lower(program)(*arrays))
    )


def _evaluate_watched(program: Program, node: Node, examples: list[Array]) -> list[Array]:
    """Calls `evaluate` on writable copies, and checks what it did with their memory."""
    signature = signature_of(program)
    size = partial(measure, sizes=signature.check(signature.match(examples, {})))
    op = map_extents(node.op, size)
    assert isinstance(op, ExtensionOp)
    operands = [np.array(example) for example in examples]
    with blaming(op):
        given = op.evaluate(*operands)
    checked = check_results(op, "evaluate", given, expected_results(node, size))
    results = list(map(np.asarray, checked))
    for lie in _memory_lies(node.aliases, examples, operands, results):
        raise CheckError.BrokenDeclaration(op.name, "aliases", lie)
    return results


def _memory_lies(
    aliases: Sequence[Alias], before: list[Array], operands: list[Array], results: list[Array]
) -> Iterator[str]:
    overwritten = {alias.input for alias in aliases if alias.kind == "must_alias"}
    for position, (old, new) in enumerate(zip(before, operands, strict=True)):
        if position not in overwritten and (old.shape, old.tobytes()) != (new.shape, new.tobytes()):
            yield f"it wrote to operand {position}, which needs Alias.must_alias"
    for alias in aliases:
        result, declared = results[alias.output], f"result {alias.output} is {alias.kind}"
        for position, operand in enumerate(operands):
            if position != alias.input and np.shares_memory(result, operand):
                yield f"{declared}, but shares memory with operand {position}"
        for position, other in enumerate(results if alias.kind == "fresh" else ()):
            if position != alias.output and np.shares_memory(result, other):
                yield f"{declared}, but shares memory with result {position}"


@contextmanager
def _typed(op: ExtensionOp, declaration: str) -> Iterator[None]:
    """Blames a declaration for a result of the wrong type."""
    try:
        yield
    except ExecutionError.InvalidResult as error:
        raise CheckError.BrokenDeclaration(op.name, declaration, error.message) from error


def _difference(
    actual: Sequence[Any], expected: Sequence[Any], rtol: float | None, atol: float | None
) -> str:
    """Where two lists of results of the same types first differ; empty if nowhere."""
    for position, (have, want) in enumerate(zip(actual, expected, strict=True)):
        if found := mismatch(np.asarray(want), np.asarray(have), rtol, atol):
            return f"result {position} {found[0]}"
    return ""
