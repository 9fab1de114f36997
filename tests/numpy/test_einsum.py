import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import semprog as sp
import semprog.numpy as snp
from semprog.errors import ArgumentError, ProgramBindingError, ProgramBuildError
from tests.benchmarks import einsum as benchmark
from tests.support import assert_close, build, run_both, type_of


def integers(shapes, dtype=np.int32):
    rng = np.random.default_rng(0)
    return [np.asarray(rng.integers(-3, 4, shape)).astype(dtype) for shape in shapes]


def program_of(subscripts, *types, **keywords):
    return build(lambda *xs: snp.einsum(subscripts, *xs, **keywords), *types)


def names(program):
    return [operation.op.name for operation in program.operations]


@st.composite
def problems(draw):
    """Subscripts and shapes, with repeated labels, ellipses, and extents of 0 and 1."""
    size = {label: draw(st.sampled_from([2, 3, 2, 3, 1, 0])) for label in "abcdeF01"}
    inputs, shapes = [], []
    for _ in range(draw(st.integers(1, 5))):
        before, after = draw(st.text("abcdeF", max_size=3)), draw(st.text("abcdeF", max_size=1))
        stacked = draw(st.sampled_from(["", "", "", "1", "01"]))
        ones = draw(st.text("abcdeF01", max_size=1))
        inputs.append(before + "..." * bool(stacked) + after)
        shapes.append([1 if label in ones else size[label] for label in before + stacked + after])
    subscripts = ",".join(inputs)
    if draw(st.booleans()):
        labels = draw(st.permutations(sorted(set(subscripts) - set(".,"))))
        output = labels[: draw(st.integers(0, len(labels)))]
        output.insert(draw(st.integers(0, len(output))), "...")
        subscripts += "->" + "".join(output)
    return subscripts, shapes


@settings(max_examples=6 * settings().max_examples)
@given(problems(), st.booleans(), st.booleans(), st.sampled_from(["int8", "float32", "bool"]))
def test_agrees_with_numpy(problem, symbolic, optimize, dtype):
    subscripts, shapes = problem
    arrays = integers(shapes, dtype)
    program = program_of(subscripts, *(type_of(x, symbolic) for x in arrays), optimize=optimize)
    assert_close(sp.evaluate(program, *arrays), np.einsum(subscripts, *arrays))
    assert not program.guards


NETWORK = "abc,cde,zefa,zbg,gdh,zh->fz"
SHAPES = [(2, 3, 4), (4, 2, 3), (5, 3, 2, 2), (5, 3, 4), (4, 2, 3), (5, 3)]
PATH = [(0, 1), (1, 2, 3), (0,), (2, 0), (0, 1)]


@pytest.mark.parametrize(
    "optimize",
    [True, False, "greedy", "optimal", "dp", ("greedy", 10), PATH, ["einsum_path", *PATH]],
    ids=str,
)
def test_every_way_to_give_a_path(optimize):
    arrays = integers(SHAPES)
    program = program_of(NETWORK, *map(type_of, arrays), optimize=optimize)
    assert_close(sp.evaluate(program, *arrays), np.einsum(NETWORK, *arrays))
    dots = [o for o in program.operations if o.op.name == "dot_general"]
    assert dots and all(x.ndim <= 3 for dot in dots for x in (*dot.operands, *dot.results))


def test_backends_agree_on_symbolic_extents():
    arrays = integers(SHAPES, np.float32)
    run_both(program_of(NETWORK, *(type_of(x, symbolic=True) for x in arrays)), *arrays)


@pytest.mark.parametrize(
    ("long", "optimize", "first"),
    [
        (50, True, "x0 x1"),
        (1, True, "x1 x2"),
        ("n", True, "x0 x1"),
        (sp.dim("n", max=1), True, "x1 x2"),
        (1, False, "x0 x1"),
        (50, [(1, 2), (0, 1)], "x1 x2"),
    ],
)
def test_the_path_decides_which_product_comes_first(long, optimize, first):
    program = program_of("ij,jk,kl", sp.f32[4, 9], sp.f32[9, 4], sp.f32[4, long], optimize=optimize)
    assert sorted(x.name for x in program.operations[0].operands) == first.split()


@pytest.mark.parametrize(
    ("subscripts", "expected"),
    [
        ("ij->ij", []),
        ("ji", ["transpose"]),
        ("ij->i", ["reduce_sum"]),
        ("ii->i", ["extract_diagonal"]),
        ("ij,ij->ij", ["mul"]),
        ("ij,jk->ki", ["dot_general"]),
        ("bhqd,bhkd->bhqk", ["dot_general"]),
        ("i,j", ["broadcast_in_dim", "broadcast_in_dim", "mul"]),
        ("ij,kj,kl", ["dot_general", "dot_general"]),
    ],
)
def test_no_needless_op(subscripts, expected):
    types = [sp.f32[("n",) * len(labels)] for labels in subscripts.split("->")[0].split(",")]
    assert names(program_of(subscripts, *types)) == expected


