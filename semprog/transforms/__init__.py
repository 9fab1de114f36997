"""Transforms: functions `(ctx, program) -> outputs`, which `sp.apply` runs as transactions."""

from semprog.transforms.context import Context, Transform
from semprog.transforms.derivatives import grad, jvp, vjp
from semprog.transforms.folding import fold_constants
from semprog.transforms.identities import simplify
from semprog.transforms.pipeline import optimize
from semprog.transforms.redundancy import cse, dce
from semprog.transforms.rewriting import Rule, Site, rewrite
from semprog.transforms.structure import decompose, extract, specialize
from semprog.transforms.transaction import apply

__all__ = [
    "Context",
    "Rule",
    "Site",
    "Transform",
    "apply",
    "cse",
    "dce",
    "decompose",
    "extract",
    "fold_constants",
    "grad",
    "jvp",
    "optimize",
    "rewrite",
    "simplify",
    "specialize",
    "vjp",
]
