"""Tests an op's derivative rules against differences, and its batching rule against a loop."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import Any

import numpy as np

from semprog.autodiff.rules import OperationRule
from semprog.backends.tolerances import mismatch
from semprog.errors.location import caller_loc
from semprog.ir import Op, Program
from semprog.ir.arrays import Array, type_of
from semprog.ir.custom import RuleKind

Run = Callable[[Program, Sequence[Array]], Sequence[Array]]
_SLACK = 0.01


def rule_faults(
    op: Op, kind: RuleKind, program: Program, examples: Sequence[Array], run: Run, tolerances: Any
) -> Iterator[str]:
    """How one of an op's rules is wrong. `program` is the op alone, at the examples' sizes."""
    rule = OperationRule(op, list(map(type_of, examples)), [kind], caller_loc())
    random = np.random.default_rng(0)
    if kind == "vmap":
        yield from _batching_faults(rule, program, examples, run, tolerances)
        return
    ys = run(program, examples)
    for position in compress(range(len(examples)), rule.moving):
        mask = tuple(i == position for i in range(len(examples)))
        direction = _noise(random, examples[position])
        slopes, doubts = _differences(program, examples, position, direction, run)
        first, *back = rule.programs(kind, mask)
        if kind == "jvp":
            found = run(first, [*examples, direction])[len(ys) :]
        else:
            seeds = [_noise(random, y) for y in ys if _is_inexact(y)]
            (pulled,) = run(back[0], [*run(first, examples)[len(ys) :], *seeds])
            found = [np.sum((_wide(pulled) * direction).real)]
            slopes = [sum(np.sum((a * b).real) for a, b in zip(slopes, seeds, strict=True))]
            squares = (np.sum(abs(a * b) ** 2) for a, b in zip(doubts, seeds, strict=True))
            doubts = [3 * np.sqrt(sum(squares))]
        for have, want, doubt in zip(found, slopes, doubts, strict=True):
            if (wrong := ~(abs(_wide(have) - want) <= doubt) & np.isfinite(want)).any():
                a, b = (np.real_if_close(np.asarray(x)[wrong][0]) for x in (_wide(have), want))
                gives = f"it gives {a:.4g} where differences give {b:.4g}"
                yield f"along a change of operand {position}, {gives}"


def _is_inexact(x: Array) -> bool:
    return type_of(x).dtype.kind in ("float", "complex")


def _wide(x: Any) -> Array:
    return np.asarray(x).astype(complex)


def _noise(random: np.random.Generator, like: Array) -> Array:
    real, imag = random.uniform(0.5, 1, (2, *like.shape)) * random.choice([-1, 1], (2, *like.shape))
    return np.asarray(real + 1j * imag if like.dtype.kind == "c" else real).astype(like.dtype)


def _differences(
    program: Program, examples: Sequence[Array], position: int, direction: Array, run: Run
) -> tuple[list[Any], list[Any]]:
    """The slope of each inexact result, and how far off it may be from rounding or from a kink."""
    x = examples[position]
    epsilon = 2.0 ** -{2: 7, 4: 23, 8: 52}[x.real.dtype.itemsize]
    step = epsilon ** (1 / 3) * float(abs(_wide(x)).max(initial=0) or 1)
    moved = ((x + k * step * direction).astype(x.dtype) for k in (-1, 0, 1))
    runs = [run(program, [*examples[:position], y, *examples[position + 1 :]]) for y in moved]
    slopes, doubts = [], []
    for before, y, after in (
        map(_wide, ys) for ys in zip(*runs, strict=True) if _is_inexact(ys[0])
    ):
        slopes.append((after - before) / (2 * step))
        rounding = 8 * epsilon * abs(y).max(initial=0) / step
        doubts.append(
            abs(after - 2 * y + before) / step + rounding + _SLACK * abs(slopes[-1]).max(initial=0)
        )
    return slopes, doubts


def _batching_faults(
    rule: OperationRule, program: Program, examples: Sequence[Array], run: Run, tolerances: Any
) -> Iterator[str]:
    """Batches all operands, and each alone. The second row is the first in the opposite order."""
    count = len(examples)
    others = [
        np.flip(x) if x.size > 1 or not _is_inexact(x) else (x * 0.75).astype(x.dtype)
        for x in examples
    ]
    for mask in dict.fromkeys(
        [(True,) * count, *(tuple(i == j for i in range(count)) for j in range(count))]
    ):
        second = [other if has else x for x, other, has in zip(examples, others, mask, strict=True)]
        stacked = [
            np.stack([x, y, x]) if has else x
            for x, y, has in zip(examples, second, mask, strict=True)
        ]
        found = run(rule.programs("vmap", mask, 3)[0], stacked)
        for position, (have, x, y) in enumerate(
            zip(found, run(program, examples), run(program, second), strict=True)
        ):
            if difference := mismatch(np.stack([x, y, x]), have, *tolerances):
                axes = [0 if has else None for has in mask]
                yield f"with axes {axes}, result {position} {difference[0]}"
