import itertools
import operator

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import semprog as sp
from semprog import ops
from semprog.backends.jax.table import RULES as JAX_RULES
from semprog.errors import InferenceError as E
from semprog.errors import ProgramBindingError
from semprog.types.dtypes import BY_NAME, INTEGER
from tests.support import (
    Unary,
    assert_close,
    assert_refused,
    build,
    build_op,
    on_cpu,
    run_both,
    specified_constraints,
    type_of,
)

n = sp.dim("n")
f32, i32 = sp.f32, sp.i32
ELEMENT, START = f32[()], i32[()]
INDEX_DTYPES = [dtype.storage for dtype in BY_NAME.values() if dtype.kind in INTEGER]
COMBINERS = {
    "set": lambda old, new: new,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "min": min,
    "max": max,
}


class Noisy(Unary):
    family = "test.noisy.v1"
    effects = (sp.Effect.write(sp.Resource("test.console.v1")),)


SECOND = build(lambda old, new: [new], ELEMENT, ELEMENT)
NOISY = build(lambda old, new: new.builder.add_op(Noisy(), new), ELEMENT, ELEMENT)


def layout_refusals(make, *updates):
    """Breaches of C1 to C5, for `make(window, collapsed, index_map, **more)`."""
    x, rows = f32[4, 3], ((1,), (0,), (0,))
    cases = [
        (make(*rows), f32[2, 1], "C1", E.UnsupportedDType),
        (make(*rows), i32[2, 2], "C2", E.ExtentMismatch),
        (make(*rows, index_vector_dim=3), i32[2, 1], "C2", E.AxisOutOfRange),
        (make((1,), (0,), (2,)), i32[2, 1], "C3", E.AxisOutOfRange),
        (make((), (1, 0), (0,)), i32[2, 1], "C3", E.InvalidAttribute),
        (make((), (0,), (0,)), i32[2, 1], "C4", E.RankMismatch),
        (make((2,), (0,), (0,)), i32[2, 1], "C4", E.AxisOutOfRange),
        (make((), (0,), (0,), (1,), (0,)), i32[2, 1], "C5", E.ExtentMismatch),
        (make((), (0,), (0,), (1,), (1,)), i32[2, 1], "C5", E.InvalidAttribute),
        (make((), (0,), (0,), (1,), ()), i32[2, 1], "C5", E.InvalidAttribute),
    ]
    return [(op, [x, indices, *updates], id, cause) for op, indices, id, cause in cases]


def scatter_refusals(make):
    rows = make((1,), (0,), (0,))
    return [
        *layout_refusals(make, f32[2, 3]),
        (rows, [f32[4, 3], i32[2, 1], f32[2]], "C6", E.RankMismatch),
        (rows, [f32[4, 3], i32[2, 1], i32[2, 3]], "C6", E.DTypeMismatch),
        (rows, [f32[4, 3], i32[2, 1], f32[5, 3]], "C6", E.ExtentMismatch),
        (rows, [f32[4, n], i32[2, 1], f32[2, n + 1]], "C7", E.ExtentMismatch),
    ]


def scatter_with(*bodies):
    return lambda *numbers, **more: ops.ScatterWith(bodies, *numbers, **more)


