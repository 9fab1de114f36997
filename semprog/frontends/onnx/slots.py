"""What the names of a graph stand for during a walk."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from semprog.frontends.onnx.schemas import Opsets
from semprog.frontends.onnx.tensors import Tensor
from semprog.ir import Value


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Sources:
    """One graph input, or those behind some tensors. A set for each tensor would be quadratic."""

    parents: Sequence[Sources] = ()
    name: str | None = None
    are_stored: bool = False
    """Whether all of them are initializers."""


class Slot(NamedTuple):
    """What a name stands for: a tensor, or None if it is blocked, and the inputs behind it."""

    tensor: Tensor | None
    sources: Sources | None = None


Slots: TypeAlias = Sequence[Slot | None]


@dataclass(frozen=True)
class Scope:
    """The names of a graph or a function body. None is an optional input that was left out."""

    names: MutableMapping[str, Slot | None]
    opsets: Opsets
    caller: str | None = None
    """The label of the model's node that is being expanded, if any."""
    bounds: Mapping[str, int] | None = None
    """Those of tensors. The names in a function's body are not the model's, and can have none."""


def tensors_of(slots: Iterable[Slot | None]) -> list[Tensor | None]:
    return [slot.tensor if slot else None for slot in slots]


def values_of(slots: Iterable[Slot | None]) -> list[Value]:
    return [x for x in tensors_of(slots) if isinstance(x, Value)]


def with_values(slots: Iterable[Any], values: Iterable[Value]) -> list[Any]:
    """The slots with these in place of their values."""
    given = iter(values)
    return [slot._replace(tensor=next(given)) if values_of([slot]) else slot for slot in slots]


def sources_of(slots: Iterable[Slot | None]) -> Sources | None:
    parents = [slot.sources for slot in slots if slot and slot.sources]
    return Sources(parents, None, all(each.are_stored for each in parents)) if parents else None


def any_blocked(slots: Iterable[Slot | None]) -> bool:
    return any(slot and slot.tensor is None for slot in slots)
