"""User code that pytest runs and `mypy --strict` checks, with no cast and no ignore."""

import ast
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, assert_type

import numpy as np
import pytest
from numpy.typing import NDArray

import semprog as sp
import semprog.numpy as snp
from semprog import TensorType, Value

CONSOLE = sp.Resource("typed.console.v1")
LINES: list[str] = []
Scope = dict[str, Value]


@dataclass(frozen=True)
class Log(sp.ExtensionOp):
    family = "typed.log.v1"
    arity, result_count = 1, 0
    label: str
    lines: list[str] = field(compare=False)

    def effects(self) -> list[sp.Effect]:
        return [sp.Effect.write(CONSOLE)]

    def aliases(self) -> list[sp.Alias]:
        return []

    def infer(self, x: TensorType) -> list[TensorType]:
        return []

    def evaluate(self, x: NDArray[Any]) -> list[NDArray[Any]]:
        self.lines.append(f"{self.label} {x}")
        return []


@sp.primitive("typed.tick.v1", effects=[sp.Effect.write(CONSOLE)])
def tick(x: TensorType) -> TensorType:
    return x


@tick.def_impl
def _(x: NDArray[Any]) -> NDArray[Any]:
    LINES.append("tick")
    return x


def expression(b: sp.Builder, node: ast.expr, scope: Scope) -> Value:
    with b.located(sp.Location("a.tiny", node.lineno, node.col_offset + 1)):
        match node:
            case ast.Name(name):
                return scope[name]
            case ast.Call(ast.Name("tick"), [x]):
                return tick(expression(b, x, scope))
            case ast.BinOp(left, ast.MatMult(), right):
                return expression(b, left, scope) @ expression(b, right, scope)
            case ast.Compare(left, [ast.Gt()], [ast.Constant(int(limit))]):
                return expression(b, left, scope).sum() > limit
    raise SyntaxError(ast.unparse(node))


def statement(b: sp.Builder, node: ast.stmt, scope: Scope) -> Scope:
    with b.located(sp.Location("a.tiny", node.lineno)):
        match node:
            case ast.Assign([ast.Name(name)], value):
                return scope | {name: expression(b, value, scope)}
            case ast.Expr(value):
                b.add_op(Log(ast.unparse(value), LINES), expression(b, value, scope))
                return scope
            case ast.If(test, [yes], [no]):
                pred = expression(b, test, scope)
                return sp.cond(
                    pred, lambda: statement(b, yes, scope), lambda: statement(b, no, scope)
                )
            case ast.For(_, ast.Constant(int(count)), [body]):
                return sp.fori_loop(0, count, lambda i, s: statement(b, body, s), scope)
    raise SyntaxError(ast.unparse(node))


def translate(source: str, w: TensorType) -> sp.Program:
    b = sp.Builder()
    scope = {"x": b.input("x", sp.i32[2]), "w": b.input("w", w)}
    return b.freeze(statement(b, ast.parse(source).body[0], scope)["x"])


SOURCE = "for _ in 3:\n  if x > 5:\n    x\n  else:\n    x = tick(x @ w)"


def test_a_language_keeps_its_effects_and_lines(tmp_path: Path) -> None:
    sp.save(sp.optimize(translate(SOURCE, sp.i32[2, 2])), tmp_path / "a")
    program = sp.load(tmp_path / "a", extensions=[tick, Log("", LINES)])
    LINES.clear()
    arguments = [1, 1], [[1, 1], [1, 1]]
    assert sp.evaluate(program, *arguments).tolist() == [4, 4]
    assert sp.lower(program)(*arguments).tolist() == [4, 4]
    assert LINES == ["tick", "tick", "x [4 4]"] * 2
    with pytest.raises(sp.errors.ProgramBuildError.Metadata) as caught:
        translate(SOURCE, sp.i32[3, 3])
    assert caught.value.location == sp.Location("a.tiny", 5, 14)


class State(NamedTuple):
    steps: Value
    x: Value


def test_control_flow_gives_the_types_of_its_nests() -> None:
    def count(state: tuple[Value, Value]) -> tuple[Value, Value]:
        return state[0] + 1, state[1]

    def swap(a: Value, b: Value) -> tuple[Value, Value]:
        return b, a

    def all_of_them(x: Value) -> object:
        s, start = x[0], State(x[0], x)
        return [
            assert_type(sp.cond(s, lambda: s, lambda: 0.0), Value),
            assert_type(sp.cond(s, lambda a: a, lambda a: -a, x), Value),
            assert_type(sp.cond(s, lambda a: a, lambda a: -a, 1.0), Value),
            assert_type(sp.cond(s, lambda d: d, lambda d: {"a": -d["a"]}, {"a": x}), Scope),
            assert_type(sp.cond(s, swap, swap, x, s), tuple[Value, Value]),
            assert_type(sp.switch(1, [snp.sin, snp.cos], x), Value),
            assert_type(sp.switch(1, [lambda: (s, x), lambda: (-s, x)]), tuple[Value, Value]),
            assert_type(sp.while_loop(lambda c: c < 3, lambda c: c + 1, 0), Value),
            assert_type(sp.while_loop(lambda c: c.steps < 0, lambda c: c, start), State),
            assert_type(
                sp.while_loop(lambda c: c[0] < 3, count, (snp.asarray(0), x)), tuple[Value, Value]
            ),
            assert_type(sp.fori_loop(0, x.shape[0], lambda i, c: c + x[i], 0), Value),
            assert_type(sp.fori_loop(0, 2, lambda i, c: c, np.ones(2, np.float32)), Value),
            assert_type(sp.fori_loop(0, 2, lambda i, c: [c[0] + i], [x]), list[Value]),
            assert_type(sp.scan(lambda c, a: (c + a, c), 0, x), tuple[Value, Value]),
            assert_type(sp.scan(lambda c, a: (c, a), start, {"a": x}), tuple[State, Scope]),
            assert_type(sp.scan(lambda c, a: (c + a, None), 0, x), tuple[Value, None]),
            assert_type(sp.scan(swap, s, x), tuple[Value, Value]),
            assert_type(sp.scan(lambda c, a: (c + 1, a), x, length=2), tuple[Value, None]),
        ]

    program = assert_type(sp.trace(all_of_them, sp.f32["n"]), sp.Program)
    assert sp.evaluate(program, [1, 2])[10] == 3


def test_a_primitive_gives_a_value_for_each_type() -> None:
    @sp.primitive("typed.none.v1", pure=True)
    def none(x: TensorType) -> None:
        return None

    @sp.primitive("typed.guarded.v1", pure=True)
    def guarded(x: TensorType, y: TensorType) -> tuple[TensorType, sp.Guard]:
        return x, sp.Guard(x.shape[0], ">=", 1)

    @sp.primitive("typed.two.v1", pure=True)
    def two(x: TensorType) -> tuple[TensorType, TensorType]:
        return x, x

    @sp.primitive("typed.three.v1", pure=True)
    def three(x: TensorType) -> tuple[TensorType, TensorType, TensorType]:
        return x, x, x

    composite = sp.Primitive[Scope]("typed.composite.v1", pure=True)
    composite.def_trace(lambda x: {"x": x})

    x = sp.Builder().input("x", sp.f32["n"])
    assert assert_type(none(x), None) is None
    assert assert_type(guarded(x, 2.0), Value).type == x.type
    assert len(assert_type(two(x), tuple[Value, Value])) == 2
    assert len(assert_type(three(x), tuple[Value, ...])) == 3
    assert assert_type(composite(x), Scope) == {"x": x}
