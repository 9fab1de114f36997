"""The types of the builder, ops, values, errors and backends, as users' code sees them."""

from typing import assert_type

import jax.numpy as jnp
import numpy as np

import semprog as sp
import semprog.numpy as snp
from semprog import ops, transforms
from semprog.errors import ProgramBindingError, ProgramFinishError
from semprog.typing import DTypeLike, Extent, JaxEquation, Operand


def flat(x: sp.Value, dtype: DTypeLike, offset: Operand) -> sp.Value:
    size: Extent = x.size
    (y,) = x.builder.add_op(ops.Reshape((size,)), x)
    return y.astype(dtype) + offset


def double_negation(site: transforms.Site) -> sp.Value | None:
    match site.op, site.operands:
        case ops.Neg(), [sp.Value(producer=sp.Operation(ops.Neg(), [x]))]:
            return assert_type(x, sp.Value)
    return None


def scale(equation: JaxEquation, x: sp.Value) -> sp.Value:
    return x * float(equation.params["factor"])


def test_building_and_running() -> None:
    b = sp.Builder()
    x = b.input("x", sp.f32["n", 2])
    y = flat(x + jnp.ones(2) + np.float32(1) + (0, 1), np.float32, 1)
    total = assert_type(y.sum(0, sp.f32, keepdims=True), sp.Value)
    assert_type(x.at[0].set(1).T.reshape(-1).clip(0, 1).mean(), sp.Value)
    assert_type(snp.where(x > 0, x, 0), sp.Value)
    assert_type(snp.where(x > 0), tuple[sp.Value, ...])
    assert_type(snp.average(snp.unique(x)), sp.Value)
    assert_type(snp.average(x, returned=True), tuple[sp.Value, sp.Value])
    assert x.__array_namespace__().ones_like(x, device=x.device).type == x.type
    assert_type(snp.linalg.svd(x, compute_uv=False), sp.Value)
    program = sp.apply(b.freeze(snp.negative(-total)), sp.rewrite(double_negation), transforms.dce)
    fn = assert_type(sp.lower(program), sp.LoweredFunction)
    assert fn([[0, 0]]).tolist() == [7]
    sp.register_jax_primitive("typed_scale", scale)


def test_matching_an_error() -> None:
    b = sp.Builder()
    b.bind(x := b.input("x", sp.f32[2, 2]), [1, 2])
    ranks = None
    try:
        b.freeze(x)
    except ProgramFinishError as error:
        match error:
            case ProgramFinishError.BindingFinalization(
                ProgramBindingError.RankMismatch(want, have)
            ):
                ranks = assert_type(want, int), have
    assert ranks == (2, 1)
