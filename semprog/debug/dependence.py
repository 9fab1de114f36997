"""Which elements of an op's operands each element of its results is computed from.

A *mark* is a positive integer on an element, and 0 is no mark. A rule takes the op, the operands'
arrays and their marks. It gives each element of a result the greatest mark among those that the
element is computed from, as an array that broadcasts to the result's shape.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from semprog import ops
from semprog.backends.reference.table import RULES
from semprog.ir import ExtensionOp, Op
from semprog.ir.arrays import Array
from semprog.ir.facts import axes_of, traits
from semprog.ir.nodes import Node
from semprog.ir.op import CoreOp, fields
from semprog.ir.traits import SELECTING, Axes, Labels
from semprog.ops.reduction import Cumulative
from semprog.ops.window import WindowReduction

Arrays: TypeAlias = Sequence[Array]
_Dependence: TypeAlias = Callable[[Any, Arrays, Arrays], Any]


def carry_marks(
    node: Node, op: Op, operands: Arrays, marks: Arrays, results: Arrays
) -> list[Array]:
    """The marks of an operation's results. `op` is its op, with sizes in place of extents."""
    axes, stated = axes_of(node), traits(op)
    if rule := next((_RULES[cls] for cls in type(op).__mro__ if cls in _RULES), None):
        given = rule(op, operands, marks)
    elif isinstance(op, CoreOp) and stated >= SELECTING:
        given = _moved(op, operands, marks)
    elif axes and not any(None in labels for labels in axes.operands):
        given = _along(axes, marks)
    elif stated & SELECTING and not node.effects and not op.bodies:
        given = _probed(op, operands, marks, results)
    else:
        given = _along(axes, marks) if axes else _everything(op, operands, marks)
    each = given if isinstance(given, list | tuple) else [given] * len(results)
    return [np.broadcast_to(m, result.shape) for m, result in zip(each, results, strict=True)]


def _greatest(marks: Arrays, axes: Sequence[int] = ()) -> Any:
    return reduce(np.maximum, [m.max(tuple(axes), initial=0) for m in marks])


def _run(op: Op, *operands: Array) -> Any:
    return RULES[type(op)](op, *operands)


def _like(cls: type[CoreOp], op: Op, **changes: object) -> Op:
    """An op of another class with the same attributes."""
    return cls(**{f.name: changes.get(f.name, getattr(op, f.name, None)) for f in fields(cls)})


def _everything(op: Op, operands: Arrays, marks: Arrays) -> Any:
    return max((m.max(initial=0) for m in marks), default=0)


def _moved(op: Op, operands: Arrays, marks: Arrays) -> Any:
    """An op that only moves elements moves their marks. Predicates and indices stay as they are."""
    return _run(
        op, *(x if x.dtype.kind in "biu" else m for x, m in zip(operands, marks, strict=True))
    )


def _scatter(op: Any, operands: Arrays, marks: Arrays) -> Any:
    combine = "set" if getattr(op, "combine", None) == "set" else "max"
    scattered = _moved(_like(ops.Scatter, op, combine=combine), operands[:3], marks[:3])
    return np.maximum(scattered, _everything(op, (), marks[3:]))


def _window(op: Op, operands: Arrays, marks: Arrays) -> Any:
    count = max(len(marks) // 2, 1)
    windows = _run(_like(ops.ReduceWindowMax, op), _greatest(marks[:count]))
    return np.maximum(windows, _everything(op, (), marks[count:]))


def _along(axes: Axes, marks: Arrays) -> list[Array]:
    """An element depends on those that have its index along each label that they share."""

    def aligned(m: Array, labels: Labels, result: Labels) -> Array:
        kept = [label for label in result if label is not None and label in labels]
        others = [axis for axis, label in enumerate(labels) if label not in kept]
        moved = m.transpose(*map(labels.index, kept), *others)
        greatest = moved.max(tuple(range(len(kept), m.ndim)), initial=0)
        return np.expand_dims(greatest, [a for a, label in enumerate(result) if label not in kept])

    pairs = list(zip(marks, axes.operands, strict=True))
    return [
        reduce(np.maximum, [aligned(*pair, result) for pair in pairs]) for result in axes.results
    ]


def _probed(op: Op, operands: Arrays, marks: Arrays, results: Arrays | None = None) -> Any:
    """Runs the op with the elements of each mark in turn, and sees where they land."""
    found: Any = [np.int64(0)] * len(results or [0])
    for mark in np.unique(np.concatenate([[0], *map(np.ravel, marks)]))[1:]:
        pairs = zip(operands, marks, strict=True)
        arrays = [np.where((m == mark) | np.isfinite(x), x, np.zeros_like(x)) for x, m in pairs]
        with np.errstate(all="ignore"):
            given = op.evaluate(*arrays) if isinstance(op, ExtensionOp) else _run(op, *arrays)
        ys: Any = given if isinstance(given, list | tuple) else [given]
        found = [np.where(np.isfinite(y), m, mark) for y, m in zip(ys, found, strict=True)]
    return found


def _sort(op: ops.Sort, operands: Arrays, marks: Arrays) -> Any:
    return _run(op, *operands[: op.num_keys], *marks)[op.num_keys :]


def _top_k(op: ops.TopK, operands: Arrays, marks: Arrays) -> Any:
    return np.take_along_axis(marks[0], _run(op, *operands)[1], op.axis)


_RULES: dict[type, _Dependence] = {
    Cumulative: lambda op, operands, marks: _run(_like(ops.CumMax, op), *marks),
    WindowReduction: _window,
    ops.Convolution: _probed,
    ops.ReduceWindow: _window,
    ops.Scatter: _scatter,
    ops.ScatterWith: _scatter,
    ops.Sort: _sort,
    ops.TopK: _top_k,
}
"""For the ops whose facts say less than is known."""
