"""Operands at the edges of each dtype, and programs that apply many elementwise ops to them."""

import jax
import numpy as np

import semprog as sp
from semprog.types.dtypes import INTEGER
from tests.support import assert_close, type_of

FLOATS = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 2, -3, 0.3, 7, 1e-3]
COMPLEX = [0, 1, 2, 0.5 + 0.25j, -1.5 + 2j, 3 - 4j, -0.1 - 0.2j]


def edges(dtype):
    """Numbers of a dtype at which implementations tend to differ."""
    if dtype.kind in INTEGER:
        info = np.iinfo(dtype.storage)
        numbers = [info.min, info.min + 1, info.max, info.bits - 1, info.bits, -7, -2, -1, 0, 2, 3]
        return np.array([n for n in [*numbers, 1, 7, 64] if n >= info.min], dtype)
    numbers = {"bool": [False, True], "float": [*FLOATS, 300, -3e9, 3e9], "complex": COMPLEX}
    with np.errstate(over="ignore"):
        return np.array(numbers[dtype.kind], dtype)


def grid(numbers, arity):
    """Operands that hold every combination of these numbers."""
    return [axis.ravel() for axis in np.meshgrid(*[numbers] * arity, indexing="ij")]


def assert_same(actual, expected, what, tolerance=None):
    """As `assert_close`, and real zeros have the same sign."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    try:
        assert_close(actual, expected, tolerance)
        if expected.dtype.kind not in "biuc":
            zero = (actual == 0) & (expected == 0)
            np.testing.assert_array_equal(np.signbit(actual[zero]), np.signbit(expected[zero]))
    except AssertionError as error:
        error.add_note(f"in {what}")
        raise


def assert_backends_agree(ops, numbers, tolerance=None, *, constant=False):
    """Runs each op on every combination of the numbers, in one program."""
    b = sp.Builder()
    arrays = {arity: grid(numbers, arity) for arity in {op.arity for op in ops}}
    inputs = {
        arity: [
            b.constant(x) if constant else b.input(f"x{arity}{i}", type_of(x))
            for i, x in enumerate(xs)
        ]
        for arity, xs in arrays.items()
    }
    program = b.freeze([b.add_op(op, *inputs[op.arity])[0] for op in ops])
    args = [] if constant else [x for xs in arrays.values() for x in xs]
    results = sp.evaluate(program, *args), sp.lower(program)(*args)
    for op, value, expected, actual in zip(ops, program.outputs, *results, strict=True):
        assert value.type == type_of(expected), op
        assert_same(actual, expected, op, tolerance)


def assert_translated(functions, *args, tolerance=None):
    """Named JAX functions import as core ops, which give JAX's results on NumPy."""

    def together(*xs):
        return {name: function(*xs) for name, function in functions.items()}

    program = sp.from_jax(together, *args)
    assert not [x.op for x in program.operations if isinstance(x.op, sp.ExtensionOp)]
    actual, expected = sp.evaluate(program, *args), jax.jit(together)(*args)
    for name in functions:
        assert_same(actual[name], expected[name], name, tolerance)
