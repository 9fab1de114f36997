"""Ops that find what repeats in a tensor, and count it."""

from __future__ import annotations

from itertools import pairwise
from math import prod

import numpy as np

import semprog.numpy as snp
from semprog.frontends.control import scan
from semprog.frontends.onnx.layers import padded_to, sliced
from semprog.frontends.onnx.node import OnnxNode
from semprog.frontends.onnx.table import translates
from semprog.ir import Value

_WIDEST_GAP = 256
"""Each gap between the items of an n-gram is searched by ops of its own."""


def _row_order(rows: Value) -> Value:
    """The stable order of a matrix's rows, by their first column and then by each later one."""
    if rows.shape[1] == 1:
        return snp.argsort(rows[:, 0])

    def by_column(order: Value, column: Value) -> tuple[Value, None]:
        return order[snp.argsort(column[order])], None

    return scan(by_column, snp.arange(rows.shape[0]), rows.T, reverse=True)[0]


@translates("Unique")
def unique(node: OnnxNode, x: Value) -> list[Value]:
    """Both zeros are one value, and so are all NaNs."""
    axis = node.attr("axis")
    x, axis = (x.ravel(), 0) if axis is None else (x, node.axis(axis, x.ndim))
    size, *others = (rows := snp.moveaxis(x, axis, 0)).shape
    rows, places = rows.reshape(size, prod(others)), snp.arange(size)
    order = _row_order(rows)
    here, before = rows[order], rows[order[snp.maximum(places - 1, 0)]]
    differs = snp.not_equal(here, before) & ~(snp.isnan(here) & snp.isnan(before))
    starts = snp.any(differs, 1) | snp.equal(places, 0)
    groups = snp.cumsum(starts, dtype=snp.int32) - 1
    firsts = snp.full(size, size, snp.int32).at[groups].min(order)
    if not node.attr("sorted"):
        groups, firsts = snp.argsort(snp.argsort(firsts))[groups], snp.sort(firsts)
    zeros, count = snp.zeros(size, snp.int32), snp.sum(starts)
    lists = firsts[:count], zeros.at[order].set(groups), zeros.at[groups].add(1)[:count]
    uniques = sliced(snp.take(x, firsts, axis), axis, slice(count))
    return [uniques, *(y.astype(snp.int64) for y in lists)]


def _occurrences(x: Value, grams: Value, gap: int) -> Value:
    """For each row of `x`, how often each of the `grams` is in it with its items `gap` apart."""
    span, length = (grams.shape[1] - 1) * gap, x.shape[-1]
    places = snp.arange(length)[:, None] + snp.arange(0, span + 1, gap)
    windows = padded_to(x, x.ndim - 1, length + span + 1)[..., places]
    matches = snp.all(snp.equal(windows[..., None, :], grams), -1) & (places[:, -1:] < length)
    return snp.sum(matches, -2, dtype=snp.float32)


@translates("TfIdfVectorizer")
def count_grams(node: OnnxNode, x: Value) -> Value:
    node.check(x.ndim in (1, 2), "its input must be a vector or a matrix")
    pool, targets = np.array(node.attr("pool_int64s", ()), np.int64), node.attr("ngram_indexes")
    node.check(min(targets, default=-1) >= 0, "ngram_indexes must list places in the output")
    shortest, longest = node.attr("min_gram_length"), node.attr("max_gram_length")
    gaps, counts = range(1, node.attr("max_skip_count") + 2), []
    if len(gaps) > _WIDEST_GAP:
        node.refuse(f"it may skip {_WIDEST_GAP} items or more")
    for length, (start, end) in enumerate(pairwise([*node.attr("ngram_counts"), len(pool)]), 1):
        grams = pool[start:end].reshape(-1, length)
        counts.append(snp.zeros((*x.shape[:-1], len(grams))))
        for gap in (gaps if length > 1 else [1]) if shortest <= length <= longest else ():
            counts[-1] += _occurrences(x.astype(snp.int64), snp.asarray(grams), gap)
    zeros = snp.zeros((*x.shape[:-1], max(targets) + 1))
    return _weighted(node, zeros.at[..., targets].add(snp.concatenate(counts, -1)), targets)


def _weighted(node: OnnxNode, y: Value, targets: list[int]) -> Value:
    mode = node.choice("mode", {mode: mode for mode in ("TF", "IDF", "TFIDF")})
    weights = node.attr("weights")
    y = snp.minimum(y, 1) if mode == "IDF" else y
    if mode == "TF" or not weights:
        return y
    if [weights[target] for target in targets] != weights:
        node.refuse("implementations disagree on whether its weights go by the pool or the output")
    return y * np.array(weights[: y.shape[-1]], np.float32)
