"""Pooling over the regions that a detector proposes, and thinning out those that overlap."""

from __future__ import annotations

from math import inf

import semprog.numpy as snp
from semprog import ops
from semprog.frontends.control import while_loop
from semprog.frontends.onnx.layers import padded_to, widened
from semprog.frontends.onnx.node import OnnxNode
from semprog.frontends.onnx.sampling import LINEAR, edge_outside, weighted_pixels
from semprog.frontends.onnx.sizes import Found
from semprog.frontends.onnx.table import translates
from semprog.frontends.onnx.tensors import Array
from semprog.ir import Value
from semprog.types import max_dim, min_dim


@translates("RoiAlign")
def roi_align(node: OnnxNode, x: Value, regions: Value, images: Value) -> Value:
    node.check(x.ndim == 4 and regions.ndim == 2, "X must have rank 4, and rois rank 2")
    node.check(regions.shape[1] == 4, "a region must have 4 coordinates")
    averages = node.choice("mode", {"avg": True, "max": False})
    shifts = {"half_pixel": 0.5, "output_half_pixel": 0.0}
    shift = node.choice("coordinate_transformation_mode", shifts, "output_half_pixel")
    samples: int = node.attr("sampling_ratio")
    if samples <= 0:
        node.refuse("without a positive sampling_ratio, the number of samples depends on the data")

    def spaced(start: Value, end: Value, bins: int) -> Value:
        """The coordinates of the samples along one axis, as `[region, bin, sample]`."""
        length = end - start if shift else snp.maximum(end - start, 1)
        steps = (snp.arange(bins * samples).reshape(bins, samples) + 0.5) / (bins * samples)
        return start[:, None, None] + length[:, None, None] * steps

    corners = widened(regions) * node.attr("spatial_scale") - shift
    left, top, right, bottom = snp.unstack(corners, axis=1)
    rows = spaced(top, bottom, node.attr("output_height"))[:, :, None, :, None]
    columns = spaced(left, right, node.attr("output_width"))[:, None, :, None, :]
    height, width = x.shape[2:]
    points = [snp.clip(rows, 0, height - 1), snp.clip(columns, 0, width - 1)]
    terms = weighted_pixels(x, images, points, LINEAR, edge_outside)
    near = (rows >= -1) & (rows <= height) & (columns >= -1) & (columns <= width)
    terms = snp.where(near[..., None, None, None], terms, 0)

    # ONNX's maximum is over the weighted pixels, not over their interpolated sums.
    within = (3, 4, 5, 6)
    y = snp.sum(terms, within) / samples**2 if averages else snp.max(terms, within)
    return snp.moveaxis(y, -1, 1).astype(x.dtype)


def _corners(node: OnnxNode, boxes: Value) -> Value:
    """Each box's least and greatest corner, as `[2, batch, 1, box, 2]`."""
    a, b = boxes[:, None, :, :2], boxes[:, None, :, 2:]
    if node.choice("center_point_box", {0: False, 1: True}):
        return snp.stack([a - b / 2, a + b / 2])
    return snp.stack([snp.minimum(a, b), snp.maximum(a, b)])


def _overlap(a: Value, b: Value) -> Value:
    """The intersection over the union, or 0 for boxes that do not meet."""
    common = snp.prod(snp.maximum(snp.minimum(a[1], b[1]) - snp.maximum(a[0], b[0]), 0), -1)
    union = snp.prod(a[1] - a[0], -1) + snp.prod(b[1] - b[0], -1) - common
    return snp.where(common > 0, common / union, 0)


@translates("NonMaxSuppression", found=[2], folds=False)
def suppress(
    node: OnnxNode,
    boxes: Value,
    scores: Value,
    most: Array | None = None,
    overlap: Value | None = None,
    least: Value | None = None,
) -> Value:
    """Each round keeps the best box that is left of every class, and drops those that it covers."""
    node.check(boxes.ndim == scores.ndim == 3, "boxes and scores must have rank 3")
    (batch, classes, count), limit = scores.shape, 0 if most is None else most.item()
    corners = _corners(node, boxes.reshape(batch, count, 4))
    room = count if isinstance(limit, Found) else min_dim(max_dim(limit, 0), count)
    rounds = limit.value if isinstance(limit, Found) else snp.asarray(room, snp.int32)
    threshold = 0 if overlap is None else overlap.reshape(())
    images, kinds, places = (node.emit(ops.Iota(snp.int32, scores.shape, a)) for a in range(3))

    def keep_best(state: tuple[Value, Value, Value]) -> tuple[Value, Value, Value]:
        turn, left, turns = state
        are_best = left & ~(scores < snp.max(scores, 2, keepdims=True, where=left, initial=-inf))
        first = snp.min(places, 2, keepdims=True, where=are_best, initial=count)
        kept = snp.equal(places, first)
        box = snp.sum(snp.where(kept[..., None], corners, 0), 3, keepdims=True)
        covered = _overlap(box, corners) > threshold
        return turn + 1, left & ~(kept | covered), snp.where(kept, turn, turns)

    left = ~snp.isnan(scores) if least is None else scores > least.reshape(())
    start = snp.zeros((), snp.int32), left, snp.full(scores.shape, -1, snp.int32)
    turns = while_loop(lambda s: (s[0] < rounds) & snp.any(s[1]), keep_best, start)[2]
    columns = (x.ravel() for x in (turns < 0, images, kinds, turns, places))
    _, images, kinds, _, places = node.builder.add_op(ops.Sort(0, num_keys=4), *columns)
    rows = padded_to(snp.stack([images, kinds, places], 1), 0, batch * classes * room)
    return rows[: snp.sum(turns >= 0)].astype(snp.int64)
