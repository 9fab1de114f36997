"""Each case is an expression in `xp`, which is NumPy in one run and `semprog.numpy` in another."""

import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog.errors import (
    ArgumentError,
    DimensionError,
    InferenceError,
    ProgramBindingError,
    ProgramBuildError,
)
from semprog.ir.nests import flatten
from tests.support import assert_close, build, run_both, type_of

n = sp.dim("n")

ARRAYS = {
    "s": np.array(7, np.int32),
    "v": np.array([3, 1, 4, 1, 5], np.int32),
    "x": np.arange(12, dtype=np.int32).reshape(3, 4) ** 2,
    "t": np.arange(24, dtype=np.int32).reshape(2, 3, 4),
    "c": np.arange(3, dtype=np.int32).reshape(1, 3, 1),
    "z": np.zeros((0, 4), np.int32),
    "b": np.array([True, True, False, True]),
}

CASES = """
reshape(t, -1); reshape(t, (-1, 2)); reshape(x, x.size); reshape(s, (1, -1)); reshape(z, (2, -1))
reshape(t, (t.shape[0], -1)); reshape(t, shape=[x.shape[1], -1]); reshape(x, np.array([2, 6]))
ravel(t); ravel(s); ravel(z)
transpose(t); transpose(t, (1, -1, 0)); transpose(s); permute_dims(t, [2, 0, 1])
matrix_transpose(t); swapaxes(t, 0, -1); swapaxes(t, 1, 1)
moveaxis(t, 0, -1); moveaxis(t, (0, 1), (2, 0)); moveaxis(t, [], [])
expand_dims(x, -1); expand_dims(x, (3, 0)); expand_dims(s, 0); expand_dims(x, ())
squeeze(c); squeeze(c, -1); squeeze(c, (0, 2)); squeeze(x); squeeze(c, ())
broadcast_to(c, t.shape); broadcast_to(s, 3); broadcast_to(b, z.shape)
broadcast_arrays(c, b, s); broadcast_arrays(x)
atleast_1d(s); atleast_1d(s, x); atleast_2d(s, v, t)
concatenate([x, z, x]); concatenate((t, t), -1); concatenate([x, s], None); concat([v])
concatenate([v, [1, 2]], dtype=np.float32); concatenate([b, b]); concatenate([v, b])
stack([x, x]); stack((x, x, x), axis=-1); stack([s, s]); stack([z]); stack([b], dtype=np.int8)
hstack([s, v]); hstack([x, x]); vstack([b, x]); vstack([s, s]); unstack(c); unstack(c, axis=-1)
split(x, 2, 1); split(v, 1); split(z, 3); split(v, [1, 3]); split(v, [4, 2, 9]); split(v, [])
split(v, (-9, -2)); split(v, np.array([2])); split(v, [x.shape[0]]); split(v, [-x.shape[0]])
array_split(v, 3); array_split(x, 5); array_split(x, 3, axis=-1)
flip(t); flip(t, 1); flip(t, (-1, 0)); flip(s); flip(c); flip(z)
roll(v, 2); roll(v, -7); roll(x, 5); roll(x, 1, 0); roll(t, (1, -2), (1, 2)); roll(t, 1, (0, 2))
roll(x, (1, 2), 1); roll(x, (1, 1), (1, 1)); roll(z, 3, 0); roll(v, x.shape[0]); roll(s, 1)
tile(v, 2); tile(x, 2); tile(v, (2, 1, 3)); tile(c, (2, 2, 2)); tile(x, (0, 1)); tile(s, ())
tile(x, (v.shape[0], 1)); repeat(x, 2); repeat(x, 3, 0); repeat(c, 2, -1); repeat(s, 3)
repeat(v, 0); repeat(v, x.shape[0])
pad(x, 1); pad(x, (1, 2)); pad(x, ((1, 0), (0, 2))); pad(x, [[1], [2]]); pad(t, ((1, 2),))
pad(z, 1); pad(b, 1); pad(x, np.array([[1, 0], [2, 3]])); pad(v, (0, x.shape[0])); pad(s, 1)
pad(x, 1, constant_values=s); pad(x, 1, constant_values=(-1, 2.5)); pad(b, 1, constant_values=True)
pad(x, 2, constant_values=((1, 2), (3, 4))); pad(z, ((0, 0), (1, 2)), 'reflect')
diagonal(x); diagonal(x, 2); diagonal(t, -1, -1, 0); diagonal(x, 9); diagonal(z)
diag(v); diag(v, -2); diag(b, 1); diag(x, 1); diag(v, x.shape[0]); diag(x, 1 - t.shape[0])
tril(t); tril(x, -1); triu(x, 1); triu(z); tril(x, x.shape[1] - x.shape[0])
diff(v); diff(x, 2, 0); diff(v, 7); diff(z, axis=0); diff(b); diff(v, 0, prepend=s)
diff(x, prepend=s); diff(x, axis=0, prepend=x, append=s)
""".replace(";", "\n").split("\n")[1:-1]


