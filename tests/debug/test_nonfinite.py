import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import semprog as sp
import semprog.numpy as snp
from semprog import debug
from semprog.errors import ProgramBindingError
from tests.debug.support import counted
from tests.support import type_of


def f32(*items):
    return np.array(items, np.float32)


def find(function, *arrays):
    return debug.find_nonfinite(sp.trace(function, *map(type_of, arrays)), *arrays)


def blamed(function, *arrays):
    origin = find(function, *arrays)
    return origin and (origin.input or origin.operation.op.name)


def test_the_origin_has_its_line_and_statistics():
    def model(x):
        y = snp.exp(x)
        return y / y.sum()

    assert find(model, f32(1, 2)) is None
    origin = find(model, f32(1, 100))
    assert (origin.operation.op, origin.input, origin.iterations) == (sp.ops.Exp(), None, ())
    assert origin.location.line == model.__code__.co_firstlineno + 1
    assert (origin.operands[0].max, origin.results[0].inf_count) == (100, 1)
    assert str(origin).startswith(f"exp made an infinity at {origin.location}\n")


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: (snp.log(x), x)[1], None),
        (lambda x: snp.where(x > 0, snp.log(x), 0), None),
        (lambda x: (snp.log(x), snp.sqrt(x))[1], "sqrt"),
        (lambda x: snp.where(x > 0, snp.log(x), snp.sqrt(x)), "sqrt"),
        (lambda x: (snp.log(x) + snp.sqrt(-x))[1], "sqrt"),
        (lambda x: snp.sqrt(snp.tanh(snp.exp(x * 1e3)) - 2), "sqrt"),
        (lambda x: snp.log(x) + snp.sqrt(x), "log"),
        (lambda x: (snp.log(x), snp.sqrt(x))[::-1], "log"),
        (lambda x: snp.concatenate([snp.log(x * 0), snp.exp(x * 1e3)]).max(), "exp"),
        (lambda x: snp.log(x * 0) + snp.sqrt(x), "log"),
        (lambda x: (snp.log(x * 0) + snp.sqrt(x))[0], "sqrt"),
        (lambda x: snp.log(x.astype(sp.bf16)).astype(sp.c64), "log"),
        (lambda x: (x * 1e6).astype(sp.f16), "convert"),
        (lambda x: snp.where(x > 0, x, -np.inf), "constant"),
        (lambda x: snp.where(x > 0, x, np.nan) * 2, "constant"),
        (lambda x: snp.where(x > 0, x, np.inf) * 0, "mul"),
        (lambda x: snp.log(debug.check_finite(snp.sqrt(x), "root")), "sqrt"),
        (lambda x: sp.cond(x[0] < 0, snp.sqrt, snp.log, x), "sqrt"),
        (lambda x: sp.cond(x[0] < 0, lambda a, b: b, lambda a, b: a, snp.log(x), x**0.5), "pow"),
    ],
)
def test_blame_follows_dependence(function, expected):
    assert blamed(function, f32(-1, 2)) == expected


@pytest.mark.parametrize("additive", [False, True])
def test_an_attention_mask_is_not_blamed(additive):
    def attend(x, mask):
        scores = snp.exp(x)
        scores = scores + mask if additive else snp.where(mask < 0, -np.inf, scores)
        return snp.sqrt(snp.special.softmax(scores, axis=-1) @ x)

    mask, ones = np.triu(np.full((3, 3), -np.inf, np.float32), 1), np.ones((3, 3), np.float32)
    assert blamed(attend, ones, mask) is None
    assert blamed(attend, -ones, mask) == "sqrt"
    assert blamed(attend, np.tril(100 * ones), mask) == "exp"


