"""Faults in turning another kind of code into a program."""

from __future__ import annotations

from typing import TypeAlias

from semprog.errors.base import SemprogError, variant


class FrontendError(SemprogError):
    """A primitive, function or model cannot become a program."""

    MissingRule: TypeAlias = "_MissingRule"
    FamilyRedefined: TypeAlias = "_FamilyRedefined"
    Untranslatable: TypeAlias = "_Untranslatable"
    TracingFailed: TypeAlias = "_TracingFailed"
    WrongTranslation: TypeAlias = "_WrongTranslation"
    ExportFailed: TypeAlias = "_ExportFailed"


@variant("primitive {e.family} has no rule for {e.purpose}; define one with {e.decorator}")
class _MissingRule(FrontendError, TypeError):
    """A primitive is used without the rule that this use needs."""

    family: str
    purpose: str
    decorator: str


@variant("{e.family} is defined twice, with different {e.difference}; use a new family or version")
class _FamilyRedefined(FrontendError, ValueError):
    """One family is defined twice, in different ways."""

    family: str
    difference: str


@variant("{e.construct} cannot be imported: {e.reason}")
class _Untranslatable(FrontendError, ValueError):
    """Something in a JAX function or a PyTorch model has no counterpart."""

    construct: str
    reason: str


@variant("JAX cannot trace {e.function}: {e.source}")
class _TracingFailed(FrontendError, TypeError):
    """JAX cannot trace the function."""

    function: str
    source: Exception


@variant("the translation of {e.primitive} must give {e.expected}, but gave {e.actual}")
class _WrongTranslation(FrontendError, TypeError):
    """A registered translation gives other types than JAX's or PyTorch's."""

    primitive: str
    expected: str
    actual: str


@variant("PyTorch cannot {e.step}: {e.source}")
class _ExportFailed(FrontendError, ValueError):
    """PyTorch cannot export, load or decompose the model."""

    step: str
    source: Exception
