import jax
import jax.numpy as jnp
import numpy as np
import pytest

import semprog as sp
from semprog import ops
from tests.support import assert_close, type_of

CASES = {
    "fft": jnp.fft.fft,
    "ifft2": jnp.fft.ifft2,
    "rfftn": jnp.fft.rfftn,
    "irfft": jnp.fft.irfft,
    "odd irfft2": lambda x: jnp.fft.irfft2(x, (3, 7)),
    "gradient": jax.grad(lambda x: (jnp.fft.irfft(jnp.fft.rfft(x) ** 2) ** 2).mean()),
}
X = np.random.default_rng(0).normal(size=(2, 3, 4)).astype(np.float32)


def assert_translated(function, example):
    program = sp.from_jax(function, example)
    assert any(isinstance(operation.op, ops.Fft) for operation in program.operations)
    assert not any(isinstance(operation.op, sp.ExtensionOp) for operation in program.operations)
    assert_close(sp.evaluate(program, X), jax.jit(function)(X))


@pytest.mark.parametrize("name", CASES)
def test_transform(name):
    assert_translated(CASES[name], X)


def test_symbolic_lengths():
    assert_translated(lambda x: jax.lax.fft(x, "rfft", x.shape[1:]), type_of(X, symbolic=True))
