import itertools

import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog.errors import ArgumentError, ProgramBindingError, ProgramBuildError
from tests.support import assert_close, build, run_both

CALLS = list(itertools.product(["convolve", "correlate"], ["full", "same", "valid"]))


def every_call(a, v):
    return [getattr(snp, name)(a, v, mode) for name, mode in CALLS]


def vectors(n, m):
    parts = np.random.default_rng([n, m]).integers(-5, 6, (2, n + m))
    return np.split((parts[0] + 1j * parts[1]).astype(np.complex64), [n])


@pytest.mark.parametrize("names", [(None, None), ("n", None), (None, "m"), ("n", "m")])
def test_agrees_with_numpy(names):
    for sizes in itertools.product([1, 2, 3, 4, 5], repeat=2):
        types = [sp.c64[name or size] for name, size in zip(names, sizes, strict=True)]
        arrays = vectors(*sizes)
        results = sp.evaluate(build(every_call, *types), *arrays)
        for (name, mode), result in zip(CALLS, results, strict=True):
            assert_close(result, getattr(np, name)(*arrays, mode))


def test_backends_agree():
    run_both(build(every_call, sp.c64["n"], sp.c64["m"]), *vectors(2, 5))


def test_default_modes_promotion_and_scalars():
    def calls(x):
        return snp.convolve(x, [1, 2]), snp.correlate(x, [1.0, 2.0]), snp.convolve(2, x)

    results = sp.evaluate(build(calls, sp.i32[3]), [1, 2, 3])
    expected = np.int32([1, 4, 7, 6]), np.float32([5, 8]), np.int32([2, 4, 6])
    for actual, want in zip(results, expected, strict=True):
        assert_close(actual, want)


def test_an_empty_operand_is_guarded_against():
    program = build(snp.convolve, sp.f32["n"], sp.f32[3])
    with pytest.raises(ProgramBindingError.GuardViolated):
        sp.evaluate(program, np.ones(0, "f"), np.ones(3, "f"))


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda x: snp.convolve(x, np.ones((2, 2), "f")), ProgramBuildError.Metadata),
        (lambda x: snp.convolve(x, np.ones(0, "f")), ProgramBuildError.Metadata),
        (lambda x: snp.correlate(x, 1.0), ProgramBuildError.Metadata),
        (lambda x: snp.correlate(x, x, "wrap"), ArgumentError.InvalidValue),
        (lambda x: snp.convolve(x, x, precision=None), ArgumentError.InvalidValue),
    ],
)
def test_bad_input(call, error):
    with pytest.raises(error):
        build(call, sp.f32[3])
