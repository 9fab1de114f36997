"""Runs an extension op's own rules, and holds them to what the op declared."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from semprog.errors import CheckError, ExecutionError, LoweringError, SemprogError
from semprog.errors.base import blame, describe
from semprog.errors.location import join_scopes, scope_of, with_scope
from semprog.ir.arrays import Array, is_array, read_only
from semprog.ir.block import Block
from semprog.ir.builder import ENTERED
from semprog.ir.effects import Alias
from semprog.ir.extension import ExtensionOp, has_rule
from semprog.ir.internal import block_of
from semprog.ir.nodes import Node
from semprog.ir.program import Program
from semprog.types.dtypes import BY_STORAGE

Expected = Sequence[tuple[np.dtype[Any], tuple[Any, ...]]]
"""The dtype and shape of each result."""


def expected_results(node: Node, size: Callable[[Any], Any]) -> Expected:
    return [(type.dtype.storage, tuple(map(size, type.shape))) for type in node.result_types]


def require_rules(program: Program, runs: Callable[[Node], bool], needs: str) -> None:
    """Refuses a program that has an extension op which the backend cannot run."""
    for block, index, node in (
        block_of(program).all_operations() if block_of(program).extensions else ()
    ):
        if isinstance(node.op, ExtensionOp) and not (has_rule(node.op, "evaluate") or runs(node)):
            needed = "evaluate, since it has effects" if node.effects else needs
            raise blame(LoweringError.MissingRule(node.op.name, needed), block.locs[index])


Path: TypeAlias = Sequence[tuple[Block, int]]
"""An operation, after those whose bodies lead to it, each as a block and an index."""

_RAISED_BY: WeakKeyDictionary[BaseException, Path] = WeakKeyDictionary()


@contextmanager
def running(path: Path) -> Iterator[None]:
    """Gives a typed error the line and the scope of the operation that is running."""
    try:
        yield
    except SemprogError as error:
        _RAISED_BY[error] = path
        _blame_along(error, path)
        raise


def _blame_along(error: SemprogError, path: Path) -> None:
    locs = [block.locs[index] for block, index in path]
    blame(error, with_scope(locs[-1], join_scopes(*map(scope_of, locs))))


def relocate(error: BaseException, ran: Program, twin: Program) -> None:
    """Moves an error from an operation of `ran` to the same operation of an equal program."""
    if isinstance(error, SemprogError) and error in _RAISED_BY:
        twins, own = {block_of(ran): block_of(twin)}, []
        for block, index in _RAISED_BY[error]:
            if block not in twins:
                return
            own.append((twins[block], index))
            bodies = (b.nodes[index].bodies for b in (block, twins[block]))
            twins = dict(zip(*bodies, strict=True))
        _blame_along(error, own)


@contextmanager
def blaming(op: ExtensionOp) -> Iterator[None]:
    """Turns an exception in a user's rule into a typed error with that cause.

    No builder is current in the rule, so that a primitive which it calls runs at once.
    """
    outer = ENTERED.set(())
    try:
        yield
    except (CheckError.NonFinite, CheckError.Overflow):  # Raising those is what some ops are for.
        raise
    except Exception as error:
        raise ExecutionError.OpFailed(op.name, error) from error
    finally:
        ENTERED.reset(outer)


def check_results(op: ExtensionOp, rule: str, given: object, expected: Expected) -> list[Any]:
    """What a rule gave, checked against the inferred types."""
    results = () if given is None and not expected else given
    actual = f"{describe(results)} and not a list"
    if isinstance(results, tuple | list):
        arrays = [np.asarray(x) if isinstance(x, np.generic) else x for x in results]
        found = [(x.dtype, x.shape) if is_array(x) else x for x in arrays]
        if all(map(is_array, arrays)) and found == list(expected):
            return arrays
        shown = (_write(x.dtype, x.shape) if is_array(x) else describe(x) for x in arrays)
        actual = f"[{', '.join(shown)}]"
    wanted = f"[{', '.join(_write(*result) for result in expected)}]"
    raise ExecutionError.InvalidResult(op.name, rule, wanted, actual)


def _write(dtype: np.dtype[Any], shape: Sequence[object]) -> str:
    return f"{BY_STORAGE.get(dtype, dtype)}{list(shape)}"


def run_on_host(
    op: ExtensionOp,
    aliases: Sequence[Alias],
    operands: Sequence[Array],
    expected: Expected,
    unshared: Callable[[int], bool] = lambda position: False,
) -> list[Array]:
    """Calls `evaluate` so that it can change no array that anything else may still read.

    Operands are read-only, except those that the op may overwrite. Each of those is a copy,
    unless `unshared` says that nothing else can see it.
    """
    overwritten = {alias.input for alias in aliases if alias.kind == "must_alias"}
    given = [
        (x if unshared(position) else np.array(x)) if position in overwritten else read_only(x)
        for position, x in enumerate(operands)
    ]
    with blaming(op):
        returned = op.evaluate(*given)
    results = list(map(np.asarray, check_results(op, "evaluate", returned, expected)))
    for alias in aliases:
        # A resource may change its memory later, and a view of an overwritten operand is shared.
        if alias.kind == "external" or (alias.kind == "view_of" and alias.input in overwritten):
            results[alias.output] = np.array(results[alias.output])
    return results
