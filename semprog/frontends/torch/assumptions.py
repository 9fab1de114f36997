"""Checks, as a program runs, what a model asserts of data and an extent then rests on."""

from __future__ import annotations

from dataclasses import dataclass

import semprog.numpy as snp
from semprog.ir import Alias, Effect, ExtensionOp, Value
from semprog.ir.arrays import Array
from semprog.numpy._recording import emit
from semprog.types import Extent, TensorType


@dataclass(frozen=True)
class Assumed(ExtensionOp):
    """A size that the host finds to lie within bounds. A cut alone would clamp it."""

    family = "semprog.torch.assumed.v1"
    arity, result_count = 3, 1

    def effects(self) -> list[Effect]:
        """None: the check matters only if its result is used."""
        return []

    def aliases(self) -> list[Alias]:
        """The result is fresh."""
        return [Alias.fresh(0)]

    def infer(self, size: TensorType, low: TensorType, high: TensorType) -> list[TensorType]:
        """That of the size."""
        return [size]

    def evaluate(self, size: Array, low: Array, high: Array) -> list[Array]:
        """Raises unless the size is between the others."""
        if not low <= size <= high:
            raise ValueError(f"the model asserts a size from {low} to {high}, but it is {size}")
        return [size.copy()]


def within(size: Value | Extent, low: Extent, high: Extent) -> Value:
    return emit(Assumed(), *(snp.asarray(x, snp.int64) for x in (size, low, high)))
