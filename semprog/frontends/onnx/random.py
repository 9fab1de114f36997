"""Ops that draw random numbers, which all follow from one input of the program: `seed`."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import chain, count

import numpy as np
from onnx import ModelProto

import semprog.numpy as snp
from semprog.frontends.onnx.layers import widened
from semprog.frontends.onnx.node import OnnxNode
from semprog.frontends.onnx.schemas import all_nodes
from semprog.frontends.onnx.table import translates
from semprog.frontends.onnx.tensors import Array, Known, Tensor, value_of
from semprog.ir import Builder, Value
from semprog.ir.arrays import as_literal
from semprog.ir.internal import table_of
from semprog.ir.table import Binding
from semprog.types import DType, Shape

_DRAWS = frozenset(
    {"Bernoulli", "Dropout", "Multinomial"}
    | {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
)


class Keys:
    """Gives each node a key of its own, at each call of its function and each trip of its loops."""

    def __init__(self, builder: Builder, model: ModelProto, taken: Collection[str]) -> None:
        nodes = chain(model.graph.node, *(function.node for function in model.functions))
        self.may_be_used = any(node.op_type in _DRAWS for node in all_nodes(nodes))
        names = chain(["seed"], (f"seed_{number}" for number in count(1)))
        self._table, self._name = table_of(builder), next(x for x in names if x not in taken)
        self._path: list[int | Value] = []
        self._streams: dict[tuple[int, ...], int] = {}

    @contextmanager
    def at(self, step: int | Value) -> Iterator[None]:
        """Within the node of this number, or the trip that this value counts."""
        self._path.append(step)
        try:
            yield
        finally:
            self._path.pop()

    def key(self, own_seed: float | None) -> Value:
        """The current node's key. As in onnxruntime, nodes that state one seed draw alike."""
        table = self._table
        seed = table.bound_input(self._name, Binding(as_literal(0), False, table.here()))
        place = tuple(step for step in self._path if isinstance(step, int))
        steps: list[int | Value]
        if own_seed is None:
            steps = [0, self._streams.setdefault(place, len(self._streams))]
        else:
            steps = [1, int(np.float32(own_seed).view(np.uint32))]
        key = snp.random.key(table.value(seed))
        for step in [*steps, *(trip for trip in self._path if isinstance(trip, Value))]:
            key = snp.random.fold_in(key, step)
        return key


def _key(node: OnnxNode) -> Value:
    return node.site.walk.keys.key(node.attr("seed"))


def _layout(node: OnnxNode, like: Tensor | None) -> tuple[Shape, DType, DType]:
    """The result's shape and dtype, and the dtype of at least 32 bits in which it is drawn."""
    dtype = node.dtype("dtype", None if like is None else like.dtype)
    node.check(dtype.kind == "float", f"it cannot draw {dtype}")
    shape = node.attr("shape") if like is None else like.shape
    return shape, dtype, dtype if dtype.itemsize > 2 else snp.float32


@translates("RandomNormal", "RandomNormalLike", raw=True, folds=False)
def normal(node: OnnxNode, like: Tensor | None = None) -> Value:
    shape, dtype, wide = _layout(node, like)
    drawn = snp.random.normal(_key(node), shape, wide)
    return snp.astype(drawn * node.attr("scale") + node.attr("mean"), dtype)


@translates("RandomUniform", "RandomUniformLike", raw=True, folds=False)
def uniform(node: OnnxNode, like: Tensor | None = None) -> Value:
    shape, dtype, _ = _layout(node, like)
    return snp.random.uniform(_key(node), shape, dtype, node.attr("low"), node.attr("high"))


@translates("Bernoulli", folds=False)
def bernoulli(node: OnnxNode, p: Value) -> Value:
    return snp.random.bernoulli(_key(node), widened(p)).astype(node.dtype("dtype", p.dtype))


@translates("Multinomial", folds=False)
def multinomial(node: OnnxNode, logits: Value) -> Value:
    dtype, samples = node.dtype("dtype"), node.attr("sample_size")
    node.check(logits.ndim == 2, "its input must be a matrix")
    node.check(dtype in (snp.int32, snp.int64), f"it cannot draw {dtype}")
    shape = logits.shape[0], samples
    return snp.random.categorical(_key(node), widened(logits)[:, None], shape=shape).astype(dtype)


@translates("Dropout", static=[2], raw=True, folds=False)
def dropout(
    node: OnnxNode, data: Tensor, ratio: Tensor | None = None, training: Array | None = None
) -> tuple[Tensor, Value | None]:
    """The identity, which needs no seed, unless it is in training and may drop something."""
    stated, _ = node.attr("ratio", 0.5), node.attr("seed")
    ratio = Known.of(np.array(stated, np.float32)) if ratio is None else ratio
    mask_dtype = snp.bool_ if node.version >= 10 else data.dtype
    trains = training or not node.attr("is_test", 1)
    if not trains or (isinstance(ratio, Known) and not ratio.array.any()):
        return data, snp.ones(data.shape, mask_dtype) if node.wants(1) else None
    x, share = value_of(data), widened(value_of(ratio)).reshape(())
    kept = snp.random.uniform(_key(node), x.shape, share.dtype) >= share
    return (x * kept / (1 - share)).astype(x.dtype), kept.astype(mask_dtype)
