"""Expands the calls of a model's own functions, after counting what that would add.

The onnx library's inliner has no bound on its result, and drops a function's default attributes. So
each call is first given its defaults, and a copy of its function that refers only to attributes
that the call has. Calls that are alike share a copy, and are counted once.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import AttributeProto, FunctionProto, ModelProto, NodeProto, inliner
from onnx.checker import ValidationError

from semprog.errors import OnnxError
from semprog.frontends.onnx.schemas import all_nodes, domain_of

LIMITS = {"nodes": 2**18, "bytes": 2**28}
"""How much larger than their definitions a model's functions may be once they are expanded."""

DEEPEST = 100
"""The greatest depth of calls and subgraphs, together."""

_Size: TypeAlias = Counter[str]
_Name: TypeAlias = tuple[str, str, str]


def prepared(model: ModelProto, *, inline: bool) -> ModelProto:
    """The model with whole calls of the functions that it defines, or with their nodes instead."""
    if not model.functions:
        return model
    copy = ModelProto()
    copy.CopyFrom(model)
    del copy.functions[:]
    calls = _Calls(model.functions)
    calls.visit(copy.graph.node, {}, ())
    try:
        copy.functions.extend(calls.copies)
        return inliner.inline_local_functions(copy) if inline else copy
    except (DecodeError, RuntimeError, ValidationError, ValueError) as error:
        raise OnnxError.InvalidModel(f"its functions cannot be expanded: {error}") from error


def by_name(functions: Iterable[FunctionProto]) -> dict[_Name, FunctionProto]:
    return {(domain_of(f.domain), f.name, f.overload): f for f in functions}


def callee_name(node: NodeProto) -> _Name:
    return domain_of(node.domain), node.op_type, node.overload


def _size(proto: FunctionProto | AttributeProto, nodes: Iterable[NodeProto]) -> _Size:
    return Counter(nodes=sum(1 for _ in all_nodes(nodes)), bytes=proto.ByteSize())


class _Calls:
    """Prepares calls for the inliner, and measures what it will add."""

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
