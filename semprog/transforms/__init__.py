"""Transforms: functions `(ctx, program) -> outputs`, which `sp.apply` runs as transactions."""

from semprog.transforms.context import Context, Transform
from semprog.transforms.derivatives import grad, jvp, vjp, vmap
from semprog.transforms.folding import fold_constants
from semprog.transforms.identities import simplify
from semprog.transforms.inlining import inline
from semprog.transforms.narrowing import narrow
from semprog.transforms.pipeline import optimize_step as optimize
from semprog.transforms.redundancy import cse, dce
from semprog.transforms.repetition import outline, roll
from semprog.transforms.rewriting import Rule, recognize
from semprog.transforms.sites import Site
from semprog.transforms.structure import decompose, extract, specialize

__all__ = [
    "Context",
    "Rule",
    "Site",
    "Transform",
    "cse",
    "dce",
    "decompose",
    "extract",
    "fold_constants",
    "grad",
    "inline",
    "jvp",
    "narrow",
    "optimize",
    "outline",
    "recognize",
    "roll",
    "simplify",
    "specialize",
    "vjp",
    "vmap",
]
