"""`narrow`, `optimize` as a step, and `extract` from inner values."""

import jax
import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog import transforms
from semprog.errors import CheckError
from semprog.errors import SemanticTransformError as Failed
from semprog.ir.internal import block_of
from tests.support import assert_trees_close

TOKENS, END = sp.i64["n"], np.int64(2**63 - 1)


def test_a_model_with_wide_tokens_trains_under_plain_jit():
    @sp.function
    def embed(table, tokens, shift):
        rows = table[tokens + shift] * snp.arange(tokens.shape[0], dtype=sp.i64)[:, None]
        return sp.fori_loop(
            np.int64(0), np.int64(2), lambda i, x: x + i.astype(sp.f32), rows.astype(sp.f32)
        )

    program = sp.trace(lambda *xs: embed(*xs).sum(), sp.f32[5, 2], TOKENS, sp.i64[()])
    result = sp.apply(program.with_bindings({"xs.2": np.int64(1)}), transforms.narrow)
    assert not any(
        t.dtype == sp.i64 for block in block_of(result).all_blocks() for t in block.types
    )
    assert any("2147483" in str(guard) for guard in result.guards)
    found = jax.jit(jax.grad(sp.lower(result)))(np.ones((5, 2), "f4"), np.int32([0, 3, 1]))
    assert found[:, 0].tolist() == [0, 0, 2, 0, 1]


def test_a_constant_must_fit_unless_it_means_to_the_end():
    program = sp.trace(lambda x, k: x[: snp.minimum(k, END)] < END, TOKENS, sp.i64[()])
    assert sp.evaluate(sp.apply(program, transforms.narrow), [1, 2, 3], 2).tolist() == [True] * 2
    for function in (
        lambda x: x + END,
        lambda x: snp.equal(x, END),
        lambda x: snp.dynamic_update_slice(x, np.array([END]), [0]),
        lambda x: snp.minimum(snp.where(x > 0, x, END - 1), END),
        lambda x: snp.maximum(x, END),
        lambda x: snp.where(x > 0, x, END),
    ):
        with pytest.raises(Failed.NotNarrowable):
            sp.apply(sp.trace(function, TOKENS), transforms.narrow)
    with pytest.raises(Failed.NotNarrowable):
        sp.apply(sp.trace(lambda x: -x, TOKENS).with_bindings({"x": [2**40]}), transforms.narrow)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * x,
        lambda x: x.prod(),
        lambda x: x << 16,
        lambda x: (x.astype(sp.f32) ** 2).astype(sp.i64),
    ],
)
def test_data_wraps_unless_it_is_checked(function):
    program = sp.trace(function, TOKENS)
    plain, checked = (
        sp.apply(program, transforms.narrow(check=check), check=True) for check in (False, True)
    )
    assert_trees_close(sp.lower(checked)([3, -9]), np.int32(sp.evaluate(program, [3, -9])))
    assert (sp.evaluate(plain, [2**16] * 2) != sp.evaluate(program, [2**16] * 2)).all()
    with pytest.raises(CheckError.Overflow):
        sp.lower(checked)([2**16] * 2)


def test_optimize_is_a_step():
    program = sp.trace(lambda x: x.T.T + x.T.T, sp.f32[2, 3])
    assert (
        sp.apply(program, transforms.optimize, check=True).fingerprint
        == sp.optimize(program).fingerprint
    )


def test_extract_starts_from_inner_values():
    program = sp.trace(
        lambda x, w, v: snp.tanh((x @ w)[1:]) * v, sp.f32["n", 2], sp.f32[2], sp.f32[()]
    )
    program = program.with_bindings({"w": [1, 2], "v": 3})
    inner = next(o.operands[0] for o in program.operations if o.op.name == "tanh")
    part = sp.apply(program, transforms.extract(program.outputs[0], inputs={"h": inner}))
    assert ([x.name for x in part.inputs], list(part.bindings)) == (["h", "v"], ["v"])
    assert_trees_close(sp.evaluate(part, [1.0]), 3 * np.tanh(np.float32([1])))
