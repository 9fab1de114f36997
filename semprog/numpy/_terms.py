"""Values whose axes have labels, so that a product is stated by which labels it keeps."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple, TypeAlias, get_args

from semprog import ops
from semprog.errors import ArgumentError
from semprog.ir.value import Operand, Value
from semprog.numpy._options import as_choice
from semprog.numpy._promotion import asvalue, promote, result_dtype
from semprog.numpy._recording import emit
from semprog.numpy._reshaping import permuted, reshaped
from semprog.ops.contraction import Precision, widens
from semprog.types import DType, DTypeLike, Extent
from semprog.types.dtypes import as_dtype

Labels: TypeAlias = tuple[Hashable, ...]

_KIND_ORDER = ("bool", "unsigned", "signed", "float", "complex")


class Term(NamedTuple):
    """A value, and a label for each of its axes."""

    value: Value
    labels: Labels

    @property
    def extents(self) -> dict[Hashable, Extent]:
        """The extent of each label."""
        return dict(zip(self.labels, self.value.shape, strict=True))

    def axes(self, labels: Sequence[Hashable]) -> tuple[int, ...]:
        """The axes that have these labels."""
        return tuple(map(self.labels.index, labels))

    def ordered(self, labels: Sequence[Hashable]) -> Value:
        """The value, with its axes in this order."""
        return permuted(self.value, self.axes(labels))

    def squeezed(self, labels: Collection[Hashable]) -> Term:
        """The term without the axes among these whose extent is a literal 1."""
        kept = {k: extent for k, extent in self.extents.items() if extent != 1 or k not in labels}
        return Term(reshaped(self.value, list(kept.values())), tuple(kept))


def conjugated(x: Value) -> Value:
    """The complex conjugate, which takes no op unless `x` is complex."""
    return emit(ops.Conj(), x) if x.dtype.kind == "complex" else x


def contract(
    lhs: Term, rhs: Term, kept: Sequence[Hashable], precision: Precision, dtype: DType | None
) -> Term:
    """The product of two terms, summed over the labels that both have and `kept` lacks."""
    shared = [label for label in lhs.labels if label in rhs.labels]
    batch = [label for label in kept if label in shared]
    summed = [label for label in shared if label not in kept]
    free = [label for label in lhs.labels + rhs.labels if label not in shared]
    op = ops.DotGeneral(
        lhs.axes(summed), rhs.axes(summed), lhs.axes(batch), rhs.axes(batch), precision, dtype
    )
    return Term(emit(op, lhs.value, rhs.value), (*batch, *free))


def factors(
    operands: Sequence[Operand], dtype: DTypeLike | None
) -> tuple[list[Value], DType | None]:
    """The operands in one dtype, and `dtype` if it is left to the product to widen them to it."""
    if dtype is None:
        return promote(*operands), None
    values, asked = list(map(asvalue, operands)), as_dtype(dtype)
    common = result_dtype(*values)
    if asked.kind not in _KIND_ORDER[_KIND_ORDER.index(common.kind) :]:
        raise ArgumentError.InvalidValue("dtype", f"of {common}'s kind or a higher one", str(asked))
    if widens(common, asked) and all(value.dtype == common for value in values):
        return values, asked
    return [asvalue(value, asked) for value in values], None


def check_precision(precision: object) -> None:
    """Refuses a wrong precision, even where the call comes to no op that takes one."""
    as_choice(precision, "precision", get_args(Precision))
