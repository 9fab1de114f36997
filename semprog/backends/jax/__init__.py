"""Compiles programs with JAX. Importing this package imports JAX."""
