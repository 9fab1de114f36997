from functools import partial

import flax.linen as nn
import jax
import numpy as np
import pytest

import semprog as sp
from tests.benchmarks import libraries
from tests.support import assert_close


class Step(nn.Module):
    @nn.compact
    def __call__(self, x, _):
        return libraries.FlaxBlock()(x), None


def scanned():
    stack = nn.scan(Step, variable_axes={"params": 0}, split_rngs={"params": True}, length=3)()
    x = np.float32(np.random.default_rng(0).normal(size=(5, libraries.WIDTH)))
    params = libraries.drawn(jax.eval_shape(stack.init, jax.random.key(0), x, None))
    return lambda params, x: stack.apply(params, x, None)[0], params, x


@pytest.mark.parametrize(
    ("make", "blocks", "products"),
    [
        (lambda: (*libraries.flax_model(2), libraries.TOKENS), 2, 13),
        (lambda: (*libraries.equinox_model(2), libraries.TOKENS), 2, 13),
        (scanned, 1, 6),
    ],
    ids=["flax", "equinox", "scanned"],
)
def test_each_edit_works_unchanged(make, blocks, products):
    import surgery

    function, params, x = make()
    model = sp.from_jax(lambda params, x: function(params, x), params, x).with_bindings(
        {"params": params}
    )
    expected = sp.evaluate(model, x)
    fused = sp.apply(model, sp.rewrite(surgery.fused_qkv(), expect=blocks))
    assert_close(sp.evaluate(fused, x), expected)
    rounded = sp.evaluate(sp.apply(model, sp.rewrite(surgery.bf16_products)), x)
    assert 0 < abs(rounded - expected).max() < 0.02
    adapted = sp.apply(model, sp.rewrite(partial(surgery.lora, model)))
    assert_close(sp.evaluate(adapted, x), expected)
    assert len(adapted.weights) == len(model.weights) + 2 * products
