"""Recurrent layers. Each direction is one scan, with the inputs' share of the gates made first."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import semprog.numpy as snp
from semprog.frontends.control import scan
from semprog.frontends.onnx.node import OnnxNode
from semprog.frontends.onnx.table import translates
from semprog.ir import Value

Activation: TypeAlias = Callable[[Value], Value]
State: TypeAlias = tuple[Value, ...]
"""The hidden state, and for an LSTM then the cell, each as `[batch, hidden]`."""

_ACTIVATIONS: dict[str, tuple[Callable[..., Value], tuple[float, ...]]] = {
    "affine": (lambda x, a, b: a * x + b, (1.0, 0.0)),
    "elu": (lambda x, a: snp.where(x >= 0, x, a * snp.expm1(snp.minimum(x, 0))), (1.0,)),
    "hardsigmoid": (lambda x, a, b: snp.clip(a * x + b, 0, 1), (0.2, 0.5)),
    "leakyrelu": (lambda x, a: snp.where(x >= 0, x, a * x), (0.01,)),
    "relu": (lambda x: snp.maximum(x, 0), ()),
    "scaledtanh": (lambda x, a, b: a * snp.tanh(b * x), (1.0, 1.0)),
    "sigmoid": (snp.special.expit, ()),
    "softplus": (lambda x: snp.logaddexp(x, 0), ()),
    "softsign": (lambda x: x / (1 + abs(x)), ()),
    "tanh": (snp.tanh, ()),
    "thresholdedrelu": (lambda x, a: snp.where(x >= a, x, 0), (1.0,)),
}
"""Each function, and the defaults of the alpha and beta that it takes."""


def _activations(
    node: OnnxNode, defaults: Sequence[str], directions: int
) -> list[list[Activation]]:
    """Each direction's functions, which take their alphas and betas from two lists in turn."""
    names, count = node.attr("activations", [*defaults] * directions), len(defaults)
    node.check(
        len(names) in (count * directions, count * 2), f"a direction has {count} activations"
    )
    supplies = [iter(node.attr(name, ())) for name in ("activation_alpha", "activation_beta")]
    functions = [_activation(node, name, supplies) for name in names]
    return [functions[i * count : (i + 1) * count] for i in range(directions)]


def _activation(node: OnnxNode, name: str, supplies: Sequence[Iterator[float]]) -> Activation:
    if name.lower() not in _ACTIVATIONS:
        node.refuse(f"the activation {name!r} is not supported")
    function, defaults = _ACTIVATIONS[name.lower()]
    parameters = [next(supply, value) for supply, value in zip(supplies, defaults, strict=False)]
    return lambda x: function(x, *parameters)


@dataclass(frozen=True)
class _Cell:
    """One direction's recurrent weights and settings, and the step of each kind of layer."""

    node: OnnxNode
    weights: Value
    """As `[hidden, gates * hidden]`."""
    bias: Value
    peepholes: Value | None
    activations: Sequence[Activation]

    def gate(self, number: int, x: Value) -> Value:
        limit = self.node.attr("clip")
        return self.activations[number](x if limit is None else snp.clip(x, -limit, limit))

    def rnn(self, inputs: Value, h: Value) -> State:
        return (self.gate(0, inputs + h @ self.weights + self.bias),)

    def gru(self, inputs: Value, h: Value) -> State:
        split = 2 * h.shape[1]
        gates = inputs[:, :split] + h @ self.weights[:, :split] + self.bias[:split]
        update, reset = snp.split(self.gate(0, gates), 2, axis=1)
        weights, bias = self.weights[:, split:], self.bias[split:]
        if self.node.attr("linear_before_reset"):
            recalled = reset * (h @ weights + bias)
        else:
            recalled = (reset * h) @ weights + bias
        return ((1 - update) * self.gate(1, inputs[:, split:] + recalled) + update * h,)

    def lstm(self, inputs: Value, h: Value, c: Value) -> State:
        *gates, candidate = snp.split(inputs + h @ self.weights + self.bias, 4, axis=1)

        def opening(number: int, cell: Value) -> Value:
            if self.peepholes is None:
                return self.gate(0, gates[number])
            return self.gate(0, gates[number] + snp.split(self.peepholes, 3)[number] * cell)

        admitted = opening(0, c)
        kept = 1 - admitted if self.node.attr("input_forget") else opening(2, c)
        c = kept * c + admitted * self.gate(1, candidate)
        return opening(1, c) * self.activations[2](c), c


