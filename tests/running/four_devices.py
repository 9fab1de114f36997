"""Checks of `device=` and `mesh=`, for a process that has four devices."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

import semprog as sp
import semprog.numpy as snp
from semprog.errors import LoweringError
from tests.running.support import SCALAR, Note, add
from tests.support import assert_close

devices, mesh = jax.devices(), jax.make_mesh((4,), ("data",))
x, w = np.arange(24, dtype=np.float32).reshape(8, 3), np.ones((3, 4), np.float32)
free = sp.trace(lambda x, w: x @ w, sp.f32["n", 3], sp.f32[3, 4])
program = free.with_bindings({"w": w})

fn = sp.lower(program, device=devices[2])
for given in (x, jax.device_put(x, devices[1])):
    assert fn(given).devices() == fn.bindings["w"].devices() == {devices[2]}
assert sp.lower(sp.trace(lambda: 1.0), device=devices[3])().devices() == {devices[3]}
with pytest.raises(LoweringError.InvalidPlacement, match="different devices"):
    sp.lower(free)(jax.device_put(x, devices[0]), jax.device_put(w, devices[1]))

log = []
noting = sp.trace(lambda x: add(Note("a", log), x), SCALAR)
sp.lower(noting, device=devices[1])(1)
assert log == [("a", 1)]

fn = sp.lower(program, mesh=mesh, shardings={"x": P("data")})
for given in (x, jax.device_put(x, NamedSharding(mesh, P("data")))):
    assert_close(fn(given), x @ w)
    assert [shard.data.shape for shard in fn(given).addressable_shards] == [(2, 4)] * 4
assert_close(jax.jit(fn)(x), x @ w)
assert_close(jax.jit(lambda: fn(x))(), x @ w)
assert_close(jax.grad(lambda x: fn(x).sum())(x), np.full_like(x, 4))
assert "data" in fn.stablehlo(n=4)

for refused in (
    lambda: fn(x[:3]),
    lambda: fn.stablehlo(n=3),
    lambda: sp.lower(free, mesh=mesh, shardings={"w": P("data")}),
    lambda: sp.lower(free, mesh=mesh, shardings={"x": P("model")}),
    lambda: sp.lower(free, mesh=mesh, shardings={"x": P("data", "data")}),
    lambda: sp.lower(free, mesh=mesh, shardings={"x": P(None, None, None)}),
    lambda: sp.lower(free, mesh=mesh, device=devices[0]),
    lambda: sp.lower(noting, mesh=mesh),
):
    with pytest.raises(LoweringError.InvalidPlacement):
        refused()

# Explicit axes, which a program's types know nothing of.
square = np.arange(32, dtype=np.float32).reshape(8, 4)
early = sp.lower(program, mesh=mesh, shardings={"x": P("data")})
with jax.set_mesh(mesh):
    for fn in (early, sp.lower(program, mesh=mesh, shardings={"x": P("data")})):
        assert_close([fn(x) + 1, jax.jit(fn)(x)], [x @ w + 1, x @ w])
    assert_close(
        jax.grad(lambda ws: fn(x, **ws).sum())(fn.weights)["w"], x.T @ np.ones((8, 4), "f4")
    )
    spread = jax.device_put(square, P("data"))
    for f in (
        lambda a: jnp.where(a > 3, a, 0),
        lambda a: jnp.concatenate([a, jnp.ones_like(a)], 1),
        lambda a: jax.lax.scan(lambda c, _: (c * 2 + a, c), jnp.zeros_like(a), length=3)[1],
        lambda a: jax.sharding.reshard(a, P(None, "data")),
        lambda a: jnp.dot(a.T, a, out_sharding=P("data")),
        jnp.tril,
    ):
        fn, expected = sp.lower(sp.from_jax(f, spread)), jax.jit(f)(spread)
        for found in (fn(spread), jax.jit(fn)(spread)):
            assert_close(found, expected)
            assert found.sharding.is_equivalent_to(expected.sharding, found.ndim)
        assert_close(*(jax.grad(lambda a, g=g: g(a).sum())(spread) for g in (fn, f)))

automatic = NamedSharding(jax.sharding.Mesh(devices, ("data",)), P(None, "data"))
constrained = sp.from_jax(lambda a: jax.lax.with_sharding_constraint(a * 2, automatic), square)
assert sp.lower(constrained)(square).sharding.is_equivalent_to(automatic, 2)

# Inside `shard_map`, where types say what differs between devices.
large = np.random.default_rng(0).normal(size=(8, 4096)).astype(np.float32)
for f in (
    lambda a: a.max(1, keepdims=True) + a.min(),
    lambda a: sp.fori_loop(0, 3, lambda i, c: c + a, snp.zeros(a.shape)),
    lambda a: sp.while_loop(lambda c: c.sum() < a.max(), lambda c: c + 1, snp.zeros((1, 2))),
    lambda a: sp.cond(a.sum() > 0, lambda: a, lambda: snp.zeros(a.shape)),
    lambda a: sp.nn.softmax(a) + snp.cumsum(a, 1) / 3 + snp.floor(a / 3),
):
    part = sp.trace(f, sp.f32[2, 4096])
    mapped = jax.shard_map(sp.lower(part), mesh=mesh, in_specs=P("data"), out_specs=P("data"))
    expected = np.concatenate([sp.evaluate(part, rows) for rows in np.split(large, 4)])
    assert_close(mapped(jax.device_put(large, NamedSharding(mesh, P("data")))), expected)
counter = sp.trace(
    lambda a: sp.fori_loop(0, 3, lambda i, c: (c[0] + a, c[1] + 1), (a, 0))[1], sp.f32[2, 4]
)
assert jax.shard_map(sp.lower(counter), mesh=mesh, in_specs=P("data"), out_specs=P())(spread) == 3

# A sharding is for a mesh, so on one device it is left out.
assert sp.lower(constrained, device=devices[1])(square).devices() == {devices[1]}
with jax.set_mesh(mesh):
    for f in (jax.nn.relu, jax.nn.softmax, lambda a: a.reshape(4, 2, 4)):
        fn = sp.lower(sp.from_jax(f, spread))
        assert fn(spread).sharding.is_equivalent_to(f(spread).sharding, f(spread).ndim)
        assert_close(*(jax.grad(lambda a, g=g: (g(a) ** 2).sum())(spread) for g in (fn, f)))
    part = sp.lower(sp.from_jax(jax.nn.relu, sp.f32[2, 4]))
    mapped = jax.shard_map(part, mesh=mesh, in_specs=P("data"), out_specs=P("data"))
    assert_close(jax.grad(lambda a: mapped(a).sum())(spread), np.float32(square > 0))

# Regions.
from tests.repeats import test_running as deep  # noqa: E402

weights, rows = deep.arrays(8, 8)
expected = sp.evaluate(program := deep.traced(8), weights, rows)
found = sp.lower(program, regions=True, mesh=mesh, shardings={"x": P("data")})(weights, rows)
assert_close(found, expected)
assert found.addressable_shards[0].data.shape == (2, deep.WIDTH)
assert sp.lower(program, regions=True, device=devices[2])(weights, rows).devices() == {devices[2]}
for sharding in (NamedSharding(mesh, P("data")), automatic.update(spec=P("data"))):
    found = sp.jit(lambda *xs: deep.model(jnp, *xs))(weights, jax.device_put(rows, sharding))
    assert_close(found, expected)
    assert found.sharding.is_equivalent_to(sharding, 2)


def pooled(a):
    return jax.lax.reduce_window(a, -np.inf, jax.lax.max, (1, 2), (1, 2), "VALID")


part = sp.lower(sp.from_jax(pooled, sp.f32[2, 4096]))
mapped = jax.shard_map(part, mesh=mesh, in_specs=P("data"), out_specs=P("data"))
assert_close(mapped(jax.device_put(large, NamedSharding(mesh, P("data")))), pooled(large))
