import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog import ops, remarks, transforms
from semprog.errors import ProgramBuildError
from semprog.errors import SemanticTransformError as Failed
from tests.transforms.support import MATRIX, Touch, X, log_of_exp, names, touch


def test_a_rule_matches_across_the_edge_of_a_body():
    def f(x):
        e = snp.exp(x)
        return sp.fori_loop(0, 2, lambda i, c: c + snp.log(e), x)

    result = sp.apply(sp.trace(f, MATRIX), sp.rewrite(log_of_exp), transforms.dce, check=True)
    assert names(result) == ["scan", ["add"]]


def test_a_replacement_takes_the_location_and_guards_of_what_it_replaces():
    program = sp.trace(lambda x: x[-1:][0], MATRIX)

    def zero(site):
        return snp.zeros(site.operation.results[0].shape) if site.operation.guards else None

    result = sp.apply(program, sp.rewrite(zero), transforms.dce)
    assert result.guards == program.guards != ()
    assert {o.location.line for o in result.operations} == {program.operations[0].location.line}


def test_a_rule_that_declines_leaves_nothing_behind():
    leaked = []

    def busy(site):
        leaked.append(snp.exp(site.operands[0]))
        site.builder.bind(site.builder.input(f"extra{len(leaked)}", sp.f32[()]), 1.0)
        site.release()

    program = sp.trace(lambda x: touch(snp.tanh(x), "a"), MATRIX)
    result = sp.apply(program, sp.rewrite(busy))
    assert (result.fingerprint, dict(result.bindings)) == (program.fingerprint, {})
    with pytest.raises(ProgramBuildError.ForeignValue):
        leaked[0] + 1


def test_several_results():
    program = sp.trace(lambda x: snp.top_k(x, 2), MATRIX)

    def negate_values(site):
        if isinstance(site.op, ops.TopK):
            values, indices = site.copy()
            return -values, indices
        return None

    values, indices = sp.evaluate(sp.apply(program, sp.rewrite(negate_values)), X)
    assert (values.tolist(), indices.tolist()) == ([[-3, -2], [-6, -5]], [[2, 1], [2, 1]])


@pytest.mark.parametrize(
    ("replace", "variant"),
    [
        (lambda site: site.operands[0].astype(sp.i32), Failed.ReplacementMismatch),
        (lambda site: site.operands[0].T, Failed.ReplacementMismatch),
        (lambda site: site.operands * 2, Failed.ReplacementMismatch),
        (lambda site: site.operation.operands[0], Failed.ForeignReturnedValue),
        (lambda site: False, Failed.ForeignReturnedValue),
        (lambda site: site.copy(*site.operands * 2), Failed.Build),
    ],
)
def test_bad_replacements(replace, variant):
    with pytest.raises(variant) as caught:
        sp.apply(sp.trace(snp.tanh, MATRIX), sp.rewrite(replace))
    assert caught.value.transform == "rewrite(<lambda>)"


@pytest.mark.parametrize("rounds", [1, 3])
def test_effects_go_only_when_released(rounds):
    program = sp.trace(lambda x: sp.cond(x.sum() > 0, lambda: touch(x, "a"), lambda: x), MATRIX)

    def drop(site, release):
        if not isinstance(site.op, Touch):
            return None
        if release:
            site.release()
        return site.operands

    with pytest.raises(Failed.DroppedEffect):
        sp.apply(program, sp.rewrite(lambda site: drop(site, False), max_rounds=rounds))
    silent = sp.apply(program, sp.rewrite(lambda s: drop(s, True), max_rounds=rounds), check=True)
    assert not silent.operations[-1].effects


def test_rounds_repeat_until_nothing_changes():
    def lower_power(site):
        match site.op:
            case ops.IntegerPow(exponent) if exponent > 1:
                (x,) = site.operands
                return site.builder.add_op(ops.IntegerPow(exponent - 1), x)[0] * x
        return None

    b = sp.Builder()
    program = b.freeze(b.add_op(ops.IntegerPow(4), b.input("x", MATRIX))[0])
    with remarks.collect(missed_filter="rewrite") as engine:
        short = sp.apply(program, sp.rewrite(lower_power, max_rounds=2))
        full = sp.apply(program, sp.rewrite(lower_power, max_rounds=9))
    assert (names(short).count("mul"), names(full).count("mul")) == (2, 3)
    assert [remark.name for remark in engine.records] == [remarks.Reason.ROUND_LIMIT]
    np.testing.assert_array_equal(sp.evaluate(full, X), X**4)
