"""Ops that read a tensor's shape, or give its elements another."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from math import prod
from typing import Any

import semprog.numpy as snp
from semprog import ops
from semprog.frontends.onnx.layers import padded_to
from semprog.frontends.onnx.node import OnnxNode
from semprog.frontends.onnx.table import translates
from semprog.frontends.onnx.tensors import Array, Known, Tensor
from semprog.ir import Value
from semprog.types import Dim, Extent, max_dim, min_dim
from semprog.types.dims import all_ints, proves


def listed(node: OnnxNode, name: str, given: Array | None, default: Any = None) -> Any:
    """A list that is an input in newer opsets, and an attribute in older ones."""
    return node.attr(name, default) if given is None else given.ravel().tolist()


@translates("Shape", raw=True, folds=False)
def shape_of(node: OnnxNode, x: Tensor) -> Known:
    return Known.of_extents(x.shape[node.attr("start") : node.attr("end")])


@translates("Size", raw=True, folds=False)
def size_of(node: OnnxNode, x: Tensor) -> Known:
    return Known.of_extents(prod(x.shape))


@translates("Reshape", extents=[1])
def reshape(node: OnnxNode, x: Value, shape: Array | None = None) -> Value:
    extents = listed(node, "shape", shape)
    if not node.attr("allowzero"):
        extents = [x.shape[axis] if e == 0 else e for axis, e in enumerate(extents)]
    return snp.reshape(x, extents)


@translates("Flatten")
def flatten(node: OnnxNode, x: Value) -> Value:
    axis = node.attr("axis")
    node.check(abs(axis) <= x.ndim, f"axis {axis} is out of range for rank {x.ndim}")
    return snp.reshape(x, (prod(x.shape[:axis]), prod(x.shape[axis:])))


@translates("Squeeze", static=[1])
def squeeze(node: OnnxNode, x: Value, axes: Array | None = None) -> Value:
    if (chosen := listed(node, "axes", axes)) is not None:
        dropped = [node.axis(axis, x.ndim) for axis in chosen]
        for axis in (axis for axis in dropped if isinstance(x.shape[axis], Dim)):
            node.builder.add_op(ops.Require(x.shape[axis], "==", 1))
        ones = [1 if i in dropped and isinstance(e, Dim) else e for i, e in enumerate(x.shape)]
        return snp.squeeze(snp.reshape(x, ones), tuple(dropped))
    if not all(isinstance(extent, int) for extent in x.shape):
        node.refuse(f"without axes, the rank of its result depends on the sizes in {x.type}")
    return snp.squeeze(x)


@translates("Unsqueeze", static=[1])
def unsqueeze(node: OnnxNode, x: Value, axes: Array | None = None) -> Value:
    return snp.expand_dims(x, tuple(listed(node, "axes", axes)))


@translates("Transpose")
def transpose(node: OnnxNode, x: Value) -> Value:
    return snp.transpose(x, node.attr("perm"))


@translates("Concat")
def concatenate(node: OnnxNode, *operands: Value) -> Value:
    return snp.concatenate(operands, node.attr("axis", 1))


@translates("Split", since=2, extents=[1])
def split(node: OnnxNode, x: Value, lengths: Array | None = None) -> list[Value]:
    axis, count = node.axis(node.attr("axis"), x.ndim), node.output_count
    node.check(node.attr("num_outputs", count) == count, "num_outputs must count its outputs")
    extent = x.shape[axis]
    sizes: Sequence[Extent] | None = listed(node, "split", lengths)
    if not sizes and node.version < 18:
        sizes = [extent // count] * count
    elif not sizes:
        chunk = (extent + count - 1) // count
        sizes = [min_dim(chunk, max_dim(extent - i * chunk, 0)) for i in range(count)]
        return _pieces(node, x, axis, sizes)
    node.check(len(sizes) == count, "it must have a length for each output")
    node.builder.add_op(ops.Require(sum(sizes), "==", extent))
    return _pieces(node, x, axis, sizes)


def _pieces(node: OnnxNode, x: Value, axis: int, sizes: Sequence[Extent]) -> list[Value]:
    def piece(start: Extent, size: Extent) -> Value:
        starts = [start if other == axis else 0 for other in range(x.ndim)]
        limits = (*x.shape[:axis], start + size, *x.shape[axis + 1 :])
        return node.emit(ops.Slice(tuple(starts), limits, (1,) * x.ndim), x)

    return list(map(piece, accumulate(sizes, initial=0), sizes))


@translates("Expand", extents=[1])
def expand(node: OnnxNode, x: Value, shape: Array) -> Value:
    asked = shape.tolist()
    rank = max(x.ndim, len(asked))
    own, asked = ([1] * (rank - len(extents)) + list(extents) for extents in (x.shape, asked))
    extents = [_broadcast_extent(node, a, b) for a, b in zip(own, asked, strict=True)]
    for axis in range(-x.ndim, 0):
        if isinstance(own[axis], Dim) and _may_differ(own[axis], asked[axis]):
            x = _stretched(x, axis % x.ndim, extents[axis])
    return snp.broadcast_to(x, extents)


def _may_differ(a: Extent, b: Extent) -> bool:
    """Whether only a call can tell if one of two extents is 1 and the other is not."""
    return (
        1 not in (a, b) and not all_ints((a, b)) and not proves(min_dim(a, 2), "==", min_dim(b, 2))
    )


def _broadcast_extent(node: OnnxNode, own: Extent, asked: Extent) -> Extent:
    if not _may_differ(own, asked):
        return own if asked == 1 else asked
    extent = next((e for e in (own, asked) if isinstance(e, int)), max_dim(own, asked))
    for side in (own, asked):
        node.builder.add_op(ops.Require((side - 1) * (extent - side), "==", 0))
    return extent


def _stretched(x: Value, axis: int, extent: Extent) -> Value:
    """`x` along an axis that has this extent already, or turns out to have one element."""
    is_single = snp.equal(snp.asarray(x.shape[axis]), 1)
    return snp.where(is_single, padded_to(x, axis, 1), padded_to(x, axis, extent))


@translates("Tile", since=6, extents=[1])
def tile(node: OnnxNode, x: Value, repeats: Array) -> Value:
    node.check(repeats.shape == (x.ndim,), "it must have a count for each axis")
    return snp.tile(x, repeats.tolist())


@translates("DepthToSpace", until=13)
def depth_to_space(node: OnnxNode, x: Value) -> Value:
    (n, channels, height, width), size = x.shape, node.attr("blocksize")
    depth = channels // size**2
    layouts = {
        "DCR": ((size, size, depth), (0, 3, 4, 1, 5, 2)),
        "CRD": ((depth, size, size), (0, 1, 4, 2, 5, 3)),
    }
    blocks, order = node.choice("mode", layouts, "DCR")
    moved = snp.transpose(snp.reshape(x, (n, *blocks, height, width)), order)
    return snp.reshape(moved, (n, depth, height * size, width * size))


@translates("SpaceToDepth", until=13)
def space_to_depth(node: OnnxNode, x: Value) -> Value:
    (n, channels, height, width), size = x.shape, node.attr("blocksize")
    rows, columns = height // size, width // size
    blocks = snp.reshape(x, (n, channels, rows, size, columns, size))
    moved = snp.transpose(blocks, (0, 3, 5, 1, 2, 4))
    return snp.reshape(moved, (n, channels * size**2, rows, columns))
