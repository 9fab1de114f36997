import itertools

import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog.errors import ArgumentError, InferenceError, ProgramBindingError, ProgramBuildError
from semprog.numpy._indexing import _at as at
from tests.support import assert_close, build, run_both, type_of

n, k = sp.dim("n"), sp.dim("k")
X = np.arange(120, dtype=np.int32).reshape(4, 5, 6)
BOTH = pytest.mark.parametrize("symbolic", [False, True], ids=["exact", "symbolic"])
S = np.s_


def names(program):
    return [operation.op.name for operation in program.operations]


def random_item(rng):
    match rng.integers(8):
        case 0:
            return None
        case 1:
            return int(rng.integers(-4, 4))
        case 2 | 3:
            return rng.integers(-4, 4, [(), (2,), (3, 1), (1,)][rng.integers(4)])
        case 4:
            return slice(None)
    start, stop = (rng.choice([None, None, -7, -3, -1, 0, 1, 3, 7]) for _ in range(2))
    return slice(start, stop, rng.choice([None, None, 2, -1, -3]))


def random_subscript(seed):
    rng = np.random.default_rng(seed)
    items = [random_item(rng) for _ in range(rng.integers(4))]
    if rng.random() < 0.4:
        items.insert(rng.integers(len(items) + 1), ...)
    return tuple(items)


MASK = np.array([True, False, True, True])
SUBSCRIPTS = [
    S[1, :, [0, 2]],
    S[:, 1, [0, -2]],
    S[:, [0, 1], ..., [2, 3]],
    S[:, [0, 1], None, [2, 3]],
    S[None, 1:, [[0], [4]], (1, 1, 2)],
    S[::-2, [1, 1], 1:4],
    S[[], 1],
    S[MASK],
    S[MASK.tolist(), ::2, [0, 1, 2]],
    S[1:, X[0] % 4 == 0],
    S[np.True_],
    S[:, np.False_, 1],
    S[np.uint8(2), range(3), np.int64(-1)],
    S[:, np.array([4, 0], np.uint64)],
    S[: 2**70, :: 2**20, :: -(2**20)],
    *map(random_subscript, range(60)),
]


def held(index):
    """The subscript with its arrays of integers as values."""

    def convert(item):
        is_integers = isinstance(item, np.ndarray) and item.dtype == np.int64
        return snp.add(item.astype(np.int32), 0) if is_integers else item

    return tuple(map(convert, index)) if isinstance(index, tuple) else index


@BOTH
@pytest.mark.parametrize("form", [lambda index: index, held], ids=["literals", "values"])
def test_subscripts_read_as_in_numpy(form, symbolic):
    program = build(lambda x: [x[form(index)] for index in SUBSCRIPTS], type_of(X, symbolic))
    sizes = {f"d{size}": size for size in X.shape}
    for value, result, index in zip(
        program.outputs, sp.evaluate(program, X), SUBSCRIPTS, strict=True
    ):
        assert_close(result, X[index])
        assert tuple(sp.types.dims.measure(extent, sizes) for extent in value.shape) == result.shape


def updates_for(index):
    return -np.arange(1, X[index].size + 1, dtype=np.int32).reshape(X[index].shape)


@BOTH
@pytest.mark.parametrize("form", [lambda index: index, held], ids=["literals", "values"])
def test_subscripts_update_as_in_numpy(form, symbolic):
    def function(x):
        return [at(x)[form(index)].add(snp.add(x[form(index)], 1)) for index in SUBSCRIPTS]

    results = sp.evaluate(build(function, type_of(X, symbolic)), X)
    for result, index in zip(results, SUBSCRIPTS, strict=True):
        expected = X.flatten()
        np.add.at(expected, np.ravel(X[index]), np.ravel(X[index]) + 1)
        assert_close(result, expected.reshape(X.shape))


