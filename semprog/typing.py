"""Types for annotating code that uses semprog."""

from semprog.frontends.importers import JaxEquation, OnnxNode
from semprog.frontends.pytorch import TorchNode
from semprog.ir.value import Operand
from semprog.types import DTypeLike, Extent, ExtentLike, Shape

__all__ = [
    "DTypeLike",
    "Extent",
    "ExtentLike",
    "JaxEquation",
    "OnnxNode",
    "Operand",
    "Shape",
    "TorchNode",
]
