"""Ops that move elements to places that do not depend on data."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import semprog.numpy as snp
from semprog import ops
from semprog.frontends.torch.node import Node, along, axes_of, cast, lined
from semprog.frontends.torch.table import directly, translate_all, translates
from semprog.ir import Value
from semprog.numpy._guards import require
from semprog.numpy._recording import emit
from semprog.types import Extent

_FUNCTIONS = {
    "diagonal": snp.diagonal,
    "flip": lambda x, dims: snp.flip(x, axes_of(x, dims)) if dims else x,
    "permute": lambda x, dims: snp.transpose(x, dims) if x.ndim else x,
    "repeat": snp.tile,
    "t": snp.transpose,
    "transpose": lambda x, a, b: snp.swapaxes(x, a, b) if x.ndim else x,
    "tril": snp.tril,
    "triu": snp.triu,
    "view_as_complex": lambda x: emit(ops.Complex(), x[..., 0], x[..., 1]),
    "view_as_real": lambda x: snp.stack([snp.real(x), snp.imag(x)], -1),
}
translate_all(directly, _FUNCTIONS)


@translates("_unsafe_view flatten reshape squeeze unflatten unsqueeze view.default")
def reshape(node: Node, x: Value, *how: object) -> Value:
    return x.reshape(node.shape)


@translates("expand expand_as")
def expand(node: Node, x: Value, sizes: object, *, implicit: bool = False) -> Value:
    return snp.broadcast_to(x, node.shape)


@translates("cat")
def concatenate(node: Node, parts: Sequence[Value], dim: int) -> Value:
    """An empty vector may be among tensors of any rank."""
    kept = [cast(x, node.dtype) for x in parts if x.shape != (0,)]
    return snp.concatenate(kept, dim) if kept else snp.zeros(node.shape, node.dtype)


def window(x: Value, axis: int, start: Extent, length: Extent, step: int = 1) -> Value:
    """So many elements along an axis, which the op's guards hold to be within it."""
    if (start, length, step) == (0, x.shape[axis], 1):
        return x
    starts, limits, steps = list[Extent]([0] * x.ndim), list(x.shape), [1] * x.ndim
    starts[axis], steps[axis] = start, step
    limits[axis] = start if length == 0 else start + (length - 1) * step + 1
    return emit(ops.Slice(tuple(starts), tuple(limits), tuple(steps)), x)


@translates("chunk split split_with_sizes")
def split(node: Node, x: Value, sizes: object, dim: int) -> list[Value]:
    lengths = [type.shape[dim] for type in node.result_types]
    require(sum(lengths), "==", x.shape[dim], "the parts must make up the axis")
    starts = accumulate(lengths, initial=0)
    return [window(x, dim % x.ndim, *span) for span in zip(starts, lengths, strict=False)]


@translates("unbind")
def unbind(node: Node, x: Value, dim: int) -> list[Value]:
    rows = range(len(node.result_types))
    require(x.shape[dim], "==", len(rows), "there is a result for each row")
    return [window(x, dim % x.ndim, row, 1).reshape(node.shape) for row in rows]


@translates("constant_pad_nd")
def pad(node: Node, x: Value, edges: Sequence[Extent], filling: Any) -> Value:
    """The edges are in pairs, from the last axis back. A negative one cuts."""
    edges = [*edges, *[0] * (2 * x.ndim - len(edges))]
    op = ops.Pad(tuple(edges[-2::-2]), tuple(edges[::-2]), (0,) * x.ndim)
    return emit(op, x, cast(filling, x.dtype))


@translates("unfold")
def unfold(node: Node, x: Value, dim: int, size: int, step: int) -> Value:
    if x.ndim == 0:
        return x[None][:size]
    x, axis = lined(x, dim)
    places = snp.arange(node.shape[axis])[:, None] * step + snp.arange(size)
    return snp.moveaxis(snp.take(x, places, axis, mode="clip"), axis + 1, -1)


@translates("diagonal_scatter")
def diagonal_scatter(node: Node, x: Value, line: Value, offset: int, a: int, b: int) -> Value:
    steps = snp.arange(line.shape[-1])
    planes = snp.moveaxis(x, (a, b), (-2, -1))
    written = planes.at[..., steps + max(-offset, 0), steps + max(offset, 0)]
    return snp.moveaxis(written.set(cast(line, x.dtype)), (-2, -1), (a, b))


def _strided_places(node: Node, x: Value, sizes: Any, strides: Any, offset: Any) -> Value:
    """Where a view of the memory of `x` lies among its elements, which must be all that it has."""
    example = node.examples[0]
    if not example.is_contiguous() or example.storage_offset() != 0:
        node.refuse("its operand is a view, and a program has no memory to stride over")
    offset = 0 if offset is None else offset
    last = offset + sum((n - 1) * stride for n, stride in zip(sizes, strides, strict=True))
    if 0 not in sizes:
        require(last + 1, "<=", x.size, "the view must lie within its operand")
    places = snp.full(sizes, offset, snp.int32)
    for axis, (size, stride) in enumerate(zip(sizes, strides, strict=True)):
        places += along(snp.arange(size) * stride, axis, len(sizes))
    return places


@translates("as_strided as_strided_copy")
def as_strided(node: Node, x: Value, *view: Any) -> Value:
    places = _strided_places(node, x, *view)
    return snp.zeros(node.shape, x.dtype) if 0 in node.shape else x.ravel()[places]


@translates("as_strided_scatter")
def as_strided_scatter(node: Node, x: Value, source: Value, *view: Any) -> Value:
    return x.ravel().at[_strided_places(node, x, *view)].set(source).reshape(x.shape)