def test_the_backends_agree_on_subscripts():
    chosen = SUBSCRIPTS[:12]

    def function(x):
        return [(x[index], at(x)[index].set(updates_for(index))) for index in chosen]

    for (_, result), index in zip(run_both(build(function, type_of(X)), X), chosen, strict=True):
        expected = X.copy()
        expected[index] = updates_for(index)
        assert_close(result, expected)


def test_slices_clamp_at_every_size_without_guards():
    bounds = [None, -3, -1, 0, 2, 4]
    slices = [slice(*parts) for parts in itertools.product(bounds, bounds, [1, 2, -1, -2])]
    program = build(lambda x: [x[item] for item in slices], sp.i32[n])
    assert not program.guards
    for x in (np.arange(size, dtype=np.int32) for size in range(7)):
        assert [y.tolist() for y in sp.evaluate(program, x)] == [x[s].tolist() for s in slices]


def test_the_slices_of_a_stencil_have_one_shape():
    program = build(lambda x: [x[2:], x[1:-1], x[:-2], x[1:][:-1], x[-2:0:-1]], sp.f32[n])
    assert {value.shape for value in program.outputs} == {(sp.types.dims.max_dim(n - 2, 0),)}


def test_dims_serve_as_indices_and_bounds():
    def function(x, y):
        k = y.shape[0]
        return [x[:k], x[k:], x[-k:], x[:-k], x[k::-1], x[k // 2 : k], x[k - 1], x[-k]]

    program = build(function, sp.i32[n], sp.i32[k])
    x = np.arange(5, dtype=np.int32)
    for y in (x[:1], x[:3], x):
        results = sp.evaluate(program, x, y)
        assert [r.tolist() for r in results] == [r.tolist() for r in function(x, y)]


@pytest.mark.parametrize(
    ("index", "guards"),
    [
        (0, [n >= 1]),
        (-1, [n >= 1]),
        (n - 1, [n >= 1]),
        (2, [n >= 3]),
        (k, [n > k]),
        (S[:k], []),
        (S[-k:], [k >= 1]),
        (S[: k - 2], [k >= 2]),
        (MASK, [sp.Guard(n, "==", 4), n >= 1]),
        ([0, 2], [n >= 3, n >= 1]),
    ],
    ids=str,
)
def test_guards(index, guards):
    program = build(lambda x, y: x[index], sp.f32[n], sp.f32[k])
    assert set(program.guards) == set(guards)


def test_a_literal_update_is_guarded():
    program = build(lambda x: at(x)[-2].set(1), sp.i32[n])
    assert sp.evaluate(program, [0, 0, 0]).tolist() == [0, 1, 0]
    with pytest.raises(ProgramBindingError.GuardViolated):
        sp.evaluate(program, [0])


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x, i: x[...][:, :][:n][:, :9], []),
        (lambda x, i: x[1:, ::2], ["slice"]),
        (lambda x, i: x[::-1], ["reverse"]),
        (lambda x, i: x[:, None], ["reshape"]),
        (lambda x, i: x[-1], ["slice", "reshape"]),
        (lambda x, i: x[i], ["gather"]),
        (lambda x, i: snp.take(x, i, 1), ["gather"]),
        (lambda x, i: snp.take_along_axis(x, i), ["gather"]),
    ],
)
def test_no_needless_op(function, expected):
    assert names(build(function, sp.f32[n, 4], sp.u32[n, 2])) == expected


@BOTH
def test_an_index_in_a_value_wraps_once_and_then_clamps_or_drops(symbolic):
    x = np.arange(200, dtype=np.int32)
    signed = [np.array([-1, np.iinfo(t).min, np.iinfo(t).max], t) for t in ("i1", "i4", "i8")]
    unsigned = [np.array([1, 199, np.iinfo(t).max], t) for t in ("u1", "u4", "u8")]
    arrays = [x, *signed, *unsigned]

    def function(x, *indices):
        pairs = [x[None][[0], i] for i in indices]
        return [(x[i], pair, at(x)[i].set(-1)) for i, pair in zip(indices, pairs, strict=True)]

    results = run_both(build(function, *(type_of(a, symbolic) for a in arrays)), *arrays)
    for indices, (read, pair, written) in zip(arrays[1:], results, strict=True):
        wrapped = [i + 200 * (i < 0) for i in indices.tolist()]
        assert read.tolist() == pair.tolist() == [min(max(i, 0), 199) for i in wrapped]
        assert set(np.flatnonzero(written < 0)) == {i for i in wrapped if 0 <= i < 200}


