"""What a translation sees of the node that it translates."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from onnx import AttributeProto, NodeProto, helper
from onnx.defs import OpSchema

from semprog.errors import ArgumentError, OnnxError
from semprog.errors.base import describe
from semprog.frontends.onnx.table import Translation, domain_of
from semprog.frontends.onnx.tensors import Array, Known, Tensor, array_of, dtype_of, value_of
from semprog.ir import Builder, Op, Value
from semprog.types import DType

if TYPE_CHECKING:
    from semprog.frontends.onnx.site import Site

_Choice = TypeVar("_Choice")


class NotKnown(Exception):
    """Raised by a translation that finds it needs the elements of an input after all."""

    def __init__(self, position: int, reason: str) -> None:
        self.position, self.reason = position, reason


class OnnxNode:
    """A node's attributes and version. An attribute that is never read makes the import fail."""

    def __init__(self, proto: NodeProto, schema: OpSchema | None, label: str, site: Site) -> None:
        self.op_type = proto.op_type
        opset = site.scope.opsets.get(domain_of(proto.domain), 1)
        self.version = opset if schema is None else schema.since_version
        """The opset in which the op last changed, as of the model's opset."""
        self.output_count = len(proto.output)
        self.input_dtypes: Sequence[DType] = ()
        """The dtypes of the inputs that are not left out."""
        self.label, self.site, self.builder = label, site, site.walk.builder
        self.proto, self.schema = proto, schema
        self.unread = {attribute.name for attribute in proto.attribute}

    def attr(self, name: str, default: Any = None) -> Any:
        """An attribute: the node's own, or else ONNX's default, or else `default`.

        It is an int, float, string, array or graph, or a list of those.
        """
        self.unread.discard(name)
        for attribute in self.proto.attribute:
            if attribute.name == name:
                return self.decoded(attribute)
        declared = self.schema.attributes.get(name) if self.schema else None
        if declared is not None and declared.default_value.type:
            return self.decoded(declared.default_value)
        return default

    def decoded(self, attribute: AttributeProto) -> Any:
        match attribute.type:
            case AttributeProto.STRING:
                return attribute.s.decode()
            case AttributeProto.STRINGS:
                return [string.decode() for string in attribute.strings]
            case AttributeProto.TENSOR:
                return array_of(attribute.t, self.label)
        return helper.get_attribute_value(attribute)

    def choice(self, name: str, options: Mapping[Any, _Choice], default: Any = None) -> _Choice:
        """The option that an attribute selects. Any other setting is refused."""
        if (setting := self.attr(name, default)) not in options:
            self.refuse(f"{name}={setting!r} is not supported")
        return options[setting]

    def dtype(self, name: str, default: DType | None = None) -> DType:
        """An attribute that holds an element type; `default` if it is absent or 0."""
        code = self.attr(name, 0)
        return default if default is not None and not code else dtype_of(code, self.label)

    def axis(self, axis: int, rank: int) -> int:
        """An axis counted from the front."""
        self.check(-rank <= axis < rank, f"axis {axis} is out of range for rank {rank}")
        return axis % rank

    def wants(self, output: int) -> bool:
        """Whether the node names this output."""
        return output < self.output_count and bool(self.proto.output[output])

    def constant(self, position: int) -> Array:
        """The elements of an input, which must then be known at import."""
        slot = self.site.slots[position] if position < len(self.site.slots) else None
        self.check(slot is not None, f"it needs input {position}")
        known = self.site.walk.demands.known(slot)
        if known is None or known.symbolic:
            raise NotKnown(position, f"its input {position} is not known until the model runs")
        return known.array

    def apply(
        self, op_type: str, *inputs: Value | None, outputs: int = 1, **attributes: Any
    ) -> list[Value]:
        """Adds one of ONNX's own ops, in its newest version. An attribute of None is left out."""
        names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
        proto = helper.make_node(op_type, names, [f"y{i}" for i in range(outputs)], **attributes)
        return self.site.apply(proto, f"{op_type} in {self.label}", inputs)

    def emit(self, op: Op, *operands: Value) -> Value:
        """Adds a core op that has one result."""
        return self.builder.add_op(op, *operands)[0]

    def check(self, condition: bool, reason: str) -> None:
        """Rejects a node that breaks ONNX's rules."""
        if not condition:
            raise OnnxError.InvalidNode(self.label, reason)

    def refuse(self, reason: str) -> NoReturn:
        """Rejects a valid node that a program cannot express."""
        raise OnnxError.UnsupportedFeature(self.label, reason)

    def translate(
        self, how: Translation, builder: Builder, operands: Sequence[Tensor | None]
    ) -> list[Tensor | None]:
        """Runs a translation, with each input in the form that it asks for."""

        def argument(position: int, operand: Tensor | None) -> object:
            if isinstance(operand, Known) and position in how.demanded:
                return operand.array
            return operand if operand is None or how.raw else value_of(operand)

        self.builder, self.input_dtypes = builder, [x.dtype for x in operands if x is not None]
        given = how.function(self, *(argument(*item) for item in enumerate(operands)))
        results = list(given) if isinstance(given, list | tuple) else [given]
        for stray in (y for y in results if not isinstance(y, Tensor | None)):
            raise ArgumentError.WrongType("a translation's result", "a value", describe(stray))
        if self.unread:
            self.refuse(f"the attribute {min(self.unread)!r} is not supported")
        self.require_outputs(results)
        return results[: self.output_count]

    def require_outputs(self, results: Sequence[object]) -> None:
        for position in filter(self.wants, range(self.output_count)):
            if position >= len(results) or results[position] is None:
                self.refuse(f"it gives no output {position} with these inputs and attributes")
