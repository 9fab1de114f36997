"""`sp.grad` and its kin against JAX's, and what a derivative keeps of a program's structure."""

import subprocess
import sys
from collections import Counter
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog import ops, transforms
from semprog.errors import ArgumentError, LoweringError, ProgramBuildError
from semprog.ir.internal import block_of
from tests.support import assert_trees_close, run_both

X, W = np.float32([[0.1, -0.7, 0.4], [0.9, 0.2, -0.3]]), np.float32([0.5, -1, 2])
OURS = SimpleNamespace(**{name: getattr(sp, name) for name in sp.__all__ if name.islower()}, np=snp)
THEIRS = SimpleNamespace(**{**vars(jax.lax), **vars(jax), "np": jnp})


def loss(m):
    return lambda w, x: m.np.tanh(w * x).sum() ** 2


def newton(m):
    return lambda x: m.while_loop(lambda c: c < 9, lambda c: c * c + 1.5, x)


def branchy(m):
    return lambda x: m.cond(x > 0, m.np.log, lambda x: x * x, x)


def pulled(m, x, w):
    y, back, aux = m.vjp(
        lambda p: ({"y": p["x"] @ p["w"]}, p["w"] + 1), {"x": x, "w": w}, has_aux=True
    )
    return y, aux, back(y), m.scan(lambda c, row: (c, back({"y": row})), 0.0, x.T)[1]


PROGRAMS = {
    "grad": lambda m, x, w: m.grad(loss(m), (1, 0))(w, x),
    "aux": lambda m, x, w: m.value_and_grad(
        lambda w, k=1: (loss(m)(w, x) * k, {"w": w}), has_aux=True
    )(w, k=2),
    "the same value twice": lambda m, x, w: m.grad(lambda a, b: (a * a * b * w).sum())(w, w),
    "jvp": lambda m, x, w: m.jvp(lambda x, w: (x @ w, [w]), (x, w), (x * x, -w)),
    "vjp": pulled,
    "jacobian": lambda m, x, w: m.jacobian(lambda x, w: {"a": m.np.sin(x @ w), "b": w}, (0, 1))(
        x, w
    ),
    "hessian": lambda m, x, w: m.hessian(loss(m), (0, 1))(w, x),
    "holomorphic": lambda m, x, w: m.grad(m.np.sin, holomorphic=True)(w[0] + 1j),
    "per example": lambda m, x, w: m.vmap(m.grad(loss(m)), (None, 0))(w, x),
    "axes": lambda m, x, w: m.vmap(
        lambda p, k: (p["x"] * p["w"], k), ({"x": 1, "w": 0}, None), (-1, None)
    )({"x": x, "w": w}, w),
    "nested maps": lambda m, x, w: m.vmap(m.vmap(lambda a, b: a * b, (0, None)), (None, 0))(x, w),
    "a batched loop": lambda m, x, w: m.jvp(m.vmap(newton(m)), (w,), (w,)),
    "a batched branch": lambda m, x, w: m.grad(lambda w: m.vmap(branchy(m))(w - 0.5).sum())(w),
    "through a scan twice": lambda m, x, w: m.hessian(
        lambda w: m.scan(lambda c, row: (m.checkpoint(m.np.sin)(c * row + w), c), w, x)[0].sum()
    )(w),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_as_in_jax(name):
    program = sp.trace(lambda x, w: PROGRAMS[name](OURS, x, w), sp.f32["n", 3], sp.f32[3])
    assert_trees_close(
        run_both(program, X, W), jax.jit(lambda x, w: PROGRAMS[name](THEIRS, x, w))(X, W)
    )


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (sp.grad(snp.sin), LoweringError.NotDifferentiable),
        (lambda x: sp.grad(snp.sum)(x > 0), LoweringError.NotDifferentiable),
        (sp.grad(snp.sum, 1), ArgumentError.InvalidValue),
        (sp.grad(snp.sum, has_aux=True), ArgumentError.WrongType),
        (lambda x: sp.jvp(snp.sin, (x,), (x[1:],)), ProgramBuildError.Metadata),
        (lambda x: sp.vmap(snp.add)(x, x[1:]), ProgramBuildError.Metadata),
        (sp.vmap(snp.sin, (0, 0)), ArgumentError.InvalidValue),
        (sp.vmap(snp.sin, out_axes=None), ProgramBuildError.Metadata),
        (lambda x: sp.vmap(lambda y: y[y > 0].sum())(x[None]), LoweringError.NotBatchable),
        (sp.vmap(lambda y: sp.debug.print("y", y)), LoweringError.NotBatchable),
    ],
)
def test_a_refusal_leaves_the_builder_as_it_was(function, error):
    b = sp.Builder()
    x = b.input("x", sp.f32[3])
    with pytest.raises(error):
        function(x)
    assert len(b.freeze(x).operations) <= 3


