"""What every function of `semprog.numpy` shares: finding the builder, and failing as a whole.

Each function remembers what its calls came to, and a like call appends those operations at once,
which is what makes building fast. The commonest call, one op on bare values, has a shortcut.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import wraps
from sys import _getframe
from typing import Any, TypeVar, cast

from semprog.errors import ArgumentError, InferenceError, ProgramBuildError, SemprogError
from semprog.errors.argument import require_signature
from semprog.errors.location import user_frame
from semprog.errors.tracebacks import hide_frames
from semprog.ir.builder import ENTERED, Builder, builder_for
from semprog.ir.containers import items_of, require_walkable
from semprog.ir.nodes import Node
from semprog.ir.op import Op
from semprog.ir.table import CLOSED, Table
from semprog.ir.transaction import Transaction
from semprog.ir.value import Value
from semprog.numpy._expansions import Expansion, Operands, spell
from semprog.numpy._naming import name_of, operands_of

_Function = TypeVar("_Function", bound=Callable[..., Any])
_REMEMBERED = 512
_ABSENT: Any = object()


def current() -> Builder:
    """The builder that the running function records into."""
    return ENTERED.get()[-1]


def emit(op: Op, *operands: Value) -> Value:
    """Adds an op that has one result."""
    return current().add_op(op, *operands)[0]


def recorded(function: _Function) -> _Function:
    """Makes `function` a public function: atomic, and with typed errors at the user's line.

    Within it, `emit` adds ops. An `InferenceError` that it raises reaches the user as `Metadata`.
    It may look at the types of its operands and at the ops that it adds, but not at earlier ops.
    """
    shortcuts: dict[object, Node] = {}
    expansions: dict[object, Expansion] = {}

    @wraps(function)
    def call(x: Any = _ABSENT, y: Any = _ABSENT, /, *rest: Any, **keywords: Any) -> Any:
        short: object = None
        if type(x) is Value and not rest and not keywords:
            table = x._table
            if y is _ABSENT:
                node = shortcuts.get(short := x._type)
                if node is not None and table.builder:
                    return table.append_simple(node, (x._index,))
            elif type(y) is Value and y._table is table:
                node = shortcuts.get(short := (x._type, y._type, x._index == y._index))
                if node is not None and table.builder:
                    return table.append_simple(node, (x._index, y._index))

        args = () if x is _ABSENT else (x,) if y is _ABSENT else (x, y, *rest)
        items = (*args, *keywords.values()) if keywords else args
        table = x._table if type(x) is Value else y._table if type(y) is Value else _table(items)
        key: list[object] = [tuple(keywords)]
        given: Operands = {}
        spelled = table.builder and spell(items, table, key, given)
        if spelled and (expansion := expansions.get(spelling := tuple(key))) is not None:
            site = table.site
            if site is None:
                frame = user_frame(_getframe(1))
                site = frame.f_code, frame.f_lasti
            return expansion.replay(table, given, site)

        try:
            result, expansion = _record(function, args, keywords, given if spelled else None)
        except SemprogError as error:
            hide_frames(error)
            raise
        if expansion is not None:
            if short and (node := expansion.only_node((0, len(given) - 1)[: len(args)])):
                _remember(shortcuts, short, node)
            else:
                _remember(expansions, spelling, expansion)
        return result

    return cast(_Function, call)


def _remember(memory: dict[object, Any], key: object, entry: object) -> None:
    """Entries never change, so threads need no lock: the worst that a race does is forget one."""
    if len(memory) >= _REMEMBERED:
        memory.clear()
    memory[key] = entry


def _table(arguments: Iterable[object]) -> Table:
    """The table of the first value, or else of the current builder, or else a closed one."""
    for value in _values(arguments):
        return value._table
    return current()._table if ENTERED.get() else Table("", CLOSED)


def _values(arguments: Iterable[object]) -> Iterator[Value]:
    """The values among some arguments, in order. A list that recurs is searched only once."""
    pending, seen = [iter(arguments)], set()
    while pending:
        item = next(pending[-1], _ABSENT)
        if item is _ABSENT:
            pending.pop()
        elif isinstance(item, Value):
            yield item
        elif isinstance(item, tuple | list | slice) and id(item) not in seen:
            seen.add(id(item))
            pending.append(iter(items_of(item)))


def _record(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    keywords: dict[str, Any],
    given: Operands | None,
) -> tuple[Any, Expansion | None]:
    """Calls `function` in a transaction. Gives its result, and its expansion over `given`."""
    name, values = name_of(function), list(_values((*args, *keywords.values())))
    builder = builder_for(values, name)
    table = builder._table
    outer, table.site = table.site, table.here()
    try:
        with builder, Transaction(table) as start:
            for value in values:
                table.require_own(value)
            for argument in (*args, *keywords.values()):
                require_walkable(argument, "each argument")
            result = function(*args, **keywords)
            if given is None or not start.only_appended():
                return result, None
            return result, Expansion.of(table, start, given, result)
    except InferenceError as error:
        operands = operands_of(function, args, keywords, values)
        raise ProgramBuildError.Metadata(error, op=name, operands=operands) from error
    except ProgramBuildError.Metadata as error:  # The user knows of this call, not of its ops.
        error.op, error.operands = name, operands_of(function, args, keywords, values)
        raise
    except ArgumentError as error:
        error.function = name
        raise
    except TypeError as error:
        if not isinstance(error, SemprogError):
            require_signature(function, name, args, keywords)
        raise
    finally:
        table.site = outer
