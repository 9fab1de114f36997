"""What a translation sees of the node that it translates."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import torch
from torch.fx import map_arg

import semprog.numpy as snp
from semprog.errors import FrontendError
from semprog.frontends.functions import function
from semprog.frontends.torch.table import name_of
from semprog.frontends.torch.tensors import as_dtype, plain
from semprog.ir import Builder, Value
from semprog.types import DType, Shape, TensorType
from semprog.types.dtypes import INTEGER

if TYPE_CHECKING:
    from semprog.frontends.torch.graph import Walk

_CALLS: dict[Callable[..., Value], Callable[..., Value]] = {}
"""Each layer as a function, which remembers its traces."""


class Node:
    """A `TorchNode`, with what only the built-in translations use."""

    def __init__(self, walk: Walk, source: Any, result_types: Sequence[TensorType]) -> None:
        self.walk, self.source = walk, source
        self.name, self.result_types = name_of(source.target), tuple(result_types)

    @property
    def builder(self) -> Builder:
        return self.walk.builder

    @property
    def dtype(self) -> DType:
        """That of the first result, which PyTorch's promotion has decided."""
        return self.result_types[0].dtype

    @property
    def shape(self) -> Shape:
        """That of the first result."""
        return self.result_types[0].shape

    @property
    def examples(self) -> Any:
        """The positional arguments as PyTorch traced them, with fake tensors."""
        return map_arg(self.source.args, lambda node: node.meta.get("val"))

    @property
    def common_dtype(self) -> DType:
        """The dtype in which PyTorch compares the first two operands."""
        return as_dtype(torch.result_type(*map(plain, self.examples[:2])))

    def wants(self, result: int) -> bool:
        """Whether one of several results is used. If not, a translation may give None for it."""
        users = self.source.users
        return any(x.target is not operator.getitem or x.args[1] == result for x in users)

    def refuse(self, reason: str) -> NoReturn:
        raise FrontendError.Untranslatable(self.name, reason)

    def layer(self, formula: Callable[..., Value], *operands: Any, **options: Any) -> Value:
        """Adds one of `semprog.nn`'s layers, as a call if those are kept."""
        if self.walk.calls:
            formula = _CALLS.get(formula) or _CALLS.setdefault(formula, function(formula))
        return formula(*operands, **options)


def cast(x: Any, dtype: DType) -> Value:
    """A value, an extent or a number in a dtype. As in PyTorch, an integer wraps."""
    if isinstance(x, bool | int | float | complex):
        number = int(x.real) % 2**64 if dtype.kind in INTEGER else x
        with np.errstate(over="ignore"):
            return snp.asarray(np.asarray(number).astype(dtype.storage))
    if not isinstance(x, Value):
        return snp.asarray(x, dtype if dtype.itemsize >= 4 else snp.int32).astype(dtype)
    if x.dtype.kind == "float" and dtype.kind in INTEGER and dtype.itemsize < 4:
        x = x.astype(snp.int32)
    return (snp.real(x) if dtype.kind not in ("complex", "bool") else x).astype(dtype)


def working(dtype: DType) -> DType:
    """The dtype in which PyTorch's kernels compute, so that they round a narrow float once."""
    return as_dtype(torch.float32) if dtype.kind == "float" and dtype.itemsize < 4 else dtype


def axes_of(x: Value, dims: int | Iterable[int] | None) -> tuple[int, ...]:
    """Axes counted from the start. To PyTorch, none means all, and a scalar has an axis 0."""
    listed = [dims] if isinstance(dims, int) else list(dims or range(x.ndim))
    return tuple(sorted(axis % x.ndim for axis in listed)) if x.ndim else ()


def lined(x: Value, dim: int) -> tuple[Value, int]:
    """`x`, as a vector if it is a scalar, and one of its axes counted from the start."""
    return (x, dim % x.ndim) if x.ndim else (x[None], 0)


def along(vector: Value, axis: int, rank: int) -> Value:
    """A vector, ready to broadcast along an axis."""
    return vector.reshape([vector.size if at == axis else 1 for at in range(rank)])


def shaped(node: Node, *results: Value) -> list[Value]:
    """Results with the right elements, in the node's own shapes and dtypes."""
    pairs = zip(results, node.result_types, strict=True)
    return [y.reshape(type.shape).astype(type.dtype) for y, type in pairs]
