"""A remembered call of `semprog.numpy` gives the program, or the error, that a fresh one gives."""

import inspect
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog.errors import ProgramBuildError, SemprogError
from semprog.ir import replay
from semprog.numpy import _recording
from tests.core.support import log

MATRIX = sp.f32[4, 4]


@cache
def memories():
    modules = [m for name, m in sys.modules.items() if name.startswith("semprog.numpy.")]
    functions = {f for m in modules for f in vars(m).values() if inspect.isfunction(f)}
    closures = [inspect.getclosurevars(f).nonlocals for f in functions]
    return [replay.EXPANSIONS, *(c["shortcuts"] for c in closures if "shortcuts" in c)]


def forget():
    for memory in memories():
        memory.clear()
    replay._SEEN[:] = [0] * len(replay._SEEN)


def outcome(function, types):
    try:
        program = sp.trace(function, *types)
    except SemprogError as error:
        return type(error), str(error)
    return program.fingerprint, str(program), [op.location for op in program.operations]


def agree(cases):
    """Each case comes out the same with nothing remembered, and after all the others have run."""
    forget()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(replay, "add_to_key", lambda *_: False)
        fresh = [outcome(*case) for case in cases]
    for _ in range(3):
        assert [outcome(*case) for case in cases] == fresh
    return fresh


FUNCTIONS = [
    getattr(module, name)
    for module in (snp, snp.linalg, snp.fft)
    for name in module.__all__
    if hasattr(getattr(module, name), "__wrapped__")
]


@pytest.mark.parametrize("part", range(4))
def test_every_function(part):
    def cases(f):
        return [
            (lambda x: f(-x), [MATRIX]),
            (lambda x: f(x), [sp.f32["n", 4]]),
            (lambda x: f(x, x), [MATRIX]),
            (lambda x, y: f(y, x), [MATRIX, MATRIX]),
            (lambda x: f(x, 1), [sp.i32["n", 4]]),
        ]

    assert len(FUNCTIONS) > 150
    agree([case for f in FUNCTIONS[part::4] for case in cases(f)])


def test_equal_scalars_that_are_not_the_same():
    nan = float("nan")
    scalars = [0, 0.0, -0.0, 0j, -0j, False, 1, 1.0, True, nan, -nan, np.True_, np.int8(1)]
    scalars += [np.uint8(1), np.float32(0), np.float32(-0.0), np.float64(0), np.int64(0)]
    calls = [snp.multiply, snp.sum, lambda x, s: snp.asarray(s), lambda x, s: x[s]]
    calls += [lambda x, s: x[s:], lambda x, s: snp.max(x, initial=s), lambda x, s: x + [s] * 4]
    agree([(lambda x, f=f, s=s: f(x, s), [MATRIX]) for f in calls for s in scalars])


def test_arguments_that_differ_only_in_their_arrangement():
    calls = [
        lambda x, y: x[0, 1],
        lambda x, y: x[[0, 1]],
        lambda x, y: x[[0], 1],
        lambda x, y: x[0:1],
        lambda x, y: x[0, 1, None],
        lambda x, y: x[..., 1],
        lambda x, y: snp.clip(x, min=1),
        lambda x, y: snp.clip(x, max=1),
        lambda x, y: snp.clip(x, 1),
        lambda x, y: snp.concatenate([x, x, y]),
        lambda x, y: snp.concatenate([x, y, x]),
        lambda x, y: snp.concatenate([x, y, y]),
        lambda x, y: snp.einsum("ij,jk", x, y),
        lambda x, y: snp.einsum("ij,kj", x, y),
        lambda x, y: snp.broadcast_arrays(x, y[0]),
        lambda x, y: snp.split(x, 2),
        lambda x, y: x.at[1:3].add(y[0]),
        lambda x, y: [x.astype(d) for d in (sp.f16, np.float64, np.dtype("i1"), "int32", float)],
    ]
    assert all(len(built) == 3 for built in agree([(f, [MATRIX] * 2) for f in calls]))


def test_an_array_is_read_at_each_call():
    array = np.zeros(4, np.float32)
    first = sp.trace(lambda x: x + array, MATRIX)
    array[0] = 1
    assert sp.trace(lambda x: x + array, MATRIX).fingerprint != first.fingerprint


def test_a_name_takes_the_bound_of_each_builder():
    calls = [
        lambda x, y: snp.zeros("n"),
        lambda x, y: x[:"n"],
        lambda x, y: x[: sp.dim("n")],
        lambda x, y: snp.broadcast_to(x, (y.shape[0], 4, 4)),
        lambda x, y: snp.reshape(y * 2, ("n", 1)),
    ]
    extents = ["n", sp.dim("n", max=2), sp.dim("n", max=9), "m"]
    agree([(f, [MATRIX, sp.f32[extent]]) for f in calls for extent in extents])


def test_guards_within_bodies_and_outside_them():
    def in_body(f):
        return lambda x, y: sp.cond(snp.any(x > 0), f, f, x, y)

    calls = [
        lambda x, y: snp.max(x, axis=0),
        lambda x, y: x + y,
        lambda x, y: x[2],
        lambda x, y: snp.einsum("i,i->i", -x, y),
        lambda x, y: snp.einsum("ii", snp.outer(x, y)),
    ]
    types = [sp.f32["n"], sp.f32["m"]]
    for forms in ((in_body, lambda f: f), (lambda f: f, in_body)):
        assert all(len(b) == 3 for b in agree([(form(f), types) for form in forms for f in calls]))


