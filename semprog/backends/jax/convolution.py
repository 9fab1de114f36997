"""The JAX rule for convolution."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from semprog import ops
from semprog.backends.jax.contraction import PRECISIONS, dot_general
from semprog.backends.rules import Rules
from semprog.ops.convolution import Geometry, geometry, plain_geometry


def padded_first(lhs: jax.Array, g: Geometry) -> tuple[jax.Array, Geometry]:
    """`lax.pad` takes JAX's symbolic sizes as amounts, which its convolution does not."""
    amounts: list[Any] = [(0, 0, 0)] * lhs.ndim
    for axis, edges, step in zip(g.lhs_layout[2:], g.padding, g.lhs_dilation, strict=True):
        amounts[axis] = (*edges, step - 1)
    plain = plain_geometry(lhs.ndim)
    rest = g._replace(padding=plain.padding, lhs_dilation=plain.lhs_dilation)
    return lax.pad(lhs, jnp.zeros((), lhs.dtype), amounts), rest


def _by_windows(
    op: ops.Convolution, lhs: jax.Array, rhs: jax.Array, g: Geometry, shape: tuple[int, ...]
) -> jax.Array:
    """Copies out every window and contracts it with the kernel: GPUs convolve only floats."""
    rank, groups = lhs.ndim, op.feature_groups * op.batch_groups
    # With one element to spare, JAX knows that an axis of symbolic size has one to take.
    spare = g._replace(padding=tuple((low, high + 1) for low, high in g.padding))
    x, kernel = padded_first(lhs, spare)[0].transpose(g.lhs_layout), rhs.transpose(g.rhs_layout)
    for i, (stride, step) in enumerate(zip(g.strides, g.rhs_dilation, strict=True)):
        axis, count, window = 2 + 2 * i, shape[g.result_layout[2 + i]], kernel.shape[2 + i]
        starts, offsets = lax.iota(jnp.int32, count) * stride, lax.iota(jnp.int32, window) * step
        x = jnp.take(x, starts[:, None] + offsets, axis, mode="clip")

    # The windows' axes become (group, batch, input, position, element, position, element, ...),
    # and the kernel's (group, output, input, *element).
    batch, (outputs, inputs) = x.shape[0] // op.batch_groups, kernel.shape[:2]
    rest = x.shape[2:]
    x = x.reshape(op.batch_groups, batch, op.feature_groups, inputs, *rest)
    x = x.swapaxes(1, 2).reshape(groups, batch, inputs, *rest)
    kernel = kernel.reshape(groups, outputs // groups, *kernel.shape[1:])
    summed = tuple(range(2, rank + 1)), tuple(range(2, x.ndim, 2))
    sums = dot_general(ops.DotGeneral(*summed, (0,), (0,), dtype=op.dtype), kernel, x)
    result = sums.reshape(outputs, *sums.shape[2:]).swapaxes(0, 1)
    return jnp.moveaxis(result, range(rank), g.result_layout)


def _convolution(op: ops.Convolution, lhs: jax.Array, rhs: jax.Array) -> jax.Array:
    g = geometry(op, lhs.ndim)
    if not all(isinstance(amount, int) for pair in g.padding for amount in pair):
        lhs, g = padded_first(lhs, g)
    convolve = partial(
        lax.conv_general_dilated,
        window_strides=g.strides,
        padding=g.padding,  # type: ignore[arg-type]
        lhs_dilation=g.lhs_dilation,
        rhs_dilation=g.rhs_dilation,
        dimension_numbers=lax.ConvDimensionNumbers(g.lhs_layout, g.rhs_layout, g.result_layout),
        feature_group_count=op.feature_groups,
        batch_group_count=op.batch_groups,
        precision=PRECISIONS[op.precision],
        preferred_element_type=op.dtype.storage if op.dtype else None,
    )
    result = jax.eval_shape(convolve, lhs, rhs)
    if 0 in (*lhs.shape, *rhs.shape, *result.shape):
        # XLA refuses an empty window, which the gradient of any of these cases would have too.
        return jnp.zeros(result.shape, result.dtype)
    inexact = jnp.issubdtype(lhs.dtype, jnp.inexact)
    return convolve(lhs, rhs) if inexact else _by_windows(op, lhs, rhs, g, result.shape)


RULES: Rules = {ops.Convolution: _convolution}
