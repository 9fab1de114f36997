"""The warning for a narrowed value, and the suggestion for a misspelt name."""

import warnings

import pytest

import semprog as sp
import semprog.numpy as snp
from semprog.remarks import RemarkWarning


@pytest.mark.parametrize(
    ("call", "source", "result"),
    [
        (lambda x: x.astype(int), sp.i64, sp.i32),
        (lambda x: x.astype(int), sp.f64, sp.i32),
        (lambda x: snp.astype(x, float), sp.f64, sp.f32),
        (lambda x: snp.asarray(x, dtype=complex), sp.c128, sp.c64),
        (lambda x: x.sum(dtype=float), sp.f64, sp.f32),
    ],
)
def test_a_python_type_warns_each_time_that_it_narrows(call, source, result):
    x = sp.Builder().input("x", source[2])
    for _ in range(4):
        with pytest.warns(RemarkWarning, match=f"narrows {source}") as caught:
            assert call(x).dtype == result
        assert [(w.filename, w.lineno) for w in caught] == [
            (__file__, call.__code__.co_firstlineno)
        ]


def test_nothing_else_warns():
    b = sp.Builder()
    wide, narrow = b.input("wide", sp.f64[2]), b.input("narrow", sp.f16[2])
    with warnings.catch_warnings(action="error"):
        found = [wide.astype(sp.f32), wide.astype(bool), narrow.astype(float)]
        found += [snp.zeros_like(wide, float), wide.argmax(dtype=int)]
    assert [y.dtype for y in found] == [sp.f32, sp.bool_, sp.f32, sp.f32, sp.i32]


@pytest.mark.parametrize(
    ("module", "name", "near"),
    [
        (snp, "medain", "snp.median"),
        (snp, "NaN", "snp.nan"),
        (snp, "softmax", "snp.special.softmax"),
        (snp.linalg, "lstsqr", "snp.linalg.lstsq"),
        (snp.linalg, "matmul", "snp.matmul"),
        (snp.fft, "fft_shift", "snp.fft.fftshift"),
        (snp, "loadtxt", None),
        (snp, "__wrapped__", None),
    ],
)
def test_a_near_miss_gets_a_suggestion(module, name, near):
    with pytest.raises(AttributeError) as caught:
        getattr(module, name)
    assert str(caught.value).partition("; ")[2] == (f"did you mean {near}?" if near else "")
