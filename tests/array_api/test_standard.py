"""The namespace against array-api-strict: names, signatures, and results on generated arguments."""

import inspect
import itertools
import re
import warnings

import array_api_strict as strict
import numpy as np
import pytest

import semprog as sp
from semprog.errors import ArgumentError, ProgramBuildError
from tests.numpy.support import assert_agree, calls_in, program_of, results
from tests.support import build, type_of

VALUE = sp.Builder().input("x", sp.f32[2])
xp = VALUE.__array_namespace__()
DTYPES = xp.__array_namespace_info__().dtypes()
STRICTS_OWN = re.compile(r".*(strict|Strict).*|Device|__(array_api_)?version__")
NARROWED = {"int64": "int32", "uint64": "uint32", "float64": "float32"}


def functions(module, prefix=""):
    """The standard's functions, by their paths in a namespace."""
    found = {}
    for name in {*module.__all__, *(["eig", "eigvals"] if prefix == "linalg." else [])}:
        if inspect.isfunction(thing := getattr(module, name)) and not STRICTS_OWN.fullmatch(name):
            found[prefix + name] = thing
        elif name in ("fft", "linalg"):
            found |= functions(thing, f"{name}.")
    return dict(sorted(found.items()))


def parameters(function):
    """Strict has a marker of its own for some defaults that the standard gives as None."""
    listed = inspect.signature(function).parameters.values()
    return [(p.name, p.kind, None if "UNDEF" in repr(p.default) else p.default) for p in listed]


STANDARD = functions(strict)


def test_names_and_signatures():
    expected = {name for name in strict.__all__ if not STRICTS_OWN.fullmatch(name)}
    assert set(xp.__all__) == expected | {"special"}
    assert xp.__array_api_version__ == strict.__array_api_version__
    ours = {path: parameters(function) for path, function in functions(xp).items()}
    assert ours == {path: parameters(function) for path, function in STANDARD.items()}
    assert parameters(VALUE.__array_namespace__) == parameters(strict.ones(1).__array_namespace__)
    assert VALUE.to_device(VALUE.device, stream=None) == VALUE


def elementwise():
    for name, function in STANDARD.items():
        if function.__module__.endswith("_elementwise_functions") and name != "clip":
            if len(parameters(function)) == 1:
                yield f"{name}(x)"
            else:
                yield f"{name}(x, {'count' if re.search('pow|shift', name) else 'y'})"


# `x` and `t` have rank 3, `y` and `count` broadcast to them, `v` is a vector, `p` is positive
# definite, `w` holds vectors of 3, and `axis` is an axis of `x`.
CALLS = """
asarray(x, copy=True); astype(x, complex128); from_dlpack(x); from_dlpack(np.arange(3)); clip(x, y)
clip(x, max=t); empty_like(x[:0, ...]); full_like(x, 1, dtype=int8); ones_like(x); zeros_like(x)
zeros(x.shape, dtype=x.dtype, device=x.device); empty(0, dtype=int8); add(x, 2); pow(2, count)
eye(v.shape[0], 3, k=1, dtype=x.dtype); meshgrid(v, v[1:]); meshgrid(v, v[1:], indexing='ij')
tril(x, k=-1); triu(x); broadcast_arrays(x, y); broadcast_to(y, broadcast_shapes(x.shape, y.shape))
take(x, index, axis=axis); take(v, index); take_along_axis(x, argsort(t, axis=axis), axis=axis)
matmul(x, matrix_transpose(t)); tensordot(x, t, axes=([0, 2], [0, 2])); vecdot(x, t, axis=-2)
concat([x, t], axis=axis); concat((x, v), axis=None); stack([x, t], axis=axis); unstack(w, axis=-1)
expand_dims(x, axis=axis); expand_dims(v, (0, -1)); squeeze(x[None, ...], 0); flip(x, axis=axis)
moveaxis(x, 0, axis); permute_dims(x, (2, 0, 1)); repeat(x, 2, axis=axis); reshape(x, (-1,))
roll(x, 2); roll(x, (1, -2), axis=(0, 2)); tile(x, (2, 1)); where(mask, x, y); x[mask]; isin(x, v)
sort(unique_values(x)); sort(x, axis=axis)
sort(x, descending=True); max(x, axis=axis); min(x, keepdims=True); mean(x, axis=(0, 2)); all(x)
any(x, axis=axis, keepdims=True); std(x, axis=axis, correction=1); var(x); diff(x, axis=axis, n=2)
diff(x, prepend=t, append=t); sum(x, axis=axis, dtype=x.dtype)
fft.fft(x, axis=axis); fft.ifft(x, n=3, norm='ortho'); fft.fftn(x); fft.rfft(x, n=5); fft.irfft(x)
fft.ifftn(x, s=(2, 3), axes=(0, 1)); fft.rfftn(x, norm='forward'); fft.irfftn(x, axes=(0, 1))
fft.hfft(x, axis=axis); fft.hfft(x, n=5, norm='forward'); fft.ihfft(x); fft.ihfft(x, norm='ortho')
fft.fftshift(x, axes=axis); fft.ifftshift(x)
linalg.cholesky(p, upper=True); linalg.cross(w, flip(w)); linalg.det(p); linalg.inv(p)
linalg.diagonal(x, offset=1); linalg.eigh(p).eigenvalues; linalg.eigvalsh(p); linalg.matmul(p, p)
sort(real(linalg.eig(p).eigenvalues)); sort(real(linalg.eigvals(p))); linalg.matrix_norm(x)
linalg.matrix_norm(x, ord=1, keepdims=True); linalg.matrix_power(p, -2); linalg.outer(v, v)
linalg.matrix_transpose(x); linalg.pinv(p, rtol=1e-4); abs(linalg.qr(p).R); linalg.slogdet(p)
linalg.solve(p, p.mT); linalg.svd(x, full_matrices=False).S; linalg.svdvals(x); linalg.vecdot(x, t)
linalg.tensordot(p, p, axes=3); linalg.vector_norm(x, ord=3); linalg.vector_norm(x, axis=axis)
linalg.vector_norm(x, axis=(2, 0), ord=inf, keepdims=True)
"""
# These give a default dtype, which is of 64 bits in strict.
DEFAULTED = """
arange(1, 9, 3); arange(v.shape[0]); linspace(0, 1, 4, endpoint=False); full((2,), 1.5); ones(2)
argmax(x); argmin(x, axis=axis, keepdims=True); nonzero(x); count_nonzero(x, axis=axis); sum(x)
searchsorted(sort(v), x, side='right'); searchsorted(v, x, sorter=argsort(v)); prod(x, axis=axis)
unique_all(x); unique_counts(x); unique_inverse(x); argsort(x, axis=axis, descending=True)
cumulative_sum(x, axis=axis, include_initial=True); cumulative_prod(v, include_initial=True)
cumulative_sum(v); fft.fftfreq(5, d=0.5); fft.rfftfreq(v.shape[0]); linalg.trace(x, offset=-1)
linalg.matrix_rank(p); linalg.matrix_rank(p, rtol=0.9)
"""
ALL_CALLS = [*elementwise(), *calls_in(CALLS + DEFAULTED)]


