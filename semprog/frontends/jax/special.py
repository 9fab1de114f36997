"""Translations of the special functions."""

from semprog import ops
from semprog.frontends.jax.elementwise import direct
from semprog.frontends.jax.equation import Translations

TRANSLATIONS: Translations = {
    "bessel_i0e": direct(ops.BesselI0e()),
    "bessel_i1e": direct(ops.BesselI1e()),
    "digamma": direct(ops.Digamma()),
    "erf": direct(ops.Erf()),
    "erf_inv": direct(ops.ErfInv()),
    "erfc": direct(ops.Erfc()),
    "igamma": direct(ops.Igamma()),
    "igamma_grad_a": direct(ops.IgammaGradA()),
    "igammac": direct(ops.Igammac()),
    "lgamma": direct(ops.Lgamma()),
    "polygamma": direct(ops.Polygamma()),
    "regularized_incomplete_beta": direct(ops.Betainc()),
    "zeta": direct(ops.Zeta()),
}
