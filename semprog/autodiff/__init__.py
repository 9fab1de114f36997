"""Derivatives and batching, op by op, on a program's own extents.

Forward mode gives each value a tangent (`forward`). Reverse mode takes that block, separates what
is known from what is linear in the tangents (`splitting`), runs the first, and transposes the
second (`reverse`). Batching gives values a leading axis (`batching`). All four are a `Walk`, and
look up a core op's rule in a table. JAX's conventions hold, as for complex numbers and for ties.
"""
