"""Faults in the name of an effect's resource."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import TypeAlias

from semprog.errors.base import SemprogError, variant


class EffectResourceError(SemprogError):
    """A resource is malformed."""

    InvalidFamily: TypeAlias = "_InvalidFamily"


@variant("{e.family!r} is not a family: that is a name, then '.v' and digits, as in 'demo.log.v1'")
class _InvalidFamily(EffectResourceError, ValueError):
    """A family is not a nonempty name followed by `.v` and ASCII digits."""

    _: KW_ONLY
    family: object = ""
