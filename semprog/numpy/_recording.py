"""What every function of `semprog.numpy` shares: finding the builder, and failing as a whole."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NoReturn, TypeVar, cast

from semprog.errors import ArgumentError, InferenceError, ProgramBuildError, SemprogError
from semprog.errors.argument import require_signature
from semprog.errors.location import caller_loc
from semprog.ir.builder import ENTERED, Builder, add_op, builder_for
from semprog.ir.containers import items_of, require_walkable
from semprog.ir.internal import table_of
from semprog.ir.nodes import float_node
from semprog.ir.op import Op
from semprog.ir.replay import replayed
from semprog.ir.table import Table
from semprog.ir.transaction import Transaction
from semprog.ir.value import Value
from semprog.numpy._naming import name_of, operands_of
from semprog.numpy._narrowing import python_dtype, warn_if_narrowed

_Function = TypeVar("_Function", bound=Callable[..., Any])
_ABSENT: Any = object()


def current() -> Builder:
    """The builder that the running function records into."""
    return ENTERED.get()[-1]


def emit(op: Op, *operands: Value) -> Value:
    """Adds an op that has one result."""
    return add_op(table_of(ENTERED.get()[-1]), op, operands)[0]


def recorded(function: _Function) -> _Function:
    """Makes `function` a public function: atomic, and with typed errors at the user's line.

    Within it, `emit` adds ops. An `InferenceError` that it raises reaches the user as `Metadata`.
    It may look at the types of its operands and at the ops that it adds, but not at earlier ops.
    """
    return cast(_Function, replayed(function, partial(_record, function)))


def recorded_arithmetic(function: _Function) -> _Function:
    """`recorded`, for a function to which a Python float is just a constant of the other's dtype.

    The float becomes that constant first. What is left is a call on values, and is remembered.
    """

    def record(table: Table | None, args: Any, keywords: dict[str, Any], finish: Any) -> Any:
        if table and not finish and len(args) == 2 and not keywords:
            x, number = args if (ordered := type(args[1]) is float) else args[::-1]
            if type(x) is Value and type(number) is float and (node := float_node(number, x.dtype)):
                with Transaction(table):
                    y = table.append_one(node, (), table.loc or caller_loc())
                    return call(x, y) if ordered else call(y, x)
        return _record(function, table, args, keywords, finish)

    call = replayed(function, record)
    return cast(_Function, call)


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
    table: Table | None,
    args: tuple[Any, ...],
    keywords: dict[str, Any],
    finish: Callable[[Transaction, Any], None] | None,
) -> Any:
    """Calls `function` in a transaction. If there is no `table` yet, it checks the arguments."""
    try:
        table = table or _checked_table(name_of(function), (*args, *keywords.values()))
        assert table.builder is not None
        outer, table.loc = table.loc, table.here()
        try:
            with table.builder, Transaction(table) as start:
                result = function(*args, **keywords)
                if asked := python_dtype((*args, *keywords.values())):
                    warn_if_narrowed(table, start.operations, asked)  # So it is never replayed.
                elif finish:
                    finish(start, result)
                return result
        finally:
            table.loc = outer
    except (SemprogError, TypeError) as error:
        _explain(error, function, args, keywords)


def _checked_table(name: str, arguments: tuple[Any, ...]) -> Table:
    values = list(_values(arguments))
    table = table_of(builder_for(values, name))
    table.require_open()
    for value in values:
        table.require_own(value)
    for argument in arguments:
        require_walkable(argument, "each argument")
    return table


def _explain(
    error: Exception, function: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any]
) -> NoReturn:
    """Raises an error in terms of this call, since the user does not know of its ops."""
    name, values = name_of(function), list(_values((*args, *keywords.values())))
    if isinstance(error, InferenceError):
        operands = operands_of(function, args, keywords, values)
        raise ProgramBuildError.Metadata(error, op=name, operands=operands) from error
    if isinstance(error, ProgramBuildError.Metadata):
        error.op, error.operands = name, operands_of(function, args, keywords, values)
    elif isinstance(error, ArgumentError):
        error.function = name
    elif not isinstance(error, SemprogError):
        require_signature(function, name, args, keywords)
    raise error
