"""Extents that depend on data, on both backends and through every tool that copies a program."""

import pickle
import sys

import jax
import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog import ops, transforms
from semprog.errors import InferenceError, LoweringError, ProgramBuildError
from semprog.ir.nests import flatten
from tests.support import assert_close, assert_refused, build_op, specified_constraints

X = np.array([[1, -2], [0, 4], [-5, 6]], np.float32)
MATRIX, COUNT = sp.f32["n", 2], sp.i32[()]


def cuts(x, k):
    return [
        x[:k],
        x[:k] @ x[:k].T,
        x[:k][::-1].sum(axis=0),
        x[:k, :k],
        x[:k][: k - 1].ravel(),
        snp.zeros_like(x[: k + 1]),
        snp.arange(x[:k].shape[0]),
        snp.pad_to_match(x[:k] + 1, x),
        sp.cond(k > 1, lambda: x[: k - 1].sum() + x[:k].sum(), lambda: x[:k].prod()),
        sp.fori_loop(0, 3, lambda i, c: c + x[:i].sum(), 0.0),
        sp.scan(lambda c, row: (c + row, c), snp.ones(2), x[:k])[1],
    ]


def numpy_cuts(x, k):
    head = x[:k]
    return [
        head,
        head @ head.T,
        head.sum(axis=0),
        head[:, :k],
        head[: k - 1].ravel(),
        np.zeros_like(x[: k + 1]),
        np.arange(len(head), dtype=np.int32),
        np.pad(head + 1, ((0, len(x) - len(head)), (0, 0))),
        x[: k - 1].sum() + head.sum() if k > 1 else head.prod(),
        x[:1].sum() + x[:2].sum(),
        np.cumsum(head, axis=0) - head + 1,
    ]


def import_twice(ctx, program):
    first = ctx.import_program(program)
    x, k = (ctx.builder._table.value(i) for i in ctx.builder._table.inputs.values())
    ctx.import_program(program, inputs={"x": x[1:], "k": k * 0})
    return first


def through_a_file(program, path):
    sp.save(program, path / "p.semprog")
    return sp.load(path / "p.semprog")


COPIES = {
    "built": lambda p, path: p,
    "optimized": lambda p, path: sp.optimize(sp.apply(p, import_twice)),
    "specialized": lambda p, path: sp.apply(p, transforms.specialize(n=3)),
    "parsed": lambda p, path: sp.parse(str(p)),
    "pickled": lambda p, path: pickle.loads(pickle.dumps(p)),
    "loaded": through_a_file,
}


@pytest.mark.parametrize("copy", COPIES)
def test_cuts(copy, tmp_path):
    program = sp.trace(cuts, MATRIX, COUNT)
    copied = COPIES[copy](program, tmp_path)
    assert (copied.fingerprint == program.fingerprint) == (not copy.endswith("ized"))
    fn = sp.lower(copied)
    for k in range(-1, 5):
        for results in (sp.evaluate(copied, X, k), fn(X, k)):
            for have, want in zip(flatten(results)[0], numpy_cuts(X, k), strict=True):
                assert_close(have, want)


@pytest.mark.parametrize("pad", [False, True])
def test_masks_and_nonzero(pad):
    def f(x):
        return (
            x[x > 0],
            x[x[:, 0] > -1],
            x[:, x.sum(axis=0) > 0],
            x[x > 0] * x[x > 0],
            *snp.nonzero(x),
        )

    def shared(x):
        mask = x > 0
        return (
            x[mask],
            x[x[:, 0] > -1],
            x[:, x.sum(axis=0) > 0],
            x[mask] * (x + 1)[mask],
            *snp.nonzero(x),
        )

    program = sp.trace(shared, sp.f32[sp.dim("n", max=4), 2])
    fn = sp.lower(program, pad=pad)
    for x in (X, X[:0], X[:1], -abs(X)):
        expected = (x[x > 0], x[x[:, 0] > -1], x[:, x.sum(axis=0) > 0], x[x > 0] * (x + 1)[x > 0])
        expected += tuple(np.int32(i) for i in np.nonzero(x))
        for results in (sp.evaluate(program, x), fn(x)):
            for have, want in zip(results, expected, strict=True):
                assert_close(have, want)
    with pytest.raises(ProgramBuildError.Metadata):
        sp.trace(f, MATRIX)


