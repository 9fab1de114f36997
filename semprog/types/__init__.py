"""Dtypes, extents, guards and tensor types."""

from semprog.types.dims import Dim, Extent, ExtentLike, Guard, dim, max_dim, min_dim
from semprog.types.dtypes import DType, DTypeLike
from semprog.types.tensor import Shape, TensorType, upto

__all__ = [
    "DType",
    "DTypeLike",
    "Dim",
    "Extent",
    "ExtentLike",
    "Guard",
    "Shape",
    "TensorType",
    "dim",
    "max_dim",
    "min_dim",
    "upto",
]
