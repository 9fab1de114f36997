"""The program representation: ops, values, the builder and the program."""

from semprog.ir.builder import Builder
from semprog.ir.effects import Alias, Effect, Resource
from semprog.ir.extension import ExtensionOp
from semprog.ir.op import Op
from semprog.ir.program import Program
from semprog.ir.traits import Trait
from semprog.ir.value import Operation, Value

__all__ = [
    "Alias",
    "Builder",
    "Effect",
    "ExtensionOp",
    "Op",
    "Operation",
    "Program",
    "Resource",
    "Trait",
    "Value",
]
