"""The exception hierarchy: one class for each enum, with its variants as attributes.

Catch an enum, such as `ProgramBuildError`, or one variant, such as `ProgramBuildError.Arity`.
A variant's parameters are also its attributes.
"""

from semprog.errors.argument import ArgumentError
from semprog.errors.base import SemprogError
from semprog.errors.binding import ProgramBindingError
from semprog.errors.build import ProgramBuildError
from semprog.errors.check import CheckError
from semprog.errors.dimension import DimensionError
from semprog.errors.execution import ExecutionError
from semprog.errors.file import FileError
from semprog.errors.finish import ProgramFinishError
from semprog.errors.frontend import FrontendError
from semprog.errors.inference import InferenceError
from semprog.errors.location import Location as Location
from semprog.errors.lowering import LoweringError
from semprog.errors.onnx import OnnxError
from semprog.errors.query import ProgramQueryError
from semprog.errors.remark import RemarkError
from semprog.errors.resource import EffectResourceError
from semprog.errors.structural import ProgramStructuralError
from semprog.errors.transform import SemanticTransformError

__all__ = [
    "ArgumentError",
    "CheckError",
    "DimensionError",
    "EffectResourceError",
    "ExecutionError",
    "FileError",
    "FrontendError",
    "InferenceError",
    "LoweringError",
    "OnnxError",
    "ProgramBindingError",
    "ProgramBuildError",
    "ProgramFinishError",
    "ProgramQueryError",
    "ProgramStructuralError",
    "RemarkError",
    "SemanticTransformError",
    "SemprogError",
]
