import subprocess
import sys
from dataclasses import dataclass, field
from itertools import permutations

import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog import ops, remarks, transforms
from semprog.errors import (
    ArgumentError,
    ProgramBindingError,
    ProgramQueryError,
    SemanticTransformError,
)
from semprog.remarks import Reason
from semprog.types.dtypes import BY_NAME
from tests.support import Unary, build
from tests.transforms.support import MATRIX, X, names, touch


def decisions(program, *passes):
    with remarks.collect(passed_filter=".*", missed_filter=".*") as engine:
        result = sp.apply(program, *passes)
    return result, [remark.name for remark in engine.records]


def test_dce_keeps_effects_and_guards_and_says_so():
    def f(x, unused):
        snp.exp(x)
        touch(x, "a")
        x[-1:][:0], x[2:3]
        b = x.builder
        b.guard(snp.sin(x), x.shape[0] >= 2)
        return x

    result, reasons = decisions(sp.trace(f, MATRIX, MATRIX), transforms.dce)
    assert names(result) == ["test.touch.v1", "sin"]
    assert len(result.inputs) == 2
    assert set(reasons) == {Reason.REMOVED, Reason.KEPT_EFFECT, Reason.KEPT_GUARD}


def test_dce_removes_what_only_dead_code_in_a_body_captured():
    def f(x):
        e = snp.exp(x)
        return sp.while_loop(lambda c: False, lambda c: (e + c, c)[1], x)

    assert names(sp.apply(sp.trace(f, MATRIX), transforms.dce)) == ["while", ["constant"], []]


def test_cse_compares_constants_bit_for_bit():
    numbers = [0.0, -0.0, np.nan, np.nan, 1, 1.0, True, 0.0]
    b = sp.Builder()
    result = sp.apply(b.freeze([b.constant(number) for number in numbers]), transforms.cse)
    assert [result.outputs.index(value) for value in result.outputs] == [0, 1, 2, 2, 4, 5, 6, 0]


def test_cse_never_merges_effects():
    def f(x):
        return [touch(x, "r", "read"), touch(x, "w"), touch(x, "r", "read"), -x, -x]

    log = []
    program = sp.trace(lambda x: [touch(x, "r", "read", log=log) for _ in range(2)], MATRIX)
    assert decisions(program, transforms.cse)[1] == [Reason.NOT_MERGED_EFFECT]
    assert names(sp.apply(sp.trace(f, MATRIX), transforms.cse)) == ["test.touch.v1"] * 3 + ["neg"]


def test_cse_keeps_the_guard_of_a_merged_op_and_merges_loops():
    def f(x):
        first, second = (sp.while_loop(lambda c: False, lambda c: -c + -c, x) for _ in range(2))
        x.builder.guard(second, x.shape[0] >= 2)
        return first, second

    result = sp.apply(sp.trace(f, MATRIX), transforms.cse)
    assert names(result) == ["while", ["constant"], ["neg", "add"], "require"]
    assert result.guards == (sp.Guard("n", ">=", 2),)


@dataclass(frozen=True)
class Scale(sp.ExtensionOp):
    family = "test.scale.v1"
    arity, result_count = 1, 1
    times: int

    def effects(self):
        return []

    def aliases(self):
        return [sp.Alias.fresh(0)]

    def infer(self, x):
        return [x]

    def decompose(self, x):
        inner = x.builder.add_op(Scale(self.times - 1), x)[0] if self.times > 2 else x
        return [inner + x]


def test_decompose_repeats_and_enters_bodies():
    def f(x):
        return sp.cond(x.sum() > 0, lambda: x.builder.add_op(Scale(3), x)[0], lambda: x)

    result = sp.apply(sp.trace(f, MATRIX), transforms.decompose, check=(X,))
    assert names(result)[-2:] == [["add", "add"], []]


def test_folding_has_a_cap_and_leaves_bindings_alone():
    with sp.Builder() as b:
        w = b.input("w", sp.f32[2])
        b.bind(w, [1, 2])
        program = b.freeze([-w, snp.arange(4) * 2, snp.ones((100, 100))])
    result, reasons = decisions(program, transforms.fold_constants, transforms.dce)
    assert [y.producer.op.name for y in result.outputs] == ["neg", "constant", "broadcast_in_dim"]
    assert Reason.TOO_LARGE_TO_FOLD in reasons
    larger = sp.apply(program, transforms.fold_constants(max_bytes=40000), check=True)
    assert larger.outputs[2].producer.op.name == "constant"
    assert larger.remarks[0].category == "fold_constants"


CUBE = sp.f32["n", 3, 4]


