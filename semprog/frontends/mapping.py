"""`sp.vmap`, which maps a function of values over an axis."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

import semprog.numpy as snp
from semprog.autodiff.batchers import batched
from semprog.autodiff.batching import Batching
from semprog.autodiff.values import placed
from semprog.errors import ArgumentError, InferenceError
from semprog.errors.argument import as_int, checked_call, require_type
from semprog.errors.base import describe
from semprog.frontends.control.recording import Flat, call, recording
from semprog.frontends.lowered import rule_of_lowering
from semprog.frontends.tracing import as_value
from semprog.ir import Value
from semprog.ir.nests import Tree, flatten
from semprog.numpy._guards import require
from semprog.numpy._promotion import extent_of
from semprog.types import ExtentLike


def _axes(given: object, tree: object, argument: str) -> list[int | None]:
    """An axis or None for each leaf of a nest, from a nest that may stop short of the leaves."""
    if isinstance(given, Mapping) and isinstance(tree, Mapping) and given.keys() == tree.keys():
        keys = flatten({key: index for index, key in enumerate(tree)})[0]
        pairs = [(given[key], tree[key]) for key in map(list(tree).__getitem__, keys)]
    elif (
        isinstance(given, tuple | list)
        and isinstance(tree, tuple | list)
        and len(given) == len(tree)
    ):
        pairs = list(zip(given, tree, strict=True))
    elif isinstance(given, Mapping | tuple | list):
        raise ArgumentError.InvalidValue(
            argument, "nested like the start of what it is for", describe(given)
        )
    else:
        return [None if given is None else as_int(given, argument)] * len(flatten(tree)[0])
    return [axis for pair in pairs for axis in _axes(*pair, argument)]


@checked_call
def vmap(
    fn: Callable[..., Any],
    in_axes: Any = 0,
    out_axes: Any = 0,
    *,
    axis_size: ExtentLike | None = None,
) -> Callable[..., Any]:
    """`fn` for arguments with one more axis, which it maps over.

    `in_axes` and `out_axes` give that axis, or None, for all leaves or for parts of their nests.
    Keywords are mapped over their first axes.
    """
    require_type(fn, Callable, "fn")

    @wraps(fn)
    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, nest = flatten((args, list(kwargs.values())))
        axes = _axes((in_axes, 0), (args, list(kwargs.values())), "in_axes")
        with recording("vmap", leaves):
            xs = [
                snp.moveaxis(as_value(x), a, 0)
                for x, a in zip(leaves, axes, strict=True)
                if a is not None
            ]
            if not xs and axis_size is None:
                raise ArgumentError.Signature("vmap", "map over an argument, or give axis_size")
            size = xs[0].shape[0] if axis_size is None else extent_of(axis_size)
            for x in xs:
                require(x.shape[0], "==", size, "mapped axes must be equally long")
            nests: list[Tree] = []

            def flat(*values: Value) -> list[Value]:
                given = iter(values)
                own, named = nest.build(
                    [x if a is None else next(given) for x, a in zip(leaves, axes, strict=True)]
                )
                results = Flat.of(call("fn", fn, *own, **dict(zip(kwargs, named, strict=True))))
                nests.append(results.nest)
                return list(results.values)

            items = [(placed(x, (size, *x.shape[1:]), range(x.ndim)), True) for x in xs]
            found = Batching(rule_of_lowering, size).through(
                [x.dtype[x.shape[1:]] for x in xs], flat, items
            )
            wanted = _axes(out_axes, nests[0].build([0] * len(found)), "out_axes")
            if any(axis is None and flag for axis, (_, flag) in zip(wanted, found, strict=True)):
                raise InferenceError.InvalidAttribute(
                    "out_axes has None for a result that is batched"
                )
            pairs = zip(found, wanted, strict=True)
            return nests[0].build(
                [y[0] if a is None else snp.moveaxis(batched(y, size), 0, a) for y, a in pairs]
            )

    return mapped
