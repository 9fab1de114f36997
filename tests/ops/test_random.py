import numpy as np
import pytest

import semprog as sp
from semprog import ops
from semprog.errors import InferenceError
from tests.support import assert_refused, build_op, run_both, specified_constraints, type_of

REFUSALS = [
    (ops.Threefry2x32(), [sp.i32[2]] * 4, "C1", InferenceError.DTypeMismatch),
    (ops.Threefry2x32(), [sp.u32[()]] * 2 + [sp.u32[2]] * 2, "C2", InferenceError.RankMismatch),
]


@pytest.mark.parametrize("case", REFUSALS, ids=lambda case: f"{case[0].name}-{case[2]}")
def test_refusal(case):
    assert_refused(*case)


def test_every_specified_constraint_has_a_refusal():
    assert {(op.name, id) for op, _, id, _ in REFUSALS} == specified_constraints("random")


def threefry(*words):
    types = [type_of(word, symbolic=True) for word in words]
    return run_both(build_op(ops.Threefry2x32(), *types), *words)


def test_the_published_test_vector():
    words = [np.array(word, np.uint32) for word in (0x13198A2E, 0x03707344, 0x243F6A88, 0x85A308D3)]
    assert threefry(*words) == (0xC4923A9C, 0x483DF7A0)


@pytest.mark.parametrize("shape", [(0,), (5, 7)])
def test_backends_give_the_same_bits(shape):
    words = np.random.default_rng(0).integers(2**32, size=(4, *shape), dtype=np.uint32)
    assert np.unique(threefry(*words)).size == 2 * words[0].size
