"""Reads the two forms of a call of `einsum` into operands and the labels of their axes."""

from __future__ import annotations

import re
import string
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, NoReturn

from semprog.errors import ArgumentError, InferenceError
from semprog.errors.argument import as_int
from semprog.errors.base import describe
from semprog.numpy._terms import Labels

_TOKEN = re.compile(r"\.\.\.|[^ \t\n]")


class Stacked(NamedTuple):
    """The label of an axis that an ellipsis stands for. The last of those is at -1."""

    position: int

    def __repr__(self) -> str:
        return f"...[{self.position}]"


class Equation(NamedTuple):
    """The labels of each operand, and of the result. They may hold an ellipsis."""

    inputs: list[Labels]
    output: Labels | None

    def expanded(self, ranks: Sequence[int]) -> tuple[list[Labels], Labels]:
        """One label for each axis of operands of these ranks, and for each of the result."""
        inputs, most = [], 0
        for position, (labels, rank) in enumerate(zip(self.inputs, ranks, strict=True)):
            named = len(labels) - labels.count(...)
            if rank < named or (rank > named and ... not in labels):
                expected = f"at least {named}" if ... in labels else named
                raise InferenceError.RankMismatch(f"operand {position}", expected, rank)
            inputs.append(_expand(labels, rank - named))
            most = max(most, rank - named)

        counts: Counter[Any] = Counter(k for labels in self.inputs for k in labels if k is not ...)
        output = self.output
        if output is None:
            once = [label for label, count in counts.items() if count == 1]
            output = (..., *sorted(once, key=lambda label: (isinstance(label, str), label)))
        if most and ... not in output:
            _refuse("the output needs an ellipsis, since an operand's stands for some axes")
        for label in output:
            if label is not ... and (label not in counts or output.count(label) > 1):
                _refuse(f"output label {label!r} must be an operand's, and appear once")
        return inputs, _expand(output, most)


def read(arguments: Sequence[Any]) -> tuple[Sequence[Any], Equation]:
    """The operands among a call's positional arguments, and what the others say."""
    if len(arguments) < 2:
        _refuse("it takes subscripts and operands, or operands that alternate with their labels")
    if not isinstance(arguments[0], str):
        output = _read_list(arguments[-1]) if len(arguments) % 2 else None
        return arguments[:-1:2], Equation(list(map(_read_list, arguments[1::2])), output)
    text, *operands = arguments
    left, arrow, right = text.partition("->")
    inputs = list(map(_read_text, left.split(",")))
    if len(inputs) != len(operands):
        _refuse(f"{describe(text)} is for {len(inputs)} operands, but there are {len(operands)}")
    return operands, Equation(inputs, _read_text(right) if arrow else None)


def _read_text(text: str) -> Labels:
    tokens = _TOKEN.findall(text)
    for token in tokens:
        if token != "..." and token in string.punctuation:
            _refuse(f"{token!r} in {text!r} is not a label")
    return _checked([... if token == "..." else token for token in tokens])


def _read_list(labels: object) -> Labels:
    if not isinstance(labels, tuple | list | range) and getattr(labels, "ndim", 0) != 1:
        raise ArgumentError.WrongType("an operand's labels", "a list", describe(labels))
    items: Any = labels
    return _checked([k if k is ... or isinstance(k, str) else as_int(k, "a label") for k in items])


def _checked(labels: list[Hashable]) -> Labels:
    if labels.count(...) > 1:
        _refuse("an operand or the output may have only one ellipsis")
    return tuple(labels)


def _expand(labels: Labels, count: int) -> Labels:
    stacked = tuple(map(Stacked, range(-count, 0)))
    return tuple(k for label in labels for k in (stacked if label is ... else [label]))


def _refuse(reason: str) -> NoReturn:
    raise ArgumentError.InvalidValue("the notation", "well formed", "not", fix=reason)
