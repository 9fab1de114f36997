"""A cut keeps its meaning in nested bodies, and when a copy gives it another number."""

from dataclasses import dataclass

import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog import debug, ops, transforms
from semprog.errors import ProgramBuildError
from tests.support import Unary

X = np.float32([1, -2, 3, 4])
VECTOR, COUNT = sp.f32["n"], sp.i32[()]


def size(x):
    """Reads the extent of `x`, but not `x`."""
    return snp.asarray(x.shape[0])


def within_a_body(k, function):
    return sp.cond(k > 0, function, lambda: k)


def made_again_in_an_inner_body(x, k):
    head = x[:k]
    return within_a_body(k, lambda: within_a_body(k, lambda: size(x[:k])) * 10 + size(head))


def carried(x, k):
    return snp.asarray(sp.fori_loop(0, 2, lambda i, c: c + x[:k], x[:k]).sum(), sp.i32)


def one_number_for_several_cuts(x, k):
    first = sp.cond(snp.asarray(1) > 0, lambda: size(x[: k - 1]), lambda: size(x[:k]))
    head = x[: k + 1]
    return first * 100 + size(head) * 10 + within_a_body(k, lambda: size(head[:k]))


def import_after_another_cut(ctx, program):
    x, k = ctx.builder.input("x", VECTOR), ctx.builder.input("k", COUNT)
    x[: k * 0]
    return ctx.import_program(program, list(program.outputs), inputs={"x": x, "k": k})


def cut_first(site):
    if isinstance(site.op, ops.DynamicTruncate):
        x, k = site.operands
        x[: k * 0]
        return site.copy()
    return None


COPIES = {
    "optimized": sp.optimize,
    "parsed": lambda p: sp.parse(str(p)),
    "described": lambda p: sp.ProgramSpec.from_program(p).freeze(),
    "pruned": lambda p: sp.apply(p, transforms.dce),
    "imported": lambda p: sp.apply(p, import_after_another_cut),
    "rewritten": lambda p: sp.apply(p, sp.rewrite(cut_first)),
    "specialized": lambda p: sp.apply(p, transforms.specialize(n=4)),
}
ANSWERS = {made_again_in_an_inner_body: 22, carried: -3, one_number_for_several_cuts: 132}


@pytest.mark.parametrize("copy", COPIES)
@pytest.mark.parametrize("function", ANSWERS)
def test_copies(function, copy):
    assert sp.evaluate(COPIES[copy](sp.trace(function, VECTOR, COUNT)), X, 2) == ANSWERS[function]


def test_nested_bodies_on_jax():
    program = sp.trace(lambda x, k: [function(x, k) for function in ANSWERS], VECTOR, COUNT)
    assert sp.lower(program)(X, 2) == list(ANSWERS.values())


def test_a_body_in_text_cannot_give_an_outer_cut_another_count():
    def f(x, k):
        head = x[:k]
        return within_a_body(k, lambda: size(head) + size(x[: k + 1]))

    text = str(sp.trace(f, VECTOR, COUNT))
    with pytest.raises(ProgramBuildError.DuplicateDimension):
        sp.parse(text.replace("number = 1", "number = 0").replace("cut(1", "cut(0"))


def test_indexing_a_cut():
    def f(x, k):
        head, rows = x[:k], x[:k, None] * x
        return head[head > 0], head[snp.argsort(head)], rows[rows > 0]

    program = sp.trace(f, VECTOR, COUNT)
    fn = sp.lower(program)
    for k in (0, 1, 3):
        head, rows = X[:k], X[:k, None] * X
        expected = [y.tolist() for y in (head[head > 0], np.sort(head), rows[rows > 0])]
        for results in (sp.evaluate(program, X, k), fn(X, k)):
            assert [y.tolist() for y in results] == expected


def test_copy_op_never_merges_two_cuts():
    (operation,) = sp.trace(lambda x, k: x[:k], VECTOR, COUNT).operations
    b = sp.Builder()
    x, k = b.input("x", VECTOR), b.input("k", COUNT)
    assert b.copy_op(operation, x, k)[0].type == x[:k].type
    with pytest.raises(ProgramBuildError.DuplicateDimension):
        b.copy_op(operation, x, k + 1)


def test_a_body_from_another_program_has_its_own_cuts():
    body = sp.trace(lambda x, k: size(x[: k + 1]), VECTOR, COUNT)

    def f(x, k):
        return size(x[:k]) * 10 + x.builder.add_op(ops.Switch((body,)), k, x, k)[0]

    def import_with_the_cut_made(ctx, program):
        x, k = ctx.builder.input("x", VECTOR), ctx.builder.input("k", COUNT)
        ctx.builder.add_op(ops.DynamicTruncate(0, 5), x, k)
        return ctx.import_program(program, inputs={"x": x, "k": k})

    assert sp.evaluate(sp.apply(sp.trace(f, VECTOR, COUNT), import_with_the_cut_made), X, 2) == 23


@dataclass(frozen=True)
class AddPositives(Unary):
    """`x` plus an extent, and plus the number of its positive elements."""

    family = "test.add_positives.v1"
    extent: object

    def decompose(self, x):
        return [x + snp.nonzero(x > 0)[0].shape[0] + self.extent]


def test_a_decomposition_that_makes_a_cut():
    def f(x, k):
        b = x.builder
        head = b.add_op(AddPositives(0), x)[0][:k]
        return b.add_op(AddPositives(head.shape[0]), head)[0]

    assert sp.evaluate(sp.trace(f, VECTOR, COUNT), X, 2).tolist() == [8, 5]


def test_find_nonfinite_follows_what_a_cut_keeps():
    def f(x, k):
        kept = (1 / (x - 1) + snp.log(x))[::-1][:k]
        return snp.pad_to_match(kept * size(kept), x)

    program = sp.trace(f, VECTOR, COUNT)
    assert debug.find_nonfinite(program, X, 2) is None
    assert debug.find_nonfinite(program, X, 3).operation.op.name == "log"
