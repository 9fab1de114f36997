"""Checks of `device=` and `mesh=`, for a process that has four devices."""

import jax
import numpy as np
import pytest
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

import semprog as sp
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
