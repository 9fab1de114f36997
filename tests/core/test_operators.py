"""`Value`'s operators and methods, promotion, and the fast path that records them."""

import itertools
import operator

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog.errors import ArgumentError, ProgramBuildError
from semprog.types.dtypes import BY_NAME, WIDE
from tests.core.support import names, refused, source_at
from tests.support import build, type_of

A, B = np.array([[7, -3], [2, 5]], np.int32), np.array([[2, 3], [1, 4]], np.int32)
BINARY = "add sub mul truediv floordiv mod pow matmul and_ or_ xor lshift rshift lt le gt ge"


def run(function, *arrays):
    return sp.evaluate(build(function, *map(type_of, arrays)), *arrays)


@pytest.mark.parametrize("function", [*(getattr(operator, f) for f in BINARY.split()), divmod])
def test_binary_operators(function):
    for left, right in [(A, B), (A.tolist(), B), (3, B), (np.int64(3), B), (A, 2)]:
        if function is operator.matmul and not (np.ndim(left) and np.ndim(right)):
            continue
        expected = function(np.asarray(left), right)
        if np.ndim(left):
            np.testing.assert_allclose(run(lambda x, r=right: function(x, r), A), expected, 1e-6)
        if np.ndim(right):
            np.testing.assert_allclose(run(lambda y, x=left: function(x, y), B), expected, 1e-6)
    np.testing.assert_allclose(run(function, A, B), function(A, B), 1e-6)


METHODS = """
-x +x abs(x) ~x x.T x.mT x.real x.imag x.conj() x.ravel() x.flatten() x.astype(bool) x.reshape(4)
x.reshape(1,-1) x.reshape((4,1)) x.transpose() x.transpose(1,0) x.transpose((0,1))
x[None].squeeze() x.swapaxes(0,1) x.all() x.any(0) x.argmax() x.argmin(axis=1) x.cumsum(0)
x.cumprod(1) x.max() x.min(1,keepdims=True) x.mean(0) x.prod() x.std() x.sum(-1) x.var(ddof=1)
x.clip(0,3) x.clip(max=3) x.dot(x) (x/3).round(1) list(x) list(reversed(x)) x*len(x)*x.size
"""


@pytest.mark.parametrize("code", METHODS.split())
def test_methods_agree_with_numpy(code):
    function = eval(f"lambda x: {code}")
    actual, expected = np.asarray(run(function, A)), np.asarray(function(A))
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, 1e-6)


def test_equality_is_identity():
    b = sp.Builder()
    x = b.input("x", sp.f32["n"])
    y = -x
    assert y.producer.operands[0] == x != y and x not in (None, "x")
    assert {0: "zero", 1: "one", x: "x", y: "y"}[y.producer.results[0]] == "y"
    for other in (0, 0.5, np.float32(0), np.zeros(2), x.shape[0]):
        for left, right in [(x, other), (other, x)]:
            with refused(sp.errors.SemprogError, b) as caught:
                left == right  # noqa: B015
            assert "snp.equal" in str(caught.value)


def test_what_python_cannot_do_with_a_value():
    b = sp.Builder()
    x, E = b.input("x", sp.f32["n", 2]), ProgramBuildError
    for variant, call in [
        (E.UnsupportedControlFlow, lambda: len(x)),
        (E.UnsupportedControlFlow, lambda: list(x)),
        (E.NotConcrete, lambda: float(x)),
        (E.NotConcrete, lambda: x in x),  # noqa: PLR0124
        (E.NotConcrete, lambda: np.asarray(x)),
        (E.NotConcrete, lambda: np.spacing(x)),
        (ArgumentError.Signature, lambda: x.__setitem__(0, 1)),
        (ArgumentError.WrongType, lambda: x * True),
        (ArgumentError.WrongType, lambda: snp.where(x != x, x, x)),  # noqa: PLR0124
    ]:
        with refused(variant, b):
            call()
    with refused(E.UnsupportedControlFlow, b) as caught:
        bool(x)
    assert "sp.cond" in str(caught.value)


def test_promotion_follows_the_table_of_jax():
    b = sp.Builder()
    values = {dtype: b.input(dtype.name, dtype[()]) for dtype in BY_NAME.values()}
    scalars = {int: 1, float: 1.0, complex: 1j}
    narrow = {"int64": sp.i32, "float64": sp.f32, "complex128": sp.c64}
    for left, right in itertools.product(values, [*values, *scalars]):
        with jax.enable_x64():
            expected, weak = jax.dtypes.result_type(
                left.storage, getattr(right, "storage", right), return_weak_type_flag=True
            )
        if weak or not {left, getattr(right, "storage", None)} & WIDE:
            expected = narrow.get(expected.name, expected)
        x, y = values[left], scalars[right] if isinstance(right, type) else values[right]
        assert (x * y).dtype == (y * x).dtype == expected, (left, right)


@pytest.mark.parametrize("scalar", [np.float64(2), np.int64(2), np.float32(2)])
def test_numpy_scalars_are_weak_on_either_side(scalar):
    x = sp.Builder().input("x", sp.f16[2])
    for y in (scalar * x, x * scalar, scalar < x, x < scalar):
        assert [operand.dtype for operand in y.producer.operands] == [sp.f16] * 2


def test_arrays_are_strong_and_lists_lose_no_precision():
    x = sp.Builder().input("x", sp.f16[2])
    assert [(y * x).dtype for y in (np.ones(2), jnp.ones(2), [0.5, 1])] == [sp.f64, sp.f32, sp.f32]
    assert run(lambda x: x + [0.1], np.zeros(1)) == 0.1  # noqa: RUF005


def test_only_a_literal_one_broadcasts():
    program = build(operator.add, sp.f32["n", 1], sp.f32[3, "m"])
    assert (program.outputs[0].type, program.guards) == (sp.f32[3, "m"], (sp.Guard("n", "==", 3),))


def test_the_fast_path_records_what_the_slow_one_does():
    for _ in range(2):
        b = sp.Builder(max_values=6)
        x, y = b.input("x", sp.f32[13]), b.input("y", sp.f32[13])
        for left, right in [(x, x), (x, x), (x, y), (y, x)]:
            made = (left - right).producer
            assert made.operands == (left, right)
            assert source_at(made.location) == "made = (left - right).producer"
        with refused(ProgramBuildError.TooManyValues, b):
            x - y
        with refused(ProgramBuildError.ForeignValue, b):
            x - sp.Builder().input("y", x.type)
        assert names(b.freeze(x)) == ["sub"] * 4