@pytest.mark.parametrize(
    ("function", "type", "expected"),
    [
        (lambda x: x.T.T, CUBE, []),
        (lambda x: x.transpose(1, 0, 2).transpose(0, 2, 1), CUBE, ["transpose"]),
        (lambda x: x.reshape(-1, 4).reshape(x.shape), CUBE, []),
        (lambda x: x.reshape(-1, 4).reshape(-1), CUBE, ["reshape"]),
        (
            lambda x: snp.broadcast_to(snp.broadcast_to(x, (2, 3)), (4, 2, 3)),
            sp.f32[1],
            ["broadcast_in_dim"],
        ),
        (lambda x: x.astype(sp.f64).astype(sp.f32), CUBE, []),
        (lambda x: x.astype(sp.f16).astype(sp.f32), CUBE, ["convert", "convert"]),
        (lambda x: x.astype(sp.f32).astype(sp.u8), sp.i8[2], ["convert", "convert"]),
        (lambda x: x.conj().conj(), sp.c64[2], []),
        (lambda x: x.conj(), sp.c64[2], ["conj"]),
        (lambda x: x.builder.add_op(ops.Conj(), x), sp.f32[2], []),
        (lambda x: x.astype(sp.f32).astype(sp.bf16), sp.bf16[2], []),
        (lambda x: snp.negative(-x), CUBE, []),
        (lambda x: x.T @ x, MATRIX, ["dot_general"]),
        (lambda x: snp.tensordot(x.T, x, ([2], [0])), CUBE, ["transpose", "dot_general"]),
        (lambda x: sp.switch(7, [snp.sin, snp.cos], x), CUBE, ["cos"]),
        (lambda x: x * 0, sp.f32[()], ["constant", "mul"]),
        (lambda x: x + 0, sp.f32[()], ["constant", "add"]),
        (lambda x: snp.log(snp.exp(x)), CUBE, ["exp", "log"]),
    ],
)
def test_simplify(function, type, expected):
    result = sp.apply(build(function, type), transforms.simplify, transforms.dce, check=True)
    assert names(result) == expected


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("start", BY_NAME.values(), ids=str)
def test_merged_converts_give_the_same_bits(start):
    def chains(x):
        convert = lambda x, dtype: x.builder.add_op(ops.Convert(dtype), x)[0]  # noqa: E731
        middles = [convert(x, middle) for middle in BY_NAME.values()]
        return [convert(middle, end) for middle in middles for end in BY_NAME.values()]

    numbers = [
        0,
        -0.0,
        1,
        -1,
        0.1,
        127,
        255,
        257,
        -129,
        2049,
        65535,
        2**24 + 1,
        2**31 - 1,
        -(2**31),
    ]
    x = np.array([*numbers, 2**53 + 2, 1e-7, 1e30, np.inf, np.nan]).astype(start.storage)
    if start.kind == "complex":
        x[2] = 1j
    program = build(chains, start[len(x)])
    simplified = sp.apply(program, transforms.simplify)
    for want, have in zip(sp.evaluate(program, x), sp.evaluate(simplified, x), strict=True):
        assert (
            want.astype(complex).astype(str).tolist() == have.astype(complex).astype(str).tolist()
        )


def test_a_constant_branch_keeps_the_taken_effects_and_all_guards():
    log = []

    def f(x):
        return sp.cond(True, lambda: touch(x, "a", log=log), lambda: touch(x + x[4], "b", log=log))

    result = sp.optimize(sp.trace(f, MATRIX))
    assert names(result) == ["test.touch.v1", "require"]
    with pytest.raises(ProgramBindingError.GuardViolated):
        sp.evaluate(result, X)
    sp.evaluate(result, np.zeros((5, 3), np.float32))
    assert log == ["a"]


def test_specialize():
    def f(x):
        return sp.fori_loop(0, x.shape[0], lambda i, c: c + x[-1] * x.shape[0], x[0])

    program = sp.trace(f, sp.f32[sp.dim("n", max=8), 3])
    fixed = sp.apply(program, transforms.specialize(n=2), check=True)
    assert (fixed.guards, " n" in str(fixed)) == ((), False)
    for sizes, variant in [
        ({"n": 0}, SemanticTransformError.Build),
        ({"n": 9}, ProgramBindingError.UpperBoundExceeded),
        ({"m": 1}, ProgramQueryError.UnknownName),
    ]:
        with pytest.raises(variant):
            sp.apply(program, transforms.specialize(sizes))


def test_extract():
    program = sp.trace(lambda x, y: snp.exp(-x) + y, MATRIX, MATRIX)
    negated = program.operations[0].results[0]
    cut = sp.apply(program, transforms.extract({"hidden": negated}))
    assert (names(cut), [x.name for x in cut.inputs]) == (["neg"], ["x"])
    np.testing.assert_array_equal(sp.evaluate(cut, X)["hidden"], -X)


def test_each_transform_leaves_a_summary():
    program = sp.apply(sp.trace(lambda x: [-x, -x], MATRIX), transforms.cse, transforms.dce)
    assert [(r.name, r.category) for r in program.remarks] == [
        (Reason.SUMMARY, c) for c in ("cse", "dce")
    ]
    assert dict(program.remarks[0].args) == {"before": 2, "after": 1, "Merged": 1}


