import pickle
from dataclasses import dataclass

import jax
import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog import ops
from semprog.errors import InferenceError, ProgramBindingError, ProgramBuildError
from semprog.ir.internal import block_of
from tests.running.support import Note, add
from tests.support import assert_trees_close, run_both

X = np.float32([1, -2, 3])
VECTOR = sp.f32[sp.dim("n", max=8)]


def calls(program):
    return [o for o in program.operations if isinstance(o.op, ops.Call)]


def forms(program, tmp_path):
    """The program, and what each way of writing and reading it gives."""
    sp.save(program, tmp_path / "p.semprog")
    spec = sp.ProgramSpec.model_validate_json(
        sp.ProgramSpec.from_program(program).model_dump_json()
    )
    return [
        program,
        sp.load(tmp_path / "p.semprog"),
        pickle.loads(pickle.dumps(program)),
        spec.freeze(program.bindings),
        sp.parse(program.to_text(locations=True)).with_bindings(program.bindings),
    ]


def test_a_function_is_traced_once_for_like_arguments():
    traced = []

    @sp.function
    def layer(x, params, *, power):
        traced.append(x.type)
        return {"y": x**power * params["w"]}

    def model(a, b):
        ys = [layer(x, {"w": x}, power=power)["y"] for x, power in ((a, 2), (b, 2), (a, 2), (a, 3))]
        return [*ys, layer(a, {"w": a}, power=2.0)["y"]]

    program = sp.trace(model, sp.f32["n"], sp.f32["m"])
    assert len(traced) == 3
    assert [(o.op.name, o.op.label, o.scope) for o in calls(program)][1] == (
        "call",
        "layer",
        "layer_1",
    )
    assert [dict(o.op.options) for o in calls(program)][2:4] == [{"power": 2}, {"power": 3}]
    assert_trees_close(run_both(program, X, X[:2]), [X**3, X[:2] ** 3, X**3, X**4, X**3])


@dataclass
class Holder:
    item: object = None


GLOBAL = Holder()


@pytest.mark.parametrize("kind", ["value", "number", "array"])
@pytest.mark.parametrize("route", ["cell", "list", "attribute", "global", "helper", "default"])
def test_a_function_never_sees_a_stale_outer_thing(kind, route):
    def model(x, *ws):
        cell, listed, holder = None, [None], Holder()

        def first():
            return listed[0]

        read = {
            "cell": lambda x: x * cell,
            "list": lambda x: x * listed[0],
            "attribute": lambda x: x * holder.item,
            "global": lambda x: x * GLOBAL.item,
            "helper": lambda x: x * first(),
            "default": lambda x, own=listed: x * own[0],
        }[route]
        layer, array = sp.function(read), np.zeros(3, np.float32)
        for number, w in enumerate(ws, 2):
            array[:] = number
            cell = {"value": w, "number": float(number), "array": array}[kind]
            listed[0] = holder.item = GLOBAL.item = cell
            x = layer(x)
        return x

    program = sp.trace(model, *[sp.f32[3]] * 4)
    assert_trees_close(
        sp.evaluate(program, X, *(np.full(3, w, np.float32) for w in (2, 3, 4))), X * 24
    )
    assert len(block_of(program).bodies) == (1 if kind == "value" else 3)


def test_a_function_that_takes_from_a_list_or_an_iterator_takes_at_each_call():
    stack, numbers = [2.0, 3.0, 5.0], iter([2.0, 3.0, 5.0])
    for layer in map(sp.function, (lambda x: x * stack.pop(), lambda x: x * next(numbers))):
        assert_trees_close(sp.evaluate(sp.trace(lambda x, f=layer: f(f(f(x))), VECTOR), X), X * 30)


def test_a_function_that_counts_its_calls_reads_each_count():
    count = 1

    @sp.function
    def layer(x):
        nonlocal count
        count += 1
        return x * count

    assert_trees_close(sp.evaluate(sp.trace(lambda x: layer(layer(layer(x))), VECTOR), X), X * 24)


def doubling(levels):
    f = sp.function(lambda x: x + 1, name="leaf")
    for level in range(levels):
        f = sp.function(lambda x, f=f: f(f(x)), name=f"f{level}")
    return sp.trace(f, VECTOR)


def test_cost_follows_the_number_of_distinct_functions(tmp_path):
    program = sp.optimize(doubling(20))
    for form in forms(program, tmp_path):
        assert (form.fingerprint, len(block_of(form).all_blocks())) == (program.fingerprint, 22)
    assert (tmp_path / "p.semprog").stat().st_size < 50_000
    assert len(sp.debug.draw(program).dot) < 50_000
    assert_trees_close(run_both(doubling(4), X), X + 16)


def test_a_program_is_called_with_its_bindings(tmp_path):
    def scale(x, w):
        return x * w

    def scaler(factor):
        return sp.trace(scale, VECTOR, sp.f32[()]).with_bindings({"w": factor})

    double, triple = scaler(2), scaler(3)

    def model(x):
        x = sp.fori_loop(0, 2, lambda i, x: double(x), x)
        return double(triple(x)), double(x[:1], w=10.0)

    for program in forms(sp.trace(model, sp.f32[3]), tmp_path):
        assert list(program.weights) == ["scale.w", "scale_1.w"]
        assert_trees_close(run_both(program, X), (X * 24, X[:1] * 40))


