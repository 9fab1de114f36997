import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog.errors import ArgumentError, InferenceError, ProgramBindingError, ProgramBuildError
from semprog.ir.nests import flatten
from semprog.types.dtypes import BY_NAME, WIDE
from tests.support import assert_close, build, run_both

X = np.array([[1.5, -2.0, 3.0], [4.0, 0.0, 6.5]], np.float32)

# `x` is `X`; `n` is 5, `m` is 3 and `o` is 0, as integers in one run and as dimensions in another.
CASES = """
asarray(1); asarray(2.5); asarray(1j); asarray([]); asarray([[], []]); asarray([True, False])
asarray([1, 2.5]); asarray(range(3)); asarray(n); asarray([n, 2]); asarray([[n], [0.5]])
asarray(x); asarray([x, x]); asarray([x, np.ones((2, 3), np.float32)]); asarray(x, np.int8)
asarray([x[0, 0], n, True]); asarray([x[0], (1, 2, m)]); asarray(np.float16(2))
asarray([np.uint8(1), np.uint8(2)]); asarray([1.9, -1.9], np.int8); asarray([2, 0.0], bool)
asarray(True, bool); asarray(np.sqrt(2)); asarray(n, np.float16); asarray(np.ones(2), np.float32)
asarray(np.array([1.5, 0]), np.int16); asarray([2**32 - 1], np.uint32); asarray([n, o], bool)
array([1, 2], ndmin=3); array(x, dtype=np.complex64)
zeros(3); zeros((n, 2), np.uint8); zeros(()); zeros((o, m), bool); ones([n], np.complex64)
full((n, 2), 7); full(2, True); full(n, -np.inf); full(2, 2.7, np.int32); full((2, 2, 3), x)
full(m, n); full((n, 2), [1, 2]); zeros_like(x); zeros_like([1, 2]); ones_like(x, bool)
ones_like(x, shape=n); full_like(x, n); full_like(np.zeros(2, np.int8), 2.5); zeros_like([x, x])
arange(n); arange(o); arange(m, n); arange(n, m); arange(n, -1, -1); arange(-n, n, 3)
arange(n, o, -2); arange(1, 20, m); arange(20, 1, -m); arange(n, n + 3); arange(-n); arange(2.5)
arange(0, n, 0.5); arange(n, 0.2, -0.25); arange(0, m, 0.1); arange(-1, 1, 0.1); arange(1, 4000, 2)
arange(n, dtype=np.float16); arange(1, n, 2, np.float16); arange(n, 0, -2, np.uint8)
arange(-100, 25 * n, 50, np.int8); arange(0.5, 2000); arange(2**31 - 1, 2**31 - n, -1)
arange(np.int64(2), stop=n); arange(m, dtype=np.complex64)
linspace(0, 1); linspace(0, 1, n); linspace(-1, n, 4); linspace(2, 3, n, endpoint=False)
linspace(2, 3, o); linspace(2, 3, n - 4); linspace(x, 10, n); linspace(x[0], x, m, axis=-1)
linspace(0, 1, 2000); linspace(-5, 5, 4, dtype=np.int8); linspace(0, 1j, n); linspace(1j, 2, 3)
linspace(0, 1, n, dtype=np.float16); linspace([0, 1], 2, 3, axis=1)
eye(n); eye(m, n, 1); eye(n, k=-m, dtype=bool); eye(o); identity(n, np.int8)
tri(n); tri(m, n, n - m); tri(2, k=-1, dtype=bool)
meshgrid(x[0], x); meshgrid(x[0], x, [1, 2], indexing='ij'); meshgrid(x[0], x, sparse=True)
meshgrid(x[0]); meshgrid(x[0], 1, x[:0])
""".replace(";", "\n").split("\n")[1:-1]

SIZES = {"n": 5, "m": 3, "o": 0}
ARGUMENTS = X, np.zeros(tuple(SIZES.values()), bool)
NARROW = {"int64": np.int32, "float64": np.float32, "complex128": np.complex64}


def call(xp, case, x, sized):
    sizes = dict(zip(SIZES, sized.shape, strict=True))
    return eval(f"xp.{case.strip()}", {"xp": xp, "np": np, "x": x, **sizes})


def program_of(cases, symbolic=False):
    types = sp.f32[X.shape], sp.bool_[tuple(SIZES if symbolic else SIZES.values())]
    return build(lambda *values: [call(snp, case, *values) for case in cases], *types)


@pytest.mark.parametrize("symbolic", [False, True], ids=["exact", "symbolic"])
@pytest.mark.parametrize("case", CASES, ids=str.strip)
def test_agrees_with_numpy_in_32_bits(case, symbolic):
    program = program_of([case], symbolic)
    actual, expected = sp.evaluate(program, *ARGUMENTS), call(np, case, *ARGUMENTS)
    for have, want in zip(flatten(actual)[0], flatten(expected)[0], strict=True):
        assert_close(have, want.astype(NARROW.get(want.dtype.name, want.dtype)))


def test_both_backends_give_the_inferred_types():
    run_both(program_of(CASES, symbolic=True), *ARGUMENTS)


