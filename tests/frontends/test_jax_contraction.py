import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import semprog as sp
from semprog.ir.op import CoreOp
from tests.support import assert_close, on_cpu


def whole(shape, dtype=np.float32, most=4):
    return np.random.default_rng(shape).integers(-most, most + 1, shape).astype(dtype)


def check(function, *arrays, types=None):
    """Imports `function` as core ops alone, with JAX's results."""
    program = sp.from_jax(function, *(types or arrays))
    assert all(isinstance(operation.op, CoreOp) for operation in program.operations)
    results = sp.evaluate(program, *arrays), on_cpu(function, *arrays)
    for actual, expected in zip(*map(jax.tree.leaves, results), strict=True):
        assert_close(actual, expected)
    return program


def test_axes_and_gradients_on_symbolic_extents():
    def loss(x, y):
        return (lax.dot_general(x, y, (((3, 0), (0, 2)), ((1,), (3,)))) ** 2).sum()

    types = sp.f32["k", "b", "m", 3], sp.f32[3, 2, "k", "b"]
    check(jax.value_and_grad(loss, (0, 1)), whole((2, 4, 5, 3)), whole((3, 2, 2, 4)), types=types)


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        (None, "default"),
        ("high", "high"),
        ("float32", "highest"),
        (("default", "highest"), "highest"),
        (lax.DotAlgorithmPreset.DEFAULT, "default"),
    ],
)
def test_precision(asked, expected):
    program = sp.from_jax(lambda x: lax.dot(x, x, precision=asked), sp.f32[2, 2])
    assert [operation.op.precision for operation in program.operations] == [expected]


def test_mixed_and_preferred_dtypes():
    cases = [
        (np.int8, np.int8, np.int32),
        (np.uint8, np.uint8, np.int32),
        (np.int8, np.int8, np.float32),
        (np.int8, np.uint8, None),
        (np.bool_, np.bool_, np.int32),
        (jnp.bfloat16, jnp.bfloat16, np.float32),
        (jnp.bfloat16, np.float32, None),
        (np.float32, np.float32, np.float16),
        (np.float32, np.complex64, None),
    ]

    def products(pairs):
        return [
            lax.dot(*pair, preferred_element_type=case[2])
            for pair, case in zip(pairs, cases, strict=True)
        ]

    check(products, [(whole((2, 3), a, 100), whole((3, 2), b, 100)) for a, b, _ in cases])


@pytest.mark.parametrize(
    "keywords",
    [{"precision": lax.DotAlgorithmPreset.F32_F32_F32}, {"preferred_element_type": np.int32}],
)
def test_what_no_core_op_says_is_carried(keywords):
    program = sp.from_jax(lambda x: lax.dot(x, x, **keywords), sp.f32[2, 2])
    assert [isinstance(operation.op, CoreOp) for operation in program.operations] == [False]


@pytest.mark.parametrize(
    "product", [jnp.dot, jnp.convolve, lambda x, y, **named: jnp.einsum("i,i", x, y, **named)]
)
def test_a_product_that_names_no_precision_follows_the_callers(product):
    x = whole((3,))
    unnamed = sp.from_jax(lambda x: product(x, x).sum(), x)
    named = sp.lower(sp.from_jax(lambda x: product(x, x, precision="high"), x))
    with jax.default_matmul_precision("highest"):
        gradient = sp.apply(unnamed, sp.transforms.grad())
        assert "HIGHEST" not in named.stablehlo()
    for fn in map(sp.lower, (unnamed, gradient)):
        assert "HIGHEST" not in fn.stablehlo()
        with jax.default_matmul_precision("highest"):
            assert "HIGHEST" in fn.stablehlo()
            assert "HIGHEST" in jax.jit(fn).lower(x).as_text()

    def within(x):
        with jax.default_matmul_precision("highest"):
            return product(x, x)

    text = sp.lower(sp.from_jax(within, x)).stablehlo()
    assert ("HIGHEST" in text) == ("HIGHEST" in jax.jit(within).lower(x).as_text())
