"""Holds another library's object in an op. Neither a file nor a pickle keeps it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from semprog.remarks import Reason, RemarkKind, emit


@dataclass(frozen=True, eq=False)
class Foreign:
    """A policy or a sharding of JAX's."""

    thing: Any
    kind: str

    def report_dropped(self) -> None:
        message = f"a {self.kind} of JAX's is left out, since only a process can hold it"
        emit(RemarkKind.MISSED, Reason.DROPPED, category="save", message=message)

    def __reduce__(self) -> tuple[Any, ...]:
        self.report_dropped()
        return _nothing, ()


def _nothing() -> None:
    return None


def held(state: object) -> Any:
    """The object that an op's field holds, or None."""
    return state.thing if isinstance(state, Foreign) else state
