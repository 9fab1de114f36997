import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax import lax

import semprog as sp
from semprog.errors import ExecutionError, LoweringError
from tests.running.support import CONSOLE, SCALAR, Note, add, backends, unary

ONE = np.float32(1)


def noting(log):
    def function(x):
        add(Note("a", log), x)
        add(Note("b", log))
        return x * x

    return sp.lower(sp.trace(function, SCALAR))


BLOCKS = st.recursive(
    st.sampled_from(["note", "bare", "host", "add"]),
    lambda inner: st.tuples(
        st.sampled_from(["then", "cond", "switch", "scan", "while"]), inner, inner
    ),
    max_leaves=6,
)


def record(block, x, log):
    def step(inner):
        return lambda x: record(inner, x, log)

    match block:
        case "note" | "bare":
            add(Note(block, log), *[x] * (block == "note"))
            return x
        case "host":
            return add(unary(evaluate=lambda x: [x * np.int32(3)]), x)
        case "then", a, b:
            return step(b)(step(a)(x))
        case "cond", a, b:
            return sp.cond(x % 2, step(a), step(b), x)
        case "switch", a, b:
            return sp.switch(x % 3, [step(a), step(b)], x)
        case "scan", a, b:
            last, ys = sp.scan(lambda c, _: (step(a)(c), step(b)(c)), x, length=2, reverse=True)
            return last + ys[0]
        case "while", a, b:
            test = lambda s: (step(a)(s[1]), s[0] < 2)[1]  # noqa: E731
            return sp.while_loop(test, lambda s: (s[0] + 1, step(b)(s[1])), (0, x))[1]
    return x + 1


@settings(max_examples=12)
@given(BLOCKS, st.integers(0, 5))
def test_random_programs_have_the_same_effects_everywhere(block, start):
    log, runs = [], []
    program = sp.trace(lambda x: record(block, x, log), sp.i32[()])
    for run in (lambda x: sp.evaluate(program, x), sp.lower(program), jax.jit(sp.lower(program))):
        result = int(run(np.int32(start)))
        jax.effects_barrier()
        runs.append((result, log.copy()))
        log.clear()
    assert runs[0] == runs[1] == runs[2]


@backends
def test_an_import_keeps_unused_effects(backend):
    log = []
    source = sp.trace(lambda x: (add(Note("a", log), -x), x + 1)[1], SCALAR)
    b = sp.Builder()
    backend(b.freeze(b.import_program(source, source.inputs)))(2)
    assert log == [("a", -2)]


def scanned(step):
    return lambda w: lax.scan(lambda c, _: (step(c), None), w, length=3)[0]


KEEP_EFFECTS = {
    "jit": (lambda fn: jax.jit(lambda x: fn(fn(x + 1))), [2, 4]),
    "unused": (lambda fn: jax.jit(lambda x: (fn(x), x)[1]), [1]),
    "scan": (lambda fn: scanned(lambda c: fn(c + 1)), [2, 5, 26]),
    "map": (lambda fn: lambda x: lax.map(fn, jnp.arange(2.0)), [0, 1]),
    "grad": (jax.grad, [1]),
    "grad of jit": (lambda fn: jax.grad(jax.jit(fn)), [1]),
    "second derivative": (lambda fn: jax.grad(jax.grad(fn)), [1]),
    "jacfwd": (jax.jacfwd, [1]),
    "beside grad": (lambda fn: jax.grad(lambda w: w * fn(3.0)), [3]),
}


@pytest.mark.parametrize("name", KEEP_EFFECTS)
def test_a_callers_transformation_keeps_effects(name):
    log, (transform, seen) = [], KEEP_EFFECTS[name]
    result = transform(noting(log))(ONE)
    jax.effects_barrier()
    assert log == [entry for x in seen for entry in [("a", x), ("b",)]]
    np.testing.assert_array_equal(result, transform(lambda x: x * x)(ONE))


def own_scan(log):
    body = lambda i, c: (add(Note("a", log), i), c * c)[1]  # noqa: E731
    return sp.lower(sp.trace(lambda x: sp.fori_loop(0, 3, body, x), SCALAR))


def without_inputs(log):
    return sp.lower(sp.trace(lambda: (add(Note("a", log)), 2.0)[1]))


