"""The standard's linear algebra extension."""

from __future__ import annotations

from typing import Any

import semprog.numpy as snp
from semprog.ir.value import Value
from semprog.numpy._array_api._forwarding import Signatures, forwarded
from semprog.numpy._options import as_flag
from semprog.numpy._promotion import as_axes, asvalue
from semprog.numpy._recording import recorded
from semprog.numpy._reduction import Axes
from semprog.numpy._reshaping import lines_along
from semprog.types import DType

_FROM_LINALG: Signatures = {
    "cholesky": lambda x, /, *, upper=False: ...,
    "det eig eigh eigvals eigvalsh inv slogdet svdvals": lambda x, /: ...,
    "matrix_power": lambda x, n, /: ...,
    "matrix_rank pinv": lambda x, /, *, rtol=None: ...,
    "qr": lambda x, /, *, mode="reduced": ...,
    "solve": lambda x1, x2, /: ...,
    "svd": lambda x, /, *, full_matrices=True: ...,
}
_FROM_TOP: Signatures = {
    "cross vecdot": lambda x1, x2, /, *, axis=-1: ...,
    "matmul outer": lambda x1, x2, /: ...,
    "matrix_transpose": lambda x, /: ...,
    "tensordot": lambda x1, x2, /, *, axes=2: ...,
}
_FORWARDED = forwarded(snp.linalg, _FROM_LINALG) | forwarded(snp, _FROM_TOP)

globals().update(_FORWARDED)
__all__ = ["diagonal", "matrix_norm", "trace", "vector_norm", *_FORWARDED]  # noqa: PLE0604


@recorded
def diagonal(x: Value, /, *, offset: int = 0) -> Value:
    """A diagonal of each matrix."""
    return snp.diagonal(x, offset, -2, -1)


@recorded
def trace(x: Value, /, *, offset: int = 0, dtype: DType | None = None) -> Value:
    """The sum of a diagonal of each matrix."""
    return snp.trace(x, offset, -2, -1, dtype)


@recorded
def matrix_norm(x: Value, /, *, keepdims: bool = False, ord: Any = "fro") -> Value:
    """The norm of each matrix."""
    return snp.linalg.norm(x, ord, (-2, -1), keepdims)


@recorded
def vector_norm(x: Value, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2) -> Value:
    """The norm of the elements along any number of axes, taken as one vector."""
    x = asvalue(x)
    axes = as_axes(axis, x.ndim)
    result = snp.linalg.norm(lines_along(x, axes), ord, -1)
    return snp.expand_dims(result, axes) if as_flag(keepdims, "keepdims") else result
