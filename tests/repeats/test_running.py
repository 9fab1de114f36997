"""`sp.lower(regions=True)` and `sp.jit`."""

import io
import sys
import time
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog import remarks
from semprog._progress import progress
from semprog.remarks import Reason
from tests.running.support import Note, add
from tests.support import assert_trees_close

WIDTH = 72  # A weight is too large to stack.
COMPILES = []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, _, **more: COMPILES.append(event) if "backend_compile" in event else None
)


def arrays(depth, rows=3):
    random = np.random.default_rng(0)
    weights = random.normal(0, 0.1, (depth, WIDTH, WIDTH)).astype("f4")
    return list(map(jax.device_put, weights)), jax.device_put(np.ones((rows, WIDTH), "f4"))


def model(xp, weights, x):
    for w in weights:
        h = xp.tanh(x @ w)
        x = x * 0.5 + h * xp.sin(h) - h.mean(0)
    return x


def traced(depth, rows="n", finish=lambda x: x):
    types = [sp.f32[WIDTH, WIDTH]] * depth, sp.f32[rows, WIDTH]
    return sp.trace(lambda weights, x: finish(model(snp, weights, x)), *types)


def compiles(function, *args):
    COMPILES.clear()
    return function(*args), len(COMPILES)


def test_a_block_is_compiled_once_for_each_size():
    fn = sp.lower(program := traced(24), regions=True)
    for rows, most in ((3, 2), (5, 2), (3, 0)):
        result, count = compiles(fn, *(args := arrays(24, rows)))
        assert_trees_close(result, sp.evaluate(program, *args))
        assert count <= most and bool(count) == bool(most)


def test_regions_with_padding_and_a_cut():
    program = traced(8, sp.dim("n", max=16), lambda x: x[x[:, 0] > 0])
    fn = sp.lower(program, regions=True, pad=True, check=True)
    for rows in (3, 16, 1):
        result, count = compiles(fn, *(args := arrays(8, rows)))
        assert_trees_close(result, sp.evaluate(program, *args))
        assert rows == 3 or count == 0


def test_in_a_callers_trace_it_is_one_computation():
    fn, args = sp.lower(traced(8, finish=snp.sum), regions=True), arrays(8)
    expected = jax.grad(lambda *xs: model(jnp, *xs).sum())(*args)
    assert_trees_close(jax.jit(jax.grad(fn))(*args), expected)


def test_donation():
    args = weights, x = arrays(8)
    expected = sp.evaluate(program := traced(8), *args)
    assert_trees_close(sp.lower(program, regions=True, donate="x")(*args), expected)
    assert x.is_deleted() and not any(w.is_deleted() for w in weights)


def test_intermediates_are_freed_as_they_die():
    alive = []

    class Count(list):
        def append(self, item):
            alive.append(sum(x.shape == (7, WIDTH) for x in jax.live_arrays()))

    def logged(weights, x):
        for w in weights:
            x = model(snp, [w], x)
            add(Note("a", log), x[0, 0])
        return x

    log = Count()
    sp.lower(sp.trace(logged, [sp.f32[WIDTH, WIDTH]] * 16, sp.f32[7, WIDTH]), regions=True)(
        *arrays(16, 7)
    )
    assert len(alive) == 16 and max(alive) <= 6


def test_a_remark_says_when_regions_would_help():
    with remarks.collect(missed_filter="lower") as engine:
        sp.lower(traced(24, 2))(*arrays(24, 2))
    assert [remark.name for remark in engine.records] == [Reason.REPEATS_COMPILED]


@pytest.mark.parametrize(("wait", "is_shown"), [(0, True), (60, False)])
def test_progress_is_shown_only_once_a_task_is_slow(wait, is_shown, monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := io.StringIO())
    monkeypatch.setenv("TERM", "xterm")
    terminal.isatty = lambda: True
    with progress("compiling", after=wait + 1e-6):
        while is_shown and not terminal.getvalue():
            time.sleep(0.01)
    assert ("compiling" in terminal.getvalue()) == is_shown


def stepped(xp, y, steps=40):
    for _ in range(steps):
        half = y + 0.05 * xp.sin(y[::-1] * y)
        y = y + 0.1 * xp.sin(half[::-1] * half)
    return y


