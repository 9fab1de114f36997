"""Faults that `freeze` finds."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import TypeAlias

from semprog.errors.base import SemprogError, variant
from semprog.errors.binding import ProgramBindingError
from semprog.errors.structural import ProgramStructuralError


class ProgramFinishError(SemprogError):
    """A builder cannot be frozen. It is left as it was."""

    ForeignOutput: TypeAlias = "_ForeignOutput"
    StructuralValidation: TypeAlias = "_StructuralValidation"
    BindingFinalization: TypeAlias = "_BindingFinalization"
    UndeterminedDimension: TypeAlias = "_UndeterminedDimension"


@variant("output {e.value} is not a value of this builder")
class _ForeignOutput(ProgramFinishError, ValueError):
    """An output is a value of another builder."""

    _: KW_ONLY
    value: str = "value"


@variant("the structure is invalid: {e.source.message}")
class _StructuralValidation(ProgramFinishError, ValueError):
    """Freezing finds a `ProgramStructuralError`."""

    source: ProgramStructuralError


@variant("a binding does not fit: {e.source.message}")
class _BindingFinalization(ProgramFinishError, ValueError):
    """Freezing finds a `ProgramBindingError`."""

    source: ProgramBindingError


@variant(
    "nothing gives dimension {e.name!r} a size: it must be the whole extent of some input's axis"
)
class _UndeterminedDimension(ProgramFinishError, ValueError):
    """A dimension is the whole extent of no input's axis."""

    name: str
