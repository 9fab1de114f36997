"""Optimizers. Each takes a rate, a count of steps, and then each kind of tensor in turn."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import semprog.numpy as snp
from semprog.frontends.onnx.node import OnnxNode
from semprog.frontends.onnx.table import translates
from semprog.ir import Value


def _adagrad(node: OnnxNode, rate: Value, t: Value, x: Value, g: Value, h: Value) -> list[Value]:
    h, rate = h + g * g, rate / (1 + t * node.attr("decay_factor"))
    return [x - rate * g / (snp.sqrt(h) + node.attr("epsilon")), h]


def _momentum(node: OnnxNode, rate: Value, t: Value, x: Value, g: Value, v: Value) -> list[Value]:
    v = node.attr("alpha") * v + snp.where(t > 0, node.attr("beta") * g, g)
    looks_ahead = node.choice("mode", {"standard": False, "nesterov": True})
    return [x - rate * (g + node.attr("alpha") * v if looks_ahead else v), v]


def _adam(
    node: OnnxNode, rate: Value, t: Value, x: Value, g: Value, v: Value, h: Value
) -> list[Value]:
    alpha, beta = node.attr("alpha"), node.attr("beta")
    v, h = alpha * v + (1 - alpha) * g, beta * h + (1 - beta) * g * g
    rate = snp.where(t > 0, rate * snp.sqrt(1 - beta**t) / (1 - alpha**t), rate)
    stepped = x - rate * v / (snp.sqrt(h) + node.attr("epsilon"))
    return [(1 - node.attr("norm_coefficient_post")) * stepped, v, h]


_STEPS: dict[str, tuple[Callable[..., list[Value]], int]] = {
    "Adagrad": (_adagrad, 3),
    "Adam": (_adam, 4),
    "Momentum": (_momentum, 3),
}
"""Each one's step for one weight, and how many tensors that takes."""


@translates(*(f"ai.onnx.preview.training.{name}" for name in _STEPS))
def optimize(node: OnnxNode, rate: Value, count: Value, *tensors: Value) -> Sequence[Value]:
    step, kinds = _STEPS[node.op_type]
    weights, rest = divmod(len(tensors), kinds)
    node.check(not rest, f"it takes {kinds} tensors for each weight")
    results = []
    for x, gradient, *state in (tensors[i::weights] for i in range(weights)):
        scalars = (scalar.reshape(()).astype(x.dtype) for scalar in (rate, count))
        results.append(
            step(node, *scalars, x, node.attr("norm_coefficient") * x + gradient, *state)
        )
    return [y for kind in zip(*results, strict=True) for y in kind]
