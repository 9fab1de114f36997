"""What every function of `semprog.numpy` shares: finding the builder, and failing as a whole.

A call that came to one op on its own operands is remembered by their types. The next call with
those types appends that op at once, which is what makes building fast.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import wraps
from typing import Any, TypeVar, cast

from semprog.errors import InferenceError, SemprogError
from semprog.errors.argument import require_signature
from semprog.ir.builder import ENTERED, Builder, builder_for
from semprog.ir.nodes import Node, metadata_error
from semprog.ir.op import Op
from semprog.ir.table import Transaction
from semprog.ir.value import Value

_Function = TypeVar("_Function", bound=Callable[..., Any])
_SHORTCUTS = 512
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
    Given only values, what it adds must depend on nothing but their types.
    """
    shortcuts: dict[object, Node] = {}

    @wraps(function)
    def call(x: Any = _ABSENT, y: Any = _ABSENT, /, *rest: Any, **keywords: Any) -> Any:
        key: object = None
        if type(x) is Value and not rest and not keywords:
            table = x._table
            if y is _ABSENT:
                node = shortcuts.get(key := x._type)
                if node is not None and table.builder:
                    return table.append_simple(node, (x._index,))
            elif type(y) is Value and y._table is table:
                node = shortcuts.get(key := (x._type, y._type))
                if node is None and x._index == y._index:  # As in `x * x`, which has its own key.
                    node = shortcuts.get(key := (x._type,))
                if node is not None and table.builder:
                    return table.append_simple(node, (x._index, y._index))
        args = () if x is _ABSENT else (x,) if y is _ABSENT else (x, y, *rest)
        result, node = _record(function, args, keywords, remember=key is not None)
        if node is not None:
            if len(shortcuts) >= _SHORTCUTS:
                shortcuts.clear()
            shortcuts[key] = node
        return result

    return cast(_Function, call)


def _values(items: Iterable[object]) -> Iterator[Value]:
    for item in items:
        if isinstance(item, Value):
            yield item
        elif isinstance(item, tuple | list):
            yield from _values(item)
        elif isinstance(item, slice):
            yield from _values((item.start, item.stop, item.step))


def _record(
    function: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any], *, remember: bool
) -> tuple[Any, Node | None]:
    """Calls `function` in a transaction. Gives its result, and a node that can stand for it."""
    name, values = function.__name__.lstrip("_"), list(_values((*args, *keywords.values())))
    builder = builder_for(values, f"snp.{name}")
    table = builder._table
    outer, table.site = table.site, table.here()
    try:
        with builder, Transaction(table) as start:
            for value in values:
                table.require_own(value)
            result = function(*args, **keywords)
    except InferenceError as error:
        raise metadata_error(error, name, [value.type for value in values]) from error
    except TypeError as error:
        if not isinstance(error, SemprogError):
            require_signature(function, f"snp.{name}", args, keywords)
        raise
    finally:
        table.site = outer
    if remember and len(table.nodes) == start.operations + 1 and isinstance(result, Value):
        node, indices = table.nodes[-1], tuple([value._index for value in values])
        if table.operands[-1] == indices and result._index == start.values:
            simple = len(node.result_types) == 1 and not node.dims and not node.op.bodies
            return result, node if simple else None
    return result, None
