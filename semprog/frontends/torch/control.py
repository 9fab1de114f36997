"""Branches, loops, assertions, and the reading of a tensor as a number."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import semprog.numpy as snp
from semprog.frontends import control
from semprog.frontends.torch.node import Node, cast
from semprog.frontends.torch.table import translates
from semprog.frontends.torch.tensors import dtype_of
from semprog.ir import Value
from semprog.types import Dim


def as_value(x: Any) -> Value:
    """A value, or a number in the 64 bits that PyTorch's numbers have."""
    return x if isinstance(x, Value) else cast(x, dtype_of(0 if isinstance(x, Dim) else x))


def _run(node: Node, graph: Any, *operands: Any) -> list[Any]:
    return [y if y is None else as_value(y) for y in node.walk.body(node, graph, *operands)]


def _truth(x: Any) -> Value:
    return cast(as_value(x), dtype_of(False)).reshape(())


@translates("higher_order::cond")
def cond(node: Node, predicate: Any, if_true: Any, if_false: Any, operands: Sequence[Any]) -> Any:
    branches = (partial(_run, node, graph, *operands) for graph in (if_true, if_false))
    return control.cond(_truth(predicate), *branches)


@translates("higher_order::while_loop")
def while_loop(node: Node, test: Any, step: Any, start: Sequence[Any], extra: Sequence[Any]) -> Any:
    def proceeds(carry: list[Value]) -> Value:
        return _truth(*_run(node, test, *carry, *extra))

    def advance(carry: list[Value]) -> list[Value]:
        return _run(node, step, *carry, *extra)

    return control.while_loop(proceeds, advance, [as_value(x) for x in start])


@translates("higher_order::scan")
def scan(node: Node, step: Any, start: Sequence[Any], xs: Sequence[Value], extra: Any) -> Any:
    def advance(carry: list[Value], slices: list[Value]) -> tuple[list[Value], list[Value]]:
        results = _run(node, step, *carry, *slices, *extra)
        return results[: len(carry)], results[len(carry) :]

    last, stacked = control.scan(advance, [as_value(x) for x in start], list(xs))
    return [*last, *stacked]


@translates("higher_order::map_impl")
def map_rows(node: Node, step: Any, xs: Sequence[Value], extra: Sequence[Any]) -> Any:
    return scan(node, step, [], xs, extra)


@translates("higher_order::wrap_with_set_grad_enabled")
def grad_mode(node: Node, is_enabled: bool, block: Any, *operands: Any) -> list[Any]:
    results = [y if y is None else as_value(y) for y in node.walk.run(block, operands)]
    return [y if is_enabled or y is None else snp.stop_gradient(y) for y in results]


@translates("_local_scalar_dense item")
def item(node: Node, x: Value) -> Value:
    return snp.reshape(x, ()).astype(node.dtype)


@translates("_assert_async _assert_tensor_metadata")
def unchecked(node: Node, *args: object, **options: object) -> None:
    """Types are known already, and assertions about elements are not kept."""
