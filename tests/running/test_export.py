"""Artifacts that run without semprog, and programs that span two processes."""

import os
import socket
import subprocess
import sys

import jax
import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog.errors import ArgumentError, LoweringError
from tests.transforms.support import touch

ON_CPU = {**os.environ, "JAX_PLATFORMS": "cpu"}


@pytest.fixture(scope="module")
def program():
    b = sp.Builder()
    x, w = b.input("x", sp.f32[sp.dim("n", max=8), "k"]), b.input("w", sp.f32["k", 2])
    b.bind(w, np.arange(6, dtype=np.float32).reshape(3, 2) / 9)
    y = snp.special.softmax(x @ w, axis=0)
    return b.freeze({"every other": y[::2] + y[::-2], "second": y[1] * x.shape[0]})


RUN_ARTIFACT = """
import sys, jax, numpy as np
sys.modules["semprog"] = None
artifact = jax.export.deserialize(bytearray(open(sys.argv[1], "rb").read()))
assert artifact.platforms == ("cpu", "cuda")
for n in (2, 5):
    np.savez(f"{sys.argv[1]}{n}.npz", **artifact.call(np.eye(n, 3, dtype=np.float32)))
"""


def test_an_artifact_runs_without_semprog(program, tmp_path):
    path = tmp_path / "artifact"
    path.write_bytes(sp.lower(program, pad=True).export(platforms=["cpu", "cuda"]).serialize())
    environment = {**os.environ, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    subprocess.run([sys.executable, "-c", RUN_ARTIFACT, path], check=True, env=environment)
    for n in (2, 5):
        found = np.load(f"{path}{n}.npz")
        for name, want in sp.evaluate(program, np.eye(n, 3, dtype=np.float32)).items():
            np.testing.assert_allclose(found[name], want, rtol=1e-5)


@pytest.mark.parametrize("n", [0, 1, 9])
def test_an_artifact_keeps_guards_and_bounds(program, n):
    with pytest.raises((ValueError, jax.errors.JaxRuntimeError), match="shape"):
        sp.lower(program).export().call(np.ones((n, 3), np.float32))


def test_refusals(program):
    for function in (lambda x, k: touch(x, "a"), lambda x, k: x[:k].sum()):
        with pytest.raises(LoweringError.NotExportable):
            sp.lower(sp.trace(function, sp.f32[2], sp.i32[()])).export()
    for platforms in ("cuda", 3, [], [["cpu"]], ["gpu"]):
        with pytest.raises(ArgumentError.InvalidValue):
            sp.lower(program).export(platforms=platforms)


def test_an_artifact_keeps_the_guards_that_relate_dimensions():
    def f(x, y, z):
        return x[1:] + y, x.reshape(2, -1), z * snp.ones(2), snp.zeros(6 - x.shape[0])

    program = sp.trace(f, sp.f32["n"], sp.f32["m"], sp.f32["k"])
    call = sp.lower(program).export().call
    args = [np.arange(size, dtype=np.float32) for size in (4, 3, 2)]
    for have, want in zip(call(*args), sp.evaluate(program, *args), strict=True):
        np.testing.assert_array_equal(have, want)
    for sizes in [(4, 2, 2), (3, 2, 2), (4, 3, 3), (8, 7, 2)]:
        with pytest.raises((ValueError, jax.errors.JaxRuntimeError), match="[Ss]hape"):
            call(*(np.ones(size, np.float32) for size in sizes))


WORKER = """
import sys, jax, numpy as np, semprog as sp
from jax.sharding import Mesh, PartitionSpec as P
jax.config.update("jax_cpu_collectives_implementation", "gloo")
jax.distributed.initialize(
    sys.argv[1], 2, int(sys.argv[2]), cluster_detection_method="deactivate",
    coordinator_bind_address=sys.argv[1], initialization_timeout=120,
)
x, w = np.arange(12, dtype=np.float32).reshape(4, 3), np.arange(18, dtype=np.float32).reshape(3, 6)
program = sp.trace(lambda x, w: (x @ w).sum(), sp.f32["n", 3], sp.f32[3, 6]).with_bindings({"w": w})
fn = sp.lower(program, mesh=Mesh(jax.devices(), "d"), shardings={"x": P("d"), "w": P(None, "d")})
assert [shard.data.shape for shard in fn.bindings["w"].addressable_shards] == [(3, 3)]
print(float(fn(x).addressable_shards[0].data) == (x @ w).sum())
"""


def test_two_processes():
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    commands = ([sys.executable, "-c", WORKER, address, rank] for rank in "01")
    workers = [subprocess.Popen(c, stdout=subprocess.PIPE, text=True, env=ON_CPU) for c in commands]
    try:
        assert [worker.communicate(timeout=240)[0].split()[-1:] for worker in workers] == [
            ["True"]
        ] * 2
    finally:
        for worker in workers:
            worker.kill()
