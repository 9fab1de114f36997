"""NumPy's functions on values, under NumPy's names. Import it as `snp`."""

# ruff: noqa: F405, RUF022

from semprog.numpy import _operators as _operators
from semprog.numpy import fft, linalg, special
from semprog.numpy.contraction import *
from semprog.numpy.convolution import *
from semprog.numpy.creation import *
from semprog.numpy.dynamic import *
from semprog.numpy.elementwise import *
from semprog.numpy.indexing import *
from semprog.numpy.manipulation import *
from semprog.numpy.reduction import *
from semprog.numpy.sorting import *

__all__ = [
    "abs", "absolute", "acos", "acosh", "add", "all", "amax", "amin", "angle", "any", "arange",
    "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh", "argmax", "argmin",
    "argsort", "around", "array", "array_split", "asarray", "asin", "asinh", "astype", "atan",
    "atan2", "atanh", "atleast_1d", "atleast_2d", "bfloat16", "bitwise_and", "bitwise_count",
    "bitwise_invert", "bitwise_left_shift", "bitwise_not", "bitwise_or", "bitwise_right_shift",
    "bitwise_xor", "bool_", "broadcast_arrays", "broadcast_to", "cbrt", "ceil", "clip",
    "complex128", "complex64", "concat", "concatenate", "conj", "conjugate", "convolve", "copysign",
    "correlate", "cos", "cosh", "count_nonzero", "cumprod", "cumsum", "deg2rad", "degrees", "diag",
    "diagonal", "diff", "divide", "divmod", "dot", "dynamic_slice", "dynamic_update_slice", "e",
    "einsum", "equal", "exp", "exp2", "expand_dims", "expm1", "eye", "fabs", "fft", "fix", "flip",
    "float16", "float32", "float64", "floor", "floor_divide", "fmax", "fmin", "fmod", "full",
    "full_like", "greater", "greater_equal", "heaviside", "hstack", "hypot", "identity", "imag",
    "inf", "inner", "int16", "int32", "int64", "int8", "invert", "isclose", "isfinite", "isinf",
    "isnan", "isneginf", "isposinf", "kron", "left_shift", "less", "less_equal", "linalg",
    "linspace", "log", "log10", "log1p", "log2", "logaddexp", "logaddexp2", "logical_and",
    "logical_not", "logical_or", "logical_xor", "matmul", "matrix_transpose", "max", "maximum",
    "mean", "meshgrid", "min", "minimum", "mod", "moveaxis", "multiply", "nan", "nan_to_num",
    "ndim", "negative", "newaxis", "nextafter", "nonzero", "not_equal", "ones", "ones_like",
    "outer", "pad", "pad_to_match", "permute_dims", "pi", "positive", "pow", "power", "prod", "ptp",
    "rad2deg", "radians", "ravel", "real", "reciprocal", "remainder", "repeat", "reshape",
    "right_shift", "rint", "roll", "round", "rsqrt", "searchsorted", "shape", "sign", "signbit",
    "sin", "sinc", "sinh", "size", "sort", "special", "split", "sqrt", "square", "squeeze", "stack",
    "std", "stop_gradient", "subtract", "sum", "swapaxes", "take", "take_along_axis", "tan", "tanh",
    "tensordot", "tile", "top_k", "trace", "transpose", "tri", "tril", "triu", "true_divide",
    "trunc", "uint16", "uint32", "uint64", "uint8", "unstack", "var", "vdot", "vecdot", "vstack",
    "where", "zeros", "zeros_like",
]  # fmt: skip
