"""Tools for tests of programs, transforms and extension ops."""