def generated(dtype, random):
    """Arguments of random extents. They are multiples of a quarter, so that some are equal."""

    def draw(*shape):
        real, imaginary = random.integers(0 if dtype.kind in "ub" else -4, 5, (2, *shape))
        if dtype.kind == "c":
            return ((real + 0.5 + 1j * (imaginary + 0.5)) / 4).astype(dtype)
        return (real / 4 if dtype.kind == "f" else real % 2 if dtype.kind == "b" else real).astype(
            dtype
        )

    shape = tuple(random.integers(2, 5, 3))
    root = draw(2, shape[0], shape[0])
    p = (root @ root.conj().mT + np.eye(shape[0])).astype(dtype)
    counts = abs(draw(shape[2])).astype(dtype)
    arrays = {"x": draw(*shape), "t": draw(*shape), "y": draw(shape[1], 1), "count": counts}
    arrays |= {"v": draw(5), "w": draw(2, 3), "p": p, "index": random.integers(-2, 2, 3, np.int32)}
    return arrays | {"mask": random.random(shape) < 0.5}


def expectations(calls, arrays):
    """What strict gives for each call that the standard defines at these dtypes."""
    given, found = {name: strict.asarray(x) for name, x in arrays.items()}, {}
    for call in calls:
        with warnings.catch_warnings(action="ignore"):
            try:
                found[call] = [np.from_dlpack(y) for y in results(call, strict, given)]
            except TypeError:
                continue
    return found


def check(dtype, calls, run, seed):
    """Compares the calls that are defined for a dtype, and gives them."""
    random = np.random.default_rng(seed)
    arrays, axis = generated(np.dtype(dtype), random), random.integers(-3, 3)
    spelled = {re.sub(r"\baxis\b(?!=)", str(axis), call): call for call in calls}
    expected = expectations(spelled, arrays)
    types = {name: type_of(x, symbolic=name != "w" and seed % 2) for name, x in arrays.items()}
    found = run(program_of(expected, xp, types), *arrays.values())
    for (call, wanted), actual in zip(expected.items(), found, strict=True):
        names = [want.dtype.name for want in wanted]
        narrowed = spelled[call] in calls_in(DEFAULTED)
        for have, name in zip(actual, names, strict=True):
            assert have.dtype.name in (name, narrowed and NARROWED.get(name)), call
        assert_agree(call, actual, wanted, 1e-4 if "linalg" in call and "32" in dtype else None)
    return {spelled[call] for call in expected}


def test_results_on_the_reference_backend():
    checked = [check(dtype, ALL_CALLS, sp.evaluate, seed) for seed, dtype in enumerate(DTYPES)]
    assert set().union(*checked) == set(ALL_CALLS)
    called = set(re.findall(r"([\w.]+)\(", " ".join(ALL_CALLS)))
    questions = {"__array_namespace_info__", "can_cast", "finfo", "iinfo", "isdtype", "result_type"}
    assert set(STANDARD) - called == questions


