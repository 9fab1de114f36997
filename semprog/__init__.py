"""A checked, editable program representation for JAX."""

from importlib import import_module
from typing import TYPE_CHECKING

from semprog import errors, nn, numpy, ops, remarks, transforms, typing
from semprog.backends.lowering import lower
from semprog.backends.reference import evaluate
from semprog.errors.location import Location
from semprog.frontends.control import cond, fori_loop, scan, switch, while_loop
from semprog.frontends.custom import custom_jvp, custom_vjp
from semprog.frontends.derivatives import grad, hessian, jacobian, jvp, value_and_grad, vjp
from semprog.frontends.functions import checkpoint, function, scope
from semprog.frontends.importers import (
    from_jax,
    from_onnx,
    register_jax_primitive,
    register_onnx_op,
)
from semprog.frontends.jitting import jit
from semprog.frontends.mapping import vmap
from semprog.frontends.primitive import Primitive, primitive
from semprog.frontends.pytorch import from_torch, register_torch_op
from semprog.frontends.tracing import trace
from semprog.ir import (
    Alias,
    Builder,
    Effect,
    ExtensionOp,
    Op,
    Operation,
    Program,
    Resource,
    Trait,
    Value,
)
from semprog.ir.facts import traits
from semprog.transforms.patterns.pattern import pattern
from semprog.transforms.pipeline import optimize
from semprog.transforms.rewriting import rewrite
from semprog.transforms.transaction import apply
from semprog.types import Dim, DType, Guard, TensorType, dim, max_dim, min_dim, upto
from semprog.types.dtypes import (
    bf16,
    bool_,
    c64,
    c128,
    f16,
    f32,
    f64,
    i8,
    i16,
    i32,
    i64,
    u8,
    u16,
    u32,
    u64,
)

if TYPE_CHECKING:
    from semprog import debug, formats, testing
    from semprog.backends.jax.function import LoweredFunction
    from semprog.formats.files import load, save
    from semprog.formats.spec import ProgramSpec
    from semprog.formats.text import parse
else:
    _LAZY = {
        "LoweredFunction": "backends.jax.function",
        "ProgramSpec": "formats.spec",
        "load": "formats.files",
        "parse": "formats.text",
        "save": "formats.files",
    }

    def __getattr__(name: str) -> object:
        """Imports on first use what needs a library that is slow to load."""
        if name in ("debug", "formats", "testing"):
            return import_module(f"semprog.{name}")
        if name in _LAZY:
            return getattr(import_module(f"semprog.{_LAZY[name]}"), name)
        raise AttributeError(f"module 'semprog' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "Alias",
    "Builder",
    "DType",
    "Dim",
    "Effect",
    "ExtensionOp",
    "Guard",
    "Location",
    "LoweredFunction",
    "Op",
    "Operation",
    "Primitive",
    "Program",
    "ProgramSpec",
    "Resource",
    "TensorType",
    "Trait",
    "Value",
    "apply",
    "bf16",
    "bool_",
    "c64",
    "c128",
    "checkpoint",
    "cond",
    "custom_jvp",
    "custom_vjp",
    "debug",
    "dim",
    "errors",
    "evaluate",
    "f16",
    "f32",
    "f64",
    "fori_loop",
    "formats",
    "from_jax",
    "from_onnx",
    "from_torch",
    "function",
    "grad",
    "hessian",
    "i8",
    "i16",
    "i32",
    "i64",
    "jacobian",
    "jit",
    "jvp",
    "load",
    "lower",
    "max_dim",
    "min_dim",
    "nn",
    "numpy",
    "ops",
    "optimize",
    "parse",
    "pattern",
    "primitive",
    "register_jax_primitive",
    "register_onnx_op",
    "register_torch_op",
    "remarks",
    "rewrite",
    "save",
    "scan",
    "scope",
    "switch",
    "testing",
    "trace",
    "traits",
    "transforms",
    "typing",
    "u8",
    "u16",
    "u32",
    "u64",
    "upto",
    "value_and_grad",
    "vjp",
    "vmap",
    "while_loop",
]
