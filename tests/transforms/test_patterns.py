"""`sp.pattern`, `within=`, `expect=`, and what a site knows."""

import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog import nn, ops, remarks, transforms
from semprog.errors import ArgumentError, ProgramBuildError
from semprog.errors import SemanticTransformError as Failed
from semprog.ir.internal import block_of
from semprog.remarks import Reason
from tests.running.support import Note, add

SQUARE = sp.f32[3, 3]


def counts(program, name):
    return sum(node.op.name == name for _, _, node in block_of(program).all_operations())


def rewrites(program, *rules, **options):
    result = sp.apply(program, sp.rewrite(*rules, **options), check_gradients=True)
    return result, result.remarks[-1].args.get("Rewritten", 0)


def separate(x, a, b):
    return x @ a, x @ b


def together(x, a, b):
    y = x @ snp.concatenate([a, b], axis=-1)
    return y[..., : a.shape[-1]], y[..., a.shape[-1] :]


def centred(x, axis):
    return x - x.mean(axis, keepdims=True)


FUSE = sp.pattern(separate, together)
CENTRE = sp.pattern(
    centred, lambda x, axis: -(x.mean(axis, keepdims=True) - x), options={"axis": [0, -1]}
)
LOG_EXP = sp.pattern(lambda x: snp.log(snp.exp(x)), lambda x: x)
FMA = sp.pattern(lambda x, y: x * y + x, lambda x, y: x * (y + 1))
STOPPED = sp.pattern(
    lambda x: snp.exp(snp.stop_gradient(x)), lambda x: snp.stop_gradient(snp.exp(x))
)


@pytest.mark.parametrize(
    ("rule", "function", "types", "count"),
    [
        (LOG_EXP, lambda x: snp.log(snp.exp(x)), [sp.f64["n", 2, "m"]], 1),
        (LOG_EXP, lambda x: snp.log(snp.exp(x).T.reshape(-1)), [sp.f32[2, 3]], 1),
        (LOG_EXP, lambda x: snp.log(snp.exp(x[x > 0])), [sp.f32["n"]], 1),
        (LOG_EXP, lambda x: snp.log(snp.exp(snp.log(snp.exp(x)))), [sp.f32[()]], 2),
        (LOG_EXP, lambda x: snp.log(snp.exp(x).astype(sp.bf16).astype(sp.f32)), [SQUARE], 0),
        (LOG_EXP, lambda x: snp.log(snp.exp(x)[::-1]), [SQUARE], 0),
        (FMA, lambda x, y: x + y * x, [sp.i32["n", 4], sp.i32[4]], 1),
        (FMA, lambda x: 2.5 * x + x, [SQUARE], 1),
        (FMA, lambda x, y: (x.T * y.T).T + x, [SQUARE, SQUARE], 1),
        (FMA, lambda x, y: x * y + x.T, [SQUARE, SQUARE], 0),
        (FMA, lambda x, y: x[:, None] * y + x, [sp.f32[3], SQUARE], 0),
        (CENTRE, lambda x: x - (x.sum(1) / 3)[:, None], [SQUARE], 1),
        (CENTRE, lambda x: x - x.mean(0), [sp.f32["n", "m"]], 1),
        (CENTRE, lambda x: x - x.mean(1), [SQUARE], 0),
        (CENTRE, lambda x: x - (x.sum(1) / 4)[:, None], [SQUARE], 0),
        (STOPPED, lambda x: snp.exp(x), [SQUARE], 0),
        (STOPPED, lambda x: snp.exp(snp.stop_gradient(x)) * x, [SQUARE], 1),
        (FUSE, separate, [sp.f32["b", "n", 3], sp.f32[3, 2], sp.f32[3, 5]], 1),
        (FUSE, lambda x, a, b: (a @ x.T, b @ x.T), [sp.f32[5, 3], sp.f32[2, 3], SQUARE], 1),
        (
            FUSE,
            lambda x, a: [snp.einsum("tk,khd->htd", x, w) for w in (a, -a)],
            [SQUARE, sp.f32[3, 2, 4]],
            1,
        ),
        (FUSE, lambda x, a, b: (snp.sin(x @ a) + 1, x @ snp.exp(b)), [SQUARE] * 3, 1),
        (FUSE, lambda x, a: x @ snp.tanh(x @ a), [SQUARE] * 2, 0),
        (FUSE, lambda x, a, b: (x @ a, x.T @ b), [SQUARE] * 3, 0),
        (FUSE, lambda x, *ws: [x @ w for w in ws], [SQUARE] * 6, 2),
        (sp.pattern(lambda x: x.T.T, lambda x: x), lambda x: -x.T.T, [sp.f32[2, 3]], 1),
        (
            sp.pattern(lambda m, x: snp.where(m, x, x), lambda m, x: x),
            lambda x: snp.where(x > 0, x, x),
            [SQUARE],
            1,
        ),
    ],
)
def test_it_matches_the_same_function_and_no_other(rule, function, types, count):
    program = sp.trace(function, *types)
    result, made = rewrites(program, rule)
    assert made == count
    assert count or result.fingerprint == program.fingerprint


