"""Runs calls that are written as text both on values and on another library's arrays."""

import re
import warnings

import numpy as np

import semprog as sp
from semprog.ir.nests import flatten
from tests.support import TOLERANCE, build, run_both, type_of


def calls_in(text):
    """The calls of a text, which has them apart by semicolons or on lines of their own."""
    return [call.strip() for call in re.split(r"[;\n]", text) if call.strip()]


def results(call, library, arguments):
    """What a call gives, flat, with the names of a library and these arguments in scope."""
    extensions = {name: getattr(library, name, None) for name in ("fft", "linalg")}  # May be lazy.
    found = eval(call, {"np": np, **vars(library), **extensions, **arguments})
    return list(found) if isinstance(found, tuple | list) else [found]


def program_of(calls, library, types):
    """A program with a list of outputs for each call."""

    def function(*values):
        return [results(call, library, dict(zip(types, values, strict=True))) for call in calls]

    return build(function, *types.values())


def assert_agree(call, actual, expected, tolerance=None):
    """The same shapes and numbers, whatever the widths of their dtypes."""
    assert len(actual) == len(expected), call
    for have, want in zip(map(np.asarray, actual), map(np.asarray, expected), strict=True):
        assert have.shape == want.shape, call
        slack = tolerance or TOLERANCE.get(have.dtype.name, 1e-11)
        np.testing.assert_allclose(have + 0, want + 0, slack, slack, err_msg=call)


def check_calls(text, ours, theirs, arrays, *, symbolic, on_jax=False, tolerance=None):
    """Each call gives what it does in the other library."""
    calls = calls_in(text)
    program = program_of(calls, ours, {k: type_of(x, symbolic) for k, x in arrays.items()})
    if on_jax:
        found = run_both(program, *arrays.values(), tolerance=tolerance)
    else:
        found = sp.evaluate(program, *arrays.values())
    for call, actual in zip(calls, found, strict=True):
        with warnings.catch_warnings(action="ignore"):
            assert_agree(call, actual, results(call, theirs, arrays), tolerance)


def check_gradients(text, ours, theirs, arrays, tolerance=1e-4):
    """`sp.grad` of each call, at symbolic extents, is what `jax.grad` gives for JAX's library."""
    import jax

    def gradients(grad, library, *xs):
        def loss(call, xs):
            found = results(call, library, dict(zip(arrays, xs, strict=True)))
            return sum((y * (y + 1)).sum() for y in found if y.dtype == np.float32)

        return [grad(lambda xs, call=call: loss(call, xs))(list(xs)) for call in calls_in(text)]

    types = [type_of(x, symbolic=True) for x in arrays.values()]
    actual = sp.evaluate(build(lambda *xs: gradients(sp.grad, ours, *xs), *types), *arrays.values())
    quickly = {"xla_backend_optimization_level": 0}
    oracle = jax.jit(lambda *xs: gradients(jax.grad, theirs, *xs), compiler_options=quickly)
    expected = oracle(*arrays.values())
    for call, have, want in zip(calls_in(text), actual, expected, strict=True):
        assert np.isfinite(np.concatenate(flatten(have)[0], None)).all(), call
        assert_agree(call, have, want, tolerance)