def call(xp, case, arrays):
    return eval(f"xp.{case.strip()}", {"xp": xp, "np": np, "n": n, **arrays})


def program_of(cases, symbolic):
    def calls(*values):
        return [call(snp, case, dict(zip(ARRAYS, values, strict=True))) for case in cases]

    return build(calls, *(type_of(array, symbolic) for array in ARRAYS.values()))


@pytest.mark.parametrize("symbolic", [False, True], ids=["exact", "symbolic"])
@pytest.mark.parametrize("case", CASES, ids=str.strip)
def test_agrees_with_numpy(case, symbolic):
    (actual,) = sp.evaluate(program_of([case], symbolic), *ARRAYS.values())
    expected = call(np, case, ARRAYS)
    assert isinstance(actual, list | tuple) == isinstance(expected, list | tuple)
    for have, want in zip(flatten(actual)[0], flatten(expected)[0], strict=True):
        assert_close(have, want)


def test_both_backends_give_the_inferred_types():
    run_both(program_of(CASES, symbolic=True), *ARRAYS.values())


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric", "wrap"])
@pytest.mark.parametrize("size", [1, 2, 4])
def test_pad_modes_at_any_width(mode, size):
    x = np.arange(size * 3, dtype=np.int32).reshape(size, 3)

    def pads(xp, x):
        return [xp.pad(x, width, mode) for width in (1, (3, 0), (4, 11), (2, 2 * x.shape[0]))]

    for type in (type_of(x), sp.i32[n, 3]):
        actual = sp.evaluate(build(lambda x: pads(snp, x), type), x)
        for have, want in zip(actual, pads(np, x), strict=True):
            assert_close(have, want)


@pytest.mark.parametrize(
    ("count", "cases"),
    [
        (0, "reshape(x, x.shape); ravel(v); transpose(v); moveaxis(t, 1, 1); squeeze(x); flip(s)"),
        (0, "concatenate([x]); tile(x, 1); repeat(v, 1); roll(x, 0, 0); pad(x, 0); split(v, 1)"),
        (1, "reshape(t, -1); transpose(x); transpose(t); swapaxes(t, 0, 1); expand_dims(x, 0)"),
        (1, "concatenate([x, x]); flip(t); diagonal(t); diag(v); tril(x); repeat(c, 2, 0)"),
        (2, "tile(x, (2, 3)); repeat(x, 2, 1); pad(x, 1); split(v, [2])"),
    ],
)
def test_no_needless_op_or_guard(count, cases):
    for case in cases.split(";"):
        program = program_of([case], symbolic=True)
        assert (len(program.operations), list(program.guards)) == (count, []), case


def test_reshape_divides_symbolic_extents_exactly():
    program = build(lambda x: [x := snp.reshape(x, (-1, 2)), snp.reshape(x, (n, -1))], sp.f32[n, 6])
    assert [y.shape for y in program.outputs] == [(3 * n, 2), (n, 6)]
    assert not program.guards


@pytest.mark.parametrize(
    "case",
    [
        "reshape(v, (2, -1))",
        "split(v, 2)",
        "split(v, [z.shape[0] - 1])",
        "split(v, [-z.shape[0]])",
        "stack([v, b])",
        "broadcast_to(v, 4)",
        "pad(z, 1, 'edge')",
        "pad(v, z.shape[0] - 1)",
        "tile(z, (z.shape[0] - 1, 1))",
    ],
)
def test_what_depends_on_sizes_is_guarded(case):
    program = program_of([case], symbolic=True)
    with pytest.raises(ProgramBindingError.GuardViolated):
        sp.evaluate(program, *ARRAYS.values())


