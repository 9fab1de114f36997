"""Translations of the primitives that carry a derivative rule of their own.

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
from semprog.frontends.jax.rules import DerivativeRule, ImportedRule
from semprog.frontends.regions import add_region
from semprog.ir import Value
from semprog.ir.internal import table_of


def with_rule(
    e: Equation, body: Callable[..., Sequence[Value]], operands: Sequence[Value]
) -> Sequence[Value]:
    """Adds `body` on the operands, with the equation as its derivative rule."""
    if (label := versions.rule_name(e.eqn)) is None:
        return body(*operands)
    importer, loc = e.importer, table_of(e.builder).here()
    sizes = tuple(importer.dims.variables.values())
    # The rule may close over the same arrays as its function, and must follow their bindings.
    closed_over = enumerate(operands[: e.params.get("num_consts", 0)])
    shared = {i: importer.arrays[x] for i, x in closed_over if x in importer.arrays}
    if sizes or shared:
        rule: DerivativeRule = ImportedRule(e.eqn, label, loc, importer.detached(), shared)
    else:
        rule = DerivativeRule(e.eqn, label, loc)
    make = partial(ops.CustomDerivative, label=label, sizes=sizes, rule=rule)
    with importer.sealed():
        return add_region(e.builder, make, operands, [x.type for x in operands], body)


def _custom_call(e: Equation, *operands: Value) -> Sequence[Value]:
    return with_rule(e, partial(e.call, e.params["call_jaxpr"]), operands)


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
    if e.importer.dims.variables:
        e.refuse("its transpose holds only at exact sizes")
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
    "custom_linear_solve": _linear_solve,
    "random_gamma": _gamma,
    "linear_call": _linear_call,
    versions.HIGH_LEVEL: _high_level,
}

REFUSALS: Translations = dict.fromkeys(versions.UNTRANSPOSED, _untransposed)
"""The primitives that cannot run, whatever their parameters."""
