"""Ordinary mistakes: each gives its variant, names the facts, and points at the user's line."""

import inspect
import math
import sys
import traceback

import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog import ops, transforms
from semprog.errors import (
    ArgumentError,
    DimensionError,
    EffectResourceError,
    FileError,
    ProgramBindingError,
    ProgramBuildError,
    ProgramFinishError,
    ProgramQueryError,
    SemanticTransformError,
    SemprogError,
)
from tests.core.support import Custom, run_python

LAYER = sp.trace(lambda x, w: snp.tanh(x @ w), sp.f32["n", 3], sp.f32[3, 2])
X, W = np.ones((2, 3), np.float32), np.ones((3, 2), np.float32)
STRANGER = sp.Builder().input("stranger", sp.f32[2, 3])
TYPES = {
    "x": sp.f32[2, 3],
    "w": sp.f32[4, 5],
    "v": sp.f32["n"],
    "s": sp.f32[()],
    "i": sp.i32[3],
    "m": sp.bool_[2, 3],
}

# A mistake's parameters name what it needs: the builder `b`, or inputs of `TYPES`.
MISTAKES = {
    ProgramBuildError.Metadata: [
        (lambda x, w: x @ w, "snp.matmul(f32[2, 3], f32[4, 5])", "3 != 4"),
        (lambda x: x @ X, "snp.matmul(f32[2, 3], f32[2, 3])", "3 != 2"),
        (lambda x, w: x + w, "snp.add(", "(2, 3) and (4, 5) must broadcast"),
        (lambda x: x.sum(axis=5), "snp.sum(f32[2, 3], axis=5)", "out of range for rank 2"),
        (lambda x: x.sum((0, 0)), "snp.sum(", "axis 0 is named twice"),
        (lambda x: x.reshape(4, 2), "snp.reshape(f32[2, 3], (4, 2))", "8 != 6"),
        (lambda x: x.reshape(-1, 4), "snp.reshape(f32[2, 3], (-1, 4))", "6 elements"),
        (lambda x: x[0, 7], "indexing(f32[2, 3])", "index 7", "extent 3"),
        (lambda x: x[0, 0, 0], "3 indices", "rank 2"),
        (lambda x, s: x[s], "indexing(", "integers", "dtype f32"),
        (lambda x, w: x.at[0].set(w), "indexed update(f32[2, 3], f32[4, 5])", "shape (3,)"),
        (lambda x: x & x, "snp.bitwise_and(", "integer", "is f32"),
        (lambda m: -m, "snp.negative(bool[2, 3])", "is bool"),
        (lambda x, m: x[m] + x[~m], "snp.add(", "depends on data", "snp.pad_to_match"),
        (lambda x: snp.zeros_like(x, shape=(2, -3)), "snp.zeros_like(", "-3 < 0"),
        (lambda x, w: snp.concatenate([x, w]), "snp.concatenate([f32[2, 3], f32[4, 5]])", "5 != 3"),
        (lambda x: snp.split(x, 2, axis=1), "snp.split(", "extent 3", "2 equal parts"),
        (lambda x: snp.broadcast_to(x, (3, 3)), "snp.broadcast_to(f32[2, 3], (3, 3))", "2 != 3"),
        (lambda x, w: snp.einsum("ij,jk", x, w), "snp.einsum('ij,jk', ", "'j'", "3 != 4"),
        (lambda x: snp.top_k(x, 5), "snp.top_k(f32[2, 3], 5)", "5 > 3"),
        (lambda x: snp.linalg.inv(x), "snp.linalg.inv(f32[2, 3])", "square"),
        (lambda v: snp.fft.fft2(v), "snp.fft.fft2(f32[n])", "axis -2", "rank 1"),
        (lambda b, x, i: b.add_op(ops.Add(), x[0], i), "add(f32[3], i32[3])", "f32, not i32"),
        (lambda b, x: b.add_op(Custom(infer=lambda x: x.foo), x), "test.custom.v1(", "'foo'"),
        (lambda m, x: sp.cond(m, lambda: x, lambda: x), "cond(bool[2, 3]", "rank 0, not 2"),
        (lambda s, x, w: sp.cond(s > 0, lambda: x, lambda: w), "f32[2, 3]", "f32[4, 5]"),
        (lambda s, x: sp.while_loop(lambda c: c < 1, lambda c: x, s), "while_loop(", "f32[2, 3]"),
    ],
    ArgumentError.WrongType: [
        (lambda x: x + "a", "snp.add: an operand", "a number", "'a' (str)"),
        (lambda x: x * (x == x + 1), "snp.multiply: ", "False (bool)", "snp.equal"),
        (lambda x: x == 0, "identity", "snp.equal"),
        (lambda x: x.sum(axis=1.0), "snp.sum: an axis", "an integer", "1.0 (float)"),
        (lambda x: x.astype("float33"), "snp.astype: ", "f32", "'float33'"),
        (lambda x: x[1.5], "indexing: ", "an integer", "1.5 (float)"),
        (lambda x, i: x[i[0] :], "a slice's bound", "i32[]", "snp.dynamic_slice"),
        (lambda x, m: x.at[m].set(0), "%m: bool[2, 3]", "snp.where"),
        (lambda s: len(s), "len()", "rank at least 1", "%s: f32[]"),
        (lambda: sp.f32[2.5], "an extent", "2.5 (float)"),
        (lambda b: b.input("y", (2, 3)), "Builder.input: ", "'y'", "a tensor type", "(2, 3)"),
        (lambda b, x: b.add_op(ops.Add, x, x), "Builder.add_op: ", "ops.Add()", "the class Add"),
        (lambda b: b.bind("x", X), "Builder.bind: ", "a Value", "'x' (str)"),
        (lambda b: sp.evaluate(b, X), "a Program", "<Builder 'main'"),
        (lambda: sp.apply(transforms.cse, LAYER), "apply: ", "a Program", "cse"),
        (lambda: sp.from_jax(abs, "a"), "argument 0", "'a' (str)"),
        (lambda: sp.save("layer.sp", LAYER), "save: ", "a Program", "'layer.sp'"),
    ],
    ArgumentError.InvalidValue: [
        (lambda i: i + 2**40, "snp.add: ", "i32", str(2**40)),
        (lambda x: x.reshape(-1, -1), "snp.reshape: ", "a second -1", "(-1, -1)"),
        (lambda x: snp.pad(x, 1, mode="zero"), "snp.pad: mode", "'constant'", "'zero'"),
        (lambda x: snp.fft.fft(x, norm="unit"), "snp.fft.fft: norm", "'ortho'", "'unit'"),
        (lambda x: snp.einsum("ij->iz", x), "snp.einsum: ", "'z'"),
    ],
    ArgumentError.Signature: [
        (lambda x: x.sum(keepdim=True), "snp.sum: ", "'keepdim'", "keepdims"),
        (lambda x: snp.linalg.solve(x), "snp.linalg.solve: ", "'b'", "(a, b)"),
        (lambda x: x.at[0].set(), "set: ", "'y'"),
        (lambda x: x.__setitem__(0, 1), "x.at[index].set(y)"),
        (lambda x: x.at.__setitem__(0, 1), "x.at[index].set(y)"),
        (lambda b: b.input("y", shape=(2, 3)), "Builder.input: ", "'shape'", "(name, type)"),
        (lambda: sp.dim("n", 5), "dim: ", "(name, *, max)"),
    ],
    ProgramBuildError.NotConcrete: [
        (lambda s: float(s), "%s: f32[]", "a Python number"),
        (lambda s: math.sqrt(s), "%s: f32[]", "a Python number"),
        (lambda s: s.item(), "%s: f32[]", "item()", "sp.debug.print"),
        (lambda s: f"{s:.3f}", "%s: f32[]", "'.3f'", "sp.debug.print"),
        (lambda x: np.asarray(x), "%x: f32[2, 3]", "NumPy"),
        (lambda x: np.equal(X, x), "np.equal; use snp.equal"),
        (lambda x: np.spacing(x), "np.spacing; write it with"),
        (lambda x: np.linalg.tensorinv(x), "np.linalg.tensorinv; write it with"),
        (lambda x: np.histogram(x), "np.histogram; write it with"),
        (lambda x: np.add.reduce(x), "np.add.reduce; write it with"),
        (lambda x: X.__iadd__(x), "a = a + x"),
    ],
    ProgramBuildError.UnsupportedControlFlow: [
        (lambda s: 1 if s > 0 else 2, "bool[]", "sp.cond"),
        (lambda v: len(v), "%v: f32[n]", "x.shape[0]"),
        (lambda v: list(v), "%v: f32[n]", "sp.scan"),
    ],
    ProgramBuildError.NoCurrentBuilder: [(lambda: snp.zeros(3), "snp.zeros", "with builder:")],
    ProgramBuildError.ForeignValue: [(lambda x: x + STRANGER, "%stranger", "another builder")],
    ProgramBuildError.Arity: [(lambda b, x: b.add_op(ops.Add(), x), "add is 2", "given 1")],
    ProgramBuildError.DuplicateInput: [(lambda b: b.input("x", sp.f32[2]), "'x' already")],
    ProgramBuildError.Frozen: [(lambda b, x: (b.freeze(x), x + 1), "'main' is frozen")],
    ProgramBuildError.UndeclaredExtensionEffects: [
        (lambda b, x: b.add_op(Custom(effects=None), x), "test.custom.v1", "an empty list"),
    ],
    EffectResourceError.InvalidFamily: [(lambda: sp.Resource("log"), "'log'", "'demo.log.v1'")],
    DimensionError.NotConcrete: [
        (lambda v: range(v.shape[0]), "size of n", "a Python number"),
        (lambda v: snp.unstack(v), "size of n", "sp.scan"),
    ],
    DimensionError.Undecided: [(lambda v: bool(v.shape[0] > 3), "n >= 4", "sp.dim(")],
    ProgramFinishError.ForeignOutput: [(lambda b: b.freeze(STRANGER), "%stranger")],
    ProgramFinishError.BindingFinalization: [
        (lambda b, x: (b.bind(x, W), b.freeze(x)), "input 'x'", "extent 2", "given 3"),
    ],
    ProgramBindingError.MissingArgument: [(lambda: sp.evaluate(LAYER, X), "['w']")],
    ProgramBindingError.TooManyArguments: [
        (lambda: sp.evaluate(LAYER, X, W, W), "['x', 'w']", "given 3"),
    ],
    ProgramBindingError.InvalidTarget: [
        (lambda: sp.evaluate(LAYER, X, weights=W), "'weights'", "['x', 'w']"),
    ],
    ProgramBindingError.DTypeMismatch: [
        (lambda: sp.lower(LAYER)(np.ones((2, 3)), W), "input 'x'", "dtype f32", "given f64"),
    ],
    ProgramBindingError.RankMismatch: [
        (lambda: sp.evaluate(LAYER, X[0], W), "input 'x'", "rank 2", "rank 1"),
    ],
    ProgramBindingError.InvalidTensor: [
        (lambda: sp.evaluate(LAYER, [X, W]), "input 'x'", "with shape (3, 2)] (list)"),
    ],
    ProgramQueryError.UnknownName: [(lambda: LAYER.input("z"), "'z'", "['x', 'w']")],
    SemanticTransformError.ForeignReturnedValue: [
        (lambda: sp.apply(LAYER, lambda ctx, program: None), "None", "ctx.builder"),
    ],
    SemanticTransformError.Build: [
        (lambda: sp.apply(LAYER, lambda c, p: c.import_program(p)[0] @ W), "snp.matmul(", "2 != 3"),
    ],
    FileError.NotFound: [(lambda: sp.load("missing.sp"), "'missing.sp'")],
    FileError.UnknownFormat: [(lambda: sp.load(__file__), "not a program file")],
}
CASES = [
    pytest.param(variant, mistake, facts, id=f"{variant.code}-{number}")
    for variant, rows in MISTAKES.items()
    for number, (mistake, *facts) in enumerate(rows)
]