@pytest.mark.parametrize(
    ("method", "x", "y", "expected"),
    [
        ("set", [1.0, 2.0], [5, 6], [1.0, 6.0]),
        ("add", [1.0, 2.0], 0.5, [1.0, 3.0]),
        ("subtract", [1, 2], [5, 6], [1, -9]),
        ("multiply", [1, 2], [5, 6], [1, 60]),
        ("min", np.array([1, 2], np.int8), [255, 1], [1, 1]),
        ("max", [1, 2], [7, 6], [1, 7]),
        ("add", [False, False], [True, False], [False, True]),
        ("multiply", [True, True], [False, True], [True, False]),
    ],
)
def test_updates_meet_repeated_indices(method, x, y, expected):
    x = sp.ir.arrays.as_literal(x)
    program = build(lambda x: getattr(at(x)[[1, -1]], method)(y), type_of(x))
    assert_close(sp.evaluate(program, x), np.array(expected, x.dtype))


@pytest.mark.parametrize(
    ("index", "extent", "unique"),
    [
        (S[::2], n, True),
        (MASK, n, True),
        ([0, -1], 4, True),
        ([3, -1], 4, False),
        ([0, -1], n, False),
        ([1, 1], n, False),
    ],
    ids=str,
)
def test_distinct_literals_are_promised_unique(index, extent, unique):
    program = build(lambda x: at(x)[index].set(1), sp.f32[extent])
    assert program.outputs[0].producer.op.unique_indices is unique


@BOTH
def test_take(symbolic):
    inside, outside = np.array([[3, -4], [0, -1]], np.int32), np.array([-128, -2, 7, 127], np.int8)
    cases = [(inside, None), (outside, "clip"), (outside, "wrap"), (outside.view("u1"), "wrap")]
    for (indices, mode), axis in itertools.product(cases, [None, 0, -2]):

        def function(x, i, indices=indices, axis=axis, mode=mode):
            return [snp.take(x, j, axis, mode=mode) for j in (i, indices, int(indices.flat[1]))]

        program = build(function, type_of(X, symbolic), type_of(indices, symbolic))
        givens = indices, indices, indices.flat[1]
        for result, given in zip(sp.evaluate(program, X, indices), givens, strict=True):
            assert_close(result, np.take(X, given, axis, mode=mode or "raise"))


@BOTH
@pytest.mark.parametrize(
    ("x", "shape", "axis"),
    [(X, (4, 5, 2), -1), (X, (7, 1, 6), 0), (X[:1], (3, 0, 6), 1), (X, (9,), None)],
)
def test_take_along_axis(x, shape, axis, symbolic):
    indices = np.random.default_rng(0).integers(-4, 4, shape, np.int32)
    types = type_of(x, symbolic), type_of(indices, symbolic)
    program = build(lambda x, i: [snp.take_along_axis(x, j, axis) for j in (i, indices)], *types)
    for result in sp.evaluate(program, x, indices):
        assert_close(result, np.take_along_axis(x, indices, axis))


@BOTH
@pytest.mark.parametrize(
    ("starts", "window"),
    [((1, 2, 0), S[1:3, 2:3, :3]), ((-3, -1, 9), S[1:3, 4:, 3:]), ((-9, 0, -1), S[:2, :1, 3:])],
)
def test_dynamic_slices(starts, window, symbolic):
    def function(x, vector):
        forms = [starts, np.array(starts), vector, [vector[0], *starts[1:]]]
        zeros = np.zeros((2, 1, 3), np.int8)
        return [
            (snp.dynamic_slice(x, form, (2, 1, 3)), snp.dynamic_update_slice(x, zeros, form))
            for form in forms
        ]

    vector, expected = np.array(starts, np.int8), X.copy()
    expected[window] = 0
    program = build(function, type_of(X, symbolic), type_of(vector))
    for read, written in sp.evaluate(program, X, vector):
        assert_close(read, X[window])
        assert_close(written, expected)


