"""Imports a function at the right widths, if it has 64-bit arguments while JAX's x64 flag is off.

With the flag off, JAX narrows such an argument. With it on, every default dtype widens too, and
other random numbers are drawn. So the function is traced both ways. The results that owe nothing to
the argument come from the narrow trace, which is that of `jax.jit`. The others come from the wide
trace if that is the same function, only more exact.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import compress
from types import SimpleNamespace
from typing import Any, TypeAlias

import jax
import numpy as np
from jax.extend.core import Literal, subjaxprs
from jax.interpreters.partial_eval import dce_jaxpr

from semprog.errors import FrontendError
from semprog.frontends.jax.importer import Importer
from semprog.frontends.jax.versions import CALLS, callee, open_jaxpr
from semprog.frontends.jax.words import is_key
from semprog.ir import Value
from semprog.numpy._promotion import asvalue
from semprog.types import DType
from semprog.types.dtypes import c64, c128, f32, f64, i32, i64, u32, u64

Trace: TypeAlias = Callable[[Sequence[DType]], Any]
"""Gives the function's jaxpr, for arguments of these dtypes."""

_NARROW = {i64: i32, u64: u32, f64: f32, c128: c64}
_DOUBLE = {f64, c128}
_ANOTHER_FUNCTION = (
    "with them, JAX traces another function than jax.jit does;"
    " if you mean that one, import it within `with jax.enable_x64():`"
)


def import_function(
    importer: Importer, trace: Trace, inputs: Sequence[Value], examples: Sequence[Any]
) -> list[Value]:
    """Adds the function's ops on these inputs, and gives its results."""
    dtypes = [x.dtype for x in inputs]
    narrowed = [_NARROW.get(dtype, dtype) for dtype in dtypes]
    if jax.enable_x64.value or narrowed == dtypes:
        return importer.run(trace(dtypes), inputs)
    trace_wide, run_wide = _with_x64(trace), _with_x64(importer.run)
    if (narrow := _attempt(trace, narrowed)) is None:  # A literal may need 64 bits.
        return run_wide(trace_wide(dtypes), inputs)  # type: ignore[no-any-return]

    def run_narrow(jaxpr: Any) -> list[Value]:
        with importer.builder:
            operands = zip(inputs, narrowed, _reads(jaxpr), strict=True)
            return importer.run(jaxpr, [asvalue(x, to) if read else x for x, to, read in operands])

    is_wide = [dtype in _NARROW for dtype in dtypes]
    owing = _reached(narrow, is_wide)
    overflowing = list(map(_overflows, examples))
    wide = _attempt(trace_wide, dtypes)
    if wide is not None and len(wide.out_avals) == len(owing):
        # A result such as `zeros_like(x)` owes only its dtype: it is not wide for a narrow `x`.
        probe = cache(lambda: (_attempt(trace_wide, narrowed) or narrow).out_avals)
        for i, y in enumerate(wide.out_avals):
            owing[i] |= y.dtype in compress(dtypes, is_wide) and y.dtype != probe()[i].dtype
        if any(owing):
            owing = [True] * len(owing) if wide.effects else owing  # No effect may run twice.
            part = _part(wide, owing)
            needed = any(compress(overflowing, _reads(part)))
            if not _draws(part) and (needed or not _adds_doubles(part, dtypes)):
                exact = iter(run_wide(part, inputs))
                rest = iter([] if all(owing) else run_narrow(_part(narrow, [not x for x in owing])))
                return [next(exact if owes else rest) for owes in owing]
    if any(_reached(narrow, overflowing)):
        raise FrontendError.Untranslatable("an example that needs 64 bits", _ANOTHER_FUNCTION)
    return run_narrow(narrow)


def _with_x64(function: Callable[..., Any]) -> Callable[..., Any]:
    def wide(*args: Any) -> Any:
        with jax.enable_x64(True):
            return function(*args)

    return wide


def _attempt(trace: Trace, dtypes: Sequence[DType]) -> Any:
    try:
        return trace(dtypes)
    except FrontendError.TracingFailed:
        return None


def _overflows(example: object) -> bool:
    """Whether an example holds an integer that 32 bits do not."""
    if not isinstance(example, np.ndarray | np.generic) or example.dtype not in (i64, u64):
        return False
    return not np.array_equal(example, example.astype(f"{example.dtype.kind}4"))


def _reached(jaxpr: Any, marked: Sequence[bool]) -> list[bool]:
    """Which of a jaxpr's results may depend on the marked arguments."""
    inner, variables, constants = open_jaxpr(jaxpr)
    reached = set(compress(variables[len(constants) :], marked))

    def among(atoms: Sequence[Any]) -> list[bool]:
        return [not isinstance(atom, Literal) and atom in reached for atom in atoms]

    for eqn in inner.eqns:
        if any(operands := among(eqn.invars)):
            call = eqn.primitive.name in CALLS
            results = _reached(callee(eqn.params), operands) if call else [True] * len(eqn.outvars)
            reached.update(compress(eqn.outvars, results))
    return among(inner.outvars)


def _read(inner: Any) -> set[Any]:
    atoms = [*(atom for eqn in inner.eqns for atom in eqn.invars), *inner.outvars]
    return {atom for atom in atoms if not isinstance(atom, Literal)}


def _reads(jaxpr: Any) -> list[bool]:
    """Which of its arguments a jaxpr reads."""
    inner, variables, constants = open_jaxpr(jaxpr)
    return list(map(_read(inner).__contains__, variables[len(constants) :]))


def _part(jaxpr: Any, wanted: Sequence[bool]) -> Any:
    """What it takes to compute some of a jaxpr's results, from all of its arguments."""
    inner, variables, constants = open_jaxpr(jaxpr)
    live, _ = dce_jaxpr(inner, wanted, instantiate=True)
    kept = list(map(_read(live).__contains__, variables[: len(constants)]))
    return SimpleNamespace(
        consts=list(compress(constants, kept)),
        constvars=list(compress(variables, kept)),
        invars=variables[len(constants) :],
        eqns=live.eqns,
        outvars=live.outvars,
    )


def _values(inner: Any) -> Iterator[Any]:
    """The abstract values that a jaxpr computes with, at any depth."""
    yield from (atom.aval for eqn in inner.eqns for atom in (*eqn.invars, *eqn.outvars))
    for nested in subjaxprs(inner):
        yield from _values(nested)


def _draws(part: Any) -> bool:
    return any(is_key(getattr(aval, "dtype", None)) for aval in _values(part))


def _adds_doubles(part: Any, dtypes: Sequence[DType]) -> bool:
    """Whether it computes in double precision, though no argument asks for that."""
    results = {y.aval.dtype for y in part.outvars}
    if _DOUBLE.intersection(dtypes) & {*results, *compress(dtypes, _reads(part))}:
        return False
    arrays = (x for x in _values(part) if hasattr(x, "dtype") and (x.shape or not x.weak_type))
    return not _DOUBLE.isdisjoint({*results, *(x.dtype for x in arrays)})
