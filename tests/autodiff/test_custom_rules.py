"""Custom rules hold under semprog's transforms and JAX's, and in files."""

import pickle
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog import remarks, transforms
from semprog.errors import CheckError, ExecutionError, FileError, LoweringError
from tests.running.support import Note, add
from tests.support import assert_trees_close, run_both

X, VECTOR = np.float32([0.5, -1, 2]), sp.f32[sp.dim("n", max=8)]


def doubled_sine(m, xnp):
    """Its rule is wrong on purpose, so that each order shows whether the rule was followed."""
    f = m.custom_jvp(lambda x: xnp.sin(x))
    f.defjvp(lambda xs, ts: (f(*xs), 2 * f(*xs) * ts[0]))
    return f


def clipped(m, xnp):
    f = m.custom_vjp(lambda limit, x: x * x, nondiff_argnums=(0,))
    f.defvjp(
        lambda limit, x: (f(limit, x), {"x": x}),
        lambda limit, saved, ct: (xnp.clip(3 * saved["x"] * ct, -limit, limit),),
    )
    return lambda x: f(2.0, x)


def slopes(program, order):
    """The elementwise derivative of an order, by semprog and by JAX."""
    ours, theirs = program, sp.lower(program, pad=True)
    for _ in range(order):
        ours = sp.grad(lambda x, f=ours: f(x).sum())
        theirs = jax.grad(lambda x, f=theirs: f(x).sum())
    return run_both(sp.trace(ours, VECTOR), X), theirs(X)


def kept(program, tmp_path):
    sp.save(program, tmp_path / "p")
    sp.save(sp.load(tmp_path / "p"), tmp_path / "p")
    spec = sp.ProgramSpec.model_validate_json(
        sp.ProgramSpec.from_program(program).model_dump_json()
    )
    return sp.load(tmp_path / "p"), pickle.loads(pickle.dumps(program)), spec.freeze()


@pytest.mark.parametrize("imported", [False, True])
@pytest.mark.parametrize("make", [doubled_sine, clipped])
def test_a_rule_holds_to_the_second_order_in_a_file(make, imported, tmp_path):
    reference = make(jax, jnp)
    program = sp.from_jax(reference, VECTOR) if imported else sp.trace(make(sp, snp), VECTOR)
    for order in (1, 2):
        reference = jax.grad(lambda x, f=reference: f(x).sum())
        for form in (program, *kept(program, tmp_path)):
            assert_trees_close(slopes(form, order), [reference(X)] * 2)


def test_beyond_what_a_file_keeps_is_refused(tmp_path):
    program = sp.trace(doubled_sine(sp, snp), VECTOR)
    assert_trees_close(slopes(program, 5), [32 * np.sin(X)] * 2)
    for form, order in ((kept(program, tmp_path)[0], 3), (sp.parse(str(program)), 1)):
        with pytest.raises(LoweringError.NotDifferentiable, match="left behind"):
            slopes(form, order)


def test_a_rule_for_other_types_is_refused_when_it_is_read():
    spec = sp.ProgramSpec.from_program(sp.trace(doubled_sine(sp, snp), VECTOR))
    spec.operations[0].rule.moving = [False]
    with pytest.raises(FileError.DeclarationMismatch):
        spec.freeze()


def test_a_rule_reads_the_outer_values_of_its_own_call_and_is_batched():
    def model(x, ws):
        for w in (ws[0], ws[1]):
            f = sp.custom_jvp(lambda x: x)
            f.defjvps(lambda t, y, x: t * w)  # noqa: B023
            x = f(x)
        return x.sum()

    program = sp.trace(
        lambda x, ws: sp.grad(lambda x: sp.vmap(model, (0, None))(x, ws).sum())(x),
        sp.f32["b", 3],
        sp.f32[2],
    )
    assert_trees_close(run_both(program, X[None], np.float32([2, 3])), np.full((1, 3), 6, "f4"))


def test_a_broken_rule_fails_only_a_derivative():
    f = sp.custom_jvp(snp.sin)
    f.defjvp(lambda xs, ts: (xs[0], ts[0][1:]))
    program = sp.trace(f, sp.f32[3])
    assert_trees_close(run_both(program, X), np.sin(X))
    with pytest.raises(LoweringError.NotDifferentiable, match="the result and its tangent"):
        sp.apply(program, transforms.jvp())


def test_an_imported_batching_rule_is_kept(tmp_path):
    f = jax.custom_batching.custom_vmap(lambda x: x * 2)
    f.def_vmap(lambda size, batched, x: (x + 100, True))
    program = sp.from_jax(f, X[0])
    for form in (program, *kept(program, tmp_path)):
        mapped = run_both(sp.apply(form, transforms.vmap("x")), X), jax.vmap(sp.lower(form))(X)
        assert_trees_close(mapped, [X + 100] * 2)
        assert (
            sp.evaluate(sp.apply(form, transforms.grad()), 1)["x"]
            == jax.grad(sp.lower(form))(1.0)
            == 2
        )
    with pytest.raises(LoweringError.NotBatchable):
        jax.vmap(sp.lower(sp.parse(str(program))))(X)