@dataclass(frozen=True)
class _Layer:
    step: Callable[..., State]
    gates: int
    states: int
    activations: Sequence[str]


_LAYERS = {
    "RNN": _Layer(_Cell.rnn, 1, 1, ["Tanh"]),
    "GRU": _Layer(_Cell.gru, 3, 1, ["Sigmoid", "Tanh"]),
    "LSTM": _Layer(_Cell.lstm, 4, 2, ["Sigmoid", "Tanh", "Tanh"]),
}
_REVERSALS = {
    "forward": [False],
    "foward": [False],  # The default of GRU in opset 1 is spelled so.
    "reverse": [True],
    "bidirectional": [False, True],
}


def _run(
    layer: _Layer, cell: _Cell, inputs: Value, start: State, lengths: Value | None, reverse: bool
) -> list[Value]:
    """Every hidden state, then the last state. Past its length, a sequence rests and gives 0."""

    def step(state: State, now: tuple[Value, Value]) -> tuple[State, Value]:
        time, given = now
        after = layer.step(cell, given, *state)
        if lengths is None:
            return after, after[0]
        live = (time < lengths)[:, None]
        state = tuple(snp.where(live, new, old) for new, old in zip(after, state, strict=True))
        return state, snp.where(live, after[0], 0)

    last, history = scan(step, start, (snp.arange(inputs.shape[0]), inputs), reverse=reverse)
    return [history, *last]


@translates(*_LAYERS)
def recurrent_layer(
    node: OnnxNode,
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    first_h: Value | None = None,
    first_c: Value | None = None,
    peepholes: Value | None = None,
) -> list[Value]:
    layer, reversals = _LAYERS[node.op_type], node.choice("direction", _REVERSALS)
    batch_first = node.choice("layout", {0: False, 1: True}, 0)
    node.attr("output_sequence")  # It says only whether the first output may be left out.
    node.check(x.ndim == w.ndim == r.ndim == 3, "X, W and R must have rank 3")

    def laid_out(tensor: Value) -> Value:
        return tensor.swapaxes(0, 1) if batch_first else tensor

    x, directions, hidden = laid_out(x), len(reversals), node.attr("hidden_size", r.shape[2])
    width, state_shape = layer.gates * hidden, (directions, x.shape[1], hidden)
    w = snp.broadcast_to(w, (directions, width, x.shape[2]))
    r = snp.broadcast_to(r, (directions, width, hidden))
    bias = snp.zeros((directions, 2 * width), x.dtype) if bias is None else bias
    starts = [
        snp.zeros(state_shape, x.dtype) if s is None else snp.broadcast_to(laid_out(s), state_shape)
        for s in (first_h, first_c)[: layer.states]
    ]

    runs = []
    for i, activations in enumerate(_activations(node, layer.activations, directions)):
        peeping = None if peepholes is None else peepholes[i]
        cell = _Cell(node, r[i].T, bias[i, width:], peeping, activations)
        inputs, start = x @ w[i].T + bias[i, :width], tuple(s[i] for s in starts)
        runs.append(_run(layer, cell, inputs, start, lengths, reversals[i]))
    history, *last = (snp.stack(parts) for parts in zip(*runs, strict=True))
    history = history.transpose((2, 1, 0, 3) if batch_first else (1, 0, 2, 3))
    return [history, *map(laid_out, last)]
