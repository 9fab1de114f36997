"""Ops that compute each element of the result from the same element of each operand."""

import dataclasses
from typing import Literal

from semprog.errors import InferenceError
from semprog.ir.constraints import Constraints
from semprog.ir.op import CoreOp, Inferred
from semprog.ir.traits import (
    COMMUTATIVE,
    ELEMENTWISE,
    LINEAR,
    MOVES_DATA,
    SELECTING,
    Axes,
    Monoid,
    Trait,
)
from semprog.ops._elementwise import Elementwise
from semprog.types import DType, TensorType
from semprog.types.dtypes import (
    ANY,
    BITS,
    FLOAT,
    INEXACT,
    INTEGER,
    NUMBER,
    ORDERED,
    REAL,
    bool_,
    c64,
    c128,
    f32,
    f64,
    real_part,
)

__all__ = [
    "Abs",
    "Add",
    "And",
    "Bitcast",
    "Ceil",
    "Clamp",
    "Compare",
    "Complex",
    "Conj",
    "Convert",
    "CountLeadingZeros",
    "Div",
    "Floor",
    "Hint",
    "Imag",
    "IntegerPow",
    "IsFinite",
    "Maximum",
    "Minimum",
    "Mul",
    "Neg",
    "Nextafter",
    "Not",
    "OptimizationBarrier",
    "Or",
    "PopulationCount",
    "Pow",
    "Real",
    "ReducePrecision",
    "Rem",
    "Round",
    "Select",
    "ShiftLeft",
    "ShiftRightArithmetic",
    "ShiftRightLogical",
    "Sign",
    "StopGradient",
    "Sub",
    "Xor",
]


class Add(Elementwise):
    """The sum."""

    arity, _kinds = 2, NUMBER
    _traits, _monoid = COMMUTATIVE | LINEAR, Monoid.SUM


class Sub(Elementwise):
    """The difference."""

    arity, _kinds = 2, NUMBER
    _traits = LINEAR


class Mul(Elementwise):
    """The product."""

    arity, _kinds = 2, NUMBER
    _traits, _monoid = COMMUTATIVE, Monoid.PRODUCT


class Div(Elementwise):
    """The quotient. For integers it is rounded toward zero."""

    arity, _kinds = 2, NUMBER


class Rem(Elementwise):
    """The remainder, which has the sign of the dividend."""

    arity, _kinds = 2, REAL


class Pow(Elementwise):
    """The first operand to the power of the second."""

    arity, _kinds = 2, NUMBER


class IntegerPow(Elementwise):
    """The operand to a fixed power, by multiplication."""

    exponent: int
    _kinds = NUMBER

    def _check_dtype(self, c: Constraints, dtype: DType) -> None:
        super()._check_dtype(c, dtype)
        reason = f"an integer has no negative power such as {self.exponent}; convert it to a float"
        c.attribute("C2", self.exponent >= 0 or dtype.kind in INEXACT, reason)


class Neg(Elementwise):
    """The negation."""

    _kinds = NUMBER
    _traits, _is_involution = LINEAR, True


class Sign(Elementwise):
    """The operand divided by its magnitude. A zero stays as it is."""

    _kinds = NUMBER


class Maximum(Elementwise):
    """The greater operand, or NaN if either is NaN."""

    arity, _kinds = 2, ORDERED
    _traits, _monoid = COMMUTATIVE, Monoid.MAX


class Minimum(Elementwise):
    """The lesser operand, or NaN if either is NaN."""

    arity, _kinds = 2, ORDERED
    _traits, _monoid = COMMUTATIVE, Monoid.MIN


class Clamp(Elementwise):
    """`minimum(maximum(x, low), high)`, from operands `low`, `x` and `high`."""

    arity, _kinds = 3, ORDERED


class Floor(Elementwise):
    """The greatest whole number that is not greater."""

    _kinds = FLOAT


class Ceil(Elementwise):
    """The least whole number that is not less."""

    _kinds = FLOAT


class Round(Elementwise):
    """The nearest whole number. A tie goes to the even one, or away from zero."""

    ties: Literal["even", "away"] = "even"
    _kinds = FLOAT


class _Measure(Elementwise, abstract=True):
    """An op whose result is real even if its operand is complex."""

    _kinds = INEXACT

    def _result_dtype(self, dtype: DType) -> DType:
        return real_part(dtype)


class Abs(_Measure):
    """The magnitude."""

    _kinds = NUMBER


class Real(_Measure):
    """The real part."""

    _traits = LINEAR


class Imag(_Measure):
    """The imaginary part."""

    _traits = LINEAR


class Conj(Elementwise):
    """The complex conjugate."""

    _kinds = INEXACT
    _traits, _is_involution = LINEAR, True


class Complex(Elementwise):
    """The complex number with these real and imaginary parts."""

    arity = 2
    _traits = LINEAR

    def _check_dtype(self, c: Constraints, dtype: DType) -> None:
        if dtype not in (f32, f64):
            c.fail("C1", InferenceError.UnsupportedDType("f32 or f64", dtype))

    def _result_dtype(self, dtype: DType) -> DType:
        return c64 if dtype is f32 else c128


class And(Elementwise):
    """The bits that are set in both operands."""

    arity, _kinds = 2, BITS
    _traits, _monoid = COMMUTATIVE, Monoid.ALL


