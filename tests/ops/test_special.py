import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.integrate
import scipy.special
from jax import lax

import semprog as sp
from semprog import ops
from semprog.errors import InferenceError
from tests.elementwise_support import FLOATS, assert_backends_agree
from tests.support import (
    ROOT,
    assert_close,
    assert_refused,
    build_op,
    specified_constraints,
    type_of,
)

OPS = [getattr(ops, name)() for name in ops.special.__all__]

REFUSALS = [
    *((op, [sp.i32[2]] * op.arity, "C1", InferenceError.UnsupportedDType) for op in OPS),
    *(
        (op, [sp.f32[2]] * (op.arity - 1) + [sp.f64[2]], "C2", InferenceError.DTypeMismatch)
        for op in OPS
        if op.arity > 1
    ),
]


@pytest.mark.parametrize("case", REFUSALS, ids=lambda case: f"{case[0].name}-{case[2]}")
def test_refusal(case):
    assert_refused(*case)


def test_every_specified_constraint_has_a_refusal():
    assert {(op.name, id) for op, _, id, _ in REFUSALS} == specified_constraints("special")


def test_backends_agree_on_edges():
    """Far left of zero, at -20.25, XLA's own zeta and polygamma are wrong."""
    assert_backends_agree(OPS, np.array([*FLOATS, -20.25]), tolerance=1e-9)


def test_backends_agree_in_16_bits():
    few = [op for op in OPS if op.arity == 1] + [ops.Igamma()]
    assert_backends_agree(few, np.array(FLOATS, sp.bf16))


@pytest.mark.parametrize("shape", [(), (0, 2)])
@pytest.mark.parametrize("op", OPS, ids=lambda op: op.name)
def test_scalars_and_empty_tensors_keep_their_type(op, shape):
    xs = [np.full(shape, 0.5, np.float16)] * op.arity
    (y,) = sp.evaluate(build_op(op, *map(type_of, xs)), *xs)
    assert type_of(y) == sp.f16[shape]


@pytest.mark.parametrize(("a", "x"), [(0.01, 0.5), (1.0, 1.0), (3.0, 40.0), (400.0, 410.0)])
def test_igamma_grad_a_is_the_integral_of_the_densitys_derivative(a, x):
    def derivative(t):
        density = np.exp((a - 1) * np.log(t) - t - scipy.special.gammaln(a))
        return density * (np.log(t) - scipy.special.digamma(a))

    upper_tail, _ = scipy.integrate.quad(derivative, x, x + 400, epsabs=0, epsrel=1e-12)
    (y,) = sp.evaluate(build_op(ops.IgammaGradA(), sp.f64[()], sp.f64[()]), a, x)
    np.testing.assert_allclose(y, -upper_tail, rtol=1e-11)


def test_gradients_are_those_of_lax():
    b = sp.Builder()
    a, x = b.input("a", sp.f32[()]), b.input("x", sp.f32[()])
    results = [b.add_op(ops.Digamma(), x), b.add_op(ops.Igamma(), a, x)]
    results.append(b.add_op(ops.Polygamma(), b.constant(1.0), x))
    ours = sp.lower(b.freeze([y for (y,) in results]))

    def theirs(a, x):
        return [lax.digamma(x), lax.igamma(a, x), lax.polygamma(1.0, x)]

    def gradient(function):
        return jax.jit(jax.grad(lambda xs: jnp.stack(function(*xs)).sum()))(np.float32([2.5, 1]))

    assert_close(gradient(ours), gradient(theirs))


def test_scipy_is_imported_only_when_needed():
    code = "import sys, semprog.backends.reference; sys.exit('scipy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT)
