"""Helpers that many tests share."""

import re
from pathlib import Path

import numpy as np
import pytest

import semprog as sp
from semprog.errors import ProgramBuildError
from semprog.ir.nests import flatten

ROOT = Path(__file__).parent.parent
TOLERANCE = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 2e-5, "complex64": 2e-5}


class Unary(sp.ExtensionOp):
    """The base of a stub op: pure, with one operand and a fresh result like it."""

    arity, result_count = 1, 1
    effects, aliases = (), (sp.Alias.fresh(0),)

    def infer(self, x):
        return [x]


def build(function, *types):
    """The program of `function` on inputs `x0`, `x1` and so on of these types."""
    with sp.Builder() as b:
        return b.freeze(function(*(b.input(f"x{i}", type) for i, type in enumerate(types))))


def build_op(op, *types):
    """The program of one op."""
    b = sp.Builder()
    return b.freeze(b.add_op(op, *(b.input(f"x{i}", type) for i, type in enumerate(types))))


def type_of(array, symbolic=False):
    """An array's type. If symbolic, each extent but 1 is a dimension named after its size."""
    shape = [f"d{size}" if symbolic and size != 1 else size for size in array.shape]
    return sp.TensorType(array.dtype, shape)


def assert_close(actual, expected, tolerance=None):
    """The same dtype and shape, with floats close and everything else equal."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
        return
    tolerance = TOLERANCE.get(expected.dtype.name, 1e-11) if tolerance is None else tolerance
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    np.testing.assert_allclose(actual.astype(wide), expected.astype(wide), tolerance, tolerance)


def on_cpu(function, *args):
    """What JAX gives on the CPU. A GPU may round products, reorder updates or refuse a dtype."""
    import jax

    with jax.default_device(jax.devices("cpu")[0]):
        return jax.jit(function)(*args)


def run_both(program, *args, tolerance=None):
    """The reference result, checked against the inferred types and against JAX's result."""
    expected = sp.evaluate(program, *args)
    sizes = {
        extent.name: size
        for value, array in zip(program.inputs, args, strict=False)
        for extent, size in zip(value.shape, np.shape(array), strict=True)
        if isinstance(extent, sp.Dim)
    }
    actual = flatten(sp.lower(program)(*args))[0]
    for value, want, have in zip(program.outputs, flatten(expected)[0], actual, strict=True):
        found = zip(value.shape, want.shape, strict=True)
        sizes |= {e.name: size for e, size in found if e in sp.types.dims.cuts([e])}
        shape = tuple(sp.types.dims.measure(extent, sizes) for extent in value.shape)
        assert (want.dtype, want.shape) == (value.dtype.storage, shape)
        assert_close(have, want, tolerance)
    return expected


def specified_constraints(family):
    """The pairs of op name and constraint that `spec/ops/<family>.md` lists."""
    entries = re.split(r"^### ", (ROOT / f"spec/ops/{family}.md").read_text(), flags=re.M)[1:]
    return {(e.split()[0], id) for e in entries for id in re.findall(r"^- \((C\d+)\)", e, re.M)}


def assert_refused(op, types, constraint, cause):
    """Adding `op` breaks this numbered constraint, with this `InferenceError` variant."""
    with pytest.raises(ProgramBuildError.Metadata) as caught:
        build_op(op, *types)
    assert isinstance(caught.value.source, cause)
    assert caught.value.source.constraint == constraint


def assert_trees_close(actual, expected):
    """`assert_close` for each leaf of two nests."""
    import jax

    for pair in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert_close(*pair)