INVALID = InferenceError.InvalidIndex
BAD = {
    "past the end": (lambda x, i: x[4], INVALID),
    "before the start": (lambda x, i: x[-5], INVALID),
    "past a symbolic end": (lambda x, i: x[:, n], INVALID),
    "in a list": (lambda x, i: x[[0, 4]], INVALID),
    "huge": (lambda x, i: x[np.array([2**64 - 1], np.uint64)], INVALID),
    "too many": (lambda x, i: x[0, 0, 0], INVALID),
    "two ellipses": (lambda x, i: x[..., ...], INVALID),
    "zero step": (lambda x, i: x[::0], INVALID),
    "float value": (lambda x, i: x[x], INVALID),
    "float array": (lambda x, i: x[np.zeros(2)], INVALID),
    "short mask": (lambda x, i: x[MASK[:3]], INVALID),
    "no broadcast": (lambda x, i: x[i, [0, 1]], InferenceError.ExtentMismatch),
    "float": (lambda x, i: x[1.0], ArgumentError.WrongType),
    "string": (lambda x, i: x["n"], ArgumentError.WrongType),
    "string array": (lambda x, i: x[np.array(["n"])], ArgumentError.WrongType),
    "identity of values": (lambda x, i: x[x == i], ArgumentError.WrongType),
    "float list": (lambda x, i: x[[0.5]], ArgumentError.InvalidValue),
    "ragged list": (lambda x, i: x[[[0], [0, 1]]], ArgumentError.WrongType),
    "float bound": (lambda x, i: x[1.5:], ArgumentError.WrongType),
    "value start": (lambda x, i: x[i[0] :], ArgumentError.WrongType),
    "value mask in an update": (lambda x, i: x.at[x < 0].set(0), ArgumentError.WrongType),
    "update out of range": (lambda x, i: at(x)[4].set(0), INVALID),
    "update shape": (lambda x, i: at(x)[:, 0].set(i), InferenceError.ExtentMismatch),
    "update rank": (lambda x, i: at(x)[0, 0].set(i), InferenceError.RankMismatch),
    "update kind": (lambda x, i: at(i)[0].set(0.5), InferenceError.DTypeMismatch),
    "promise": (lambda x, i: at(i)[0].set(0, unique_indices=1), ArgumentError.WrongType),
    "take axis": (lambda x, i: snp.take(x, i, 2), InferenceError.AxisOutOfRange),
    "take mode": (lambda x, i: snp.take(x, i, mode="raise"), ArgumentError.InvalidValue),
    "take mask": (lambda x, i: snp.take(x, MASK, 0), INVALID),
    "along rank": (lambda x, i: snp.take_along_axis(x, i), InferenceError.RankMismatch),
    "along range": (lambda x, i: snp.take_along_axis(i, [3]), INVALID),
    "starts count": (lambda x, i: snp.dynamic_slice(x, [0], (1, 1)), ArgumentError.InvalidValue),
    "starts vector": (lambda x, i: snp.dynamic_slice(x, i, (1, 1)), ArgumentError.InvalidValue),
    "sizes": (lambda x, i: snp.dynamic_slice(i, [0], (4,)), InferenceError.ExtentMismatch),
}


@pytest.mark.parametrize(("function", "error"), BAD.values(), ids=BAD)
def test_bad_input(function, error):
    wrapped = issubclass(error, InferenceError)
    with pytest.raises(ProgramBuildError.Metadata if wrapped else error) as caught:
        build(function, sp.f32[4, n], sp.i32[3])
    assert not wrapped or isinstance(caught.value.source, error)
    assert caught.value.location.file == __file__
