"""Faults in importing an ONNX model."""

from __future__ import annotations

from dataclasses import field
from typing import TypeAlias

from semprog.errors.base import SemprogError, variant


class OnnxError(SemprogError):
    """An ONNX model cannot become a program."""

    InvalidModel: TypeAlias = "_InvalidModel"
    InvalidNode: TypeAlias = "_InvalidNode"
    UnsupportedOps: TypeAlias = "_UnsupportedOps"
    UnsupportedFeature: TypeAlias = "_UnsupportedFeature"
    InputsNotFixed: TypeAlias = "_InputsNotFixed"


@variant("this is not a valid ONNX model: {e.reason}")
class _InvalidModel(OnnxError, ValueError):
    """The model is malformed."""

    reason: str


@variant("{e.node} is not valid: {e.reason}")
class _InvalidNode(OnnxError, ValueError):
    """A node's inputs or attributes are not valid."""

    node: str
    reason: str


@variant("the model uses ops that cannot be imported: {e._listing}")
class _UnsupportedOps(OnnxError, NotImplementedError):
    """The model uses ops that have no translation."""

    ops: tuple[str, ...]

    @property
    def _listing(self) -> str:
        return ", ".join(self.ops)


@variant("{e.subject} cannot be imported: {e.reason}")
class _UnsupportedFeature(OnnxError, NotImplementedError):
    """The model uses a feature, other than an op, that has no translation."""

    subject: str
    reason: str


@variant(
    "shapes or axes depend on the contents of {e._listing}; "
    "give each an array at import, with fixed={{name: array}}{e._or_bounds}"
)
class _InputsNotFixed(OnnxError, ValueError):
    """A shape or axis depends on the contents of inputs that `fixed=` does not give."""

    inputs: tuple[str, ...]
    tensors: tuple[str, ...] = field(default=(), kw_only=True)
    """The computed extents that need them, for which `bounds=` would do as well."""

    @property
    def _or_bounds(self) -> str:
        named = ", ".join(map(repr, self.tensors))
        return named and f", or give a maximum to {named}, with bounds={{name: size}}"

    @property
    def _listing(self) -> str:
        return ", ".join(map(repr, self.inputs))
