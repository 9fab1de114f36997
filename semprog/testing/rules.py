"""Tests a rewrite rule on numbers that are ordinary, and on those that break algebra."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from semprog.errors import SemanticTransformError
from semprog.errors.argument import checked_call
from semprog.frontends.tracing import trace
from semprog.ir.arrays import Array, type_of
from semprog.ir.nests import flatten
from semprog.remarks import Reason
from semprog.transforms import Rule
from semprog.transforms.examples import example_arguments
from semprog.transforms.functions import name_of
from semprog.transforms.rewriting import rewrite
from semprog.transforms.transaction import apply

_ROUNDS = 8


@checked_call
def check_rule(
    rule: Rule,
    fn: Callable[..., object],
    /,
    *types: Any,
    rtol: float | None = None,
    atol: float | None = None,
) -> None:
    """Raises `SemanticTransformError.ChangedResults` unless a rule keeps what `fn` computes.

    It compares results and derivatives on ordinary numbers, and results on zeros, ties, large
    numbers, infinities and NaN. A rule that rewrites nothing in `fn`'s program is `Rejected`.
    """
    __tracebackhide__ = True
    program, step = trace(fn, *types), rewrite(rule)
    result = apply(program, step, check_gradients=True, rtol=rtol, atol=atol)
    if not result.remarks[-1].args.get(Reason.REWRITTEN.value):
        raise SemanticTransformError.Rejected(f"{name_of(rule)} rewrites nothing in {program.name}")
    leaves, nest = flatten(next(example_arguments(program)))
    random = np.random.default_rng(0)
    uniform = [
        [np.full_like(x, _special(x)[at % len(_special(x))]) for x in leaves] for at in range(8)
    ]
    mixed = [[_sprinkled(x, random) for x in leaves] for _ in range(_ROUNDS)]
    for arrays in (*uniform, *mixed):
        apply(program, step, check=nest.build(arrays), rtol=rtol, atol=atol)


def _special(like: Array) -> Array:
    kind = type_of(like).dtype.kind
    if kind in ("float", "complex"):
        return np.array([0.0, -0.0, 1, -1, 200, np.inf, -np.inf, np.nan]).astype(like.dtype)
    if like.dtype.kind in "iu":
        limits = np.iinfo(like.dtype)
        return np.array([0, 1, max(-1, limits.min), limits.min, limits.max], like.dtype)
    return np.array([0, 1]).astype(like.dtype)


def _sprinkled(x: Array, random: np.random.Generator) -> Array:
    return np.asarray(
        np.where(random.random(x.shape) < 0.4, random.choice(_special(x), x.shape), x), x.dtype
    )
