"""Prepares the calls of a model's own functions, and counts what expanding them would add.

Each call is given its function's default attributes, and a copy of the function that refers only to
attributes that the call has. Calls that are alike share a copy, and are counted once.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import AttributeProto, FunctionProto, ModelProto, NodeProto

from semprog.errors import OnnxError
from semprog.frontends.onnx.schemas import all_nodes, write_attributes
from semprog.frontends.onnx.table import domain_of

LIMITS = {"nodes": 2**18, "bytes": 2**28}
"""How much larger than their definitions a model's functions may be once they are expanded."""

DEEPEST = 100
"""The greatest depth of calls and subgraphs, together."""

_Size: TypeAlias = Counter[str]
_Name: TypeAlias = tuple[str, str, str]


def prepared(model: ModelProto) -> ModelProto:
    """The model with whole calls, and with only those of its functions that it calls."""
    if not model.functions:
        return model
    copy = ModelProto()
    copy.CopyFrom(model)
    del copy.functions[:]
    calls = _Calls(model.functions)
    calls.visit(copy.graph.node, {}, ())
    try:
        copy.functions.extend(calls.copies)
    except DecodeError as error:
        raise OnnxError.InvalidModel(f"its functions cannot be expanded: {error}") from error
    return copy


def body_at(call: NodeProto, function: FunctionProto) -> tuple[FunctionProto, dict[str, str]]:
    """A function with a call's attributes written into it, and the caller's names that those use.

    A graph that is passed reads the caller's tensors, so its names must not meet the function's.
    """
    body, given, outer = FunctionProto(), NodeProto(), dict[str, str]()
    body.CopyFrom(function)
    given.CopyFrom(call)

    def renamed(name: str) -> str:
        outer[own := name and f"caller's {name}"] = name
        return own

    graphs = (a.g for node in all_nodes([given]) for a in node.attribute if a.HasField("g"))
    for graph in graphs:
        for named in (*graph.input, *graph.initializer, *graph.output):
            named.name = renamed(named.name)
        for names in (names for node in graph.node for names in (node.input, node.output)):
            names[:] = list(map(renamed, names))
    write_attributes(body, {attribute.name: attribute for attribute in given.attribute})
    return body, outer


def by_name(functions: Iterable[FunctionProto]) -> dict[_Name, FunctionProto]:
    return {(domain_of(f.domain), f.name, f.overload): f for f in functions}


def callee_name(node: NodeProto) -> _Name:
    return domain_of(node.domain), node.op_type, node.overload


def _size(proto: FunctionProto | AttributeProto, nodes: Iterable[NodeProto]) -> _Size:
    return Counter(nodes=sum(1 for _ in all_nodes(nodes)), bytes=proto.ByteSize())


class _Calls:
    """Prepares calls, and measures what they will add."""

    def __init__(self, functions: Sequence[FunctionProto]) -> None:
        self.functions = by_name(functions)
        if len(self.functions) != len(functions):
            raise OnnxError.InvalidModel("two of its functions have one name")
        self.allowed = sum((_size(f, f.node) for f in functions), Counter(LIMITS))
        self.copies: list[FunctionProto] = []
        self.seen: dict[object, tuple[str, _Size]] = {}
        """For a function and the sizes of its attributes: its copy's overload and expanded size."""

    def visit(
        self, nodes: Iterable[NodeProto], given: Mapping[str, _Size], path: tuple[_Name | None, ...]
    ) -> _Size:
        """What expansion adds to nodes that may refer to the `given` attributes.

        `path` has the functions that they are inside, and None for each subgraph.
        """
        added: _Size = Counter()
        for node in nodes:
            if len(path) > DEEPEST:
                reason = f"calls and subgraphs are nested more than {DEEPEST} deep"
                raise OnnxError.UnsupportedFeature("the model's functions", reason)
            for attribute in list(node.attribute):
                if any(path) and attribute.ref_attr_name and attribute.ref_attr_name not in given:
                    node.attribute.remove(attribute)
            if (name := callee_name(node)) in self.functions:
                added += self.call(node, name, given, path)
            else:
                for attribute in node.attribute:
                    added += given.get(attribute.ref_attr_name, Counter())
                    added += self.visit(attribute.g.node, given, (*path, None))
            for unit, limit in LIMITS.items():
                if added[unit] > self.allowed[unit]:
                    reason = f"expanding their calls would add more than {limit:,} {unit}"
                    raise OnnxError.UnsupportedFeature("the model's functions", reason)
        return added

    def call(
        self,
        node: NodeProto,
        name: _Name,
        given: Mapping[str, _Size],
        path: tuple[_Name | None, ...],
    ) -> _Size:
        """Points a call at its copy, and gives the size of all that it expands to."""
        if name in path:
            raise OnnxError.InvalidModel(f"the function {node.op_type!r} calls itself")
        function, own = self.functions[name], {attribute.name for attribute in node.attribute}
        node.attribute.extend(a for a in function.attribute_proto if a.name not in own)
        sizes: dict[str, _Size] = {}
        inner: _Size = Counter()
        for attribute in node.attribute:
            inner += (added := self.visit(attribute.g.node, given, (*path, None)))
            literal = _size(attribute, attribute.g.node) + added
            sizes[attribute.name] = given.get(attribute.ref_attr_name, literal)
        key = name, frozenset((k, size["nodes"], size["bytes"]) for k, size in sizes.items())
        if key not in self.seen:
            copy = FunctionProto()
            copy.CopyFrom(function)
            size = _size(copy, copy.node) + self.visit(copy.node, sizes, (*path, name))
            copy.overload = f"copy {len(self.copies)}"
            self.copies.append(copy)
            self.seen[key] = copy.overload, size
        node.overload, size = self.seen[key]
        return inner + size