def test_a_call_substitutes_in_guards():
    first = sp.trace(lambda x: x[2], sp.f32["n"])
    assert list(map(str, sp.trace(first, sp.f32["m"]).guards)) == ["m >= 3"]
    assert sp.trace(first, sp.f32[5]).guards == ()
    with pytest.raises(ProgramBuildError.Metadata):
        sp.trace(first, sp.f32[2])
    with pytest.raises(ProgramBuildError.Metadata) as refusal:
        sp.trace(lambda x: first(x[x > 0]), VECTOR)
    assert isinstance(refusal.value.source, InferenceError.Unprovable)
    for step in (sp.transforms.inline, sp.transforms.dce):
        with pytest.raises(ProgramBindingError):
            sp.evaluate(sp.apply(sp.trace(lambda x: (first(x), x)[1], VECTOR), step), X[:2])


def test_cuts_enter_and_leave_functions(tmp_path):
    positive, mean = sp.function(lambda x: x[x > 0]), sp.function(lambda x: x.sum() / x.shape[0])
    program = sp.trace(lambda x: (mean(positive(x)), positive(positive(x) - 2)), VECTOR)
    others = [sp.optimize(program), sp.apply(program, sp.transforms.inline, check=True)]
    for form in forms(program, tmp_path) + others:
        assert_trees_close(run_both(form, X), (np.float32(2), X[:1]))
    assert_trees_close(sp.lower(program, pad={"n": [8]})(X), (np.float32(2), X[:1]))


def test_a_loop_carries_a_cut_within_its_bound():
    def thinned(x):
        def step(pair):
            keep = pair[0] > pair[0].min(initial=np.inf)
            return pair[0][keep], pair[1][keep] + pair[0][keep]

        return sp.while_loop(lambda pair: snp.asarray(pair[0].shape[0]) > 1, step, (x, x))

    assert_trees_close(run_both(sp.trace(thinned, VECTOR), X), (X[2:], X[2:] * 3))
    counted = sp.trace(lambda x: sp.scan(lambda c, t: (c[c > t], c.sum()), x, x[:2]), sp.f32[3])
    assert_trees_close(run_both(counted, X), (X[2:], np.float32([2, 3])))
    with pytest.raises(ProgramBuildError.Metadata, match="within its bound"):
        sp.trace(lambda x: sp.fori_loop(0, 3, lambda i, c: snp.tile(c[c > 0], 2), x), VECTOR)


def test_a_body_is_a_program_by_itself(tmp_path):
    program = sp.trace(
        lambda s, x: sp.cond(s > 0, lambda s: s * x.shape[0], lambda s: s, s), sp.f32[()], VECTOR
    )
    for body in forms(sp.optimize(program.operations[-1].op.bodies[0]), tmp_path):
        assert np.ravel([sp.evaluate(body, 2, n=3), sp.lower(body)(2, n=3)]).tolist() == [6, 6]
    with pytest.raises(ProgramBindingError.MissingArgument, match="n"):
        sp.evaluate(body, 2)

    def branchy(x):
        kept = x[x > 0]
        return sp.cond(x[0] > 0, lambda: kept.sum(), lambda: x[0])

    body = sp.trace(branchy, sp.f32[3]).operations[-1].op.bodies[0]
    for form in forms(body, tmp_path):
        assert_trees_close(run_both(form, X[:2], X), (np.float32(-1),))


def test_effects_happen_at_each_call_and_are_kept():
    log = []
    once = sp.function(lambda x: (add(Note("a", log), x), x + 1)[1])
    twice = sp.function(lambda x: once(once(x)))
    program = sp.trace(lambda x: (twice(x), twice(x * 10), x)[2], sp.f32[()])
    for form in (
        program,
        sp.optimize(program),
        sp.apply(program, sp.transforms.inline, check=True),
    ):
        for run in (sp.lower(form), lambda x, form=form: sp.evaluate(form, x)):
            log.clear()
            run(np.float32(1))
            assert log == [("a", x) for x in (1, 2, 10, 11)]
    dropping = sp.rewrite(lambda site: site.operands if site.op.name == "call" else None)
    with pytest.raises(sp.errors.SemanticTransformError.DroppedEffect):
        sp.apply(program, dropping)


def test_inline_takes_labels_and_keeps_checkpoints():
    inner = sp.function(snp.sin, name="inner")
    outer, saved = sp.function(lambda x: inner(x) * 2, name="outer"), sp.checkpoint(inner)
    program = sp.trace(lambda x: saved(outer(x)), VECTOR)
    some = sp.apply(program, sp.transforms.inline("outer"), check=True)
    assert [o.scope for o in calls(some)] == ["outer_0/inner_0", "inner_0"]
    (kept,) = calls(sp.apply(program, sp.transforms.inline, check=True))
    assert (kept.op.checkpoint, calls(kept.op.bodies[0])) == ("nothing", [])


def test_a_rewrite_runs_once_for_a_shared_body():
    seen = []

    def rule(site):
        if isinstance(site.op, ops.Add):
            seen.append(site)
            return site.operands[0] - site.operands[1]
        return None

    assert_trees_close(sp.evaluate(sp.apply(doubling(5), sp.rewrite(rule)), X), X - 32)
    assert len(seen) == 1


def test_functions_are_padded_and_differentiated_by_jax():
    layer = sp.checkpoint(lambda x: sp.nn.softmax(x * x) * x.sum(), policy="dots")
    fn = sp.lower(sp.trace(lambda x: layer(layer(x))[0], VECTOR), pad={"n": [8]})

    def own(x):
        return jax.nn.softmax(x * x) * x.sum()

    assert_trees_close(
        jax.value_and_grad(fn)(X / 4), jax.value_and_grad(lambda x: own(own(x))[0])(X / 4)
    )
