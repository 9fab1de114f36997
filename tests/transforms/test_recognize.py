from collections import Counter

import flax.linen
import jax
import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog import nn, ops, transforms
from semprog.ir.internal import block_of
from tests.benchmarks import libraries
from tests.support import assert_close

ROWS, VECTOR, HEADS = sp.f32["n", 4], sp.f32[4], sp.f32[2, "n", 2, 4]


def labels(program):
    calls = (o.op for o in program.operations if isinstance(o.op, ops.Call))
    return sum((Counter([op.label]) + labels(op.bodies[0]) for op in calls), Counter())


def by_nn(program, *args):
    """The result with each call made again from its label, operands and options."""

    def again(site):
        if not isinstance(site.op, ops.Call):
            return None
        operands, options = list(site.operands), dict(site.op.options)
        if operands[-1].dtype == sp.bool_:
            options["mask"] = operands.pop()
        return getattr(nn, site.op.label)(*operands, **options)

    return sp.evaluate(sp.apply(program, sp.rewrite(again)), *args)


@pytest.mark.parametrize("make", [libraries.flax_model, libraries.equinox_model])
def test_the_layers_of_a_transformer(make):
    function, params = make(2)
    program = sp.from_jax(function, *(args := (params, libraries.TOKENS)))
    result = sp.apply(program, transforms.recognize)
    assert labels(result) == {"layer_norm": 4, "gelu": 2, "dot_product_attention": 2, "softmax": 2}
    assert not {"exp", "tanh", "rsqrt"} & {o.op.name for o in result.operations}
    np.testing.assert_array_equal(
        sp.evaluate(result, *args), expected := sp.evaluate(program, *args)
    )
    assert_close(by_nn(result, *args), expected, 1e-4)
    assert sp.apply(result, transforms.recognize).fingerprint == result.fingerprint


@pytest.mark.parametrize(
    ("label", "function", "types", "options"),
    [
        ("softmax", lambda x: nn.softmax(x, 0), [ROWS], {"axis": -2}),
        ("softmax", nn.softmax, [sp.bf16[3, 4]], {"axis": -1}),
        ("log_softmax", nn.log_softmax, [ROWS], {"axis": -1}),
        ("layer_norm", nn.layer_norm, [ROWS, VECTOR, VECTOR], {"axis": -1, "epsilon": 1e-5}),
        (
            "layer_norm",
            lambda x: (x - x.mean(1, keepdims=True)) / snp.sqrt(x.var(1, keepdims=True) + 0.5),
            [ROWS],
            {"axis": -1, "epsilon": 0.5},
        ),
        ("rms_norm", nn.rms_norm, [ROWS, VECTOR], {"axis": -1, "epsilon": 1e-5}),
        ("gelu", nn.gelu, [ROWS], {"approximate": True}),
        ("gelu", lambda x: nn.gelu(x, False), [ROWS], {"approximate": False}),
        ("silu", nn.silu, [ROWS], {}),
        ("dot_product_attention", nn.dot_product_attention, [HEADS] * 3, {"scale": None}),
        (
            "dot_product_attention",
            lambda *x: nn.dot_product_attention(*x, scale=2.0, is_causal=True),
            [HEADS] * 3,
            {"scale": 2.0},
        ),
    ],
)
def test_each_layer_once_it_is_inlined(label, function, types, options):
    program = sp.apply(sp.trace(function, *types), transforms.inline)
    result = sp.apply(program, transforms.recognize, check_gradients=True)
    (call,) = (o.op for o in result.operations if isinstance(o.op, ops.Call))
    assert (call.label, options.items() <= call.options.items()) == (label, True)
    args = next(transforms.examples.example_arguments(program))
    assert_close(by_nn(result, *args), sp.evaluate(program, *args))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: snp.exp(x) / snp.exp(x).sum(1),
        lambda x: x * (0.5 * (1 + snp.tanh(0.9 * (x + 0.044715 * x**3)))),
        lambda x: x / snp.sqrt(snp.stop_gradient((x * x).mean(-1, keepdims=True)) + 1),
    ],
)
def test_what_only_looks_like_a_layer_is_left(function):
    assert not labels(sp.apply(sp.trace(function, sp.f32[4, 4]), transforms.recognize))


@pytest.mark.parametrize(
    ("layer", "label"),
    [
        (
            lambda x: flax.linen.RMSNorm().apply({"params": {"scale": np.ones(4, "f4")}}, x),
            "rms_norm",
        ),
        (lambda x: jax.nn.dot_product_attention(x, -x, x * x), "dot_product_attention"),
    ],
)
def test_other_libraries_layers(layer, label):
    program = sp.from_jax(layer, sp.f32[2, 3, 5, 4])
    assert labels(sp.apply(program, transforms.recognize, check=True))[label] == 1


def test_a_residual_is_no_bias_and_a_scan_is_entered():
    def function(x):
        return jax.lax.scan(lambda x, _: (jax.nn.standardize(x) + x, None), x, length=2)[0]

    result = sp.apply(sp.from_jax(function, sp.f32[3, 4]), transforms.recognize, check=True)
    calls = [node for node in block_of(result).all_nodes() if node.is_call]
    assert [(node.op.label, len(node.operand_types)) for node in calls] == [("layer_norm", 1)]
