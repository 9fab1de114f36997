"""An extension op, the tropical matrix product, and all shortest paths of a graph from it.

    python docs/examples/tropical.py

The tropical product has `min` in place of the sum and `+` in place of the product. If a matrix
holds the shortest routes of up to `k` edges, its tropical square holds those of up to `2k`.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse.csgraph import shortest_path

import semprog as sp
import semprog.numpy as snp
from semprog.errors import InferenceError


@dataclass(frozen=True)
class MinPlus(sp.ExtensionOp):
    """`result[i, j]` is the least `a[i, k] + b[k, j]`, or infinity if there is no `k`."""

    family = "example.min_plus.v1"
    arity, result_count = 2, 1

    def effects(self) -> list[sp.Effect]:
        return []

    def aliases(self) -> list[sp.Alias]:
        return [sp.Alias.fresh(0)]

    def infer(self, a: sp.TensorType, b: sp.TensorType) -> list[sp.TensorType | sp.Guard]:
        for operand in (a, b):
            if operand.ndim != 2:
                raise InferenceError.RankMismatch("each operand", 2, operand.ndim)
        if a.dtype.kind != "float":
            raise InferenceError.UnsupportedDType("a float", a.dtype)
        if b.dtype != a.dtype:
            raise InferenceError.DTypeMismatch("the right operand", a.dtype, b.dtype)
        # The builder proves the guard, refutes it, or leaves it to be checked at each call.
        return [a.dtype[a.shape[0], b.shape[1]], sp.Guard(a.shape[1], "==", b.shape[0])]

    def evaluate(self, a: np.ndarray, b: np.ndarray) -> list[np.ndarray]:
        """The definition, in NumPy."""
        return [np.min(a[:, :, None] + b[None, :, :], axis=1, initial=np.inf)]

    def lower(self, a: jax.Array, b: jax.Array) -> list[jax.Array]:
        """The same in JAX, one `k` at a time, so that it needs no more memory than its result."""

        def relax(best: jax.Array, pair: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
            column, row = pair
            return jnp.minimum(best, column[:, None] + row), None

        unreached = jnp.full((a.shape[0], b.shape[1]), jnp.inf, a.dtype)
        return [jax.lax.scan(relax, unreached, (a.T, b))[0]]


def build() -> sp.Program:
    """A program from the edge lengths of a graph of any size to the distances between its nodes.

    No length is negative, and a missing edge has an infinite one.
    """
    n = sp.dim("n")
    with sp.Builder("shortest_paths") as b:
        edges = b.input("edges", sp.f32[n, n])

        def double(state: tuple[sp.Value, sp.Value]) -> tuple[sp.Value, sp.Value]:
            hops, distances = state
            (squared,) = b.add_op(MinPlus(), distances, distances)
            return 2 * hops, squared

        direct = snp.where(snp.eye(n, dtype=sp.bool_), 0, edges)
        start = snp.asarray(1), direct
        _, distances = sp.while_loop(lambda state: state[0] < n - 1, double, start)
        return b.freeze(distances)


def random_graph(nodes: int, seed: int = 0) -> np.ndarray:
    """Edge lengths, with about three edges out of each node."""
    rng = np.random.default_rng(seed)
    lengths = rng.uniform(1, 10, (nodes, nodes)).astype(np.float32)
    return np.where(rng.random((nodes, nodes)) * nodes < 3, lengths, np.inf)


def main() -> None:
    program = build()
    print(program)
    distances = sp.lower(program)
    for nodes in (6, 200):
        edges = random_graph(nodes)
        found = np.asarray(distances(edges))
        np.testing.assert_allclose(found, shortest_path(edges), rtol=1e-5)
        longest = found[np.isfinite(found)].max()
        print(f"{nodes} nodes: the longest shortest path is {longest:.2f}, as SciPy finds")


if __name__ == "__main__":
    main()
