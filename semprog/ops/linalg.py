"""Matrix factorisations and solvers. The last two axes hold a matrix; any others are a batch."""

from collections.abc import Sequence
from typing import ClassVar

from semprog.errors import InferenceError
from semprog.ir.constraints import Constraints
from semprog.ir.nodes import make_node
from semprog.ir.op import CoreOp, Inferred
from semprog.ir.traits import Axes
from semprog.types import Extent, Shape, TensorType, min_dim
from semprog.types.dtypes import c64, c128, complex_of, f32, f64, i32, real_part

__all__ = [
    "Cholesky",
    "Eig",
    "Eigh",
    "Lu",
    "PivotsToPermutation",
    "Qr",
    "Svd",
    "TriangularSolve",
    "TridiagonalSolve",
]


class Batched(CoreOp, abstract=True):
    """Solves one problem for each index of the leading axes."""

    _rank: ClassVar[int] = 2
    """How many axes of the first operand belong to one problem."""

    def _axes(self, *operands: TensorType) -> Axes:
        results = make_node(self, operands).result_types
        ranks = ([type.ndim for type in types] for types in (operands, results))
        return Axes.batched(operands[0].ndim - self._rank, *ranks)


class Cholesky(Batched):
    """The lower triangular `l` for which `l @ l.H` is a Hermitian, positive definite matrix."""

    def _infer(self, c: Constraints, a: TensorType) -> Inferred:
        batch, n = _square_matrices(c, a)
        return a.dtype[*batch, n, n]


class Lu(Batched):
    """LU factors in one matrix, the row swaps that were made, and the order of rows they give."""

    result_count = 3

    def _infer(self, c: Constraints, a: TensorType) -> Inferred:
        batch, m, n = _matrices(c, a)
        return a, i32[*batch, min_dim(m, n)], i32[*batch, m]


class PivotsToPermutation(Batched):
    """The order that `size` rows are in after each row `i` is swapped with row `pivots[i]`."""

    size: Extent
    _rank = 1

    def _infer(self, c: Constraints, pivots: TensorType) -> Inferred:
        c.dtype("C1", "the pivots", pivots.dtype, i32)
        if pivots.ndim < 1:
            c.fail("C2", InferenceError.RankMismatch("the pivots", "at least 1", 0))
        *batch, count = pivots.shape
        c.relation("C3", count, "<=", self.size, "there must be no more pivots than rows")
        return i32[*batch, self.size]


class Qr(Batched):
    """A matrix with orthonormal columns and an upper triangular one, whose product is given."""

    full_matrices: bool = False
    result_count = 2

    def _infer(self, c: Constraints, a: TensorType) -> Inferred:
        batch, m, n = _matrices(c, a)
        k = m if self.full_matrices else min_dim(m, n)
        return a.dtype[*batch, m, k], a.dtype[*batch, k, n]

    def _unspecified_results(self) -> Sequence[int]:
        return 0, 1


class Svd(Batched):
    """The singular value decomposition `u, s, vh`, or `s` alone."""

    full_matrices: bool = False
    compute_uv: bool = True
    result_count = None

    def _infer(self, c: Constraints, a: TensorType) -> Inferred:
        batch, m, n = _matrices(c, a)
        k = min_dim(m, n)
        s = real_part(a.dtype)[*batch, k]
        if not self.compute_uv:
            return s
        columns, rows = (m, n) if self.full_matrices else (k, k)
        return a.dtype[*batch, m, columns], s, a.dtype[*batch, rows, n]

    def _unspecified_results(self) -> Sequence[int]:
        return (0, 2) if self.compute_uv else ()


class Eigh(Batched):
    """The eigenvalues of a Hermitian matrix, ascending, and its eigenvectors."""

    lower: bool = True
    result_count = 2

    def _infer(self, c: Constraints, a: TensorType) -> Inferred:
        batch, n = _square_matrices(c, a)
        return real_part(a.dtype)[*batch, n], a.dtype[*batch, n, n]

    def _unspecified_results(self) -> Sequence[int]:
        return (1,)


class Eig(Batched):
    """The eigenvalues of a square matrix, then its left and right eigenvectors as asked."""

    left: bool = False
    right: bool = True
    result_count = None

    def _infer(self, c: Constraints, a: TensorType) -> Inferred:
        batch, n = _square_matrices(c, a)
        dtype = complex_of(a.dtype)
        return [dtype[*batch, n]] + [dtype[*batch, n, n]] * (self.left + self.right)

    def _unspecified_results(self) -> Sequence[int]:
        return range(1 + self.left + self.right)


class TriangularSolve(Batched):
    """The `x` of `a @ x == b`, or of `x @ a == b`, for a triangular `a`."""

    left_side: bool = True
    lower: bool = False
    transpose_a: bool = False
    conjugate_a: bool = False
    unit_diagonal: bool = False
    arity = 2

    def _infer(self, c: Constraints, a: TensorType, b: TensorType) -> Inferred:
        batch, n = _square_matrices(c, a)
        c.dtype("C4", "the right-hand side", b.dtype, a.dtype)
        c.rank("C5", "the right-hand side", b.ndim, a.ndim)
        matrix = (n, b.shape[-1]) if self.left_side else (b.shape[-2], n)
        c.shape("C5", "the right-hand side", b.shape, (*batch, *matrix))
        return b


class TridiagonalSolve(Batched):
    """The `x` of `a @ x == b`, given the three diagonals of `a`, lowest first, and `b`."""

    arity, _rank = 4, 1

    def _infer(self, c: Constraints, *operands: TensorType) -> Inferred:
        *diagonals, b = operands
        batch, n, _ = _matrices(c, b)
        for position, diagonal in enumerate(diagonals):
            c.type("C3", f"operand {position}", diagonal, b.dtype[*batch, n])
        return b


def _matrices(c: Constraints, a: TensorType) -> tuple[Shape, Extent, Extent]:
    """The batch shape, rows and columns of an operand that must be a batch of matrices."""
    if a.dtype not in (f32, f64, c64, c128):
        c.fail("C1", InferenceError.UnsupportedDType("f32, f64, c64 or c128", a.dtype))
    if a.ndim < 2:
        c.fail("C2", InferenceError.RankMismatch("a matrix", "at least 2", a.ndim))
    return a.shape[:-2], a.shape[-2], a.shape[-1]


def _square_matrices(c: Constraints, a: TensorType) -> tuple[Shape, Extent]:
    """The batch shape and the order of square matrices. A literal extent is preferred."""
    batch, m, n = _matrices(c, a)
    c.relation("C3", m, "==", n, "the matrix must be square")
    return batch, n if isinstance(n, int) else m
