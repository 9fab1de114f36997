"""Effectful ops that keep a record of their runs in a list."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from semprog.ir import Alias, Effect, ExtensionOp, Resource
from semprog.ir.arrays import Array
from semprog.types import TensorType
from semprog.types.dtypes import i32

Record = list[Any]

_FAMILY = "semprog.testing.record.v1"


@dataclass(frozen=True)
class Write(ExtensionOp):
    """Records its operand, and has no result."""

    family = "semprog.testing.write.v1"
    arity, result_count = 1, 0
    key: int
    record: Record = field(compare=False, repr=False, default_factory=list)

    def effects(self) -> list[Effect]:
        return [Effect.write(Resource(_FAMILY, self.key))]

    def aliases(self) -> list[Alias]:
        return []

    def infer(self, x: TensorType) -> list[TensorType]:
        return []

    def evaluate(self, x: Array) -> list[Array]:
        # As text, a NaN equals itself and the two zeros differ.
        self.record.append(("write", self.key, f"{x.dtype}{list(x.shape)} {x.tolist()}"))
        return []


@dataclass(frozen=True)
class Read(ExtensionOp):
    """Records and gives the number of writes to its resource that are on record."""

    family = "semprog.testing.read.v1"
    arity, result_count = 0, 1
    key: int
    record: Record = field(compare=False, repr=False, default_factory=list)

    def effects(self) -> list[Effect]:
        return [Effect.read(Resource(_FAMILY, self.key))]

    def aliases(self) -> list[Alias]:
        return [Alias.fresh(0)]

    def infer(self) -> list[TensorType]:
        return [i32[()]]

    def evaluate(self) -> list[Array]:
        writes = sum(entry[:2] == ("write", self.key) for entry in self.record)
        self.record.append(("read", self.key, writes))
        return [np.array(writes, np.int32)]
