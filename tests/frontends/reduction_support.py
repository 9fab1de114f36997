"""The check that the tests of the reduction, sorting and window translations share."""

import jax

import semprog as sp
from semprog.ir.op import CoreOp
from tests.support import assert_close, run_both, type_of


def check_import(function, x, *, symbolic=False):
    """The imported function gives JAX's results, with core ops alone."""
    program = sp.from_jax(function, type_of(x, symbolic))
    assert all(isinstance(operation.op, CoreOp) for operation in program.operations)
    expected = jax.tree.leaves(jax.jit(function)(x))
    for have, want in zip(jax.tree.leaves(run_both(program, x)), expected, strict=True):
        assert_close(have, want)
    return program


def carried(function, x):
    """How many of a function's primitives the importer carries as opaque ops."""
    return sum(not isinstance(o.op, CoreOp) for o in sp.from_jax(function, x).operations)


def primitives(function, x):
    """The names of the primitives that a function applies."""
    return {eqn.primitive.name for eqn in jax.make_jaxpr(function)(x).eqns}
