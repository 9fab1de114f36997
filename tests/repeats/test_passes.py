"""`outline` and `roll`."""

import pickle

import jax
import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog import ops, remarks, transforms
from semprog.ir.internal import block_of
from semprog.remarks import Reason
from tests.running.support import Note, add
from tests.support import assert_trees_close

VECTOR, X = sp.f32["n"], np.float32([0.3, -0.2, 0.5, 0.1])
both = pytest.mark.parametrize("transform", [transforms.outline, transforms.roll])


def size(program):
    """The operations that it stores, without the calls and their literals."""
    nodes = (node for block in block_of(program).all_blocks() for node in block.nodes)
    return sum(not isinstance(node.op, ops.Call | ops.Constant) for node in nodes)


def layer(x, scale=1.5):
    return snp.tanh(snp.sin(x) * scale + x.sum()) - snp.cos(x)


def other(x):
    return snp.sqrt(snp.exp(-snp.abs(x)) + 1) / 2


def literals(x, depth):
    for i in range(depth):
        x = layer(x, 1 + i / depth)
    return x


def indices(x, depth):
    rows = snp.arange(depth * 1.0)[:, None] * x
    for i in range(depth):
        x = layer(x + rows[i])
    return x


def shared_mask(x, depth):
    mask = x > 0
    for _ in range(depth):
        x = snp.where(mask, layer(x), x)
    return x


def alternating(x, depth):
    for _ in range(depth):
        x = other(layer(x))
    return x


def nested(x, depth):
    for _ in range(4):
        for _ in range(depth):
            x = layer(x)
        x = other(x)
    return x


def two_back(x, depth):
    before = -x
    for _ in range(depth):
        x, before = layer(x) + before * 0.5, x
    return x


def along_a_cut(x, depth):
    return literals(x[x > 0], depth)


def gradient(x, depth):
    return sp.grad(lambda x: literals(x, depth).sum())(x)


def gradient_of_indices(x, depth):
    return sp.grad(lambda x: indices(x, depth).sum())(x)


@both
@pytest.mark.parametrize(
    "model",
    [
        literals,
        indices,
        shared_mask,
        alternating,
        nested,
        two_back,
        along_a_cut,
        gradient,
        gradient_of_indices,
    ],
)
def test_the_result_does_not_grow_with_depth(model, transform):
    sources = [sp.trace(lambda x: model(x, depth), VECTOR) for depth in (12, 36)]  # noqa: B023
    shallow, deep = (sp.apply(program, transform, check=(X,)) for program in sources)
    assert size(deep) <= size(shallow) + 12 and size(deep) < size(sources[1]) / 4
    assert set(deep.guards) <= set(sources[1].guards)


@both
def test_values_leave_each_repeat_and_bindings_stay(transform, tmp_path):
    def model(x, weights):
        return [x := layer(x @ w) for w in weights]

    weights = [np.eye(4, dtype="f4") * i for i in range(5)]
    program = sp.trace(model, sp.f32[4], [sp.f32[4, 4]] * 5).with_bindings({"weights": weights})
    result = sp.apply(program, transform)
    assert sum(o.op.name == "dot_general" for o in result.operations) == 0
    assert list(result.weights) == list(program.weights)
    sp.save(result, tmp_path / "p.semprog")
    assert_trees_close(sp.lower(sp.load(tmp_path / "p.semprog"))(X), sp.evaluate(program, X))


@both
def test_guards_stay(transform):
    program = sp.trace(lambda x: sum(layer(x[i]) for i in range(8)), VECTOR)
    result = sp.apply(program, transform, check=(np.arange(8, dtype="f4"),))
    assert size(result) < size(program) / 2
    with pytest.raises(sp.errors.ProgramBindingError):
        sp.evaluate(result, np.zeros(7, "f4"))


def test_effects_keep_their_order_and_their_identity():
    log = []

    def model(x):
        for _ in range(4):
            x = layer(x)
            sp.cond(x > -9, lambda x=x: add(Note("a", log), x), lambda: ())
            add(Note("b", log), -x)
        return x

    program = sp.trace(model, sp.f32[()])
    outlined = sp.apply(program, transforms.outline, transforms.cse, transforms.inline, check=(1,))
    expected, log[:] = list(log), []
    assert len(expected) == 8  # A check runs each effect once.
    for each in (outlined, calls := sp.apply(program, transforms.outline)):
        sp.evaluate(each, 1)
        assert log == expected
        log.clear()
    assert [o.op.name for o in calls.operations] == ["call"] * 4
    assert pickle.loads(pickle.dumps(calls)).fingerprint == calls.fingerprint
    assert sp.apply(program, transforms.roll).fingerprint == program.fingerprint


def test_scopes_stay():
    def model(x):
        for i in range(3):
            with sp.scope(f"layer_{i}"), sp.scope("inner"):
                x = layer(x)
            with sp.scope(f"layer_{i}"):
                x = other(x)
        return x

    program = sp.trace(model, VECTOR)
    outlined = sp.apply(program, transforms.outline)
    assert [(o.op.label, o.scope) for o in outlined.operations] == [
        ("layer", f"layer_{i}") for i in range(3)
    ]
    scopes = (
        [o.scope for o in p.operations if o.op.name == "tanh"]
        for p in (program, sp.apply(outlined, transforms.inline))
    )
    assert next(scopes) == next(scopes)


@both
@pytest.mark.parametrize("alike", [True, False])
def test_blocks_are_one_only_if_their_derivative_rules_are(transform, alike):
    def model(x):
        for i in range(4):
            scaled = jax.custom_vjp(lambda x: x)
            scaled.defvjp(lambda x: (x, None), lambda _, g, by=2 if alike else i + 1: (g * by,))
            x = scaled(jax.nn.relu(x + 1))
        return x.sum()

    program = sp.from_jax(model, X)
    result = sp.apply(program, transform)
    rules = sum(
        getattr(n.op, "label", "") == "<lambda>" for _, _, n in block_of(result).all_operations()
    )
    assert rules == (1 if alike else 4)
    assert_trees_close(sp.evaluate(sp.apply(result, transforms.grad()), X), jax.grad(model)(X))


def test_remarks_say_what_was_found_and_what_nearly_was():
    def model(x):
        for i in range(7):
            x = other(layer(x) + (snp.exp(x) if i == 3 else snp.log1p(x * x)))
        return x

    with remarks.collect(all_filter="outline") as engine:
        sp.apply(sp.trace(model, VECTOR), transforms.outline)
    found = {remark.name: remark for remark in reversed(engine.records)}
    assert found[Reason.OUTLINED].args["repeats"] >= 6
    assert "Exp()" in found[Reason.NOT_REPEATED].message


@both
def test_a_program_without_repeats_stays_as_it_is(transform):
    program = sp.trace(lambda x: other(layer(x)), VECTOR)
    assert sp.apply(program, transform).fingerprint == program.fingerprint
