"""The Python array API standard for values, which `x.__array_namespace__()` gives.

Most of it is `semprog.numpy` under the standard's signatures. `special` is not in the standard,
but SciPy looks for it.
"""

import semprog.numpy as snp
from semprog.numpy import special
from semprog.numpy._array_api import _dtypes, _functions, fft, linalg
from semprog.numpy._array_api._forwarding import Signatures, forwarded
from semprog.numpy._protocols import API_VERSIONS
from semprog.numpy._suggestions import suggest_names

__array_api_version__ = API_VERSIONS[-1]

_CONSTANTS = """
    e inf nan newaxis pi int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 complex64
    complex128"""
_UNARY = """
    abs acos acosh asin asinh atan atanh bitwise_invert ceil conj cos cosh exp expm1 floor imag
    isfinite isinf isnan log log10 log1p log2 logical_not matrix_transpose negative nonzero positive
    real reciprocal round sign signbit sin sinh sqrt square tan tanh trunc"""
_BINARY = """
    add atan2 bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor copysign
    divide equal floor_divide greater greater_equal hypot less less_equal logaddexp logical_and
    logical_or logical_xor matmul maximum minimum multiply nextafter not_equal pow remainder
    subtract"""
_REDUCTIONS = "all any argmax argmin count_nonzero max mean min"

_SIGNATURES: Signatures = {
    _UNARY: lambda x, /: ...,
    _BINARY: lambda x1, x2, /: ...,
    _REDUCTIONS: lambda x, /, *, axis=None, keepdims=False: ...,
    "arange": lambda start, /, stop=None, step=1, *, dtype=None, device=None: ...,
    "astype": lambda x, dtype, /, *, copy=True, device=None: ...,
    "broadcast_arrays": lambda *arrays: ...,
    "broadcast_to": lambda x, /, shape: ...,
    "clip": lambda x, /, min=None, max=None: ...,
    "concat stack": lambda arrays, /, *, axis=0: ...,
    "diff": lambda x, /, *, axis=-1, n=1, prepend=None, append=None: ...,
    "expand_dims squeeze": lambda x, /, axis: ...,
    "eye": lambda n_rows, n_cols=None, /, *, k=0, dtype=None, device=None: ...,
    "flip": lambda x, /, *, axis=None: ...,
    "full": lambda shape, fill_value, *, dtype=None, device=None: ...,
    "full_like": lambda x, /, fill_value, *, dtype=None, device=None: ...,
    "isin": lambda x1, x2, /, *, invert=False: ...,
    "linspace": lambda start, stop, /, num, *, dtype=None, device=None, endpoint=True: ...,
    "meshgrid": lambda *arrays, indexing="xy": ...,
    "moveaxis": lambda x, source, destination, /: ...,
    "ones zeros": lambda shape, *, dtype=None, device=None: ...,
    "ones_like zeros_like": lambda x, /, *, dtype=None, device=None: ...,
    "permute_dims": lambda x, /, axes: ...,
    "prod sum": lambda x, /, *, axis=None, dtype=None, keepdims=False: ...,
    "repeat": lambda x, repeats, /, *, axis=None: ...,
    "reshape": lambda x, /, shape, *, copy=None: ...,
    "roll": lambda x, /, shift, *, axis=None: ...,
    "std var": lambda x, /, *, axis=None, correction=0.0, keepdims=False: ...,
    "take": lambda x, indices, /, *, axis=None: ...,
    "take_along_axis": lambda x, indices, /, *, axis=-1: ...,
    "tensordot": lambda x1, x2, /, *, axes=2: ...,
    "tile": lambda x, repetitions, /: ...,
    "tril triu": lambda x, /, *, k=0: ...,
    "unstack": lambda x, /, *, axis=0: ...,
    "vecdot": lambda x1, x2, /, *, axis=-1: ...,
    "where": lambda condition, x1, x2, /: ...,
}

_MEMBERS = {
    **{name: getattr(snp, name) for name in _CONSTANTS.split()},
    **forwarded(snp, _SIGNATURES),
    **{name: getattr(part, name) for part in (_dtypes, _functions) for name in part.__all__},
    "bool": snp.bool_,
    "fft": fft,
    "linalg": linalg,
    "special": special,
}
_MEMBERS |= {"empty": _MEMBERS["zeros"], "empty_like": _MEMBERS["zeros_like"]}

globals().update(_MEMBERS)
__all__ = [*_MEMBERS]  # noqa: PLE0604
suggest_names(__name__, "xp")
