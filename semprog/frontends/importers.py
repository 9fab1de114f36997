"""The importers' entry points, which import their libraries only when they are called."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Concatenate, NoReturn, Protocol

from semprog.errors.argument import checked_call, require_type
from semprog.ir import Program

if TYPE_CHECKING:
    from jax.extend.core import Primitive
    from onnx import ModelProto

    from semprog.ir import Builder, Value
    from semprog.types import Extent, Shape, TensorType


class JaxEquation(Protocol):
    """One use of a JAX primitive, as a translation sees it."""

    name: str
    """The primitive's name."""
    params: Mapping[str, Any]
    """Its parameters, as JAX holds them."""
    result_types: tuple[TensorType, ...]
    """The types that the translation's results must have."""

    def extent(self, size: Any) -> Extent:
        """One of JAX's sizes, which may be symbolic, as an extent."""

    def shape(self, sizes: Iterable[Any]) -> Shape:
        """Some of JAX's sizes as extents."""

    def call(self, jaxpr: Any, *operands: Value) -> list[Value]:
        """Imports a jaxpr in place, on these operands."""

    def expand(self, function: Callable[..., Any], *operands: Value) -> list[Value]:
        """Traces a JAX function on these operands, and imports that in place."""

    def refuse(self, reason: str) -> NoReturn:
        """Declines. What was added is undone, and the primitive is carried as an opaque op."""

    @property
    def builder(self) -> Builder:
        """The builder that the function is imported into. It is current."""


class OnnxNode(Protocol):
    """One use of an ONNX op, as a translation sees it."""

    op_type: str
    """The op's name, without its domain."""
    version: int
    """The opset in which ONNX last changed the op, or else the model's opset of its domain."""

    def attr(self, name: str, default: Any = None) -> Any:
        """An attribute, or else its default. One that is never read makes the import fail."""

    def constant(self, position: int) -> Any:
        """The elements of an input as a NumPy array. They must then be known at import."""

    def wants(self, output: int) -> bool:
        """Whether the node names this output. The result for any other may be None."""

    def apply(
        self, op_type: str, *inputs: Value | None, outputs: int = 1, **attributes: Any
    ) -> list[Value]:
        """Adds one of ONNX's own ops, in its newest version, and gives its results."""

    def check(self, condition: bool, reason: str) -> None:
        """Raises `OnnxError.InvalidNode` unless the condition holds."""

    def refuse(self, reason: str) -> NoReturn:
        """Raises `OnnxError.UnsupportedFeature`."""

    @property
    def builder(self) -> Builder:
        """The builder that the model is imported into. It is current."""


@checked_call
def from_jax(fn: Callable[..., Any], /, *args: Any, calls: bool = False) -> Program:
    """The program of a JAX function. It takes and gives the function's own pytrees.

    Each argument is an example array, a `TensorType`, or a pytree of them. The arrays that `fn`
    closes over become bindings. Named dimensions stay symbolic, guarded to be at least 1.
    With `calls`, inner jitted functions stay calls. Checkpoints always do.
    """
    from semprog.frontends.jax import function  # noqa: PLC0415

    return function.from_jax(fn, args, calls=require_type(calls, bool, "calls"))


@checked_call
def from_onnx(
    model_or_path: ModelProto | str | os.PathLike[str],
    *,
    fixed: Mapping[str, Any] | None = None,
    bounds: Mapping[str, int] | None = None,
    dims: Mapping[str, int | str] | None = None,
    calls: bool = False,
) -> Program:
    """The program of an ONNX model. It takes the model's inputs, and gives a dict by output name.

    Initializers become bindings, except those that decide a shape or an axis. `fixed` gives inputs
    their arrays now and removes them, which those that decide a shape or an axis need. `bounds`
    gives a maximum to dimensions, and to tensors whose values are extents. `dims` gives dimensions
    a size or a new name. With `calls`, its functions and named layers stay calls.
    """
    _require_onnx()
    from semprog.frontends.onnx import importer  # noqa: PLC0415

    require_type(calls, bool, "calls")
    return importer.from_onnx(model_or_path, fixed=fixed, bounds=bounds, dims=dims, calls=calls)


@checked_call
def register_onnx_op(
    name: str,
    translation: Callable[Concatenate[OnnxNode, ...], Value | Sequence[Value | None]],
    *,
    domain: str = "",
) -> None:
    """Teaches `from_onnx` every version of an op, replacing any earlier translation.

    `translation(node, *inputs)` gives the results as values. An input that is left out is None.
    """
    _require_onnx()
    from semprog.frontends.onnx import families, table  # noqa: F401, PLC0415

    require_type(translation, Callable, "translation")
    table.register(
        require_type(name, str, "name"), translation, domain=require_type(domain, str, "domain")
    )


def _require_onnx() -> None:
    if find_spec("onnx") is None:
        message = "importing a model needs the onnx package: pip install onnx"
        raise ModuleNotFoundError(message, name="onnx")


@checked_call
def register_jax_primitive(
    primitive: str | Primitive,
    translation: Callable[Concatenate[JaxEquation, ...], Value | Sequence[Value]],
) -> None:
    """Teaches `from_jax` a primitive, given itself or by name, replacing any earlier translation.

    `translation(equation, *operands)` gives the results as values.
    """
    from jax.extend.core import Primitive  # noqa: PLC0415

    from semprog.frontends.jax.table import TRANSLATIONS  # noqa: PLC0415

    require_type(primitive, str | Primitive, "primitive")
    name = primitive if isinstance(primitive, str) else primitive.name
    TRANSLATIONS[name] = require_type(translation, Callable, "translation")
