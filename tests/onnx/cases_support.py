"""Runs the node cases of ONNX's conformance suite.

python -m tests.onnx.cases_support [--backend reference|jax] [--op Conv ...]
    [--name REGEX] [--sample N]
"""

import argparse
import random
import re
import traceback
import warnings
from collections import Counter
from functools import cache
from importlib import import_module

import numpy as np
import onnx
from onnx.backend.test.case import node as node_cases
from onnx.backend.test.loader import load_model_tests

import semprog as sp
from semprog import from_onnx
from semprog.errors import OnnxError
from semprog.frontends.onnx.tensors import DTYPES

BACKENDS = ("reference", "jax")
OUTCOMES = ("passed", "refused", "wrong", "crashed")
REFUSALS = (OnnxError.UnsupportedFeature, OnnxError.UnsupportedOps)


def is_numeric(case):
    ends = (*case.model.graph.input, *case.model.graph.output)
    return all(end.type.tensor_type.elem_type in DTYPES for end in ends)


@cache
def load(*modules):
    """The numeric cases that these modules of ONNX's make; all of them takes many seconds."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        for module in modules:
            import_module(f"{node_cases.__name__}.{module}")
        cases = node_cases._NodeTestCases if modules else load_model_tests(kind="node")
    return sorted(filter(is_numeric, cases), key=lambda case: case.name)


def sample(cases, count, seed=0):
    return random.Random(seed).sample(cases, min(count, len(cases)))


def as_array(data):
    is_proto = isinstance(data, onnx.TensorProto)
    return onnx.numpy_helper.to_array(data) if is_proto else np.asarray(data)


def run(model, feeds, backend):
    """Imports a model, fixing only the inputs that it asks for, and runs it."""
    fixed = {}
    while True:
        try:
            program = from_onnx(model, fixed=fixed)
            break
        except OnnxError.InputsNotFixed as error:
            assert not fixed.keys() & set(error.inputs)
            fixed |= {name: feeds[name] for name in error.inputs}
    arguments = {name: array for name, array in feeds.items() if name not in fixed}
    if backend == "reference":
        return sp.evaluate(program, **arguments)
    import jax

    with jax.enable_x64():
        return jax.device_get(sp.lower(program)(**arguments))


def compare(actual, expected, rtol, atol):
    """ONNX's own comparison, which allows bfloat16 two units in the last place."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), (
        f"{actual.dtype}{actual.shape} is not {expected.dtype}{expected.shape}"
    )
    if expected.dtype == sp.bf16:
        actual, expected = actual.astype(np.float32), expected.astype(np.float32)
        rtol = max(rtol, 2**-6)
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
    else:
        np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol)


def outcome(case, backend):
    """One of `OUTCOMES`, and the details."""
    graph = case.model.graph
    for inputs, outputs in case.data_sets:
        feeds = {end.name: as_array(x) for end, x in zip(graph.input, inputs, strict=True)}
        try:
            results = run(case.model, feeds, backend)
        except REFUSALS as error:
            return "refused", error.message
        except Exception:
            return "crashed", traceback.format_exc(limit=-4)
        try:
            for end, expected in zip(graph.output, outputs, strict=True):
                compare(np.asarray(results[end.name]), as_array(expected), case.rtol, case.atol)
        except AssertionError as error:
            return "wrong", str(error)
    return "passed", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=BACKENDS, default="reference")
    parser.add_argument("--module", nargs="+", default=[], help="ONNX's case files, such as conv")
    parser.add_argument("--op", nargs="+", help="only cases that have one of these ops")
    parser.add_argument("--name", default="", help="only cases whose name has this pattern")
    parser.add_argument("--sample", type=int, help="only a seeded sample of this size")
    parser.add_argument("--verbose", "-v", action="store_true", help="show whole failures")
    options = parser.parse_args()
    cases = [
        case
        for case in load(*options.module)
        if re.search(options.name, case.name)
        if not options.op or any(node.op_type in options.op for node in case.model.graph.node)
    ]
    counts = Counter()
    for case in sample(cases, options.sample) if options.sample else cases:
        result, details = outcome(case, options.backend)
        counts[result] += 1
        if result != "passed":
            shown = details if options.verbose else " ".join(details.split())[-220:]
            print(f"{result} {case.name}: {shown}", flush=True)
    print(options.backend, ", ".join(f"{counts[name]} {name}" for name in OUTCOMES))


if __name__ == "__main__":
    main()