BAD = {
    ArgumentError.InvalidValue: """reshape(x, (-1, -1)); reshape(z, (0, -1)); squeeze(x, 0)
        moveaxis(t, (0, 1), 2); concatenate([]); split(v, 0); roll(t, (1, 2, 3), (0, 1))
        pad(x, 1, 'mean'); pad(x, (1, 2, 3)); pad(t, ((1, 1), (1, 1))); diff(v, -1)
        pad(x, 1, constant_values=2**40); pad(x, 1, constant_values=np.nan)""",
    ArgumentError.WrongType: """reshape(x, v); reshape(x, 12.0); ravel(None); ravel('x')
        expand_dims(x, None); moveaxis(x, None, None); concatenate(iter([x])); split(v, 2.5)
        pad(x, 1.5); pad(x, [[[1]]]); repeat(v, [1.5]); tril(x, 0.5); stack([x, True])
        flip(x, True); split(v, s); concatenate([v], dtype='word')""",
    ArgumentError.Signature: """reshape(x, 12, order='F'); transpose(x, 1, 0); stack([x], out=x)
        pad(x, 1, 'edge', constant_values=1); pad(x, 1, 'reflect', reflect_type='odd')""",
    InferenceError.ExtentMismatch: """reshape(x, 5); reshape(x, (5, -1)); reshape(x, (-2, -1))
        broadcast_to(x, (3, 1)); broadcast_arrays(x, v); stack([v, b]); split(v, 2); pad(x, -1)
        concatenate([x, z], 1); tile(z, (-1, 1)); repeat(v, -1); pad(z, 1, 'wrap')""",
    InferenceError.RankMismatch: """transpose(t, (1, 0)); matrix_transpose(v); diag(t); tril(v)
        broadcast_to(x, 4); concatenate([x, v]); stack([x, v]); hstack([x, v])""",
    InferenceError.AxisOutOfRange: """swapaxes(x, 0, 2); expand_dims(x, -4); concatenate([s, s])
        stack([x], 3); unstack(s); roll(x, 1, 2); diagonal(v); diff(s); repeat(x, 2, 2)""",
    InferenceError.RepeatedAxis: "transpose(x, (0, 0)); flip(x, (1, -1)); diagonal(x, 0, 1, -1)",
}


@pytest.mark.parametrize(
    ("case", "error"),
    [(case.strip(), e) for e, text in BAD.items() for case in text.replace(";", "\n").split("\n")],
)
def test_bad_input(case, error):
    inferred = issubclass(error, InferenceError)
    with pytest.raises(ProgramBuildError.Metadata if inferred else error) as caught:
        program_of([case], symbolic=False)
    assert not inferred or isinstance(caught.value.source, error)


def test_what_needs_a_literal_extent():
    with pytest.raises(DimensionError.NotConcrete):
        build(snp.unstack, sp.f32[n])
    with pytest.raises(ArgumentError.InvalidValue):
        build(lambda x: snp.squeeze(x, 0), sp.f32[n])


def test_joining_promotes_and_takes_rows():
    program = build(
        lambda x: [snp.concatenate(x), snp.stack([1.5, n, snp.ravel(x)[0]])], sp.i8[2, n]
    )
    rows, mixed = sp.evaluate(program, np.array([[1, 2], [3, 4]], np.int8))
    assert_close(rows, np.array([1, 2, 3, 4], np.int8))
    assert_close(mixed, np.array([1.5, 2, 1], np.float32))


def test_queries_need_no_builder():
    (x,) = build(lambda x: x, sp.f32[n, 3]).inputs
    assert (snp.shape(x), snp.ndim(x), snp.size(x), snp.size(x, -1)) == ((n, 3), 2, 3 * n, 3)
    assert [snp.shape(a) for a in (2**70, n, [[1, 2]], np.zeros(4))] == [(), (), (1, 2), (4,)]
