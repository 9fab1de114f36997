"""Turns operands into values of one dtype and one shape, which core ops never do themselves."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np

from semprog import ops
from semprog.errors import ArgumentError, DimensionError, InferenceError
from semprog.errors.argument import as_int
from semprog.errors.base import describe
from semprog.ir.arrays import Array, as_literal, immutable, is_array
from semprog.ir.constraints import Constraints
from semprog.ir.internal import table_of
from semprog.ir.op import Op
from semprog.ir.value import Operand, Value
from semprog.numpy._recording import current, emit
from semprog.types import Dim, DType, Extent, Guard, Shape
from semprog.types import dtypes as D
from semprog.types.dims import as_extent
from semprog.types.formulas import Formula, Operator, Symbolic, Term, is_complex

IDENTITY = "== on values is identity and gives a Python bool, so compare with snp.equal"
"""The advice for a Python bool where a tensor is needed."""

_OPERAND = "a value, an array or a number"
_NUMBERS: dict[type, str] = {int: "int", float: "float", complex: "complex"}
_SCALARS = (Symbolic, int, float, complex, np.generic)
_LISTS = (list, tuple)
_UNCONVERTED = (Value, *_SCALARS, *_LISTS)
_WEAK = {"int": D.i32, "float": D.f32, "complex": D.c64}
_OPERATORS: dict[Operator, Op] = {
    "+": ops.Add(),
    "-": ops.Sub(),
    "*": ops.Mul(),
    "/": ops.Div(),
    "**": ops.Pow(),
    "abs": ops.Abs(),
}

_LATTICE = {  # JAX's: each dtype, or kind of weak scalar, and those directly above it.
    "bool": ["int"],
    "int": ["u8", "i8"],
    "u8": ["u16", "i16"],
    "u16": ["u32", "i32"],
    "u32": ["u64", "i64"],
    "u64": ["float"],
    "i8": ["i16"],
    "i16": ["i32"],
    "i32": ["i64"],
    "i64": ["float"],
    "float": ["f16", "bf16", "complex"],
    "f16": ["f32"],
    "bf16": ["f32"],
    "f32": ["f64", "c64"],
    "f64": ["c128"],
    "complex": ["c64"],
    "c64": ["c128"],
    "c128": [],
}


@cache
def _above(name: str) -> frozenset[str]:
    return frozenset({name}).union(*map(_above, _LATTICE[name]))


def _place(operand: object) -> str:
    """An operand's place in the lattice."""
    if type(operand) in _NUMBERS:
        return _NUMBERS[type(operand)]
    if isinstance(operand, bool):
        fix = f"{IDENTITY}, and write a constant as np.True_ or np.False_"
        raise ArgumentError.WrongType("an operand", _OPERAND, describe(operand), fix=fix)
    if isinstance(operand, Dim | int):
        return "int"
    if isinstance(operand, Formula):
        return "complex" if is_complex(operand) else "float"
    if isinstance(operand, float | complex | np.generic):
        kind = D.as_dtype(getattr(operand, "dtype", type(operand))).kind
        return "int" if kind in D.INTEGER else kind
    dtype = operand if isinstance(operand, DType) else asvalue(operand).dtype
    if dtype.kind == "external":
        raise InferenceError.UnsupportedDType("built in", dtype)
    return dtype.name


def _is_scalar(operand: object) -> bool:
    return isinstance(operand, _SCALARS)


def result_dtype(*operands: Value | DType | Symbolic | complex | np.generic) -> DType:
    """The dtype that JAX's table gives. It is 64 bits wide only if an operand is."""
    return _join(frozenset(map(_place, operands)))


@cache
def _join(places: frozenset[str]) -> DType:
    common = frozenset.intersection(*map(_above, places))
    name = max(common, key=lambda name: len(_above(name)))
    dtype = _WEAK.get(name) or D.BY_NAME[name]
    if dtype is D.i64 and "i64" not in places:
        return D.i32
    return dtype


def inexact(dtype: DType) -> DType:
    """The dtype in which a function such as `exp` takes an operand of this dtype."""
    return dtype if dtype.kind in D.INEXACT else D.f64 if dtype in D.WIDE else D.f32


def asvalue(operand: object, dtype: DType | None = None) -> Value:
    """An operand as a value, in `dtype` if that is given. A scalar must fit in that dtype."""
    if isinstance(operand, Value):
        same = dtype is None or operand.dtype is dtype or operand.dtype == dtype
        return operand if same else emit(ops.Convert(dtype), operand)  # type: ignore[arg-type]
    if dtype is not None and (literal := _small_literal(operand, dtype)) is not None:
        return emit(ops.Constant(literal))
    if isinstance(operand, Dim):
        return emit(ops.Size(operand, dtype or D.i32))
    if isinstance(operand, Formula):
        return _formula(operand, dtype or result_dtype(operand))
    if _is_scalar(operand):
        own = result_dtype(operand)  # type: ignore[arg-type]
        if (
            dtype is not None
            and dtype.kind in D.INEXACT
            and own.kind in ("signed", "float", dtype.kind)
        ):
            with np.errstate(over="ignore"):  # As in NumPy, too large a float is infinite.
                wide = as_literal(operand, D.c128 if dtype.kind == "complex" else D.f64)
                return current().constant(wide.astype(dtype.storage))
        return current().constant(as_literal(operand, dtype or own))
    if isinstance(operand, list | tuple) and dtype is not None and _holds(dtype, operand):
        return current().constant(as_literal(operand, dtype))  # Not by way of 32 bits.
    if not (isinstance(operand, list | tuple | range) or is_array(operand)):
        raise ArgumentError.WrongType("an operand", _OPERAND, describe(operand))
    return asvalue(current().constant(operand), dtype)