def test_has_aux_and_vmap_on_programs():
    program = sp.trace(lambda x, w: ((x * w).sum(), {"x": -x}), sp.f32[3], sp.f32[3]).with_bindings(
        {"w": W}
    )
    each = sp.apply(program, transforms.grad("w", has_aux=True), transforms.vmap("x", dim="b"))
    assert (each.input("x").type, list(each.weights)) == (sp.f32["b", 3], ["w"])
    assert_trees_close(run_both(each, X), ({"w": X}, {"x": -X}))


def counts(program):
    return Counter(node.op.name for _, _, node in block_of(program).all_operations())


def test_a_derivative_keeps_calls_and_scopes_and_runs_the_forward_pass_once():
    layer = sp.function(lambda x, w: snp.tanh(x * w), name="layer")
    model = sp.trace(lambda x, w: layer(layer(layer(x, w), w), w).sum(), sp.f32["n"], sp.f32["n"])
    derivative = sp.apply(model, transforms.grad(with_outputs=True))
    scopes = [o.scope for o in derivative.operations if o.op.name == "call"]
    assert scopes == [f"layer_{i}" for i in (0, 1, 2, 2, 1, 0)]
    assert (len(block_of(derivative).bodies), counts(derivative)["tanh"]) == (2, 1)


def test_twenty_nested_functions_are_each_differentiated_once():
    f = sp.function(snp.sin)
    for _ in range(20):
        f = sp.function(lambda x, f=f: f(f(x)))
    program = sp.trace(f, sp.f32[()])
    result = sp.apply(
        program, transforms.jvp(with_outputs=True), transforms.vmap(["x", "tangent.x"])
    )
    assert len(block_of(result).all_blocks()) == 22


@pytest.mark.parametrize(
    ("policy", "products"),
    [(None, 2), ("dots", 1), (jax.checkpoint_policies.dots_saveable, 1), ("everything", 1)],
)
def test_a_checkpoint_saves_what_its_policy_says(policy, products):
    f = sp.checkpoint(lambda x, w: snp.sin(x @ w), policy=policy)
    derivative = sp.apply(
        sp.trace(lambda x, w: f(x, w).sum(), sp.f32[2, 3], sp.f32[3]),
        transforms.grad("w", with_outputs=True),
    )
    assert counts(derivative)["dot_general"] == products + 1
    assert_trees_close(run_both(derivative, X, W)[1], X.T @ np.cos(X @ W))


def test_a_scan_stacks_only_what_changes_and_is_needed():
    def f(rows, w):
        def step(c, row):
            return (c[0] * snp.exp(w) * row, c[1] + 1), snp.cos(c[0])

        return sp.scan(step, (snp.ones((5, 3)), w), rows)[0][0].sum()

    derivative = sp.apply(sp.trace(f, sp.f32["n", 3], sp.f32[3]), transforms.grad("w"))
    first, second = (o for o in derivative.operations if isinstance(o.op, ops.Scan))
    assert [y.type for y in first.results] == [sp.f32[5, 3], sp.f32["n", 5, 3]]
    assert (
        second.op.carry_count,
        counts(first.op.bodies[0])["exp"],
        counts(derivative)["cos"],
    ) == (2, 0, 0)


def test_dce_removes_dead_carries_results_and_arguments():
    def f(x, y):
        pair = sp.while_loop(lambda c: c[0] < 9, lambda c: (c[0] * 2, snp.sin(c[1])), (x, y))
        pair = sp.cond(x > 0, lambda: (pair[0], snp.cos(y)), lambda: pair)
        return sp.function(lambda a, b: (-a, snp.exp(b)))(*pair)[0]

    pruned = sp.apply(sp.trace(f, sp.f32[()], sp.f32[()]), transforms.dce, check=(1, 2))
    assert not {"sin", "cos", "exp"} & set(counts(pruned))
    assert pruned.users(pruned.input("y")) == ()


