"""The checks that the tests of the importer share."""

import jax
import numpy as np

import semprog as sp
from semprog import remarks
from tests.support import assert_close


def numbers(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def assert_same_tree(actual, expected, tolerance=None):
    """The same pytree, with floats close, and keys and everything else equal."""
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for have, want in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        if not hasattr(want, "dtype"):
            assert have == want
        elif jax.dtypes.issubdtype(want.dtype, jax.dtypes.prng_key):
            assert have.dtype == want.dtype
            assert_close(jax.random.key_data(have), jax.random.key_data(want))
        else:
            assert_close(have, want, tolerance)


def imported(function, *args):
    """A function's program, and the names of the primitives that it carries as opaque ops."""
    with remarks.collect() as engine:
        program = sp.from_jax(function, *args)
    opaque = [r for r in engine.records if r.name == remarks.Reason.OPAQUE_PRIMITIVE]
    return program, {remark.args["primitive"] for remark in opaque}


def round_trip(function, *args, types=None, tolerance=None):
    """Imports a function with core ops alone, and checks both backends against JAX."""
    program, opaque = imported(function, *(types or args))
    assert not opaque
    expected = jax.jit(function)(*args)
    assert_same_tree(sp.lower(program)(*args), expected, tolerance)
    assert_same_tree(sp.evaluate(program, *args), expected, tolerance)
    return program


def all_operations(program):
    for operation in program.operations:
        yield operation
        for body in operation.op.bodies:
            yield from all_operations(body)
