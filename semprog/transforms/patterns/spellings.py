"""The ways in which libraries spell the layers of `semprog.nn`.

A spelling's parameters are the layer's operands, under `semprog.nn`'s names, and then its literals.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import semprog.numpy as snp
from semprog.ir import Value
from semprog.types import TensorType
from semprog.types.dims import product as size_of
from semprog.types.dtypes import f16

_AXES = [{"axis": axis} for axis in (-1, -2, -3, -4, -5, (-2, -1), (-3, -2, -1))]
_Numbers = Mapping[str, float]
_Types = Mapping[str, TensorType]


class Spelling(NamedTuple):
    label: str
    function: Callable[..., Value]
    operands: tuple[str, ...]
    literals: tuple[str, ...]
    options: Callable[..., dict[str, Any] | None]
    """The layer's options, if it is one, from the literals, the operands' types and keywords."""
    keywords: list[dict[str, Any]]


def _exponentials(x: Value, axis: Any, is_shifted: bool) -> tuple[Value, Value]:
    x = x - snp.max(x, axis, keepdims=True) if is_shifted else x
    return x, snp.exp(x)


def _softmax(is_shifted: bool, *, x: Value, axis: Any) -> Value:
    weights = _exponentials(x, axis, is_shifted)[1]
    return weights / weights.sum(axis, keepdims=True)


def _log_softmax(is_shifted: bool, *, x: Value, axis: Any) -> Value:
    x, weights = _exponentials(x, axis, is_shifted)
    return x - snp.log(weights.sum(axis, keepdims=True))


_VARIANCES: list[Callable[..., Value]] = [
    lambda mean, x, centred: mean(centred * centred),
    lambda mean, x, centred: snp.maximum(0, mean(centred * centred)),
    lambda mean, x, centred: mean(x * x) - mean(x) ** 2,
    lambda mean, x, centred: snp.maximum(0, mean(x * x) - mean(x) ** 2),
]
_SCALINGS: list[Callable[..., Value]] = [
    lambda x, variance, scaled: scaled(x * snp.rsqrt(variance)),
    lambda x, variance, scaled: scaled(x / snp.sqrt(variance)),
    lambda x, variance, scaled: scaled(x * (1 / snp.sqrt(variance))),
    lambda x, variance, scaled: scaled(x * variance**-0.5),
    lambda x, variance, scaled: x * scaled(snp.rsqrt(variance)),
]


def _norm(
    variance: Any,
    scaling: Any,
    *,
    x: Value,
    epsilon: Value,
    axis: Any,
    scale: Any = None,
    bias: Any = None,
) -> Value:
    mean = partial(snp.mean, axis=axis, keepdims=True)
    centred = x - mean(x) if variance else x
    spread = (variance or _VARIANCES[0])(mean, x, centred) + epsilon
    y: Value = scaling(centred, spread, lambda y: y if scale is None else y * scale)
    return y if bias is None else y + bias


def _norm_options(numbers: _Numbers, types: _Types, axis: Any) -> dict[str, Any] | None:
    """A scale or a bias has one element for each of those that are normalised together."""
    axes, shape = axis if isinstance(axis, tuple) else (axis,), types["x"].shape
    for type in (type for name, type in types.items() if name != "x"):
        if type.ndim > -min(axes) or size_of(type.shape) != size_of(shape[at] for at in axes):
            return None
    return {"axis": axis, "epsilon": numbers["epsilon"]}


_HALVINGS: list[Callable[..., Value]] = [
    lambda x, twice: x * (0.5 * twice),
    lambda x, twice: 0.5 * x * twice,
    lambda x, twice: x * twice * 0.5,
    lambda x, twice: x * twice / 2,
    lambda x, twice: x * (twice / 2),
]
_ROOT, _TANH = math.sqrt(2), {"k": math.sqrt(2 / math.pi), "c": 0.044715}
_DISTRIBUTIONS: list[tuple[Callable[..., Value], _Numbers]] = [
    (lambda x, k, c: 1 + snp.tanh(k * (x + c * x**3)), _TANH),
    (lambda x, k, c: 1 + snp.tanh(k * (x + c * (x * x * x))), _TANH),
    (lambda x, k, c: 1 + snp.tanh(k * (x + c * x * x * x)), _TANH),
    (lambda x, k, c: 1 + snp.tanh(x * k * (1 + c * x * x)), _TANH),
    (lambda x, k: 1 + snp.special.erf(x / k), {"k": _ROOT}),
    (lambda x, k: 1 + snp.special.erf(x * k), {"k": 1 / _ROOT}),
    (lambda x, k: snp.special.erfc(-x * k), {"k": 1 / _ROOT}),
]


def _gelu(halving: Any, twice: Any, *, x: Value, **literals: Value) -> Any:
    return halving(x, twice(x, **literals))


def _gelu_options(wanted: _Numbers, numbers: _Numbers, types: _Types) -> dict[str, Any] | None:
    rounding = 1e-2 if types["x"].dtype.itemsize == 2 else 1e-5
    is_near = all(math.isclose(numbers[name], x, rel_tol=rounding) for name, x in wanted.items())
    return {"approximate": "c" in wanted} if is_near else None


def _attention(
    softmax: Any, scaling: str, *, query: Value, key: Value, value: Value, **given: Value
) -> Value:
    def scaled(x: Value, place: str) -> Value:
        if place not in scaling:
            return x
        return x / given["factor"] if "/" in scaling else x * given["factor"]

    *batch, length, heads, width = query.shape
    sources, groups = key.shape[-3:-1]
    grouped = scaled(query, "q").reshape(*batch, length, groups, heads // groups, width)
    scores = snp.einsum("...tkgh,...skh->...kgts", grouped, scaled(key, "k"))
    scores = scaled(scores.reshape(*batch, heads, length, sources), "s")
    scores = scores + given["bias"] if "bias" in given else scores
    scores = snp.where(given["mask"], scores, given["fill"]) if "mask" in given else scores
    shares = softmax(scores, -1).reshape(*batch, groups, heads // groups, length, sources)
    y = snp.einsum("...kgts,...skh->...tkgh", shares, value)
    return y.reshape(*batch, length, heads, value.shape[-1])


def _attention_options(scaling: str, numbers: _Numbers, types: _Types) -> dict[str, Any] | None:
    hiding = -6e4 if types["query"].dtype == f16 else -1e9
    if types["query"].ndim not in (3, 4) or any(
        type.ndim > types["query"].ndim for type in types.values()
    ):
        return None
    if numbers.get("fill", hiding) > hiding or not (factor := numbers.get("factor", 1.0)):
        return None
    scale, width = (
        factor ** ((len(scaling) - 1) * (-1 if "/" in scaling else 1)),
        types["query"].shape[-1],
    )
    is_usual = isinstance(width, int) and math.isclose(scale, width**-0.5, rel_tol=1e-6)
    return {"scale": None if is_usual else scale, "is_causal": False, "local_window_size": None}


def _as_given(numbers: _Numbers, types: _Types, **keywords: Any) -> dict[str, Any]:
    return keywords


def simple() -> Iterator[Spelling]:
    """The layers that have no other within them."""
    for is_shifted in (True, False):
        for label, function in (("softmax", _softmax), ("log_softmax", _log_softmax)):
            yield Spelling(label, partial(function, is_shifted), ("x",), (), _as_given, _AXES)
    for variance, scaling in product([*_VARIANCES, None], _SCALINGS):
        affine = [("scale", "bias"), ("scale",), ()] if variance else [("scale",), ()]
        label, norm = "layer_norm" if variance else "rms_norm", partial(_norm, variance, scaling)
        for names in affine:
            yield Spelling(label, norm, ("x", *names), ("epsilon",), _norm_options, _AXES)
    for halving, (twice, wanted) in product(_HALVINGS, _DISTRIBUTIONS):
        options = partial(_gelu_options, wanted)
        yield Spelling("gelu", partial(_gelu, halving, twice), ("x",), tuple(wanted), options, [{}])
    for silu in (lambda x: x * snp.special.expit(x), lambda x: x / (1 + snp.exp(-x))):
        yield Spelling("silu", silu, ("x",), (), _as_given, [{}])


def attention(softmax: Callable[..., Value]) -> Iterator[Spelling]:
    """Attention around this softmax. The factor is on the query, the key or the scores."""
    extras = [("bias", "mask"), ("mask",), ("bias",), ()]
    for scaling, names in product(["qk*", "q*", "q/", "s*", "s/", "k*", "k/", "*"], extras):
        literals = ("factor",) * (scaling != "*") + ("fill",) * ("mask" in names)
        function, options = (
            partial(_attention, softmax, scaling),
            partial(_attention_options, scaling),
        )
        operands = ("query", "key", "value", *names)
        yield Spelling("dot_product_attention", function, operands, literals, options, [{}])
