"""A linear function for which JAX is given the transpose too, so that both modes have a rule."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

Linear = Callable[..., Sequence[Any]]

_paired = Primitive("semprog_paired")
_paired.multiple_results = True


def paired(
    forward: Linear, backward: Linear, residuals: Sequence[Any], tangents: Sequence[Any]
) -> Any:
    """`forward(*residuals, *tangents)`, whose transpose is `backward(*residuals, *cotangents)`."""
    return _paired.bind(
        *residuals, *tangents, forward=forward, backward=backward, residuals=len(residuals)
    )


def _run(*args: Any, forward: Linear, **_: object) -> list[Any]:
    return list(forward(*args))


def _types(*avals: Any, forward: Linear, **_: object) -> Any:
    return jax.make_jaxpr(forward)(*avals).out_avals


def _transpose(
    cotangents: Any, *args: Any, forward: Linear, backward: Linear, residuals: int
) -> Any:
    found = paired(backward, forward, args[:residuals], list(map(ad.instantiate_zeros, cotangents)))
    pairs = zip(found, args[residuals:], strict=True)
    return [*[None] * residuals, *(ct if ad.is_undefined_primal(x) else None for ct, x in pairs)]


def _jvp(primals: Any, tangents: Any, *, forward: Linear, **_: object) -> Any:
    moving = [i for i, tangent in enumerate(tangents) if not isinstance(tangent, ad.Zero)]

    def function(*given: Any) -> list[Any]:
        return list(
            forward(
                *({**dict(enumerate(primals)), **dict(zip(moving, given, strict=True))}).values()
            )
        )

    return jax.jvp(function, [primals[i] for i in moving], [tangents[i] for i in moving])


def _batch(args: Any, axes: Any, *, forward: Linear, backward: Linear, residuals: int) -> Any:
    size = next(x.shape[axis] for x, axis in zip(args, axes, strict=True) if axis is not None)

    def mapped(function: Linear) -> Linear:
        def run(*own: Any) -> Any:
            in_axes = (*axes[:residuals], *[0] * len(own[residuals:]))
            return jax.vmap(function, in_axes, axis_size=size)(*own)

        return run

    tangents = jax.vmap(lambda *xs: xs, tuple(axes[residuals:]), axis_size=size)(*args[residuals:])
    results = paired(mapped(forward), mapped(backward), args[:residuals], tangents)
    return results, [0] * len(results)


_paired.def_impl(_run)
_paired.def_abstract_eval(_types)
mlir.register_lowering(_paired, mlir.lower_fun(_run))
ad.primitive_jvps[_paired] = _jvp
ad.primitive_transposes[_paired] = _transpose
batching.primitive_batchers[_paired] = _batch
