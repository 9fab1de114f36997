import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import semprog as sp
from semprog import ops
from semprog.backends.jax.tracer import Tracer
from semprog.errors import InferenceError, ProgramBindingError
from semprog.types.dtypes import BY_NAME
from tests.support import (
    assert_close,
    assert_refused,
    build_op,
    run_both,
    specified_constraints,
    type_of,
)

n, m = sp.dim("n"), sp.dim("m")
scalar, vector, matrix = sp.f32[()], sp.f32[3], sp.f32[2, 3]

REFUSALS = [
    (ops.Reshape((-2, -3)), [matrix], "C1", InferenceError.ExtentMismatch),
    (ops.Reshape((5,)), [matrix], "C2", InferenceError.ExtentMismatch),
    (ops.Reshape((n + 1,)), [sp.f32[n]], "C2", InferenceError.ExtentMismatch),
    (ops.Transpose((0,)), [matrix], "C1", InferenceError.RankMismatch),
    (ops.Transpose((0, 0)), [matrix], "C2", InferenceError.RepeatedAxis),
    (ops.Transpose((0, -1)), [matrix], "C2", InferenceError.AxisOutOfRange),
    (ops.BroadcastInDim((-1,)), [scalar], "C1", InferenceError.ExtentMismatch),
    (ops.BroadcastInDim((3,)), [vector], "C2", InferenceError.RankMismatch),
    (ops.BroadcastInDim((3, 2), (1, 0)), [matrix], "C3", InferenceError.InvalidAttribute),
    (ops.BroadcastInDim((3,), (1,)), [vector], "C3", InferenceError.AxisOutOfRange),
    (ops.BroadcastInDim((6,), (0,)), [vector], "C4", InferenceError.ExtentMismatch),
    (ops.Reverse((1,)), [vector], "C1", InferenceError.AxisOutOfRange),
    (ops.Reverse((0, 0)), [vector], "C1", InferenceError.RepeatedAxis),
    (ops.Slice((0,), (1,), ()), [vector], "C1", InferenceError.RankMismatch),
    (ops.Slice((0,), (1,), (0,)), [vector], "C2", InferenceError.InvalidAttribute),
    (ops.Slice((-1,), (1,), (1,)), [vector], "C3", InferenceError.ExtentMismatch),
    (ops.Slice((2,), (1,), (2,)), [vector], "C3", InferenceError.ExtentMismatch),
    (ops.Slice((0,), (n + 1,), (1,)), [sp.f32[n]], "C3", InferenceError.ExtentMismatch),
    (ops.Pad((0,), (0,), (0,)), [vector, sp.i32[()]], "C1", InferenceError.DTypeMismatch),
    (ops.Pad((0,), (0,), (0,)), [vector, sp.f32[1]], "C1", InferenceError.RankMismatch),
    (ops.Pad((0,), (0, 0), (0,)), [vector, scalar], "C2", InferenceError.RankMismatch),
    (ops.Pad((0,), (0,), (-1,)), [vector, scalar], "C3", InferenceError.InvalidAttribute),
    (ops.Pad((-2,), (-2,), (0,)), [vector, scalar], "C4", InferenceError.ExtentMismatch),
    (ops.Concatenate(0), [], "C1", InferenceError.InvalidAttribute),
    (ops.Concatenate(0), [vector, sp.i32[3]], "C2", InferenceError.DTypeMismatch),
    (ops.Concatenate(0), [vector, matrix], "C2", InferenceError.RankMismatch),
    (ops.Concatenate(0), [scalar], "C3", InferenceError.AxisOutOfRange),
    (ops.Concatenate(0), [sp.f32[1, n], matrix, sp.f32[2, 4]], "C4", InferenceError.ExtentMismatch),
    (ops.ExtractDiagonal(0, 1), [vector], "C1", InferenceError.AxisOutOfRange),
    (ops.ExtractDiagonal(1, 1), [matrix], "C1", InferenceError.RepeatedAxis),
    (ops.EmbedDiagonal(0, 1), [scalar], "C1", InferenceError.RankMismatch),
    (ops.EmbedDiagonal(0, 2), [vector], "C2", InferenceError.AxisOutOfRange),
    (ops.Tril(), [vector], "C1", InferenceError.RankMismatch),
    (ops.Triu(), [vector], "C1", InferenceError.RankMismatch),
]


