"""A KeyboardInterrupt leaves a call undone or done, and nothing in between.

Python delivers a signal when a function starts or a built-in returns. A profile function sees just
those points, so it raises there: at each of the first and last few, and at a sample of the rest.
Points in an `__exit__` method are left out, since Python gives no way to protect its first step.
"""

import contextvars
import itertools
import random
import sys

import jax
import jax.numpy as jnp
import numpy as np
import onnx.parser
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog import transforms
from tests.core.support import snapshot
from tests.stress.support import Case
from tests.support import assert_close

MODEL = """
<ir_version: 9, opset_import: ["": 19]>
model (float[n] x, bool flag) => (float[n] y) <float[1] w = {2.0}> {
  h = Mul(x, w)
  y = If(flag) <then_branch = a () => (float[n] p) { p = Neg(h) },
                else_branch = b () => (float[n] q) { q = Abs(h) }>
}
"""

ADDITIONS = {
    "import_program": lambda b, x, program: b.import_program(program, prefix="p."),
    "numpy": lambda b, x, program: snp.var(x, axis=0),
    "loop": lambda b, x, program: sp.fori_loop(0, 2, lambda _, y: y * x, x),
}


def interrupt(call, point, package):
    """Interrupts `call` at one of its points in a package. Gives how many it passed, and where."""
    count, where, ignored = itertools.count(), [], []

    def profile(frame, event, _):
        inside = frame.f_globals.get("__name__", "").startswith(package)
        counts = inside and event in ("call", "c_return") and frame.f_code.co_name != "__exit__"
        if counts and next(count) == point:
            where.append(f"{event} at {frame.f_code.co_filename}:{frame.f_lineno}")
            raise KeyboardInterrupt

    hook, sys.unraisablehook = sys.unraisablehook, ignored.append
    try:
        sys.setprofile(profile)
        try:
            call()
        finally:
            sys.setprofile(None)
    except KeyboardInterrupt:
        pass
    else:
        assert ignored or not where, f"lost an interrupt: {where}"  # A finalizer cannot raise.
    finally:
        sys.unraisablehook = hook
    return next(count), where


def assert_no_current_builder():
    with pytest.raises(sp.errors.ProgramBuildError.NoCurrentBuilder):
        snp.zeros(1)


@pytest.fixture
def survives(size):
    """Runs a scenario again and again. It yields the call to interrupt, and then checks."""

    def attempt(scenario, point, package):
        steps = scenario()
        total, where = interrupt(next(steps), point, package)
        try:
            assert_no_current_builder()
            next(steps, None)
        except (Exception, pytest.fail.Exception) as error:
            return total, f"{where}: {error!r}"
        return total, None

    def run(scenario, package="semprog."):
        for _ in range(2):  # The first run fills the caches.
            total, fault = attempt(scenario, None, package)
            assert total and not fault
        few = size.interrupts // 2
        sample = random.Random(0).sample(range(total), min(total, size.interrupts))
        points = sorted({*range(total)[:few], *range(total)[-few:], *sample})
        outcomes = (contextvars.copy_context().run(attempt, scenario, p, package) for p in points)
        faults = [fault for _, fault in outcomes if fault]
        assert not faults, "\n".join(faults)

    return run


@pytest.fixture(scope="module")
def case():
    return Case(3)


@pytest.mark.parametrize("name", ADDITIONS)
def test_adding_to_a_builder(survives, case, name):
    def start():
        b = sp.Builder()
        x = -b.input("x", sp.f32["m", 2])
        return b, x, lambda: ADDITIONS[name](b, x, case.program)

    b, x, add = start()
    add()
    expected = b.freeze(x)

    def scenario():
        b, x, add = start()
        before = snapshot(b)
        yield add
        if snapshot(b) == before:
            add()
        program = b.freeze(x)
        assert (program.fingerprint, program.bindings) == (expected.fingerprint, expected.bindings)

    survives(scenario)


def test_freeze(survives, case):
    def scenario():
        b = sp.Builder()
        outputs = b.import_program(case.program)
        before = snapshot(b)
        yield lambda: b.freeze(outputs)
        if "frozen" not in repr(b):
            assert snapshot(b) == before
            assert b.freeze(outputs).fingerprint == case.program.fingerprint

    survives(scenario)


def repeatable(make):
    """A scenario in which an interrupt of `make` has no bearing on the next call."""
    expected = make().fingerprint

    def scenario():
        yield make
        assert make().fingerprint == expected

    return scenario


def test_apply(survives, case):
    survives(repeatable(lambda: sp.apply(case.program, transforms.simplify)))


def test_from_onnx(survives):
    model = onnx.parser.parse_model(MODEL)
    survives(repeatable(lambda: sp.from_onnx(model)))


def test_from_jax(survives):
    def function(x):
        return jax.lax.while_loop(lambda y: y < 9, jnp.exp, x)

    def scenario():
        yield from again()
        assert_close(jnp.asarray(np.ones(1)), np.ones(1, np.float32))  # JAX is back at 32 bits.

    again = repeatable(lambda: sp.from_jax(function, sp.f64[()]))
    survives(scenario)


def test_save(survives, case, tmp_path):
    path = tmp_path / "p.semprog"
    sp.save(case.program, path)
    new = path.read_bytes()

    def scenario():
        path.write_bytes(b"old")
        yield lambda: sp.save(case.program, path)
        assert list(tmp_path.iterdir()) == [path]
        assert path.read_bytes() in (b"old", new)

    survives(scenario)
    survives(scenario, package=("semprog.formats.disk", "contextlib", "pathlib", "shutil"))
