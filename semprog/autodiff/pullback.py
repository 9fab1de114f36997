"""The stand-in for a tangent that can only be transposed, or not even that.

It never reaches a finished program. If it is still live at the end, the derivative is refused.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from semprog.errors import LoweringError, SemprogError
from semprog.ir import Alias, Effect, ExtensionOp, Value
from semprog.numpy._recording import current
from semprog.types import DType, Extent, Shape, TensorType

Pull = Callable[[Sequence[Extent], Sequence[Value], Sequence[Value]], Sequence[Value | None]]
"""`pull(sizes, residuals, cotangents)` gives a cotangent for each tangent."""


@dataclass(frozen=True)
class Pullback(ExtensionOp):
    """Takes some residuals and then tangents, and is linear in those."""

    family = "semprog.pullback.v1"
    subject: str
    reason: str
    results: tuple[tuple[DType, Shape], ...]
    residuals: int
    sizes: tuple[Extent, ...]
    pull: Pull | None = field(compare=False)

    def effects(self) -> list[Effect]:
        return []

    def aliases(self) -> list[Alias]:
        return list(map(Alias.fresh, range(len(self.results))))

    def infer(self, *types: TensorType) -> list[TensorType]:
        return [TensorType(*result) for result in self.results]

    def refusal(self) -> SemprogError:
        return LoweringError.NotDifferentiable(self.subject, self.reason)


def stand_in(
    subject: str,
    reason: str,
    results: Sequence[Any],
    tangents: Sequence[Value],
    pull: Pull | None = None,
    residuals: Sequence[Value] = (),
    sizes: Sequence[Extent] = (),
) -> list[Value]:
    """Tangents of the types of `results`. `reason` says why they cannot be computed."""
    types = tuple((y.dtype, y.shape) for y in results)
    op = Pullback(subject, reason, types, len(residuals), tuple(sizes), pull)
    return list(current().add_op(op, *residuals, *tangents))
