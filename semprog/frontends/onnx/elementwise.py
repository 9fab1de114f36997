"""Arithmetic, comparisons, logic and casts."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

import numpy as np

import semprog.numpy as snp
from semprog import ops
from semprog.frontends.onnx.layers import exceeds
from semprog.frontends.onnx.node import OnnxNode
from semprog.frontends.onnx.table import translates
from semprog.frontends.onnx.tensors import Known, Tensor, value_of
from semprog.ir import Value

_UNARY: dict[str, Callable[[Value], Value]] = {
    "Abs": snp.abs,
    "Acos": snp.acos,
    "Acosh": snp.acosh,
    "Asin": snp.asin,
    "Asinh": snp.asinh,
    "Atan": snp.atan,
    "Atanh": snp.atanh,
    "BitwiseNot": snp.invert,
    "Ceil": snp.ceil,
    "Cos": snp.cos,
    "Cosh": snp.cosh,
    "Erf": lambda x: snp.astype(snp.special.erf(x), x.dtype),
    "Exp": snp.exp,
    "Expm1": snp.expm1,
    "Floor": snp.floor,
    "IsNaN": snp.isnan,
    "Log": snp.log,
    "Log1p": snp.log1p,
    "Neg": snp.negative,
    "Not": snp.logical_not,
    "Reciprocal": snp.reciprocal,
    "Round": snp.rint,
    "Sigmoid": snp.special.expit,
    "Sign": snp.sign,
    "Sin": snp.sin,
    "Sinh": snp.sinh,
    "Sqrt": snp.sqrt,
    "Tan": snp.tan,
    "Tanh": snp.tanh,
}


def _divide(a: Value, b: Value) -> Value:
    """Division, which for integers rounds toward zero."""
    return a / b if a.dtype.kind == "float" else (a - snp.fmod(a, b)) // b


_BINARY: dict[str, Callable[[Value, Value], Value]] = {
    "Add": snp.add,
    "And": snp.logical_and,
    "BitwiseAnd": snp.bitwise_and,
    "BitwiseOr": snp.bitwise_or,
    "BitwiseXor": snp.bitwise_xor,
    "Div": _divide,
    "Equal": snp.equal,
    "Greater": snp.greater,
    "Less": snp.less,
    "Mul": snp.multiply,
    "Or": snp.logical_or,
    "Sub": snp.subtract,
    "Xor": snp.logical_xor,
}
_VARIADIC: dict[str, Callable[[Value, Value], Value]] = {
    "Max": snp.maximum,
    "Min": snp.minimum,
    "Sum": snp.add,
}


@translates(*_UNARY)
def unary(node: OnnxNode, x: Value) -> Value:
    return _UNARY[node.op_type](x)


@translates(*_BINARY)
def binary(node: OnnxNode, a: Value, b: Value) -> Value:
    return _BINARY[node.op_type](a, _aligned(node, a, b))


def _aligned(node: OnnxNode, a: Value, b: Value) -> Value:
    """`b` ready to broadcast. Before opset 7, an attribute says which axis of `a` it starts at."""
    broadcasts, axis = node.attr("broadcast"), node.attr("axis")
    if not broadcasts or axis is None:
        return b
    return snp.reshape(b, (*b.shape, *[1] * (a.ndim - node.axis(axis, a.ndim) - b.ndim)))


@translates(*_VARIADIC)
def variadic(node: OnnxNode, *operands: Value) -> Value:
    return reduce(_VARIADIC[node.op_type], operands)


@translates("Mean")
def mean(node: OnnxNode, *operands: Value) -> Value:
    return reduce(snp.add, operands) / len(operands)


@translates("Pow", raw=True)
def power(node: OnnxNode, base: Tensor, exponent: Tensor) -> Value:
    x = value_of(base)
    literal = exponent.array.item() if isinstance(exponent, Known) and not exponent.shape else None
    if literal in (2, 3) and not node.unread:
        return x ** int(literal)
    y = _aligned(node, x, value_of(exponent))
    if x.dtype == y.dtype:
        return x**y
    if "float" not in (x.dtype.kind, y.dtype.kind):
        return _integer_power(x, y)
    narrow = x.dtype.kind == "float" and snp.float64 not in (x.dtype, y.dtype)
    wide_x, wide_y = (snp.astype(each, snp.float32 if narrow else snp.float64) for each in (x, y))
    z = wide_x**wide_y
    if y.dtype.kind != "float":  # A large odd exponent rounds to an even one.
        rounded = snp.equal(y & 1, 1) & snp.equal(snp.fmod(wide_y, 2), 0)
        z = snp.where(rounded & snp.signbit(wide_x), -z, z)
    return snp.astype(z, x.dtype)


def _integer_power(x: Value, y: Value) -> Value:
    """In a type that holds every exponent. The base may wrap, as the result does."""
    signed, unsigned = (
        (snp.int32, snp.uint32)
        if x.dtype.itemsize < 8 and y.dtype.itemsize < 8
        else (snp.int64, snp.uint64)
    )
    dtype = signed if y.dtype.kind == "signed" else unsigned
    return snp.astype(snp.astype(x, dtype) ** snp.astype(y, dtype), x.dtype)


@translates("Mod")
def modulo(node: OnnxNode, a: Value, b: Value) -> Value:
    return node.choice("fmod", {0: snp.remainder, 1: snp.fmod})(a, b)


@translates("BitShift")
def shift(node: OnnxNode, x: Value, count: Value) -> Value:
    return node.choice("direction", {"LEFT": snp.left_shift, "RIGHT": snp.right_shift})(x, count)


@translates("IsInf")
def is_infinite(node: OnnxNode, x: Value) -> Value:
    signs = snp.where(x < 0, node.attr("detect_negative"), node.attr("detect_positive"))
    return snp.logical_and(snp.isinf(x), signs)


@translates("Where")
def where(node: OnnxNode, condition: Value, x: Value, y: Value) -> Value:
    return snp.where(condition, x, y)


@translates("Clip", until=6)
def clip_by_attributes(node: OnnxNode, x: Value) -> Value:
    return snp.clip(x, node.attr("min"), node.attr("max"))


@translates("Clip", since=11, until=12)
def clip(node: OnnxNode, x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    return x if low is None and high is None else snp.clip(x, low, high)


@translates("Cast", since=6)
def cast(node: OnnxNode, x: Value) -> Value:
    node.attr("saturate"), node.attr("round_mode")  # They apply only to 8-bit floats.
    return snp.astype(x, node.dtype("to"))


@translates("BitCast")
def bitcast(node: OnnxNode, x: Value) -> Value:
    dtype = node.dtype("to")
    node.check(dtype.itemsize == x.dtype.itemsize, f"{x.dtype} and {dtype} differ in width")
    if {dtype.kind, x.dtype.kind} & {"complex"} or dtype == snp.bool_:
        node.refuse(f"the bits of {x.dtype} cannot be read as {dtype}")
    return node.emit(ops.Bitcast(dtype), snp.astype(x, snp.uint8) if x.dtype == snp.bool_ else x)


@translates("Identity", raw=True, folds=False)
def identity(node: OnnxNode, x: Tensor) -> Tensor:
    return x


@translates("OptionalGetElement", raw=True, folds=False)
def element_of_optional(node: OnnxNode, x: Tensor) -> Tensor:
    """A program has no optionals, but these ops also take a plain tensor, or none."""
    return x


@translates("OptionalHasElement", raw=True, folds=False)
def is_present(node: OnnxNode, x: Tensor | None = None) -> Known:
    return Known.of(np.array(x is not None))


@translates("ai.onnx.ml.Binarizer")
def binarize(node: OnnxNode, x: Value) -> Value:
    return snp.astype(exceeds(x, node.attr("threshold")), x.dtype)
