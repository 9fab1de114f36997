"""Reads the windows of a scatter, and the places of a sliding window."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import Any

import semprog.numpy as snp
from semprog import ops
from semprog.autodiff.values import clamped_starts, gathered, padded, placed, sliced
from semprog.errors import LoweringError
from semprog.ir import Value
from semprog.numpy._recording import emit
from semprog.ops.indexing import Layout
from semprog.ops.window import dilated, geometry
from semprog.types import Shape
from semprog.types.dims import all_ints


def batch_axes(layout: Layout, rank: int) -> list[int]:
    """The axes of a windows tensor of this rank that are the batch's."""
    return [axis for axis in range(rank) if axis not in layout.window_dims]


def at_windows(op: Any, x: Value, indices: Value, shape: Shape) -> Value:
    """The elements of `x` that a scatter's updates of this shape meet; zeros for those it drops."""
    layout = Layout.of(op)
    sizes, numbers = layout.window_sizes(shape), list(vars(layout).values())
    windows = gathered(ops.Gather(*numbers[:3], sizes, *numbers[3:]), x, indices)  # type: ignore[call-arg]
    fits = snp.equal(clamped_starts(layout, indices, x.shape, sizes), indices)
    if (vector := layout.vector_dim(indices.ndim)) < indices.ndim:
        fits = emit(ops.ReduceAll((vector,)), fits)
    return snp.where(placed(fits, windows.shape, batch_axes(layout, len(shape))), windows, 0)


def taps(op: Any, x: Value, shape: Shape, fill: Any) -> Iterator[Value]:
    """For each place in a window, the element there in each of the windows of this shape."""
    g = geometry(op)
    if not all_ints(g.window):
        raise LoweringError.NotDifferentiable(op.name, "its window must have a fixed size")
    whole = [
        dilated(n, step) + sum(edges)
        for n, step, edges in zip(x.shape, g.base_dilation, g.padding, strict=True)
    ]
    x = padded(
        x, whole, [low for low, _ in g.padding], [step - 1 for step in g.base_dilation], fill
    )
    for place in product(*map(range, g.window)):
        starts = [i * step for i, step in zip(place, g.window_dilation, strict=True)]
        yield sliced(x, shape, starts, g.strides)