def test_differentiating_does_not_import_jax():
    work = "sp.trace(sp.hessian(sp.numpy.linalg.det), sp.f32[2, 2])"
    code = f"import semprog as sp, sys; {work}; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def both_gradients(program, x):
    return next(iter(run_both(sp.apply(program, transforms.grad()), x).values())), jax.grad(
        sp.lower(program)
    )(x)


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (snp.linalg.det, [[1, 2], [2, 4]], [[4, -2], [-2, 1]]),
        (snp.linalg.det, [[0, 1, 2], [0, 3, 4], [0, 5, 7]], [[1, 0, 0], [3, 0, 0], [-2, 0, 0]]),
        (lambda a: snp.linalg.pinv(a).sum(), [[1, 1], [1, -1]], [[-1, 0], [0, 0]]),
        (lambda a: snp.linalg.svd(a).S.sum(), [[2, 0, 0], [0, -1, 0]], [[1, 0, 0], [0, -1, 0]]),
        (lambda a: snp.linalg.norm(a[:, :0]) + a.sum(), [[1, 2]], [[1, 1]]),
    ],
)
def test_rules_of_their_own(function, x, expected):
    program = sp.parse(str(sp.trace(function, sp.f32[np.shape(x)])))
    assert_trees_close(both_gradients(program, np.float32(x)), (np.float32(expected),) * 2)
    slope = sp.evaluate(sp.apply(program, transforms.jvp()), x, np.ones_like(x, np.float32))
    assert_trees_close(slope, np.float32(expected).sum())


@pytest.mark.parametrize("rows", [0, 1, 3, 5])
@pytest.mark.parametrize("name", ["svd", "qr", "eigh"])
def test_factors_along_a_cut_and_their_gradients(name, rows):
    def f(a, k):
        a = a[:k]
        if name == "svd":
            u, s, vh = snp.linalg.svd(a, full_matrices=False)
            return snp.sin(u * s**2 @ vh).sum()
        first, second = snp.linalg.qr(a) if name == "qr" else snp.linalg.eigh(a[:, :k])
        return snp.cos(first).sum() + snp.cos(second).sum()

    a = np.random.default_rng(0).normal(size=(6, 6 if name == "eigh" else 4)).astype(np.float32)
    program = sp.trace(f, sp.f32[a.shape], sp.i32[()])
    value, slopes = sp.evaluate(
        derivative := sp.apply(program, transforms.grad(with_outputs=True)), a, rows
    )
    for found in (sp.lower(derivative)(a, rows), jax.value_and_grad(sp.lower(program))(a, rows)):
        for have, want in zip(jax.tree.leaves(found), (value, slopes["a"]), strict=True):
            np.testing.assert_allclose(have, want, 1e-3, 1e-3)


def test_a_padded_svd_of_a_singular_matrix_has_orthonormal_vectors():
    fn = sp.lower(sp.trace(snp.linalg.svd, sp.f32[sp.upto(8), sp.upto(8)]), pad=True)
    u, s, vh = map(np.asarray, fn(a := np.float32([[1, 2, 0], [2, 4, 0], [0, 0, 0], [0, 0, 0]])))
    assert_trees_close(
        (u.T @ u, vh @ vh.T, u[:, :3] * s @ vh), (np.eye(4, dtype="f4"), np.eye(3, dtype="f4"), a)
    )


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[2:][1:].sum(),
        lambda x: snp.diff(x, 3).sum(),
        lambda x: snp.convolve(x, W, "valid").sum(),
        lambda x: ((x[:, None] * x)[:, 1:].reshape(-1) ** 2).sum(),
        lambda x: (x[2:] * x[1:-1]).sum() + x[1::2].sum(),
        lambda x: (snp.arange(x.shape[0], dtype=sp.i64) * x).sum(),
    ],
)
def test_programs_and_their_gradients_export(function):
    program = sp.trace(function, sp.f32["n"])
    for each in (program, sp.apply(program, transforms.grad())):
        exported = sp.lower(each).export()
        for x in (X.ravel()[:n] for n in (1, 2, 6)):
            assert_trees_close(exported.call(x), sp.evaluate(each, x))


def test_a_product_of_slices_on_two_dimensions_exports():
    program = sp.trace(lambda a, b: (a[2:] * b[1:-1]).sum(), sp.f32["n"], sp.f32["m"])
    artifact = sp.lower(program).export()
    assert_trees_close(artifact.call(x := X.ravel(), x), x[2:] @ x[1:-1])


@pytest.mark.parametrize("function", [jax.numpy.logaddexp, jax.numpy.logaddexp2])
def test_complex_logaddexp_has_its_own_rule(function, tmp_path):
    z, w = np.complex64([1 + 2j, 90 - 1j, 0.5j]), np.complex64([1 - 1j, 3j, 0.5j])
    sp.save(sp.from_jax(function, z, w), tmp_path / "p.semprog")
    found = sp.evaluate(sp.apply(sp.load(tmp_path / "p.semprog"), transforms.jvp()), z, w, w, z)
    assert_trees_close(found, jax.jvp(function, (z, w), (w, z))[1])
