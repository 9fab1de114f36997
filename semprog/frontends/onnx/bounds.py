"""Turns an integer that a model computes into an extent, given a bound that it must keep to."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

import semprog.numpy as snp
from semprog.ir import Alias, Effect, ExtensionOp, Value
from semprog.ir.arrays import Array
from semprog.ir.builder import builder_for
from semprog.types import TensorType


@dataclass(frozen=True)
class WithinBound(ExtensionOp):
    """An integer, checked on the host. A cut alone would clamp it, and give a wrong answer."""

    family = "semprog.onnx.within_bound.v1"
    arity = result_count = 1
    tensor: str
    bound: int

    def effects(self) -> list[Effect]:
        """None: the check matters only if its result is used."""
        return []

    def aliases(self) -> list[Alias]:
        """The result is fresh."""
        return [Alias.fresh(0)]

    def infer(self, size: TensorType) -> list[TensorType]:
        """An `i32` scalar."""
        return [TensorType(snp.int32, ())]

    def evaluate(self, size: Array) -> list[Array]:
        """Raises unless the operand is between 0 and the bound."""
        if not 0 <= size.item() <= self.bound:
            raise ValueError(
                f"{self.tensor} is {size.item()}, but its bounds are 0 and {self.bound}"
            )
        return [np.array(size.item(), np.int32)]


def cut_within(size: Value, tensor: str, bound: int) -> Value:
    """A vector whose extent is `size`."""
    (checked,) = builder_for([size], "from_onnx").add_op(WithinBound(tensor, bound), size)
    return snp.zeros(bound, snp.bool_)[:checked]