@pytest.mark.parametrize("case", REFUSALS, ids=lambda case: f"{case[0].name}-{case[2]}")
def test_refusal(case):
    assert_refused(*case)


def test_every_specified_constraint_has_a_refusal():
    assert {(op.name, id) for op, _, id, _ in REFUSALS} == specified_constraints("shape")


def every_op(rows, columns):
    """One program of all ops, on a matrix `x` and a scalar `p`, for a given dtype."""

    def make(dtype):
        b = sp.Builder()
        x, p = b.input("x", dtype[rows, columns]), b.input("p", dtype[()])
        uses = [
            (ops.Reshape((columns, rows)), x),
            (ops.Transpose((1, 0)), x),
            (ops.BroadcastInDim((rows, 2, columns), (0, 2)), x),
            (ops.Reverse((1, 0)), x),
            (ops.Slice((rows // 2, 0), (rows, columns), (1, 2)), x),
            (ops.Pad((columns, -1), (0, 2), (1, 0)), x, p),
            (ops.Concatenate(1), x, x),
            (ops.ExtractDiagonal(1, 0, -1), x),
            (ops.EmbedDiagonal(2, 0, 1), x),
            (ops.Tril(columns - rows), x),
            (ops.Triu(1), x),
        ]
        return b.freeze([b.add_op(*use)[0] for use in uses])

    return make


def every_op_in_jax(x, p):
    rows, columns = x.shape
    return [
        x.reshape(columns, rows),
        x.T,
        jnp.stack([x, x], 1),
        x[::-1, ::-1],
        x[rows // 2 :, ::2],
        lax.pad(x, p, [(columns, 0, 1), (-1, 2, 0)]),
        jnp.concatenate([x, x], 1),
        jnp.diagonal(x, -1, 1, 0),
        jax.vmap(lambda row: jnp.diag(row, 1))(x).transpose(2, 0, 1),
        jnp.tril(x, columns - rows),
        jnp.triu(x, 1),
    ]


def extremes(dtype):
    if dtype.kind in ("float", "complex"):
        return np.array([-0.0, np.nan, -np.inf, 1.5, np.inf, -0.0]).astype(dtype.storage)
    if dtype.kind == "bool":
        return np.array([1, 1, 0, 1, 0, 1], bool)
    limits = np.iinfo(dtype.storage)
    return np.array([limits.max, limits.min, 1, 2, limits.max - 1, 3], dtype.storage)


@pytest.mark.parametrize("dtype", BY_NAME.values(), ids=str)
def test_backends_agree_bit_for_bit(dtype):
    program, x = every_op(2, 3)(dtype), extremes(dtype).reshape(2, 3)
    p = np.asarray(x[0, 0])
    results = zip(program.outputs, sp.evaluate(program, x, p), sp.lower(program)(x, p), strict=True)
    for value, want, have in results:
        assert type_of(want) == type_of(have) == value.type
        assert np.asarray(have).tobytes() == want.tobytes()


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0), (1, 1), (4, 3)])
def test_symbolic_extents(shape):
    program = every_op(n, m)(sp.f32)
    assert not program.guards
    x, p = np.arange(1, np.prod(shape) + 1, dtype=np.float32).reshape(shape), np.float32(-1)
    exact = sp.evaluate(every_op(*shape)(sp.f32), x, p)
    for have, want in zip(run_both(program, x, p), exact, strict=True):
        assert_close(have, want)


def test_results_gradients_and_batches_match_jax():
    x, p = np.random.default_rng(0).normal(size=(2, 4, 3)).astype(np.float32), np.float32(0.5)

    def run(function):
        def loss(x, p):
            results = function(x, p)
            ramps = (jnp.cos(jnp.arange(y.size, dtype=y.dtype)) for y in results)
            return sum(y.ravel() @ ramp for y, ramp in zip(results, ramps, strict=True)), results

        return jax.jit(jax.vmap(jax.grad(loss, (0, 1), has_aux=True), (0, None)))(x, p)

    jax.tree.map(assert_close, run(sp.lower(every_op(n, m)(sp.f32))), run(every_op_in_jax))


def test_rules_take_the_symbolic_sizes_of_jax():
    program, sizes = every_op(n, m)(sp.f32), jax.export.symbolic_shape("n, m")
    tracer = Tracer(dict(zip("nm", sizes, strict=True)))
    specs = jax.ShapeDtypeStruct(sizes, np.float32), jax.ShapeDtypeStruct((), np.float32)
    exported = jax.export.export(jax.jit(lambda *xs: tracer.call(program, xs)))(*specs)
    x, p = np.arange(12, dtype=np.float32).reshape(3, 4), np.float32(-1)
    jax.tree.map(assert_close, exported.call(x, p), sp.evaluate(program, x, p))


def test_pad_puts_each_element_at_its_index():
    b, expected = sp.Builder(), []
    padding, outputs = b.input("p", sp.i32[()]), []
    arrays = [np.arange(1, size + 1, dtype=np.int32) for size in (0, 1, 3)]
    inputs = [b.input(f"x{array.size}", type_of(array)) for array in arrays]
    for (x, array), low, high, gap in itertools.product(
        zip(inputs, arrays, strict=True), (-8, -1, 2), (-4, 0, 9), (0, 2)
    ):
        if (extent := low + array.size + gap * max(array.size - 1, 0) + high) >= 0:
            placed = {low + i * (gap + 1): element for i, element in enumerate(array)}
            expected.append([placed.get(index, -1) for index in range(extent)])
            outputs += b.add_op(ops.Pad((low,), (high,), (gap,)), x, padding)
    assert [y.tolist() for y in run_both(b.freeze(outputs), -1, *arrays)] == expected


def test_offsets_beyond_the_operand():
    b, x = sp.Builder(), np.arange(1, 7, dtype=np.int32).reshape(2, 3)
    value = b.input("x", sp.i32[n, m])
    makers = (ops.Tril, ops.Triu, lambda offset: ops.ExtractDiagonal(0, 1, offset))
    outputs = [b.add_op(make(k), value)[0] for k in (2**70, -(2**32)) for make in makers]
    whole, zero = x.tolist(), [[0] * 3] * 2
    assert [y.tolist() for y in run_both(b.freeze(outputs), x)] == [
        whole,
        zero,
        [],
        zero,
        whole,
        [],
    ]


@pytest.mark.parametrize(
    ("op", "types", "guard"),
    [
        (ops.Reshape((2, n // 2)), [sp.f32[n]], sp.Guard(n % 2, "==", 0)),
        (ops.BroadcastInDim((3,), (0,)), [sp.f32[n]], sp.Guard(n, "==", 3)),
        (ops.Slice((2,), (n,), (1,)), [sp.f32[n]], n >= 2),
        (ops.Pad((-2,), (0,), (0,)), [sp.f32[n], scalar], n >= 2),
        (ops.Concatenate(1), [sp.f32[n, 1], matrix], sp.Guard(n, "==", 2)),
    ],
    ids=lambda item: getattr(item, "name", ""),
)
def test_an_undecided_relation_is_guarded(op, types, guard):
    program = build_op(op, *types)
    assert list(program.guards) == [guard]
    arrays = [np.zeros([1 if e == n else e for e in t.shape], np.float32) for t in types]
    with pytest.raises(ProgramBindingError.GuardViolated):
        sp.evaluate(program, *arrays)
