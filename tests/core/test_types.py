"""Dtypes, tensor types and dimensions. Symbolic arithmetic is held to plain integers."""

import copy
import itertools
import operator
import pickle

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import semprog as sp
from semprog.errors import ArgumentError, DimensionError
from semprog.types.dims import measure, strongest, substitute, tidied
from semprog.types.dtypes import BY_NAME
from tests.core.support import refused

n, m, k = sp.dim("n"), sp.dim("m"), sp.dim("k", max=5)
DIMS = {"n": n, "m": m, "k": k, "min": sp.min_dim, "max": sp.max_dim}
SIZES = [
    dict(zip("nmk", sizes, strict=True))
    for sizes in itertools.product((0, 1, 2, 3, 7, 50), (0, 1, 2, 9), (0, 1, 4, 5))
]
FORMS = ["({} + {})", "({} - {})", "({} * {})", "min({}, {})", "max({}, {})"]
DIVISORS = st.sampled_from(["2", "3", "4", "-2", "(m + 1)", "(k + 2)", "(n*m + 1)"])
MORE = settings(max_examples=max(150, settings().max_examples))

expressions = st.recursive(
    st.sampled_from("nmk") | st.integers(-3, 6).map("({})".format),
    lambda inner: (
        st.builds(str.format, st.sampled_from(FORMS), inner, inner)
        | st.builds(str.format, st.sampled_from(["({} // {})", "({} % {})"]), inner, DIVISORS)
    ),
    max_leaves=6,
)


def values(expression):
    code = compile(expression, "<expression>", "eval")
    return [eval(code, {}, sizes) for sizes in SIZES]


@MORE
@given(expressions)
def test_arithmetic_and_printing_agree_with_integers(expression):
    extent, expected = eval(expression, {}, DIMS), values(expression)
    assert [measure(extent, sizes) for sizes in SIZES] == expected
    assert values(str(extent)) == expected
    assert [substitute(extent, sizes) for sizes in SIZES[::7]] == expected[::7]
    assert pickle.loads(pickle.dumps(extent)) == extent


@MORE
@given(expressions, st.sampled_from(["==", "<=", ">="]), expressions)
def test_proofs_are_sound(lhs, relation, rhs):
    guard = sp.Guard(eval(lhs, {}, DIMS), relation, eval(rhs, {}, DIMS))
    truths = values(f"{lhs} {relation} {rhs}")
    assert guard.decide() is None or set(truths) == {guard.decide()}
    assert values(str(tidied(guard))) == truths


@given(expressions, st.lists(st.tuples(st.sampled_from(["==", "<=", ">="]), st.integers(0, 4))))
def test_the_strongest_guards_say_what_all_do(expression, bounds):
    guards = [sp.Guard(eval(expression, {}, DIMS), *bound) for bound in bounds]
    kept, everything = (" and ".join(["True", *map(str, g)]) for g in (strongest(guards), guards))
    assert values(kept) == values(everything)


@pytest.mark.parametrize(
    ("relation", "answer"),
    [
        ("n >= 0", True),
        ("n >= 1", None),
        ("n < 0", False),
        ("k <= 5", True),
        ("k > 5", False),
        ("k * n <= 5 * n", True),
        ("n % 4 < 4", True),
        ("n // 2 <= n", True),
        ("n // 2 + (n + 1) // 2 >= n - 1", True),
        ("n // 2 >= n // 3", True),
        ("(n // 2) * m <= n * m", True),
        ("(n // 2) * (k - 2) >= 0", None),
        ("min(n, m) <= max(n, 3)", True),
        ("min(1, m * n) <= n", True),
        ("min(1, k * n) <= k", True),
        ("min(2, m * n) <= n", None),
        ("min(1, m * n + k) <= n", None),
    ],
)
def test_what_is_decided(relation, answer):
    assert eval(relation, {}, DIMS).decide() is answer


