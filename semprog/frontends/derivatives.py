"""`sp.grad` and its kin, which differentiate functions of values and take JAX's arguments."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any, TypeAlias

import semprog.numpy as snp
from semprog import ops
from semprog.autodiff.finishing import finished
from semprog.autodiff.forward import Forward
from semprog.autodiff.reverse import linearized
from semprog.autodiff.values import conformed, converted, full, is_inexact, or_zeros
from semprog.autodiff.walk import traced
from semprog.errors import ArgumentError, LoweringError
from semprog.errors.argument import as_int, checked_call, require_type
from semprog.errors.base import describe
from semprog.frontends.control.recording import Flat, call, is_weak, recording, require_agreement
from semprog.frontends.lowered import rule_of_lowering
from semprog.frontends.mapping import vmap
from semprog.frontends.tracing import as_value, function_name
from semprog.ir import Value
from semprog.ir.nests import Tree, flatten
from semprog.numpy._promotion import asvalue
from semprog.numpy._recording import emit
from semprog.types import Extent
from semprog.types.dtypes import i32

Function: TypeAlias = Callable[..., Any]
Argnums: TypeAlias = int | Sequence[int]


class _Flattened:
    """A function of nests as one of flat values. Its results are followed by those in its aux."""

    def __init__(self, fn: Function, nest: Tree, has_aux: bool) -> None:
        self._fn, self._nest, self._has_aux = fn, nest, require_type(has_aux, bool, "has_aux")

    def __call__(self, *values: Value) -> list[Value]:
        result, aux = call("fn", self._fn, *self._nest.build(values)), None
        if self._has_aux:
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise ArgumentError.WrongType(
                    "fn's result", "a pair (output, aux)", describe(result)
                )
            result, aux = result
        outputs, self.nest = Flat.of(result)
        self.count, (self._aux, self._aux_nest) = len(outputs), flatten(aux)
        return [*outputs, *(leaf for leaf in self._aux if isinstance(leaf, Value))]

    def aux(self, values: Sequence[Value]) -> tuple[Any, ...]:
        """The aux among these results, in a tuple that is empty without `has_aux`."""
        given = iter(values[self.count :])
        leaves = [next(given) if isinstance(leaf, Value) else leaf for leaf in self._aux]
        return (self._aux_nest.build(leaves),) if self._has_aux else ()


def _seeds(subject: str, given: object, like: Flat) -> list[Value]:
    """Tangents or cotangents, checked against what they belong to."""
    leaves = like.nest.match(given)
    if leaves is None or any(flatten(leaf)[1].kind != "leaf" for leaf in leaves):
        require_agreement(subject, like, Flat.of(given))
    pairs = list(zip(leaves or (), like.values, strict=True))
    seeds = [
        x if not is_inexact(x) else asvalue(s, x.dtype) if is_weak(s) else as_value(s)
        for s, x in pairs
    ]
    require_agreement(subject, like, Flat(seeds, like.nest))
    return list(map(conformed, seeds, like.values))


def _pushed(flat: Function, xs: Sequence[Value], dxs: Sequence[Value]) -> list[Value]:
    duals = [(x, dx if is_inexact(x) else None) for x, dx in zip(xs, dxs, strict=True)]
    results = Forward(rule_of_lowering).through([x.type for x in xs], flat, duals)
    return [*(y for y, _ in results), *(or_zeros(dy, y) for y, dy in results)]


@checked_call
def jvp(
    fn: Function, primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> Any:
    """`fn(*primals)` and its derivative along `tangents`, and then any aux. Integers get zeros."""
    given = [
        tuple(require_type(x, tuple | list, name))
        for x, name in ((primals, "primals"), (tangents, "tangents"))
    ]
    with recording("jvp", given):
        xs = Flat.of(given[0])
        flat, dxs = (
            _Flattened(fn, xs.nest, has_aux),
            _seeds("the primals and the tangents", given[1], xs),
        )

        def derive() -> list[Value]:
            found = _pushed(flat, xs.values, dxs)
            return found[: len(found) // 2 + flat.count]

        found = finished(derive)
        split = len(found) - flat.count
        return (
            flat.nest.build(found[: flat.count]),
            flat.nest.build(found[split:]),
            *flat.aux(found),
        )


def _linearized(
    flat: Function, xs: Sequence[Value]
) -> tuple[list[Value], Callable[..., list[Value]]]:
    block, captures = traced([x.type for x in xs], flat)
    moving = [*map(is_inexact, xs), *[False] * len(captures)]
    ys, pull = linearized(rule_of_lowering, block, [*xs, *captures], moving)

    def back(seeds: Sequence[Value]) -> list[Value]:
        found = pull([*seeds, *[None] * (len(ys) - len(seeds))])
        return [conformed(or_zeros(ct, x), x) for ct, x in zip(found, xs, strict=False)]

    return ys, back


@checked_call
def vjp(fn: Function, *primals: Any, has_aux: bool = False) -> Any:
    """`fn(*primals)`, a function from its cotangent to those of the primals, and then any aux."""
    with recording("vjp", primals):
        xs = Flat.of(primals)
        ys, back = _linearized(flat := _Flattened(fn, xs.nest, has_aux), xs.values)

    @checked_call
    def pull(cotangent: Any) -> Any:
        with recording("vjp", (ys, cotangent)):
            seeds = _seeds(
                "the result and its cotangent", cotangent, Flat(ys[: flat.count], flat.nest)
            )
            return xs.nest.build(finished(partial(back, seeds)))

    return flat.nest.build(ys[: flat.count]), pull, *flat.aux(ys)


def _by_arguments(
    name: str, fn: Function, argnums: Argnums, allow_int: bool, derive: Function
) -> Function:
    """A function like `fn` that gives `derive(fn of the chosen arguments, those arguments)`."""
    several, label = isinstance(argnums, tuple | list), function_name(fn)
    numbers = [
        as_int(n, "argnums") for n in (argnums if isinstance(argnums, tuple | list) else [argnums])
    ]

    @wraps(fn)
    def derived(*args: Any, **kwargs: Any) -> Any:
        places = [n % len(args) for n in numbers if -len(args) <= n < len(args)]
        if len(set(places)) != len(numbers):
            expected = f"distinct positions among the {len(args)} arguments"
            raise ArgumentError.InvalidValue("argnums", expected, repr(argnums))

        def partially(chosen: Any) -> Any:
            given = dict(zip(places, chosen if several else [chosen], strict=True))
            return call("fn", fn, *(given.get(i, x) for i, x in enumerate(args)), **kwargs)

        with recording(name, (args, list(kwargs.values()))):
            xs = Flat.of((tuple(args[i] for i in places) if several else args[places[0]],))
            for x in () if allow_int else xs.values:
                if not is_inexact(x):
                    raise LoweringError.NotDifferentiable(
                        label, f"an argument of type {x.type} is not float or complex"
                    )
            return derive(partially, xs)

    return derived


def _require_kind(fn: Function, values: Sequence[Value], holomorphic: bool, subject: str) -> None:
    for x in values:
        if x.dtype.kind != ("complex" if holomorphic else "float"):
            needs = "complex, with holomorphic=True" if holomorphic else "real floats; see sp.vjp"
            raise LoweringError.NotDifferentiable(
                function_name(fn), f"{subject} of type {x.type} must be {needs}"
            )


@checked_call
def value_and_grad(
    fn: Function,
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Function:
    """A function that gives `fn`'s result, which is a real scalar, and its gradient.

    `argnums` picks an argument, or a tuple of them. With `has_aux`, `fn` gives `(result, aux)`.
    """

    def derive(function: Function, xs: Flat) -> Any:
        flat = _Flattened(function, xs.nest, has_aux)

        def both() -> list[Value]:
            ys, back = _linearized(flat, xs.values)
            if flat.nest.kind != "leaf" or ys[0].ndim:
                shown = Flat(ys[: flat.count], flat.nest)
                raise LoweringError.NotDifferentiable(
                    function_name(fn), f"grad needs a scalar, but it gives {shown}; see sp.vjp"
                )
            _require_kind(fn, [ys[0], *(xs.values if holomorphic else ())], holomorphic, "a value")
            return [*ys, *back([full(ys[0], 1)])]

        found = finished(both)
        value = (found[0], *flat.aux(found)) if has_aux else found[0]
        return value, xs.nest.build(found[len(found) - len(xs.values) :])[0]

    return _by_arguments("grad", fn, argnums, allow_int, derive)


@checked_call
def grad(
    fn: Function,
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Function:
    """Like `value_and_grad`, but the function gives the gradient, or `(gradient, aux)`."""
    both = value_and_grad(fn, argnums, has_aux, holomorphic, allow_int)

    @wraps(fn)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        def wanted() -> Any:
            value, found = both(*args, **kwargs)
            return (found, value[1]) if has_aux else found

        with recording("grad", (args, list(kwargs.values()))):
            return _pruned(wanted)

    return gradient


def _pruned(derive: Callable[[], Any]) -> Any:
    """The nest that `derive` gives, without what only other results needed."""
    flat = _Flattened(lambda: ((), derive()), flatten(())[1], has_aux=True)
    return flat.aux(finished(flat))[0]


def _basis(like: Sequence[Value], position: int) -> list[Value]:
    """A batch of seeds for these values: one for each element of that at a position."""
    size = like[position].size
    row, column = (emit(ops.Iota(i32, (size, size), axis)) for axis in (0, 1))
    units = emit(
        ops.Reshape((size, *like[position].shape)),
        converted(snp.equal(row, column), like[position].dtype),
    )
    return [
        units if i == position else full(x.dtype[size, *x.shape], 0) for i, x in enumerate(like)
    ]


@checked_call
def jacobian(
    fn: Function,
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Function:
    """A function that gives the Jacobian of `fn`, by reverse mode: the result's axes come first."""

    def derive(function: Function, xs: Flat) -> Any:
        ys, back = _linearized(flat := _Flattened(function, xs.nest, has_aux), xs.values)
        results, blocks = ys[: flat.count], []
        _require_kind(fn, [*results, *(xs.values if holomorphic else ())], holomorphic, "a value")
        for position, y in enumerate(results):
            rows = vmap(back)(_basis(results, position))
            blocks += xs.nest.build([emit(ops.Reshape((*y.shape, *r.shape[1:])), r) for r in rows])
        return (flat.nest.build(blocks), *flat.aux(ys)) if has_aux else flat.nest.build(blocks)

    return _by_arguments(
        "jacobian", fn, argnums, allow_int, lambda *given: _pruned(partial(derive, *given))
    )


