"""Pooling over the regions that a detector proposes."""

from __future__ import annotations

import semprog.numpy as snp
from semprog.frontends.onnx.layers import widened
from semprog.frontends.onnx.node import OnnxNode
from semprog.frontends.onnx.sampling import LINEAR, edge_outside, weighted_pixels
from semprog.frontends.onnx.table import translates
from semprog.ir import Value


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