def test_forms_are_canonical():
    assert (n + 1) * (n - 1) == n**2 - 1 == n ** np.int64(2) - 1
    assert (type(n - n), (2 * n + 1) // 2, n * m // m, +n) == (int, n, n, n)
    assert sp.min_dim(n, m) == sp.min_dim("m", "n")
    assert (sp.min_dim(k, 9), abs(-n), divmod(n, 2)) == (k, n, (n // 2, n % 2))
    assert n != m and n != 3 and k != sp.dim("k")
    assert len({n >= 1, n > 0, sp.Guard(1, "<=", "n"), 2 * n >= 1}) == 1
    assert sp.Guard(2 * n, "==", 2 * m + 1).decide() is False
    assert [sp.Guard(n + 1, "==", size).decide() for size in (0, 1)] == [False, None]
    assert strongest([n <= 6, m >= 1, n <= 5, sp.Guard(m, "==", 2)]) == [
        n <= 5,
        sp.Guard(m, "==", 2),
    ]


@pytest.mark.parametrize("dtype", BY_NAME.values(), ids=str)
def test_dtypes_equal_numpys(dtype):
    own = dtype.storage
    assert dtype == own and own == dtype and dtype == own.type and hash(dtype) == hash(own)
    assert np.zeros(1, dtype).dtype == own
    assert sp.TensorType(own, [2]) is dtype[2] is sp.TensorType(own.type, (np.int64(2),))
    assert pickle.loads(pickle.dumps(dtype)) is dtype is copy.deepcopy(dtype)
    assert [other for other in BY_NAME.values() if other == own] == [dtype]


def test_external_dtypes():
    posit = sp.DType.external(np.uint16, identity="pkg.posit.v1")
    assert posit == sp.DType.external(sp.u16, identity="pkg.posit.v1")
    assert posit not in (sp.u16, np.dtype("u2"), sp.DType.external(sp.u16, identity="pkg.b.v1"))
    assert pickle.loads(pickle.dumps(posit[2])) is posit[2]


def test_tensor_types():
    assert sp.f32[2, "n"] is sp.TensorType(sp.f32, (2, n))
    assert (sp.f32[()].shape, sp.f32[0, n].size, sp.bf16[1].dtype) == ((), 0, ml_dtypes.bfloat16)
    assert str(sp.i8[n + 1, None, sp.upto(8)]) == "i8[n + 1, None, upto(8)]"


@pytest.mark.parametrize(
    ("variant", "mistakes"),
    [
        (ArgumentError.InvalidValue, ["sp.f32[-1]", "sp.f32[-n - 1]", "sp.f32['n + 1']"]),
        (ArgumentError.InvalidValue, ["sp.upto(-1)", "sp.dim('n', max=-1)", "sp.Guard(n, '<', 1)"]),
        (ArgumentError.InvalidValue, ["sp.f32[(1,) * 65]", "sp.DType.external(int, identity='a')"]),
        (ArgumentError.WrongType, ["sp.f32[2.0]", "sp.f32[True]", "sp.f32[:]", "sp.dim('')"]),
        (ArgumentError.WrongType, ["sp.TensorType(str, ())", "sp.TensorType(None, ())"]),
        (ArgumentError.WrongType, ["sp.TensorType(int, 3)", "sp.TensorType(int, {1, 2})"]),
        (ArgumentError.WrongType, ["sp.TensorType(int, np.array(3))", "sp.TensorType(int, 'n')"]),
        (ArgumentError.Signature, ["sp.TensorType(int)", "sp.dim('n', 3)", "sp.Guard(n)"]),
        (ArgumentError.Signature, ["sp.Dim('n')", "sp.upto()", "sp.min_dim()", "sp.DType(int)"]),
        (DimensionError.Undecided, ["bool(n < 3)", "bool(n)", "min(n, 3)"]),
        (DimensionError.NotConcrete, ["range(n)", "float(n / 2)", "int(n * 0.5)", "n // 0.5"]),
        (DimensionError.NotConcrete, ["1 / n < 1", "n / 2 == 1", "bool(1 / n)", "n / 2 // 1"]),
        (DimensionError.NotConcrete, ["2**n", "n**m", "n < 2.5", "sp.f32[None].size"]),
        (DimensionError.InvalidDivisor, ["n // 0", "n % 0", "n / 0", "1 / n / 0.0"]),
        (DimensionError.TooComplex, ["(n + m + k) ** 100", "n**10**9", "sum([1 / n] * 50)"]),
    ],
)
def test_mistakes(variant, mistakes):
    for mistake in mistakes:
        with refused(variant):
            eval(compile(mistake, __file__, "eval"))


def test_a_decided_comparison_is_a_truth_value():
    assert operator.truth(k < 6) and not operator.truth(k > 5)


@pytest.mark.parametrize("divisor", [2, 3, 4, 7])
def test_the_bounds_of_a_remainder_are_tight(divisor):
    rest = sp.dim("n") % divisor
    assert [(rest <= k).decide() for k in range(-1, divisor)] == [
        False,
        *[None] * (divisor - 1),
        True,
    ]
    assert [(rest >= k).decide() for k in range(divisor + 1)] == [
        True,
        *[None] * (divisor - 1),
        False,
    ]


SMALL = ["n", "k", "n + m", "n - 3", "2*n + 3", "3*n - k", "n*m", "n // 2", "n // (m + 1)"]
STEPS = [
    "{} // 3",
    "{} // 4",
    "{} % 3",
    "{} // (k + 2)",
    "max({}, 2)",
    "max({} - 2, 0)",
    "{} * (k - 2)",
]


@pytest.mark.parametrize("inner", SMALL)
def test_every_small_expression_is_exact_and_its_proofs_are_sound(inner):
    for first, second in itertools.product(STEPS, repeat=2):
        text = second.format(f"({first.format(f'({inner})')})")
        extent, expected = eval(text, {}, DIMS), values(text)
        assert values(str(extent)) == expected
        assert "." not in str(extent)
        for bound, relation in [(min(expected) + 1, ">="), (max(expected) - 1, "<=")]:
            assert sp.Guard(extent, relation, bound).decide() is not True
        assert sp.Guard(extent, "==", expected[-1]).decide() is not False


def test_quotients_of_quotients_and_nested_maxima_have_one_form():
    assert n // 2 // 3 == n // 6
    assert (n // 2 + m) // 3 == (n + 2 * m) // 6
    assert sp.max_dim(sp.max_dim(n - 1, 0) - 2, 0) == sp.max_dim(n - 3, 0)