def test_what_is_replaced_goes_and_what_is_still_read_stays():
    alone, _ = rewrites(sp.trace(lambda x: snp.log(snp.exp(x)), SQUARE), LOG_EXP)
    both, _ = rewrites(sp.trace(lambda x: (y := snp.exp(x)) + snp.log(y), SQUARE), LOG_EXP)
    assert (len(alone.operations), counts(both, "exp"), counts(both, "log")) == (0, 1, 0)


def test_an_argument_is_not_brought_forward_past_an_effect():
    def function(x, a):
        first = x @ a
        add(Note("a", []), first.sum())
        return x @ sp.cond(a[0, 0] > 0, lambda: (add(Note("b", []), a.sum()), a)[1], lambda: -a)

    assert rewrites(sp.trace(function, SQUARE, SQUARE), FUSE)[1] == 0


def test_where_and_a_typed_error_decline():
    program = sp.trace(lambda x, y: (snp.log(snp.exp(x)), snp.log(snp.exp(y))), SQUARE, sp.f32[2])
    picky = sp.pattern(lambda x: snp.log(snp.exp(x)), lambda x: x, where=lambda x: x.ndim == 1)
    partial = sp.pattern(lambda x: snp.log(snp.exp(x)), lambda x: x + 0 * x[2])
    with remarks.collect(missed_filter="rewrite") as engine:
        assert rewrites(program, picky)[1] == rewrites(program, partial)[1] == 1
    assert [remark.name for remark in engine.records] == [Reason.DECLINED]


def test_a_replacement_inherits_precision():
    def function(x, a, b):
        dot = ops.DotGeneral((1,), (0,), precision="default")
        return add(dot, x, a), add(dot, x, b)

    result, _ = rewrites(sp.trace(function, *[SQUARE] * 3), FUSE)
    assert [o.op.precision for o in result.operations if o.op.name == "dot_general"] == ["default"]


def test_remarks_name_the_rule_and_say_where_a_match_failed():
    def softened(x):
        return snp.log(snp.sqrt(snp.exp(x)))

    program = sp.trace(lambda x: softened(x) + snp.log(snp.sqrt(snp.cosh(x))), SQUARE)
    with remarks.collect(all_filter="rewrite") as engine:
        sp.apply(program, sp.rewrite(sp.pattern(softened, lambda x: x / 2)))
    found = {remark.name: remark for remark in engine.records}
    assert found[Reason.REWRITTEN].args == {"rule": "softened"}
    assert "it has cosh" in found[Reason.NOT_MATCHED].message


@pytest.mark.parametrize(
    ("find", "replace"),
    [
        (lambda x: x, lambda x: x),
        (lambda x, y: -x, lambda x, y: x),
        (lambda x: -x, lambda: 0),
        (lambda x: x.nope, abs),
    ],
)
def test_a_pattern_that_could_never_match_is_refused(find, replace):
    with pytest.raises(ArgumentError):
        sp.pattern(find, replace)


@sp.function
def block(x, w):
    with sp.scope("attn"):
        return snp.log(snp.exp(x @ w.T))


def model():
    def function(x, first, second, stack):
        x = sp.scan(lambda x, w: (block(x, w), None), block(block(x, first), second), stack)[0]
        return x.sum()

    arrays = np.random.default_rng(0).normal(0, 0.5, (6, 3, 3)).astype("f4")
    program = sp.trace(function, SQUARE, SQUARE, SQUARE, sp.f32[4, 3, 3])
    return program.with_bindings({"first": arrays[0], "second": arrays[1], "stack": arrays[2:]})


def test_expect_counts_call_paths_and_within_splits_bodies():
    shared, count = rewrites(model(), LOG_EXP, expect=3)
    assert (count, counts(shared, "exp"), counts(shared, "dot_general")) == (3, 0, 1)
    split, _ = rewrites(model(), LOG_EXP, within="/block_1/attn*", expect=1)
    assert (counts(split, "exp"), counts(split, "dot_general")) == (1, 2)
    with sp.testing.raises(Failed.UnexpectedCount, expected=2, actual=3, match="3 rewrites"):
        rewrites(model(), LOG_EXP, expect=2)


def test_a_site_sees_scopes_users_and_bindings_along_each_call_path():
    seen = []

    def look(site):
        if isinstance(site.op, ops.DotGeneral):
            ends = site.operands, site.operation.operands
            assert len({tuple(map(site.binding, each)) for each in ends}) == 1
            assert site.users(site.operands[1]) == site.users(ends[1][1]) == (site.operation,)
            seen.append((site.scope, *map(site.binding, site.operands)))

    sp.apply(model(), sp.rewrite(look))
    assert [row[1:] for row in seen] == [(None, "first"), (None, "second"), (None, "stack")]
    assert [row[0] for row in seen[:2]] == ["block_0/attn", "block_1/attn"]


