"""Einstein summation: checks the operands, simplifies each one alone, and multiplies them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import chain
from types import EllipsisType

from semprog import ops
from semprog.ir.constraints import Constraints
from semprog.ir.value import Operand, Value
from semprog.numpy import _reduction as R
from semprog.numpy._einsum_network import Network
from semprog.numpy._einsum_notation import read
from semprog.numpy._einsum_paths import Optimize, find_pairs, nominal_size
from semprog.numpy._guards import add_guards
from semprog.numpy._promotion import asvalue
from semprog.numpy._recording import emit, recorded
from semprog.numpy._reshaping import reshaped
from semprog.numpy._terms import Labels, Term, check_precision, contract, factors
from semprog.ops.contraction import Precision
from semprog.types import DType, DTypeLike, Extent


@recorded
def einsum(
    *operands: str | Operand | Sequence[int | str | EllipsisType],
    optimize: Optimize = True,
    precision: Precision = "highest",
    dtype: DTypeLike | None = None,
) -> Value:
    """A sum of products, as `einsum("ij,jk->ik", a, b)` or `einsum(a, [0, 1], b, [1, 2], [0, 2])`.

    In subscripts, any character but ASCII punctuation is a label; in lists, any integer or string.
    With no output given, it has the axes of `...`, then the labels that appear once, sorted.

    `optimize` gives the order of the products: True to search for a good one, False for left to
    right, the name of one of opt_einsum's strategies, or a path as `np.einsum_path` gives it. A
    search takes a symbolic extent at its bound, or as 128.
    """
    check_precision(precision)
    given, equation = read(operands)
    values, wider = factors(given, dtype)
    inputs, output = equation.expanded([value.ndim for value in values])

    c = Constraints()
    terms = [_diagonal(c, Term(*term)) for term in zip(values, inputs, strict=True)]
    axes = [axis for term in terms for axis in term.extents.items()]
    extents = dict(axes) | _unified(c, [(label, extent) for label, extent in axes if extent != 1])
    stretched = {label for label, extent in extents.items() if extent != 1}
    terms = [term.squeezed(stretched) for term in terms]
    uses = Counter(chain(output, *(term.labels for term in terms)))
    terms = [_summed(term, [k for k in term.labels if uses[k] == 1], wider) for term in terms]

    sizes = {label: nominal_size(extent) for label, extent in extents.items()}
    pairs = find_pairs(optimize, [term.labels for term in terms], output, sizes)
    if _is_one_dot(terms, output):
        result = _dot(*terms, output=output, precision=precision, dtype=wider)
    else:
        terms = [Term(asvalue(value, wider), labels) for value, labels in terms]
        result = Network(terms, output, pairs, extents, sizes).emit(precision)
    add_guards(c.guards, on=result)
    return result


def _unified(c: Constraints, axes: Iterable[tuple[Hashable, Extent]]) -> dict[Hashable, Extent]:
    """The extent that all axes with each label must have. A literal one wins."""
    extents: dict[Hashable, Extent] = {}
    for label, extent in axes:
        known = extents.setdefault(label, extent)
        c.relation(None, known, "==", extent, f"the axes labelled {label!r} must have one extent")
        if isinstance(extent, int):
            extents[label] = extent
    return extents


def _diagonal(c: Constraints, term: Term) -> Term:
    """The elements of a term at which axes with the same label have the same index."""
    x, labels = term.value, list(term.labels)
    extents = _unified(c, zip(labels, x.shape, strict=True))
    for label in extents:
        while labels.count(label) > 1:
            first = labels.index(label)
            second = labels.index(label, first + 1)
            x = emit(ops.ExtractDiagonal(first, second), x)
            del labels[second], labels[first]
            labels.append(label)
    return Term(reshaped(x, [extents[label] for label in labels]), tuple(labels))


def _summed(term: Term, labels: Sequence[Hashable], dtype: DType | None) -> Term:
    if not labels:
        return term
    total = R.sum(term.value, term.axes(labels), dtype or term.value.dtype)
    return Term(total, tuple(label for label in term.labels if label not in labels))


def _is_one_dot(terms: Sequence[Term], output: Labels) -> bool:
    """Whether there are two terms of one dtype, and something to sum."""
    if len(terms) != 2 or terms[0].value.dtype != terms[1].value.dtype:
        return False
    return any(label not in output for label in terms[0].labels)


def _dot(a: Term, b: Term, *, output: Labels, precision: Precision, dtype: DType | None) -> Value:
    """A lone product keeps its axes apart, which is plainer to read, to rewrite and to shard."""
    free = [label for label in output if (label in a.labels) != (label in b.labels)]
    if free and free[0] in b.labels:
        a, b = b, a
    return contract(a, b, output, precision, dtype).ordered(output)
