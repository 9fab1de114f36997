"""`sp.function`, `sp.checkpoint` and `sp.scope`: the structure above ops."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from enum import Enum
from functools import partial, wraps
from itertools import compress
from typing import Any, NamedTuple, TypeVar, cast

from semprog._cache import Cache
from semprog.errors import ArgumentError
from semprog.errors.argument import checked_call, require_type
from semprog.errors.base import describe
from semprog.errors.location import SCOPE, join_scopes, scope_of
from semprog.frontends.control.recording import call, recording
from semprog.frontends.environment import Doubt, Snapshot
from semprog.frontends.tracing import as_value, function_name
from semprog.ir import Builder, Program, Value
from semprog.ir.arrays import is_array
from semprog.ir.attributes import freeze_attribute
from semprog.ir.attributes import leaves as attribute_leaves
from semprog.ir.builder import ENTERED
from semprog.ir.calls import call_scope
from semprog.ir.foreign import Foreign
from semprog.ir.internal import table_of
from semprog.ir.nests import Tree, flatten
from semprog.ir.regions import Callee, add_call, record_callee
from semprog.ir.table import Table
from semprog.types import Dim, Extent
from semprog.types.dims import cuts, dim, dimensions, substitute
from semprog.types.tensor import map_shape

_Function = TypeVar("_Function", bound=Callable[..., Any])
_TRACES = 256
_POLICIES = {None: "nothing", "dots": "dots", "everything": "everything"}


class _Trace(NamedTuple):
    callee: Callee
    nest: Tree
    dims: Sequence[Dim]
    """The dimensions of the operands that it was traced on."""
    statics: Snapshot | None
    """Keeps alive the objects whose identities are in its key."""


class _Traces:
    """The traces of one function, which hold while nothing that it sees changes."""

    def __init__(self, fn: Callable[..., Any], label: str, attributes: dict[str, Any]) -> None:
        self._fn, self._label, self._attributes = fn, label, attributes
        self._known = Cache[object, _Trace](_TRACES)
        self._bodies = Cache[object, Program](_TRACES)
        self._seen: Snapshot | None = None
        """What the function saw in those traces."""

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        leaves, nest = flatten([args, list(kwargs.values())], exact=True)
        with recording(self._label, leaves) as builder:
            table = table_of(builder)
            dynamic = [isinstance(leaf, Value) or is_array(leaf) for leaf in leaves]
            operands = [as_value(leaf) for leaf in compress(leaves, dynamic)]

            def run(*parameters: Value) -> Any:
                given = iter(parameters)
                own, named = nest.build(
                    [next(given) if d else x for x, d in zip(leaves, dynamic, strict=True)]
                )
                return call(self._label, self._fn, *own, **dict(zip(kwargs, named, strict=True)))

            statics = [... if d else leaf for leaf, d in zip(leaves, dynamic, strict=True)]
            with table.scoped(call_scope(table, self._label)):
                form = nest, repr(nest), tuple(kwargs), tuple(dynamic)  # 1 and True are equal keys.
                trace, sizes = self._trace(builder, operands, form, statics, run)
                own = {"label": self._label, "keywords": _options(kwargs), **self._attributes}
                results = add_call(builder, trace.callee._replace(sizes=sizes), operands, **own)
            return trace.nest.build(results)

    def _trace(
        self,
        builder: Builder,
        operands: Sequence[Value],
        form: object,
        statics: object,
        run: Callable[..., Any],
    ) -> tuple[_Trace, dict[str, Extent]]:
        """A trace for these arguments, and the extents of the dimensions that they lack."""
        types = [x.type for x in operands]
        extents = [extent for type in types for extent in type.shape]
        dims, key, before = list(dimensions(extents)), None, _snapshot(self._fn)
        if before and (fixed := _snapshot(statics)):
            if self._seen is None or self._seen.items != before.items:
                self._known.clear()
            self._seen = before
            # An extent from elsewhere may be one of the operands', so that their names matter.
            words, names = before.words | fixed.words, {}
            has_extents = before.has_extents or fixed.has_extents or cuts(extents)
            if not has_extents and words.isdisjoint(d.name for d in dims):
                names = {
                    d.name or "": dim(f"#{i}", max=cast(Any, d.max)) for i, d in enumerate(dims)
                }
            shapes = (map_shape(type, partial(substitute, substitution=names)) for type in types)
            key = form, tuple(fixed.items), tuple(shapes)
            if (known := self._known.get(key)) and known.callee.suits(builder):
                renaming = {old.name or "": new for old, new in zip(known.dims, dims, strict=True)}
                sizes = known.callee.sizes.items()
                return known, {name: substitute(e, renaming) for name, e in sizes}
        nests: list[Tree] = []

        def body(*parameters: Value) -> list[Value]:
            results, nest = flatten(run(*parameters), exact=True)
            nests.append(nest)
            return list(map(as_value, results))

        callee = record_callee(builder, types, body, self._bodies)
        trace = _Trace(callee, nests[0], dims, fixed if key else None)
        if key and self._seen is before:
            self._known.put(key, trace)
        return trace, callee.sizes


def _snapshot(thing: object) -> Snapshot | None:
    try:
        return Snapshot(thing)
    except Doubt:
        return None


def _options(kwargs: dict[str, Any]) -> tuple[tuple[str, Any], ...]:
    """The static keywords that can be attributes, and mean the same in a file."""
    options = []
    for name, given in sorted(kwargs.items()):
        with suppress(ArgumentError):
            parts = attribute_leaves(freeze_attribute(given, name))
            if not any(is_array(x) or isinstance(x, Enum) for x in parts):
                options.append((name, given))
    return tuple(options)


def _wrapped(fn: _Function, label: str, **attributes: Any) -> _Function:
    traces = _Traces(fn, label, attributes)

    @wraps(fn)
    def called(*args: Any, **kwargs: Any) -> Any:
        return traces.call(args, kwargs)

    called.__name__ = called.__qualname__ = label
    return cast(_Function, checked_call(called))


@checked_call
def function(fn: _Function, *, name: str | None = None) -> _Function:
    """`fn`, with each call recorded as one `ops.Call` whose label is its name.

    Values, arrays and nests of them are operands, and other arguments are static. A trace serves
    again for like arguments, unless something that `fn` closes over has changed or cannot be seen.
    """
    return _wrapped(fn, function_name(fn) if name is None else _as_label(name, "name"))


@checked_call
def checkpoint(fn: _Function, *, policy: object = None) -> _Function:
    """Like `function`, but a backward pass computes the intermediates of a call again.

    `policy` says which it saves instead: none, `"dots"`, `"everything"`, or one of JAX's policies.
    """
    if callable(policy):
        return _wrapped(
            fn, function_name(fn), checkpoint="nothing", policy=Foreign(policy, "policy")
        )
    if not isinstance(policy, str | None) or policy not in _POLICIES:
        expected = "None, 'dots', 'everything' or a policy of JAX's"
        raise ArgumentError.InvalidValue("policy", expected, describe(policy))
    return _wrapped(fn, function_name(fn), checkpoint=_POLICIES[policy])


@checked_call
@contextmanager
def scope(name: str) -> Iterator[None]:
    """Puts the operations that the block adds in a scope of this name, within any open one."""
    name, entered = _as_label(name, "a scope's name"), ENTERED.get()
    table = table_of(entered[-1]) if entered else Table("")
    with table.scoped(join_scopes(scope_of(table.loc) if table.loc else SCOPE.get(), name)):
        yield


def _as_label(name: object, argument: str) -> str:
    if not require_type(name, str, argument):
        raise ArgumentError.InvalidValue(argument, "a nonempty string", describe(name))
    return str(name)
