"""Fourier transforms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import semprog.numpy as snp
from semprog.frontends.torch.node import Node
from semprog.frontends.torch.table import translates
from semprog.ir import Value
from semprog.types import Extent

# PyTorch's codes divide by 1, by the root of the length, or by the length.
_FORWARD: Sequence[Any] = ("backward", "ortho", "forward")
_INVERSE: Sequence[Any] = ("forward", "ortho", "backward")


@translates("_fft_c2c")
def complex_fft(node: Node, x: Value, dims: Sequence[int], scaling: int, forward: bool) -> Value:
    transform, norms = (snp.fft.fftn, _FORWARD) if forward else (snp.fft.ifftn, _INVERSE)
    return transform(x, None, dims, norms[scaling]) if dims else x


@translates("_fft_r2c")
def real_fft(node: Node, x: Value, dims: Sequence[int], scaling: int, one_sided: bool) -> Value:
    return (snp.fft.rfftn if one_sided else snp.fft.fftn)(x, None, dims, _FORWARD[scaling])


@translates("_fft_c2r")
def inverse_real_fft(
    node: Node, x: Value, dims: Sequence[int], scaling: int, last: Extent
) -> Value:
    return snp.fft.irfftn(x, [node.shape[axis] for axis in dims], dims, _INVERSE[scaling])
