from dataclasses import dataclass

import jax
import numpy as np
import pytest

import semprog as sp
from semprog import remarks
from semprog.errors import (
    ArgumentError,
    ExecutionError,
    LoweringError,
    ProgramBindingError,
    ProgramBuildError,
)
from semprog.types.dtypes import BY_NAME
from tests.running.support import CONSOLE, VECTOR, X, add, backends, line, program_of, unary
from tests.support import assert_close, build_op, run_both

FAULTS = [  # In the order that they are found: a member, its faulty form, and the error.
    ("arity", 2, ProgramBuildError.Arity),
    ("effects", None, ProgramBuildError.UndeclaredExtensionEffects),
    (
        "effects",
        lambda self: [sp.Effect.read(sp.Resource("x"))],
        ProgramBuildError.InvalidEffectResource,
    ),
    ("aliases", None, ProgramBuildError.UndeclaredExtensionAliases),
    (
        "aliases",
        lambda self: [sp.Alias.external(0, sp.Resource("x"))],
        ProgramBuildError.InvalidEffectResource,
    ),
    ("aliases", lambda self: [sp.Alias.view_of(0, 1)] * 2, ProgramBuildError.AliasOutOfBounds),
    ("aliases", lambda self: [sp.Alias.fresh(0)] * 2, ProgramBuildError.AliasCoverage),
    ("infer", lambda self, x: [1 / 0], ProgramBuildError.Metadata),
    ("infer", lambda self, x: [], ProgramBuildError.OutputMetadataCount),
    (
        "infer",
        lambda self, x: [sp.DType.external(sp.u8)[1]],
        ProgramBuildError.ExternalScalarWithoutIdentity,
    ),
]


@pytest.mark.parametrize("first", range(len(FAULTS)))
def test_the_first_faulty_declaration_wins(first):
    members = {name: member for name, member, _ in reversed(FAULTS[first:])}
    op = dataclass(frozen=True)(type("Faulty", (type(unary()),), members))()
    b = sp.Builder()
    x = b.input("x", VECTOR)
    with pytest.raises(FAULTS[first][2]):
        b.add_op(op, x)
    assert len(b.freeze(x).operations) == 0


def test_a_malformed_alias_is_refused():
    for arguments in [("copy", 0), ("view_of", 0), ("external", 0)]:
        with pytest.raises(ArgumentError):
            sp.Alias(*arguments)


def doubling(x):
    return [x + x]


@pytest.mark.parametrize("rules", [["evaluate"], ["decompose"], ["evaluate", "lower"]])
def test_each_way_to_run_works_in_a_body(rules):
    op = unary(**dict.fromkeys(rules, doubling))
    program = sp.trace(lambda x: sp.fori_loop(0, 2, lambda i, c: add(op, c), x), sp.f32["n"])
    with remarks.collect() as engine:
        assert_close(run_both(program, X), 4 * X)
    hosted = [r for r in engine.records if r.name == remarks.Reason.RUN_ON_HOST]
    assert [r.location.file for r in hosted] == [add.__code__.co_filename] * (rules == ["evaluate"])
    assert_close(jax.vmap(sp.lower(program))(X[:, None]), 4 * X[:, None])


def test_an_op_is_decomposed_in_a_sealed_body():
    body = program_of(unary(decompose=doubling))
    assert_close(run_both(build_op(sp.ops.CustomDerivative((body,), "f"), VECTOR), X)[0], 2 * X)


def test_a_host_callback_has_no_derivative():
    with pytest.raises(LoweringError.NotDifferentiable, match="test.unary.v1"):
        jax.jacfwd(sp.lower(program_of(unary(evaluate=doubling))))(X)
    assert_close(jax.jacfwd(sp.lower(program_of(unary(lower=doubling))))(X), 2 * np.diag(X / X))


@backends
@pytest.mark.parametrize(
    "op", [unary(), unary(lower=doubling, decompose=doubling, effects=[sp.Effect.read(CONSOLE)])]
)
def test_an_op_without_a_rule_is_refused(backend, op):
    with pytest.raises(LoweringError.MissingRule):
        backend(program_of(op))(X)