POINTS, POINT_TYPES = ((), (0,), (0,)), [f32[4], i32[2, 1], f32[2]]
REFUSALS = [
    (ops.DynamicSlice(()), [], "C1", E.InvalidAttribute),
    (ops.DynamicSlice((1,)), [f32[2]], "C1", E.InvalidAttribute),
    (ops.DynamicSlice((1,)), [f32[2], ELEMENT], "C2", E.UnsupportedDType),
    (ops.DynamicSlice((1,)), [f32[2], i32[1]], "C2", E.RankMismatch),
    (ops.DynamicSlice((n + 1,)), [f32[n], START], "C3", E.ExtentMismatch),
    (ops.DynamicSlice((-1,)), [f32[2], START], "C3", E.ExtentMismatch),
    (ops.DynamicUpdateSlice(), [f32[2], f32[1]], "C1", E.InvalidAttribute),
    (ops.DynamicUpdateSlice(), [f32[2], f32[1], sp.bool_[()]], "C2", E.UnsupportedDType),
    (ops.DynamicUpdateSlice(), [f32[2], ELEMENT, START], "C3", E.RankMismatch),
    (ops.DynamicUpdateSlice(), [f32[2], i32[1], START], "C4", E.DTypeMismatch),
    *layout_refusals(lambda *a, **more: ops.Gather(*a[:3], (1, 3), *a[3:], **more)),
    (ops.Gather(*POINTS, (1, 1)), POINT_TYPES[:2], "C6", E.RankMismatch),
    (ops.Gather(*POINTS, (2,)), POINT_TYPES[:2], "C6", E.InvalidAttribute),
    (ops.Gather(*POINTS, (1,)), [f32[0], i32[2, 1]], "C7", E.ExtentMismatch),
    (ops.Gather((1,), (), (0,), (5,)), POINT_TYPES[:2], "C7", E.ExtentMismatch),
    *scatter_refusals(ops.Scatter),
    (
        ops.Scatter(*POINTS, combine="add"),
        [sp.bool_[4], i32[1], sp.bool_[()]],
        "C8",
        E.UnsupportedDType,
    ),
    *scatter_refusals(scatter_with(SECOND)),
    (scatter_with(SECOND, SECOND)(*POINTS), POINT_TYPES, "C8", E.InvalidAttribute),
    (scatter_with(SECOND)(*POINTS), POINT_TYPES[:2], "C8", E.InvalidAttribute),
    (scatter_with(SECOND)(*POINTS), [*POINT_TYPES, ELEMENT], "C9", E.BodyMismatch),
    (
        scatter_with(build(lambda *xs: xs, ELEMENT, ELEMENT))(*POINTS),
        POINT_TYPES,
        "C9",
        E.BodyMismatch,
    ),
    (scatter_with(NOISY)(*POINTS), POINT_TYPES, "C10", E.InvalidAttribute),
]


@pytest.mark.parametrize("case", REFUSALS, ids=lambda case: f"{case[0].name}-{case[2]}")
def test_refusal(case):
    assert_refused(*case)


def test_every_specified_constraint_has_a_refusal():
    assert {(op.name, id) for op, _, id, _ in REFUSALS} == specified_constraints("indexing")


def run_all(cases, symbolic=False):
    """The result of each `(op, *arrays)`, from one program on which both backends agree."""
    b, outputs, arguments = sp.Builder(), [], []
    for op, *arrays in cases:
        types = enumerate((type_of(array, symbolic) for array in arrays), len(arguments))
        outputs += b.add_op(op, *(b.input(f"x{i}", type) for i, type in types))
        arguments += arrays
    return run_both(b.freeze(outputs), *arguments)


def random_case(rng):
    """Dimension numbers of every form, with an operand, indices, window sizes and updates."""
    shape = rng.integers(1, 5, rng.integers(0, 4)).tolist()
    roles = rng.choice(["window", "collapsed", "batching"], len(shape), p=[0.5, 0.3, 0.2])
    window, collapsed, batching = (
        np.flatnonzero(roles == role).tolist() for role in ("window", "collapsed", "batching")
    )
    index_map = [
        axis for axis in rng.permutation(window + collapsed).tolist() if rng.random() < 0.8
    ]
    sizes = [int(rng.integers(1, e + 1)) if axis in window else 1 for axis, e in enumerate(shape)]
    batch = rng.integers(2, 4, len(batching) + rng.integers(0, 3)).tolist()
    paired = rng.permutation(len(batch))[: len(batching)].tolist()
    for axis, other in zip(batching, paired, strict=True):
        batch[other] = shape[axis]
    indices = rng.choice([-1, 0, 0, 0, 1, 1, 2, 4], (*batch, len(index_map))).astype(np.int32)
    vector = int(rng.integers(0, len(batch) + 1))
    indices = np.moveaxis(indices, -1, vector)
    if len(index_map) == 1 and vector == len(batch):
        indices = indices[..., 0]
    window_dims = sorted(rng.permutation(len(batch + window))[: len(window)].tolist())
    for position, axis in zip(window_dims, window, strict=True):
        batch.insert(position, sizes[axis])
    paired = [axis + (axis >= vector) for axis in paired]
    numbers = window_dims, collapsed, index_map, batching, paired, vector
    x, updates = (np.asarray(rng.integers(-99, 99, s), np.int32) for s in (shape, batch))
    return numbers, x, indices, sizes, updates