LOOPS = {
    "through": lambda log: scanned(noting(log)),
    "constant": lambda log: scanned(lambda c: c * noting(log)(2.0)),
    "stopped": lambda log: scanned(lambda c: c * noting(log)(lax.stop_gradient(c))),
    "unused": lambda log: scanned(lambda c: (noting(log)(lax.stop_gradient(c)), c * c)[1]),
    "no inputs": lambda log: scanned(lambda c: c * without_inputs(log)()),
    "own": own_scan,
}


@pytest.mark.parametrize("name", LOOPS)
def test_grad_of_a_loop_has_the_forward_effects_or_is_refused(name):
    log = []
    function = LOOPS[name](log)
    function(ONE)
    jax.effects_barrier()
    forward = log.copy()
    log.clear()
    try:
        jax.grad(function)(ONE)
    except LoweringError.NotDifferentiable as error:
        assert error.op == "test.note.v1"
        forward = []
    jax.effects_barrier()
    assert log == forward


def test_vmap_refuses_effects():
    log = []
    branching = sp.trace(lambda x: sp.cond(x, lambda: add(Note("a", log)), tuple), SCALAR)
    for fn in (noting(log), sp.lower(branching), jax.grad(noting(log))):
        with pytest.raises(LoweringError.NotBatchable):
            jax.vmap(fn)(jnp.ones(2))
    assert log == []


def picky(x):
    if x == 2:
        raise KeyError("two")
    return [x + ONE]


PLACES = {
    "straight": lambda step, x: step(step(step(x))),
    "cond": lambda step, x: sp.cond(x < 9, lambda: step(step(step(x))), lambda: x),
    "scan": lambda step, x: sp.fori_loop(0, 4, lambda i, c: step(c), x),
    "while": lambda step, x: sp.while_loop(lambda c: c < 5, step, x),
    "test": lambda step, x: sp.while_loop(lambda c: step(c) < 5, lambda c: c + 1, x),
}


@backends
@pytest.mark.parametrize("effects", [[], [sp.Effect.write(CONSOLE)]], ids=["pure", "effectful"])
@pytest.mark.parametrize("place", PLACES)
def test_an_exception_stops_the_program_and_the_next_call_works(backend, effects, place):
    log, op = [], unary(evaluate=picky, effects=effects)

    def step(x):
        y = add(op, x)
        add(Note("after", log), y)
        return y

    fn = backend(sp.trace(lambda x: PLACES[place](step, x), SCALAR))
    with pytest.raises(ExecutionError.OpFailed, match="test.unary.v1") as caught:
        fn(1)
    assert isinstance(caught.value.__cause__, KeyError)
    assert log == [("after", 2)]
    assert fn(3) > 3


@pytest.mark.parametrize("rule", ["evaluate", "lower"])
def test_shared_code_reports_the_calling_programs_line(rule):
    op = unary(**{rule: lambda x: [1 / 0]})
    functions = []
    for number in (10, 20):
        b = sp.Builder()
        x = b.input("x", SCALAR)
        with b, b.located(sp.Location("model.dsl", number)):
            y = sp.cond(x, lambda x=x, b=b: b.add_op(op, x)[0], lambda x=x: x)
        functions.append(sp.lower(b.freeze(y)))
    assert functions[0]._compiled is functions[1]._compiled
    for number, fn in zip((10, 20), functions, strict=True):
        with pytest.raises(ExecutionError.OpFailed) as caught:
            fn(1)
        assert caught.value.location.line == number


def test_a_failure_under_a_callers_jit_is_loud_and_leaves_direct_calls_working():
    from concurrent.futures import ThreadPoolExecutor

    op = unary(evaluate=picky, effects=[sp.Effect.write(CONSOLE)])
    fn = sp.lower(sp.trace(lambda x: add(op, x), SCALAR))
    slow = jax.jit(
        lambda: lax.fori_loop(0, 5000, lambda i, c: c * 0.5 + 1, np.arange(10**5, dtype="f")).max()
    )

    def fail_and_go_on():  # JAX keeps a spoilt token for each thread.
        outer = jax.jit(fn)
        outer(slow() + 1).block_until_ready()
        with pytest.raises(Exception, match="two"):
            outer(slow()).block_until_ready()
        return fn(5)

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(fail_and_go_on).result() == 6
