"""Padded results and gradients equal the exact ones, whatever the padding turns into."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import semprog as sp
import semprog.numpy as snp
from semprog import ops, remarks
from semprog.errors import ArgumentError, ProgramBindingError, ProgramQueryError
from semprog.ir.nests import flatten
from semprog.remarks import Reason
from semprog.testing import strategies
from tests.support import assert_close
from tests.transforms.support import touch

n, m = sp.dim("n", max=5), sp.dim("m", max=3)
KERNEL = np.arange(18, dtype=np.float32).reshape(2, 3, 3) / 9


def op(op, *operands):
    return operands[0].builder.add_op(op, *operands)


def index(x):
    """Indices that are values, some of them out of range."""
    return snp.arange(x.shape[0]) * 3 - 4


def same_padding(x, stride):
    total = sp.max_dim(((x.shape[0] + stride - 1) // stride - 1) * stride + 3 - x.shape[0], 0)
    return ((total // 2, total - total // 2),)


def at_least_one(x):
    return snp.concatenate([x, snp.ones((1, 3))])


# Each takes x: [n, 3] and y: [m, 3], whose padding is NaN and infinite by then.
FAMILIES = {
    "reductions": lambda x, y: [
        x.sum(), x.prod(axis=0), x.max(axis=0, initial=-9.0), x.min(initial=9.0), (x > 0).all(),
        (x > 9).any(), at_least_one(x).argmax(axis=0), at_least_one(x).argmin(axis=0),
        at_least_one(x).mean(axis=0), snp.special.softmax(at_least_one(x), axis=0),
    ],
    "running": lambda x, y: [
        x.cumsum(axis=0), *op(ops.CumProd(0, True), x), *op(ops.CumMax(0, True), x),
        *op(ops.CumLogSumExp(0), x), *op(ops.CumLogSumExp(0, True), x),
        snp.sort(x, axis=0), snp.argsort(-x, axis=0),
        *op(ops.TopK(1, 0), at_least_one(x)),
    ],
    "dots": lambda x, y: [x @ y.T, x.T @ x, snp.einsum("ik,jk,jl->l", x, y, y), x[:, None] * y],
    "shapes": lambda x, y: [
        x[::-1], x[1:], x[-2:], x[::2], x[:-1] - x[1:], snp.concatenate([x, y, x]), x.T.ravel(),
        (x[:, None] * y).reshape(-1, 3), x.ravel().reshape(3, -1), snp.tile(x, (2, 2)),
        snp.pad(x, ((1, 2), (0, 1)), constant_values=7.0), snp.tril(x @ y.T),
        snp.diagonal(x @ y.T),
        snp.diag(x[:, 0]), snp.triu(x @ y.T, x.shape[0] - 2), *op(ops.ShapeOf(), x),
        *op(ops.Pad((y.shape[0], 0), (1, 0), (2, 0)), x, snp.asarray(2.0)),
        snp.arange(5 - x.shape[0]) * x.shape[0],
    ],
    "indexing": lambda x, y: [
        at_least_one(y)[index(x)], snp.take_along_axis(x, index(x)[:, None], 1),
        y.at[index(x)].add(x), y.at[index(x)].set(x), x.T.at[index(y)].max(2.0),
        snp.dynamic_slice(snp.concatenate([y, x]), [y.shape[0] + 9, 0], x.shape),
        snp.dynamic_update_slice(snp.concatenate([x, y]), y * 2, [1, 0]),
        *op(ops.Gather((1, 2), (), (0,), x.shape, (), (), 1), snp.concatenate([x, y]), index(y)),
    ],
    "windows": lambda x, y: [
        *op(ops.Convolution((2,), ((1, 2),), (2,)), x.T[None], snp.asarray(KERNEL)),
        *op(ops.Convolution((2,), same_padding(x, 2)), x.T[None], snp.asarray(KERNEL)),
        *op(ops.ReduceWindowMax((3, 1), (2, 1), (*same_padding(x, 2), (0, 0))), x),
        *op(ops.ReduceWindowSum((2, 2), None, ((1, 1), (0, 0))), x),
        snp.fft.fft(x).real, snp.linalg.inv(x[:, None] * snp.eye(3) + 9 * snp.eye(3)),
    ],
    "control": lambda x, y: [
        *sp.scan(lambda c, row: (snp.tanh(c + row), c.sum()), y, x),
        *sp.scan(lambda c, row: (c * row, c), snp.ones(3), x, reverse=True),
        sp.cond(x.sum() > 4, lambda: x * y.sum(), lambda: x[::-1]),
        sp.fori_loop(0, y.shape[0], lambda i, c: c + c.sum(axis=0) / 9, x),
    ],
}  # fmt: skip


def poisoned(function):
    """`function` after a step that keeps real elements finite, and turns zeros into NaN and inf."""
    return lambda x, y: function(snp.log(x) * x, 1 / y)


def arrays(rows, columns):
    rng = np.random.default_rng([rows, columns])
    return [rng.uniform(0.5, 2, (size, 3)).astype(np.float32) for size in (rows, columns)]


def lowered_without_fallback(program, pad=True):
    with remarks.collect(missed_filter="lower") as engine:
        fn = sp.lower(program, pad=pad)
    assert [str(remark) for remark in engine.records] == []
    return fn


@pytest.mark.parametrize("family", FAMILIES)
def test_results_at_every_size(family):
    program = sp.trace(poisoned(FAMILIES[family]), sp.f32[n, 3], sp.f32[m, 3])
    fn = lowered_without_fallback(program)
    with remarks.collect(analysis_filter="lower") as engine:
        for sizes in np.ndindex(6, 4):
            for have, want in zip(
                fn(*arrays(*sizes)), sp.evaluate(program, *arrays(*sizes)), strict=True
            ):
                assert_close(have, want)
    assert [remark.name for remark in engine.records] == [Reason.COMPILED]


@pytest.mark.parametrize("family", FAMILIES)
def test_gradients(family):
    def loss(x, y):
        floats = [z for z in poisoned(FAMILIES[family])(x, y) if z.dtype == sp.f32]
        return sum(snp.sin(z).sum() for z in floats)

    program = sp.trace(loss, sp.f32[n, 3], sp.f32[m, 3])
    functions = (jax.value_and_grad(sp.lower(program, pad=pad), (0, 1)) for pad in (True, False))
    padded, exact = (jax.tree.leaves(function(*arrays(3, 2))) for function in functions)
    for have, want in zip(padded, exact, strict=True):
        assert np.isfinite(want).all()
        assert_close(have, want, 1e-3)


@settings(max_examples=15)
@given(st.data())
def test_random_programs(data):
    effects = []
    drawn = data.draw(strategies.programs(effects=effects, exact=True))
    program = sp.apply(drawn, bound_every_dimension)
    fn = sp.lower(program, pad=True)
    for _ in range(3):
        args = data.draw(strategies.arguments(program))
        expected, seen = flatten(sp.evaluate(program, *args))[0], len(effects)
        effects.clear()
        for have, want in zip(flatten(fn(*args))[0], expected, strict=True):
            assert_close(have, want, 0)
        assert len(effects) == seen
        effects.clear()


def bound_every_dimension(ctx, program):
    from semprog.transforms.passes import Pass

    free = [dim for dim in program._block.dimensions() if dim.max is None]
    return Pass(
        ctx, "bound", substitution={dim.name: sp.dim(dim.name, max=12) for dim in free}
    ).run(program)


def test_extents_that_only_guards_make_equal():
    def f(x, y, z):
        return sp.while_loop(lambda c: c.sum() < 99, lambda c: y + c + 1, x) @ z

    program = sp.trace(f, sp.f32[n], sp.f32[m], sp.f32[2])
    x = np.ones(2, np.float32)
    assert_close(lowered_without_fallback(program)(x, x, x), sp.evaluate(program, x, x, x))
    with pytest.raises(ProgramBindingError.GuardViolated):
        sp.lower(program, pad=True)(np.ones(3, np.float32), x, x)


def test_a_scan_runs_its_effects_once_for_each_real_row():
    log = []
    program = sp.trace(
        lambda x: sp.scan(lambda c, r: (c, touch(r, "a", log=log)), 0, x)[1], sp.f32[n]
    )
    assert sp.lower(program, pad=True)(np.ones(2, np.float32)).tolist() == [1, 1]
    assert log == ["a", "a"]


def test_custom_derivative_rules_are_padded_too():
    @jax.custom_vjp
    def centre_gradient(x):
        return x

    centre_gradient.defvjp(lambda x: (x, None), lambda _, g: (g - g.mean(),))

    def f(x):
        return (jax.nn.relu(centre_gradient(x)) ** 2).sum()

    x = jnp.array([0.0, 1.0, 5.0])
    assert_close(jax.grad(lowered_without_fallback(sp.from_jax(f, sp.f32[n])))(x), jax.grad(f)(x))


def test_an_op_that_cannot_be_masked_leaves_its_dimension_exact():
    program = sp.trace(lambda x: snp.fft.fft(x, axis=0), sp.f32[n, m])
    with remarks.collect(all_filter="lower") as engine:
        fn = sp.lower(program, pad=True)
        for shape in [(2, 1), (2, 2), (3, 2)]:
            assert_close(
                fn(np.ones(shape, np.float32)), sp.evaluate(program, np.ones(shape, np.float32))
            )
    assert [r.name for r in engine.records] == [
        Reason.NOT_PADDED,
        Reason.COMPILED,
        Reason.RECOMPILED,
    ]
    assert engine.records[0].operation.op.name == "fft"


@pytest.mark.parametrize(
    ("pad", "rooms"),
    [(True, [16, 64, 100]), ([10, 500], [10, 100]), ({"k": [1, 50]}, [1, 50, 100])],
)
def test_buckets(pad, rooms):
    fn = sp.lower(
        sp.trace(lambda x: x * len(rooms) + sum(rooms), sp.f32[sp.dim("k", max=100)]), pad=pad
    )
    with remarks.collect() as engine:
        assert [fn(np.ones(size, np.float32)).shape for size in range(101)] == [
            (s,) for s in range(101)
        ]
    assert [remark.args["k"] for remark in engine.records] == rooms
    assert f"tensor<{rooms[-1]}xf32>" in fn.stablehlo(k=99)


def test_padding_and_cutting_compile_nothing(caplog):
    fn = sp.lower(sp.trace(snp.tanh, sp.f32[sp.dim("k", max=16)]), pad=True)
    inputs = [jax.device_put(np.ones(size, np.float32)) for size in range(1, 9)]
    fn(inputs[0])
    with jax.log_compiles():
        assert all(isinstance(fn(x), jax.Array) for x in inputs)
    assert jax.default_backend() != "cpu" or not caplog.records


@pytest.mark.parametrize(
    ("pad", "variant"),
    [
        ("n", ArgumentError),
        (3, ArgumentError),
        ([-1], ArgumentError),
        ({"k": [2]}, ProgramQueryError),
    ],
)
def test_bad_buckets(pad, variant):
    with pytest.raises(variant):
        sp.lower(sp.trace(snp.tanh, sp.f32[n]), pad=pad)
