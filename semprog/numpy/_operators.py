"""Gives `Value` its operators and methods. Their types are declared in the class itself."""

from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from semprog.errors import ArgumentError, ProgramBuildError
from semprog.ir.value import Value
from semprog.numpy import _arithmetic as A
from semprog.numpy import _logic as L
from semprog.numpy import _reduction as R
from semprog.numpy._contraction import dot, matmul
from semprog.numpy._indexing import _at, _indexing
from semprog.numpy._protocols import DEVICE, array_function, array_namespace, array_ufunc, to_device
from semprog.numpy._reshaping import matrix_transpose, ravel, reshape, squeeze, swapaxes, transpose

_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "add": A.add,
    "sub": A.subtract,
    "mul": A.multiply,
    "truediv": A.divide,
    "floordiv": A.floor_divide,
    "mod": A.remainder,
    "divmod": A.divmod,
    "pow": A.power,
    "matmul": matmul,
    "and": L.bitwise_and,
    "or": L.bitwise_or,
    "xor": L.bitwise_xor,
    "lshift": L.left_shift,
    "rshift": L.right_shift,
}
_COMPARISONS = {"lt": L.less, "le": L.less_equal, "gt": L.greater, "ge": L.greater_equal}
_UNARY = {"neg": A.negative, "pos": A.positive, "abs": A.absolute, "invert": L.invert}
_REDUCTIONS = (
    "all",
    "any",
    "argmax",
    "argmin",
    "cumprod",
    "cumsum",
    "max",
    "mean",
    "min",
    "prod",
    "std",
    "sum",
    "var",
)
_TO_SEE = "make it an output and run the program, or show it with sp.debug.print"


def _reflected(function: Callable[[Any, Any], Value]) -> Callable[[Value, Any], Value]:
    return lambda self, other: function(other, self)


def _spread(function: Callable[..., Value]) -> Callable[..., Value]:
    """A method that takes a sequence either whole or item by item, as `x.reshape(2, 3)` does."""

    def method(self: Value, *items: Any, **keywords: Any) -> Value:
        return function(self, *((items,) if len(items) > 1 else items), **keywords)

    method.__doc__ = function.__doc__
    return method


def _length(self: Value) -> int:
    if not self.shape:
        argument = "the operand of len() or of a loop"
        raise ArgumentError.WrongType(argument, "of rank at least 1", repr(self))
    if not isinstance(length := self.shape[0], int):
        construct = f"len() of, or a Python loop over, the symbolic first axis of {self!r}"
        fix = "x.shape[0] is its extent, and sp.scan loops over it"
        raise ProgramBuildError.UnsupportedControlFlow(construct, fix=fix)
    return length


def _rows(self: Value) -> Iterator[Value]:
    return (self[row] for row in range(_length(self)))


def _contents(use: str) -> Callable[..., NoReturn]:
    """A method of NumPy's arrays that needs the elements."""

    def method(self: Value, *args: object, **keywords: object) -> NoReturn:
        raise ProgramBuildError.NotConcrete(repr(self), use, fix=_TO_SEE)

    return method


def _format(self: Value, spec: str) -> str:
    if spec:
        raise ProgramBuildError.NotConcrete(repr(self), f"the format {spec!r}", fix=_TO_SEE)
    return repr(self)


_MEMBERS: dict[str, Any] = {
    **{f"__{name}__": f for name, f in {**_BINARY, **_COMPARISONS, **_UNARY}.items()},
    **{f"__r{name}__": _reflected(function) for name, function in _BINARY.items()},
    **{name: getattr(R, name) for name in _REDUCTIONS},
    **{name: _contents(f"{name}()") for name in ("item", "tolist")},
    "__array_function__": array_function,
    "__array_namespace__": array_namespace,
    "__dlpack__": _contents("DLPack"),
    "__dlpack_device__": _contents("DLPack"),
    "__format__": _format,
    "__array_ufunc__": array_ufunc,
    "__getitem__": _indexing,
    "__iter__": _rows,
    "__len__": _length,
    "__round__": A.round,
    "astype": A.astype,
    "clip": A.clip,
    "conj": A.conj,
    "dot": dot,
    "flatten": ravel,
    "round": A.round,
    "ravel": ravel,
    "reshape": _spread(reshape),
    "squeeze": squeeze,
    "swapaxes": swapaxes,
    "to_device": to_device,
    "transpose": _spread(transpose),
    "T": property(transpose, doc="The axes in reverse order."),
    "mT": property(matrix_transpose),
    "real": property(A.real),
    "imag": property(A.imag),
    "at": property(_at),
    "device": property(lambda self: DEVICE, doc="For the array API: `'program'`, for every value."),
}

for _name, _member in _MEMBERS.items():
    setattr(Value, _name, _member)
