import re
from functools import partial, reduce

import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from tests.functions.test_functions import VECTOR, X, forms


@sp.function
def block(x):
    with sp.scope("attn"):
        y = snp.sqrt(x)
    return y - 0.3


def model(x):
    for _ in range(12):
        x = block(x)
    return x


def test_scopes_nest_survive_and_are_no_structure(tmp_path):
    def scoped(x):
        with sp.scope("a"), sp.scope('b "c"'):
            return block(-x)

    program = sp.trace(scoped, VECTOR)
    for form in forms(sp.optimize(program), tmp_path):
        assert [o.scope for o in form.operations] == ['a/b "c"', 'a/b "c"/block_0']
        assert form.operations[1].op.bodies[0].operations[0].scope == "attn"
    assert program.fingerprint == sp.trace(lambda x: block(-x), VECTOR).fingerprint
    assert "block_0" in sp.lower(program)._compiled.nested.lower(X).as_text(debug_info=True)


def test_a_fault_says_which_call():
    program = sp.trace(model, VECTOR)
    assert sp.debug.find_nonfinite(program, np.float32([1])).scope == "block_10/attn"
    assert "in block_10/attn" in str(sp.debug.find_nonfinite(program, np.float32([1])))
    checked = sp.function(lambda x: (sp.debug.check_finite(x, "x"), block(x))[1], name="safe")
    program = sp.trace(lambda x: reduce(lambda y, _: checked(y), range(12), x), VECTOR)
    for run in (partial(sp.evaluate, program), sp.lower(program)):
        with pytest.raises(sp.errors.CheckError.NonFinite, match="in safe_11$"):
            run(np.float32([1]))
    product = sp.function(lambda x, w: x @ w, name="dense")
    with pytest.raises(sp.errors.ProgramBuildError, match="in dense_2"):
        sp.trace(lambda x: [product(x, x[:n]) for n in (3, 3, 2)], sp.f32[3])


def test_profiles_and_drawings_show_layers():
    layers = {f"block_{i}" for i in range(12)}
    for program in (sp.trace(model, VECTOR), sp.trace(sp.function(model), VECTOR)):
        for form in (program, sp.apply(program, sp.transforms.inline)):
            report = sp.debug.profile(form, abs(X))
            assert {s.removeprefix("model_0/") for s in report.by_scope} >= {
                *layers,
                "block_3/attn",
            }
            for text in (report.table(by="scope"), sp.debug.draw(form, depth=1).dot):
                assert sorted(re.findall(r"block_\d+", text)) == sorted(layers)
    with pytest.raises(sp.errors.ArgumentError.InvalidValue):
        sp.debug.draw(program, depth=0)


def test_only_what_needs_format_2_is_written_in_it(tmp_path):
    flat = sp.trace(lambda x: -x, VECTOR).with_bindings({"x": X})
    cases = {flat: 1, flat.with_bindings({}, weights=False): 1, sp.trace(model, VECTOR): 2}
    for program, version in {**cases, flat.with_bindings({"x": X}, weights=False): 2}.items():
        sp.save(program, tmp_path / "p")
        assert (tmp_path / "p").read_bytes()[8] == version
        assert list(sp.load(tmp_path / "p").weights) == list(program.weights)


def test_names_in_text_survive_printing():
    text = "program @p(%x: f32[1]) {\n  %hidden = neg(%x) : f32[1]\n  return %hidden\n}"
    assert sp.parse(text).to_text(names=True) == text