def elements(numbers, rank, indices, shape):
    """For each element of the windows tensor, in turn: its index, its start and its offset."""
    window_dims, collapsed, index_map, batching, paired, vector = numbers
    indices = indices[..., None] if vector == indices.ndim else indices
    kept = [axis for axis in range(rank) if axis not in collapsed + batching]
    found = []
    for index in np.ndindex(shape):
        batch = [i for axis, i in enumerate(index) if axis not in window_dims]
        where = (*batch[:vector], slice(None), *batch[vector:])
        start, offset = np.zeros((2, rank), int)
        start[index_map] = indices[where]
        start[batching] = [where[axis] for axis in paired]
        offset[kept] = [index[axis] for axis in window_dims]
        found.append((batch, index, start, offset))
    return [item[1:] for item in sorted(found, key=lambda item: item[:2])]


def looped_scatter(combine, numbers, x, indices, sizes, updates):
    result = x.copy()
    for index, start, offset in elements(numbers, x.ndim, indices, updates.shape):
        if all(start >= 0) and all(start + sizes <= x.shape):
            place = tuple(start + offset)
            new = combine(int(result[place]), int(updates[index]))
            result[place] = (new + 2**31) % 2**32 - 2**31
    return result


CASES = [random_case(np.random.default_rng(seed)) for seed in range(24)]


def test_gather_matches_a_loop():
    cases = [(ops.Gather(*d[:3], sizes, *d[3:]), x, i) for d, x, i, sizes, _ in CASES]
    for result, (numbers, x, indices, sizes, like) in zip(run_all(cases), CASES, strict=True):
        assert result.shape == like.shape
        for index, start, offset in elements(numbers, x.ndim, indices, like.shape):
            clamped = np.clip(start, 0, np.subtract(x.shape, sizes)).astype(int)
            assert result[index] == x[tuple(clamped + offset)]


def test_scatter_matches_a_loop():
    chosen = [
        *zip(itertools.repeat("set"), CASES),
        *zip(itertools.cycle(list(COMBINERS)[1:]), CASES),
    ]
    cases = [(ops.Scatter(*d, combine), x, i, y) for combine, (d, x, i, _, y) in chosen]
    for result, (combine, case) in zip(run_all(cases), chosen, strict=True):
        assert_close(result, looped_scatter(COMBINERS[combine], *case))


def test_a_body_meets_updates_in_order_and_sees_captures():
    body = build(lambda old, new, k: [old * k + new], START, START, START)
    three = np.array(3, np.int32)
    cases = [(ops.ScatterWith((body,), *d), x, i, y, three) for d, x, i, _, y in CASES[:6]]
    for result, case in zip(run_all(cases), CASES, strict=False):
        assert_close(result, looped_scatter(lambda old, new: old * 3 + new, *case))


@pytest.mark.parametrize("dtype", INDEX_DTYPES, ids=str)
def test_extreme_indices_clamp_or_drop(dtype):
    limits, extent = np.iinfo(dtype), 300  # More than eight bits can count.
    listed = [limits.min, limits.max, limits.max - 1, -1, 100, 298, 2**31, 2**32 + 5, 5 - 2**32]
    numbers = sorted({i for i in listed if limits.min <= i <= limits.max})
    x, indices = np.arange(extent, dtype=np.int32), np.array(numbers, dtype)
    ones, rows = np.ones((len(numbers), 2), np.int32), ((1,), (), (0,), (), (), 1)
    scalars = [np.array(i, dtype) for i in numbers]
    gathered, added, replaced, *sliced = run_all(
        [
            (ops.Gather(*rows[:3], (2,), *rows[3:]), x, indices),
            (ops.Scatter(*rows, "add"), x, indices, ones),
            (ops.Scatter(*rows, "set"), x, indices, -ones),
            *((ops.DynamicSlice((2,)), x, i) for i in scalars),
            *((ops.DynamicUpdateSlice(), x, -ones[0], i) for i in scalars),
        ]
    )
    windows = [[first, first + 1] for first in (min(max(i, 0), extent - 2) for i in numbers)]
    hits = np.bincount(
        [i + k for i in numbers if 0 <= i < extent - 1 for k in (0, 1)], None, extent
    )
    assert gathered.tolist() == [s.tolist() for s in sliced[: len(numbers)]] == windows
    assert [np.flatnonzero(s < 0).tolist() for s in sliced[len(numbers) :]] == windows
    assert (added - x).tolist() == hits.tolist()
    assert replaced.tolist() == np.where(hits, -1, x).tolist()