ROWS = {
    "transpose": lambda x: x.T.reshape(8)[1::2],
    "pad": lambda x: jnp.pad(x[::-1], 1)[1],
    "gather": lambda x: x[jnp.array([1, 1])],
    "scatter": lambda x: x.at[jnp.array([0])].set(x[1:]),
    "scatter_add": lambda x: x.at[jnp.array([0])].add(x[1:])[1],
    "scatter_apply": lambda x: x.at[jnp.array([0])].apply(jnp.sin)[1],
    "update": lambda x: lax.dynamic_update_slice(x, x[1:], (0, 0)),
    "sum": lambda x: x.sum(1)[1],
    "reduce": lambda x: lax.reduce(x, 0.0, lambda a, b: a + b + a * b, (1,))[1],
    "cumsum": lambda x: lax.cumsum(x, 0, reverse=True)[1],
    "window": lambda x: lax.reduce_window(x, 0.0, lax.add, (1, 2), (1, 1), "SAME")[1],
    "fold": lambda x: lax.reduce_window(x, 0.0, lambda a, b: a + b + a * b, (1, 2))[1],
    "lhs": lambda x: (x @ jnp.ones((4, 3)))[1],
    "rhs": lambda x: (jnp.ones((3, 4)) @ x.T)[:, 1],
    "batch": lambda x: jnp.einsum("bi,bij->bj", x, jnp.ones((2, 4, 3)))[1],
    "convolution": lambda x: lax.conv(x[:, None], jnp.ones((1, 1, 2)), (1,), "SAME")[1],
    "sort": lambda x: jnp.sort(x, 1)[1],
    "top_k": lambda x: lax.top_k(x, 4)[0][1],
    "fft": lambda x: jnp.fft.rfft(x)[1],
    "cholesky": lambda x: jnp.linalg.cholesky(x.reshape(2, 2, 2))[1],
    "scan": lambda x: lax.scan(lambda c, row: (c, -row), 0, x)[1][1],
    "reversed": lambda x: lax.scan(lambda c, row: (c, -row), 0, x, reverse=True)[1][1],
    "carry": lambda x: lax.scan(lambda c, row: (row, c), x[0], x)[0],
}


@pytest.mark.parametrize("second_row", ROWS.values(), ids=ROWS)
def test_rows_are_told_apart(second_row):
    x = f32(-1, 2, 3, 4)
    program = sp.from_jax(lambda x: second_row(jnp.stack([jnp.log(x), jnp.sqrt(x)])), x)
    assert debug.find_nonfinite(program, x).operation.op == sp.ops.Sqrt()


def test_iterations_of_nested_loops():
    def outer(x, step):
        return sp.while_loop(lambda x: x < step, lambda x: x * 1e10, x), x

    origin = find(lambda steps: sp.scan(outer, 1.0, steps), f32(1e5, 1e35, 1))
    assert (origin.operation.op.name, origin.iterations) == ("mul", (1, 2))
    assert "in iteration 2 within iteration 1\n" in str(origin)


def test_an_iteration_whose_nan_is_dropped_is_not_blamed():
    last = lambda xs: sp.scan(lambda c, x: (snp.log(x), None), 0.0, xs)[0]  # noqa: E731
    assert find(last, f32(-1, 1, -2)).iterations == (2,)


def test_a_nan_that_only_the_gradient_has():
    def step(h, x):
        return h - x, snp.sqrt((h * h).sum())

    program = sp.trace(lambda h, xs: sp.scan(step, h, xs)[1].sum(), sp.f32[2], sp.f32["t"])
    arguments = f32(3, 3), np.ones(5, np.float32)
    assert debug.find_nonfinite(program, *arguments) is None
    origin = debug.find_nonfinite(sp.apply(program, sp.transforms.grad("h")), *arguments)
    assert (origin.location.line, origin.iterations) == (step.__code__.co_firstlineno + 1, (3,))


def test_an_input_or_a_binding_can_be_the_origin():
    program = sp.trace(lambda x, w: x * w[:1], sp.f32["n"], sp.f32[2])
    program = program.with_bindings({"w": f32(np.inf, 1)})
    origin = debug.find_nonfinite(program, f32(1, 2))
    assert (origin.operation, origin.location, origin.input) == (None, None, "w")
    assert origin.results[0].inf_count == 1
    assert "'w'" in str(origin)
    assert debug.find_nonfinite(program, f32(1, 2), w=f32(1, np.nan)) is None
    with pytest.raises(ProgramBindingError.MissingArgument):
        debug.find_nonfinite(program)


def test_effects_run_once():
    program, calls = counted(snp.log, sp.f32[1])
    assert debug.find_nonfinite(program, f32(-1)).operation == program.operations[1]
    assert debug.find_nonfinite(program, f32(np.nan)).input == "x"
    assert len(calls) == 2
