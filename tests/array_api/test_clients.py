"""Other libraries' code on values: through the namespace, and through NumPy's dispatch."""

import inspect
import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.special

import semprog as sp
import semprog.numpy as snp
from semprog.errors import ArgumentError, ProgramBuildError
from tests.numpy.support import calls_in, program_of
from tests.support import ROOT, build


def test_einops_scipy_and_array_api_extra():
    command = [sys.executable, "-m", "tests.array_api.clients_support"]
    subprocess.run(command, cwd=ROOT, env=os.environ | {"SCIPY_ARRAY_API": "1"}, check=True)


def test_numpys_functions_record_what_those_of_snp_do():
    calls = calls_in("""
        tanh(x); sum(x); sum(x, 0, keepdims=True); maximum(0, x); equal(x, 1); frexp(x); abs(x)
        mod(x, 2); concatenate([np.ones((1, 3), 'float32'), x]); where(x > 0, x, 0); fft.rfft(x)
        median(x, axis=1); einsum('ij,kj', x, x); linalg.norm(x); vecdot(x, x, axis=0)""")
    theirs, ours = (program_of(calls, library, {"x": sp.f32["n", 3]}) for library in (np, snp))
    assert theirs.fingerprint == ours.fingerprint


def test_scipys_ufuncs_record_too():
    theirs, ours = (build(library.expit, sp.f32[2]) for library in (scipy.special, snp.special))
    assert theirs.fingerprint == ours.fingerprint


def test_an_operation_is_at_the_line_that_called_numpy():
    (operation,) = build(lambda x: np.sum(x), sp.f32[2]).operations
    assert operation.location.line == inspect.currentframe().f_lineno - 1


def test_a_positional_argument_means_what_it_does_in_numpy():
    """Or else `np.f(value, ...)` would pass it to another parameter."""
    positional = inspect.Parameter.POSITIONAL_OR_KEYWORD
    compared = 0
    for ours, theirs in ((snp, np), (snp.linalg, np.linalg), (snp.fft, np.fft)):
        for name in ours.__all__:
            if not inspect.isfunction(wrapped := inspect.unwrap(getattr(theirs, name, len))):
                continue
            own, given = (inspect.signature(f).parameters for f in (getattr(ours, name), wrapped))
            for mine, other in list(zip(own.values(), given, strict=False))[1:]:
                assert mine.kind != positional or mine.name == other, name
                compared += 1
    assert compared > 200


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda x: np.histogram(x), ProgramBuildError.NotConcrete),
        (lambda x: np.linalg.diagonal(x), ProgramBuildError.NotConcrete),
        (lambda x: np.emath.sqrt(x), ProgramBuildError.NotConcrete),
        (lambda x: np.frompyfunc(abs, 1, 1)(x), ProgramBuildError.NotConcrete),
        (lambda x: scipy.special.j0(x), ProgramBuildError.NotConcrete),
        (lambda x: np.tanh(x, np.ones((2, 2))), ProgramBuildError.NotConcrete),
        (lambda x: np.ones(2) != x, ProgramBuildError.NotConcrete),
        (lambda x: np.tanh(x, where=True), ArgumentError.Signature),
        (lambda x: np.sum(x, 0, None, np.ones(2)), ArgumentError.Signature),
        (lambda x: np.reshape(x, 4, order="F"), ArgumentError.Signature),
    ],
)
def test_what_snp_cannot_do_is_refused(call, error):
    with pytest.raises(error):
        build(call, sp.f32[2, 2])
