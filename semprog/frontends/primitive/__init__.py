"""The short way to define an extension op: a few functions, which also run at once on arrays."""

from semprog.frontends.primitive.decorator import primitive
from semprog.frontends.primitive.definition import Primitive
from semprog.frontends.primitive.op import PrimitiveOp

__all__ = ["Primitive", "PrimitiveOp", "primitive"]
