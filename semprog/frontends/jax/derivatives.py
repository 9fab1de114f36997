"""Translations of the primitives that carry a derivative or batching rule of their own.

The value becomes the body of a `CustomDerivative`, and the equation itself is kept as its rule.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

from semprog import ops
from semprog.errors import LoweringError
from semprog.errors.base import blame
from semprog.frontends.jax import versions
from semprog.frontends.jax.dimensions import abstract
from semprog.frontends.jax.equation import Equation, Translations
from semprog.frontends.jax.rules import ImportedRule
from semprog.ir import Value
from semprog.ir.custom import RuleKind
from semprog.ir.internal import table_of
from semprog.ir.regions import add_region


def with_rule(
    e: Equation, body: Callable[..., Sequence[Value]], operands: Sequence[Value]
) -> Sequence[Value]:
    """Adds `body` on the operands, with the equation as its derivative rule."""
    if (label := versions.rule_name(e.eqn)) is None:
        return body(*operands)
    importer, loc = e.importer, table_of(e.builder).here()
    sizes, count = tuple(importer.dims.variables.values()), e.params.get("num_consts", 0)
    # The rule may close over the same arrays as its function, and must follow their bindings.
    shared = {i: importer.arrays[x] for i, x in enumerate(operands[:count]) if x in importer.arrays}
    if (key := (id(e.eqn), *shared, *map(id, shared.values()))) not in importer.rules:
        avals, function = [abstract(v.aval) for v in e.eqn.invars], partial(_applied, e.eqn)
        importer.rules[key] = ImportedRule(
            label, _kinds(e.eqn), function, avals, importer, loc, count, shared
        )
    rule = importer.rules[key]
    make = partial(
        ops.CustomDerivative, label=label, sizes=sizes, rule=rule, batching="vmap" in rule.kinds
    )
    with importer.sealed():
        return add_region(e.builder, make, operands, [x.type for x in operands], body)


def _applied(eqn: Any, *operands: Any) -> list[Any]:
    return versions.bind(eqn, list(operands))


def _kinds(eqn: Any) -> list[RuleKind]:
    if eqn.primitive.name in _KINDS:
        return _KINDS[eqn.primitive.name]
    return ["vjp" if versions.needs_reverse_mode(eqn) else "jvp"]


_KINDS: dict[str, list[RuleKind]] = {
    "custom_linear_solve": ["jvp", "vjp"],
    "custom_vmap_call": ["vmap"],
    "linear_call": ["jvp", "vjp"],
}


def _custom_call(e: Equation, *operands: Value) -> Sequence[Value]:
    return with_rule(e, partial(e.call, versions.callee(e.params)), operands)


def _high_level(e: Equation, *operands: Value) -> Sequence[Value]:
    return _defined_by(e, versions.expansion(e.eqn), operands)


def _gamma(e: Equation, *operands: Value) -> Sequence[Value]:
    definition = versions.implementation(e.eqn) or e.refuse("JAX keeps its sampler to itself")
    return _defined_by(e, partial(definition, use_vmap=True), operands)


def _defined_by(
    e: Equation, function: Callable[..., Any], operands: Sequence[Value]
) -> Sequence[Value]:
    jaxpr = e.trace(function, [abstract(v.aval) for v in e.eqn.invars])
    return with_rule(e, partial(e.call, jaxpr), operands)


def _linear_call(e: Equation, *operands: Value) -> Sequence[Value]:
    return with_rule(e, partial(e.call, e.params["callee"]), operands)


def _linear_solve(e: Equation, *operands: Value) -> Sequence[Value]:
    lengths = e.params["const_lengths"]
    start = lengths.matvec + lengths.vecmat

    def solve(*values: Value) -> list[Value]:
        constants = values[start : start + lengths.solve]
        return e.call(e.params["jaxprs"].solve, *constants, *values[sum(lengths) :])

    return with_rule(e, solve, operands)


def _untransposed(e: Equation, *operands: Value) -> NoReturn:
    error = LoweringError.NotDifferentiable("a custom_vjp function", "it has no forward-mode rule")
    raise blame(error, table_of(e.builder).here())


TRANSLATIONS: Translations = {
    "custom_jvp_call": _custom_call,
    "custom_vjp_call": _custom_call,
    "custom_vmap_call": _custom_call,
    "custom_linear_solve": _linear_solve,
    "random_gamma": _gamma,
    "linear_call": _linear_call,
    versions.HIGH_LEVEL: _high_level,
}

REFUSALS: Translations = dict.fromkeys(versions.UNTRANSPOSED, _untransposed)
"""The primitives that cannot run, whatever their parameters."""