@pytest.mark.parametrize("rule", ["evaluate", "lower", "decompose"])
@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x: [x[1:]], ExecutionError.InvalidResult),
        (lambda x: [x.astype(np.int32)], ExecutionError.InvalidResult),
        (lambda x: [x, x], ExecutionError.InvalidResult),
        (lambda x: x, ExecutionError.InvalidResult),
        (lambda x: [1 / 0], ExecutionError.OpFailed),
    ],
)
def test_a_faulty_rule_is_named_at_the_ops_line(rule, function, error):
    b = sp.Builder()
    program, at = b.freeze(b.add_op(unary(**{rule: function}), b.input("x", VECTOR))), line()
    with pytest.raises(error, match="test.unary.v1") as caught:
        sp.lower(program)(X)
    assert caught.value.location.line == at


def test_an_endless_decomposition_is_refused():
    op = unary(decompose=lambda x: [add(op, x)])
    with pytest.raises(ProgramBuildError.InvalidOp, match="never ends"):
        sp.evaluate(program_of(op), X)


@dataclass(frozen=True)
class Mirror(sp.ExtensionOp):
    """Gives the transpose of each of any number of operands."""

    family = "test.mirror.v1"
    count: int

    def effects(self):
        return []

    def aliases(self):
        return [sp.Alias.view_of(i, i) for i in range(self.count)]

    def infer(self, *types):
        return [type.dtype[type.shape[::-1]] for type in types]

    def evaluate(self, *arrays):
        return [x.T for x in arrays]


@pytest.mark.parametrize("shape", [(), (2, 3), (0, 3)])
def test_every_dtype_crosses_a_callback_exactly(shape):
    dtypes = [*BY_NAME.values(), sp.DType.external(sp.u64, identity="test.handle.v1")]
    random, size = np.random.default_rng(0), int(np.prod(shape))
    arrays = [
        random.integers(0, 2 if d == sp.bool_ else 100, size * d.itemsize, np.uint8)
        .view(d.storage)
        .reshape(shape)
        for d in dtypes
    ]
    fn = sp.lower(build_op(Mirror(len(dtypes)), *(d[shape] for d in dtypes)))
    direct = fn(*arrays)
    with jax.enable_x64():
        nested = jax.jit(fn)(*arrays)
    for x, *results in zip(arrays, direct, nested, strict=True):
        for y in map(np.asarray, results):
            assert (y.dtype, y.shape, y.tobytes()) == (x.dtype, x.T.shape, x.T.tobytes())


@backends
def test_inference_gives_symbolic_shapes_and_guards(backend):
    def infer(x):
        return [x.dtype[x.shape[0] // 2], sp.Guard(x.shape[0] % 2, "==", 0)]

    fn = backend(program_of(unary(infer=infer, evaluate=lambda x: [x[::2] + x[1::2]]), sp.f32["n"]))
    assert fn([1, 2, 3, 4]).tolist() == [3, 7]
    with pytest.raises(ProgramBindingError.GuardViolated):
        fn(X)


def increment(x):
    x += 1
    return [x]


@backends
def test_an_overwriting_op_changes_nothing_that_is_still_seen(backend):
    op = unary(evaluate=increment, alias=sp.Alias.must_alias(0, 0))

    def function(x, w):
        kept = add(op, x)
        looped = sp.scan(lambda c, _: (c, add(op, kept)), 0, length=2)[1][1]
        return x, kept, add(op, add(op, kept)), add(op, w), looped, add(op, x[::-1])[::-1]

    fn, x = backend(sp.trace(function, VECTOR, VECTOR).with_bindings({"w": X})), X.copy()
    for _ in range(2):
        assert [float(y[0]) for y in fn(x)] == [1, 2, 4, 2, 3, 2]


@backends
def test_an_output_is_not_overwritten_by_its_only_user(backend):
    op = unary(evaluate=increment, alias=sp.Alias.must_alias(0, 0))
    fn = backend(sp.trace(lambda x: (y := add(op, x), add(op, y)), VECTOR))
    assert [float(y[0]) for y in fn(X)] == [2, 3]


@backends
def test_an_undeclared_write_fails(backend):
    with pytest.raises(ExecutionError.OpFailed, match="read-only"):
        backend(program_of(unary(evaluate=increment)))(X.copy())


@backends
def test_a_resources_memory_is_copied_before_it_changes(backend):
    state = np.zeros(3, np.float32)
    effects, alias = [sp.Effect.write(CONSOLE)], sp.Alias.external(0, CONSOLE)
    op = unary(evaluate=lambda x: increment(state), effects=effects, alias=alias)
    results = backend(sp.trace(lambda x: (add(op, x), add(op, x)), VECTOR))(X)
    assert [float(y[0]) for y in results] == [1, 2]
