"""Nothing recurses over a program's length, or takes time quadratic in it."""

import numpy as np
import pytest

import semprog as sp
from semprog import transforms
from tests.stress.support import COPIES, PASSES, Shift
from tests.support import assert_close

X = np.array([1, -2, 0.5], np.float32)


def make_chain(length):
    """A program that adds `x` to `x + 6` this many times.

    The standard passes have work at its start, so that every later op gets new operands.
    """
    with sp.Builder() as b:
        x = b.input("x", sp.f32["n"])
        _dead = -x
        (y,) = b.add_op(Shift(2.0), x + b.constant(np.float32(2)) * 2)
        y = y + (x - x) * (x - x)
        for _ in range(length):
            y = y + x
        return b.freeze(y)


def assert_result(function, length):
    assert_close(function(X), X * (length + 1) + 6, 0)


@pytest.fixture(scope="module")
def chain(size):
    return make_chain(size.chain)


def test_each_pass_in_turn_and_then_evaluate(chain, size):
    for name, run in PASSES.items():
        chain = run(chain)
        assert size.chain < len(chain.operations) < size.chain + 20, name
    assert_result(lambda x: sp.evaluate(chain, x), size.chain)


@pytest.mark.parametrize("name", COPIES)
def test_a_copy(chain, tmp_path, name):
    assert COPIES[name](chain, tmp_path / "chain").fingerprint == chain.fingerprint


def test_print(chain):
    lines = str(chain).splitlines()
    last = len(chain.operations)
    assert len(lines) == last + 3
    assert lines[-3:-1] == [f"  %{last} = add(%{last - 1}, %x) : f32[n]", f"  return %{last}"]


def test_parse(size):
    chain = make_chain(size.parsed_chain)
    assert sp.parse(str(chain), extensions=[Shift]).fingerprint == chain.fingerprint


def test_lower(size):
    assert_result(sp.lower(make_chain(size.jax_chain)), size.jax_chain)


def test_differentiate(size):
    tangent = sp.apply(make_chain(size.jax_chain), transforms.jvp())
    assert_close(sp.evaluate(tangent, X, X), X * (size.jax_chain + 1), 0)