def test_a_binding_is_added_from_anywhere_with_a_row_for_each_step():
    source = model()

    def doubled(site):
        if isinstance(site.op, ops.DotGeneral):
            x, w = site.operands
            name = site.binding(w)
            return site.copy(
                x, w + site.add_binding(f"{name}.more", source.bindings[name], like=w).T
            )
        return None

    result, x = sp.apply(source, sp.rewrite(doubled)), np.eye(3, dtype="f4")
    assert list(result.weights)[3:] == ["first.more", "second.more", "stack.more"]
    twice = {name: 2 * array for name, array in source.bindings.items()}
    np.testing.assert_allclose(sp.evaluate(result, x), sp.evaluate(source, x, **twice), 1e-5)
    assert counts(result, "dot_general") == 1


def test_one_name_is_for_one_array():
    numbers = iter(range(9))

    def clash(site):
        if site.op.name == "exp":
            return site.add_binding("same", np.full((3, 3), next(numbers), "f4"))
        return None

    with sp.testing.raises(ProgramBuildError.DuplicateInput):
        sp.apply(model(), sp.rewrite(clash))


def test_an_error_in_a_rule_names_the_rule_and_the_operation():
    def misshapen(site):
        return site.operands[0] @ snp.ones(7) if site.op.name == "exp" else None

    with sp.testing.raises(Failed.Build, rule="misshapen", match="rule misshapen, on exp at"):
        sp.apply(model(), sp.rewrite(misshapen))
    with sp.testing.raises(ZeroDivisionError, match="in the rule <lambda>, on call"):
        sp.apply(model(), sp.rewrite(lambda site: 1 / 0))


def test_a_layer_matches_its_call_however_it_is_spelled_but_not_by_its_label():
    def spelled(x):
        return (e := snp.exp(x - x.max(-1, keepdims=True))) / e.sum(-1, keepdims=True)

    impostor = sp.function(lambda x: snp.exp(x), name="softmax")
    program = sp.trace(
        lambda x: [snp.log(f(x)) for f in (spelled, nn.softmax, impostor)], sp.f32["n", 3]
    )
    rule = sp.pattern(lambda x: snp.log(nn.softmax(x)), lambda x: nn.log_softmax(x))
    assert rewrites(sp.apply(program, transforms.recognize), rule)[1] == 2


def test_all_results_of_a_match_are_within_the_scope():
    def function(x, *weights):
        for name, w in zip(("attn", "head", "attn"), weights, strict=True):
            with sp.scope(name):
                yield x @ w

    program = sp.trace(lambda *xs: list(function(*xs)), *[SQUARE] * 4)
    result, _ = rewrites(program, FUSE, within="/attn*", expect=1)
    assert result.outputs[1].producer.op.name == "dot_general"


def test_a_hint_is_not_lost_in_a_match():
    hint = ops.Hint("name", "kept")
    assert rewrites(sp.trace(lambda x: snp.log(add(hint, snp.exp(x))), SQUARE), LOG_EXP)[1] == 0


def test_two_scans_take_rows_of_one_added_binding():
    def twice(x, stack):
        for _ in range(2):
            x = sp.scan(lambda x, w: (x @ w, None), x, stack)[0]
        return x

    def scaled(site):
        if isinstance(site.op, ops.DotGeneral):
            x, w = site.operands
            return site.copy(x, w * site.add_binding("scale", np.float32([2, 3]), like=w))
        return None

    program = sp.trace(twice, SQUARE, sp.f32[2, 3, 3]).with_bindings(
        {"stack": [np.eye(3).tolist()] * 2}
    )
    assert sp.evaluate(sp.apply(program, sp.rewrite(scaled)), np.eye(3, dtype="f4"))[0, 0] == 36


def test_attention_in_a_pattern_matches_one_that_was_recognized():
    def by_hand(q, k, v):
        return snp.special.softmax(q @ snp.swapaxes(k, -1, -2) / 2, -1) @ v

    rule = sp.pattern(nn.dot_product_attention, nn.dot_product_attention)
    program = sp.trace(by_hand, *[sp.f32[2, 3, 5, 4]] * 3)
    assert rewrites(sp.apply(program, transforms.recognize), rule)[1] == 1


def test_a_layer_that_rounds_within_is_another_function():
    program = sp.trace(
        lambda x: (e := snp.exp(x).astype(sp.bf16).astype(sp.f32)) / e.sum(1)[:, None], SQUARE
    )
    assert (
        rewrites(sp.apply(program, transforms.recognize), sp.pattern(nn.softmax, nn.softmax))[1]
        == 0
    )
