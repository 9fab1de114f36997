"""The entry points of the PyTorch importer, which import PyTorch only when they are called."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

from semprog.errors.argument import checked_call, require_type
from semprog.ir import Program


@checked_call
def from_torch(
    model: Any,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
    calls: bool = False,
) -> Program:
    """The program of a module, an `ExportedProgram` or a `.pt2` file. It is called like the module.

    Parameters and buffers are bindings under their own names, and only parameters are weights.
    """
    if find_spec("torch") is None:
        raise ModuleNotFoundError("importing a model needs PyTorch: pip install torch", name="torch")
    from semprog.frontends.torch import importer  # noqa: PLC0415

    require_type(calls, bool, "calls")
    return importer.from_torch(model, args, kwargs, dynamic_shapes, calls=calls)
