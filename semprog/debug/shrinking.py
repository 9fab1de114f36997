"""Shrinks a program while it still shows a fault, by delta debugging."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from semprog.debug.reductions import Case
from semprog.errors import ArgumentError, SemprogError
from semprog.errors.argument import checked_call, require_type
from semprog.formats.arrays import FORMATS, suffix_for
from semprog.formats.disk import replacing, writing
from semprog.ir import Program
from semprog.ir.calls import alone
from semprog.ir.internal import signature_of
from semprog.ir.program import as_program
from semprog.remarks.engine import silenced


@dataclass(frozen=True)
class Reproducer:
    """A program that shows a fault, and the arguments on which it does."""

    program: Program
    arguments: tuple[Any, ...]
    """As `sp.evaluate` takes them."""

    @checked_call
    def save(self, path: str | os.PathLike[str]) -> Path:
        """Writes the program as text, and its arrays by name beside that. Gives the arrays' path.

        That has the suffix `.npz`, or `.safetensors` for bfloat16. `semprog run` takes the two.
        """
        text = Path(require_type(path, str | os.PathLike, "path"))
        given = {**self.program.bindings, **signature_of(self.program).match(self.arguments, {})}
        arrays = {name: np.asarray(x) for name, x in given.items()}
        if (beside := text.with_suffix(suffix_for(arrays))) == text:
            raise ArgumentError.InvalidValue(
                "path", "a name for the text, such as bug.txt", str(text)
            )
        contents = {
            beside: FORMATS[beside.suffix].write(arrays),
            text: f"{self.program}\n".encode(),
        }
        for target, data in contents.items():
            with writing(str(target)), replacing(str(target)) as file:
                file.write(data)
        return beside


class _Search:
    def __init__(self, case: Case, fails: Callable[..., object]) -> None:
        self.best, self._fails, self.steps = case, fails, 0

    def take(self, cases: Callable[[Case], Iterable[Case]]) -> bool:
        """Moves on to the first of some smaller cases that fails."""
        with suppress(SemprogError):  # Not every reduction gives a valid program.
            for case in cases(self.best):
                with suppress(Exception):  # Nor one that the test was written for.
                    if self._fails(case.program, *case.arguments):
                        self.best, self.steps = case, self.steps + 1
                        return True
        return False

    def cut_operations(self) -> None:
        size = len(self.best.block.nodes)
        while size > 1:
            size, end = (min(size, len(self.best.block.nodes)) + 1) // 2, len(self.best.block.nodes)
            while end > 0:
                removed = range(max(end - size, 0), end)
                self.take(lambda case, removed=removed: case.without(removed))  # type: ignore[misc]
                end = min(removed.start, len(self.best.block.nodes))

    def reduce_sizes(self) -> None:
        for extent in self.best.extents():
            while extent > 1:
                half = (extent + 1) // 2
                windows = dict.fromkeys([(1, 0), (2, 0), (half, 0), (half, extent - half)])
                smaller = (x for x in windows if x[0] < extent and self._resize(extent, *x))
                extent = next(smaller, (0, 0))[0]

    def _resize(self, old: int, new: int, start: int) -> bool:
        return self.take(lambda case: [case.resized(old, new, start)])


def _whole(case: Case) -> Iterator[Case]:
    yield case.part(range(len(case.block.nodes)), case.block.outputs)


def smallest(
    program: Program, fails: Callable[..., object], given: Mapping[str, Any]
) -> Reproducer | None:
    """Does the work of `shrink`, for inputs by name. None if the program does not fail."""
    overridden = {name: x for name, x in given.items() if name in program.bindings}
    search, steps = _Search(Case(program.with_bindings(overridden), given), fails), -1
    with silenced():
        if not fails(search.best.program, *search.best.arguments):
            return None
        search.take(_whole)
        while steps != search.steps:
            steps = search.steps
            while search.take(Case.with_fewer_outputs):
                pass
            search.cut_operations()
            for reduction in (Case.unbound, Case.inlined, Case.bodies):
                search.take(reduction)
            search.reduce_sizes()
    return Reproducer(search.best.program, search.best.arguments)


@checked_call
def shrink(program: Program, fails: Callable[..., object], /, *args: Any) -> Reproducer:
    """The smallest program that it can find for which `fails(program, *arguments)` is true.

    It cuts operations, enters bodies, makes arguments of inner values and weights, and reduces
    sizes. A smaller program takes flat arguments, and gives one array or a tuple. One on which
    `fails` raises does not count. Effects run many times.
    """
    program, fails = alone(as_program(program)), require_type(fails, Callable, "fails")
    if found := smallest(program, fails, signature_of(program).match(args, {})):
        return found
    raise ArgumentError.InvalidValue("fails", "true of the program on these arguments", "false")
