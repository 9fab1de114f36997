"""What ONNX's own definitions say about a node: its version, its rules and its function body."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from onnx import (
    AttributeProto,
    FunctionProto,
    NodeProto,
    OperatorSetIdProto,
    TensorProto,
    TypeProto,
    defs,
    helper,
)
from onnx.defs import OpSchema

from semprog.frontends.onnx.node import OnnxNode
from semprog.frontends.onnx.table import (
    LATER_BODY,
    NEWEST_OPSET,
    REGISTERED,
    domain_of,
    qualified,
    translation_for,
)
from semprog.frontends.onnx.tensors import CODES, Tensor
from semprog.types import DType

Opsets: TypeAlias = Mapping[str, int]

_EARLY = {"LayerNormalization": 17}
"""Ops that onnxruntime has in every opset, with the one in which ONNX took them up."""

_OPTION = OpSchema.FormalParameterOption


def opsets_of(imports: Iterable[OperatorSetIdProto]) -> Opsets:
    return {domain_of(opset.domain): opset.version for opset in imports}


def op_name(proto: NodeProto) -> str:
    return qualified(proto.op_type, proto.domain)


def schema_of(proto: NodeProto, opsets: Opsets) -> OpSchema | None:
    """The op's definition in these opsets, if ONNX has one."""
    domain = domain_of(proto.domain)
    version = max(opsets.get(domain, 0), _EARLY.get(op_name(proto), 0))
    known = defs.has(proto.op_type, version, domain)
    return defs.get_schema(proto.op_type, version, domain) if known else None


def has_body(schema: OpSchema) -> bool:
    """Whether an op is defined by a function that a program can express."""
    return schema.name in LATER_BODY or (
        bool(_body_versions(schema)) and schema.name != "SequenceMap"
    )


def is_supported(proto: NodeProto, opsets: Opsets) -> bool:
    """Whether there is a translation or a body for an op."""
    if (name := op_name(proto)) in REGISTERED or (schema := schema_of(proto, opsets)) is None:
        return name in REGISTERED
    return bool(translation_for(name, schema.since_version)) or has_body(schema)


def all_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """These nodes and those of their subgraphs."""
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g.node)


def _body_versions(schema: OpSchema) -> list[int]:
    return [*schema.function_opset_versions, *schema.context_dependent_function_opset_versions]  # type: ignore[attr-defined]


def function_body(
    node: OnnxNode, schema: OpSchema, operands: Sequence[Tensor | None]
) -> FunctionProto:
    """The function that defines a node, with the node's attributes written into it.

    One version of an op may have several bodies, which mean the same. The newest rounds least.
    """
    if schema.name in LATER_BODY and node.version <= NEWEST_OPSET:
        schema = defs.get_schema(schema.name, NEWEST_OPSET, schema.domain)
    versions = _body_versions(schema)
    version = max((v for v in versions if v <= NEWEST_OPSET), default=min(versions))
    if schema.has_function:  # type: ignore[attr-defined]
        data = schema.get_function_with_opset_version(version)  # type: ignore[attr-defined]
    else:
        types = [_type_proto(operand).SerializeToString() for operand in operands]
        data = schema.get_context_dependent_function_with_opset_version(  # type: ignore[attr-defined]
            version, node.proto.SerializeToString(), types
        )
    body: FunctionProto = FunctionProto.FromString(data)
    if not body.node:
        node.refuse("ONNX gives no function body for these attributes and types")
    defaults = {name: declared.default_value for name, declared in schema.attributes.items()}
    write_attributes(body, defaults | {given.name: given for given in node.proto.attribute})
    return body


def _type_proto(tensor: Tensor | None) -> TypeProto:
    if tensor is None:
        return TypeProto()
    shape = [extent if isinstance(extent, int) else str(extent) for extent in tensor.shape]
    return helper.make_tensor_type_proto(CODES[tensor.dtype], shape)


def write_attributes(body: FunctionProto, settings: Mapping[str, AttributeProto]) -> None:
    for node in list(all_nodes(body.node)):
        for attribute in [a for a in node.attribute if a.ref_attr_name]:
            name, setting = attribute.name, settings.get(attribute.ref_attr_name)
            if setting is not None and setting.type:
                attribute.CopyFrom(setting)
                attribute.name = name
            else:
                node.attribute.remove(attribute)


def check_form(node: OnnxNode, schema: OpSchema) -> None:
    """The node has the inputs, outputs and attributes that its op takes."""
    proto = node.proto
    for what, count, least, most in (
        ("inputs", len(proto.input), schema.min_input, schema.max_input),
        ("outputs", len(proto.output), schema.min_output, schema.max_output),
    ):
        node.check(least <= count <= most, f"it cannot have {count} {what}")
    for name, formal in zip(proto.input, schema.inputs, strict=False):
        node.check(bool(name) or formal.option == _OPTION.Optional, f"it needs input {formal.name}")
    declared = schema.attributes
    for given in proto.attribute:
        node.check(given.name in declared, f"it takes no attribute {given.name!r} in this opset")
        expected: Any = declared[given.name].type
        node.check(given.type == int(expected), f"{given.name!r} must be of type {expected.name}")
    for name in declared.keys() - node.unread:
        node.check(not declared[name].required, f"it needs the attribute {name!r}")


def check_dtypes(node: OnnxNode, schema: OpSchema, operands: Sequence[Tensor | None]) -> None:
    """Each input has a dtype that the op allows, and those of one type variable agree."""
    formals = schema.inputs
    chosen: dict[str, DType] = {}
    for position, operand in enumerate(operands):
        if operand is None:
            continue
        formal, dtype = formals[min(position, len(formals) - 1)], operand.dtype
        spelling = f"tensor({TensorProto.DataType.Name(CODES[dtype]).lower()})"
        node.check(spelling in formal.types, f"input {formal.name} cannot be {dtype}")
        if formal.is_homogeneous:
            first = chosen.setdefault(formal.type_str, dtype)
            node.check(first == dtype, f"input {formal.name} must be {first}, but is {dtype}")
