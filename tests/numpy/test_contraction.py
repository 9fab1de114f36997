import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog.errors import ArgumentError, ProgramBuildError
from tests.support import assert_close, build, run_both, type_of

CALLS = [
    *(
        ("matmul", shapes, {})
        for shapes in [
            [(3,), (3,)],
            [(2, 3), (3,)],
            [(3,), (4, 3, 2)],
            [(2, 0), (0, 3)],
            [(2, 3), (4, 3, 5)],
            [(4, 2, 3), (4, 3, 5)],
            [(1, 4, 2, 3), (6, 1, 3, 5)],
            [(1, 2, 3), (1, 1, 3, 1)],
            [(1, 2, 1), (0, 1, 2)],
        ]
    ),
    ("vecdot", [(2, 1, 3), (4, 3)], {}),
    ("vecdot", [(3, 2, 4), (3, 4)], {"axis": 0}),
    ("vecdot", [(5, 3, 2), (3, 1)], {"axis": -2}),
    ("dot", [(), (2, 3)], {}),
    ("dot", [(2, 3), (3,)], {}),
    ("dot", [(4, 2, 3), (5, 3, 2)], {}),
    ("inner", [(2, 3), ()], {}),
    ("inner", [(2, 3), (4, 5, 3)], {}),
    ("vdot", [(2, 3), (2, 3)], {}),
    ("vdot", [(2, 3), (3, 2)], {}),
    ("vdot", [(), (1,)], {}),
    ("outer", [(2, 3), (4,)], {}),
    ("outer", [(), (0,)], {}),
    ("tensordot", [(2, 3, 4), (3, 4, 5)], {}),
    ("tensordot", [(2,), (3,)], {"axes": 0}),
    ("tensordot", [(2, 3), (3, 2)], {"axes": (-1, 0)}),
    ("tensordot", [(2, 3, 4), (4, 5, 2)], {"axes": ([2, 0], [0, -1])}),
    ("kron", [(2, 3), (4, 2)], {}),
    ("kron", [(3,), (2, 1, 2)], {}),
    ("kron", [(), (2,)], {}),
    ("trace", [(3, 4)], {}),
    ("trace", [(3, 2, 4)], {"offset": -1, "axis1": -1, "axis2": 0}),
    ("trace", [(2, 2)], {"offset": 5}),
]


def sample(shape, dtype, rng):
    real, imaginary = rng.integers(-3, 4, (2, *shape))
    return np.asarray(real + 1j * imaginary if dtype == "complex64" else real).astype(dtype)


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize(("name", "shapes", "keywords"), CALLS)
def test_agrees_with_numpy(name, shapes, keywords, symbolic):
    rng = np.random.default_rng(0)
    for dtype in ("complex64", "int32", "bool"):
        arrays = [sample(shape, dtype, rng) for shape in shapes]
        types = [type_of(array, symbolic) for array in arrays]
        program = build(lambda *xs: getattr(snp, name)(*xs, **keywords), *types)
        expected = np.asarray(getattr(np, name)(*arrays, **keywords))
        narrowed = expected.astype(np.int32) if expected.dtype == np.int64 else expected
        assert_close(sp.evaluate(program, *arrays), narrowed)


@pytest.mark.parametrize(
    "shapes",
    [
        [("n", 3), (3, 2)],
        [("b", "n", 3), (3, 2)],
        [(1, "n", 3), (3, 2)],
        [("b", 4, "n", 3), ("b", 4, 3, "n")],
        [(3,), ("b", 3, 2)],
        [("b", "n", 3), (3,)],
    ],
)
def test_a_plain_matmul_is_one_op(shapes):
    program = build(lambda a, b: a @ b, *(sp.f32[shape] for shape in shapes))
    assert [operation.op.name for operation in program.operations] == ["dot_general"]
    assert program.operations[0].op.precision == "highest"


def test_only_a_literal_one_broadcasts():
    program = build(snp.matmul, sp.f32["a", 2, 3], sp.f32["b", 3, 2])
    assert list(program.guards) == [sp.Guard("a", "==", "b")]


def test_promotion_and_dtype():
    def products(x, y):
        return x @ y, x @ x, snp.matmul(x, x, dtype=sp.i32), snp.vecdot(x, x, dtype=sp.f32)

    x, y = np.int8([100, 100]), np.float16([1, 2])
    results = run_both(build(products, type_of(x), type_of(y)), x, y)
    expected = np.float16(300), np.int8(32), np.int32(20000), np.float32(20000)
    for actual, want in zip(results, expected, strict=True):
        assert_close(actual, want)


@pytest.mark.parametrize("name", ["matmul", "vecdot", "dot", "inner", "vdot", "tensordot"])
def test_precision_is_passed_on(name):
    program = build(lambda x: getattr(snp, name)(x, x, precision="high"), sp.f32[2, 2])
    assert program.outputs[0].producer.op.precision == "high"


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda x: x @ x, ProgramBuildError.Metadata),
        (lambda x: x @ 2.0, ProgramBuildError.Metadata),
        (lambda x: snp.vecdot(x, np.ones(1, "f")), ProgramBuildError.Metadata),
        (lambda x: snp.vecdot(x, np.ones((4, 3), "f")), ProgramBuildError.Metadata),
        (lambda x: snp.vecdot(x, x, axis=2), ProgramBuildError.Metadata),
        (lambda x: snp.vecdot(x, x, dtype=sp.i32), ArgumentError.InvalidValue),
        (lambda x: snp.vdot(x, np.ones(5, "f")), ProgramBuildError.Metadata),
        (lambda x: snp.dot(x, 2, precision="low"), ArgumentError.InvalidValue),
        (lambda x: snp.dot(x, x, out=x), ArgumentError.Signature),
        (lambda x: snp.tensordot(x, x, 3), ArgumentError.InvalidValue),
        (lambda x: snp.tensordot(x, x, 1.0), ArgumentError.WrongType),
        (lambda x: snp.tensordot(x, x, [0]), ArgumentError.InvalidValue),
        (lambda x: snp.tensordot(x, x, (None, None)), ArgumentError.InvalidValue),
        (lambda x: snp.tensordot(x, x, ([0, 1], [0])), ProgramBuildError.Metadata),
        (lambda x: snp.trace(x, 0, 1, 1), ProgramBuildError.Metadata),
    ],
)
def test_bad_input(call, error):
    with pytest.raises(error):
        build(call, sp.f32[2, 3])
