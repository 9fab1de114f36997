"""What a translation sees of the node that it translates."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, TypeAlias, TypeVar

from onnx import AttributeProto, GraphProto, NodeProto, helper
from onnx.defs import OpSchema

from semprog.errors import OnnxError
from semprog.frontends.onnx.tensors import Tensor, array_of, dtype_of
from semprog.ir import Builder, Op, Value
from semprog.types import DType

_Choice = TypeVar("_Choice")
Runner: TypeAlias = Callable[[GraphProto, Sequence[Tensor]], list[Tensor]]


class NotKnown(Exception):
    """Raised by a translation that finds it needs the elements of an input after all."""

    def __init__(self, position: int, reason: str) -> None:
        self.position, self.reason = position, reason


class OnnxNode:
    """A node's attributes and version. An attribute that is never read makes the import fail."""

    def __init__(
        self,
        proto: NodeProto,
        schema: OpSchema,
        label: str,
        builder: Builder,
        run: Runner,
        exiting: dict[int, GraphProto],
    ) -> None:
        self.op_type = proto.op_type
        self.version = schema.since_version
        """The opset in which the op last changed, as of the model's opset."""
        self.output_count = len(proto.output)
        self.input_dtypes: Sequence[DType] = ()
        """The dtypes of the inputs that are not left out."""
        self.label = label
        self.builder = builder
        self.run = run
        """Adds a subgraph's nodes, given its inputs, and gives its outputs."""
        self.exiting = exiting
        """The bodies of loops that this walk has found may stop early, by their `id`."""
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
        declared = self.schema.attributes.get(name)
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