def test_64_bits_come_only_from_an_array_or_on_request():
    narrow = program_of(["asarray(np.ones(2), 'f32')", "full(2, np.float64(1))", "linspace(0, 1)"])
    assert not WIDE & {y.dtype for operation in narrow.operations for y in operation.results}
    cases = [
        "asarray(np.array([0.1]))",
        "asarray([2**40 + 3], np.int64)",
        "full(2, 0.1, 'float64')",
    ]
    cases += ["arange(2**40, 2**40 + n, dtype=np.int64)", "linspace(0, 0.1, n, dtype=np.float64)"]
    for case, have in zip(cases, sp.evaluate(program_of(cases, True), *ARGUMENTS), strict=True):
        assert_close(have, call(np, case, *ARGUMENTS))


def test_every_dtype_has_its_numpy_name_and_can_be_filled():
    for dtype in BY_NAME.values():
        assert getattr(snp, dtype.storage.name.replace("bool", "bool_")) is dtype
        assert_close(
            sp.evaluate(build(lambda d=dtype: snp.eye(2, dtype=d))), np.eye(2, dtype=dtype)
        )


def test_constants():
    assert (snp.pi, snp.e, snp.inf, snp.newaxis) == (np.pi, np.e, np.inf, None)
    assert np.isnan(snp.nan)


def test_a_large_tensor_is_not_a_large_constant():
    cases = ["zeros((10**6, 10**6))", "eye(10**6)", "arange(5, 10**9)", "linspace(0, 1, 10**9)"]
    held = [operation.op.attributes.get("value") for operation in program_of(cases).operations]
    assert {array.size for array in held if array is not None} == {1}


@pytest.mark.parametrize("case", ["arange(n)", "arange(2, 9)", "asarray([[1, 2]])", "asarray(n)"])
def test_one_op(case):
    assert len(program_of([case], symbolic=True).operations) == 1


def test_linspace_ends_exactly_at_stop():
    program = program_of(["linspace(x[0, 0], 0.1, 42)", "linspace(0.3, 0.1, 9 * n)"], symbolic=True)
    for results in (sp.evaluate(program, *ARGUMENTS), sp.lower(program)(*ARGUMENTS)):
        assert [y[-1] for y in results] == [np.float32(0.1)] * 2


@pytest.mark.parametrize(
    "case",
    [
        "arange(30 * n, dtype=np.int8)",
        "arange(1, -n, -1, np.uint8)",
        "arange(0, 9, o)",
        "arange(9, 0, -o)",
        "arange(0, 3 * o, o)",
        "arange(0, 1 - o, o)",
        "zeros(m - n)",
        "linspace(0, 1, m - n)",
    ],
)
def test_what_depends_on_sizes_is_guarded(case):
    program = program_of([case], symbolic=True)
    with pytest.raises(ProgramBindingError.GuardViolated):
        sp.evaluate(program, *ARGUMENTS)


BAD = {
    ArgumentError.InvalidValue: """asarray(2**31); asarray([300], np.uint8); full(2, -1, np.uint8)
        asarray(1j, np.float32); full(2, np.nan, np.int32); arange(0, 5, 0); arange(np.inf)
        arange(120, 130, dtype=np.int8); meshgrid(x, indexing='yx'); arange(0, 1, 1e-320)
        linspace(0, 300, 3, dtype=np.uint8); array(x, ndmin=-1); array(x, ndmin=10**12)""",
    ArgumentError.WrongType: """asarray(None); asarray('1'); asarray([1, None], np.int32)
        asarray([[1], [1, 2]]); asarray(x == x); asarray(x == x, np.float32); zeros(2.0); zeros(x)
        zeros(2, 3); arange(x[0, 0]); arange(1j); arange(True); linspace(0, 1, 2.5); eye(2, k=0.5)
        linspace(0, 1, 2, 'no'); meshgrid(x, sparse='no'); zeros_like({})
        asarray(np.array(['a']))""",
    ArgumentError.Signature: "zeros(2, order='F'); linspace(0, 1, retstep=True); full(2)",
    InferenceError.ExtentMismatch: """zeros(-1); full(2, x[0]); asarray([x[0], [1, 2]]); eye(-1)
        arange(200, dtype=np.int8); linspace(0, 1, -1); linspace(x, [1, 2])""",
    InferenceError.RankMismatch: "asarray([x, 1]); full(3, x)",
    InferenceError.UnsupportedDType: """arange(2, dtype=bool); arange(0, 2, 0.5, np.int32)
        linspace(x, 9, dtype=np.int32); linspace(0, 1j, dtype=np.float32)""",
    InferenceError.AxisOutOfRange: "linspace(0, 1, axis=1)",
}


@pytest.mark.parametrize(
    ("case", "error"),
    [(case.strip(), e) for e, text in BAD.items() for case in text.replace(";", "\n").split("\n")],
)
def test_bad_input(case, error):
    inferred = issubclass(error, InferenceError)
    with pytest.raises(ProgramBuildError.Metadata if inferred else error) as caught:
        program_of([case])
    assert not inferred or isinstance(caught.value.source, error)