def test_the_standard_passes_do_not_import_jax():
    code = (
        "import sys, semprog as sp\n"
        "p = sp.trace(lambda x: x.T.T * (sp.numpy.ones(2) + 1), sp.f32[2])\n"
        "sp.apply(sp.optimize(p), sp.transforms.decompose, check=True)\n"
        "assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_cap_on_folding_is_a_keyword():
    with pytest.raises(ArgumentError.Signature):
        transforms.fold_constants(100)


def test_broadcasts_that_only_a_guard_joins_stay_apart():
    program = sp.parse("""
    program @main(%x: f32[n]) {
      dim n <= 3
      %one = broadcast_in_dim(%x) {shape = (1,), axes = (0,)}
      %five = broadcast_in_dim(%one) {shape = (5,), axes = (0,)}
      return %five
    }""")
    assert sp.optimize(program).fingerprint == program.fingerprint


def test_dce_and_cse_in_a_body():
    before, after = (
        sp.parse(f"""
        program @main(%x: f32[n], %p: bool[]) {{
          %y = cond(%p, %x)
            body(%a: f32[n]) {{ {body} }}
            body(%a: f32[n]) {{ return %a }}
          return %y
        }}""")
        for body in (
            "%b = neg(%a)  %c = neg(%a)  %dead = exp(%c)  %d = add(%b, %c)  return %d",
            "%b = neg(%a)  %d = add(%b, %b)  return %d",
        )
    )
    assert sp.apply(before, transforms.cse, transforms.dce).fingerprint == after.fingerprint


def test_specialize_takes_a_dict_by_name_or_dimension():
    program = sp.trace(lambda x: x, sp.f32["n", sp.dim("m", max=4)])
    sizes = {"n": 1, program.inputs[0].shape[1]: 2}
    assert sp.apply(program, transforms.specialize(sizes)).inputs[0].shape == (1, 2)
    with pytest.raises(ArgumentError.WrongType):
        transforms.specialize(0)


def test_passes_keep_extents_that_depend_on_data():
    program = sp.trace(lambda x: x[x > 0].sum() + x[x > 0].mean(), sp.f32["n"])
    copy_and_decline = sp.rewrite(lambda site: (site.copy(), None)[1])
    result = sp.optimize(sp.apply(program, copy_and_decline, transforms.specialize(n=3)))
    assert names(result).count("dynamic_truncate") == 1
    assert sp.evaluate(result, [1, -1, 3]) == 6


@pytest.mark.parametrize("order", list(permutations(range(3))))
@pytest.mark.parametrize("summed", range(3))
def test_a_transpose_folds_into_a_dot_only_if_the_free_axes_keep_their_order(order, summed):
    cube, row = np.arange(27, dtype=np.float32).reshape(3, 3, 3), np.float32([1, 10, 100])
    program = build(
        lambda x, y: snp.tensordot(x.transpose(order), y, (summed, 0)), sp.f32[3, 3, 3], sp.f32[3]
    )
    result = sp.optimize(program)
    np.testing.assert_array_equal(sp.evaluate(result, cube, row), sp.evaluate(program, cube, row))
    free = [axis for position, axis in enumerate(order) if position != summed]
    assert ("transpose" in names(result)) == (free != sorted(free))


@dataclass(frozen=True)
class Stateful(Unary):
    family = "test.stateful.v1"
    factor: list = field(compare=False)

    def evaluate(self, x):
        return [x * self.factor[0]]


@pytest.mark.parametrize("depth", [0, 1, 2])
def test_cse_tells_extension_ops_apart_by_their_state(depth):
    def scaled(op, x, depth):
        if depth == 0:
            return x.builder.add_op(op, x)[0]
        return sp.scan(lambda c, _: (scaled(op, c, depth - 1), None), x, length=1)[0]

    two, three = Stateful([2]), Stateful([3])
    program = build(lambda x: [scaled(op, x, depth) for op in (two, three, two)], MATRIX)
    result = sp.apply(program, transforms.cse)
    assert [y[0, 0] for y in sp.evaluate(result, X)] == [2, 3, 2]
    assert len(result.operations) == 2


def test_a_summary_counts_each_decision_in_bodies_too():
    def f(x):
        -x, x.T.T, x.T.T
        return sp.cond(x.sum() > 0, lambda: (-x, x)[1], lambda: x)

    first, second = sp.apply(sp.trace(f, MATRIX), transforms.simplify, transforms.dce).remarks
    assert (first.args["Simplified"], second.args["Removed"]) == (2, 4)


def test_dce_removes_an_unused_cut():
    program = sp.trace(lambda x, k: (x[:k], x)[1], MATRIX, sp.i32[()])
    assert "dynamic_truncate" not in names(sp.apply(program, transforms.dce))


def test_folding_never_runs_an_extension_op():
    program = sp.trace(lambda: touch(snp.asarray(1.0), "a"))
    assert names(sp.optimize(program)) == ["constant", "test.touch.v1"]