def test_batching_axes_may_be_longer_than_the_index_dtype_counts():
    x, indices = np.arange(600, dtype=np.int32).reshape(300, 2), np.ones((300, 1), np.int8)
    numbers = (), (1,), (1,)
    gather, scatter = ops.Gather(*numbers, (1, 1), (0,), (0,)), ops.Scatter(*numbers, (0,), (0,))
    gathered, scattered = run_all([(gather, x, indices), (scatter, x, indices, x[:, 0])])
    assert_close(gathered, x[:, 1])
    assert_close(scattered, x[:, [0, 0]])


def test_every_window_counts_when_index_vectors_are_empty():
    indices, updates = np.zeros((3, 0), np.int32), np.array([1, 2, 4], np.int32)
    scalar, vector = np.array(8, np.int32), np.array([8, 8], np.int32)
    cases = [
        (ops.Scatter((), (), (), combine="add"), scalar, indices, updates),
        (ops.Scatter((), (0,), (), combine="sub"), vector, indices, updates),
        (ops.Scatter((1,), (), ()), vector, indices, updates.repeat(2).reshape(3, 2)),
    ]
    assert [result.tolist() for result in run_all(cases)] == [15, [1, 8], [4, 4]]


def test_starts_may_differ_in_dtype():
    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    starts = np.array(2**32 - 1, np.uint32), np.array(-128, np.int8)
    assert run_all([(ops.DynamicSlice((1, 2)), x, *starts)])[0].tolist() == [[8, 9]]


def test_every_dtype():
    indices, cases, expected = np.array([[2], [0], [2]], np.int32), [], []
    answers = {"set": [0, 2, 1], "max": [1, 2, 3], "add": [1, 2, 6]}
    for dtype in BY_NAME.values():
        x, y = np.array([[1, 2, 3], [2, 0, 1]]).astype(dtype.storage)
        cases.append((ops.Gather(*POINTS, (1,)), x, indices))
        expected.append(x[[2, 0, 2]])
        for combine in list(answers)[: 2 if dtype == sp.bool_ else 3]:
            cases.append((ops.Scatter(*POINTS, combine=combine), x, indices, y))
            expected.append(np.array(answers[combine]).astype(dtype.storage))
    for result, want in zip(run_all(cases), expected, strict=True):
        assert_close(result, want)


@pytest.mark.parametrize("dtype", [sp.f32, sp.bf16], ids=str)
def test_nan_and_signed_zeros(dtype):
    x = np.array([0.0, -0.0, np.nan, 1.0, -0.0, np.inf], dtype.storage)
    y = np.array([-0.0, 0.0, 1.0, np.nan, -0.0, -np.inf], dtype.storage)
    indices = np.arange(6, dtype=np.int32)[:, None]
    answers = {
        "min": [-0.0, -0.0, np.nan, np.nan, -0.0, -np.inf],
        "max": [0.0, 0.0, np.nan, np.nan, -0.0, np.inf],
        "set": y.astype(float).tolist(),
    }
    for combine, answer in answers.items():
        program = build_op(ops.Scatter(*POINTS, combine=combine), *map(type_of, (x, indices, y)))
        for (result,) in sp.evaluate(program, x, indices, y), sp.lower(program)(x, indices, y):
            assert repr(np.asarray(result).astype(float).tolist()) == repr(answer)


