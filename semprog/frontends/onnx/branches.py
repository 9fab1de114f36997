"""`If`. Branches that differ in an extent are padded to one, and the result is cut back."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TypeAlias

from onnx import GraphProto

import semprog.numpy as snp
from semprog.errors import InferenceError, OnnxError, ProgramBuildError
from semprog.frontends.control import cond
from semprog.frontends.onnx.arithmetic import select
from semprog.frontends.onnx.layers import padded_to, sliced
from semprog.frontends.onnx.node import NotKnown, OnnxNode
from semprog.frontends.onnx.slots import sources_of
from semprog.frontends.onnx.table import translates
from semprog.frontends.onnx.tensors import Known, Tensor, value_of
from semprog.ir import Value
from semprog.ir.internal import table_of
from semprog.ir.transaction import Transaction
from semprog.types import Extent, Shape, max_dim
from semprog.types.dims import all_ints, cuts, measure, proves, upper_bounds

_Uneven: TypeAlias = dict[tuple[int, int], tuple[Extent, Extent]]
"""For an output and one of its axes, the extent in each branch."""

_ORDINARY_SIZES = (48, 96)


def may_be_equal(a: Extent, b: Extent) -> bool:
    """Whether ordinary calls can pass a guard that two extents are equal: not `n` and `2 * n`."""
    if all(isinstance(extent, int) or extent.name for extent in (a, b)):
        return True
    return all(measure(a - b, defaultdict(partial(int, size))) == 0 for size in _ORDINARY_SIZES)


@translates("If", raw=True, folds=False)
def branch(node: OnnxNode, condition: Tensor) -> Sequence[Tensor]:
    """A known condition picks its branch at import; only then may the two differ in rank."""
    graphs = node.attr("then_branch"), node.attr("else_branch")
    if isinstance(condition, Known):
        return node.site.run(graphs[not condition.array.item()], [])
    try:
        results, uneven = _padded(node, condition, graphs)
    except ProgramBuildError.Metadata as error:
        if not isinstance(error.source, InferenceError.BodyMismatch):
            raise
        raise NotKnown(0, error.source.message) from error
    except OnnxError.InvalidNode as error:
        raise NotKnown(0, f"either branch may run, and {error.message}") from error
    count, walk, counts = len(results) - len(uneven), node.site.walk, dict[object, Value]()
    for ((output, axis), pair), size in zip(uneven.items(), results[count:], strict=True):
        if not cuts(pair) and (test := walk.sizes.known(condition)):
            chosen = test.array.item() if test.symbolic else int(test.array.item())
            results[output] = padded_to(results[output], axis, select(chosen, *pair))
        else:
            walk.demands.has_cut = True
            results[output] = sliced(results[output], axis, slice(counts.setdefault(pair, size)))
    return results[:count]


def _padded(
    node: OnnxNode, condition: Value, graphs: Sequence[GraphProto]
) -> tuple[list[Value], _Uneven]:
    """The results, and then the true size of each uneven axis. It may take a second try."""
    lessons, shapes = node.site.walk.lessons, list[list[Shape]]()

    def run(graph: GraphProto, uneven: _Uneven) -> list[Value]:
        ys, sizes = list(map(value_of, node.site.run(graph, []))), []
        shapes.append([y.shape for y in ys])
        for (output, axis), pair in uneven.items():
            if axis < ys[output].ndim:
                sizes.append(snp.asarray(ys[output].shape[axis], snp.int32))
                room = max_dim(*(list(upper_bounds(extent))[-1] for extent in pair))
                ys[output] = padded_to(ys[output], axis, room)
        return ys + sizes

    _, uneven = lessons.get(id(graphs[0]), (None, {}))
    while True:
        shapes.clear()
        with Transaction(table_of(node.builder)) as attempt:
            try:
                results = cond(condition.reshape(()), *(partial(run, g, uneven) for g in graphs))
            except ProgramBuildError.Metadata:
                if len(shapes) < 2 or dict(_uneven(node, condition, *shapes)) == uneven:
                    raise
            if (found := dict(_uneven(node, condition, *shapes))) == uneven:
                return results, uneven
            attempt.roll_back()
        lessons[id(graphs[0])] = _, uneven = graphs[0], found


def _uneven(
    node: OnnxNode, condition: Value, first: Sequence[Shape], second: Sequence[Shape]
) -> Iterator[tuple[tuple[int, int], tuple[Extent, Extent]]]:
    """The axes to pad. Any other difference is a guard, or needs the condition at import."""
    walk, scope = node.site.walk, table_of(node.builder).scope
    sources = sources_of(node.site.slots)
    for output, shapes in enumerate(zip(first, second, strict=False)):
        for axis, (a, b) in enumerate(zip(*shapes, strict=False)):
            are_outer = all(scope.find_cut(str(cut.name)) == cut for cut in cuts((a, b)))
            if are_outer and proves(a, "==", b):
                continue
            if sources and sources.are_stored:
                raise NotKnown(0, "its condition decides a shape")
            by_sizes = not cuts((a, b)) and walk.sizes.trace(condition).elements is not None
            if by_sizes or (walk.demands.may_cut and not all_ints((a, b))):
                yield (output, axis), (a, b)
            elif not may_be_equal(a, b):
                raise NotKnown(0, f"axis {axis} of its output {output} is {a} or {b}")
