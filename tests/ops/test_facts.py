"""Each op's stated facts hold of its NumPy rule, and the tools follow them for a new op."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog import Trait, debug, ops, transforms
from semprog.backends.jax.workarounds.table import RULES as JAX_RULES
from semprog.backends.reference.interpreter import Interpreter, prepare
from semprog.backends.reference.table import RULES
from semprog.errors import ProgramBuildError
from semprog.ir import facts
from semprog.ir.bodies import RegionOp, output_types
from semprog.ir.op import CORE_OPS, CoreOp, added
from semprog.ops.reduction import Reduction
from tests.formats.store import STORED
from tests.formats.support import EXTENSIONS
from tests.support import Unary, build, build_op


class Recorder(Interpreter):
    def step(self, block, index, node, operands):
        exact = all(
            isinstance(e, int) for t in node.operand_types + node.result_types for e in t.shape
        )
        if isinstance(node.op, CoreOp) and exact and not sp.ir.op.extents_of(node.op):
            EXAMPLES.append((block, index, node, operands))
        return super().step(block, index, node, operands)


EXAMPLES = []
"""The operations of the stored programs, which have every op, each with its operands."""
for _path in ("version1", "optimization_barrier"):
    _program = sp.load(STORED / f"{_path}.semprog", extensions=EXTENSIONS)
    _given = {
        x.name: np.ones([2 if isinstance(e, sp.Dim) else e for e in x.shape], x.dtype.storage)
        for x in _program.inputs
        if x.name not in _program.bindings
    }
    _runnable, _inputs, _sizes = prepare(_program, (), _given)
    Recorder(_sizes).call(_runnable, _inputs)


def is_inexact(x):
    return sp.TensorType(x.dtype, ()).dtype.kind in ("float", "complex")


def same(actual, expected):
    for a, b in zip(actual, expected, strict=True):
        np.testing.assert_allclose(a.astype(complex), b.astype(complex), 2e-2, 1e-3)


def moved(arrays, labelled, label):
    """The arrays, rotated along a label."""
    pairs = zip(arrays, map(list, labelled), strict=True)
    return [np.roll(x, 1, own.index(label)) if label in own else x for x, own in pairs]


@pytest.mark.parametrize("name", sorted({node.op.name for _, _, node, _ in EXAMPLES}))
def test_stated_facts(name):
    random = np.random.default_rng(0)

    def others(xs):
        return [random.integers(-3, 4, x.shape).astype(x.dtype) if is_inexact(x) else x for x in xs]

    for block, index, node, xs in (e for e in EXAMPLES if e[2].op.name == name):

        def run(arrays, row=(block, index, node)):
            return Interpreter({}).step(*row, tuple(arrays))

        stated, ys = sp.traits(node.op), run(xs)
        if axes := facts.axes_of(node):
            ranks = [len(labels) for labels in (*axes.operands, *axes.results)]
            assert ranks == [x.ndim for x in (*xs, *ys)]
            assert not axes.reduced or facts.monoid_of(node.op)
            for label in {label for own in (*axes.operands, *axes.results) for label in own} - {
                None
            }:
                same(run(moved(xs, axes.operands, label)), moved(ys, axes.results, label))
        if Trait.COMMUTATIVE in stated:
            same(run(xs[::-1]), ys)
        if Trait.MOVES_DATA in stated:
            given = np.concatenate([x.astype(complex).ravel() for x in xs]).astype(str)
            assert all(np.isin(y.astype(complex).astype(str), given).all() for y in ys)
        if Trait.LINEAR in stated and any(map(is_inexact, xs)):
            a, b = others(xs), others(xs)
            mixed = [
                np.asarray(p - q - q) if is_inexact(p) else p for p, q in zip(a, b, strict=True)
            ]
            same(run(mixed), [p - q - q for p, q in zip(run(a), run(b), strict=True)])
        if facts.is_involution(node.op):
            same(run(ys), xs)


@pytest.mark.parametrize("cls", Reduction.__subclasses__())
@pytest.mark.parametrize("dtype", [sp.bool_, sp.u8, sp.i32, sp.f32])
def test_a_reduction_passes_over_its_identity(cls, dtype):
    if dtype.kind in facts.kinds_of(cls):
        for x in np.array([0, 1, 6, -1]).astype(dtype.storage):
            pair = np.array([x, facts.monoid_of(cls).identity(dtype.storage)])
            assert RULES[cls](cls((0,)), pair) == x
    else:
        with pytest.raises(ProgramBuildError.Metadata):
            build_op(cls((0,)), dtype[2])


@pytest.fixture
def twice(monkeypatch):
    """A new op with a body, which states nothing."""

    def infer(self, c, *types):
        return output_types(self.bodies[0])

    def rule(op, run, *arrays):
        return run.call(op.bodies[0], run.call(op.bodies[0], arrays))

    cls = type("Twice", (RegionOp,), {"__module__": "semprog.ops", "_infer": infer})
    del CORE_OPS["twice"]
    monkeypatch.setitem(RULES, cls, rule)
    monkeypatch.setitem(JAX_RULES, cls, rule)
    return cls


def test_the_tools_follow_a_new_op_into_its_body(twice):
    type = sp.f32[sp.dim("n", max=8)]
    body = build(lambda x, y: [snp.log(x) + x.sum(), x], type, type)
    program, x = sp.optimize(build_op(twice((body,)), type, type)), np.float32([2, 3])
    with sp.remarks.collect() as engine:
        np.testing.assert_allclose(
            sp.lower(program, pad=True)(x, x), sp.evaluate(program, x, x), 1e-6
        )
    assert sp.remarks.Reason.NOT_PADDED not in [remark.name for remark in engine.records]
    assert debug.find_nonfinite(program, -x, x).operation.op.name == "log"


def test_an_added_attribute_is_stored_only_when_it_is_set():
    def neg(**members):
        members |= {"__module__": "semprog.ops", "__annotations__": dict.fromkeys(members, bool)}
        cls = type("Neg", (ops.Neg,), members)
        CORE_OPS["neg"] = ops.Neg
        return cls()

    old, new = ops.Neg(), neg(fast=added(default=False))
    a, b, c = (build_op(op, sp.f32[2]).fingerprint for op in (old, new, replace(new, fast=True)))
    assert a == b != c


@dataclass(frozen=True)
class Mean(sp.ExtensionOp):
    family = "test.mean.v1"
    arity, result_count = 2, 1
    effects, aliases = (), (sp.Alias.fresh(0),)

    def traits_rule(self):
        return {Trait.ELEMENTWISE, Trait.COMMUTATIVE}

    def infer(self, x, y):
        return [x]

    def evaluate(self, x, y):
        return [(x + y) / 2]

    lower = evaluate


@dataclass(frozen=True)
class Flip(Unary):
    family = "test.flip.v1"

    def traits_rule(self):
        return [Trait.MOVES_DATA]

    def evaluate(self, x):
        return [x[::-1].copy()]


def test_an_extension_op_is_merged_and_padded_by_its_traits():
    def f(x):
        (a,), (b,) = x.builder.add_op(Mean(), x, x + 1), x.builder.add_op(Mean(), x + 1, x)
        return (a * b).sum()

    program = sp.apply(build(f, sp.f32[sp.dim("n", max=8)]), transforms.cse)
    assert [operation.op for operation in program.operations].count(Mean()) == 1
    with sp.remarks.collect() as engine:
        assert sp.lower(program, pad=True)(np.float32([0.5, 1.5])) == 5
    assert sp.remarks.Reason.NOT_PADDED not in [remark.name for remark in engine.records]


@pytest.mark.parametrize(("op", "blamed"), [(Mean(), "sqrt"), (Flip(), "log")])
def test_nan_is_traced_through_an_extension_op_by_its_traits(op, blamed):
    def f(x):
        y = snp.concatenate([snp.log(x), snp.sqrt(x)])
        return x.builder.add_op(op, *[y] * op.arity)[0][1]

    assert debug.find_nonfinite(build(f, sp.f32[1]), [-1]).operation.op.name == blamed


def test_a_field_is_never_taken_for_a_rule():
    @dataclass(frozen=True)
    class Named(Unary):
        family = "test.named.v1"
        traits_rule: object = 3

    assert sp.traits(Named()) == frozenset()
    assert sp.traits(ops.Add()) == {Trait.ELEMENTWISE, Trait.COMMUTATIVE, Trait.LINEAR}
