"""`sp.custom_jvp` and `sp.custom_vjp`: functions of values with derivative rules of their own.

A rule is recorded at each call, so it sees the outer values of that moment. Where it calls its own
function in the same way, that call gets the rule that is being recorded, which serves at any order.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial, reduce, update_wrapper
from itertools import compress
from operator import add
from typing import Any, ClassVar, NamedTuple, TypeVar

from semprog import ops
from semprog.autodiff.rules import Extents
from semprog.autodiff.values import conformed, is_inexact, or_zeros, zeros
from semprog.autodiff.walk import Plain, Traced, input_types, spread, traced
from semprog.errors import ArgumentError
from semprog.errors.argument import as_int, checked_call, require_signature, require_type
from semprog.errors.base import describe
from semprog.frontends.control.recording import (
    Flat,
    call,
    is_weak,
    mismatch,
    recording,
    require_agreement,
)
from semprog.frontends.environment import Doubt, Snapshot
from semprog.frontends.tracing import as_value, function_name
from semprog.ir import Program, Value
from semprog.ir.calls import alone
from semprog.ir.custom import RuleKind, StoredRule
from semprog.ir.internal import index_of, table_of
from semprog.ir.nests import Tree, flatten
from semprog.ir.regions import Body, add_region, record_bodies
from semprog.numpy._promotion import asvalue
from semprog.numpy._recording import current
from semprog.types import TensorType

_Function = TypeVar("_Function", bound=Callable[..., Any])
_ORDERS = 4
"""How deeply rules are recorded within other rules."""


class _Open(NamedTuple):
    """A rule that is being recorded."""

    key: object
    rule: StoredRule
    captures: Sequence[Value]
    extents: Extents


_OPEN = ContextVar[tuple[_Open, ...]]("semprog open rules", default=())


class _Call:
    """One call: its operands, and how they and its results are nested."""

    def __init__(self, fn: Callable[..., Any], args: Sequence[Any], static: Sequence[int]) -> None:
        self._args, self._static = args, static
        self.statics = [args[i] for i in static]
        self.operands = Flat.of(tuple(x for i, x in enumerate(args) if i not in static))
        self.types = [x.type for x in self.operands.values]

        def primal(*values: Value) -> Sequence[Value]:
            self.results = Flat.of(call("fn", fn, *self.arguments(values)))
            return self.results.values

        self.body = traced(self.types, primal)

    def arguments(self, values: Sequence[Value]) -> list[Any]:
        given = iter(self.operands.nest.build(values))
        return [x if i in self._static else next(given) for i, x in enumerate(self._args)]


def _like(subject: str, given: object, like: Flat) -> list[Value]:
    """What a rule gave, checked. None, for a leaf or a whole nest, is zeros."""
    leaves = _matched(given, like.nest)
    if leaves is None:
        raise mismatch(subject, like, Flat.of(given))
    values = [
        zeros(x) if leaf is None else asvalue(leaf, x.dtype) if is_weak(leaf) else as_value(leaf)
        for leaf, x in zip(leaves, like.values, strict=True)
    ]
    require_agreement(subject, like, Flat(values, like.nest))
    return list(map(conformed, values, like.values))


def _matched(given: Any, nest: Tree) -> list[Any] | None:
    if given is None:
        return [None] * len(nest.paths())
    if (
        nest.kind in ("tuple", "list")
        and isinstance(given, tuple | list)
        and len(given) == len(nest.children)
    ):
        parts = list(map(_matched, given, nest.children))
        return None if any(p is None for p in parts) else [leaf for p in parts for leaf in p or ()]
    return nest.match(given)


def _pair(given: Any, name: str, expected: str) -> Any:
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise ArgumentError.WrongType(
            f"the result of {name}", f"a pair {expected}", describe(given)
        )
    return given


def _inline(body: Traced, captures: Sequence[Value], values: Sequence[Value]) -> list[Value]:
    """A recorded function, on values that are first those for `captures` and then its own."""
    copy, outer = Plain(), dict(zip(captures, values, strict=False))
    inputs = [*values[len(captures) :], *map(outer.__getitem__, body.captures)]
    return list(map(copy.table.value, copy.inline(body.block, map(index_of, inputs))))


def _closed(types: Sequence[TensorType], function: Body) -> Program:
    return alone(record_bodies(current(), types, [function])[0][0])


class _Custom:
    _kind: ClassVar[RuleKind]

    @checked_call
    def __init__(self, fun: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> None:
        update_wrapper(self, require_type(fun, Callable, "fun"), updated=())
        listed = require_type(nondiff_argnums, tuple | list, "nondiff_argnums")
        self._fun, self._static = fun, sorted({as_int(n, "nondiff_argnums") for n in listed})
        self._rules: tuple[Callable[..., Any], ...] = ()

    def _recorded(self, at: _Call) -> list[Traced]:
        """The rule's functions."""
        raise NotImplementedError

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Records the function as one `ops.CustomDerivative`."""
        label = function_name(self._fun)
        if not self._rules:
            raise ArgumentError.Signature(label, f"give it its rule with def{self._kind} first")
        require_signature(self._fun, label, args, kwargs)
        bound = inspect.signature(self._fun).bind(*args, **kwargs)
        bound.apply_defaults()
        if bound.kwargs or not set(self._static) <= set(range(len(bound.args))):
            raise ArgumentError.Signature(
                label, "its arguments, and nondiff_argnums, must have positions"
            )
        with recording(label, bound.args) as builder:
            at = _Call(self._fun, bound.args, self._static)
            key = self, at.operands.nest, tuple(at.types), _identity(at.statics)
            same = (
                o for o in _OPEN.get() if o.key == key and set(at.body.captures) <= set(o.captures)
            )
            _, rule, captures, extents = next(same, None) or self._record(label, key, at)
            operands = [*captures, *at.operands.values]
            make = partial(ops.CustomDerivative, label=label, sizes=extents.sizes, rule=rule)
            results = add_region(
                builder,
                make,
                operands,
                [x.type for x in operands],
                lambda *xs: _inline(at.body, captures, xs),
            )
            return at.results.nest.build(results)

    def _record(self, label: str, key: object, at: _Call) -> _Open:
        """Records the rule, and again if it reads outer values that the function does not."""
        captures = list(at.body.captures)
        while True:
            types = [*(x.type for x in captures), *at.types]
            dims = (dim for dim, _ in table_of(current()).scope.dims.values())
            extents = Extents([*dims, *(extent for type in types for extent in type.shape)])
            moving = [*[False] * len(captures), *map(is_inexact, at.types)]
            own = _Open(
                key, StoredRule(label, [self._kind], extents.names, moving), captures, extents
            )
            if len(_OPEN.get()) >= _ORDERS:
                own.rule.failure = f"rules within rules are kept only {_ORDERS} deep"
                return own
            token = _OPEN.set((*_OPEN.get(), own))
            try:
                parts = self._recorded(at)
            except Exception as error:  # As in JAX, this matters only to a derivative.
                own.rule.failure = error
                return own
            finally:
                _OPEN.reset(token)
            if not (more := [x for part in parts for x in part.captures if x not in captures]):
                own.rule.stored[self._kind] = self._programs(
                    parts, captures, len(at.results.values)
                )
                return own
            captures = [*captures, *dict.fromkeys(more)]

    def _programs(
        self, parts: Sequence[Traced], captures: Sequence[Value], count: int
    ) -> tuple[Program, ...]:
        """The parts, with the captures as their first inputs, and as the first residuals."""

        def function(part: Traced, *values: Value) -> list[Value]:
            results = _inline(part, captures, values)
            saved = values[: len(captures)] if part is not parts[-1] else ()
            return [*results[:count], *saved, *results[count:]]

        def types(part: Traced) -> list[TensorType]:
            own = input_types(part.block)[: len(part.block.inputs) - len(part.captures)]
            return [*(x.type for x in captures), *own]

        return tuple(_closed(types(part), partial(function, part)) for part in parts)


def _identity(statics: object) -> object:
    try:
        return Snapshot(statics).items
    except Doubt:
        return object()


class custom_jvp(_Custom):
    """A function of values that is differentiated by the rule that `defjvp` gives it.

    The arguments at `nondiff_argnums` are static, and the rule takes them first.
    """

    _kind = "jvp"

    @checked_call
    def defjvp(self, jvp: _Function) -> _Function:
        """Sets `jvp(primals, tangents)`, which gives the result and its tangent."""
        self._rules = (require_type(jvp, Callable, "jvp"),)
        return jvp

    @checked_call
    def defjvps(self, *jvps: Callable[..., Any] | None) -> None:
        """Sets a term `jvp(tangent, result, *primals)` for each argument. None is no term."""
        if self._static:
            raise ArgumentError.Signature("defjvps", "it does not go with nondiff_argnums")

        def jvp(primals: Sequence[Any], tangents: Sequence[Any]) -> Any:
            result = Flat.of(self(*primals))
            y = result.nest.build(result.values)
            terms = [
                _like("the result and a term", f(t, y, *primals), result)
                for f, t in zip(jvps, tangents, strict=True)
                if f
            ]
            return y, result.nest.build(
                [reduce(add, each) for each in zip(*terms, strict=True)]
            ) if terms else None

        self.defjvp(jvp)

    def _recorded(self, at: _Call) -> list[Traced]:
        nest, moving = at.operands.nest, list(map(is_inexact, at.types))

        def jvp(*values: Value) -> list[Value]:
            xs = values[: len(moving)]
            dxs = list(map(or_zeros, spread(moving, values[len(moving) :]), xs))
            given = call("jvp", self._rules[0], *at.statics, nest.build(xs), nest.build(dxs))
            y, dy = _pair(given, "jvp", "(result, tangent)")
            ys, dys = (
                _like("fun's result and jvp's", y, at.results),
                _like("the result and its tangent", dy, at.results),
            )
            return [*ys, *filter(is_inexact, dys)]

        return [traced([*at.types, *compress(at.types, moving)], jvp)]


class custom_vjp(_Custom):
    """A function of values whose reverse derivative is the rule that `defvjp` gives it.

    The arguments at `nondiff_argnums` are static, and `bwd` takes them first.
    """

    _kind = "vjp"

    @checked_call
    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """`fwd(*args)` gives the result and residuals, and `bwd(residuals, cotangent)` a tuple."""
        self._rules = require_type(fwd, Callable, "fwd"), require_type(bwd, Callable, "bwd")

    def _recorded(self, at: _Call) -> list[Traced]:
        results, saved = at.results, list[Any]()

        def forward(*xs: Value) -> list[Value]:
            y, residuals = _pair(
                call("fwd", self._rules[0], *at.arguments(xs)), "fwd", "(result, residuals)"
            )
            saved[:] = flatten(residuals)
            return [
                *_like("fun's result and fwd's", y, results),
                *(x for x in saved[0] if isinstance(x, Value)),
            ]

        def backward(*values: Value) -> list[Value]:
            given = iter(values)
            residuals = saved[1].build(
                [next(given) if isinstance(x, Value) else x for x in saved[0]]
            )
            cotangent = results.nest.build(
                [next(given) if is_inexact(y) else zeros(y) for y in results.values]
            )
            found = call("bwd", self._rules[1], *at.statics, residuals, cotangent)
            return list(
                filter(is_inexact, _like("the arguments and bwd's result", found, at.operands))
            )

        first = traced(at.types, forward)
        types = [
            x.type for x in (*saved[0], *filter(is_inexact, results.values)) if isinstance(x, Value)
        ]
        return [first, traced(types, backward)]