class Or(Elementwise):
    """The bits that are set in either operand."""

    arity, _kinds = 2, BITS
    _traits, _monoid = COMMUTATIVE, Monoid.ANY


class Xor(Elementwise):
    """The bits that are set in exactly one operand."""

    arity, _kinds = 2, BITS
    _traits, _monoid = COMMUTATIVE, Monoid.XOR


class Not(Elementwise):
    """Every bit inverted."""

    _kinds = BITS
    _is_involution = True


class ShiftLeft(Elementwise):
    """The first operand's bits moved up by the second."""

    arity, _kinds = 2, INTEGER


class ShiftRightLogical(Elementwise):
    """The first operand's bits moved down by the second, with zeros coming in."""

    arity, _kinds = 2, INTEGER


class ShiftRightArithmetic(Elementwise):
    """The first operand's bits moved down by the second, with copies of the top bit coming in."""

    arity, _kinds = 2, INTEGER


class PopulationCount(Elementwise):
    """The number of bits that are set."""

    _kinds = INTEGER


class CountLeadingZeros(Elementwise):
    """The number of clear bits above the highest one that is set."""

    _kinds = INTEGER


class Compare(Elementwise):
    """Whether a relation holds. The total order ranks NaNs and signed zeros too."""

    direction: Literal["eq", "ne", "lt", "le", "gt", "ge"]
    total_order: bool = False
    arity = 2

    def _check_dtype(self, c: Constraints, dtype: DType) -> None:
        unordered = self.direction in ("eq", "ne") and not self.total_order
        c.kind("C1", dtype, ANY if unordered else ORDERED)

    def _result_dtype(self, dtype: DType) -> DType:
        return bool_

    def _instance_traits(self) -> frozenset[Trait]:
        return ELEMENTWISE | COMMUTATIVE if self.direction in ("eq", "ne") else ELEMENTWISE


class IsFinite(Elementwise):
    """Whether the operand is neither infinite nor NaN."""

    _kinds = FLOAT

    def _result_dtype(self, dtype: DType) -> DType:
        return bool_


class Select(Elementwise):
    """The second operand where the first is true, and the third elsewhere."""

    arity = 3
    _traits = SELECTING

    def _infer(self, c: Constraints, first: TensorType, *others: TensorType) -> Inferred:
        on_true, on_false = others
        c.type("C1", "the predicate", first, TensorType(bool_, on_true.shape))
        c.type("C2", "operand 2", on_false, on_true)
        return on_true


class Convert(Elementwise):
    """The same numbers in another dtype. A float that an integer cannot hold saturates."""

    dtype: DType

    def _result_dtype(self, dtype: DType) -> DType:
        return self.dtype

    def _instance_traits(self) -> frozenset[Trait]:
        return ELEMENTWISE | LINEAR if self.dtype.kind in INEXACT else ELEMENTWISE


class Bitcast(CoreOp):
    """The same bits in another dtype. A narrower one adds a last axis; a wider one takes it."""

    dtype: DType

    def _infer(self, c: Constraints, x: TensorType) -> Inferred:
        c.kind("C1", x.dtype, REAL)
        c.kind("C1", self.dtype, REAL)
        old, new = x.dtype.itemsize, self.dtype.itemsize
        if new <= old:
            return TensorType(self.dtype, x.shape if new == old else (*x.shape, old // new))
        if not x.shape:
            c.fail("C2", InferenceError.RankMismatch("the operand", "at least 1", 0))
        requirement = f"the last axis must hold the {x.dtype} pieces of one {self.dtype}"
        c.relation("C2", x.shape[-1], "==", new // old, requirement)
        return TensorType(self.dtype, x.shape[:-1])

    def _axes(self, x: TensorType) -> Axes:
        old, new = x.dtype.itemsize, self.dtype.itemsize
        return Axes.batched(x.ndim - (new > old), [x.ndim], [x.ndim + (new < old) - (new > old)])


class ReducePrecision(Elementwise):
    """The operand rounded to a narrower float format, in its own dtype."""

    exponent_bits: int
    mantissa_bits: int
    _kinds = FLOAT

    def _check_dtype(self, c: Constraints, dtype: DType) -> None:
        super()._check_dtype(c, dtype)
        c.attribute("C2", self.exponent_bits >= 1, "exponent_bits must be at least 1")
        c.attribute("C2", self.mantissa_bits >= 0, "mantissa_bits must be at least 0")


class Nextafter(Elementwise):
    """The float next to the first operand, in the direction of the second."""

    arity, _kinds = 2, FLOAT


class StopGradient(Elementwise):
    """The operand, taken to be a constant by differentiation."""

    _traits = MOVES_DATA


class OptimizationBarrier(CoreOp):
    """The operands, which no pass or compiler may look through, or use until all are computed."""

    arity = result_count = None
    _traits, _is_foldable = SELECTING, False

    def _infer(self, c: Constraints, *operands: TensorType) -> Inferred:
        return operands


class Hint(Elementwise):
    """The operand, with a name for checkpoint policies, or with a sharding for JAX to give it."""

    kind: Literal["name", "sharding"]
    text: str
    sharding: object = dataclasses.field(default=None, compare=False)
    """What `text` describes. Files do not keep it."""
    _traits, _is_foldable, _has_state = MOVES_DATA, False, True
