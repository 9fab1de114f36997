"""Deeply nested bodies fit in Python's stack, and cost nothing exponential."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog import transforms
from tests.stress.support import COPIES, PASSES, Shift
from tests.support import assert_close

X = np.array([1, -2, 0.5], np.float32)

LEVELS = [
    lambda inner, x, flag: sp.cond(flag, inner, lambda y: y, x),
    lambda inner, x, flag: sp.fori_loop(0, 1, lambda _, y: inner(y), x),
    lambda inner, x, flag: sp.scan(lambda y, _: (inner(y), None), x, None, length=1)[0],
    lambda inner, x, flag: sp.switch(flag.astype(sp.i32), [lambda y: y, inner], x),
]


def make_nest(depth, step=1.0):
    """A program that adds `step` at each level, and at the bottom its input, which it captures."""
    with sp.Builder() as b:
        x = b.input("x", sp.f32["n"])
        flag = snp.sum(x) < 0

        def descend(y, level):
            if level == depth:
                return y + x
            (y,) = b.add_op(Shift(step), y)
            return LEVELS[level % len(LEVELS)](lambda z: descend(z, level + 1), y, flag)

        return b.freeze(descend(x, 0))


def depth_of(program):
    bodies = [body for operation in program.operations for body in operation.op.bodies]
    return 1 + max(map(depth_of, bodies), default=-1)


@pytest.fixture(scope="module")
def nest(size):
    return make_nest(size.depth)


def test_evaluate(nest, size):
    assert depth_of(nest) == size.depth
    assert_close(sp.evaluate(nest, X), 2 * X + size.depth)


@pytest.mark.parametrize("name", PASSES)
def test_a_pass(nest, size, name):
    assert_close(sp.evaluate(PASSES[name](nest), X), 2 * X + size.depth)


@pytest.mark.parametrize("name", COPIES)
def test_a_copy(nest, tmp_path, name):
    assert COPIES[name](nest, tmp_path / "nest").fingerprint == nest.fingerprint


def test_text(nest):
    assert sp.parse(str(nest), extensions=[Shift]).fingerprint == nest.fingerprint


def test_a_spec(nest):
    spec = sp.ProgramSpec.model_validate_json(sp.ProgramSpec.from_program(nest).model_dump_json())
    assert spec.freeze(extensions=[Shift]).fingerprint == nest.fingerprint


def test_differentiate(nest):
    assert_close(sp.evaluate(sp.apply(nest, transforms.jvp()), X, X), 2 * X)


def test_lowering_alone_and_in_threads(size):
    def run(step):
        assert_close(sp.lower(make_nest(size.depth, step))(X), 2 * X + size.depth * step)

    run(1.0)
    limit = sys.getrecursionlimit()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run, [2.0, 3.0]))
    assert sys.getrecursionlimit() == limit
