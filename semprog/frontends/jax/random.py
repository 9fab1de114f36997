"""The translation of the primitive that JAX's default random numbers are made of."""

from semprog import ops
from semprog.frontends.jax.elementwise import direct
from semprog.frontends.jax.equation import Translations

TRANSLATIONS: Translations = {"threefry2x32": direct(ops.Threefry2x32())}
