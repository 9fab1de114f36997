"""A seeded sample of ONNX's node cases. `conformance/` runs them all."""

import pytest

from tests.onnx import cases_support as cases

MODULES = (
    *("add", "attention", "clip", "conv", "gather", "gemm", "if_", "layernormalization", "pad"),
    *("reshape", "scatternd", "slice", "split", "topk"),
)


@pytest.mark.parametrize(("backend", "count"), [("reference", 80), ("jax", 8)])
def test_sample_passes(backend, count):
    chosen = cases.sample(cases.load(*MODULES), count)
    outcomes = {case.name: cases.outcome(case, backend) for case in chosen}
    assert len(outcomes) == count
    assert not {name: outcome for name, outcome in outcomes.items() if outcome[0] != "passed"}