def error_of(mistake):
    b = sp.Builder()
    known = {"b": b, **{name: b.input(name, type) for name, type in TYPES.items()}}
    with pytest.raises(SemprogError) as caught:
        mistake(*(known[name] for name in inspect.signature(mistake).parameters))
    return caught.value


@pytest.mark.parametrize(("variant", "mistake", "facts"), CASES)
def test_message(variant, mistake, facts):
    error = error_of(mistake)
    assert error.code == variant.code
    assert [fact for fact in facts if fact not in error.message] == [], error.message
    assert (error.location.file, error.location.line) == (__file__, mistake.__code__.co_firstlineno)


@pytest.mark.skipif(sys.flags.dev_mode, reason="-X dev keeps every frame")
@pytest.mark.parametrize(
    "mistake",
    [
        lambda x, w: x @ w,
        lambda x: x.sum(keepdim=True),
        lambda b, x, w: b.add_op(ops.Add(), x, w),
        lambda b, x: b.add_op(Custom(infer=lambda x: 1 / 0), x),
        lambda: sp.apply(LAYER, lambda c, p: c.import_program(p)[0] @ W),
    ],
)
def test_a_traceback_shows_only_the_users_frames(mistake):
    error = error_of(mistake)
    assert traceback.extract_tb(error.__traceback__)[-1].lineno == mistake.__code__.co_firstlineno
    while isinstance(error, SemprogError):
        assert {frame.filename for frame in traceback.extract_tb(error.__traceback__)} <= {__file__}
        error = error.__cause__


def test_development_mode_keeps_every_frame():
    code = (
        "import traceback, semprog as sp\n"
        "try: sp.Builder().input('x', sp.f32[2])[2]\n"
        "except IndexError: print(traceback.format_exc())"
    )
    assert b"_subscripts.py" in run_python(code, PYTHONDEVMODE="1")


def test_a_function_is_not_blamed_for_the_code_that_it_calls():
    assert error_of(lambda: sp.trace(lambda x: x + "a", sp.f32[2])).function == "snp.add"
    assert error_of(lambda: sp.trace(lambda x: x == 0, sp.f32[2])).function != "trace"


def test_numpy_may_ask_for_a_shape():
    assert (np.shape(STRANGER), np.ndim(STRANGER), np.size(STRANGER, 1)) == ((2, 3), 2, 3)
    assert f"{STRANGER}" == "%stranger: f32[2, 3]"


def test_only_public_names_show_in_snp():
    assert {name for name in dir(snp) if not name.startswith("_")} == set(snp.__all__)
