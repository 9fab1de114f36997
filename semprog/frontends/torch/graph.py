"""Walks an FX graph, and adds the translation of each node to a builder."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Graph, map_arg

from semprog.errors import FrontendError
from semprog.frontends.torch import elementwise  # noqa: F401
from semprog.frontends.torch.node import TorchNode
from semprog.frontends.torch.table import translation_for
from semprog.frontends.torch.tensors import dtype_of
from semprog.ir import Builder
from semprog.ir.nests import flatten


def require_known(graph: Graph) -> None:
    """Refuses all the ops that have no translation at once."""
    targets = {node.target for node in graph.nodes if node.op == "call_function"}
    unknown = sorted(str(x) for x in targets - {operator.getitem} if not translation_for(x))
    if unknown:
        raise FrontendError.Untranslatable(", ".join(unknown), "there is no translation")


def run(builder: Builder, graph: Graph, operands: Sequence[Any]) -> Any:
    known = dict(zip(graph.find_nodes(op="placeholder"), operands, strict=True))
    for node in graph.nodes:
        args, kwargs = map_arg((node.args, node.kwargs), known.__getitem__)
        if node.op == "output":
            return args[0]
        if node.target is operator.getitem:
            known[node] = args[0][args[1]]
        elif translate := node.op == "call_function" and translation_for(node.target):
            results = (x for x in flatten(node.meta.get("val"))[0] if isinstance(x, torch.Tensor))
            dtypes = tuple(dtype_of(x.dtype) for x in results)
            known[node] = translate(TorchNode(builder, node, dtypes), *args, **kwargs)
    return None
