"""What the functions of matrices share."""

from __future__ import annotations

from typing import Any, TypeVar

from semprog.errors import InferenceError
from semprog.ir.op import Op
from semprog.ir.value import Operand, Value
from semprog.numpy import _arithmetic as A
from semprog.numpy._guards import require
from semprog.numpy._options import as_choice
from semprog.numpy._promotion import asvalue, broadcast, promote
from semprog.numpy._recording import current
from semprog.numpy._reshaping import matrix_transpose

_T = TypeVar("_T")


def factor(op: Op, a: Operand) -> tuple[Value, ...]:
    return current().add_op(op, *promote(a, to_inexact=True))


def choose(option: object, argument: str, meanings: dict[Any, _T]) -> _T:
    return meanings[as_choice(option, argument, meanings)]


def require_matrix(x: Value, subject: str) -> None:
    if x.ndim < 2:
        raise InferenceError.RankMismatch(subject, "at least 2", x.ndim)


def square(a: Operand) -> Value:
    """`a` as matrices whose two extents are one and the same, under a guard if need be."""
    x = asvalue(a)
    require_matrix(x, "a matrix")
    *batch, m, n = x.shape
    require(m, "==", n, "the matrix must be square")
    side = n if isinstance(n, int) else m
    return broadcast(x, (*batch, side, side))


def adjoint(x: Value) -> Value:
    return matrix_transpose(A.conjugate(x))