def test_a_loaded_iterative_solve_differentiates_in_both_modes(tmp_path):
    def f(x):
        return jax.scipy.sparse.linalg.cg(lambda v: (x * x + 1) * v, x)[0]

    for form in kept(sp.from_jax(f, X), tmp_path)[:1]:
        ours = run_both(sp.trace(sp.hessian(lambda x, form=form: form(x).sum()), sp.f32[3]), X)
        for found in (ours, jax.hessian(lambda x, form=form: sp.lower(form)(x).sum())(X)):
            np.testing.assert_allclose(
                found, jax.hessian(lambda x: (x / (x * x + 1)).sum())(X), atol=1e-4
            )


def test_a_rewrite_says_that_it_passes_over_a_body_with_a_rule():
    with remarks.collect() as engine:
        sp.apply(sp.from_jax(jax.nn.relu, X), sp.rewrite(lambda site: None))
    assert remarks.Reason.SEALED in [remark.name for remark in engine.records]


@dataclass(frozen=True)
class Logged(sp.ExtensionOp):
    family = "test.logged.v1"
    log: list = field(compare=False)

    def effects(self):
        return [sp.Effect.write(sp.Resource("test.log.v1"))]

    def aliases(self):
        return [sp.Alias.view_of(0, 0)]

    def infer(self, x):
        return [x]

    def evaluate(self, x):
        self.log.append(x.tolist())
        return [x]

    def jvp_rule(self, operands, results, tangents):
        return tangents


def test_an_identity_that_logs_has_a_derivative_and_logs_once():
    log = []

    def logged(x):
        return x.builder.add_op(Logged(log), x)[0] ** 2

    for f in (
        logged,
        sp.checkpoint(logged),
        lambda x: sp.fori_loop(0, 1, lambda i, x: logged(x), x),
    ):
        derivative = sp.apply(sp.trace(f, sp.f32[()]), transforms.grad())
        assert (sp.evaluate(derivative, 3)["x"], sp.lower(derivative)(3)["x"]) == (6, 6)
    assert jax.grad(sp.lower(sp.trace(logged, sp.f32[()])))(3.0) == 6
    jax.effects_barrier()
    assert log == [3] * 7


def cube(name, **rules):
    primitive = sp.Primitive(f"test.cube_{name}.v1", pure=True)
    primitive.def_abstract_eval(lambda x, *, by: x)
    for rule, function in {"impl": lambda x, *, by: by * x**3, **rules}.items():
        getattr(primitive, f"def_{rule}")(function)
    return primitive


def slope(xs, ys, ts, *, by):
    return 3 * by * xs[0] ** 2 * ts[0]


RULES = {
    "jvp": {"jvp": slope},
    "vjp": {"vjp": slope},
    "both": {
        "jvp": slope,
        "vjp": slope,
        "batching": lambda xs, axes, *, by: (by * xs[0] ** 3, axes[0]),
    },
    "decompose": {"decompose": lambda x, *, by: by * x**3},
    "lowering": {"lowering": lambda x, *, by: by * x**3},
    "preferred": {"decompose": lambda x, *, by: by * snp.stop_gradient(x) ** 3, "vjp": slope},
}


@pytest.mark.parametrize("name", RULES)
def test_an_extension_op_is_differentiated_and_batched(name):
    primitive = cube(name, **RULES[name])
    sp.testing.check_op(primitive.op(by=2), X)
    program = sp.trace(lambda x: primitive(x, by=2), VECTOR)
    assert_trees_close(slopes(program, 1), [6 * X**2] * 2)
    assert_trees_close(slopes(program, 2), [12 * X] * 2)
    rows = np.stack([X, -X])
    ours = run_both(sp.trace(sp.vmap(sp.grad(lambda x: program(x).sum())), sp.f32[2, 3]), rows)
    assert_trees_close(
        (ours, jax.vmap(jax.grad(lambda x: sp.lower(program)(x).sum()))(rows)), [6 * rows**2] * 2
    )
    if name not in ("vjp", "preferred"):
        assert_trees_close(jax.jvp(sp.lower(program), (X,), (X,))[1], 6 * X**3)


@pytest.mark.parametrize(
    ("rule", "function"),
    [
        ("jvp", lambda xs, ys, ts, *, by: -slope(xs, ys, ts, by=by)),
        ("vjp", lambda xs, ys, ts, *, by: -slope(xs, ys, ts, by=by)),
        ("batching", lambda xs, axes, *, by: (by * xs[0] ** 3, 1)),
    ],
)
def test_check_op_finds_a_wrong_rule(rule, function):
    with pytest.raises(CheckError.BrokenDeclaration) as raised:
        sp.testing.check_op(cube(f"wrong_{rule}", **{rule: function}).op(by=2), X)
    assert raised.value.declaration == f"{rule}_rule"


def test_a_rule_that_gives_other_types_is_refused():
    primitive = cube("short", jvp=lambda xs, ys, ts, *, by: ts[0][1:])
    with pytest.raises(ExecutionError.InvalidResult):
        sp.apply(sp.trace(lambda x: primitive(x, by=1), sp.f32[3]), transforms.jvp())


def test_a_hessian_runs_each_effect_once():
    log = []

    def function(x, y):
        add(Note("seen", log), y)
        return (x * x).sum() * y

    found = sp.evaluate(sp.trace(sp.hessian(function, (0, 1)), sp.f32["n"], sp.f32[()]), [1, 2], 3)
    assert (found[0][0].tolist(), found[0][1].tolist(), len(log)) == ([[6, 0], [0, 6]], [2, 4], 1)
