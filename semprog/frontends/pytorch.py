"""The entry points of the PyTorch importer, which import PyTorch only when they are called."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Concatenate, NoReturn, Protocol

from semprog.errors.argument import checked_call, require_type
from semprog.ir import Program

if TYPE_CHECKING:
    from semprog.ir import Builder, Value
    from semprog.types import TensorType


class TorchNode(Protocol):
    """One use of a PyTorch op, as a translation sees it."""

    name: str
    """The overload's name, as in `aten.add.Tensor`."""
    result_types: tuple[TensorType, ...]
    """The types that the translation's results must have. None is an extent that it finds."""

    def refuse(self, reason: str) -> NoReturn:
        """Raises `FrontendError.Untranslatable`."""

    @property
    def builder(self) -> Builder:
        """The builder that the model is imported into. It is current."""


def _require_torch() -> None:
    if find_spec("torch") is None:
        message = "importing a model needs the torch package: pip install torch"
        raise ModuleNotFoundError(message, name="torch")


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

    A module needs `torch.export`'s arguments. Parameters and buffers are bindings under their own
    names, and only parameters are weights. If the module changes buffers, the program gives
    `(outputs, {name: new value})`. With `calls`, submodules and named layers stay calls.
    """
    require_type(args, tuple | list, "args")
    require_type(kwargs, Mapping | None, "kwargs")
    require_type(calls, bool, "calls")
    _require_torch()
    from semprog.frontends.torch import importer  # noqa: PLC0415

    return importer.from_torch(model, tuple(args), dict(kwargs or {}), dynamic_shapes, calls=calls)


@checked_call
def register_torch_op(
    op: Any, translation: Callable[Concatenate[TorchNode, ...], Value | Sequence[Value]]
) -> None:
    """Teaches `from_torch` an op, given itself or by name, replacing any earlier translation.

    `translation(node, *arguments)` takes every argument of the op's schema, with values for
    tensors, and gives the results as values. An op without an overload stands for them all.
    """
    require_type(translation, Callable, "translation")
    _require_torch()
    from semprog.frontends.torch import families  # noqa: PLC0415

    families.register(op, translation)
