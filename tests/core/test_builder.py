"""The builder: what it records, what it refuses, and that a refusal changes nothing."""

import contextlib
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, initialize, multiple, rule

import semprog as sp
import semprog.numpy as snp
from semprog import ops
from semprog.errors import (
    ArgumentError,
    ProgramBindingError,
    ProgramBuildError,
    ProgramFinishError,
    SemprogError,
)
from tests.core.support import CONSOLE, Custom, log, names, refused, snapshot, source_at

n, m = sp.dim("n"), sp.dim("m")


@pytest.fixture
def b():
    return sp.Builder()


def test_unnamed_extents_are_fresh_for_each_axis(b):
    x, y = (b.input(name, sp.f32[None, sp.upto(8), f"{name}.0"]) for name in "xy")
    assert len({*x.shape, *y.shape}) == 6
    assert [extent.max for extent in x.shape] == [None, 8, None]


def test_a_name_is_one_dimension_with_one_bound(b):
    x = b.input("x", sp.f32["n", sp.dim("n", max=4)])
    assert b.input("y", sp.f32[n + 1]).shape == (x.shape[0] + 1,)
    assert b.add_op(ops.Iota(sp.i32, ["n"]))[0].shape == x.shape[:1] == x.shape[1:]
    with refused(ProgramBuildError.ConflictingBound, b):
        b.input("z", sp.f32["m", sp.dim("n", max=5)])


def test_memoised_inference_tells_bounds_apart():
    for bound, guards in [(100, 0), (None, 1), (200, 1), (100, 0)]:
        b = sp.Builder()
        b.input("x", sp.f32[sp.dim("n", max=bound)])
        assert len(b.freeze(b.add_op(ops.Size("n", sp.i8))).guards) == guards
    assert ops.Size(n) != ops.Size(sp.dim("n", max=100))


def test_inference_of_a_stateless_extension_is_memoised(b):
    calls = []

    @dataclass(frozen=True)
    class Write(sp.ExtensionOp):
        family, effects, aliases = "test.write.v1", (sp.Effect.write(CONSOLE),), ()
        level: object

        def infer(self, x):
            calls.append(self)
            return []

    x, written = b.input("x", sp.f32[2]), [Write(0.0), Write(0.0), Write(-0.0), Write(np.int8)]
    for op in written:
        b.add_op(op, x)
    operations = b.freeze(x).operations
    assert len(calls) == 3
    assert all(each.op is op for each, op in zip(operations, written, strict=True))
    assert len({each._node.identity for each in operations}) == 4


def test_every_dimension_needs_an_input_axis(b):
    x = b.input("x", sp.f32[2 * n])
    with refused(ProgramFinishError.UndeterminedDimension, b):
        b.freeze(x)
    b.input("y", sp.f32[n])
    assert b.freeze(x).outputs == (x,)


def test_a_relation_is_proved_refuted_or_guarded(b):
    x, y = b.input("x", sp.f32[n]), b.input("y", sp.f32[sp.upto(3)])
    assert x[-1].producer.operands[0].producer.guards == (n >= 1,)
    assert (x + x).producer.guards == ()
    assert b.add_op(ops.Add(), x, y)[0].producer.guards == (sp.Guard(n, "==", y.shape[0]),)
    with refused(ProgramBuildError.Metadata, b):
        y[3]


def test_an_op_keeps_only_its_strongest_guards(b):
    x = b.input("x", sp.f32[n])
    (y,) = b.add_op(Custom(infer=lambda x: [x, n <= 6, n >= 1, n <= 5]), x)
    assert set(y.producer.guards) == {n >= 1, n <= 5}
    x[[1, 4]]
    assert names(b.freeze(y)).count("require") == 1


def test_guard(b):
    x = b.input("x", sp.f32[n])
    y = -x
    for guard in (n >= 0, n >= 2, n > 1):
        b.guard(y, guard)
    assert (y.producer.guards, (-x).producer.guards) == ((n >= 2,), ())
    with refused(ProgramBuildError.GuardRefuted, b):
        b.guard(y, n < 0)
    with refused(ProgramBuildError.GuardTargetNotOperationOutput, b):
        b.guard(x, n >= 1)
    with pytest.raises(ProgramBindingError.GuardViolated) as caught:
        sp.evaluate(b.freeze(x), [1.0])
    assert source_at(caught.value.location) == "y = -x"


