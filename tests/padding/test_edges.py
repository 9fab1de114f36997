"""Padding with other dtypes, computed extents, and rooms that differ between equal extents."""

import jax
import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog import ops, remarks
from semprog.errors import ArgumentError, LoweringError
from semprog.remarks import Reason
from tests.padding.test_padding import lowered_without_fallback, op
from tests.support import assert_close

n, m = sp.dim("n", max=5), sp.dim("m", max=7)


def assert_exact(program, calls, pad=True):
    fn = lowered_without_fallback(program, pad)
    for args in calls:
        pairs = zip(fn(*args), sp.evaluate(program, *args), strict=True)
        for position, (have, want) in enumerate(pairs):
            try:
                assert_close(have, want)
            except AssertionError as error:
                error.add_note(f"in output {position}, for {args}")
                raise


def ramp(size):
    return -np.arange(1, size + 1, dtype=np.float32)


def test_computed_extents():
    def f(x, y):
        rest = snp.arange(5 - n, dtype=sp.f32) + 7
        grid = (x[:, None] * y).ravel()
        return [
            snp.concatenate([x, rest, x[::-1], y]), snp.concatenate([x, rest])[::-1], rest[::-1],
            x[: n // 2].cumsum(), x[n // 2 :][::-1], x[: n // 2 * 2].reshape(2, -1),
            snp.sort(grid), grid.reshape(m, n), grid[n // 2 :: 3], snp.roll(y, 2), x[3:].sum(),
            *op(ops.TopK(n, 0), snp.asarray(ramp(6)[:5])), snp.pad_to_match(x[1:], x),
            *op(ops.Pad((-n,), (n,), (1,)), snp.concatenate([y, x]), snp.asarray(2.0)),
        ]  # fmt: skip

    program = sp.trace(f, sp.f32[n], sp.f32[m])
    calls = [(ramp(i), ramp(j)) for i in (0, 1, 4, 5) for j in (0, 1, 7)]
    assert_exact(program, calls)


def test_rooms_that_differ_between_equal_extents():
    def f(x, y, z):
        at = snp.asarray(-y, sp.i32) - 1
        return [
            *op(ops.TopK(n, 0), z), *op(ops.TopK(m, 0), x), *op(ops.Sort(0), z, x, y),
            *op(ops.Sort(0), y, z), *op(ops.Add(), y, z), *op(ops.Reshape((1, n)), z), z @ x, y @ z,
            *op(ops.Reshape((3,)), y), *op(ops.BroadcastInDim((2, m), (1,)), x),
            *op(ops.Concatenate(0), x[None], y[None], z[None]), *op(ops.PadToMatch(0), y, x),
            *op(ops.PadToMatch(0), x, z), z.at[at].add(x), x.at[at].set(z),
            *op(ops.DynamicUpdateSlice(), x, y, at[1]), *op(ops.DynamicSlice((m,)), z, at[1]),
            *sp.scan(lambda c, r: (c + r[0] * r[1], c), 0.0, (z, y))[1:],
            sp.cond(z[0] > 0, lambda: z, lambda: snp.arange(n, dtype=sp.f32)),
            sp.while_loop(lambda c: c.sum() < 0, lambda c: snp.arange(m, dtype=sp.f32), z),
        ]  # fmt: skip

    assert_exact(sp.trace(f, sp.f32[n], sp.f32[m], sp.f32[3]), [(ramp(3),) * 3])


def extremes(dtype):
    if dtype.kind in ("signed", "unsigned"):
        info = np.iinfo(dtype.storage)
        return np.array([info.min, info.min, info.max, 1, 3], dtype.storage)
    return np.array([0, 0, 1, 1, 0] if dtype == sp.bool_ else [-np.inf, -np.inf, np.inf, -1, 3])


@pytest.mark.parametrize("dtype", [sp.bool_, sp.i8, sp.u64, sp.bf16, sp.f64], ids=str)
def test_padding_never_wins(dtype):
    def f(x):
        kinds = [ops.ReduceMax((0,)), ops.ReduceMin((0,)), ops.Argmax(0), ops.Argmin(0)]
        kinds += [ops.CumMax(0, True), ops.CumMin(0, True), ops.TopK(n, 0), ops.Sort(0)]
        kinds += [ops.ReduceWindowMin((2,), None, ((0, 1),)), ops.Reverse((0,))]
        if dtype.kind != "float":
            kinds += [ops.ReduceAll((0,)), ops.ReduceAny((0,)), ops.ReduceXor((0,))]
        return [y for kind in kinds for y in op(kind, x)]

    x = extremes(dtype).astype(dtype.storage)
    assert_exact(sp.trace(f, dtype[n]), [(x[:1],), (x[:2],), (x[2:3],), (x[2:],), (x,)])


def test_a_narrow_index_with_a_large_room():
    program = sp.trace(lambda x: op(ops.Argmax(0, sp.i8), x), sp.bool_[sp.dim("n", max=300)])
    assert_exact(program, [(np.zeros(100, bool),)])


def test_gradients_of_scatters():
    def loss(x):
        y, at = snp.asarray(ramp(6)) * x.sum(), snp.arange(n) + 1
        updated = [y.at[at].max(x), y.at[at].min(x), y.at[at].multiply(x, unique_indices=True)]
        return sum(snp.sin(z).sum() for z in updated)

    program = sp.trace(loss, sp.f32[n])
    padded, exact = (jax.grad(sp.lower(program, pad=pad))(ramp(3) / 4) for pad in (True, False))
    assert np.isfinite(exact).all()
    assert_close(padded, exact)


def test_gradients_at_ties():
    def loss(x):
        weights = snp.arange(n, dtype=sp.f32)[:, None] + 1
        (running,) = op(ops.CumMax(0, True), x)
        (total,) = op(ops.CumLogSumExp(0, True), x[:, 1])
        return x.max(axis=0).sum() + (running * weights).sum() + total.sum() - 2 * (-x).min()

    program, x = sp.trace(loss, sp.f32[n, 2]), np.float32([[-np.inf, 1]] * 4)
    assert_close(jax.grad(lowered_without_fallback(program))(x), jax.grad(sp.lower(program))(x))


def test_sizes_that_overflow_32_bits():
    big, x = sp.dim("n", max=3000), np.zeros(2000, np.float32)
    program = sp.trace(lambda x: snp.asarray(big**3 // 1000, sp.i32), sp.f32[big])
    with remarks.collect(missed_filter="lower") as engine:
        assert sp.lower(program, pad=True)(x) == 8_000_000
    assert [remark.name for remark in engine.records] == [Reason.NOT_PADDED]

    cubed = sp.trace(lambda x: snp.asarray(x[x < 1].shape[0] ** 3, sp.f32), sp.f32["n"])
    assert sp.lower(cubed)(x[:10]) == 1000
    with pytest.raises(LoweringError.NotMaskable):
        sp.lower(cubed)(x)


@pytest.mark.parametrize("dtype", [sp.f32, sp.f64], ids=str)
def test_a_device_and_donation(dtype):
    device = jax.devices()[-1]
    program = sp.trace(lambda x, y: (x[x < -1], y + x.sum()), dtype[n], dtype[2])
    with pytest.warns(sp.remarks.RemarkWarning, match="'x' is not reused"):
        fn = sp.lower(program, pad=True, device=device, donate=["x", "y"])
    with jax.enable_x64(True):
        x, y = (jax.device_put(ramp(size).astype(dtype.storage), device) for size in (3, 2))
    expected = sp.evaluate(program, x, y)
    for have, want in zip(fn(x, y), expected, strict=True):
        assert_close(have, want)
        assert have.devices() == {device}
    assert not x.is_deleted()


def test_vmap_gives_each_row_its_own_cut():
    def f(x):
        return sp.scan(lambda c, r: (c + snp.sqrt(r), r), 0.0, x[x > 0])[0]

    fn = jax.vmap(sp.lower(sp.trace(f, sp.f32[n]), pad=True))
    sums, pull = jax.vjp(fn, np.float32([[4, -1, 1], [-1, 0, -2], [1, 16, 4]]))
    assert sums.tolist() == [3, 0, 7]
    assert (8 * pull(np.ones(3, np.float32))[0]).tolist() == [[2, 0, 4], [0, 0, 0], [4, 1, 2]]


def test_refusals():
    program = sp.trace(lambda x: x[x > 0].sum(), sp.f32["n"])
    with pytest.raises(ArgumentError.WrongType):
        sp.lower(program, pad={1: [2]})
    x = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b"), np.float32)
    with pytest.raises(LoweringError.NotExportable):
        jax.eval_shape(sp.lower(sp.trace(lambda x, k: x[:k].sum(), sp.f32["n"], sp.i32[()])), x, 1)
