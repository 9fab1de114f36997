"""Convolutions, plain and transposed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import semprog.numpy as snp
from semprog import ops
from semprog.frontends.torch.node import Node, along
from semprog.frontends.torch.table import translates
from semprog.ir import Value
from semprog.numpy._recording import emit


def per_axis(items: Sequence[Any], rank: int) -> tuple[Any, ...]:
    """One item may stand for all axes."""
    return tuple(items) * rank if len(items) == 1 else tuple(items)


def _turned(kernel: Value, groups: int) -> Value:
    """The kernel with which a plain convolution does a transposed one's work."""
    inputs, outputs, *window = kernel.shape
    grouped = kernel.reshape(groups, inputs // groups, outputs, *window).swapaxes(1, 2)
    joined = grouped.reshape(groups * outputs, inputs // groups, *window)
    return snp.flip(joined, tuple(range(2, kernel.ndim)))


@translates("convolution")
def convolution(node: Node, x: Value, kernel: Value, bias: Value | None, *geometry: Any) -> Value:
    *steps, is_transposed, extras, groups = geometry
    strides, pads, dilations, extras = (per_axis(n, kernel.ndim - 2) for n in (*steps, extras))
    if is_transposed:
        axes = zip(kernel.shape[2:], dilations, pads, strict=True)
        edges = [(size - 1) * dilation - pad for size, dilation, pad in axes]
        padding = tuple((edge, edge + extra) for edge, extra in zip(edges, extras, strict=True))
        op = ops.Convolution(None, padding, strides, dilations, feature_groups=groups)
        kernel = _turned(kernel, groups)
    else:
        padding = tuple((pad, pad) for pad in pads)
        op = ops.Convolution(strides, padding, None, dilations, feature_groups=groups)
    y = emit(op, x, kernel)
    return y if bias is None else y + along(bias, 1, y.ndim)


@translates("conv1d.default conv2d.default conv3d.default")
def plain(node: Node, x: Value, kernel: Value, bias: Value | None, *geometry: Any) -> Value:
    """The batch may be left out."""
    *steps, groups = geometry
    batch = x if x.ndim == kernel.ndim else x[None]
    return convolution(node, batch, kernel, bias, *steps, False, [0], groups).reshape(node.shape)


@translates("conv_tbc")
def time_major(node: Node, x: Value, kernel: Value, bias: Value, pad: int) -> Value:
    layouts: Any = {"lhs_layout": (1, 2, 0), "rhs_layout": (2, 1, 0), "result_layout": (1, 2, 0)}
    return emit(ops.Convolution(padding=((pad, pad),), **layouts), x, kernel) + bias
