"""Puts nodes after those that they read. ONNX asks for that, and onnxruntime does not."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from heapq import heappop, heappush
from typing import Any, TypeAlias

from onnx import ModelProto, NodeProto

_Moves: TypeAlias = list[tuple[Any, list[int]]]
"""Each list of nodes that is out of order, after those within it, and its right order."""


def in_order(model: ModelProto) -> ModelProto:
    """The model with each graph and function sorted, or itself if they are."""
    if not _moves(model):
        return model
    copy = ModelProto()
    copy.CopyFrom(model)
    for nodes, order in _moves(copy):
        encoded = [nodes[number].SerializeToString() for number in order]
        for node, data in zip(nodes, encoded, strict=True):
            node.ParseFromString(data)
    return copy


def _moves(model: ModelProto) -> _Moves:
    moves: _Moves = []
    for nodes in (model.graph.node, *(function.node for function in model.functions)):
        _free_names(nodes, (), moves)
    return moves


def _free_names(nodes: Sequence[NodeProto], outputs: Iterable[str], moves: _Moves) -> set[str]:
    """The names that a graph reads and none of its nodes defines."""
    reads = [set(node.input) for node in nodes]
    for node, names in zip(nodes, reads, strict=True):
        for graph in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
            given = {each.name for each in (*graph.input, *graph.initializer)}
            names |= _free_names(graph.node, (y.name for y in graph.output), moves) - given
    makers = {name: i for i, node in enumerate(nodes) for name in node.output if name}
    needs = [{makers[x] for x in names if x in makers} - {i} for i, names in enumerate(reads)]
    is_sorted = all(max(before, default=-1) < i for i, before in enumerate(needs))
    if not is_sorted and len(order := _sorted(needs)) == len(nodes):  # The walk reports a cycle.
        moves.append((nodes, order))
    return set(outputs).union(*reads) - makers.keys()


def _sorted(needs: Sequence[set[int]]) -> list[int]:
    """Takes the first node that is ready, time after time."""
    readers: list[list[int]] = [[] for _ in needs]
    for number, before in enumerate(needs):
        for maker in before:
            readers[maker].append(number)
    ready, order = [number for number, before in enumerate(needs) if not before], []
    while ready:
        order.append(maker := heappop(ready))
        for reader in readers[maker]:
            needs[reader].remove(maker)
            if not needs[reader]:
                heappush(ready, reader)
    return order
