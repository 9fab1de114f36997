"""Imports JAX's primitive harnesses, and compares both backends with JAX.

A wrong result fails its group's test. A group is *translated* if none of its cases needs an opaque
op or is refused, and each must be but those in `UNTRANSLATED`.
"""

import random
from collections import defaultdict
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax._src.internal_test_util.test_harnesses import all_harnesses

import semprog as sp
from semprog import remarks
from semprog.errors import FrontendError

SAMPLE = 6
TOLERANCE = {"bfloat16": 4e-2, "float16": 5e-3, "float32": 1e-4, "complex64": 1e-4}
UNTRANSLATED = {"approx_top_k", "rng_bit_generator", "select_and_scatter_add", "sort"}
if jax.__version_info__ >= (0, 12):  # Which keeps this sampler's definition private.
    UNTRANSLATED.add("random_gamma")

GROUPS = defaultdict(list)
for harness in all_harnesses:
    if harness.filter("cpu"):
        GROUPS[harness.group_name].append(harness)


def adjoint(x):
    return np.conj(np.swapaxes(x, -1, -2))


def eig(params, args, values, *vectors):
    """The eigenvalues in one order, and how far each set of vectors is from its definition."""
    a, scale = args[0], values[..., None, :]
    sides = [(adjoint(a), scale.conj())] * params["compute_left_eigenvectors"]
    sides += [(a, scale)] * params["compute_right_eigenvectors"]
    pairs = zip(sides, vectors, strict=True)
    checks = [x for (m, s), v in pairs for x in (1 + m @ v - v * s, np.linalg.norm(v, axis=-2))]
    return [np.sort(values.real), np.sort(values.imag), *checks]


def eigh(params, args, vectors, values):
    return [values, vectors * values[..., None, :] @ adjoint(vectors), adjoint(vectors) @ vectors]


def svd(params, args, values, *vectors):
    if not vectors:
        return [values]
    (u, vt), rank = vectors, values.shape[-1]
    product = u[..., :rank] * values[..., None, :] @ vt[..., :rank, :]
    return [values, product, adjoint(u) @ u, vt @ adjoint(vt)]


DETERMINED = {
    "cholesky": lambda params, args, factor: [np.tril(factor)],
    "eig": eig,
    "eigh": eigh,
    "qr": lambda params, args, q, r: [q @ r, np.abs(r), adjoint(q) @ q],
    "svd": svd,
}
"""What a decomposition determines, since its factors are unique only up to sign and order."""


def widened(x):
    if not jnp.issubdtype(x.dtype, jnp.inexact):
        return x
    return x.astype(np.complex128 if x.dtype.kind == "c" else np.float64)


def plain(tree):
    leaves = jax.tree.leaves(tree)
    keyed = [jnp.issubdtype(x.dtype, jax.dtypes.prng_key) for x in leaves]
    return [
        np.asarray(jax.random.key_data(x) if k else x) for x, k in zip(leaves, keyed, strict=True)
    ]


def assert_same(harness, args, actual, expected):
    actual, expected = plain(actual), plain(expected)
    assert [(x.dtype, x.shape) for x in actual] == [(x.dtype, x.shape) for x in expected]
    tolerance = max((TOLERANCE.get(x.dtype.name, 1e-10) for x in expected), default=0)
    determined = DETERMINED.get(harness.group_name, lambda params, args, *results: results)
    have, want = (determined(harness.params, args, *map(widened, xs)) for xs in (actual, expected))
    for x, y in zip(have, want, strict=True):
        if y.dtype.kind in "biu":
            np.testing.assert_array_equal(x, y)
        else:
            # A sum's rounding error grows with its terms, however much of them cancels.
            summed = harness.group_name in {*DETERMINED, *SUMS}
            scale = np.abs(y[np.isfinite(y)]).max(initial=1) if summed else 1
            np.testing.assert_allclose(x, y, rtol=tolerance, atol=tolerance * scale)


SUMS = {"conv_general_dilated", "cumsum", "dot_general", "fft", "lu", "triangular_solve"}


def is_translated(harness):
    """Checks one case, and says whether core ops alone express it."""
    args = harness.dyn_args_maker(np.random.RandomState(0))
    args = [x if isinstance(x, jax.Array) else jax.tree.map(jnp.asarray, x) for x in args]
    expected = jax.jit(harness.dyn_fun)(*args)
    with remarks.collect() as engine:
        try:
            program = sp.from_jax(harness.dyn_fun, *args)
        except FrontendError.Untranslatable:
            return False
    assert_same(harness, args, sp.lower(program)(*args), expected)
    assert_same(harness, args, sp.evaluate(program, *args), expected)
    return all(remark.name != remarks.Reason.OPAQUE_PRIMITIVE for remark in engine.records)


@pytest.fixture(scope="module")
def run_group(pytestconfig):
    """Runs a group once, and gives its untranslated cases and its wrong ones."""

    @cache
    def run(group):
        cases, untranslated, wrong = GROUPS[group], [], []
        if not pytestconfig.getoption("all_harnesses"):
            generator = random.Random(f"{pytestconfig.getoption('harness_seed')} {group}")
            cases = generator.sample(cases, min(SAMPLE, len(cases)))
        for harness in cases:
            try:
                if not is_translated(harness):
                    untranslated.append(harness.fullname)
            except Exception as error:
                wrong.append(f"{harness.fullname}: {type(error).__name__}: {error}")
        jax.clear_caches()
        return untranslated, wrong

    return run


@pytest.mark.parametrize("group", sorted(GROUPS))
def test_no_result_is_wrong(run_group, group):
    _, wrong = run_group(group)
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("group", sorted(GROUPS.keys() - UNTRANSLATED))
def test_the_group_is_translated(run_group, group):
    untranslated, _ = run_group(group)
    assert not untranslated
