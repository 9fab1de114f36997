import numpy as np
import pytest
from scipy.sparse.csgraph import shortest_path

import semprog as sp
from semprog.errors import InferenceError
from semprog.testing import check_op, raises
from tests.support import build_op, run_both


@pytest.fixture
def tropical():
    import tropical

    return tropical


def test_the_script_agrees_with_scipy(tropical, capsys):
    tropical.main()
    assert "200 nodes" in capsys.readouterr().out


@pytest.mark.parametrize("nodes", [1, 2, 10])
def test_a_chain_needs_every_hop(tropical, nodes):
    edges = np.where(np.eye(nodes, k=1), np.float32(2), np.inf)
    np.testing.assert_array_equal(run_both(tropical.build(), edges), shortest_path(edges))


def test_the_op_keeps_its_declarations(tropical):
    edges = tropical.random_graph(5)
    check_op(tropical.MinPlus(), edges[:2], edges[:, :3])


def test_an_empty_product_is_infinite(tropical):
    program = build_op(tropical.MinPlus(), sp.f32[2, "k"], sp.f32["j", 3])
    assert program.guards == (sp.Guard("k", "==", "j"),)
    (product,) = run_both(program, np.zeros((2, 0), np.float32), np.zeros((0, 3), np.float32))
    assert np.isposinf(product).all()


@pytest.mark.parametrize(
    ("a", "b", "cause"),
    [
        (sp.f32[2], sp.f32[2, 2], InferenceError.RankMismatch),
        (sp.i32[2, 2], sp.i32[2, 2], InferenceError.UnsupportedDType),
        (sp.f32[2, 2], sp.f16[2, 2], InferenceError.DTypeMismatch),
        (sp.f32[2, 3], sp.f32[2, 2], InferenceError.ExtentMismatch),
    ],
)
def test_wrong_operands_are_refused(tropical, a, b, cause):
    with raises(cause):
        build_op(tropical.MinPlus(), a, b)
