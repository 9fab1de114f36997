"""If, Loop and Scan, as the branches and loops of a program."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

import semprog.numpy as snp
from semprog.errors import InferenceError, OnnxError, ProgramBuildError
from semprog.frontends.control import cond, scan, while_loop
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
    """Refuses bodies whose results differ in shape, which ONNX allows and a program does not."""
    try:
        yield
    except ProgramBuildError.Metadata as error:
        if not isinstance(error.source, InferenceError.BodyMismatch):
            raise
        if node.op_type == "If":
            raise NotKnown(0, error.source.message) from error
        node.refuse(error.source.message)


@translates("If", raw=True)
def branch(node: OnnxNode, condition: Tensor) -> Sequence[Tensor]:
    """A known condition picks its branch at import; only then may the two differ in shape."""
    then, otherwise = node.attr("then_branch"), node.attr("else_branch")
    if isinstance(condition, Known):
        return node.run(then if _is_true(condition) else otherwise, [])
    try:
        with _steady_types(node):
            return cond(
                _scalar(condition),
                lambda: _values(node.run(then, [])),
                lambda: _values(node.run(otherwise, [])),
            )
    except OnnxError.InvalidNode as error:
        raise NotKnown(0, f"either branch may run, and {error.message}") from error


@translates("Loop", raw=True)
def loop(
    node: OnnxNode, trips: Tensor | None, going: Tensor | None, *initial: Tensor
) -> list[Value]:
    """A scan if the number of trips is known at import, and otherwise a while loop."""
    node.check(trips is not None or going is not None, "it never ends")
    with _steady_types(node):
        count = _count(trips) if going is None or _is_true(going) else None
        body = node.attr("body")
        # To try again whenever an outer loop does would double the work at each level.
        if count is not None and id(body) not in node.exiting:
            with suppress(_MayExit):
                return _counted(node, count, _values(initial), conditional=going is not None)
            node.exiting[id(body)] = body
        if len(body.output) == 1 + len(initial):
            return _conditional(node, trips, going, _values(initial))
    reason = "the length of its scan outputs is not known until the model runs"
    raise NotKnown(0 if isinstance(trips, Value) else 1, reason)


def _count(trips: Tensor | None) -> Extent | None:
    """The most trips, unless that is unknown, or so great that it stands for no limit."""
    if not isinstance(trips, Known):
        return None
    count = max_dim(trips.array.item(), 0)
    return None if isinstance(count, int) and count >= 2**31 - 1 else count


def _trip(node: OnnxNode, number: Value, carried: list[Value]) -> list[Tensor]:
    """Adds a loop's body. Its counter and its condition have the ranks that it declares."""
    body = node.attr("body")
    node.check(len(body.input) >= 2, "its body must take a counter and a condition")
    counter, going = ((1,) * len(x.type.tensor_type.shape.dim) for x in body.input[:2])
    return node.run(body, [number.reshape(counter), Known.of(np.full(going, True)), *carried])


def _counted(
    node: OnnxNode, count: Extent, initial: list[Value], *, conditional: bool
) -> list[Value]:
    def step(state: tuple[Value, list[Value]], _: None) -> tuple[Any, list[Value]]:
        trip, carried = state
        going, *results = _trip(node, trip, carried)
        if conditional and not _is_true(going):
            raise _MayExit
        return (trip + 1, _values(results[: len(carried)])), _values(results[len(carried) :])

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
        return trip + 1, alive if going is None else _scalar(again), _values(results)

    start = snp.zeros((), snp.int64), _scalar(_TRUE if going is None else going), initial
    return while_loop(test, step, start)[2]


@translates("Scan", since=9)
def scan_axes(node: OnnxNode, *operands: Value) -> list[Value]:
    body, count = node.attr("body"), node.attr("num_scan_inputs")
    node.check(1 <= count <= len(operands), "num_scan_inputs is out of range")
    carried = len(operands) - count

    def layouts(side: str, values: Sequence[Value]) -> Iterator[tuple[Value, int, int]]:
        settings = (
            node.attr(f"scan_{side}_{s}", [0] * len(values)) for s in ("axes", "directions")
        )
        return zip(values, *settings, strict=True)

    def step(state: list[Value], slices: list[Value]) -> tuple[list[Value], list[Value]]:
        results = _values(node.run(body, [*state, *slices]))
        return results[:carried], results[carried:]

    scanned = [
        snp.moveaxis(snp.flip(x, axis) if backward else x, axis, 0)
        for x, axis, backward in layouts("input", operands[carried:])
    ]
    with _steady_types(node):
        final, stacked = scan(step, list(operands[:carried]), scanned)
    return final + [
        snp.moveaxis(snp.flip(y, 0) if backward else y, 0, axis)
        for y, axis, backward in layouts("output", stacked)
    ]