def _small_literal(number: Any, dtype: DType) -> Array | None:
    """A Python number that needs no check to be an element of `dtype`, as most do."""
    if (
        type(number) is int
        and dtype.kind in D.INTEGER
        and 0 <= number < 2 ** (8 * dtype.itemsize - 1)
    ):
        return immutable(np.array(number, dtype.storage))
    if type(number) in (int, float) and dtype.kind in D.INEXACT and abs(number) < 2**15:
        return immutable(np.array(float(number)).astype(dtype.storage))
    return None


def _formula(formula: Formula, dtype: DType) -> Value:
    """A formula in `dtype`. It is worked out in at least 32 bits, which hold any size."""
    if dtype.kind not in D.INEXACT or (is_complex(formula) and dtype.kind != "complex"):
        fix = "// divides extents, and gives an extent" if dtype.kind in D.INTEGER else ""
        raise DimensionError.NotConcrete(str(formula), f"a conversion to {dtype}", fix=fix)
    real, complex_ = (D.f64, D.c128) if dtype in D.WIDE else (D.f32, D.c64)

    def computed(term: Term) -> Term | Value:
        if not isinstance(term, Formula):
            return term
        within = complex_ if any(map(is_complex, term.terms)) else real
        return emit(_OPERATORS[term.operator], *(asvalue(computed(t), within) for t in term.terms))

    return asvalue(computed(formula), dtype)


def _holds(dtype: DType, numbers: object) -> bool:
    """Whether `dtype` is a 64-bit one that a list of numbers promotes to."""
    return dtype in (D.f64, D.c128) and result_dtype(dtype, _list_dtype(numbers)) is dtype


def _list_dtype(numbers: object) -> DType:
    return D.as_dtype(as_literal(numbers).dtype)


def promote(*operands: Operand, to_inexact: bool = False) -> list[Value]:
    """The operands as values of their common dtype."""
    items: list[Any] = [x if isinstance(x, _UNCONVERTED) else asvalue(x) for x in operands]
    dtype = result_dtype(*[_list_dtype(x) if isinstance(x, _LISTS) else x for x in items])
    return [asvalue(x, inexact(dtype) if to_inexact else dtype) for x in items]


def broadcast_shapes(*shapes: Shape) -> Shape:
    """The shape that these broadcast to. Only a literal 1 stretches; a literal extent wins."""
    if len(distinct := {*shapes} - {()}) <= 1:
        return distinct.pop() if distinct else ()
    result: list[Extent] = []
    for axis in range(-max(map(len, shapes), default=0), 0):
        extents = [shape[axis] for shape in shapes if len(shape) >= -axis and shape[axis] != 1]
        chosen = next((e for e in extents if isinstance(e, int)), extents[0] if extents else 1)
        for extent in extents:
            if extent != chosen and (guard := Guard(chosen, "==", extent)).decide() is False:
                listed = " and ".join(str(shape) for shape in dict.fromkeys(shapes) if shape)
                raise InferenceError.ExtentMismatch(f"shapes {listed} must broadcast", guard)
        result.append(chosen)
    return tuple(result)


def broadcast(x: Value, shape: Shape) -> Value:
    """`x` stretched to `shape`, with its axes last."""
    if x.shape == shape:
        return x
    if x.ndim > len(shape):
        subject = f"what is broadcast to shape {shape}"
        raise InferenceError.RankMismatch(subject, f"at most {len(shape)}", x.ndim)
    return emit(ops.BroadcastInDim(shape, tuple(range(len(shape) - x.ndim, len(shape)))), x)


def broadcast_all(values: Sequence[Value]) -> list[Value]:
    """The values, each stretched to their common shape."""
    shape = broadcast_shapes(*(value.shape for value in values))
    return [broadcast(value, shape) for value in values]


def as_axis(axis: object, rank: int) -> int:
    """A user's axis, which may count from the end."""
    number = as_int(axis, "an axis")
    if not -rank <= number < rank:
        raise InferenceError.AxisOutOfRange(number, rank)
    return number % rank


def as_axes(axes: object, rank: int) -> tuple[int, ...]:
    """A user's axis or distinct axes, in their order. None means all."""
    if axes is None:
        return tuple(range(rank))
    listed = axes if isinstance(axes, tuple | list | range) else [axes]
    result = tuple(as_axis(axis, rank) for axis in listed)
    Constraints().axes(None, result, rank)
    return result


def extent_of(extent: object) -> Extent:
    """A user's extent or offset, with a bare name taken to be the builder's dimension."""
    return extent if type(extent) is int else table_of(current()).scope.resolve(as_extent(extent))


def as_shape(shape: Any) -> Shape:
    """A user's extent or sequence of extents."""
    if isinstance(shape, Value):
        raise ArgumentError.WrongType("a shape", "made of extents, as x.shape is", describe(shape))
    several = (
        isinstance(shape, Iterable) and not isinstance(shape, str) and getattr(shape, "ndim", 1) > 0
    )
    return tuple(map(extent_of, shape if several else [shape]))