def test_a_guard_on_an_earlier_op_is_attached_each_time():
    @_recording.recorded
    def nonempty(x):
        _recording.current().guard(x, sp.Guard(x.shape[0], ">=", 1))
        return -x

    agree([(f, [sp.f32["n"]]) for f in (lambda x: nonempty(-x), nonempty)])


def test_extents_that_depend_on_data():
    def masked(x, y):
        mask = x > 0
        return x[mask] * 2 + y[mask], y[y > 0] * 2

    assert len(agree([(masked, [sp.f32[4]] * 2)])[0]) == 3


def test_a_like_call_is_not_worked_out_again(monkeypatch):
    def model(x):
        y = snp.reshape(x - snp.mean(x, axis=-1, keepdims=True), (x.shape[0], 2, 2))
        return snp.tanh(0.5 * y[:, 0]).max(axis=0)  # With a guard.

    forget()
    first, _ = (sp.trace(model, sp.f32["n", 4]) for _ in range(2))
    monkeypatch.delattr(_recording, "add_op")
    assert sp.trace(model, sp.f32["n", 4]).fingerprint == first.fingerprint


def test_locations():
    b = sp.Builder()
    x = b.input("x", MATRIX)
    line = inspect.currentframe().f_lineno
    first = x * 2
    second = 2 * x * 2
    with b.located(sp.Location("model.dsl", 7)):
        third = x * 2
    lines = [op.location.line for op in b.freeze([first, second, third]).operations]
    assert lines == [line + 1] * 3 + [line + 2] * 6 + [7] * 3


def test_a_call_that_does_not_fit_adds_nothing():
    b = sp.Builder(max_values=6)
    y = b.input("x", MATRIX) * 2
    with pytest.raises(ProgramBuildError.TooManyValues):
        y * 2
    assert len(b.freeze(-y).operations) == 4


def test_an_interrupted_call_adds_nothing():
    class Interrupted(list):
        def __iadd__(self, items):
            raise KeyboardInterrupt

    b = sp.Builder()
    sp.trace(lambda x: x * 2 * 2, MATRIX)
    y = b.input("x", MATRIX) * 2
    b._table.types = Interrupted(b._table.types)
    with pytest.raises(KeyboardInterrupt):
        y * 2
    b._table.types = list(b._table.types)
    assert b.freeze(y * 2).fingerprint == sp.trace(lambda x: x * 2 * 2, MATRIX).fingerprint


def test_frozen_foreign_and_escaped_values_are_refused():
    b, other, escaped = sp.Builder(), sp.Builder(), []
    x, foreign = b.input("x", MATRIX), other.input("x", MATRIX)
    snp.stack([x * 2, x])
    sp.fori_loop(0, 2, lambda i, y: escaped.append(y * 2) or y, x)
    for value in (foreign, escaped[0]):
        with pytest.raises(ProgramBuildError.ForeignValue):
            snp.stack([x, value])
    b.freeze(x)
    with pytest.raises(ProgramBuildError.Frozen):
        x * 2


def test_memory_is_bounded_and_shared_safely_by_threads(monkeypatch):
    def build(shift):
        return sp.trace(lambda x: [x * ((k + shift) % 12) for k in range(24)], MATRIX).fingerprint

    monkeypatch.setattr(replay.EXPANSIONS, "capacity", 8)
    forget()
    alone = [build(shift) for shift in range(8)]
    assert 0 < max(map(len, memories())) <= 8
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(build, range(8))) == alone


def guards_its_operand(x):
    x.builder.guard(x, x.shape[0] >= 2)
    return -x


def reads_an_earlier_value(x):
    return x.producer.operands[0] + x


def names_a_dimension(x):
    return snp.zeros(sp.dim("m"))


def makes_a_cut(x):
    return x.builder.add_op(sp.ops.DynamicTruncate(0), x, x.astype(sp.i32).sum())[0]


def has_effects(x):
    return x.builder.add_op(log(), x)[0]


@pytest.mark.parametrize(
    "function",
    [guards_its_operand, reads_an_earlier_value, names_a_dimension, makes_a_cut, has_effects],
)
def test_a_call_that_does_more_than_append_rows_is_worked_out_each_time(function):
    calls = []
    counted = _recording.recorded(lambda x: (calls.append(x), function(x))[1])
    sp.trace(lambda x, _: [counted(snp.sin(x)) for _ in range(4)], sp.f32["n"], sp.f32["m"])
    assert len(calls) == 4


def test_a_guard_from_a_body_is_not_replayed_outside_it():
    guarded = _recording.recorded(guards_its_operand)

    def function(x):
        y = snp.sin(x)
        return sp.cond(y.sum() > 0, lambda: guarded(y), lambda: guarded(y)), guarded(y)

    assert sp.trace(function, sp.f32["n"]).operations[0].guards == (sp.dim("n") >= 2,)
