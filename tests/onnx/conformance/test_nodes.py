"""Every numeric node case passes, but for those in `refused.txt`, which are typed refusals."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from tests.onnx import cases_support as cases

REFUSED = set(Path(__file__).with_name("refused.txt").read_text().split())
SAMPLE = 250

MISSED_BY_ONNX = re.compile(r"test_logsoftmax_small_log_probability_.*_expanded(_ver18)?")
"""These compute `log(sum(exp(x)))`, whose sum rounds to 1, yet expect what `log1p` gives."""

NOISY = ("test_dft_inverse", "test_dft_inverse_opset19")
"""These expect NumPy's rounding noise, 1.9e-7, where the transform is 0. Newer JAX gives 0."""

DRAWN = re.compile(r"test_bernoulli.*|test_training_dropout(_default)?(_mask)?")
"""These expect the numbers of NumPy's generator. ONNX allows any; `test_random.py` tests ours."""


def check(chosen, backend):
    held = [case for case in chosen if not MISSED_BY_ONNX.fullmatch(case.name)]
    held = [case for case in held if not DRAWN.fullmatch(case.name)]
    if backend == "jax":
        held = [case for case in held if case.name not in NOISY]
    outcomes = {case.name: cases.outcome(case, backend) for case in held}
    expected = {name: "refused" if name in REFUSED else "passed" for name in outcomes}
    assert not {name: outcome for name, outcome in outcomes.items() if outcome[0] != expected[name]}


def test_reference_backend():
    assert {case.name for case in cases.load()} > REFUSED
    check(cases.load(), "reference")


def test_jax_backend(pytestconfig):
    sample = cases.sample(cases.load(), SAMPLE, pytestconfig.getoption("onnx_seed"))
    check(cases.load() if pytestconfig.getoption("all_on_jax") else sample, "jax")


@pytest.mark.parametrize("backend", cases.BACKENDS)
def test_the_exceptions_give_what_onnxs_evaluator_gives(backend):
    missed = [case for case in cases.load() if MISSED_BY_ONNX.fullmatch(case.name)]
    assert len(missed) == 18
    for case in missed:
        [([x], [expected])] = case.data_sets
        (theirs,) = ReferenceEvaluator(case.model).run(None, {"x": x})
        assert not np.allclose(theirs, expected, case.rtol, case.atol)
        cases.compare(cases.run(case.model, {"x": x}, backend)["y"], theirs, case.rtol, case.atol)


@pytest.mark.parametrize("name", NOISY)
def test_noisy_cases_give_the_expected_or_the_exact_transform(name):
    (case,) = (case for case in cases.load() if case.name == name)
    [(inputs, _)] = case.data_sets
    exact = np.fft.ifft(inputs[0].astype(np.float64) @ [1, 1j], axis=1)
    parts = np.stack([exact.real, exact.imag], -1).astype(np.float32)
    readings = case, replace(case, data_sets=[(inputs, [parts])])
    assert "passed" in [cases.outcome(reading, "jax")[0] for reading in readings]


@pytest.mark.parametrize("backend", cases.BACKENDS)
def test_cases_that_draw_give_the_expected_types(backend):
    drawn = [case for case in cases.load() if DRAWN.fullmatch(case.name)]
    assert len(drawn) == 10
    for case in drawn:
        [(inputs, outputs)], graph = case.data_sets, case.model.graph
        feeds = {end.name: np.asarray(x) for end, x in zip(graph.input, inputs, strict=True)}
        results = cases.run(case.model, feeds, backend)
        for end, expected in zip(graph.output, outputs, strict=True):
            assert (results[end.name].dtype, results[end.name].shape) == (
                expected.dtype,
                expected.shape,
            )
