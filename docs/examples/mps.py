"""Compresses a matrix product state by truncated SVDs, and lowers its energy by gradient.

The chain is the transverse-field Ising model. The singular values decide the rank of each bond.

python docs/examples/mps.py
"""

import numpy as np

import semprog as sp
import semprog.numpy as snp

Pair = tuple[sp.Value, sp.Value]
SITES, BOND, FIELD, CUTOFF = 30, 6, 1.5, 1e-3
_I, _X, _Z, _O = np.eye(2), np.array([[0, 1], [1, 0]]), np.diag([1, -1]), np.zeros((2, 2))
OPERATOR = np.array([[_I, _Z, -FIELD * _X], [_O, _O, -_Z], [_O, _O, _I]])
"""One site of the Hamiltonian, as a matrix product operator."""


def sweep(state: sp.Value, widths: sp.Value, cutoff: float) -> tuple[sp.Value, sp.Value]:
    """The state with orthonormal columns, as many at each site as it needs, and those numbers.

    Sites are stored at full size. `widths` says how many columns of each are in use.
    """

    def truncate(carry: Pair, row: Pair) -> tuple[Pair, Pair]:
        (rest, height), (site, width) = carry, row
        rows = snp.einsum("ab,bsc->asc", rest[:height], site[..., :width])
        a, _, c = rows.shape  # Both are cuts, and the SVD runs along them.
        u, s, vh = snp.linalg.svd(rows.reshape(2 * a, c), full_matrices=False)
        rank = snp.sum(s > cutoff * snp.linalg.norm(s))
        u, s, vh = u[:, :rank], s[:rank], vh[:rank]
        rest = padded(s[:, None] * vh / snp.linalg.norm(s), rest)
        return (rest, rank), (padded(u.reshape(a, 2, u.shape[1]), site), rank)

    return sp.scan(truncate, (snp.eye(BOND, dtype=sp.f64), 1), (state, widths))[1]


def padded(x: sp.Value, like: sp.Value) -> sp.Value:
    return snp.pad_to_match(snp.pad_to_match(x, like, axis=0), like, axis=-1)


def energy(state: sp.Value) -> Pair:
    """The energy of the compressed state, and the ranks of its bonds."""
    one, inner = snp.ones(1, sp.i32), snp.full(state.shape[0] - 1, BOND, sp.i32)
    state, ranks = sweep(state, snp.concatenate([inner, one]), 1e-8)
    mirrored = state[::-1].transpose(0, 3, 2, 1)  # Now its singular values are the state's own.
    state, ranks = sweep(mirrored, snp.concatenate([ranks[-2::-1], one]), CUTOFF)

    def absorb(left: sp.Value, site: sp.Value) -> tuple[sp.Value, None]:
        return snp.einsum("awb,asc,wvst,btd->cvd", left, site, OPERATOR, site), None

    start = snp.zeros((BOND, 3, BOND), sp.f64).at[0, 0, 0].set(1)
    return sp.scan(absorb, start, state)[0][0, 2, 0], ranks


def ground_energy(sites: int) -> float:
    """The exact answer, from free fermions."""
    modes = np.linalg.svd(FIELD * np.eye(sites) + np.eye(sites, k=1), compute_uv=False)
    return -float(modes.sum())


def main() -> tuple[float, np.ndarray]:
    step = sp.lower(sp.trace(sp.value_and_grad(energy, has_aux=True), sp.f64[SITES, BOND, 2, BOND]))
    state = np.random.default_rng(0).normal(0, 0.3, (SITES, BOND, 2, BOND))
    state[:, 0, :, 0] += 1
    velocity = np.zeros_like(state)
    for count in range(301):
        (value, ranks), gradient = step(state)
        velocity = 0.9 * velocity - 0.05 * np.asarray(gradient)
        state += velocity
        if count % 100 == 0:
            print(f"step {count}: energy {float(value):.4f}, ranks", *np.asarray(ranks))
    print(f"exact: {ground_energy(SITES):.4f}")
    return float(value), np.asarray(ranks)


if __name__ == "__main__":
    main()
