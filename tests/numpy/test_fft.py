import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import semprog as sp
import semprog.numpy as snp
from semprog.errors import ArgumentError, ProgramBindingError, ProgramBuildError
from tests.support import assert_close, build, run_both, type_of

KINDS = ["fft", "ifft", "rfft", "irfft"]
NORMS = [None, "backward", "ortho", "forward"]


def sample(shape, name):
    real, imaginary = np.random.default_rng(0).normal(size=(2, *shape))
    return real if name.startswith("rfft") else real + 1j * imaginary


def assert_like_numpy(name, x, *args, **options):
    expected = getattr(np.fft, name)(x, *args, **options)
    for symbolic in (False, True):
        program = build(lambda x: getattr(snp.fft, name)(x, *args, **options), type_of(x, symbolic))
        assert_close(sp.evaluate(program, x), expected)


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("norm", NORMS)
def test_one_axis(name, norm):
    for n, axis in [(None, -1), (None, 0), (1, 1), (3, -1), (8, 0), (9, -2)]:
        assert_like_numpy(name, sample((4, 3, 5), name), n, axis, norm)


@pytest.mark.parametrize("kind", KINDS)
def test_default_axes(kind):
    assert_like_numpy(f"{kind}2", sample((2, 3, 4), kind))
    assert_like_numpy(f"{kind}2", sample((2, 3, 4), kind), (2, 7), (0, 2), "ortho")
    assert_like_numpy(f"{kind}n", sample((2, 3, 2, 2, 2, 2, 3), kind))
    x = sample((2, 3, 4), kind)
    program = build(lambda x: getattr(snp.fft, f"{kind}n")(x, (4, 3)), type_of(x))
    assert_close(sp.evaluate(program, x), getattr(np.fft, f"{kind}n")(x, (4, 3), (1, 2)))


@settings(max_examples=60)
@given(st.data(), st.sampled_from(KINDS), st.sampled_from(NORMS))
def test_any_axes_and_lengths(data, kind, norm):
    shape = data.draw(st.lists(st.integers(2, 4), min_size=1, max_size=5))
    axes = data.draw(st.permutations(range(len(shape))))[: data.draw(st.integers(1, 5))]
    s = data.draw(st.none() | st.tuples(*[st.sampled_from([-1, 1, 2, 3, 5])] * len(axes)))
    assert_like_numpy(f"{kind}n", sample(shape, kind), s, axes, norm)


@pytest.mark.parametrize("size", [0, 1, 5])
def test_convolution_at_a_symbolic_length_on_both_backends(size):
    def square(x):
        n = 2 * x.shape[0]
        spectrum = snp.fft.rfft(x, n, norm="ortho")
        return snp.fft.irfft(spectrum * snp.fft.rfft(x, n), n, norm="ortho")

    x = np.arange(1, size + 1, dtype=np.float32) / 5
    expected = np.append(np.convolve(x, x), np.float32(0)) if size else x
    assert_close(run_both(build(square, sp.f32["n"]), x), expected)


@pytest.mark.parametrize(
    ("dtype", "spectrum", "signal"),
    [
        *[(d, sp.c64, sp.f32) for d in (sp.bool_, sp.i8, sp.i32, sp.f16, sp.bf16, sp.f32)],
        *[(d, sp.c128, sp.f64) for d in (sp.i64, sp.f64)],
    ],
)
def test_dtypes(dtype, spectrum, signal):
    program = build(lambda x: [getattr(snp.fft, k)(x, norm="ortho") for k in KINDS], dtype["n"])
    assert [y.dtype for y in program.outputs] == [spectrum, spectrum, spectrum, signal]


@pytest.mark.parametrize("name", [kind + suffix for kind in KINDS for suffix in ("", "2", "n")])
def test_the_common_case_is_one_op(name):
    dtype = sp.f32 if name.startswith("rfft") else sp.c64
    assert len(build(getattr(snp.fft, name), dtype["m", "n"]).operations) == 1


@pytest.mark.parametrize("name", ["fftshift", "ifftshift"])
@pytest.mark.parametrize("axes", [None, 0, (-1, 1)])
def test_shifts(name, axes):
    for shape in [(3, 4, 5), (1, 2, 0)]:
        assert_like_numpy(name, np.arange(np.prod(shape)).reshape(shape), axes)


@pytest.mark.parametrize("name", ["fftfreq", "rfftfreq"])
@pytest.mark.parametrize("size", [1, 4, 7])
def test_frequencies(name, size):
    def variants(x, d):
        f = getattr(snp.fft, name)
        return f(size), f("n", 0.5), f(x.shape[0], d), f(size, 0.1, dtype=sp.f64), f(size, 2)

    program = build(variants, sp.f32["n"], sp.f64[()])
    results = sp.evaluate(program, np.zeros(size, np.float32), 0.3)
    spacings, dtypes = [1, 0.5, 0.3, 0.1, 2], ["f4", "f4", "f8", "f8", "f4"]
    for result, d, dtype in zip(results, spacings, dtypes, strict=True):
        assert_close(result, getattr(np.fft, name)(size, d).astype(dtype))


def test_an_empty_spectrum_has_no_signal():
    with pytest.raises(ProgramBindingError.GuardViolated):
        sp.evaluate(build(snp.fft.irfft, sp.c64["n"]), np.zeros(0, np.complex64))


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x: snp.fft.fft(x, 0), ArgumentError.InvalidValue),
        (lambda x: snp.fft.fft(x, -1), ArgumentError.InvalidValue),
        (lambda x: snp.fft.fft(x, 2.0), ArgumentError.WrongType),
        (lambda x: snp.fft.fft(x, axis=2), ProgramBuildError.Metadata),
        (lambda x: snp.fft.fft(x, axis=None), ArgumentError.WrongType),
        (lambda x: snp.fft.fft(x, norm="unit"), ArgumentError.InvalidValue),
        (lambda x: snp.fft.fft(x, norm=[]), ArgumentError.InvalidValue),
        (lambda x: snp.fft.fft(x, out=x), ArgumentError.Signature),
        (lambda x: snp.fft.fft(1.0), ProgramBuildError.Metadata),
        (lambda x: snp.fft.rfft(x * 1j), ProgramBuildError.Metadata),
        (lambda x: snp.fft.rfftn(x, axes=()), ArgumentError.InvalidValue),
        (lambda x: snp.fft.fftn(x, 3), ArgumentError.WrongType),
        (lambda x: snp.fft.fftn(x, (2, 2, 2)), ProgramBuildError.Metadata),
        (lambda x: snp.fft.fftn(x, axes=(0, 0)), ProgramBuildError.Metadata),
        (lambda x: snp.fft.fft2(x, (2,)), ArgumentError.InvalidValue),
        (lambda x: snp.fft.fftshift(x, 2), ProgramBuildError.Metadata),
        (lambda x: snp.fft.fftfreq(0), ArgumentError.InvalidValue),
        (lambda x: snp.fft.fftfreq(4, x), ProgramBuildError.Metadata),
        (lambda x: snp.fft.fftfreq(4, 1j), ProgramBuildError.Metadata),
        (lambda x: snp.fft.rfftfreq(4, dtype=sp.i32), ProgramBuildError.Metadata),
    ],
)
def test_bad_input(function, error):
    with pytest.raises(error):
        build(function, sp.f32[3, 4])
