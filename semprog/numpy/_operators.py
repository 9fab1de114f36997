"""Gives `Value` its operators and methods. Their types are declared in the class itself."""

from collections.abc import Callable
from typing import Any

from semprog.ir.value import Value
from semprog.numpy import contraction, creation, elementwise, indexing, reduction, shape

_BINARY = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "power",
    "matmul": "matmul",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "lshift": "left_shift",
    "rshift": "right_shift",
}
_OTHER = {
    "__lt__": "less",
    "__le__": "less_equal",
    "__gt__": "greater",
    "__ge__": "greater_equal",
    "__neg__": "negative",
    "__pos__": "positive",
    "__abs__": "absolute",
    "__invert__": "invert",
    "__getitem__": "_getitem",
    "astype": "astype",
}
_ALL = {
    k: v
    for m in (contraction, creation, elementwise, indexing, reduction, shape)
    for k, v in vars(m).items()
}


def _reflected(function: Callable[[Any, Any], Value]) -> Callable[[Value, Any], Value]:
    return lambda self, other: function(other, self)


for _name, _function in _BINARY.items():
    if _function in _ALL:
        setattr(Value, f"__{_name}__", _ALL[_function])
        setattr(Value, f"__r{_name}__", _reflected(_ALL[_function]))
for _name, _function in _OTHER.items():
    if _function in _ALL:
        setattr(Value, _name, _ALL[_function])
Value.__array_ufunc__ = None
