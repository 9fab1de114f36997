"""The core ops. `spec/ops/` gives the semantics and constraints of each."""

# ruff: noqa: F405

from semprog.ops.contraction import *
from semprog.ops.control import *
from semprog.ops.convolution import *
from semprog.ops.creation import *
from semprog.ops.dynamic import *
from semprog.ops.elementwise import *
from semprog.ops.fft import *
from semprog.ops.indexing import *
from semprog.ops.linalg import *
from semprog.ops.random import *
from semprog.ops.reduction import *
from semprog.ops.shape import *
from semprog.ops.sorting import *
from semprog.ops.special import *
from semprog.ops.window import *

__all__ = [
    "Abs", "Acos", "Acosh", "Add", "And", "Argmax", "Argmin", "Asin", "Asinh", "Atan", "Atan2",
    "Atanh", "BesselI0e", "BesselI1e", "Betainc", "Bitcast", "BroadcastInDim", "Cbrt", "Ceil",
    "Cholesky", "Clamp", "Compare", "Complex", "Concatenate", "Cond", "Conj", "Constant", "Convert",
    "Convolution", "Cos", "Cosh", "CountLeadingZeros", "CumLogSumExp", "CumMax", "CumMin",
    "CumProd", "CumSum", "CustomDerivative", "Digamma", "Div", "DotGeneral", "DynamicSlice",
    "DynamicTruncate", "DynamicUpdateSlice", "Eig", "Eigh", "EmbedDiagonal", "Erf", "ErfInv",
    "Erfc", "Exp", "Exp2", "Expm1", "ExtractDiagonal", "Fft", "Floor", "Gather", "Igamma",
    "IgammaGradA", "Igammac", "Imag", "IntegerPow", "Iota", "IsFinite", "Lgamma", "Log", "Log1p",
    "Log2", "Logistic", "Lu", "Maximum", "Minimum", "Mul", "Neg", "Nextafter", "Not", "Or", "Pad",
    "PadToMatch", "PivotsToPermutation", "Polygamma", "PopulationCount", "Pow", "Qr", "Real",
    "Reduce", "ReduceAll", "ReduceAny", "ReduceMax", "ReduceMin", "ReducePrecision", "ReduceProd",
    "ReduceSum", "ReduceWindow", "ReduceWindowMax", "ReduceWindowMin", "ReduceWindowSum",
    "ReduceXor", "Rem", "Require", "Reshape", "Reverse", "Round", "Rsqrt", "Scan", "Scatter",
    "ScatterWith", "Select", "SelectAndGatherAdd", "SelectAndScatterAdd", "ShapeOf", "ShiftLeft",
    "ShiftRightArithmetic", "ShiftRightLogical", "Sign", "Sin", "Sinh", "Size", "Slice", "Sort",
    "Sqrt", "StopGradient", "Sub", "Svd", "Switch", "Tan", "Tanh", "Threefry2x32", "TopK",
    "Transpose", "TriangularSolve", "TridiagonalSolve", "Tril", "Triu", "While", "Xor", "Zeta",
]  # fmt: skip
