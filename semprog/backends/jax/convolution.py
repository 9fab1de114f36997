"""The JAX rule for convolution."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from semprog import ops
from semprog.backends.rules import Rules
from semprog.ops.convolution import Geometry, plain_geometry


def _padded_first(lhs: jax.Array, g: Geometry) -> tuple[jax.Array, Geometry]:
    """`lax.pad` takes JAX's symbolic sizes as amounts, which its convolution does not."""
    amounts: list[Any] = [(0, 0, 0)] * lhs.ndim
    for axis, edges, step in zip(g.lhs_layout[2:], g.padding, g.lhs_dilation, strict=True):
        amounts[axis] = (*edges, step - 1)
    plain = plain_geometry(lhs.ndim)
    rest = g._replace(padding=plain.padding, lhs_dilation=plain.lhs_dilation)
    return lax.pad(lhs, jnp.zeros((), lhs.dtype), amounts), rest


def _convolution(op: ops.Convolution, lhs: jax.Array, rhs: jax.Array) -> jax.Array:
    g = op._geometry(lhs.ndim)
    if not all(isinstance(amount, int) for pair in g.padding for amount in pair):
        lhs, g = _padded_first(lhs, g)
    convolve = partial(
        lax.conv_general_dilated,
        window_strides=g.strides,
        padding=g.padding,  # type: ignore[arg-type]
        lhs_dilation=g.lhs_dilation,
        rhs_dilation=g.rhs_dilation,
        dimension_numbers=lax.ConvDimensionNumbers(g.lhs_layout, g.rhs_layout, g.result_layout),
        feature_group_count=op.feature_groups,
        batch_group_count=op.batch_groups,
        precision=lax.Precision[op.precision.upper()],
        preferred_element_type=op.dtype.storage if op.dtype else None,
    )
    result = jax.eval_shape(convolve, lhs, rhs)
    if 0 in (*lhs.shape, *rhs.shape, *result.shape):
        # XLA refuses an empty window, which the gradient of any of these cases would have too.
        return jnp.zeros(result.shape, result.dtype)
    return convolve(lhs, rhs)


RULES: Rules = {ops.Convolution: _convolution}
