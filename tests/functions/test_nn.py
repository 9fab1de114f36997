import flax.linen
import jax
import numpy as np
import pytest

import semprog as sp
from tests.support import assert_trees_close, run_both, type_of

RANDOM = np.random.default_rng(0)
X, Q, K = (RANDOM.normal(size=s).astype(np.float32) for s in ((3, 4), (2, 3, 4, 2), (2, 5, 2, 2)))
MASK, LENGTHS = RANDOM.random((2, 1, 3, 5)) > 0.3, np.int32([2, 3])

CASES = [
    ("softmax", [X], {}),
    ("softmax", [X], {"axis": (0, 1), "where": X > 0}),
    ("log_softmax", [X], {"axis": 0, "where": X > -1}),
    ("gelu", [X], {}),
    ("gelu", [X], {"approximate": False}),
    ("silu", [X], {}),
    ("dot_product_attention", [Q, K, -K], {}),
    ("dot_product_attention", [Q[0], K[0], K[1]], {"is_causal": True, "scale": 0.3}),
    ("dot_product_attention", [Q, K, K], {"mask": MASK, "bias": MASK * np.float32(0.5)}),
    ("dot_product_attention", [Q, K, K], {"local_window_size": (1, 0)}),
    (
        "dot_product_attention",
        [Q, K, K],
        {"query_seq_lengths": LENGTHS, "key_value_seq_lengths": LENGTHS},
    ),
]


@pytest.mark.parametrize(("name", "arrays", "options"), CASES)
def test_a_layer_is_one_call_with_jaxs_results(name, arrays, options):
    program = sp.trace(lambda *xs: getattr(sp.nn, name)(*xs, **options), *map(type_of, arrays))
    assert [o.op.label for o in program.operations if o.op.name != "constant"] == [name]
    assert_trees_close(run_both(program, *arrays), getattr(jax.nn, name)(*arrays, **options))


def test_norms():
    scale, bias = X[0], X[1]
    program = sp.trace(
        lambda x: (sp.nn.layer_norm(x, scale, bias), sp.nn.rms_norm(x, scale)), sp.f32["n", 4]
    )
    expected = (
        flax.linen.LayerNorm(1e-5).apply({"params": {"scale": scale, "bias": bias}}, X),
        flax.linen.RMSNorm(1e-5).apply({"params": {"scale": scale}}, X),
    )
    assert_trees_close(run_both(program, X), expected)
    assert dict(program.operations[-1].op.options) == {"axis": -1, "epsilon": 1e-5}