@pytest.mark.parametrize("symbolic", [False, True])
def test_empty_tensors(symbolic):
    none, some = np.zeros(0, np.float32), np.ones(3, np.float32)
    nowhere, somewhere = np.zeros((0, 1), np.int32), np.zeros((3, 1), np.int32)
    cases = [
        (ops.Gather(*POINTS, (1,)), none, nowhere),
        (ops.Gather((1,), (), (0,), (0,)), none, somewhere),
        (ops.Gather((), (1,), (1,), (1, 1), (0,), (0,)), np.zeros((0, 3), np.float32), nowhere),
        (ops.Scatter(*POINTS), none, somewhere, some),
        (ops.Scatter(*POINTS, combine="add"), some, nowhere, none),
        (scatter_with(SECOND)(*POINTS), some, nowhere, none),
        (ops.DynamicSlice((0,)), none, np.array(5, np.int32)),
        (ops.DynamicUpdateSlice(), some, none, np.array(5, np.int32)),
    ]
    results = [result.tolist() for result in run_all(cases, symbolic)]
    assert results == [[], [[]] * 3, [], [], [1] * 3, [1] * 3, [], [1] * 3]


def test_an_empty_axis_is_guarded_only_when_it_is_read():
    program = build_op(ops.Gather(*POINTS, (1,)), f32[n], i32["k", 1])
    with pytest.raises(ProgramBindingError.GuardViolated):
        sp.evaluate(program, np.zeros(0, np.float32), np.zeros((1, 1), np.int32))
    assert not build_op(ops.Gather(*POINTS, (1,)), f32[5], i32["k", 1]).guards
    assert not build_op(ops.Gather(*POINTS, (1,)), f32[5], i32["b", "k", 1]).guards


def rule(op):
    return lambda *arrays: JAX_RULES[type(op)](op, *arrays)


ROWS = (1,), (0,), (0,)
X, Y = np.random.default_rng(0).normal(size=(2, 4, 3)).astype(np.float32)
REPEATED, DISTINCT = np.array([[[2], [0], [2], [9]], [[2], [0], [1], [9]]], np.int32)


@pytest.mark.parametrize("combine", COMBINERS)
def test_scatter_has_the_gradient_of_lax(combine):
    indices, unique = (DISTINCT, True) if combine == "mul" else (REPEATED, False)
    plain = lax.scatter if combine == "set" else getattr(lax, f"scatter_{combine}")
    numbers = lax.ScatterDimensionNumbers(*ROWS)
    functions = [
        rule(ops.Scatter(*ROWS, combine=combine, unique_indices=unique)),
        lambda *arrays: plain(*arrays, numbers, unique_indices=unique, mode="drop"),
    ]

    def gradients(function):
        return jax.grad(lambda x, y: jnp.sum(function(x, jnp.asarray(indices), y) * X), (0, 1))(
            X, Y
        )

    ours, theirs = (lambda f=f: jnp.stack(gradients(f)) for f in functions)
    assert_close(jax.jit(ours)(), on_cpu(theirs))


def test_a_clamped_read_has_the_gradient_of_what_it_read():
    gather = rule(ops.Gather(*ROWS, (1, 3)))
    gradient = jax.jit(jax.grad(lambda x, i: gather(x, i).sum()))(X, REPEATED)
    assert gradient[:, 0].tolist() == [1, 0, 2, 1]


def test_ordered_set_can_be_batched_and_exported():
    op = ops.Scatter(*ROWS)
    program = build_op(op, f32[n, 3], i32["k", 1], f32["k", 3])
    expected = [sp.evaluate(program, X, i, Y)[0] for i in (REPEATED, DISTINCT)]
    batched = jax.jit(jax.vmap(rule(op), (None, 0, None)))(X, np.stack([REPEATED, DISTINCT]), Y)
    assert_close(batched, np.stack(expected))
    shapes = jax.export.symbolic_args_specs((X, REPEATED, Y), ("n, 3", "k, 1", "k, 3"))
    assert_close(jax.export.export(jax.jit(rule(op)))(*shapes).call(X, REPEATED, Y), expected[0])


def test_a_body_with_unique_indices():
    body = build(lambda old, new: [old * new + new], ELEMENT, ELEMENT)
    (result,) = run_all([(scatter_with(body)(*ROWS, unique_indices=True), X, DISTINCT, Y)])
    assert_close(result, np.concatenate([(X[:3] + 1) * Y[[1, 2, 0]], X[3:]]))
