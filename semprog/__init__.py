"""A checked, editable program representation for JAX."""

from semprog import errors, numpy, ops
from semprog.backends.lowering import lower
from semprog.backends.reference import evaluate
from semprog.errors import Location
from semprog.frontends.importers import from_jax, register_jax_primitive
from semprog.frontends.tracing import trace
from semprog.ir import Alias, Builder, Effect, ExtensionOp, Op, Operation, Program, Resource, Value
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
