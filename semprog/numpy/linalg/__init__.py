"""Linear algebra, under the names of `numpy.linalg` and, where NumPy has none, of `scipy.linalg`.

The last two axes hold a matrix, and any others are a batch. Integers are taken as floats; `f16` and
`bf16` cannot be factored. Where NumPy raises `LinAlgError` for what a matrix holds, these give NaN
or infinities. `spec/ops/linalg.md` has the details.
"""

from semprog.numpy.linalg._factors import (
    EighResult,
    EigResult,
    QRResult,
    SlogdetResult,
    SVDResult,
    cholesky,
    det,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    lu_factor,
    qr,
    slogdet,
    svd,
    svdvals,
)
from semprog.numpy.linalg._norms import cond, norm
from semprog.numpy.linalg._products import expm, matrix_power, multi_dot
from semprog.numpy.linalg._ranks import lstsq, matrix_rank, pinv
from semprog.numpy.linalg._solving import inv, lu_solve, solve, solve_triangular

__all__ = [
    "EigResult",
    "EighResult",
    "QRResult",
    "SVDResult",
    "SlogdetResult",
    "cholesky",
    "cond",
    "det",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "expm",
    "inv",
    "lstsq",
    "lu_factor",
    "lu_solve",
    "matrix_power",
    "matrix_rank",
    "multi_dot",
    "norm",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
]
