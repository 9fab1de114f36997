"""Loop and Scan, as the loops of a program."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

import semprog.numpy as snp
from semprog.errors import InferenceError, ProgramBuildError
from semprog.frontends.control import scan, while_loop
from semprog.frontends.onnx.branches import may_be_equal
from semprog.frontends.onnx.node import NotKnown, OnnxNode
from semprog.frontends.onnx.table import translates
from semprog.frontends.onnx.tensors import Known, Tensor, value_of
from semprog.ir import Value
from semprog.types import Extent, max_dim

_TRUE = Known.of(np.array(True))


class _MayExit(Exception):
    """A loop's body does not always ask to go on."""


def _values(tensors: Sequence[Tensor]) -> list[Value]:
    return [value_of(tensor) for tensor in tensors]


def _scalar(tensor: Tensor) -> Value:
    return snp.reshape(value_of(tensor), ())


def _is_true(tensor: Tensor) -> bool:
    return isinstance(tensor, Known) and bool(tensor.array.item())


@contextmanager
def _steady_types(node: OnnxNode) -> Iterator[None]:
    """Refuses a body whose results change shape, which ONNX allows and a program does not."""
    try:
        yield
    except ProgramBuildError.Metadata as error:
        if not isinstance(error.source, InferenceError.BodyMismatch):
            raise
        node.refuse(error.source.message)


def _carried(node: OnnxNode, before: Sequence[Value], tensors: Sequence[Tensor]) -> list[Value]:
    """The next trip's values. A guard that few sizes would pass is refused now."""
    after = _values(tensors)
    for x, y in zip(before, after, strict=False):
        if not all(map(may_be_equal, x.shape, y.shape)):
            node.refuse(f"a value that it carries changes from {x.type} to {y.type}")
    return after


@translates("Loop", raw=True, folds=False)
def loop(
    node: OnnxNode, trips: Tensor | None, going: Tensor | None, *initial: Tensor
) -> list[Value]:
    """A scan if the number of trips is known at import, and otherwise a while loop."""
    node.check(trips is not None or going is not None, "it never ends")
    with _steady_types(node):
        count = _count(node) if going is None or _is_true(going) else None
        body, lessons = node.attr("body"), node.site.walk.lessons
        if count is not None and id(body) not in lessons:
            with suppress(_MayExit):
                return _counted(node, count, _values(initial), conditional=going is not None)
            lessons[id(body)] = body
        if len(body.output) == 1 + len(initial):
            return _conditional(node, trips, going, _values(initial))
    reason = "the length of its scan outputs is not known until the model runs"
    raise NotKnown(0 if isinstance(trips, Value) else 1, reason)


def _count(node: OnnxNode) -> Extent | None:
    """The most trips, unless that is unknown, or so great that it stands for no limit."""
    if (trips := node.site.walk.demands.known(node.site.slots[0])) is None:
        return None
    count = max_dim(trips.array.item(), 0)
    return None if isinstance(count, int) and count >= 2**31 - 1 else count


def _trip(
    node: OnnxNode, number: Value, carried: list[Value], count: Extent | None = None
) -> list[Tensor]:
    """Adds a loop's body. Its counter and its condition have the ranks that it declares."""
    body = node.attr("body")
    node.check(len(body.input) >= 2, "its body must take a counter and a condition")
    counter, going = ((1,) * len(x.type.tensor_type.shape.dim) for x in body.input[:2])
    trip, walk = number.reshape(counter), node.site.walk
    if count is not None:
        walk.sizes.count(trip, count)
    with walk.keys.at(number):
        return node.site.run(body, [trip, Known.of(np.full(going, True)), *carried])


def _counted(
    node: OnnxNode, count: Extent, initial: list[Value], *, conditional: bool
) -> list[Value]:
    def step(state: tuple[Value, list[Value]], _: None) -> tuple[Any, list[Value]]:
        trip, carried = state
        going, *results = _trip(node, trip, carried, count)
        if conditional and not _is_true(going):
            raise _MayExit
        after = _carried(node, carried, results[: len(carried)])
        return (trip + 1, after), _values(results[len(carried) :])

    (_, final), stacked = scan(step, (snp.zeros((), snp.int64), initial), length=count)
    return [*final, *stacked]


def _conditional(
    node: OnnxNode, trips: Tensor | None, going: Tensor | None, initial: list[Value]
) -> list[Value]:
    def test(state: tuple[Value, Value, list[Value]]) -> Value:
        trip, alive, _ = state
        return alive if trips is None else alive & (trip < _scalar(trips))

    def step(state: tuple[Value, Value, list[Value]]) -> tuple[Value, Value, list[Value]]:
        trip, alive, carried = state
        again, *results = _trip(node, trip, carried)
        return (
            trip + 1,
            alive if going is None else _scalar(again),
            _carried(node, carried, results),
        )

    start = snp.zeros((), snp.int64), _scalar(_TRUE if going is None else going), initial
    return while_loop(test, step, start)[2]


def _scanned(node: OnnxNode, initial: Sequence[Value], xs: Sequence[Value]) -> list[Value]:
    """The final values and the stacks of a scan along the first axis of each of `xs`."""
    body, keys = node.attr("body"), node.site.walk.keys

    def step(state: list[Value], slices: list[Value]) -> tuple[list[Value], list[Value]]:
        with keys.at(slices[-1] if keys.may_be_used else 0):
            results = node.site.run(body, [*state, *slices[: len(xs)]])
        return _carried(node, state, results[: len(state)]), _values(results[len(state) :])

    trips = [snp.arange(xs[0].shape[0])] if keys.may_be_used else []
    with _steady_types(node):
        final, stacked = scan(step, list(initial), [*xs, *trips])
    return final + stacked


def _state_count(node: OnnxNode, operands: Sequence[Value]) -> int:
    count: int = node.attr("num_scan_inputs")
    node.check(1 <= count <= len(operands), "num_scan_inputs is out of range")
    return len(operands) - count


@translates("Scan", since=9, folds=False)
def scan_axes(node: OnnxNode, *operands: Value) -> list[Value]:
    carried = _state_count(node, operands)

    def layouts(side: str, values: Sequence[Value]) -> Iterator[tuple[Value, int, int]]:
        settings = (
            node.attr(f"scan_{side}_{s}", [0] * len(values)) for s in ("axes", "directions")
        )
        return zip(values, *settings, strict=True)

    scanned = [
        snp.moveaxis(snp.flip(x, axis) if backward else x, axis, 0)
        for x, axis, backward in layouts("input", operands[carried:])
    ]
    results = _scanned(node, operands[:carried], scanned)
    return results[:carried] + [
        snp.moveaxis(snp.flip(y, 0) if backward else y, 0, axis)
        for y, axis, backward in layouts("output", results[carried:])
    ]


@translates("Scan", until=8, folds=False)
def scan_batch(node: OnnxNode, lengths: Value | None, *operands: Value) -> list[Value]:
    """In opset 8 every tensor has a batch axis first, and each row is scanned by itself."""
    if lengths is not None:
        node.refuse("its sequences have lengths of their own")
    carried = _state_count(node, operands)
    directions = node.attr("directions", [0] * (len(operands) - carried))

    def row(_: None, slices: list[Value]) -> tuple[None, list[Value]]:
        number, *own = slices
        pairs = zip(own[carried:], directions, strict=True)
        with node.site.walk.keys.at(number):
            return None, _scanned(
                node, own[:carried], [x[::-1] if back else x for x, back in pairs]
            )

    return scan(row, None, [snp.arange(operands[0].shape[0]), *operands])[1]
