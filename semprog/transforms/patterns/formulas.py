"""Traces the function that a pattern looks for, at first without knowing its arguments' types."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice, product
from typing import Any

from semprog.errors import ArgumentError, Location
from semprog.ir import Value
from semprog.ir.block import Block
from semprog.ir.internal import block_of
from semprog.ir.nests import flatten
from semprog.ir.regions import record_function
from semprog.transforms.patterns.skeletons import Skeleton
from semprog.types import DType, Extent, TensorType, dim
from semprog.types.dtypes import bool_, c64, f32, i32

Keywords = Mapping[str, Any]
_NOWHERE = Location("<pattern>", 0)
_RANKS = (2, 3, 1, 4, 0)
_EXTENTS: Sequence[Extent] = (4, dim("n"), 192)
_PROBES = 64


class Formula:
    """A function of values, and the keywords to try it with."""

    def __init__(
        self, function: Callable[..., Any], options: Sequence[Keywords], *, lenient: bool = False
    ) -> None:
        self.function, self.options, self.lenient = function, options, lenient
        self.parameters = [
            name
            for name, x in inspect.signature(function).parameters.items()
            if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)
            and x.default is x.empty
            and name not in options[0]
        ]
        self.skeletons: list[Skeleton] = []
        self._failure: Exception | None = None

    def trace(self, types: Sequence[TensorType], keywords: Keywords) -> Block | None:
        """None if the function does not take such arguments."""

        def body(*values: Value) -> list[Value]:
            return flatten(self.function(*values, **keywords))[0]

        try:
            return block_of(record_function(types, body, _NOWHERE))
        except Exception as error:  # A wrong rank may also be Python's own error, as in unpacking.
            self._failure = self._failure or error
            return None

    def learn(self, types: Sequence[TensorType], keywords: Keywords) -> bool:
        """Adds the skeleton at these types, if there is one."""
        if (block := self.trace(types, keywords)) is None:
            return False
        if block.effects or not block.outputs:
            raise ArgumentError.InvalidValue("find", "pure, and give a value", "not so")
        skeleton = Skeleton(block, lenient=self.lenient)
        if skeleton.is_computed and not skeleton.unread:
            is_new = all(skeleton.signature != known.signature for known in self.skeletons)
            self.skeletons += [skeleton] * is_new
        return True

    def probe(self) -> None:
        """Learns the skeletons at some types that the function takes, and at those near them."""
        for keywords in self.options:
            with suppress(StopIteration):
                types = next(x for x in self._probes() if self.learn(x, keywords))
                for near in _near(types):
                    self.learn(near, keywords)
        if not self.skeletons:
            expected = "a function that computes each of its results, and reads all its arguments"
            said = f"one that raises {self._failure!r}" if self._failure else "not one"
            raise ArgumentError.InvalidValue("find", expected, said) from self._failure

    def _probes(self) -> Iterator[list[TensorType]]:
        count = len(self.parameters)
        ranks = [(first, *[rest] * (count - 1)) for first in _RANKS for rest in (first, *_RANKS)]
        mixed = islice(product(_RANKS, repeat=count), _PROBES)
        for extent, own in product(_EXTENTS, dict.fromkeys([*ranks, *mixed])):
            for dtypes in _dtypes(count):
                yield [dtype[(extent,) * rank] for dtype, rank in zip(dtypes, own, strict=False)]


def _dtypes(count: int) -> Iterator[list[DType]]:
    """Floats; then masks, indices and complex numbers, throughout or in one place."""
    yield [f32] * count
    for other in (bool_, i32, c64):
        yield [other] * count
        for place in range(count if count > 1 and other != c64 else 0):
            yield [other if at == place else f32 for at in range(count)]


def _near(types: Sequence[TensorType]) -> Iterator[list[TensorType]]:
    for dtypes in _dtypes(len(types)):
        yield [dtype[type.shape] for dtype, type in zip(dtypes, types, strict=True)]
    for rank in _RANKS:
        yield [type.dtype[(4,) * rank] for type in types]
