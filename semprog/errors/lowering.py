"""What cannot be turned into JAX code, or used in the way that a JAX caller asks."""

from __future__ import annotations

from typing import TypeAlias

from semprog.errors.base import SemprogError, variant


class LoweringError(SemprogError):
    """A program cannot run on JAX in the way that was asked."""

    MissingRule: TypeAlias = "_MissingRule"
    X64Required: TypeAlias = "_X64Required"
    NotDifferentiable: TypeAlias = "_NotDifferentiable"
    NotBatchable: TypeAlias = "_NotBatchable"
    NotExportable: TypeAlias = "_NotExportable"
    InvalidPlacement: TypeAlias = "_InvalidPlacement"
    NotMaskable: TypeAlias = "_NotMaskable"
    DataDependentOutput: TypeAlias = "_DataDependentOutput"


@variant("{e.op} has no way to run here: it needs {e.needs}")
class _MissingRule(LoweringError, TypeError):
    """An extension op has no rule that the backend can run."""

    op: str
    needs: str


@variant(
    "the program has values of dtype {e.dtype}, which a surrounding JAX transformation would "
    "narrow; set jax_enable_x64, or wrap the transformation in `with jax.enable_x64():`"
)
class _X64Required(LoweringError, TypeError):
    """A surrounding JAX transformation would narrow 64-bit values."""

    dtype: str


@variant("{e.op} cannot be differentiated: {e.reason}")
class _NotDifferentiable(LoweringError, TypeError):
    """A derivative is asked of something that has none."""

    op: str
    reason: str


@variant("cannot batch {e.op}: {e.reason}")
class _NotBatchable(LoweringError, TypeError):
    """An op cannot run on a batch, as one with effects cannot under `jax.vmap`."""

    op: str
    reason: str = "it has effects; loop with sp.scan or jax.lax.map instead"


@variant("{e.subject} cannot be exported: {e.reason}")
class _NotExportable(LoweringError, TypeError):
    """A lowered function cannot be exported."""

    subject: str
    reason: str


@variant("{e.subject} cannot be placed: {e.reason}")
class _InvalidPlacement(LoweringError, ValueError):
    """The device, mesh or shardings do not fit the program or its arguments."""

    subject: str
    reason: str


@variant("{e.op} cannot run on JAX along {e.dimension}, whose size is known only as it runs")
class _NotMaskable(LoweringError, TypeError):
    """An op cannot run on JAX along a dimension whose size is known only as it runs."""

    op: str
    dimension: str


@variant(
    "an output has the extent {e.extent}, which depends on data, so it cannot be returned within "
    "a JAX transformation; reduce it or pad it in the program"
)
class _DataDependentOutput(LoweringError, TypeError):
    """An output whose extent depends on data is returned within a JAX transformation."""

    extent: str
