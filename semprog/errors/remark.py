"""Faults in setting up the collection of remarks."""

from __future__ import annotations

from typing import TypeAlias

from semprog.errors.base import SemprogError, variant


class RemarkError(SemprogError):
    """Remarks cannot be collected in the way that was asked."""

    InvalidFilter: TypeAlias = "_InvalidFilter"


@variant("{e.option}={e.pattern!r} is not a regular expression: {e.source}")
class _InvalidFilter(RemarkError, ValueError):
    """A filter is not a regular expression."""

    option: str
    pattern: str
    source: Exception
