"""The ways to run a program: `reference` on NumPy, which defines the answer, and `jax`."""