def test_any_labels():
    a, b = integers([(2, 3), (3, 4)])

    def spellings(x, y):
        return [
            snp.einsum("ïÿ, ÿ中 -> 中ï", x, y),
            snp.einsum("β0,0Z", x, y),
            snp.einsum(x, [900, 1], y, [1, 70]),
            snp.einsum(x, [..., "inner"], y, ("inner", 5), [5, ...]),
        ]

    for result in sp.evaluate(build(spellings, type_of(a), type_of(b)), a, b):
        assert_close(result, (a @ b).T)


def test_more_labels_than_numpy_has():
    def power(x):
        return snp.einsum(*(item for i in range(80) for item in (x, [i, i + 1])))

    assert sp.evaluate(build(power, sp.i32[2, 2]), [[1, 1], [0, 1]]).tolist() == [[1, 80], [0, 1]]


def test_each_label_is_guarded_even_where_axes_are_merged():
    program = program_of(
        "ab,abc,c", sp.f32["n", "m"], sp.f32["p", "q", 2], sp.f32[2], optimize=False
    )
    with pytest.raises(ProgramBindingError.GuardViolated):
        sp.evaluate(program, *integers([(2, 3), (3, 2, 2), (2,)], np.float32))
    with pytest.raises(ProgramBindingError.GuardViolated):
        sp.evaluate(program_of("ii", sp.f32["n", 3]), np.ones((2, 3), np.float32))


@pytest.mark.parametrize("subscripts", ["i->", "i,i", "i,j->", "ij,i->", "i,i->i", "i,i,i"])
def test_a_wider_dtype_holds_every_step(subscripts):
    arrays = [np.full((2,) * len(s), 100, np.int8) for s in subscripts.split("->")[0].split(",")]
    program = program_of(subscripts, *map(type_of, arrays), dtype=sp.i32)
    assert_close(sp.evaluate(program, *arrays), np.einsum(subscripts, *arrays, dtype=np.int32))


def test_precision_reaches_every_product():
    program = program_of("ij,jk,kl", *[sp.f32[2, 2]] * 3, precision="high")
    assert [operation.op.precision for operation in program.operations] == ["high", "high"]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda x: snp.einsum(x), ArgumentError.InvalidValue),
        (lambda x: snp.einsum("ij,jk", x), ArgumentError.InvalidValue),
        (lambda x: snp.einsum("ij->k", x), ArgumentError.InvalidValue),
        (lambda x: snp.einsum("ij->ii", x), ArgumentError.InvalidValue),
        (lambda x: snp.einsum("ij->i->j", x), ArgumentError.InvalidValue),
        (lambda x: snp.einsum("..j", x), ArgumentError.InvalidValue),
        (lambda x: snp.einsum("...j...", x), ArgumentError.InvalidValue),
        (lambda x: snp.einsum("...j->j", x), ArgumentError.InvalidValue),
        (lambda x: snp.einsum(x, x), ArgumentError.WrongType),
        (lambda x: snp.einsum(x, [0, 1.5]), ArgumentError.WrongType),
        (lambda x: snp.einsum("i", x), ProgramBuildError.Metadata),
        (lambda x: snp.einsum("ijk...", x), ProgramBuildError.Metadata),
        (lambda x: snp.einsum("ii", x), ProgramBuildError.Metadata),
        (lambda x: snp.einsum("ij,jk", x, x), ProgramBuildError.Metadata),
        (lambda x: snp.einsum("ij", x, precision="low"), ArgumentError.InvalidValue),
        (lambda x: snp.einsum("ij", x, optimize="best"), ArgumentError.InvalidValue),
        (lambda x: snp.einsum("ij", x, optimize=1.5), ArgumentError.WrongType),
        (lambda x: snp.einsum("ij,ij", x, x, optimize=[]), ArgumentError.InvalidValue),
        (lambda x: snp.einsum("ij,ij", x, x, optimize=[0, 1]), ArgumentError.WrongType),
        (lambda x: snp.einsum("ij,ij", x, x, optimize=[(0, 0)]), ArgumentError.InvalidValue),
        (lambda x: snp.einsum("ij,ij", x, x, optimize=[(0, 2)]), ArgumentError.InvalidValue),
    ],
)
def test_bad_input(call, error):
    with pytest.raises(error):
        build(call, sp.f32[2, 3])


def test_the_benchmark_runs(tmp_path, monkeypatch):
    paths = {"opt_flops": {"path": [[0, 1]] * 5}}
    instance = {"format_string": NETWORK, "shapes": SHAPES, "dtype": "float64", "paths": paths}
    (tmp_path / "small.json").write_text(json.dumps(instance))
    monkeypatch.setattr(benchmark, "LEAST_SECONDS", 0)
    row, _ = benchmark.measure(tmp_path)
    assert row[0] == "small" and float(row[-1]) < 1e-12
