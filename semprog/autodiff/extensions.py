"""Calls an extension op's own rules for derivatives and batching, and checks what they give."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress
from typing import Any

import semprog.numpy as snp
from semprog.autodiff.pullback import Pull
from semprog.autodiff.values import conformed, is_inexact, or_zeros
from semprog.autodiff.walk import spread
from semprog.errors import ExecutionError, SemprogError
from semprog.errors.base import describe
from semprog.ir import ExtensionOp, Op, Value
from semprog.ir.custom import RuleKind
from semprog.ir.decomposition import decompose
from semprog.ir.extension import class_rule
from semprog.ir.internal import index_of, table_of
from semprog.ir.nodes import make_node
from semprog.ir.op import extents_of, map_extents
from semprog.numpy._recording import current
from semprog.types import Extent, TensorType
from semprog.types.tensor import same_type, write_types

RULES: dict[RuleKind, str] = {"jvp": "jvp_rule", "vjp": "vjp_rule", "vmap": "batching_rule"}


def decomposed(op: ExtensionOp, *operands: Value) -> list[Value]:
    node = make_node(op, tuple(x.type for x in operands))
    results = decompose(current(), node, list(map(index_of, operands)))
    return list(map(table_of(current()).value, results))


def _called(op: Op, name: str, *arguments: Sequence[object]) -> Any:
    rule = class_rule(op, name)
    assert rule is not None
    try:
        with table_of(current()).within_body():  # So that it cannot add inputs.
            return rule(*map(tuple, arguments))
    except SemprogError:
        raise
    except Exception as error:
        raise ExecutionError.OpFailed(op.name, error) from error


def _listed(given: object) -> list[Any]:
    return list(given) if isinstance(given, tuple | list) else [given]


def _invalid(op: Op, name: str, expected: Sequence[TensorType], given: object) -> SemprogError:
    actual = ", ".join(str(y.type) if isinstance(y, Value) else describe(y) for y in _listed(given))
    return ExecutionError.InvalidResult(op.name, name, f"[{write_types(expected)}]", f"[{actual}]")


def _derivatives(
    op: Op, name: str, xs: Sequence[Value], ys: Sequence[Value], seeds: Sequence[Value | None]
) -> list[Value | None]:
    """A rule gets zeros where nothing moves, and None for integers. It may give None for zeros."""
    sources, targets = (xs, ys) if name == "jvp_rule" else (ys, xs)
    whole = [
        or_zeros(dx, x) if is_inexact(x) else None for x, dx in zip(sources, seeds, strict=True)
    ]
    given = _listed(_called(op, name, xs, ys, whole))
    found = [dy if is_inexact(y) else None for dy, y in zip(given, targets, strict=False)]
    pairs = [(dy, y) for dy, y in zip(found, targets, strict=False) if dy is not None]
    if len(given) != len(targets) or not all(
        isinstance(dy, Value) and same_type(dy.type, y.type) for dy, y in pairs
    ):
        raise _invalid(op, name, [y.type for y in targets], given)
    return [None if dy is None else conformed(dy, y) for dy, y in zip(found, targets, strict=True)]


def tangents(
    op: Op, xs: Sequence[Value], ys: Sequence[Value], dxs: Sequence[Value | None]
) -> list[Value | None]:
    return _derivatives(op, "jvp_rule", xs, ys, dxs)


def cotangents(
    op: Op, xs: Sequence[Value], ys: Sequence[Value], cts: Sequence[Value | None]
) -> list[Value | None]:
    return _derivatives(op, "vjp_rule", xs, ys, cts)


def pulling(op: Op, count: int, moving: Sequence[bool]) -> tuple[Pull, Sequence[Extent]]:
    """`vjp_rule` for residuals that are `count` operands and the results, with the op's extents."""

    def pull(
        sizes: Sequence[Extent], saved: Sequence[Value], seeds: Sequence[Value]
    ) -> list[Value | None]:
        own = map_extents(op, dict(zip(extents_of(op), sizes, strict=True)).__getitem__)
        xs, ys = saved[:count], saved[count:]
        return list(compress(cotangents(own, xs, ys, spread(map(is_inexact, ys), seeds)), moving))

    return pull, extents_of(op)


def batched(
    op: Op, xs: Sequence[Value], mask: Sequence[bool], size: Extent, results: Sequence[TensorType]
) -> list[tuple[Value, bool]]:
    """The results by `batching_rule`, each with the batch first, and whether it has one."""
    given = _called(op, "batching_rule", xs, [0 if marked else None for marked in mask])
    expected = [type.dtype[size, *type.shape] for type in results]
    ys, axes = map(
        _listed, given if isinstance(given, tuple | list) and len(given) == 2 else ((), ())
    )
    if not len(ys) == len(axes) == len(results) or not all(isinstance(y, Value) for y in ys):
        raise _invalid(op, "batching_rule", expected, given)
    found = [
        (y, False) if axis is None else (snp.moveaxis(y, axis, 0), True)
        for y, axis in zip(ys, axes, strict=True)
    ]
    if not all(
        same_type(y.type, a if has else b)
        for (y, has), a, b in zip(found, expected, results, strict=True)
    ):
        raise _invalid(op, "batching_rule", expected, [y for y, _ in found])
    return found
