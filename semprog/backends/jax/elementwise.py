"""JAX rules for the elementwise ops."""

from jax import lax

from semprog import ops
from semprog.backends.rules import Rules, plain

RULES: Rules = {
    ops.Add: plain(lax.add),
    ops.Mul: plain(lax.mul),
    ops.Tanh: plain(lax.tanh),
    ops.Convert: lambda op, x: lax.convert_element_type(x, op.dtype.storage),
}
