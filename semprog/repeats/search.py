"""Chooses repeated substrings of a string of integers, the most profitable first.

A repeat of length `n` starts with a repeated window, of the greatest power of two up to `n`.
Prefix doubling numbers all such windows, and each that cannot be extended to the left is a *seed*.
A seed is extended to the right only once a bound on its gain says that it may be the best.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

Integers = np.ndarray[Any, Any]
_LENGTHS_TRIED = 6


class Repeat(NamedTuple):
    """Equal substrings that do not overlap, in order."""

    starts: Sequence[int]
    length: int

    def runs(self) -> list[Repeat]:
        """The groups of occurrences that follow one another directly."""
        runs: list[list[int]] = []
        for start in self.starts:
            if not runs or runs[-1][-1] + self.length != start:
                runs.append([])
            runs[-1].append(start)
        return [Repeat(run, self.length) for run in runs]


Gain = Callable[[Repeat], int]
"""What it is worth to share a repeat; at most the weight of all occurrences but one."""


def repeats(
    tokens: Integers,
    totals: Integers,
    gain: Gain,
    least: int,
    refine: Callable[[Repeat, Integers], Repeat],
) -> Iterator[Repeat]:
    """Repeats that share no token, and each gain at least `least`.

    `totals` are the running totals of the tokens' weights. `refine` may move or thin out a repeat.
    """
    tokens, order, found = tokens.copy(), count(), True
    while found:  # What is left between the repeats has seeds of its own.
        heap = [(-most, next(order), False, seed) for most, seed in _seeds(tokens, totals, least)]
        heapq.heapify(heap)
        found = False
        while heap:
            _, _, is_near, seed = heapq.heappop(heap)
            repeat = max(_extensions(tokens, seed), key=gain)
            if is_near and gain(repeat) >= least:
                repeat = refine(repeat, tokens)
            if (worth := gain(repeat)) < least:
                continue
            if is_near and (not heap or worth >= -heap[0][0]):
                taken = np.add.outer(repeat.starts, np.arange(repeat.length))
                tokens[taken], found = ~taken, True
                yield repeat
            heapq.heappush(heap, (-worth, next(order), True, seed))


def _seeds(tokens: Integers, totals: Integers, least: int) -> Iterator[tuple[int, Repeat]]:
    """Each seed that may be worth `least`, after a bound on what it is worth."""
    size, width = len(tokens), 1
    keys, before = tokens, np.concatenate([[~size], tokens])
    while 2 * width <= size:
        order = np.argsort(keys, kind="stable")
        is_first = np.concatenate([[True], np.diff(keys[order]) != 0])
        firsts = np.flatnonzero(is_first)
        if len(firsts) == len(keys):
            return
        counts = np.diff(firsts, append=len(keys))
        overlaps = np.add.reduceat(~is_first & (np.diff(order, prepend=0) < width), firsts)
        weights = totals[np.minimum(order + 2 * width - 1, size)] - totals[order]
        most = np.add.reduceat(weights, firsts) - np.minimum.reduceat(weights, firsts)
        lefts = (
            np.minimum.reduceat(before[order], firsts),
            np.maximum.reduceat(before[order], firsts),
        )
        # A window that mostly overlaps itself is periodic, and its period has a shorter seed.
        is_seed = (lefts[0] != lefts[1]) & (2 * overlaps < counts - 1) & (most >= least)
        for i in np.flatnonzero(is_seed):
            yield int(most[i]), Repeat(order[firsts[i] : firsts[i] + counts[i]].tolist(), width)
        ranks = np.empty_like(order)
        ranks[order] = np.cumsum(is_first)
        keys, width = ranks[:-width] * (size + 1) + ranks[width:], 2 * width


def _extensions(tokens: Integers, seed: Repeat) -> Iterator[Repeat]:
    """The likeliest repeats that start with a seed, and are less than twice as long."""
    yield Repeat((), seed.length)
    starts = np.array(seed.starts)
    places = np.add.outer(starts, np.arange(2 * seed.length - 1))
    windows = np.where(places < len(tokens), tokens.take(places, mode="clip"), ~places)
    usual = np.sort(windows, axis=0)[len(starts) // 2]
    free = windows[(windows[:, : seed.length] >= 0).all(axis=1)]
    for model in np.unique([usual, *free[:1], *free[-2:-1]], axis=0) if len(free) > 1 else ():
        agreed = np.logical_and.accumulate((windows == model) & (windows >= 0), axis=1).sum(axis=1)
        ends = np.concatenate([agreed, np.minimum(agreed[:-1], np.diff(starts))])
        lengths, counts = np.unique(ends[ends >= seed.length], return_counts=True)
        for length in lengths[np.argsort(-counts, kind="stable")[:_LENGTHS_TRIED]].tolist():
            yield Repeat(_apart(starts[agreed >= length].tolist(), length), length)


def _apart(starts: Sequence[int], length: int) -> list[int]:
    chosen: list[int] = []
    for start in starts:
        if not chosen or start >= chosen[-1] + length:
            chosen.append(start)
    return chosen