def _last_slice(x: Value, start: Extent, limit: Extent) -> Value:
    starts = (*[0] * (x.ndim - 1), start)
    return emit(ops.Slice(starts, (*x.shape[:-1], limit), (1,) * x.ndim), x)


@checked_call
def hessian(
    fn: Function, argnums: Argnums = 0, has_aux: bool = False, holomorphic: bool = False
) -> Function:
    """A function that gives the Hessian of `fn`, by forward mode over reverse mode."""

    def derive(function: Function, xs: Flat) -> Any:
        _require_kind(fn, xs.values, holomorphic, "an argument")
        flat = _Flattened(jacobian(function, 0, has_aux, holomorphic), xs.nest, has_aux)
        bases = [_basis(xs.values, position) for position in range(len(xs.values))]

        def push(directions: Sequence[Value]) -> tuple[list[Value], list[Value]]:
            both = _pushed(flat, xs.values, directions)
            return both[: len(both) // 2], both[len(both) // 2 :]

        # One pass takes all directions, so that each effect happens once.
        ys, found = vmap(push, out_axes=(None, -1))(
            [snp.concatenate(x) for x in zip(*bases, strict=True)]
        )
        columns: list[list[Value]] = []
        start: Extent = 0
        for x in xs.values:
            parts = (_last_slice(c, start, start + x.size) for c in found[: flat.count])
            columns.append([emit(ops.Reshape((*c.shape[:-1], *x.shape)), c) for c in parts])
            start += x.size
        blocks = [xs.nest.build([column[i] for column in columns])[0] for i in range(flat.count)]
        return (flat.nest.build(blocks), *flat.aux(ys)) if has_aux else flat.nest.build(blocks)

    return _by_arguments(
        "hessian", fn, argnums, False, lambda *given: _pruned(partial(derive, *given))
    )
