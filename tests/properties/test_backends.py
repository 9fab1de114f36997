"""Random programs agree between the two backends, and with their inferred types.

Rounding errors grow without limit along a program, so no test here lets them. Whole programs have
no arithmetic that rounds, and must agree exactly. The ops that round are compared one by one, each
on the operands that it met in a run of the reference backend.
"""

import ml_dtypes
import numpy as np
from hypothesis import given, note
from hypothesis import strategies as st

import semprog as sp
from semprog import ops
from semprog.backends.reference.interpreter import Interpreter, prepare
from semprog.testing import strategies
from semprog.types.dims import measure
from tests.support import TOLERANCE, type_of

EFFECTS = []


class Watcher(Interpreter):
    """Checks the type of every result, and keeps each op with the first operands that it met."""

    def __init__(self, sizes):
        super().__init__(sizes)
        self.seen = {}

    def step(self, block, index, node, operands):
        results = super().step(block, index, node, operands)
        for value, array in zip(block.operation(index).results, results, strict=True):
            shape = tuple(measure(extent, self.sizes) for extent in value.shape)
            assert (array.dtype, array.shape) == (value.dtype.storage, shape), node.op
        if not (node.op.bodies or node.effects):
            op = sp.ir.op.map_extents(node.op, lambda dim: measure(dim, self.sizes))
            self.seen.setdefault((id(block), index), (op, operands))
        return results


def watch(program, args):
    program, inputs, sizes = prepare(program, args, {})
    watcher = Watcher(sizes)
    watcher.call(program, inputs)
    return list(watcher.seen.values())


def draw_call(data, **options):
    program = data.draw(strategies.programs(**options))
    note(str(program))
    return program, data.draw(strategies.arguments(program))


def observe(function, args):
    """What a call gives and does, as text in which a NaN equals itself and zeros have a sign."""
    EFFECTS.clear()
    outputs = map(np.asarray, function(*args))
    return [(x.dtype, x.shape, repr(x.tolist())) for x in outputs], list(EFFECTS)


@given(st.data())
def test_whole_programs_give_the_same_results_and_effects(data):
    program, args = draw_call(data, effects=EFFECTS, exact=True, max_operations=20)
    assert observe(sp.lower(program), args) == observe(lambda *a: sp.evaluate(program, *a), args)


@given(st.data())
def test_every_value_has_its_inferred_type(data):
    program, args = draw_call(data, effects=EFFECTS, max_operations=30)
    watch(program, args)


def specified(op, x):
    """An operand, less what lets the specification give the op more than one answer."""
    kind = type_of(x).dtype.kind
    if kind == "complex":
        parts = (np.clip(np.nan_to_num(part), -4, 4) for part in (x.real, x.imag))
        real, imag = (np.round(part) for part in parts)
        if isinstance(op, ORDER_MATTERS):
            return np.sign(real).astype(x.dtype) * np.where(imag, 1j, 1).astype(x.dtype)
        return (real + 0.25 + 1j * (imag + 0.25)).astype(x.dtype)  # Off every pole and cut.
    if kind != "float":
        return x
    if isinstance(op, ORDER_MATTERS):  # Sums and products of these are exact in any order.
        return np.where(np.isfinite(x), np.sign(x), x)
    return np.where(np.abs(x) < ml_dtypes.finfo(x.dtype).smallest_normal, np.zeros_like(x), x)


ORDER_MATTERS = (
    ops.ReduceSum,
    ops.ReduceProd,
    ops.CumSum,
    ops.CumProd,
    ops.DotGeneral,
    ops.Scatter,
)


def assert_within_rounding(actual, expected, context):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), context
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected, context)
        return
    rtol = TOLERANCE.get(expected.dtype.name, 1e-11)
    flushed = float(ml_dtypes.finfo(expected.dtype).smallest_normal)
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    np.testing.assert_allclose(
        actual.astype(wide), expected.astype(wide), rtol, flushed, err_msg=context
    )


@given(st.data())
def test_each_op_gives_the_same_results_on_the_same_operands(data):
    calls = watch(*draw_call(data))
    with np.errstate(all="ignore"):
        calls = [(op, [specified(op, x) for x in operands]) for op, operands in calls]
    b, results, args = sp.Builder(), [], []

    def operand(x):
        if data.draw(st.booleans()):  # JAX and XLA have other code for what they can fold.
            return b.constant(x)
        args.append(x)
        return b.input(f"x{len(args)}", type_of(x))

    for op, operands in calls:  # Side by side, so that they compile together.
        results.append(b.add_op(op, *map(operand, operands)))
    program = b.freeze(results)
    both = sp.lower(program)(*args), sp.evaluate(program, *args)
    for call, actual, expected in zip(calls, *both, strict=True):
        for have, want in zip(actual, expected, strict=True):
            assert_within_rounding(np.asarray(have), want, repr(call))