def test_results_on_jax():
    """One call of each function is compiled, in the first of these dtypes that it takes."""
    left = set({call.partition("(")[0]: call for call in ALL_CALLS}.values())
    left |= {call for call in ALL_CALLS if re.search("unique_values|eig", call)}  # Within a sort.
    for seed, dtype in enumerate(["float32", "int32", "complex64", "bool"]):
        left -= check(dtype, sorted(left), lambda program, *xs: sp.lower(program)(*xs), seed)
    assert not left


def test_questions_about_dtypes():
    kinds = ["bool", "signed integer", "unsigned integer", "integral", "numeric"]
    kinds += ["real floating", "complex floating", ("bool", "integral")]
    info, theirs = xp.__array_namespace_info__(), strict.__array_namespace_info__()
    for kind in [None, *kinds]:
        assert info.dtypes(kind=kind).keys() == theirs.dtypes(kind=kind).keys()
    assert info.capabilities().keys() == theirs.capabilities().keys()
    assert info.default_dtypes().keys() == theirs.default_dtypes().keys()
    assert info.devices() == (info.default_device(),) == (VALUE.device,)
    for name in DTYPES.keys() - {"bool"}:
        ask = "iinfo" if "int" in name else "finfo"
        have, want = getattr(xp, ask)(DTYPES[name]), getattr(strict, ask)(getattr(strict, name))
        assert have._asdict() == vars(want) | {"dtype": have.dtype}
        assert getattr(strict, have.dtype.storage.name) == want.dtype
    assert xp.isdtype(xp.int8, (xp.bool, xp.int8)) and xp.result_type(VALUE, 1j) == xp.complex64


def test_promotion_is_the_standards_unless_that_widens_to_64_bits():
    for pair in itertools.product(DTYPES, repeat=2):
        ours, theirs = [DTYPES[name] for name in pair], [getattr(strict, name) for name in pair]
        try:
            expected = strict.result_type(*theirs)
        except TypeError:
            continue
        if expected == strict.int64 and "int64" not in pair:
            expected = strict.int32
        assert getattr(strict, xp.result_type(*ours).storage.name) == expected
        assert xp.can_cast(*ours) == strict.can_cast(*theirs)


def test_isin_heeds_invert():
    """Strict ignores it."""
    program = build(lambda x: xp.isin(x, 2, invert=True), sp.i32[2])
    assert sp.evaluate(program, [1, 2]).tolist() == [True, False]


def test_every_nan_is_unique_and_descending_sorts_are_stable():
    def function(x):
        return xp.unique_counts(x).counts, xp.signbit(xp.sort(x[2:], descending=True))

    counts, signs = sp.evaluate(build(function, sp.f32["n"]), [np.nan, np.nan, -0.0, 0.0, 1])
    assert (counts.tolist(), signs.tolist()) == ([2, 1, 1, 1], [False, True, False])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: xp.sum(x, 0), ArgumentError.Signature, "xp.sum: "),
        (lambda x: xp.sort(x, axis=2), ProgramBuildError.Metadata, "xp.sort(f32[2, 3], axis=2)"),
        (lambda x: xp.cumulative_sum(x), ArgumentError.InvalidValue, "axis"),
        (lambda x: xp.fft.hfft(x, norm="unit"), ArgumentError.InvalidValue, "xp.fft.hfft: norm"),
        (lambda x: xp.zeros(2, device="cuda"), ArgumentError.InvalidValue, "device"),
        (lambda x: x.to_device("cuda"), ArgumentError.InvalidValue, "device"),
        (lambda x: xp.asarray(np.ones(2), copy=False), ArgumentError.InvalidValue, "copy"),
        (lambda x: xp.asarray(x, dtype=xp.int8, copy=False), ArgumentError.InvalidValue, "copy"),
        (lambda x: xp.from_dlpack([1]), ArgumentError.WrongType, "DLPack"),
        (lambda x: np.from_dlpack(x), ProgramBuildError.NotConcrete, "DLPack"),
        (lambda x: xp.finfo(xp.int8), ArgumentError.InvalidValue, "real floating"),
        (lambda x: xp.isdtype(x.dtype, "float"), ArgumentError.InvalidValue, "'numeric'"),
        (lambda x: x.__array_namespace__(api_version="1"), ArgumentError.InvalidValue, "2025.12"),
        (
            lambda x: xp.repeat(x, xp.argsort(x[0]), axis=1),
            ArgumentError.InvalidValue,
            "snp.repeat",
        ),
        (lambda x: xp.where(x == x + 0, x, 0), ArgumentError.WrongType, "identity"),
        (lambda x: xp.all(x != x + 0), ArgumentError.WrongType, "identity"),
        (lambda x: xp.asarray(x == x + 0), ArgumentError.WrongType, "identity"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=re.escape(words)) as caught:
        build(call, sp.f32[2, 3])
    assert caught.value.location.line == call.__code__.co_firstlineno