def everything(params, x, key, number, *, scale):
    x = model(jnp, params["body"], x)
    return {
        "y": x * scale + jax.random.normal(key),
        "key": jax.random.split(key),
        "weak": number * 2,
    }


@pytest.mark.parametrize("depth", [1, 8])
def test_jit_takes_and_gives_what_jax_jit_does(depth):
    weights, x = arrays(depth)
    ours, theirs = (jit(everything, static_argnames="scale") for jit in (sp.jit, jax.jit))
    for number, scale in ((2, 1), (2.5, 1), (np.float64(3), 2)):
        args = {"body": weights}, np.asarray(x, "f8"), jax.random.key(0), number
        with remarks.collect(missed_filter="jit") as engine:
            have, want = (f(*args, scale=scale) for f in (ours, theirs))
        assert not engine.records
        assert jax.tree.map(jax.typeof, have) == jax.tree.map(jax.typeof, want)
        assert (have.pop("key") == want.pop("key")).all()
        assert_trees_close(have, want)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (jax.grad(lambda weights, x: model(jnp, weights, x).sum()), Reason.OUTLINED),
        (jax.grad(lambda weights, x: stepped(jnp, x[0]).sum(), 1), Reason.ROLLED),
    ],
)
def test_jit_splits_large_blocks_and_rolls_tiny_ones(function, reason):
    fn, args = sp.jit(function), arrays(12)
    with remarks.collect(passed_filter="regions") as engine:
        result = fn(*args)
    assert [remark.name for remark in engine.records][:2] == [reason] * 2
    with jax.disable_jit():
        assert_trees_close(result, fn(*args))
    assert compiles(fn, *args)[1] == 0


def test_jit_heeds_trace_settings_closures_and_donation():
    weights, x = arrays(8)
    fn = sp.jit(lambda x: model(jnp, weights, x) + jnp.ones(()), donate_argnums=0)
    expected = model(jnp, weights, x) + 1
    assert_trees_close(fn(copy := x.copy()), expected)
    assert copy.is_deleted()
    with jax.enable_x64():
        assert fn(np.asarray(x, "f8")).dtype == np.float64


def test_jit_composes_and_says_when_it_steps_aside():
    weights, x = arrays(2)
    function = partial(model, jnp, weights)
    with remarks.collect(missed_filter="jit") as engine:
        found = jax.vmap(jax.grad(lambda x: sp.jit(lambda: function(x) + x)().sum()))(x[None])
    assert_trees_close(found[0], jax.grad(lambda x: (function(x) + x).sum())(x))
    assert [remark.name for remark in engine.records] == [Reason.NOT_IMPORTED]
    counter = jax.new_ref(jnp.zeros(()))
    sp.jit(lambda: counter.__setitem__(..., counter[...] + 1))()
    assert counter[...] == 1


@pytest.mark.parametrize("function", [partial(model, jnp), lambda weights, x: stepped(jnp, x)])
def test_under_a_callers_grad_and_vmap_repeats_are_still_shared(function):
    weights, x = arrays(8)

    def gradients(f):
        return jax.vmap(jax.grad(lambda x: f(weights, x).sum()))(x[None])

    with remarks.collect(all_filter="jit|regions") as engine:
        found = gradients(sp.jit(function))
    assert {remark.kind for remark in engine.records} == {remarks.RemarkKind.PASSED}
    assert_trees_close(found, gradients(function))


def test_a_wrapper_of_a_jitted_function_is_not_bypassed():
    inner, x = sp.jit(lambda x: jnp.sin(x).sum()), jnp.float32([1, 2])
    assert_trees_close(sp.jit(jax.grad(inner))(x), jnp.cos(x))
    assert (jax.eval_shape(jax.grad(inner), x).shape, inner.eval_shape(x).shape) == ((2,), ())


def test_an_unused_result_at_a_singular_point_makes_no_nan():
    def function(y):
        norms = []
        for i in range(24):
            y = jnp.sin(y) * 1.1
            norms.append(jnp.sqrt(((y * np.float32(i % 2)) ** 2).sum()))
        return sum(norms[1::2][:3])

    assert_trees_close(*(jax.grad(f)(jnp.float32([1, 2])) for f in (sp.jit(function), function)))


def test_a_repeated_result_has_a_buffer_of_its_own():
    first, second = sp.jit(lambda *xs: [model(jnp, *xs)] * 2)(*arrays(8))
    first.delete()
    assert not second.is_deleted()