def test_a_binding_can_refute_a_guard_by_itself(b):
    x, w = b.input("x", sp.f32[sp.upto(3)]), b.input("w", sp.f32[m])
    y = x + w
    b.bind(w, np.zeros(4, np.float32))
    with refused(ProgramFinishError.BindingFinalization, b):
        b.freeze(y)


def test_a_divisor_in_an_inputs_type_must_be_positive(b):
    x = b.input("x", sp.f32[n, m, n // m])
    b.bind(x, np.zeros((1, 0, 1), np.float32))
    with refused(ProgramFinishError.BindingFinalization, b) as caught:
        b.freeze(x)
    assert caught.value.source.guard == (m >= 1)


def test_external_scalars(b):
    with refused(ProgramBuildError.ExternalScalarWithoutIdentity, b):
        b.input("x", sp.DType.external(np.uint8)[2])
    x = b.input("x", sp.DType.external(np.uint8, identity="pkg.posit.v1")[2])
    assert b.add_op(Custom(), x)[0].type is x.type
    for mistake in (lambda: x + x, lambda: b.add_op(ops.Reshape((1, 2)), x)):
        with refused(ProgramBuildError.Metadata, b):
            mistake()


def test_a_value_that_was_rolled_back_is_foreign_for_ever(b):
    x, leaked, operations = b.input("x", sp.f32[2]), [], []

    def fail(x):
        leaked.extend([-x, -x])
        operations.append(leaked[0].producer)
        raise KeyError

    before = snapshot(b)
    with pytest.raises(KeyError):
        sp.fori_loop(0, 2, lambda i, x: fail(x), x)
    assert snapshot(b) == before
    later = [-x for _ in range(20)]
    assert operations[0] not in [value.producer for value in later]
    for value in leaked:
        assert value not in later
        for use in (lambda v: x + v, lambda v: -v, lambda v: v.producer):
            with refused(ProgramBuildError.ForeignValue, b):
                use(value)
        with refused(ProgramFinishError.ForeignOutput, b):
            b.freeze(value)


def test_freezing_closes_the_builder_and_prunes_nothing(b):
    x = b.input("x", sp.f32[2])
    unused = -x
    program = b.freeze(x)
    assert program.users(x) == (unused.producer,)
    for call in (
        lambda: -x,
        lambda: b.input("y", x.type),
        lambda: b.constant(1),
        lambda: b.bind(x, [1, 2]),
        lambda: b.guard(unused, n >= 1),
        lambda: b.import_program(program, prefix="a"),
        lambda: b.freeze(x),
    ):
        with refused(ProgramBuildError.Frozen, b):
            call()


def test_the_current_builder(b):
    with refused(ProgramBuildError.NoCurrentBuilder):
        snp.zeros(2)
    with b:
        with sp.Builder() as inner:
            inner.freeze(snp.ones(2))
        assert b.freeze(snp.zeros(2)).outputs[0].type is sp.f32[2]


def test_copy_op_keeps_location_guards_and_effects(b):
    other = sp.Builder()
    (y,) = other.add_op(log(), other.input("x", sp.f32[n]))
    other.guard(y, n >= 3)
    (original,) = other.freeze(y).operations
    x = b.input("x", sp.f32[sp.dim("n", max=9)])
    for op in (None, log("other")):
        copied = b.copy_op(original, x, op=op)[0].producer
        assert (copied.location, copied.guards) == (original.location, (x.shape[0] >= 3,))
        assert copied._node.identity is original._node.identity
        assert copied.op == (op or original.op)


@pytest.mark.parametrize(
    ("variant", "mistakes"),
    [
        (ArgumentError.Signature, ["b.input('y')", "b.add_op()", "b.bind(x)", "b.freeze(x, x)"]),
        (ArgumentError.Signature, ["sp.Builder('a', 3)", "b.import_program()", "sp.Value()"]),
        (ArgumentError.Signature, ["ops.Transpose()", "snp.add(x)", "x.reshape(2, order='F')"]),
        (ArgumentError.WrongType, ["b.input('', x.type)", "b.input('y', sp.f32)", "x + 'a'"]),
        (ArgumentError.WrongType, ["b.add_op(ops.Neg, x)", "b.add_op(ops.Neg(), 'x')"]),
        (ArgumentError.WrongType, ["b.freeze(None)", "b.freeze([x, 1])", "b.freeze({x: x, i: i})"]),
        (ArgumentError.WrongType, ["ops.Reshape(i)", "sp.TensorType(int, i)", "b.constant(x)"]),
        (ArgumentError.WrongType, ["b.constant([[1], [1, 2]])", "b.guard(y, n == 3)"]),
        (ArgumentError.WrongType, ["b.copy_op(ops.Neg(), x)", "b.import_program(b)"]),
        (ArgumentError.InvalidValue, ["b.constant(2**31)", "sp.Builder(max_values=-1)"]),
        (ProgramBindingError.InvalidTensor, ["b.bind(x, 'a')", "b.bind(i, [0.5])", "b.bind(x, y)"]),
        (ProgramBuildError.DuplicateInput, ["b.input('x', sp.f32['new', None])"]),
        (ProgramBuildError.NotBound, ["b.unbind(x)"]),
        (ProgramBuildError.Metadata, ["x.sum(1)", "i[2]", "i + [0.5, 1, 2]"]),
    ],
)
def test_mistakes(b, variant, mistakes):
    x, i = b.input("x", sp.f32[2]), b.input("i", sp.i32[2])
    scope = {**globals(), "b": b, "x": x, "i": i, "y": -x}
    for mistake in mistakes:
        with refused(variant, b):
            eval(compile(mistake, __file__, "eval"), scope)


TYPES = st.sampled_from(
    [sp.f32[2], sp.i32[3], sp.f32[n], sp.f32[sp.dim("n", max=2), m], sp.bool_[()], sp.i8[None, 2]]
)
SOURCE = sp.trace(lambda x, y: (x[-1] + y, y), sp.f32[n], sp.f32[m]).with_bindings({"y": [1, 2]})
STRANGER = sp.Builder().input("x", sp.f32[2])
CALLS = [
    lambda b, x, y: x + y,
    lambda b, x, y: x @ y,
    lambda b, x, y: x[y],
    lambda b, x, y: snp.where(x, y, STRANGER),
    lambda b, x, y: snp.stack([x, y]),
    lambda b, x, y: snp.var(x, axis=1),
    lambda b, x, y: b.add_op(ops.Add(), x, y),
    lambda b, x, y: b.add_op(log(), x),
    lambda b, x, y: b.bind(x, np.zeros(2, np.float32)),
    lambda b, x, y: b.unbind(x),
    lambda b, x, y: b.guard(x, m >= 3),
    lambda b, x, y: b.guard(x, sp.dim("n", max=7) >= 3),
    lambda b, x, y: b.import_program(SOURCE, inputs={"x": x}, prefix="p."),
    lambda b, x, y: b.import_program(SOURCE, inputs={"x": x, "y": y}),
    lambda b, x, y: b.import_program(SOURCE),
    lambda b, x, y: sp.cond(x, lambda: y[-1], lambda: -y),
    lambda b, x, y: sp.cond(x, lambda: y, lambda: b.input("inner", y.type)),
    lambda b, x, y: b.freeze([x, STRANGER]),
]


class Twins(RuleBasedStateMachine):
    """One builder gets every call, and its twin only those that succeed. They must end alike."""

    values = Bundle("values")

    @initialize(target=values, limit=st.integers(1, 40), type=TYPES)
    def start(self, limit, type):
        self.builders = sp.Builder(max_values=limit), sp.Builder(max_values=limit)
        return tuple(b.input("first", type) for b in self.builders)

    def attempt(self, call, *pairs):
        before = snapshot(self.builders[0])
        try:
            first = call(self.builders[0], *(pair[0] for pair in pairs))
        except SemprogError as error:
            assert error.location.file == __file__
            assert snapshot(self.builders[0]) == before
            return multiple()
        second = call(self.builders[1], *(pair[1] for pair in pairs))
        if isinstance(first, sp.Value):
            return first, second
        return multiple(*zip(first or (), second or (), strict=True))

    @rule(target=values, name=st.sampled_from("wxyz"), type=TYPES)
    def input(self, name, type):
        return self.attempt(lambda b: b.input(name, type))

    @rule(target=values, call=st.sampled_from(CALLS), x=values, y=values)
    def call(self, call, x, y):
        return self.attempt(call, x, y)

    def teardown(self):
        texts = []
        for b in getattr(self, "builders", ()):
            before = snapshot(b)
            with contextlib.suppress(ProgramFinishError):
                texts.append(str(b.freeze(())))
                continue
            assert snapshot(b) == before
            texts.append(None)
        assert texts[:1] == texts[1:]


TestTwins = Twins.TestCase
TestTwins.settings = settings(stateful_step_count=30)
