"""The terms in which an op states what it knows. `facts` reads them for the tools."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from enum import Enum
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from semprog.ir.arrays import Array


class Trait(Enum):
    """Something that is true of an op, whatever its operands are."""

    ELEMENTWISE = "elementwise"
    """Operands and results have one shape, and each element depends on those at its own index."""
    COMMUTATIVE = "commutative"
    """The order of its operands makes no difference."""
    LINEAR = "linear"
    """It is linear in its float and complex operands together, over the real numbers."""
    MOVES_DATA = "moves_data"
    """Each element of a result is an element of an operand."""


ELEMENTWISE, COMMUTATIVE, LINEAR, MOVES_DATA = (frozenset({trait}) for trait in Trait)
SELECTING = MOVES_DATA | LINEAR
"""The traits of an op that moves data to places that no float decides."""


class Monoid(Enum):
    """How a reduction combines elements."""

    SUM = "add"
    PRODUCT = "multiply"
    MAX = "maximum"
    MIN = "minimum"
    ALL = "bitwise_and"
    ANY = "bitwise_or"
    XOR = "bitwise_xor"
    LOG_SUM_EXP = "logaddexp"

    def identity(self, dtype: np.dtype[Any]) -> Array:
        """The element that changes no other."""
        number = _IDENTITIES.get(self, 0)
        if abs(number) == np.inf and dtype.kind == "b":
            number = number > 0
        elif abs(number) == np.inf and dtype.kind in "iu":
            return np.array(np.iinfo(dtype).max if number > 0 else np.iinfo(dtype).min, dtype)
        return np.array(number).astype(dtype)


_IDENTITIES = {
    Monoid.PRODUCT: 1,
    Monoid.ALL: -1,
    Monoid.MAX: -np.inf,
    Monoid.MIN: np.inf,
    Monoid.LOG_SUM_EXP: -np.inf,
}

Labels: TypeAlias = Sequence[int | None]


class Axes(NamedTuple):
    """A label for each axis of an op's operands and results, as an einsum has them.

    The op maps over a label that its results have. It reduces over one that they lack, by its
    monoid, and repeats along one that its operands lack. None is an axis that it takes as a whole.
    """

    operands: Sequence[Labels]
    results: Sequence[Labels]

    @classmethod
    def along(cls, whole: Collection[int], ranks: Sequence[int], results: int = 1) -> Axes:
        """For an op that keeps its first operand's axes, and maps over all but those in `whole`."""
        each = [[None if axis in whole else axis for axis in range(rank)] for rank in ranks]
        return cls(each, each[:1] * results)

    @classmethod
    def batched(cls, batch: int, operands: Sequence[int], results: Sequence[int]) -> Axes:
        """For an op that maps over the first `batch` axes of tensors of these ranks."""
        ranks = operands, results
        return cls(*([[*range(batch), *[None] * (rank - batch)] for rank in r] for r in ranks))

    @property
    def reduced(self) -> set[int]:
        kept = {label for labels in self.results for label in labels}
        return {label for labels in self.operands for label in labels if label is not None} - kept


class Flow(NamedTuple):
    """How an op's operands reach its bodies, and their outputs its results.

    A body's first inputs are its *parameters*. The others are *captures*: the op's last operands,
    as they are. A body's outputs are the op's results, except as the fields below say.
    """

    parameters: int
    carried: int = 0
    """How many of the first parameters start as operands, and are then the body's first outputs."""
    sliced: int = 0
    """How many of the next are rows of operands, one for each step. Later outputs are stacked."""
    steps: Any = None
    """The number of those steps, for an op that stacks."""
    backward: bool = False
    """Whether it takes the last row first."""
    tests: int = 0
    """How many of the first bodies give only a predicate."""
    on_elements: bool = False
    """Whether the parameters and outputs are single elements."""
    sealed: bool = False
    """Whether passes must leave the bodies as they are."""
    closed: bool = False
    """Whether the bodies have dimensions of their own and capture nothing, so ops share them."""
