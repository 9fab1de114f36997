"""Imports JAX functions by translating their jaxprs. Importing this package imports JAX."""