def test_the_result_is_bounded_and_shared():
    b = sp.Builder()
    x, y, k = b.input("x", sp.f32[5, 2]), b.input("y", sp.f32[3, 5]), b.input("k", COUNT)
    assert x[:k].shape[0] == y[:, :k].shape[1] != y[:k].shape[0]
    assert x[:k].shape[0].max == 5


@pytest.mark.parametrize(
    "function",
    [
        lambda x, k: x[:k] + x,
        lambda x, k: x[:k] + x[: k + 0],
        lambda x, k: x[:k][0],
        lambda x, k: x[:k].max(),
        lambda x, k: x.builder.guard(-x, x[:k].shape[0] >= 1),
        lambda x, k: x.builder.input("y", x[:k].type),
        lambda x, k: sp.cond(k > 0, lambda: x[:k], lambda: x[:k]),
    ],
)
def test_what_cannot_be_proved_is_refused_at_once(function):
    with pytest.raises(ProgramBuildError):
        sp.trace(lambda x, k: (function(x, k), pytest.fail("it was recorded")), MATRIX, COUNT)


def test_gradients_and_refusals_within_jax():
    fn = sp.lower(sp.trace(lambda x, k: snp.log(x[:k]).sum(), MATRIX, COUNT))
    assert jax.grad(fn)(abs(X), 1).tolist() == [[1, 0.5], [0, 0], [0, 0]]
    with pytest.raises(LoweringError.DataDependentOutput):
        jax.jit(sp.lower(sp.trace(lambda x, k: x[:k], MATRIX, COUNT)))(X, 1)
    with pytest.raises(LoweringError.NotMaskable):
        sp.lower(sp.trace(lambda x, k: snp.fft.fft(x[:k], axis=0), MATRIX, COUNT))
    slope = sp.apply(sp.trace(lambda x, k: x[:k].sum(), MATRIX, COUNT), transforms.grad())
    assert sp.lower(slope)(X, 1)["x"].tolist() == [[1, 1], [0, 0], [0, 0]]


REFUSALS = [
    (ops.DynamicTruncate(1), [sp.f32[3], COUNT], "C1", InferenceError.AxisOutOfRange),
    (ops.DynamicTruncate(0), [sp.f32[3], sp.f32[()]], "C2", InferenceError.UnsupportedDType),
    (ops.DynamicTruncate(0, -1), [sp.f32[3], COUNT], "C3", InferenceError.InvalidAttribute),
    (ops.PadToMatch(1), [sp.f32[3], sp.f32[3, 3]], "C1", InferenceError.AxisOutOfRange),
    (ops.PadToMatch(0), [sp.f32[3], sp.f32[2]], "C2", InferenceError.ExtentMismatch),
]


@pytest.mark.parametrize("case", REFUSALS, ids=lambda case: f"{case[0].name}-{case[2]}")
def test_refusal(case):
    assert_refused(*case)


def test_every_specified_constraint_has_a_refusal():
    assert {(op.name, id) for op, _, id, _ in REFUSALS} == specified_constraints("dynamic")


@pytest.mark.parametrize("k", [np.uint8(200), np.int64(-(2**40)), np.uint64(2**63 + 1), np.int8(2)])
def test_any_integer_is_clamped(k):
    program = build_op(ops.DynamicTruncate(0), sp.f32[300], sp.TensorType(k.dtype, ()))
    x = np.zeros(300, np.float32)
    for run in (sp.lower(program), lambda *args: sp.evaluate(program, *args)):
        assert run(x, k)[0].shape == x[: int(k)].shape


@pytest.mark.parametrize("extreme", [snp.max, snp.min])
@pytest.mark.parametrize("derivative", [jax.jacfwd, jax.jacrev])
def test_the_extreme_of_nothing_has_no_derivative(extreme, derivative):
    fn = sp.lower(sp.trace(lambda x: extreme(x[x > 0], initial=0.0) + x.sum(), sp.f32[3]))
    assert_close(derivative(fn)(np.float32([-1, -1, -1])), np.ones(3, np.float32))


@pytest.mark.parametrize(
    "subscript", [np.s_[: sys.maxsize], np.s_[-sys.maxsize :], np.s_[:: sys.maxsize]]
)
def test_a_slice_far_beyond_a_cut(subscript):
    x = np.float32([-1, 2, -3])
    for type in (sp.f32[3], sp.f32["n"]):
        fn = sp.lower(sp.trace(lambda x: x[x < 0][subscript], type))
        assert_close(fn(x), x[x < 0][subscript])
