"""Compresses a complex matrix to a rank that its singular values decide, and differentiates that.

python docs/examples/truncated_svd.py
"""

import jax
import numpy as np

import semprog as sp
import semprog.numpy as snp


def compress(matrix: sp.Value, cutoff: sp.Value) -> sp.Value:
    """The matrix without the singular values that are below `cutoff` times the greatest."""
    u, s, vh = snp.linalg.svd(matrix, full_matrices=False)
    rank = snp.sum(s >= cutoff * s[0])
    # All three cuts are by one value, so they share one extent, and einsum can contract it.
    return snp.einsum("ik,k,kj->ij", u[:, :rank], s[:rank], vh[:rank])


def error(matrix: sp.Value, cutoff: sp.Value) -> sp.Value:
    """The squared distance of a matrix from its compression."""
    return snp.sum(snp.abs(matrix - compress(matrix, cutoff)) ** 2)


def example_matrix() -> np.ndarray:
    """A 6 by 4 matrix with the singular values 4, 2, 0.1 and 0.05."""
    real, imaginary = np.random.default_rng(0).standard_normal((2, 6, 4))
    u, _, vh = np.linalg.svd(real + 1j * imaginary, full_matrices=False)
    return np.asarray(u * [4, 2, 0.1, 0.05] @ vh)


def main() -> None:
    fn = sp.lower(sp.trace(error, sp.c128["m", "n"], sp.f64[()]))
    with jax.enable_x64():  # JAX's own transformations need the flag for 64-bit programs.
        for cutoff in (0.6, 0.1, 0.02):
            value, gradient = jax.value_and_grad(fn)(example_matrix(), cutoff)
            print(f"cutoff {cutoff}: error {value:.4f}, gradient {np.linalg.norm(gradient):.4f}")


if __name__ == "__main__":
    main()
